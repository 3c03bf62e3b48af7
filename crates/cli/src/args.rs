//! The commands and their flags.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgGroup, Args, Parser, Subcommand, ValueEnum};
use lakecull::{Isolation, Lake, LakeBuilder, OutputFormat, Result, RowLimit, Table, TableName, Zone};

use crate::compact::{CompactArgs, RepairArgs};
use crate::describe::TablesArgs;
use crate::erase::EraseArgs;
use crate::input::InputArgs;
use crate::matching::MatchArgs;
use crate::merge::{DedupeArgs, MergeArgs};
use crate::reclaim::{CleanupArgs, ExpireArgs};
use crate::run::RunArgs;
use crate::scan::ScanArgs;
use crate::stand_in;
use crate::update::UpdateArgs;

const OVERVIEW: &str = "\
Examples:
  lakecull tables ducklake:sqlite:lake.sqlite
  lakecull delete ducklake:sqlite:lake.sqlite events --where \"ts < now() - INTERVAL 90 DAY\"
  lakecull delete postgres://db/lake users --keys erase.csv --on user_id --dry-run
  lakecull overwrite iceberg:https://catalog.example sales.daily --from day.parquet --partitions

LAKE may be left out if LAKECULL_LAKE holds it, or --catalog names one of pyiceberg's catalogs.

Exit status:
  0 done, or nothing to do   1 failed   2 wrong usage   3 conflict   4 stopped by a guard
  5 outcome unknown   6 erased, but a copy remains. After 1 to 4 the table is unchanged.";

/// Erases, deletes, updates and merges rows in DuckLake and Apache Iceberg tables.
#[derive(Parser)]
#[command(name = "lakecull", version, after_help = OVERVIEW, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

pub(crate) fn parse(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    Cli::try_parse_from(arguments).map_err(without_secrets)
}

fn without_secrets(mut error: clap::Error) -> clap::Error {
    // An attach string that was not quoted falls apart at its spaces, and one piece may be the password.
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand] {
        if matches!(error.get(kind), Some(ContextValue::String(text)) if may_hold_secret(text)) {
            error.insert(kind, ContextValue::String("(not shown; quote LAKE as one argument)".to_owned()));
        }
    }
    error
}

/// Takes a shared flag out of the help of a command that refuses it.
fn hiding(id: &'static str) -> impl Fn(Arg) -> Arg {
    move |flag| if flag.get_id() == id { flag.hide(true) } else { flag }
}

fn may_hold_secret(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    ["passw", "token=", "credential="].iter().any(|word| text.contains(word))
        || text.contains("://") && text.contains('@')
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Delete the rows that match a predicate or a list of keys
    #[command(after_help = "\
Examples:
  lakecull delete LAKE events --where \"ts < now() - INTERVAL 90 DAY\"
  lakecull delete LAKE events --where \"region = 'eu'\" --dry-run
  lakecull delete LAKE users --keys erase.csv --on uid=user_id --max-rows 500")]
    #[command(mut_group("InputArgs", |flags| flags.requires("keys")))]
    Delete(DeleteArgs),
    /// Give new values to the rows that match a predicate or a list of keys
    #[command(after_help = "\
Examples:
  lakecull update LAKE stock --set \"qty = qty - 1\" --set \"sold_at = now()\" --where \"sku = 'A7'\"
  lakecull update LAKE users --set \"email = NULL\" --keys leavers.csv --on user_id")]
    #[command(mut_group("InputArgs", |flags| flags.requires("keys")))]
    Update(UpdateArgs),
    /// Update, delete and insert rows by key, as a file or a change feed says
    #[command(after_help = "\
Examples:
  lakecull merge LAKE users --from changed.csv --on user_id
  lakecull merge LAKE orders --from feed.jsonl --on id --delete-when \"op = 'D'\" --order-by lsn")]
    Merge(MergeArgs),
    /// Delete all but one row of each key
    #[command(after_help = "\
