//! A proxy in front of the real API server that spoils chosen requests.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::json;

use super::Cluster;
use super::api::Api;
use crate::must;
use crate::servers::{Listener, Request};

#[derive(Clone, Debug)]
pub enum Fault {
    /// Answers with this status and message.
    Refuse(u16, &'static str),
    /// Answers 200, sends this line and ends.
    Send(&'static str),
    /// Answers 200, and then sends nothing and never ends, as on a half-open connection.
    Silence,
}

#[derive(Default)]
struct State {
    /// The words that a request's path and query must all hold, and what happens to it.
    fault: Option<(Vec<String>, Fault)>,
    hits: usize,
}

pub struct FaultProxy {
    state: Arc<Mutex<State>>,
    kubeconfig: tempfile::NamedTempFile,
    _listener: Listener,
}

impl Cluster {
    /// A proxy whose clients act as `user`.
    #[track_caller]
    pub fn fault_proxy(&self, user: &str) -> FaultProxy {
        let (api, state) = (must(Api::new(&self.folder, &self.kubeconfig_for(user))), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let listener = Listener::start(move |client| serve(&client, &api, &shared));
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", listener.address())}}],
            "users": [{"name": user, "user": {}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": user}}],
            "current-context": "proxy",
        });
        let mut kubeconfig = must(tempfile::NamedTempFile::new().map_err(Into::into));
        must(write!(kubeconfig, "{config}").map_err(Into::into));
        FaultProxy { state, kubeconfig, _listener: listener }
    }
}

impl FaultProxy {
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.path().to_owned()
    }

    /// From now on, spoils each new request whose path and query hold all of `words`.
    pub fn inject(&self, words: &[&str], fault: Fault) {
        *self.state.lock() =
            State { fault: Some((words.iter().map(|word| (*word).to_owned()).collect(), fault)), hits: 0 };
    }

    pub fn heal(&self) {
        self.state.lock().fault = None;
    }

    /// How many requests the last fault has spoiled.
    pub fn hits(&self) -> usize {
        self.state.lock().hits
    }
}

fn serve(mut client: &TcpStream, api: &Api, state: &Mutex<State>) -> Result<()> {
    let request = Request::read(&mut BufReader::new(client))?;
    let fault = {
        let mut state = state.lock();
        let fault = state.fault.clone().filter(|(words, _)| words.iter().all(|word| request.target.contains(word)));
        state.hits += usize::from(fault.is_some());
        fault.map(|(_, fault)| fault)
    };
    // Without a length, the body ends with the connection.
    let head =
        |status: u16| format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Type: application/json\r\n\r\n");
    match fault {
        Some(Fault::Refuse(code, message)) => {
            write!(client, "{}{}", head(code), json!({"kind": "Status", "code": code, "message": message}))?;
        }
        Some(Fault::Send(line)) => writeln!(client, "{}{line}", head(200))?,
        Some(Fault::Silence) => {
            client.write_all(head(200).as_bytes())?;
            client.read_to_end(&mut Vec::new())?;
        }
        None => {
            let response = api.pass_on(&request)?;
            client.write_all(head(response.status().as_u16()).as_bytes())?;
            std::io::copy(&mut response.into_body().into_reader(), &mut client)?;
        }
    }
    Ok(())
}
