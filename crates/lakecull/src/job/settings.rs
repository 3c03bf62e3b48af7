//! The keys and values of a job file. Reading never stops at a mistake, so that one run reports them all.
//!
//! No message here repeats a value or a line of the file, since either can hold a password.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use lakecull_core::{Error, Result, nearest};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::variables;

const MOST_MISTAKES_SHOWN: usize = 50;

/// What is wrong with a job, by line.
#[derive(Default)]
pub(super) struct Mistakes(BTreeSet<(usize, String)>);

impl Mistakes {
    pub(super) fn add(&mut self, line: usize, what: impl Display) {
        self.0.insert((line, what.to_string()));
    }

    /// Fails if there is any.
    pub(super) fn finish(self, file: &str) -> Result<()> {
        let count = match self.0.len() {
            0 => return Ok(()),
            1 => "a mistake".to_owned(),
            count => format!("{count} mistakes"),
        };
        let shown = self.0.iter().take(MOST_MISTAKES_SHOWN).map(|(line, what)| format!("\n{file}:{line}: {what}"));
        Err(Error::invalid(format!("the job has {count}, so nothing was changed:{}", shown.collect::<String>())))
    }
}

/// The file that is being read.
pub(super) struct Source<'a> {
    pub(super) folder: &'a Path,
    line_ends: Vec<usize>,
    pub(super) mistakes: RefCell<Mistakes>,
}

impl<'a> Source<'a> {
    pub(super) fn new(text: &str, folder: &'a Path) -> Self {
        Self { folder, line_ends: text.match_indices('\n').map(|(at, _)| at).collect(), mistakes: RefCell::default() }
    }

    pub(super) fn line_at(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    pub(super) fn line<T>(&self, item: &Spanned<T>) -> usize {
        self.line_at(item.span().start)
    }

    pub(super) fn mistake(&self, line: usize, what: impl Display) {
        self.mistakes.borrow_mut().add(line, what);
    }
}

pub(super) type Value<'a> = Spanned<DeValue<'a>>;

/// Some TOML tables, of which the first that has a key gives its value. A faulty value reads as a missing one.
pub(super) struct Settings<'a> {
    pub(super) source: &'a Source<'a>,
    /// Where a missing key is reported.
    pub(super) line: usize,
    layers: Vec<&'a DeTable<'a>>,
    asked: RefCell<BTreeSet<&'static str>>,
}

impl<'a> Settings<'a> {
    pub(super) fn new(source: &'a Source<'a>, line: usize, layers: Vec<&'a DeTable<'a>>) -> Self {
        Self { source, line, layers, asked: RefCell::default() }
    }

    pub(super) fn value(&self, key: &'static str) -> Option<&'a Value<'a>> {
        self.asked.borrow_mut().insert(key);
        self.layers.iter().find_map(|layer| layer.get(key))
    }

    pub(super) fn has(&self, key: &'static str) -> bool {
        self.value(key).is_some()
    }

    pub(super) fn is_in_several_layers(&self, key: &str) -> bool {
        self.layers.iter().filter(|layer| layer.contains_key(key)).count() > 1
    }

    /// Reports a mistake at the key's line, or at our own if it is missing.
    pub(super) fn mistake(&self, key: &'static str, what: impl Display) {
        self.source.mistake(self.value(key).map_or(self.line, |value| self.source.line(value)), what);
    }

    pub(super) fn require(&self, key: &'static str, meaning: &str) {
        if !self.has(key) {
            self.source.mistake(self.line, format!("`{key}` is missing; give {meaning}"));
        }
    }

    /// Reports the keys of a table that nobody has asked for.
    pub(super) fn refuse_other_keys(&self, table: &DeTable<'_>, owner: &str, otherwise: &str) {
        let asked = self.asked.borrow();
        for key in table.keys().filter(|key| !asked.contains(&**key.get_ref())) {
            let near = nearest(key.get_ref(), asked.iter().copied());
            let hint = near.map_or_else(|| otherwise.to_owned(), |near| format!("did you mean `{near}`?"));
            self.source.mistake(self.source.line(key), format!("{owner} takes no `{}`; {hint}", key.get_ref()));
        }
    }

    fn checked<T>(&self, key: &str, value: &Value<'_>, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.source.mistake(self.source.line(value), format!("`{key}`: {error}"))).ok()
    }

    pub(super) fn flag(&self, key: &'static str) -> Option<bool> {
        let value = self.value(key)?;
        let flag = value.get_ref().as_bool().ok_or_else(|| Error::invalid("write true or false, without quotes"));
        self.checked(key, value, flag)
    }

    pub(super) fn is_set(&self, key: &'static str) -> bool {
        self.flag(key) == Some(true)
    }

    /// A string or a whole number, as the file has it.
    pub(super) fn read<T>(&self, key: &'static str, parse: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        let value = self.value(key)?;
        self.checked(key, value, text_of(value).and_then(parse))
    }

    /// Like [`read`](Self::read), for one value or a list of them.
    pub(super) fn read_list<T>(&self, key: &'static str, parse: impl Fn(&str) -> Result<T>) -> Option<Vec<T>> {
        let value = self.value(key)?;
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| &items[..]);
        if items.is_empty() {
            return self.checked(key, value, Err(Error::invalid("the list is empty")));
        }
        let read: Vec<_> = items.iter().map(|item| self.checked(key, item, text_of(item).and_then(&parse))).collect();
        read.into_iter().collect()
    }

    /// With its variables replaced.
    pub(super) fn text(&self, key: &'static str) -> Option<String> {
        self.read(key, variables::expand)
    }

    pub(super) fn parsed<T: FromStr<Err: Display>>(&self, key: &'static str) -> Option<T> {
        self.read(key, |text| {
            variables::expand(text)?.parse().map_err(|error: T::Err| Error::invalid(error.to_string()))
        })
    }

    pub(super) fn choice<T: Copy>(&self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        self.read(key, |text| {
            let names = || choices.iter().map(|(name, _)| *name);
            choices.iter().find(|(name, _)| *name == text).map(|(_, choice)| *choice).ok_or_else(|| {
                let near = nearest(text, names()).map(|near| format!("did you mean {near}? ")).unwrap_or_default();
                Error::invalid(format!("{near}It is one of {}", names().collect::<Vec<_>>().join(", ")))
            })
        })
    }

    pub(super) fn sql<T>(&self, key: &'static str, parse: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        self.read(key, |text| parse(&variables::refuse(text)?))
    }

    /// Files that can be read more than once.
    pub(super) fn paths(&self, key: &'static str) -> Option<Vec<PathBuf>> {
        self.read_list(key, |text| {
            let path = variables::path(text, self.source.folder)?;
            if text == "-" || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
                return Err(Error::invalid("a job reads its input more than once, so save the stream to a file"));
            }
            Ok(path)
        })
    }
}

pub(super) fn text_of<'v>(value: &'v Value<'_>) -> Result<&'v str> {
    match value.get_ref() {
        DeValue::String(text) => Ok(text),
        DeValue::Integer(number) if number.radix() == 10 => Ok(number.as_str()),
        other => Err(Error::invalid(format!("write text in quotes or a whole number, not this {}", other.type_str()))),
    }
}
