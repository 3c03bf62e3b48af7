//! Partition keys as users write them.

use sqlparser::dialect::DuckDbDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::Period;
use crate::{Error, Result};

/// A partition key as a user asks for it. Each format gives the function its own meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionRequest {
    /// The name of the top-level source column.
    pub column: String,
    /// The function of it.
    pub function: PartitionFunction,
}

/// The function in a [`PartitionRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartitionFunction {
    /// `region`
    Identity,
    /// `year(ts)`, `month(ts)`, `day(ts)`, `hour(ts)`
    Period(Period),
    /// `bucket(16, id)`
    Bucket(u32),
    /// `truncate(4, code)`
    Truncate(u32),
}

impl PartitionRequest {
    /// Reads a list such as `region, year(ts), bucket(16, "user id")`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let malformed = |why: &str| {
            Error::invalid(format!(
                "cannot read the partition keys: {why}; separate them with commas, and write each as column, \
                 year(column), month(column), day(column), hour(column), bucket(N, column) or truncate(N, column)"
            ))
        };
        let mut tokens =
            Tokenizer::new(&DuckDbDialect, text).tokenize().map_err(|error| malformed(&error.to_string()))?;
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));

        let mut requests = Vec::new();
        let mut rest = tokens.as_slice();
        loop {
            let (request, after) = first_key(rest).map_err(|why| malformed(&why))?;
            if requests.contains(&request) {
                return Err(Error::invalid(format!("the partition key on \"{}\" is given twice", request.column)));
            }
            requests.push(request);
            match after {
                [] => return Ok(requests),
                [Token::Comma, after @ ..] => rest = after,
                [other, ..] => return Err(malformed(&format!("{other} is out of place"))),
            }
        }
    }
}

fn first_key(tokens: &[Token]) -> Result<(PartitionRequest, &[Token]), String> {
    use Token::{Comma, LParen, Number, RParen, Word};
    let (column, function, rest) = match tokens {
        [Word(name), LParen, Word(column), RParen, rest @ ..] => {
            let period = match name.value.to_ascii_lowercase().as_str() {
                "year" => Period::Year,
                "month" => Period::Month,
                "day" => Period::Day,
                "hour" => Period::Hour,
                _ => return Err(format!("{name}(column) is not a partition function")),
            };
            (column, PartitionFunction::Period(period), rest)
        }
        [Word(name), LParen, Number(size, _), Comma, Word(column), RParen, rest @ ..] => {
            let size = (size.parse::<i32>().ok().filter(|size| *size > 0).map(i32::unsigned_abs))
                .ok_or_else(|| format!("N must be a whole number from 1 to {}, not {size}", i32::MAX))?;
            let function = match name.value.to_ascii_lowercase().as_str() {
                "bucket" => PartitionFunction::Bucket(size),
                "truncate" => PartitionFunction::Truncate(size),
                _ => return Err(format!("{name}(N, column) is not a partition function")),
            };
            (column, function, rest)
        }
        [Word(name), LParen, ..] => return Err(format!("the arguments of {name} are wrong")),
        [Word(column), rest @ ..] => (column, PartitionFunction::Identity, rest),
        [other, ..] => return Err(format!("{other} is out of place")),
        [] => return Err("a key is missing".to_owned()),
    };
    Ok((PartitionRequest { column: column.value.clone(), function }, rest))
}
