//! Reading ksync's kinds, and waiting for them. A wait that gives up prints the last state that it saw.

use ksync_api::{
    Application, ApplicationStatus, Condition, Phase, Plan, Repository, RepositoryStatus, Revision, RevisionSpec,
    RevisionStatus,
};
use ksync_testkit::eventually;
use serde::Serialize;
use serde_json::{Value, json};

use super::Fixture;

pub(crate) const QUICK_RESYNCS: &str = "--drift-resync-interval 1s --metrics-bind-address 127.0.0.1:0";

/// A Revision with nothing left to unwrap.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Rev {
    pub(crate) name: String,
    pub(crate) spec: RevisionSpec,
    pub(crate) status: RevisionStatus,
}

impl Rev {
    fn read(object: Value) -> Self {
        let Revision { metadata, spec, status } = serde_json::from_value(object).unwrap();
        Self { name: metadata.name.unwrap(), spec, status: status.unwrap_or_default() }
    }

    pub(crate) fn is_of(&self, commit: &str) -> bool {
        self.spec.source.revision.as_deref() == Some(commit)
    }

    #[track_caller]
    pub(crate) fn plan(&self) -> &Plan {
        self.status.plan.as_ref().expect("the Revision has a plan")
    }
}

impl Fixture<'_> {
    /// An Application's status as it is now.
    #[track_caller]
    pub(crate) fn status(&self, app: &str) -> ApplicationStatus {
        self.application(app).expect("the Application exists").status.unwrap_or_default()
    }

    /// An Application's Revisions, oldest first.
    pub(crate) fn revisions(&self, app: &str) -> Vec<Rev> {
        let mut revisions: Vec<_> = self.ns.list("revisions").into_iter().map(Rev::read).collect();
        revisions.retain(|revision| revision.spec.application_ref.name == app);
        revisions.sort_by_key(|revision| revision.spec.sequence);
        revisions
    }

    /// The messages of the Events with this reason about the object of this name.
    pub(crate) fn events(&self, name: &str, reason: &str) -> Vec<String> {
        let events = self.ns.list("events").into_iter();
        let wanted = events.filter(|event| event["involvedObject"]["name"] == name && event["reason"] == reason);
        wanted.map(|event| event["message"].as_str().unwrap_or_default().to_owned()).collect()
    }

    /// Waits until a status that describes the present spec meets the condition.
    #[track_caller]
    pub(crate) fn wait_app(
        &self,
        app: &str,
        what: &str,
        holds: impl Fn(&ApplicationStatus) -> bool,
    ) -> ApplicationStatus {
        self.wait(&format!("Application {app} {what}"), || {
            let Application { metadata, status, .. } = self.application(app).ok_or("it does not exist")?;
            let status = status.unwrap_or_default();
            checked(status, |status| status.observed_generation == metadata.generation && holds(status))
        })
    }

    /// Waits until the commit is deployed, Synced and Healthy.
    #[track_caller]
    pub(crate) fn wait_ready(&self, app: &str, commit: &str) -> ApplicationStatus {
        self.wait_app(app, &format!("is Ready at {commit}"), |status| {
            let ready = Condition::find(&status.conditions, Condition::READY).is_some_and(Condition::is_true);
            ready && status.deployed_revision.as_deref() == Some(commit)
        })
    }

    /// Waits until the condition of this type, such as `Ready`, has this reason, and returns its message.
    #[track_caller]
    pub(crate) fn wait_reason(&self, app: &str, kind: &str, reason: &str) -> String {
        let find = |status: &ApplicationStatus| {
            Condition::find(&status.conditions, kind)
                .filter(|found| found.reason == reason)
                .map(|found| found.message.clone())
        };
        find(&self.wait_app(app, &format!("has {kind} with {reason}"), |status| find(status).is_some())).unwrap()
    }

    /// Waits until the Revision that the Application names as its newest meets the condition.
    #[track_caller]
    pub(crate) fn wait_revision(&self, app: &str, what: &str, holds: impl Fn(&Rev) -> bool) -> Rev {
        self.wait(&format!("the newest Revision of {app} {what}"), || {
            let status = self.application(app).and_then(|application| application.status).unwrap_or_default();
            let object = status.latest_revision_name.as_ref().and_then(|name| self.ns.get(&format!("revision/{name}")));
            checked(Rev::read(object.ok_or_else(|| format!("there is none: {}", json!(status)))?), &holds)
        })
    }

    /// Waits until the newest Revision is that of the commit, and in this phase.
    #[track_caller]
    pub(crate) fn wait_phase(&self, app: &str, commit: &str, phase: Phase) -> Rev {
        let what = format!("is {phase} at {commit}");
        self.wait_revision(app, &what, |revision| revision.is_of(commit) && revision.status.phase == phase)
    }

    #[track_caller]
    pub(crate) fn wait_repository(
        &self,
        name: &str,
        what: &str,
        holds: impl Fn(&RepositoryStatus) -> bool,
    ) -> RepositoryStatus {
        self.wait(&format!("Repository {name} {what}"), || {
            let object = self.ns.get(&format!("repository/{name}")).ok_or("it does not exist")?;
            let Repository { metadata, status, .. } = serde_json::from_value(object).unwrap();
            checked(status.unwrap_or_default(), |status| {
                status.observed_generation == metadata.generation && holds(status)
            })
        })
    }

    /// Waits until the Repository `repo` is at the commit.
    #[track_caller]
    pub(crate) fn wait_fetched(&self, commit: &str) {
        self.wait_repository("repo", &format!("is at {commit}"), |status| {
            status.observed_revision.as_deref() == Some(commit)
        });
    }

    /// Waits until the controller has polled git this many more times. Use it to show that nothing happens.
    #[track_caller]
    pub(crate) fn wait_polls(&self, count: usize) {
        let goal = self.git.fetches() + count;
        self.wait(&format!("git has been polled {goal} times"), || checked(self.git.fetches(), |done| *done >= goal));
    }

    /// Waits until `KIND/NAME` exists and meets the condition.
    #[track_caller]
    pub(crate) fn wait_object(&self, object: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.wait(&format!("{object} {what}"), || checked(self.ns.get(object).ok_or("it does not exist")?, &holds))
    }

    /// Waits until [`Self::value`] is this.
    #[track_caller]
    pub(crate) fn wait_value(&self, config_map: &str, value: &str) {
        let what = format!("has the value {value}");
        self.wait_object(&format!("configmap/{config_map}"), &what, |object| object["data"]["value"] == value);
    }

    #[track_caller]
    pub(crate) fn wait_gone(&self, object: &str) {
        self.wait(&format!("{object} is gone"), || checked(self.ns.get(object), Option::is_none));
    }

    /// Waits for one of [`Self::events`], and returns the message of the last.
    #[track_caller]
    pub(crate) fn wait_event(&self, name: &str, reason: &str) -> String {
        self.wait(&format!("{name} has an Event {reason}"), || {
            let reasons = || self.ns.list("events").iter().map(|event| event["reason"].clone()).collect::<Value>();
            self.events(name, reason).pop().ok_or_else(|| format!("the namespace has only {}", reasons()))
        })
    }

    /// The whole answer of the controller's endpoint at `path`, whose address is in its log.
    pub(crate) fn served(&self, path: &str) -> String {
        http_get(&self.address_of(path), path, "")
    }

    /// Where the controller serves `path`.
    pub(crate) fn address_of(&self, path: &str) -> String {
        let line = self.wait(&format!("the controller serves {path}"), || {
            let log = self.controller.borrow().log_of_last_run();
            log.lines().rfind(|line| line.contains("serving") && line.contains(path)).map(str::to_owned).ok_or(log)
        });
        line.rsplit("http://").next().unwrap().split('"').next().unwrap().to_owned()
    }

    /// Waits until Applications have had this many more reconciles on a timer. The controller needs [`QUICK_RESYNCS`].
    #[track_caller]
    pub(crate) fn wait_resyncs(&self, count: usize) {
        const SERIES: &str = r#"ksync_reconciles_total{kind="Application",trigger="timer",result="ok"} "#;
        let done = || -> usize {
            self.served("/metrics").lines().find_map(|line| line.strip_prefix(SERIES)?.parse().ok()).unwrap_or_default()
        };
        let goal = done() + count;
        self.wait(&format!("there have been {goal} resyncs"), || checked(done(), |done| *done >= goal));
    }

    #[track_caller]
    pub(crate) fn wait_served(&self, path: &str, wanted: &str) {
        self.wait(&format!("{path} says {wanted}"), || {
            let answer = self.served(path);
            if answer.contains(wanted) { Ok(()) } else { Err(answer) }
        });
    }

    /// [`eventually`], which also fails at once if the controller has died.
    #[track_caller]
    pub(crate) fn wait<T>(&self, what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
        eventually(what, || {
            self.controller.borrow_mut().assert_alive();
            check()
        })
    }

    fn application(&self, name: &str) -> Option<Application> {
        self.ns.get(&format!("application/{name}")).map(|object| serde_json::from_value(object).unwrap())
    }
}

/// The whole answer. Each of `headers` ends in CRLF.
pub(crate) fn http_get(address: &str, path: &str, headers: &str) -> String {
    use std::io::{Read, Write};
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n{headers}\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn checked<T: Serialize>(value: T, holds: impl Fn(&T) -> bool) -> Result<T, String> {
    if holds(&value) { Ok(value) } else { Err(format!("{:#}", json!(value))) }
}
