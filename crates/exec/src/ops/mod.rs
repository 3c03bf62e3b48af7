//! What can be done to a table.
//!
//! Every change goes through the one loop in `commit`, which asks a `Planner` for each attempt's plan. To add an
//! operation, write a planner; `delete` is the shortest. Planners are built from two parts: `removal` takes rows out of
//! data files, and `insertion` writes new rows.

mod append;
mod attempt;
mod cancel;
mod check;
mod commit;
mod compact;
mod context;
mod dedupe;
mod delete;
mod engine;
mod erase;
mod insertion;
mod key_list;
mod keyed;
mod keys;
mod limit;
mod location;
mod lookup;
mod measure;
mod merge;
mod options;
mod overwrite;
mod plan;
mod progress;
pub(crate) mod reclaim;
mod record;
mod removal;
mod repair;
mod replay;
mod report;
mod reservation;
mod sample;
mod statement;
mod stored;
mod subqueries;
mod swap;
mod undo;
mod update;
mod work;

pub use cancel::Cancel;
pub use check::{Finding, FindingKind};
pub use compact::Compaction;
pub use dedupe::Duplicates;
pub use delete::KeyList;
pub use engine::Engine;
pub use erase::{Confirmation, EraseOptions, Imported, Receipt};
pub use key_list::{Spelling, UnmatchedFile};
pub use measure::TableSize;
pub use options::Options;
pub use overwrite::Replace;
pub use progress::{Progress, ProgressCallback, Stage};
pub use reclaim::{CleanupReport, ExpireReport, Orphans, RemovedFile};
pub use removal::FoundRows;
pub use repair::Repair;
pub use report::{KeyCounts, MergeCounts, Report};
pub use sample::Sample;
pub use statement::{Statement, StatementPlanner, StatementRows};
pub use work::{Job, OnRows, Runner, Task, TaskOutput, TaskResults};
