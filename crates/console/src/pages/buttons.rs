//! The forms that act on an Application. One that cannot be used says why.

use ksync_api::Revision;
use ksync_client::{name_of, retry, rollback};
use maud::{Markup, html};

use super::application::App;
use super::parts::prose;
use crate::sources::Rights;

const FREEZE_LENGTHS: [(&str, &str); 5] =
    [("1", "1 hour"), ("2", "2 hours"), ("8", "8 hours"), ("24", "1 day"), ("72", "3 days")];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Approver,
    Editor,
    Freezer,
}

/// Why the user cannot do it. `rights` is `None` if the console does not act at all.
fn obstacle(rights: Option<Rights>, need: Need) -> Option<&'static str> {
    let Some(rights) = rights else { return Some("start the console with `--allow-actions`") };
    let (has_it, why) = match need {
        Need::Approver => (rights.approves, "you need `patch` on Revisions, as in the role `kuvryn-sync-approver`"),
        Need::Editor => (rights.edits, "you need `patch` on the Application, as in the role `kuvryn-sync-editor`"),
        Need::Freezer => (rights.freezes, "you need `create` on SyncWindows, as in the role `kuvryn-sync-freezer`"),
    };
    (!has_it).then_some(why)
}

fn form(
    app: &App<'_>,
    (action, title): (&str, &str),
    why_not: Option<&str>,
    fields: &[(&str, &str)],
    inputs: Markup,
) -> Markup {
    // Buttons come and go in the bar, and an update must not turn the focused one into its neighbour.
    let id = fields.is_empty().then(|| format!("do-{action}"));
    html! {
        form.inline id=[id] method="post" action=(app.name.home()) {
            @for (name, value) in [("form", app.form_token), ("action", action)].iter().chain(fields) { input type="hidden" name=(name) value=(value); }
            (inputs)
            button.primary[["approve", "rollback"].contains(&action)] disabled[why_not.is_some()] title=[why_not.map(|why| why.replace('`', ""))] { (title) }
        }
    }
}

/// A button of an approver's, with its reason beside it.
pub(super) fn approver_button(
    app: &App<'_>,
    button: (&str, &str),
    refusal: Option<String>,
    fields: &[(&str, &str)],
) -> Markup {
    let why_not = obstacle(app.rights, Need::Approver).map(str::to_owned).or(refusal);
    html! {
        (form(app, button, why_not.as_deref(), fields, html! {}))
        @if let Some(why) = &why_not { small.why { "Not possible: " (prose(why)) "." } }
    }
}

/// Nothing unless the history allows it.
pub(super) fn restore(app: &App<'_>, revision: &Revision) -> Markup {
    let is_possible = app
        .history
        .is_some_and(|history| rollback::decide(&app.state.application, history, Some(name_of(revision))).is_ok());
    let button = || {
        form(
            app,
            ("preview", "Roll back to this…"),
            obstacle(app.rights, Need::Approver),
            &[("revision", name_of(revision))],
            html! {},
        )
    };
    html! { @if is_possible { (button()) } }
}

/// Those for the Application as a whole.
pub(super) fn bar(app: &App<'_>) -> Markup {
    let (application, status) = (&app.state.application, &app.state.status);
    let may_roll_back = app.history.is_some_and(|history| rollback::decide(application, history, None).is_ok());
    let refresher = if app.rights.is_some_and(|rights| rights.edits) { Need::Editor } else { Need::Approver };
    let all = [
        Some((("refresh", "Refresh"), refresher)),
        retry::decide(app.state).is_ok().then_some((("retry", "Retry"), Need::Approver)),
        may_roll_back.then_some((("preview", "Roll back…"), Need::Approver)),
        Some((if application.spec.suspend { ("resume", "Resume") } else { ("suspend", "Suspend") }, Need::Editor)),
        (!status.frozen_by.is_empty()).then_some((("unfreeze", "Unfreeze"), Need::Freezer)),
    ];
    let (freeze, mut reasons) = ((("freeze", "Freeze"), Need::Freezer), Vec::<(&str, Vec<&str>)>::new());
    for ((_, title), need) in all.iter().flatten().chain([&freeze]) {
        let Some(why) = obstacle(app.rights, *need) else { continue };
        match reasons.iter_mut().find(|(own, _)| *own == why) {
            Some((_, titles)) => titles.push(title.trim_end_matches('…')),
            None => reasons.push((why, vec![title.trim_end_matches('…')])),
        }
    }
    let inputs = html! {
        select name="hours" aria-label="For how long" { @for (hours, title) in FREEZE_LENGTHS { option value=(hours) { (title) } } }
        input name="reason" required maxlength="200" aria-label="Reason" placeholder="Reason";
    };
    html! {
        div id="actions" {
            @for (button, need) in all.into_iter().flatten() { (form(app, button, obstacle(app.rights, need), &[], html! {})) }
            @match obstacle(app.rights, Need::Freezer) {
                None => details { summary.button { "Freeze…" } (form(app, freeze.0, None, &[], inputs)) },
                why_not => (form(app, freeze.0, why_not, &[], html! {})),
            }
            @for (why, titles) in reasons { small.why { (titles.join(", ")) ": " (prose(why)) "." } }
        }
    }
}
