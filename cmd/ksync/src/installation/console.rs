//! The shared console's objects: the manifest, then what was chosen before, then what is chosen now.

use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_cluster::Cluster;
use ksync_manifest::Object;
use serde_json::{Value, json};
use url::Url;

use super::flags::{self, flag, flags_of, grouped, overridden};
use super::settings::{image_of, keep_tuning, one_word};
use super::{NAMESPACE, documents, kind};
use crate::commands::console::shared::{self, Flags};
use crate::exit::hinted;

pub(crate) const NAME: &str = "kuvryn-sync-console";
const OIDC_SECRET: &str = "kuvryn-sync-console-oidc";
const INGRESS_API: &str = "networking.k8s.io/v1";

#[derive(clap::Args, Debug, Default)]
#[group(id = "console_settings", multiple = true)]
#[command(next_help_heading = "Shared console")]
pub(crate) struct ConsoleSettings {
    /// Also run a console with sign-in. Later installs keep it, until --console=false removes it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    console: Option<bool>,
    /// Where people open it, such as https://ksync.example.com. Notifications and commit statuses link there
    #[arg(long, value_name = "URL", value_parser = shared::home_url)]
    pub(crate) console_url: Option<Url>,
    /// Make an Ingress for that address, of this class or the default one. Its certificate is in the Secret
    /// kuvryn-sync-console-tls
    #[arg(long, value_name = "CLASS", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    console_ingress: Option<String>,
    /// The OpenID Connect provider. Without it, people sign in with a Kubernetes token
    #[arg(long, value_name = "URL")]
    oidc_issuer_url: Option<String>,
    /// The console's client ID at the provider
    #[arg(long, value_name = "ID", value_parser = one_word)]
    oidc_client_id: Option<String>,
    /// A file on this machine with the client's secret, to store in the Secret kuvryn-sync-console-oidc
    #[arg(long, value_name = "FILE")]
    oidc_client_secret_file: Option<PathBuf>,
    /// Another flag for `ksync console`, as in --console-flag=--allowed-groups=oidc:ops; can be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    console_flag: Vec<String>,
}

/// What an earlier install has left.
#[derive(Default)]
pub(crate) struct Installed {
    deployment: Option<Object>,
    session_secret: Option<Object>,
    ingress: Option<Object>,
}

impl Installed {
    pub(crate) async fn find(cluster: &Cluster) -> Result<Self> {
        let get = async |api_version, name| {
            anyhow::Ok(cluster.get(&kind(cluster, api_version, name).await?, NAMESPACE, NAME).await?)
        };
        let deployment = get("apps/v1", "Deployment").await?.filter(|found| super::release(found).is_none());
        Ok(Self { deployment, session_secret: get("v1", "Secret").await?, ingress: get(INGRESS_API, "Ingress").await? })
    }

    /// All that goes with the console. The client's secret stays, since the provider shows it only once.
    pub(crate) fn objects(&self) -> Result<Vec<Object>> {
        if self.deployment.is_none() {
            return Ok(Vec::new());
        }
        // Its Deployment comes last, so a removal that was cut short is found again.
        Ok(self.ingress.iter().chain(&self.session_secret).cloned().chain(manifest()?).collect())
    }
}

fn manifest() -> Result<Vec<Object>> {
    documents(include_str!("../../../../manifests/console.yaml"))
}

