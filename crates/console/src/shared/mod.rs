//! Sign-in and sessions for a console that a team shares.

mod cookies;
mod identity;
mod oidc;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::header::SET_COOKIE;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{AppendHeaders, Html, IntoResponse, Redirect, Response};
use jiff::Timestamp;
use ksync_cluster::Cluster;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use self::cookies::{Jar, Seal};
use self::identity::Identity;
pub use self::identity::Mapping;
use self::oidc::Flow;
pub use self::oidc::OidcOptions;
use crate::pages::sign_in::{self, SignIn};
use crate::route::Fields;
use crate::{Console, Options, gate, serve};

const SESSION: &str = "session";
const FLOW: &str = "flow";
const FORM: &str = "form";
const SIGN_IN_SECONDS: u64 = 30 * 60;
/// A cookie outlives its session, so that the console can say that it has expired.
const AFTERLIFE_SECONDS: u64 = 7 * 24 * 3600;
/// How long what a person has read is kept after their last request.
const IDLE: Duration = Duration::from_secs(10 * 60);
const PARALLEL_SIGN_INS: usize = 16;
const EXPIRED: (&str, &str) = ("Your session has expired", "Sign in again to return to this page.");

pub struct SharedOptions {
    pub oidc: Option<OidcOptions>,
    /// `None` for a new one, which no other replica has.
    pub session_key: Option<Vec<u8>>,
    pub session_lifetime: Duration,
    /// Where to look for someone who may not list namespaces.
    pub namespaces: Vec<String>,
}

pub(crate) struct Shared {
    /// The console's own identity, which only impersonates.
    cluster: Cluster,
    options: SharedOptions,
    seal: Seal,
    /// By the mark of an identity.
    people: Mutex<HashMap<String, (Arc<Console>, Instant)>>,
    sign_ins: Semaphore,
}

#[derive(Serialize, Deserialize)]
struct Session {
    identity: Identity,
    expires: Timestamp,
}

/// Only a page of this console.
fn local_address(next: &str) -> &str {
    let is_local = next.starts_with('/')
        && !next.starts_with("//")
        && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_local && !next.starts_with("/auth/") { next } else { "/" }
}

fn own_address(head: &Parts) -> &str {
    head.uri.path_and_query().map_or("/", |address| address.as_str())
}

fn with_cookies(cookies: Vec<String>, response: impl IntoResponse) -> Response {
    (AppendHeaders(cookies.into_iter().map(|cookie| (SET_COOKIE, cookie))), response).into_response()
}

impl Shared {
    pub(crate) fn new(cluster: Cluster, options: SharedOptions) -> io::Result<Self> {
        let key = options.session_key.clone().map_or_else(|| gate::random_token().map(String::into_bytes), Ok)?;
        Ok(Self {
            cluster,
            options,
            seal: Seal::new(&key),
            people: Mutex::default(),
            sign_ins: Semaphore::new(PARALLEL_SIGN_INS),
        })
    }

    /// The console ends no TLS itself, so it has the word of the proxy. A client that lies there exposes only itself.
    fn jar<'a>(&'a self, head: &'a Parts) -> Jar<'a> {
        let scheme = head.headers.get("x-forwarded-proto").and_then(|header| header.to_str().ok()?.split(',').next());
        Jar {
            seal: &self.seal,
            headers: &head.headers,
            is_https: scheme.is_some_and(|scheme| scheme.trim() == "https"),
        }
    }

