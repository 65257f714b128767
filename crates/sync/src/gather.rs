//! Asks the server what applying each desired object would do.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use ksync_api::{ConflictPolicy, Operation, keys, reason};
use ksync_cluster::{ApplyOptions, Cluster, Error, Kind, Mode, Selector};
use ksync_manifest::{GroupKind, Manifest, Object};
use ksync_plan::{Changeset, Comparison, Desired, DesiredObject, Ignore, Owner, Step, Work, autoscaling};
use serde_json::json;

use crate::inventory::Inventory;
use crate::memo::{DryRun, Memo};
use crate::refusal::{Trouble, kind_of};
use crate::{CONCURRENT_REQUESTS, replace};

/// Whether each kind among `manifests` that the cluster knows is namespaced.
pub async fn scopes(cluster: &Cluster, manifests: &[Manifest]) -> Result<BTreeMap<GroupKind, bool>, Error> {
    let kinds: BTreeSet<_> = manifests.iter().map(|manifest| manifest.object.group_kind()).collect();
    let mut scopes = BTreeMap::new();
    for kind in kinds {
        if let Some(served) = cluster.preferred_kind(&kind).await? {
            scopes.insert(kind, served.namespaced);
        }
    }
    Ok(scopes)
}

/// For a plan that is no Application's: each object keeps the owner that it has, and gets none otherwise.
/// Says whether any of them, hooks aside, exists.
pub async fn keep_owners(cluster: &Cluster, desired: &mut Desired) -> Result<bool, Error> {
    let mark = async |desired: &mut DesiredObject| {
        let object = &mut desired.object;
        let read =
            async { Ok(cluster.get(&kind_of(cluster, object).await?, object.namespace(), object.name()).await?) };
        let live = match read.await {
            Ok(live) => live,
            // The object's step will say so.
            Err(Trouble::Refused(_)) => None,
            Err(Trouble::Outage(error)) => return Err(error),
        };
        match live.as_ref().and_then(Owner::of) {
            Some(owner) => owner.mark(object),
            None => Owner::unmark(object),
        }
        Ok(live.is_some() && desired.hook.is_none())
    };
    let marked = stream::iter(&mut desired.objects).map(mark).buffered(CONCURRENT_REQUESTS);
    Ok(marked.try_collect::<Vec<_>>().await?.contains(&true))
}

/// Everything that decides a plan.
pub struct Planner<'a> {
    /// Acts as the Application's service account.
    pub cluster: &'a Cluster,
    pub desired: &'a Desired,
    pub inventory: &'a Inventory,
    pub memo: &'a Memo,
    pub policy: ConflictPolicy,
    pub ignore: &'a Ignore,
    pub prune: bool,
    /// The namespace to create if it is missing.
    pub create_namespace: Option<&'a str>,
    /// The Revision's name.
    pub revision: &'a str,
    pub operation: Operation,
    /// The number of stages that are applied already. What differs in those is drift, and blocks nothing.
    pub applied: usize,
}

