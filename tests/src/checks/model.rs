//! Seeded random data, conditions and changes, against a `Vec` of rows.

use std::cmp::Ordering;

use fastrand::Rng;
use lakecull::{ErrorKind, Replace, Report, SnapshotId};

use super::matching;
use crate::events::Events;
use crate::rig::Rig;
use crate::rows::{Row, input};

type Accepts = fn(Ordering) -> bool;
/// What a condition yields for a row: none is NULL.
type Truth = dyn Fn(&Row) -> Option<bool>;
/// What a change does to any rows.
type Replay = dyn Fn(&mut Vec<Row>);

const SCORES: [f64; 7] = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.0, f64::INFINITY, f64::NAN];
const COMPARISONS: [(&str, Accepts); 6] = [
    ("=", Ordering::is_eq),
    ("<>", Ordering::is_ne),
    ("<", Ordering::is_lt),
    ("<=", Ordering::is_le),
    (">", Ordering::is_gt),
    (">=", Ordering::is_ge),
];
pub(super) const PARTITIONINGS: [Option<&str>; 3] = [None, Some("day"), Some("bucket(2, name)")];

/// A wrong verdict from statistics shows as a wrong count, since a settled file is counted unread.
pub(crate) async fn statistics_never_contradict_the_rows(rig: &Rig) {
    let (mut skipped, mut dropped_unread) = (0, 0);
    for (seed, partitioning) in (0..).zip(PARTITIONINGS) {
        let mut model = Model::new(rig, partitioning, seed).await;
        for _ in 0..6 {
            model.append().await;
        }
        for _ in 0..80 {
            let condition = model.condition(2);
            let report = model.events.delete(&condition.sql).dry_run(true).await.unwrap();
            assert_eq!(report.rows_deleted, condition.count(&model.rows), "seed {seed}: {}", condition.sql);
            (skipped, dropped_unread) = (skipped + report.files_skipped, dropped_unread + report.files_dropped_unread);
        }
    }
    assert!(skipped > 100 && dropped_unread > 100, "statistics settled only {skipped} and {dropped_unread} files");
}

pub(crate) async fn random_changes_equal_a_model_at_every_snapshot(rig: &Rig) {
    for (seed, partitioning) in (10..).zip(PARTITIONINGS) {
        let mut model = Model::new(rig, partitioning, seed).await;
        for _ in 0..30 {
            model.change().await;
        }
        model.events.expect(&model.rows).await;
    }
}

/// An undo leaves the rows that the other changes would have left without the undone one, or else it refuses.
pub(crate) async fn random_undos_equal_a_replay_of_the_other_changes(rig: &Rig) {
    let (mut past_later_changes, mut refused) = (0, 0);
    for (seed, partitioning) in (30..).zip(PARTITIONINGS) {
        let mut model = Model::new(rig, partitioning, seed).await;
        for _ in 0..20 {
            model.change().await;
            while model.rng.u8(0..5) < 2 && !model.log.is_empty() {
                let later_changes = model.rng.usize(..model.log.len().min(4));
                match model.undo(model.log.len() - 1 - later_changes).await {
                    true => past_later_changes += u32::from(later_changes > 0),
                    false => refused += 1,
                }
            }
        }
        model.events.expect(&model.rows).await;
    }
    assert!(
        past_later_changes >= 8 && refused >= 3,
        "{past_later_changes} undos passed changes, {refused} were refused"
    );
}

/// A table, and the rows that it should hold.
pub(super) struct Model {
    pub(super) events: Events,
    pub(super) rows: Vec<Row>,
    pub(super) rng: Rng,
    pub(super) next_id: i64,
    /// The changes that were committed and have not been undone.
    log: Vec<(SnapshotId, Box<Replay>)>,
}

struct Condition {
    sql: String,
    truth: Box<Truth>,
}

