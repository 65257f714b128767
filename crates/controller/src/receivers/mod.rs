//! Push webhooks. A request that proves itself has a Repository fetched or an ImagePolicy scanned; what it says of the push is never read.

mod pace;
mod proof;
mod server;
mod tokens;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{Method, Request, Response, StatusCode};
use ksync_api::{Failure, ImagePolicy, Repository, SecretSource, keys, reason};
use ksync_cluster::{Cluster, Error};
use ksync_rollout::Name;
use parking_lot::Mutex;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use self::pace::{Refusals, Turn};
use self::proof::Proof;
pub(crate) use self::tokens::Kind;
use self::tokens::Tokens;
use crate::context::Context;
use crate::options::{Options, RunError};
use crate::runtime::counters;
use crate::runtime::supervisor::Supervisor;

const FLAG: &str = "--webhook-bind-address";
const MOST_BYTES: usize = 1 << 20;
const EVENT_HEADERS: [&str; 3] = ["x-gitea-event", "x-github-event", "x-gitlab-event"];
/// The events that can move a branch or a tag.
const PUSHES: [&str; 6] = ["push", "create", "delete", "Push Hook", "Tag Push Hook", "System Hook"];

#[derive(Clone, Copy)]
enum Outcome {
    Accepted,
    Ignored,
    Limited,
    Unauthorized,
    TooManyRefusals,
    TooLarge,
    Incomplete,
    WrongPath,
    WrongMethod,
    Failed,
}

impl Outcome {
    /// The status, the metric's label, and the text.
    fn meaning(self) -> (StatusCode, &'static str, &'static str) {
        match self {
            Self::Accepted => (StatusCode::ACCEPTED, "accepted", "A fetch is scheduled."),
            Self::Ignored => (StatusCode::OK, "ignored", "The signature is right. Only a push starts a fetch."),
            Self::Limited => (StatusCode::TOO_MANY_REQUESTS, "limited", "Too many pushes. One fetch will cover them."),
            Self::Unauthorized => (
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                "The signature is wrong, or no Repository of this name takes pushes. See `kubectl describe repository`.",
            ),
            Self::TooManyRefusals => {
                (StatusCode::TOO_MANY_REQUESTS, "unauthorized", "Too many calls with a wrong signature.")
            }
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large", "The body is larger than 1 MiB."),
            Self::Incomplete => (StatusCode::BAD_REQUEST, "malformed", "The body cannot be read."),
            Self::WrongPath => (StatusCode::NOT_FOUND, "malformed", "Send a POST to /hooks/NAMESPACE/REPOSITORY."),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "malformed", "Send a POST."),
            Self::Failed => (StatusCode::SERVICE_UNAVAILABLE, "failed", "The fetch cannot be scheduled. Try again."),
        }
    }
}

struct Receiver {
    /// Not behind the lease's fence: a controller that stands by writes too.
    cluster: Cluster,
    /// Empty for as long as the controller stands by.
    context: Arc<OnceLock<Arc<Context>>>,
    repositories: Tokens,
    image_policies: Tokens,
    refusals: Mutex<Refusals>,
    /// The controller's, which the server's thread is not part of.
    runtime: Handle,
}

/// Serves in the background, if there is an address.
pub(crate) fn start(
    cluster: &Cluster,
    options: &Options,
    supervisor: &Supervisor,
    context: Arc<OnceLock<Arc<Context>>>,
) -> Result<(), RunError> {
    let Some(address) = options.webhook_address else { return Ok(()) };
    let cannot_listen = |cause| RunError::Listen { address, flag: FLAG, cause };
    let listener = std::net::TcpListener::bind(address).map_err(cannot_listen)?;
    tracing::info!("serving /hooks on http://{}", listener.local_addr().map_err(cannot_listen)?);
    let receiver = Arc::new(Receiver {
        cluster: cluster.clone(),
        context,
        repositories: Tokens::of(Kind::Repository),
        image_policies: Tokens::of(Kind::ImagePolicy),
        refusals: Mutex::default(),
        runtime: Handle::current(),
    });
    let (follower, supervisor, shard) = (receiver.clone(), supervisor.clone(), options.shard.clone());
    tokio::spawn(async move {
        let follow = async |tokens: &Tokens| {
            let missed = |name| drop(follower.schedule(tokens.kind, name, Duration::ZERO));
            tokens.follow(&follower.cluster, &supervisor, shard.as_deref(), missed).await;
        };
        tokio::join!(follow(&follower.repositories), follow(&follower.image_policies));
    });
    server::start(listener, move |request| receiver.clone().answer(request)).map_err(cannot_listen)
}

