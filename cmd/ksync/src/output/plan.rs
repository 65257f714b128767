//! Plans and drift as field-level diffs.

use anstyle::Style;
use ksync_api::{
    Action, ApplicationStatus, ConflictPolicy, FieldChange, FieldConflict, Leftover, Plan, PlannedResource,
};
use ksync_view::diff::{ChangeTag, consequence, destroys, hunks, is_notable, notes, shown};

use super::{Text, causes, style};

/// Longer values get a line each, so that they can be compared.
const INLINE_WIDTH: usize = 60;
/// The changes of a CRD that are shown unless all are asked for.
const DEFINITION_LINES: usize = 5;

/// Whether to show the fields that are [`folded`].
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub(crate) struct Detail {
    /// Show every field of each CustomResourceDefinition and of each new child
    #[arg(long)]
    full: bool,
}

/// What the plan would do. Objects outside `namespace` are shown with theirs.
pub(crate) fn diff(plan: &Plan, namespace: &str, detail: Detail) -> Text {
    let mut text = Text::new();
    for planned in plan.resources.iter().filter(|planned| is_notable(planned)) {
        text.append(&resource(planned, plan, namespace, detail));
    }
    predictions(&mut text, plan);
    plan_warnings(&mut text, plan);
    text.add(style::STRONG, "Plan: ").plain(plan.summary).plain(".");
    let destroyed = plan.resources.iter().filter(|planned| destroys(planned)).count();
    if destroyed > 0 && !plan.summary.truncated {
        text.add(style::BAD, format_args!(" Destroys {destroyed}."));
    }
    match plan.predictions.len() {
        0 => {}
        1 => _ = text.add(style::BAD, " 1 fault predicted."),
        count => _ = text.add(style::BAD, format_args!(" {count} faults predicted.")),
    }
    text.end();
    text
}

/// Rewords a plan that conflicts block as what an approval with force does.
pub(crate) fn show_as_forced(plan: &mut Plan) {
    for planned in plan.resources.iter_mut().filter(|planned| planned.forcible) {
        (planned.blocked, planned.origin) = (None, None);
        planned.conflicts.iter_mut().for_each(|conflict| conflict.policy = ConflictPolicy::Adopt);
    }
}

/// The objects that git no longer has and that are still in the cluster.
pub(crate) fn leftovers(status: &ApplicationStatus, prune_command: &str) -> Text {
    let mut text = Text::new();
    if !status.leftovers.is_empty() {
        text.end().add(style::STRONG, "No longer in git:").end();
    }
    for leftover @ Leftover { resource, kept, waits_for } in &status.leftovers {
        match kept {
            None if waits_for.is_some() => text.plain(format_args!("  {resource}  {}", leftover.why())),
            Some(why) => {
                text.plain(format_args!("  {resource}")).add(style::DIM, format_args!("  kept, because {why}"))
            }
            None => text.add(style::WARNING, format_args!("  {resource}")).plain("  left over, because pruning is off"),
        };
        text.end();
    }
    if status.prunable().next().is_some() {
        text.labelled("", style::HINT, "hint: ", format_args!("{prune_command} deletes what is left over"));
    }
    text
}

/// What the plan would do to one object.
pub(super) fn resource(planned: &PlannedResource, plan: &Plan, namespace: &str, detail: Detail) -> Text {
    let (style, verb) = match planned.action {
        _ if planned.blocked.is_some() => (style::BAD, "! BLOCKED"),
        Action::Create if planned.renamed_from.is_some() => (style::WARNING, "~ update"),
        Action::Create => (style::GOOD, "+ create"),
        Action::Update if planned.destructive => (style::BAD, "± REPLACE"),
        Action::Update => (style::WARNING, "~ update"),
        Action::Delete => (style::BAD, "- DELETE"),
        Action::Unchanged => (style::DIM, "= keep"),
    };
    let mut text = Text::new();
    heading(&mut text, style, verb, planned, namespace);
    let hidden = |field: &FieldChange| folded(planned, field).filter(|_| !detail.full);
    planned.changes.iter().filter(|field| hidden(field).is_none()).for_each(|field| change(&mut text, field));
    if let Some(what) = planned.changes.iter().find_map(hidden) {
        text.add(style::DIM, format_args!("    (--full shows {what})")).end();
    }
    planned.conflicts.iter().for_each(|field| conflict(&mut text, field));
    for note in notes(planned, plan) {
        text.labelled("    ", style::DIM, "note: ", note);
    }
    remarks(&mut text, planned);
    text
}

