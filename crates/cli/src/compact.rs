//! `compact` and `repair`: their flags and their reports.

use std::time::Duration;

use clap::Args;
use lakecull::{Change, Compaction, Operation, Repair, Result, SnapshotId, Zone};
use serde_json::{Value, json};

use crate::args::{ChangeArgs, TableArgs};
use crate::change::perform;
use crate::input;
use crate::output::{bytes, counted, number};
use crate::reclaim::{print, warn};
use crate::report::duration;

const DRY_RUN: &str = "(dry run; nothing was written)";

#[derive(Args)]
#[command(after_help = "\
Examples:
  lakecull compact LAKE events
  lakecull compact LAKE events --where \"ts >= DATE '2026-03-01'\" --dry-run

No row changes, in any snapshot. Files are committed in groups, so stopping loses one group at most.
Space is freed by `lakecull expire` and `lakecull cleanup` afterwards.")]
pub(crate) struct CompactArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    /// Only the files that may hold a row for which this SQL condition is TRUE. @FILE reads it from a file
    #[arg(long = "where", value_name = "PREDICATE", allow_hyphen_values = true)]
    pub(crate) predicate: Option<String>,
    /// The zone of times without an offset, such as Europe/Zurich or +05:30 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<Zone>,
    /// Rewrite on the Ballista cluster of this scheduler, in a build with the `cluster` feature
    #[arg(long, value_name = "df://HOST:PORT")]
    pub(crate) cluster: Option<String>,
    #[command(flatten)]
    pub(crate) commit: CommitArgs,
}

#[derive(Args)]
#[command(after_help = "\
Example:
  lakecull repair LAKE events

It mends what `lakecull check` reports as several delete files or a position deleted twice.")]
pub(crate) struct RepairArgs {
    #[command(flatten)]
    pub(crate) table: TableArgs,
    #[command(flatten)]
    pub(crate) commit: CommitArgs,
}

/// The flags of [`ChangeArgs`] that mean something where no row changes.
#[derive(Args)]
#[command(next_help_heading = "Change")]
pub(crate) struct CommitArgs {
    /// Say what would become of the files, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Try a commit again after a conflict, up to this often; 0 turns that off
    #[arg(long, value_name = "N", default_value_t = 100)]
    retries: u32,
    /// Record why, for the history
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// Record who, for the history [default: your login name]
    #[arg(long, value_name = "NAME", env = "LAKECULL_AUTHOR", hide_env_values = true)]
    author: Option<String>,
    /// Print the report as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

impl CommitArgs {
    fn into_change(self, time_zone: Option<Zone>) -> ChangeArgs {
        let Self { dry_run, retries, message, author, json } = self;
        ChangeArgs {
            dry_run,
            retries,
            message,
            author,
            json,
            time_zone,
            sample: None,
            max_rows: None,
            idempotency_key: None,
            mode: None,
        }
    }
}

pub(crate) async fn compact(args: CompactArgs) -> Result<()> {
    let build = async {
        let predicate = args.predicate.as_deref().map(input::sql).transpose()?;
        let (lake, table) = args.table.open().await?;
        let change = predicate.map_or_else(|| table.compact(), |predicate| table.compact_where(predicate));
        Ok((lake, args.cluster.as_deref().into_iter().fold(change, Change::cluster)))
    };
    let flags = args.commit.into_change(args.time_zone);
    let (mut report, finished) = perform(&args.table.lake, &flags, build).await?;
    warn(&mut report.warnings);
    if !flags.json {
        let lines = [compaction_lines(&report, flags.dry_run, finished.elapsed), finished.target().lines()];
        return print(lines.concat(), flags.dry_run);
    }
    let object = compaction_json(&report, flags.dry_run, finished.elapsed);
    print(vec![finished.target().added_to(object).to_string()], flags.dry_run)
}

pub(crate) fn compaction_json(report: &Compaction, dry_run: bool, elapsed: Duration) -> Value {
    let mut object = gain_json(report);
    let details = json!({
        "table": report.table.to_string(),
        "operation": Operation::Compact.name(),
        "dry_run": dry_run,
        "snapshot": report.snapshots.last().copied().map(SnapshotId::get),
        "snapshots": report.snapshots.iter().copied().map(SnapshotId::get).collect::<Vec<_>>(),
        "history_files_written": report.history_files_written,
        "bytes_read": report.bytes_read,
        "bytes_written": report.bytes_written,
        "attempts": report.attempts,
        "elapsed_ms": u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX),
        "warnings": report.warnings,
    });
    if let (Some(object), Value::Object(details)) = (object.as_object_mut(), details) {
        object.extend(details);
    }
    object
}

