//! One data file's way through scan, decide and write.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::TryStreamExt;
use lakecull_core::predicate::{BoundPredicate, Columns, KeySet, Verdict};
use lakecull_core::{
    DataFile, Decision, DeleteContent, DeleteEncoding, DeleteSource, Error, Matches, Positions, Result, SnapshotId,
    StoredFile, TableState, WrittenDelete, count_without_reading, decide,
};
use lakecull_storage::Uploads;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::job::{Job, Run, rows_where};
use super::key_hits;
use super::settled::{DeleteFile, Fate, Settled};
use crate::read::{Found, KeyTally, Reader, Rows, encode_delete};
use crate::workers::compute;

/// All that a [`Settler`] in another process needs to know. It says nothing of the catalog, or of credentials.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Orders {
    table: Arc<TableState>,
    /// Which of the predicate's key sets has its matches counted.
    counted_keys: Option<usize>,
    /// The snapshot that delete files are dated for.
    expected: Option<SnapshotId>,
    dry_run: bool,
    max_rows: Option<u64>,
    folder: String,
}

impl Orders {
    /// The folder that delete files go to, ending in `/`.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// The same orders, with delete files going to a folder inside that one.
    #[must_use]
    pub fn in_subfolder(&self, name: &str) -> Self {
        Self { folder: format!("{}{name}/", self.folder), ..self.clone() }
    }
}

/// Settles the files of one attempt.
#[derive(Debug)]
pub struct Settler {
    orders: Orders,
    uploads: Uploads,
    reader: Reader,
    keys: Option<Arc<KeySet>>,
    rows_so_far: AtomicU64,
}

impl Settler {
    /// A settler that reads from the guard's storage, and writes under the guard.
    pub fn new(orders: Orders, uploads: Uploads) -> Self {
        let key_sets = orders.table.selection.predicate.key_sets();
        let keys = orders.counted_keys.and_then(|index| key_sets.get(index).copied()).cloned();
        let reader = Reader::new(uploads.storage().clone(), Arc::clone(&orders.table));
        Self { orders, uploads, reader, keys, rows_so_far: AtomicU64::new(0) }
    }

    pub(super) fn for_attempt(run: &Run, job: &Job, table: &Arc<TableState>, expected: Option<SnapshotId>) -> Self {
        let is_counted = |keys: &&Arc<KeySet>| job.keys.as_ref().is_some_and(|(set, _)| Arc::ptr_eq(set, keys));
        let orders = Orders {
            table: Arc::clone(table),
            counted_keys: table.selection.predicate.key_sets().iter().position(is_counted),
            expected,
            dry_run: run.options.dry_run,
            max_rows: run.options.max_rows,
            folder: table.layout.folder.clone(),
        };
        Self::new(orders, run.uploads.clone())
    }

    /// What it was told.
    pub fn orders(&self) -> &Orders {
        &self.orders
    }

    /// The guard over the files that it writes.
    pub fn uploads(&self) -> &Uploads {
        &self.uploads
    }

    /// Finds a file's matches, decides its fate, and writes its delete file under a name that no other call has.
    pub async fn scan(&self, file: &Arc<DataFile>) -> Result<Fate> {
        let Found { positions, keys } = match self.orders.table.selection.predicate.verdict(&file.facts) {
            Verdict::Skip => return self.decide(file, Arc::new(Matches::Some(Positions::new())), false).await,
            Verdict::All => return self.decide(file, Arc::new(Matches::All), false).await,
            // An opaque test can fail, as a division by zero does, so it is not shown rows that are already deleted.
            Verdict::Scan(rest) if rest.has_opaque() && !file.deletes.is_empty() => {
                Found { positions: self.search_live_rows(file, rest).await?, ..Found::default() }
            }
            Verdict::Scan(rest) => self.reader.matches(file, rest, self.keys.clone()).await?,
        };
        self.settle(file, Arc::new(Matches::Some(positions)), true, keys).await
    }

    /// The fate of a file that a former attempt has settled.
    pub(super) async fn resettle(&self, file: &Arc<DataFile>, earlier: &Settled) -> Result<Fate> {
        if earlier.file.deletes == file.deletes && !matches!(earlier.fate.delete_file, DeleteFile::Withheld) {
            self.will_commit(earlier.fate.rows);
            return Ok(earlier.fate.clone());
        }
        self.decide(file, Arc::clone(&earlier.fate.matches), earlier.fate.scanned).await
    }

