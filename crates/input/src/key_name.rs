use lakecull_core::predicate::{BoundExpression, Clock, Expression, col};
use lakecull_core::{Error, Result, Schema, TableName};

/// A key column: its name in the input and in the table. Text converts to one whose two names are the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyName {
    input: String,
    table: String,
    /// Whether `table` is SQL, unless a column has that very name.
    may_be_sql: bool,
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
        Self { input: input.into(), table: table.into(), may_be_sql: false }
    }

    /// A key column whose values are compared with an expression of the table's, such as `lower(email)` or `owner.id`.
    ///
    /// The input's values are taken as they are.
    pub fn expression(input: impl Into<String>, sql: impl Into<String>) -> Self {
        Self { may_be_sql: true, ..Self::new(input, sql) }
    }

    /// What a row's key is made of.
    pub(crate) fn bind(&self, schema: &Schema, clock: Clock) -> Result<BoundExpression> {
        let is_sql = self.may_be_sql && schema.column(&self.table).is_err();
        let expression = if is_sql { Expression::parse(&self.table) } else { Ok(col(&self.table).into()) };
        // Text that is no SQL either is most likely a misspelt name with a space in it.
        let expression = expression
            .or_else(|error| if self.table.contains('(') { Err(error) } else { Ok(col(&self.table).into()) })?;
        let bound = expression.bind(&TableName::new(Vec::<String>::new(), ""), schema, clock)?;
        if bound.columns().is_empty() {
            return Err(Error::invalid(format!("the key {} reads no column of the table", self.table)));
        }
        Ok(bound)
    }

    /// The name in the input.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// The name in the table, or the expression.
    pub fn table(&self) -> &str {
        &self.table
    }

    /// Reads a list such as `tenant, uid=user_id`, where the input's name comes before the `=`.
    ///
    /// A name that holds a comma, an `=` or a quote is written in double quotes, as in SQL. After the `=` may
    /// stand an [expression](Self::expression), as in `email=lower(email)`.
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
            let (table_side, is_renamed) = after.strip_prefix('=').map_or((rest, false), |after| (after, true));
            let (key, after) = match split_sql(table_side).filter(|_| is_renamed) {
                Some((sql, after)) => (Self::expression(input, sql), after),
                None => {
                    let (table, after) = split_name(table_side).ok_or_else(malformed)?;
                    (
                        Self {
                            may_be_sql: !is_word(&table) && !table_side.trim_start().starts_with('"'),
                            ..Self::new(input, table)
                        },
                        after,
                    )
                }
            };
            keys.push(key);
            if after.is_empty() {
                return Ok(keys);
            }
            rest = after.strip_prefix(',').ok_or_else(malformed)?;
        }
    }
}

fn is_word(name: &str) -> bool {
    name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

/// The text up to the first comma or `=` outside quotes and brackets. None if that is just a name, or is unbalanced.
fn split_sql(text: &str) -> Option<(&str, &str)> {
    let (mut depth, mut quote) = (0_usize, None);
    let mut end = text.len();
    for (offset, letter) in text.char_indices() {
        match (letter, quote) {
            (_, Some(open)) => quote = (letter != open).then_some(open),
            ('"' | '\'', _) => quote = Some(letter),
            ('(' | '[', _) => depth += 1,
            (')' | ']', _) => depth = depth.checked_sub(1)?,
            (',' | '=', _) if depth == 0 => {
                end = offset;
                break;
            }
            _ => {}
        }
    }
    let (sql, after) = text.split_at(end);
    let is_name = split_name(sql).is_none_or(|(_, rest)| rest.is_empty());
    (depth == 0 && quote.is_none() && !is_name).then_some((sql.trim(), after))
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
    let quoted =
        |name: &str| if is_word(name) { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) };
    let entry = format!("{}={}", quoted(input), quoted(table));
    format!("`KeyName::parse_list({entry:?})`")
}
