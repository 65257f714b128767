//! Turns the parser's events into values, within limits.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::{Map, Value};

use super::scalar::Scalar;
use super::{Document, Layout, ReadError};

/// The API server sends each object back, and serde_json reads at most 128 levels.
const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 3_000_000;
/// Anchors and aliases may copy this many bytes, plus a multiple of the file's size.
const COPY_ALLOWANCE: usize = 8 << 20;
const COPY_FACTOR: usize = 4;
/// The bytes that a value takes in addition to its text.
const VALUE_OVERHEAD: usize = 32;

#[derive(Clone)]
struct Node {
    value: Value,
    layout: Layout,
    size: usize,
    height: usize,
}

impl Node {
    fn new(value: Value, line: usize) -> Self {
        let size = VALUE_OVERHEAD + value.as_str().map_or(0, str::len);
        Self { value, layout: Layout { line, parts: Vec::new() }, size, height: 0 }
    }

    /// Records the size and layout of `part`, and returns its value for the caller to insert.
    fn add_child(&mut self, key: &str, part: Self) -> Value {
        self.size += key.len() + part.size;
        self.height = self.height.max(part.height + 1);
        self.layout.parts.push((key.into(), part.layout));
        part.value
    }
}

pub(super) struct Builder<'a> {
    path: &'a str,
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// Entries outside this path of keys are dropped.
    only: &'a [&'a str],
    anchors: HashMap<usize, Node>,
    lines_before: usize,
    line: usize,
    values: usize,
    copy_budget: usize,
}

