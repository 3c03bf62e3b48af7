//! Turns bytes into UTF-8, a block at a time.

use std::io::Read;
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, WINDOWS_1252};
use lakecull_core::{Error, Result};

use crate::source::unreadable;
use crate::{Notes, ReadOptions};

const BLOCK: usize = 256 << 10;
/// One line, or one record with its quoted line breaks.
const LONGEST_RECORD: usize = 64 << 20;
/// Western words seldom have this many accented letters in a row, while other scripts have little else.
const FOREIGN_RUN: usize = 4;

/// Decoded text that is read from the front. It always ends with a line break.
pub(crate) struct Text {
    bytes: Box<dyn Read>,
    pub(super) name: Arc<str>,
    /// None while every byte has been ASCII, which leaves the encoding open.
    decoder: Option<Decoder>,
    is_guessed: bool,
    notes: Notes,
    buffer: String,
    start: usize,
    /// The line on which the pending text begins.
    pub(super) line: u64,
    is_complete: bool,
}

impl Text {
    pub(crate) fn open(bytes: Box<dyn Read>, name: Arc<str>, options: &ReadOptions, notes: &Notes) -> Result<Self> {
        let (notes, buffer) = (notes.clone(), String::new());
        let mut text = Self {
            bytes,
            name,
            decoder: None,
            is_guessed: false,
            notes,
            buffer,
            start: 0,
            line: 1,
            is_complete: false,
        };
        let block = text.read_block()?;
        let encoding = Encoding::for_bom(&block).map(|(marked, _)| marked).or(options.character_set()?);
        if encoding.is_none() && block.iter().take(4).any(|byte| *byte == 0) {
            return Err(Error::invalid(format!(
                "{} is binary, or UTF-16 without a byte order mark; for the latter, pass --encoding utf-16le or utf-16be",
                text.name
            )));
        }
        text.decoder = encoding.map(Encoding::new_decoder_with_bom_removal);
        text.decode(&block)?;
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

    /// Makes more text pending.
    pub(super) fn fill(&mut self) -> Result<()> {
        if self.pending().len() > LONGEST_RECORD {
            return Err(self.fault(self.line, "the record is longer than 64 MiB; is a closing quote missing?"));
        }
        self.buffer.drain(..std::mem::take(&mut self.start));
        let block = self.read_block()?;
        self.decode(&block)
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
        if lines > 0 && !self.is_complete && self.pending().len() < BLOCK / 2 { self.fill() } else { Ok(()) }
    }

    pub(super) fn fault(&self, line: u64, why: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}, line {line}: {why}", self.name))
    }

    fn read_block(&mut self) -> Result<Vec<u8>> {
        // A record is scanned again after each block, so blocks grow with it.
        let wanted = self.pending().len().clamp(BLOCK, LONGEST_RECORD / 4);
        let mut block = Vec::with_capacity(wanted + 8);
        let mut read = |count: usize, block: &mut Vec<u8>| {
            let got = self.bytes.by_ref().take(count as u64).read_to_end(block);
            got.map(|got| got < count).map_err(|error| unreadable(&self.name, error))
        };
        let mut is_last = read(wanted, &mut block)?;
        // The encoding is judged by the first character beyond ASCII, so that one must be whole.
        if !is_last && self.decoder.is_none() && !block.is_ascii() {
            is_last = read(8, &mut block)?;
        }
        self.is_complete = is_last;
        Ok(block)
    }

    fn decode(&mut self, block: &[u8]) -> Result<()> {
        if self.decoder.is_none() && !block.is_ascii() {
            self.guess_encoding(&block[Encoding::ascii_valid_up_to(block)..]);
        }
        let foreign =
            self.is_guessed.then(|| block.windows(FOREIGN_RUN).position(|run| run.iter().all(|byte| *byte >= 0x80)));
        let readable = &block[..foreign.flatten().unwrap_or(block.len())];
        let mut ascii = UTF_8.new_decoder_without_bom_handling();
        let decoder = self.decoder.as_mut().unwrap_or(&mut ascii);
        self.buffer.reserve(decoder.max_utf8_buffer_length_without_replacement(block.len()).unwrap_or(0));
        let (result, _) = decoder.decode_to_string_without_replacement(readable, &mut self.buffer, self.is_complete);
        if result != DecoderResult::InputEmpty || readable.len() < block.len() {
            let tried = if self.is_guessed { "UTF-8 or windows-1252" } else { decoder.encoding().name() };
            let line = self.line + line_breaks(self.pending().as_bytes());
            return Err(self.fault(line, format!("the text is not {tried}; name its encoding with --encoding")));
        }
        if self.is_complete && !self.pending().is_empty() && !self.buffer.ends_with(['\n', '\r']) {
            self.buffer.push('\n');
        }
        Ok(())
    }

    fn guess_encoding(&mut self, from_first_non_ascii: &[u8]) {
        self.is_guessed = Encoding::utf8_valid_up_to(from_first_non_ascii) == 0;
        if self.is_guessed {
            let name = &self.name;
            self.notes.add(format!("{name} is not UTF-8, and was read as windows-1252; --encoding names another"));
        }
        self.decoder = Some(if self.is_guessed { WINDOWS_1252 } else { UTF_8 }.new_decoder_without_bom_handling());
    }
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
