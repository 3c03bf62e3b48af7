//! Buckets with versioning, where removing an object only hides it.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::Result;
use lakecull_core::erasure::{Findings, Place, Remnant};
use lakecull_storage::{OldVersion, OldVersions};

use super::Run;
use super::stock::Stock;
use super::strays::names_rows;

const REMOVALS_AT_ONCE: usize = 32;

/// Whether any of the table's folders has objects with versions.
pub(super) async fn has_versions(run: Run<'_>, stock: &Stock) -> Result<bool> {
    for folder in &stock.survey.folders {
        if run.context.engine.storage.has_versions(folder).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Removes the old versions of the `removed` files and, on request, all others in the table's folders.
///
/// Those of a folder that may be shared stay. So do those of a needed file that somebody has removed by mistake, since
/// they are its only copy.
pub(super) async fn remove_old_versions(run: Run<'_>, stock: &Stock, removed: Vec<String>) -> Result<()> {
    let (storage, removes_all) = (&run.context.engine.storage, run.context.options.erase.removes_old_versions);
    if removed.is_empty() && !removes_all {
        return Ok(());
    }
    let removed: HashSet<String> = storage.resolve_locations(removed).await?.into_iter().collect();
    let is_listed: HashSet<&str> = stock.listed.iter().map(|file| file.location.as_str()).collect();
    for folder in &stock.survey.folders {
        let OldVersions::Listed(versions) = storage.old_versions(folder).await? else { continue };
        let resolved = storage.resolve_locations(versions.iter().map(|old| old.location.clone()).collect()).await?;
        let may_go = |(old, at): &(&OldVersion, String)| {
            let is_only_copy = stock.remover.needs(at) && !is_listed.contains(&*old.location);
            let may_be_shared = || stock.leftovers.doubts.iter().any(|doubt| old.location.starts_with(&doubt.folder));
            removed.contains(at) || (removes_all && !is_only_copy && !may_be_shared())
        };
        let going = versions.iter().zip(resolved).filter(may_go).map(|(old, _)| old);
        let (markers, contents): (Vec<_>, Vec<_>) = going.partition(|old| old.is_marker);
        let kept = remove(run, contents).await?;
        // Without its marker, a version that has stayed would become the object again.
        remove(run, markers.into_iter().filter(|marker| !kept.contains(&*marker.location)).collect()).await?;
    }
    Ok(())
}

/// Returns the locations at which the store has refused.
async fn remove<'v>(run: Run<'_>, versions: Vec<&'v OldVersion>) -> Result<HashSet<&'v str>> {
    let removals: Vec<_> = versions.iter().map(|old| run.context.engine.storage.remove_old_version(old)).collect();
    let gone: Vec<bool> = stream::iter(removals).buffered(REMOVALS_AT_ONCE).try_collect().await?;
    Ok(versions.into_iter().zip(gone).filter(|(_, is_gone)| !is_gone).map(|(old, _)| old.location.as_str()).collect())
}

/// Any old version with content counts, since the table's files may have held the rows at any time.
pub(super) async fn search(run: Run<'_>, stock: &Stock, findings: &mut Findings) -> Result<()> {
    let (mut count, mut is_unknown) = (0, false);
    for folder in &stock.survey.folders {
        match run.context.engine.storage.old_versions(folder).await? {
            OldVersions::Listed(versions) => {
                count +=
                    versions.iter().filter(|old| !old.is_marker || names_rows(&stock.survey, &old.location)).count();
            }
            OldVersions::Hidden(why) => {
                let reason = format!(
                    "the bucket keeps old versions of removed objects, and they cannot be listed ({why}); remove them \
                     with the store's own tools, or on S3 allow s3:ListBucketVersions and erase again"
                );
                findings.remaining.push(Remnant::new(Place::ObjectVersion, 1, reason));
            }
            OldVersions::Unknown => is_unknown = true,
        }
    }
    let reason = if run.context.options.erase.removes_old_versions {
        "the bucket still has old versions of objects in the table's folder; allow s3:DeleteObjectVersion or wait for \
         their lock to end, and erase again. Those of a shared folder or of a missing file must be removed by hand"
    } else {
        "the bucket has old versions of objects in the table's folder, which may hold the rows; erase again with \
         `Change::remove_old_versions`, which removes them all for good"
    };
    findings.remaining.push(Remnant::new(Place::ObjectVersion, count as u64, reason));
    if is_unknown {
        findings.not_checked.push("old or soft-deleted versions of objects, which this store does not show".to_owned());
    }
    Ok(())
}
