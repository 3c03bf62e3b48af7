//! The commit: validate against the head, build a snapshot on it, swap, and start over after a lost race.
//!
//! Iceberg has no lock to hold, so nothing is claimed and any step may find that the table has moved on.

mod merging;
mod outcome;
mod removals;
mod replace;
mod snapshot;
mod summary;
mod validate;

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures::future;
use lakecull_core::{
    Begun, ChangeSet, ConflictReason, Error, ErrorKind, Expectations, LoadRequest, MetadataReader, PendingCommit,
    Result, SnapshotId, TableState,
};
use lakecull_storage::{Storage, Uploads};
use uuid::Uuid;

pub(crate) use self::outcome::PAUSES_MS;
use self::outcome::{Outcome, holds, send};
use self::snapshot::SnapshotBuilder;
pub(crate) use self::snapshot::{assign_row_ids, next_sequence_number};
pub(crate) use self::summary::{Change, Tally};
pub(crate) use self::validate::check_folders;
use self::validate::{Validated, validate};
use crate::history;
use crate::load::{TableNotes, notes};
use crate::metadata::Metadata;
use crate::registry::{Proposal, Registry};

/// `reader` serves [`PendingCommit::reload`].
pub(crate) async fn begin(
    registry: Arc<dyn Registry>,
    storage: Storage,
    reader: Box<dyn MetadataReader>,
    expects: &Expectations,
) -> Result<Begun> {
    let loaded = &notes::<TableNotes>(&expects.base.payload)?.metadata;
    // A server's answer takes about as long as writing the manifests. Only a key needs it before they are written.
    let head = if registry.owns_history() && expects.once.is_empty() {
        check_folders(&storage, &expects.base.name, loaded).await?;
        Head::NotAsked
    } else {
        let head = registry.load(&expects.base.name, Some(loaded)).await?;
        let same_table = head.as_ref().filter(|head| head.id() == expects.base.id);
        if let Some(earlier) = same_table.and_then(|head| history::find(head, &expects.once)) {
            return Ok(Begun::AlreadyCommitted(Box::new(earlier)));
        }
        let validated = validate(&registry, &storage, expects, head).await?;
        check_folders(&storage, &expects.base.name, &validated.head).await?;
        Head::Validated(validated)
    };
    let snapshot = new_snapshot_id();
    let written = Uploads::new(storage.clone());
    let pending = Pending { registry, storage, reader, snapshot, head, staged: None, written };
    Ok(Begun::Claimed(Box::new(pending)))
}

/// It comes from the system's randomness, so that processes started together get different ones. It has 53 bits, because
/// JavaScript and jq would round a longer one.
pub(crate) fn new_snapshot_id() -> i64 {
    let (high, low) = Uuid::new_v4().as_u64_pair();
    ((high ^ low) >> 11).cast_signed().max(1)
}

struct Pending {
    registry: Arc<dyn Registry>,
    storage: Storage,
    reader: Box<dyn MetadataReader>,
    snapshot: i64,
    head: Head,
    staged: Option<Staged>,
    written: Uploads,
}

/// What a commit knows of the table's newest state.
enum Head {
    /// The catalog has not been asked since the change's base was loaded.
    NotAsked,
    Validated(Validated),
    /// A reload has given the change a new base.
    Reloaded,
}

struct Staged {
    expects: Expectations,
    builder: SnapshotBuilder,
    head: Arc<Metadata>,
    proposal: Proposal,
}

impl Pending {
    /// Builds the snapshot on a validated head, and makes its files durable.
    async fn prepare(&self, builder: &mut SnapshotBuilder, on: &Validated) -> Result<Proposal> {
        let (snapshot, mut files) = builder.build(&self.storage, on).await?;
        let proposal = self.registry.propose(&on.head, &snapshot)?;
        files.extend(proposal.location.clone().map(|location| (location, proposal.content.clone())));
        // What an earlier try wrote and this one does not use would be an orphan.
        let left = self.written.discard_if(|location| !builder.uses(location)).await;
        if !left.is_empty() {
            tracing::warn!(files = left.join(", "), "could not remove the metadata files of a lost race");
        }
        self.written.put_durably(files).await?;
        Ok(proposal)
    }

