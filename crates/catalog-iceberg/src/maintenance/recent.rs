//! The files of snapshots that have only just expired, which a running query may still be reading.
//!
//! A table keeps no note of when it let a file go, but its earlier metadata files show when each snapshot went.

use std::collections::HashSet;
use std::sync::Arc;

use lakecull_core::{ErrorKind, Result};
use lakecull_storage::Storage;

use crate::blocking;
use crate::metadata::Metadata;
use crate::reach::{self, IfGone};

/// What the snapshots that have expired after this time lead to, as far as the metadata log reaches back.
pub(super) async fn files(storage: &Storage, table: &Arc<Metadata>, since_ms: i64) -> Result<Vec<String>> {
    let mut seen: HashSet<i64> = table.snapshots().map(|snapshot| snapshot.id).collect();
    let (mut expired, mut replaced_ms) = (Vec::new(), table.last_updated_ms);
    for logged in table.log.iter().rev() {
        if std::mem::replace(&mut replaced_ms, logged.timestamp_ms) <= since_ms {
            break;
        }
        let location = logged.location.clone();
        let earlier = match storage.read(&location).await {
            Ok(bytes) => blocking(move || Metadata::decode(&location, bytes)).await,
            Err(error) => Err(error),
        };
        match earlier {
            Ok(earlier) => expired.extend(earlier.into_snapshots().filter(|snapshot| seen.insert(snapshot.id))),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(reach::walk(storage, table, expired.iter().collect(), IfGone::PassOver).await?.into_locations().collect())
}
