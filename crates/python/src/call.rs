//! One command, from its start to its answer, without the GIL.

use std::ffi::OsString;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use lakecull::Cancel;
use lakecull_cli::embed::{self, Answer, Call, Event, Failure};
use pyo3::exceptions::{PyBaseException, PyRuntimeError};
use pyo3::prelude::*;

use crate::rows::Rows;
use crate::source::Source;

/// How long a signal may wait for its Python handler.
pub(crate) const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

/// How a command ended.
#[pyclass(frozen, get_all, module = "lakecull._native")]
#[derive(Default)]
pub(crate) struct Outcome {
    output: String,
    succeeded: bool,
    rows: Option<Py<Rows>>,
    /// The kind, the message and the files left.
    failure: Option<(&'static str, String, Vec<String>)>,
    /// What a signal's handler raised meanwhile.
    interrupt: Option<Py<PyBaseException>>,
}

/// Runs a command. The first exception from a signal's handler asks it to stop, and a second ends the wait for it.
#[pyfunction]
pub(crate) fn call(
    py: Python<'_>,
    arguments: Vec<OsString>,
    source: Option<&Source>,
    storage_options: Vec<(String, Vec<(String, String)>)>,
    progress: bool,
    warn: &Bound<'_, PyAny>,
    sqlite_helper: Vec<OsString>,
) -> PyResult<Outcome> {
    #[cfg(unix)]
    lakecull_catalog_sqlite::use_helpers(sqlite_helper);
    #[cfg(not(unix))]
    drop(sqlite_helper);
    let (input, cancel) = (source.map(Source::input), Cancel::new());
    let call = Call { arguments, input, storage_options, shows_progress: progress, cancel: cancel.clone() };
    let mut events = embed::start(call)?;
    let mut interrupt = None;
    let result = loop {
        // A unique borrow, unlike a shared one, may leave the GIL.
        let waiting = &mut events;
        let python_ran = match py.detach(move || waiting.recv_timeout(SIGNAL_INTERVAL)) {
            Ok(Event::Done(result)) => break *result,
            Ok(Event::Warning(message)) => warn.call1((message,)).map(drop),
            Err(RecvTimeoutError::Timeout) => py.check_signals(),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("lakecull panicked, so the outcome is unknown; see the history"));
            }
        };
        if let Err(error) = python_ran {
            if interrupt.is_some() {
                return Err(error);
            }
            cancel.cancel();
            interrupt = Some(error);
        }
    };
    // A signal of the last moment must carry the report too.
    let interrupt = interrupt.or_else(|| py.check_signals().err()).map(|error| error.into_value(py));
    Ok(match result {
        Ok(Answer { output, succeeded, rows }) => {
            let rows = rows.map(|(rows, runtime)| Py::new(py, Rows::new(rows, runtime))).transpose()?;
            Outcome { output, succeeded, rows, failure: None, interrupt }
        }
        Err(Failure { kind, message, files_left }) => {
            Outcome { failure: Some((kind, message, files_left)), interrupt, ..Outcome::default() }
        }
    })
}
