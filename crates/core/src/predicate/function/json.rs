//! Looking inside JSON. A document is only scanned, never built in memory, so its depth does not matter.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserializer, IgnoredAny, MapAccess};
use serde_json::value::RawValue;

use super::call::{Call, Signature};
use super::types::is_integer;
use crate::predicate::error::unsupported;
use crate::value::excerpt;
use crate::{Error, Result, Type, Value};

enum Step {
    Key(String),
    /// Negative to count from the end.
    Index(i128),
    /// Of a JSON pointer: whichever the value at hand takes.
    KeyOrIndex(String),
}

/// `->`, or with the result VARCHAR `->>`.
pub(super) fn extract(call: &Call<'_>, result: Type) -> Result<Signature> {
    let by_index = is_integer(&call.type_or(1, Type::Varchar)?);
    let constant = match call.constant(1) {
        Some(Value::Bytes(_)) => Some(parse_path(call.constant_text(1, "a path")?)?),
        _ => None,
    };
    Ok(Signature::new([Type::Varchar, if by_index { Type::Int64 } else { Type::Varchar }], result, move |batch| {
        let documents = batch.strings(0)?;
        let indexes = by_index.then(|| batch.integers(1)).transpose()?;
        let paths = (!by_index).then(|| batch.strings(1)).transpose()?;
        batch.make_strings(|row, text| {
            let document = documents.get(row)?;
            let found = match (&constant, &paths) {
                (Some(path), _) => follow(document, path)?,
                (_, Some(paths)) => follow(document, &parse_path(paths.get(row)?)?)?,
                _ => follow(document, &[Step::Index(indexes.as_ref().map_or(0, |indexes| indexes.get(row)))])?,
            };
            let shown = match found {
                Some(found) if *batch.result == Type::Json => Some(minify(found)?.into()),
                Some(found) => unquoted(found)?,
                None => None,
            };
            Ok(shown.map(|shown| text.extend_from_slice(shown.as_bytes())).is_some())
        })
    }))
}

pub(super) fn valid(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Type::Varchar], Type::Boolean, |batch| {
        let texts = batch.strings(0)?;
        batch.make_booleans(|row| match validate(texts.get(row)?) {
            Err(error) if error.kind() == crate::ErrorKind::Unsupported => Err(error),
            outcome => Ok(outcome.is_ok()),
        })
    }))
}

/// 0 for a value that is no array.
pub(super) fn array_length(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Type::Varchar], Type::UInt64, |batch| {
        let documents = batch.strings(0)?;
        batch.make_integers(|row| match serde_json::from_str::<Vec<IgnoredAny>>(documents.get(row)?) {
            Ok(elements) => Ok(elements.len() as i128),
            Err(_) => validate(documents.get(row)?).map(|()| 0),
        })
    }))
}

pub(super) fn validate(document: &str) -> Result<()> {
    serde_json::from_str::<IgnoredAny>(document).map(|_| ()).map_err(|error| malformed(document, &error))
}

/// The text of a document that is cast to another type. None for `null`.
pub(super) fn scalar_text<'a>(document: &'a str, to: &Type) -> Result<Option<Cow<'a, str>>> {
    if to.is_nested() {
        return Err(unsupported(&format!("the cast of JSON to {to}")));
    }
    validate(document)?;
    let is_number = super::types::is_number(to);
    Ok(match document.trim_ascii() {
        "true" if is_number => Some("1".into()),
        "false" if is_number => Some("0".into()),
        text => match text.parse::<f64>() {
            Ok(number) if *to == Type::Boolean => Some((number != 0.0).to_string().into()),
            Ok(number) if is_integer(to) && text.contains(['.', 'e', 'E']) => {
                Some(number.round_ties_even().to_string().into())
            }
            _ => unquoted(text)?,
        },
    })
}

/// The error for a document that is not JSON. It is `Unsupported` if DuckDB would read it.
fn malformed(document: &str, error: &serde_json::Error) -> Error {
    let message = format!("'{}' is not JSON: {error}", excerpt(document));
    let (mut strict, mut rest) = (String::new(), tokens(document).peekable());
    while let Some(token) = rest.next() {
        let is_special = |name: &&str| token.trim_start_matches('-').eq_ignore_ascii_case(name);
        match token {
            "," if matches!(rest.peek(), Some(&("]" | "}"))) => {}
            _ if ["nan", "inf", "infinity"].iter().any(is_special) => strict.push_str("0 "),
            _ => strict.extend([token, " "]),
        }
    }
    if serde_json::from_str::<IgnoredAny>(&strict).is_ok() {
        Error::unsupported(message)
    } else {
        Error::invalid(message)
    }
}

