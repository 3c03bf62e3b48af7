//! Replacing the file by a copy of its live rows.
//!
//! Nothing less clears a deleted value. DuckDB keeps it in its row group and in that group's statistics, and a
//! checkpoint leaves the blocks that it frees as they were.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use lakecull_sql::{ErrorClass, Rows, SqlError};
use tempfile::TempDir;

use crate::connection::{ALIAS, quoted};
use crate::shell::Shell;

const COPY: &str = "lakecull_copy";

/// Rewrites the file that the shell has attached for writing. The caller ends the shell afterwards.
///
/// The path leads to a whole, locked catalog at every moment: the old file, and after one rename the copy.
pub(crate) async fn rewrite(shell: &mut Shell, path: &str) -> Result<(), SqlError> {
    let failed = |error: io::Error| SqlError::new(ErrorClass::Other, format!("cannot rewrite {path}: {error}"));
    let original = fs::canonicalize(path).map_err(failed)?;
    // This empties the write-ahead log, which holds values too, and which the copy must not inherit.
    shell.execute(&format!("CHECKPOINT {ALIAS}")).await?;
    if fs::metadata(original.with_added_extension("wal")).is_ok_and(|log| log.len() > 0) {
        return Err(failed(io::Error::other("DuckDB did not empty its write-ahead log")));
    }

    let folder = private_folder(&original.with_added_extension("rewrite")).map_err(failed)?;
    let copy = folder.path().join("catalog");
    let layout = layout(shell).await?;
    let attach = format!("ATTACH {} AS {COPY} (TYPE duckdb, {layout})", quoted(&copy.to_string_lossy()));
    shell.execute(&format!("{attach}; COPY FROM DATABASE {ALIAS} TO {COPY}; CHECKPOINT {COPY}")).await?;
    replace(&original, &copy).map_err(failed)?;
    // Closing the old file removes the log at its path. The copy's lock must outlast that, or it could be a new writer's.
    let _ = shell.execute(&format!("USE memory; DETACH {ALIAS}")).await;
    let _ = shell.execute(&format!("DETACH {COPY}")).await;
    Ok(())
}

/// The options of ATTACH that give a new file the attached one's format, so that the same versions of DuckDB open it.
async fn layout(shell: &mut Shell) -> Result<String, SqlError> {
    let query = format!(
        "SELECT format('STORAGE_VERSION ''{{}}'', BLOCK_SIZE {{}}', \
         regexp_extract(tags['storage_version'], 'v[0-9.]+'), block_size) \
         FROM duckdb_databases() JOIN pragma_database_size() USING (database_name) WHERE database_name = '{ALIAS}'"
    );
    let mut rows = Rows::default();
    shell.query(&query, &mut |cells| rows.push(cells)).await?;
    let layout = rows.first().and_then(|row| row.text(0).ok()).map(str::to_owned);
    layout.ok_or_else(|| SqlError::new(ErrorClass::Other, "DuckDB does not say which storage version the catalog has"))
}

/// The name is fixed, so that this also removes what an interrupted rewrite left. The file's lock keeps others out.
fn private_folder(path: &Path) -> io::Result<TempDir> {
    if path.exists() {
        for name in ["catalog", "catalog.wal"] {
            let _ = fs::remove_file(path.join(name));
        }
        fs::remove_dir(path).map_err(|error| io::Error::other(format!("{} is in the way: {error}", path.display())))?;
    }
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(path.file_name().unwrap_or_default()).rand_bytes(0).tempdir_in(path.parent().unwrap_or(path))
}

fn replace(original: &Path, copy: &Path) -> io::Result<()> {
    let old = File::options().write(true).open(original)?;
    let metadata = old.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;

        if metadata.nlink() > 1 {
            return Err(io::Error::other("it has another hard link, which would keep the old bytes; remove that"));
        }
        std::os::unix::fs::chown(copy, Some(metadata.uid()), Some(metadata.gid()))
            .map_err(|error| io::Error::other(format!("the copy cannot get its owner ({error}); run as that user")))?;
    }
    fs::set_permissions(copy, metadata.permissions())?;
    fs::rename(copy, original)?;
    #[cfg(unix)]
    File::open(original.parent().unwrap_or(original))?.sync_all()?;
    // A program that has opened the old file, and is about to lock it, must fail rather than commit into it.
    old.set_len(0)
}
