//! What a change did, for people and for scripts.

use std::time::Duration;

use futures::{FutureExt, TryStreamExt};
use lakecull::{KeyCounts, Lake, MergeCounts, Operation, OutputFormat, Report, Rows, SnapshotId, Zone};
use serde_json::{Value, json};

use crate::args::LakeArgs;
use crate::output::{self, bytes, counted, number, printable, shell_word};

/// Where a change was made.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) lake: &'a Lake,
    pub(crate) args: &'a LakeArgs,
}

impl Target<'_> {
    /// Names a lake that the arguments did not, and a branch that readers do not see.
    pub(crate) fn lines(self) -> Vec<String> {
        let lake = self.lake.address().filter(|_| self.args.is_from_variable());
        let branch = self.args.branch.as_ref().filter(|branch| *branch != "main");
        let lake = lake.map(|address| format!("lake: {address} (from LAKECULL_LAKE)"));
        lake.into_iter().chain(branch.map(|branch| format!("branch: {branch}; main is unchanged"))).collect()
    }

    /// A JSON report, with the keys `lake` and `branch`.
    pub(crate) fn added_to(self, mut report: Value) -> Value {
        (report["lake"], report["branch"]) = (json!(self.lake.address()), json!(self.args.branch));
        report
    }
}

pub(crate) struct Outcome<'a> {
    pub(crate) dry_run: bool,
    pub(crate) zone: Option<Zone>,
    pub(crate) has_message: bool,
    pub(crate) report: Report,
    pub(crate) elapsed: Duration,
    pub(crate) lake: &'a Lake,
    pub(crate) lake_args: &'a LakeArgs,
}

