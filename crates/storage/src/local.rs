//! Files on a local file system. Every function here blocks.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use lakecull_core::{Error, ListedFile};

/// Reading this much more costs less than another system call.
pub(crate) const LARGEST_GAP: u64 = 4 << 10;

/// As much of each span as the file holds.
pub(crate) fn read_spans(path: &Path, spans: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    spans.iter().map(|span| read_span(&file, size, span)).collect()
}

/// As much of the span as a file of this size holds.
pub(crate) fn read_span(file: &File, size: u64, span: &Range<u64>) -> io::Result<Bytes> {
    let length = usize::try_from(span.end.min(size).saturating_sub(span.start)).map_err(io::Error::other)?;
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(length)?;
    while buffer.len() < length && read_more(file, span.start + buffer.len() as u64, &mut buffer)? > 0 {}
    buffer.truncate(length);
    Ok(buffer.into())
}

/// Fills spare capacity, which spares zeroing it first.
#[cfg(unix)]
fn read_more(file: &File, offset: u64, buffer: &mut Vec<u8>) -> io::Result<usize> {
    Ok(rustix::io::retry_on_intr(|| rustix::io::pread(file, rustix::buffer::spare_capacity(buffer), offset))?)
}

#[cfg(windows)]
fn read_more(file: &File, offset: u64, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let filled = buffer.len();
    buffer.resize(buffer.capacity(), 0);
    let count = std::os::windows::fs::FileExt::seek_read(file, &mut buffer[filled..], offset)?;
    buffer.truncate(filled + count);
    Ok(count)
}

pub(crate) fn put(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = create(path)?;
    file.write_all(bytes)?;
    file.sync_data()
}

pub(crate) fn create(path: &Path) -> io::Result<File> {
    match File::create(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create_folder(folder_of(path))?;
            File::create(path)
        }
        result => result,
    }
}

/// Never creates the file, so an abandoned upload cannot bring back what has been cleaned up.
pub(crate) fn append(path: &Path, pieces: &[Bytes]) -> io::Result<File> {
    let mut file = File::options().append(true).open(path)?;
    pieces.iter().try_for_each(|piece| file.write_all(piece))?;
    Ok(file)
}

/// Creates a folder and its missing parents, making each one's name durable.
fn create_folder(folder: &Path) -> io::Result<()> {
    let parent = folder_of(folder);
    let mut created = fs::create_dir(folder);
    if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) && parent != folder {
        create_folder(parent)?;
        created = fs::create_dir(folder);
    }
    match created {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        // Whoever won the race to create it may not have synced it yet.
        _ => sync_folder(parent),
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    match File::open(folder)?.sync_all() {
        // Some network and FUSE file systems have no such operation.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        result => result,
    }
}

pub(crate) fn remove(path: &Path) -> io::Result<()> {
    if_present(fs::remove_file(path)).map(drop)
}

/// Every file below a folder, by its path within it. Links to folders are not followed, since they can loop.
pub(crate) fn list(root: &Path) -> io::Result<Vec<ListedFile>> {
    let mut files = Vec::new();
    let mut folders = vec![(root.to_owned(), String::new())];
    while let Some((folder, prefix)) = folders.pop() {
        for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            if entry.file_type()?.is_dir() {
                folders.push((entry.path(), name + "/"));
            } else if let Some(file) = if_present(fs::metadata(entry.path()))?.filter(fs::Metadata::is_file) {
                files.push(ListedFile { location: name, size: file.len(), modified: file.modified()?.into() });
            }
        }
    }
    Ok(files)
}

pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) fn failure(verb: &str, location: &str, error: io::Error) -> Error {
    if error.kind() == ErrorKind::NotFound && verb == "read" {
        return Error::not_found(format!("{location} does not exist")).with_source(error);
    }
    Error::unavailable(format!("cannot {verb} {location}: {error}")).with_source(error)
}
