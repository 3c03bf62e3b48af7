//! A snapshot's summary after an erasure: its counts lowered, and no value left in its text.

use lakecull_core::Result;
use lakecull_core::erasure::Secrets;
use percent_encoding::percent_decode_str;

use super::past::Manifest;
use super::plan::{Fate, Plan};
use crate::commit::{Change, Tally};
use crate::history;
use crate::manifest::Status;
use crate::metadata::Summary;

const PARTITIONS: &str = "partitions.";
/// How the keys begin whose values are counts or ids. Streaming writers find their last commit by some of them.
const MACHINE_KEYS: [&str; 21] = [
    "operation",
    "added-",
    "deleted-",
    "removed-",
    "total-",
    "changed-",
    "manifests-",
    "entries-",
    "partition-summaries-",
    "engine-",
    "iceberg-",
    "app-",
    "source-snapshot-id",
    "published-wap-id",
    "wap.",
    "spark.",
    "flink.",
    "kafka.",
    "trino_",
    "replace-partitions",
    "lakecull.",
];

/// What one changed entry counted for, and what its stand-ins do.
pub(super) struct Recount {
    status: Status,
    snapshot: i64,
    before: Tally,
    after: Tally,
}

pub(super) fn recounts(plan: &Plan<'_>, manifest: &Manifest) -> Result<Vec<Recount>> {
    let mut recounts = Vec::new();
    for entry in &manifest.entries {
        let Fate::GivesWayTo(parts) = plan.fate(entry) else { continue };
        let (old, mut after) = (&plan.past.files[entry.file], Tally::default());
        parts.iter().try_for_each(|new| after.add(Tally::of(new.content, new.record_count, new.counted_size())))?;
        let before = Tally::of(old.content, old.record_count, old.size);
        recounts.push(Recount { status: entry.status, snapshot: entry.snapshot, before, after });
    }
    Ok(recounts)
}

/// Corrects the counts of a snapshot whose manifests have these changes.
pub(super) fn recount<'r>(
    summary: &mut Summary,
    snapshot: i64,
    changes: impl Iterator<Item = &'r Recount>,
) -> Result<()> {
    let mut sums =
        [Change::Added, Change::Removed, Change::Total].map(|kind| (kind, Tally::default(), Tally::default()));
    for change in changes {
        for (kind, before, after) in &mut sums {
            let counts = match kind {
                Change::Added => change.status == Status::Added && change.snapshot == snapshot,
                Change::Removed => change.status == Status::Deleted && change.snapshot == snapshot,
                Change::Total => change.status != Status::Deleted,
            };
            if counts {
                before.add(change.before)?;
                after.add(change.after)?;
            }
        }
    }
    sums.into_iter().for_each(|(kind, before, after)| Tally::correct(summary, kind, before, after));
    Ok(())
}

/// Drops the optional counts by partition, whose keys are partition values.
pub(super) fn drop_partitions(summary: &mut Summary) {
    summary.retain(|key, _| !key.starts_with(PARTITIONS) && key != "partition-summaries-included");
}

/// Takes the secrets out of what people and their programs have written into a summary. Says whether there were any.
pub(super) fn redact(summary: &mut Summary, secrets: &Secrets) -> bool {
    let mut found = history::redact_record(summary, secrets);
    let is_free_text =
        |key: &&String| !key.starts_with(PARTITIONS) && !MACHINE_KEYS.iter().any(|start| key.starts_with(start));
    for key in summary.keys().filter(is_free_text).cloned().collect::<Vec<_>>() {
        let (new_key, new_value) = (secrets.redact(&key), secrets.redact(&summary[&key]));
        if (new_key.is_some() || new_value.is_some())
            && let Some(value) = summary.remove(&key)
        {
            summary.insert(new_key.unwrap_or(key), new_value.unwrap_or(value));
            found = true;
        }
    }
    found
}

/// Whether the counts by partition spell a secret.
pub(super) fn partitions_hold(summary: &Summary, secrets: &Secrets) -> bool {
    let values = summary.keys().filter_map(|key| key.strip_prefix(PARTITIONS)).flat_map(|path| path.split('/'));
    let mut values = values.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value).replace('+', " "));
    values.any(|value| secrets.occur_in(&percent_decode_str(&value).decode_utf8_lossy()))
}
