//! HealthCheck resources: CEL rules that override the verdict on a kind.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr};
use ksync_api::{HealthCheck, HealthRule, HealthState, RuleState};
use ksync_manifest::Object;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Verdict, cost};
use crate::reason;

const DEEPEST_SYNTAX: u16 = 32;
/// The parser recurses with large frames, for which a worker thread's stack is too small.
const PARSER_STACK: usize = 64 << 20;
const MAX_CACHED: usize = 1024;

type Parsed = Result<Arc<IdedExpr>, String>;

static LANGUAGE: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

pub(crate) struct Checks<'a>(Vec<Rule<'a>>);

struct Rule<'a> {
    check: &'a HealthCheck,
    number: usize,
    source: &'a HealthRule,
}

impl<'a> Checks<'a> {
    pub(crate) fn new(checks: &'a [HealthCheck]) -> Self {
        let mut checks: Vec<&HealthCheck> = checks.iter().collect();
        checks.sort_by_key(|check| &check.metadata.name);
        let rules = checks.into_iter().flat_map(|check| {
            let numbered = check.spec.rules.iter().zip(1..);
            numbered.map(move |(source, number)| Rule { check, number, source })
        });
        Self(rules.collect())
    }

    /// The verdict of the first rule that is true or that errors.
    pub(crate) fn judge(&self, object: &Object) -> Option<Verdict> {
        let applies = |rule: &&Rule<'_>| object.is(&rule.check.spec.group, &rule.check.spec.kind);
        let mut rules = self.0.iter().filter(applies).peekable();
        if rules.peek().is_none() || object.is_being_deleted() {
            return None;
        }
        let mut context = Context::with_env(LANGUAGE.clone());
        context.add_variable_from_value("object", to_cel(object.value()));
        rules.find_map(|rule| match rule.holds(object, &context) {
            Ok(holds) => holds.then(|| rule.verdict(object)),
            Err(why) => Some(Verdict::progressing(reason::HEALTH_CHECK_ERROR, format!("{} {why}", rule.name()))),
        })
    }
}

impl Rule<'_> {
    fn name(&self) -> String {
        format!("rule {} of HealthCheck/{}", self.number, self.check.metadata.name.as_deref().unwrap_or_default())
    }

    fn holds(&self, object: &Object, context: &Context<'_, '_>) -> Result<bool, String> {
        let expression = &parsed(&self.source.expression)?;
        if !cost::is_affordable(expression, object.value()) {
            return Err("would cost too much: nest fewer loops and operators, or loop over less".to_owned());
        }
        match context.resolve(expression) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("gives something other than true or false".to_owned()),
            Err(error) => Err(format!("cannot be evaluated: {}", without_values(&error))),
        }
    }

    fn verdict(&self, object: &Object) -> Verdict {
        let state = match self.source.state {
            RuleState::Healthy => HealthState::Healthy,
            RuleState::Progressing => HealthState::Progressing,
            RuleState::Degraded => HealthState::Degraded,
        };
        let message = match &*self.source.message {
            "" => format!("{} is true", self.name()),
            message => format!("{message} ({})", self.name()),
        };
        // Whether a hook has ended is a fact, whatever its health is taken to be.
        let Verdict { terminal, finished, .. } = super::judge(object);
        let terminal = terminal && state == HealthState::Degraded;
        Verdict { terminal, finished, ..Verdict::new(state, reason::HEALTH_CHECK, message) }
    }
}

/// Parsing takes milliseconds, and the same few rules are asked for at every reconcile.
fn parsed(source: &str) -> Parsed {
    static KNOWN: LazyLock<Mutex<HashMap<String, Parsed>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock();
    if let Some(parsed) = known.get(source) {
        return parsed.clone();
    }
    let parsed = std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, || parse(source));
        let parser = parser.map_err(|error| format!("cannot be parsed for now: {error}"))?;
        Ok::<_, String>(parser.join().unwrap_or_else(|_| Err("is not valid CEL".to_owned())))
    })?;
    if known.len() >= MAX_CACHED {
        known.clear();
    }
    known.insert(source.to_owned(), parsed.clone());
    parsed
}

