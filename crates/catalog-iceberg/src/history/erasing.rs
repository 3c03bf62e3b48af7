//! What an erasure takes out of lakecull's earlier records.

use lakecull_core::erasure::{RowCounts, Secrets};
use lakecull_core::{CommitRecord, OnceKey, Operation};

use super::{AUTHOR, CALLER_KEY, CONDITION, MESSAGE, REQUEST, ROWS_DELETED, ROWS_INSERTED, ROWS_UPDATED, read_record};
use crate::metadata::Summary;

/// The [`check_value`] of each idempotency key that has lost a secret.
const ERASED_KEYS: &str = "lakecull.erased-keys";
/// What stays of a request's digest: too little to confirm a guess at the request.
const DIGEST_DIGITS: usize = 4;

/// Lowers the counts of the summary's record, if it has one, by the erased rows that its commit counted.
pub(crate) fn lower_record(summary: &mut Summary, erased: impl FnOnce() -> RowCounts) {
    let Some(record) = read_record(summary) else { return };
    let erased = erased();
    let deleted = record.rows_deleted.saturating_sub(erased.deleted);
    let inserted = record.rows_inserted.saturating_sub(erased.inserted);
    let updated = record.rows_updated.saturating_sub(erased.inserted.min(erased.deleted)).min(deleted).min(inserted);
    for (key, count) in [(ROWS_DELETED, deleted), (ROWS_INSERTED, inserted), (ROWS_UPDATED, updated)] {
        summary.entry(key.to_owned()).and_modify(|text| *text = count.to_string());
    }
    // Numbers and times are recorded as they were written, and may be what singled the row out.
    if erased.deleted > 0 && chose_rows(&record) {
        summary.remove(CONDITION);
    }
    if erased != RowCounts::default() {
        shorten_digest(summary);
    }
}

/// Takes the secrets out of the summary's record. Says whether there were any.
pub(crate) fn redact_record(summary: &mut Summary, secrets: &Secrets) -> bool {
    let is_telling = summary.get(CONDITION).is_some_and(|condition| secrets.occur_in(condition));
    // Undo evaluates a condition, so one with a gap would be worse than none.
    let mut found =
        is_telling && read_record(summary).as_ref().is_none_or(chose_rows) && summary.remove(CONDITION).is_some();
    let mut check_values = String::new();
    for (key, text) in summary.iter_mut() {
        let is_key = key.starts_with(CALLER_KEY);
        if (is_key || key == AUTHOR || key == MESSAGE)
            && let Some(redacted) = secrets.redact(text)
        {
            check_values.extend(is_key.then(|| check_value(text)));
            (*text, found) = (redacted, true);
        }
    }
    if !check_values.is_empty() {
        summary.entry(ERASED_KEYS.to_owned()).or_default().push_str(&check_values);
    }
    if found {
        shorten_digest(summary);
    }
    found
}

/// Whether the commit carried this key until an erasure took a secret out of it. A job that is repeated under the key
/// must still not run twice.
pub(super) fn once_had(summary: &Summary, key: &OnceKey) -> bool {
    let OnceKey::Caller(text) = key else { return false };
    let fits = |(name, redacted): (&String, &String)| {
        let (start, end) = (redacted.split(Secrets::MARK).next(), redacted.rsplit(Secrets::MARK).next());
        name.starts_with(CALLER_KEY)
            && start.is_some_and(|start| text.starts_with(start))
            && end.is_some_and(|end| text.ends_with(end))
    };
    summary.get(ERASED_KEYS).is_some_and(|values| values.contains(&check_value(text))) && summary.iter().any(fits)
}

/// One wrong guess at the key in 65,536 gives the same.
fn check_value(key: &str) -> String {
    format!("{:04x}.", crc32fast::hash(key.as_bytes()) & 0xffff)
}

/// The condition of an undo or an erasure holds only a snapshot, or counts and the names of columns.
fn chose_rows(record: &CommitRecord) -> bool {
    !matches!(record.operation, Operation::Undo | Operation::Erase)
}

fn shorten_digest(summary: &mut Summary) {
    if let Some(digest) = summary.get_mut(REQUEST) {
        digest.truncate(digest.floor_char_boundary(DIGEST_DIGITS));
    }
}
