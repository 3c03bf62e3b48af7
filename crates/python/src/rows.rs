//! The rows of a query, as an Arrow C stream.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};

use futures::StreamExt;
use lakecull::SnapshotId;
use lakecull::arrow::array::{RecordBatch, RecordBatchReader};
use lakecull::arrow::datatypes::SchemaRef;
use lakecull::arrow::error::ArrowError;
use lakecull::arrow::ffi::FFI_ArrowSchema;
use lakecull::arrow::ffi_stream::FFI_ArrowArrayStream;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tokio::runtime::Runtime;

use crate::call::SIGNAL_INTERVAL;
use crate::source::value_error;

/// A query that has started. It can be read once, in the process that started it.
#[pyclass(frozen, module = "lakecull._native")]
pub(crate) struct Rows {
    schema: SchemaRef,
    #[pyo3(get)]
    snapshot: Option<i64>,
    unread: Mutex<Option<Running>>,
}

impl Rows {
    pub(crate) fn new(rows: lakecull::Rows, runtime: Runtime) -> Self {
        let (schema, snapshot) = (rows.schema(), rows.snapshot().map(SnapshotId::get));
        let running = Running { process: std::process::id(), parts: Some((rows, runtime)) };
        Self { schema, snapshot, unread: Mutex::new(Some(running)) }
    }
}

#[pymethods]
impl Rows {
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(self.schema.as_ref()).map_err(value_error)?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }

    /// None if it has been taken, or belongs to the parent of a fork.
    fn take_stream<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyCapsule>>> {
        let unread = self.unread.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(running) = unread.filter(Running::is_ours) else { return Ok(None) };
        let reader = Reader { schema: Arc::clone(&self.schema), running, python_thread: thread::current().id() };
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream").map(Some)
    }
}

struct Running {
    process: u32,
    parts: Option<(lakecull::Rows, Runtime)>,
}

enum Step {
    Batch(RecordBatch),
    Waiting,
    End,
}

impl Running {
    fn is_ours(&self) -> bool {
        self.process == std::process::id()
    }

    fn step(&mut self) -> Result<Step, String> {
        if !self.is_ours() {
            return Err("this stream was opened before a fork; scan again in the new process".to_owned());
        }
        let Some((rows, runtime)) = &mut self.parts else { return Ok(Step::End) };
        match runtime.block_on(async { tokio::time::timeout(SIGNAL_INTERVAL, rows.next()).await }) {
            Ok(Some(batch)) => batch.map(Step::Batch).map_err(|error| error.to_string()),
            Ok(None) => Ok(Step::End),
            Err(_) => Ok(Step::Waiting),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        match self.parts.take() {
            Some((rows, runtime)) if self.is_ours() => {
                drop(rows);
                runtime.shutdown_background();
            }
            // Its threads are the parent's, and its locks may be held for ever.
            inherited => std::mem::forget(inherited),
        }
    }
}

struct Reader {
    schema: SchemaRef,
    running: Running,
    /// The consumer's other threads must not ask for the GIL, since this one may hold it while it waits for them.
    python_thread: ThreadId,
}

impl Reader {
    fn step(&mut self) -> Result<Step, String> {
        if thread::current().id() != self.python_thread {
            return self.running.step();
        }
        Python::attach(|py| {
            if let Err(error) = py.check_signals() {
                // This comes first, since turning an exception into text handles any pending signal.
                let message = error.to_string();
                let _ = raise_later(py, error);
                return Err(message);
            }
            py.detach(|| self.running.step())
        })
    }
}

/// Only text crosses the stream, so a handler's exception is raised again once the consumer has given up.
fn raise_later(py: Python<'_>, error: PyErr) -> PyResult<()> {
    let signal = py.import("lakecull._scan")?.call_method1("signal_that_raises", (error.into_value(py),))?;
    // Python code that did this would be the one to get the exception.
    py.import("_thread")?.call_method1("interrupt_main", (signal,)).map(drop)
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.step() {
                Ok(Step::Batch(batch)) => return Some(Ok(batch)),
                Ok(Step::Waiting) => {}
                Ok(Step::End) => return None,
                // The text becomes a C string.
                Err(message) => return Some(Err(ArrowError::ExternalError(message.replace('\0', "\\0").into()))),
            }
        }
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}
