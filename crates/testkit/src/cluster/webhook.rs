//! A real admission webhook, although the API server lives in a network of its own.

use std::path::PathBuf;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::Cluster;
use crate::must;
use crate::servers::{Reply, WebServer};
use crate::splice::forward;

/// Where the API server finds the webhook. Connections to it come out of a socket in the cluster's folder.
pub(crate) const WEBHOOK_PORT: u16 = 9443;

pub struct Webhook {
    socket: PathBuf,
    _server: WebServer,
    _turn: MutexGuard<'static, ()>,
}

impl Cluster {
    /// Serves admission reviews: `answer` gets the `request` and gives the `response`, less its `uid`.
    /// There is one webhook at a time, so this waits for any other to be dropped.
    #[track_caller]
    pub fn webhook(&self, answer: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Webhook {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock();
        let server = WebServer::https(move |request| {
            let review: Value = serde_json::from_slice(request.body()).unwrap_or_default();
            let mut response = answer(&review["request"]);
            response["uid"] = review["request"]["uid"].clone();
            let review = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
            Reply::ok(review.to_string()).with_header("Content-Type", "application/json")
        });
        let socket = self.folder.webhook_socket();
        must(forward(&socket, server.url().replace("https://", "")).map_err(Into::into));
        Webhook { socket, _server: server, _turn: turn }
    }
}

impl Webhook {
    /// For `clientConfig.url`. The `caBundle` is [`WebServer::authority`].
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{WEBHOOK_PORT}/")
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.socket);
    }
}