Examples:
  lakecull dedupe LAKE events --on event_id --dry-run
  lakecull dedupe LAKE users --on user_id --order-by updated_at")]
    Dedupe(DedupeArgs),
    /// Erase rows from all history and every stored byte, and prove it with a receipt
    #[command(mut_group("InputArgs", |flags| flags.requires("keys")), mut_args = crate::erase::adjust)]
    Erase(EraseArgs),
    /// Delete rows and insert their replacements, in one snapshot
    #[command(after_help = "\
Examples:
  lakecull overwrite LAKE sales --from today.parquet --where \"day = DATE '2026-03-01'\"
  lakecull overwrite LAKE sales --from late.csv --partitions --idempotency-key run-0412
  lakecull overwrite LAKE users --from changed.jsonl --on user_id")]
    Overwrite(OverwriteArgs),
    /// Insert rows, and with --create make the lake and table first
    #[command(after_help = "\
Examples:
  lakecull append LAKE events --from a.parquet b.parquet
  lakecull append ducklake:sqlite:lake.sqlite events --from events.csv --create --partition-by 'year(ts)'")]
    #[command(mut_args = hiding("sample"))]
    Append(AppendArgs),
    /// Take back one of lakecull's changes to rows, as a new snapshot
    #[command(after_help = "Example:\n  lakecull undo LAKE events --snapshot 98")]
    Undo(UndoArgs),
    /// Take deleted rows out of the live files, and merge small files
    Compact(CompactArgs),
    /// Remove old snapshots, so that their files can be cleaned up
    Expire(ExpireArgs),
    /// Remove the files that no snapshot needs, after a grace
    Cleanup(CleanupArgs),
    /// Mend the deletes that two racing DuckDB transactions have left in a DuckLake
    Repair(RepairArgs),
    /// Run the steps of a job file over many tables
    Run(RunArgs),
    /// Run SELECT, INSERT, UPDATE, DELETE, TRUNCATE or EXPLAIN, in a build with the `sql` feature
    #[command(after_help = "\
Examples:
  lakecull sql LAKE \"DELETE FROM events WHERE user_id IN (SELECT id FROM closed_accounts)\"
  lakecull sql LAKE \"SELECT kind, count(*) FROM events GROUP BY kind\"")]
    Sql(SqlArgs),
    /// List the tables, with their rows, size, files and share of masked rows
    Tables(TablesArgs),
    /// Show a table's columns, partitioning and properties, and what maintenance would gain
    #[command(after_help = "Example:\n  lakecull describe LAKE events")]
    Describe(InspectArgs),
    /// Print or count rows
    #[command(mut_group("InputArgs", |flags| flags.requires("keys")), mut_args = hiding("unmatched"))]
    Scan(ScanArgs),
    /// Show who changed the table, and how
    #[command(after_help = "Example:\n  lakecull history LAKE events")]
    History(InspectArgs),
    /// Look for damage and unreferenced files; exit with 1 on damage
    #[command(after_help = "Example:\n  lakecull check LAKE events")]
    Check(InspectArgs),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(lakecull completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub(crate) fn prints_json(&self) -> bool {
        match self {
            Self::Delete(DeleteArgs { change, .. })
            | Self::Erase(EraseArgs { change, .. })
            | Self::Overwrite(OverwriteArgs { change, .. })
            | Self::Update(UpdateArgs { change, .. })
            | Self::Merge(MergeArgs { change, .. })
            | Self::Dedupe(DedupeArgs { change, .. })
            | Self::Append(AppendArgs { change, .. })
            | Self::Sql(SqlArgs { change, .. })
            | Self::Undo(UndoArgs { change, .. }) => change.json,
            Self::Run(args) => args.json,
            Self::Expire(ExpireArgs { json, .. }) | Self::Cleanup(CleanupArgs { json, .. }) => *json,
            Self::Compact(CompactArgs { commit, .. }) | Self::Repair(RepairArgs { commit, .. }) => commit.json,
            Self::History(args) | Self::Check(args) | Self::Describe(args) => args.json,
            Self::Tables(args) => args.json,
            Self::Scan(_) | Self::Completions { .. } => false,
        }
    }
}

