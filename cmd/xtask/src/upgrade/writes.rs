//! What the audit log says that the controller has written.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use ksync_testkit::{Audit, AuditEvent};

use super::stage::Stage;
use crate::setup::USER;

pub(super) struct Writes<'a> {
    audit: Audit<'a>,
    namespace: String,
}

impl<'a> Writes<'a> {
    pub(super) fn from_now(stage: &Stage<'a>) -> Self {
        Self { audit: stage.cluster.audit(), namespace: stage.namespace.to_string() }
    }

    /// Fails unless the writes to deployed objects since the last call were to exactly these, each as
    /// `apply PLURAL/NAME` or `delete PLURAL/NAME`. A hook that ran twice would show as one more deletion.
    pub(super) fn expect(&mut self, wanted: &[&str]) -> Result<()> {
        let requests = self.audit.read();
        let mut applied = BTreeSet::new();
        let mut found = Vec::new();
        for request in requests.iter().filter(|request| self.changes_deployed_object(request)) {
            let object = format!("{}/{}", request.resource, request.name);
            if !request.verb.starts_with("delete") {
                // A repeated apply changes nothing, and a refused one is tried again.
                found.extend(applied.insert(object.clone()).then(|| format!("apply {object}")));
            } else if request.code < 300 || !wanted.contains(&&*format!("delete {object}")) {
                found.push(format!("delete {object}"));
            }
        }
        let mut wanted = wanted.to_vec();
        found.sort_unstable();
        wanted.sort_unstable();
        ensure!(found == wanted, "the audit log has the writes {found:?}, and should have {wanted:?}");
        Ok(())
    }

    fn changes_deployed_object(&self, request: &AuditEvent) -> bool {
        let is_tenants = request.impersonated_user.is_some() || request.namespace == self.namespace;
        // Asking about rights is a `create` that stores nothing.
        let is_question = ["authentication.k8s.io", "authorization.k8s.io"].contains(&&*request.group);
        let is_record = request.group == "sync.kuvryn.io" || request.resource == "events";
        request.user == USER && request.is_write() && is_tenants && !is_question && !is_record
    }
}
