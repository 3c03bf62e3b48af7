//! The program that runs a command in its own process, as the Python package does. It stands in for the terminal.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lakecull::{Cancel, Input, LakeBuilder, Rows};

use crate::embed::Event;

thread_local! {
    /// Each call has threads of its own, so calls can run side by side.
    static CURRENT: RefCell<Option<Arc<Host>>> = const { RefCell::new(None) };
}

/// The host of this thread's command; none in the `lakecull` program.
pub(crate) fn current() -> Option<Arc<Host>> {
    CURRENT.with_borrow(Clone::clone)
}

pub(crate) struct Host {
    pub(crate) events: Sender<Event>,
    pub(crate) cancel: Cancel,
    /// Whether the command has undertaken to answer `cancel` itself.
    pub(crate) is_listening: AtomicBool,
    pub(crate) shows_progress: bool,
    pub(crate) storage_options: Vec<(String, Vec<(String, String)>)>,
    pub(crate) streams: Mutex<Streams>,
}

/// What takes the place of standard input and output.
#[derive(Default)]
pub(crate) struct Streams {
    pub(crate) input: Option<Input>,
    pub(crate) output: Vec<u8>,
    pub(crate) rows: Option<Rows>,
}

impl Host {
    pub(crate) fn adopt_this_thread(self: &Arc<Self>) {
        CURRENT.set(Some(Arc::clone(self)));
    }

    pub(crate) fn streams(&self) -> MutexGuard<'_, Streams> {
        self.streams.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn warn(&self, message: &str) {
        // It fails only if the caller has stopped waiting.
        let _ = self.events.send(Event::Warning(message.to_owned()));
    }

    pub(crate) fn listen(&self) -> Cancel {
        self.is_listening.store(true, Ordering::Relaxed);
        self.cancel.clone()
    }
}

/// Adds the host's storage options, for which there is no flag.
pub(crate) fn configured(builder: LakeBuilder) -> LakeBuilder {
    let Some(host) = current() else { return builder };
    host.storage_options
        .iter()
        .fold(builder, |builder, (prefix, options)| builder.storage_options(prefix, options.clone()))
}
