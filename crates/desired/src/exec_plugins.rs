//! Runs the exec plugin of a RemoteCluster's kubeconfig, if the operator allows that program.

use ksync_api::{Failure, RemoteCluster, reason};
use ksync_cluster::ExecPlugin;
use ksync_manifest::REDACTED;
use ksync_render::Identities;
use ksync_sandbox::{Call, Purpose, Scratch};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::error::Result;
use crate::identities::Account;
use crate::off_runtime::lengthy;
use crate::sources::Sources;

impl Sources {
    /// The `status` of the ExecCredential that it prints.
    pub async fn cluster_credential(&self, cluster: &RemoteCluster, plugin: &ExecPlugin) -> Result<Value> {
        let (namespace, name) = (cluster.namespace().unwrap_or_default(), &plugin.name);
        let failed = |why: String| Failure::new(reason::PROGRAM_FAILED, why);
        let helpers = &self.remotes.fetcher.helpers;
        let program = helpers.programs.usable(Purpose::KubeconfigPlugin, &namespace).find(|own| own.name == *name);
        let program = program.cloned().ok_or_else(|| {
            let advice = "Use a token, or have it added to the controller's --programs with the type kubeconfigPlugin";
            Failure::new(
                reason::INVALID_CREDENTIALS,
                format!("the kubeconfig runs {name:?}, which is not allowed. {advice}"),
            )
        })?;
        let account =
            cluster.spec.service_account_name.as_ref().map(|name| Account::new(&self.controller, &namespace, name));
        let (folder, plugin) = (helpers.scratch.clone(), plugin.clone());
        lengthy(move || {
            let no_account = || {
                failed(format!("the program {} acts as a service account. Set spec.serviceAccountName", program.name))
            };
            let identity = program
                .identity
                .as_ref()
                .map(|wanted| account.ok_or_else(no_account)?.identity(&wanted.audience))
                .transpose()?;
            let token = identity.as_ref().map(|identity| identity.token.clone());
            let scratch = &Scratch::new(&folder, true)
                .map_err(|error| failed(format!("cannot write to --cache-dir: {}", error.kind())))?;
            let request =
                json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": false}});
            let environment = vec![("KUBERNETES_EXEC_INFO".to_owned(), request.to_string())];
            let printed = program
                .run(Call { scratch, folder: "", arguments: plugin.arguments, environment, input: &[], identity })
                .map_err(|error| {
                    failed(token.iter().fold(program.explain(&error), |why, token| why.replace(token, REDACTED)))
                })?;
            let answer: Value = serde_json::from_slice(&printed).unwrap_or_default();
            let status = Some(&answer["status"])
                .filter(|status| status["token"].is_string() || status["clientKeyData"].is_string());
            status.cloned().ok_or_else(|| failed(format!("the program {} has printed no ExecCredential", program.name)))
        })
        .await
    }
}
