//! Turns drift into a patch for git.

use ksync_api::{Action, Application, Plan, Revision};
use ksync_render::LiveValue;

use crate::error::Result;
use crate::workspace::Preview;

/// Each costs several renders.
const MOST_FIELDS: usize = 50;

#[derive(Default)]
pub struct Hotfix {
    /// As `git apply` takes it, from the repository's root.
    pub patch: String,
    /// What the patch leaves out, and why.
    pub rest: Vec<String>,
}

impl Preview {
    /// The patch is for the working tree if there is one, and else for the commit that is deployed.
    pub async fn hotfix(&mut self, application: &Application, revision: &Revision, drift: &Plan) -> Result<Hotfix> {
        self.aim_at(application).await?;
        let (mut hotfix, mut values) = (Hotfix::default(), Vec::new());
        for planned in &drift.resources {
            let object = &planned.resource;
            let live = match planned.action {
                Action::Update => {
                    ksync_sync::find_object(&self.target, &object.into()).await?.ok_or("you cannot read it")
                }
                Action::Create => Err("it was deleted"),
                Action::Delete | Action::Unchanged => continue,
            };
            let Ok(live) = live.inspect_err(|why| hotfix.rest.push(format!("{object}: {why}"))) else { continue };
            for change in &planned.changes {
                match (change.redacted, values.len() < MOST_FIELDS) {
                    (true, _) => hotfix.rest.push(format!("{object} {}: its value is secret", change.path)),
                    (_, false) => {
                        hotfix.rest.push(format!("{object} {}: a patch has at most {MOST_FIELDS} fields", change.path))
                    }
                    _ => values.push(LiveValue {
                        object: object.clone(),
                        field: change.path.clone(),
                        live: live.clone(),
                    }),
                }
            }
        }
        hotfix.rest.extend(drift.summary.truncated.then(|| "more fields than the stored plan holds".to_owned()));
        let mut sources = revision.spec.sources();
        let source = &mut sources.main;
        // A later commit may have moved the lines without changing the objects.
        let status = application.status.as_ref().filter(|_| revision.is_good() && source.revision.is_some());
        source.revision = status.and_then(|status| status.deployed_revision.clone()).or(source.revision.take());
        let files = if self.has_checkout() { self.working_tree() } else { self.pinned(application, source).await? };
        let namespace = revision.spec.destination.namespace.as_deref().unwrap_or_default();
        let edits = self
            .sources
            .edits(&self.job(application, &files, &sources, (namespace, revision.spec.release)).await?, values)
            .await?;
        hotfix.rest.extend(edits.rest.iter().map(|(value, why)| format!("{} {}: {why}", value.object, value.field)));
        for (path, (before, after)) in &edits.files {
            let diff = similar::TextDiff::from_lines(before, after);
            hotfix.patch += &diff.unified_diff().header(&quoted("a", path), &quoted("b", path)).to_string();
        }
        Ok(hotfix)
    }
}

/// As git writes a path that a line of the header could not hold.
fn quoted(side: &str, path: &str) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    if path.as_bytes().iter().all(is_plain) {
        return format!("{side}/{path}");
    }
    let escaped =
        path.bytes().map(|byte| if is_plain(&byte) { char::from(byte).to_string() } else { format!("\\{byte:03o}") });
    format!("\"{side}/{}\"", escaped.collect::<String>())
}
