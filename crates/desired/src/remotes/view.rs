//! What one render sees of the remote inputs, and what it has asked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use ksync_api::{Failure, PinnedInput, Repository, reason};
use ksync_render::Request;
use ksync_source::{FetchedRemote, Remote, RemoteCache, Result, Tree};
use parking_lot::Mutex;

use super::access::Access;
use super::{Remotes, Wanted};

const MAX_INPUTS: usize = 100;

/// With its outcome, once there is one.
type Asked = (Wanted, Option<Result<FetchedRemote>>);

pub(crate) struct View {
    pub(crate) remotes: Arc<Remotes>,
    pub(crate) namespace: String,
    /// The address that relative submodules start from.
    pub(crate) url: String,
    /// The Repositories that lend their credentials: the one with the files, and all of its namespace.
    pub(crate) lenders: (Option<Repository>, Vec<Repository>),
    pub(crate) pins: Vec<PinnedInput>,
    /// An open request for a refresh.
    pub(crate) request: Option<String>,
    /// Each answer stays the same for the whole render. `None` for one that is missing.
    pub(crate) asked: Mutex<BTreeMap<Remote, Asked>>,
}

impl View {
    /// `request`, with `tree` and its submodules as its files.
    pub(crate) fn attach(self: &Arc<Self>, request: &Request, tree: Option<Tree>) -> Request {
        let tree = tree.map(|tree| tree.with_submodules(&self.url, self.clone()));
        Request { tree, remotes: Some(self.clone()), ..request.clone() }
    }

    fn look_up(&self, remote: &Remote) -> Result<(Wanted, Option<Result<FetchedRemote>>)> {
        let (own, all) = &self.lenders;
        let wanted = Wanted {
            namespace: self.namespace.clone(),
            remote: remote.clone(),
            access: Access::to(remote, own.as_ref(), all)?,
            pin: remote.pinned_in(&self.pins).map(|input| (input.version.clone(), input.pin.clone())),
        };
        let found = self.remotes.get(&wanted, self.request.as_ref());
        Ok((wanted, found))
    }

    pub(crate) fn missing(&self) -> Vec<Wanted> {
        self.asked.lock().values().filter(|(_, answer)| answer.is_none()).map(|(wanted, _)| wanted.clone()).collect()
    }

    /// Gives a missing input its answer, for the next attempt at the render.
    pub(crate) fn settle(&self, wanted: &Wanted, fetched: Result<()>) {
        let answer = fetched.and_then(|()| {
            self.remotes.get(wanted, self.request.as_ref()).unwrap_or_else(|| Err(pending(&wanted.remote)))
        });
        self.asked.lock().insert(wanted.remote.clone(), (wanted.clone(), Some(answer)));
    }

    /// All that was asked for, whatever the answer was.
    pub(crate) fn wanted(&self) -> Vec<Wanted> {
        self.asked.lock().values().map(|(wanted, _)| wanted.clone()).collect()
    }
}

fn pending(remote: &Remote) -> Failure {
    Failure::new(reason::FETCH_PENDING, format!("{remote} is being fetched"))
}

impl RemoteCache for View {
    fn get(&self, remote: &Remote) -> Result<FetchedRemote> {
        let mut asked = self.asked.lock();
        if !asked.contains_key(remote) {
            if asked.len() >= MAX_INPUTS {
                return Err(Failure::new(
                    reason::PATH_REFUSED,
                    format!("there are more than {MAX_INPUTS} remote inputs. Split the Application"),
                ));
            }
            asked.insert(remote.clone(), self.look_up(remote)?);
        }
        asked[remote].1.clone().unwrap_or_else(|| Err(pending(remote)))
    }

    fn used(&self) -> Vec<(Remote, PinnedInput)> {
        let asked = self.asked.lock();
        asked
            .iter()
            .filter_map(|(remote, (_, answer))| Some((remote.clone(), answer.as_ref()?.as_ref().ok()?.pin.clone())))
            .collect()
    }

    fn confirm(&self, earlier: &[(Remote, PinnedInput)]) -> bool {
        let unchanged = |(remote, pin): &(Remote, PinnedInput)| {
            let now =
                self.look_up(remote).ok().filter(|(_, answer)| matches!(answer, Some(Ok(now)) if now.pin == *pin));
            Some((remote.clone(), now?))
        };
        earlier.iter().map(unchanged).collect::<Option<Vec<_>>>().map(|all| self.asked.lock().extend(all)).is_some()
    }
}
