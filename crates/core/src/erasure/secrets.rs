//! Finding an erasure's keys and literals in free text.

use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, Hasher, RandomState};

/// The texts that name the erased rows: keys and string literals.
///
/// It keeps a 64-bit hash of each, so a million keys take under 20 MB. Letter case is ignored.
#[derive(Clone, Default)]
pub struct Secrets {
    state: RandomState,
    whole: HashSet<u64>,
    /// The hashes of their first [`Self::SHORTEST`] characters, which end most searches at once.
    starts: HashSet<u64>,
    /// In characters.
    longest: usize,
}

impl Secrets {
    /// What stands in for a secret.
    pub const MARK: &'static str = "[erased]";
    /// Shorter texts occur by chance, and are left alone.
    pub const SHORTEST: usize = 4;

    /// Adds a text, less any surrounding spaces.
    pub fn add(&mut self, text: &str) {
        let (mut hasher, mut length) = (self.state.build_hasher(), 0);
        for character in text.trim().chars() {
            feed(&mut hasher, character);
            length += 1;
            if length == Self::SHORTEST {
                self.starts.insert(hasher.finish());
            }
        }
        if length >= Self::SHORTEST {
            self.whole.insert(hasher.finish());
            self.longest = self.longest.max(length);
        }
    }

    /// Whether the text holds a secret.
    pub fn occur_in(&self, text: &str) -> bool {
        self.redact(text).is_some()
    }

    /// The text with each secret replaced by [`MARK`](Self::MARK). None if it holds none.
    ///
    /// A number counts only as a whole: the key 1234 is not found in 912345.
    pub fn redact(&self, text: &str) -> Option<String> {
        self.redact_if(text, |_| true)
    }

    /// Like [`redact`](Self::redact), for a text about another table, where a number or a date means something else.
    pub fn redact_words(&self, text: &str) -> Option<String> {
        self.redact_if(text, |secret| secret.contains(char::is_alphabetic))
    }

    fn redact_if(&self, text: &str, counts: fn(&str) -> bool) -> Option<String> {
        // The mark is never searched, so that a key such as "erased" cannot make it grow with every run.
        let pieces: Vec<String> = text.split(Self::MARK).map(|piece| self.redact_piece(piece, counts)).collect();
        Some(pieces.join(Self::MARK)).filter(|redacted| redacted != text)
    }

    fn redact_piece(&self, text: &str, counts: fn(&str) -> bool) -> String {
        let (mut redacted, mut hidden_until) = (String::new(), 0);
        for (start, character) in text.char_indices() {
            if let Some(end) = self.longest_at(text, start).filter(|end| counts(&text[start..*end])) {
                if start >= hidden_until {
                    redacted.push_str(Self::MARK);
                }
                hidden_until = hidden_until.max(end);
            } else if start >= hidden_until {
                redacted.push(character);
            }
        }
        redacted
    }

    /// The end of the longest secret that starts here.
    fn longest_at(&self, text: &str, start: usize) -> Option<usize> {
        if splits_a_number(text, start) {
            return None;
        }
        let (mut hasher, mut found) = (self.state.build_hasher(), None);
        for (length, (offset, character)) in (1..=self.longest).zip(text[start..].char_indices()) {
            feed(&mut hasher, character);
            if length == Self::SHORTEST && !self.starts.contains(&hasher.finish()) {
                return None;
            }
            let end = start + offset + character.len_utf8();
            if length >= Self::SHORTEST && self.whole.contains(&hasher.finish()) && !splits_a_number(text, end) {
                found = Some(end);
            }
        }
        found
    }
}

fn feed(hasher: &mut impl Hasher, character: char) {
    character.to_lowercase().for_each(|lower| hasher.write_u32(lower.into()));
}

fn splits_a_number(text: &str, at: usize) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    text[..at].ends_with(is_digit) && text[at..].starts_with(is_digit)
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} secrets", self.whole.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(keys: &[&str], text: &str, expected: Option<&str>) {
        let mut secrets = Secrets::default();
        keys.iter().for_each(|key| secrets.add(key));
        assert_eq!(secrets.redact(text).as_deref(), expected);
        assert!(!secrets.occur_in(expected.unwrap_or(text)));
    }

    #[test]
    fn keys_are_found_in_any_letter_case() {
        check(&["ada@x.org", " Émile "], "for ADA@x.org and émile.", Some("for [erased] and [erased]."));
    }

    #[test]
    fn overlapping_keys_leave_no_part_behind() {
        check(&["abcd", "abcdef", "efgh"], "-abcdefgh-", Some("-[erased]-"));
    }

    #[test]
    fn short_keys_and_parts_of_numbers_stay() {
        check(&["ada", "1234"], "ada 912345 12345", None);
        check(&["1234"], "user-1234", Some("user-[erased]"));
    }

    #[test]
    fn the_mark_is_no_secret() {
        check(&["erased"], "[erased] was erased", Some("[erased] was [erased]"));
    }
}
