//! Headless Chromium, driven through the DevTools protocol on a pair of pipes. It ends when they close.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::wait::PATIENCE;
use crate::{eventually, must, programs};

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--window-size=1440,900",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    // Otherwise it offers to save a password, and asks the desktop for a key ring.
    "--enable-automation",
    "--password-store=basic",
    // Otherwise it may drop a key that is pressed between a page's load and its first frame.
    "--allow-pre-commit-input",
    // These keep it off the network.
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// One tab in a browser with an empty profile.
pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    calls: u64,
    session: Option<String>,
    complaints: Vec<String>,
    profile: TempDir,
}

impl Browser {
    #[track_caller]
    pub fn start() -> Self {
        must(Self::launch())
    }

    fn launch() -> Result<Self> {
        let profile = tempfile::Builder::new().prefix("ksync-browser-").tempdir()?;
        let mut command = Command::new("sh");
        // Chromium reads from descriptor 3, and writes to 4.
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#]).arg(programs::chromium()?).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.envs(["XDG_CONFIG_HOME", "XDG_CACHE_HOME"].map(|name| (name, profile.path())));
        // As root, it does not start otherwise.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let log = std::fs::File::create(profile.path().join("log"))?;
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn()?;
        let (answers, (sender, messages)) = (process.stdout.take().context("no pipe")?, channel());
        std::thread::spawn(move || {
            let mut texts = BufReader::new(answers).split(0).map_while(Result::ok);
            texts.try_for_each(|text| sender.send(serde_json::from_slice(&text).unwrap_or_default()))
        });
        let mut browser = Self { process, messages, calls: 0, session: None, complaints: Vec::new(), profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))?;
        let attached = browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}))?;
        browser.session = attached["sessionId"].as_str().map(str::to_owned);
        browser.call("Runtime.enable", json!({}))?;
        browser.call("Log.enable", json!({}))?;
        Ok(browser)
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = json!(session);
        }
        // If this fails, so does the answer, which comes with the log.
        let _ = write!(self.process.stdin.as_ref().context("no pipe")?, "{request}\0");
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).map_err(|_| {
                let log = std::fs::read_to_string(self.profile.path().join("log")).unwrap_or_default();
                anyhow!("the browser did not answer {method}. KSYNC_BROWSER chooses another. It printed:\n{log}")
            })?;
            let entry = &message["params"]["entry"];
            if message["method"] == "Runtime.exceptionThrown"
                || entry["level"] == "error" && entry["source"] != "network"
            {
                self.complaints.push(message["params"].to_string());
            }
            if message["id"] == self.calls {
                ensure!(message["error"].is_null(), "{method} failed: {}", message["error"]);
                return Ok(message["result"].take());
            }
        }
    }

    #[track_caller]
    pub fn open(&mut self, url: &str) {
        must(self.call("Page.navigate", json!({"url": url})));
    }

    /// The value of a JavaScript expression, or why it has none, as while a page loads.
    pub fn evaluate(&mut self, expression: &str) -> Result<Value, String> {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", params).map_err(|error| error.to_string())?;
        match answer.get("exceptionDetails") {
            Some(exception) => Err(exception.to_string()),
            None => Ok(answer["result"]["value"].take()),
        }
    }

    /// Waits until the texts of the elements that match `selector` meet the condition, and returns them.
    #[track_caller]
    pub fn wait(&mut self, selector: &str, what: &str, holds: impl Fn(&[String]) -> bool) -> Vec<String> {
        let expression = format!(
            "[[...document.querySelectorAll({})].map((found) => found.textContent), document.body.innerText]",
            json!(selector)
        );
        eventually(&format!("`{selector}` {what}"), || {
            let (texts, page): (Vec<String>, String) =
                serde_json::from_value(self.evaluate(&expression)?).map_err(|error| error.to_string())?;
            if holds(&texts) { Ok(texts) } else { Err(format!("{texts:?} in the page:\n{page}")) }
        })
    }

    /// Waits until an element that matches `selector` has `text` in it, and returns all its text.
    #[track_caller]
    pub fn wait_text(&mut self, selector: &str, text: &str) -> String {
        let texts = self.wait(selector, &format!("says {text:?}"), |texts| texts.iter().any(|one| one.contains(text)));
        texts.into_iter().find(|one| one.contains(text)).unwrap_or_default()
    }

    /// Waits until the page has its styles and scripts.
    #[track_caller]
    pub fn wait_loaded(&mut self) {
        eventually("the page has loaded", || {
            let state = self.evaluate("document.readyState")?;
            if state == "complete" { Ok(()) } else { Err(state.to_string()) }
        });
    }

    #[track_caller]
    pub fn wait_gone(&mut self, selector: &str) {
        self.wait(selector, "is gone", <[String]>::is_empty);
    }

    /// Moves the focus to the first element that matches `selector` and has `text` in it, and presses Enter.
    #[track_caller]
    pub fn activate(&mut self, selector: &str, text: &str) {
        let focus = format!(
            "(() => {{ const found = [...document.querySelectorAll({})].find((one) => one.textContent.includes({}));
              window.awaitsClick = true; found.addEventListener('click', () => window.awaitsClick = false);
              found.focus(); return document.readyState === 'complete' && found === document.activeElement; }})()",
            json!(selector),
            json!(text)
        );
        eventually(&format!("`{selector}` with {text:?} takes Enter"), || {
            (self.evaluate(&focus)? == true).then_some(()).ok_or("it cannot take the focus".to_owned())?;
            self.press("Enter");
            // The page's own scripts may have moved the focus in between. On a new page, the mark is gone.
            let is_lost = self.evaluate("window.awaitsClick").is_ok_and(|awaits| awaits == true);
            if is_lost { Err("the key did not reach it".to_owned()) } else { Ok(()) }
        });
    }

    /// Presses `Enter`, `Escape` or the key of a character.
    #[track_caller]
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            character => (0, character),
        };
        let down = json!({"type": "keyDown", "key": key, "text": text, "windowsVirtualKeyCode": code});
        must(self.call("Input.dispatchKeyEvent", down));
        must(self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key, "windowsVirtualKeyCode": code})));
    }

    /// Gives the first element that matches `selector` this value.
    #[track_caller]
    pub fn fill(&mut self, selector: &str, value: &str) {
        let script = format!("document.querySelector({}).value = {}", json!(selector), json!(value));
        eventually(&format!("`{selector}` is there"), || self.evaluate(&script));
    }

    /// Makes the screen this many pixels wide, and chooses the colour scheme.
    #[track_caller]
    pub fn emulate(&mut self, width: u32, scheme: &str) {
        let screen = json!({"width": width, "height": 850, "deviceScaleFactor": 1, "mobile": false});
        must(self.call("Emulation.setDeviceMetricsOverride", screen));
        must(self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        ));
    }

    /// The whole page, as a PNG in base64.
    #[track_caller]
    pub fn screenshot(&mut self) -> String {
        let mut size = must(self.call("Page.getLayoutMetrics", json!({})))["cssContentSize"].take();
        size["scale"] = json!(1);
        let taken = must(self.call("Page.captureScreenshot", json!({"clip": size, "captureBeyondViewport": true})));
        taken["data"].as_str().unwrap_or_default().to_owned()
    }

    /// The scripts' uncaught errors, and what the content security policy has blocked.
    pub fn complaints(&self) -> &[String] {
        &self.complaints
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let ended = || self.process.try_wait().ok().flatten().ok_or_else(String::new);
        if crate::wait_until("the browser ends", std::time::Duration::from_secs(10), ended).is_err() {
            let _ = self.process.kill();
            let _ = self.process.wait();
        }
    }
}