    /// Gives the person's console and the end of the session, or else the answer.
    pub(crate) async fn admit(
        &self,
        head: &Parts,
        peer: SocketAddr,
        form: Option<&Fields>,
    ) -> Result<(Arc<Console>, Timestamp), Response> {
        let (jar, path, query) =
            (self.jar(head), head.uri.path(), Fields::parse(head.uri.query().unwrap_or_default().as_bytes()));
        if path == "/healthz" {
            return Err("ok\n".into_response());
        }
        let is_on_loopback = gate::names_loopback(&head.headers) && peer.ip().to_canonical().is_loopback();
        if !jar.is_https && !is_on_loopback {
            let advice = "Open it with https://. The proxy in front of it must send the header `X-Forwarded-Proto`.";
            let page = SignIn {
                next: "/",
                has_provider: false,
                form_token: None,
                problem: Some(("The console needs HTTPS", advice)),
            };
            return Err((StatusCode::FORBIDDEN, Html(sign_in::document(&page))).into_response());
        }
        let failed = |next: &str, why: String| self.sign_in_page(head, next, Some(("You are not signed in", &why)));
        match (self.options.oidc.as_ref(), form) {
            (Some(oidc), None) if path == "/auth/login" => {
                return Err(self
                    .begin(jar, oidc, query.get("next"))
                    .await
                    .unwrap_or_else(|why| failed(query.get("next"), why)));
            }
            (Some(oidc), None) if path == oidc.redirect_url.path() => {
                let (flow, next) = jar.get::<(Flow, String)>(FLOW).unzip();
                let next = next.unwrap_or_default();
                let session =
                    self.finish(oidc, flow, &query).await.and_then(|identity| self.start_session(jar, identity, &next));
                return Err(session.unwrap_or_else(|why| failed(&next, why)));
            }
            (_, Some(form)) if path == "/auth/token" => {
                let session = self
                    .check_token(jar, form)
                    .await
                    .and_then(|identity| self.start_session(jar, identity, form.get("next")));
                return Err(session.unwrap_or_else(|why| failed(form.get("next"), why)));
            }
            _ => {}
        }
        let Some(Session { identity, expires }) = jar.get(SESSION) else {
            return Err(self.sign_in_page(head, own_address(head), None));
        };
        if expires <= Timestamp::now() {
            return Err(self.sign_in_again(head));
        }
        let console = self.console_of(identity).await.map_err(|why| failed(own_address(head), why))?;
        match form {
            Some(form) if path == "/auth/logout" && gate::is_same(form.get("form"), &console.form_token) => {
                Err(with_cookies(jar.clear(SESSION), Redirect::to("/")))
            }
            _ => Ok((console, expires)),
        }
    }

    pub(crate) fn sign_in_again(&self, head: &Parts) -> Response {
        let problem = if head.method == Method::POST {
            (EXPIRED.0, "Nothing was done. Sign in, and try it again.")
        } else {
            EXPIRED
        };
        self.sign_in_page(head, own_address(head), Some(problem))
    }

    fn sign_in_page(&self, head: &Parts, next: &str, problem: Option<(&str, &str)>) -> Response {
        // A stream's error would not tell the script why.
        if serve::wants_stream(head) {
            return ([("content-type", "text/event-stream")], "event: expired\ndata: -\n\n").into_response();
        }
        let jar = self.jar(head);
        let token = jar.get::<String>(FORM).or_else(|| gate::random_token().ok());
        let page = SignIn {
            next: local_address(next),
            has_provider: self.options.oidc.is_some(),
            form_token: token.as_deref(),
            problem,
        };
        let cookies = jar.set(FORM, &token, AFTERLIFE_SECONDS).unwrap_or_default();
        with_cookies(cookies, (StatusCode::UNAUTHORIZED, Html(sign_in::document(&page))))
    }

