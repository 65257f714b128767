//! Tokens of one service account, for the programs that act as it in a cloud.

use ksync_api::{Failure, reason};
use ksync_cluster::{Cluster, Error};
use ksync_render::Identities;
use ksync_sandbox::Identity;
use tokio::runtime::Handle;

use crate::secrets::core_kind;

/// For threads outside the runtime.
#[derive(Clone)]
pub(crate) struct Account {
    controller: Cluster,
    runtime: Handle,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Account {
    pub(crate) fn new(controller: &Cluster, namespace: &str, name: &str) -> Self {
        Self {
            controller: controller.clone(),
            runtime: Handle::current(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl Identities for Account {
    fn identity(&self, audience: &str) -> ksync_render::Result<Identity> {
        let Self { controller, namespace, name, .. } = self;
        let ask = async {
            let token = controller.token(namespace, name, audience).await?;
            let account = controller.get(&core_kind("ServiceAccount"), namespace, name).await?.unwrap_or_default();
            Ok(Identity {
                token,
                annotations: serde_json::from_value(account["metadata"]["annotations"].clone()).unwrap_or_default(),
            })
        };
        self.runtime.block_on(ask).map_err(|error: Error| {
            let advice =
                if error.is_forbidden() { ". Set the chart's value programs, which grants that right" } else { "" };
            Failure::new(
                reason::PROGRAM_FAILED,
                format!("cannot get a token of the service account {name}: {error}{advice}"),
            )
        })
    }
}
