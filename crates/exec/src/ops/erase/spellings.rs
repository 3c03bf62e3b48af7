//! Keys that a table holds in another spelling than the list does. An exact match would pass those people over.

use std::sync::{Arc, Mutex};

use lakecull_core::predicate::{LooseKeys, Spellings};
use lakecull_core::{Error, ErrorKind, Result, Schema};

use super::Run;
use super::target::Target;
use crate::ops::engine::rows_where;
use crate::ops::key_list::{self, Spelling, SpellingSearch};
use crate::ops::progress::Stage;

/// Stops the erasure if there are any, unless the caller has said what they mean. Returns those that count too.
///
/// A key that matches one row exactly is searched for as well, since the same person may be stored both ways.
pub(super) async fn settle(run: Run<'_>) -> Result<Option<Spellings>> {
    let found = match run.target.spelling {
        Spelling::Exact => return Ok(None),
        Spelling::Any => return search(run, true, Stage::Scanning).await,
        Spelling::Unspecified => search(run, false, Stage::Scanning).await?.map_or(0, |found| found.keys_found()),
    };
    if found == 0 {
        return Ok(None);
    }
    let message = format!(
        "{} has rows that would match {found} of the keys but for letter case, surrounding spaces or Unicode form; \
         nothing was changed. Erase those rows too with `Keys::ignore_case`, or leave them with `Keys::exact`",
        run.context.table
    );
    Err(Error::new(ErrorKind::Guard, message))
}

/// For the receipt: how many keys the table still has in a spelling that was to go.
pub(super) async fn count_remaining(run: Run<'_>) -> Result<u64> {
    if run.target.spelling != Spelling::Any {
        return Ok(0);
    }
    Ok(search(run, false, Stage::Verifying).await?.map_or(0, |found| found.keys_found()))
}

/// Searches all of history. None unless the keys have text in them.
async fn search(run: Run<'_>, collects: bool, stage: Stage) -> Result<Option<Spellings>> {
    let target: &Target = run.target;
    let Some(list) = target.loose_list() else { return Ok(None) };
    let found = Arc::new(Mutex::new(Spellings::new(&list, collects)));
    let filter = |schema: &Schema| Ok(rows_where(target.other_spellings(schema)?, run.context.clock.zone));
    for table in super::survey(run.context, run.catalog, &filter).await?.tables {
        let Some(keys) = target.keys_for(&table.state.schema)? else { continue };
        let Some(loose): Option<Arc<LooseKeys>> = target.loose(&keys.set) else { continue };
        let files = table.files.iter().filter(|file| !file.is_ruled_out).map(|file| &file.file).collect();
        let reader = run.context.engine.reader(&table.state);
        let (context, condition, origins) = (Some(run.context), target.condition(&table.state.schema)?, keys.origins());
        let search = SpellingSearch { context, condition, reader: &reader, loose: &loose, origins, found: &found };
        search.run(files, table.inlined.iter().map(|rows| &rows.batch).collect(), stage).await?;
    }
    key_list::found(found).map(Some)
}
