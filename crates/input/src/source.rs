//! Opens files and standard input, and tells their formats apart.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lakecull_core::{Error, Result};
use tokio::sync::oneshot;

use crate::folders::{self, Folder};
use crate::text::{Text, unreadable};
use crate::{InputFormat, ReadOptions};

const PARQUET_MAGIC: &[u8] = b"PAR1";
const ARROW_STREAM_MAGIC: &[u8] = b"\xff\xff\xff\xff";
const UNREADABLE: [(&[u8], &str); 5] = [
    (b"\x1f\x8b", "it is compressed with gzip; unpack it, or pipe it in and give - as the file"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it, or pipe it in and give - as the file"),
    (b"PK\x03\x04", "it is a spreadsheet or a ZIP archive; save the sheet as CSV, or unpack the archive"),
    (b"\xd0\xcf\x11\xe0", "it is an Excel workbook; save the sheet as CSV"),
    (b"ARROW1\0", "it is an Arrow IPC file; convert it to Parquet or to an IPC stream"),
];

/// A file or a pipe.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// What messages call it.
    pub(crate) name: Arc<str>,
    path: PathBuf,
    folders: Vec<Folder>,
    /// The content of a pipe or stream that must be read twice.
    copy: Option<Arc<File>>,
}

pub(crate) enum Opened {
    Parquet(File),
    Arrow(Box<dyn Read>),
    JsonLines(Text),
    /// CSV or plain lines.
    Delimited(Text),
}

/// Starts `work` on a thread of its own: a runtime cannot shut down while its blocking pool waits on a pipe.
pub(crate) fn off_runtime<T: Send + 'static, W: FnOnce() -> Result<T> + Send + 'static>(
    work: W,
) -> impl Future<Output = Result<T>> + use<T, W> {
    let (sender, result) = oneshot::channel();
    let thread = std::thread::Builder::new().name("lakecull-input".to_owned()).spawn(move || {
        // The Parquet and Arrow decoders panic on some damaged files.
        if let Ok(result) = catch_unwind(AssertUnwindSafe(work)) {
            drop(sender.send(result));
        }
    });
    async move {
        thread.map_err(|error| Error::unavailable(format!("cannot start a thread to read the input: {error}")))?;
        result.await.map_err(|_| Error::invalid("the input cannot be decoded; it is probably damaged"))?
    }
}

impl Source {
    pub(crate) fn for_paths(paths: Vec<PathBuf>) -> Vec<Self> {
        let folders = folders::of_paths(&paths);
        let sources = paths.into_iter().zip(folders).map(|(path, folders)| {
            let name = if is_stdin(&path) { "standard input".into() } else { path.display().to_string().into() };
            Self { name, path, folders, copy: None }
        });
        sources.collect()
    }

    pub(crate) fn for_copy(name: &str, copy: File) -> Self {
        Self { name: name.into(), path: PathBuf::new(), folders: Vec::new(), copy: Some(Arc::new(copy)) }
    }

    /// The `key=value` folders of its path, unless the options turn them off.
    pub(crate) fn folders(&self, options: &ReadOptions) -> &[Folder] {
        if options.ignore_folders { &[] } else { &self.folders }
    }

    /// Copies a pipe to a temporary file, so that it can be opened again.
    pub(crate) fn make_repeatable(&mut self) -> Result<()> {
        if self.copy.is_none() && !self.is_regular() {
            let copy = self.bytes().and_then(spool).map_err(|error| unreadable(&self.name, error))?;
            self.copy = Some(Arc::new(copy));
        }
        Ok(())
    }

    pub(crate) fn open(&self, options: &ReadOptions) -> Result<Opened> {
        let failed = |error| unreadable(&self.name, error);
        let mut rest = self.bytes().map_err(failed)?;
        let mut head = Vec::new();
        rest.by_ref().take(8).read_to_end(&mut head).map_err(failed)?;
        if let Some((_, remedy)) = UNREADABLE.iter().find(|(magic, _)| head.starts_with(magic)) {
            return Err(Error::invalid(format!("cannot read {}: {remedy}", self.name)));
        }
        let format = format_by_magic(&head).or(options.format).or_else(|| self.format_by_extension());
        let whole = Box::new(Cursor::new(head).chain(rest));
        match format {
            Some(InputFormat::Arrow) => return Ok(Opened::Arrow(whole)),
            Some(InputFormat::Parquet) => {
                let file = match &self.copy {
                    Some(copy) => copy.try_clone(),
                    None if self.is_regular() => File::open(&self.path),
                    None => spool(whole),
                };
                return Ok(Opened::Parquet(file.map_err(failed)?));
            }
            _ => {}
        }
        let mut text = Text::open(whole, Arc::clone(&self.name), options)?;
        text.skip_lines(options.skip_rows.unwrap_or(0))?;
        let is_json =
            format.map_or_else(|| starts_like_json(text.pending()), |format| format == InputFormat::JsonLines);
        Ok(if is_json { Opened::JsonLines(text) } else { Opened::Delimited(text) })
    }

    /// The path without links or dots; none for a pipe or a missing file.
    pub(crate) fn real_path(&self) -> Option<PathBuf> {
        self.is_regular().then(|| self.path.canonicalize().ok()).flatten()
    }

    fn is_regular(&self) -> bool {
        !is_stdin(&self.path) && self.path.is_file()
    }

    pub(crate) fn bytes(&self) -> io::Result<Box<dyn Read>> {
        Ok(match &self.copy {
            Some(copy) => {
                let mut copy = Arc::clone(copy);
                copy.rewind()?;
                Box::new(copy)
            }
            None if is_stdin(&self.path) => Box::new(io::stdin()),
            None => Box::new(File::open(&self.path)?),
        })
    }

    fn format_by_extension(&self) -> Option<InputFormat> {
        let extension = self.path.extension()?.to_str()?;
        if extension.eq_ignore_ascii_case("json") { Some(InputFormat::JsonLines) } else { extension.parse().ok() }
    }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn format_by_magic(head: &[u8]) -> Option<InputFormat> {
    // A key can begin with Parquet's magic too, but no control character follows it then.
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    if head.starts_with(PARQUET_MAGIC) && head.iter().any(is_binary) {
        return Some(InputFormat::Parquet);
    }
    head.starts_with(ARROW_STREAM_MAGIC).then_some(InputFormat::Arrow)
}

/// A key such as `{a0eebc99-…}` does not.
fn starts_like_json(text: &str) -> bool {
    let text = text.trim_start();
    let text = text.strip_prefix('[').unwrap_or(text).trim_start();
    text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with(['"', '}']))
}

fn spool(mut bytes: Box<dyn Read>) -> io::Result<File> {
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut bytes, &mut copy)?;
    Ok(copy)
}
