//! `merge` and `dedupe`.

use std::path::PathBuf;

use clap::Args;
use lakecull::{Dedupe, Merge, Result};

use crate::args::{ChangeArgs, TableArgs};
use crate::change::run;
use crate::input::{self, InputArgs};

#[derive(Args)]
pub(crate) struct MergeArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// The changes: Parquet, Arrow, CSV, JSON or .xlsx files, folders, patterns or URLs; - is standard input. A column that they lack keeps its values
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    pub(crate) from: Vec<PathBuf>,
    /// The key's columns, such as tenant,user_id
    #[arg(long, value_name = "COLUMNS")]
    pub(crate) on: String,
    /// An input row for which this SQL condition is TRUE deletes its key; it may read columns that the table lacks
    #[arg(long, value_name = "PREDICATE", allow_hyphen_values = true)]
    pub(crate) delete_when: Option<String>,
    /// Of the input's rows with one key, the greatest here wins. If the table has the column, older rows are ignored
    #[arg(long, value_name = "COLUMN")]
    pub(crate) order_by: Option<String>,
    /// Let a NULL in the key match the rows that have NULL there
    #[arg(long)]
    match_nulls: bool,
    #[command(flatten)]
    pub(crate) change: ChangeArgs,
    #[command(flatten)]
    pub(crate) input: InputArgs,
}

#[derive(Args)]
pub(crate) struct DedupeArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// Rows that are equal in these columns are duplicates
    #[arg(long, value_name = "COLUMNS")]
    pub(crate) on: String,
    /// Keep the row with the greatest value here [default: the newest row]
    #[arg(long, value_name = "COLUMN")]
    pub(crate) order_by: Option<String>,
    /// Compare only the rows for which this SQL condition is TRUE. @FILE reads it from a file
    #[arg(long = "where", value_name = "PREDICATE", allow_hyphen_values = true)]
    pub(crate) predicate: Option<String>,
    /// Let rows with a NULL in the key be duplicates of each other
    #[arg(long)]
    match_nulls: bool,
    #[command(flatten)]
    pub(crate) change: ChangeArgs,
}

pub(crate) async fn merge(args: MergeArgs) -> Result<()> {
    let build = async {
        let (on, order_by) = key_and_order(&args.on, args.order_by.as_deref())?;
        let mut rules = order_by.into_iter().fold(Merge::on(on), Merge::order_by);
        rules = args.delete_when.as_deref().map(input::sql).transpose()?.into_iter().fold(rules, Merge::delete_when);
        let (lake, table) = args.table.open().await?;
        Ok((lake, table.merge(args.input.files(&args.from), rules).match_nulls(args.match_nulls)))
    };
    run(&args.table.lake, &args.change, build).await
}

pub(crate) async fn dedupe(args: DedupeArgs) -> Result<()> {
    let build = async {
        let (on, order_by) = key_and_order(&args.on, args.order_by.as_deref())?;
        let mut rules = order_by.into_iter().fold(Dedupe::on(on), Dedupe::order_by);
        rules = args.predicate.as_deref().map(input::sql).transpose()?.into_iter().fold(rules, Dedupe::filter);
        let (lake, table) = args.table.open().await?;
        Ok((lake, table.dedupe(rules).match_nulls(args.match_nulls)))
    };
    run(&args.table.lake, &args.change, build).await
}

/// The columns that `--on` and `--order-by` name.
pub(crate) fn key_and_order(on: &str, order_by: Option<&str>) -> Result<(Vec<String>, Option<String>)> {
    let mut names = order_by.map(input::column_names).transpose()?.unwrap_or_default();
    if names.len() > 1 {
        return Err(lakecull::Error::invalid("--order-by takes one column; among equal values, the later row wins"));
    }
    Ok((input::column_names(on)?, names.pop()))
}
