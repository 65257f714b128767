//! The parts of the model together, and what they record for the tests.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use ksync_api::{Application, ApplicationSpec, ApplicationStatus, History, LocalRef, Revision, Time};
use ksync_manifest::{Object, Redactor};
use ksync_plan::{DesiredState, Key};
use ksync_rollout::{Claims, Clock, Event, Memory, Name, NameIndex, Topic};

use super::git::Git;
use super::server::{Server, owner_of};

pub(crate) const NAMESPACE: &str = "shop";

/// A write to a managed object, or the start of a rollout.
pub(crate) enum Change {
    Applied(Object),
    Deleted(Object),
    Began,
}

/// A change with the state of the server at that moment.
pub(crate) struct Write {
    pub(crate) application: usize,
    pub(crate) spec: ApplicationSpec,
    /// The Application's newest Revision that has begun, without its status.
    pub(crate) revision: Revision,
    /// The commit that the controller had fetched, if any.
    pub(crate) head: Option<usize>,
    pub(crate) change: Change,
}

/// All that a restart loses.
#[derive(Default)]
pub(super) struct Process {
    pub(super) tasks: Vec<Task>,
    pub(super) claims: Claims,
    /// By kind.
    pub(super) indexes: HashMap<String, NameIndex>,
    /// When the last fetch began, and the newest commit in the mirror.
    pub(super) fetch: Option<(Instant, Option<usize>)>,
    pub(super) must_fetch: bool,
}

/// One Application in the queue.
#[derive(Default)]
pub(super) struct Task {
    pub(super) memory: Option<Memory>,
    pub(super) is_woken: bool,
    pub(super) due: Option<Instant>,
    pub(super) topics: HashSet<Topic>,
}

pub(crate) struct World {
    pub(crate) git: Git,
    pub(crate) server: Server,
    pub(super) windows: Vec<ksync_api::SyncWindow>,
    pub(super) process: Process,
    pub(super) key: Key,
    /// What each snapshot holds, with the hash that it was sealed for. Its nonce is its index.
    pub(super) sealed: Vec<DesiredState>,
    started: Instant,
    elapsed: Duration,
    /// The controller dies straight after this many more writes.
    pub(crate) writes_until_crash: Option<usize>,
    /// While set, no watch reports anything.
    pub(crate) watches_lag: bool,
    /// What happens before the next dry run is answered.
    pub(crate) during_dry_run: Option<Interference>,
    /// What the controller has asked of the API server, if this is `Some`.
    pub(crate) requests: Option<Vec<&'static str>>,
    /// Every render has read these.
    pub(crate) secrets: Redactor,
    /// Of any kind, Events too.
    pub(crate) write_count: usize,
    pub(crate) writes: Vec<Write>,
    pub(crate) events: Vec<Event>,
}

impl World {
    /// The Applications are called `app-0`, `app-1` and so on. The controller starts with [`Self::restart`].
    pub(crate) fn new(specs: Vec<ApplicationSpec>) -> Self {
        let mut server = Server::default();
        for (index, mut spec) in specs.into_iter().enumerate() {
            spec.service_account_name = Some("deployer".to_owned());
            spec.source.repository_ref = Some(LocalRef { name: "repo".to_owned() });
            let mut application = Application::new(&format!("app-{index}"), spec);
            let metadata = &mut application.metadata;
            (metadata.namespace, metadata.generation) = (Some(NAMESPACE.to_owned()), Some(1));
            (metadata.uid, metadata.resource_version) = (Some(format!("uid-{index}")), Some(server.next_version()));
            server.applications.push(application);
        }
        Self {
            git: Git::default(),
            windows: Vec::new(),
            server,
            process: Process::default(),
            key: Key::new(b"", b"0"),
            sealed: Vec::new(),
            started: Instant::now(),
            elapsed: Duration::ZERO,
            writes_until_crash: None,
            watches_lag: false,
            during_dry_run: None,
            requests: None,
            secrets: Redactor::default(),
            write_count: 0,
            writes: Vec::new(),
            events: Vec::new(),
        }
    }

    pub(crate) fn let_time_pass(&mut self, time: Duration) {
        self.elapsed += time;
    }

    pub(super) fn clock(&self) -> Clock {
        let time = jiff::Timestamp::from_second(1_000_000 + i64::try_from(self.elapsed.as_secs()).unwrap()).unwrap();
        Clock { time: Time(time), instant: self.started + self.elapsed }
    }

    pub(crate) fn applications(&self) -> std::ops::Range<usize> {
        0..self.server.applications.len()
    }

    pub(crate) fn name(&self, application: usize) -> Name {
        owner_of(&self.server.applications[application].metadata)
    }

    pub(crate) fn status(&self, application: usize) -> ApplicationStatus {
        self.server.applications[application].status.clone().unwrap_or_default()
    }

    pub(crate) fn revisions(&self, application: usize) -> impl Iterator<Item = &Revision> {
        self.server
            .revisions
            .values()
            .filter(move |revision| revision.belongs_to(&self.server.applications[application]))
    }

    pub(crate) fn history(&self, application: usize) -> History {
        History::of(&self.server.applications[application], self.revisions(application).cloned().collect())
    }

    pub(crate) fn object(&self, name: &str) -> Option<&Object> {
        self.server.objects.values().find(|object| object.name() == name)
    }
}

/// What someone does in the middle of a reconcile.
type Interference = Box<dyn FnOnce(&mut World)>;
