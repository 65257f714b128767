//! A shared console, while many people have its list open.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use serde_json::json;

use super::console::{Console, QUICK, has};
use super::figures::{median, time};
use super::stage::Stage;
use super::{Bench, usage};

const PEOPLE: usize = 50;
const NEWCOMERS: usize = 5;
const MOST_MIB: u64 = 150;

pub(super) fn run(bench: &mut Bench, stage: &mut Stage) -> Result<()> {
    let tokens = (0..PEOPLE + NEWCOMERS).map(|person| viewer(stage, person)).collect::<Result<Vec<_>>>()?;
    let mut console = Console::start(bench, stage, &["--listen=127.0.0.1:0"])?;
    let address = console.link.trim_start_matches("http://").trim_end_matches('/').to_owned();
    let started = Instant::now();
    let pages = tokens[..PEOPLE].iter().map(|token| open_session(&address, token)).collect::<Result<Vec<_>>>()?;
    let have_seen = |count: usize| {
        ksync_testkit::eventually("every session has the page", || {
            pages.iter().all(|seen| seen.load(Ordering::Relaxed) >= count).then_some(()).ok_or_else(String::new)
        });
    };
    have_seen(1);
    let name = format!("Shared console, {} Applications and {PEOPLE} people", stage.workload.apps);
    bench.table.figure(
        &format!("{name}: all sign in at once, until the last has the list"),
        time(started.elapsed()),
        "",
        true,
    );

    let mut times = Vec::new();
    console.open("");
    for token in &tokens[PEOPLE..] {
        console.browser.fill("#token", token);
        let started = Instant::now();
        console.browser.activate("button", "Sign in with the token");
        console.browser.wait_text("h1", "Applications");
        console.drawn(&has("tbody tr", ""))?;
        times.push(started.elapsed());
        console.browser.activate(".top button", "Sign out");
        console.browser.wait_text("main", "Sign in");
    }
    let slowest = times.iter().copied().max().unwrap_or_default();
    let measured = format!("{} at the median, {} at most", time(median(&times)), time(slowest));
    bench.table.figure(&format!("{name}: from a sign-in to the first list"), measured, "within 1 s", slowest <= QUICK);

    let started = Instant::now();
    stage.patch(0, "application", &json!({"spec": {"suspend": true}}));
    have_seen(2);
    bench.table.figure(&format!("{name}: a change, until all see it"), time(started.elapsed()), "", true);
    stage.patch(0, "application", &json!({"spec": {"suspend": false}}));
    stage.settle()?;
    let memory = usage::peak_memory(console.process.id());
    bench.table.figure(
        &format!("{name}: peak memory"),
        format!("{memory} MiB"),
        &format!("{MOST_MIB} MiB"),
        memory < MOST_MIB,
    );
    Ok(())
}

/// Gives the token of a new account that may read everything of ksync's.
fn viewer(stage: &Stage, person: usize) -> Result<String> {
    let post =
        |path: &str, body| stage.cluster.request("POST", path, Some(&body)).success().map_err(|error| anyhow!(error));
    let (name, accounts) = (format!("person-{person}"), "/api/v1/namespaces/default/serviceaccounts");
    post(accounts, json!({"metadata": {"name": name}}))?;
    let rules = json!([{"apiGroups": [ksync_api::GROUP, "coordination.k8s.io"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    post("/apis/rbac.authorization.k8s.io/v1/clusterroles", json!({"metadata": {"name": name}, "rules": rules}))?;
    let (role, subject) = (
        json!({"kind": "ClusterRole", "name": name}),
        json!({"kind": "ServiceAccount", "name": name, "namespace": "default"}),
    );
    post(
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
        json!({"metadata": {"name": name}, "roleRef": role, "subjects": [subject]}),
    )?;
    let issued = post(&format!("{accounts}/{name}/token"), json!({"spec": {}}))?;
    issued["status"]["token"].as_str().map(str::to_owned).context("the API server has issued no token")
}

fn send(address: &str, start: &str, rest: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(format!("{start} HTTP/1.0\r\nHost: {address}\r\n{rest}").as_bytes())?;
    Ok(stream)
}

/// Gives the answer, and the header with the first cookie that it sets.
fn answer(mut stream: TcpStream) -> Result<(String, String)> {
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    let cookie = text.lines().find_map(|line| line.strip_prefix("set-cookie: ")?.split(';').next());
    Ok((text.clone(), format!("Cookie: {}\r\n", cookie.with_context(|| format!("no cookie in {text}"))?)))
}

/// Does what a browser does, and counts the pages that come until the console ends.
fn open_session(address: &str, token: &str) -> Result<Arc<AtomicUsize>> {
    let (door, cookie) = answer(send(address, "GET /", "\r\n")?)?;
    let form = door
        .split(r#"name="form" value=""#)
        .nth(1)
        .and_then(|rest| rest.split('"').next())
        .context("there is no form")?;
    let body = format!("form={form}&token={token}");
    let (_, session) =
        answer(send(address, "POST /auth/token", &format!("{cookie}Content-Length: {}\r\n\r\n{body}", body.len()))?)?;
    let (events, pages) = (
        send(address, "GET /", &format!("{session}Accept: text/event-stream\r\n\r\n"))?,
        Arc::<AtomicUsize>::default(),
    );
    let counter = pages.clone();
    std::thread::spawn(move || {
        for _ in BufReader::new(events).lines().map_while(Result::ok).filter(|line| line.contains("<tbody>")) {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    });
    Ok(pages)
}
