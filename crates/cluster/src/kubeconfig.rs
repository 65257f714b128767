//! A kubeconfig that a tenant has written. Only what is known to be harmless is taken from it.

use std::net::SocketAddr;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Map, Value, json};

const CLUSTER_FIELDS: [&str; 5] =
    ["server", "certificate-authority-data", "insecure-skip-tls-verify", "tls-server-name", "proxy-url"];
const USER_FIELDS: [&str; 7] =
    ["token", "client-certificate-data", "client-key-data", "username", "password", "as", "as-groups"];
/// They would have the controller read its own files, such as its token.
const FILE_FIELDS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

/// It holds credentials, so it has no `Debug`.
#[derive(Clone, PartialEq)]
pub struct RemoteConfig {
    cluster: Value,
    user: Value,
    pub exec: Option<ExecPlugin>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExecPlugin {
    /// The last part of its command.
    pub name: String,
    pub arguments: Vec<String>,
    pub api_version: String,
}

/// A way to the server that goes to one checked address. The next answer of a resolver may differ.
pub struct Route {
    pub(crate) config: Config,
}

impl RemoteConfig {
    /// An error completes a sentence that starts with the kubeconfig, and never quotes it.
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        let documents = ksync_manifest::read_documents("", bytes);
        let documents = documents.map_err(|error| format!("is not valid YAML at line {}", error.line))?;
        Self::of(documents.first().map_or(&Value::Null, |document| &document.value))
    }

    /// From the entries `server` and `config` of one of Argo CD's cluster Secrets.
    pub fn read_argo_cds(server: &str, config: &[u8]) -> Result<Self, String> {
        let config: Value = serde_json::from_slice(config).map_err(|_| "is not valid JSON")?;
        let (tls, aws, plugin) = (&config["tlsClientConfig"], &config["awsAuthConfig"], &config["execProviderConfig"]);
        let cluster = json!({
            "server": server, "certificate-authority-data": tls["caData"], "insecure-skip-tls-verify": tls["insecure"],
            "tls-server-name": tls["serverName"], "proxy-url": config["proxyUrl"],
        });
        let flags = [("--cluster-name", "clusterName"), ("--role-arn", "roleARN"), ("--profile", "profile")];
        let flags = flags.into_iter().filter_map(|(flag, key)| Some([flag, aws[key].as_str()?])).flatten();
        let exec = match aws.is_object() {
            true => {
                json!({"command": "argocd-k8s-auth", "apiVersion": "client.authentication.k8s.io/v1beta1", "args": Vec::from_iter(["aws"].into_iter().chain(flags))})
            }
            false => plugin.clone(),
        };
        let user = json!({
            "token": config["bearerToken"], "username": config["username"], "password": config["password"],
            "client-certificate-data": tls["certData"], "client-key-data": tls["keyData"], "exec": exec,
        });
        Self::of(&json!({"contexts": [{"context": {}}], "clusters": [{"cluster": cluster}], "users": [{"user": user}]}))
    }

    fn of(file: &Value) -> Result<Self, String> {
        let context = entry(file, "context", &file["current-context"])?;
        let (cluster, user) = (entry(file, "cluster", &context["cluster"])?, entry(file, "user", &context["user"])?);
        let is_set = |value: &Value| !value.is_null() && value != "";
        if let Some(field) = FILE_FIELDS.iter().find(|field| is_set(&cluster[field]) || is_set(&user[field])) {
            return Err(format!(
                "names a file in {field}. Put the content in it, as `kubectl config view --flatten` does"
            ));
        }
        if is_set(&user["auth-provider"]) {
            return Err(
                "has an auth-provider, which ksync does not run. Use a token, a certificate or an exec plugin".into()
            );
        }
        let only = |all: &Value, fields: &[&str]| {
            let present = fields.iter().filter(|field| is_set(&all[field]));
            Value::Object(present.map(|field| ((*field).to_owned(), all[field].clone())).collect::<Map<_, _>>())
        };
        let exec = Some(&user["exec"]).filter(|exec| is_set(exec)).map(ExecPlugin::read).transpose()?;
        let config = Self { cluster: only(cluster, &CLUSTER_FIELDS), user: only(user, &USER_FIELDS), exec };
        let server = config.server().parse::<http::Uri>().ok().filter(|server| {
            let is_local = server.scheme_str() == Some("http") && server.host().is_some_and(ksync_api::is_loopback);
            (server.scheme_str() == Some("https") || is_local) && !config.server().contains(['@', '?'])
        });
        server
            .map(|_| config)
            .ok_or_else(|| "needs a server that starts with https://, with no login or query in it".into())
    }

    pub fn server(&self) -> &str {
        self.cluster["server"].as_str().unwrap_or_default().trim_end_matches('/')
    }

    /// With the `status` of an ExecCredential.
    #[must_use]
    pub fn with_credential(mut self, status: &Value) -> Self {
        use base64::prelude::{BASE64_STANDARD, Engine};
        for (field, own) in [("clientCertificateData", "client-certificate-data"), ("clientKeyData", "client-key-data")]
        {
            status[field].as_str().into_iter().for_each(|pem| self.user[own] = BASE64_STANDARD.encode(pem).into());
        }
        status["token"].as_str().into_iter().for_each(|token| self.user["token"] = token.into());
        self
    }

