//! Regular expressions, and LIKE with a pattern that differs from row to row.

use std::borrow::Cow;

use regex::{Regex, RegexBuilder};

use super::batch::{Batch, check_length};
use super::call::{Call, Signature};
use crate::Type::{Boolean, Int32, Varchar};
use crate::predicate::error::unsupported;
use crate::predicate::like::Pattern;
use crate::value::excerpt;
use crate::value::message::utf8;
use crate::{Error, Result, Value};

pub(super) fn like(call: &Call<'_>) -> Result<Signature> {
    let escape = match call.constant_text(2, "its escape character")? {
        text if text.len() <= 1 => text.chars().next(),
        _ => return Err(Error::invalid("an escape character must be one ASCII character")),
    };
    Ok(Signature::new([Varchar, Varchar, Varchar], Boolean, move |batch| {
        let (texts, patterns) = (batch.strings(0)?, batch.strings(1)?);
        batch.make_booleans(|row| Ok(Pattern::new(patterns.get(row)?, escape)?.matches(texts.bytes(row))))
    }))
}

/// The second argument of a function, as a regular expression.
struct Expression {
    options: String,
    is_anchored: bool,
    /// Compiled once, if it is the same in every row.
    constant: Option<Regex>,
}

impl Expression {
    fn of(call: &Call<'_>, options_at: usize, is_anchored: bool) -> Result<Self> {
        let options = if call.count() > options_at { call.constant_text(options_at, "its options")? } else { "" };
        let allowed = if options_at == 3 { "cilmnpsg" } else { "cilmnps" };
        if let Some(unknown) = options.chars().find(|option| !allowed.contains(*option)) {
            return Err(Error::invalid(format!("{} has no option '{unknown}'", call.name())));
        }
        let mut expression = Self { options: options.to_owned(), is_anchored, constant: None };
        if let Some(Value::Bytes(pattern)) = call.constant(1) {
            expression.constant = Some(expression.compile(utf8(pattern)?)?);
        }
        Ok(expression)
    }

    fn compile(&self, pattern: &str) -> Result<Regex> {
        let last_of = |options: &str| self.options.chars().rfind(|option| options.contains(*option));
        let translated = if self.options.contains('l') { regex::escape(pattern) } else { from_re2(pattern)? };
        let build = |text: &str| {
            let mut builder = RegexBuilder::new(text);
            builder
                .case_insensitive(last_of("ci") == Some('i'))
                .dot_matches_new_line(last_of("mnps") == Some('s'))
                .octal(true);
            builder.build().map_err(|error| {
                let reason =
                    error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
                Error::invalid(format!("'{}' is not a regular expression: {reason}", excerpt(pattern)))
            })
        };
        // The bare pattern is checked first, since `a)(b` would be valid inside the anchors.
        let bare = build(&translated)?;
        if self.is_anchored { build(&format!(r"\A(?:{translated})\z")) } else { Ok(bare) }
    }

    /// Gives each row's expression, compiling one only when it differs from the row before.
    fn by_row<'a>(&'a self, batch: &Batch<'_>) -> Result<impl FnMut(usize) -> Result<Cow<'a, Regex>> + use<'a>> {
        let patterns = batch.strings(1)?;
        let mut last: Option<(usize, Regex)> = None;
        Ok(move |row| {
            if let Some(constant) = &self.constant {
                return Ok(Cow::Borrowed(constant));
            }
            let same = last.take().filter(|(earlier, _)| patterns.bytes(*earlier) == patterns.bytes(row));
            let regex = same.map_or_else(|| self.compile(patterns.get(row)?), |(_, regex)| Ok(regex))?;
            last = Some((row, regex.clone()));
            Ok(Cow::Owned(regex))
        })
    }
}

/// Rewrites a pattern of RE2, which DuckDB uses, so that the `regex` crate matches the same texts.
///
/// In RE2 `\d`, `\w`, `\s` and `\b` know only ASCII, classes do not nest, and a `{` that opens no count is plain.
fn from_re2(pattern: &str) -> Result<String> {
    let (mut translated, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(letter) = rest.chars().next() {
        rest = &rest[letter.len_utf8()..];
        match letter {
            '\\' => rest = translate_escape(rest, in_class, &mut translated)?,
            '[' if !in_class => {
                in_class = true;
                translated.push('[');
                for (opening, written) in [('^', "^"), (']', r"\]")] {
                    if let Some(after) = rest.strip_prefix(opening) {
                        translated.push_str(written);
                        rest = after;
                    }
                }
            }
            '[' if rest.starts_with(':') && rest.contains(":]") => {
                let (name, after) = rest.split_once(":]").unwrap_or_default();
                translated.extend(["[", name, ":]"]);
                rest = after;
            }
            '-' if in_class && translated.ends_with('-') => translated.push_str(r"\-"),
            '[' | '&' | '~' if in_class => translated.extend(['\\', letter]),
            '{' if !opens_count(rest) => translated.push_str(r"\{"),
            _ => {
                in_class &= letter != ']';
                translated.push(letter);
            }
        }
    }
    Ok(translated)
}

fn opens_count(rest: &str) -> bool {
    let after = rest.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ',');
    rest.starts_with(|letter: char| letter.is_ascii_digit()) && after.starts_with('}')
}