    async fn ask_provider<T: Send + 'static>(
        &self,
        ask: impl FnOnce() -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let _turn = self.sign_ins.acquire().await;
        tokio::task::spawn_blocking(ask).await.map_err(|error| error.to_string())?
    }

    async fn begin(&self, jar: Jar<'_>, oidc: &OidcOptions, next: &str) -> Result<Response, String> {
        let oidc = oidc.clone();
        let (url, flow) = self.ask_provider(move || oidc.begin()).await?;
        let cookies = jar.set(FLOW, &(flow, local_address(next)), SIGN_IN_SECONDS).ok_or("The address is too long.")?;
        Ok(with_cookies(cookies, Redirect::to(url.as_str())))
    }

    async fn finish(&self, oidc: &OidcOptions, flow: Option<Flow>, query: &Fields) -> Result<Identity, String> {
        let flow = flow.filter(|flow| gate::is_same(&flow.state, query.get("state")));
        let flow =
            flow.ok_or("This sign-in was not begun here, or is too old. Begin it at the host of `--redirect-url`.")?;
        if !query.get("error").is_empty() {
            return Err(format!("The provider has refused: {} {}", query.get("error"), query.get("error_description")));
        }
        let (own, code) = (oidc.clone(), query.get("code").to_owned());
        oidc.mapping.identity(&self.ask_provider(move || own.finish(flow, code)).await?)
    }

    async fn check_token(&self, jar: Jar<'_>, form: &Fields) -> Result<Identity, String> {
        if !jar.get::<String>(FORM).is_some_and(|own| gate::is_same(&own, form.get("form"))) {
            return Err("That form was not from this console. Try again.".to_owned());
        }
        let (token, _turn) = (form.get("token").trim().trim_start_matches("Bearer "), self.sign_ins.acquire().await);
        let refused = || "The API server does not accept that token.".to_owned();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(refused());
        }
        match async { self.cluster.with_token(token).await?.user_name().await }.await {
            Ok(user) if user != "system:anonymous" => Ok(Identity::Token { user, token: token.to_owned() }),
            Err(error) if error.api().is_none_or(|api| api.code >= 500) => Err(error.to_string()),
            _ => Err(refused()),
        }
    }

    fn start_session(&self, jar: Jar<'_>, identity: Identity, next: &str) -> Result<Response, String> {
        let lifetime = self.options.session_lifetime;
        let session =
            Session { identity, expires: Timestamp::now().checked_add(lifetime).map_err(|error| error.to_string())? };
        let cookies = jar.set(SESSION, &session, lifetime.as_secs() + AFTERLIFE_SECONDS);
        let cookies = cookies
            .ok_or("Your groups, or your token, do not fit into a cookie. Limit the groups with `--allowed-groups`.")?;
        Ok(with_cookies([cookies, jar.clear(FLOW)].concat(), Redirect::to(local_address(next))))
    }

    async fn console_of(&self, identity: Identity) -> Result<Arc<Console>, String> {
        let identity = match (identity, &self.options.oidc) {
            (Identity::Person { user, groups }, Some(oidc)) => oidc.mapping.limited(user, groups)?,
            (Identity::Person { .. }, None) => {
                return Err("This console no longer takes that kind of sign-in.".to_owned());
            }
            (token, _) => token,
        };
        let mark = self.seal.mark(&serde_json::json!(identity).to_string());
        if let Some((console, used)) = self.people.lock().get_mut(&mark) {
            *used = Instant::now();
            return Ok(console.clone());
        }
        let (cluster, user) = match identity {
            Identity::Person { user, groups } => (self.cluster.as_user(&user, &groups), user),
            Identity::Token { user, token } => {
                (self.cluster.with_token(&token).await.map_err(|error| error.to_string())?, user)
            }
        };
        let own = user
            .strip_prefix("system:serviceaccount:")
            .and_then(|account| account.split(':').next())
            .map(str::to_owned);
        let namespaces = Mutex::new(self.options.namespaces.iter().cloned().chain(own).collect());
        let options = Options { user, allows_actions: true, ..Options::default() };
        let console =
            Console { is_shared: true, namespaces, ..Console::new(cluster, options, "/".to_owned(), mark.clone()) };
        let mut people = self.people.lock();
        people.retain(|_, (console, used)| used.elapsed() < IDLE || Arc::strong_count(console) > 1);
        Ok(people.entry(mark).or_insert((console.into(), Instant::now())).0.clone())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_sign_in_leads_to_no_other_site() {
        for next in ["//evil.example", "/\\evil.example", "https://evil.example", "/\t/evil.example", ""] {
            assert_eq!(super::local_address(next), "/", "{next}");
        }
        assert_eq!(super::local_address("/apps/a/b?node=c"), "/apps/a/b?node=c");
    }
}
