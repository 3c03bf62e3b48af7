//! What a job did, as one table or one JSON object.

use std::path::Path;
use std::time::Duration;

use lakecull::chrono::SecondsFormat;
use lakecull::{JobReport, Report, SnapshotId, StepOutcome, StepResult};
use serde_json::{Value, json};

use crate::output::{self, bytes, counted, number};
use crate::report::duration;
use crate::{compact, erase, flags, reclaim};

pub(super) fn status_name(result: &StepResult) -> &'static str {
    match result.outcome {
        StepOutcome::Failed(_) => "failed",
        StepOutcome::Skipped(_) => "skipped",
        _ if result.is_done() => "done",
        _ => "incomplete",
    }
}

/// Puts each message in the job's terms, and shows it on standard error with its step and table.
pub(super) fn tell_trouble(report: &mut JobReport) {
    for result in &mut report.results {
        let place = format!("step {}, {}", result.step, table(result));
        let warnings = match &mut result.outcome {
            StepOutcome::Changed(report) => &mut report.warnings,
            StepOutcome::Compacted(report) => &mut report.warnings,
            StepOutcome::Repaired(report) => &mut report.warnings,
            StepOutcome::Expired(report) => &mut report.warnings,
            StepOutcome::Cleaned(report) => &mut report.warnings,
            StepOutcome::Erased(receipt) => {
                for remnant in &mut receipt.remaining {
                    remnant.reason = flags::for_job(&remnant.reason);
                    if !receipt.dry_run {
                        let (count, reason) = (number(remnant.count), &remnant.reason);
                        output::error(&format!("{place}: a copy remains: {} ({count}): {reason}", remnant.place));
                    }
                }
                &mut receipt.report.warnings
            }
            StepOutcome::Failed(error) => {
                output::error(&format!("{place}: {}", flags::for_job(&error.to_string())));
                continue;
            }
            _ => continue,
        };
        for warning in warnings {
            *warning = flags::for_job(warning);
            output::warning(&format!("{place}: {warning}"));
        }
    }
}

pub(super) fn to_json(job: &Path, report: &JobReport, elapsed: Duration) -> Value {
    json!({
        "operation": "run",
        "job": job.to_string_lossy(),
        "lake": report.lake,
        "branch": report.branch,
        "dry_run": report.dry_run,
        "now": report.now.to_rfc3339_opts(SecondsFormat::Micros, true),
        "complete": report.is_complete(),
        "elapsed_ms": u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX),
        "results": report.results.iter().map(|result| result_json(result, report.dry_run)).collect::<Vec<_>>(),
    })
}

fn result_json(result: &StepResult, dry_run: bool) -> Value {
    let (table, elapsed) = (result.table.as_ref(), result.elapsed);
    let mut json = json!({
        "step": result.step,
        "name": result.name,
        "line": result.line,
        "command": result.command,
        "table": table.map(ToString::to_string),
        "status": status_name(result),
        "report": null,
        "error": null,
        "reason": null,
    });
    let (key, value) = match &result.outcome {
        StepOutcome::Changed(report) => ("report", crate::report::to_json(report, dry_run, elapsed)),
        StepOutcome::Erased(receipt) => ("report", erase::receipt::to_json(receipt, elapsed)),
        StepOutcome::Compacted(report) => ("report", compact::compaction_json(report, dry_run, elapsed)),
        StepOutcome::Repaired(report) => ("report", compact::repair_json(report, dry_run, elapsed)),
        StepOutcome::Expired(report) => ("report", reclaim::expiry_json(report, table, dry_run, elapsed)),
        StepOutcome::Cleaned(report) => ("report", reclaim::cleanup_json(report, table, dry_run, elapsed)),
        StepOutcome::Failed(error) => {
            let (kind, message) = (crate::class(error).1, flags::for_job(&error.to_string()));
            ("error", json!({ "kind": kind, "message": message, "files_left": error.files_left() }))
        }
        StepOutcome::Skipped(reason) => ("reason", reason.as_str().into()),
        _ => return json,
    };
    json[key] = value;
    json
}