    async fn try_stage(&mut self, expects: &Expectations, changes: &ChangeSet) -> Result<()> {
        let must_ask = matches!(self.head, Head::NotAsked);
        let mut validated = match std::mem::replace(&mut self.head, Head::NotAsked) {
            Head::Validated(validated) => validated,
            Head::NotAsked | Head::Reloaded => {
                let loaded = Arc::clone(&notes::<TableNotes>(&expects.base.payload)?.metadata);
                validate(&self.registry, &self.storage, expects, Some(loaded)).await?
            }
        };
        let mut builder = SnapshotBuilder::new(self.snapshot, expects, changes)?;
        let mut early = None;
        if must_ask {
            let (name, loaded) = (&expects.base.name, Arc::clone(&validated.head));
            let asked = self.registry.load(name, Some(&loaded));
            let (now, proposal) = future::join(asked, self.prepare(&mut builder, &validated)).await;
            validated = validate(&self.registry, &self.storage, expects, now?).await?;
            check_folders(&self.storage, name, &validated.head).await?;
            match proposal {
                Ok(proposal) => early = validated.head.is_same_as(&loaded).then_some(proposal),
                // Its files may have expired, or its storage keys, which the load has just renewed.
                Err(error) => {
                    tracing::debug!(%error, "building the snapshot again on the table as it is now");
                    builder = SnapshotBuilder::new(self.snapshot, expects, changes)?;
                }
            }
        }
        let proposal = match early {
            Some(proposal) => proposal,
            None => self.prepare(&mut builder, &validated).await?,
        };
        self.staged = Some(Staged { expects: expects.clone(), builder, head: validated.head, proposal });
        Ok(())
    }

    /// Returns the proposal that the catalog took.
    async fn try_commit(&mut self) -> Result<Proposal> {
        let Staged { expects, mut builder, mut head, mut proposal } =
            self.staged.take().ok_or_else(|| Error::invalid("nothing was staged for this commit"))?;
        let (name, registry) = (&expects.base.name, &*self.registry);
        let (budget, started) = (head.retry_budget(), Instant::now());
        let mut losses = 0;
        loop {
            let files = self.written.disarm_all();
            let now = match send(registry, &self.storage, name, &head, &proposal).await {
                Outcome::Committed => return Ok(proposal),
                Outcome::Lost(Some(now)) if holds(&now, self.snapshot) => return Ok(proposal),
                Outcome::Unknown(error) => {
                    return Err(error.with_kind(ErrorKind::CommitUnknown).with_files_left(files));
                }
                Outcome::Failed(error) => Err(error),
                Outcome::Lost(now) => Ok(now),
            };
            self.written.rearm(files);
            let mut validated = validate(&self.registry, &self.storage, &expects, now?).await?;
            if losses >= budget.retries || started.elapsed() >= budget.total {
                let winner = validated.head.head.filter(|_| validated.head.head != head.head).map(SnapshotId::new);
                return Err(expects.conflict(ConflictReason::Outpaced, None).with_winner(winner).into());
            }
            // After a first loss to a commit that is already visible, try again at once. Otherwise back off.
            if losses > 0 || !registry.has_moved(&head, &validated.head) {
                let longest = budget.min_wait.saturating_mul(1 << losses.min(20)).min(budget.max_wait);
                tokio::time::sleep(longest.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                let now = registry.load(name, Some(&validated.head)).await?;
                if now.as_ref().is_some_and(|now| holds(now, self.snapshot)) {
                    self.written.disarm_all();
                    return Ok(proposal);
                }
                validated = validate(&self.registry, &self.storage, &expects, now).await?;
            }
            losses += 1;
            tracing::debug!(table = %name, losses, "building the snapshot again on a newer head");
            proposal = self.prepare(&mut builder, &validated).await?;
            head = validated.head;
        }
    }

    async fn cleaning_up<T>(&self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Ok(value) => Ok(value),
            Err(error) => Err(error.with_files_left(self.written.discard().await)),
        }
    }
}

#[async_trait]
impl PendingCommit for Pending {
    fn snapshot(&self) -> SnapshotId {
        SnapshotId::new(self.snapshot)
    }

    async fn reload(&mut self, request: LoadRequest<'_>) -> Result<TableState> {
        self.head = Head::Reloaded;
        self.reader.load(request).await
    }

    async fn stage(&mut self, expects: &Expectations, changes: &ChangeSet) -> Result<()> {
        self.staged = None;
        let outcome = self.try_stage(expects, changes).await;
        self.cleaning_up(outcome).await
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        let outcome = self.try_commit().await;
        self.cleaning_up(outcome).await?.remove_outdated(&self.storage).await;
        Ok(())
    }

    async fn abort(self: Box<Self>) {
        let left = self.written.discard().await;
        if !left.is_empty() {
            tracing::warn!(files = left.join(", "), "could not remove the metadata files of an abandoned commit");
        }
    }
}
