//! `render.convert`: replaces the resources of Argo CD and Flux in an Application's output by ksync's.

pub(crate) mod dialect;
pub(crate) mod limits;
mod output;
mod secret_values;

use std::sync::Arc;

use ksync_api::{
    Application, Failure, GROUP, Inherited, ProjectMember, RemoteCluster, RemoteClusterSpec, Repository, keys, reason,
};
use ksync_cluster::{Cluster, Error, Selector};
use ksync_manifest::{GroupKind, Manifest, Object, ObjectId};
use ksync_migrate::{
    Family, KnownCluster, MOST_ANCESTORS, Migration, Options, Outcome, Parent, block, check_project, is_blocked,
    is_convertible,
};
use ksync_plan::Desired;
use ksync_render::{Rendered, Request};
use kube::ResourceExt;

use self::limits::Limits;
pub use self::output::line_of;
pub use self::secret_values::move_secret_values;
use crate::error::Result;
use crate::job::Job;
use crate::requests::{Surroundings, Trace};
use crate::secrets::{core_kind, refusal};
use crate::sources::Sources;

const HOME: &str = "in-cluster";
/// With these, git could name any service account and any Secret of the namespace.
const NEVER_FROM_GIT: [&str; 4] = ["Application", "ApplicationSet", "Repository", "RemoteCluster"];

/// How the output of `application` is converted. `repositories` are those of its namespace.
pub fn parent_of(application: &Application, repositories: Vec<Repository>) -> Options {
    let (source, home) = (&application.spec.source, application.namespace().unwrap_or_default());
    let repository = source.repository().map(str::to_owned);
    let inherited =
        source.render.converted_from.as_ref().and_then(|from| from.inherited.clone()).unwrap_or_else(|| {
            let own = repositories.iter().find(|one| one.metadata.name == repository);
            let policy = own.map(|own| own.spec.application_policy.clone()).unwrap_or_default();
            Inherited { namespace: home.clone(), repository: repository.clone(), policy, ..Inherited::default() }
        });
    let parent =
        Parent { name: application.name_any(), repository, path: source.path.clone(), render: source.render.clone() };
    Options {
        namespace: Some(application.destination_namespace().to_owned()),
        into: Some(home),
        service_account: application.spec.service_account_name.clone(),
        shard: application.labels().get(keys::SHARD).cloned(),
        is_in_charge: true,
        repositories,
        family: Some(Family { inherited, parent: Some(parent) }),
        ..Options::default()
    }
}

/// The RemoteClusters of the namespace, and the one that the ConfigMap `in-cluster` describes.
pub(crate) async fn clusters_in(cluster: &Cluster, namespace: &str) -> Result<Vec<RemoteCluster>> {
    let mut all = cluster.typed::<RemoteCluster>(namespace).list(&Selector::default()).await.map_err(refusal)?;
    for map in
        config_map(cluster, namespace, HOME).await?.iter().filter(|map| map.annotation(keys::ARGO_NAME).is_some())
    {
        let metadata = serde_json::from_value(map["metadata"].clone()).unwrap_or_default();
        all.push(RemoteCluster { metadata, spec: RemoteClusterSpec::default(), status: None });
    }
    Ok(all)
}

