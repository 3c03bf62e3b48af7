//! The two output streams, and how text and numbers appear on them.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use lakecull::{Error, Result};
use unicode_width::UnicodeWidthStr;

use crate::host;

/// Whether anyone still reads standard output.
#[derive(PartialEq)]
pub(crate) enum Pipe {
    Open,
    Closed,
}

pub(crate) fn is_terminal() -> bool {
    host::current().is_none() && io::stdout().is_terminal()
}

/// Writes to standard output. A reader that has gone, such as `head`, is no error.
///
/// A pipe or file gets the very bytes. A terminal gets no control codes but line ends and tabs, so there the bytes must
/// be whole characters.
pub(crate) fn write(bytes: &[u8]) -> Result<Pipe> {
    if let Some(host) = host::current() {
        host.streams().output.extend_from_slice(bytes);
        return Ok(Pipe::Open);
    }
    let shown = is_terminal().then(|| escaped(&String::from_utf8_lossy(bytes), &['\n', '\t']));
    let bytes = shown.as_ref().map_or(bytes, String::as_bytes);
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(Pipe::Open),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Pipe::Closed),
        Err(error) => Err(Error::unavailable(format!("standard output cannot be written: {error}"))),
    }
}

pub(crate) fn line(text: &str) -> Result<Pipe> {
    write(format!("{text}\n").as_bytes())
}

pub(crate) fn error(message: &str) {
    labelled("error", "1;31", message);
}

pub(crate) fn warning(message: &str) {
    labelled("warning", "1;33", message);
}

fn labelled(label: &str, colour: &str, message: &str) {
    if let Some(host) = host::current() {
        return host.warn(message);
    }
    let mut stderr = io::stderr().lock();
    let coloured = stderr.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let label = if coloured { format!("\x1b[{colour}m{label}:\x1b[0m") } else { format!("{label}:") };
    let lines: Vec<Cow<'_, str>> = message.lines().map(printable).collect();
    // There is nowhere left to report that this failed.
    let _ = writeln!(stderr, "{label} {}", lines.join("\n"));
}

/// Text from a table or a file, with the characters that would drive a terminal spelt out.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(char::is_control) { escaped(text, &[]).into() } else { text.into() }
}

fn escaped(text: &str, harmless: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && !harmless.contains(&letter) {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// Rows as [`printable`] lines in columns. Those with the `numeric` indexes are flush right.
pub(crate) fn aligned(rows: impl IntoIterator<Item = impl AsRef<[String]>>, numeric: &[usize]) -> Vec<String> {
    let cells = |row: &[String]| row.iter().map(|cell| printable(cell).into_owned()).collect();
    let rows: Vec<Vec<String>> = rows.into_iter().map(|row| cells(row.as_ref())).collect();
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let padded = |(column, cell): (usize, &String)| {
        let padding = " ".repeat(widths[column] - cell.width());
        if numeric.contains(&column) { padding + cell } else { format!("{cell}{padding}") }
    };
    let line = |row: &Vec<String>| row.iter().enumerate().map(padded).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

/// One argument, as a POSIX shell reads it back.
pub(crate) fn shell_word(text: &str) -> Cow<'_, str> {
    let plain = |letter: char| letter.is_ascii_alphanumeric() || "_-./:=@,+%".contains(letter);
    if !text.is_empty() && text.chars().all(plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''")).into()
    }
}

/// `30,412`
pub(crate) fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// `1 row`, `30,412 rows`
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// `96 KiB`, in the largest unit that leaves two digits.
pub(crate) fn bytes(count: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    let (shift, unit) = units.into_iter().find(|(shift, _)| count >> shift >= 10).unwrap_or((0, "B"));
    format!("{} {unit}", number(count >> shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_word_keeps_quotes_and_spaces() {
        assert_eq!(shell_word("ducklake:sqlite:a.db"), "ducklake:sqlite:a.db");
        assert_eq!(shell_word("it's $HOME"), r"'it'\''s $HOME'");
    }

    #[test]
    fn escape_sequences_do_not_reach_the_terminal() {
        assert_eq!(printable("a\x1b[2Jé\n"), r"a\u{1b}[2Jé\n");
    }

    #[test]
    fn sizes_keep_two_digits() {
        assert_eq!([bytes(0), bytes(9000), bytes(98_304), bytes(11 << 30)], ["0 B", "9,000 B", "96 KiB", "11 GiB"]);
    }
}
