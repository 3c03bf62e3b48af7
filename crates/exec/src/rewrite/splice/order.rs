//! Sorting the kept rows of a splice, and finding them again afterwards.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::UInt32Type;
use futures::{StreamExt, TryStreamExt};
use lakecull_core::{DatedPositions, Positions, Result, Zone};
use serde::{Deserialize, Serialize};

use super::cutter::Cutter;
use super::row_count;
use crate::write::{ColumnStream, WriterConfig, sorted};

/// Where a splice has put its kept rows. Rows are counted through all parts, and through all new files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RowOrder {
    Unchanged,
    /// For each row, its new place.
    Sorted(Vec<u32>),
    Unknown,
}

impl RowOrder {
    /// The new places of some rows, if they are known.
    pub(crate) fn follow(&self, rows: DatedPositions) -> Option<DatedPositions> {
        match self {
            Self::Unchanged => Some(rows),
            Self::Unknown => None,
            Self::Sorted(places) => {
                let place = |row: u64| Some(u64::from(*places.get(usize::try_from(row).ok()?)?));
                let mut moved = DatedPositions::default();
                for (date, rows) in rows.groups() {
                    moved.add(date, rows.iter().map(place).collect::<Option<Positions>>()?);
                }
                Some(moved)
            }
        }
    }
}

/// Sorts rows into a cutter. Given their number, it notes where each one goes, at four bytes a row.
pub(super) async fn sort_into(
    mut cutter: Cutter,
    config: &Arc<WriterConfig>,
    zone: Zone,
    mut rows: ColumnStream<'_>,
    tracked_rows: Option<u32>,
) -> Result<RowOrder> {
    if tracked_rows.is_some() {
        let mut numbers = 0_u32..;
        let number = move |mut columns: Vec<ArrayRef>| {
            columns.push(Arc::new(UInt32Array::from_iter_values(
                numbers.by_ref().take(row_count(&columns)).collect::<Vec<_>>(),
            )));
            columns
        };
        rows = rows.map_ok(number).boxed();
    }
    let mut rows = sorted(config, zone, rows).await?;
    let (mut places, mut next_places) = (tracked_rows.map(|count| vec![0; count as usize]), 0_u32..);
    while let Some(mut columns) = rows.try_next().await? {
        if let Some(places) = &mut places
            && let Some(numbers) = columns.pop()
        {
            for (number, place) in numbers.as_primitive::<UInt32Type>().values().iter().zip(&mut next_places) {
                places[*number as usize] = place;
            }
        }
        cutter.push_rows(columns).await?;
    }
    cutter.cut().await?;
    Ok(places.map_or(RowOrder::Unknown, RowOrder::Sorted))
}
