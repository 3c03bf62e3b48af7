//! The text of lists, structs and maps: `[a, 'b,c', NULL]`, `{'x': 1}` and `{k=1}`.

use std::borrow::Cow;
use std::collections::HashSet;

use super::reason::{Reason, not_valid};
use super::scalar;
use crate::schema::{NameIndex, unresolved};
use crate::value::message::{excerpt, mismatch};
use crate::value::repr::Value;
use crate::value::zone::Zone;
use crate::{Field, Result, Type};

/// The parser recurses only as deep as the type is nested, so this limit guards the stack against a very deep type.
const MAX_DEPTH: usize = 100;

const UNCLOSED: &str = "a quote is not closed";

/// How the names and the scalar fields of a struct are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// Quoted only where they must be, with backslash escapes.
    Display,
    /// As SQL literals: a quote is doubled, a backslash is itself, and a cast may surround the text.
    Sql,
}

pub(super) fn parse(text: &str, ty: &Type, zone: Zone, syntax: Syntax) -> Result<Value, Reason> {
    NestedParser { rest: text, zone, syntax, depth: 0 }.whole(ty)
}

struct NestedParser<'a> {
    rest: &'a str,
    zone: Zone,
    syntax: Syntax,
    depth: usize,
}

impl<'a> NestedParser<'a> {
    fn whole(mut self, ty: &Type) -> Result<Value, Reason> {
        let value = self.container(ty)?;
        if self.rest.trim_ascii().is_empty() { Ok(value) } else { Err(self.expected("the end")) }
    }

    fn container(&mut self, ty: &Type) -> Result<Value, Reason> {
        if self.depth == MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep").into());
        }
        let (depth, syntax) = (self.depth, self.syntax);
        self.depth += 1;
        if !matches!(ty, Type::Struct(_)) {
            self.syntax = Syntax::Display;
        }
        let items = match ty {
            Type::List(element) => self.list(&element.ty),
            Type::Struct(fields) => self.fields(fields),
            Type::Map { key, value } => self.entries(&key.ty, &value.ty),
            _ => Err("the type is not nested".into()),
        };
        (self.depth, self.syntax) = (depth, syntax);
        items.map(Value::Nested)
    }

    fn list(&mut self, element: &Type) -> Result<Vec<Value>, Reason> {
        let mut items = Vec::new();
        self.each(b'[', b']', |parser| {
            // A cast to VARCHAR leaves the elements of a JSON list unquoted, so a double quote belongs to the value.
            let raw = *element == Type::Json && parser.peek() != Some(b'\'');
            items.push(if raw { parser.raw_json()? } else { parser.item(element, b",]")? });
            Ok(())
        })?;
        Ok(items)
    }

    fn fields(&mut self, fields: &[Field]) -> Result<Vec<Value>, Reason> {
        let mut values = vec![None; fields.len()];
        let (mut next, mut index) = (0, None);
        self.each(b'{', b'}', |parser| {
            let name = match parser.quoted()? {
                Some(name) => name,
                None => parser.bare(b":,}", false)?.into(),
            };
            parser.expect(b':')?;
            // Fields nearly always come in order, so the index is built only when one does not.
            if fields.get(next).is_none_or(|field| field.name != name) {
                let index = index.get_or_insert_with(|| NameIndex::new(fields));
                next = index.position(&name).ok_or_else(|| unresolved(fields, &excerpt(&name)).to_string())?;
            }
            if values[next].replace(parser.item(&fields[next].ty, b",}")?).is_some() {
                return Err(format!("it gives the field \"{}\" twice", fields[next].name).into());
            }
            next += 1;
            Ok(())
        })?;
        Ok(values.into_iter().map(|value| value.unwrap_or(Value::Null)).collect())
    }

    fn entries(&mut self, key_type: &Type, value_type: &Type) -> Result<Vec<Value>, Reason> {
        let mut entries = Vec::new();
        let mut seen = HashSet::new();
        self.each(b'{', b'}', |parser| {
            let key = parser.item(key_type, b"=,}")?;
            if key.is_null() {
                return Err("a map's key cannot be NULL".into());
            }
            if let Some(twice) = seen.replace(show(&key, key_type).map_err(|error| error.to_string())?) {
                return Err(format!("it has the key '{}' twice", excerpt(&twice)).into());
            }
            parser.expect(b'=')?;
            entries.push(Value::Nested(vec![key, parser.item(value_type, b",}")?]));
            Ok(())
        })?;
        Ok(entries)
    }

    /// Calls `read` for each of the things that commas separate between two brackets.
    fn each(
        &mut self,
        open: u8,
        close: u8,
        mut read: impl FnMut(&mut Self) -> Result<(), Reason>,
    ) -> Result<(), Reason> {
        self.expect(open)?;
        if self.eat(close) {
            return Ok(());
        }
        loop {
            read(self)?;
            if !self.eat(b',') {
                return self.expect(close);
            }
        }
    }

    /// Reads one element, field, key or value. Without quotes, it runs up to one of the bytes in `ends`.
    fn item(&mut self, ty: &Type, ends: &[u8]) -> Result<Value, Reason> {
        if ty.is_nested() && matches!(self.peek(), Some(b'[' | b'{')) {
            return self.container(ty);
        }
        let quoted = if self.eat_cast() { Some(self.rest_of_cast()?) } else { self.quoted()? };
        let text = match quoted {
            Some(text) => text,
            None => match self.bare(ends, false)? {
                null if null.eq_ignore_ascii_case("NULL") => return Ok(Value::Null),
                text => text.into(),
            },
        };
        if ty.is_nested() {
            return NestedParser { rest: &text, ..*self }.whole(ty);
        }
        scalar::parse(&text, ty, self.zone).map_err(|reason| not_valid(&text, ty, &reason).into())
    }

    fn eat_cast(&mut self) -> bool {
        let rest = self.rest.trim_ascii_start().strip_prefix("CAST(").filter(|_| self.syntax == Syntax::Sql);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// The text in `'text' AS type)`. The type is ignored, since its name varies with the catalog's database.
    fn rest_of_cast(&mut self) -> Result<Cow<'a, str>, Reason> {
        let text = self.quoted()?.ok_or_else(|| self.expected("a quote"))?;
        self.bare(b")", false)?;
        self.expect(b')')?;
        Ok(text)
    }

    /// Reads a string in single quotes, in which a doubled quote stands for one.
    fn sql_string(&mut self) -> Result<Cow<'a, str>, Reason> {
        let mut text = String::new();
        loop {
            let (part, rest) = self.rest[1..].split_once('\'').ok_or(UNCLOSED)?;
            text.push_str(part);
            self.rest = rest;
            if !rest.starts_with('\'') {
                return Ok(text.into());
            }
            text.push('\'');
        }
    }

    fn raw_json(&mut self) -> Result<Value, Reason> {
        Ok(match self.bare(b",]", true)? {
            "NULL" => Value::Null,
            json => Value::Bytes(json.as_bytes().into()),
        })
    }

    /// The text between quotes, if a quote comes next. A backslash there makes the next character literal.
    fn quoted(&mut self) -> Result<Option<Cow<'a, str>>, Reason> {
        match self.peek() {
            Some(b'\'') if self.syntax == Syntax::Sql => return self.sql_string().map(Some),
            Some(b'\'' | b'"') => {}
            _ => return Ok(None),
        }
        let (quoted, rest) = self.rest.split_at(quoted_length(self.rest.as_bytes())?);
        let inner = &quoted[1..quoted.len() - 1];
        self.rest = rest;
        if !inner.contains('\\') {
            return Ok(Some(inner.into()));
        }
        let mut characters = inner.chars();
        let unescaped =
            std::iter::from_fn(|| characters.next().and_then(|c| if c == '\\' { characters.next() } else { Some(c) }));
        Ok(Some(unescaped.collect()))
    }

    /// The text up to the first of `ends` that is outside all brackets.
    fn bare(&mut self, ends: &[u8], may_hold_quotes: bool) -> Result<&'a str, Reason> {
        let bytes = self.rest.as_bytes();
        let (mut at, mut open) = (0, 0_usize);
        while let Some(byte) = bytes.get(at).filter(|byte| open > 0 || !ends.contains(byte)) {
            match byte {
                b'\'' | b'"' if open > 0 || may_hold_quotes => at += quoted_length(&bytes[at..])? - 1,
                b'\'' | b'"' => return Err("an item that holds a quote must be quoted, and that quote escaped".into()),
                b'[' | b'{' | b'(' => open += 1,
                b']' | b'}' | b')' => open = open.checked_sub(1).ok_or("its brackets do not match")?,
                _ => {}
            }
            at += 1;
        }
        let (text, rest) = self.rest.split_at(at);
        self.rest = rest;
        match text.trim_ascii() {
            "" => Err(self.expected("a value")),
            text => Ok(text),
        }
    }

    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.bytes().next()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn expect(&mut self, byte: u8) -> Result<(), Reason> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(&format!("'{}'", char::from(byte)))) }
    }

    fn expected(&self, what: &str) -> Reason {
        match self.rest.trim_ascii() {
            "" => format!("it ends where {what} should be").into(),
            rest => format!("it has '{}' where {what} should be", excerpt(rest)).into(),
        }
    }
}

