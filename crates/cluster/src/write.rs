//! Requests that change objects, or pretend to.

use http::{Method, StatusCode};
use ksync_api::keys::FIELD_MANAGER;
use ksync_manifest::{Object, escape_json};
use serde_json::{Value, json};

use crate::request::{JSON, Request};
use crate::{Cluster, Kind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Write,
    DryRun,
}

impl Mode {
    fn parameter(self) -> &'static str {
        if self == Self::DryRun { "All" } else { "" }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ApplyOptions {
    pub mode: Mode,
    /// Takes fields from other managers instead of failing.
    pub force: bool,
}

/// The object as the server stored it, or would.
#[derive(Clone, Debug)]
pub struct Applied {
    pub object: Object,
    /// Whether the object did not exist before.
    pub is_new: bool,
    pub warnings: Vec<String>,
}

impl Cluster {
    /// Server-side apply.
    pub async fn apply(&self, kind: &Kind, object: &Object, options: ApplyOptions) -> Result<Applied> {
        let request = Request::to(Method::PATCH, kind, object.namespace(), &[object.name()])?
            .with("force", if options.force { "true" } else { "" })
            // An apply always refuses unknown fields. Validation would parse the body again, only to find repeated keys.
            .with("fieldValidation", "Ignore")
            .sending("application/apply-patch+yaml", as_yaml(object.value()));
        self.write(request, options.mode).await
    }

    pub async fn create(&self, kind: &Kind, object: &Object, mode: Mode) -> Result<Object> {
        let request = Request::to(Method::POST, kind, object.namespace(), &[])?;
        Ok(self.write(request.sending(JSON, object.value().to_string()), mode).await?.object)
    }

    /// A token of a service account for another party than the API server. It lasts as briefly as the server allows.
    pub async fn token(&self, namespace: &str, account: &str, audience: &str) -> Result<String> {
        let request =
            Request::new(Method::POST, &["api", "v1", "namespaces", namespace, "serviceaccounts", account, "token"])?;
        let wanted = json!({"spec": {"audiences": [audience], "expirationSeconds": 600}});
        let answer = self.send(&request.sending(JSON, wanted.to_string())).await?.json()?;
        Ok(answer["status"]["token"].as_str().unwrap_or_default().to_owned())
    }

    /// Replaces the metadata and the spec, unless the object has changed since it was read. It needs only the right to
    /// patch, and unlike a merge patch it can store a null.
    pub async fn replace(&self, kind: &Kind, object: &Object) -> Result<Object> {
        let patch =
            ["metadata", "spec"].map(|key| json!({"op": "add", "path": format!("/{key}"), "value": object[key]}));
        let request = Request::to(Method::PATCH, kind, object.namespace(), &[object.name()])?;
        Ok(self
            .write(request.sending("application/json-patch+json", json!(patch).to_string()), Mode::Write)
            .await?
            .object)
    }

    /// A JSON merge patch. With `metadata.resourceVersion` in it, it fails if the object has changed.
    pub async fn merge_patch(&self, kind: &Kind, namespace: &str, name: &str, patch: &Value) -> Result<Object> {
        let request = Request::to(Method::PATCH, kind, namespace, &[name])?;
        Ok(self.write(request.sending("application/merge-patch+json", patch.to_string()), Mode::Write).await?.object)
    }

    /// What a JSON merge patch would make of the object that it names.
    pub async fn dry_run_patch(&self, kind: &Kind, patch: &Object) -> Result<Object> {
        let request = Request::to(Method::PATCH, kind, patch.namespace(), &[patch.name()])?;
        let request = request
            .with("fieldValidation", "Strict")
            .sending("application/merge-patch+json", patch.value().to_string());
        Ok(self.write(request, Mode::DryRun).await?.object)
    }

    /// Deletes `object` as it was read: a conflict if it has changed or been replaced since. Gone already is fine.
    /// Gives the object if it stays for now, because of a finalizer or a grace period.
    pub async fn delete(&self, kind: &Kind, object: &Object, mode: Mode) -> Result<Option<Object>> {
        // A Job's default would leave its Pods behind, and its successor must not run beside them.
        self.delete_with(kind, object, if object.is("batch", "Job") { "Foreground" } else { "Background" }, mode).await
    }

    /// The same, but what the object owns stays.
    pub async fn delete_alone(&self, kind: &Kind, object: &Object) -> Result<Option<Object>> {
        self.delete_with(kind, object, "Orphan", Mode::Write).await
    }

    async fn delete_with(&self, kind: &Kind, object: &Object, propagation: &str, mode: Mode) -> Result<Option<Object>> {
        let mut options = json!({
            "preconditions": {"uid": object.uid(), "resourceVersion": object.resource_version()},
            "propagationPolicy": propagation,
        });
        if mode == Mode::DryRun {
            // The server ignores the query's options once there is a body.
            options["dryRun"] = json!(["All"]);
        }
        let request = Request::to(Method::DELETE, kind, object.namespace(), &[object.name()])?;
        match self.send(&request.with("dryRun", mode.parameter()).sending(JSON, options.to_string())).await {
            Ok(response) => Ok(Some(Object::new(response.json()?)).filter(Object::is_being_deleted)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn write(&self, request: Request, mode: Mode) -> Result<Applied> {
        let response = self.send(&request.with("fieldManager", FIELD_MANAGER).with("dryRun", mode.parameter())).await?;
        let is_new = response.status == StatusCode::CREATED;
        Ok(Applied { object: Object::new(response.json()?), is_new, warnings: response.warnings })
    }
}

/// JSON that is also valid YAML, which refuses or folds some characters that JSON leaves bare.
fn as_yaml(value: &Value) -> String {
    escape_json(&value.to_string(), |character| {
        matches!(character, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_that_yaml_would_change_are_escaped() {
        assert_eq!(as_yaml(&json!({"a": "é\u{85}\u{7f}"})), r#"{"a":"é\u0085\u007f"}"#);
    }
}