/// What the field is a part of, if that is too long to be shown unless it is asked for.
fn folded(planned: &PlannedResource, field: &FieldChange) -> Option<&'static str> {
    match (planned.resource.kind.as_str(), planned.action) {
        ("CustomResourceDefinition", Action::Create) => Some("its fields"),
        ("CustomResourceDefinition", _)
            if planned.changes.len() > DEFINITION_LINES && field.path.contains(".schema") =>
        {
            Some("the changes to its schema")
        }
        ("Application", Action::Create) if field.path.starts_with("spec.source.render.convertedFrom.inherited.") => {
            Some("what it inherits")
        }
        _ => None,
    }
}

/// The plan that leads from one render to another, shown as what differs between them.
pub(crate) fn comparison(plan: &Plan, namespace: &str) -> Text {
    let mut text = Text::new();
    for planned in &plan.resources {
        let (style, verb) = match planned.action {
            Action::Create => (style::GOOD, "+ added"),
            Action::Update => (style::WARNING, "~ changed"),
            Action::Delete => (style::REMOVED, "- removed"),
            Action::Unchanged => continue,
        };
        heading(&mut text, style, verb, planned, namespace);
        planned.changes.iter().for_each(|field| change(&mut text, field));
    }
    plan_warnings(&mut text, plan);
    let ksync_api::PlanSummary { create, update, delete, unchanged, .. } = plan.summary;
    text.plain(format_args!("{create} added, {update} changed, {delete} removed, {unchanged} the same.")).end();
    text
}

/// The plan that would repair drift, shown as what happened to the cluster.
pub(crate) fn drift(plan: &Plan, namespace: &str) -> Text {
    let mut text = Text::new();
    for planned in plan.resources.iter().filter(|planned| is_notable(planned)) {
        let (style, verb) = match planned.action {
            Action::Create => (style::BAD, "deleted"),
            Action::Delete => (style::WARNING, "left over"),
            Action::Update | Action::Unchanged => (style::WARNING, "changed"),
        };
        heading(&mut text, style, verb, planned, namespace);
        if planned.action == Action::Update {
            planned.changes.iter().for_each(|field| drifted_field(&mut text, field, &planned.conflicts));
        }
        let unexplained = |conflict: &&FieldConflict| planned.changes.iter().all(|field| field.path != conflict.path);
        for conflict in planned.conflicts.iter().filter(unexplained) {
            text.plain(format_args!("    {}, changed by ", conflict.path)).add(style::STRONG, &conflict.manager).end();
        }
        remarks(&mut text, planned);
    }
    plan_warnings(&mut text, plan);
    text
}

fn heading(text: &mut Text, style: Style, verb: &str, planned: &PlannedResource, namespace: &str) {
    let resource = &planned.resource;
    text.add(style, format_args!("{verb} ")).add(style::STRONG, resource);
    if !resource.namespace.is_empty() && resource.namespace != namespace {
        text.plain(format_args!(" in {}", resource.namespace));
    }
    if !planned.stage.is_empty() {
        text.add(style::DIM, format_args!("  ({})", planned.stage));
    }
    text.end();
}

