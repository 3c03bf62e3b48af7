use lakecull_core::predicate::{Clock, Predicate};
use lakecull_core::{Error, Filter, OnceKey, Operation, Result, Schema, TableName};
use lakecull_storage::Uploads;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::engine::{Engine, rows_where};
use super::limit::Limit;
use super::options::Options;
use super::subqueries::{Outer, Subqueries};
use crate::source::Fingerprint;

/// What every attempt at one change shares.
pub(super) struct ChangeContext {
    /// Counts the bytes of this change alone.
    pub(super) engine: Engine,
    pub(super) table: TableName,
    pub(super) operation: Operation,
    pub(super) options: Options,
    /// Fixed at the start, so that `now()` means the same in every attempt.
    pub(super) clock: Clock,
    /// The keys that no earlier commit on the table may carry.
    pub(super) once: Vec<OnceKey>,
    /// Tells this request from another with the same idempotency key. None if there is no such key.
    pub(super) request: Option<Fingerprint>,
    /// The condition as people wrote it, with the word `keys` or `partitions` for a list. It is compared with a record
    /// that holds no fingerprint.
    pub(super) wording: Option<String>,
    pub(super) uploads: Uploads,
    pub(super) subqueries: Subqueries,
    limit: OnceCell<Option<Limit>>,
}

impl ChangeContext {
    pub(super) fn new(engine: &Engine, table: &TableName, operation: Operation, options: Options) -> Result<Self> {
        options.validate()?;
        let engine = engine.metered();
        Ok(Self {
            uploads: Uploads::new(engine.storage.clone()),
            engine,
            table: table.clone(),
            operation,
            clock: Clock { now: options.now.unwrap_or_else(chrono::Utc::now), zone: options.zone },
            once: options.idempotency_key.iter().cloned().map(OnceKey::Caller).collect(),
            request: None,
            wording: None,
            subqueries: Subqueries::default(),
            limit: OnceCell::new(),
            options,
        })
    }

    /// The context of an operation that changes no row, and finds nothing to do when it is run again.
    pub(super) fn for_maintenance(
        engine: &Engine,
        table: &TableName,
        operation: Operation,
        options: Options,
    ) -> Result<Self> {
        if options.idempotency_key.is_some() {
            return Err(Error::invalid(format!(
                "{operation} is safe to run again, and takes no `Change::idempotency_key`"
            )));
        }
        Self::new(engine, table, operation, options)
    }

    /// Sets [`request`](Self::request) from the parts that make the request what it is.
    ///
    /// `parts` may read the whole input, so it runs only if there is an idempotency key.
    pub(super) async fn identify(&mut self, parts: impl Future<Output = Result<Vec<Vec<u8>>>>) -> Result<()> {
        if self.options.idempotency_key.is_none() {
            return Ok(());
        }
        let mut digest = Sha256::new();
        let zone = self.clock.zone.to_string().into_bytes();
        for part in self.options.cancel.unless_cancelled(parts).await?.iter().chain([&zone]) {
            digest.update((part.len() as u64).to_le_bytes());
            digest.update(part);
        }
        self.request = Some(digest.finalize().into());
        Ok(())
    }

    /// A filter that binds a predicate to whichever schema a load finds. An attempt runs its subqueries before it loads.
    pub(super) fn matching(&self, predicate: Predicate) -> impl Filter + use<> {
        self.subqueries.want(&predicate);
        let (table, clock, subqueries) = (self.table.clone(), self.clock, self.subqueries.clone());
        move |schema: &Schema| {
            Ok(rows_where(subqueries.answered(predicate.clone()).bind(&table, schema, clock)?, clock.zone))
        }
    }

    /// The predicate with its subqueries run, for a caller that binds it outside an attempt's load.
    pub(super) async fn answered(&self, predicate: Predicate) -> Result<Predicate> {
        self.subqueries.want(&predicate);
        self.options.cancel.unless_cancelled(self.run_subqueries()).await?;
        Ok(self.subqueries.answered(predicate))
    }

    pub(super) async fn run_subqueries(&self) -> Result<()> {
        let outer = Outer { table: &self.table, snapshot: None, clock: self.clock };
        self.subqueries.run(&self.engine, outer, true).await
    }

    /// The row limit, which is worked out on the first call.
    pub(super) async fn limit(&self) -> Result<Option<Limit>> {
        self.limit.get_or_try_init(|| Limit::of(self)).await.copied()
    }

    /// The row limit in rows, for a planner: the commit loop has worked it out by then.
    pub(super) fn max_rows(&self) -> Option<u64> {
        Some(self.limit.get()?.as_ref()?.rows)
    }

    /// Where new files go; none in a dry run.
    pub(super) fn destination(&self) -> Option<&Uploads> {
        (!self.options.dry_run).then_some(&self.uploads)
    }
}
