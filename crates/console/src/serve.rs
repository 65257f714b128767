//! Answers a request with an asset, a document or a stream of events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::sse::{Event, Sse};
use axum::response::{Html, IntoResponse, Response};
use futures::{Stream, stream};

use crate::feed::Reader;
use crate::route::Route;
use crate::{Console, gate, pages};

const STYLES: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/parts.css"),
    include_str!("../assets/lists.css"),
    include_str!("../assets/application.css"),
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

pub(crate) async fn answer(State(console): State<Arc<Console>>, request: Request) -> Response {
    let request = request.map(drop);
    let path = match console.gate.admit(&request) {
        Ok(path) => path,
        Err(refusal) => return (gate::HEADERS, refusal).into_response(),
    };
    if let Some((_, media_type, content)) = ASSETS.into_iter().find(|(name, ..)| *name == path) {
        return (gate::HEADERS, [(CONTENT_TYPE, media_type)], content).into_response();
    }
    let route = Route::parse(path, request.uri().query().unwrap_or_default());
    if request.headers().get(ACCEPT).is_some_and(|accept| accept == "text/event-stream") {
        return (gate::HEADERS, Sse::new(updates(console, route))).into_response();
    }
    let page = pages::render(&console, &mut Reader::default(), &route).await;
    (page.status, gate::HEADERS, Html(pages::document(&console, &route, &page))).into_response()
}

/// Sends `page` with new HTML, `same` when there is none, and `outage` while the browser should keep the page that it
/// has.
fn updates(console: Arc<Console>, route: Route) -> impl Stream<Item = Result<Event, Infallible>> {
    stream::unfold((None::<Reader>, String::new()), move |(mut last_reader, shown)| {
        let (console, route) = (console.clone(), route.clone());
        async move {
            if let Some(reader) = &mut last_reader {
                let _ = tokio::time::timeout(HEARTBEAT, reader.changed()).await;
            }
            let mut reader = Reader::default();
            let page = pages::render(&console, &mut reader, &route).await;
            let html = pages::body(&console, &route, &page);
            let (name, data) = match &page.outage {
                Some(outage) => ("outage", pages::escape_invisible(outage)),
                None if html == shown => ("same", "-".to_owned()),
                None => ("page", html.clone()),
            };
            Some((Ok(Event::default().event(name).data(data)), (Some(reader), html)))
        }
    })
}
