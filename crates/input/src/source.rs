//! Opens files, objects and standard input, and tells their formats apart.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lakecull_core::{Error, Result};
use tokio::sync::oneshot;

use crate::compression::{self, Codec};
use crate::folders::{self, Folder};
use crate::input_file::InputFile;
use crate::ipc::{CONTINUATION, Ipc};
use crate::remote::Remote;
use crate::text::{Text, unreadable};
use crate::{InputFormat, ReadOptions};

const PARQUET_MAGIC: &[u8] = b"PAR1";
const ARROW_FILE_MAGIC: &[u8] = b"ARROW1\0";
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// Formats that would otherwise get a message about text: where their mark is, the mark, and what to do.
const UNREADABLE: [(usize, &[u8], &str); 6] = [
    (0, b"\xd0\xcf\x11\xe0", "it is an .xls workbook, or one with a password; save it as .xlsx without one"),
    (0, b"\xfd7zXZ\0", "it is compressed with xz; unpack it, or pipe it in and give - as the file"),
    (0, b"Obj\x01", "it is an Avro file; convert it to Parquet"),
    (4, b"1AY&SY", "it is compressed with bzip2; unpack it, or pipe it in and give - as the file"),
    (257, b"ustar\0", TAR),
    (257, b"ustar  \0", TAR),
];
const TAR: &str = "it is a tar archive; unpack it, and name the folder";
const HEAD_BYTES: u64 = 265;

/// A file, an object or a pipe.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// What messages call it.
    pub(crate) name: Arc<str>,
    path: PathBuf,
    /// Set if the path is a URL.
    remote: Option<Remote>,
    folders: Vec<Folder>,
    /// The content of a pipe or stream that must be read twice.
    copy: Option<InputFile>,
}

pub(crate) enum Opened {
    Parquet(InputFile),
    Arrow(Ipc),
    Workbook(InputFile),
    Json(Text),
    /// CSV or plain lines.
    Delimited(Text),
}

/// A source's bytes, unpacked if they were compressed.
pub(crate) struct Content {
    /// The first bytes, which `bytes` gives too.
    head: Vec<u8>,
    pub(crate) bytes: Box<dyn Read>,
    is_unpacked: bool,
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
    pub(crate) fn for_paths(paths: Vec<PathBuf>, remote: &Remote) -> Vec<Self> {
        let folders = folders::of_paths(&paths);
        let sources = paths.into_iter().zip(folders).map(|(path, folders)| {
            let name = if is_stdin(&path) { "standard input".into() } else { path.display().to_string().into() };
            Self { name, remote: url_of(&path).map(|_| remote.clone()), path, folders, copy: None }
        });
        sources.collect()
    }

    pub(crate) fn for_copy(name: &str, copy: InputFile) -> Self {
        Self { name: name.into(), path: PathBuf::new(), remote: None, folders: Vec::new(), copy: Some(copy) }
    }

    /// The `key=value` folders of its path, unless the options turn them off.
    pub(crate) fn folders(&self, options: &ReadOptions) -> &[Folder] {
        if options.ignore_folders { &[] } else { &self.folders }
    }

    /// Copies a pipe to a temporary file, so that it can be opened again.
    pub(crate) fn make_repeatable(&mut self) -> Result<()> {
        if self.copy.is_none() && self.remote.is_none() && !self.is_regular() {
            let copy =
                self.stored_bytes().and_then(InputFile::copy_of).map_err(|error| unreadable(&self.name, error))?;
            self.copy = Some(copy);
        }
        Ok(())
    }

