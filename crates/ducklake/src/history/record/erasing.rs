//! What an erasure keeps in its own record, and what it takes out of earlier ones.

use lakecull_core::OnceKey;
use lakecull_core::erasure::{RowCounts, Secrets};

use super::{Record, VERSION, search_mark};
use crate::history::footprint::MAX_IDS;
use crate::ids::Ids;

/// What stays of a request's digest: too little to confirm a guess at the request.
const DIGEST_DIGITS: usize = 4;

impl Record {
    pub(crate) fn of_erasure(self, tables: &Ids, originals: &Ids, kept: Vec<String>) -> Self {
        let namesakes = tables.iter().filter(|table| *table != self.table).collect();
        Self { namesakes, originals: originals.to_text(), kept, touched: None, ..self }
    }

    pub(crate) fn table(&self) -> i64 {
        self.table
    }

    pub(crate) fn originals(&self) -> Ids {
        Ids::from_text(&self.originals, MAX_IDS).unwrap_or_default()
    }

    /// Whether this is the text of [`tag_only`](Self::tag_only).
    pub(crate) fn is_tag_only(text: &str) -> bool {
        text.starts_with(&format!(r#"{{"lakecull":{VERSION},"tag":""#)) && text.matches(',').count() == 1
    }

    /// Leaves out the erased rows that the commit counted, and its secrets. Says whether anything changed.
    pub(crate) fn clear(&mut self, erased: RowCounts, redact: &dyn Fn(&str) -> Option<String>) -> bool {
        // Its condition holds only counts and the names of columns.
        if self.operation == "erase" {
            return false;
        }
        self.deleted = self.deleted.saturating_sub(erased.deleted);
        self.inserted = self.inserted.saturating_sub(erased.inserted);
        let updated = self.updated.map(|rows| rows.saturating_sub(erased.deleted.min(erased.inserted)));
        self.updated = updated.map(|rows| rows.min(self.deleted).min(self.inserted)).filter(|rows| *rows > 0);

        // Numbers and times are recorded as they were written, and may be what singled the row out.
        let is_undo = !self.undoes.is_empty();
        let blanked =
            self.condition.take_if(|text| !is_undo && (erased.deleted > 0 || redact(text).is_some())).is_some();
        let mut changed = blanked || erased != RowCounts::default();
        for key in &mut self.keys {
            let Some(redacted) = redact(key) else { continue };
            let old = OnceKey::Caller(std::mem::replace(key, redacted));
            for mark in self.marks.iter_mut().filter(|mark| **mark == search_mark(self.table, &old)) {
                *mark = erased_key_mark(self.table, &old).unwrap_or_default();
            }
            changed = true;
        }
        if let Some(request) = self.request.as_mut().filter(|_| changed) {
            request.truncate(request.floor_char_boundary(DIGEST_DIGITS));
        }
        changed
    }

    /// Whether the commit carried this key until an erasure took a secret out of it. A job that is repeated under the
    /// key must still not run twice.
    pub(in crate::history) fn once_had(&self, key: &OnceKey) -> bool {
        let OnceKey::Caller(text) = key else { return false };
        let fits = |redacted: &String| {
            let (start, end) = (redacted.split(Secrets::MARK).next(), redacted.rsplit(Secrets::MARK).next());
            start.is_some_and(|start| text.starts_with(start)) && end.is_some_and(|end| text.ends_with(end))
        };
        erased_key_mark(self.table, key).is_some_and(|mark| self.marks.contains(&mark)) && self.keys.iter().any(fits)
    }
}

/// The [`search_mark`] of a key that held a secret. One wrong guess at the key in 65,536 gives the same.
pub(in crate::history) fn erased_key_mark(table: i64, key: &OnceKey) -> Option<String> {
    let OnceKey::Caller(key) = key else { return None };
    Some(format!("erased-{table}-{:04x}.", crc32fast::hash(key.as_bytes()) & 0xffff))
}
