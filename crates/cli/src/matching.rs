//! The flags that say how a list of keys is matched.

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::Args;
use lakecull::{Error, KeyName, Keys, Result};

use crate::input::InputArgs;

#[derive(Args)]
pub(crate) struct MatchArgs {
    /// Match text keys whatever their letter case, surrounding spaces and Unicode form
    #[arg(long, requires = "keys")]
    ignore_case: bool,
    /// Match text keys byte for byte, and leave rows that spell a key another way
    #[arg(long, requires = "keys", conflicts_with = "ignore_case")]
    exact: bool,
    /// List the keys that matched no row in this file, as CSV
    #[arg(long, value_name = "FILE", requires = "keys")]
    pub(crate) unmatched: Option<PathBuf>,
}

impl MatchArgs {
    /// The key list of `--keys FILE --on COLUMNS`, narrowed by any `--where`.
    pub(crate) fn keys(
        &self,
        input: &InputArgs,
        file: &Path,
        on: Vec<KeyName>,
        filter: Option<String>,
    ) -> Result<Keys> {
        let keys = self.apply(Keys::new(input.files(&[file.to_owned()]), on), file)?;
        Ok(filter.into_iter().fold(keys, Keys::filter))
    }

    /// `list` is the file that the keys are read from.
    fn apply(&self, keys: Keys, list: &Path) -> Result<Keys> {
        let keys = match (self.ignore_case, self.exact) {
            (true, _) => keys.ignore_case(),
            (_, true) => keys.exact(),
            _ => keys,
        };
        let Some(path) = &self.unmatched else { return Ok(keys) };
        confirm_writable("--unmatched", path, Some(list))?;
        Ok(keys.unmatched(path))
    }
}

/// A mistake in the path of an output file must show before the change is made.
pub(crate) fn confirm_writable(flag: &str, path: &Path, keys: Option<&Path>) -> Result<()> {
    let refuse = |why: &dyn std::fmt::Display| Error::invalid(format!("{flag} {}: {why}", path.display()));
    let existing = path.canonicalize().ok();
    if existing.is_some() && existing == keys.and_then(|keys| keys.canonicalize().ok()) {
        return Err(refuse(&"that is the key list; name another file"));
    }
    // Opening a named pipe would wait for its reader, and then give it an end of file.
    if path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
        return Ok(());
    }
    File::options().append(true).create(true).open(path).map_err(|error| refuse(&error))?;
    if existing.is_none() {
        std::fs::remove_file(path).map_err(|error| refuse(&error))?;
    }
    Ok(())
}
