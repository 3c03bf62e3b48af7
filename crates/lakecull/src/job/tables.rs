//! From names and patterns to the lake's tables.

use std::collections::HashSet;

use lakecull_core::{Error, ErrorKind, Result, TableName, nearest};
use regex::{Regex, RegexBuilder};

use super::variables;
use crate::Lake;

/// The schema that a DuckLake's bare names are in.
const DUCKLAKE_SCHEMA: &str = "main";

/// A table's name, or a pattern in which `*` stands for any characters and `?` for one.
pub(super) struct Selector {
    pub(super) line: usize,
    pub(super) text: String,
    name: TableName,
    /// For the schema and for the last part.
    pattern: Option<[Regex; 2]>,
}

impl Selector {
    pub(super) fn parse(text: &str, line: usize) -> Result<Self> {
        let text = variables::expand(text)?;
        let name: TableName = text.parse()?;
        let is_pattern = text.split('"').step_by(2).any(|unquoted| unquoted.contains(['*', '?']));
        let pattern = match is_pattern {
            true => Some([wildcards(&name.namespace().join("."))?, wildcards(name.name())?]),
            false => None,
        };
        Ok(Self { line, text, name, pattern })
    }

    pub(super) fn is_pattern(&self) -> bool {
        self.pattern.is_some()
    }
}

fn wildcards(part: &str) -> Result<Regex> {
    let piece = |letter: char| match letter {
        '*' => ".*".to_owned(),
        '?' => ".".to_owned(),
        _ => regex::escape(letter.encode_utf8(&mut [0; 4])),
    };
    let mut builder = RegexBuilder::new(&format!("^{}$", part.chars().map(piece).collect::<String>()));
    let built = builder.case_insensitive(true).dot_matches_new_line(true).build();
    built.map_err(|_| Error::invalid("the pattern is too long"))
}

/// Finds tables. It lists them once at most, so that a pattern means the same in every step.
pub(super) struct Finder<'a> {
    lake: &'a Lake,
    listing: Option<Vec<TableName>>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(lake: &'a Lake) -> Self {
        Self { lake, listing: None }
    }

    /// Full names. A name that no table has stays as it is: an erasure can still use that of a dropped table.
    pub(super) async fn find(&mut self, selector: &Selector) -> Result<Vec<TableName>> {
        let Some([schema, last]) = &selector.pattern else {
            return match self.lake.engine.describe(&selector.name).await {
                Ok(table) => Ok(vec![table.name.clone()]),
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(vec![selector.name.clone()]),
                // Without its full name, the table's own entry would not win over a pattern.
                Err(error) => Err(error.context(&selector.text)),
            };
        };
        let tables = match &mut self.listing {
            Some(tables) => tables,
            unlisted => unlisted.insert(self.lake.tables().await?),
        };
        let is_bare = selector.name.namespace().is_empty();
        let is_ducklake = self.lake.address().is_some_and(|address| address.starts_with("ducklake:"));
        let is_in_schema = |table: &&TableName| match is_bare {
            true => !is_ducklake || table.namespace().join(".").eq_ignore_ascii_case(DUCKLAKE_SCHEMA),
            false => schema.is_match(&table.namespace().join(".")),
        };
        let named = || tables.iter().filter(|table| last.is_match(table.name()));
        let found: Vec<TableName> = named().filter(is_in_schema).cloned().collect();
        let text = &selector.text;
        if is_bare && found.iter().map(TableName::namespace).collect::<HashSet<_>>().len() > 1 {
            return Err(Error::invalid(format!(
                "{text} matches tables of several namespaces; put one before it, or write *.{text} for all"
            )));
        }
        if !found.is_empty() {
            return Ok(found);
        }
        let near = nearest(&selector.name.name().replace(['*', '?'], ""), tables.iter().map(TableName::name));
        let near = named().next().or_else(|| tables.iter().find(|table| Some(table.name()) == near));
        let hint = near.map(|near| format!("; the nearest is {near}")).unwrap_or_default();
        Err(Error::invalid(format!("{text} matches no table{hint}")))
    }
}
