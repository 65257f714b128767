//! An upper bound on the work of a CEL expression, found before it runs: the interpreter has no limit of its own.

use cel::IdedExpr;
use cel::common::ast::{ComprehensionExpr, EntryExpr, Expr, LiteralValue};
use serde_json::Value;

/// In bytes touched.
const BUDGET: u64 = 20_000_000;
/// What one step of the interpreter costs, and compiling one regular expression, in the same unit.
const STEP: u64 = 50;
const REGEX: u64 = 50_000;
/// The interpreter recurses.
const DEEPEST: usize = 24;

#[derive(Clone, Copy, Default)]
struct Bound<'a> {
    work: u64,
    /// The size of the result.
    bytes: u64,
    /// The length of the longest list or map in it.
    items: u64,
    /// The result itself, where it is a part of the object.
    known: Option<&'a Value>,
}

pub(super) fn is_affordable(expression: &IdedExpr, object: &Value) -> bool {
    bound(expression, &[("object", Bound::of(object))], 0).work <= BUDGET
}

impl<'a> Bound<'a> {
    fn of(value: &'a Value) -> Self {
        let parts: Vec<(usize, &Value)> = match value {
            Value::Array(items) => items.iter().map(|item| (0, item)).collect(),
            Value::Object(entries) => entries.iter().map(|(key, value)| (key.len(), value)).collect(),
            _ => Vec::new(),
        };
        let own = value.as_str().map_or(0, str::len) as u64 + 8;
        let mut whole = Self { work: 0, bytes: own, items: parts.len() as u64, known: Some(value) };
        for (key, part) in parts.into_iter().map(|(key, part)| (key as u64, Self::of(part))) {
            whole.bytes += key + part.bytes;
            whole.items = whole.items.max(part.items);
        }
        whole
    }

    /// A result made from all of `parts`.
    fn joining(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self { work: STEP, bytes: 8, ..Self::default() }, |sum, part| Self {
            work: sum.work.saturating_add(part.work).saturating_add(part.bytes),
            bytes: sum.bytes.saturating_add(part.bytes),
            items: sum.items.saturating_add(part.items.max(1)),
            known: None,
        })
    }
}

fn bound<'a>(expression: &IdedExpr, scope: &[(&str, Bound<'a>)], depth: usize) -> Bound<'a> {
    if depth > DEEPEST {
        return Bound { work: u64::MAX, ..Bound::default() };
    }
    let inner = |expression: &IdedExpr| bound(expression, scope, depth + 1);
    match &expression.expr {
        Expr::Ident(name) => scope.iter().rfind(|(own, _)| own == name).map(|(_, bound)| *bound).unwrap_or_default(),
        Expr::Literal(LiteralValue::String(text)) => Bound { bytes: text.inner().len() as u64, ..Bound::default() },
        Expr::Literal(LiteralValue::Bytes(bytes)) => Bound { bytes: bytes.inner().len() as u64, ..Bound::default() },
        Expr::Literal(_) | Expr::Unspecified => Bound::default(),
        Expr::Select(select) => {
            let whole = inner(&select.operand);
            let part = whole.known.map_or(whole, |value| Bound::of(&value[&select.field]));
            Bound { work: whole.work.saturating_add(STEP), ..if select.test { Bound::default() } else { part } }
        }
        Expr::Call(call) => {
            let joined = Bound::joining(call.target.as_deref().into_iter().chain(&call.args).map(inner));
            Bound { work: joined.work.saturating_add(if call.func_name == "matches" { REGEX } else { 0 }), ..joined }
        }
        Expr::List(list) => Bound::joining(list.elements.iter().map(inner)),
        Expr::Map(cel::common::ast::MapExpr { entries })
        | Expr::Struct(cel::common::ast::StructExpr { entries, .. }) => {
            Bound::joining(entries.iter().map(|entry| match &entry.expr {
                EntryExpr::StructField(field) => inner(&field.value),
                EntryExpr::MapEntry(entry) => Bound::joining([inner(&entry.key), inner(&entry.value)]),
            }))
        }
        Expr::Comprehension(each) => comprehension(each, scope, depth + 1),
    }
}

fn comprehension<'a>(each: &ComprehensionExpr, scope: &[(&str, Bound<'a>)], depth: usize) -> Bound<'a> {
    let range = bound(&each.iter_range, scope, depth);
    let (turns, item) = match range.known {
        Some(Value::Array(items)) => {
            let largest = |most: Bound<'a>, item: Bound<'a>| Bound {
                bytes: most.bytes.max(item.bytes),
                items: most.items.max(item.items),
                ..most
            };
            (items.len() as u64, items.iter().map(Bound::of).fold(Bound::default(), largest))
        }
        _ => (range.items, Bound { work: 0, known: None, ..range }),
    };
    let scope = [scope, &[(&each.iter_var, item), (&each.accu_var, Bound::default())]].concat();
    let turn = Bound::joining([item, bound(&each.loop_cond, &scope, depth), bound(&each.loop_step, &scope, depth)]);
    let work = range.work.saturating_add(turns.saturating_mul(turn.work));
    match each.accu_init.expr {
        Expr::List(_) => {
            Bound { work, bytes: turns.saturating_mul(turn.bytes), items: turns.max(turn.items), known: None }
        }
        _ => Bound { work, ..Bound::default() },
    }
}
