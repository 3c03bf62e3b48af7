//! SQL on a lake through DataFusion: SELECT, INSERT, TRUNCATE, and DELETE as an execution plan.
//!
//! A DELETE is taken before DataFusion optimises it. By the time that `TableProvider::delete_from` is called,
//! `WHERE false`, a subquery and a LIMIT have all turned into no filter at all, which means every row.

mod apply;
mod calendar;
mod catalog;
mod change;
mod checked;
mod condition;
mod delete;
mod error;
mod fold;
mod functions;
mod history;
mod intercept;
mod planner;
mod positions;
mod provider;
mod scan;
mod scope;
mod statement;
mod update;
mod vet;

pub use catalog::LakeCatalog;
pub use datafusion;
pub use planner::install;
pub use statement::{Outcome, run};
