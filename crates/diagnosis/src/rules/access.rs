//! A workload that RBAC denies.

use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

use super::container::Container;
use crate::case::{Case, Presence};
use crate::edges::table::Kind;
use crate::edges::{pod_template, reference};
use crate::fault::Fault;
use crate::json::Json;
use crate::logs::Denial;
use crate::words::nearest;
use crate::{Depth, Query, reason};

const RBAC: &str = "rbac.authorization.k8s.io";
pub(super) const ROLE_BINDING: Kind = (RBAC, "RoleBinding");
const CLUSTER_ROLE_BINDING: Kind = (RBAC, "ClusterRoleBinding");

pub(super) fn account_of(workload: &Object) -> &str {
    pod_template(workload)["spec"]["serviceAccountName"].as_str().filter(|name| !name.is_empty()).unwrap_or("default")
}

/// Whether the binding names the workload's account itself, and not a group that it is in.
pub(super) fn names(binding: &Object, workload: &Object) -> bool {
    let (home, account) = (workload.namespace(), account_of(workload));
    binding["subjects"].list().iter().any(|subject| match subject["kind"].text() {
        "ServiceAccount" => {
            subject["name"] == account && subject["namespace"].as_str().unwrap_or(binding.namespace()) == home
        }
        _ => subject["name"] == format!("system:serviceaccount:{home}:{account}"),
    })
}

pub(super) fn role_of(binding: &Object) -> ksync_api::ResourceRef {
    reference((RBAC, binding["roleRef"]["kind"].text()), binding.namespace(), binding["roleRef"]["name"].text())
}

fn allows(role: &Object, denial: &Denial<'_>, verb: Option<&str>) -> bool {
    let has = |list: &Value, word: &str| list.list().iter().any(|own| *own == "*" || *own == word);
    role["rules"].list().iter().any(|rule| {
        has(&rule["resources"], denial.resource)
            && verb.is_none_or(|verb| {
                has(&rule["verbs"], verb)
                    && has(&rule["apiGroups"], denial.group)
                    && rule["resourceNames"].list().is_empty()
            })
    })
}

/// Finds the fault if the cluster shows that the Pod's account still lacks the right, and tells whether it does.
pub(super) fn confirm<'a>(case: &mut Case<'a>, container: &Container<'a>, denial: &Denial<'_>) -> bool {
    let (pod, Denial { verb, resource, group, namespace, .. }) = (container.pod, denial);
    let (home, account) = (pod.namespace(), account_of(pod));
    if denial.user != format!("system:serviceaccount:{home}:{account}") {
        return false;
    }
    let queries = [
        Query::all(ROLE_BINDING, if namespace.is_empty() { home } else { namespace }),
        Query::all(CLUSTER_ROLE_BINDING, ""),
    ];
    let (Some(local), wide) = (case.read_optional(&queries[0]), case.read_or_empty(&queries[1]).unwrap_or_default())
    else {
        return false;
    };
    // What is stored may have only names that the cluster has too.
    if case.depth < Depth::Searching
        && !(is_served(case, denial) && (namespace.is_empty() || *namespace == home || !local.is_empty()))
    {
        return false;
    }
    queries.into_iter().for_each(|query| case.watch(query));
    let groups = [
        "system:authenticated".to_owned(),
        "system:serviceaccounts".to_owned(),
        format!("system:serviceaccounts:{home}"),
    ];
    let is_in_group = |binding: &Object| {
        binding["subjects"]
            .list()
            .iter()
            .any(|subject| subject["kind"] == "Group" && groups.iter().any(|own| subject["name"] == *own))
    };
    let bound = local.iter().chain(&wide).copied().filter(|binding| names(binding, pod) || is_in_group(binding));
    let bound: Vec<_> = bound.map(|binding| (binding, case.peek(&ObjectId::from(&role_of(binding))))).collect();
    let reaches = |binding: &Object| binding.namespace().is_empty() || !namespace.is_empty();
    let grants = |role: &Presence<'_>| role.object().is_some_and(|role| allows(role, denial, Some(verb)));
    if bound.iter().any(|(binding, role)| reaches(binding) && grants(role)) {
        return false;
    }
    let what = if group.is_empty() { (*resource).to_owned() } else { format!("{resource}.{group}") };
    let place =
        if namespace.is_empty() { "in the whole cluster".to_owned() } else { format!("in namespace {namespace:?}") };
    let fault = |why: String| {
        Fault::new(
            reason::ACCESS_DENIED,
            format!("the service account {account:?} may not {verb} {what} {place}: {why}"),
        )
        .container(container.name())
        .part(resource)
    };
    let own = || bound.iter().filter(|(binding, _)| names(binding, pod));
    let fitting =
        own().filter(|(binding, _)| reaches(binding)).filter_map(|(binding, role)| Some((binding, role.object()?)));
    let (binding_kind, rule) = (
        if namespace.is_empty() { CLUSTER_ROLE_BINDING } else { ROLE_BINDING },
        format!("{{apiGroups: [{group:?}], resources: [{resource}], verbs: [{verb}]}}"),
    );
    if let Some((binding, _)) = own().find(|(_, role)| matches!(role, Presence::Absent)) {
        let role = role_of(binding);
        let fault = fault(format!("{binding} gives it {role}, which does not exist"))
            .hint("Create that role, or create the binding again with the right roleRef.");
        case.through(binding.reference(), "", |case| case.blame_use(role, "roleRef.name", fault));
    } else if let Some((binding, _)) = own().find(|(_, role)| grants(role)) {
        let hint = "Bind a ClusterRole with a ClusterRoleBinding, or limit the program to its own namespace.";
        case.blame_use(
            binding.reference(),
            "",
            fault(format!("{binding} grants that only in its own namespace")).field("kind").hint(hint),
        );
    } else if let Some((binding, role)) =
        fitting.max_by_key(|(_, role)| (allows(role, denial, None), role.kind() == "Role"))
    {
        let fault = fault(format!("{role} does not grant it")).field("rules").hint(format!("Add the rule {rule}."));
        case.through(binding.reference(), "", |case| case.blame_use(role.reference(), "", fault));
    } else if let Some((binding, subject)) = near_miss(case, local.iter().chain(&wide).copied(), pod, denial) {
        let hint = format!(
            "Make its subject the account {account:?} of namespace {home:?}, or run the Pod as the account that it names."
        );
        case.blame_use(
            binding.reference(),
            "",
            fault(format!("{binding} grants that to {subject} instead")).field("subjects").hint(hint),
        );
    } else {
        let hint =
            format!("Create a role with the rule {rule}, and a {} that gives it to this account.", binding_kind.1);
        case.blame_use(
            reference(binding_kind, namespace, account),
            "spec.serviceAccountName",
            fault(format!("no {} gives it a role", binding_kind.1)).hint(hint),
        );
    }
    true
}