impl Planner<'_> {
    /// Writes nothing. An error is an outage; what is wrong with one object blocks its step.
    pub async fn changeset(&self) -> Result<Changeset, Error> {
        let (stages, groups): (Vec<_>, Vec<_>) = self.desired.stages(self.operation).into_iter().unzip();
        let mut pending = Vec::new();
        for (stage, group) in groups.into_iter().enumerate() {
            pending.extend(group.into_iter().map(|desired| self.step(desired, stage)));
        }
        let mut steps: Vec<Step> = stream::iter(pending).buffered(CONCURRENT_REQUESTS).try_collect().await?;
        if let Some(namespace) = self.missing_namespace(&steps).await? {
            steps.insert(0, namespace);
        }
        let leftovers = self.leftovers(&steps).await?;
        steps.extend(leftovers);
        let gaps = self.inventory.gaps().into_iter().filter(|_| self.prune);
        let warnings = gaps.chain(self.desired.notes.iter().cloned()).collect();
        let mut changeset = Changeset { stages, steps, warnings, ..Changeset::default() };
        changeset.defer_checks(self.applied);
        Ok(changeset)
    }

    /// For a rollout that has not begun. An install over what Helm itself has installed becomes an upgrade.
    pub async fn first_changeset(&mut self) -> Result<Changeset, Error> {
        let changeset = self.changeset().await?;
        let helm_installed =
            |step: &Step| step.live.as_ref().is_some_and(|live| live.annotation("meta.helm.sh/release-name").is_some());
        if self.operation != Operation::Install || !changeset.steps.iter().any(helm_installed) {
            return Ok(changeset);
        }
        self.operation = Operation::Upgrade;
        self.changeset().await
    }

    async fn step(&self, desired: &DesiredObject, stage: usize) -> Result<Step, Error> {
        let mut step = Step {
            object: desired.object.clone(),
            origin: Some(desired.origin.clone()),
            stage: Some(stage),
            hook: desired.hook.clone(),
            volatile: desired.volatile.clone(),
            work: Work::Create,
            ..Step::default()
        };
        let is_applied = stage < self.applied;
        let examined = match step.hook {
            Some(_) => self.examine_hook(&mut step, is_applied).await,
            None => self.examine(&mut step, is_applied).await,
        };
        if step.work == Work::Create {
            step.comparison = Comparison::of_new(&step.object);
        }
        settle(&mut step, examined)?;
        Ok(step)
    }

    async fn examine(&self, step: &mut Step, is_applied: bool) -> Result<(), Trouble> {
        let kind = kind_of(self.cluster, &step.object).await?;
        step.live = self.live(&kind, &step.object).await?;
        let Some(live) = step.live.clone() else {
            step.is_absent = true;
            let dry_run = self.dry_run(&kind, &step.object, None).await?;
            (step.warnings, step.outcome) = (dry_run.warnings, dry_run.outcome);
            return Ok(());
        };
        step.work = Work::Update;
        let whole = step.object.clone();
        let mut held = if is_applied { step.volatile.clone() } else { Vec::new() };
        if autoscaling::would_rescale(&step.object, &live) && self.is_autoscaled(&live).await? {
            held.push(autoscaling::REPLICAS.to_owned());
        }
        step.object = self.ignore.hold(&whole, &live, &held);
        let dry_run = match self.dry_run(&kind, &step.object, Some(&live)).await {
            Err(error) if error.is_invalid() => {
                step.object = whole;
                return replace::examine(self.cluster, &kind, step, &live, error).await;
            }
            dry_run => dry_run?,
        };
        dry_run.comparison.leave_out(&mut step.object, false);
        step.set_comparison(dry_run.comparison);
        if step.work != Work::Nothing {
            (step.warnings, step.outcome) = (dry_run.warnings, dry_run.outcome);
        }
        if !is_applied {
            self.follow_policy(step, &live);
        }
        Ok(())
    }

    fn follow_policy(&self, step: &mut Step, live: &Object) {
        let shared = ksync_plan::has_previous_deployer(live);
        match self.policy {
            ConflictPolicy::Adopt if shared && step.work == Work::Nothing => step.work = Work::Claim,
            ConflictPolicy::Adopt => {}
            ConflictPolicy::Fail if step.comparison.has_conflicts() => step.block_on_conflicts(),
            _ if shared && step.work != Work::Nothing => step.warnings.push(
                "the tool that deployed it before still shares its fields, so one dropped from git would stay; \
                 spec.sync.conflictPolicy: adopt ends that"
                    .to_owned(),
            ),
            _ => {}
        }
    }

    async fn examine_hook(&self, step: &mut Step, is_applied: bool) -> Result<(), Trouble> {
        let id = step.object.id();
        if is_applied {
            step.work = Work::Nothing;
            if self.inventory.covers(&id) {
                step.live = self.inventory.get(&id).cloned();
                return Ok(());
            }
        }
        let kind = kind_of(self.cluster, &step.object).await?;
        step.live = self.live(&kind, &step.object).await?;
        if is_applied {
            return Ok(());
        }
        replace::validate_as_new(self.cluster, &kind, &step.object).await?;
        let Some(live) = &step.live else { return Ok(()) };
        if Owner::of(live).is_none() && self.policy != ConflictPolicy::Adopt {
            let problem = "an object with this hook's name exists that ksync did not create. Delete it, or set \
                           spec.sync.conflictPolicy: adopt";
            return Err(Trouble::refused(reason::CONFLICT, problem));
        }
        let Some(why) = ksync_plan::why_kept(live) else { return Ok(()) };
        let is_this_rollouts =
            live.annotation(keys::ROLLOUT).and_then(|stamp| stamp.split('/').next()) == Some(self.revision);
        if step.runs_to_an_end() && !is_this_rollouts {
            let problem = format!(
                "this hook cannot run again until its last run is deleted, and {why}. Delete it by hand, and remove the marker"
            );
            return Err(Trouble::refused(reason::CONFLICT, problem));
        }
        step.warnings.push(format!("updated in place, not created anew: {why}"));
        Ok(())
    }

    /// The live object at the version of `object`, whoever owns it.
    async fn live(&self, kind: &Kind, object: &Object) -> Result<Option<Object>, Error> {
        match self.inventory.get(&object.id()).filter(|live| live.api_version() == object.api_version()) {
            Some(live) => Ok(Some(live.clone())),
            None => self.cluster.get(kind, object.namespace(), object.name()).await,
        }
    }

    async fn dry_run(&self, kind: &Kind, intent: &Object, live: Option<&Object>) -> Result<DryRun, Error> {
        // Forced, so that one request gives both the result and the fields that would change hands.
        const FORCED: ApplyOptions = ApplyOptions { mode: Mode::DryRun, force: true };
        let fingerprint = self.memo.fingerprint(intent, live);
        if let Some(known) = self.memo.recall(fingerprint) {
            return Ok(known);
        }
        let mut result = self.cluster.apply(kind, intent, FORCED).await?;
        let mut dry_run = DryRun { warnings: std::mem::take(&mut result.warnings), ..DryRun::default() };
        if let Some(live) = live {
            dry_run.comparison = Comparison::between(live, &result.object);
            if self.policy == ConflictPolicy::Yield && dry_run.comparison.has_conflicts() {
                let mut rest = intent.clone();
                dry_run.comparison.leave_out(&mut rest, true);
                result = self.cluster.apply(kind, &rest, FORCED).await?;
                dry_run.comparison = Comparison::between(live, &result.object).yielding(dry_run.comparison);
            }
        }
        if live.is_none() || dry_run.comparison.has_changes() {
            result.object.remove(&["metadata", "managedFields"]);
            dry_run.outcome = Some(result.object);
        }
        self.memo.remember(fingerprint, &dry_run);
        Ok(dry_run)
    }

    async fn is_autoscaled(&self, live: &Object) -> Result<bool, Error> {
        if self.desired.objects.iter().any(|desired| autoscaling::scales(&desired.object, live)) {
            return Ok(true);
        }
        let autoscaler = GroupKind::new("autoscaling", "HorizontalPodAutoscaler");
        let Some(kind) = self.cluster.preferred_kind(&autoscaler).await? else { return Ok(false) };
        match self.cluster.list(&kind, live.namespace(), &Selector::default()).await {
            Ok(autoscalers) => Ok(autoscalers.iter().any(|autoscaler| autoscaling::scales(autoscaler, live))),
            Err(error) if error.is_forbidden() => Ok(autoscaling::was_autoscaled(live)),
            Err(error) => Err(error),
        }
    }

    /// The destination gets none of our labels: other Applications may come to live in it.
    async fn missing_namespace(&self, steps: &[Step]) -> Result<Option<Step>, Error> {
        let Some(name) = self.create_namespace else { return Ok(None) };
        let object = Object::new(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let inside = || steps.iter().filter(|step| step.object.namespace() == name);
        let shows_that_it_exists =
            |step: &Step| step.live.is_some() || (step.blocked.is_none() && step.work == Work::Create);
        if inside().next().is_none() || inside().any(shows_that_it_exists) || self.desired.ids().contains(&object.id())
        {
            return Ok(None);
        }
        let mut step = Step { object, stage: Some(0), work: Work::Create, ..Step::default() };
        let examined = async {
            let kind = kind_of(self.cluster, &step.object).await?;
            if self.cluster.get(&kind, "", name).await?.is_some() {
                return Ok(false);
            }
            self.dry_run(&kind, &step.object, None).await?;
            Ok(true)
        };
        match examined.await {
            Ok(false) => return Ok(None),
            examined => settle(&mut step, examined.map(drop))?,
        }
        Ok(Some(step))
    }

    async fn leftovers(&self, steps: &[Step]) -> Result<Vec<Step>, Error> {
        let wanted = &self.desired.ids() | &self.desired.skipped;
        // One object can be served by two API groups.
        let wanted_uids: BTreeSet<_> = steps.iter().filter_map(|step| step.live.as_ref()).map(Object::uid).collect();
        let is_left = |live: &&Object| !wanted.contains(&live.id()) && !wanted_uids.contains(live.uid());
        let mut left: Vec<_> = self.inventory.objects().filter(is_left).cloned().collect();
        left.sort_by_key(ksync_plan::deletion_rank);
        let examined: Vec<_> = left.into_iter().map(|live| self.leftover(live)).collect();
        stream::iter(examined).buffered(CONCURRENT_REQUESTS).try_collect().await
    }

    async fn leftover(&self, live: Object) -> Result<Step, Error> {
        let mut step = Step::for_leftover(live, self.prune);
        if step.work == Work::Delete {
            let examined = replace::validate_deletion(self.cluster, &step.object).await;
            settle(&mut step, examined)?;
        }
        Ok(step)
    }
}

fn settle(step: &mut Step, examined: Result<(), Trouble>) -> Result<(), Error> {
    match examined {
        Ok(()) => {}
        Err(Trouble::Refused(refused)) => step.block(refused.reason, &refused.problem),
        Err(Trouble::Outage(error)) => return Err(error),
    }
    Ok(())
}
