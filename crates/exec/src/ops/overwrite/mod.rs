//! Deletes rows and adds their replacements, in one snapshot.

mod scope;
mod zone;

use async_trait::async_trait;
use lakecull_core::{Operation, ReadSet, Result, TableName};

pub use self::scope::Replace;
pub(super) use self::scope::partition_key;
use self::scope::{Scope, ScopeBuilder};
use super::attempt::Attempt;
use super::commit::commit;
use super::context::ChangeContext;
use super::engine::Engine;
use super::insertion::{Insertion, input_consumed};
use super::options::Options;
use super::plan::{Plan, PlanError, Planner};
use super::removal::RowRemover;
use super::report::Report;
use crate::source::RowSource;

impl Engine {
    /// Deletes rows and adds their replacements, in one snapshot.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn overwrite(
        &self,
        table: &TableName,
        mut rows: Box<dyn RowSource>,
        replace: Replace,
        options: Options,
    ) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, Operation::Overwrite, options)?;
        context.identify(async { Ok([vec![rows.fingerprint().await?.to_vec()], replace.identity()].concat()) }).await?;
        context.wording = Some(replace.wording());
        let remover = if let Replace::On(_) = replace { RowRemover::for_upsert() } else { RowRemover::for_delete() };
        commit(&context, &mut OverwritePlanner { source: Some(rows), replace, written: None, remover }).await
    }
}

struct OverwritePlanner {
    source: Option<Box<dyn RowSource>>,
    replace: Replace,
    /// The new rows, and the stored rows that they replace, once the first attempt has read the input.
    written: Option<(Insertion, Scope)>,
    remover: RowRemover,
}

#[async_trait]
impl Planner for OverwritePlanner {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        let context = attempt.context;
        if let Some(source) = self.source.take() {
            let table = attempt.describe().await?;
            let mut scope = ScopeBuilder::new(context, &table, self.replace.clone()).await?;
            let key_columns = scope.key_columns();
            let insertion = Insertion::write(context, &table, source, key_columns, |rows| scope.add(rows)).await?;
            self.written = Some((insertion, scope.finish(context).await?));
        }
        let (insertion, scope) = self.written.as_ref().ok_or_else(input_consumed)?;

        let table = attempt.load_to_commit(&*scope.filter).await?;
        let plan = insertion.plan(&table)?;
        let removal = self.remover.remove_selected(attempt, &table).await?;
        if let Some(doubt) = scope.zone_doubt {
            doubt.refuse(&table, removal.takes_file_rows(), removal.takes_inlined_rows())?;
        }
        Ok(Plan {
            removal: Some(removal),
            // Two overlapping runs must not both add their rows.
            read_set: ReadSet::Matching,
            condition: Some(scope.condition.clone()),
            ..plan
        })
    }
}
