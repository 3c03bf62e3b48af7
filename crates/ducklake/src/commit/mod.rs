//! The commit protocol: claim the next snapshot id, check what was expected, register the change, commit.

mod added;
mod batch;
mod claim;
mod doubt;
mod pending;
mod removed;
mod skip;
mod stage;
mod staging;
mod statistics;
mod swap;
mod winner;

use std::sync::Arc;

use lakecull_core::{Begun, ConflictReason, Expectations, HistoryEntry, ReadSet, Result, Selection, TableState};

pub(crate) use self::batch::{Batch, Description, path_columns};
pub(crate) use self::claim::{Claim, claim, with_claim};
pub(crate) use self::doubt::finish_if_staged;
use self::pending::Pending;
pub(crate) use self::skip::skipped_after;
pub(crate) use self::swap::Exchange;
use crate::db::{Db, Transaction};
use crate::erasure::erasure_since;
use crate::history::OnceQuery;
use crate::ids::table_number;
use crate::load::{self, DefinitionQuery};
use crate::script::Script;

pub(crate) async fn begin(db: &Arc<Db>, expects: &Expectations) -> Result<Begun> {
    let (writer, checked) = with_claim(db, |writer| Box::pin(claim_and_check(writer, expects))).await?;
    Ok(match checked {
        Checked::Claimed(claim) => {
            Begun::Claimed(Box::new(Pending::new(Arc::clone(db), writer.session, claim, expects)))
        }
        Checked::AlreadyCommitted(earlier) => {
            writer.session.rollback().await;
            Begun::AlreadyCommitted(earlier)
        }
    })
}

enum Checked {
    Claimed(Claim),
    AlreadyCommitted(Box<HistoryEntry>),
}

async fn claim_and_check(writer: &mut Transaction<'_>, expects: &Expectations) -> Result<Checked> {
    let (db, base) = (writer.db, &expects.base);
    let table = table_number(&base.id)?;
    let ask = |script: &mut Script| {
        Ok((DefinitionQuery::ask(db, script, table)?, OnceQuery::ask(db, script, table, &expects.once)))
    };
    let (claim, results, (definition, once)) = claim(writer, Some(table), ask).await?;
    // The keys come first. A rerun would otherwise conflict with its own first run, which changed the same files.
    if let Some(earlier) = once.read(&results)? {
        return Ok(Checked::AlreadyCommitted(Box::new(earlier)));
    }
    // An undo may have copied rows out of the past, which an erasure can change without touching any live file.
    if let Some(read) = base.snapshot.filter(|_| expects.read_set == ReadSet::WholeTable) {
        let (results, erasures) = writer.ask(erasure_since(db, read.get())).await?;
        if !results[erasures].is_empty() {
            return Err(expects.conflict(ConflictReason::HistoryRewritten, None).into());
        }
    }
    let lake = &claim.lake;
    let current: Option<TableState> = match lake.find(&base.name)? {
        None => None,
        Some(table) => {
            let definition = definition.read(lake, table, &results)?;
            Some(if !expects.sees_added_rows() {
                load::touched(writer, lake, definition, expects).await?
            } else if definition.schema == base.schema {
                load::selected(writer, lake, definition, base.selection.clone()).await?
            } else {
                load::selected(writer, lake, definition, Selection::nothing()).await?
            })
        }
    };
    match expects.verify(current.as_ref())? {
        None => Ok(Checked::Claimed(claim)),
        Some(conflict) => {
            let winner = winner::find(writer, expects, current.as_ref(), &conflict).await;
            Err(conflict.with_winner(winner.ok().flatten()).into())
        }
    }
}
