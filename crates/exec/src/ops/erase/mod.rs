//! Takes rows out of every snapshot and every stored byte, and then looks for them again.
//!
//! | Step | Module |
//! |---|---|
//! | Read the condition and the keys | `target`, `spellings` |
//! | Find the matching rows in all of history, and their earlier versions | `search`, `versions`, `ancestry`, `renumbering` |
//! | Write the files that stand in for theirs | `edit`, `listed`, `key_deletes`, `shared_deletes` |
//! | Commit, and plan again after a conflict | `commit` |
//! | Remove the old files and scrub the catalog | `finish`, `buckets` |
//! | Search everything afresh, for the receipt | `verify` |
//!
//! The last two share `stock`, a listing of the table's folders, and `strays`, which searches files that no snapshot
//! holds. An erasure has no [`Planner`](super::plan::Planner), because it may span several table ids, commits without a
//! snapshot when nothing matches, and must never make an earlier commit its answer.

mod ancestry;
mod buckets;
mod commit;
mod edit;
mod finish;
mod key_deletes;
mod listed;
mod matched_texts;
mod options;
mod receipt;
mod renumbering;
mod search;
mod shared_deletes;
mod spellings;
mod stock;
mod strays;
mod target;
mod verify;
mod versions;

use lakecull_core::erasure::{Erasure, Place, Remnant, Survey, SurveyRequest};
use lakecull_core::predicate::Predicate;
use lakecull_core::{Error, Filter, Operation, Result, TableName};

pub(super) use self::edit::SwapWork;
use self::finish::Finished;
pub(super) use self::listed::ListedWork;
pub use self::options::{Confirmation, EraseOptions, Imported};
pub use self::receipt::Receipt;
pub(super) use self::search::EraseSearch;
use self::target::Target;
use super::context::ChangeContext;
use super::delete::KeyList;
use super::engine::Engine;
use super::options::Options;

impl Engine {
    /// Erases the rows for which the predicate is TRUE, and their earlier versions, from all of a table's history.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn erase(&self, table: &TableName, predicate: Predicate, options: Options) -> Result<Receipt> {
        erase(ChangeContext::new(self, table, Operation::Erase, options)?, Some(predicate), None).await
    }

    /// Erases the rows whose key is in a list.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn erase_keys(&self, table: &TableName, mut keys: KeyList, options: Options) -> Result<Receipt> {
        erase(ChangeContext::new(self, table, Operation::Erase, options)?, keys.filter.take(), Some(keys)).await
    }
}

async fn erase(context: ChangeContext, predicate: Option<Predicate>, keys: Option<KeyList>) -> Result<Receipt> {
    let options = &context.options;
    if options.idempotency_key.is_some() {
        return Err(Error::invalid(
            "an erasure takes no `Change::idempotency_key`: running it again is safe, and finishes what was left",
        ));
    }
    if options.mode.is_some() {
        return Err(Error::invalid("an erasure always rewrites files, so it takes no `Change::mode`"));
    }
    let catalog = context.engine.catalog.erasure()?;
    let target = options.cancel.unless_cancelled(Target::read(&context, catalog, predicate, keys)).await?;
    let spellings = spellings::settle(Run { context: &context, catalog, target: &target });
    let spellings = options.cancel.unless_cancelled(spellings).await?;
    let target = target.with_spellings(spellings).await?;
    let run = Run { context: &context, catalog, target: &target };

    let outcome = commit::commit(run).await;
    let unused = context.uploads.guarded();
    let left = context.uploads.discard().await;
    let (survey, mut receipt) = outcome.map_err(|error| error.with_files_left(left))?;

    if options.dry_run {
        let findings = options.cancel.unless_cancelled(verify::preview(run, &survey)).await?;
        receipt.add_findings(findings);
    } else {
        // The history has been edited, so from here on a failure goes into the receipt and is no error.
        let Finished { files_removed, released, remaining, warnings } = finish::finish(run, &survey, unused).await;
        receipt.files_removed = files_removed;
        receipt.remaining.extend(remaining);
        receipt.report.warnings.extend(warnings);
        match verify::verify(run, &survey, &released).await {
            Ok(findings) => receipt.add_findings(findings),
            Err(error) => receipt.remaining.push(failed(Place::Unsearched, "the search for the receipt", &error)),
        }
    }
    Ok(receipt.sealed(run))
}

/// What every step of one erasure shares.
#[derive(Clone, Copy)]
struct Run<'a> {
    context: &'a ChangeContext,
    catalog: &'a dyn Erasure,
    target: &'a Target,
}

impl Run<'_> {
    async fn survey(self) -> Result<Survey> {
        survey(self.context, self.catalog, self.target).await
    }
}

async fn survey(context: &ChangeContext, catalog: &dyn Erasure, filter: &dyn Filter) -> Result<Survey> {
    catalog.survey(SurveyRequest { table: &context.table, filter, history: context.options.erase.history }).await
}

/// The receipt's entry for a step that failed. The error may name a partition folder, so it is only logged.
fn failed(place: Place, step: &str, error: &Error) -> Remnant {
    tracing::warn!("{step} failed: {error}");
    Remnant::new(place, 1, format!("{step} failed; run the erasure again"))
}