fn parse(source: &str) -> Parsed {
    let parser = LANGUAGE.parser().max_recursion_depth(DEEPEST_SYNTAX).enable_optional_syntax(true);
    parser.parse(source).map(Arc::new).map_err(|errors| match errors.errors.first() {
        Some(error) => format!("is not valid CEL: line {}, column {}: {}", error.pos.0, error.pos.1, error.msg),
        None => "is not valid CEL".to_owned(),
    })
}

/// Most errors print their operands, which may be a Secret's values.
fn without_values(error: &ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => format!("no such key: {key}"),
        ExecutionError::UndeclaredReference(name) => format!("{name} is not defined"),
        ExecutionError::NoSuchOverload(overload) => overload.to_string(),
        ExecutionError::IndexOutOfBounds(_) => "an index is out of bounds".to_owned(),
        ExecutionError::FunctionError { function, .. } => format!("{function}() failed"),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".to_owned(),
        _ => "an operator does not apply to its operands".to_owned(),
    }
}

/// Through serde, whole numbers would become unsigned, and `replicas - 1` an error.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => cel::Value::Bool(*truth),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or_default()), cel::Value::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(entries) => {
            entries.iter().map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use ksync_api::HealthCheckSpec;
    use serde_json::json;

    use super::*;

    fn judge(expressions: &[&str]) -> Option<Verdict> {
        let rule = |expression: &&str| HealthRule {
            expression: (*expression).to_owned(),
            state: RuleState::Degraded,
            message: String::new(),
        };
        let rules = expressions.iter().map(rule).collect();
        let check = HealthCheck::new("widgets", HealthCheckSpec { group: "a.io".into(), kind: "Widget".into(), rules });
        let many: Vec<Value> = (0..1000).map(|number| json!({"id": number})).collect();
        let status = json!({"replicas": 2, "token": "hunter2", "many": many, "conditions": [{"type": "Up"}]});
        Checks::new(&[check]).judge(&Object::new(json!({"apiVersion": "a.io/v1", "kind": "Widget", "status": status})))
    }

    fn error_of(expression: &str) -> String {
        let verdict = judge(&[expression]).unwrap();
        assert_eq!((verdict.state, &*verdict.reason), (HealthState::Progressing, reason::HEALTH_CHECK_ERROR));
        verdict.message
    }

    #[test]
    fn the_first_true_rule_decides_and_none_leaves_the_usual_verdict() {
        let verdict = judge(&["false", "object.status.replicas - 3 == -1", "object.nothing"]).unwrap();
        assert_eq!(
            (verdict.state, &*verdict.message),
            (HealthState::Degraded, "rule 2 of HealthCheck/widgets is true")
        );
        assert_eq!(judge(&["has(object.spec)"]), None);
    }

    #[test]
    fn ordinary_rules_are_affordable() {
        for expression in [
            "object.status.many.exists(item, item.id == 999)",
            "object.status.conditions.filter(c, c.type.matches('^U')).all(c, object.status.many.exists(m, m.id > 1))",
            "object.?status.?phase.orValue('') == ''",
        ] {
            assert_eq!(judge(&[expression]).unwrap().state, HealthState::Degraded, "{expression}");
        }
    }

    #[test]
    fn a_rule_that_errors_says_why_without_the_objects_values() {
        assert!(error_of("object.status.phase == 'Up'").contains("no such key: phase"));
        assert!(error_of("object.status ==").contains("not valid CEL"));
        assert!(error_of("object.status.token").contains("other than true or false"));
        for expression in ["object.status.token > 1", "object.status.token - 1 == 0", "int(object.status.token) == 1"] {
            assert!(!error_of(expression).contains("hunter2"), "{expression}");
        }
    }

    #[test]
    fn a_rule_that_would_take_too_much_time_memory_or_stack_is_refused() {
        let cubic = "object.status.many.all(a, object.status.many.all(b, object.status.many.all(c, true)))";
        let doubling = format!("['aaaaaaaa']{}.size() == 1", ".map(x, x+x+x+x+x+x+x+x)".repeat(10));
        let nested = format!("{}true{}", "(".repeat(1000), ")".repeat(1000));
        let chained = format!("1{} == 0", "+1".repeat(1000));
        let listed = format!("{}1{} == 0", "[".repeat(1000), "]".repeat(1000));
        for expression in [cubic, &doubling, &nested, &chained, &listed] {
            let message = error_of(expression);
            assert!(message.contains("cost too much") || message.contains("not valid CEL"), "{message}");
        }
    }
}
