//! Expiry, and the catalog's part in a cleanup.

mod doubts;
mod expire;
mod folders;
mod ledger;
mod neighbours;
pub(crate) mod readers;
mod sweep;

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use lakecull_core::{
    CleanupScope, Error, ExpireRequest, Expired, Ledger, ListedFile, Maintenance, ReleasedFile, Result, TableName,
    Type, Value, Zone,
};

pub(crate) use self::ledger::inventory;
use crate::DuckLake;
use crate::settings::Settings;

/// How DuckDB and lakecull begin the name of every file that they write.
const FILE_PREFIX: &str = "ducklake-";

#[async_trait]
impl Maintenance for DuckLake {
    async fn expire(&self, request: &ExpireRequest) -> Result<Expired> {
        expire::expire(&self.0, request).await
    }

    async fn cleanup_scope(&self, table: Option<&TableName>) -> Result<CleanupScope> {
        self.0.read(|reader| Box::pin(ledger::scope(reader, table))).await
    }

    async fn ledger(&self, scope: &CleanupScope, listed: &[ListedFile]) -> Result<Ledger> {
        ledger::read(&self.0, scope, listed).await
    }

    /// The schedule dates every release.
    async fn needed_since(&self, _scope: &CleanupScope, _time: DateTime<Utc>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn forget(&self, files: &[ReleasedFile]) -> Result<()> {
        ledger::forget(&self.0, files).await
    }
}

/// A setting that holds an interval, such as `7 days`. A month counts as 31 days, so that nothing goes early.
fn age_setting(settings: &Settings, key: &str) -> Result<Option<Duration>> {
    let Some(text) = settings.of_lake(key).filter(|text| !text.trim().is_empty()) else { return Ok(None) };
    let micros = match Value::parse(text, &Type::Interval, Zone::UTC) {
        Ok(Value::Interval { months, days, micros }) => {
            u64::try_from((i128::from(months) * 31 + i128::from(days)) * 86_400_000_000 + i128::from(micros)).ok()
        }
        _ => None,
    };
    let age = micros.ok_or_else(|| Error::invalid(format!("the lake's option {key} is '{text}', which is no age")))?;
    Ok(Some(Duration::from_micros(age)))
}
