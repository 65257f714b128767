//! What an AppProject lets an Application deploy.

use glob::Pattern;
use ksync_api::ProjectMember;
use ksync_manifest::ObjectId;
use ksync_source::without_login;
use serde_json::{Value, json};

pub(super) const BOUNDS: [&str; 6] = [
    "sourceRepos",
    "destinations",
    "clusterResourceWhitelist",
    "clusterResourceBlacklist",
    "namespaceResourceWhitelist",
    "namespaceResourceBlacklist",
];
/// ksync cannot enforce these.
const UNSUPPORTED: [&str; 3] = ["signatureKeys", "destinationServiceAccounts", "permitOnlyProjectScopedClusters"];

/// What [`check_project`] needs of a project's spec. It is empty if the project allows everything.
pub(super) fn of(spec: &Value) -> Value {
    let is_set = |key: &&&str| ![json!(null), json!([]), json!(false)].contains(&spec[**key]);
    let mut bounds: Value =
        BOUNDS.iter().chain(&UNSUPPORTED).filter(is_set).map(|key| (*key, spec[key].clone())).collect();
    let all_kinds = json!([{"group": "*", "kind": "*"}]);
    let is_anywhere = |one: &Value| one["namespace"] == "*" && (one["server"] == "*" || one["name"] == "*");
    let is_open = |(key, value): (&String, &Value)| match &**key {
        "sourceRepos" => *value == json!(["*"]),
        "destinations" => value.as_array().is_some_and(|all| all.iter().all(is_anywhere)),
        _ => key.ends_with("Whitelist") && *value == all_kinds,
    };
    let has_all = BOUNDS[..3].iter().all(|key| !bounds[key].is_null());
    if has_all && bounds.as_object().into_iter().flatten().all(is_open) {
        return json!({});
    }
    bounds["sourceRepos"] = list(spec, "sourceRepos").iter().filter_map(Value::as_str).map(without_login).collect();
    bounds
}

fn matches(pattern: &Value, text: &str) -> bool {
    let pattern = pattern.as_str().unwrap_or_default().trim_start_matches('!');
    Pattern::new(&pattern.replace("**", "*")).is_ok_and(|pattern| pattern.matches(text))
}

fn denies(pattern: &Value) -> bool {
    pattern.as_str().is_some_and(|pattern| pattern.starts_with('!'))
}

fn list<'a>(bounds: &'a Value, key: &str) -> &'a [Value] {
    bounds[key].as_array().map_or(&[], Vec::as_slice)
}

/// `spec` is the entry of the project's ConfigMap. An object that is not namespaced has no namespace.
pub fn check_project(
    spec: &[u8],
    member: &ProjectMember,
    objects: impl IntoIterator<Item = ObjectId>,
) -> Result<(), String> {
    let refusal = |what: String| Err(format!("the AppProject {} {what}", member.name));
    let Ok(bounds) = serde_json::from_slice::<Value>(spec) else { return refusal("is not valid JSON".to_owned()) };
    if bounds == json!({}) {
        return Ok(());
    }
    if let Some(key) = UNSUPPORTED.iter().find(|key| !bounds[key].is_null()) {
        return refusal(format!("has {key}, which ksync cannot enforce. Remove that"));
    }
    let bare = |url: &str| url.trim().trim_end_matches('/').trim_end_matches(".git").to_lowercase();
    for source in &member.sources {
        let fits = |pattern: &Value| {
            // In an address, only a lone star or two stars match a slash.
            let (pattern, source) = (bare(pattern.as_str().unwrap_or_default()), bare(source));
            let may_span = pattern.trim_start_matches('!') == "*" || pattern.contains("**");
            (may_span || pattern.matches('/').count() == source.matches('/').count())
                && matches(&pattern.into(), &source)
        };
        // As in Argo CD, a denial allows all that it does not match.
        let patterns = list(&bounds, "sourceRepos");
        if patterns.iter().any(|one| denies(one) && fits(one)) || !patterns.iter().any(|one| denies(one) || fits(one)) {
            return refusal(format!("does not allow the source {source}. Add it to sourceRepos"));
        }
    }
    for id in objects {
        let is_listed = |key: &str| {
            let fits = |one: &Value| matches(&one["group"], &id.kind.group) && matches(&one["kind"], &id.kind.kind);
            list(&bounds, key).iter().any(|one| fits(one) && (one["name"].is_null() || matches(&one["name"], &id.name)))
        };
        let is_allowed = match &*id.namespace {
            "" => is_listed("clusterResourceWhitelist") && !is_listed("clusterResourceBlacklist"),
            _ => {
                (bounds["namespaceResourceWhitelist"].is_null() || is_listed("namespaceResourceWhitelist"))
                    && !is_listed("namespaceResourceBlacklist")
            }
        };
        if !is_allowed {
            return refusal(format!("does not allow {id}. Add its kind to the project's whitelist"));
        }
        if !allows_destination(&bounds, member, &id.namespace) {
            return refusal(format!("does not allow the destination of {id}. Add it to destinations"));
        }
    }
    Ok(())
}

