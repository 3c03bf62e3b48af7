//! Functions of text and blobs. Positions and lengths count code points, from 1.

use arrow::array::ArrayRef;
use md5::Digest;
use memchr::memmem;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;
use uuid::Uuid;

use super::batch::{Batch, check_length};
use super::call::{Call, Signature};
use super::list;
use super::types::{is_blob, list_of};
use crate::Type::{Blob, Boolean, Int32, Int64, Varchar};
use crate::{Error, Result, Type, Value};

fn push(text: &mut Vec<u8>, letter: char) {
    text.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
}

/// `lower` and `upper`. Each letter maps to one letter, so `ß` becomes `ẞ` and not `SS`.
pub(super) fn change_case(upper: bool) -> Result<Signature> {
    let convert = if upper { upper_letter } else { |letter: char| letter.to_lowercase().next().unwrap_or(letter) };
    Ok(Signature::new([Varchar], Varchar, move |batch| {
        let texts = batch.strings(0)?;
        batch.make_strings(|row, text| {
            match texts.bytes(row) {
                ascii if ascii.is_ascii() && upper => text.extend(ascii.iter().map(u8::to_ascii_uppercase)),
                ascii if ascii.is_ascii() => text.extend(ascii.iter().map(u8::to_ascii_lowercase)),
                _ => texts.get(row)?.chars().for_each(|letter| push(text, convert(letter))),
            }
            Ok(true)
        })
    }))
}

fn upper_letter(letter: char) -> char {
    let later = |by: u32| char::from_u32(u32::from(letter) + by).unwrap_or(letter);
    let mut upper = letter.to_uppercase();
    match letter {
        _ if upper.len() == 1 => upper.next().unwrap_or(letter),
        'ß' => 'ẞ',
        // Greek letters with an iota beneath.
        '\u{1F80}'..='\u{1F87}' | '\u{1F90}'..='\u{1F97}' | '\u{1FA0}'..='\u{1FA7}' => later(8),
        '\u{1FB3}' | '\u{1FC3}' | '\u{1FF3}' => later(9),
        _ => letter,
    }
}

/// Without a second argument it takes off spaces of any width, but no tabs or line ends.
pub(super) fn trim(call: &Call<'_>, start: bool, end: bool) -> Result<Signature> {
    Ok(Signature::new(call.optional(1, &[Varchar, Varchar]), Varchar, move |batch| {
        let texts = batch.all(Batch::strings)?;
        batch.make_texts(|row| {
            let given = texts.get(1).map(|letters| letters.get(row)).transpose()?;
            let goes = |letter: char| match given {
                Some(letters) => letters.contains(letter),
                None => letter.is_whitespace() && !letter.is_control() && !matches!(letter, '\u{2028}' | '\u{2029}'),
            };
            let text = texts[0].get(row)?;
            let text = if start { text.trim_start_matches(goes) } else { text };
            Ok(if end { text.trim_end_matches(goes) } else { text })
        })
    }))
}

fn length_of(text: &str) -> i128 {
    text.chars().count() as i128
}

pub(super) fn length(call: &Call<'_>) -> Result<Signature> {
    if matches!(call.argument(0)?.ty, Type::List(_)) {
        return list::length(call);
    }
    Ok(Signature::new([Varchar], Int64, |batch| {
        let texts = batch.strings(0)?;
        batch.make_integers(|row| texts.get(row).map(length_of))
    }))
}

pub(super) fn byte_length(ty: Type) -> Result<Signature> {
    Ok(Signature::new([ty], Int64, |batch| {
        let texts = batch.strings(0)?;
        batch.make_integers(|row| Ok(texts.bytes(row).len() as i128))
    }))
}

/// The letters from `start` up to `end`, counted from 0. Either may lie outside the text.
fn slice(text: &str, start: i128, end: i128) -> &str {
    let offset = |letters: i128| match usize::try_from(letters.max(0)).unwrap_or(usize::MAX) {
        letters if text.is_ascii() => letters.min(text.len()),
        letters => text.char_indices().nth(letters).map_or(text.len(), |(offset, _)| offset),
    };
    &text[offset(start)..offset(end.max(start))]
}

pub(super) fn substring(call: &Call<'_>) -> Result<Signature> {
    let signature = Signature::new(call.optional(2, &[Varchar, Int64, Int64]), Varchar, |batch| {
        let (texts, starts) = (batch.strings(0)?, batch.integers(1)?);
        let counts = (batch.arguments.len() > 2).then(|| batch.integers(2)).transpose()?;
        batch.make_texts(|row| {
            let text = texts.get(row)?;
            let start = match starts.get(row) {
                from_end @ ..0 => length_of(text) + from_end,
                position => position - 1,
            };
            let end = counts.as_ref().map_or(i128::MAX, |counts| start + counts.get(row));
            Ok(slice(text, start.min(end), start.max(end)))
        })
    });
    let is_prefix =
        call.constant(1) == Some(&Value::Integer(1)) && matches!(call.constant(2), Some(Value::Integer(0..)));
    Ok(signature.monotonic_if(is_prefix))
}

