//! From a catalog's entry for a delete to its positions.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::Verdict;
use lakecull_core::{
    DatedPositions, DeleteSource, Error, ExistingDelete, Field, FieldId, OldDelete, Positions, Result, StoredFile,
};
use tokio::sync::OnceCell;

use super::LazyFile;
use crate::delete_file::{ByPath, EqualityKeys, PositionFile, puffin, vector};
use crate::parquet_file::columns::TableFile;
use crate::parquet_file::damaged;
use crate::workers::decode;

/// The deletes of one data file that are fetched at once.
const CONCURRENT_DELETES: usize = 8;

/// Reads deletes. A file that several data files share is read once and kept.
#[derive(Debug, Default)]
pub(super) struct DeleteLoader {
    positions: Cache<String, ByPath>,
    keys: Cache<(String, Vec<FieldId>), EqualityKeys>,
}

impl DeleteLoader {
    /// Every delete on a file, in the catalog's order.
    pub(super) async fn all(&self, data: &LazyFile) -> Result<Vec<OldDelete>> {
        let loads: Vec<_> = data.entry.deletes.iter().map(|entry| self.one(data, entry)).collect();
        stream::iter(loads).buffered(CONCURRENT_DELETES).try_collect().await
    }

    async fn one(&self, data: &LazyFile, entry: &ExistingDelete) -> Result<OldDelete> {
        let (storage, since, count) = (data.storage(), entry.since, entry.count);
        let positions = match &entry.source {
            DeleteSource::Inlined(positions) => positions.clone(),
            DeleteSource::Positions { file, shared: false } => {
                with_bytes(data, file, move |StoredFile { location, key, .. }, bytes| {
                    let file = PositionFile::new(location, key.as_ref(), bytes)?;
                    check_count(location, file.rows(), count)?;
                    file.positions(since)
                })
                .await?
            }
            DeleteSource::Positions { file, shared: true } => {
                let read = with_bytes(data, file, |file, bytes| {
                    PositionFile::new(&file.location, file.key.as_ref(), bytes)?.by_path()
                });
                let files = self.positions.get(file.location.clone(), read).await?;
                let positions = files.get(data.entry.stored.location.as_bytes()).cloned().unwrap_or_default();
                check_count(&file.location, positions.len(), count)?;
                DatedPositions::new(since, positions)
            }
            DeleteSource::Vector { file, blob } => {
                let bytes = match blob {
                    Some(range) if range.is_empty() || range.end > file.size => {
                        return Err(damaged(&file.location, "the catalog places its deletion vector outside it"));
                    }
                    Some(range) => storage.read_ranges(&file.location, std::slice::from_ref(range)).await?.pop(),
                    None => Some(storage.read(&file.location).await?),
                };
                let (bytes, location, bare) = (bytes.unwrap_or_default(), file.location.clone(), blob.is_some());
                decode(&file.location, move || {
                    let read = || vector::decode(&bytes).map(|positions| DatedPositions::new(since, positions));
                    let dated = if bare { read() } else { puffin::read(&bytes, since) };
                    let dated = dated.map_err(|cause| damaged(&location, cause))?;
                    check_count(&location, dated.groups().map(|(_, group)| group.len()).sum(), count)?;
                    Ok(dated)
                })
                .await?
            }
            DeleteSource::Equality { file, fields } => {
                DatedPositions::new(since, self.by_key(data, file, fields).await?)
            }
            DeleteSource::Unreadable { file, format } => {
                return Err(Error::unsupported(format!(
                    "delete file {} is {format}, and only Parquet and Puffin can be read; rewrite the table's deletes",
                    file.location
                )));
            }
        };
        let rows = data.entry.record_count;
        if let Some(last) = positions.groups().filter_map(|(_, group)| group.max()).max().filter(|last| *last >= rows) {
            let name = entry.source.file().map_or("an inlined delete", |file| &file.location);
            let of = &data.entry.stored.location;
            return Err(damaged(name, format_args!("it names position {last}, but {of} has only {rows} rows")));
        }
        Ok(OldDelete { entry: entry.clone(), positions })
    }

    async fn by_key(&self, data: &LazyFile, file: &StoredFile, fields: &Arc<[Field]>) -> Result<Positions> {
        let opened = data.open().await?;
        let (wanted, like) = (Arc::clone(fields), opened.clone());
        let read = with_bytes(data, file, move |stored, bytes| EqualityKeys::read(stored, bytes, &wanted, &like));
        let keys = self.keys.get((file.location.clone(), fields.iter().map(|field| field.id).collect()), read).await?;
        if matches!(keys.predicate.verdict(&data.entry.facts), Verdict::Skip) {
            return Ok(Positions::new());
        }
        data.scanner().search(&TableFile { schema: Arc::clone(&keys.schema), ..opened.clone() }, &keys.predicate).await
    }
}

/// Fetches a delete file whole and decodes it.
async fn with_bytes<T: Send + 'static>(
    data: &LazyFile,
    file: &StoredFile,
    work: impl FnOnce(&StoredFile, bytes::Bytes) -> Result<T> + Send + 'static,
) -> Result<T> {
    let bytes = data.storage().read(&file.location).await?;
    let stored = file.clone();
    decode(&file.location, move || work(&stored, bytes)).await
}

fn check_count(location: &str, found: u64, recorded: Option<u64>) -> Result<()> {
    match recorded.filter(|recorded| *recorded != found) {
        Some(recorded) => {
            Err(damaged(location, format_args!("it lists {found} positions, but the catalog records {recorded}")))
        }
        None => Ok(()),
    }
}

#[derive(Debug)]
struct Cache<K, V>(Mutex<HashMap<K, Arc<OnceCell<Arc<V>>>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Cache<K, V> {
    /// The value for a key. Only the first caller runs its `read`; the others wait for that result.
    async fn get(&self, key: K, read: impl Future<Output = Result<V>>) -> Result<Arc<V>> {
        let cell = Arc::clone(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default());
        cell.get_or_try_init(|| async { read.await.map(Arc::new) }).await.cloned()
    }
}
