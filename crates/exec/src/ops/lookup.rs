//! Selecting rows by a list of keys, for a read.

use std::sync::Arc;

use lakecull_core::{Error, Filter, Result, Schema, SnapshotId, TableName, TableState};

use super::delete::KeyList;
use super::engine::{Engine, no_rows};
use super::key_list::{ListedKeys, Respelling, Spelling};
use super::keys::KeyFilter;
use crate::source::Notes;

impl Engine {
    /// Loads the rows of `narrowing` whose key is in a list. The list's own condition must be a part of `narrowing`.
    pub async fn load_by_keys(
        &self,
        table: &TableName,
        snapshot: Option<SnapshotId>,
        keys: KeyList,
        narrowing: &dyn Filter,
    ) -> Result<Arc<TableState>> {
        if keys.unmatched.is_some() {
            return Err(Error::invalid("`Keys::unmatched` is for changes; a dry run of a delete lists those keys"));
        }
        let outline = self.load(table, snapshot, &no_rows).await?;
        let (notes, zone) = (Notes::default(), narrowing.select(&outline.schema)?.zone);
        let mut list = ListedKeys::new(keys.source.keys(Arc::clone(&outline.schema), zone, notes.clone()).await?);
        if keys.spelling == Spelling::Any
            && let Some(respelling) = Respelling::of(&list).await?
        {
            let searched = self.load(table, snapshot, &respelling.filter(narrowing)).await?;
            list = respelling.finish(self, None, searched, narrowing, list).await?;
        }
        let with_key = KeyFilter { keys: list.set, read_for: outline, zone };
        let both = |schema: &Schema| {
            let mut selection = narrowing.select(schema)?;
            selection.predicate = selection.predicate.and(with_key.select(schema)?.predicate);
            Ok(selection)
        };
        notes.take().iter().for_each(|note| tracing::warn!("{note}"));
        self.load(table, snapshot, &both).await
    }
}
