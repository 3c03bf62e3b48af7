//! The files that an erased table has let go of: scheduled, kept on request, or imported by another table.

use std::collections::HashSet;

use lakecull_core::erasure::{Leftovers, Survey};
use lakecull_core::{CleanupScope, ListedFile, Maintenance, ReleasedFile, Result, TableFolder};

use super::{records, table_ids};
use crate::DuckLake;
use crate::db::Transaction;
use crate::ids::Ids;
use crate::paths::file_name;

pub(super) async fn read(lake: &DuckLake, survey: &Survey, listed: &[ListedFile]) -> Result<Leftovers> {
    // A dropped table cannot be asked for by name, so this narrows the whole lake's scope.
    let folder = |location: &String| TableFolder { table: survey.name.clone(), location: location.clone() };
    let scope =
        CleanupScope { folders: survey.folders.iter().map(folder).collect(), ..lake.cleanup_scope(None).await? };
    let ledger = lake.ledger(&scope, listed).await?;
    let tables = &table_ids(survey)?;
    let erasures = lake.0.read(|reader| Box::pin(records::of_erasures(reader, tables))).await?;
    let originals: Ids = erasures.iter().flat_map(|record| record.originals().iter().collect::<Vec<_>>()).collect();
    let imported = lake.0.read(|reader| Box::pin(imported_by_others(reader, tables))).await?;
    let lent = listed.iter().filter(|file| imported.contains(file_name(&file.location))).cloned().collect();

    let kept = erasures.into_iter().flat_map(|record| record.kept);
    let mut foreign: Vec<_> = kept.map(|location| ReleasedFile { location, since: None, key: String::new() }).collect();
    let mut own = Vec::new();
    for file in ledger.released {
        let is_lakes = file_name(&file.location).starts_with(scope.file_prefix);
        let is_inside = survey.folders.iter().any(|folder| file.location.starts_with(folder));
        if (is_lakes && is_inside) || file.key.parse().is_ok_and(|id| originals.contains(id)) {
            own.push(file);
        } else if !is_lakes {
            // The schedule does not say whose file it was.
            foreign.push(file);
        }
    }
    Ok(Leftovers {
        needed: ledger.needed.into_iter().chain(lake.0.pool.sqlite_files()).collect(),
        stages: vec![own],
        foreign,
        lent,
        doubts: ledger.doubts,
        file_prefix: scope.file_prefix,
        orphan_grace: scope.default_grace,
    })
}

/// The names of the files that the lake's other tables have imported.
async fn imported_by_others(reader: &mut Transaction<'_>, tables: &Ids) -> Result<HashSet<String>> {
    let files = reader.db.table("data_file");
    let (results, slot) =
        reader.ask(format!("SELECT path, table_id FROM {files} WHERE mapping_id IS NOT NULL")).await?;
    let mut names = HashSet::new();
    for row in results[slot].iter() {
        if !tables.contains(row.integer(1)?) {
            names.insert(file_name(row.text(0)?).to_owned());
        }
    }
    Ok(names)
}