fn is_served(case: &mut Case<'_>, Denial { resource, group, .. }: &Denial<'_>) -> bool {
    const CORE: &str = "configmaps endpoints events limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods \
                        replicationcontrollers resourcequotas secrets serviceaccounts services";
    const PARTS: &str =
        "attach binding eviction exec finalizers log metrics portforward proxy scale stats status token";
    let (resource, part) = resource.split_once('/').unwrap_or((resource, "status"));
    let is_among = |word: &str, words: &str| words.split_whitespace().any(|own| own == word);
    let is_it = |kind: &&Object| kind["spec"]["group"] == *group && kind["spec"]["plural"] == resource;
    is_among(part, PARTS)
        && if group.is_empty() {
            is_among(resource, CORE)
        } else {
            case.kinds_of(group).unwrap_or_default().iter().any(is_it)
        }
}

/// A binding that has the right, and that was probably meant for the Pod's account.
fn near_miss<'a>(
    case: &mut Case<'a>,
    bindings: impl Iterator<Item = &'a Object>,
    pod: &Object,
    denial: &Denial<'_>,
) -> Option<(&'a Object, String)> {
    let account = account_of(pod);
    let candidates = bindings.filter_map(|binding| {
        let is_near = |subject: &&Value| {
            let is_here = subject["namespace"].as_str().unwrap_or(binding.namespace()) == pod.namespace();
            subject["kind"] == "ServiceAccount"
                && (subject["name"] == account && !binding.namespace().is_empty()
                    || is_here && (account == "default" || nearest(account, [subject["name"].text()]).is_some()))
        };
        let subject = binding["subjects"].list().iter().find(is_near)?;
        Some((
            binding,
            format!(
                "the account {} of namespace {:?}",
                subject["name"],
                subject["namespace"].as_str().unwrap_or(binding.namespace())
            ),
        ))
    });
    // The roles of Kubernetes, such as `admin`, are bound for other purposes.
    let is_specific =
        |role: &Object| role.label("kubernetes.io/bootstrapping").is_none() && allows(role, denial, Some(denial.verb));
    candidates
        .take(10)
        .find(|(binding, _)| case.peek(&ObjectId::from(&role_of(binding))).object().is_some_and(is_specific))
}

/// Repeats the last cause while the log says nothing. Tells whether there was one.
pub(super) fn recall<'a>(case: &mut Case<'a>, container: &Container<'a>) -> bool {
    let is_its_own = |cause: &&ksync_api::Cause| {
        cause.reason == reason::ACCESS_DENIED && cause.container.as_deref() == Some(container.name())
    };
    let Some(cause) = case.earlier(container.pod).find(is_its_own) else { return false };
    let is_in_root = cause.field_in.as_ref() == Some(&cause.resource);
    let fault = Fault::new(&cause.reason, &cause.message).hint(&cause.hint).container(container.name());
    let (fault, field) = if is_in_root { (fault.field(&cause.field), "") } else { (fault, &*cause.field) };
    match cause.chain.iter().rev().nth(1).filter(|link| link.kind != "Pod") {
        Some(binding) => case.through(binding.clone(), "", |case| case.blame_use(cause.resource.clone(), field, fault)),
        None => case.blame_use(cause.resource.clone(), if is_in_root { "" } else { "spec.serviceAccountName" }, fault),
    }
    true
}
