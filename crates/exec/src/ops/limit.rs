//! The most rows that a change may touch.

use std::fmt;

use lakecull_core::{Error, ErrorKind, Operation, Result};

use super::context::ChangeContext;
use super::engine::every_row;
use super::report::Report;

/// A limit in rows. It displays as the end of a refusal.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub(super) rows: u64,
    /// The percentage and the live rows that it was worked out from.
    share: Option<(f64, u64)>,
}

impl Limit {
    /// The lower of the options' two limits. A percentage is of the rows that are live now.
    pub(super) async fn of(context: &ChangeContext) -> Result<Option<Self>> {
        let options = &context.options;
        let counted = options.max_rows.map(|rows| Self { rows, share: None });
        let Some(percent) = options.max_percent else { return Ok(counted) };
        let live = match options.cancel.unless_cancelled(live_rows(context)).await {
            // A table that has been dropped can still be erased from.
            Err(error) if error.kind() == ErrorKind::NotFound && context.operation == Operation::Erase => 0,
            live => live?,
        };
        let share = Self { rows: percent_of(percent, live), share: Some((percent, live)) };
        Ok(counted.into_iter().chain([share]).min_by_key(|limit| limit.rows))
    }

    /// Fails if the report of a plan goes past the limit.
    pub(super) fn enforce(self, report: &Report) -> Result<()> {
        let changed = report.rows_updated.saturating_add(report.rows_deleted);
        let (verb, rows) = match report.operation {
            Operation::Update if changed > self.rows => ("update", changed),
            Operation::Merge if changed > self.rows => ("update or delete", changed),
            Operation::Append | Operation::Undo if report.rows_inserted > self.rows => ("add", report.rows_inserted),
            _ if report.rows_deleted > self.rows => ("delete", report.rows_deleted),
            _ => return Ok(()),
        };
        let message = format!(
            "this would {verb} {rows} rows of {}, more than {self}; nothing was committed. If that is intended, raise {}",
            report.table,
            self.option()
        );
        Err(Error::new(ErrorKind::Guard, message))
    }

    /// The option that set it.
    pub(super) fn option(self) -> &'static str {
        if self.share.is_some() { "`Change::row_limit`" } else { "`Change::max_rows`" }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the limit of {}", self.rows)?;
        self.share.map_or(Ok(()), |(percent, live)| write!(f, " ({percent}% of its {live} live rows)"))
    }
}

async fn live_rows(context: &ChangeContext) -> Result<u64> {
    let table = context.engine.load(&context.table, None, &every_row).await?;
    match table.row_count {
        Some(rows) => Ok(rows),
        None => context.engine.reader(&table).count().await,
    }
}

/// Rounded down. It is worked out in integers, because `0.29 * 10000.0` falls short of 2900.
fn percent_of(percent: f64, rows: u64) -> u64 {
    const PARTS: u32 = 1_000_000_000;
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is not negative, and saturates")]
    let parts = (percent * f64::from(PARTS)).round() as u64;
    u64::try_from(u128::from(rows) * u128::from(parts) / (100 * u128::from(PARTS))).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_rounded_down_exactly() {
        let cases = [(0.29, 10_000), (10.0, 19), (0.0, 5), (100.0, u64::MAX), (250.0, 10), (1e30, u64::MAX)];
        assert_eq!(cases.map(|(percent, rows)| percent_of(percent, rows)), [29, 1, 0, u64::MAX, 25, u64::MAX]);
    }
}
