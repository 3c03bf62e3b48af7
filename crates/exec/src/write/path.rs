//! Where a new data file goes.

use lakecull_core::{Result, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use uuid::Uuid;

use super::WriterConfig;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// File systems allow 255 bytes in a name, and object stores 1,024 in a path.
const LONGEST_PART: usize = 100;
const LONGEST_FOLDERS: usize = 512;

/// A fresh location. Its folders only help people: the catalog has the partition values, so they can be cut short.
pub(super) fn new_location(shape: &WriterConfig, partition: &[Value]) -> Result<String> {
    let layout = &shape.layout;
    let mut folders = String::new();
    for (key, value) in layout.partitioning.fields.iter().zip(partition).filter(|_| layout.partition_folders) {
        let ty = key.transform.result_type(&shape.table.field(key.source)?.ty)?;
        let text = if value.is_null() { NULL.to_owned() } else { value.to_text(&ty)? };
        let folder = format!("{}={}/", escape(&key.name), escape(&text));
        if folders.len() + folder.len() > LONGEST_FOLDERS {
            break;
        }
        folders.push_str(&folder);
    }
    Ok(format!("{}{folders}{}{}.parquet", layout.folder, layout.file_prefix, Uuid::now_v7()))
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        let piece = utf8_percent_encode(letter.encode_utf8(&mut [0; 4]), ESCAPED).to_string();
        if escaped.len() + piece.len() > LONGEST_PART {
            break;
        }
        escaped.push_str(&piece);
    }
    // Windows and Azure drop a dot from the end of a name.
    escaped.strip_suffix('.').map(|rest| format!("{rest}%2E")).unwrap_or(escaped)
}
