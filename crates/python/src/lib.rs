//! `lakecull._native`: runs the command line's commands for Python, with Arrow streams in and out.
//!
//! The API that users see is in `python/lakecull`.
#![cfg(feature = "extension")]

mod call;
mod rows;
mod source;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::collections::BTreeMap;
    use std::ffi::OsString;
    use std::process::ExitCode;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::call::{Outcome, call};
    #[pymodule_export]
    use crate::rows::Rows;
    #[pymodule_export]
    use crate::source::Source;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Each command's flags, and whether each takes a value.
    #[pyfunction]
    fn commands() -> BTreeMap<String, BTreeMap<String, bool>> {
        lakecull_cli::embed::commands()
    }

    /// The work of a process that holds its parent's SQLite connections.
    #[cfg(unix)]
    #[pyfunction]
    fn serve_sqlite(py: Python<'_>) -> PyResult<()> {
        Ok(py.detach(lakecull_catalog_sqlite::serve)?)
    }

    /// The `lakecull` program. It gives the exit status.
    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        let status = py.detach(|| lakecull_cli::main(arguments));
        // An `ExitCode` can be compared, but not read.
        (0..=u8::MAX).find(|number| ExitCode::from(*number) == status).unwrap_or(1)
    }
}
