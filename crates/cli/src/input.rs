//! Arguments that name input: files, predicates and lists of columns.

use std::path::PathBuf;

use clap::Args;
use lakecull::{Error, Input, InputFormat, KeyName, ReadOptions, Result};

#[derive(Args)]
#[command(next_help_heading = "Input files (only needed where a file is ambiguous)")]
pub(crate) struct InputArgs {
    /// parquet, csv, jsonl, or lines for one key per line
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<InputFormat>,
    /// The first line names the columns
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first line is data
    #[arg(long)]
    no_header: bool,
    /// The character between fields, or "tab"
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<char>,
    /// Ignore this many lines at the top
    #[arg(long, value_name = "N")]
    skip_rows: Option<u64>,
    /// The text encoding, such as windows-1252
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
    /// dmy, mdy, ymd, or a strftime pattern
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// The character before a number's fraction: . or ,
    #[arg(long, value_name = "CHAR")]
    decimal_separator: Option<char>,
    /// Read this text as NULL; may be repeated. Write --null=-NaN for one that starts with a dash
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    null: Vec<String>,
    /// Remove the spaces round text
    #[arg(long, conflicts_with = "no_trim")]
    trim: bool,
    /// Keep the spaces round text
    #[arg(long)]
    no_trim: bool,
    /// Accept values such as 1.2E+11, which a spreadsheet may have rounded
    #[arg(long)]
    allow_exponent: bool,
    /// Leave out columns that the table lacks, even if some of its own are missing
    #[arg(long)]
    ignore_extra_columns: bool,
}

impl InputArgs {
    pub(crate) fn files(&self, paths: &[PathBuf]) -> Input {
        Input::files(paths, self.options())
    }

    pub(crate) fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default().allow_exponent(self.allow_exponent);
        options = options.ignore_extra_columns(self.ignore_extra_columns);
        options = self.input_format.into_iter().fold(options, ReadOptions::format);
        options = (self.header || self.no_header).then_some(self.header).into_iter().fold(options, ReadOptions::header);
        options = (self.trim || self.no_trim).then_some(self.trim).into_iter().fold(options, ReadOptions::trim);
        options = self.delimiter.into_iter().fold(options, ReadOptions::delimiter);
        options = self.skip_rows.into_iter().fold(options, ReadOptions::skip_rows);
        options = self.encoding.iter().fold(options, ReadOptions::encoding);
        options = self.date_format.iter().fold(options, ReadOptions::date_format);
        options = self.decimal_separator.into_iter().fold(options, ReadOptions::decimal_separator);
        self.null.iter().fold(options, ReadOptions::null)
    }
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| "give one character, or \"tab\""),
    }
}

/// SQL, or after `@` the file that holds it: the system limits an argument to far less than a predicate.
pub(crate) fn sql(argument: &str) -> Result<String> {
    let Some(path) = argument.strip_prefix('@') else { return Ok(argument.to_owned()) };
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error::invalid(format!("the file '{path}' cannot be read as UTF-8 text: {error}")))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(&text).to_owned())
}

/// A list of the table's columns, written like a key.
pub(crate) fn column_names(list: &str) -> Result<Vec<String>> {
    let name = |key: KeyName| {
        if key.input() == key.table() {
            return Ok(key.table().to_owned());
        }
        Err(Error::invalid(format!("'{}={}' renames a column, which only a key file allows", key.input(), key.table())))
    };
    KeyName::parse_list(list)?.into_iter().map(name).collect()
}
