//! One try at a change, as its planner sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lakecull_core::{
    Begun, Conflict, ConflictReason, Error, ErrorKind, Expectations, Filter, HistoryEntry, LoadRequest, PendingCommit,
    Result, SnapshotId, TableState,
};

use super::context::ChangeContext;
use super::engine::no_rows;
use super::location::confirm_location;
use super::replay;
use super::reservation::Reservation;

/// After this many conflicts a change claims the next snapshot before it loads, so that busy writers cannot starve it.
const LOSSES_BEFORE_CLAIMING_FIRST: u32 = 2;
/// Once this many delete files are dated, and again at each doubling, a change looks whether their id has been taken.
const FILES_BEFORE_FIRST_LOOK: usize = 128;
/// A claim is given up rather than held for longer while dated files are written. The catalog would end it at 45 s.
const LONGEST_WRITING_UNDER_CLAIM: Duration = Duration::from_secs(10);

/// Refuses a change that does not fit its table.
pub(super) type TableCheck = Box<dyn FnOnce(&ChangeContext, &TableState) -> Result<()> + Send + Sync>;

/// Loads the table for a planner, and holds what one try at the commit leaves for the next.
///
/// Every state that it hands out has been checked: no earlier commit carries the change's keys, and the table's files are
/// where the catalog says.
pub(super) struct Attempt<'a> {
    pub(super) context: &'a ChangeContext,
    /// The conflicts that earlier attempts have lost.
    pub(super) losses: u32,
    /// The last of them.
    pub(super) last_conflict: Option<Conflict>,
    /// The open commit, once the next snapshot has been claimed.
    pub(super) claim: Option<Box<dyn PendingCommit>>,
    /// The table, and the commit on it that has made this change already, if a load or the claim found one.
    pub(super) already_committed: Option<(Arc<TableState>, HistoryEntry)>,
    pub(super) reservation: Reservation,
    /// Runs on the next table that is loaded, so that a planner that wraps another needs no load of its own.
    pub(super) early_check: Option<TableCheck>,
    claimed_at: Instant,
    last_loaded: Option<Arc<TableState>>,
}

impl<'a> Attempt<'a> {
    pub(super) fn first(context: &'a ChangeContext) -> Self {
        Self {
            context,
            losses: 0,
            last_conflict: None,
            claim: None,
            already_committed: None,
            reservation: Reservation::default(),
            early_check: None,
            claimed_at: Instant::now(),
            last_loaded: None,
        }
    }

    /// The newest schema and layout of the table, without its files.
    pub(super) async fn describe(&mut self) -> Result<Arc<TableState>> {
        self.load(&no_rows).await
    }

    /// The newest snapshot of the table.
    pub(super) async fn load(&mut self, filter: &dyn Filter) -> Result<Arc<TableState>> {
        self.context.run_subqueries().await?;
        let table = self.context.engine.load(&self.context.table, None, filter).await?;
        self.adopt(table).await
    }

    /// Like [`load`](Self::load), but a change that keeps losing takes the claim first, and then cannot lose again.
    ///
    /// The claim may block every other writer. A planner that finds it has much to do must [release](Self::release) it.
    pub(super) async fn load_to_commit(&mut self, filter: &dyn Filter) -> Result<Arc<TableState>> {
        self.context.run_subqueries().await?;
        // A subquery on this table has read it already, so a claim now would come too late.
        let claims_first =
            self.losses >= LOSSES_BEFORE_CLAIMING_FIRST && self.context.subqueries.whole_table().is_none();
        let Some(last) = self.last_loaded.clone().filter(|_| claims_first) else {
            return self.load(filter).await;
        };
        back_off(self.losses - LOSSES_BEFORE_CLAIMING_FIRST).await;
        let same_table = Expectations { once: self.context.once.clone(), ..Expectations::new(last) };
        let request = LoadRequest { table: &self.context.table, snapshot: None, filter };
        let table = match self.claim(&same_table).await {
            Ok(claim) => Arc::new(claim.reload(request).await?),
            // The table or its columns have changed. The planner decides from a plain load whether that matters.
            Err(error) if error.kind() == ErrorKind::Conflict => return self.load(filter).await,
            Err(error) => return Err(error),
        };
        self.last_loaded = Some(Arc::clone(&table));
        Ok(table)
    }

    /// Checks a state that was loaded elsewhere, as the loads here do.
    pub(super) async fn adopt(&mut self, table: Arc<TableState>) -> Result<Arc<TableState>> {
        // The keys are looked up after the load, so a rerun that sees the first run's effect also sees its key.
        if let Some(earlier) = replay::find_earlier(self.context, &table).await? {
            return Err(self.stop_for(&table, earlier));
        }
        if self.last_loaded.is_none() {
            confirm_location(&self.context.engine, &table).await?;
        }
        if let Some(check) = self.early_check.take() {
            check(self.context, table.as_ref())?;
        }
        self.last_loaded = Some(Arc::clone(&table));
        Ok(table)
    }

    /// The open commit. Unless one is held already, this claims the next snapshot if the expectations hold.
    pub(super) async fn claim(&mut self, expects: &Expectations) -> Result<&mut Box<dyn PendingCommit>> {
        let claim = match self.claim.take() {
            Some(claim) => claim,
            None => match self.context.engine.catalog.begin(expects).await? {
                Begun::Claimed(claim) => {
                    self.claimed_at = Instant::now();
                    claim
                }
                Begun::AlreadyCommitted(earlier) => return Err(self.stop_for(&expects.base, *earlier)),
            },
        };
        Ok(self.claim.insert(claim))
    }

    /// Gives up the claim, if one is held.
    pub(super) async fn release(&mut self) {
        if let Some(claim) = self.claim.take() {
            claim.abort().await;
        }
    }

    /// The id that this attempt's snapshot will probably get, where ids can be foreseen.
    pub(super) fn expected_snapshot(&self, table: &TableState) -> Option<SnapshotId> {
        let next = self.claim.as_ref().map(|claim| claim.snapshot()).or(table.next_snapshot);
        next.map(|next| self.reservation.or(next))
    }

    /// The id to date delete files for from here on, when `written` of about `files` have been dated for `date`.
    pub(super) async fn review_date(&mut self, date: SnapshotId, written: usize, files: usize) -> SnapshotId {
        let claimed = self.claim.as_ref().map(|claim| claim.snapshot());
        let taken = match claimed {
            Some(next) if self.claimed_at.elapsed() > LONGEST_WRITING_UNDER_CLAIM => {
                self.release().await;
                Some(next)
            }
            // If the look fails, the commit meets the same trouble and reports it.
            None if written >= FILES_BEFORE_FIRST_LOOK && written.is_power_of_two() => {
                let table = self.context.engine.describe(&self.context.table).await;
                table.ok().and_then(|table| table.next_snapshot).filter(|next| *next > date)
            }
            _ => None,
        };
        taken.and_then(|next| self.reservation.ahead_of(next, files)).unwrap_or(date)
    }

    /// The error that ends planning, so that the loop can report the earlier commit.
    fn stop_for(&mut self, table: &Arc<TableState>, earlier: HistoryEntry) -> Error {
        self.already_committed = Some((Arc::clone(table), earlier));
        Expectations::new(Arc::clone(table)).conflict(ConflictReason::KeyCommitted, None).into()
    }
}

/// Spreads out writers that lose even when they claim first. That happens on Iceberg, where a claim blocks nobody.
async fn back_off(losses: u32) {
    if losses > 0 {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..10 << losses.min(7)))).await;
    }
}
