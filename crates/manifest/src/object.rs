//! An object of any kind, as JSON.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use ksync_api::ResourceRef;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::id::{GroupKind, ObjectId, group_of};

/// Any Kubernetes object. Reading a field that is absent, or of another type, gives null or an empty value.
/// A clone is cheap: it shares the value until one of the two is changed.
#[derive(Clone, Default, PartialEq)]
pub struct Object(Arc<Value>);

impl Object {
    pub fn new(value: Value) -> Self {
        Self(Arc::new(value))
    }

    pub fn value(&self) -> &Value {
        &self.0
    }

    pub fn value_mut(&mut self) -> &mut Value {
        Arc::make_mut(&mut self.0)
    }

    pub fn into_value(self) -> Value {
        Arc::unwrap_or_clone(self.0)
    }

    pub fn api_version(&self) -> &str {
        self["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        group_of(self.api_version())
    }

    pub fn kind(&self) -> &str {
        self["kind"].as_str().unwrap_or_default()
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::new(self.group(), self.kind())
    }

    pub fn name(&self) -> &str {
        self.metadata_text("name")
    }

    pub fn namespace(&self) -> &str {
        self.metadata_text("namespace")
    }

    pub fn uid(&self) -> &str {
        self.metadata_text("uid")
    }

    pub fn resource_version(&self) -> &str {
        self.metadata_text("resourceVersion")
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(self.group_kind(), self.namespace(), self.name())
    }

    pub fn reference(&self) -> ResourceRef {
        ResourceRef {
            api_version: self.api_version().to_owned(),
            kind: self.kind().to_owned(),
            namespace: self.namespace().to_owned(),
            name: self.name().to_owned(),
        }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn is_being_deleted(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    /// The items of the list at a JSON pointer, such as `/status/conditions`.
    pub fn items(&self, pointer: &str) -> &[Value] {
        self.0.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// The owner reference of the controller that made this object.
    pub fn controller(&self) -> Option<&Value> {
        self.items("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true)
    }

    /// Sets the field at `path`, and replaces each parent that is not a map with one.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let mut place = self.value_mut();
        for key in path {
            if !place.is_object() {
                *place = Value::Object(Map::new());
            }
            place = &mut place[key];
        }
        *place = value.into();
    }

    pub fn remove(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        let parent = parents.iter().try_fold(self.value_mut(), |place, key| place.get_mut(key))?;
        parent.as_object_mut()?.remove(*last)
    }

    fn metadata_text(&self, key: &str) -> &str {
        self["metadata"][key].as_str().unwrap_or_default()
    }
}

impl Index<&str> for Object {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        &self.0[key]
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::new)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind(), self.name())
    }
}

/// Prints only the identity, so that a Secret cannot reach a log through `{:?}`.
impl fmt::Debug for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
