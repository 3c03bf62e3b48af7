use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A stream of files, or of objects with ever new names, must not grow the report without bound.
const MOST_NOTES: usize = 20;

/// What was left out of an input or assumed about it, for the operation's report. Clones share the notes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes(Arc<Mutex<Vec<Note>>>);

#[derive(Debug)]
struct Note {
    topic: String,
    text: String,
}

impl Notes {
    pub(super) fn add(&self, text: String) {
        self.add_once(&text, || text.clone());
    }

    /// Adds a note unless there is one on this topic.
    pub(super) fn add_once(&self, topic: &str, text: impl FnOnce() -> String) {
        let mut notes = self.notes();
        if notes.len() < MOST_NOTES && notes.iter().all(|note| note.topic != topic) {
            notes.push(Note { topic: topic.to_owned(), text: text() });
        }
    }

    /// The notes so far, each a sentence.
    pub(crate) fn take(&self) -> Vec<String> {
        self.notes().drain(..).map(|note| note.text).collect()
    }

    fn notes(&self) -> MutexGuard<'_, Vec<Note>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
