//! `update`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use lakecull::{Change, Error, KeyName, Result};

use crate::args::{ChangeArgs, IsolationArg, TableArgs};
use crate::change::run;
use crate::input::{self, InputArgs};
use crate::matching::MatchArgs;

#[derive(Args)]
#[command(group(ArgGroup::new("rows").required(true).multiple(true).args(["predicate", "keys", "all"])))]
pub(crate) struct UpdateArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// A column's new value, as a SQL expression of the old row; may be repeated. @FILE reads it from a file
    #[arg(long, value_name = "COLUMN = EXPRESSION", required = true)]
    pub(crate) set: Vec<String>,
    /// Update the rows for which this SQL condition is TRUE; with --keys, only those. @FILE reads it from a file
    #[arg(long = "where", value_name = "PREDICATE", allow_hyphen_values = true)]
    pub(crate) predicate: Option<String>,
    /// Update the rows whose key is in these files, folders, patterns or URLs; - is standard input
    #[arg(long, value_name = "FILE", requires = "on", num_args = 1..)]
    keys: Vec<PathBuf>,
    /// The key's columns, such as tenant,user_id; write uid=user_id where the file's name differs
    #[arg(long, value_name = "COLUMNS", requires = "keys")]
    pub(crate) on: Option<String>,
    #[command(flatten)]
    pub(crate) matching: MatchArgs,
    /// Update every row
    #[arg(long, conflicts_with_all = ["predicate", "keys", "on"])]
    all: bool,
    /// Which concurrent changes to tolerate
    #[arg(long, value_enum, value_name = "LEVEL", default_value = "snapshot")]
    isolation: IsolationArg,
    /// Scan and write on the Ballista cluster of this scheduler, in a build with the `cluster` feature
    #[arg(long, value_name = "df://HOST:PORT")]
    pub(crate) cluster: Option<String>,
    #[command(flatten)]
    pub(crate) change: ChangeArgs,
    #[command(flatten)]
    pub(crate) input: InputArgs,
}

pub(crate) async fn update(args: UpdateArgs) -> Result<()> {
    let build = async {
        let set = args.set.iter().map(|text| input::sql(text)).collect::<Result<Vec<_>>>()?;
        let predicate = args.predicate.as_deref().map(input::sql).transpose()?;
        let on = args.on.as_deref().map(KeyName::parse_list).transpose()?;
        let (lake, table) = args.table.open().await?;
        let change = match on {
            Some(on) => table.update_keys(set, args.matching.keys(&args.input, &args.keys, on, predicate)?),
            _ if args.all => table.update(set, "true"),
            _ => table.update(set, predicate.ok_or_else(|| Error::invalid("give --where, --keys or --all"))?),
        };
        Ok((lake, args.cluster.as_deref().into_iter().fold(change, Change::cluster).isolation(args.isolation.into())))
    };
    run(&args.table.lake, &args.change, build).await
}
