//! Finds the partition of each row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field as ArrowField, Schema as ArrowSchema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use lakecull_core::predicate::Columns;
use lakecull_core::{Error, Result, Value, Zone, add_counts};

use super::WriterConfig;
use super::check::check;

/// One combination of partition values.
#[derive(Debug)]
pub(super) struct Partition {
    /// Partitions are numbered from 0 as they appear.
    pub(super) index: usize,
    pub(super) values: Vec<Value>,
}

/// A batch whose rows have been checked and assigned.
pub(super) struct Routed {
    /// The columns of [`WriterConfig::fields`].
    pub(super) batch: RecordBatch,
    /// The row numbers, grouped by partition; none if the batch belongs to one partition.
    pub(super) order: Option<Vec<usize>>,
    /// Each partition's share of `order`.
    pub(super) shares: Vec<(Arc<Partition>, Range<usize>)>,
}

pub(super) struct Router {
    config: Arc<WriterConfig>,
    schema: SchemaRef,
    zone: Zone,
    most_partitions: usize,
    converter: RowConverter,
    indexes: HashMap<Box<[u8]>, usize>,
    /// Each with its count of rows.
    partitions: Vec<(Arc<Partition>, u64)>,
}

impl Router {
    pub(super) fn new(config: Arc<WriterConfig>, zone: Zone, most_partitions: usize) -> Result<Self> {
        let keys = config.layout.partitioning.fields.iter().map(|key| {
            let ty = config.partition_type(key)?;
            Ok(SortField::new(ty.to_arrow()?))
        });
        let converter = RowConverter::new(keys.collect::<Result<_>>()?)?;
        let fields: Vec<ArrowField> = config.fields.iter().map(|field| field.to_arrow()).collect::<Result<_>>()?;
        let schema = Arc::new(ArrowSchema::new(fields));
        let (indexes, partitions) = Default::default();
        Ok(Self { config, schema, zone, most_partitions, converter, indexes, partitions })
    }

    /// Checks and assigns rows, given as the columns of [`WriterConfig::fields`].
    pub(super) fn route(&mut self, columns: Vec<ArrayRef>) -> Result<Routed> {
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), columns)
            .map_err(|error| Error::from(error).context("the new rows do not have the table's columns"))?;
        self.config.fields.iter().zip(batch.columns()).try_for_each(|(field, array)| check(field, array))?;

        let indexes = self.partition_of_each_row(&batch)?;
        let mut order: Vec<usize> = (0..indexes.len()).collect();
        order.sort_by_key(|row| indexes[*row]);
        let mut shares = Vec::new();
        let mut start = 0;
        for share in order.chunk_by(|left, right| indexes[*left] == indexes[*right]) {
            let (partition, count) = &mut self.partitions[indexes[share[0]]];
            *count = add_counts(*count, share.len() as u64)?;
            shares.push((Arc::clone(partition), start..start + share.len()));
            start += share.len();
        }
        Ok(Routed { batch, order: (shares.len() > 1).then_some(order), shares })
    }

    /// The values of each partition, and how many rows it got.
    pub(super) fn into_counts(self) -> impl Iterator<Item = (Vec<Value>, u64)> {
        self.partitions.into_iter().map(|(partition, count)| (partition.values.clone(), count))
    }

    fn partition_of_each_row(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let (table, spec) = (&self.config.table, &self.config.layout.partitioning.fields);
        if spec.is_empty() {
            return Ok(vec![self.index_of(&[], &[], 0)?; batch.num_rows()]);
        }
        let sources = Columns::from_batch(table, batch, &self.config.partition_sources())?;
        let keys = self.config.partition_keys(&sources, self.zone)?;
        let encoded = self.converter.convert_columns(&keys)?;
        let mut indexes = Vec::with_capacity(batch.num_rows());
        for (row, key) in encoded.iter().enumerate() {
            indexes.push(match indexes.last() {
                Some(previous) if encoded.row(row - 1) == key => *previous,
                _ => self.index_of(key.data(), &keys, row)?,
            });
        }
        Ok(indexes)
    }

    fn index_of(&mut self, encoded: &[u8], keys: &[ArrayRef], row: usize) -> Result<usize> {
        if let Some(index) = self.indexes.get(encoded) {
            return Ok(*index);
        }
        let index = self.partitions.len();
        if index == self.most_partitions {
            return Err(Error::invalid(format!(
                "the new rows fall into more than {index} partitions, each of which needs a file; write them in \
                 parts, or partition the table more coarsely"
            )));
        }
        let values = keys.iter().map(|key| Value::from_array(key, row)).collect::<Result<_>>()?;
        self.partitions.push((Arc::new(Partition { index, values }), 0));
        self.indexes.insert(encoded.into(), index);
        Ok(index)
    }
}
