//! Turns bytes into UTF-8, a block at a time.

use std::io::{self, Read};
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, UTF_8};
use lakecull_core::{Error, ErrorKind, Result};

use crate::ReadOptions;

pub(crate) const BYTE_ORDER_MARK: char = '\u{feff}';
const BLOCK: usize = 256 << 10;
/// One line, or one record with its quoted line breaks.
const LONGEST_RECORD: usize = 64 << 20;

/// Decoded text that is read from the front. It always ends with a line break.
pub(crate) struct Text {
    bytes: Box<dyn Read>,
    pub(super) name: Arc<str>,
    decoder: Decoder,
    buffer: String,
    start: usize,
    /// The line on which the pending text begins.
    pub(super) line: u64,
    is_complete: bool,
}

impl Text {
    /// The text is in the encoding of its byte order mark, or else in that of the options, or else in UTF-8.
    pub(crate) fn open(bytes: Box<dyn Read>, name: Arc<str>, options: &ReadOptions) -> Result<Self> {
        let decoder = options.character_set()?.unwrap_or(UTF_8).new_decoder();
        let mut text = Self { bytes, name, decoder, buffer: String::new(), start: 0, line: 1, is_complete: false };
        text.decode_block()?;
        // English text in UTF-16 is valid UTF-8 too, with a NUL beside each letter.
        let first_line = text.buffer.trim_start().lines().next().unwrap_or_default();
        if first_line.chars().take(4).any(|letter| letter == '\0') && options.encoding.is_none() {
            return Err(text.fault(
                1,
                "the file is binary, or UTF-16 without a byte order mark; for the latter, use \
                 `ReadOptions::encoding(\"utf-16le\")` or `ReadOptions::encoding(\"utf-16be\")`",
            ));
        }
        Ok(text)
    }

    pub(crate) fn pending(&self) -> &str {
        &self.buffer[self.start..]
    }

    /// Whether all of the file has been decoded.
    pub(crate) fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub(super) fn consume(&mut self, bytes: usize, lines: u64) {
        self.start += bytes;
        self.line += lines;
    }

    /// Makes more text pending, for a record that does not end in the pending text.
    pub(super) fn fill(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        // The caller scans the record again from its start. It is spared that until a line has ended and the text has
        // doubled, so that all scans together cost no more than two.
        let wanted = (2 * self.buffer.len()).min(LONGEST_RECORD);
        let mut has_line_end = false;
        while !self.is_complete && (!has_line_end || self.buffer.len() < wanted) {
            let decoded = self.buffer.len();
            if decoded > LONGEST_RECORD {
                // Without a line end in the new text, the last line is the one at fault.
                let line = self.line + if has_line_end { 0 } else { line_breaks(self.buffer.as_bytes()) };
                return Err(self.fault(line, "a record is longer than 64 MiB; is a closing quote missing?"));
            }
            self.decode_block()?;
            has_line_end |= memchr::memchr2(b'\n', b'\r', &self.buffer.as_bytes()[decoded..]).is_some();
        }
        Ok(())
    }

    /// Like [`fill`](Self::fill), for records that need not end with their line.
    pub(super) fn fill_within_line(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        if self.buffer.len() > LONGEST_RECORD {
            return Err(self.fault(self.line, "a record is longer than 64 MiB; is a closing bracket missing?"));
        }
        let wanted = (2 * self.buffer.len()).min(LONGEST_RECORD);
        while !self.is_complete && self.buffer.len() <= wanted {
            self.decode_block()?;
        }
        Ok(())
    }

    pub(crate) fn skip_lines(&mut self, lines: u64) -> Result<()> {
        let mut left = lines;
        while left > 0 && !(self.is_complete && self.pending().is_empty()) {
            let pending = self.pending().as_bytes();
            match memchr::memchr2(b'\n', b'\r', pending).and_then(|end| past_line_break(pending, end, self.is_complete))
            {
                Some(length) => {
                    self.consume(length, 1);
                    left -= 1;
                }
                None => self.fill()?,
            }
        }
        // Callers go on to judge the file by what is pending.
        if lines > 0 && !self.is_complete && self.pending().len() < BLOCK / 2 { self.decode_block() } else { Ok(()) }
    }

    pub(super) fn fault(&self, line: u64, why: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}, line {line}: {why}", self.name))
    }

    fn decode_block(&mut self) -> Result<()> {
        let mut block = Vec::with_capacity(BLOCK);
        let read = self.bytes.by_ref().take(BLOCK as u64).read_to_end(&mut block);
        self.is_complete = read.map_err(|error| unreadable(&self.name, error))? < BLOCK;
        let room = self.decoder.max_utf8_buffer_length_without_replacement(block.len()).unwrap_or(0);
        // The decoder touches all of its string's spare capacity, so it gets a string of its own.
        let mut decoded = String::with_capacity(room);
        let (result, _) = self.decoder.decode_to_string_without_replacement(&block, &mut decoded, self.is_complete);
        if self.buffer.capacity() - self.buffer.len() <= decoded.len() {
            self.buffer.reserve_exact(decoded.len() + 1 + self.buffer.len() / 4);
        }
        self.buffer.push_str(&decoded);
        if result != DecoderResult::InputEmpty {
            let (line, tried) = (self.line + line_breaks(self.pending().as_bytes()), self.decoder.encoding().name());
            let why = format!("the text is not {tried}; name its encoding with `ReadOptions::encoding`");
            return Err(self.fault(line, why + ", such as windows-1252 or shift_jis"));
        }
        if self.is_complete && !self.pending().is_empty() && !self.buffer.ends_with(['\n', '\r']) {
            self.buffer.push('\n');
        }
        Ok(())
    }
}

pub(crate) fn unreadable(name: &str, error: io::Error) -> Error {
    // A store names the object itself.
    let error = match error.downcast::<Error>() {
        Ok(ours) if ours.to_string().contains(name) && name.contains("://") => return ours,
        Ok(ours) => return ours.context(format!("cannot read {name}")),
        Err(error) => error,
    };
    let kind = if error.kind() == io::ErrorKind::NotFound { ErrorKind::NotFound } else { ErrorKind::Unavailable };
    Error::new(kind, format!("cannot read {name}: {error}")).with_source(error)
}

/// Where the next line starts, given a line break at `at`. None if that depends on text still to come.
pub(super) fn past_line_break(text: &[u8], at: usize, is_complete: bool) -> Option<usize> {
    match text[at..] {
        [b'\r', b'\n', ..] => Some(at + 2),
        [b'\r'] if !is_complete => None,
        _ => Some(at + 1),
    }
}

pub(super) fn line_breaks(text: &[u8]) -> u64 {
    memchr::memchr2_iter(b'\n', b'\r', text).filter(|at| !text[*at..].starts_with(b"\r\n")).count() as u64
}
