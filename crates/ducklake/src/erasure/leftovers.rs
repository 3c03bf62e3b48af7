//! Which of the lake's scheduled files are an erased table's.

use lakecull_core::erasure::{Leftovers, Survey};
use lakecull_core::{CleanupScope, ListedFile, Maintenance, Result, TableFolder};

use super::{records, table_ids};
use crate::DuckLake;

pub(super) async fn read(lake: &DuckLake, survey: &Survey, listed: &[ListedFile]) -> Result<Leftovers> {
    // A dropped table cannot be asked for by name, so this narrows the whole lake's scope.
    let folder = |location: &String| TableFolder { table: survey.name.clone(), location: location.clone() };
    let scope =
        CleanupScope { folders: survey.folders.iter().map(folder).collect(), ..lake.cleanup_scope(None).await? };
    let ledger = lake.ledger(&scope, listed).await?;
    let tables = &table_ids(survey)?;
    let originals = lake.0.read(|reader| Box::pin(records::scheduled_originals(reader, tables))).await?;

    let (mut own, mut foreign) = (Vec::new(), Vec::new());
    for file in ledger.released {
        let is_lakes = file.location.rsplit(['/', '\\']).next().is_some_and(|name| name.starts_with(scope.file_prefix));
        let is_inside = survey.folders.iter().any(|folder| file.location.starts_with(folder));
        if (is_lakes && is_inside) || file.key.parse().is_ok_and(|id| originals.contains(id)) {
            own.push(file);
        } else if !is_lakes {
            // The schedule does not say whose file it was.
            foreign.push(file);
        }
    }
    Ok(Leftovers {
        needed: ledger.needed,
        stages: vec![own],
        foreign,
        lent: Vec::new(),
        doubts: ledger.doubts,
        file_prefix: scope.file_prefix,
        orphan_grace: scope.default_grace,
    })
}
