use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use lakecull_core::Result;

use crate::meter::Meter;
use crate::{local, ranges};

/// A local file for decoders that read page by page on threads of their own. It stays open from the first read on.
#[derive(Debug)]
pub struct LocalFile {
    location: String,
    path: PathBuf,
    meter: Arc<Meter>,
    opened: OnceLock<(File, u64)>,
}

impl LocalFile {
    pub(crate) fn new(location: &str, path: &str, meter: Arc<Meter>) -> Self {
        Self { location: location.to_owned(), path: path.into(), meter, opened: OnceLock::new() }
    }

    /// Blocks to read a range, and fails as [`Storage::read_ranges`](crate::Storage::read_ranges) does.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let read = self.open().and_then(|(file, size)| local::read_span(file, *size, &range));
        let bytes = read.map_err(|error| local::failure("read", &self.location, error))?;
        self.meter.read(bytes.len());
        if range.end.checked_sub(range.start) != Some(bytes.len() as u64) {
            return Err(ranges::too_short(&self.location, &range));
        }
        Ok(bytes)
    }

    fn open(&self) -> io::Result<&(File, u64)> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let file = File::open(&self.path)?;
        let size = file.metadata()?.len();
        Ok(self.opened.get_or_init(|| {
            self.meter.request();
            (file, size)
        }))
    }
}
