//! A plan as a comment on a pull request.
//!
//! Whatever git or the cluster says goes into a code span or a fenced block that it cannot close, where Markdown,
//! HTML, mentions and links are all just text.

use std::fmt::Write;

use ksync_api::{Failure, Plan, PlannedResource};
use ksync_view::diff::{destroys, is_notable};

use super::{Text, causes, plan, style};

/// GitHub takes 65,536 characters. The rest is left for what a pipeline adds.
const MAX_BYTES: usize = 60_000;
/// What the fixed words around the blocks may need.
const FRAME_BYTES: usize = 1000;
/// For the blocks above the changes, each.
const SECTION_BYTES: usize = 12_000;
const OBJECT_BYTES: usize = 8000;
const SPAN_BYTES: usize = 400;
/// More changes than this are folded away.
const UNFOLDED_LINES: usize = 40;

pub(crate) struct Comment<'a> {
    pub(crate) application: Option<&'a str>,
    pub(crate) source: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) is_drift: bool,
    pub(crate) detail: plan::Detail,
    pub(crate) plan: Option<&'a Plan>,
    pub(crate) failure: Option<&'a Failure>,
}

impl Comment<'_> {
    pub(crate) fn to_markdown(&self) -> String {
        let subject = self.application.map_or_else(|| format!("the namespace {}", span(self.namespace)), span);
        let mut page = format!("### ksync plan for {subject}: {}\n", self.verdict());
        if !self.source.is_empty() {
            let _ = write!(page, "\nFrom {}.\n", span(self.source));
        }
        let resources = self.plan.map_or(&[][..], |plan| &plan.resources);
        let (blocked, mut others): (Vec<_>, Vec<_>) =
            resources.iter().filter(|planned| is_notable(planned)).partition(|planned| planned.blocked.is_some());
        if let Some(plan) = self.plan {
            let _ = write!(page, "\n**{}.**\n", plan.summary);
        }
        if self.is_drift {
            page.push_str("\nGit asks for what is deployed already: the differences are drift in the cluster.\n");
        }
        let refusal =
            |planned: &&PlannedResource| self.describe(&PlannedResource { changes: Vec::new(), ..(*planned).clone() });
        let failures = blocked.iter().map(refusal).chain(self.failure.filter(|_| blocked.is_empty()).map(|failure| {
            Text::new().labelled("", style::PLAIN, &format!("{}: ", failure.reason), &failure.message).to_plain()
        }));
        section(&mut page, if self.plan.is_some() { "Blocked" } else { "Error" }, failures.collect());
        let Some(plan) = self.plan else { return page };
        let predictions = plan.predictions.iter().map(|cause| causes::trees(std::slice::from_ref(cause)).to_plain());
        section(&mut page, "Predicted faults", predictions.collect());
        let moved = plan
            .moved_inputs
            .iter()
            .map(|input| Text::new().labelled("", style::PLAIN, "", ksync_view::words::moved(input)).to_plain());
        section(&mut page, "Inputs that move", moved.collect());
        let evidence =
            plan.evidence.iter().map(|evidence| Text::new().labelled("", style::PLAIN, "", evidence).to_plain());
        section(&mut page, "Evidence for the promotion", evidence.collect());
        let warnings =
            plan.warnings.iter().map(|warning| Text::new().labelled("", style::PLAIN, "", warning).to_plain());
        section(&mut page, "Warnings", warnings.collect());

        // What does not fit is cut from the end.
        others.sort_by_key(|planned| !planned.destructive);
        let blocked = blocked.into_iter().filter(|planned| !planned.changes.is_empty());
        let changes: Vec<_> = others.into_iter().chain(blocked).map(|planned| self.change(planned)).collect();
        if !changes.is_empty() {
            let open =
                if changes.iter().flat_map(|change| change.lines()).count() > UNFOLDED_LINES { "" } else { " open" };
            let block = fenced("diff", &changes, MAX_BYTES.saturating_sub(page.len() + FRAME_BYTES));
            let _ = write!(page, "\n<details{open}><summary>Changes</summary>\n\n{block}\n</details>\n");
        }
        if plan.summary.truncated {
            page.push_str("\nThe plan is too large to show in full. The counts cover all of it.\n");
        }
        page
    }

    fn verdict(&self) -> String {
        let Some(plan) = self.plan else { return "failed".to_owned() };
        let destroys = plan.resources.iter().filter(|planned| destroys(planned)).count();
        match (plan.predictions.len(), destroys) {
            _ if self.failure.is_some() => "blocked".to_owned(),
            (1, _) => "1 fault predicted".to_owned(),
            (faults @ 2.., _) => format!("{faults} faults predicted"),
            (_, 1) => "destroys 1 object".to_owned(),
            (_, 2..) => format!("destroys {destroys} objects"),
            _ if plan.summary.has_changes() => "changes".to_owned(),
            _ => "no changes".to_owned(),
        }
    }

    /// As on a terminal, with the signs in the first column, where they get their colours.
    fn change(&self, planned: &PlannedResource) -> String {
        let hoisted = |line: &str| {
            let rest = line.trim_start_matches(' ');
            match (line.len() - rest.len(), rest.split_at_checked(1)) {
                (indent @ (4 | 8), Some((sign @ ("+" | "-"), rest))) => format!("{sign}{:indent$}{rest}\n", ""),
                _ => format!("{line}\n"),
            }
        };
        self.describe(planned).lines().map(hoisted).collect()
    }

    fn describe(&self, planned: &PlannedResource) -> String {
        plan::resource(planned, self.plan.unwrap_or(&Plan::default()), self.namespace, self.detail).to_plain()
    }
}

