//! The versions of the DuckLake format, and what differs between them.
//!
//! Format 1.1 also appends columns to five catalog tables. Those need no code here: every insert names its columns,
//! and NULL is valid in each of the new ones.

use lakecull_core::{Error, Result};

/// What a new lake gets. DuckDB 1.5 and 2.0 both open it.
pub(crate) const VERSION_OF_NEW_LAKES: &str = "1.0";

/// A supported layout of the catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// Also 0.4, which differs only in its number.
    V1_0,
    V1_1,
}

impl Format {
    /// The format that a lake's `version` setting names.
    pub(crate) fn of(version: &str) -> Result<Self> {
        let remedy = match version {
            "0.4" | "1.0" => return Ok(Self::V1_0),
            "1.1" => return Ok(Self::V1_1),
            _ if version.starts_with("0.") => {
                "migrate it by attaching it in DuckDB with (AUTOMATIC_MIGRATION true); in DuckDB 2.0, add \
                 DUCKLAKE_VERSION '1.0' if DuckDB 1.5 must still open it"
            }
            _ if version.contains("-dev") => {
                "a development build of DuckDB made it, and the tables of such versions vary"
            }
            _ => "it needs a newer lakecull",
        };
        Err(Error::unsupported(format!(
            "the lake has DuckLake format version {version}, and only 0.4, 1.0 and 1.1 are supported; {remedy}"
        )))
    }

    pub(crate) fn inlined_columns(self) -> InlinedColumns {
        let [row_id, begin_snapshot, end_snapshot] = match self {
            Self::V1_0 => ["row_id", "begin_snapshot", "end_snapshot"],
            Self::V1_1 => ["_ducklake_row_id", "_ducklake_begin_snapshot", "_ducklake_end_snapshot"],
        };
        InlinedColumns { row_id, begin_snapshot, end_snapshot }
    }

    /// Whether the format keeps this name of a top-level column for itself.
    pub(crate) fn reserves(self, column: &str) -> bool {
        self == Self::V1_1 && column.to_ascii_lowercase().starts_with("_ducklake_")
    }
}

/// The names of the three system columns that start each table of inlined rows.
///
/// On a 1.1 lake the 1.0 names may belong to the user's own columns, so a query with the wrong ones can succeed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InlinedColumns {
    pub(crate) row_id: &'static str,
    pub(crate) begin_snapshot: &'static str,
    pub(crate) end_snapshot: &'static str,
}

impl InlinedColumns {
    /// The condition for inlined rows that are live at a snapshot, or at the newest.
    pub(crate) fn live_at(self, snapshot: Option<i64>) -> String {
        live_between(self.begin_snapshot, self.end_snapshot, snapshot)
    }
}

/// The condition for rows whose lifetime, in these two columns, includes a snapshot or the newest.
pub(crate) fn live_between(begin: &str, end: &str, snapshot: Option<i64>) -> String {
    match snapshot {
        None => format!("{end} IS NULL"),
        Some(id) => format!("{begin} <= {id} AND ({end} IS NULL OR {end} > {id})"),
    }
}
