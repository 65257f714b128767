//! Downloads one remote input. Everything here blocks.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use ksync_api::{Chart, Failure, LocalRef, PinnedInput, reason};
use ksync_sandbox::AllowedPrograms;
use ksync_source::{
    AllowedHosts, ChartHost, Charts, FetchedRemote, GitAddress, Mirror, Pick, Remote, RemoteContent, Result,
    SecretEntries, download_file,
};
use parking_lot::Mutex;

use super::Wanted;
use crate::credential_helpers::{CredentialHelpers, Tenant};

pub(crate) struct Fetcher {
    pub(crate) folder: PathBuf,
    pub(crate) hosts: AllowedHosts,
    pub(crate) charts: Charts,
    pub(crate) helpers: CredentialHelpers,
    /// By folder, so that no two write to one.
    mirrors: Mutex<HashMap<PathBuf, Weak<Mirror>>>,
}

impl Fetcher {
    pub(crate) fn new(cache: &Path, hosts: AllowedHosts, programs: AllowedPrograms) -> Self {
        let (charts, helpers) = (
            Charts::new(&cache.join("charts")).restricted_to(hosts.clone()),
            CredentialHelpers::new(programs, cache.join("scratch")),
        );
        Self { folder: cache.join("remotes"), hosts, charts, helpers, mirrors: Mutex::default() }
    }

    /// With the mirror that it lies in, if it is from git.
    pub(super) fn fetch(&self, wanted: &Wanted, tenant: &Tenant) -> Result<(FetchedRemote, Option<Arc<Mirror>>)> {
        let (input, pin) = (wanted.remote.input(), wanted.pin.as_ref().map(|(_, pin)| pin.as_str()));
        let fetched = |pin: String, content| FetchedRemote { pin: PinnedInput { pin, ..input.clone() }, content };
        match &wanted.remote {
            Remote::Git { url, revision } => {
                let (revision, url) = (pin.unwrap_or(revision), wanted.access.url.as_ref().unwrap_or(url));
                let mirror = self.mirror(url, revision, tenant)?;
                let commit = commit_in(&mirror, &Some(revision).into(), &tenant.secret).map_err(with_advice_for_git)?;
                Ok((fetched(commit.clone(), RemoteContent::Files(mirror.tree(&commit)?)), Some(mirror)))
            }
            Remote::File { url } => {
                let (digest, tree) =
                    download_file(&self.folder, &tenant.namespace, (url, pin), &tenant.secret, &self.hosts)?;
                Ok((fetched(digest, RemoteContent::Files(tree)), None))
            }
            Remote::Chart { repository, name, version } => {
                let mut chart = Chart {
                    repository: repository.clone(),
                    name: name.clone(),
                    version: version.clone(),
                    ..Chart::default()
                };
                chart.secret_ref = wanted.access.secret.as_ref().map(|(name, _)| LocalRef { name: name.clone() });
                let secret = self.chart_secret(&chart, tenant)?;
                match wanted.pin.clone() {
                    Some((version, digest)) => (chart.version, chart.digest) = (version, Some(digest)),
                    None if wanted.remote.can_move() => {
                        chart.version = self.charts.highest(&chart, version, &secret)?
                    }
                    None => {}
                }
                let archive = match self.charts.cached(&tenant.namespace, &chart, true) {
                    Some(archive) => archive,
                    None => self.charts.pull(&tenant.namespace, &chart, &secret)?,
                };
                let pin = PinnedInput { version: chart.version, pin: archive.digest.clone(), ..input };
                Ok((FetchedRemote { pin, content: RemoteContent::Chart(archive) }, None))
            }
        }
    }

    pub(crate) fn chart_secret(&self, chart: &Chart, tenant: &Tenant) -> Result<SecretEntries> {
        match chart.repository.trim().starts_with("oci://") {
            true => self.helpers.secret_for(&ChartHost::of(chart)?.to_string(), tenant),
            false => Ok(tenant.secret.clone()),
        }
    }

    /// One for each revision, because only a first download can leave the history out.
    fn mirror(&self, url: &str, revision: &str, tenant: &Tenant) -> Result<Arc<Mirror>> {
        let place = "a Secret, and give the namespace a Repository with that Secret and this address";
        let address = GitAddress::parse(url)
            .map_err(|bad| Failure::new(reason::INVALID_URL, bad.describe("its address", place)))?;
        let mirror = Mirror::new(&self.folder, &[&tenant.namespace, &tenant.secret.digest(), revision], address);
        let (mirror, mut known) = (mirror.without_history().restricted_to(self.hosts.clone()), self.mirrors.lock());
        known.retain(|_, mirror| mirror.strong_count() > 0);
        Ok(known.get(mirror.folder()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let mirror = Arc::new(mirror);
            known.insert(mirror.folder().to_owned(), Arc::downgrade(&mirror));
            mirror
        }))
    }
}

fn commit_in(mirror: &Mirror, pick: &Pick, secret: &SecretEntries) -> Result<String> {
    // A commit that is there already needs no request.
    if let Some(commit) = mirror.resolve(pick.clone()).ok().filter(|commit| *pick == Pick::Name(commit.id.clone())) {
        return Ok(commit.id);
    }
    mirror.follow(pick);
    mirror.fetch(secret)?;
    mirror.download(secret, pick)?;
    Ok(mirror.resolve(pick.clone())?.id)
}

/// The mirror's own advice is about a Repository's fields.
fn with_advice_for_git(mut failure: Failure) -> Failure {
    if [reason::AUTHENTICATION_FAILED, reason::INVALID_CREDENTIALS].contains(&&*failure.reason) {
        failure.message += ". With render.fetchRemotes, a Repository of this namespace with that address lends its own";
    }
    failure
}
