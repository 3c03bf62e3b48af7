use async_trait::async_trait;
use lakecull_core::{Error, ErrorKind, NewTable, Operation, Result, TableName};

use super::attempt::Attempt;
use super::commit::commit;
use super::context::ChangeContext;
use super::engine::{Engine, no_rows};
use super::insertion::{Insertion, input_consumed};
use super::options::Options;
use super::plan::{Plan, PlanError, Planner};
use super::report::Report;
use crate::source::RowSource;

impl Engine {
    /// Adds rows.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn append(&self, table: &TableName, mut rows: Box<dyn RowSource>, options: Options) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, Operation::Append, options)?;
        context.identify(async { Ok(vec![rows.fingerprint().await?.to_vec()]) }).await?;
        commit(&context, &mut AppendPlanner { source: Some(rows), insertion: None }).await
    }

    /// Adds rows to a table that is created first if it is missing, and dropped again if the rows then fail.
    pub async fn create_and_append(
        &self,
        table: &NewTable,
        rows: Box<dyn RowSource>,
        options: Options,
    ) -> Result<Report> {
        options.validate()?;
        if options.dry_run {
            return Err(Error::invalid("a dry run cannot create a table; leave out `Change::dry_run`"));
        }
        if !self.catalog.create_table(table).await? {
            return self.append(&table.name, rows, options).await;
        }
        let created = self.describe(&table.name).await.map_err(|error| still_there(error, &table.name))?;
        match self.append(&table.name, rows, options).await {
            // If the commit is in doubt, the table may have its rows.
            Err(error) if error.kind() != ErrorKind::CommitUnknown => {
                match self.catalog.drop_empty_table(&created).await {
                    Ok(_) => Err(error),
                    Err(_) => Err(still_there(error, &table.name)),
                }
            }
            outcome => outcome,
        }
    }
}

fn still_there(error: Error, table: &TableName) -> Error {
    error.context(format!("{table} was created, is empty and could not be dropped again"))
}

struct AppendPlanner {
    source: Option<Box<dyn RowSource>>,
    insertion: Option<Insertion>,
}

#[async_trait]
impl Planner for AppendPlanner {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        let table = attempt.load_to_commit(&no_rows).await?;
        if let Some(source) = self.source.take() {
            self.insertion = Some(Insertion::write(attempt.context, &table, source, Vec::new(), |_| Ok(())).await?);
        }
        Ok(self.insertion.as_ref().ok_or_else(input_consumed)?.plan(&table)?)
    }
}
