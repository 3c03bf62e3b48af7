//! Writes the manifests and lists of the new history.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::erasure::{HistoryChoice, HistoryEdit, TableEdit};
use lakecull_core::{Error, Result};
use lakecull_storage::Uploads;
use uuid::Uuid;

use super::counts::ErasedRows;
use super::fence::{self, Fencer};
use super::leftovers;
use super::past::{Manifest, Mention};
use super::plan::{Fate, Plan};
use super::summary::{self, Recount};
use crate::manifest::{ManifestFile, Revised, RevisedFile, revise, write_list};
use crate::metadata::{ErasureMark, MAIN, NewHistory, RevisedSnapshot, Snapshot, Summary};
use crate::{CONCURRENT_REQUESTS, history};

/// `has_server` says that snapshots can be changed only by sending them all again.
pub(super) async fn write(
    plan: &Plan<'_>,
    (edit, table): (&HistoryEdit<'_>, &TableEdit),
    has_server: bool,
    uploads: &Uploads,
) -> Result<NewHistory> {
    let (past, mut recounts) = (plan.past, BTreeMap::new());
    for (index, manifest) in past.manifests.iter().enumerate() {
        if plan.revises(manifest) || plan.tighter_summary(manifest).is_some() {
            recounts.insert(index, summary::recounts(plan, manifest)?);
        }
    }
    let has_new_list = |snapshot: i64| past.list(snapshot).any(|(index, _)| recounts.contains_key(&index));
    let mut summaries = new_summaries(plan, table, &recounts)?;

    let mut mark = ErasureMark::following(&past.metadata, edit.record.tag, edit.removes_imported);
    mark.originals = leftovers::originals(uploads.storage(), plan, &mark).await?;
    let mut fencer = Fencer::new(plan, &edit.record, mark.at_ms, uploads);
    let expires = plan.choice == HistoryChoice::Expire;
    for (name, head, is_tag) in past.metadata.references() {
        if is_tag && expires && summaries.contains_key(&head) {
            return Err(Error::invalid(format!(
                "the tag {} holds the rows, and would expire with its snapshot; drop the tag, or use \
                 `Change::history(HistoryChoice::Rewrite)`. Nothing was changed",
                plan.secrets.redact(name).as_deref().unwrap_or(name)
            )));
        }
        // A server counts on from the last snapshot that it is sent, so a new one must follow the old ones.
        let is_recorded_here = name == MAIN && (plan.is_erasing || (has_server && !summaries.is_empty()));
        if !is_tag && (is_recorded_here || has_new_list(head) || (expires && summaries.contains_key(&head))) {
            let unchanged = || past.metadata.snapshot(head).map(Snapshot::summary).unwrap_or_default();
            fencer.add(name, head, fence::totals(summaries.get(&head).cloned().unwrap_or_else(unchanged))).await?;
        }
    }
    let fences = fencer.finish();
    if expires {
        return Ok(NewHistory { revised: HashMap::new(), removed: summaries.into_keys().collect(), fences, mark });
    }

    let writes: Vec<_> = recounts.keys().map(|index| in_old_snapshots(plan, *index, uploads)).collect();
    let manifests: HashMap<usize, Option<ManifestFile>> =
        stream::iter(writes).buffer_unordered(CONCURRENT_REQUESTS).try_collect().await?;
    let changed = past.metadata.snapshots().filter(|snapshot| has_new_list(snapshot.id));
    let writes: Vec<_> = changed.map(|snapshot| new_list(plan, snapshot, &manifests, uploads)).collect();
    let mut lists: HashMap<i64, String> =
        stream::iter(writes).buffer_unordered(CONCURRENT_REQUESTS).try_collect().await?;
    let revised =
        summaries.drain().map(|(id, summary)| (id, RevisedSnapshot { manifest_list: lists.remove(&id), summary }));
    Ok(NewHistory { revised: revised.collect(), removed: HashSet::new(), fences, mark })
}

/// The summary of each snapshot that changes in any way.
fn new_summaries(
    plan: &Plan<'_>,
    edit: &TableEdit,
    recounts: &BTreeMap<usize, Vec<Recount>>,
) -> Result<HashMap<i64, Summary>> {
    let (past, mut summaries) = (plan.past, HashMap::new());
    let erased = ErasedRows::new(past, edit)?;
    for snapshot in past.lists.keys().filter_map(|id| past.metadata.snapshot(*id)) {
        let changes: Vec<_> = past.list(snapshot.id).filter_map(|(index, _)| recounts.get(&index)).collect();
        let mut new = snapshot.summary();
        if !changes.is_empty() {
            summary::drop_partitions(&mut new);
            summary::recount(&mut new, snapshot.id, changes.iter().copied().flatten())?;
            history::lower_record(&mut new, || erased.counted_by(snapshot));
        }
        if summary::redact(&mut new, plan.secrets) || !changes.is_empty() {
            summaries.insert(snapshot.id, new);
        }
    }
    Ok(summaries)
}

/// What the old snapshots list in place of a manifest that changes.
async fn in_old_snapshots(plan: &Plan<'_>, index: usize, uploads: &Uploads) -> Result<(usize, Option<ManifestFile>)> {
    let manifest = &plan.past.manifests[index];
    if !plan.revises(manifest) {
        return Ok((index, Some(with_exact_summary(plan, manifest))));
    }
    let as_before = |entry: &Mention| {
        let stand_in = |file| Revised { status: entry.status, snapshot: entry.snapshot, file };
        match plan.fate(entry) {
            Fate::Stays => vec![stand_in(RevisedFile::Same)],
            Fate::LosesMetrics => vec![stand_in(RevisedFile::WithoutMetrics)],
            Fate::GivesWayTo(parts) => parts.iter().map(RevisedFile::Other).map(stand_in).collect(),
        }
    };
    Ok((index, write_manifest(plan, manifest, as_before, uploads).await?))
}

pub(super) fn with_exact_summary(plan: &Plan<'_>, manifest: &Manifest) -> ManifestFile {
    let partitions = plan.tighter_summary(manifest).map(<[_]>::to_vec).or_else(|| manifest.listed.partitions.clone());
    ManifestFile { partitions, ..manifest.listed.clone() }
}

/// Stores a manifest with what `stand_ins` gives for each entry of another. None if that is nothing at all.
pub(super) async fn write_manifest<'p>(
    plan: &'p Plan<'_>,
    source: &Manifest,
    stand_ins: impl Fn(&Mention) -> Vec<Revised<'p>>,
    uploads: &Uploads,
) -> Result<Option<ManifestFile>> {
    let bytes = uploads.storage().read(&source.listed.path).await?;
    let by_ordinal = |ordinal: usize| source.entries.get(ordinal).map(&stand_ins).unwrap_or_default();
    let revised = revise(&plan.past.metadata, (&source.listed, &bytes), by_ordinal);
    let revised = revised.map_err(|error| error.context(format!("in the manifest {}", source.listed.path)))?;
    let Some((manifest, bytes)) = revised else { return Ok(None) };
    uploads.put(manifest.path.to_string(), bytes).await?;
    Ok(Some(manifest))
}

async fn new_list(
    plan: &Plan<'_>,
    snapshot: &Snapshot,
    new: &HashMap<usize, Option<ManifestFile>>,
    uploads: &Uploads,
) -> Result<(i64, String)> {
    let listed =
        |(index, old): (usize, &Manifest)| new.get(&index).cloned().unwrap_or_else(|| Some(old.listed.clone()));
    let manifests: Vec<ManifestFile> = plan.past.list(snapshot.id).filter_map(listed).collect();
    let location = list_location(plan, snapshot.id);
    uploads.put(location.clone(), write_list(plan.past.metadata.version, snapshot, &manifests)?).await?;
    Ok((snapshot.id, location))
}

pub(super) fn list_location(plan: &Plan<'_>, snapshot: i64) -> String {
    format!("{}snap-{snapshot}-1-{}.avro", plan.past.metadata.metadata_folder(), Uuid::new_v4())
}