impl Outcome<'_> {
    pub(crate) fn to_json(&self) -> String {
        let mut object = to_json(&self.report, self.dry_run, self.elapsed);
        object["undo"] = self.undo_command().into();
        let object = self.target().added_to(object).to_string();
        match (self.sample(OutputFormat::JsonLines), object.strip_suffix('}')) {
            // The rows go in as text, since parsing them would round long numbers.
            (Some(rows), Some(start)) => format!("{start},\"sample\":[{}]}}", rows.trim_end().replace('\n', ",")),
            _ => object,
        }
    }

    fn target(&self) -> Target<'_> {
        Target { lake: self.lake, args: self.lake_args }
    }

    fn sample(&self, format: OutputFormat) -> Option<String> {
        // The rows are in memory, so there is nothing to wait for.
        let encoded = Rows::from(self.report.sample.as_ref()?).encode(format).try_concat().now_or_never()?;
        let encoded = encoded.inspect_err(|error| output::warning(&format!("the sample cannot be shown: {error}")));
        String::from_utf8(encoded.ok()?).ok()
    }

    pub(crate) fn to_text(&self) -> String {
        let report = &self.report;
        let mut lines = vec![self.headline()];
        lines.extend(self.target().lines());
        lines.extend((!report.replayed).then(|| self.files()));
        lines.extend(report.keys.map(keys));
        lines.extend(report.input.map(merge_input));
        lines.extend(report.time_zone.map(|zone| format!("time zone: {zone}")));
        lines.extend(self.space());
        lines.extend(report.hints.iter().map(|hint| format!("hint: {hint}")));
        lines.extend(self.undo_command().map(|command| format!("undo: {command}")));
        if report.sample.as_ref().is_some_and(|sample| sample.batch().num_rows() > 0) {
            lines.push(String::new());
            lines.extend(self.sample(OutputFormat::Table).iter().flat_map(|rows| rows.lines()).map(str::to_owned));
        }
        lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
    }

    fn headline(&self) -> String {
        let Report { table, snapshot, rows_deleted, rows_inserted, rows_updated, rows_before, attempts, .. } =
            &self.report;
        let [delete, insert, update, restore] = match self.dry_run && !self.report.replayed {
            true => ["would delete", "would insert", "would update", "would restore"],
            false => ["deleted", "inserted", "updated", "restored"],
        };
        let (deleted, inserted) = (counted(*rows_deleted, "row"), counted(*rows_inserted, "row"));
        let what = match (self.report.operation, rows_before) {
            (Operation::Append, _) => format!("{insert} {inserted} into {table}"),
            (Operation::Overwrite, _) => format!("{delete} {deleted} from {table} and {insert} {inserted}"),
            (Operation::Update, Some(all)) => {
                format!("{update} {} of {} in {table}", number(*rows_updated), counted(*all, "row"))
            }
            (Operation::Update, None) => format!("{update} {} in {table}", counted(*rows_updated, "row")),
            (Operation::Merge, _) => {
                let (updated, inserted) = (number(*rows_updated), number(*rows_inserted));
                format!("{update} {updated}, {} {inserted} and {} {deleted} in {table}", plain(insert), plain(delete))
            }
            (Operation::Undo, _) if *rows_deleted == 0 => format!("{restore} {inserted} to {table}"),
            (Operation::Undo, _) if *rows_inserted == 0 => format!("{delete} {deleted} from {table}"),
            (Operation::Undo, _) => format!("{restore} {inserted} to {table} and {delete} {deleted}"),
            (_, Some(all)) => format!("{delete} {} of {} from {table}", number(*rows_deleted), counted(*all, "row")),
            (_, None) => format!("{delete} {deleted} from {table}"),
        };
        let ending = match snapshot {
            Some(earlier) if self.report.replayed => {
                return format!("already done: snapshot {earlier} {what}; nothing was committed now");
            }
            Some(snapshot) if *attempts > 1 => format!("snapshot {snapshot}, after {attempts} attempts"),
            Some(snapshot) => format!("snapshot {snapshot}"),
            None if self.dry_run => return format!("{what} (dry run; nothing was written)"),
            None => "nothing to commit".to_owned(),
        };
        let time = duration(self.elapsed);
        format!("{what} in {time} ({ending})")
    }

    fn files(&self) -> String {
        let report = &self.report;
        let dropped_after_reading = report.files_dropped - report.files_dropped_unread;
        let changed_after_reading = dropped_after_reading + report.files_masked + report.files_rewritten;
        // A merge or a dedupe can find its keys in a file and still change nothing there.
        let by_key = matches!(report.operation, Operation::Merge | Operation::Dedupe);
        let idle = if by_key { "read and left alone" } else { "read without a match" };
        let counts = [
            (report.data_files_written, "added"),
            (report.files_dropped_unread, "dropped unread"),
            (dropped_after_reading, "dropped"),
            (report.files_masked, "masked"),
            (report.files_rewritten, "rewritten"),
            (report.files_scanned.saturating_sub(changed_after_reading), idle),
            (report.files_skipped, "skipped"),
        ];
        let counts: Vec<String> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", number(*count)))
            .collect();
        let traffic = match self.report.operation {
            Operation::Append => format!("{} written", bytes(report.bytes_written)),
            _ => format!("{} read", bytes(report.bytes_read)),
        };
        format!("files: {}; {traffic}", if counts.is_empty() { "none".to_owned() } else { counts.join(", ") })
    }

    /// Deleted rows stay in storage, which surprises those who delete to make room.
    fn space(&self) -> Option<String> {
        let report = &self.report;
        let commands = match report.files_masked {
            0 => "`lakecull expire` and `cleanup`",
            _ => "`lakecull compact`, `expire` and `cleanup`",
        };
        let has_left_files = report.files_masked + report.files_dropped + report.files_rewritten > 0;
        (report.rows_deleted > 0 && has_left_files).then(|| format!("space: none is freed until {commands} have run"))
    }

    /// The command that takes the change back, where there is one.
    fn undo_command(&self) -> Option<String> {
        let snapshot = self.report.snapshot.filter(|_| self.report.undoable)?;
        let address = match &self.lake_args.catalog {
            Some(name) => format!("--catalog {}", shell_word(name)),
            None => shell_word(self.lake.address()?).into_owned(),
        };
        let table = self.report.table.to_string();
        let mut command = format!("lakecull undo {address} {} --snapshot {snapshot}", shell_word(&table));
        // The restored rows are partitioned anew, in the zone that the undo is given.
        let (lake, zone) = (self.lake_args, self.zone.map(|zone| zone.to_string()));
        for (flag, value) in [
            ("--branch", &lake.branch),
            ("--metadata-schema", &lake.metadata_schema),
            ("--override-data-path", &lake.override_data_path),
            ("--time-zone", &zone),
        ] {
            command.extend(value.as_deref().map(|value| format!(" {flag} {}", shell_word(value))));
        }
        for option in lake.options_without_secrets() {
            command.push_str(&format!(" --catalog-option {}", shell_word(option)));
        }
        // The lake may refuse a commit without a message.
        if self.has_message {
            command.push_str(" --message undo");
        }
        Some(command)
    }
}

