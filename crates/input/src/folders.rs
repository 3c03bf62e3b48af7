//! Columns that stand in a file's path, as in `sales/day=2026-03-01/part-0.parquet`.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use lakecull_core::{Error, Result};
use percent_encoding::percent_decode;

/// What Hive, Spark and DuckDB name the folder of NULL.
const NULLS: [&[u8]; 2] = [b"__HIVE_DEFAULT_PARTITION__", b"NULL"];

/// A `key=value` folder.
#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub(crate) name: String,
    pub(crate) key: String,
    /// Percent-decoded; none for NULL.
    pub(crate) bytes: Option<Vec<u8>>,
    /// Whether the folder divides the input, or leads to its file with no ordinary folder between. Any other, such as
    /// `env=prod` in `/srv/env=prod/exports/a.csv`, may have nothing to do with the rows.
    pub(crate) is_partition: bool,
}

impl Folder {
    fn parse(name: &OsStr) -> Option<Self> {
        let bytes = name.as_encoded_bytes();
        let equals = bytes.iter().position(|byte| *byte == b'=').filter(|at| *at > 0)?;
        let value = &bytes[equals + 1..];
        Some(Self {
            name: name.to_string_lossy().into_owned(),
            key: percent_decode(&bytes[..equals]).decode_utf8_lossy().into_owned(),
            bytes: (!NULLS.contains(&value)).then(|| percent_decode(value).collect()),
            is_partition: true,
        })
    }

    /// The value; none for NULL.
    pub(crate) fn text(&self) -> Result<Option<&str>> {
        let text = self.bytes.as_deref().map(str::from_utf8).transpose();
        text.map_err(|_| Error::invalid(format!("the name of the folder '{}' is not UTF-8", self.name)))
    }
}

/// For each path, its `key=value` folders from the innermost outwards.
pub(crate) fn of_paths(paths: &[PathBuf]) -> Vec<Vec<Folder>> {
    let parents: Vec<Vec<&OsStr>> = paths.iter().map(|path| folder_names(path)).collect();
    let shared_with_first = |names: &Vec<&OsStr>| names.iter().zip(&parents[0]).take_while(|(a, b)| a == b).count();
    let shared = parents.iter().map(shared_with_first).min().unwrap_or(0);
    let folders_of = |names: &Vec<&OsStr>| {
        let (mut folders, mut is_beside_file) = (Vec::new(), true);
        for (depth, name) in names.iter().enumerate().rev() {
            match Folder::parse(name) {
                Some(folder) => folders.push(Folder { is_partition: is_beside_file || depth >= shared, ..folder }),
                None => is_beside_file = false,
            }
        }
        folders
    };
    parents.iter().map(folders_of).collect()
}

/// The folders that the path itself names. The working folder is no part of what the user said.
fn folder_names(path: &Path) -> Vec<&OsStr> {
    let mut names = Vec::new();
    for component in path.parent().into_iter().flat_map(Path::components) {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => drop(names.pop()),
            _ => {}
        }
    }
    names
}
