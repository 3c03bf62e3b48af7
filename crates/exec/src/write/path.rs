//! Where a new data file goes.

use lakecull_core::{Error, Layout, ParquetFlavor, Result, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::WriterConfig;

/// All but the characters that a URL leaves unreserved.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// The most bytes in a name on a file system, and in the key of an object.
const LONGEST_NAME: usize = 255;
const LONGEST_KEY: usize = 1024;
/// Where names may be shortened, the most bytes in a key or value, and in all folders together.
const SHORTENED_PART: usize = 100;
const SHORTENED_FOLDERS: usize = 512;

/// A fresh location for a file with these partition values.
pub(super) fn new_location(config: &WriterConfig, partition: &[Value]) -> Result<String> {
    let (layout, schema) = (&config.layout, &config.table);
    let name = format!("{}.parquet", layout.new_file_stem());
    let texts = if layout.partition_folders { layout.partition_texts(schema, partition)? } else { Vec::new() };
    let keys = layout.partitioning.fields.iter().map(|key| key.name.as_str());
    let pairs = keys.zip(texts.iter().map(|text| text.as_deref().unwrap_or(NULL)));
    let folders = match layout.flavor {
        ParquetFlavor::DuckDb => exact_folders(layout, pairs, &name)?,
        ParquetFlavor::Iceberg => shortened_folders(pairs),
    };
    Ok(format!("{}{folders}{name}", layout.folder))
}

/// The folders exactly as DuckDB names them. Its compaction fails if one partition has files in two folders.
fn exact_folders<'a>(layout: &Layout, pairs: impl Iterator<Item = (&'a str, &'a str)>, name: &str) -> Result<String> {
    let object_prefix = layout.folder.split_once("://").filter(|(scheme, _)| !scheme.eq_ignore_ascii_case("file"));
    let object_prefix = object_prefix.and_then(|(_, rest)| Some(rest.split_once('/')?.1));
    let mut folders = String::new();
    for (key, value) in pairs {
        let folder = format!("{}={}", utf8_percent_encode(key, ESCAPED), utf8_percent_encode(value, ESCAPED));
        folders.extend([&folder, "/"]);
        let (what, length, limit) = match object_prefix {
            Some(prefix) => ("an object key", prefix.len() + folders.len() + name.len(), LONGEST_KEY),
            None => ("a folder name", folder.len(), LONGEST_NAME),
        };
        if length > limit {
            return Err(Error::invalid(format!(
                "a value of the partition key \"{key}\" needs {what} of {length} bytes, and storage allows {limit}; \
                 shorten the value, or set the table's option hive_file_pattern to false in DuckDB"
            )));
        }
    }
    Ok(folders)
}

/// Iceberg's readers and maintenance ignore folder names, so long ones are cut to fit any storage.
fn shortened_folders<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut folders = String::new();
    for (key, value) in pairs {
        let folder = format!("{}={}/", escape_and_shorten(key), escape_and_shorten(value));
        if folders.len() + folder.len() > SHORTENED_FOLDERS {
            break;
        }
        folders.push_str(&folder);
    }
    folders
}

fn escape_and_shorten(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        let piece = utf8_percent_encode(letter.encode_utf8(&mut [0; 4]), ESCAPED).to_string();
        if escaped.len() + piece.len() > SHORTENED_PART {
            break;
        }
        escaped.push_str(&piece);
    }
    // Windows and Azure drop a dot from the end of a name.
    escaped.strip_suffix('.').map(|rest| format!("{rest}%2E")).unwrap_or(escaped)
}
