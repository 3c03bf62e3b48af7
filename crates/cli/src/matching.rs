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
        files: &[PathBuf],
        on: Vec<KeyName>,
        filter: Option<String>,
    ) -> Result<Keys> {
        let keys = self.apply(Keys::new(input.files(files), on), files)?;
        Ok(filter.into_iter().fold(keys, Keys::filter))
    }

    /// `list` names the files that the keys are read from.
    fn apply(&self, keys: Keys, list: &[PathBuf]) -> Result<Keys> {
        let keys = match (self.ignore_case, self.exact) {
            (true, _) => keys.ignore_case(),
            (_, true) => keys.exact(),
            _ => keys,
        };
        let Some(path) = &self.unmatched else { return Ok(keys) };
        confirm_writable("--unmatched", path, list)?;
        Ok(keys.unmatched(path))
    }
}

/// A mistake in the path of an output file must show before the change is made.
pub(crate) fn confirm_writable(flag: &str, path: &Path, keys: &[PathBuf]) -> Result<()> {
    let refuse = |why: &dyn std::fmt::Display| Error::invalid(format!("{flag} {}: {why}", path.display()));
    let existing = path.canonicalize().ok();
    // Opening a named pipe would wait for its reader, and then give it an end of file.
    if path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
        return Ok(());
    }
    File::options().append(true).create(true).open(path).map_err(|error| refuse(&error))?;
    // The file exists at this moment, so a pattern shows whether a second run would read it as keys.
    let is_key_file = path.canonicalize().is_ok_and(|path| keys.iter().any(|keys| includes(keys, &path)));
    if existing.is_none() {
        std::fs::remove_file(path).map_err(|error| refuse(&error))?;
    }
    if is_key_file {
        Err(refuse(&"that is the key list, or would be read as part of it; name another file"))
    } else {
        Ok(())
    }
}

/// Whether a file, a folder or a pattern takes in the file at this canonical path.
fn includes(given: &Path, file: &Path) -> bool {
    let holds = |path: &Path| path.canonicalize().is_ok_and(|path| file.starts_with(path));
    if given.exists() {
        return holds(given);
    }
    glob::glob(&given.to_string_lossy()).is_ok_and(|found| found.flatten().any(|path| holds(&path)))
}
