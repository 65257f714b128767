//! The SyncWindow kind, and how an Application's status names one.

use std::collections::BTreeMap;
use std::fmt;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Duration, Time, is_default};

/// When the window is open, and for which Applications.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "SyncWindow", namespaced, category = "ksync")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "Denies or allows syncing, self-healing and pruning at certain times.")]
#[kube(printcolumn(name = "Kind", type_ = "string", json_path = ".spec.kind"))]
#[kube(printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"))]
#[kube(printcolumn(name = "Until", type_ = "string", json_path = ".spec.until"))]
#[kube(printcolumn(name = "Owner", type_ = "string", json_path = ".spec.owner"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".spec.reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.schedule) || has(self.until)", "fieldPath": ".schedule", "message": "set schedule and duration, or until"},
    {"rule": "has(self.schedule) == has(self.duration)", "fieldPath": ".duration", "message": "set schedule and duration together"},
    {"rule": "!has(self.from) || !has(self.until) || self.from <= self.until", "fieldPath": ".until", "message": "must not be before from"},
]))]
pub struct SyncWindowSpec {
    /// With deny, nothing is synced while the window is open. With allow, nothing is synced unless it is open, or
    /// another allow window of this namespace is.
    pub kind: WindowKind,
    /// When the window opens, as the five fields of cron: minute, hour, day of the month, month and day of the week.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "cron")]
    pub schedule: Option<String>,
    /// How long it stays open each time. This is elapsed time, whatever daylight saving does to the clock.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration: Option<Duration>,
    /// The time zone of the schedule, such as Europe/Berlin. Default: UTC.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "time_zone")]
    pub time_zone: Option<String>,
    /// The window is closed before this time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<Time>,
    /// The window is closed from this time on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<Time>,
    /// Why the window exists. The status of each frozen Application shows it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub reason: String,
    /// Selects Applications by their labels. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: LabelSelector,
    /// Narrows the selection to the Applications with these names.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256), inner(length(max = 63)))]
    pub applications: Vec<String>,
    /// Selects the namespaces of the Applications by their labels; {} selects all. It counts only in the controller's
    /// namespace. Default: the window's own namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace_selector: Option<LabelSelector>,
    /// The own user name of whoever has made the window; the API server refuses any other. Written by `ksync freeze`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: String,
    /// The own user name of whoever has ended it early; the API server refuses any other. Written by `ksync unfreeze`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lifted_by: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WindowKind {
    #[default]
    Deny,
    Allow,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must all be present, with these values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_expressions: Vec<LabelRequirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LabelRequirement {
    /// The label.
    pub key: String,
    /// How it is tested.
    pub operator: LabelOperator,
    /// The values, for In and NotIn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |LabelRequirement { key, operator, values }: &LabelRequirement| {
            let is_listed = labels.get(key).is_some_and(|value| values.contains(value));
            match operator {
                LabelOperator::In => is_listed,
                LabelOperator::NotIn => !is_listed,
                LabelOperator::Exists => labels.contains_key(key),
                LabelOperator::DoesNotExist => !labels.contains_key(key),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}

impl SyncWindowSpec {
    /// Whether it denies syncs once, as those of `ksync freeze` do.
    pub fn is_one_off_freeze(&self) -> bool {
        self.kind == WindowKind::Deny && self.schedule.is_none()
    }
}

fn cron(_: &mut SchemaGenerator) -> Schema {
    const FIELDS: [(&str, &str); 5] = [
        ("minute (0-59)", "[0-5]?[0-9]"),
        ("hour (0-23)", "[01]?[0-9]|2[0-3]"),
        ("day of the month (1-31)", "0?[1-9]|[12][0-9]|3[01]"),
        ("month (1-12 or JAN-DEC)", "0?[1-9]|1[0-2]|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC"),
        ("day of the week (0-7 or SUN-SAT)", "[0-7]|SUN|MON|TUE|WED|THU|FRI|SAT"),
    ];
    const FIVE_FIELDS: &str = "self.matches('^ *[^ ]+( +[^ ]+){4} *$')";
    let each = FIELDS.iter().enumerate().map(|(index, (name, value))| {
        let item = format!("([*]|({value})(-({value}))?)(/[1-9][0-9]?)?");
        let rule = format!("!{FIVE_FIELDS} || self.matches('(?i)^ *([^ ]+ +){{{index}}}{item}(,{item})*( |$)')");
        serde_json::json!({"rule": rule, "message": format!("the {name} is not valid")})
    });
    let count = serde_json::json!({"rule": FIVE_FIELDS, "message": "must have five fields, as in '0 18 * * FRI'"});
    let rules: Vec<_> = [count].into_iter().chain(each).collect();
    json_schema!({"type": "string", "maxLength": 128, "x-kubernetes-validations": rules})
}

fn time_zone(_: &mut SchemaGenerator) -> Schema {
    // The conversion fails for a zone that the API server does not know.
    let rule = "self.matches('^[A-Z]') && self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0";
    let rules = [serde_json::json!({"rule": rule, "message": "must be a time zone such as Europe/Berlin"})];
    json_schema!({"type": "string", "maxLength": 64, "x-kubernetes-validations": rules})
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Freeze {
    /// The SyncWindow's namespace.
    pub namespace: String,
    /// The SyncWindow's name.
    pub name: String,
    /// With deny, the window is open. With allow, it is closed.
    pub kind: WindowKind,
    /// Who has made the window.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: String,
    /// Why the window exists, or why ksync cannot read it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// When it stops freezing the Application. Absent if that is not in sight.
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<Time>,
}

/// `by alice until TIME: REASON (SyncWindow shop/sale)`
impl fmt::Display for Freeze {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespace, name, kind, owner, reason, until } = self;
        if !owner.is_empty() {
            write!(formatter, "by {owner} ")?;
        }
        match until {
            Some(until) => write!(formatter, "until {}", until.0)?,
            None => formatter.write_str("until further notice")?,
        }
        if !reason.is_empty() {
            write!(formatter, ": {reason}")?;
        }
        let outside = if *kind == WindowKind::Allow { "outside " } else { "" };
        write!(formatter, " ({outside}SyncWindow {namespace}/{name})")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FreezeOverride {
    /// The namespace of the SyncWindows.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: String,
    /// Their names.
    pub windows: Vec<String>,
}

impl Freeze {
    pub fn is_overridden_by(&self, overrides: &[FreezeOverride]) -> bool {
        overrides.iter().any(|one| one.namespace == self.namespace && one.windows.contains(&self.name))
    }
}
