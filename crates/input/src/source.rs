//! Opens files and standard input, and tells their formats apart.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use lakecull_core::{Error, ErrorKind, Result};
use tokio::sync::{mpsc, oneshot};

use super::target::{Job, Target};
use super::text::{self, Text};
use super::{InputFormat, Notes, ReadOptions, json, parquet};

const PARQUET_MAGIC: &[u8] = b"PAR1";
const UNREADABLE: [(&[u8], &str); 5] = [
    (b"\x1f\x8b", "it is compressed with gzip; unpack it, or pipe it in and give - as the file"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it, or pipe it in and give - as the file"),
    (b"PK\x03\x04", "it is a spreadsheet or a ZIP archive; save the sheet as CSV, or unpack the archive"),
    (b"\xd0\xcf\x11\xe0", "it is an Excel workbook; save the sheet as CSV"),
    (b"ARROW1\0", "it is an Arrow IPC file; convert it to Parquet"),
];

/// Takes the next job, and fails once nobody waits for more.
pub(crate) type Sink<'a> = dyn FnMut(Job) -> Result<()> + 'a;

#[derive(Clone, Debug)]
pub(crate) struct Source {
    path: PathBuf,
    /// The content of a pipe that must be read twice.
    copy: Option<Arc<File>>,
}

pub(crate) enum Opened {
    Parquet(File),
    JsonLines(Text),
    /// CSV or plain lines.
    Delimited(Text),
}

/// The jobs of these files, in order.
pub(crate) fn jobs(sources: Vec<Source>, target: Arc<Target>) -> BoxStream<'static, Result<Job>> {
    let started = stream::once(async move {
        let (sender, mut jobs) = mpsc::channel(2);
        let read = off_runtime(move || {
            let unwanted = |_| Error::new(ErrorKind::Cancelled, "the rest of the input is not needed");
            target.options.validate()?;
            let mut sink = |job| sender.blocking_send(job).map_err(unwanted);
            sources.iter().try_for_each(|source| source.read(&target, &mut sink))
        });
        // The channel also closes when reading fails, which must not pass for the end of the input.
        let failure = stream::once(read).filter_map(|result| async { result.err().map(Err) });
        stream::poll_fn(move |context| jobs.poll_recv(context)).map(Ok).chain(failure)
    });
    started.flatten().boxed()
}

/// Starts `work` on a thread of its own: a runtime cannot shut down while its blocking pool waits on a pipe.
pub(crate) fn off_runtime<T: Send + 'static, W: FnOnce() -> Result<T> + Send + 'static>(
    work: W,
) -> impl Future<Output = Result<T>> + use<T, W> {
    let (sender, result) = oneshot::channel();
    let thread = std::thread::Builder::new().name("lakecull-input".to_owned()).spawn(move || {
        // The Parquet decoder panics on some damaged files.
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
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, copy: None }
    }

    /// What messages call it.
    pub(crate) fn name(&self) -> Arc<str> {
        if self.is_stdin() { "standard input".into() } else { self.path.display().to_string().into() }
    }

    fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }

    fn read(&self, target: &Arc<Target>, sink: &mut Sink<'_>) -> Result<()> {
        match self.open(&target.options, &target.notes)? {
            Opened::Parquet(file) => parquet::read(file, &self.name(), target, sink),
            Opened::JsonLines(text) => json::read(text, target, sink),
            Opened::Delimited(text) => text::read(text, target, sink),
        }
    }

    /// Copies a pipe to a temporary file, so that it can be opened again.
    pub(crate) fn make_repeatable(&mut self) -> Result<()> {
        if self.copy.is_none() && !self.is_regular() {
            let copy = self.bytes().and_then(spool).map_err(|error| unreadable(&self.name(), error))?;
            self.copy = Some(Arc::new(copy));
        }
        Ok(())
    }

    pub(crate) fn open(&self, options: &ReadOptions, notes: &Notes) -> Result<Opened> {
        let name = self.name();
        let failed = |error| unreadable(&name, error);
        let mut rest = self.bytes().map_err(failed)?;
        let mut head = Vec::new();
        rest.by_ref().take(8).read_to_end(&mut head).map_err(failed)?;
        if let Some((_, remedy)) = UNREADABLE.iter().find(|(magic, _)| head.starts_with(magic)) {
            return Err(Error::invalid(format!("cannot read {name}: {remedy}")));
        }
        // A key can begin with the magic too, but no control character follows it then.
        let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
        let is_parquet = head.starts_with(PARQUET_MAGIC) && head.iter().any(is_binary);
        let format =
            options.format.or(is_parquet.then_some(InputFormat::Parquet)).or_else(|| self.format_by_extension());
        let whole = Box::new(Cursor::new(head).chain(rest));
        if format == Some(InputFormat::Parquet) {
            let file = if self.is_regular() { File::open(&self.path) } else { spool(whole) };
            return Ok(Opened::Parquet(file.map_err(failed)?));
        }
        let mut text = Text::open(whole, Arc::clone(&name), options, notes)?;
        text.skip_lines(options.skip_rows.unwrap_or(0))?;
        if text.pending().is_empty() && text.is_complete() {
            notes.add(format!("{name} is empty"));
        }
        let is_json = format.map_or_else(|| json::is_json(text.pending()), |format| format == InputFormat::JsonLines);
        Ok(if is_json { Opened::JsonLines(text) } else { Opened::Delimited(text) })
    }

    fn is_regular(&self) -> bool {
        !self.is_stdin() && self.path.is_file()
    }

    fn bytes(&self) -> io::Result<Box<dyn Read>> {
        Ok(match &self.copy {
            Some(copy) => {
                let mut copy = Arc::clone(copy);
                copy.rewind()?;
                Box::new(copy)
            }
            None if self.is_stdin() => Box::new(io::stdin()),
            None => Box::new(File::open(&self.path)?),
        })
    }

    fn format_by_extension(&self) -> Option<InputFormat> {
        let extension = self.path.extension()?.to_str()?;
        if extension.eq_ignore_ascii_case("json") { Some(InputFormat::JsonLines) } else { extension.parse().ok() }
    }
}

fn spool(mut bytes: Box<dyn Read>) -> io::Result<File> {
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut bytes, &mut copy)?;
    Ok(copy)
}

pub(crate) fn unreadable(name: &str, error: io::Error) -> Error {
    let (kind, remedy) = match error.kind() {
        io::ErrorKind::NotFound if name.contains("://") => (ErrorKind::NotFound, "; input must be local or piped in"),
        io::ErrorKind::NotFound => (ErrorKind::NotFound, ""),
        io::ErrorKind::IsADirectory => (ErrorKind::InvalidInput, "; name the files in it"),
        _ => (ErrorKind::Unavailable, ""),
    };
    Error::new(kind, format!("cannot read {name}: {error}{remedy}")).with_source(error)
}
