use std::str::FromStr;

use encoding_rs::Encoding;
use lakecull_core::{Error, Result};

use super::text::DateFormat;

/// Settles what a file leaves ambiguous. The default reads what can be read safely and refuses the rest.
///
/// Error messages call each setting by its command-line flag, given below.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadOptions {
    pub(crate) format: Option<InputFormat>,
    pub(crate) header: Option<bool>,
    pub(crate) delimiter: Option<char>,
    pub(crate) skip_rows: Option<u64>,
    pub(crate) encoding: Option<String>,
    pub(crate) date_format: Option<String>,
    pub(crate) decimal_separator: Option<char>,
    pub(crate) nulls: Vec<String>,
    pub(crate) trim: Option<bool>,
    pub(crate) allow_exponent: bool,
    pub(crate) ignore_extra_columns: bool,
}

impl ReadOptions {
    /// `--input-format`: how the files are encoded, where their first bytes and their extension would not tell.
    #[must_use]
    pub fn format(self, format: InputFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// `--header`, `--no-header`: whether the first line names the columns. Without names, they go by position.
    #[must_use]
    pub fn header(self, present: bool) -> Self {
        Self { header: Some(present), ..self }
    }

    /// `--delimiter`: the ASCII character between the fields of a line.
    #[must_use]
    pub fn delimiter(self, delimiter: char) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// `--skip-rows`: how many lines stand above the header, or above the data if there is no header.
    #[must_use]
    pub fn skip_rows(self, lines: u64) -> Self {
        Self { skip_rows: Some(lines), ..self }
    }

    /// `--encoding`: the character set of text without a byte order mark, such as `utf-16le` or `shift_jis`.
    #[must_use]
    pub fn encoding(self, label: impl Into<String>) -> Self {
        Self { encoding: Some(label.into()), ..self }
    }

    /// `--date-format`: `dmy`, `mdy` or `ymd` for the order of a date's parts, or a pattern such as `%d.%m.%y`.
    #[must_use]
    pub fn date_format(self, format: impl Into<String>) -> Self {
        Self { date_format: Some(format.into()), ..self }
    }

    /// `--decimal-separator`: `.` or `,`. The other one may then group thousands.
    #[must_use]
    pub fn decimal_separator(self, separator: char) -> Self {
        Self { decimal_separator: Some(separator), ..self }
    }

    /// `--null`: a text that stands for NULL, as an empty field does. May be given more than once.
    #[must_use]
    pub fn null(mut self, text: impl Into<String>) -> Self {
        self.nulls.push(text.into());
        self
    }

    /// `--trim`, `--no-trim`: whether spaces round a text value are removed. By default a row keeps them, and a key
    /// that has them outside quotes is refused.
    #[must_use]
    pub fn trim(self, trim: bool) -> Self {
        Self { trim: Some(trim), ..self }
    }

    /// `--allow-exponent`: takes `1.2E+11` at its word, although a spreadsheet may have rounded it.
    #[must_use]
    pub fn allow_exponent(self, allow: bool) -> Self {
        Self { allow_exponent: allow, ..self }
    }

    /// `--ignore-extra-columns`: leaves out columns that the table lacks, even when the input lacks some of the
    /// table's, which could mean a misspelt name.
    #[must_use]
    pub fn ignore_extra_columns(self, ignore: bool) -> Self {
        Self { ignore_extra_columns: ignore, ..self }
    }

    /// Fails if a setting has no meaning. Reading does the same.
    pub fn validate(&self) -> Result<()> {
        self.character_set()?;
        self.delimiter_byte()?;
        self.date_format.as_deref().map(DateFormat::parse).transpose()?;
        match self.decimal_separator {
            None | Some('.' | ',') => Ok(()),
            Some(other) => Err(Error::invalid(format!("--decimal-separator takes a point or a comma, not {other:?}"))),
        }
    }

    pub(crate) fn character_set(&self) -> Result<Option<&'static Encoding>> {
        let named = |label: &str| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                Error::invalid(format!(
                    "--encoding takes a name such as utf-8, utf-16le or windows-1252, not '{label}'"
                ))
            })
        };
        self.encoding.as_deref().map(named).transpose()
    }

    pub(crate) fn delimiter_byte(&self) -> Result<Option<u8>> {
        let byte = |delimiter: char| {
            u8::try_from(delimiter).ok().filter(|byte| byte.is_ascii() && !b"\"\r\n".contains(byte)).ok_or_else(|| {
                Error::invalid(format!("--delimiter takes an ASCII character other than a quote, not {delimiter:?}"))
            })
        };
        self.delimiter.map(byte).transpose()
    }

    pub(crate) fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text)
    }
}

/// How an input file is encoded. It parses from `parquet`, `csv`, `jsonl` or `lines`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputFormat {
    /// Apache Parquet.
    Parquet,
    /// Fields divided by commas, semicolons, tabs or bars, and quoted where needed.
    Csv,
    /// One JSON object per line.
    JsonLines,
    /// One value per line, exactly as written: no delimiter, no quotes and, unless asked for, no header.
    Lines,
}

impl FromStr for InputFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "parquet" => Ok(Self::Parquet),
            "csv" => Ok(Self::Csv),
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "lines" => Ok(Self::Lines),
            _ => Err(Error::invalid(format!("'{name}' is not an input format; use parquet, csv, jsonl or lines"))),
        }
    }
}
