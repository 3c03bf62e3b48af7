//! Rows or keys that Python holds, as an input.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_pyarrow::FromPyArrow;
use futures::stream;
use lakecull::Input;
use lakecull::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchReader, StringArray};
use lakecull::arrow::datatypes::{Schema, SchemaRef};
use lakecull::arrow::error::ArrowError;
use lakecull::arrow::ffi_stream::ArrowArrayStreamReader;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

/// Arrow batches. They can be read once, or after `collect` any number of times.
#[pyclass(frozen, module = "lakecull._native")]
pub(crate) struct Source {
    schema: SchemaRef,
    state: Arc<Mutex<State>>,
}

enum State {
    Unread(Batches),
    Collected(Vec<RecordBatch>),
    Read,
}

#[derive(FromPyObject)]
enum Column {
    Integers(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
}

#[pymethods]
impl Source {
    /// From an object with `__arrow_c_stream__` or `__arrow_c_array__`.
    #[staticmethod]
    fn of_arrow(rows: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (schema, batches): (SchemaRef, Batches) = if rows.hasattr("__arrow_c_stream__")? {
            let reader = ArrowArrayStreamReader::from_pyarrow_bound(rows)?;
            (reader.schema(), Box::new(reader))
        } else {
            let batch = RecordBatch::from_pyarrow_bound(rows)?;
            (batch.schema(), Box::new(std::iter::once(Ok(batch))))
        };
        let columns = data_columns(&schema);
        let schema = Arc::new(schema.project(&columns).map_err(value_error)?);
        Ok(Self::new(schema, State::Unread(Box::new(batches.map(move |batch| batch?.project(&columns))))))
    }

    /// From named lists of integers or of strings.
    #[staticmethod]
    fn of_columns(columns: Vec<(String, Column)>) -> PyResult<Self> {
        let array = |column| -> ArrayRef {
            match column {
                Column::Integers(values) => Arc::new(Int64Array::from(values)),
                Column::Texts(values) => Arc::new(StringArray::from(values)),
            }
        };
        let arrays = columns.into_iter().map(|(name, column)| (name, array(column)));
        let batch = RecordBatch::try_from_iter(arrays).map_err(value_error)?;
        Ok(Self::new(batch.schema(), State::Collected(vec![batch])))
    }

    /// Reads the batches into memory. False if a command has read them already.
    fn collect(&self, py: Python<'_>) -> PyResult<bool> {
        let Some(mut batches) = take(&self.state) else { return Ok(false) };
        let mut collected = Vec::new();
        while let Some(batch) = py.detach(|| batches.next()) {
            collected.push(batch.map_err(value_error)?);
            py.check_signals()?;
        }
        *lock(&self.state) = State::Collected(collected);
        Ok(true)
    }
}

impl Source {
    fn new(schema: SchemaRef, state: State) -> Self {
        Self { schema, state: Arc::new(Mutex::new(state)) }
    }

    /// Nothing is read until the input is. Each batch is then pulled on a blocking thread, since its producer may be
    /// Python code that waits for the GIL.
    pub(crate) fn input(&self) -> Input {
        let state = Arc::clone(&self.state);
        let batches = stream::try_unfold(None, move |started: Option<Batches>| {
            let batches = started.or_else(|| take(&state));
            async move {
                let mut batches = batches.ok_or_else(|| ArrowError::CDataInterface("it was read before".to_owned()))?;
                let pull = move || batches.next().transpose().map(|batch| batch.map(|batch| (batch, Some(batches))));
                tokio::task::spawn_blocking(pull).await.map_err(|error| ArrowError::ExternalError(error.into()))?
            }
        });
        Input::stream(Arc::clone(&self.schema), batches)
    }
}

fn take(state: &Mutex<State>) -> Option<Batches> {
    let mut state = lock(state);
    match std::mem::replace(&mut *state, State::Read) {
        State::Unread(batches) => Some(batches),
        State::Collected(batches) => {
            *state = State::Collected(batches.clone());
            Some(Box::new(batches.into_iter().map(Ok)))
        }
        State::Read => None,
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// All but the unnamed index that pandas exports once a frame has been filtered or sorted.
fn data_columns(schema: &Schema) -> Vec<usize> {
    let is_index = |name: &str| schema.metadata().contains_key("pandas") && name.starts_with("__index_level_");
    (0..schema.fields().len()).filter(|column| !is_index(schema.field(*column).name())).collect()
}

pub(crate) fn value_error(error: ArrowError) -> PyErr {
    PyValueError::new_err(error.to_string())
}
