//! Other spellings of text keys: values that equal a key but for letter case, surrounding spaces or Unicode form.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::BooleanArray;
use foldhash::quality::RandomState;
use hashbrown::HashTable;
use roaring::RoaringBitmap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use unicode_normalization::UnicodeNormalization;

use super::columns::Columns;
use super::key_set::{KeyColumn, KeySet, KeySetBuilder};
use super::tree::OpaqueTest;
use crate::partition::Transform;
use crate::predicate::keys::{KeyArray, SortKey};
use crate::{Facts, FieldId, Result, Type, Value};

/// How many bytes of each key are kept for ruling files out.
const START_BYTES: usize = 16;

/// A key set, indexed so that any spelling finds its key. As a test, it is TRUE for spellings that the set lacks.
///
/// Keys that are spellings of each other form a group, which goes by the number of its first key.
pub struct LooseKeys {
    keys: Arc<KeySet>,
    fields: Vec<FieldId>,
    hasher: RandomState,
    /// Each group, with half of its hash, so that most other values are told apart without reading a key.
    groups: HashTable<(u32, u32)>,
    group_of: Arc<[u32]>,
    /// The first text column, and how the keys start in it once they are folded. Sorted.
    starts: (FieldId, Vec<[u8; START_BYTES]>),
}

impl LooseKeys {
    /// None unless a column of the key is text.
    pub fn new(keys: &Arc<KeySet>) -> Option<Self> {
        Self::of_first(keys, keys.len())
    }

    /// Like [`new`](Self::new), for a set in which the keys after these are only spellings of them.
    pub fn of_first(keys: &Arc<KeySet>, count: usize) -> Option<Self> {
        let first_text = keys.columns().iter().position(is_text)?;
        let (hasher, mut groups) = (RandomState::default(), HashTable::with_capacity(count));
        let (mut group_of, mut starts) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut folded = Vec::new();
        for number in keys.places().take(count) {
            fold_key(keys.columns(), keys.key(number), &mut folded);
            let hash = hasher.hash_one(&folded);
            let known = find_group(keys, &groups, hash, &folded);
            if known.is_none() {
                // The table has room for every key, so it never asks for a hash again.
                groups.insert_unique(hash, (number, half(hash)), |_| 0);
            }
            group_of.push(known.unwrap_or(number));

            folded.clear();
            fold_text(keys.values()[first_text].stored.get(number).as_bytes().unwrap_or_default(), &mut folded);
            starts.push(std::array::from_fn(|index| folded.get(index).copied().unwrap_or(0)));
        }
        starts.sort_unstable();
        starts.dedup();
        starts.shrink_to_fit();
        let (starts, group_of) = ((keys.columns()[first_text].field, starts), group_of.into());
        Some(Self { keys: Arc::clone(keys), fields: keys.fields(), hasher, groups, group_of, starts })
    }

    /// Whether a file with these statistics may hold a spelling of a key.
    ///
    /// Case and spaces change the order of texts, so only the start that both bounds share proves anything.
    pub fn may_be_in(&self, facts: &Facts) -> bool {
        let (facts, starts) = (facts.column(self.starts.0), &self.starts.1);
        let (Some(Value::Bytes(min)), Some(Value::Bytes(max))) = (&facts.min, &facts.max) else {
            return facts.may_have_value;
        };
        let shared = min.iter().zip(max.iter()).take_while(|(low, high)| low == high && low.is_ascii()).count();
        let mut start = Vec::new();
        fold_text(&min[..shared], &mut start);
        start.truncate(START_BYTES);
        starts.get(starts.partition_point(|key| key[..] < start[..])).is_some_and(|key| key.starts_with(&start))
    }

    /// Visits each row that holds a spelling which the set lacks, with the group of its key.
    fn each_other_spelling(
        &self,
        arrays: &[KeyArray],
        rows: usize,
        mut visit: impl FnMut(usize, u32) -> Result<()>,
    ) -> Result<()> {
        let mut folded = Vec::new();
        for row in 0..rows {
            let values = arrays.iter().map(|array| array.get(row));
            fold_key(self.keys.columns(), values.clone(), &mut folded);
            if let Some(group) = find_group(&self.keys, &self.groups, self.hasher.hash_one(&folded), &folded)
                && self.keys.find(values).is_none()
            {
                visit(row, group)?;
            }
        }
        Ok(())
    }
}

impl OpaqueTest for LooseKeys {
    fn columns(&self) -> &[FieldId] {
        &self.fields
    }