/// Translates what follows a backslash, and returns the rest of the pattern.
fn translate_escape<'a>(pattern: &'a str, in_class: bool, translated: &mut String) -> Result<&'a str> {
    let mut letters = pattern.chars();
    let (letter, mut rest) = (letters.next(), letters.as_str());
    let class = match letter {
        Some('d' | 'D') => "0-9",
        Some('w' | 'W') => "0-9A-Za-z_",
        Some('s' | 'S') => r"\t\n\f\r ",
        _ => "",
    };
    match letter {
        Some(letter) if !class.is_empty() => {
            translated.extend([if letter.is_ascii_uppercase() { "[^" } else { "[" }, class, "]"]);
            // A dash after a class is plain, as in `[\w-.]`.
            if let Some(after) = rest.strip_prefix('-').filter(|_| in_class) {
                translated.push_str(r"\-");
                rest = after;
            }
        }
        Some('b') if !in_class => translated.push_str(r"(?-u:\b)"),
        Some('B') if !in_class => translated.push_str(r"(?-u:\B)"),
        Some(plain @ ('<' | '>')) => translated.push(plain),
        Some('Q') => {
            let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            translated.push_str(&regex::escape(quoted));
            rest = after;
        }
        Some('1'..='9') if !rest.starts_with(|next: char| next.is_digit(8)) => {
            return Err(unsupported("a backreference in a regular expression"));
        }
        Some(letter @ ('p' | 'P' | 'x')) if rest.starts_with('{') => {
            let (name, after) = rest.split_once('}').unwrap_or((rest, ""));
            translated.extend(['\\', letter].into_iter().chain(name.chars()).chain(['}']));
            rest = after;
        }
        _ => translated.extend(['\\'].into_iter().chain(letter)),
    }
    Ok(rest)
}

/// `regexp_matches`, or if anchored `regexp_full_match`.
pub(super) fn matches(call: &Call<'_>, is_anchored: bool) -> Result<Signature> {
    let expression = Expression::of(call, 2, is_anchored)?;
    Ok(Signature::new(call.optional(2, &[Varchar, Varchar, Varchar]), Boolean, move |batch| {
        let (texts, mut regex) = (batch.strings(0)?, expression.by_row(batch)?);
        batch.make_booleans(|row| Ok(regex(row)?.is_match(texts.get(row)?)))
    }))
}

pub(super) fn extract(call: &Call<'_>) -> Result<Signature> {
    let expression = Expression::of(call, 3, false)?;
    Ok(Signature::new(call.optional(2, &[Varchar, Varchar, Int32, Varchar]), Varchar, move |batch| {
        let (texts, mut regex) = (batch.strings(0)?, expression.by_row(batch)?);
        let groups = (batch.arguments.len() > 2).then(|| batch.integers(2)).transpose()?;
        batch.make_texts(|row| {
            let (regex, text) = (regex(row)?, texts.get(row)?);
            let found = match usize::try_from(groups.as_ref().map_or(0, |groups| groups.get(row))) {
                Ok(0) => regex.find(text),
                Ok(group @ ..10) => regex.captures(text).and_then(|captures| captures.get(group)),
                _ => return Err(Error::invalid("regexp_extract() takes a group from 0 to 9")),
            };
            Ok(found.map_or("", |found| found.as_str()))
        })
    }))
}

pub(super) fn replace(call: &Call<'_>) -> Result<Signature> {
    let expression = Expression::of(call, 3, false)?;
    let most = if expression.options.contains('g') { usize::MAX } else { 1 };
    Ok(Signature::new(call.optional(3, &[Varchar, Varchar, Varchar, Varchar]), Varchar, move |batch| {
        let (texts, templates, mut regex) = (batch.strings(0)?, batch.strings(2)?, expression.by_row(batch)?);
        batch.make_strings(|row, result| {
            let (regex, text, mut done) = (regex(row)?, texts.get(row)?, 0);
            for captures in regex.captures_iter(text).take(most) {
                let found = captures.get_match();
                result.extend_from_slice(&text.as_bytes()[done..found.start()]);
                expand(templates.bytes(row), &captures, result)?;
                done = found.end();
            }
            result.extend_from_slice(&text.as_bytes()[done..]);
            Ok(true)
        })
    }))
}

/// Writes a replacement, in which `\1` is the first group. DuckDB silently replaces nothing where this fails.
fn expand(template: &[u8], captures: &regex::Captures<'_>, result: &mut Vec<u8>) -> Result<()> {
    let mut bytes = template.iter();
    while let Some(byte) = bytes.next() {
        match if *byte == b'\\' { Some(bytes.next()) } else { None } {
            None | Some(Some(b'\\')) => result.push(*byte),
            Some(Some(digit @ b'0'..=b'9')) if usize::from(digit - b'0') < captures.len() => {
                result.extend(captures.get(usize::from(digit - b'0')).map_or("", |group| group.as_str()).bytes());
            }
            _ => {
                return Err(Error::invalid(
                    "in a replacement, a backslash comes before another or before a group's number",
                ));
            }
        }
        check_length(result.len())?;
    }
    Ok(())
}
