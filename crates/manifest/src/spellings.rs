//! A set of texts that finds all of its members in a text in one pass, and is cheap to build and to extend.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};
use std::sync::Arc;

/// No member may be shorter.
pub(crate) const SHORTEST: usize = 4;
/// Longer texts are kept in pieces, which bounds the cost of one comparison. An object's name fits in one.
const LONGEST: usize = 256;
const FILTER_BITS: u32 = 14;

#[derive(Clone, Default)]
pub(crate) struct Spellings {
    pieces: BTreeSet<Arc<[u8]>>,
    /// A bit for the hash of each piece's first bytes, which rules out most positions without a search.
    starts: Vec<u64>,
}

fn start_bit(bytes: &[u8]) -> Option<(usize, u64)> {
    let hash = u32::from_le_bytes(*bytes.first_chunk::<SHORTEST>()?).wrapping_mul(0x9e37_79b1) >> (32 - FILTER_BITS);
    Some((hash as usize / 64, 1 << (hash % 64)))
}

impl Spellings {
    pub(crate) fn insert(&mut self, mut text: &str) {
        // The pieces overlap, so that their matches join into one. The last one has the full length too.
        let last = &text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST))..];
        while text.len() > LONGEST {
            let end = text.floor_char_boundary(LONGEST);
            self.insert_piece(text.as_bytes()[..end].into());
            text = &text[text.floor_char_boundary(end - 2 * SHORTEST)..];
        }
        self.insert_piece(last.as_bytes().into());
    }

    fn insert_piece(&mut self, piece: Arc<[u8]>) {
        let Some((word, bit)) = start_bit(&piece) else { return };
        self.starts.resize((1 << FILTER_BITS) / 64, 0);
        self.starts[word] |= bit;
        self.pieces.insert(piece);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.pieces.iter().for_each(|piece| self.insert_piece(piece.clone()));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub(crate) fn contains(&self, text: &str) -> bool {
        self.pieces.contains(text.as_bytes())
    }

    pub(crate) fn remove(&mut self, text: &str) {
        self.pieces.remove(text.as_bytes());
    }

    /// For each position in `text`, the longest match that starts there and that `accepts` agrees to.
    pub(crate) fn find<'a>(
        &'a self,
        text: &'a str,
        accepts: impl Fn(Range<usize>) -> bool + 'a,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let bytes = if self.pieces.is_empty() { &[] } else { text.as_bytes() };
        (0..bytes.len()).filter_map(move |start| {
            let mut rest = &bytes[start..bytes.len().min(start + LONGEST)];
            start_bit(rest).filter(|(word, bit)| self.starts[*word] & bit != 0)?;
            while rest.len() >= SHORTEST {
                // A member that `rest` starts with sorts before it, and so is a prefix of everything between the two.
                let before = self.pieces.range::<[u8], _>((Bound::Unbounded, Bound::Included(rest))).next_back()?;
                let common = before.iter().zip(rest).take_while(|(one, other)| one == other).count();
                if common == before.len() && accepts(start..start + common) {
                    return Some(start..start + common);
                }
                rest = &rest[..common.min(before.len() - 1)];
            }
            None
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn set_of(members: &[String]) -> Spellings {
        let mut set = Spellings::default();
        members.iter().for_each(|member| set.insert(member));
        set
    }

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_finds_what_trying_every_member_finds(members in prop::collection::vec("[abé]{4,7}", 0..60), text in "[abé]{0,60}") {
            let accepts = |found: Range<usize>| !found.end.is_multiple_of(3);
            let naive = text.char_indices().filter_map(|(start, _)| {
                let found = members.iter().filter(|member| text[start..].starts_with(*member));
                found.map(|member| start..start + member.len()).filter(|found| accepts(found.clone())).max_by_key(Range::len)
            });
            prop_assert_eq!(set_of(&members).find(&text, accepts).collect::<Vec<_>>(), naive.collect::<Vec<_>>());
        }

        #[test]
        fn the_pieces_of_a_long_member_overlap_and_cover_it(member in "[a-zé😀]{100,600}") {
            let (set, mut covered) = (set_of(std::slice::from_ref(&member)), 0);
            for found in set.find(&member, |_| true) {
                prop_assert!(found.start < covered.max(1) && found.len() <= LONGEST);
                covered = covered.max(found.end);
            }
            prop_assert_eq!(covered, member.len());
        }
    }
}
