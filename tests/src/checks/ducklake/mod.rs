//! What only DuckLake has: numbered snapshots, inlining, DuckDB's maintenance, and undo.

pub(crate) mod beside_duckdb;
pub(crate) mod claim;
pub(crate) mod dating;
pub(crate) mod inlining;
pub(crate) mod metadata;
pub(crate) mod undo;

use std::ops::Range;

use crate::duck::{Action, Duck};
use crate::events::Events;
use crate::rig::Rig;

/// A table with these files, after DuckDB has done this to it.
async fn prepared(rig: &Rig, files: impl IntoIterator<Item = Range<i64>>, actions: &[Action]) -> (Events, Duck) {
    let events = rig.events(files).await;
    let duck = Duck::attach(&events).await;
    for action in actions {
        duck.run(action.clone()).await;
    }
    (events, duck)
}
