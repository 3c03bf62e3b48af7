//! Which snapshots and references a table's retention settings let go. The rules are the specification's.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use lakecull_core::{Error, Result};
use serde_json::Value as Json;

use super::{MAIN, Metadata, Snapshot, plain};

const DEFAULT_SNAPSHOT_AGE_MS: i64 = 5 * 24 * 3600 * 1000;

/// Snapshots and references to take out of a table's metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Removal {
    /// Oldest first.
    pub(crate) snapshots: Vec<i64>,
    pub(crate) refs: Vec<String>,
}

impl Removal {
    pub(crate) fn is_empty(&self) -> bool {
        self.snapshots.is_empty() && self.refs.is_empty()
    }

    /// Whether the table has none of them.
    pub(crate) fn is_done_in(&self, table: &Metadata) -> bool {
        self.snapshots.iter().all(|id| table.snapshot(*id).is_none())
            && self.refs.iter().all(|name| !table.refs.contains_key(name))
    }
}

/// What an expiry takes, and what it must leave.
#[derive(Debug, Default)]
pub(crate) struct Expiry {
    pub(crate) removal: Removal,
    /// The snapshots that are old enough to go, but stay. The head of the main branch is not counted.
    pub(crate) spared: HashSet<i64>,
    /// For people: what keeps those.
    pub(crate) spared_by: BTreeSet<String>,
}

impl Metadata {
    /// `older_than` takes the place of the table's own age limit. That of a branch still holds.
    pub(crate) fn expiry(&self, older_than: Option<Duration>, now_ms: i64) -> Result<Expiry> {
        let of_table = |name: &str| {
            let key = format!("history.expire.{name}");
            setting(self.property(&key), || format!("the table property {key}"))
        };
        let table_age = match older_than {
            Some(age) => i64::try_from(age.as_millis()).unwrap_or(i64::MAX),
            None => of_table("max-snapshot-age-ms")?.unwrap_or(DEFAULT_SNAPSHOT_AGE_MS),
        };
        let (table_count, table_ref_age) = (of_table("min-snapshots-to-keep")?, of_table("max-ref-age-ms")?);
        let is_within = |snapshot: &Snapshot, age: i64| now_ms.saturating_sub(snapshot.timestamp_ms) < age;

        let (mut expiry, mut kept, mut on_a_ref) = (Expiry::default(), HashSet::new(), HashSet::new());
        for (name, reference) in &self.refs {
            let is_tag = reference.get("type").and_then(Json::as_str).is_some_and(|ty| ty.eq_ignore_ascii_case("tag"));
            let label = format!("{} {name}", if is_tag { "tag" } else { "branch" });
            let own = |key: &str| {
                setting(reference.get(key).cloned().and_then(plain).as_deref(), || format!("{key} of {label}"))
            };
            let Some(head) = reference.get("snapshot-id").and_then(Json::as_i64).and_then(|id| self.snapshot(id))
            else {
                continue;
            };
            if name != MAIN && own("max-ref-age-ms")?.or(table_ref_age).is_some_and(|age| !is_within(head, age)) {
                expiry.removal.refs.push(name.clone());
                continue;
            }
            let count = own("min-snapshots-to-keep")?.or(table_count).unwrap_or(1).max(1);
            let age = own("max-snapshot-age-ms")?.unwrap_or(table_age);
            let mut is_keeping = true;
            for (snapshot, depth) in self.ancestors_of(Some(head.id)).zip(0..).take(if is_tag { 1 } else { usize::MAX })
            {
                on_a_ref.insert(snapshot.id);
                is_keeping &= depth < count || is_within(snapshot, age);
                if is_keeping {
                    kept.insert(snapshot.id);
                }
                if is_keeping && !is_within(snapshot, table_age) && Some(snapshot.id) != self.head {
                    expiry.spared.insert(snapshot.id);
                    expiry.spared_by.insert(match depth {
                        0 => label.clone(),
                        _ if depth < count => format!("min-snapshots-to-keep on {label}"),
                        _ => format!("max-snapshot-age-ms of {label}"),
                    });
                }
            }
        }

        // A snapshot on no branch may be staged for publishing, so it gets the table's age limit.
        let is_staged = |snapshot: &Snapshot| !on_a_ref.contains(&snapshot.id) && is_within(snapshot, table_age);
        let mut going: Vec<&Snapshot> =
            self.snapshots().filter(|snapshot| !kept.contains(&snapshot.id) && !is_staged(snapshot)).collect();
        going.sort_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms, snapshot.id));
        expiry.removal.snapshots = going.into_iter().map(|snapshot| snapshot.id).collect();
        Ok(expiry)
    }
}

/// A default would be a guess at what may be destroyed, so a setting that cannot be read is an error.
fn setting(text: Option<&str>, name: impl Fn() -> String) -> Result<Option<i64>> {
    let parse = |text: &str| {
        let number = text.parse().ok().filter(|number| *number >= 0);
        number.ok_or_else(|| Error::invalid(format!("{} is '{text}'; set it to a whole number, or unset it", name())))
    };
    text.map(parse).transpose()
}