pub(crate) fn to_json(report: &Report, dry_run: bool, elapsed: Duration) -> Value {
    let own = json!({
        "dry_run": dry_run,
        "replayed": report.replayed,
        "rows_inserted": report.rows_inserted,
        "rows_updated": report.rows_updated,
        "rows_before": report.rows_before,
        "files_dropped_unread": report.files_dropped_unread,
        "files_masked": report.files_masked,
        "input_rows": report.input.map(|input| input.read),
        "input_superseded": report.input.map(|input| input.superseded),
        "input_unchanged": report.input.map(|input| input.unchanged),
        "input_late": report.input.map(|input| input.late),
        "input_absent": report.input.map(|input| input.absent),
        "hints": report.hints,
    });
    with_counts(own, report, elapsed)
}

/// Adds the keys that a change's report and an erasure's receipt share.
pub(crate) fn with_counts(own: Value, report: &Report, elapsed: Duration) -> Value {
    let mut object = json!({
        "table": report.table.to_string(),
        "operation": report.operation.name(),
        "snapshot": report.snapshot.map(SnapshotId::get),
        "rows_deleted": report.rows_deleted,
        "files_skipped": report.files_skipped,
        "files_scanned": report.files_scanned,
        "files_dropped": report.files_dropped,
        "files_rewritten": report.files_rewritten,
        "delete_files_written": report.delete_files_written,
        "data_files_written": report.data_files_written,
        "bytes_read": report.bytes_read,
        "bytes_written": report.bytes_written,
        "attempts": report.attempts,
        "elapsed_ms": u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX),
        "keys_read": report.keys.map(|keys| keys.read),
        "keys_blank": report.keys.map(|keys| keys.blank),
        "keys_distinct": report.keys.map(|keys| keys.distinct),
        "keys_unmatched": report.keys.map(|keys| keys.unmatched),
        "time_zone": report.time_zone.map(|zone| zone.to_string()),
        "warnings": report.warnings,
    });
    if let (Value::Object(object), Value::Object(own)) = (&mut object, own) {
        object.extend(own);
    }
    object
}

/// A verb that follows another in one clause.
fn plain(verb: &str) -> &str {
    verb.trim_start_matches("would ")
}

fn merge_input(input: MergeCounts) -> String {
    let idle = [
        (input.superseded, "superseded by a later one"),
        (input.unchanged, "unchanged"),
        (input.late, "older than the stored row"),
        (input.absent, "deleting an absent key"),
    ];
    let idle = idle.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!(", {} {why}", number(*count)));
    format!("input: {} read{}", counted(input.read, "row"), idle.collect::<String>())
}

pub(crate) fn duration(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        0..10 => format!("{} ms", elapsed.as_millis()),
        seconds => format!("{seconds} s"),
    }
}

pub(crate) fn keys(keys: KeyCounts) -> String {
    let (read, blank, unmatched) = (number(keys.read), number(keys.blank), number(keys.unmatched));
    let distinct =
        if keys.distinct == keys.read { String::new() } else { format!(" ({} distinct)", number(keys.distinct)) };
    format!("keys: {read} read{distinct}, {blank} blank, {unmatched} matched nothing")
}
