//! What a Revision keeps of the objects that it deploys, and the RevisionChunk kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ResourceRef, is_default};

/// One input of a render, fixed to exact content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedInput {
    /// The kind of input: git or chart.
    #[serde(rename = "type")]
    pub kind: String,
    /// The name of the Repository, or of the chart.
    pub name: String,
    /// The version that was asked for, if the input has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// The commit, or the digest.
    pub pin: String,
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