/// `left` and `right`. A negative count leaves out so many at the other end.
pub(super) fn one_end(call: &Call<'_>, left: bool) -> Result<Signature> {
    let signature = Signature::new([Varchar, Int64], Varchar, move |batch| {
        let (texts, counts) = (batch.strings(0)?, batch.integers(1)?);
        batch.make_texts(|row| {
            let text = texts.get(row)?;
            Ok(match (left, counts.get(row)) {
                (true, count @ 0..) => slice(text, 0, count),
                (true, count) => slice(text, 0, length_of(text) + count),
                (false, count @ 0..) => slice(text, length_of(text) - count, i128::MAX),
                (false, count) => slice(text, -count, i128::MAX),
            })
        })
    });
    Ok(signature.monotonic_if(left && matches!(call.constant(1), Some(Value::Integer(0..)))))
}

pub(super) fn pad(left: bool) -> Result<Signature> {
    Ok(Signature::new([Varchar, Int32, Varchar], Varchar, move |batch| {
        let (texts, widths, fillers) = (batch.strings(0)?, batch.integers(1)?, batch.strings(2)?);
        batch.make_texts(|row| {
            let (text, filler) = (slice(texts.get(row)?, 0, widths.get(row)), fillers.get(row)?);
            let missing = usize::try_from(widths.get(row) - length_of(text)).unwrap_or(0);
            if missing > 0 && filler.is_empty() {
                return Err(Error::invalid("a text cannot be padded with an empty one"));
            }
            check_length(missing)?;
            let padding: String = filler.chars().cycle().take(missing).collect();
            Ok(if left { padding + text } else { text.to_owned() + &padding })
        })
    }))
}

pub(super) fn repeat(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Varchar, Int64], Varchar, |batch| {
        let (texts, counts) = (batch.strings(0)?, batch.integers(1)?);
        batch.make_texts(|row| {
            let (text, count) = (texts.get(row)?, usize::try_from(counts.get(row)).unwrap_or(0));
            check_length(text.len().saturating_mul(count))?;
            Ok(text.repeat(count))
        })
    }))
}

pub(super) fn reverse(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Varchar], Varchar, |batch| {
        let texts = batch.strings(0)?;
        batch.make_texts(|row| {
            Ok::<String, _>(match texts.get(row)? {
                ascii if ascii.is_ascii() => ascii.chars().rev().collect(),
                text => text.graphemes(true).rev().collect(),
            })
        })
    }))
}

pub(super) fn strip_accents(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Varchar], Varchar, |batch| {
        let texts = batch.strings(0)?;
        batch.make_texts(|row| {
            Ok(texts.get(row)?.nfd().filter(|letter| !is_combining_mark(*letter)).nfc().collect::<String>())
        })
    }))
}

pub(super) fn replace(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Varchar, Varchar, Varchar], Varchar, |batch| {
        let texts = batch.all(Batch::strings)?;
        batch.make_strings(|row, result| {
            let (text, old, mut done) = (texts[0].bytes(row), texts[1].bytes(row), 0);
            for found in memmem::find_iter(text, old).take_while(|_| !old.is_empty()) {
                result.extend_from_slice(&text[done..found]);
                result.extend_from_slice(texts[2].bytes(row));
                check_length(result.len())?;
                done = found + old.len();
            }
            result.extend_from_slice(&text[done..]);
            Ok(true)
        })
    }))
}

pub(super) fn translate(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Varchar, Varchar, Varchar], Varchar, |batch| {
        let texts = batch.all(Batch::strings)?;
        batch.make_texts(|row| {
            let (old, new) = (texts[1].get(row)?, texts[2].get(row)?);
            let change =
                |letter| old.chars().position(|old| old == letter).map_or(Some(letter), |at| new.chars().nth(at));
            Ok(texts[0].get(row)?.chars().filter_map(change).collect::<String>())
        })
    }))
}

/// An empty separator splits between the letters.
fn parts<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> + Clone {
    let is_part = move |part: &&str| !separator.is_empty() || !part.is_empty() || text.is_empty();
    text.split(separator).filter(is_part).take(if text.is_empty() { 1 } else { usize::MAX })
}

pub(super) fn split(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Varchar, Varchar], list_of(Varchar), |batch| {
        let (texts, separators) = (batch.strings(0)?, batch.strings(1)?);
        batch.make_values(|row| {
            let parts = parts(texts.get(row)?, separators.get(row)?);
            Ok(Value::Nested(parts.map(|part| Value::Bytes(part.as_bytes().into())).collect()))
        })
    }))
}

