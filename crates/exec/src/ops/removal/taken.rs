//! Which rows a removal takes, for a planner that writes new versions of them.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{Error, Matches, Result};

use super::runner::FILES_IN_FLIGHT;
use super::{FoundRows, Removal};
use crate::read::Reader;

impl Removal {
    /// The live rows that go. Deletes are read again only for a file whose matches include deleted rows.
    pub(in crate::ops) async fn taken_rows(&self, reader: &Reader) -> Result<FoundRows> {
        self.first_taken_rows(reader, usize::MAX).await
    }

    /// As [`taken_rows`](Self::taken_rows), in only as many files as it takes to have so many rows.
    pub(in crate::ops) async fn first_taken_rows(&self, reader: &Reader, rows: usize) -> Result<FoundRows> {
        let (mut losing, mut missing) = (Vec::new(), rows as u64);
        for planned in &self.files {
            if planned.outcome.rows > 0 && missing > 0 {
                missing = missing.saturating_sub(planned.outcome.rows);
                losing.push(Arc::clone(planned));
            }
        }
        let files = stream::iter(losing).map(|planned| async move {
            let (file, outcome) = (&planned.file, &planned.outcome);
            let live = async || reader.live(file, &BoundPredicate::always()).await;
            let matches = match &*outcome.matches {
                Matches::All if outcome.rows < file.record_count => Arc::new(Matches::Some(live().await?)),
                Matches::Some(some) if outcome.rows < some.len() => Arc::new(Matches::Some(live().await? & some)),
                _ => Arc::clone(&outcome.matches),
            };
            Ok::<_, Error>((file.id.clone(), matches))
        });
        let files = files.buffer_unordered(FILES_IN_FLIGHT).boxed().try_collect().await?;
        Ok(FoundRows { files, inlined: self.inlined.clone(), scanned: true })
    }
}