impl ConsoleSettings {
    /// None if there is to be no console. Its Deployment comes last.
    pub(crate) fn objects(&self, controller: &Object, installed: &Installed) -> Result<Vec<Object>> {
        let (url, chosen) = (flag(controller, "--console-url").map(|url| url.trim_end_matches('/')), self.flags());
        if !self.console.unwrap_or(installed.deployment.is_some()) {
            if !chosen.is_empty() || self.console_ingress.is_some() {
                return Err(hinted(
                    "these settings are for the shared console, which is not installed",
                    "add --console",
                ));
            }
            return Ok(Vec::new());
        }
        let needed_url = || {
            url.ok_or_else(|| {
                hinted("OpenID Connect and an Ingress need the console's address", "add --console-url https://HOST")
            })
        };
        let mut objects = manifest()?;
        let mut deployment = objects.pop().context("the console has no Deployment")?;
        let mut args = flags_of(&deployment);
        if let Some(live) = &installed.deployment {
            keep_tuning(&mut deployment, live);
            args = overridden(args, flags_of(live));
        }
        args = overridden(args, grouped(chosen.iter().map(String::as_str)));
        let has = |name: &str| args.iter().any(|flag| flag[0].starts_with(name));
        if has("--oidc-issuer-url") && (self.console_url.is_some() || !has("--redirect-url")) {
            args = overridden(args, vec![vec![format!("--redirect-url={}/auth/callback", needed_url()?)]]);
        }
        let (args, labels) = (args.concat(), deployment["metadata"]["labels"].clone());
        let rules = impersonation(&flags::check("console", &args[1..])?);
        objects
            .iter_mut()
            .filter(|one| one.kind() == "ClusterRole")
            .for_each(|role| role.set(&["rules"], rules.clone()));

        let object = |api_version: &str, kind: &str, name: &str, (field, content): (&str, Value)| {
            Object::new(
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels}, field: content}),
            )
        };
        if installed.session_secret.is_none() {
            objects.push(object("v1", "Secret", NAME, ("data", json!({"session-key": BASE64.encode(new_key()?)}))));
        }
        let pod = &mut deployment.value_mut()["spec"]["template"]["spec"];
        if let Some(secret) = shared::read(self.oidc_client_secret_file.as_deref(), "--oidc-client-secret-file")? {
            objects.push(object(
                "v1",
                "Secret",
                OIDC_SECRET,
                ("data", json!({"client-secret": BASE64.encode(secret)})),
            ));
        }
        let live_class =
            installed.ingress.as_ref().map(|live| live["spec"]["ingressClassName"].as_str().unwrap_or_default());
        if let Some(class) = self.console_ingress.as_deref().or(live_class.filter(|_| self.console_url.is_some())) {
            objects.push(object(INGRESS_API, "Ingress", NAME, ("spec", ingress(&Url::parse(needed_url()?)?, class))));
        }
        if let secrets @ Value::Array(_) = &controller["spec"]["template"]["spec"]["imagePullSecrets"] {
            pod["imagePullSecrets"] = secrets.clone();
        }
        (pod["containers"][0]["image"], pod["containers"][0]["args"]) = (json!(image_of(controller)), json!(args));
        objects.push(deployment);
        Ok(objects)
    }

    /// Whether links to the console would lead nowhere.
    pub(crate) fn is_removal(&self) -> bool {
        self.console == Some(false) && self.console_url.is_none()
    }

    fn flags(&self) -> Vec<String> {
        let named = [
            self.oidc_issuer_url.as_ref().map(|url| format!("--oidc-issuer-url={url}")),
            self.oidc_client_id.as_ref().map(|id| format!("--oidc-client-id={id}")),
            self.oidc_client_secret_file
                .as_ref()
                .map(|_| "--oidc-client-secret-file=/etc/ksync/oidc/client-secret".to_owned()),
        ];
        named.into_iter().flatten().chain(self.console_flag.iter().cloned()).collect()
    }
}

fn new_key() -> Result<String> {
    let mut bytes = [0; 48];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot make a session key: {error}"))?;
    Ok(BASE64.encode(bytes))
}

/// The API server holds the console to the same limits as its flags do.
fn impersonation(flags: &Flags) -> Value {
    let rule = |(resource, names): (&str, &[String])| {
        let mut rule = json!({"apiGroups": [""], "resources": [resource], "verbs": ["impersonate"]});
        if !names.is_empty() {
            rule["resourceNames"] = json!(names);
        }
        rule
    };
    let limits = [("groups", flags.allowed_groups.as_deref().unwrap_or_default()), ("users", &flags.allowed_users[..])];
    limits.into_iter().filter(|_| flags.oidc_issuer_url.is_some()).map(rule).collect()
}

fn ingress(url: &Url, class: &str) -> Value {
    let path =
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": NAME, "port": {"name": "http"}}}});
    let mut spec = json!({
        "tls": [{"hosts": [url.host_str()], "secretName": format!("{NAME}-tls")}],
        "rules": [{"host": url.host_str(), "http": {"paths": [path]}}],
    });
    if !class.is_empty() {
        spec["ingressClassName"] = json!(class);
    }
    spec
}
