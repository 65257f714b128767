//! Finds the caller's own way into a RemoteCluster. A person never uses the controller's credentials.

use std::collections::HashMap;
use std::sync::Arc;

use ksync_api::{Destination, RemoteCluster, keys};
use ksync_manifest::ClusterId;
use kube::ResourceExt;
use kube::config::{Kubeconfig, NamedContext};
use parking_lot::Mutex;

use crate::{Cluster, ConnectOptions, Error, Result};

pub(crate) struct Contexts {
    /// `None` for someone who has signed in to a shared console.
    options: Option<ConnectOptions>,
    connected: Mutex<HashMap<ClusterId, Cluster>>,
}

impl Contexts {
    pub(crate) fn new(options: ConnectOptions) -> Self {
        Self { options: Some(options), connected: Mutex::default() }
    }

    pub(crate) fn none() -> Self {
        Self { options: None, connected: Mutex::default() }
    }

    fn options(&self) -> Result<&ConnectOptions> {
        let advice =
            "the shared console has no credentials of yours for other clusters. Run `ksync console` on your machine";
        self.options.as_ref().ok_or_else(|| Error::NoContext(advice.to_owned()))
    }

    fn kubeconfig(&self) -> Kubeconfig {
        let read = |options: &ConnectOptions| {
            options.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok()
        };
        self.options.as_ref().and_then(read).unwrap_or_default()
    }
}

fn cluster_of<'a>(file: &'a Kubeconfig, context: &NamedContext) -> Option<&'a kube::config::Cluster> {
    let name = &context.context.as_ref()?.cluster;
    file.clusters.iter().find(|cluster| cluster.name == *name)?.cluster.as_ref()
}

impl Cluster {
    /// Another context of the same kubeconfig.
    pub async fn in_context(&self, context: &str) -> Result<Self> {
        Self::connect(&ConnectOptions { context: Some(context.to_owned()), ..self.contexts.options()?.clone() }).await
    }

    /// The server of a context, and what it takes to trust it.
    pub fn server_of(&self, context: &str) -> Option<kube::config::Cluster> {
        let file = self.contexts.kubeconfig();
        cluster_of(&file, file.contexts.iter().find(|one| one.name == context)?).cloned()
    }

    /// The cluster that an Application of `namespace` deploys to, with the caller's own credentials.
    pub async fn target_of(&self, namespace: &str, destination: &Destination) -> Result<Self> {
        let (home, Some(name)) = (self.home(), &destination.cluster) else { return Ok(self.home().clone()) };
        home.contexts.options()?;
        let remote =
            home.typed::<RemoteCluster>(namespace).get(name).await.map_err(|error| match error.is_forbidden() {
                true => Error::NoContext(format!("it deploys to RemoteCluster/{name}, which you may not read")),
                false => error,
            })?;
        let remote = remote.unwrap_or_default();
        let Some(status) = remote.status.as_ref().filter(|status| !status.identity.is_empty()) else {
            let problem =
                format!("it deploys to RemoteCluster/{name}, which ksync has not reached. `ksync clusters` says why");
            return Err(Error::NoContext(problem));
        };
        let id = ClusterId::remote(name, &status.identity, &status.installation);
        let with_home = |cluster| Self { home: Some(Arc::new(home.clone())), ..cluster };
        if let Some(known) = home.contexts.connected.lock().get(&id) {
            return Ok(with_home(known.clone()));
        }
        let (file, mut why) = (home.contexts.kubeconfig(), String::new());
        // Trying any other would send requests to clusters that have nothing to do with it, or start a sign-in.
        for context in &file.contexts {
            let server = cluster_of(&file, context).and_then(|cluster| cluster.server.as_deref());
            let has_its_address = server.is_some_and(|server| server.trim_end_matches('/') == status.server);
            if !has_its_address
                && context.name != *name
                && remote.annotations().get(keys::CONTEXT) != Some(&context.name)
            {
                continue;
            }
            let tried = async {
                let cluster = home.in_context(&context.name).await?;
                match cluster.identity().await {
                    Err(error) if error.is_forbidden() && has_its_address => Ok(Some(cluster)),
                    identity => identity.map(|identity| (identity == status.identity).then_some(cluster)),
                }
            };
            match tried.await {
                Ok(Some(cluster)) => {
                    let cluster = cluster.known_as(id.clone());
                    home.contexts.connected.lock().insert(id, cluster.clone());
                    return Ok(with_home(cluster));
                }
                Ok(None) => why = format!(" (the context {} leads to another cluster)", context.name),
                Err(Error::Unreachable { cause, .. }) => {
                    why = format!(" (the context {} fails: {cause})", context.name)
                }
                Err(error) => why = format!(" (the context {} fails: {error})", context.name),
            }
        }
        Err(Error::NoContext(format!(
            "it deploys to the cluster {name}, and your kubeconfig has no context for that{why}. Add one that is named \
             {name}, or has the server {}",
            status.server
        )))
    }
}
