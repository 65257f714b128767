//! Lists that say only which objects there are. They can be long and are frequent, so the rest is never parsed.

use std::collections::BTreeMap;

use ksync_manifest::Object;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::read::METADATA_LIST;
use crate::{Cluster, Error, Kind, Result, Selector};

/// The part of an object's metadata that tells it from others, and from its earlier states.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ObjectMetadata {
    pub(crate) name: String,
    pub(crate) namespace: String,
    uid: String,
    pub(crate) resource_version: String,
    generation: Option<i64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
}

impl ObjectMetadata {
    pub(crate) fn into_object(self, kind: &Kind) -> Object {
        Object::new(json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": self}))
    }
}

#[derive(Deserialize)]
struct Page {
    metadata: Position,
    items: Option<Vec<Item>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Position {
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Item {
    metadata: ObjectMetadata,
}

impl Cluster {
    /// Hands over each object of the list, and gives the list's version.
    pub(crate) async fn for_each_metadata(
        &self,
        kind: &Kind,
        namespace: &str,
        selector: &Selector,
        mut take: impl FnMut(ObjectMetadata),
    ) -> Result<String> {
        let mut next = String::new();
        loop {
            let body = self.page(kind, namespace, selector, METADATA_LIST, &next).await?.body;
            let page: Page = serde_json::from_slice(&body)
                .map_err(|_| Error::Malformed(format!("the API server's list of {} is unusable", kind.plural)))?;
            page.items.into_iter().flatten().for_each(|item| take(item.metadata));
            next = page.metadata.r#continue;
            if next.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }
}
