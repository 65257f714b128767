//! The parts of a plan that are worth showing.

use std::time::Duration;

use ksync_api::{Action, ConflictPolicy, Plan, PlannedResource};
pub use similar::ChangeTag;
use similar::TextDiff;

const CONTEXT_LINES: usize = 2;
/// After this the line diff is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

pub struct Line {
    pub tag: ChangeTag,
    pub text: String,
    /// Whether it ends without a newline where the other side has one.
    pub lacks_newline: bool,
}

/// The runs of changed lines, each with the lines around it.
pub fn hunks(before: &str, after: &str) -> Vec<Vec<Line>> {
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(before, after);
    let final_newline_differs =
        !before.is_empty() && !after.is_empty() && before.ends_with('\n') != after.ends_with('\n');
    let mut hunks = Vec::new();
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        let lines = hunk.iter().flat_map(|operation| diff.iter_changes(operation)).map(|line| Line {
            tag: line.tag(),
            text: line.value().trim_end_matches('\n').to_owned(),
            lacks_newline: final_newline_differs && !line.value().ends_with(['\n', '\r']),
        });
        hunks.push(lines.collect());
    }
    hunks
}

pub fn is_notable(planned: &PlannedResource) -> bool {
    let remarked = planned.blocked.is_some() || !planned.conflicts.is_empty() || !planned.warnings.is_empty();
    (planned.action != Action::Unchanged && planned.renamed_to.is_none()) || remarked
}

/// Whether something is lost, which is not so for the old name of a generated object.
pub fn destroys(planned: &PlannedResource) -> bool {
    planned.destructive && planned.renamed_to.is_none()
}

/// How and when the step is carried out.
pub fn notes(planned: &PlannedResource, plan: &Plan) -> Vec<String> {
    let is_old_name = |other: &&PlannedResource| {
        other.resource.kind == planned.resource.kind && Some(&other.resource.name) == planned.renamed_from.as_ref()
    };
    let deleted = plan.resources.iter().filter(|_| planned.renamed_from.is_some()).find(is_old_name);
    let users: Vec<_> = deleted.unwrap_or(planned).used_by.iter().map(ToString::to_string).collect();
    let (users, mut notes) = (users.join(", "), planned.notes.clone());
    notes.extend(match (deleted, users.is_empty()) {
        (Some(old), true) => {
            Some(format!("it replaces {}, which is deleted once the rollout is Healthy", old.resource.name))
        }
        (Some(old), false) => {
            Some(format!("it replaces {}, which stays for as long as {users} uses it", old.resource.name))
        }
        (None, false) => Some(format!("it stays for as long as {users} uses it")),
        (None, true) => None,
    });
    notes
}

/// Quotes a value that is empty, or that begins or ends with white space.
pub fn shown(value: &str) -> String {
    if value.is_empty() || value.trim() != value { format!("\"{value}\"") } else { value.to_owned() }
}

/// The result of a conflict.
pub fn consequence(policy: ConflictPolicy) -> &'static str {
    match policy {
        ConflictPolicy::Fail => "this blocks the sync",
        ConflictPolicy::Adopt => "ksync takes it over",
        ConflictPolicy::Yield => "ksync leaves it",
    }
}
