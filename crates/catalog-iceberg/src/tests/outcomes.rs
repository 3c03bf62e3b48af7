//! Swaps whose answer is lost or misleading.

use std::collections::VecDeque;
use std::sync::Mutex;

use async_trait::async_trait;

use super::*;
use crate::metadata::{Draft, Removal, Snapshot};
use crate::registry::{Proposal, Registry, Swap};

#[derive(Clone, Copy, Debug)]
enum Fault {
    RequestLost,
    ReplyLost,
    /// The request arrives twice, and the caller hears the answer to the second.
    Repeated,
    Refused,
    AlwaysBehind,
}

/// Gives each swap the next fault, while there is one.
#[derive(Debug)]
struct Faulty {
    inner: Arc<dyn Registry>,
    faults: Mutex<VecDeque<Fault>>,
}

#[async_trait]
impl Registry for Faulty {
    async fn tables(&self) -> Result<Vec<TableName>> {
        self.inner.tables().await
    }

    async fn load(&self, name: &TableName, known: Option<&Arc<Metadata>>) -> Result<Option<Arc<Metadata>>> {
        self.inner.load(name, known).await
    }

    async fn create(&self, name: &TableName, draft: &Draft, warehouse: Option<&str>) -> Result<bool> {
        self.inner.create(name, draft, warehouse).await
    }

    async fn drop_table(&self, name: &TableName, head: &Metadata) -> Result<bool> {
        self.inner.drop_table(name, head).await
    }

    fn propose(&self, head: &Metadata, snapshot: &Snapshot) -> Result<Proposal> {
        self.inner.propose(head, snapshot)
    }

    fn propose_removal(&self, head: &Metadata, removal: &Removal) -> Result<Proposal> {
        self.inner.propose_removal(head, removal)
    }

    async fn swap(&self, name: &TableName, head: &Metadata, proposal: &Proposal) -> Swap {
        let fault = self.faults.lock().unwrap().pop_front();
        if matches!(fault, Some(Fault::ReplyLost | Fault::Repeated)) {
            assert!(matches!(self.inner.swap(name, head, proposal).await, Swap::Done));
        }
        match fault {
            Some(Fault::RequestLost | Fault::ReplyLost) => Swap::Unknown(Error::unavailable("the line went dead")),
            Some(Fault::Refused) => Swap::Refused(Error::unavailable("not allowed")),
            Some(Fault::AlwaysBehind) => Swap::Lost,
            Some(Fault::Repeated) | None => self.inner.swap(name, head, proposal).await,
        }
    }

    fn has_moved(&self, head: &Metadata, now: &Metadata) -> bool {
        self.inner.has_moved(head, now)
    }

    fn check_safe(&self, head: &Metadata) -> Result<()> {
        self.inner.check_safe(head)
    }
}

/// A lake of three files, and the staged drop of one through a catalog with these faults.
async fn staged(faults: &[Fault]) -> (Lake, Box<dyn PendingCommit>) {
    let mut lake = Lake::new(2).await;
    lake.append(&[1, 2, 3]).await;
    let faulty =
        Faulty { inner: Arc::clone(&lake.catalog.registry), faults: Mutex::new(faults.iter().copied().collect()) };
    let sound =
        std::mem::replace(&mut lake.catalog, IcebergCatalog::new(faulty, Storage::default(), Options::default()));
    let pending = lake.stage(&lake.dropping("p = 1").await).await.unwrap();
    lake.catalog = sound;
    (lake, pending)
}

#[tokio::test]
async fn a_commit_whose_answer_goes_astray_is_made_once_and_reported() {
    for fault in [Fault::RequestLost, Fault::ReplyLost, Fault::Repeated] {
        let (lake, pending) = staged(&[fault]).await;
        pending.commit().await.unwrap();
        assert_eq!((lake.metadata().await.ancestry().count(), lake.load("true").await.files.len()), (2, 2));
        lake.assert_no_orphans().await;
    }
}

#[tokio::test]
async fn a_table_that_moved_on_without_us_proves_the_loss() {
    let (lake, pending) = staged(&[Fault::RequestLost]).await;
    let winner = lake.commit(&lake.dropping("p = 1").await).await.unwrap();
    assert_eq!(conflict(pending.commit().await), (ConflictReason::FileGone, Some(winner)));
    lake.assert_no_orphans().await;
}

#[tokio::test]
async fn a_commit_that_stays_in_doubt_keeps_and_names_its_files() {
    let (lake, pending) =
        staged(&[Fault::RequestLost, Fault::Refused, Fault::AlwaysBehind, Fault::Refused, Fault::Refused]).await;
    let written = lake.files();
    let error = pending.commit().await.unwrap_err();
    assert_eq!((error.kind(), error.files_left().len()), (ErrorKind::CommitUnknown, 3));
    assert_eq!(lake.files(), written);
}

#[tokio::test]
async fn a_gap_in_the_history_proves_nothing() {
    let (lake, pending) = staged(&[Fault::RequestLost]).await;
    lake.append(&[4]).await;
    lake.append(&[5]).await;
    lake.edit(|table| drop(table["snapshots"].as_array_mut().unwrap().drain(..2))).await;
    assert_refused(pending.commit().await, ErrorKind::CommitUnknown, "may or may not");
}

#[tokio::test]
async fn a_refusal_removes_the_files() {
    let (lake, pending) = staged(&[Fault::Refused]).await;
    assert_refused(pending.commit().await, ErrorKind::Unavailable, "not allowed");
    lake.assert_no_orphans().await;
}

#[tokio::test]
async fn the_retry_budget_allows_four_losses_and_not_five() {
    let (lake, pending) = staged(&[Fault::AlwaysBehind; 4]).await;
    pending.commit().await.unwrap();
    lake.assert_no_orphans().await;
    let (lake, pending) = staged(&[Fault::AlwaysBehind; 5]).await;
    assert_eq!(conflict(pending.commit().await).0, ConflictReason::Outpaced);
    lake.assert_no_orphans().await;
}

#[tokio::test]
async fn an_expiry_learns_what_became_of_its_swap() {
    use Fault::{AlwaysBehind, Refused, Repeated, ReplyLost, RequestLost};
    let cases: [(&[Fault], _); 6] = [
        (&[ReplyLost], Ok(1)),
        (&[RequestLost, AlwaysBehind], Ok(1)),
        (&[Repeated], Ok(1)),
        (&[Refused], Err(ErrorKind::Unavailable)),
        (&[RequestLost; 3], Err(ErrorKind::Unavailable)),
        (&[AlwaysBehind; 20], Err(ErrorKind::Conflict)),
    ];
    for (faults, expected) in cases {
        let mut lake = Lake::new(2).await;
        lake.append(&[1]).await;
        lake.append(&[2]).await;
        let faulty = Faulty { inner: lake.catalog.registry, faults: Mutex::new(faults.iter().copied().collect()) };
        lake.catalog.registry = Arc::new(faulty);
        let outcome = lake.expire(Some(0)).await;
        assert_eq!(
            outcome.map(|expired| expired.snapshots.len()).map_err(|error| error.kind()),
            expected,
            "{faults:?}"
        );
        assert_eq!(lake.metadata().await.snapshots().count(), 2 - expected.unwrap_or(0), "{faults:?}");
    }
}