pub(super) fn change(text: &mut Text, field: &FieldChange) {
    let path = &field.path;
    match (field.before.as_deref(), field.after.as_deref()) {
        (Some(_), Some(_)) if field.redacted => {
            text.plain(format_args!("    ~ {path}: ")).add(style::DIM, "(secret value changes)").end();
        }
        (Some(before), Some(after)) if is_short(before) && is_short(after) => {
            text.plain(format_args!("    ~ {path}: ")).add(style::REMOVED, shown(before));
            text.plain(" → ").add(style::GOOD, shown(after)).end();
        }
        (None, Some(after)) if !after.contains('\n') => {
            text.add(style::GOOD, format_args!("    + {path}: {}", shown(after))).end();
        }
        (Some(before), None) if !before.contains('\n') => {
            text.add(style::REMOVED, format_args!("    - {path}: {}", shown(before))).end();
        }
        (before, after) => {
            let sign = match (before, after) {
                (None, Some(_)) => '+',
                (Some(_), None) => '-',
                _ => '~',
            };
            text.plain(format_args!("    {sign} {path}:")).end();
            lines(text, before.unwrap_or_default(), after.unwrap_or_default());
        }
    }
}

fn drifted_field(text: &mut Text, field: &FieldChange, conflicts: &[FieldConflict]) {
    text.plain("    ").plain(&field.path);
    let managers = conflicts.iter().filter(|conflict| conflict.path == field.path).map(|conflict| &*conflict.manager);
    let managers = managers.collect::<Vec<_>>().join(", ");
    if !managers.is_empty() {
        text.plain(if field.after.is_some() { ", changed by " } else { ", added by " }).add(style::STRONG, managers);
    }
    let (live, git) = (field.before.as_deref(), field.after.as_deref());
    if [live, git].into_iter().flatten().any(|value| value.contains('\n')) {
        text.add(style::DIM, "  (- live, + git)").end();
        lines(text, live.unwrap_or_default(), git.unwrap_or_default());
    } else {
        text.end().plain("      live: ").add(style::REMOVED, live.map_or("(absent)".to_owned(), shown)).end();
        text.plain("      git:  ").add(style::GOOD, git.map_or("(absent)".to_owned(), shown)).end();
    }
}

fn lines(text: &mut Text, before: &str, after: &str) {
    for (index, hunk) in hunks(before, after).iter().enumerate() {
        if index > 0 {
            text.add(style::DIM, "        ⋮").end();
        }
        for line in hunk {
            let (style, sign) = match line.tag {
                ChangeTag::Delete => (style::REMOVED, '-'),
                ChangeTag::Insert => (style::GOOD, '+'),
                ChangeTag::Equal => (style::DIM, ' '),
            };
            text.add(style, format_args!("        {sign} {}", line.text));
            if line.lacks_newline {
                text.add(style::DIM, "  (no newline at the end)");
            }
            text.end();
        }
    }
}

fn is_short(value: &str) -> bool {
    value.len() <= INLINE_WIDTH && !value.contains('\n')
}

fn conflict(text: &mut Text, conflict: &FieldConflict) {
    let style = match conflict.policy {
        ConflictPolicy::Fail => style::BAD,
        ConflictPolicy::Adopt => style::WARNING,
        ConflictPolicy::Yield => style::DIM,
    };
    let consequence = consequence(conflict.policy);
    let FieldConflict { path, manager, .. } = conflict;
    text.labelled("    ", style, "conflict: ", format_args!("{path} belongs to {manager}; {consequence}"));
}

fn remarks(text: &mut Text, planned: &PlannedResource) {
    for warning in &planned.warnings {
        text.labelled("    ", style::WARNING, "warning: ", warning);
    }
    if let Some(blocked) = &planned.blocked {
        text.labelled("    ", style::BAD, &format!("{}: ", blocked.reason), &blocked.message);
    }
    planned.origin.iter().for_each(|origin| super::blame::origin(text, "    ", origin));
}

fn predictions(text: &mut Text, plan: &Plan) {
    if !plan.predictions.is_empty() {
        text.end().add(style::BAD, "Predicted to be broken after this sync:").end().end();
        text.append(&causes::trees(&plan.predictions));
    }
}