#[derive(Args)]
pub(crate) struct LakeArgs {
    /// What DuckDB's ATTACH takes (ducklake:sqlite:FILE, "ducklake:postgres:dbname=lake host=db"), a database URL, or
    /// an Iceberg catalog (iceberg:sqlite:FILE, iceberg:postgres://…, iceberg:https://…, iceberg:glue, or
    /// iceberg:ARN for S3 Tables)
    #[arg(value_name = "LAKE", value_parser = NonEmptyStringValueParser::new())]
    address: String,
    /// In place of LAKE, the Iceberg catalog of this name in pyiceberg's configuration. LAKECULL_LAKE can stand in too
    #[arg(long, value_name = "NAME", help_heading = "Lake", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) catalog: Option<String>,
    /// On Iceberg, use this branch instead of main. The first change starts it
    #[arg(long, value_name = "NAME", help_heading = "Lake", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) branch: Option<String>,
    /// Use this folder or URL in place of a DuckLake's recorded data path
    #[arg(long, value_name = "URL", help_heading = "Lake")]
    pub(crate) override_data_path: Option<String>,
    /// The PostgreSQL schema or MySQL database that holds the DuckLake catalog
    #[arg(long, value_name = "SCHEMA", help_heading = "Lake")]
    pub(crate) metadata_schema: Option<String>,
    /// An Iceberg catalog option: catalog, format-version, property.KEY, or one of Java's and pyiceberg's, such as
    /// warehouse, scope, header.NAME, rest.signing-name or s3.endpoint. Give a secret in its variable instead, such as
    /// LAKECULL_ICEBERG_TOKEN or LAKECULL_ICEBERG_CREDENTIAL
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Lake")]
    catalog_option: Vec<String>,
}

impl LakeArgs {
    /// The catalog options that say which catalog is meant. Only these are known to hold no secret.
    pub(crate) fn options_without_secrets(&self) -> impl Iterator<Item = &String> {
        let names = ["catalog", "warehouse", "prefix", "scope", "audience", "resource", "glue.id", "rest.auth.type"];
        let ends = ["oauth2-url", "-server-uri", "-enabled", "-name", "region", ".endpoint", "arn"];
        let is_safe = move |name: &str| {
            names.contains(&name)
                || (!name.starts_with("property.")
                    && !name.starts_with("header.")
                    && ends.iter().any(|end| name.ends_with(end)))
        };
        self.catalog_option.iter().filter(move |option| {
            option.split_once('=').is_some_and(|(name, value)| is_safe(name) && !may_hold_secret(value))
        })
    }

    /// Whether `LAKECULL_LAKE` gives the address.
    pub(crate) fn is_from_variable(&self) -> bool {
        self.address == stand_in::PLACEHOLDER && self.catalog.is_none()
    }

    fn named_lake(&self) -> Result<LakeBuilder> {
        match (&self.catalog, self.address == stand_in::PLACEHOLDER) {
            (None, false) => Ok(Lake::builder(&self.address)),
            (None, true) => std::env::var(stand_in::VARIABLE)
                .map(Lake::builder)
                .map_err(|_| lakecull::Error::invalid("LAKECULL_LAKE is not valid UTF-8")),
            (Some(name), true) => Lake::from_pyiceberg(name),
            (Some(_), false) => Err(lakecull::Error::invalid(
                "--catalog takes the place of LAKE, so give only one; to choose among the catalogs in a database, write \
                 --catalog-option catalog=NAME",
            )),
        }
    }

    pub(crate) fn builder(&self) -> Result<LakeBuilder> {
        let mut builder = crate::host::configured(self.named_lake()?);
        builder = self.branch.iter().fold(builder, LakeBuilder::branch);
        if let Some(path) = &self.override_data_path {
            builder = builder.override_data_path(path);
        }
        if let Some(schema) = &self.metadata_schema {
            builder = builder.metadata_schema(schema);
        }
        // Split here rather than by clap, whose message would repeat a secret.
        self.catalog_option.iter().try_fold(builder, |builder, option| {
            let is_name =
                |name: &str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
            let (name, value) = option
                .split_once('=')
                .filter(|(name, _)| is_name(name))
                .ok_or_else(|| lakecull::Error::invalid("write each --catalog-option as NAME=VALUE"))?;
            Ok(builder.catalog_option(name, value))
        })
    }
}

