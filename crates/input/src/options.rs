use std::str::FromStr;

use chrono::format::{Item, StrftimeItems};
use encoding_rs::Encoding;
use lakecull_core::{Error, Result};

use crate::expansion::{DEFAULT_RATIO, ExpansionLimit};

/// Settles what an input leaves ambiguous. The default reads what can be read safely and refuses the rest.
///
/// ```
/// # use lakecull_input::{Input, ReadOptions};
/// let options = ReadOptions::default().encoding("windows-1250").decimal_separator(',').null("NA");
/// let input = Input::files(["prices.csv"], options);
/// ```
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
    pub(crate) keep_blank_rows: Option<bool>,
    pub(crate) sheet: Option<String>,
    pub(crate) hidden_rows: Option<bool>,
    pub(crate) backslash_escapes: bool,
    pub(crate) ignore_quotes: bool,
    pub(crate) epoch: Option<EpochUnit>,
    pub(crate) max_expansion: Option<u64>,
    pub(crate) ignore_folders: bool,
    pub(crate) allow_exponent: bool,
    pub(crate) allow_missing_columns: bool,
    pub(crate) ignore_extra_columns: bool,
}

impl ReadOptions {
    /// How the files are encoded, where their first bytes and their extension would not tell.
    #[must_use]
    pub fn format(self, format: InputFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Whether the first line names the columns. Without names, they go by position.
    #[must_use]
    pub fn header(self, present: bool) -> Self {
        Self { header: Some(present), ..self }
    }

    /// The ASCII character between the fields of a line.
    #[must_use]
    pub fn delimiter(self, delimiter: char) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// Whether a backslash escapes the character after it, as in `"a \"b\""` or `a\tb`. `\N` is then NULL.
    #[must_use]
    pub fn backslash_escapes(self, escapes: bool) -> Self {
        Self { backslash_escapes: escapes, ..self }
    }

    /// Whether `"` quotes a field, as it does by default. In many tab-separated files it is only a character.
    #[must_use]
    pub fn quotes(self, quotes: bool) -> Self {
        Self { ignore_quotes: !quotes, ..self }
    }

    /// The sheet to read of each workbook. By default it is the only visible one that has values.
    #[must_use]
    pub fn sheet(self, name: impl Into<String>) -> Self {
        Self { sheet: Some(name.into()), ..self }
    }

    /// Whether a sheet's hidden and filtered-out rows are read or left out. By default they are refused.
    #[must_use]
    pub fn hidden_rows(self, read: bool) -> Self {
        Self { hidden_rows: Some(read), ..self }
    }

    /// How many times its size, beyond 32 MiB, a compressed file or a workbook may expand to. The default is 200.
    #[must_use]
    pub fn max_expansion(self, ratio: u64) -> Self {
        Self { max_expansion: Some(ratio), ..self }
    }

    /// How many lines stand above the header, or above the data if there is no header.
    #[must_use]
    pub fn skip_rows(self, lines: u64) -> Self {
        Self { skip_rows: Some(lines), ..self }
    }

    /// The character set of text that has no byte order mark and is not UTF-8, such as `windows-1252` or `shift_jis`.
    #[must_use]
    pub fn encoding(self, label: impl Into<String>) -> Self {
        Self { encoding: Some(label.into()), ..self }
    }

    /// `dmy`, `mdy` or `ymd` for the order of a date's parts, or a pattern such as `%d.%m.%y`.
    #[must_use]
    pub fn date_format(self, format: impl Into<String>) -> Self {
        Self { date_format: Some(format.into()), ..self }
    }

    /// Reads a number in a date or timestamp column as a count of this unit since 1970-01-01 in UTC, in every format.
    #[must_use]
    pub fn epoch(self, unit: EpochUnit) -> Self {
        Self { epoch: Some(unit), ..self }
    }

    /// `.` or `,`. The other one may then group thousands.
    #[must_use]
    pub fn decimal_separator(self, separator: char) -> Self {
        Self { decimal_separator: Some(separator), ..self }
    }

    /// A text that stands for NULL, as an empty field does. May be given more than once.
    #[must_use]
    pub fn null(mut self, text: impl Into<String>) -> Self {
        self.nulls.push(text.into());
        self
    }

    /// Whether spaces round a text value are removed. By default a row keeps them, and a key
    /// that has them outside quotes is refused.
    #[must_use]
    pub fn trim(self, trim: bool) -> Self {
        Self { trim: Some(trim), ..self }
    }

    /// Takes `1.2E+11` at its word, although a spreadsheet may have rounded it.
    #[must_use]
    pub fn allow_exponent(self, allow: bool) -> Self {
        Self { allow_exponent: allow, ..self }
    }

    /// Whether a CSV row of nothing but empty fields is a row of NULLs. By default it is left out as padding, but it
    /// is refused if every column is text, and above another row in an overwrite or in a file of one column.
    #[must_use]
    pub fn keep_blank_rows(self, keep: bool) -> Self {
        Self { keep_blank_rows: Some(keep), ..self }
    }

    /// Whether `key=value` folders in the files' paths are columns, as they are by default.
    #[must_use]
    pub fn hive_partitioning(self, read: bool) -> Self {
        Self { ignore_folders: !read, ..self }
    }

    /// Lets an overwrite lack columns, and an append lack a partition column. They get their defaults, or NULL. The
    /// columns that say what an overwrite replaces are needed even so.
    #[must_use]
    pub fn allow_missing_columns(self, allow: bool) -> Self {
        Self { allow_missing_columns: allow, ..self }
    }

    /// Leaves out the columns that the table lacks, which are otherwise refused.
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
            Some(other) => {
                Err(Error::invalid(format!("`ReadOptions::decimal_separator` takes a point or a comma, not {other:?}")))
            }
        }
    }

    pub(crate) fn character_set(&self) -> Result<Option<&'static Encoding>> {
        let named = |label: &str| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                Error::invalid(format!(
                    "`ReadOptions::encoding` takes a name such as utf-8, utf-16le or windows-1252, not '{label}'"
                ))
            })
        };
        self.encoding.as_deref().map(named).transpose()
    }

    pub(crate) fn delimiter_byte(&self) -> Result<Option<u8>> {
        let byte = |delimiter: char| {
            u8::try_from(delimiter).ok().filter(|byte| byte.is_ascii() && !b"\"\r\n".contains(byte)).ok_or_else(|| {
                Error::invalid(format!(
                    "`ReadOptions::delimiter` takes an ASCII character other than a quote, not {delimiter:?}"
                ))
            })
        };
        self.delimiter.map(byte).transpose()
    }

    pub(crate) fn expansion_limit(&self) -> ExpansionLimit {
        ExpansionLimit(self.max_expansion.unwrap_or(DEFAULT_RATIO))
    }

    pub(crate) fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text)
    }
}