/// Why the pushes that an object asks for cannot reach it. A sender is not told, so its status says it.
pub(crate) async fn obstacle(
    context: &Context,
    kind: Kind,
    namespace: &str,
    webhook: Option<&SecretSource>,
) -> Result<Option<Failure>, Error> {
    let why = match (webhook, context.options.webhook_address) {
        (None, _) => None,
        (Some(_), None) => Some(format!("the controller takes no pushes. Start it with {FLAG}")),
        (Some(webhook), Some(_)) => {
            tokens::read(&context.cluster, kind, namespace, webhook).await?.err().map(|failure| failure.message)
        }
    };
    let source = if kind == Kind::Repository { "git" } else { "the registry" };
    Ok(why.map(|why| Failure::new(reason::PUSHES_REFUSED, format!("{source} is only polled, because {why}"))))
}

impl Receiver {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<String> {
        let outcome = self.receive(request).await;
        // The server has only so many connections, so holding this one slows a flood down.
        if matches!(outcome, Outcome::TooManyRefusals) {
            tokio::time::sleep(Refusals::DELAY).await;
        }
        let (status, label, text) = outcome.meaning();
        counters::count_push(label);
        let mut response = Response::new(format!("{text}\n"));
        *response.status_mut() = status;
        let extra = match outcome {
            Outcome::Limited | Outcome::TooManyRefusals => Some((RETRY_AFTER, "1")),
            Outcome::WrongMethod => Some((ALLOW, "POST")),
            _ => None,
        };
        let headers = extra.into_iter().chain([(CONTENT_TYPE, "text/plain; charset=utf-8")]);
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }

    async fn receive(self: &Arc<Self>, request: Request<Incoming>) -> Outcome {
        let (head, body) = request.into_parts();
        let (tokens, name) = match head.uri.path().trim_end_matches('/').split('/').collect::<Vec<_>>()[..] {
            ["", "hooks", namespace, name] => (&self.repositories, Name::new(namespace, name)),
            ["", "hooks", "imagepolicies", namespace, name] => (&self.image_policies, Name::new(namespace, name)),
            _ => return Outcome::WrongPath,
        };
        if head.method != Method::POST {
            return Outcome::WrongMethod;
        }
        if body.size_hint().lower() > MOST_BYTES as u64 {
            return Outcome::TooLarge;
        }
        // A Repository that does not exist costs the same work as one that does.
        let token = tokens.get(&name).await;
        let mut proof = Proof::new(&head.headers, token.as_deref().unwrap_or("none"), jiff::Timestamp::now());
        let mut body = Limited::new(body, MOST_BYTES);
        while let Some(frame) = body.frame().await {
            match frame {
                Ok(frame) => frame.data_ref().into_iter().for_each(|piece| proof.read(piece)),
                Err(error) if error.is::<http_body_util::LengthLimitError>() => return Outcome::TooLarge,
                Err(_) => return Outcome::Incomplete,
            }
        }
        if !proof.holds() || token.is_none() {
            tokens.doubt(&name);
            return if self.refusals.lock().admit(Instant::now()) {
                Outcome::Unauthorized
            } else {
                Outcome::TooManyRefusals
            };
        }
        let event = EVENT_HEADERS.iter().find_map(|header| head.headers.get(*header));
        if tokens.kind == Kind::Repository && event.is_some_and(|event| !PUSHES.iter().any(|push| event == push)) {
            return Outcome::Ignored;
        }
        // Only now, or callers without the token could use the turns up.
        match tokens.take_turn(&name) {
            Turn::Now => match self.schedule(tokens.kind, name, Duration::ZERO).await {
                Ok(true) => Outcome::Accepted,
                _ => Outcome::Failed,
            },
            // It has taken a turn. Were it refused, its retry would take the next one and be refused too, without end.
            Turn::After(wait) => {
                self.schedule(tokens.kind, name, wait);
                Outcome::Accepted
            }
            Turn::Shared => Outcome::Limited,
        }
    }

    /// Goes on if the sender hangs up. Says whether it worked.
    fn schedule(self: &Arc<Self>, kind: Kind, name: Name, wait: Duration) -> JoinHandle<bool> {
        let receiver = self.clone();
        self.runtime.spawn(async move {
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
            tracing::debug!(repository = %name, "a push asks for a fetch");
            if let Some(context) = receiver.context.get() {
                let queue = if kind == Kind::Repository { &context.repositories } else { &context.image_policies };
                queue.wake(&name);
                return true;
            }
            let request = json!({"metadata": {"annotations": {keys::REQUESTED_AT: jiff::Timestamp::now()}}});
            let written = match kind {
                Kind::Repository => receiver
                    .cluster
                    .typed::<Repository>(&name.namespace)
                    .merge_patch(&name.name, &request)
                    .await
                    .map(drop),
                Kind::ImagePolicy => receiver
                    .cluster
                    .typed::<ImagePolicy>(&name.namespace)
                    .merge_patch(&name.name, &request)
                    .await
                    .map(drop),
            };
            written.inspect_err(|error| tracing::warn!(repository = %name, "cannot pass a push on: {error}")).is_ok()
        })
    }
}
