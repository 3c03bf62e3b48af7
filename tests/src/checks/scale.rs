//! The cost of a commit grows with batches, never with files.

use crate::rig::Rig;
use crate::rows::{Row, input};

pub(crate) async fn a_delete_of_a_hundred_files_takes_few_round_trips(rig: &Rig) {
    let mut costs = Vec::new();
    for files in [2, 100] {
        let events = rig.events_by_day(0..0).await;
        let scored = |id| Row { score: Some((id % 100) as f64), ..Row::new(id) };
        let all: Vec<Row> = (0..files).flat_map(|day| day * 100..day * 100 + 3).map(scored).collect();
        events.append(input(&all)).await.unwrap();
        // First delete files, then their replacements, then drops.
        for score in 0..3 {
            let writer = events.rival().await;
            assert_eq!(writer.delete(format!("score = {score}")).await.unwrap().rows_deleted, files.unsigned_abs());
            costs.push(writer.probe.round_trips());
        }
    }
    println!("round trips: {costs:?}");
    assert_eq!(costs[..3], costs[3..]);
    assert!(costs.iter().all(|round_trips| *round_trips <= 15), "{costs:?}");
}

/// With this many files, a DuckLake's database compares the bounds itself.
pub(crate) async fn files_that_the_catalog_rules_out_are_still_counted(rig: &Rig) {
    let events = rig.events_by_day(0..0).await;
    let mut all: Vec<Row> = (0..130).flat_map(|day| [day * 100, day * 100 + 1]).map(Row::new).collect();
    all.push(Row { day: None, ..Row::new(-7) });
    events.append(input(&all)).await.unwrap();
    let point = events.delete("id = 501").await.unwrap();
    assert_eq!((point.rows_deleted, point.files_skipped, point.rows_before), (1, 130, Some(261)));
    for (condition, rows, skipped) in [("day >= 128 AND id > 12800", 3, 129), ("id <= 0", 2, 128)] {
        let report = events.delete(condition).await.unwrap();
        assert_eq!((report.rows_deleted, report.files_skipped), (rows, skipped), "{condition}");
    }
    all.retain(|row| row.id != 501 && (1..=12_800).contains(&row.id));
    events.expect(&all).await;
}