fn plan_warnings(text: &mut Text, plan: &Plan) {
    if *text != Text::new() {
        text.end();
    }
    for evidence in &plan.evidence {
        let (style, label) =
            if evidence.sufficient { (style::GOOD, "evidence: ") } else { (style::WARNING, "no evidence: ") };
        text.labelled("", style, label, evidence);
    }
    for input in &plan.moved_inputs {
        text.labelled("", style::STRONG, "input: ", ksync_view::words::moved(input));
    }
    for warning in &plan.warnings {
        text.labelled("", style::WARNING, "warning: ", warning);
    }
    if plan.summary.truncated {
        let warning = "this is too large to show in full; the counts and the digest cover the whole plan";
        text.labelled("", style::WARNING, "warning: ", warning);
    }
}

#[cfg(test)]
mod tests {
    use ksync_api::{Failure, PlanSummary, ResourceRef};

    use super::*;

    fn planned(action: Action, name: &str) -> PlannedResource {
        let resource = ResourceRef { kind: "Job".into(), name: name.into(), ..Default::default() };
        PlannedResource { resource, action, ..Default::default() }
    }

    fn field(before: Option<&str>, after: Option<&str>) -> String {
        let (before, after) = (before.map(Into::into), after.map(Into::into));
        let mut text = Text::new();
        change(&mut text, &FieldChange { path: "a.b".into(), before, after, ..FieldChange::default() });
        text.to_plain()
    }

    #[test]
    fn a_short_value_takes_one_line() {
        assert_eq!(field(Some("1"), Some("")), "    ~ a.b: 1 → \"\"\n");
        assert_eq!(field(None, Some("x")), "    + a.b: x\n");
        assert_eq!(field(Some("x "), None), "    - a.b: \"x \"\n");
    }

    #[test]
    fn a_text_shows_only_the_lines_around_a_change() {
        let shown = field(Some("1\n2\n3\n4\n5\n"), Some("1\n2\n3\n4\nfive\n"));
        assert_eq!(shown, "    ~ a.b:\n          3\n          4\n        - 5\n        + five\n");
    }

    #[test]
    fn a_changed_line_end_is_visible() {
        assert!(field(Some("a\n"), Some("a")).contains("+ a  (no newline at the end)"));
        assert!(field(Some("a\n"), Some("a\r\n")).contains(r"+ a\r"));
    }

    #[test]
    fn a_new_definition_takes_two_lines_unless_all_are_asked_for() {
        let mut definition = planned(Action::Create, "widgets");
        definition.resource.kind = "CustomResourceDefinition".into();
        definition.changes = vec![FieldChange { after: Some("x".into()), ..FieldChange::default() }; 100];
        let lines = |full| resource(&definition, &Plan::default(), "", Detail { full }).to_plain().lines().count();
        assert_eq!((lines(false), lines(true)), (2, 101));
    }

    #[test]
    fn what_destroys_or_blocks_stands_out_without_colour() {
        let resources = vec![
            planned(Action::Unchanged, "quiet"),
            PlannedResource { destructive: true, ..planned(Action::Update, "new") },
            PlannedResource { destructive: true, ..planned(Action::Delete, "old") },
            PlannedResource { blocked: Some(Failure::new("Forbidden", "no")), ..planned(Action::Create, "denied") },
        ];
        let summary = PlanSummary { create: 1, update: 1, delete: 1, unchanged: 1, ..PlanSummary::default() };
        let expected = "\
± REPLACE Job/new
- DELETE Job/old
! BLOCKED Job/denied
    Forbidden: no

Plan: 1 to create, 1 to update, 1 to delete, 1 unchanged. Destroys 2.
";
        assert_eq!(diff(&Plan { resources, summary, ..Plan::default() }, "", Detail::default()).to_plain(), expected);
    }
}
