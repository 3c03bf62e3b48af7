use std::sync::{Arc, Mutex, PoisonError};

/// A stream of files, or of objects with ever new names, must not grow the report without bound.
const MOST_NOTES: usize = 20;

/// What was left out of an input or assumed about it, for the operation's report. Clones share the notes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    pub(super) fn add(&self, note: String) {
        let mut notes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if notes.len() < MOST_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// The notes so far, each a sentence.
    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
