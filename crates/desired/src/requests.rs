//! Gathers all that the renderer needs for one source, and fetches what it then finds missing.

use std::sync::Arc;

use ksync_api::{Chart, Failure, Repository, Source, keys, reason};
use ksync_render::{ClusterReader, Identities, Request};
use ksync_source::{ChartArchive, History, Remote, RemoteCache, origin_of};
use kube::ResourceExt;

use crate::convert::dialect;
use crate::error::{Result, SourceError};
use crate::identities::Account;
use crate::job::{Input, Job};
use crate::off_runtime::{blocking, lengthy};
use crate::remotes::access::{Access, chart_repository, is_plain_http, unencrypted};
use crate::remotes::{View, Wanted};
use crate::sources::Sources;
use crate::tenant::{self, Fingerprints};
use crate::{credential_hosts, secrets};

/// What the work on one source has read, whether or not it has succeeded.
#[derive(Default)]
pub(crate) struct Trace {
    /// With its commit and its chart pinned.
    pub(crate) source: Source,
    pub(crate) remotes: Vec<ksync_api::PinnedInput>,
    pub(crate) fingerprints: Fingerprints,
    /// Whether an input can move without a fetch of a Repository.
    pub(crate) can_move: bool,
}

/// What work on a source is given beside the request.
pub(crate) struct Surroundings<'a> {
    pub(crate) cluster: &'a dyn ClusterReader,
    pub(crate) history: &'a dyn Fn() -> Option<History>,
}

impl Sources {
    /// Runs `work` off the runtime for the source at `index`, again and again until it misses no remote input.
    pub(crate) async fn with_request<T: Send + 'static>(
        &self,
        job: &Job<'_>,
        (index, trace): (usize, &mut Trace),
        work: impl Fn(&Request, Surroundings<'_>) -> ksync_render::Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (work, mut was_damaged) = (Arc::new(work), false);
        loop {
            trace.source = job.sources.iter().nth(index).cloned().unwrap_or_default();
            let (request, view) =
                (self.request(job, (index, trace), was_damaged).await?, Arc::new(self.view(job, index, &trace.source)));
            let outcome = loop {
                let (outcome, missing) =
                    (self.attempt(job, (index, trace), (&request, &view), work.clone()).await, view.missing());
                if missing.is_empty() || matches!(outcome, Err(SourceError::Outage(_))) {
                    break outcome;
                }
                for wanted in missing {
                    let fetched =
                        SourceError::split(self.fetch_remote(job, &wanted).await).map_err(SourceError::Outage)?;
                    view.settle(&wanted, fetched);
                }
            };
            let wanted = view.wanted();
            trace.remotes = view.used().into_iter().map(|(_, pin)| pin).collect();
            for one in &wanted {
                self.poll_remote(job, one, trace).await?;
            }
            let is_damaged =
                matches!(&outcome, Err(SourceError::Failed(failure)) if failure.reason == reason::CACHE_DAMAGED);
            if !is_damaged || was_damaged || (wanted.is_empty() && request.chart.is_none()) {
                return outcome;
            }
            let remotes = self.remotes.clone();
            lengthy(move || {
                wanted.iter().for_each(|one| remotes.forget(one));
                Ok(())
            })
            .await?;
            was_damaged = true;
        }
    }

