//! An open commit, between the calls that its caller makes on it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use lakecull_core::{
    ChangeSet, Conflict, ConflictReason, Error, Expectations, LoadRequest, PendingCommit, Result, SnapshotId,
    TableState,
};
use lakecull_sql::{ErrorClass, Session, SqlError};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use uuid::Uuid;

use super::claim::Claim;
use super::doubt::finish;
use super::skip::skip;
use super::stage;
use crate::db::{Db, Transaction};
use crate::load;

pub(super) struct Pending {
    db: Arc<Db>,
    claim: Claim,
    parked: Arc<Mutex<Option<Parked>>>,
    watchdog: JoinHandle<()>,
    /// The conflict to report if a lock stays busy. A DuckDB flush locks inlined rows before it claims a snapshot, so
    /// it and this transaction can wait for each other.
    collision: Conflict,
    staged: Option<Uuid>,
}

/// The open transaction between calls. A call takes it out and puts it back only on success, so a commit can never
/// follow a statement that failed or was abandoned.
struct Parked {
    session: Session,
    since: Instant,
}

impl Pending {
    pub(super) fn new(db: Arc<Db>, session: Session, claim: Claim, expects: &Expectations) -> Self {
        let parked = Arc::new(Mutex::new(Some(Parked { session, since: Instant::now() })));
        let watchdog = tokio::spawn(watch(Arc::downgrade(&parked), db.options.claim_limit));
        let collision = expects.conflict(ConflictReason::InlinedRowChanged, None);
        Self { db, claim, parked, watchdog, collision, staged: None }
    }

    async fn take(&self) -> Result<Session> {
        self.parked.lock().await.take().map(|parked| parked.session).ok_or_else(|| {
            Error::unavailable(format!(
                "the commit was rolled back, because a step failed or it stood idle for {:.0?}; nothing was committed",
                self.db.options.claim_limit
            ))
        })
    }

    async fn park_or_roll_back<T>(&self, session: Session, outcome: Result<T>) -> Result<T> {
        let Err(error) = outcome else {
            *self.parked.lock().await = Some(Parked { session, since: Instant::now() });
            return outcome;
        };
        session.rollback().await;
        Err(match SqlError::class_of(&error) {
            Some(ErrorClass::Busy) => Error::from(self.collision.clone()).with_source(error),
            Some(ErrorClass::Lost) => error.context("nothing was committed"),
            _ => error,
        })
    }
}

async fn skip_and_stage(
    writer: &mut Transaction<'_>,
    claim: &mut Claim,
    expects: &Expectations,
    changes: &ChangeSet,
) -> Result<()> {
    if let Some(target) = changes.snapshot.map(SnapshotId::get).filter(|target| *target != claim.snapshot.id) {
        skip(writer, claim.snapshot.id, target).await?;
        claim.snapshot.id = target;
    }
    stage::stage(writer, claim, expects, changes).await
}

/// Rolls back a claim that its holder has left idle. Servers enforce the same limit on a process that is frozen.
async fn watch(parked: Weak<Mutex<Option<Parked>>>, limit: Duration) {
    let mut wait = limit;
    loop {
        tokio::time::sleep(wait).await;
        let Some(parked) = parked.upgrade() else { return };
        let mut parked = parked.lock().await;
        if let Some(stalled) = parked.take_if(|parked| parked.since.elapsed() >= limit) {
            return stalled.session.rollback().await;
        }
        wait = limit.saturating_sub(parked.as_ref().map_or(Duration::ZERO, |parked| parked.since.elapsed()));
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.watchdog.abort();
    }
}

#[async_trait]
impl PendingCommit for Pending {
    fn snapshot(&self) -> SnapshotId {
        SnapshotId::new(self.claim.snapshot.id)
    }

    async fn reload(&mut self, request: LoadRequest<'_>) -> Result<TableState> {
        let mut writer = Transaction::resume(&self.db, self.take().await?);
        let outcome = load::table_in(&mut writer, &self.claim.lake, request).await;
        self.park_or_roll_back(writer.session, outcome).await
    }

    async fn stage(&mut self, expects: &Expectations, changes: &ChangeSet) -> Result<()> {
        let mut writer = Transaction::resume(&self.db, self.take().await?);
        let outcome = match self.staged {
            None => skip_and_stage(&mut writer, &mut self.claim, expects, changes).await,
            Some(_) => Err(Error::invalid("a commit takes one change, and this one already has it")),
        };
        self.park_or_roll_back(writer.session, outcome).await?;
        self.staged = Some(changes.record.tag);
        Ok(())
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        let session = self.take().await?;
        match self.staged {
            Some(tag) => finish(&self.db, session, self.claim.snapshot.id, tag).await,
            None => self.park_or_roll_back(session, Err(Error::invalid("a commit needs a staged change"))).await,
        }
    }

    async fn abort(self: Box<Self>) {
        if let Ok(session) = self.take().await {
            session.rollback().await;
        }
    }
}
