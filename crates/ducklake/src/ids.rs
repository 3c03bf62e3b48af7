//! Sets of ids, as SQL conditions and as compact text.
//!
//! The catalog has no index but its primary keys, and its tables may never have been analysed, so a join can be
//! planned as a quadratic loop. Queries name the ids that they want instead, and rows are joined in the client.

use std::fmt::Write;

use lakecull_core::{DataFileId, Error, Result, TableId};

const IDS_PER_STATEMENT: usize = 5_000;
/// At 10 bytes an id, half of the smallest default packet limit.
const IDS_PER_SCAN: usize = 200_000;
const MAX_LISTED: usize = 50_000;
const MAX_RANGES: usize = 8;

/// Sorted ids without repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ids(Vec<i64>);

impl FromIterator<i64> for Ids {
    fn from_iter<I: IntoIterator<Item = i64>>(ids: I) -> Self {
        let mut ids: Vec<i64> = ids.into_iter().collect();
        ids.sort_unstable();
        ids.dedup();
        Self(ids)
    }
}

impl Ids {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, id: i64) -> bool {
        self.0.binary_search(&id).is_ok()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = i64> {
        self.0.iter().copied()
    }

    pub(crate) fn without(mut self, others: &Self) -> Self {
        let mut others = others.iter().peekable();
        self.0.retain(|id| {
            while others.next_if(|other| other < id).is_some() {}
            others.peek() != Some(id)
        });
        self
    }

    /// One condition that holds for all of these ids, and for not too many others. For reading only.
    pub(crate) fn covering(&self, column: &str) -> String {
        let gap_before = |index: usize| self.0[index].abs_diff(self.0[index - 1]);
        let mut cuts: Vec<usize> = (1..self.0.len()).filter(|index| gap_before(*index) > 1).collect();
        cuts.sort_unstable_by_key(|index| std::cmp::Reverse(gap_before(*index)));
        let others =
            cuts.iter().skip(MAX_RANGES - 1).fold(0_u64, |sum, index| sum.saturating_add(gap_before(*index) - 1));
        if self.is_empty() || (self.0.len() <= MAX_LISTED && others > 2 * self.0.len() as u64) {
            return listed(column, &self.0);
        }
        cuts.truncate(MAX_RANGES - 1);
        cuts.extend([0, self.0.len()]);
        cuts.sort_unstable();
        let range = |cut: &[usize]| format!("{column} BETWEEN {} AND {}", self.0[cut[0]], self.0[cut[1] - 1]);
        format!("({})", cuts.windows(2).map(range).collect::<Vec<_>>().join(" OR "))
    }

    /// Conditions that hold for exactly these ids between them, each with the number of its ids.
    pub(crate) fn exactly(&self, column: &str) -> impl Iterator<Item = (String, u64)> {
        self.in_chunks(column, IDS_PER_STATEMENT)
    }

    /// Like [`exactly`](Self::exactly), for a column without an index, where each condition costs a scan of its table.
    pub(crate) fn in_few_scans(&self, column: &str) -> impl Iterator<Item = String> {
        self.in_chunks(column, IDS_PER_SCAN).map(|(condition, _)| condition)
    }

    fn in_chunks(&self, column: &str, size: usize) -> impl Iterator<Item = (String, u64)> {
        self.0.chunks(size).map(move |ids| {
            let condition = match ids {
                [first, .., last] if last.abs_diff(*first) == ids.len() as u64 - 1 => {
                    format!("{column} BETWEEN {first} AND {last}")
                }
                _ => listed(column, ids),
            };
            (condition, ids.len() as u64)
        })
    }

    /// Text such as `1..5,9`.
    pub(crate) fn to_text(&self) -> String {
        let mut text = String::new();
        for run in self.0.chunk_by(|left, right| right.abs_diff(*left) == 1) {
            let separator = if text.is_empty() { "" } else { "," };
            let _ = match run {
                [first, .., last] => write!(text, "{separator}{first}..{last}"),
                _ => write!(text, "{separator}{}", run[0]),
            };
        }
        text
    }

    /// The inverse of [`to_text`](Self::to_text); none if the text is malformed or names more than `limit` ids.
    pub(crate) fn from_text(text: &str, limit: u64) -> Option<Self> {
        let mut ids = Vec::new();
        for run in text.split(',').filter(|run| !run.is_empty()) {
            let (first, last) = run.split_once("..").unwrap_or((run, run));
            let (first, last): (i64, i64) = (first.parse().ok()?, last.parse().ok()?);
            if last < first || last.abs_diff(first).saturating_add(ids.len() as u64) >= limit {
                return None;
            }
            ids.extend(first..=last);
        }
        Some(ids.into_iter().collect())
    }
}

fn listed(column: &str, ids: &[i64]) -> String {
    if ids.is_empty() {
        return "1 = 0".to_owned();
    }
    format!("{column} IN ({})", ids.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
}

pub(crate) fn file_number(id: &DataFileId) -> Result<i64> {
    match id {
        DataFileId::Number(number) => Ok(*number),
        DataFileId::Name(_) => Err(not_ours()),
    }
}

pub(crate) fn table_number(id: &TableId) -> Result<i64> {
    match id {
        TableId::Number(number) => Ok(*number),
        TableId::Name(_) => Err(not_ours()),
    }
}

pub(crate) fn not_ours() -> Error {
    Error::invalid("the table was not loaded from a DuckLake catalog")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_keeps_runs_short_and_reads_back() {
        let ids: Ids = [9, 1, 2, 3, 3, -5, -4].into_iter().collect();
        assert_eq!(ids.to_text(), "-5..-4,1..3,9");
        assert_eq!(Ids::from_text(&ids.to_text(), 6), Some(ids));
        assert_eq!(Ids::from_text("0..9223372036854775807", 1_000), None);
        assert_eq!(Ids::from_text("3..1", 1_000), None);
    }

    #[test]
    fn dense_ids_are_read_by_range_and_sparse_ones_by_list() {
        let dense: Ids = (0..100).chain(5_000..5_100).collect();
        assert_eq!(dense.covering("id"), "(id BETWEEN 0 AND 99 OR id BETWEEN 5000 AND 5099)");
        let sparse: Ids = (0..10).map(|id| id * 100).collect();
        assert_eq!(sparse.covering("id"), "id IN (0,100,200,300,400,500,600,700,800,900)");
        assert_eq!(Ids::default().covering("id"), "1 = 0");
    }

    #[test]
    fn a_write_never_covers_an_id_that_was_not_given() {
        let ids: Ids = (0..5_000).chain([5_001, 5_003]).collect();
        let conditions: Vec<_> = ids.exactly("id").collect();
        assert_eq!(conditions, [("id BETWEEN 0 AND 4999".to_owned(), 5_000), ("id IN (5001,5003)".to_owned(), 2)]);
    }
}