/// The controller may list what it may not get.
async fn config_map(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Object>> {
    let listed = cluster.list(&core_kind("ConfigMap"), namespace, &Selector::name(name)).await;
    Ok(unless_forbidden(listed)?.pop())
}

fn unless_forbidden<T>(listed: std::result::Result<Vec<T>, Error>) -> Result<Vec<T>> {
    listed.or_else(|error| if error.is_forbidden() { Ok(Vec::new()) } else { Err(refusal(error)) })
}

fn lacks_a_repository(migration: &Migration, options: &Options) -> bool {
    let mut named = migration.objects.iter().filter_map(|one| one["spec"]["source"]["repositoryRef"]["name"].as_str());
    named.any(|name| {
        options.repository(name).is_none()
            && !migration.objects.iter().any(|made| made.kind() == "Repository" && made.name() == name)
    })
}

pub fn known_clusters(clusters: &[RemoteCluster], parent: &str) -> Vec<KnownCluster> {
    let known = |cluster: &RemoteCluster| KnownCluster {
        name: cluster.name_any(),
        old_name: cluster.annotations().get(keys::ARGO_NAME).cloned().unwrap_or_else(|| cluster.name_any()),
        server: cluster.status.as_ref().map(|status| status.server.clone()).unwrap_or_default(),
        // One that nobody manages is taken over only if a switch has made it.
        is_parents: cluster
            .labels()
            .get(keys::APPLICATION)
            .map_or(cluster.annotations().contains_key(keys::CONVERTED_FROM), |owner| owner == parent),
    };
    clusters.iter().map(known).collect()
}

impl Sources {
    pub(crate) async fn convert(&self, job: &Job<'_>, rendered: Arc<Rendered>) -> Result<Arc<Rendered>> {
        if !job.sources.main.render.convert {
            return Ok(rendered);
        }
        let invalid = |message: String| Err(Failure::new(reason::NOT_CONVERTED, message).into());
        let mut own = rendered.manifests.iter().filter(|one| one.object.group() == GROUP);
        if let Some(Manifest { object, origin }) = own.find(|one| NEVER_FROM_GIT.contains(&one.object.kind())) {
            return invalid(format!(
                "{origin}: {object} is one of ksync's own, which no policy bounds. Deploy it with an Application that has no render.convert"
            ));
        }
        if !rendered.manifests.iter().any(|one| is_convertible(&one.object)) {
            return Ok(rendered);
        }
        let (Some(account), None) = (job.home, &job.application.spec.destination.cluster) else {
            return invalid("render.convert makes Applications beside this one. Set serviceAccountName, and remove destination.cluster".to_owned());
        };
        let (home, mut parent) = (job.application.namespace().unwrap_or_default(), job.application.clone());
        parent.spec.source = job.sources.main.clone();
        if self.is_too_deep(job.application).await? {
            return invalid(format!(
                "{} has {MOST_ANCESTORS} ancestors, which is the limit. Does a chart deploy itself under new names?",
                parent.name_any()
            ));
        }
        // Not those that have been fetched, or the result would change after each restart.
        let repositories =
            self.controller.typed::<Repository>(&home).list(&Selector::default()).await.map_err(refusal)?;
        let mut options = Options { service_account: job.account.clone(), ..parent_of(&parent, repositories) };
        let names_cluster = |spec: &serde_json::Value| {
            let destination = &spec["destination"];
            spec["kubeConfig"].is_object()
                || (destination.is_object()
                    && destination["server"] != "https://kubernetes.default.svc"
                    && destination["name"] != HOME)
        };
        let mut watched = vec!["Repository"];
        if rendered.manifests.iter().any(|one| is_convertible(&one.object) && names_cluster(&one.object["spec"])) {
            options.clusters = known_clusters(&clusters_in(&self.controller, &home).await?, &parent.name_any());
            watched.push("RemoteCluster");
        }
        let mut migration = ksync_migrate::convert(&rendered.manifests, &options);
        let top = options.family.as_ref().map(|family| family.inherited.namespace.clone()).unwrap_or_default();
        // A tenant may name a source of another namespace.
        let needs_shared_source = top != home && lacks_a_repository(&migration, &options);
        if needs_shared_source || migration.reports.iter().any(|report| report.outcome == Outcome::Refused) {
            let all = self.controller.typed::<Repository>("").list(&Selector::default()).await;
            options.repositories_elsewhere = unless_forbidden(all)?;
            migration = ksync_migrate::convert(&rendered.manifests, &options);
        }
        self.find_lines(job, &rendered, &mut migration).await?;
        if let Some((report, note)) = migration
            .reports
            .iter()
            .filter(|one| matches!(one.outcome, Outcome::LeftOut(_)))
            .find_map(|one| Some((one, one.loss()?)))
        {
            return invalid(format!("{}: {}: {}: {}", report.origin, report.subject, note.field, note.message));
        }
        let inherited = &options.family.clone().unwrap_or_default().inherited;
        let limits = Limits { controller: &self.controller, account, parent: &parent, options: &options, inherited };
        let warnings = limits.enforce(&mut migration).await?;
        // What blocks a child may be a Repository or a cluster that another parent has yet to make.
        watched.retain(|_| migration.reports.iter().any(|report| report.loss().is_some()));
        let mut converted = output::replace(&rendered, migration, warnings);
        converted
            .lookups
            .extend(needs_shared_source.then(|| ObjectId::new(GroupKind::new(GROUP, "Repository"), &top, "")));
        converted.lookups.extend(watched.into_iter().map(|kind| ObjectId::new(GroupKind::new(GROUP, kind), &home, "")));
        Ok(converted.into())
    }

    async fn is_too_deep(&self, application: &Application) -> Result<bool> {
        let above = |child: &Application| {
            let label = |key| child.labels().get(key).cloned();
            let is_converted = child.annotations().contains_key(keys::CONVERTED_FROM);
            label(keys::APPLICATION_NAMESPACE).zip(label(keys::APPLICATION)).filter(|_| is_converted)
        };
        let (mut ancestors, mut next) = (Vec::new(), above(application));
        while let Some(parent) = next.filter(|parent| !ancestors.contains(parent) && ancestors.len() < MOST_ANCESTORS) {
            let (namespace, name) = &parent;
            let found = self.controller.typed::<Application>(namespace).get_if_readable(name).await;
            next = found.map_err(refusal)?.as_ref().and_then(above);
            ancestors.push(parent);
        }
        Ok(ancestors.len() == MOST_ANCESTORS)
    }

    /// Kustomize and Helm tell only the file.
    async fn find_lines(&self, job: &Job<'_>, rendered: &Rendered, migration: &mut Migration) -> Result<()> {
        let losses = migration.reports.iter().zip(&rendered.manifests).enumerate();
        let losses: Vec<_> = losses
            .filter_map(|(at, (report, manifest))| Some((at, manifest.clone(), report.loss()?.clone())))
            .collect();
        if losses.is_empty() {
            return Ok(());
        }
        let asked = losses.clone();
        let find = move |request: &Request, _: Surroundings<'_>| {
            Ok(Vec::from_iter(
                asked.iter().map(|(_, manifest, note)| line_of(request.tree.as_ref()?, manifest, &note.pointer)),
            ))
        };
        for ((index, _, note), line) in
            losses.into_iter().zip(self.with_request(job, (0, &mut Trace::default()), find).await?)
        {
            let origin = &mut migration.reports[index].origin;
            origin.line = line.or(origin.line);
            for (object, _) in migration
                .objects
                .iter_mut()
                .zip(&migration.made_from)
                .filter(|(object, own)| **own == index && is_blocked(object))
            {
                block(object, &format!("{origin}: {}: {}", note.field, note.message));
            }
        }
        Ok(())
    }

    /// `before` is the render before its conversion.
    pub(crate) async fn hold_to_project(&self, job: &Job<'_>, before: &Rendered, desired: &Desired) -> Result<()> {
        let Some(member) = job.sources.main.render.converted_from.as_ref().and_then(|from| from.project.as_ref())
        else {
            return Ok(());
        };
        let (namespace, name) =
            (job.application.namespace().unwrap_or_default(), ProjectMember::config_map(&member.name));
        let found = match job.upcoming.get(&ObjectId::new(GroupKind::new("", "ConfigMap"), &namespace, &name)) {
            Some(upcoming) => upcoming.clone(),
            None => config_map(&self.controller, &namespace, &name).await?,
        };
        let found = found.unwrap_or_default();
        let spec = found["data"]["spec"].as_str().ok_or_else(|| {
            let advice =
                format!("Deploy it with render.convert, or convert it with `ksync migrate -f FILE --into {namespace}`");
            Failure::new(
                reason::NOT_CONVERTED,
                format!("the AppProject {} is not converted, so nobody knows what it allows. {advice}", member.name),
            )
        })?;
        let objects = desired
            .objects
            .iter()
            .map(|one| &one.object)
            .filter(|object| object.annotation(keys::CONVERTED_FROM).is_none())
            .map(Object::id);
        let old = before
            .manifests
            .iter()
            .map(|one| &one.object)
            .filter(|object| is_convertible(object) && !ksync_migrate::is_installation(object));
        let old = old.map(|object| {
            ObjectId::new(
                object.group_kind(),
                Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(job.namespace),
                object.name(),
            )
        });
        Ok(check_project(spec.as_bytes(), member, objects.chain(old))
            .map_err(|problem| Failure::new(reason::FORBIDDEN, problem))?)
    }
}