impl Model {
    pub(super) async fn new(rig: &Rig, partitioning: Option<&str>, seed: u64) -> Self {
        println!("seed {seed}, partitioned by {partitioning:?}");
        let events = rig.table(partitioning, []).await;
        Self { events, rows: Vec::new(), rng: Rng::with_seed(seed), next_id: 0, log: Vec::new() }
    }

    pub(super) async fn change(&mut self) {
        match self.rng.u8(0..10) {
            _ if self.rows.len() < 8 => self.append().await,
            0..2 => self.append().await,
            2 => self.replace_by_key().await,
            3 => self.replace_by_condition().await,
            _ => {
                let condition = self.narrow_condition();
                println!("delete {}", condition.sql);
                let report = self.events.delete(&condition.sql).await.unwrap();
                self.replace(condition, Vec::new(), &report);
            }
        }
        self.events.expect_now(&self.rows).await;
    }

    pub(super) async fn append(&mut self) {
        let new = self.new_rows();
        println!("append {new:?}");
        let report = self.events.append(input(&new)).await.unwrap();
        self.apply(&report, move |rows| rows.extend(new.clone()));
    }

    async fn replace_by_key(&mut self) {
        let mut new = self.new_rows();
        let old_ids = self.rng.choose_multiple(self.rows.iter().map(|row| row.id), 3);
        new.iter_mut().zip(old_ids).for_each(|(row, id)| row.id = id);
        println!("replace by id {new:?}");
        let report = self.events.overwrite(input(&new), Replace::On(vec!["id".to_owned()])).await.unwrap();
        self.apply(&report, move |rows| {
            rows.retain(|old| new.iter().all(|row| row.id != old.id));
            rows.extend(new.clone());
        });
    }

    async fn replace_by_condition(&mut self) {
        let (condition, mut new) = (self.condition(1), self.new_rows());
        new.retain(|row| condition.holds(row));
        println!("replace {} by {new:?}", condition.sql);
        let report = self.events.overwrite(input(&new), matching(&condition.sql)).allow_empty(true).await.unwrap();
        self.replace(condition, new, &report);
    }

    fn replace(&mut self, condition: Condition, new: Vec<Row>, report: &Report) {
        assert_eq!(report.rows_deleted, condition.count(&self.rows), "{}", condition.sql);
        self.apply(report, move |rows| {
            rows.retain(|row| !condition.holds(row));
            rows.extend(new.clone());
        });
    }

    fn apply(&mut self, report: &Report, change: impl Fn(&mut Vec<Row>) + 'static) {
        change(&mut self.rows);
        if let Some(snapshot) = report.snapshot {
            self.log.push((snapshot, Box::new(change)));
        }
    }