    /// An error is as for [`Self::read`].
    pub async fn route(&self) -> Result<Route, String> {
        const UNUSABLE: &str = "has a field of the wrong type, or a certificate that is not PEM in base64";
        let mut user = self.user.clone();
        // `echo` leaves a line break.
        self.user["token"].as_str().into_iter().for_each(|token| user["token"] = token.trim().into());
        let file = json!({
            "clusters": [{"name": "own", "cluster": self.cluster}],
            "users": [{"name": "own", "user": user}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
            "current-context": "own",
        });
        let file: Kubeconfig = serde_json::from_value(file).map_err(|_| UNUSABLE)?;
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        let mut config = config.map_err(|_| UNUSABLE)?;
        if config.cluster_url.host().is_some_and(ksync_api::is_loopback) && self.cluster["proxy-url"].is_null() {
            config.proxy_url = None;
        }
        Ok(Route { config })
    }

    /// The host and the port of the server, and of the kubeconfig's own proxy.
    pub fn hosts(&self) -> [Option<(String, u16)>; 2] {
        let host = |field: &str| {
            let address = self.cluster[field].as_str()?.parse::<http::Uri>().ok()?;
            let usual = if address.scheme_str() == Some("https") { 443 } else { 80 };
            Some((address.host()?.to_owned(), address.port_u16().unwrap_or(usual)))
        };
        ["server", "proxy-url"].map(host)
    }
}

impl Route {
    pub fn has_proxy(&self) -> bool {
        self.config.proxy_url.is_some()
    }

    /// The same route, whose first hop is `address`. The server is still asked for, and verified, by its name.
    pub fn through(&self, address: SocketAddr) -> Option<Self> {
        let mut config = self.config.clone();
        let first_hop = config.proxy_url.as_mut().unwrap_or(&mut config.cluster_url);
        let (authority, mut parts) = (first_hop.authority()?.clone(), first_hop.clone().into_parts());
        let login = authority.as_str().rsplit_once('@').map(|(login, _)| format!("{login}@")).unwrap_or_default();
        parts.authority = Some(format!("{login}{address}").parse().ok()?);
        *first_hop = http::Uri::from_parts(parts).ok()?;
        if config.proxy_url.is_none() {
            config.tls_server_name.get_or_insert_with(|| authority.host().trim_matches(['[', ']']).to_owned());
            config.headers.push((http::header::HOST, authority.as_str().parse().ok()?));
        }
        Some(Self { config })
    }
}

impl ExecPlugin {
    fn read(exec: &Value) -> Result<Self, String> {
        // A variable such as LD_PRELOAD or BASH_ENV would run the tenant's own code.
        if ![Value::Null, json!([]), json!({})].contains(&exec["env"]) {
            return Err("sets env for its exec plugin. Remove that; the operator sets it in --programs".into());
        }
        let arguments: Option<Vec<String>> =
            serde_json::from_value(exec["args"].clone()).map_err(|_| "has exec args that are not strings")?;
        let text = |field: &str| exec[field].as_str().unwrap_or_default();
        let name = text("command").rsplit('/').next().unwrap_or_default().to_owned();
        Ok(Self { name, arguments: arguments.unwrap_or_default(), api_version: text("apiVersion").to_owned() })
    }
}

/// The context, cluster or user of that name. Without a name, the only one will do.
fn entry<'a>(file: &'a Value, kind: &str, name: &Value) -> Result<&'a Value, String> {
    let all = file[format!("{kind}s")].as_array().map_or(&[][..], Vec::as_slice);
    let found = match all {
        [only] if name.is_null() || name == "" => Some(only),
        _ => all.iter().find(|one| one["name"] == *name),
    };
    let advice = "Store what `kubectl config view --minify --flatten` prints";
    found.map(|found| &found[kind]).ok_or_else(|| format!("does not say which {kind} to use. {advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cluster: &str, user: &str) -> Result<RemoteConfig, String> {
        let text = format!(
            "\u{feff}clusters: [{{name: a, cluster: {{{cluster}}}}}]\r\nusers: [{{name: b, user: {{{user}}}}}]\r\n\
             contexts: [{{name: c, context: {{cluster: a, user: b}}}}]"
        );
        RemoteConfig::read(text.as_bytes())
    }

    #[test]
    fn what_would_reach_the_controllers_own_files_or_programs_is_refused() {
        const SERVER: &str = "server: 'https://edge.example'";
        for (cluster, user, expected) in [
            (SERVER, "tokenFile: /var/run/token", "tokenFile"),
            (SERVER, "client-key: /etc/key", "client-key"),
            ("server: 'https://edge.example', certificate-authority: /etc/ca", "", "certificate-authority"),
            (SERVER, "auth-provider: {name: gcp, config: {cmd-path: /bin/sh}}", "auth-provider"),
            (SERVER, "exec: {command: aws, env: [{name: LD_PRELOAD, value: a}]}", "sets env"),
            ("server: 'http://edge.example'", "token: hunter22", "https://"),
            (SERVER, "token: [hunter22", "not valid YAML at line"),
        ] {
            let problem = read(cluster, user).err().unwrap();
            assert!(problem.contains(expected) && !problem.contains("hunter22"), "{problem}");
        }
        assert_eq!(read(SERVER, "exec: {command: /usr/bin/aws, args: [eks]}").unwrap().exec.unwrap().name, "aws");
    }

    #[tokio::test]
    async fn a_route_goes_to_the_checked_address_and_asks_for_the_name() {
        let route = read("server: 'https://localhost:6443/clusters/a'", "token: t").unwrap().route().await.unwrap();
        let config = route.through("192.0.2.1:6443".parse().unwrap()).unwrap().config;
        assert_eq!(config.cluster_url, "https://192.0.2.1:6443/clusters/a");
        assert_eq!(
            (config.tls_server_name.unwrap(), config.headers[0].1.to_str().unwrap()),
            ("localhost".into(), "localhost:6443")
        );
    }
}