/// The length of the quoted text that `bytes` starts with, both quotes included.
fn quoted_length(bytes: &[u8]) -> Result<usize, Reason> {
    let mut at = 1;
    loop {
        match bytes.get(at) {
            None => return Err(UNCLOSED.into()),
            Some(b'\\') => at += 2,
            Some(byte) if *byte == bytes[0] => return Ok(at + 1),
            Some(_) => at += 1,
        }
    }
}

/// The text of any value, nested or not.
pub(super) fn show(whole: &Value, ty: &Type) -> Result<String> {
    let Value::Nested(items) = whole else { return scalar::show(whole, ty) };
    let malformed = || mismatch(whole, ty);
    let parts: Result<Vec<String>> = match ty {
        Type::List(element) => items.iter().map(|item| show_item(item, &element.ty)).collect(),
        Type::Struct(fields) if fields.len() == items.len() => (fields.iter().zip(items))
            .map(|(field, item)| Ok(format!("{}: {}", quote(&field.name), show_item(item, &field.ty)?)))
            .collect(),
        Type::Map { key, value } => (items.iter())
            .map(|entry| match entry {
                Value::Nested(pair) if pair.len() == 2 => {
                    Ok(format!("{}={}", show_item(&pair[0], &key.ty)?, show_item(&pair[1], &value.ty)?))
                }
                _ => Err(malformed()),
            })
            .collect(),
        _ => Err(malformed()),
    };
    let body = parts?.join(", ");
    Ok(if let Type::List(_) = ty { format!("[{body}]") } else { format!("{{{body}}}") })
}

/// The text of a value inside another, in quotes if it could be misread without them.
fn show_item(item: &Value, ty: &Type) -> Result<String> {
    let text = show(item, ty)?;
    let is_space = |character: char| character.is_ascii_whitespace() || character == '\x0B';
    let ambiguous = || {
        text.is_empty()
            || text.eq_ignore_ascii_case("NULL")
            || text.starts_with(is_space)
            || text.ends_with(is_space)
            || text.contains(['"', '\'', '(', ')', ',', ':', '=', '[', ']', '{', '}'])
    };
    Ok(if !item.is_null() && !ty.is_nested() && ambiguous() { quote(&text) } else { text })
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}
