//! The flags of `erase`.

use std::path::PathBuf;

use clap::{Arg, ArgGroup, Args, ValueEnum};

use crate::args::{ChangeArgs, TableArgs};
use crate::input::InputArgs;
use crate::matching::MatchArgs;

#[derive(Args)]
#[command(group(ArgGroup::new("rows").required(true).multiple(true).args(["predicate", "keys"])))]
#[command(after_help = "\
Examples:
  lakecull erase LAKE users --keys requests.csv --on email --dry-run
  lakecull erase LAKE users --keys requests.csv --on email --max-rows 2000 --receipt receipt.json
  lakecull erase LAKE events --where \"user_id = 4711\" --message \"request 2291\"

This cannot be undone. Every snapshot reads as before, less the rows. Status 6 means that a copy
remains: the receipt says where, and running the command again finishes the work.")]
pub(crate) struct EraseArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// Erase the rows for which this SQL condition is TRUE; with --keys, only those. @FILE reads it from a file
    #[arg(long = "where", value_name = "PREDICATE", allow_hyphen_values = true)]
    pub(crate) predicate: Option<String>,
    /// Erase the rows whose key is in these files, folders, patterns or URLs; - is standard input
    #[arg(long, value_name = "FILE", requires = "on", num_args = 1..)]
    pub(crate) keys: Vec<PathBuf>,
    /// The key's columns, such as tenant,user_id; write uid=user_id where the file's name differs
    #[arg(long, value_name = "COLUMNS", requires = "keys")]
    pub(crate) on: Option<String>,
    #[command(flatten)]
    pub(crate) matching: MatchArgs,
    /// Save the receipt in this file, as JSON
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    pub(crate) receipt: Option<PathBuf>,
    /// Do not ask first on a terminal
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Go ahead although DuckDB's merge has left earlier versions of the rows in doubt; those stay
    #[arg(long)]
    pub(crate) force: bool,
    /// What becomes of imported files that hold the rows; the table gets copies without them either way
    #[arg(long, value_enum, value_name = "CHOICE")]
    pub(crate) imported: Option<ImportedArg>,
    /// Leave the replaced files for running queries; a later erase or cleanup removes them
    #[arg(long)]
    pub(crate) grace: bool,
    /// Do not vacuum the catalog's database, which briefly blocks its readers
    #[arg(long)]
    pub(crate) no_vacuum: bool,
    /// In a versioned bucket, remove every old version in the table's folder, not only those of the replaced files
    #[arg(long)]
    pub(crate) remove_old_versions: bool,
    /// On an Iceberg REST catalog, what becomes of the snapshots that hold the rows
    #[arg(long, value_enum, value_name = "CHOICE")]
    pub(crate) history: Option<HistoryArg>,
    /// Search and rewrite on the Ballista cluster of this scheduler, in a build with the `cluster` feature
    #[arg(long, value_name = "df://HOST:PORT")]
    pub(crate) cluster: Option<String>,
    #[command(flatten)]
    pub(crate) change: ChangeArgs,
    #[command(flatten)]
    pub(crate) input: InputArgs,
}

/// Fits one of the flags that all changes share to an erasure.
pub(crate) fn adjust(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "idempotency_key" | "mode" | "sample" => flag.hide(true),
        "dry_run" => flag.help("Show the rows, files and places that would be erased, and change nothing"),
        "max_rows" => {
            flag.help("Stop with status 4 rather than erase more rows than this, counting deleted and earlier versions")
        }
        "json" => flag.help("Print the receipt as one JSON object"),
        _ => flag,
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ImportedArg {
    /// Remove the originals from storage
    Remove,
    /// Leave them, and report them as remaining
    Keep,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum HistoryArg {
    /// Replace each by one without the rows
    Rewrite,
    /// Expire them
    Expire,
}
