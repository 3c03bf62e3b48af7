//! The receipt, for people and for scripts. It names neither the lake nor a file, since a path can hold a value.

use std::time::Duration;

use lakecull::chrono::SecondsFormat;
use lakecull::{Receipt, Remnant};
use serde_json::{Value, json};

use crate::output::{bytes, counted, number, printable};

pub(crate) fn to_json(receipt: &Receipt, elapsed: Duration) -> Value {
    let remnant = |one: &Remnant| json!({ "place": one.place.name(), "count": one.count, "reason": one.reason });
    let own = json!({
        "dry_run": receipt.dry_run,
        "complete": receipt.is_complete(),
        "time": receipt.time.to_rfc3339_opts(SecondsFormat::Secs, true),
        "author": receipt.author,
        "message": receipt.message,
        "columns": receipt.columns,
        "rows_erased": receipt.rows_erased,
        "files_replaced": receipt.files_replaced,
        "files_removed": receipt.files_removed,
        "remaining": receipt.remaining.iter().map(remnant).collect::<Vec<_>>(),
        "not_checked": receipt.not_checked,
        "version": env!("CARGO_PKG_VERSION"),
    });
    crate::report::with_counts(own, &receipt.report, elapsed)
}

pub(super) fn to_text(receipt: &Receipt, elapsed: Duration) -> String {
    let mut lines = Vec::new();
    let remnants =
        receipt.remaining.iter().map(|one| format!("  {} ({}): {}", one.place, number(one.count), one.reason));
    if receipt.dry_run {
        lines.extend(counts(receipt).lines().map(str::to_owned));
        lines[0].push_str(" (dry run; nothing was changed)");
        lines.extend((!receipt.remaining.is_empty()).then(|| "places:".to_owned()).into_iter().chain(remnants));
    } else {
        let report = &receipt.report;
        let ending = report.snapshot.map_or("nothing to commit".to_owned(), |snapshot| format!("snapshot {snapshot}"));
        lines.push(format!("erased {} in {} ({ending})", rows(receipt), crate::report::duration(elapsed)));
        lines.push(format!(
            "files: {} replaced, {} removed, {} skipped; {} read",
            number(receipt.files_replaced),
            number(receipt.files_removed),
            number(report.files_skipped),
            bytes(report.bytes_read)
        ));
        lines.extend(report.keys.map(crate::report::keys));
        lines.extend(report.time_zone.map(|zone| format!("time zone: {zone}")));
        let searched = format!("a second search at {}", receipt.time.format("%Y-%m-%d %H:%M:%S UTC"));
        lines.push(match receipt.is_complete() {
            true => format!("complete: {searched} found no copy in the history, the table's folders or the catalog"),
            false => format!("NOT COMPLETE: {searched} found:"),
        });
        lines.extend(remnants);
    }
    lines.push("not checked:".to_owned());
    lines.extend(receipt.not_checked.iter().map(|place| format!("  {place}")));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

/// What an erasure is about to do.
pub(super) fn counts(receipt: &Receipt) -> String {
    let report = &receipt.report;
    let mut lines = vec![
        format!("would erase {}", rows(receipt)),
        format!("files: {} to replace, {} skipped", number(receipt.files_replaced), number(report.files_skipped)),
    ];
    lines.extend(report.keys.map(crate::report::keys));
    lines.extend(report.time_zone.map(|zone| format!("time zone: {zone}")));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

fn rows(receipt: &Receipt) -> String {
    let (stored, live) = (counted(receipt.rows_erased, "stored row"), number(receipt.report.rows_deleted));
    format!("{stored} ({live} live) from all history of {}", receipt.report.table)
}
