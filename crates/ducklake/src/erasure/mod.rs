//! The catalog's part in an erasure.
//!
//! `survey` reads every table id that has had a name. `commit` swaps files and deletes inlined rows, and has `records`
//! and `statistics` clear what else quotes a value; those two also search for the receipt. `vacuum` then makes the
//! database give up the bytes of what was deleted.

mod commit;
mod leftovers;
mod records;
mod statistics;
mod survey;
mod vacuum;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use lakecull_core::erasure::{Erasure, Findings, HistoryEdit, Leftovers, Remnant, Secrets, Survey, SurveyRequest};
use lakecull_core::{Error, ListedFile, Maintenance, ReleasedFile, Result, SnapshotId};
use lakecull_sql::Dialect;

pub(crate) use self::records::erasure_since;
use crate::DuckLake;
use crate::db::Transaction;
use crate::ids::{Ids, table_number};
use crate::lake::Lake;
use crate::maintenance::readers::oldest_in_view;

/// The pause between two looks at other connections.
const POLL: Duration = Duration::from_millis(50);

#[async_trait]
impl Erasure for DuckLake {
    async fn survey(&self, request: SurveyRequest<'_>) -> Result<Survey> {
        if request.history.is_some() {
            return Err(Error::invalid(
                "a DuckLake always keeps its history through an erasure; `Change::history` is for Iceberg REST catalogs",
            ));
        }
        self.0.read(|reader| Box::pin(survey::read(reader, request.table, request.filter))).await
    }

    async fn commit(&self, survey: &Survey, edit: &HistoryEdit<'_>) -> Result<Option<SnapshotId>> {
        commit::commit(&self.0, survey, edit).await
    }

    async fn await_readers(&self, limit: Duration) -> Result<bool> {
        if self.0.dialect != Dialect::Postgres {
            return Ok(true);
        }
        let (started, newest) =
            (Instant::now(), self.0.read(|reader| Box::pin(Lake::read(reader, None))).await?.newest);
        while oldest_in_view(&self.0).await?.is_some_and(|oldest| oldest < newest.id) {
            if started.elapsed() >= limit {
                return Ok(false);
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(true)
    }

    async fn leftovers(&self, survey: &Survey, listed: &[ListedFile]) -> Result<Leftovers> {
        leftovers::read(self, survey, listed).await
    }

    async fn forget(&self, _: &Survey, files: &[ReleasedFile]) -> Result<()> {
        Maintenance::forget(self, files).await
    }

    async fn scrub(&self, survey: &Survey) -> Result<Vec<Remnant>> {
        vacuum::vacuum(&self.0, survey).await
    }

    async fn audit(&self, survey: &Survey, _: &[ListedFile], secrets: &Secrets) -> Result<Findings> {
        let remaining = self.0.read(|reader| Box::pin(audit(reader, survey, secrets))).await?;
        let logs = match self.0.dialect {
            Dialect::Sqlite | Dialect::DuckDb => None,
            Dialect::Postgres => Some("PostgreSQL's write-ahead log, its archives and the server's log"),
            Dialect::MySql => Some("MySQL's binary, redo and undo logs, and the server's log"),
        };
        Ok(Findings { remaining, not_checked: logs.into_iter().map(str::to_owned).collect() })
    }
}

async fn audit(reader: &mut Transaction<'_>, survey: &Survey, secrets: &Secrets) -> Result<Vec<Remnant>> {
    let mut remaining = statistics::audit(reader, survey, secrets).await?;
    remaining.push(records::audit(reader, &table_ids(survey)?, secrets).await?);
    Ok(remaining)
}

fn table_ids(survey: &Survey) -> Result<Ids> {
    survey.tables.iter().map(|table| table_number(&table.state.id)).collect()
}
