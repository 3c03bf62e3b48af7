//! How the text of a JSON column travels inside a line of JSON without changing.

use std::borrow::Cow;

use lakecull_core::value::excerpt;
use lakecull_core::{Error, Result};
use serde_json::value::RawValue;

/// The bare words that DuckDB and Python write although JSON does not allow them, and the strings that stand in for
/// them while a line is parsed. The escape tells those from strings that the line had.
pub(crate) const SPECIAL_FLOATS: [(&str, &str); 3] =
    [("NaN", r#""\u004eaN""#), ("Infinity", r#""\u0049nfinity""#), ("-Infinity", r#""\u002dInfinity""#)];

/// The value of a JSON column as a member of a line of JSON, in a form that reads back as the same text.
///
/// That is the value itself, unless a line cannot hold it unchanged: `null`, which would be SQL's NULL, or text with
/// line breaks, outer spaces or NaN. Such text becomes a string whose first character is needlessly escaped.
pub fn embed_json(document: &str) -> Cow<'_, str> {
    if can_stand_in_line(document) {
        return document.into();
    }
    match document.as_bytes().first() {
        Some(first) if first.is_ascii() => {
            let rest = serde_json::Value::from(&document[1..]).to_string();
            format!("\"\\u{first:04x}{}", &rest[1..]).into()
        }
        _ => serde_json::Value::from(document).to_string().into(),
    }
}

/// The text that a member of a line gives a JSON column. It reverses [`embed_json`].
pub(crate) fn extract(member: &str) -> Result<Cow<'_, str>> {
    if starts_with_ascii_escape(member)
        && let Ok(text) = serde_json::from_str::<String>(member)
        && !can_stand_in_line(&text)
    {
        // Some encoders escape `<` or `"` in any string, but none escapes a bracket.
        match validate(&text) {
            Ok(()) => return Ok(text.into()),
            Err(error) if text.starts_with(['{', '[']) => return Err(error),
            Err(_) => {}
        }
    }
    Ok(unquote_special_floats(member))
}

pub(crate) fn validate(document: &str) -> Result<()> {
    match serde_json::from_str::<&RawValue>(&quote_special_floats(document)) {
        Ok(_) => Ok(()),
        Err(why) => Err(Error::invalid(format!("'{}' is not valid JSON: {why}", excerpt(document)))),
    }
}

fn can_stand_in_line(document: &str) -> bool {
    document != "null"
        && !document.contains(['\n', '\r'])
        && !starts_with_ascii_escape(document)
        && unquote_special_floats(document) == document
        && serde_json::from_str::<&RawValue>(document).is_ok_and(|value| value.get().len() == document.len())
}

fn starts_with_ascii_escape(json: &str) -> bool {
    matches!(json.as_bytes(), [b'"', b'\\', b'u', b'0', b'0', b'0'..=b'7', ..])
}

/// Makes JSON of a line that has [`SPECIAL_FLOATS`].
pub(crate) fn quote_special_floats(line: &str) -> Cow<'_, str> {
    if !line.contains("NaN") && !line.contains("Infinity") {
        return line.into();
    }
    let (mut quoted, mut rest, mut in_string, mut is_escaped) = (String::new(), line, false, false);
    while let Some(letter) = rest.chars().next() {
        if let Some((word, string)) = SPECIAL_FLOATS.iter().find(|(word, _)| !in_string && rest.starts_with(word)) {
            quoted.push_str(string);
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        quoted.push(letter);
        rest = &rest[letter.len_utf8()..];
    }
    quoted.into()
}

pub(crate) fn unquote_special_floats(json: &str) -> Cow<'_, str> {
    let mut json = Cow::Borrowed(json);
    for (word, string) in SPECIAL_FLOATS {
        if json.contains(string) {
            json = json.replace(string, word).into();
        }
    }
    json
}
