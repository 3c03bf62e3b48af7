//! One data file's way through scan, decide and write.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::TryStreamExt;
use lakecull_core::predicate::{BoundPredicate, Columns, KeySet};
use lakecull_core::{
    DataFile, Decision, DeleteContent, DeleteEncoding, DeleteSource, Error, ErrorKind, FileChange, Matches, Positions,
    Result, SnapshotId, StoredFile, TableState, WrittenDelete, add_counts, count_without_reading, decide,
};
use roaring::RoaringTreemap;
use uuid::Uuid;

use super::job::{Run, rows_where};
use super::{Report, key_hits};

use crate::read::{Reader, Rows, ScanTask, compute, encode_delete};

/// How a file's matches are found.
pub(super) enum Search {
    Known { matches: Arc<Matches>, scanned: bool },
    Scan(BoundPredicate),
}

/// Why a file's fate could not be worked out.
pub(super) enum Unsettled {
    /// It, or one of its delete files, is not in storage.
    Vanished(Arc<DataFile>, Error),
    Failed(Error),
}

impl From<Error> for Unsettled {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A file whose fate is known, given the deletes that it was loaded with.
#[derive(Clone)]
pub(super) struct Settled {
    pub(super) file: Arc<DataFile>,
    /// Deleted rows included, so that they hold whatever happens to the file's deletes.
    matches: Arc<Matches>,
    scanned: bool,
    /// The live rows that it loses.
    pub(super) rows: u64,
    retires: bool,
    delete_file: DeleteFile,
    pub(super) key_hits: RoaringTreemap,
}

#[derive(Clone)]
enum DeleteFile {
    NotNeeded,
    /// It would be written, but nothing is going to be committed.
    Withheld,
    Written(Box<WrittenDelete>),
    /// It embeds the id of the snapshot that is to commit it, so its content is kept for another id.
    Dated(Box<WrittenDelete>, Arc<DeleteContent>),
}

/// Settles the files of one attempt.
pub(super) struct Settler<'a> {
    pub(super) run: &'a Run,
    pub(super) table: &'a TableState,
    pub(super) reader: Reader,
    pub(super) keys: Option<&'a Arc<KeySet>>,
    pub(super) expected: Option<SnapshotId>,
    pub(super) rows_so_far: AtomicU64,
}

impl Settler<'_> {
    /// `earlier` is the same file as a former attempt settled it.
    pub(super) async fn settle(
        &self,
        file: Arc<DataFile>,
        search: Search,
        earlier: Option<Arc<Settled>>,
    ) -> Result<Arc<Settled>, Unsettled> {
        let settled = match earlier {
            Some(earlier)
                if earlier.file.deletes == file.deletes && !matches!(earlier.delete_file, DeleteFile::Withheld) =>
            {
                self.will_commit(earlier.rows);
                Ok(Settled { file: Arc::clone(&file), ..Settled::clone(&earlier) })
            }
            Some(earlier) => self.decide(&file, Arc::clone(&earlier.matches), earlier.scanned).await,
            None => self.search(&file, search).await,
        };
        settled.map(Arc::new).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Unsettled::Vanished(file, error),
            _ => Unsettled::Failed(error),
        })
    }

    async fn search(&self, file: &Arc<DataFile>, search: Search) -> Result<Settled> {
        let predicate = match search {
            Search::Known { matches, scanned } => return self.decide(file, matches, scanned).await,
            // An opaque test can fail, as a division by zero does, so it is not shown rows that are already deleted.
            Search::Scan(predicate) if predicate.has_opaque() && !file.deletes.is_empty() => {
                let positions = self.search_live_rows(file, predicate).await?;
                return self.decide(file, Arc::new(Matches::Some(positions)), true).await;
            }
            Search::Scan(predicate) => predicate,
        };
        let (schema, zone) = (Arc::clone(&self.table.schema), self.table.selection.zone);
        let task = ScanTask { file: Arc::clone(file), schema, predicate, zone };
        let positions = self.run.engine.scanner.scan(&self.run.engine.storage, task).await?;
        self.decide(file, Arc::new(Matches::Some(positions)), true).await
    }

    async fn search_live_rows(&self, file: &Arc<DataFile>, predicate: BoundPredicate) -> Result<Positions> {
        let live = self.reader.live(file, &BoundPredicate::always()).await?;
        let columns = rows_where(predicate.clone(), self.table.selection.zone).top_level_columns(&self.table.schema)?;
        let mut batches = self.reader.read(Arc::clone(file), Rows::At(live.clone()), &columns, false);
        let (mut positions, mut matching) = (live.into_iter(), Positions::new());
        while let Some(rows) = batches.try_next().await? {
            let (schema, predicate) = (Arc::clone(&self.table.schema), predicate.clone());
            let test = move || predicate.evaluate(&Columns::from_batch(&schema, &rows.batch, predicate.columns())?);
            let matches = compute(test).await?;
            matching.extend(matches.iter().zip(&mut positions).filter_map(|(matches, at)| matches.then_some(at)));
        }
        Ok(matching)
    }

    async fn decide(&self, file: &Arc<DataFile>, matches: Arc<Matches>, scanned: bool) -> Result<Settled> {
        let mut settled = Settled {
            file: Arc::clone(file),
            matches: Arc::clone(&matches),
            scanned,
            rows: 0,
            retires: false,
            delete_file: DeleteFile::NotNeeded,
            key_hits: RoaringTreemap::new(),
        };
        let content = match (&*matches, count_without_reading(file)) {
            (Matches::Some(positions), _) if positions.is_empty() => None,
            (Matches::All, Some(live)) => {
                (settled.rows, settled.retires) = (live, live > 0);
                None
            }
            _ => {
                let old = self.reader.deletes(file).await?;
                // The rows that a delete by key hides can only be found in the data file.
                settled.scanned |=
                    old.iter().any(|delete| matches!(delete.entry.source, DeleteSource::Equality { .. }));
                let file = Arc::clone(file);
                match compute(move || decide(&file, &matches, old)).await? {
                    Decision::Keep => None,
                    Decision::Retire { removed, fold } => {
                        (settled.rows, settled.retires) = (removed.len(), true);
                        fold
                    }
                    Decision::Mask(content) => {
                        settled.rows = content.new.len();
                        Some(content)
                    }
                }
            }
        };
        if let Some(keys) = self.keys.filter(|_| settled.rows > 0) {
            let removed = match &content {
                Some(content) if !settled.retires => Rows::At(content.new.clone()),
                _ => Rows::Live(BoundPredicate::always()),
            };
            settled.key_hits = key_hits::in_file(keys, &self.table.schema, &self.reader, file, removed).await?;
        }
        let will_commit = self.will_commit(settled.rows);
        settled.delete_file = match (content, &self.table.layout.deletes) {
            (None, _) => DeleteFile::NotNeeded,
            (Some(_), DeleteEncoding::Refused(reason)) => return Err(Error::unsupported(reason.clone())),
            (Some(_), _) if !will_commit => DeleteFile::Withheld,
            (Some(content), _) => write(self.run, self.table, file, Arc::new(content), self.expected).await?,
        };
        Ok(settled)
    }

    /// Counts more rows. Past the limit, counting goes on for the message but nothing more is written.
    fn will_commit(&self, rows: u64) -> bool {
        let total = self.rows_so_far.fetch_add(rows, Ordering::Relaxed).saturating_add(rows);
        !self.run.options.dry_run && self.run.options.max_rows.is_none_or(|limit| total <= limit)
    }
}

