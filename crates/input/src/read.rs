//! Hands each part of an input to the reader of its format.

use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashMap;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, ErrorKind, Result};
use tokio::sync::mpsc;

use crate::files::Files;
use crate::listing::Listing;
use crate::part::Part;
use crate::source::{Opened, Source, off_runtime};
use crate::target::Target;
use crate::task::{ConvertTask, Sink};
use crate::text::Grid;
use crate::{ipc, json, parquet, text, typed, workbook};

/// What messages call an input of Arrow batches.
pub(crate) const BATCHES_NAME: &str = "the input";

/// The tasks of these files, in order.
pub(crate) fn files(files: Files, target: Arc<Target>) -> BoxStream<'static, Result<ConvertTask>> {
    let started = stream::once(async move {
        let listing = files.listing().await;
        let (sender, mut tasks) = mpsc::channel(2);
        let read = off_runtime(move || {
            let unwanted = |_| Error::new(ErrorKind::Cancelled, "the rest of the input is not needed");
            target.options.validate()?;
            let Listing { sources, warnings } = listing?;
            warnings.into_iter().for_each(|warning| target.notes.add(warning));
            if !target.is_keys() {
                check_each_is_given_once(&sources)?;
            }
            let mut sink = |task| sender.blocking_send(task).map_err(unwanted);
            sources.iter().try_for_each(|source| file(source, &target, &mut sink))
        });
        // The channel also closes when reading fails, which must not pass for the end of the input.
        let failure = stream::once(read).filter_map(|result| async { result.err().map(Err) });
        stream::poll_fn(move |context| tasks.poll_recv(context)).map(Ok).chain(failure)
    });
    started.flatten().boxed()
}

/// Two patterns that overlap would double the rows of the files that both match.
fn check_each_is_given_once(sources: &[Source]) -> Result<()> {
    let mut names = HashMap::default();
    for source in sources {
        if let Some(first) = source.real_path().and_then(|path| names.insert(path, &source.name)) {
            return Err(Error::invalid(format!(
                "{first} and {} are the same file, so its rows would be doubled; give it once",
                source.name
            )));
        }
    }
    Ok(())
}

fn file(source: &Source, target: &Arc<Target>, sink: &mut Sink<'_>) -> Result<()> {
    let opened = source.open(&target.options)?;
    let part = Arc::new(Part::new(Arc::clone(target), Arc::clone(&source.name), source.folders(&target.options))?);
    let has_rows = match opened {
        Opened::Parquet(file) => parquet::read(file, &part, sink)?,
        Opened::Arrow(ipc) => ipc::read(ipc, &part, sink)?,
        Opened::Json(text) => json::read(text, &part, sink)?,
        Opened::Delimited(text) => text::read(Grid::of_text(text, target)?, &part, sink)?,
        Opened::Workbook(file) => {
            workbook::with_sheet(&file, &part.name, target, |grid| text::read(grid, &part, sink))?
        }
    };
    if has_rows {
        return Ok(());
    }
    if target.needs_rows_in_each_part() {
        return Err(Error::new(
            ErrorKind::Guard,
            format!(
                "{} has no rows, as after a failed export, so this overwrite might delete rows without replacing \
                 them; nothing was committed. If it is meant to be empty, use `Change::allow_empty`",
                part.name
            ),
        ));
    }
    target.notes.add(format!("{} has no rows", part.name));
    Ok(())
}

/// The tasks of these batches, in order.
pub(crate) fn batches(
    batches: BoxStream<'static, Result<RecordBatch>>,
    target: Arc<Target>,
) -> BoxStream<'static, Result<ConvertTask>> {
    let part = Arc::new(Part::without_folders(target, BATCHES_NAME.into()));
    let mut rows_before = 0_u64;
    let tasks = batches.map_ok(Some).chain(stream::iter([Ok(None)])).map_ok(move |batch: Option<RecordBatch>| {
        if batch.is_none() && rows_before == 0 {
            part.target.notes.add(format!("{} has no rows", part.name));
        }
        let tasks = batch.map(|batch| typed::tasks(&part, &batch, &mut rows_before));
        stream::iter(tasks.unwrap_or_default()).map(Ok)
    });
    tasks.try_flatten().boxed()
}
