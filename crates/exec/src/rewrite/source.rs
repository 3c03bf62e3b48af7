//! A data file that is being rewritten: its columns, its bytes and the partition of its kept rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::Columns;
use lakecull_core::{DataFile, Positions, Result, Value, Zone};
use lakecull_storage::Storage;

use crate::bitmap::mask_of;
use crate::parquet_file::columns::{Batches, Column, TableFile};
use crate::parquet_file::{FileBytes, FooterDetail, ParquetFile};
use crate::workers::{cores, decode, spawn};
use crate::write::WriterConfig;

/// A remote file up to this size is fetched in one request, rather than a row group at a time.
const SMALL_FILE: u64 = 4 << 20;

/// An open source file, and the rows to keep of it.
pub(super) struct SourceFile {
    pub(super) config: Arc<WriterConfig>,
    /// Where the values of each of [`WriterConfig::fields`] come from.
    pub(super) columns: Vec<Arc<Column>>,
    file: TableFile,
    keep: Positions,
    /// All of a small file.
    prefetched: Option<Arc<FileBytes>>,
}

impl SourceFile {
    /// Opens a file that was loaded under the schema of `config`, and reads it in `zone`.
    pub(super) async fn open(
        storage: &Storage,
        entry: &Arc<DataFile>,
        keep: Positions,
        config: Arc<WriterConfig>,
        zone: Zone,
    ) -> Result<Self> {
        let schema = Arc::clone(&config.table);
        let find_columns = move |file: TableFile| {
            let own = config.table.fields.iter().map(|field| file.column(field.id)).collect::<Result<Vec<_>>>()?;
            let lineage = file.lineage_columns(config.lineage, config.layout.flavor)?;
            let columns = own.into_iter().chain(lineage).map(Arc::new).collect();
            Ok(Self { config, columns, file, keep, prefetched: None })
        };
        let mut source = TableFile::open(storage, entry, &schema, zone, FooterDetail::ForCopying, find_columns).await?;
        let whole = 0..source.parquet().size;
        if whole.end <= SMALL_FILE {
            source.prefetched = Some(source.fetch(vec![whole]).await?);
        }
        Ok(source)
    }

    pub(super) fn parquet(&self) -> &Arc<ParquetFile> {
        &self.file.parquet
    }

    pub(super) fn zone(&self) -> Zone {
        self.file.zone
    }

    pub(super) fn keep(&self) -> &Positions {
        &self.keep
    }

    /// The row groups that keep at least one row.
    pub(super) fn kept_groups(&self) -> Vec<usize> {
        (0..self.parquet().groups.len()).filter(|group| self.kept_rows(*group) > 0).collect()
    }

    /// Whether a row group keeps all of its rows.
    pub(super) fn is_untouched(&self, group: usize) -> bool {
        self.kept_rows(group) == self.parquet().groups[group].rows as u64
    }

    fn kept_rows(&self, group: usize) -> u64 {
        self.keep.range_cardinality(self.parquet().groups[group].positions())
    }

    /// One bit for each row of a group, set if the row is kept.
    pub(super) fn kept_mask(&self, group: usize) -> BooleanBuffer {
        let group = self.parquet().groups[group];
        mask_of(&self.keep, group.first, group.rows)
    }

    /// Makes these ranges readable without waiting on the network.
    pub(super) async fn fetch(&self, ranges: Vec<Range<u64>>) -> Result<Arc<FileBytes>> {
        match &self.prefetched {
            Some(whole) => Ok(Arc::clone(whole)),
            None => FileBytes::fetch(self.parquet(), ranges).await,
        }
    }

    /// The partition of the kept rows under the current spec, if they all share one.
    ///
    /// It is worked out from the rows. The catalog's value may be of an older spec, or of another time zone, or false.
    pub(super) async fn only_partition(self: &Arc<Self>, zone: Zone) -> Result<Option<Vec<Value>>> {
        if self.config.partition_sources().is_empty() {
            return Ok(Some(vec![Value::Null; self.config.layout.partitioning.fields.len()]));
        }
        let source = Arc::clone(self);
        let check = move |group| spawn(Arc::clone(&source).only_partition_of(group, zone));
        let mut groups = stream::iter(self.kept_groups()).map(check).buffered(cores() + 1).boxed();
        let Some(Some(first)) = groups.try_next().await? else { return Ok(None) };
        while let Some(next) = groups.try_next().await? {
            if next.as_ref() != Some(&first) {
                return Ok(None);
            }
        }
        Ok(Some(first))
    }

    async fn only_partition_of(self: Arc<Self>, group: usize, zone: Zone) -> Result<Option<Vec<Value>>> {
        let parquet = Arc::clone(self.parquet());
        let ids = self.config.partition_sources();
        let columns = ids.iter().map(|id| self.file.column(*id).map(Arc::new)).collect::<Result<Vec<_>>>()?;
        let ranges = columns.iter().map(|column| column.ranges(&parquet, group)).collect::<Result<Vec<_>>>()?;
        let bytes = self.fetch(ranges.concat()).await?;
        decode(&parquet.location, move || {
            let mut batches = Batches::new(&bytes, group, columns, &self.kept_mask(group), self.zone())?;
            let mut found = None;
            while let Some((rows, arrays)) = batches.next_batch()? {
                let sources = Columns::new(rows, ids.iter().copied().zip(arrays).collect());
                let keys = self.config.partition_keys(&sources, zone)?;
                let first = keys.iter().map(|key| Value::from_array(key, 0)).collect::<Result<Vec<_>>>()?;
                if arrow::compute::partition(&keys)?.len() > 1 || *found.get_or_insert_with(|| first.clone()) != first {
                    return Ok(None);
                }
            }
            Ok(found)
        })
        .await
    }
}
