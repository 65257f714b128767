//! Which parts of a text are random, and what stands in their places in the live text.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

/// A shorter random text may occur inside another by chance.
pub(super) const SHORTEST_SHARED: usize = 8;
const PEM_START: &str = "-----BEGIN ";
const PEM_END: &str = "-----END ";
const DASHES: &str = "-----";
/// These join the pieces of one value, such as a UUID or a time.
const JOINERS: &str = "-+/=_.:";

pub(super) type Span = Range<usize>;

pub(super) fn is_pem(text: &str) -> bool {
    text.starts_with(PEM_START)
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// A token is a PEM block, a run of letters and digits, or any other character.
fn tokens(text: &str, within: Span) -> Vec<Span> {
    let (mut found, mut start) = (Vec::new(), within.start);
    while let Some(first) = text[start..within.end].chars().next() {
        let rest = &text[start..within.end];
        let block = || {
            let label = rest.find(PEM_END)? + PEM_END.len();
            Some(label + rest[label..].find(DASHES)? + DASHES.len())
        };
        let word = rest.find(|character: char| !character.is_ascii_alphanumeric()).unwrap_or(rest.len());
        let length = is_pem(rest).then(block).flatten().unwrap_or(word.max(first.len_utf8()));
        found.push(start..start + length);
        start += length;
    }
    found
}

/// The tokens of each line.
fn lines(text: &str) -> Vec<Vec<Span>> {
    tokens(text, 0..text.len()).split_inclusive(|token| &text[token.clone()] == "\n").map(<[Span]>::to_vec).collect()
}

/// The parts in which `text` differs from `sample`, another render of the same field.
pub(super) fn random_parts(text: &str, sample: Option<&str>) -> Vec<Span> {
    let whole = || std::iter::once(0..text.len()).collect();
    let Some(sample) = sample else { return whole() };
    let (mut own, mut other) = (lines(text), lines(sample));
    if own.len() != other.len() {
        (own, other) = (vec![own.concat()], vec![other.concat()]);
    }
    let mut parts: Vec<Span> = Vec::new();
    for part in own.iter().zip(&other).flat_map(|(own, other)| differences((text, own), (sample, other))) {
        match parts.last_mut() {
            Some(last) if text[last.end..part.start].chars().all(|between| JOINERS.contains(between)) => {
                last.end = part.end
            }
            _ => parts.push(part),
        }
    }
    parts = parts.into_iter().map(|part| base64_around(text, &part).unwrap_or(part)).collect();
    parts.dedup_by(|later, earlier| later.start < earlier.end);
    // A sign at the end of two random texts may be the same by chance, or be the padding of base64.
    let is_all = |part: &Span| {
        let has_words = |rest: &str| rest.contains(char::is_alphanumeric);
        !is_pem(&text[part.clone()]) && !has_words(&text[..part.start]) && !has_words(&text[part.end..])
    };
    match &parts[..] {
        [] => whole(),
        [only] if is_all(only) => whole(),
        _ => parts,
    }
}

/// The whole of the base64 that holds the part, if it encodes a text. Its start and its padding need not be random.
fn base64_around(text: &str, part: &Span) -> Option<Span> {
    let is_digit = |character: char| character.is_ascii_alphanumeric() || "+/".contains(character);
    let start = text[..part.start].trim_end_matches(is_digit).len();
    let end = text.len() - text[part.end..].trim_start_matches(is_digit).trim_start_matches('=').len();
    let plain = String::from_utf8(BASE64.decode(&text[start..end]).ok()?).ok()?;
    (plain.len() > SHORTEST_SHARED && plain.bytes().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()))
        .then_some(start..end)
}

fn differences<'a>((text, own): (&'a str, &[Span]), (sample, other): (&'a str, &[Span])) -> Vec<Span> {
    let pair = |(own, other): (&Span, &Span)| (&text[own.clone()], &sample[other.clone()]);
    let is_alike =
        |(own, other): (&str, &str)| own == other || (is_word(own) && is_word(other)) || (is_pem(own) && is_pem(other));
    let is_same = |tokens: &(&Span, &Span)| pair(*tokens).0 == pair(*tokens).1;
    if own.len() == other.len() && own.iter().zip(other).map(pair).all(is_alike) {
        return own.iter().zip(other).filter(|tokens| !is_same(tokens)).map(|(own, _)| own.clone()).collect();
    }
    let head = own.iter().zip(other).take_while(is_same).count();
    let tail = own[head..].iter().rev().zip(other[head..].iter().rev()).take_while(is_same).count();
    let middle = &own[head..own.len() - tail];
    Vec::from_iter(middle.first().zip(middle.last()).map(|(first, last)| first.start..last.end))
}

/// For each of the random `parts` of `text`, the live value, where that can be told.
pub(super) fn counterparts<'a>(text: &str, parts: &[Span], live: &'a str) -> Vec<Option<&'a str>> {
    match between_same_text(text, parts, live) {
        Some(all) => all.into_iter().map(Some).collect(),
        None => parts.iter().map(|part| by_shape(text, parts, part, live)).collect(),
    }
}

/// If `live` has the same text around the random parts.
fn between_same_text<'a>(text: &str, parts: &[Span], live: &'a str) -> Option<Vec<&'a str>> {
    if text == live {
        return Some(parts.iter().map(|part| &live[part.clone()]).collect());
    }
    if parts.first()?.len() == text.len() {
        return Some(vec![live]);
    }
    let (mut rest, mut found) = (live.strip_prefix(&text[..parts.first()?.start])?, Vec::new());
    for (index, part) in parts.iter().enumerate() {
        let (own, next) = (&text[part.clone()], parts.get(index + 1));
        let after = &text[part.end..next.map_or(text.len(), |next| next.start)];
        let value = match next {
            _ if is_pem(own) => &rest[tokens(rest, 0..rest.len()).first()?.clone()],
            Some(_) => &rest[..rest.find(after)?],
            None => rest.strip_suffix(after)?,
        };
        // Otherwise the value would swallow text that has changed in git.
        let fits = if is_word(own) {
            is_word(value)
        } else {
            is_pem(value) == is_pem(own) && (is_pem(own) || value.len() == own.len())
        };
        rest = rest[value.len()..].strip_prefix(after).filter(|_| fits)?;
        found.push(value);
    }
    rest.is_empty().then_some(found)
}

/// The text around has changed. The live value is the one that looks alike and that the new text does not have.
fn by_shape<'a>(text: &str, parts: &[Span], part: &Span, live: &'a str) -> Option<&'a str> {
    let (own, is_random) = (&text[part.clone()], |token: &Span| parts.iter().any(|part| part.contains(&token.start)));
    let is_alike = |other: &str| match is_pem(own) {
        true => other.lines().next() == own.lines().next(),
        false => is_word(own) && is_word(other) && other.len() == own.len(),
    };
    let fixed: Vec<_> =
        tokens(text, 0..text.len()).into_iter().filter(|token| !is_random(token)).map(|token| &text[token]).collect();
    let candidates = tokens(live, 0..live.len()).into_iter().filter(|token| {
        let candidate = &live[token.clone()];
        is_alike(candidate) && !fixed.contains(&candidate)
    });
    let (candidates, alike): (Vec<_>, Vec<_>) =
        (candidates.collect(), parts.iter().filter(|one| is_alike(&text[(*one).clone()])).collect());
    let found =
        candidates.get(alike.iter().position(|one| *one == part)?).filter(|_| candidates.len() == alike.len())?;
    let is_placed_alike = text[..part.start].chars().next_back() == live[..found.start].chars().next_back();
    is_placed_alike.then(|| &live[found.clone()])
}
