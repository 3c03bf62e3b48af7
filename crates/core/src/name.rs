use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The name of a table, with the schema or namespace levels that the user gave, if any.
///
/// It parses from `name` or `schema.name`. A part that holds a dot or a quote is written in double quotes, as in SQL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableName {
    namespace: Vec<String>,
    name: String,
}

impl TableName {
    /// A name from its parts, taken literally.
    pub fn new(namespace: impl IntoIterator<Item = impl Into<String>>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into_iter().map(Into::into).collect(), name: name.into() }
    }

    /// The levels above the table; none means the catalog's default.
    pub fn namespace(&self) -> &[String] {
        &self.namespace
    }

    /// The last part.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            Error::invalid(format!(
                "'{text}' is not a table name; write name or schema.name, with double quotes round a part that holds \
                 a dot or a quote"
            ))
        };
        let mut namespace = Vec::new();
        let mut rest = text;
        loop {
            let (part, after) = split_part(rest).filter(|(part, _)| !part.is_empty()).ok_or_else(malformed)?;
            if after.is_empty() {
                return Ok(Self { namespace, name: part });
            }
            namespace.push(part);
            rest = after.strip_prefix('.').ok_or_else(malformed)?;
        }
    }
}

fn split_part(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (part, after) = text.split_at(text.find(['.', '"']).unwrap_or(text.len()));
        return Some((part.to_owned(), after));
    };
    let mut part = String::new();
    loop {
        let (piece, after) = rest.split_once('"')?;
        part.push_str(piece);
        let Some(after_doubled_quote) = after.strip_prefix('"') else { return Some((part, after)) };
        part.push('"');
        rest = after_doubled_quote;
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, part) in self.namespace.iter().chain([&self.name]).enumerate() {
            let separator = if index == 0 { "" } else { "." };
            if part.chars().all(|letter| letter.is_alphanumeric() || letter == '_') {
                write!(f, "{separator}{part}")?;
            } else {
                write!(f, "{separator}\"{}\"", part.replace('"', "\"\""))?;
            }
        }
        Ok(())
    }
}

/// The candidate that a mistyped name most likely meant, if any is close.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing is quadratic in the length, and a longer name is no typo.
    let fold = |name: &str| name.chars().take(128).flat_map(char::to_lowercase).collect::<String>();
    let wanted = fold(wanted);
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&wanted, &fold(candidate)), candidate))
        .filter(|(likeness, _)| *likeness >= 0.7)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_parts_keep_their_dots_and_quotes() {
        let name: TableName = r#""s,1"."a""b.c""#.parse().unwrap();
        assert_eq!(name, TableName::new(["s,1"], "a\"b.c"));
        assert_eq!(name.to_string().parse::<TableName>().unwrap(), name);
    }

    #[test]
    fn malformed_names_are_refused() {
        for text in ["", "a.", ".a", "a..b", "\"a", "\"a\"b", "a\"b\""] {
            assert!(text.parse::<TableName>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(nearest("evnts", ["orders", "events"]), Some("events"));
        assert_eq!(nearest("zzz", ["orders", "events"]), None);
    }
}
