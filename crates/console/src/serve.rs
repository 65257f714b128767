//! Answers a request with an asset, a document, a stream of events or the outcome of an action.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::sse::{Event, Sse};
use axum::response::{Html, IntoResponse, Redirect, Response};
use futures::{Stream, stream};
use jiff::Timestamp;

use crate::actions::{self, Outcome};
use crate::feed::Reader;
use crate::gate::{self, Gate};
use crate::route::{Fields, Route};
use crate::shared::Shared;
use crate::{Console, pages};

const STYLES: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/parts.css"),
    include_str!("../assets/lists.css"),
    include_str!("../assets/application.css"),
    include_str!("../assets/actions.css"),
    include_str!("../assets/graph.css"),
    include_str!("../assets/revisions.css"),
    include_str!("../assets/narrow.css"),
);
const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLES),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];
/// The longest that a stream is silent. It keeps ages up to date, and lets the script notice a dead connection.
const HEARTBEAT: Duration = Duration::from_secs(10);
const LONGEST_FORM: usize = 32 << 10;
const FORM_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) enum Door {
    Local(Gate, Arc<Console>),
    Shared(Box<Shared>),
}

pub(crate) async fn answer(
    State(door): State<Arc<Door>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> Response {
    (gate::HEADERS, route(&door, peer, request).await).into_response()
}

async fn route(door: &Door, peer: SocketAddr, request: Request) -> Result<Response, (StatusCode, &'static str)> {
    let path = match door {
        Door::Local(gate, _) => gate.admit(&request)?.to_owned(),
        Door::Shared(_) => request.uri().path().trim_start_matches('/').to_owned(),
    };
    let (head, body) = request.into_parts();
    let may_post = !matches!(door, Door::Local(_, console) if !console.options.allows_actions);
    let form = match head.method {
        Method::GET | Method::HEAD => None,
        Method::POST if may_post => {
            if head.headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin") {
                return Err((StatusCode::FORBIDDEN, "Another site has sent this form.\n"));
            }
            let read = tokio::time::timeout(FORM_DEADLINE, axum::body::to_bytes(body, LONGEST_FORM)).await;
            Some(Fields::parse(
                &read.ok().and_then(Result::ok).ok_or((StatusCode::PAYLOAD_TOO_LARGE, "The form is too large.\n"))?,
            ))
        }
        _ if may_post => return Err((StatusCode::METHOD_NOT_ALLOWED, "Send a GET or a POST.\n")),
        _ => return Err((StatusCode::METHOD_NOT_ALLOWED, "The console only reads.\n")),
    };
    if let Some((_, media_type, content)) = ASSETS.into_iter().find(|(name, ..)| *name == path) {
        return Ok(([(CONTENT_TYPE, media_type)], content).into_response());
    }
    let (console, expires) = match door {
        Door::Local(_, console) => (console.clone(), None),
        Door::Shared(shared) => match shared.admit(&head, peer, form.as_ref()).await {
            Ok((console, expires)) => (console, Some(expires)),
            Err(response) => return Ok(response),
        },
    };
    let query = Fields::parse(head.uri.query().unwrap_or_default().as_bytes());
    let (route, done) = (Route::parse(&path, &query), actions::confirmation(query.get("done")));
    let page = match (form, &route) {
        (Some(form), _) if !gate::is_same(form.get("form"), &console.form_token) => {
            return Err((StatusCode::FORBIDDEN, "This form is not from the console. Load the page again.\n"));
        }
        (Some(form), Route::Application(app, _)) => match actions::perform(&console, app, &form).await {
            Outcome::Done(address) => return Ok(Redirect::to(&format!("{}{address}", console.base)).into_response()),
            Outcome::Page(page) => page,
        },
        (Some(_), _) => return Err((StatusCode::METHOD_NOT_ALLOWED, "This page has no actions.\n")),
        (None, _) if wants_stream(&head) => return Ok(Sse::new(updates(console, route, done, expires)).into_response()),
        (None, _) => pages::render(&console, &mut Reader::default(), &route, done).await,
    };
    Ok(match door {
        Door::Shared(shared) if page.is_signed_out => shared.sign_in_again(&head),
        _ => (page.status, Html(pages::document(&console, &route, &page))).into_response(),
    })
}

pub(crate) fn wants_stream(head: &Parts) -> bool {
    head.headers.get(ACCEPT).is_some_and(|accept| accept == "text/event-stream")
}

/// Sends `page` with new HTML, `same` when there is none, `outage` while the browser should keep the page that it has,
/// and `expired` at the end of a session.
fn updates(
    console: Arc<Console>,
    route: Route,
    done: Option<&'static str>,
    expires: Option<Timestamp>,
) -> impl Stream<Item = Result<Event, Infallible>> {
    stream::unfold(Some((None::<Reader>, String::new())), move |last| {
        let (console, route) = (console.clone(), route.clone());
        async move {
            let (mut last_reader, shown) = last?;
            if let Some(reader) = &mut last_reader {
                let _ = tokio::time::timeout(HEARTBEAT, reader.changed()).await;
            }
            let mut reader = Reader::default();
            let page = pages::render(&console, &mut reader, &route, done).await;
            if expires.is_some_and(|end| page.is_signed_out || end <= Timestamp::now()) {
                return Some((Ok(Event::default().event("expired").data("-")), None));
            }
            let html = pages::body(&console, &route, &page);
            let (name, data) = match &page.outage {
                Some(outage) => ("outage", pages::escape_invisible(outage)),
                None if html == shown => ("same", "-".to_owned()),
                None => ("page", html.clone()),
            };
            Some((Ok(Event::default().event(name).data(data)), Some((Some(reader), html))))
        }
    })
}