    async fn search_live_rows(&self, file: &Arc<DataFile>, predicate: BoundPredicate) -> Result<Positions> {
        let live = self.reader.live(file, &BoundPredicate::always()).await?;
        let columns = rows_where(predicate.clone(), self.orders.table.selection.zone)
            .top_level_columns(&self.orders.table.schema)?;
        let mut batches = self.reader.read(Arc::clone(file), Rows::At(live.clone()), &columns, false);
        let (mut positions, mut matching) = (live.into_iter(), Positions::new());
        while let Some(rows) = batches.try_next().await? {
            let (schema, predicate) = (Arc::clone(&self.orders.table.schema), predicate.clone());
            let test = move || predicate.evaluate(&Columns::from_batch(&schema, &rows.batch, predicate.columns())?);
            let matches = compute(test).await?;
            matching.extend(matches.iter().zip(&mut positions).filter_map(|(matches, at)| matches.then_some(at)));
        }
        Ok(matching)
    }

    pub(super) async fn decide(&self, file: &Arc<DataFile>, matches: Arc<Matches>, scanned: bool) -> Result<Fate> {
        self.settle(file, matches, scanned, KeyTally::default()).await
    }

    async fn settle(
        &self,
        file: &Arc<DataFile>,
        matches: Arc<Matches>,
        scanned: bool,
        tally: KeyTally,
    ) -> Result<Fate> {
        let mut retired = None;
        let mut fate = Fate {
            matches: Arc::clone(&matches),
            scanned,
            rows: 0,
            retires: false,
            delete_file: DeleteFile::NotNeeded,
            key_hits: RoaringBitmap::new(),
        };
        let content = match (&*matches, count_without_reading(file)) {
            (Matches::Some(positions), _) if positions.is_empty() => None,
            (Matches::All, Some(live)) => {
                (fate.rows, fate.retires) = (live, live > 0);
                None
            }
            _ => {
                let old = self.reader.deletes(file).await?;
                // The rows that a delete by key hides can only be found in the data file.
                fate.scanned |= old.iter().any(|delete| matches!(delete.entry.source, DeleteSource::Equality { .. }));
                let file = Arc::clone(file);
                match compute(move || decide(&file, &matches, old)).await? {
                    Decision::Keep => None,
                    Decision::Retire { removed, fold } => {
                        (fate.rows, fate.retires) = (removed.len(), true);
                        retired = Some(removed);
                        fold
                    }
                    Decision::Mask(content) => {
                        fate.rows = content.new.len();
                        Some(content)
                    }
                }
            }
        };
        if let Some(keys) = self.keys.as_ref().filter(|_| fate.rows > 0) {
            let removed = retired.as_ref().or(content.as_ref().map(|content| &content.new));
            let schema = &self.orders.table.schema;
            fate.key_hits = key_hits::in_file(keys, schema, &self.reader, file, removed, tally).await?;
        }
        let will_commit = self.will_commit(fate.rows);
        fate.delete_file = match (content, &self.orders.table.layout.deletes) {
            (None, _) => DeleteFile::NotNeeded,
            (Some(_), DeleteEncoding::Refused(reason)) => return Err(Error::unsupported(reason.clone())),
            (Some(_), _) if !will_commit => DeleteFile::Withheld,
            (Some(content), _) => self.write(file, Arc::new(content), self.orders.expected).await?,
        };
        Ok(fate)
    }

    /// Counts more rows. Past the limit, counting goes on for the message but nothing more is written.
    pub(super) fn will_commit(&self, rows: u64) -> bool {
        let total = self.rows_so_far.fetch_add(rows, Ordering::Relaxed).saturating_add(rows);
        !self.orders.dry_run && self.orders.max_rows.is_none_or(|limit| total <= limit)
    }

    pub(super) async fn write(
        &self,
        file: &Arc<DataFile>,
        content: Arc<DeleteContent>,
        snapshot: Option<SnapshotId>,
    ) -> Result<DeleteFile> {
        let encoded = {
            let (encoding, file, content) =
                (self.orders.table.layout.deletes.clone(), Arc::clone(file), Arc::clone(&content));
            compute(move || encode_delete(&encoding, &file.stored.location, &content, snapshot)).await?
        };
        let (folder, prefix) = (&self.orders.folder, &self.orders.table.layout.file_prefix);
        let location = format!("{folder}{prefix}{}-delete.{}", Uuid::now_v7(), encoded.extension);
        let written = Box::new(WrittenDelete {
            stored: StoredFile {
                location: location.clone(),
                size: encoded.bytes.len() as u64,
                footer_size: encoded.footer_size,
            },
            count: encoded.count,
            blob: encoded.blob,
            absorbs: content.absorbs.clone(),
            dates: encoded.dates,
        });
        self.uploads.put(location, encoded.bytes).await?;
        let embeds_snapshot = written.dates.is_some() && !content.new.is_empty();
        Ok(if embeds_snapshot { DeleteFile::Dated(written, content) } else { DeleteFile::Written(written) })
    }
}