/// How an input file is encoded. It parses from `parquet`, `arrow`, `csv`, `json`, `jsonl`, `xlsx` or `lines`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputFormat {
    /// Apache Parquet.
    Parquet,
    /// Fields divided by commas, semicolons, tabs or bars, and quoted where needed.
    Csv,
    /// JSON objects: one per line, indented, or in an array.
    JsonLines,
    /// One value per line, exactly as written: no delimiter, no quotes and, unless asked for, no header.
    Lines,
    /// An Arrow IPC stream or file.
    Arrow,
    /// An Excel workbook.
    Xlsx,
}

impl InputFormat {
    /// Fingerprints hold these names, so they must stay.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::JsonLines => "jsonl",
            Self::Lines => "lines",
            Self::Arrow => "arrow",
            Self::Xlsx => "xlsx",
        }
    }
}

impl FromStr for InputFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "parquet" => Ok(Self::Parquet),
            "arrow" => Ok(Self::Arrow),
            "csv" => Ok(Self::Csv),
            "json" | "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "xlsx" => Ok(Self::Xlsx),
            "lines" => Ok(Self::Lines),
            _ => Err(Error::invalid(format!(
                "'{name}' is not an input format; use parquet, arrow, csv, json, xlsx or lines"
            ))),
        }
    }
}

/// What a time counts since 1970. It parses from its name in lower case, or from `s`, `ms`, `us` or `ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EpochUnit {
    /// As in `1735787045` or `1735787045.5`.
    Seconds,
    /// As Java and JavaScript count.
    Milliseconds,
    /// Millionths of a second.
    Microseconds,
    /// As pandas counts.
    Nanoseconds,
}

impl EpochUnit {
    /// Fingerprints hold these names, so they must stay.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Milliseconds => "milliseconds",
            Self::Microseconds => "microseconds",
            Self::Nanoseconds => "nanoseconds",
        }
    }
}

impl FromStr for EpochUnit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "s" | "seconds" => Ok(Self::Seconds),
            "ms" | "milliseconds" => Ok(Self::Milliseconds),
            "us" | "microseconds" => Ok(Self::Microseconds),
            "ns" | "nanoseconds" => Ok(Self::Nanoseconds),
            _ => Err(Error::invalid(format!(
                "'{name}' is not a unit of time; use seconds, milliseconds, microseconds or nanoseconds"
            ))),
        }
    }
}

/// The meaning of [`ReadOptions::date_format`].
pub(crate) enum DateFormat<'a> {
    DayFirst,
    MonthFirst,
    YearFirst,
    Pattern(Vec<Item<'a>>),
}

impl<'a> DateFormat<'a> {
    pub(crate) fn parse(format: &'a str) -> Result<Self> {
        match format.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "ymd" => Ok(Self::YearFirst),
            _ => match StrftimeItems::new(format).parse() {
                Ok(pattern) if format.contains('%') => Ok(Self::Pattern(pattern)),
                _ => Err(Error::invalid(format!(
                    "`ReadOptions::date_format` takes dmy, mdy, ymd or a pattern such as %d.%m.%y, not '{format}'"
                ))),
            },
        }
    }
}
