//! A `ksync console` process that cannot outlive its test.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use ksync_testkit::{Browser, die_with_this_thread};

pub(crate) struct Console {
    process: Child,
    /// As it was printed, with a slash at the end.
    pub(crate) link: String,
}

impl Console {
    pub(crate) fn start(mut command: Command) -> Self {
        die_with_this_thread(&mut command);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next();
        Self { process, link: line.expect("the console prints its link").unwrap() }
    }

    /// The whole answer for `path`, which is relative to the link.
    pub(crate) fn get(&self, path: &str) -> String {
        let (address, base) = self.address_and_base();
        self.request(&format!("GET /{base}{path} HTTP/1.0\r\nHost: {address}"))
    }

    pub(crate) fn request(&self, head: &str) -> String {
        self.send(head, "")
    }

    /// `headers` each end with a line break.
    pub(crate) fn post(&self, path: &str, headers: &str, form: &str) -> String {
        let (address, base) = self.address_and_base();
        self.send(
            &format!("POST /{base}{path} HTTP/1.0\r\nHost: {address}\r\n{headers}Content-Length: {}", form.len()),
            form,
        )
    }

    /// Opens the page, and waits until it is kept up to date.
    #[track_caller]
    pub(crate) fn show(&self, browser: &mut Browser, path: &str) {
        // Or the page that is left could pass for the one that comes.
        let _ = browser.evaluate("document.body.replaceChildren()");
        browser.open(&format!("{}{path}", self.link));
        browser.wait_text("[data-connection=live] .live", "Live");
    }

    fn send(&self, head: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(self.address_and_base().0).unwrap();
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    pub(crate) fn address_and_base(&self) -> (&str, &str) {
        self.link.trim_start_matches("http://").split_once('/').unwrap()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
