use lakecull_core::{Error, Result};

/// A key column: its name in the input and in the table. Text converts to one whose two names are the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyName {
    input: String,
    table: String,
}

impl From<&str> for KeyName {
    fn from(name: &str) -> Self {
        Self::new(name, name)
    }
}

impl From<String> for KeyName {
    fn from(name: String) -> Self {
        Self::new(name.clone(), name)
    }
}

impl KeyName {
    /// A key column, from its two names. In text without a header, an `input` from `1` up picks a field by position.
    pub fn new(input: impl Into<String>, table: impl Into<String>) -> Self {
        Self { input: input.into(), table: table.into() }
    }

    /// The name in the input.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// The name in the table.
    pub fn table(&self) -> &str {
        &self.table
    }

    /// Reads a list such as `tenant, uid=user_id`, where the input's name comes before the `=`.
    ///
    /// A name that holds a comma, an `=` or a quote is written in double quotes, as in SQL.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let malformed = || {
            Error::invalid(format!(
                "'{text}' is not a list of key columns; write names with commas between them, and input=table where \
                 the two names differ"
            ))
        };
        let mut keys = Vec::new();
        let mut rest = text;
        loop {
            let (input, after) = split_name(rest).ok_or_else(malformed)?;
            let (table, after) = match after.strip_prefix('=') {
                Some(after) => split_name(after).ok_or_else(malformed)?,
                None => (input.clone(), after),
            };
            keys.push(Self { input, table });
            if after.is_empty() {
                return Ok(keys);
            }
            rest = after.strip_prefix(',').ok_or_else(malformed)?;
        }
    }
}

fn split_name(text: &str) -> Option<(String, &str)> {
    let text = text.trim_start();
    let Some(mut rest) = text.strip_prefix('"') else {
        let (name, after) = text.split_at(text.find([',', '=', '"']).unwrap_or(text.len()));
        return (!name.is_empty()).then(|| (name.trim_end().to_owned(), after));
    };
    let mut name = String::new();
    loop {
        let (piece, after) = rest.split_once('"')?;
        name.push_str(piece);
        let Some(after_doubled_quote) = after.strip_prefix('"') else { return Some((name, after.trim_start())) };
        name.push('"');
        rest = after_doubled_quote;
    }
}

/// For a message, the option that takes `table`'s keys from `input`.
pub(crate) fn renaming(input: &str, table: &str) -> String {
    let is_word = |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    let quoted =
        |name: &str| if is_word(name) { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) };
    let entry = format!("{}={}", quoted(input), quoted(table));
    format!("`KeyName::parse_list({entry:?})`")
}
