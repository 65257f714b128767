//! Smart HTTP: each request is handed to `git http-backend` as CGI.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use crate::process::output_given;

pub(super) struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

struct Shared {
    root: PathBuf,
    fetches: AtomicUsize,
    is_down: AtomicBool,
    stopping: AtomicBool,
}

impl Server {
    pub(super) fn start(root: &Path) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared {
            root: root.to_owned(),
            fetches: 0.into(),
            is_down: false.into(),
            stopping: false.into(),
        });
        let state = Arc::clone(&shared);
        let acceptor = std::thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !state.stopping.load(Ordering::SeqCst)).flatten() {
                let state = Arc::clone(&state);
                std::thread::spawn(move || {
                    if let Err(error) = answer(&stream, &state) {
                        let _ = respond(&stream, "Status: 400 Bad Request", format!("{error:#}").as_bytes());
                    }
                });
            }
        });
        Ok(Self { address, shared, acceptor: Some(acceptor) })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn set_down(&self, is_down: bool) {
        self.shared.is_down.store(is_down, Ordering::SeqCst);
    }

    pub(super) fn fetches(&self) -> usize {
        self.shared.fetches.load(Ordering::SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::SeqCst);
        // A connection wakes the acceptor.
        if TcpStream::connect(self.address).is_ok() {
            self.acceptor.take().map(JoinHandle::join);
        }
    }
}

fn answer(stream: &TcpStream, shared: &Shared) -> Result<()> {
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    let mut reader = BufReader::new(stream);
    let mut head = Vec::new();
    let mut headers = [httparse::EMPTY_HEADER; 64];
    // Parsing line by line refuses a TLS handshake at once, where waiting for an empty line would hang.
    while httparse::Request::new(&mut [httparse::EMPTY_HEADER; 64]).parse(&head)?.is_partial() {
        let available = reader.fill_buf()?;
        let length = available.iter().position(|&byte| byte == b'\n').map_or(available.len(), |end| end + 1);
        ensure!(length > 0, "the request ends early");
        head.extend(&available[..length]);
        reader.consume(length);
    }
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head)?;
    let header = |name: &str| {
        let header = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(header.value).ok()
    };
    let mut body = Vec::new();
    if header("Transfer-Encoding") == Some("chunked") {
        read_chunks(&mut reader, &mut body)?;
    } else {
        reader.take(header("Content-Length").unwrap_or("0").parse()?).read_to_end(&mut body)?;
    }

    let target = request.path.unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    if path == format!("/{}/info/refs", super::NAME) && query == "service=git-upload-pack" {
        shared.fetches.fetch_add(1, Ordering::SeqCst);
    }
    if shared.is_down.load(Ordering::SeqCst) {
        return respond(stream, "Status: 503 Service Unavailable", b"down");
    }
    let mut backend = super::git_in(&shared.root);
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", &shared.root).env("GIT_HTTP_EXPORT_ALL", "1");
    backend.env("REQUEST_METHOD", request.method.unwrap_or_default()).env("PATH_INFO", path).env("QUERY_STRING", query);
    backend.env("CONTENT_LENGTH", body.len().to_string());
    for (name, variable) in [
        ("Content-Type", "CONTENT_TYPE"),
        ("Content-Encoding", "HTTP_CONTENT_ENCODING"),
        ("Git-Protocol", "HTTP_GIT_PROTOCOL"),
    ] {
        backend.envs(header(name).map(|value| (variable, value)));
    }
    let output = output_given(&mut backend, &body)?;
    let end = output.stdout.windows(4).position(|bytes| bytes == b"\r\n\r\n");
    let end = end.with_context(|| format!("git http-backend failed: {}", String::from_utf8_lossy(&output.stderr)))?;
    respond(stream, str::from_utf8(&output.stdout[..end])?, &output.stdout[end + 4..])
}

fn read_chunks(reader: &mut impl BufRead, body: &mut Vec<u8>) -> Result<()> {
    loop {
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line)?;
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Err(anyhow!("a chunk has no size"));
        };
        reader.take(size).read_to_end(body)?;
        reader.skip_until(b'\n')?;
        if size == 0 {
            return Ok(());
        }
    }
}

fn respond(mut stream: &TcpStream, cgi_headers: &str, body: &[u8]) -> Result<()> {
    let status = cgi_headers.lines().find_map(|line| line.strip_prefix("Status: ")).unwrap_or("200 OK");
    let mut head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
    for line in cgi_headers.lines().filter(|line| !line.starts_with("Status:") && !line.starts_with("Content-Length:"))
    {
        head.extend([line, "\r\n"]);
    }
    Ok(stream.write_all(&[head.as_bytes(), b"\r\n", body].concat())?)
}