pub(super) fn split_part(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Varchar, Varchar, Int64], Varchar, |batch| {
        let (texts, separators, numbers) = (batch.strings(0)?, batch.strings(1)?, batch.integers(2)?);
        batch.make_texts(|row| {
            let mut parts = parts(texts.get(row)?, separators.get(row)?);
            let index = match numbers.get(row) {
                from_end @ ..0 => parts.clone().count() as i128 + from_end,
                number => number - 1,
            };
            Ok(usize::try_from(index).ok().and_then(|index| parts.nth(index)).unwrap_or_default())
        })
    }))
}

/// A test of one text against another.
pub(super) fn test(holds: fn(&[u8], &[u8]) -> bool) -> Result<Signature> {
    Ok(Signature::new([Varchar, Varchar], Boolean, move |batch| {
        let (texts, parts) = (batch.strings(0)?, batch.strings(1)?);
        batch.make_booleans(|row| Ok(holds(texts.bytes(row), parts.bytes(row))))
    }))
}

pub(super) fn contains(call: &Call<'_>) -> Result<Signature> {
    match call.argument(0)?.ty {
        Type::List(_) => list::contains(call),
        _ => test(|text, part| memmem::find(text, part).is_some()),
    }
}

pub(super) fn position(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Varchar, Varchar], Int64, |batch| {
        let (texts, parts) = (batch.strings(0)?, batch.strings(1)?);
        batch.make_integers(|row| {
            Ok(texts.get(row)?.split_once(parts.get(row)?).map_or(0, |(before, _)| length_of(before) + 1))
        })
    }))
}

/// Joins the arguments from `first` on that are not NULL. Any argument before `first` is the separator.
fn join(batch: &Batch<'_>, first: usize) -> Result<ArrayRef> {
    let texts = batch.all(Batch::strings)?;
    let (separator, parts) = texts.split_at(first);
    batch.make_strings(|row, text| {
        for (index, part) in parts.iter().filter(|part| !part.is_null(row)).enumerate() {
            if let ([separator], 1..) = (separator, index) {
                text.extend_from_slice(separator.bytes(row));
            }
            text.extend_from_slice(part.bytes(row));
            check_length(text.len())?;
        }
        Ok(separator.iter().all(|separator| !separator.is_null(row)))
    })
}

/// `||`, which is NULL if either side is.
pub(super) fn concatenate(call: &Call<'_>) -> Result<Signature> {
    let sides = [&call.argument(0)?.ty, &call.argument(1)?.ty];
    if sides.iter().any(|ty| matches!(ty, Type::List(_))) {
        return list::concatenate(call);
    }
    let ty = if sides.into_iter().all(is_blob) { Blob } else { Varchar };
    Ok(Signature::new([ty.clone(), ty.clone()], ty, |batch| join(batch, 0)).casting_freely())
}

/// `concat`, or with one separator `concat_ws`.
pub(super) fn concat(call: &Call<'_>, separators: usize) -> Result<Signature> {
    if call.request.arguments.iter().any(|argument| matches!(argument.ty, Type::List(_))) {
        return Err(call.mismatch());
    }
    let arguments = vec![Varchar; call.count().max(separators + 1)];
    Ok(Signature::new(arguments, Varchar, move |batch| join(batch, separators)).taking_nulls().casting_freely())
}

pub(super) fn ascii(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Varchar], Int32, |batch| {
        let texts = batch.strings(0)?;
        batch.make_integers(|row| Ok(i128::from(texts.get(row)?.chars().next().map_or(0, u32::from))))
    }))
}

pub(super) fn chr(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Int32], Varchar, |batch| {
        let codes = batch.integers(0)?;
        batch.make_texts(|row| {
            let letter = u32::try_from(codes.get(row)).ok().and_then(char::from_u32);
            letter.map(String::from).ok_or_else(|| Error::invalid(format!("{} is not a code point", codes.get(row))))
        })
    }))
}

/// The digest of a text or a blob, in hexadecimal.
pub(super) fn digest<D: Digest>(call: &Call<'_>) -> Result<Signature> {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let ty = if is_blob(&call.argument(0)?.ty) { Blob } else { Varchar };
    Ok(Signature::new([ty], Varchar, |batch| {
        let texts = batch.strings(0)?;
        batch.make_strings(|row, text| {
            let halves = D::digest(texts.bytes(row)).into_iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
            text.extend(halves.map(|half| DIGITS[usize::from(half)]));
            Ok(true)
        })
    }))
}

/// A new UUID for each row.
pub(super) fn uuid(generate: fn() -> Uuid) -> Result<Signature> {
    let run = move |batch: &Batch<'_>| batch.make_values(|_| Ok(Value::Bytes(generate().into_bytes().into())));
    Ok(Signature { is_volatile: true, ..Signature::new([], Type::Uuid, run) })
}
