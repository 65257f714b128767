//! Lists that say only which objects there are. They can be long and are frequent, so the rest is never parsed.

use std::collections::BTreeMap;

use ksync_manifest::Object;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::read::{METADATA_LIST, selection};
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

impl Page {
    fn read(body: &[u8], kind: &Kind) -> Result<Self> {
        serde_json::from_slice(body)
            .map_err(|_| Error::Malformed(format!("the API server's list of {} is unusable", kind.plural)))
    }
}

impl Cluster {
    /// From the API server's cache, which costs it far less and may be a moment behind. Gives the list's version too.
    pub async fn cached_metadata(
        &self,
        kind: &Kind,
        namespace: &str,
        selector: &Selector,
    ) -> Result<(Vec<Object>, String)> {
        let request = selection(kind, namespace, selector)?.with("resourceVersion", "0").accepting(METADATA_LIST);
        let answer = self.send(&request).await.map_err(|error| self.forgetting_if_gone(kind, error))?;
        let Page { metadata, items } = Page::read(&answer.body, kind)?;
        let objects = items.into_iter().flatten().map(|item| item.metadata.into_object(kind));
        Ok((objects.collect(), metadata.resource_version))
    }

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
            let page = Page::read(&body, kind)?;
            page.items.into_iter().flatten().for_each(|item| take(item.metadata));
            next = page.metadata.r#continue;
            if next.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }
}