async fn write(
    run: &Run,
    table: &TableState,
    file: &Arc<DataFile>,
    content: Arc<DeleteContent>,
    snapshot: Option<SnapshotId>,
) -> Result<DeleteFile> {
    let encoded = {
        let (encoding, file, content) = (table.layout.deletes.clone(), Arc::clone(file), Arc::clone(&content));
        compute(move || encode_delete(&encoding, &file.stored.location, &content, snapshot)).await?
    };
    let (folder, prefix) = (&table.layout.folder, &table.layout.file_prefix);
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
    run.uploads.put(location, encoded.bytes).await?;
    let embeds_snapshot = written.dates.is_some() && !content.new.is_empty();
    Ok(if embeds_snapshot { DeleteFile::Dated(written, content) } else { DeleteFile::Written(written) })
}

impl Settled {
    /// Whether working it out again would cost any I/O.
    pub(super) fn is_worth_keeping(&self) -> bool {
        self.scanned || !self.file.deletes.is_empty() || !self.key_hits.is_empty()
    }

    pub(super) fn is_dated_otherwise(&self, snapshot: SnapshotId) -> bool {
        matches!(&self.delete_file, DeleteFile::Dated(written, _)
            if written.dates.as_ref().is_some_and(|dates| *dates.end() != snapshot))
    }

    /// The same, with its delete file written again under a fresh name.
    pub(super) async fn redated(&self, run: &Run, table: &TableState, snapshot: SnapshotId) -> Result<Self> {
        let mut settled = self.clone();
        if let DeleteFile::Dated(_, content) = &self.delete_file {
            settled.delete_file = write(run, table, &self.file, Arc::clone(content), Some(snapshot)).await?;
        }
        Ok(settled)
    }

    pub(super) fn change(&self) -> Option<FileChange> {
        let file = Arc::clone(&self.file);
        let written = match &self.delete_file {
            DeleteFile::Written(written) | DeleteFile::Dated(written, _) => Some(WrittenDelete::clone(written)),
            DeleteFile::NotNeeded | DeleteFile::Withheld => None,
        };
        if self.retires {
            Some(FileChange::Retire { file, folded: written })
        } else {
            written.map(|with| FileChange::Mask { file, with })
        }
    }

    pub(super) fn count_in(&self, report: &mut Report) -> Result<()> {
        report.rows_deleted = add_counts(report.rows_deleted, self.rows)?;
        report.files_scanned += u64::from(self.scanned);
        report.files_skipped += u64::from(!self.scanned && self.rows == 0);
        report.files_dropped += u64::from(self.retires);
        report.files_dropped_unread += u64::from(self.retires && !self.scanned);
        report.files_masked += u64::from(!self.retires && self.rows > 0);
        report.delete_files_written += u64::from(!matches!(self.delete_file, DeleteFile::NotNeeded));
        Ok(())
    }
}
