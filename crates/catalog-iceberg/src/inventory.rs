//! Every file that a table's metadata accounts for.

use std::sync::Arc;

use lakecull_core::{Error, Inventory, Result};
use lakecull_storage::Storage;

use crate::metadata::Metadata;
use crate::reach;

/// The files of every snapshot on any branch, and the metadata files.
pub(crate) async fn take(storage: &Storage, table: Arc<Metadata>) -> Result<Inventory> {
    if table.folders().len() > 1 {
        return Err(Error::unsupported(
            "the table's properties put its files outside its own location, where other tables may keep theirs, so \
             lakecull cannot tell which files are unreferenced",
        ));
    }
    Ok(Inventory { known: reach::all_files(storage, &table).await?.into_iter().collect() })
}
