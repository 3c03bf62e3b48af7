//! Fields with backslash escapes, as Spark, MySQL and PostgreSQL's `COPY` write them.

use super::records::CellKind;

const UNKNOWN: &str = "a backslash stands before a character that is no escape; with \
                       `ReadOptions::backslash_escapes`, a backslash itself is written twice";
const PATH_OR_ESCAPE: &str = "a backslash and a letter outside quotes may be an escape or, from Spark, plain text; put \
                              quotes round the value, or use `ReadOptions::quotes(false)` if the file quotes nothing";

/// Appends the value of the field that starts the input, after its opening quote if it `is_quoted`.
///
/// Returns the length up to the next delimiter or line break; none if the input ends first.
pub(super) fn read_field(
    input: &[u8],
    delimiter: u8,
    is_quoted: bool,
    file_has_quotes: bool,
    value: &mut Vec<u8>,
) -> Result<Option<(usize, CellKind)>, &'static str> {
    let is_end = |byte: u8| byte == delimiter || byte == b'\n' || byte == b'\r';
    let mut at = 0;
    loop {
        match input[at..] {
            [] | [b'\\'] => return Ok(None),
            [b'\\', b'N'] if at == 0 => return Ok(None),
            [b'\\', b'N', next, ..] if at == 0 && !is_quoted && is_end(next) => {
                value.extend_from_slice(b"\\N");
                return Ok(Some((2, CellKind::Null)));
            }
            [b'\\', next, ..] if is_end(next) || b"\\\"',;|\t".contains(&next) => value.push(next),
            [b'\\', letter, ..] => {
                value.push(control_character(letter).ok_or(UNKNOWN)?);
                if !is_quoted && file_has_quotes && delimiter != b'\t' {
                    return Err(PATH_OR_ESCAPE);
                }
            }
            [b'"', b'"', ..] if is_quoted => value.push(b'"'),
            [b'"', ref rest @ ..] if is_quoted => {
                let spaces = rest.iter().take_while(|byte| **byte == b' ' && delimiter != b' ').count();
                return match rest.get(spaces) {
                    Some(next) if is_end(*next) => Ok(Some((at + 1 + spaces, CellKind::Quoted))),
                    Some(_) => Err("text follows a closing quote"),
                    None => Ok(None),
                };
            }
            // Where `\N` is NULL and nothing is quoted, the empty string has no other spelling.
            [byte, ..] if !is_quoted && is_end(byte) => {
                return Ok(Some((at, if at == 0 && !file_has_quotes { CellKind::Quoted } else { CellKind::Bare })));
            }
            [byte, ..] => {
                value.push(byte);
                at += 1;
                continue;
            }
        }
        at += 2;
    }
}

fn control_character(letter: u8) -> Option<u8> {
    Some(match letter {
        b'0' => 0,
        b'b' => 8,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 11,
        b'f' => 12,
        b'r' => b'\r',
        b'Z' => 26,
        _ => return None,
    })
}