/// Reads `$.a."b c"[0]`, the pointer `/a/0`, or a plain key.
fn parse_path(path: &str) -> Result<Vec<Step>> {
    let invalid = || Error::invalid(format!("'{}' is not a JSON path such as '$.items[0].name'", excerpt(path)));
    let wildcard = || unsupported("a JSON path with *");
    if let Some(pointer) = path.strip_prefix('/') {
        return Ok(pointer
            .split('/')
            .map(|step| Step::KeyOrIndex(step.replace("~1", "/").replace("~0", "~")))
            .collect());
    }
    let Some(mut rest) = path.strip_prefix('$') else {
        return match path {
            "" => Ok(Vec::new()),
            "*" => Err(wildcard()),
            _ => Ok(vec![Step::Key(path.to_owned())]),
        };
    };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = if let Some(quoted) = rest.strip_prefix(".\"") {
            let (key, after) = quoted.split_once('"').filter(|(key, _)| !key.contains('\\')).ok_or_else(invalid)?;
            (Step::Key(key.to_owned()), after)
        } else if let Some(plain) = rest.strip_prefix('.') {
            match plain.split_at(plain.find(['.', '[']).unwrap_or(plain.len())) {
                ("", _) => return Err(invalid()),
                (key, _) if key.starts_with('*') => return Err(wildcard()),
                (key, after) => (Step::Key(key.to_owned()), after),
            }
        } else {
            match rest.strip_prefix('[').and_then(|index| index.split_once(']')).ok_or_else(invalid)? {
                ("*", _) => return Err(wildcard()),
                (index, after) => {
                    let index = index.strip_prefix('#').filter(|back| back.starts_with('-')).unwrap_or(index);
                    (Step::Index(index.parse::<i64>().map_err(|_| invalid())?.into()), after)
                }
            }
        };
        steps.push(step);
        rest = after;
    }
    Ok(steps)
}

/// The text of the value at the end of a path. The first step also checks the whole document.
fn follow<'a>(document: &'a str, path: &[Step]) -> Result<Option<&'a str>> {
    let mut value = document.trim_ascii();
    let failed = |error| malformed(document, &error);
    for step in path {
        let element = |index: i128| {
            let elements: Vec<&RawValue> = serde_json::from_str(value).map_err(failed)?;
            let index = if index < 0 { elements.len() as i128 + index } else { index };
            Ok::<_, Error>(usize::try_from(index).ok().and_then(|index| elements.get(index).copied()))
        };
        let found = match (step, value.as_bytes().first()) {
            (Step::Key(key) | Step::KeyOrIndex(key), Some(b'{')) => {
                let mut reader = serde_json::Deserializer::from_str(value);
                let found = reader.deserialize_map(FirstMember(key)).map_err(failed)?;
                reader.end().map_err(failed)?;
                found
            }
            (Step::Index(index), Some(b'[')) => element(*index)?,
            (Step::KeyOrIndex(index), Some(b'[')) => element(index.parse::<u64>().map_or(i128::MAX, i128::from))?,
            _ => validate(value).map(|()| None)?,
        };
        let Some(found) = found else { return Ok(None) };
        value = found.get();
    }
    if path.is_empty() {
        validate(value)?;
    }
    Ok(Some(value))
}

/// Finds a key's value in an object. As in DuckDB, the first of several counts.
struct FirstMember<'a>(&'a str);

impl<'de> de::Visitor<'de> for FirstMember<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut members: M) -> Result<Self::Value, M::Error> {
        #[derive(serde::Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        let mut found = None;
        while let Some((Key(key), value)) = members.next_entry::<Key<'de>, &RawValue>()? {
            found = found.or((key == self.0).then_some(value));
        }
        Ok(found)
    }
}

/// A string's contents, None for `null`, and any other value as JSON.
fn unquoted(value: &str) -> Result<Option<Cow<'_, str>>> {
    Ok(match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        _ if value == "null" => None,
        Some(plain) if !plain.contains('\\') => Some(plain.into()),
        Some(_) => Some(serde_json::from_str::<String>(value).map_err(|error| malformed(value, &error))?.into()),
        None => Some(minify(value)?.into()),
    })
}

/// A valid value as DuckDB writes it: without spaces or needless escapes, and with its floats in one notation.
fn minify(value: &str) -> Result<String> {
    let mut text = String::with_capacity(value.len());
    for token in tokens(value) {
        if token.starts_with('"') && token.contains('\\') {
            let contents = unquoted(token)?.unwrap_or_default();
            text.push_str(&serde_json::to_string(&contents).map_err(|error| malformed(value, &error))?);
            continue;
        }
        match token.parse::<f64>().ok().filter(|number| number.is_finite()) {
            Some(_) if token == "-0" => text.push('0'),
            Some(number) if token.contains(['.', 'e', 'E']) => text.push_str(&match number.abs() {
                0.0 | 1e-6..1e21 if number.fract() == 0.0 => format!("{number}.0"),
                1e-6..1e21 => number.to_string(),
                _ => format!("{number:e}"),
            }),
            _ => text.push_str(token),
        }
    }
    Ok(text)
}

/// Punctuation, strings with their quotes, and the words between them.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = if rest.as_bytes().first()? == &b'"' {
            let mut is_escaped = true;
            let closes = |byte: u8| {
                let was_escaped = std::mem::take(&mut is_escaped);
                is_escaped = !was_escaped && byte == b'\\';
                !was_escaped && byte == b'"'
            };
            rest.bytes().position(closes).map(|last| last + 1)
        } else {
            rest.find(|letter: char| letter.is_ascii_whitespace() || "{}[],:\"".contains(letter)).map(|end| end.max(1))
        };
        let (token, after) = rest.split_at(length.unwrap_or(rest.len()));
        rest = after;
        Some(token)
    })
}