#[derive(Args)]
pub(crate) struct TableArgs {
    #[command(flatten)]
    pub(crate) lake: LakeArgs,
    /// name or schema.name
    #[arg(value_name = "TABLE", value_parser = table_name)]
    pub(crate) name: TableName,
}

pub(crate) fn table_name(text: &str) -> Result<TableName, String> {
    if may_hold_secret(text) && text.contains(['=', '@']) && !text.starts_with('"') {
        return Err("this looks like a part of LAKE".to_owned());
    }
    text.parse().map_err(|error: lakecull::Error| error.to_string())
}

impl TableArgs {
    pub(crate) async fn open(&self) -> Result<(Lake, Table)> {
        let lake = self.lake.builder()?.open().await?;
        let table = lake.table(self.name.clone())?;
        Ok((lake, table))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Change")]
pub(crate) struct ChangeArgs {
    /// Give the exact counts and what would become of the files, and write nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// In a dry run, show up to this many of the rows that would be deleted or updated
    #[arg(long, value_name = "N", requires = "dry_run")]
    pub(crate) sample: Option<usize>,
    /// Stop with status 4 rather than delete and update more rows than this (append and undo: or add more). Write
    /// 10% for that share of the live rows
    #[arg(long, value_name = "N")]
    pub(crate) max_rows: Option<RowLimit>,
    /// Start again after a conflict, up to this often; 0 turns that off
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub(crate) retries: u32,
    /// If a snapshot already carries this key, report its result and commit nothing
    #[arg(long, value_name = "KEY")]
    pub(crate) idempotency_key: Option<String>,
    /// Record why, for the history
    #[arg(long, value_name = "TEXT")]
    pub(crate) message: Option<String>,
    /// Record who, for the history [default: your login name]
    #[arg(long, value_name = "NAME", env = "LAKECULL_AUTHOR", hide_env_values = true)]
    pub(crate) author: Option<String>,
    /// The zone of times without an offset, such as Europe/Zurich or +05:30 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub(crate) time_zone: Option<Zone>,
    /// On Iceberg, mask rows or rewrite their files, whatever the table's properties say
    #[arg(long, value_enum, value_name = "MODE")]
    pub(crate) mode: Option<ModeArg>,
    /// Print the report as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ModeArg {
    /// Hide the rows with delete files
    MergeOnRead,
    /// Replace their files by copies without them
    CopyOnWrite,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum IsolationArg {
    /// Conflict when a file or row that the change touches has changed
    Snapshot,
    /// Also conflict with added rows that might match
    Serializable,
}

impl From<IsolationArg> for Isolation {
    fn from(level: IsolationArg) -> Self {
        match level {
            IsolationArg::Snapshot => Self::Snapshot,
            IsolationArg::Serializable => Self::Serializable,
        }
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("rows").required(true).multiple(true).args(["predicate", "keys", "all"])))]
pub(crate) struct DeleteArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// Delete the rows for which this SQL condition is TRUE; with --keys, only those. @FILE reads it from a file
    #[arg(long = "where", value_name = "PREDICATE", allow_hyphen_values = true)]
    pub(crate) predicate: Option<String>,
    /// Delete the rows whose key is in these files, folders, patterns or URLs; - is standard input
    #[arg(long, value_name = "FILE", requires = "on", num_args = 1..)]
    pub(crate) keys: Vec<PathBuf>,
    /// The key's columns, such as tenant,user_id; write uid=user_id where the file's name differs, or
    /// email=lower(email) to compare with an expression
    #[arg(long, value_name = "COLUMNS", requires = "keys")]
    pub(crate) on: Option<String>,
    #[command(flatten)]
    pub(crate) matching: MatchArgs,
    /// Delete every row
    #[arg(long, conflicts_with_all = ["predicate", "keys", "on"])]
    pub(crate) all: bool,
    /// Which concurrent changes to tolerate
    #[arg(long, value_enum, value_name = "LEVEL", default_value = "snapshot")]
    pub(crate) isolation: IsolationArg,
    /// Scan and rewrite on the Ballista cluster of this scheduler, in a build with the `cluster` feature
    #[arg(long, value_name = "df://HOST:PORT")]
    pub(crate) cluster: Option<String>,
    #[command(flatten)]
    pub(crate) change: ChangeArgs,
    #[command(flatten)]
    pub(crate) input: InputArgs,
}

#[derive(Args)]
#[command(group(ArgGroup::new("rows").required(true).args(["predicate", "partitions", "on", "all"])))]
pub(crate) struct OverwriteArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// The new rows: Parquet, Arrow, CSV, JSON or .xlsx files, folders, patterns or URLs; - is standard input
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    pub(crate) from: Vec<PathBuf>,
    /// Replace the rows for which this SQL condition is TRUE; it must hold for every new row
    #[arg(long = "where", value_name = "PREDICATE", allow_hyphen_values = true)]
    pub(crate) predicate: Option<String>,
    /// Replace the partitions that the new rows fall in
    #[arg(long)]
    pub(crate) partitions: bool,
    /// Replace the rows that equal a new row in these columns
    #[arg(long, value_name = "COLUMNS")]
    pub(crate) on: Option<String>,
    /// Let a NULL in those columns replace the rows that have NULL there
    #[arg(long, requires = "on")]
    pub(crate) match_nulls: bool,
    /// Replace every row
    #[arg(long)]
    pub(crate) all: bool,
    /// Go ahead even if the input has no rows
    #[arg(long)]
    pub(crate) allow_empty: bool,
    #[command(flatten)]
    pub(crate) change: ChangeArgs,
    #[command(flatten)]
    pub(crate) input: InputArgs,
}