    async fn attempt<T: Send + 'static>(
        &self,
        job: &Job<'_>,
        (index, trace): (usize, &mut Trace),
        (request, view): (&Request, &Arc<View>),
        work: Arc<impl Fn(&Request, Surroundings<'_>) -> ksync_render::Result<T> + Send + Sync + 'static>,
    ) -> Result<T> {
        let reader = Arc::new(tenant::Reader::new(job.target.clone(), self.kinds.clone()));
        let (request, view, cluster) = (request.clone(), view.clone(), reader.clone());
        let files = job.files.get(index).cloned().flatten();
        let settings = match &files {
            Some(Input::Repository { repository, .. }) => Some(repository.spec.clone()),
            _ => named_by(&trace.source, job).map(|repository| repository.spec.clone()),
        };
        let run = move |tree, pin: Option<&str>, history: &dyn Fn() -> Option<History>| {
            let request = dialect::adapt(view.attach(&request, tree), settings.as_ref(), pin)?;
            work(&request, Surroundings { cluster: &*cluster, history })
        };
        let outcome = match files {
            Some(Input::Repository { repository, revision }) if repository.spec.helm.is_none() => {
                let commit = self.resolve(&repository, revision.as_deref()).await?.id;
                trace.source.revision = Some(commit.clone());
                self.read_files(&repository, &commit.clone(), move |tree, history| {
                    run(Some(tree), Some(&commit), history)
                })
                .await
            }
            Some(Input::Local { tree, checkout, commit }) => {
                let tip = trace.source.revision.clone().unwrap_or_else(|| "HEAD".to_owned());
                blocking(move || run(Some(tree), commit.as_deref(), &|| History::of_folder(checkout.as_ref()?, &tip)))
                    .await
            }
            Some(Input::Repository { repository, .. }) if trace.source.chart().is_none() => {
                let message =
                    format!("Repository/{} is a chart repository. Set render.helm.chart", repository.name_any());
                Err(Failure::new(reason::INVALID_SPEC, message).into())
            }
            _ => blocking(move || run(None, None, &|| None)).await,
        };
        reader.outage().map_or(outcome, |outage| Err(SourceError::Outage(outage)))
    }

    /// All but the files, which can be read only off the runtime.
    async fn request(&self, job: &Job<'_>, (index, trace): (usize, &mut Trace), check_cache: bool) -> Result<Request> {
        let (application, home) = (job.application, job.application.namespace().unwrap_or_default());
        let (values_from, variables_from, fingerprints) = tenant::settings(job, &home, &trace.source.render).await?;
        trace.fingerprints = fingerprints;
        let decryption = match (&job.age_keys, &application.spec.decryption) {
            (None, Some(decryption)) if !job.is_estimate => {
                let secret =
                    secrets::opted_in(&self.key_reader, &home, decryption.secret_ref.as_ref(), keys::DECRYPTION_KEY);
                Some(secret.await?.unwrap_or_default())
            }
            (keys, _) => keys.clone(),
        };
        Ok(Request {
            chart: self.chart_of(job, trace, check_cache).await?,
            path: trace.source.path.clone(),
            render: trace.source.render.clone(),
            namespace: job.namespace.to_owned(),
            values_from: values_from.into_iter().chain(job.values.iter().filter(|_| index == 0).cloned()).collect(),
            variables_from,
            release: job.release,
            decryption,
            tolerates_encryption: job.is_estimate,
            ignores_mac: application.spec.decryption.as_ref().is_some_and(|decryption| decryption.ignore_mac),
            additional_source: index.checked_sub(1),
            identities: self.account(job).map(|account| Arc::new(account) as Arc<dyn Identities>),
            application: (home, application.name_any()),
            ..Request::default()
        })
    }

    pub(crate) fn account(&self, job: &Job<'_>) -> Option<Account> {
        Some(Account::new(&self.controller, job.application.metadata.namespace.as_ref()?, job.account.as_ref()?))
    }

    fn view(&self, job: &Job<'_>, index: usize, source: &Source) -> View {
        let (own, checkout) = match job.files.get(index).and_then(Option::as_ref) {
            Some(Input::Repository { repository, .. }) => (Some(&**repository), None),
            Some(Input::Local { checkout, .. }) => (named_by(source, job), checkout.as_deref()),
            None => (None, None),
        };
        View {
            remotes: self.remotes.clone(),
            namespace: job.application.namespace().unwrap_or_default(),
            url: own.map(|own| own.spec.git.url.clone()).or_else(|| origin_of(checkout?)).unwrap_or_default(),
            // Or whoever can push could add a submodule, and read all that the token may.
            lenders: if source.render.fetch_remotes {
                (own.cloned(), job.repositories.clone())
            } else {
                Default::default()
            },
            pins: job.sources.remotes.clone(),
            request: self.open_request().cloned(),
            asked: Default::default(),
        }
    }

