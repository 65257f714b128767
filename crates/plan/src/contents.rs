//! A desired state as the bytes that a snapshot seals. Stored snapshots must stay readable, so only add optional fields.

use std::collections::BTreeMap;
use std::sync::Arc;

use ksync_manifest::{GroupKind, Object, ObjectId, Origin, Redactor};
use serde::{Deserialize, Serialize};

use crate::desired::{Desired, DesiredObject, DesiredState, RenderInputs};

/// A longer secret, such as a bundle of certificates, is hidden through the fields that hold it.
const LONGEST_SECRET: usize = 1024;

/// The group, kind, namespace and name.
type Id = [String; 4];

#[derive(Serialize, Deserialize)]
struct Contents {
    objects: Vec<Entry>,
    skipped: Vec<Id>,
    notes: Vec<String>,
    secrets: Vec<String>,
    read: Vec<(Id, Option<String>)>,
    #[serde(default)]
    review: Option<String>,
    #[serde(default)]
    has_detected_build: bool,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    object: Object,
    path: String,
    line: Option<usize>,
    volatile: Vec<String>,
    secret_fields: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    samples: BTreeMap<String, String>,
}

fn stored(ObjectId { kind, namespace, name }: &ObjectId) -> Id {
    [&kind.group, &kind.kind, namespace, name].map(String::clone)
}

fn id([group, kind, namespace, name]: &Id) -> ObjectId {
    ObjectId::new(GroupKind::new(group, kind), namespace, name)
}

impl DesiredState {
    /// MessagePack, because JSON would change some floats.
    pub fn write_to(&self, writer: &mut impl std::io::Write) -> Result<(), String> {
        let entry = |DesiredObject { object, origin, volatile, samples, secret_fields, .. }: &DesiredObject| Entry {
            object: object.clone(),
            path: origin.path.clone(),
            line: origin.line,
            volatile: volatile.clone(),
            secret_fields: secret_fields.clone(),
            samples: samples.clone(),
        };
        let secrets = self.inputs.secrets.values().filter(|value| value.len() <= LONGEST_SECRET);
        let contents = Contents {
            objects: self.desired.objects.iter().map(entry).collect(),
            skipped: self.desired.skipped.iter().map(stored).collect(),
            notes: self.desired.notes.clone(),
            review: self.desired.review.clone(),
            has_detected_build: self.desired.has_detected_build,
            secrets: secrets.map(str::to_owned).collect(),
            read: self.inputs.read.iter().map(|(id, fingerprint)| (stored(id), fingerprint.clone())).collect(),
        };
        rmp_serde::encode::write_named(writer, &contents).map_err(|error| error.to_string())
    }

    pub fn read_from(reader: impl std::io::Read, hash: &str) -> Result<Self, String> {
        let contents: Contents = rmp_serde::from_read(reader).map_err(|error| error.to_string())?;
        let object = |Entry { object, path, line, volatile, secret_fields, samples }| {
            DesiredObject::new(object, Origin { path, line }, volatile, secret_fields)
                .map(|one| DesiredObject { samples, ..one })
        };
        let desired = Desired {
            objects: contents.objects.into_iter().map(object).collect::<Result<_, _>>()?,
            skipped: contents.skipped.iter().map(id).collect(),
            notes: contents.notes,
            review: contents.review,
            has_detected_build: contents.has_detected_build,
        };
        let mut secrets = Redactor::default();
        contents.secrets.iter().for_each(|value| secrets.add(value));
        let read = contents.read.into_iter().map(|(stored, fingerprint)| (id(&stored), fingerprint)).collect();
        Ok(Self {
            inputs: Arc::new(RenderInputs { secrets, read, reads_release: false }),
            ..Self::new(desired, hash.to_owned())
        })
    }
}