    pub(crate) fn open(&self, options: &ReadOptions) -> Result<Opened> {
        let failed = |error| unreadable(&self.name, error);
        let content = self.content(options).map_err(failed)?;
        let head = &content.head;
        let has_mark = |at: usize, mark: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(mark));
        let refusal = match UNREADABLE.iter().find(|(at, mark, _)| has_mark(*at, mark)) {
            Some((.., remedy)) => Some(*remedy),
            None if Codec::by_magic(head).is_some() => Some("it is compressed twice; unpack it once"),
            // Compressing nothing still gives some bytes.
            None if head.is_empty() && !content.is_unpacked && is_named_compressed(&self.path) => {
                Some("it has no bytes, as after a failed copy")
            }
            None => None,
        };
        if let Some(remedy) = refusal {
            return Err(Error::invalid(format!("cannot read {}: {remedy}", self.name)));
        }
        let format = format_by_magic(head).or(options.format).or_else(|| format_by_extension(&self.path));
        match format {
            Some(InputFormat::Parquet) => return self.as_file(content).map(Opened::Parquet),
            Some(InputFormat::Xlsx) => return self.as_file(content).map(Opened::Workbook),
            Some(InputFormat::Arrow) if head.starts_with(ARROW_FILE_MAGIC) => {
                return self.as_file(content).map(|file| Opened::Arrow(Ipc::File(file)));
            }
            Some(InputFormat::Arrow) => return Ok(Opened::Arrow(Ipc::Stream(content.bytes))),
            _ => {}
        }
        let mut text = Text::open(content.bytes, Arc::clone(&self.name), options)?;
        text.skip_lines(options.skip_rows.unwrap_or(0))?;
        let is_json =
            format.map_or_else(|| starts_like_json(text.pending()), |format| format == InputFormat::JsonLines);
        Ok(if is_json { Opened::Json(text) } else { Opened::Delimited(text) })
    }

    pub(crate) fn content(&self, options: &ReadOptions) -> io::Result<Content> {
        let stored = Content::new(self.stored_bytes()?, false)?;
        match Codec::by_magic(&stored.head) {
            Some(codec) => Content::new(codec.unpack(stored.bytes, options.expansion_limit())?, true),
            None => Ok(stored),
        }
    }

    /// For the formats that are read from their end.
    fn as_file(&self, content: Content) -> Result<InputFile> {
        let file = match &self.copy {
            Some(copy) if !content.is_unpacked => Ok(copy.clone()),
            None if !content.is_unpacked && self.is_regular() => InputFile::open(&self.path),
            _ => InputFile::copy_of(content.bytes),
        };
        file.map_err(|error| unreadable(&self.name, error))
    }

    /// The path without links or dots; none for a pipe or a missing file.
    pub(crate) fn real_path(&self) -> Option<PathBuf> {
        if self.remote.is_some() {
            return Some(lakecull_storage::with_usual_scheme(&self.name).as_ref().into());
        }
        self.is_regular().then(|| self.path.canonicalize().ok()).flatten()
    }

    fn is_regular(&self) -> bool {
        !is_stdin(&self.path) && self.remote.is_none() && self.path.is_file()
    }

    fn stored_bytes(&self) -> io::Result<Box<dyn Read>> {
        Ok(match (&self.copy, &self.remote) {
            (Some(copy), _) => Box::new(copy.clone()),
            (None, Some(remote)) => Box::new(remote.open(&self.name).map_err(io::Error::other)?),
            (None, None) if is_stdin(&self.path) => Box::new(io::stdin()),
            (None, None) => Box::new(File::open(&self.path)?),
        })
    }
}

impl Content {
    fn new(mut bytes: Box<dyn Read>, is_unpacked: bool) -> io::Result<Self> {
        let mut head = Vec::new();
        bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(Self { bytes: Box::new(Cursor::new(head.clone()).chain(bytes)), head, is_unpacked })
    }
}

pub(crate) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub(crate) fn url_of(path: &Path) -> Option<&str> {
    let is_scheme = |scheme: &str| scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    path.to_str().filter(|text| text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme)))
}

fn is_named_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|end| compression::EXTENSIONS.iter().any(|known| end.eq_ignore_ascii_case(known)))
}

/// The file's name without an ending such as `.gz`.
pub(crate) fn content_name(path: &Path) -> &Path {
    Path::new(if is_named_compressed(path) { path.file_stem() } else { path.file_name() }.unwrap_or_default())
}

pub(crate) fn format_by_extension(path: &Path) -> Option<InputFormat> {
    match content_name(path).extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "tsv" => Some(InputFormat::Csv),
        "feather" | "ipc" | "arrows" => Some(InputFormat::Arrow),
        name => name.parse().ok(),
    }
}

fn format_by_magic(head: &[u8]) -> Option<InputFormat> {
    // A key can begin with Parquet's magic too, but no control character follows it then.
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    if head.starts_with(PARQUET_MAGIC) && head.iter().take(8).any(is_binary) {
        return Some(InputFormat::Parquet);
    }
    if head.starts_with(&CONTINUATION) || head.starts_with(ARROW_FILE_MAGIC) {
        return Some(InputFormat::Arrow);
    }
    head.starts_with(ZIP_MAGIC).then_some(InputFormat::Xlsx)
}

/// A key such as `{a0eebc99-…}` does not, nor does a title such as `[2024] Leavers`.
fn starts_like_json(text: &str) -> bool {
    let text = text.trim_start();
    let is_object = |text: &str| text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with(['"', '}']));
    let Some(items) = text.strip_prefix('[').map(str::trim_start) else { return is_object(text) };
    let is_bare_key = items.starts_with(|letter: char| letter.is_ascii_digit() || "\"-]".contains(letter));
    is_object(items) || (is_bare_key && items.split_once(']').is_none_or(|(_, rest)| rest.trim().is_empty()))
}
