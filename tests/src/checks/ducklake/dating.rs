//! Delete files that hold the id of their snapshot, while a neighbour keeps taking that id.

use lakecull::{Change, ErrorKind, Report, SnapshotId};

use crate::checks::assert_error;
use crate::events::Events;
use crate::rig::{Held, Rig};
use crate::rows::{Row, input, rows};
use crate::seams::{Call, Effect, Moment};

/// More than are written under the claim.
const MANY: i64 = 70;

/// A table whose files each have a delete file and two live rows, and another table in the same lake.
struct BusyLake {
    events: Events,
    neighbour: Events,
    files: i64,
}

impl BusyLake {
    async fn new(rig: &Rig, files: i64) -> Self {
        let lake = Self { events: rig.table(Some("day"), []).await, neighbour: rig.events([]).await, files };
        lake.events.append(input(&lake.rows_from(0))).await.unwrap();
        lake.events.delete("id % 100 = 0").await.unwrap();
        lake.events.remember(&lake.rows_from(1)).await;
        lake.events.probe.reset();
        lake
    }

    fn rows_from(&self, first: i64) -> Vec<Row> {
        rows((0..self.files).flat_map(|day| (first..3).map(move |row| day * 100 + row)))
    }

    fn delete(&self) -> Change {
        self.events.delete("id % 100 = 1")
    }

    /// It would wait for a claim that the delete held.
    async fn neighbour_commits(&self) -> i64 {
        self.neighbour.append(input(&rows([0]))).await.unwrap().snapshot.unwrap().get()
    }

    async fn to_next_claim(&self, held: Held) -> Held {
        held.go_on_to(self.events.probe.hold_before(|call| *call == Call::Begin)).await
    }

    fn files_written(&self) -> i64 {
        self.events.probe.count(|call| matches!(call, Call::Write(_))).try_into().unwrap()
    }

    /// Overtakes the delete before its first claim, and again before its second.
    async fn overtaken_twice(&self) -> Held {
        let held = self.events.plan(self.delete()).await;
        self.neighbour_commits().await;
        let held = self.to_next_claim(held).await;
        self.neighbour_commits().await;
        held
    }

    /// The table must read as before until the delete's snapshot, and as after from then on.
    async fn expect_deleted(&self, report: &Report) {
        let before = SnapshotId::new(report.snapshot.unwrap().get() - 1);
        assert_eq!(self.events.read(Some(before)).await.len(), self.rows_from(1).len());
        assert_eq!(self.events.state().await.snapshot, report.snapshot);
        self.events.expect(&self.rows_from(2)).await;
    }
}

pub(crate) async fn a_few_files_are_written_again_under_the_claim(rig: &Rig) {
    let lake = BusyLake::new(rig, 3).await;
    let held = lake.events.plan(lake.delete()).await;
    let newest = lake.neighbour_commits().await;
    let report = held.finish().await.unwrap();
    assert_eq!((lake.files_written(), report.snapshot.unwrap().get()), (6, newest + 1));
    lake.expect_deleted(&report).await;
}

pub(crate) async fn many_files_are_written_again_once_and_never_under_the_claim(rig: &Rig) {
    let lake = BusyLake::new(rig, MANY).await;
    let earlier = lake.neighbour_commits().await;
    let held = lake.overtaken_twice().await;
    assert_eq!(lake.files_written(), 2 * MANY);
    let report = held.finish().await.unwrap();
    assert_eq!(lake.files_written(), 2 * MANY);
    lake.expect_deleted(&report).await;

    // Neither the gap nor its placeholders look like expiry, or like a change.
    assert_eq!((lake.events.commits().await, lake.neighbour.commits().await), (4, 4));
    lake.neighbour.undo(SnapshotId::new(earlier)).force(true).await.unwrap();
    lake.events.undo(report.snapshot.unwrap()).await.unwrap();
    lake.events.expect(&lake.rows_from(1)).await;
    let gone = format!("DELETE FROM ducklake_snapshot WHERE snapshot_id = {}", earlier + 2);
    rig.database().query(gone).await;
    let later = lake.neighbour.undo(SnapshotId::new(earlier + 1)).force(true).await.unwrap_err();
    assert_error(&later, ErrorKind::Unsupported, &["a later snapshot has expired"]);
}

pub(crate) async fn a_busy_lake_is_noticed_before_most_files_are_written(rig: &Rig) {
    let lake = BusyLake::new(rig, 300).await;
    let held = lake.events.run_until(Call::reads_data_file, lake.delete()).await;
    lake.neighbour_commits().await;
    let report = held.finish().await.unwrap();
    // The first look comes after 128 files, when 64 more may be under way.
    assert!(lake.files_written() <= lake.files + 128 + 64, "{} files were written", lake.files_written());
    lake.expect_deleted(&report).await;
}

pub(crate) async fn an_overtaken_reservation_gives_way_to_another(rig: &Rig) {
    let lake = BusyLake::new(rig, MANY).await;
    let held = lake.overtaken_twice().await;
    let newest = lake.neighbour_commits().await;
    let far = newest + 50_000;
    let copy = format!(
        "INSERT INTO ducklake_snapshot SELECT {far}, snapshot_time, schema_version, next_catalog_id, next_file_id \
         FROM ducklake_snapshot WHERE snapshot_id = {newest}"
    );
    let finish = format!("INSERT INTO ducklake_snapshot_changes (snapshot_id) VALUES ({far})");
    rig.database().begin(vec![copy, finish]).await.commit().await;
    let held = lake.to_next_claim(held).await;
    lake.neighbour_commits().await;
    let report = held.finish().await.unwrap();
    assert_eq!(lake.files_written(), 3 * MANY);
    assert!(report.snapshot.unwrap().get() > far);
    lake.expect_deleted(&report).await;
}

pub(crate) async fn a_conflict_keeps_the_reservation_and_its_files(rig: &Rig) {
    let lake = BusyLake::new(rig, MANY).await;
    let held = lake.events.plan(lake.delete().retries(1)).await;
    lake.neighbour_commits().await;
    let held = lake.to_next_claim(held).await;
    lake.events.rival().await.delete("day = 0").await.unwrap();
    let report = held.finish().await.unwrap();
    assert_eq!((lake.files_written(), report.attempts), (2 * MANY, 2));
    lake.events.expect(&lake.rows_from(2)[1..]).await;
}

pub(crate) async fn a_lost_reply_to_a_commit_that_skips_is_settled(rig: &Rig) {
    let lake = BusyLake::new(rig, MANY).await;
    let held = lake.overtaken_twice().await;
    lake.events.probe.on_first(Call::is_sql_commit, Effect::Cut(Moment::Before));
    assert_error(&held.finish().await.unwrap_err(), ErrorKind::Unavailable, &["nothing was committed"]);
    lake.events.expect(&lake.rows_from(1)).await;

    let held = lake.overtaken_twice().await;
    lake.events.probe.on_first(Call::is_sql_commit, Effect::Cut(Moment::After));
    lake.expect_deleted(&held.finish().await.unwrap()).await;
}
