//! Reading the API server's audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Cluster, unique_suffix};
use crate::must;
use crate::wait::{PATIENCE, wait_until};

/// One request that the API server answered. A watch counts once, when it starts.
/// Texts that do not apply to the request are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditEvent {
    /// Whose credentials the request carried.
    pub user: String,
    pub impersonated_user: Option<String>,
    pub verb: String,
    pub group: String,
    /// The plural, such as `deployments`.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub dry_run: bool,
    pub code: u16,
    pub uri: String,
    /// When the answer was sent.
    pub at: jiff::Timestamp,
}

impl AuditEvent {
    /// Whether the request asked for a change, granted or not. A dry run does not.
    pub fn is_write(&self) -> bool {
        !self.dry_run && matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
    }

    fn parse(line: &[u8]) -> Result<Option<Self>> {
        let event: Value = serde_json::from_slice(line).context("the audit log has a broken line")?;
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (verb, uri) = (text("/verb"), text("/requestURI"));
        if event["stage"] != if verb == "watch" { "ResponseStarted" } else { "ResponseComplete" } {
            return Ok(None);
        }
        Ok(Some(Self {
            user: text("/user/username"),
            impersonated_user: Some(text("/impersonatedUser/username")).filter(|user| !user.is_empty()),
            verb,
            group: text("/objectRef/apiGroup"),
            resource: text("/objectRef/resource"),
            subresource: text("/objectRef/subresource"),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            dry_run: uri.split(['?', '&']).any(|parameter| parameter == "dryRun=All"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default().try_into()?,
            uri,
            at: text("/stageTimestamp").parse()?,
        }))
    }
}

/// A position in the audit log, from [`Cluster::audit`].
pub struct Audit<'a> {
    cluster: &'a Cluster,
    log: BufReader<File>,
    /// The API server may be half way through writing this line.
    line: Vec<u8>,
}

impl<'a> Audit<'a> {
    pub(super) fn from_now(cluster: &'a Cluster) -> Result<Self> {
        let mut log = File::open(cluster.folder.audit_log()).context("cannot open the audit log")?;
        log.seek(SeekFrom::End(0))?;
        let mut audit = Self { cluster, log: BufReader::new(log), line: Vec::new() };
        audit.lines_until_now()?;
        Ok(audit)
    }

    /// The requests of all users since the last call or the start, heartbeats aside. Needs the API server.
    #[track_caller]
    pub fn read(&mut self) -> Vec<AuditEvent> {
        let lines = must(self.lines_until_now());
        let events: Vec<_> = must(lines.iter().filter_map(|line| AuditEvent::parse(line).transpose()).collect());
        // A controller renews its heartbeat whatever else it does.
        events.into_iter().filter(|event| !(event.resource == "leases" && event.name.ends_with(".heartbeat"))).collect()
    }

    /// An event is logged a moment after its answer is sent, so this makes a marked request and reads up to that.
    fn lines_until_now(&mut self) -> Result<Vec<Vec<u8>>> {
        let marker = format!("/version?audit-marker={}", unique_suffix());
        self.cluster.api.request("GET", &marker, None)?;
        let mut lines = Vec::new();
        wait_until("the audit log catches up", PATIENCE, || {
            loop {
                self.log.read_until(b'\n', &mut self.line).map_err(|error| error.to_string())?;
                if !self.line.ends_with(b"\n") {
                    return Err(format!("{marker} is not in it"));
                }
                let line = std::mem::take(&mut self.line);
                if String::from_utf8_lossy(&line).contains(&marker) {
                    return Ok(());
                }
                lines.push(line);
            }
        })?;
        Ok(lines)
    }
}
