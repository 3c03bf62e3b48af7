//! A progress bar on a terminal, for work that takes long enough to need one.

use std::io::IsTerminal;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use indicatif::ProgressStyle;
use lakecull::{Progress, Stage};

const QUIET_AT_FIRST: Duration = Duration::from_millis(500);

/// Holds nothing in a pipe, and an empty cell until the bar is first shown.
pub(crate) struct ProgressBar(Option<Arc<OnceLock<indicatif::ProgressBar>>>);

impl ProgressBar {
    pub(crate) fn on_terminal() -> Self {
        Self(std::io::stderr().is_terminal().then(Arc::default))
    }

    pub(crate) fn callback(&self) -> impl Fn(Progress) + Send + Sync + use<> {
        let (cell, started) = (self.0.clone(), Instant::now());
        move |progress| {
            if let Some(cell) = cell.as_ref().filter(|_| started.elapsed() >= QUIET_AT_FIRST) {
                show(cell.get_or_init(indicatif::ProgressBar::no_length), progress);
            }
        }
    }

    pub(crate) fn clear(&self) {
        if let Some(bar) = self.0.as_ref().and_then(|cell| cell.get()) {
            bar.finish_and_clear();
        }
    }
}

fn show(bar: &indicatif::ProgressBar, progress: Progress) {
    let (stage, template) = match progress.stage {
        Stage::Writing => ("writing", "{spinner} {msg} {human_pos} rows"),
        Stage::Scanning => ("scanning", "{msg} {wide_bar} {percent}% of {human_len} rows, {eta} left"),
        _ => ("committing", "{spinner} {msg}"),
    };
    if bar.message() != stage {
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.set_message(stage);
        bar.reset_eta();
    }
    if let Some(total) = progress.rows_total {
        bar.set_length(total);
    }
    bar.set_position(progress.rows_done);
}
