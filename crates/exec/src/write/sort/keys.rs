//! For each row, bytes that compare as its partition and then its sort keys do.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use lakecull_core::predicate::Columns;
use lakecull_core::{FieldId, Result, Zone};

use crate::write::buffer::ARRAY_OVERHEAD;
use crate::write::{WriterConfig, row_bytes};

pub(super) struct Keys {
    config: Arc<WriterConfig>,
    zone: Zone,
    sources: Vec<FieldId>,
    converter: RowConverter,
}

/// Rows, and the key of each.
pub(super) struct Keyed {
    pub(super) batch: RecordBatch,
    pub(super) keys: Rows,
    /// The mean size of a row with its key.
    pub(super) row_bytes: usize,
}

impl Keys {
    pub(super) fn new(config: Arc<WriterConfig>, zone: Zone) -> Result<Self> {
        let (mut fields, mut sources) = (Vec::new(), config.partition_sources());
        for key in &config.layout.partitioning.fields {
            fields.push(SortField::new(config.partition_type(key)?.to_arrow()?));
        }
        for key in &config.layout.sort_order.keys {
            let ty = key.transform.result_type(&config.table.field(key.source)?.ty)?;
            let options = SortOptions { descending: key.descending, nulls_first: key.nulls_first };
            fields.push(SortField::new_with_options(ty.to_arrow()?, options));
            sources.push(key.source);
        }
        Ok(Self { converter: RowConverter::new(fields)?, config, zone, sources })
    }

    /// Names the columns of [`WriterConfig::fields`]. Any that follow get no name.
    pub(super) fn batch(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        let names = self.config.fields.iter().map(|field| field.name.as_str()).chain(std::iter::repeat(""));
        let named = names.zip(columns).map(|(name, column)| (name, column, true));
        Ok(RecordBatch::try_from_iter_with_nullable(named)?)
    }

    pub(super) fn attach(&self, batch: RecordBatch) -> Result<Keyed> {
        let table = &self.config.table;
        let sources = Columns::from_batch(table, &batch, &self.sources)?;
        let mut columns = self.config.partition_keys(&sources, self.zone)?;
        for key in &self.config.layout.sort_order.keys {
            let field = table.field(key.source)?;
            let values = key.transform.apply(sources.get(key.source)?, &field.ty, self.zone);
            columns.push(with_one_nan(values.map_err(|error| error.context(format!("sort key \"{}\"", field.name)))?));
        }
        let keys = self.converter.convert_columns(&columns)?;
        let row_bytes = row_bytes(&batch) + keys.size() / batch.num_rows().max(1);
        Ok(Keyed { batch, keys, row_bytes })
    }
}

impl Keyed {
    /// What it costs to hold and to sort.
    pub(super) fn memory(&self) -> usize {
        self.batch.num_rows() * (self.row_bytes + size_of::<(usize, usize)>())
            + self.batch.num_columns() * ARRAY_OVERHEAD
    }
}

/// Arrow would put a NaN with its sign bit set before every number.
fn with_one_nan(values: ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float32 => {
            let plain = |number: f32| if number.is_nan() { f32::NAN.abs() } else { number };
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(plain))
        }
        DataType::Float64 => {
            let plain = |number: f64| if number.is_nan() { f64::NAN.abs() } else { number };
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(plain))
        }
        _ => values,
    }
}
