//! `expire` and `cleanup`: their flags and their reports.

use std::time::{Duration, Instant};

use clap::Args;
use lakecull::{Cleanup, CleanupReport, Expire, ExpireReport, Result, TableName, age};
use serde_json::{Value, json};

use crate::args::{LakeArgs, table_name};
use crate::output::{bytes, counted, number, printable};
use crate::progress::ProgressBar;
use crate::report::Target;
use crate::{flags, output, signals};

#[derive(Args)]
#[command(after_help = "\
Examples:
  lakecull expire LAKE --older-than 7d
  lakecull expire iceberg:https://catalog.example sales.daily --dry-run

What has expired can no longer be read or undone. Its data files stay until `lakecull cleanup`.")]
pub(crate) struct ExpireArgs {
    #[command(flatten)]
    pub(crate) lake: LakeArgs,
    /// On Iceberg, only this table. A DuckLake's snapshots belong to the whole lake
    #[arg(value_name = "TABLE", value_parser = table_name)]
    table: Option<TableName>,
    /// Expire snapshots older than this, such as 0s, 36h or 90d [default: the lake's or the table's setting]
    #[arg(long, value_name = "AGE", value_parser = age::parse, allow_hyphen_values = true)]
    older_than: Option<Duration>,
    /// Say what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the report as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  lakecull cleanup LAKE --dry-run
  lakecull cleanup LAKE events --older-than 7d

Until a change commits, its files are orphans. Keep the grace longer than your longest write.")]
pub(crate) struct CleanupArgs {
    #[command(flatten)]
    pub(crate) lake: LakeArgs,
    /// Only in this table's folder
    #[arg(value_name = "TABLE", value_parser = table_name)]
    table: Option<TableName>,
    /// The grace, such as 0s, 36h or 90d [default: a DuckLake's delete_older_than or 2d; 3d on Iceberg]
    #[arg(long, value_name = "AGE", value_parser = age::parse, allow_hyphen_values = true)]
    older_than: Option<Duration>,
    /// Remove only the files that a DuckLake has released, and none that its catalog does not know
    #[arg(long)]
    no_orphans: bool,
    /// Also remove the orphans that DuckDB left. Only if no other DuckLake has a table in the same folder
    #[arg(long, conflicts_with = "no_orphans")]
    all_orphans: bool,
    /// List what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the report as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

/// A signal simply ends the process: each commit is whole or absent, and running again finishes the work.
pub(crate) async fn expire(args: ExpireArgs) -> Result<()> {
    let (started, spinner) = (Instant::now(), ProgressBar::on_terminal());
    let lake = args.lake.builder()?.open().await?;
    let expire = match &args.table {
        Some(name) => lake.table(name.clone())?.expire(),
        None => lake.expire(),
    };
    let mut report = args.older_than.into_iter().fold(expire, Expire::older_than).dry_run(args.dry_run).await?;
    drop(spinner);
    warn(&mut report.warnings);
    let object = || expiry_json(&report, args.table.as_ref(), args.dry_run, started.elapsed());
    let target = Target { lake: &lake, args: &args.lake };
    let lines = || [expiry_lines(&report, args.dry_run), target.lines()].concat();
    print(if args.json { vec![target.added_to(object()).to_string()] } else { lines() }, args.dry_run)
}

pub(crate) async fn cleanup(args: CleanupArgs) -> Result<()> {
    let (started, cancel, bar) = (Instant::now(), signals::listen()?, ProgressBar::on_terminal());
    let lake = cancel.unless_cancelled(args.lake.builder()?.open()).await?;
    let cleanup = match &args.table {
        Some(name) => lake.table(name.clone())?.cleanup(),
        None => lake.cleanup(),
    };
    let cleanup = args.older_than.into_iter().fold(cleanup, Cleanup::older_than).orphans(!args.no_orphans);
    let cleanup = if args.all_orphans { cleanup.all_orphans() } else { cleanup };
    let mut report = cleanup.dry_run(args.dry_run).cancel_with(&cancel).on_progress(bar.callback()).await?;
    drop(bar);
    warn(&mut report.warnings);
    let object = || cleanup_json(&report, args.table.as_ref(), args.dry_run, started.elapsed());
    let target = Target { lake: &lake, args: &args.lake };
    let lines = || [cleanup_lines(&report, args.dry_run), target.lines()].concat();
    print(if args.json { vec![target.added_to(object()).to_string()] } else { lines() }, args.dry_run)
}

pub(crate) fn expiry_json(report: &ExpireReport, table: Option<&TableName>, dry_run: bool, elapsed: Duration) -> Value {
    json!({
        "operation": "expire",
        "table": table.map(TableName::to_string),
        "dry_run": dry_run,
        "snapshots_expired": report.snapshots.len(),
        "snapshots": report.snapshots.iter().map(|snapshot| snapshot.get()).collect::<Vec<_>>(),
        "snapshots_kept": report.snapshots_kept,
        "references_removed": report.references,
        "files_released": report.files_released,
        "inlined_rows_removed": report.inlined_rows_removed,
        "elapsed_ms": millis(elapsed),
        "warnings": report.warnings,
    })
}

fn expiry_lines(report: &ExpireReport, dry_run: bool) -> Vec<String> {
    let (verb, ending) = if dry_run { ("would expire", DRY_RUN) } else { ("expired", "") };
    let (expired, kept) = (report.snapshots.len() as u64, report.snapshots_kept);
    let mut lines = vec![format!("{verb} {} of {}{ending}", number(expired), counted(expired + kept, "snapshot"))];
    if !report.references.is_empty() {
        lines.push(format!("tags and branches past their age limit: {}", report.references.join(", ")));
    }
    if report.inlined_rows_removed > 0 {
        lines.push(format!("catalog: {}", counted(report.inlined_rows_removed, "dead inlined row")));
    }
    let released = report.files_released.filter(|files| *files > 0);
    lines.extend(released.map(|files| format!("files: {} no longer needed", number(files))));
    if !dry_run && report.files_released.unwrap_or(expired) > 0 {
        lines.push("hint: no space is freed until `lakecull cleanup`".to_owned());
    }
    lines
}

pub(crate) fn cleanup_json(
    report: &CleanupReport,
    table: Option<&TableName>,
    dry_run: bool,
    elapsed: Duration,
) -> Value {
    json!({
        "operation": "cleanup",
        "table": table.map(TableName::to_string),
        "dry_run": dry_run,
        "files_removed": report.files.len(),
        "orphans_removed": orphans(report),
        "bytes_freed": report.bytes_freed,
        "files": report.files.iter().map(|file| &file.location).collect::<Vec<_>>(),
        "older_than_s": report.older_than.as_secs(),
        "files_waiting": report.files_waiting,
        "bytes_waiting": report.bytes_waiting,
        "files_kept": report.files_kept,
        "elapsed_ms": millis(elapsed),
        "warnings": report.warnings,
    })
}

fn cleanup_lines(report: &CleanupReport, dry_run: bool) -> Vec<String> {
    let listed = report.files.iter().filter(|_| dry_run);
    let mut lines: Vec<String> = listed.map(|file| file.location.clone()).collect();
    let (files, size) = (counted(report.files.len() as u64, "file"), bytes(report.bytes_freed));
    lines.push(match dry_run {
        true => format!("would remove {files} and free {size}{DRY_RUN}"),
        false => format!("removed {files} and freed {size}"),
    });
    if orphans(report) > 0 {
        let count = number(orphans(report) as u64);
        lines.push(format!("orphans: {count} of them, unknown to the catalog; --no-orphans leaves such files"));
    }
    if report.files_waiting > 0 {
        let (files, size) = (counted(report.files_waiting, "file"), bytes(report.bytes_waiting));
        lines.push(format!("waiting: {files} of {size}, within the grace of {}", age::text(report.older_than)));
    }
    if report.files_kept > 0 {
        lines.push(format!("kept: {} that this run may not remove", counted(report.files_kept, "file")));
    }
    lines
}

const DRY_RUN: &str = " (dry run; nothing was changed)";

fn orphans(report: &CleanupReport) -> usize {
    report.files.iter().filter(|file| file.is_orphan).count()
}

fn millis(elapsed: Duration) -> u64 {
    u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX)
}

pub(crate) fn warn(warnings: &mut [String]) {
    for warning in warnings {
        *warning = flags::for_options(warning);
        output::warning(warning);
    }
}

/// Once the work is done, failing to describe it must not look like failing to do it.
pub(crate) fn print(lines: Vec<String>, dry_run: bool) -> Result<()> {
    match output::line(&lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")) {
        Err(error) if dry_run => return Err(error),
        Err(error) => output::warning(&format!("the work is done, but {error}")),
        Ok(_) => {}
    }
    Ok(())
}