/// An empty namespace asks only about the cluster.
fn allows_destination(bounds: &Value, member: &ProjectMember, namespace: &str) -> bool {
    let holds = |pattern: &Value, text: &str| pattern.is_string() && matches(pattern, text) != denies(pattern);
    let is_denied = |pattern: &Value, text: &str| denies(pattern) && matches(pattern, text);
    let mut is_allowed = false;
    for one in list(bounds, "destinations") {
        let is_cluster = holds(&one["server"], &member.server) || holds(&one["name"], &member.cluster);
        let is_namespace = namespace.is_empty() || holds(&one["namespace"], namespace);
        let denies_cluster = is_denied(&one["server"], &member.server) || is_denied(&one["name"], &member.cluster);
        if (denies_cluster && is_namespace) || (is_cluster && is_denied(&one["namespace"], namespace)) {
            return false;
        }
        is_allowed |= is_cluster && is_namespace;
    }
    is_allowed
}

#[cfg(test)]
mod tests {
    use ksync_manifest::GroupKind;

    use super::*;

    #[test]
    fn a_project_allows_only_its_sources_namespaces_and_kinds() {
        let spec = json!({
            "sourceRepos": ["https://git.example/team/*"],
            "destinations": [{"server": "*", "namespace": "team-*"}],
            "namespaceResourceBlacklist": [{"group": "", "kind": "ResourceQuota"}],
        });
        let allows = |repository: &str, kind: &str, namespace: &str| {
            let member = ProjectMember {
                sources: vec![format!("https://git.example/{repository}.git")],
                ..ProjectMember::default()
            };
            check_project(
                of(&spec).to_string().as_bytes(),
                &member,
                [ObjectId::new(GroupKind::new("", kind), namespace, "a")],
            )
            .is_ok()
        };
        assert!(allows("team/web", "Pod", "team-a"));
        for (repository, kind, namespace) in [
            ("other/web", "Pod", "team-a"),
            ("team/web/below", "Pod", "team-a"),
            ("team/web", "Pod", "kube-system"),
            ("team/web", "ResourceQuota", "team-a"),
            ("team/web", "Namespace", ""),
        ] {
            assert!(!allows(repository, kind, namespace), "{repository} {kind} {namespace}");
        }
        let denying = |source: &str| {
            let member = ProjectMember { sources: vec![source.to_owned()], ..ProjectMember::default() };
            check_project(br#"{"sourceRepos": ["*", "!https://a/secret"]}"#, &member, []).is_ok()
        };
        assert_eq!(["https://a/web", "https://a/secret.git"].map(denying), [true, false]);
        assert_ne!(of(&json!({})), json!({}), "a project that lists nothing allows nothing");
    }
}