    /// Pins it in `trace`.
    async fn chart_of(&self, job: &Job<'_>, trace: &mut Trace, check_cache: bool) -> Result<Option<ChartArchive>> {
        let Some(mut chart) = trace.source.chart().cloned() else { return Ok(None) };
        let is_own_choice = !chart.repository.is_empty();
        if !is_own_choice {
            let message = "set render.helm.chart.repository, or name a Repository of type helm in repositoryRef";
            let blocked = named_by(&trace.source, job).and_then(|repository| repository.spec.blocked.as_ref());
            blocked.map_or(Ok(()), |why| Err(Failure::new(reason::NOT_CONVERTED, why)))?;
            let helm = named_by(&trace.source, job).and_then(|repository| repository.spec.helm.clone());
            let helm = helm
                .filter(|_| chart.secret_ref.is_none())
                .ok_or_else(|| Failure::new(reason::INVALID_SPEC, message))?;
            (chart.repository, chart.secret_ref) = (helm.url, helm.secret_ref);
        } else if is_plain_http(&chart.repository)
            && chart_repository(&chart.repository, job.repositories.iter().map(|one| &one.spec)).is_none()
        {
            return Err(unencrypted().into());
        }
        if let Some(range) = chart.version_range.take() {
            chart.version = self.highest_version(job, (&chart, range), trace).await?;
        }
        let mut archive = self.cached_chart(job, &chart, check_cache).await?;
        if archive.is_none() {
            if is_own_choice {
                credential_hosts::check_pull(&self.controller, job.application, &chart).await?;
            }
            self.pull(job, &chart).await?;
            archive = self.cached_chart(job, &chart, check_cache).await?;
        }
        let lost =
            format!("{} {} has left the cache as soon as it was pulled. Check --cache-dir", chart.name, chart.version);
        let archive = archive.ok_or_else(|| Failure::new(reason::CACHE_DAMAGED, lost))?;
        if let Some(pinned) = trace.source.chart_mut() {
            (pinned.version, pinned.version_range, pinned.digest) = (chart.version, None, Some(archive.digest.clone()));
        }
        Ok(Some(archive))
    }

    async fn highest_version(
        &self,
        job: &Job<'_>,
        (chart, range): (&Chart, String),
        trace: &mut Trace,
    ) -> Result<String> {
        let wanted = Wanted {
            namespace: job.application.namespace().unwrap_or_default(),
            remote: Remote::Chart { repository: chart.repository.clone(), name: chart.name.clone(), version: range },
            access: Access::with((chart.secret_ref.as_ref(), keys::REGISTRY_CREDENTIALS)),
            pin: None,
        };
        self.poll_remote(job, &wanted, trace).await?;
        let known = || self.remotes.get(&wanted, self.open_request());
        if known().is_none() {
            self.fetch_remote(job, &wanted).await?;
        }
        let pending = || Failure::new(reason::FETCH_PENDING, format!("{} is being fetched", wanted.remote));
        Ok(known().ok_or_else(pending)??.pin.version)
    }

    /// Has an input that can move fetched again in the background, once for each poll.
    async fn poll_remote(&self, job: &Job<'_>, wanted: &Wanted, trace: &mut Trace) -> Result<()> {
        trace.can_move |= wanted.can_move();
        let is_due =
            self.remotes.checked(wanted).zip(job.polled_at).is_some_and(|((checked, _), polled)| checked < polled);
        if !wanted.can_move() || !is_due {
            return Ok(());
        }
        match self.fetch_remote(job, wanted).await {
            Err(SourceError::Failed(failure)) if failure.reason == reason::FETCH_PENDING => Ok(()),
            outcome => outcome,
        }
    }
}

fn named_by<'a>(source: &Source, job: &'a Job<'_>) -> Option<&'a Repository> {
    let name = source.repository()?;
    job.repositories.iter().find(|repository| repository.metadata.name.as_deref() == Some(name))
}