    fn evaluate(&self, columns: &Columns) -> Result<BooleanArray> {
        let mut found = vec![false; columns.rows()];
        self.each_other_spelling(&self.keys.arrays_of(columns)?, columns.rows(), |row, _| {
            found[row] = true;
            Ok(())
        })?;
        Ok(found.into())
    }
}

/// The index is left out, and built again.
impl Serialize for LooseKeys {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.keys, self.group_of.len()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for LooseKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (keys, count) = <(Arc<KeySet>, usize)>::deserialize(deserializer)?;
        Self::of_first(&keys, count.min(keys.len())).ok_or_else(|| de::Error::custom("the keys have no text"))
    }
}

/// It shows no key.
impl fmt::Debug for LooseKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "other spellings of {} keys", self.keys.len())
    }
}

/// The other spellings of a list's keys that a table has.
pub struct Spellings {
    keys: Arc<KeySet>,
    /// For each key of the list, and then for each collected spelling, its group.
    group_of: Vec<u32>,
    /// The groups that have another spelling.
    groups_found: RoaringBitmap,
    collects: bool,
    /// The list's keys and then the spellings, once there is one.
    widened: Option<KeySetBuilder>,
}

impl Spellings {
    /// None so far. Unless it `collects` them, it only counts the keys that have one.
    pub fn new(list: &LooseKeys, collects: bool) -> Self {
        let (keys, group_of) = (Arc::clone(&list.keys), list.group_of.to_vec());
        Self { keys, group_of, groups_found: RoaringBitmap::new(), collects, widened: None }
    }

    /// Adds those in some rows. If `loose` is for another table's columns, `origins` has its keys' numbers in the list.
    pub fn add(&mut self, loose: &LooseKeys, origins: Option<&[u32]>, columns: &Columns) -> Result<()> {
        let arrays = loose.keys.arrays_of(columns)?;
        loose.each_other_spelling(&arrays, columns.rows(), |row, group| {
            let number = origins.map_or(group, |origins| origins[group as usize]);
            let group = self.group_of[number as usize];
            self.groups_found.insert(group);
            if !self.collects {
                return Ok(());
            }
            let widened = match &mut self.widened {
                Some(widened) => widened,
                none => none.insert(self.keys.to_builder()?),
            };
            let are_text =
                self.keys.columns().iter().zip(loose.keys.columns()).map(|(own, its)| is_text(own) && is_text(its));
            let parts = self.keys.key(number).zip(are_text).zip(&arrays);
            if widened.insert(parts.map(|((own, is_text), stored)| if is_text { stored.get(row) } else { own }))? {
                self.group_of.push(group);
            }
            Ok(())
        })
    }

    /// How many of the list's keys have another spelling.
    pub fn keys_found(&self) -> u64 {
        self.group_of.iter().take(self.keys.len()).filter(|group| self.groups_found.contains(**group)).count() as u64
    }

    /// The list's keys under their own numbers, followed by the collected spellings; and the group of each.
    pub fn finish(self) -> Result<(Arc<KeySet>, Vec<u32>)> {
        let Some(widened) = self.widened else { return Ok((self.keys, self.group_of)) };
        drop(self.keys);
        Ok((Arc::new(widened.finish()?), self.group_of))
    }
}

fn is_text(column: &KeyColumn) -> bool {
    column.ty == Type::Varchar && column.transform == Transform::Identity
}

fn half(hash: u64) -> u32 {
    (hash >> 32) as u32
}

fn find_group(keys: &KeySet, groups: &HashTable<(u32, u32)>, hash: u64, folded: &[u8]) -> Option<u32> {
    let is_same = |(number, its_half): &(u32, u32)| {
        *its_half == half(hash) && {
            let mut key = Vec::with_capacity(folded.len());
            fold_key(keys.columns(), keys.key(*number), &mut key);
            key == folded
        }
    };
    groups.find(hash, is_same).map(|(number, _)| *number)
}

/// Bytes that are equal for all spellings of one key, and for no two others.
fn fold_key<'a>(columns: &[KeyColumn], values: impl Iterator<Item = SortKey<'a>>, folded: &mut Vec<u8>) {
    folded.clear();
    for (column, value) in columns.iter().zip(values) {
        let start = folded.len();
        match &value {
            SortKey::Null => {}
            SortKey::Integer(integer) => folded.extend(integer.to_le_bytes()),
            SortKey::Bytes(text) if is_text(column) => fold_text(text, folded),
            SortKey::Bytes(bytes) => folded.extend_from_slice(bytes),
        }
        let length = if value == SortKey::Null { usize::MAX } else { folded.len() - start };
        folded.extend(length.to_le_bytes());
    }
}

