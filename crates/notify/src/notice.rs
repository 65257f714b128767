//! One thing to tell a sink, in plain text.

use ksync_api::{Cause, GitOrigin, NotificationEvent, short_pin};
use ksync_plan::{abridged, cut};
use ksync_rollout::Message;

/// More would push the rest of a channel out of sight.
const MOST_CAUSES: usize = 3;
const LONGEST_LINE: usize = 1000;

#[derive(Clone, Debug)]
pub struct Notice {
    /// For an incident, its first.
    pub message: Message,
    /// The incident's, or empty.
    pub key: String,
    pub applications: Vec<String>,
    pub is_resolved: bool,
    /// Whether all of them have been Healthy since. They may as well be deleted, or have another fault.
    pub has_recovered: bool,
}

impl Notice {
    pub(crate) fn of(message: &Message) -> Self {
        let applications = vec![message.application.clone()];
        Self { message: message.clone(), key: String::new(), applications, is_resolved: false, has_recovered: false }
    }

    pub(crate) fn link(&self, console: &str) -> String {
        let Message { namespace, application, event, .. } = &self.message;
        match event {
            _ if self.applications.len() > 1 => format!("{console}?namespace={namespace}"),
            NotificationEvent::AwaitingApproval | NotificationEvent::Drifted => {
                format!("{console}apps/{namespace}/{application}/plan")
            }
            _ => format!("{console}apps/{namespace}/{application}"),
        }
    }

    /// It has only names in it.
    pub(crate) fn title(&self) -> String {
        let (one, several) = match self.message.event {
            _ if self.has_recovered => ("has recovered", "have recovered"),
            _ if self.is_resolved => ("no longer reports this fault", "no longer report this fault"),
            NotificationEvent::AwaitingApproval => ("awaits approval", "await approval"),
            NotificationEvent::Healthy => ("is Healthy", "are Healthy"),
            NotificationEvent::Failed => ("has failed", "have failed"),
            NotificationEvent::RolledBack => ("was rolled back", "were rolled back"),
            NotificationEvent::Degraded => ("is Degraded", "are Degraded"),
            NotificationEvent::Drifted => ("has drifted", "have drifted"),
        };
        let namespace = &self.message.namespace;
        match &self.applications[..] {
            [name] => format!("{namespace}/{name} {one}"),
            all => format!("{} Applications in {namespace} {several}", all.len()),
        }
    }

    /// The reason, and the object at the root if there is one.
    pub(crate) fn root(&self) -> (&str, String) {
        let (reason, root) = self.message.root();
        (reason, root.map(|root| root.to_string()).unwrap_or_default())
    }

    /// Each has lines without control characters.
    pub(crate) fn paragraphs(&self) -> Vec<String> {
        let message = &self.message;
        let members =
            (self.applications.len() > 1).then(|| format!("Applications: {}", abridged(self.applications.clone())));
        if self.is_resolved {
            let (reason, root) = self.root();
            return vec![paragraph(members.into_iter().chain([format!("Resolved: {reason} {root}")]))];
        }
        let commit = message.commit.as_ref().map(|commit| format!("At {} {}", short_pin(commit), message.subject));
        // The headline of a Degraded Application is its first cause.
        let is_repeated = message.event == NotificationEvent::Degraded && !message.causes.is_empty();
        let headline = Some(message.message.clone()).filter(|_| !is_repeated);
        let predictions = message.plan.as_ref().map_or(&[][..], |plan| &plan.predictions);
        let warnings = message.plan.iter().flat_map(|plan| &plan.warnings).map(|warning| format!("Warning: {warning}"));
        let all = std::iter::once(paragraph([members, headline, commit].into_iter().flatten()))
            .chain(describe("Cause", &message.causes))
            .chain(describe("Predicted for this plan", predictions))
            .chain([paragraph(warnings)]);
        all.filter(|text| !text.is_empty()).collect()
    }

    /// With the command that approves.
    pub(crate) fn text(&self) -> String {
        Vec::from_iter(self.paragraphs().into_iter().chain(self.message.approve_command.clone())).join("\n\n")
    }
}

pub(crate) fn describe(label: &str, causes: &[Cause]) -> Vec<String> {
    let lines = |cause: &Cause| {
        let named = |name, text: &str| (!text.is_empty()).then(|| format!("{name}: {text}"));
        let head = [format!("{label}: {} ({})", cause.reason, cause.summary), cause.message.clone()];
        let origin = cause.origin.as_ref().map(place).unwrap_or_default();
        let rest = [named("Field", &cause.describe_field()), named("In git", &origin), named("Hint", &cause.hint)];
        paragraph(head.into_iter().chain(rest.into_iter().flatten()))
    };
    let more = causes.len().saturating_sub(MOST_CAUSES);
    causes.iter().take(MOST_CAUSES).map(lines).chain((more > 0).then(|| format!("And {more} more."))).collect()
}

fn place(origin: &GitOrigin) -> String {
    let commit = origin.commit.as_ref().map(|commit| format!(", since {}", short_pin(commit))).unwrap_or_default();
    let by = if origin.author.is_empty() { "" } else { " by " };
    format!("{origin}{commit}{by}{}", origin.author)
}

fn paragraph(lines: impl Iterator<Item = String>) -> String {
    let lines = lines.map(|line| cut(line.replace(char::is_control, " ").trim(), LONGEST_LINE));
    Vec::from_iter(lines.filter(|line| !line.is_empty())).join("\n")
}
