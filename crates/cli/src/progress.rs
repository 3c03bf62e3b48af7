//! A progress bar on a terminal, for work that takes long enough to need one.

use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressDrawTarget, ProgressStyle, WeakProgressBar};
use lakecull::{Progress, Stage};
use tokio::task::JoinHandle;

const QUIET_AT_FIRST: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// The bar that is on the terminal, if any.
static SHOWN: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

/// Keeps the bar off the terminal while `work` uses it.
pub(crate) fn paused<T>(work: impl FnOnce() -> T) -> T {
    let bar = SHOWN.lock().ok().and_then(|shown| shown.as_ref()?.upgrade());
    match bar {
        Some(bar) => bar.suspend(work),
        None => work(),
    }
}

/// Holds nothing in a pipe. The bar goes when this does.
pub(crate) struct ProgressBar(Option<(indicatif::ProgressBar, JoinHandle<()>)>);

impl ProgressBar {
    /// It moves by the clock, since reading keys or scanning one large file reports nothing until it ends.
    pub(crate) fn on_terminal() -> Self {
        let is_wanted = crate::host::current().is_none_or(|host| host.shows_progress);
        Self((is_wanted && std::io::stderr().is_terminal()).then(|| {
            let bar = indicatif::ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden());
            let bar = bar.with_style(ProgressStyle::default_spinner()).with_message("reading");
            if let Ok(mut shown) = SHOWN.lock() {
                *shown = Some(bar.downgrade());
            }
            let shown = bar.clone();
            let ticker = tokio::spawn(async move {
                tokio::time::sleep(QUIET_AT_FIRST).await;
                shown.set_draw_target(ProgressDrawTarget::stderr());
                loop {
                    shown.tick();
                    tokio::time::sleep(TICK).await;
                }
            });
            (bar, ticker)
        }))
    }

    pub(crate) fn callback(&self) -> impl Fn(Progress) + Send + Sync + use<> {
        let bar = self.0.as_ref().map(|(bar, _)| bar.clone());
        move |progress| bar.iter().for_each(|bar| show(bar, progress))
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if let Some((bar, ticker)) = &self.0 {
            ticker.abort();
            bar.finish_and_clear();
        }
    }
}

fn show(bar: &indicatif::ProgressBar, progress: Progress) {
    let (stage, template) = match progress.stage {
        Stage::Writing => ("writing", "{spinner} {msg} {human_pos} rows"),
        Stage::Scanning => ("scanning", "{spinner} {msg} {wide_bar} {percent}% of {human_len} rows, {eta} left"),
        Stage::Rewriting => ("rewriting", "{spinner} {msg} {wide_bar} {percent}% of {human_len} rows, {eta} left"),
        Stage::Listing => ("listing", "{spinner} {msg}"),
        Stage::Removing => ("removing", "{spinner} {msg} {wide_bar} {percent}% of {human_len} files, {eta} left"),
        Stage::Vacuuming => ("vacuuming the catalog", "{spinner} {msg}"),
        Stage::Verifying => ("verifying", "{spinner} {msg}"),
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
