//! The objects that the flags stand for.

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_api::{API_VERSION, keys};
use ksync_manifest::Object;
use ksync_source::{GitAddress, join_path};
use serde_json::{Value, json};

use super::AppArgs;
use super::home::Home;
use crate::exit::hinted;

/// Annotation on what this command has made, which is all that it will change.
pub(crate) const CREATED_BY: &str = "sync.kuvryn.io/created-by";
pub(super) const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) struct Objects {
    pub(super) secret: Option<Object>,
    /// The service account and its binding, unless an existing account is used.
    pub(super) access: Vec<Object>,
    pub(super) repository: Object,
    pub(super) application: Object,
}

impl Objects {
    pub(super) fn new(args: &AppArgs, home: &Home) -> Result<Self> {
        let namespace = &*home.namespace;
        let url = args.repo.trim();
        let address = GitAddress::parse(url)
            .map_err(|bad| anyhow!(bad.describe("--repo", "a file, and pass --credential token=FILE")))?;
        if let Some(bare) = address.without_web_user() {
            let message = "--repo has a token or a user name in it, which anyone who can read the Repository would see";
            return Err(hinted(message, format!("pass --repo {bare}, with --credential token=FILE or username=FILE")));
        }
        let name = args.repo_name.clone().unwrap_or_else(|| address.short_name());
        let secret = secret(args, namespace, &format!("{name}-git"))?;
        let mut repository = own("Repository", args, namespace, &name);
        repository.set(&["spec", "git", "url"], url);
        if let Some(secret) = args.secret.as_deref().or(secret.as_ref().map(Object::name)) {
            repository.set(&["spec", "git", "auth", "secretRef", "name"], secret);
        }
        let account = args.service_account.clone().unwrap_or_else(|| account_name(&args.name));
        let access = match args.service_account {
            Some(_) => Vec::new(),
            None => vec![marked("v1", "ServiceAccount", namespace, &account), binding(args, home, &account)],
        };
        Ok(Self { secret, access, repository, application: application(args, home, &name, &account)? })
    }
}

pub(super) fn marked(api_version: &str, kind: &str, namespace: &str, name: &str) -> Object {
    let metadata = json!({"name": name, "annotations": {CREATED_BY: "ksync create app"}});
    let mut object = Object::new(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
    if !namespace.is_empty() {
        object.set(&["metadata", "namespace"], namespace);
    }
    object
}

fn own(kind: &str, args: &AppArgs, namespace: &str, name: &str) -> Object {
    let mut object = marked(API_VERSION, kind, namespace, name);
    if let Some(shard) = &args.shard {
        object.set(&["metadata", "labels", keys::SHARD], &**shard);
    }
    object
}

fn secret(args: &AppArgs, namespace: &str, name: &str) -> Result<Option<Object>> {
    let mut secret = marked("v1", "Secret", namespace, name);
    secret.set(&["metadata", "labels", keys::GIT_CREDENTIALS], "true");
    for (entry, file) in &args.credential {
        // The message leaves the file's name out, which may be the token itself.
        let content = std::fs::read(file).map_err(|error| {
            let hint = "give the name of a file that holds the value, or /dev/stdin";
            hinted(format!("cannot read the file of --credential {entry}: {error}"), hint)
        })?;
        secret.set(&["data", entry], BASE64.encode(content));
    }
    Ok((!args.credential.is_empty()).then_some(secret))
}

pub(super) fn account_name(application: &str) -> String {
    format!("{application}-deployer")
}

/// No name of a namespace or an Application has a colon in it.
pub(super) fn binding_name(namespace: &str, application: &str) -> String {
    format!("ksync:{namespace}:{application}")
}

fn binding(args: &AppArgs, Home { namespace, destination, .. }: &Home, account: &str) -> Object {
    let (kind, scope) = if args.cluster_wide { ("ClusterRoleBinding", "") } else { ("RoleBinding", &**destination) };
    let mut binding = marked(&format!("{RBAC}/v1"), kind, scope, &binding_name(namespace, &args.name));
    binding.set(&["roleRef"], json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": args.role}));
    binding.set(&["subjects"], json!([{"kind": "ServiceAccount", "namespace": namespace, "name": account}]));
    binding
}

/// The fields of an Application's spec that the flags set.
pub(super) const FLAG_FIELDS: [&str; 11] = [
    "serviceAccountName",
    "source.repositoryRef.name",
    "source.path",
    "source.revision",
    "source.render.helm.valuesFiles",
    "source.render.helm.releaseName",
    "destination.namespace",
    "sync.automatic",
    "sync.prune",
    "sync.selfHeal",
    "sync.conflictPolicy",
];

fn application(args: &AppArgs, home: &Home, repository: &str, account: &str) -> Result<Object> {
    let path = inside("--path", &args.path)?;
    let values: Vec<_> = args.values.iter().map(|file| inside("--values", file)).collect::<Result<_>>()?;
    let settings: [Value; FLAG_FIELDS.len()] = [
        json!(account),
        json!(repository),
        json!((!path.is_empty()).then_some(path)),
        json!(args.revision),
        json!((!values.is_empty()).then_some(values)),
        json!(args.release_name),
        json!(home.destination),
        json!(args.automatic),
        json!(args.prune),
        json!(args.self_heal),
        json!(args.adopt.then_some("adopt")),
    ];
    let mut application = own("Application", args, &home.namespace, &args.name);
    for (path, value) in FLAG_FIELDS.iter().zip(settings).filter(|(_, value)| !value.is_null() && *value != false) {
        application.set(&["spec"].into_iter().chain(path.split('.')).collect::<Vec<_>>(), value);
    }
    Ok(application)
}

fn inside(flag: &str, path: &str) -> Result<String> {
    let clean = join_path("", path);
    if clean.starts_with('/') || clean.split('/').next() == Some("..") {
        return Err(hinted(
            format!("{flag} {path} is not inside the repository"),
            "write it from the repository's root",
        ));
    }
    Ok(clean)
}