/// Appends a text in lower case and in Unicode's form KD, without its surrounding spaces.
fn fold_text(text: &[u8], folded: &mut Vec<u8>) {
    let Ok(text) = str::from_utf8(text) else { return folded.extend_from_slice(text) };
    let text = text.trim_matches(|letter: char| letter.is_whitespace() || matches!(letter, '\u{200b}' | '\u{feff}'));
    if text.is_ascii() {
        return folded.extend(text.bytes().map(|byte| byte.to_ascii_lowercase()));
    }
    // Going through upper case joins the letters that share a capital, such as σ and ς, or ß and ss.
    let lower = text.nfkd().flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    lower.nfkd().for_each(|letter| folded.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()));
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, StringArray};

    use super::*;
    use crate::{ColumnFacts, Zone};

    fn texts(values: &[&str]) -> ArrayRef {
        Arc::new(StringArray::from(values.to_vec()))
    }

    fn loose(columns: &[&[&str]]) -> LooseKeys {
        let column = |id| KeyColumn { field: FieldId(id), ty: Type::Varchar, transform: Transform::Identity };
        let mut keys = KeySetBuilder::new((0..).take(columns.len()).map(column).collect(), Zone::UTC).unwrap();
        keys.push(&columns.iter().map(|values| texts(values)).collect::<Vec<_>>()).unwrap();
        LooseKeys::new(&Arc::new(keys.finish().unwrap())).unwrap()
    }

    fn rows(columns: &[&[&str]]) -> Columns {
        Columns::new(columns[0].len(), (0..).map(FieldId).zip(columns.iter().map(|values| texts(values))).collect())
    }

    const SPELLINGS: [(&str, &str); 7] = [
        ("ada@x.org", "Ada@X.org"),
        ("ada", " ada\t"),
        ("ada", "\u{a0}ada\u{200b}"),
        ("zoë", "ZOE\u{308}"),
        ("straße", "STRASSE"),
        ("οδός", "ΟΔΌΣ"),
        ("ａｄａ", "ada"),
    ];

    #[test]
    fn case_spaces_and_unicode_form_make_other_spellings_and_nothing_else_does() {
        let is_other = |key, stored| loose(&[&[key]]).evaluate(&rows(&[&[stored]])).unwrap().value(0);
        for (one, other) in SPELLINGS {
            assert!(is_other(one, other) && is_other(other, one), "{one} and {other}");
        }
        for (key, stored) in [("ada", "ada"), ("ada", "a da"), ("zoë", "zoe"), ("ada", "adam"), ("ada", " ")] {
            assert!(!is_other(key, stored), "{key} and {stored}");
        }
    }

    #[test]
    fn the_parts_of_a_key_do_not_run_together() {
        let found = loose(&[&["ab"], &["c"]]).evaluate(&rows(&[&["a", "AB"], &["bc", "C"]])).unwrap();
        assert_eq!(found, BooleanArray::from(vec![false, true]));
    }

    #[test]
    fn statistics_rule_out_only_files_without_a_spelling() {
        let may_be_in = |key: &str, min: &str, max: &str| {
            let bound = |text: &str| Some(Value::Bytes(text.as_bytes().into()));
            let mut facts = Facts::default();
            facts.learn(FieldId(0), ColumnFacts { min: bound(min), max: bound(max), ..ColumnFacts::UNKNOWN });
            loose(&[&[key]]).may_be_in(&facts)
        };
        for (key, stored) in SPELLINGS {
            assert!(may_be_in(key, stored, stored) && may_be_in(stored, key, key), "{key} and {stored}");
        }
        assert!(may_be_in("user-15", "USER-10", "USER-19") && may_be_in("zed", "A", "a"));
        assert!(!may_be_in("user-25", "USER-10", "USER-19"));
    }

    #[test]
    fn spellings_follow_the_keys_and_share_their_groups() {
        let list = loose(&[&["ada", "bob", "ADA"]]);
        let mut spellings = Spellings::new(&list, true);
        spellings.add(&list, None, &rows(&[&["Ada", "bob", "Ada", "eve", " ada"]])).unwrap();
        assert_eq!(spellings.keys_found(), 2);
        let (keys, groups) = spellings.finish().unwrap();
        assert_eq!(keys.texts().collect::<Vec<_>>(), ["ada", "bob", "ADA", "Ada", " ada"]);
        assert_eq!(groups, [0, 1, 0, 0, 0]);
    }
}