    /// Undoes one change of the log, and says whether that was allowed.
    async fn undo(&mut self, index: usize) -> bool {
        let snapshot = self.log[index].0;
        let outcome = self.events.undo(snapshot).await;
        println!("undo of the change {} before the last: {:?}", self.log.len() - 1 - index, outcome.as_ref().err());
        match &outcome {
            Ok(_) => {
                drop(self.log.remove(index));
                self.rows.clear();
                self.log.iter().for_each(|(_, change)| change(&mut self.rows));
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Guard, "{error}");
                assert_ne!(self.events.newest_commit().await.snapshot(), snapshot, "nothing came later: {error}");
            }
        }
        self.events.expect_now(&self.rows).await;
        outcome.is_ok()
    }

    /// Each column draws on few values at a time, so that statistics often settle a file.
    fn new_rows(&mut self) -> Vec<Row> {
        let rng = &mut self.rng;
        let days = few(rng, |rng| rng.i32(0..4));
        let scores = few(rng, |rng| rng.choice(SCORES).unwrap());
        let names = few(rng, any_name);
        let ids = self.next_id..self.next_id + rng.i64(1..12);
        self.next_id = ids.end;
        let row = |id| Row {
            id,
            day: *rng.choice(&days).unwrap(),
            score: *rng.choice(&scores).unwrap(),
            name: rng.choice(&names).unwrap().clone(),
        };
        ids.map(row).collect()
    }

    /// One that leaves most rows, if a few tries find one, so that deletes pile up on files.
    fn narrow_condition(&mut self) -> Condition {
        let mut candidates: Vec<Condition> = (0..4).map(|_| self.condition(2)).collect();
        candidates.sort_by_key(|condition| condition.count(&self.rows).wrapping_sub(1));
        candidates.swap_remove(0)
    }

    fn condition(&mut self, depth: u32) -> Condition {
        let rng = &mut self.rng;
        let (operator, accepts) = rng.choice(COMPARISONS).unwrap();
        match rng.u8(0..if depth == 0 { 7 } else { 12 }) {
            0 => {
                let id = rng.i64(0..=self.next_id);
                Condition::new(format!("id {operator} {id}"), move |row| Some(accepts(row.id.cmp(&id))))
            }
            1 => {
                let day = rng.i32(0..4);
                Condition::new(format!("day {operator} {day}"), move |row| Some(accepts(row.day?.cmp(&day))))
            }
            2 => {
                let score = rng.choice(SCORES).unwrap();
                let order = move |own: f64| own.partial_cmp(&score).unwrap_or(own.is_nan().cmp(&score.is_nan()));
                Condition::new(format!("score {operator} '{score}'::DOUBLE"), move |row| {
                    Some(accepts(order(row.score?)))
                })
            }
            3 => {
                let name = any_name(rng);
                Condition::new(format!("name {operator} '{name}'"), move |row| {
                    Some(accepts(row.name.as_ref()?.cmp(&name)))
                })
            }
            4 => {
                let start = any_name(rng);
                Condition::new(format!("name LIKE '{start}%'"), move |row| Some(row.name.as_ref()?.starts_with(&start)))
            }
            5 => Condition::new("score IS NULL".to_owned(), |row| Some(row.score.is_none())),
            6 => {
                let (day, with_null) = (rng.i32(0..4), rng.bool());
                let sql = format!("day IN ({day}, {})", if with_null { "NULL" } else { "7" });
                Condition::new(sql, move |row| Some(row.day? == day).filter(|found| *found || !with_null))
            }
            7 => {
                let inner = self.condition(depth - 1);
                Condition::new(format!("NOT ({})", inner.sql), move |row| (inner.truth)(row).map(|truth| !truth))
            }
            choice => {
                // TRUE decides an OR, and FALSE an AND.
                let (word, decisive) = if choice < 10 { ("OR", true) } else { ("AND", false) };
                let (left, right) = (self.condition(depth - 1), self.condition(depth - 1));
                Condition::new(format!("({}) {word} ({})", left.sql, right.sql), move |row| {
                    let sides = [(left.truth)(row), (right.truth)(row)];
                    if sides.contains(&Some(decisive)) { Some(decisive) } else { sides[0].and(sides[1]) }
                })
            }
        }
    }
}

impl Condition {
    fn new(sql: String, truth: impl Fn(&Row) -> Option<bool> + 'static) -> Self {
        Self { sql, truth: Box::new(truth) }
    }

    fn holds(&self, row: &Row) -> bool {
        (self.truth)(row) == Some(true)
    }

    fn count(&self, rows: &[Row]) -> u64 {
        rows.iter().filter(|row| self.holds(row)).count() as u64
    }
}

fn few<T>(rng: &mut Rng, any: impl Fn(&mut Rng) -> T) -> Vec<Option<T>> {
    (0..rng.u8(1..4)).map(|_| (rng.u8(0..6) > 0).then(|| any(rng))).collect()
}

/// Some are long enough for every format to cut their bounds short, and some differ only under a collation.
fn any_name(rng: &mut Rng) -> String {
    let (stem, times) =
        rng.choice([("", 1), ("a", 1), ("A", 1), ("a ", 1), ("a", 300), ("é", 200), ("🙂", 1)]).unwrap();
    stem.repeat(times) + rng.choice(["", "", "z"]).unwrap()
}
