//! Makes sure that new files go where the table's readers will look for them.

use lakecull_core::{Error, Landmark, Result, TableState};

use super::engine::Engine;

/// Called once for each change, before it writes anything. Fails if one of the table's landmarks is missing.
pub(super) async fn confirm_location(engine: &Engine, table: &TableState) -> Result<()> {
    if first_missing(engine, table).await?.is_none() {
        return Ok(());
    }
    // Maintenance may have replaced and removed the file since the load, so only a fresh load decides.
    match first_missing(engine, &*engine.describe(&table.name).await?).await? {
        Some(landmark) => Err(Error::invalid(landmark.if_missing.clone())),
        None => Ok(()),
    }
}

async fn first_missing<'t>(engine: &Engine, table: &'t TableState) -> Result<Option<&'t Landmark>> {
    for landmark in &table.layout.landmarks {
        let exists = match (landmark.only_on_disk, engine.storage.is_local(&landmark.location)) {
            (true, false) => continue,
            // Looking at a local folder is no request, so it stays out of the change's counts.
            (true, true) => engine.storage.metered().exists(&landmark.location).await?,
            (false, _) => engine.storage.exists(&landmark.location).await?,
        };
        if !exists {
            return Ok(Some(landmark));
        }
    }
    Ok(None)
}
