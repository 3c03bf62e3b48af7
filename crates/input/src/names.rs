//! Matches the input's column names to the table's.

use foldhash::HashMap;
use lakecull_core::value::excerpt;
use lakecull_core::{Error, Field, Result};

/// How closely two names agree; the closest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Exact,
    /// But for letter case and surrounding spaces.
    Case,
    /// And for spaces or hyphens in place of underscores.
    Spelling,
}

/// One of the input's columns, and the field that it fills.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Match {
    /// The index among the table's fields, or a struct's.
    pub(crate) field: usize,
    /// The position among the input's columns.
    pub(crate) position: usize,
}

/// Finds sibling fields by name, at a cost that does not depend on their number.
pub(crate) struct NameIndex {
    names: Vec<String>,
    exact: HashMap<String, usize>,
    by_spelling: HashMap<String, Vec<usize>>,
}

impl NameIndex {
    pub(crate) fn new(fields: &[Field]) -> Self {
        let names: Vec<String> = fields.iter().map(|field| field.name.clone()).collect();
        let mut by_spelling = HashMap::<String, Vec<usize>>::default();
        for (index, name) in names.iter().enumerate() {
            by_spelling.entry(spelling(name)).or_default().push(index);
        }
        Self { exact: names.iter().cloned().zip(0..).collect(), by_spelling, names }
    }

    pub(crate) fn len(&self) -> usize {
        self.names.len()
    }

    /// The names that belong to a field, in the order of the fields.
    pub(crate) fn matches(&self, names: &[impl AsRef<str>]) -> Result<Vec<Match>> {
        let mut found = Vec::with_capacity(names.len());
        for (position, name) in names.iter().enumerate() {
            if let Some((likeness, field)) = self.find(name.as_ref(), position)? {
                found.push((field, likeness, position));
            }
        }
        found.sort_unstable();
        let best = found.chunk_by(|left, right| left.0 == right.0).map(|rivals| match *rivals {
            [(field, first, one), (_, second, other), ..] if first == second => Err(Error::invalid(format!(
                "columns {} and {} are both called \"{}\"; remove or rename one",
                one + 1,
                other + 1,
                self.names[field]
            ))),
            _ => Ok(Match { field: rivals[0].0, position: rivals[0].2 }),
        });
        best.collect()
    }

    /// A field that the text could name.
    pub(crate) fn any(&self, text: &str) -> Option<usize> {
        self.exact.get(text).or_else(|| self.alike(text).first()).copied()
    }

    /// `likely` is where the field is if the input has the table's order.
    fn find(&self, name: &str, likely: usize) -> Result<Option<(Likeness, usize)>> {
        if self.names.get(likely).is_some_and(|known| known == name) {
            return Ok(Some((Likeness::Exact, likely)));
        }
        if let Some(index) = self.exact.get(name) {
            return Ok(Some((Likeness::Exact, *index)));
        }
        let likeness =
            |index: usize| if folded(name) == folded(&self.names[index]) { Likeness::Case } else { Likeness::Spelling };
        let mut alike: Vec<_> = self.alike(name).iter().map(|index| (likeness(*index), *index)).collect();
        alike.sort_unstable();
        match alike[..] {
            [(first, one), (second, other), ..] if first == second => Err(Error::invalid(format!(
                "column \"{name}\" could be \"{}\" or \"{}\"; spell it exactly",
                self.names[one], self.names[other]
            ))),
            _ => Ok(alike.first().copied()),
        }
    }

    fn alike(&self, text: &str) -> &[usize] {
        // The search for a header tries values too, which can be far too long to be worth folding.
        const LONGEST_NAME: usize = 4096;
        if text.len() > LONGEST_NAME {
            return &[];
        }
        self.by_spelling.get(&spelling(text)).map_or(&[], Vec::as_slice)
    }
}

/// What names that differ only in letter case and surrounding spaces have in common.
pub(crate) fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

fn spelling(name: &str) -> String {
    folded(name).replace(|letter: char| letter.is_whitespace() || letter == '-', "_")
}

/// Some names, quoted, for a message.
pub(crate) fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let quoted = names.iter().take(SHOWN).map(|name| format!("\"{}\"", excerpt(name.as_ref())));
    let more = (names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN));
    quoted.chain(more).collect::<Vec<_>>().join(", ")
}
