//! Telling a DuckDB file from a SQLite one, without disturbing whoever has it open.

use std::fs::File;
use std::io;
use std::path::Path;

/// Whether a file starts as DuckDB's do: with a checksum, and then `DUCK`.
pub fn is_duckdb_file(path: &Path) -> bool {
    path.is_file() && header(path).is_ok_and(|header| header.ends_with(b"DUCK"))
}

/// Closing a file drops every lock that this process has on it, also that of a DuckDB or SQLite which the host program
/// runs. Two programs could then write at once. So a file that is opened here stays open until it has been deleted.
#[cfg(unix)]
fn header(path: &Path) -> io::Result<[u8; 12]> {
    use std::collections::BTreeMap;
    use std::collections::btree_map::Entry;
    use std::os::unix::fs::{FileExt, MetadataExt};
    use std::sync::{Mutex, PoisonError};

    static OPENED: Mutex<BTreeMap<(u64, u64), File>> = Mutex::new(BTreeMap::new());

    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    opened.retain(|_, file| file.metadata().is_ok_and(|metadata| metadata.nlink() > 0));
    let (metadata, mut header) = (path.metadata()?, [0; 12]);
    let file = match opened.entry((metadata.dev(), metadata.ino())) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(File::open(path)?),
    };
    file.read_exact_at(&mut header, 0).map(|()| header)
}

#[cfg(not(unix))]
fn header(path: &Path) -> io::Result<[u8; 12]> {
    let mut header = [0; 12];
    io::Read::read_exact(&mut File::open(path)?, &mut header).map(|()| header)
}
