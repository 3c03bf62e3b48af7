//! Writes the files that stand in for those with erased rows.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::erasure::{PastTable, TableEdit};
use lakecull_core::{DataFileId, FileEntry, Layout, Positions, Result, Swap};
use sha2::{Digest, Sha256};

use super::Run;
use super::listed::ListedEditor;
use super::search::TableHits;
use crate::ops::progress::Stage;
use crate::ops::swap::Swapper;

/// The files that are under way at once. The splicer bounds their memory.
pub(super) const COPIES_AT_ONCE: usize = 16;
const COPY_MARK: &str = "erase-";

/// Keeps what it has written, so that another attempt rewrites only the files that have changed.
#[derive(Default)]
pub(super) struct Editor {
    swaps: HashMap<DataFileId, (Positions, Swap)>,
    listed: ListedEditor,
}

impl Editor {
    pub(super) async fn edit(&mut self, run: Run<'_>, table: &PastTable, hits: &TableHits) -> Result<TableEdit> {
        let context = run.context;
        let swapper = Swapper::new(&context.engine, &table.state, context.clock.zone, context.uploads.clone());
        Ok(TableEdit {
            swaps: self.swaps(run, &swapper, table, hits).await?,
            files: self.listed.edit(run, &swapper, table, hits).await?,
            inlined: hits.inlined.iter().map(|(batch, row)| table.inlined[*batch].keys[*row].clone()).collect(),
            ..TableEdit::default()
        })
    }

    async fn swaps(
        &mut self,
        run: Run<'_>,
        swapper: &Swapper,
        table: &PastTable,
        hits: &TableHits,
    ) -> Result<Vec<Swap>> {
        let dated: Vec<(&Arc<FileEntry>, &Positions)> = hits
            .files
            .iter()
            .filter_map(|(index, erased)| Some((table.files[*index].dated.as_ref()?, erased)))
            .collect();
        let is_written = |entry: &FileEntry, erased: &Positions| {
            self.swaps.get(&entry.file.id).is_some_and(|(left_out, swap)| {
                left_out == erased && swap.sources().iter().all(|source| source.conflict_with(Some(entry)).is_none())
            })
        };
        let new: Vec<_> = dated.iter().filter(|(entry, erased)| !is_written(entry, erased)).collect();
        let (mut done, total) = (0, new.iter().map(|(entry, _)| entry.file.record_count).sum());
        let layout = &table.state.layout;
        let writes: Vec<_> = new.into_iter().map(|(entry, erased)| swap(swapper, layout, entry, erased)).collect();
        let mut writes = stream::iter(writes).buffer_unordered(COPIES_AT_ONCE);
        while let Some((entry, erased, swap)) = writes.try_next().await? {
            done += entry.file.record_count;
            run.context.options.tell(Stage::Rewriting, done, Some(total));
            self.swaps.insert(entry.file.id.clone(), (erased.clone(), swap));
        }
        Ok(dated.iter().map(|(entry, _)| self.swaps[&entry.file.id].1.clone()).collect())
    }
}

async fn swap<'a>(
    swapper: &Swapper,
    layout: &Layout,
    entry: &'a Arc<FileEntry>,
    erased: &'a Positions,
) -> Result<(&'a FileEntry, &'a Positions, Swap)> {
    // A file that keeps no row needs no copy, so it can go even if its columns cannot be written.
    if erased.len() == entry.file.record_count {
        return Ok((entry, erased, Swap::Files { sources: vec![Arc::clone(entry)], replacements: Vec::new() }));
    }
    let layout = Layout { file_prefix: copy_prefix(layout, &entry.file.id), ..layout.clone() };
    Ok((entry, erased, swapper.with_layout(layout).without(entry, erased).await?))
}

/// How the names of the files that stand in for this one begin.
///
/// A killed run leaves such files unfinished, so that nobody can search them. The name tells the next run that they hold
/// no other rows than their source, and that they can never be committed once that has gone.
pub(super) fn copy_prefix(layout: &Layout, source: &DataFileId) -> String {
    let source = match source {
        DataFileId::Number(id) => id.unsigned_abs().to_string(),
        DataFileId::Name(name) => {
            Sha256::digest(name.as_bytes())[..8].iter().map(|byte| format!("{byte:02x}")).collect()
        }
    };
    format!("{}{COPY_MARK}{source}-", layout.file_prefix)
}

/// Whether a file's name starts with some [`copy_prefix`].
pub(super) fn is_copy(name: &str) -> bool {
    name.split_once('-').is_some_and(|(_, rest)| rest.starts_with(COPY_MARK))
}
