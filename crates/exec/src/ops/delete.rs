use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::predicate::Predicate;
use lakecull_core::{Filter, Operation, Result, Schema, Selection, TableName};

use super::attempt::Attempt;
use super::commit::commit;
use super::context::ChangeContext;
use super::engine::Engine;
use super::insertion::input_consumed;
use super::key_list::{self, ListedKeys, Spelling, UnmatchedFile};
use super::keys::KeyFilter;
use super::options::Options;
use super::plan::{Plan, PlanError, Planner};
use super::removal::RowRemover;
use super::report::Report;
use crate::source::{KeySource, Notes};

/// The rows to delete, by key.
#[derive(Debug)]
pub struct KeyList {
    /// The keys.
    pub source: Box<dyn KeySource>,
    /// A condition that the rows must meet as well.
    pub filter: Option<Predicate>,
    /// How text keys are compared.
    pub spelling: Spelling,
    /// Where to list the keys that match no row.
    pub unmatched: Option<UnmatchedFile>,
}

impl Engine {
    /// Deletes the rows for which the predicate is TRUE.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn delete(&self, table: &TableName, predicate: Predicate, options: Options) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, Operation::Delete, options)?;
        context.identify(async { Ok(vec![predicate.to_string().into_bytes()]) }).await?;
        context.wording = Some(predicate.to_string());
        commit(&context, &mut by_predicate(predicate)).await
    }

    /// Deletes the rows whose key is in a list.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn delete_keys(&self, table: &TableName, mut keys: KeyList, options: Options) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, Operation::Delete, options)?;
        context.identify(keys.identity()).await?;
        context.wording = Some(keys.filter.as_ref().map_or("keys".to_owned(), |filter| format!("keys AND ({filter})")));
        commit(&context, &mut by_keys(keys)).await
    }
}

impl KeyList {
    /// What tells it from any other, for an idempotency key.
    pub(super) async fn identity(&mut self) -> Result<Vec<Vec<u8>>> {
        let filter = self.filter.as_ref().map(Predicate::to_string).unwrap_or_default();
        let mut parts = vec![self.source.fingerprint().await?.to_vec(), filter.into_bytes()];
        parts.extend((self.spelling == Spelling::Any).then(|| b"any spelling".to_vec()));
        Ok(parts)
    }
}

pub(super) fn by_predicate(predicate: Predicate) -> impl Planner {
    DeletePlanner { predicate, remover: RowRemover::for_delete() }
}

pub(super) fn by_keys(KeyList { source, filter, spelling, unmatched }: KeyList) -> impl Planner {
    KeyDeletePlanner {
        source: Some(source),
        filter,
        spelling,
        unmatched,
        keys: None,
        remover: RowRemover::for_delete(),
    }
}

/// An update writes its rows again, so it needs every column of the inlined ones.
fn selecting(context: &ChangeContext, predicate: Predicate) -> impl Filter + use<> {
    let (matching, is_update) = (context.matching(predicate), context.operation == Operation::Update);
    move |schema: &Schema| {
        let output = if is_update { schema.column_ids() } else { Vec::new() };
        Ok(Selection { output, ..matching.select(schema)? })
    }
}

struct DeletePlanner {
    predicate: Predicate,
    remover: RowRemover,
}

#[async_trait]
impl Planner for DeletePlanner {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        let context = attempt.context;
        let table = attempt.load_to_commit(&selecting(context, self.predicate.clone())).await?;
        Ok(Plan {
            removal: Some(self.remover.remove_selected(attempt, &table).await?),
            read_set: context.options.isolation.into(),
            condition: Some(self.predicate.masked(&table.schema)),
            ..Plan::new(table)
        })
    }
}

struct KeyDeletePlanner {
    source: Option<Box<dyn KeySource>>,
    filter: Option<Predicate>,
    spelling: Spelling,
    unmatched: Option<UnmatchedFile>,
    keys: Option<LoadedKeys>,
    remover: RowRemover,
}

/// A key list that the first attempt has read.
struct LoadedKeys {
    list: ListedKeys,
    filter: KeyFilter,
    warnings: Vec<String>,
    used_zone: bool,
}

#[async_trait]
impl Planner for KeyDeletePlanner {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        let context = attempt.context;
        let narrowing = selecting(context, self.filter.clone().unwrap_or_else(Predicate::always));
        if let Some(source) = self.source.take() {
            let table = attempt.describe().await?;
            // A mistake in the condition should not wait for a long key file.
            narrowing.select(&table.schema)?;
            let (notes, zone) = (Notes::default(), context.clock.zone);
            let read = source.keys(Arc::clone(&table.schema), zone, notes.clone()).await?;
            let mut list = ListedKeys::new(read);
            if self.spelling == Spelling::Any {
                list = key_list::with_spellings(attempt, list, &narrowing).await?;
            }
            self.remover.count_matches_of(list.clone());
            let filter = KeyFilter { keys: Arc::clone(&list.set), read_for: table, zone };
            self.keys = Some(LoadedKeys { list, filter, warnings: notes.take(), used_zone: notes.used_zone() });
        }
        let keys = self.keys.as_ref().ok_or_else(input_consumed)?;

        let both = |schema: &Schema| {
            let with_key = keys.filter.select(schema)?.predicate;
            let mut selection = narrowing.select(schema)?;
            selection.predicate = selection.predicate.and(with_key);
            Ok(selection)
        };
        let table = attempt.load_to_commit(&both).await?;
        let mut condition = keys.filter.condition()?;
        if let Some(filter) = &self.filter {
            condition.push_str(&format!(" AND ({})", filter.masked(&table.schema)));
        }
        let removal = self.remover.remove_selected(attempt, &table).await?;
        // Before the commit, so that a file that cannot be written stops the change.
        if let Some(file) = &self.unmatched {
            keys.list.write_unmatched(removal.matched_keys(), file).await?;
        }
        Ok(Plan {
            removal: Some(removal),
            read_set: context.options.isolation.into(),
            condition: Some(condition),
            warnings: keys.warnings.clone(),
            input_used_zone: keys.used_zone,
            ..Plan::new(table)
        })
    }
}