pub(super) fn to_lines(report: &JobReport, elapsed: Duration) -> Vec<String> {
    let row = |result: &StepResult| {
        let step = result.name.as_ref().map_or(result.step.to_string(), |name| format!("{} {name}", result.step));
        let status = match status_name(result) {
            "done" if report.dry_run => "preview".to_owned(),
            "done" => "done".to_owned(),
            other => other.to_uppercase(),
        };
        let snapshot = snapshot(result).map(|snapshot| snapshot.to_string()).unwrap_or_default();
        vec![step, result.command.to_owned(), table(result), status, snapshot, summary(result)]
    };
    let header = ["step", "command", "table", "status", "snapshot", "result"].map(str::to_owned).to_vec();
    let rows: Vec<_> = std::iter::once(header).chain(report.results.iter().map(row)).collect();
    let mut lines = output::aligned(&rows, &[4]);

    let counts = ["done", "incomplete", "failed", "skipped"].into_iter().filter_map(|status| {
        let count = report.results.iter().filter(|result| status_name(result) == status).count() as u64;
        let status = if report.dry_run && status == "done" { "previewed" } else { status };
        (count > 0).then(|| format!("{} {status}", number(count)))
    });
    let ending = match (report.dry_run, report.is_complete()) {
        (true, _) => " (dry run; nothing was changed)",
        (false, true) => "",
        (false, false) => "; running the job again is safe",
    };
    lines.push(format!("{} in {}{ending}", counts.collect::<Vec<_>>().join(", "), duration(elapsed)));
    lines.extend(report.lake.as_ref().map(|lake| format!("lake: {lake}")));
    lines.extend(report.branch.as_ref().map(|branch| format!("branch: {branch}")));
    lines.push(format!("now: {}", report.now.format("%Y-%m-%d %H:%M:%S UTC")));
    let mut not_checked = Vec::new();
    for result in &report.results {
        let StepOutcome::Erased(receipt) = &result.outcome else { continue };
        for place in receipt.not_checked.iter().map(|place| format!("  {place}")) {
            not_checked.extend((!not_checked.contains(&place)).then_some(place));
        }
    }
    lines.extend((!not_checked.is_empty()).then(|| "not checked:".to_owned()).into_iter().chain(not_checked));
    lines
}

fn table(result: &StepResult) -> String {
    result.table.as_ref().map_or("the lake".to_owned(), ToString::to_string)
}

fn snapshot(result: &StepResult) -> Option<SnapshotId> {
    match &result.outcome {
        StepOutcome::Changed(report) => report.snapshot,
        StepOutcome::Erased(receipt) => receipt.report.snapshot,
        StepOutcome::Compacted(report) => report.snapshots.last().copied(),
        StepOutcome::Repaired(report) => report.snapshot,
        _ => None,
    }
}

fn summary(result: &StepResult) -> String {
    match &result.outcome {
        StepOutcome::Changed(report) => format!("{}{}", changed_rows(report), unmatched(report)),
        StepOutcome::Erased(receipt) => {
            let (stored, live) = (counted(receipt.rows_erased, "stored row"), number(receipt.report.rows_deleted));
            format!("{stored} ({live} live){}", unmatched(&receipt.report))
        }
        StepOutcome::Compacted(report) if report.files_rewritten == 0 => "nothing to do".to_owned(),
        StepOutcome::Compacted(report) => format!(
            "{} into {}, {} into {}",
            counted(report.files_rewritten, "file"),
            number(report.data_files_written),
            bytes(report.bytes_before),
            bytes(report.bytes_after)
        ),
        StepOutcome::Repaired(report) => counted(report.files_repaired.len() as u64, "file"),
        StepOutcome::Expired(report) => {
            let expired = report.snapshots.len() as u64;
            format!("{} of {}", number(expired), counted(expired + report.snapshots_kept, "snapshot"))
        }
        StepOutcome::Cleaned(report) => {
            let waiting =
                (report.files_waiting > 0).then(|| format!("; {} within the grace", bytes(report.bytes_waiting)));
            let files = counted(report.files.len() as u64, "file");
            format!("{files}, {}{}", bytes(report.bytes_freed), waiting.unwrap_or_default())
        }
        StepOutcome::Failed(error) => crate::class(error).1.replace('_', " "),
        StepOutcome::Skipped(reason) => reason.clone(),
        _ => String::new(),
    }
}

fn changed_rows(report: &Report) -> String {
    let counts =
        [(report.rows_deleted, "deleted"), (report.rows_updated, "updated"), (report.rows_inserted, "inserted")];
    let counts: Vec<_> = counts.into_iter().filter(|(rows, _)| *rows > 0).collect();
    let text = match (counts.as_slice(), report.rows_before.filter(|_| report.rows_inserted == 0)) {
        ([], _) => "no rows".to_owned(),
        ([(rows, verb)], Some(all)) => format!("{} of {} {verb}", number(*rows), counted(all, "row")),
        _ => {
            counts.iter().map(|(rows, verb)| format!("{} {verb}", counted(*rows, "row"))).collect::<Vec<_>>().join(", ")
        }
    };
    if report.replayed { format!("done before: {text}") } else { text }
}

fn unmatched(report: &Report) -> String {
    let keys = report.keys.filter(|keys| keys.unmatched > 0);
    keys.map(|keys| format!("; {} of {} matched nothing", number(keys.unmatched), counted(keys.distinct, "key")))
        .unwrap_or_default()
}
