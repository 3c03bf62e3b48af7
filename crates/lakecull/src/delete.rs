//! A delete goes by lakecull's own predicates where they suffice, and otherwise by DataFusion.

use lakecull_core::predicate::{Clock, Predicate};
use lakecull_core::{Error, ErrorKind, Result};
use lakecull_exec::ops::{Options, Report};

use crate::Table;

/// `text` is what `predicate` was parsed from, if anything.
pub(crate) async fn delete(
    table: Table,
    predicate: Result<Predicate>,
    text: Option<String>,
    options: Options,
) -> Result<Report> {
    let refusal = match predicate {
        Ok(predicate) => match table.engine.delete(&table.name, predicate.clone(), options.clone()).await {
            Err(error) if error.kind() == ErrorKind::Unsupported && !binds(&table, &predicate, &options).await => error,
            outcome => return outcome,
        },
        Err(error) => error,
    };
    match text {
        _ if refusal.kind() == ErrorKind::Unsupported && !options.runner.is_local() => {
            Err(Error::unsupported(format!(
                "{refusal}. A cluster takes no functions or subqueries; work out the keys first, and delete by those"
            )))
        }
        Some(text) if refusal.kind() == ErrorKind::Unsupported => by_datafusion(table, &text, options, refusal).await,
        _ => Err(refusal),
    }
}

/// Whether the predicate fits the table. If it does, the refusal was about the table, and DataFusion would not help.
async fn binds(table: &Table, predicate: &Predicate, options: &Options) -> bool {
    let clock = Clock { now: chrono::Utc::now(), zone: options.zone };
    let described = table.engine.describe(&table.name).await.ok();
    described.is_none_or(|described| predicate.bind(&table.name, &described.schema, clock).is_ok())
}

#[cfg(feature = "sql")]
async fn by_datafusion(table: Table, text: &str, options: Options, _: Error) -> Result<Report> {
    lakecull_datafusion::delete_where(table.engine, options, &table.name, text).await
}

#[cfg(not(feature = "sql"))]
async fn by_datafusion(_: Table, _: &str, _: Options, refusal: Error) -> Result<Report> {
    Err(Error::unsupported(format!("{refusal}. A build with the `sql` feature takes functions and subqueries")))
}
