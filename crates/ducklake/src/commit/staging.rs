use lakecull_core::{Expectations, Result};

use super::batch::Batch;
use crate::db::advance;
use crate::settings::Settings;

/// What the steps that write one change into the catalog share.
pub(super) struct Staging<'s, 't, 'a> {
    pub(super) batch: Batch<'t, 'a>,
    pub(super) expects: &'s Expectations,
    pub(super) settings: &'s Settings,
    pub(super) table: i64,
    pub(super) snapshot: i64,
    pub(super) next_file_id: i64,
}

impl Staging<'_, '_, '_> {
    /// Data files and delete files draw on one counter.
    pub(super) fn new_file_id(&mut self) -> Result<i64> {
        let id = self.next_file_id;
        self.next_file_id = advance(id, 1)?;
        Ok(id)
    }
}
