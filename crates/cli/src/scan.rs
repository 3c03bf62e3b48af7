//! `scan`.

use std::path::PathBuf;

use clap::Args;
use lakecull::{KeyName, OutputFormat, Result, Scan, SnapshotId, Zone};

use crate::args::TableArgs;
use crate::input::{self, InputArgs};
use crate::inspect::print_rows;
use crate::matching::MatchArgs;
use crate::output;

#[derive(Args)]
#[command(after_help = "\
Examples:
  lakecull scan LAKE events --where \"user_id = 42\" --columns ts,kind --limit 20
  lakecull scan LAKE events --at \"2026-03-01 12:00\" --count
  lakecull scan LAKE users --keys request.csv --on email --format parquet > found.parquet")]
pub(crate) struct ScanArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// Only the rows for which this SQL condition is TRUE. @FILE reads it from a file
    #[arg(long = "where", value_name = "PREDICATE", allow_hyphen_values = true)]
    pub(crate) predicate: Option<String>,
    /// Only the rows whose key is in these files; - is standard input
    #[arg(long, value_name = "FILE", requires = "on", num_args = 1..)]
    keys: Vec<PathBuf>,
    /// The key's columns, such as tenant,user_id; write uid=user_id where the file's name differs
    #[arg(long, value_name = "COLUMNS", requires = "keys")]
    pub(crate) on: Option<String>,
    #[command(flatten)]
    matching: MatchArgs,
    /// Read this snapshot instead of the newest
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    snapshot: Option<i64>,
    /// Read the snapshot that was the newest at this time, such as "2026-03-01 12:00"
    #[arg(long, value_name = "TIME", conflicts_with = "snapshot")]
    at: Option<String>,
    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Print only the number of rows
    #[arg(long, conflicts_with_all = ["columns", "format"])]
    count: bool,
    /// Print these columns instead of all
    #[arg(long, value_name = "COLUMNS")]
    pub(crate) columns: Option<String>,
    /// csv, jsonl, parquet, arrow for an IPC stream, or table [default: table on a terminal, otherwise csv]
    #[arg(long, value_name = "FORMAT")]
    format: Option<OutputFormat>,
    /// The zone of times without an offset, such as Europe/Zurich or +05:30
    #[arg(long, value_name = "ZONE", default_value = "UTC", allow_hyphen_values = true)]
    time_zone: Zone,
    #[command(flatten)]
    pub(crate) input: InputArgs,
}

pub(crate) async fn run(args: ScanArgs) -> Result<()> {
    let predicate = args.predicate.as_deref().map(input::sql).transpose()?;
    let columns = args.columns.as_deref().map(input::column_names).transpose()?;
    let on = args.on.as_deref().map(KeyName::parse_list).transpose()?;
    let (_, table) = args.table.open().await?;
    let mut scan = table.scan().time_zone(args.time_zone);
    if let Some(on) = on {
        scan = scan.keys(args.matching.keys(&args.input, &args.keys, on, None)?);
    }
    scan = predicate.into_iter().fold(scan, Scan::filter);
    scan = columns.into_iter().fold(scan, Scan::columns);
    scan = args.snapshot.map(SnapshotId::new).into_iter().fold(scan, Scan::snapshot);
    scan = args.at.into_iter().fold(scan, Scan::at_text);
    scan = args.limit.into_iter().fold(scan, Scan::limit);
    if args.count {
        return output::line(&scan.count().await?.to_string()).map(drop);
    }
    print_rows(scan.stream().await?, args.format).await
}
