//! Turns the parser's events into values, within limits.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::{Map, Value};

use super::scalar::Scalar;
use super::{Document, Layout, ReadError};
use crate::Budget;

/// The API server sends each object back, and serde_json reads at most 128 levels.
const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 3_000_000;
/// Anchors and aliases may copy this many bytes, plus a multiple of the file's size.
const COPY_ALLOWANCE: usize = 8 << 20;
const COPY_FACTOR: usize = 4;
/// The bytes that a value takes in addition to its text.
const VALUE_OVERHEAD: usize = 32;

/// A map is a B-tree, whose nodes have room for 11 entries however few it has.
const MAP_NODE_BYTES: usize = 640;
const MAP_NODE_ENTRIES: usize = 11;
/// For each entry of a larger map, whose nodes may be half empty.
const MAP_ENTRY_BYTES: usize = 128;
/// For an item of a list, or a part of a layout, with the spare room of a growing vector.
const SLOT_BYTES: usize = 48;
const DOCUMENT_BYTES: usize = 256;

/// An estimate of the bytes that a node takes on the heap.
#[derive(Clone, Copy, Default)]
pub(super) struct Memory {
    pub(super) value: usize,
    pub(super) layout: usize,
}

impl Memory {
    fn total(self) -> usize {
        self.value + self.layout
    }

    fn add(&mut self, other: Self) {
        self.value += other.value;
        self.layout += other.layout;
    }
}

/// The allocator rounds sizes up.
fn text_bytes(text: &str) -> usize {
    (text.len() + text.len() / 8).next_multiple_of(16)
}

#[derive(Clone)]
struct Node {
    value: Value,
    layout: Layout,
    /// What counts against the allowance for aliases.
    size: usize,
    memory: Memory,
    height: usize,
}

type Parts = Vec<(Box<str>, Layout)>;

impl Node {
    fn new(value: Value, line: usize) -> Self {
        let text = value.as_str().unwrap_or_default();
        let (size, memory) = (VALUE_OVERHEAD + text.len(), Memory { value: text_bytes(text), layout: 0 });
        Self { value, layout: Layout { line, ..Layout::default() }, size, memory, height: 0 }
    }

    /// Records the size and layout of `part`, and returns its value for the caller to insert.
    fn add_child(&mut self, parts: &mut Parts, key: &str, part: Self) -> Value {
        self.size += key.len() + part.size;
        self.memory.add(part.memory);
        self.height = self.height.max(part.height + 1);
        parts.push((key.into(), part.layout));
        part.value
    }

    fn finish(self, value: Value, parts: Parts) -> Self {
        Self { value, layout: Layout { line: self.layout.line, parts: parts.into() }, ..self }
    }
}

/// For the key `<<`.
fn is_merge(style: &ScalarStyle, tag: Option<&Tag>) -> bool {
    match tag {
        None => matches!(style, ScalarStyle::Plain { .. }),
        Some(tag) => {
            tag.to_string() == "!" || tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() == Some("merge")
        }
    }
}

/// The parser and the builder each keep a table of anchors.
fn anchor_bytes(node: &Node) -> usize {
    node.memory.total() + 3 * size_of::<Node>()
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
    budget: &'a Budget,
}

impl<'a> Builder<'a> {
    pub(super) fn new(path: &'a str, text: &'a str, only: &'a [&'a str], budget: &'a Budget) -> Self {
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
            budget,
        }
    }

    pub(super) fn starting_at(self, line: usize) -> Self {
        Self { lines_before: line - 1, ..self }
    }

    /// Skips empty documents.
    pub(super) fn next_document(&mut self) -> Result<Option<Document>, ReadError> {
        loop {
            match self.next()? {
                Event::StreamEnd { .. } => return Ok(None),
                event if event.is_node() => {
                    let mut node = self.node(event, 0)?;
                    self.budget.give_back(self.anchors.drain().map(|(_, node)| anchor_bytes(&node)).sum());
                    if !node.value.is_null() {
                        self.grow(&mut node, Memory { value: DOCUMENT_BYTES, layout: 0 })?;
                        let Node { value, layout, memory, .. } = node;
                        return Ok(Some(Document { value, line: layout.line, layout, memory }));
                    }
                }
                _ => {}
            }
        }
    }

    fn take(&self, bytes: usize) -> Result<(), ReadError> {
        self.budget.take(bytes).map_err(|error| self.error(error))
    }

    fn grow(&self, node: &mut Node, memory: Memory) -> Result<(), ReadError> {
        node.memory.add(memory);
        self.take(memory.total())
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
                let node = Node::new(scalar.and_then(Scalar::into_value).map_err(|message| self.error(message))?, line);
                self.take(node.memory.total())?;
                node
            }
            Event::SequenceStart { .. } => self.list(line, depth)?,
            Event::MappingStart { .. } => self.map(line, depth)?,
            Event::Alias { anchor_id, .. } => {
                let Some(anchored) = self.anchors.get(&anchor_id) else {
                    return Err(self.error("an alias is inside its own anchor. Write the value out"));
                };
                self.take(anchored.memory.total())?;
                let mut node = anchored.clone();
                self.count_copy(&node)?;
                self.check_depth(depth + node.height)?;
                node.layout.line = line;
                node
            }
            _ => return Err(self.error("invalid YAML: a value is missing. Add one")),
        };
        if let Some(anchor) = anchor {
            self.count_copy(&node)?;
            self.take(anchor_bytes(&node))?;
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
        let (mut node, mut items, mut parts) = (Node::new(Value::Null, line), Vec::new(), Parts::new());
        loop {
            let item = match self.next()? {
                Event::SequenceEnd { .. } => break,
                event => self.node(event, depth + 1)?,
            };
            self.grow(&mut node, Memory { value: SLOT_BYTES, layout: SLOT_BYTES })?;
            items.push(node.add_child(&mut parts, "", item));
        }
        items.shrink_to_fit();
        Ok(node.finish(Value::Array(items), parts))
    }

    fn map(&mut self, line: usize, depth: usize) -> Result<Node, ReadError> {
        let (mut node, mut entries, mut parts) = (Node::new(Value::Null, line), Map::new(), Parts::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd { .. } => return Ok(node.finish(entries.into(), parts)),
                Event::Scalar { value, style, tag, .. } if value == "<<" && is_merge(&style, tag.as_deref()) => None,
                event => Some(self.key(event, depth)?),
            };
            let key_line = self.lines_before + self.line;
            let (event, values_before) = (self.next()?, self.values);
            let mut part = self.node(event, depth + 1)?;
            match key {
                None => self.merge(&mut node, &mut entries, &mut parts, part)?,
                Some(key) if self.only.get(depth).is_some_and(|wanted| *wanted != key) => {
                    self.values = values_before;
                    self.budget.give_back(part.memory.total());
                }
                Some(key) => {
                    let room = match entries.len() {
                        0 => MAP_NODE_BYTES,
                        1..MAP_NODE_ENTRIES => 0,
                        MAP_NODE_ENTRIES => 2 * MAP_NODE_BYTES,
                        _ => MAP_ENTRY_BYTES,
                    };
                    let text = text_bytes(&key);
                    self.grow(&mut node, Memory { value: room + text, layout: SLOT_BYTES + text })?;
                    part.layout.line = key_line;
                    let value = node.add_child(&mut parts, &key, part);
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
    fn merge(
        &self,
        node: &mut Node,
        entries: &mut Map<String, Value>,
        parts: &mut Parts,
        merged: Node,
    ) -> Result<(), ReadError> {
        node.memory.add(merged.memory);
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
            parts.extend(layout.parts);
        }
        Ok(())
    }
}
