//! What earlier attempts of a change have worked out for each file.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lakecull_core::DataFileId;

use super::outcome::PlannedFile;

/// Clones share the files, since the commit loop may write a plan's delete files again after its planner has finished.
#[derive(Clone, Default)]
pub(super) struct Memory(Arc<Mutex<HashMap<DataFileId, Arc<PlannedFile>>>>);

impl Memory {
    pub(super) fn get(&self, file: &DataFileId) -> Option<Arc<PlannedFile>> {
        self.files().get(file).cloned()
    }

    pub(super) fn insert(&self, planned: &Arc<PlannedFile>) {
        self.files().insert(planned.file.id.clone(), Arc::clone(planned));
    }

    pub(super) fn clear(&self) {
        self.files().clear();
    }

    fn files(&self) -> MutexGuard<'_, HashMap<DataFileId, Arc<PlannedFile>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
