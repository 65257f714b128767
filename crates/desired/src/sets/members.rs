//! Converts the results of a set that has one of Argo CD's templates.

use ksync_api::{Application, ApplicationPolicy, ApplicationSet, RemoteCluster, Repository, keys};
use ksync_manifest::Object;
use ksync_manifest::with_patch;
use ksync_migrate::{Family, Options, convert_member, convert_unfinished};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::convert::{known_clusters, limits};

pub(super) struct Members {
    options: Options,
    patch: Value,
    /// That of the topmost parent's Repository, if the set has a parent.
    policy: Option<ApplicationPolicy>,
    repositories: Mutex<Vec<Object>>,
}

impl Members {
    /// `repositories` and `clusters` are those of the set's namespace.
    pub(super) fn new<'a>(
        set: &ApplicationSet,
        repositories: impl Iterator<Item = &'a Repository>,
        clusters: &[RemoteCluster],
    ) -> Self {
        let conversion = set.spec.convert.clone().unwrap_or_default();
        let options = Options {
            into: set.namespace(),
            shard: set.labels().get(keys::SHARD).cloned(),
            is_in_charge: true,
            // Another set may remove its own at any time.
            repositories: repositories
                .filter(|one| !one.labels().contains_key(keys::APPLICATION_SET))
                .cloned()
                .collect(),
            clusters: known_clusters(clusters, ""),
            family: conversion.inherited.map(|inherited| Family { inherited, parent: None }),
            set: Some(set.name_any()),
            ..Options::default()
        };
        let policy = options.family.as_ref().map(|family| family.inherited.policy.clone());
        Self { options, patch: conversion.patch, policy, repositories: Mutex::default() }
    }

    pub(super) fn without_policy(self) -> Self {
        Self { policy: None, ..self }
    }

    pub(super) fn convert(&self, application: &Value) -> Result<Value, String> {
        let (mut converted, repositories) = convert_member(application, &self.options)?;
        if self.patch.is_object() {
            converted["spec"] = with_patch(&converted["spec"], &self.patch);
        }
        let mut converted = Object::new(converted);
        self.policy.iter().try_for_each(|policy| limits::hold(&mut converted, policy).map(drop))?;
        self.repositories.lock().extend(repositories);
        Ok(converted.into_value())
    }

    pub(super) fn convert_trusted(&self, application: &Value) -> Value {
        let spec = convert_unfinished(application, &self.options);
        json!({"spec": if self.patch.is_object() { with_patch(&spec, &self.patch) } else { spec }})
    }

    /// Those that the Applications use. A result that was refused gets none.
    pub(super) fn repositories_of(&self, applications: &[Application]) -> Vec<Repository> {
        let mut all: Vec<Repository> =
            self.repositories.lock().iter().flat_map(|object| serde_json::from_value(json!(object))).collect();
        all.sort_by_key(ResourceExt::name_any);
        all.dedup_by_key(|repository| repository.name_any());
        all.retain(|repository| applications.iter().any(|application| application.spec.uses(repository)));
        for repository in &mut all {
            repository.labels_mut().extend(self.options.set.clone().map(|set| (keys::APPLICATION_SET.to_owned(), set)));
        }
        all
    }
}