pub(crate) async fn repair(args: RepairArgs) -> Result<()> {
    let build = async {
        let (lake, table) = args.table.open().await?;
        Ok((lake, table.repair()))
    };
    let flags = args.commit.into_change(None);
    let (mut report, finished) = perform(&args.table.lake, &flags, build).await?;
    warn(&mut report.warnings);
    if !flags.json {
        let lines = [repair_lines(&report, flags.dry_run, finished.elapsed), finished.target().lines()];
        return print(lines.concat(), flags.dry_run);
    }
    let object = repair_json(&report, flags.dry_run, finished.elapsed);
    print(vec![finished.target().added_to(object).to_string()], flags.dry_run)
}

pub(crate) fn repair_json(report: &Repair, dry_run: bool, elapsed: Duration) -> Value {
    json!({
        "table": report.table.to_string(),
        "operation": Operation::Repair.name(),
        "dry_run": dry_run,
        "snapshot": report.snapshot.map(SnapshotId::get),
        "files_repaired": report.files_repaired.len(),
        "files": report.files_repaired,
        "attempts": report.attempts,
        "elapsed_ms": u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX),
        "warnings": report.warnings,
    })
}

/// What `check` says of a dry run, as JSON.
pub(crate) fn gain_json(report: &Compaction) -> Value {
    json!({
        "files_rewritten": report.files_rewritten,
        "data_files_written": report.data_files_written,
        "rows_purged": report.rows_purged,
        "bytes_before": report.bytes_before,
        "bytes_after": report.bytes_after,
    })
}

/// What `check` says of a dry run, for people.
pub(crate) fn gain_text(report: &Compaction) -> String {
    if report.files_rewritten == 0 {
        return "compaction would gain nothing".to_owned();
    }
    let (before, after) = (counted(report.files_rewritten, "file"), number(report.data_files_written));
    format!("`lakecull compact` would turn {before} into {after}: {}", sizes(report, true))
}

fn compaction_lines(report: &Compaction, dry_run: bool, elapsed: Duration) -> Vec<String> {
    let table = &report.table;
    if report.files_rewritten == 0 {
        return vec![format!("nothing to compact in {table}")];
    }
    let what =
        format!("{} of {table} into {}", counted(report.files_rewritten, "file"), number(report.data_files_written));
    let headline = match report.snapshots.as_slice() {
        [] => format!("would compact {what} {DRY_RUN}"),
        [only] => format!("compacted {what} in {} (snapshot {only})", duration(elapsed)),
        all @ [.., last] => {
            format!("compacted {what} in {} ({} snapshots, the last {last})", duration(elapsed), all.len())
        }
    };
    let mut lines = vec![headline, format!("files: {}", sizes(report, dry_run))];
    if !dry_run {
        lines.push("space: none is freed until `lakecull expire` and `lakecull cleanup` have run".to_owned());
    }
    lines
}

fn sizes(report: &Compaction, is_estimate: bool) -> String {
    let about = if is_estimate { "about " } else { "" };
    let sizes = format!("{} before, {about}{} after", bytes(report.bytes_before), bytes(report.bytes_after));
    match report.rows_purged {
        0 => sizes,
        rows => format!("{sizes}, without {}", counted(rows, "deleted row")),
    }
}

fn repair_lines(report: &Repair, dry_run: bool, elapsed: Duration) -> Vec<String> {
    let (table, files) = (&report.table, counted(report.files_repaired.len() as u64, "file"));
    let headline = match report.snapshot {
        Some(snapshot) => {
            format!("merged the deletes of {files} of {table} in {} (snapshot {snapshot})", duration(elapsed))
        }
        None if dry_run && !report.files_repaired.is_empty() => {
            format!("would merge the deletes of {files} of {table} {DRY_RUN}")
        }
        None => format!("nothing to repair in {table}: no deletes contradict each other"),
    };
    report.files_repaired.iter().cloned().chain([headline]).collect()
}
