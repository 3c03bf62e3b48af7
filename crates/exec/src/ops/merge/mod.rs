//! Applies an input's rows to the stored rows with the same keys.
//!
//! Each row of the input is an event: it deletes, updates or inserts. `feed` reads the events once and keeps them for
//! every attempt. `events` says what one set of them does to a batch of stored rows. `search` finds those rows in one
//! snapshot, and `readings` chooses their columns. `pass` brings rows and events together, and writes the result.

mod events;
mod feed;
mod pass;
mod readings;
mod search;
mod text_order;

use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::{ConflictReason, Expectations, Operation, ReadSet, Result, Schema, Selection, TableName};

use self::feed::Feed;
use super::attempt::Attempt;
use super::commit::commit;
use super::context::ChangeContext;
use super::engine::Engine;
use super::insertion::input_consumed;
use super::options::Options;
use super::plan::{Plan, PlanError, Planner};
use super::removal::{MAX_ROWS_SCANNED_UNDER_CLAIM, RowRemover};
use super::report::Report;
use super::stored::{MAX_ROWS_WRITTEN_UNDER_CLAIM, MissingFiles, rows_in_files};
use crate::source::{EventSource, MergeRules};

impl Engine {
    /// Updates, deletes and inserts rows as an input says, in one snapshot.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn merge(
        &self,
        table: &TableName,
        mut events: Box<dyn EventSource>,
        rules: MergeRules,
        options: Options,
    ) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, Operation::Merge, options)?;
        let delete_when = rules.delete_when.as_ref().map(ToString::to_string).unwrap_or_default();
        let words = [delete_when, rules.order_by.clone().unwrap_or_default(), context.options.match_nulls.to_string()];
        let words = words.into_iter().chain(rules.on.clone()).map(String::into_bytes);
        context
            .identify(async { Ok([events.fingerprint().await?.to_vec()].into_iter().chain(words).collect()) })
            .await?;
        let mut planner = MergePlanner {
            source: Some(events),
            rules,
            feed: None,
            remover: RowRemover::for_upsert(),
            missing: MissingFiles::default(),
        };
        commit(&context, &mut planner).await
    }
}

struct MergePlanner {
    source: Option<Box<dyn EventSource>>,
    rules: MergeRules,
    feed: Option<Feed>,
    remover: RowRemover,
    missing: MissingFiles,
}

#[async_trait]
impl Planner for MergePlanner {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        let context = attempt.context;
        if let Some(source) = self.source.take() {
            let table = attempt.describe().await?;
            self.feed = Some(Feed::read(context, table, source, &self.rules).await?);
        }
        let feed = self.feed.as_ref().ok_or_else(input_consumed)?;

        // The events were read in the columns of that moment.
        let same_table = Expectations::new(Arc::clone(&feed.read_for));
        let with_its_keys = |schema: &Schema| {
            if *schema != *feed.read_for.schema {
                return Err(same_table.conflict(ConflictReason::SchemaChanged, None).into());
            }
            Ok(Selection { predicate: feed.keys.clone(), output: schema.column_ids(), zone: context.clock.zone })
        };
        let table = attempt.load_to_commit(&with_its_keys).await?;
        if let Some(conflict) = same_table.verify(Some(&table))? {
            return Err(PlanError::Failed(conflict.into()));
        }
        if feed.rows > MAX_ROWS_WRITTEN_UNDER_CLAIM || rows_in_files(&table) > MAX_ROWS_SCANNED_UNDER_CLAIM {
            attempt.release().await;
        }

        let outcome = pass::run(attempt, &table, feed, &mut self.remover).await;
        let (tally, inserted, removal) = outcome.map_err(|error| self.missing.judge(error))?;
        Ok(Plan {
            removal: Some(removal?),
            inserted,
            updated: tally.updated,
            // A row that was skipped, as unchanged or as newer, may be deleted or changed meanwhile.
            consulted: tally.matched.consulted(),
            input_counts: Some(tally.counts),
            // Two merges of one new key must not both insert it.
            read_set: ReadSet::Matching,
            condition: Some(format!("({}) IN ({} keys)", feed.shape.key.names(), tally.keys)),
            warnings: feed.warnings.clone(),
            input_used_zone: feed.used_zone,
            ..Plan::new(table)
        })
    }
}
