//! A chart's secret inputs: secret values, and the Secrets that `lookup` found.

use std::collections::BTreeMap;

use ksync_manifest::Manifest;
use serde_json::{Value, json};

use super::run::{Helm, Variant};
use super::{files, volatile};
use crate::Result;
use crate::transform::{SecretInput, SecretInputs};

impl Helm<'_> {
    pub(crate) fn secret_inputs(&self, manifests: &[Manifest]) -> SecretInputs {
        let found = self.cluster.found().into_iter().filter(|object| object.is("", "Secret"));
        let secrets: BTreeMap<_, _> = found.map(|secret| (secret.id(), secret)).collect();
        let mut values: Vec<_> = self.inputs.values.secret_inputs.iter().map(|input| input.under("/values")).collect();
        // The chart's own Secrets count only beside another secret input, which an earlier render may have put there.
        let own = volatile::own_objects(self, manifests);
        if values.is_empty() && secrets.keys().all(|id| own.iter().any(|own| own.id() == *id)) {
            return SecretInputs::default();
        }
        for (at, secret) in secrets.values().enumerate() {
            for pointer in SecretInput::pointers_in(&secret["data"]) {
                let input = SecretInput::new(&secret.to_string(), &format!("/secrets/{at}/data"), &pointer);
                values.push(SecretInput { is_base64: true, holder: Some(format!("/secrets/{at}")), ..input });
            }
        }
        let content = json!({"values": self.inputs.values.merged, "secrets": Vec::from_iter(secrets.values())});
        SecretInputs { content, values }
    }

    pub(crate) fn template_altered(&self, content: &Value, like: &[Manifest]) -> Result<Vec<Manifest>> {
        let secrets = content["secrets"].as_array().map_or(&[][..], Vec::as_slice);
        self.template(Variant { values: Some(&content["values"]), secrets: Some(secrets), ..Variant::default() }, like)
    }

    /// Helm runs no template in these files.
    pub(crate) fn is_from_crds_folder(&self, manifest: &Manifest) -> bool {
        let in_chart = manifest.origin.path.strip_prefix(self.inputs.location()).unwrap_or_default();
        files::in_own_chart(in_chart.trim_start_matches('/')).starts_with("crds/")
    }
}
