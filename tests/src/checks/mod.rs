//! The checks. Each takes a rig with an empty lake, and is listed in `catalogue`.
//!
//! Unless a check says otherwise, a row's score is its id, and its day is the id's hundreds.

pub(crate) mod bad_input;
pub(crate) mod compact;
pub(crate) mod copy_on_write;
pub(crate) mod dedupe;
pub(crate) mod delete;
pub(crate) mod ducklake;
pub(crate) mod erasure;
pub(crate) mod exhaustive;
pub(crate) mod expressions;
pub(crate) mod faults;
pub(crate) mod guards;
pub(crate) mod iceberg_only;
pub(crate) mod keys;
pub(crate) mod merge;
pub(crate) mod model;
pub(crate) mod overwrite;
pub(crate) mod races;
pub(crate) mod reclaim;
pub(crate) mod scale;
pub(crate) mod teeth;
pub(crate) mod undo;
pub(crate) mod update;

pub(crate) use ducklake::{beside_duckdb, claim, dating, inlining, metadata, undo as undo_beside_duckdb};
use lakecull::{Conflict, ConflictReason, Error, ErrorKind, Predicate, Replace, Report, Result};

/// How [`conflict`] begins its complaint about a change that should have lost and did not.
pub(crate) const WENT_THROUGH: &str = "committed over another writer's change";

/// The conflict that the outcome must be.
#[track_caller]
fn conflict<T>(outcome: Result<T>, reason: ConflictReason) -> Conflict {
    let error = outcome.err().unwrap_or_else(|| panic!("{WENT_THROUGH}, although it should have met {reason:?}"));
    assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
    assert_eq!(error.conflict().map(Conflict::reason), Some(reason), "{error}");
    error.conflict().unwrap().clone()
}

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, mentions: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    for words in mentions {
        assert!(error.to_string().contains(words), "'{words}' is missing from: {error}");
    }
}

/// What a change did to files.
#[derive(Debug, Default, PartialEq, Eq)]
struct Files {
    skipped: u64,
    scanned: u64,
    dropped: u64,
    delete_files: u64,
}

impl Files {
    const NONE: Self = Self { skipped: 0, scanned: 0, dropped: 0, delete_files: 0 };

    fn of(report: &Report) -> Self {
        Self {
            skipped: report.files_skipped,
            scanned: report.files_scanned,
            dropped: report.files_dropped,
            delete_files: report.delete_files_written,
        }
    }
}

fn matching(condition: &str) -> Replace {
    Replace::Where(Predicate::parse(condition).unwrap())
}

/// The ids below `end`, less some.
fn all_but(end: i64, gone: &[i64]) -> impl Iterator<Item = i64> + Send {
    (0..end).filter(move |id| !gone.contains(id))
}
