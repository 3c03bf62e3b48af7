use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A stream of files, or of objects with ever new names, must not grow the report without bound.
const MOST_NOTES: usize = 20;

/// What was left out of an input or assumed about it, for the operation's report. Clones share the notes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes {
    notes: Arc<Mutex<Vec<Note>>>,
    used_zone: Arc<AtomicBool>,
}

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

    pub(super) fn note_zone(&self) {
        // Most calls only read, so the cores do not fight over the flag.
        if !self.used_zone() {
            self.used_zone.store(true, Ordering::Relaxed);
        }
    }

    /// Whether a value would have been another in another time zone.
    pub(crate) fn used_zone(&self) -> bool {
        self.used_zone.load(Ordering::Relaxed)
    }

    /// The notes so far, each a sentence.
    pub(crate) fn take(&self) -> Vec<String> {
        self.notes().drain(..).map(|note| note.text).collect()
    }

    fn notes(&self) -> MutexGuard<'_, Vec<Note>> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
