//! From the names that kubectl accepts for a kind to its place in the API.

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::api::Api;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub(super) struct Resource {
    /// Kind, plural, singular and short names, in lower case.
    names: Vec<String>,
    group: String,
    prefix: String,
    plural: String,
    namespaced: bool,
}

impl Resource {
    /// Whether `name` is one of its names, with or without `.GROUP` after it.
    pub(super) fn answers_to(&self, name: &str) -> bool {
        let (name, group) = name.split_once('.').unwrap_or((name, &self.group));
        group == self.group && self.names.contains(&name.to_lowercase())
    }

    pub(super) fn collection(&self, namespace: &str) -> String {
        let Self { prefix, plural, .. } = self;
        if self.namespaced && !namespace.is_empty() {
            format!("{prefix}/namespaces/{namespace}/{plural}")
        } else {
            format!("{prefix}/{plural}")
        }
    }
}

/// Every served resource: the core group first, and preferred versions before others.
pub(super) fn discover(api: &Api) -> Result<Vec<Resource>> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_lowercase();
    let mut resources = Vec::new();
    for root in ["/api", "/apis"] {
        let groups = api.request_accepting(AGGREGATED, "GET", root, None)?.success().map_err(|error| anyhow!(error))?;
        for entry in each(&groups["items"]) {
            let group = text(&entry["metadata"]["name"]);
            for version in each(&entry["versions"]) {
                let prefix = format!("{root}/{group}/{}", text(&version["version"])).replace("//", "/");
                resources.extend(each(&version["resources"]).map(|resource| {
                    let names =
                        [&resource["responseKind"]["kind"], &resource["resource"], &resource["singularResource"]];
                    Resource {
                        names: names.into_iter().chain(each(&resource["shortNames"])).map(text).collect(),
                        group: group.clone(),
                        prefix: prefix.clone(),
                        plural: text(&resource["resource"]),
                        namespaced: resource["scope"] == "Namespaced",
                    }
                }));
            }
        }
    }
    Ok(resources)
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
