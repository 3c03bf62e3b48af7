use chrono::{DateTime, Utc};
use lakecull_core::erasure::{Findings, Remnant};

use super::Run;
use crate::ops::report::Report;

/// Places that no catalog lets an erasure search.
const NEVER_CHECKED: [&str; 5] = [
    "backups, replicas and snapshots of the storage and of the catalog",
    "disk blocks that removed files occupied, and the caches of other programs",
    "earlier versions that neither match nor have the row's id: before an overwrite, or on Iceberg 1 and 2",
    "other tables, views, column defaults and exports",
    "the key list, the files that the rows were loaded from, and shell history",
];

/// What an erasure did, and what a second search found afterwards. It holds no value of an erased row, and no path.
///
/// After a dry run, [`remaining`](Self::remaining) lists where the rows are now.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The table, the snapshot, the keys, and in `rows_deleted` the erased rows that were live.
    pub report: Report,
    /// When the search ended.
    pub time: DateTime<Utc>,
    /// Who asked, less any key.
    pub author: Option<String>,
    /// Why, less any key.
    pub message: Option<String>,
    /// The columns that chose the rows.
    pub columns: Vec<String>,
    /// The stored copies that went: live rows, deleted rows and earlier versions.
    pub rows_erased: u64,
    /// The data files that held one. Each gave way to a copy without them, unless no row was left.
    pub files_replaced: u64,
    /// The files of any kind that were removed from storage.
    pub files_removed: u64,
    /// What is, or may be, still stored.
    pub remaining: Vec<Remnant>,
    /// For people: the places that cannot be searched from here.
    pub not_checked: Vec<String>,
    /// Whether nothing was changed.
    pub dry_run: bool,
}

impl Receipt {
    /// Whether the rows are gone from every place that was searched.
    pub fn is_complete(&self) -> bool {
        !self.dry_run && self.remaining.is_empty()
    }

    pub(super) fn add_findings(&mut self, findings: Findings) {
        self.remaining.extend(findings.remaining);
        self.not_checked.extend(findings.not_checked);
    }

    /// Dates the receipt, and takes the secrets out of every text that came from outside.
    pub(super) fn sealed(mut self, run: Run<'_>) -> Self {
        let usage = run.context.engine.storage.usage();
        (self.report.bytes_read, self.report.bytes_written) = (usage.bytes_read, usage.bytes_written);
        self.report.warnings.iter_mut().for_each(|warning| *warning = run.target.without_secrets(warning));
        self.remaining.retain(|remnant| remnant.count > 0);
        self.remaining.sort_by_key(|remnant| remnant.place);
        self.not_checked.extend(NEVER_CHECKED.map(str::to_owned));
        Self { time: Utc::now(), ..self }
    }
}