#[derive(Args)]
pub(crate) struct AppendArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// The rows: Parquet, Arrow, CSV, JSON or .xlsx files, folders, patterns or URLs; - is standard input
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    pub(crate) from: Vec<PathBuf>,
    /// Create the lake and the table, with the input's columns, if they do not exist
    #[arg(long, conflicts_with = "dry_run")]
    pub(crate) create: bool,
    /// The new table's partition keys, such as "region, year(ts), bucket(16, id)"
    #[arg(long, value_name = "COLUMNS", requires = "create")]
    pub(crate) partition_by: Option<String>,
    /// The folder or URL for the files of a new DuckLake or a new Iceberg table
    #[arg(long, value_name = "URL", requires = "create", conflicts_with = "override_data_path")]
    pub(crate) data_path: Option<String>,
    #[command(flatten)]
    pub(crate) change: ChangeArgs,
    #[command(flatten)]
    pub(crate) input: InputArgs,
}

#[derive(Args)]
pub(crate) struct UndoArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// The snapshot that the change made
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    pub(crate) snapshot: i64,
    /// Go ahead although a later change may have replaced or meant to delete the same rows
    #[arg(long)]
    pub(crate) force: bool,
    #[command(flatten)]
    pub(crate) change: ChangeArgs,
}

#[derive(Args)]
pub(crate) struct SqlArgs {
    #[command(flatten)]
    pub(crate) lake: LakeArgs,
    /// One statement. @FILE reads it from a file
    pub(crate) statement: String,
    /// For the rows of a query: csv, jsonl, parquet, arrow or table [default: table on a terminal, otherwise csv]
    #[arg(long, value_name = "FORMAT")]
    pub(crate) format: Option<OutputFormat>,
    /// Let INSERT OVERWRITE go ahead even if it has no rows
    #[arg(long)]
    pub(crate) allow_empty: bool,
    #[command(flatten)]
    pub(crate) change: ChangeArgs,
}

#[derive(Args)]
pub(crate) struct InspectArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}