impl<'a> Builder<'a> {
    pub(super) fn new(path: &'a str, text: &'a str, only: &'a [&'a str]) -> Self {
        let options = granit_parser::options! { emit_comments: false };
        Self {
            path,
            text,
            parser: Parser::new_from_str_with_options(text, options),
            only,
            anchors: HashMap::new(),
            lines_before: 0,
            line: 1,
            values: 0,
            copy_budget: COPY_ALLOWANCE + COPY_FACTOR * text.len(),
        }
    }

    pub(super) fn starting_at(self, line: usize) -> Self {
        Self { lines_before: line - 1, ..self }
    }

    pub(super) fn documents(mut self) -> Result<Vec<Document>, ReadError> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                Event::StreamEnd { .. } => return Ok(documents),
                event if event.is_node() => {
                    let Node { value, layout, .. } = self.node(event, 0)?;
                    self.anchors.clear();
                    if !value.is_null() {
                        documents.push(Document { value, line: layout.line, layout });
                    }
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, ReadError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                Err(self.error(format!("invalid YAML: {}. {}", error.info(), self.advice())))
            }
            None => Err(self.error("the file ends in the middle of a value. Complete it")),
        }
    }

    fn advice(&self) -> &'static str {
        let line = self.text.lines().nth(self.line.saturating_sub(1)).unwrap_or_default();
        if self.text.lines().any(|line| line.starts_with("<<<<<<< ")) {
            "Resolve the merge conflict in this file"
        } else if line.trim_start_matches(' ').starts_with('\t') {
            "Indent with spaces, not tabs"
        } else if line.starts_with("```") {
            "Remove the Markdown fence"
        } else if self.text.lines().take(self.line).any(|line| line.contains(":\u{a0}") || line.starts_with('\u{a0}')) {
            "Replace the no-break spaces, which look like spaces, up to this line"
        } else if self.text.lines().take(self.line).any(|line| line.trim_start().starts_with("//")) {
            "Remove the // comments up to this line"
        } else if line.contains("{{") {
            "Templates work only in a Helm chart; elsewhere, put the value in quotes"
        } else {
            "Check the indentation, quotes and brackets here and just above"
        }
    }

    fn error(&self, message: impl std::fmt::Display) -> ReadError {
        ReadError::new(self.path, self.lines_before + self.line, message)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node, ReadError> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(self.error(format!("the file has more than {MAX_VALUES} values. Split it")));
        }
        self.check_depth(depth)?;
        let line = self.lines_before + self.line;
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                let scalar = Scalar::resolve(&value, matches!(style, ScalarStyle::Plain { .. }), tag.as_deref());
                Node::new(scalar.and_then(Scalar::into_value).map_err(|message| self.error(message))?, line)
            }
            Event::SequenceStart { .. } => self.list(line, depth)?,
            Event::MappingStart { .. } => self.map(line, depth)?,
            Event::Alias { anchor_id, .. } => {
                let Some(mut node) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(self.error("an alias is inside its own anchor. Write the value out"));
                };
                self.count_copy(&node)?;
                self.check_depth(depth + node.height)?;
                node.layout.line = line;
                node
            }
            _ => return Err(self.error("invalid YAML: a value is missing. Add one")),
        };
        if let Some(anchor) = anchor {
            self.count_copy(&node)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn check_depth(&self, depth: usize) -> Result<(), ReadError> {
        if depth > MAX_DEPTH {
            return Err(self.error(format!("values are nested more than {MAX_DEPTH} levels deep. Flatten them")));
        }
        Ok(())
    }

    fn count_copy(&mut self, node: &Node) -> Result<(), ReadError> {
        let left = self.copy_budget.checked_sub(node.size);
        self.copy_budget =
            left.ok_or_else(|| self.error("aliases expand to far more than the file's size. Use fewer of them"))?;
        Ok(())
    }

    fn list(&mut self, line: usize, depth: usize) -> Result<Node, ReadError> {
        let (mut node, mut items) = (Node::new(Value::Null, line), Vec::new());
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(Node { value: items.into(), ..node }),
                event => items.push(node.add_child("", self.node(event, depth + 1)?)),
            }
        }
    }

    fn map(&mut self, line: usize, depth: usize) -> Result<Node, ReadError> {
        let (mut node, mut entries) = (Node::new(Value::Null, line), Map::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd { .. } => return Ok(Node { value: entries.into(), ..node }),
                Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } if value == "<<" => None,
                event => Some(self.key(event, depth)?),
            };
            let key_line = self.lines_before + self.line;
            let (event, values_before) = (self.next()?, self.values);
            let mut part = self.node(event, depth + 1)?;
            match key {
                None => self.merge(&mut node, &mut entries, part)?,
                Some(key) if self.only.get(depth).is_some_and(|wanted| *wanted != key) => self.values = values_before,
                Some(key) => {
                    part.layout.line = key_line;
                    let value = node.add_child(&key, part);
                    entries.insert(key, value);
                }
            }
        }
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String, ReadError> {
        if let Event::Scalar { value, style, tag, anchor_id: 0, .. } = &event {
            let scalar = Scalar::resolve(value, matches!(style, ScalarStyle::Plain { .. }), tag.as_deref());
            return scalar.and_then(Scalar::into_key).map_err(|message| self.error(message));
        }
        match self.node(event, depth + 1)?.value {
            Value::String(text) => Ok(text),
            value @ (Value::Bool(_) | Value::Number(_)) => Ok(value.to_string()),
            _ => Err(self.error(format!("a key is not text. {}", self.advice()))),
        }
    }

    /// As in kubectl, `<<` overwrites the keys above it, and the first of several maps wins.
    fn merge(&self, node: &mut Node, entries: &mut Map<String, Value>, merged: Node) -> Result<(), ReadError> {
        node.size += merged.size;
        node.height = node.height.max(merged.height);
        let maps: Vec<(Value, Layout)> = match merged.value {
            Value::Array(items) => items.into_iter().zip(merged.layout.parts.into_iter().map(|part| part.1)).collect(),
            value => vec![(value, merged.layout)],
        };
        for (value, layout) in maps.into_iter().rev() {
            let Value::Object(map) = value else {
                return Err(self.error("`<<` merges only maps. Give it a map, or a list of maps"));
            };
            entries.extend(map);
            node.layout.parts.extend(layout.parts);
        }
        Ok(())
    }
}