/// One Application in an [`overview`].
pub(crate) struct Entry<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) cluster: Option<&'a str>,
    pub(crate) is_new: bool,
    /// What happens to one that has no plan. Empty for all others.
    pub(crate) fate: &'a str,
    pub(crate) comment: Comment<'a>,
}

/// One comment for many Applications: a list of them, and as many of their plans as fit, the alarming ones first.
pub(crate) fn overview(entries: &[Entry<'_>]) -> String {
    let count = entries.len();
    let mut page = format!("## ksync plan: {count} affected Application{}\n\n", if count == 1 { "" } else { "s" });
    let mut entries: Vec<_> = entries
        .iter()
        .map(|entry| (entry, if entry.fate.is_empty() { entry.comment.verdict() } else { entry.fate.to_owned() }))
        .collect();
    entries.sort_by_key(|(_, verdict)| verdict.ends_with("changes"));
    let mut left_out = 0;
    for (Entry { namespace, cluster, is_new, comment, .. }, verdict) in &entries {
        let name = span(&format!("{namespace}/{}", comment.application.unwrap_or_default()));
        let cluster = cluster.map(|cluster| format!(" on {}", span(cluster))).unwrap_or_default();
        if page.len() < MAX_BYTES / 2 {
            let _ = writeln!(page, "- {name}{cluster}{}: {verdict}", if *is_new { " (new)" } else { "" });
        }
    }
    for (Entry { comment, .. }, _) in entries.iter().filter(|(entry, _)| entry.fate.is_empty()) {
        let own = comment.to_markdown();
        match page.len() + own.len() + FRAME_BYTES < MAX_BYTES {
            true => page.extend(["\n", &own]),
            false => left_out += 1,
        }
    }
    if left_out > 0 {
        let _ = writeln!(page, "\n{left_out} plans do not fit here. `ksync plan` shows them without `-o markdown`.");
    }
    page
}

fn section(page: &mut String, title: &str, parts: Vec<String>) {
    if !parts.is_empty() {
        let _ = write!(page, "\n#### {title}\n\n{}", fenced("text", &parts, SECTION_BYTES));
    }
}

/// As many of `parts` as fit into about `budget` bytes, in one block, and the number of the others.
fn fenced(language: &str, parts: &[String], budget: usize) -> String {
    let (mut body, mut fence, mut shown) = (String::new(), 3, 0);
    for part in parts {
        // Cut so that even a fence around nothing but backticks fits.
        let part = match part.len() > OBJECT_BYTES.min(budget / 4) {
            true => format!("{}…\n", &part[..part.floor_char_boundary(OBJECT_BYTES.min(budget / 4))]),
            false => part.clone(),
        };
        let needed = fence.max(longest_run(&part) + 1);
        if body.len() + part.len() + 2 * needed > budget {
            break;
        }
        body.push_str(&part);
        (fence, shown) = (needed, shown + 1);
    }
    let fence = "`".repeat(fence);
    let rest = match parts.len() - shown {
        0 => String::new(),
        more => format!("\nAnd {more} more, which `ksync plan` shows without `-o markdown`.\n"),
    };
    format!("{fence}{language}\n{body}{fence}\n{rest}")
}

fn span(text: &str) -> String {
    let text = Text::from(text).to_plain();
    let text = &text[..text.floor_char_boundary(SPAN_BYTES)];
    let ticks = "`".repeat(longest_run(text) + 1);
    let padding = if ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{padding}{text}{padding}{ticks}")
}

fn longest_run(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use ksync_api::{Action, Cause, FieldChange, ResourceRef};

    use super::*;

    const HOSTILE: &str = "x\n```\n````\r</details> @everyone <img src=x> [a](b) `` MARK";

    fn updated(name: &str, value: &str) -> PlannedResource {
        let change = FieldChange { path: "data.a".into(), after: Some(value.into()), ..Default::default() };
        let resource = ResourceRef { kind: "ConfigMap".into(), name: name.into(), ..Default::default() };
        PlannedResource { resource, action: Action::Update, changes: vec![change], ..Default::default() }
    }

    fn markdown(source: &str, plan: &Plan) -> String {
        Comment {
            application: Some("web"),
            source,
            namespace: "",
            is_drift: false,
            detail: plan::Detail::default(),
            plan: Some(plan),
            failure: None,
        }
        .to_markdown()
    }

    /// The lines outside fenced blocks, by CommonMark's rule for closing one.
    fn prose(page: &str) -> Vec<&str> {
        let mut open = None;
        let mut lines = Vec::new();
        for line in page.split(['\n', '\r']) {
            let ticks = line.trim_start().len() - line.trim_start().trim_start_matches('`').len();
            match open {
                None if ticks >= 3 => open = Some(ticks),
                None => lines.push(line),
                Some(fence) if ticks >= fence && line.trim().len() == ticks => open = None,
                Some(_) => {}
            }
        }
        assert_eq!(open, None, "{page}");
        lines
    }

    #[test]
    fn text_from_git_or_the_cluster_cannot_leave_its_block() {
        let blocked = PlannedResource { blocked: Some(Failure::new("No", HOSTILE)), ..updated(HOSTILE, "") };
        let plan = Plan {
            resources: vec![updated("a", HOSTILE), blocked],
            warnings: vec![HOSTILE.into()],
            predictions: vec![Cause { message: HOSTILE.into(), ..Cause::default() }],
            ..Plan::default()
        };
        let page = markdown("main", &plan);
        assert!(page.matches("MARK").count() >= 5 && !prose(&page).concat().contains("MARK"), "{page}");
        assert!(markdown("a `b`\n# c", &plan).contains(r"From `` a `b`\n# c ``."));
    }

    #[test]
    fn a_huge_plan_fits_a_comment_and_keeps_its_deletions() {
        for value in ["é".repeat(3000), "`".repeat(9000)] {
            let mut resources: Vec<_> = (0..500).map(|index| updated(&format!("map-{index}"), &value)).collect();
            resources.push(PlannedResource { action: Action::Delete, destructive: true, ..updated("doomed", "") });
            resources
                .extend(vec![PlannedResource { blocked: Some(Failure::new("No", &value)), ..updated("b", "") }; 50]);
            let predictions = vec![Cause { message: value.clone(), ..Cause::default() }; 10];
            let page = markdown(
                &value,
                &Plan { resources, predictions, warnings: vec![value.clone(); 20], ..Plan::default() },
            );
            assert!(page.len() <= MAX_BYTES && page.contains("- DELETE ConfigMap/doomed"), "{}", page.len());
            assert!(prose(&page).iter().any(|line| line.starts_with("And 5")), "{:?}", prose(&page));
        }
    }

    #[test]
    fn only_the_signs_of_changes_move_to_the_first_column() {
        let change =
            FieldChange { before: Some("- a\nb\n".into()), after: Some("- a\nc\n".into()), ..Default::default() };
        let plan =
            Plan { resources: vec![PlannedResource { changes: vec![change], ..updated("a", "") }], ..Plan::default() };
        assert!(markdown("", &plan).contains("\n          - a\n-         b\n+         c\n"));
    }
}
