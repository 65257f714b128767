//! What a Revision keeps of the objects that it deploys, and the RevisionChunk kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ResourceRef, is_default};

/// One input of a render, fixed to exact content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedInput {
    /// The kind of input: git, oci, chart or file.
    #[serde(rename = "type")]
    pub kind: String,
    /// The name of the Repository, of the chart, or of a remote input.
    pub name: String,
    /// The address of an input that the files name, such as a remote base, a submodule or a chart's dependency.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: String,
    /// The chart's version, or the branch or tag that was asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// The range that has chosen the version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub range: String,
    /// The commit, or the digest.
    pub pin: String,
}

impl PinnedInput {
    /// Whether both are one input, perhaps at different versions.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.kind, &self.name, &self.url) == (&other.kind, &other.name, &other.url)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MovedInput {
    /// The input as it is deployed. Absent if it is new.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<PinnedInput>,
    /// The input as the plan has it.
    pub to: PinnedInput,
}

impl MovedInput {
    /// Those of `now` that `before` lacks, without the commit of the main source, which every plan names anyway.
    pub fn between(before: &[PinnedInput], now: &crate::RevisionSpec) -> Vec<Self> {
        let others = now.inputs.iter().skip(usize::from(now.source.revision.is_some()));
        let moved = |to: &PinnedInput| {
            let from = before.iter().find(|old| old.is_same_as(to) && !now.inputs.contains(old));
            Self { from: from.cloned(), to: to.clone() }
        };
        others.filter(|to| before.iter().all(|old| !old.is_same_as(to) || old.pin != to.pin)).map(moved).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// It is written as a whole, so the API server need not track an owner for each field.
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Snapshot {
    /// The format of the sealed bytes. Format 1 is MessagePack, compressed with gzip and sealed with AES-256-GCM.
    pub format: i32,
    /// The ID of the key that sealed it.
    #[serde(rename = "keyID")]
    pub key_id: String,
    /// The nonce, in hex. It also identifies this snapshot.
    pub nonce: String,
    /// The sealed bytes in base64. Absent if they are in RevisionChunks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub data: String,
    /// The number of RevisionChunks that hold the sealed bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chunks: i32,
    /// The fields that depend on a secret input or are random. Plans and the console never show their values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_fields: Vec<SecretFieldsOf>,
}

impl Snapshot {
    /// The names of its RevisionChunks, in order.
    pub fn chunk_names(&self, revision: &str) -> impl Iterator<Item = String> {
        let id = self.nonce.get(..8).unwrap_or_default();
        (0..self.chunks).map(move |index| format!("{revision}-{id}-{index}"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct SecretFieldsOf {
    /// The object. If this is absent, the paths apply to every object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource: Option<ResourceRef>,
    /// JSON pointers, in which a list item is written as name=NAME, or as * for any. An empty one is the whole object.
    pub paths: Vec<String>,
}

/// The bytes. They cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "RevisionChunk", namespaced)]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(
    doc = "A part of a Revision's sealed snapshot, if that is too large for the Revision. The controller creates it."
)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self.data == oldSelf.data", "message": "cannot be changed"}]))]
pub struct RevisionChunkSpec {
    /// Sealed bytes, in base64.
    #[schemars(length(max = 262_144))]
    pub data: String,
}
