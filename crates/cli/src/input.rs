//! Arguments that name input: files, predicates and lists of columns.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use clap::Args;
use lakecull::{EpochUnit, Error, Input, InputFormat, KeyName, ReadOptions, Result};

use crate::host;

/// The library's limit for a predicate.
const LONGEST_SQL: u64 = 64 << 20;

#[derive(Args)]
#[command(next_help_heading = "Input files (only needed where a file is ambiguous)")]
pub(crate) struct InputArgs {
    /// parquet, arrow, csv, json, xlsx, or lines for one key per line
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
    /// A backslash escapes the next character, as in \" and \t; \N is NULL
    #[arg(long)]
    backslash_escapes: bool,
    /// A " is plain text, as in many tab-separated files
    #[arg(long)]
    no_quotes: bool,
    /// The sheet to read of a workbook that has several
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Read a sheet's hidden and filtered-out rows
    #[arg(long, conflicts_with = "no_hidden_rows")]
    hidden_rows: bool,
    /// Leave out a sheet's hidden and filtered-out rows
    #[arg(long)]
    no_hidden_rows: bool,
    /// Ignore this many lines at the top
    #[arg(long, value_name = "N")]
    skip_rows: Option<u64>,
    /// The encoding of text that is not UTF-8 and has no byte order mark, such as windows-1252
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
    /// dmy, mdy, ymd, or a strftime pattern
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// Read numbers in date and timestamp columns as seconds, milliseconds, microseconds or nanoseconds since 1970
    #[arg(long, value_name = "UNIT")]
    epoch: Option<EpochUnit>,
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
    /// Read a CSV row of empty fields as a row of NULLs
    #[arg(long, conflicts_with = "no_keep_blank_rows")]
    keep_blank_rows: bool,
    /// Leave out CSV rows of empty fields, even where they may be rows of NULLs
    #[arg(long)]
    no_keep_blank_rows: bool,
    /// Do not read key=value folders in the paths as columns
    #[arg(long)]
    no_hive_partitioning: bool,
    /// Give columns that the input lacks their default or NULL, even in an overwrite or as a partition column
    #[arg(long)]
    allow_missing_columns: bool,
    /// Leave out columns that the table lacks
    #[arg(long)]
    ignore_extra_columns: bool,
    /// Let a compressed file or workbook expand to this many times its size, plus 32 MiB [default: 200]
    #[arg(long, value_name = "N")]
    max_expansion: Option<u64>,
}

impl InputArgs {
    pub(crate) fn files(&self, paths: &[PathBuf]) -> Input {
        match host::current().and_then(|host| host.streams().input.take()) {
            Some(given) => given.options(self.options()),
            None => Input::files(paths, self.options()),
        }
    }

    pub(crate) fn options(&self) -> ReadOptions {
        let either = |yes: bool, no: bool| (yes || no).then_some(yes).into_iter();
        let mut options = ReadOptions::default()
            .allow_exponent(self.allow_exponent)
            .allow_missing_columns(self.allow_missing_columns)
            .ignore_extra_columns(self.ignore_extra_columns)
            .backslash_escapes(self.backslash_escapes)
            .quotes(!self.no_quotes)
            .hive_partitioning(!self.no_hive_partitioning);
        options = self.input_format.into_iter().fold(options, ReadOptions::format);
        options = either(self.header, self.no_header).fold(options, ReadOptions::header);
        options = either(self.trim, self.no_trim).fold(options, ReadOptions::trim);
        options = either(self.keep_blank_rows, self.no_keep_blank_rows).fold(options, ReadOptions::keep_blank_rows);
        options = self.delimiter.into_iter().fold(options, ReadOptions::delimiter);
        options = self.skip_rows.into_iter().fold(options, ReadOptions::skip_rows);
        options = self.encoding.iter().fold(options, ReadOptions::encoding);
        options = self.date_format.iter().fold(options, ReadOptions::date_format);
        options = self.decimal_separator.into_iter().fold(options, ReadOptions::decimal_separator);
        options = self.sheet.iter().fold(options, ReadOptions::sheet);
        options = either(self.hidden_rows, self.no_hidden_rows).fold(options, ReadOptions::hidden_rows);
        options = self.epoch.into_iter().fold(options, ReadOptions::epoch);
        options = self.max_expansion.into_iter().fold(options, ReadOptions::max_expansion);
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
    let Some(path) = argument.strip_prefix('@').filter(|_| host::current().is_none()) else {
        return Ok(argument.to_owned());
    };
    let refusal =
        |why: &dyn std::fmt::Display| Error::invalid(format!("the file '{path}' cannot be read as SQL: {why}"));
    let file = File::open(path).map_err(|error| refusal(&error))?;
    // A pipe has no length to ask for, so it is read up to the limit.
    let mut length = file.metadata().map_or(0, |metadata| metadata.len());
    let mut bytes = Vec::new();
    if length <= LONGEST_SQL {
        length = file.take(LONGEST_SQL + 1).read_to_end(&mut bytes).map_err(|error| refusal(&error))? as u64;
    }
    if length > LONGEST_SQL {
        return Err(refusal(&"it is longer than 64 MiB; give a long list of values with --keys"));
    }
    let text = String::from_utf8(bytes).map_err(|error| refusal(&error))?;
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
