//! What sinks and git hosts are told, and in which words. Nothing here does I/O.

mod alerts;
mod chat;
pub mod commit;
pub mod incidents;
mod notice;
mod slack;

use ksync_api::{SinkType, Time};
use serde_json::{Value, json};

pub use self::alerts::ALERT_REFRESH;
pub use self::notice::Notice;

/// What a body needs beside its notice.
#[derive(Clone, Copy, Default)]
pub struct Envelope<'a> {
    /// The console's address, with a slash at the end.
    pub console: Option<&'a str>,
    pub routing_key: &'a str,
    pub now: Time,
}

pub fn body(kind: SinkType, notice: &Notice, envelope: Envelope<'_>) -> Value {
    let link = envelope.console.map(|console| notice.link(console));
    match kind {
        SinkType::Webhook => {
            let mut body = json!(notice.message);
            link.into_iter().for_each(|link| body["url"] = link.into());
            body
        }
        SinkType::Slack => slack::body(notice, link),
        SinkType::Teams => chat::teams(notice, link),
        SinkType::Discord => chat::discord(notice, link),
        SinkType::PagerDuty => alerts::pager_duty(notice, link, envelope.routing_key),
        SinkType::Alertmanager => alerts::alertmanager(notice, link, envelope.now),
    }
}

/// Markdown that shows the text as it is.
fn fenced(text: &str) -> String {
    format!("```\n{}\n```", text.replace("``", "`\u{200b}`\u{200b}"))
}
