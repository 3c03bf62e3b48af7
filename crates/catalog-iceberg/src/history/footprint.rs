//! What one of lakecull's commits touched, read from the manifests that it wrote.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::{DataFileId, Error, Footprint, Result, SnapshotId, TableState};
use lakecull_storage::Storage;

use super::read_record;
use crate::load::{TableNotes, each_manifest, manifests_of, notes, scope_of};
use crate::manifest::{Content, ManifestFile, read_entries};

/// What a snapshot did to one data file.
enum Touch {
    Added { spec_id: i32 },
    LostRows,
}

/// Fails unless the snapshot is lakecull's, and is on the branch as `table` saw it.
pub(crate) async fn footprint(storage: &Storage, table: &TableState, id: SnapshotId) -> Result<Footprint> {
    let (name, metadata) = (&table.name, &notes::<TableNotes>(&table.payload)?.metadata);
    let snapshot = metadata.ancestry().find(|snapshot| snapshot.id == id.get()).ok_or_else(|| {
        Error::not_found(format!(
            "snapshot {id} is not in the history of {name}: it never was, has been rolled back, or has expired"
        ))
    })?;
    let record = read_record(&snapshot.summary()).ok_or_else(|| {
        Error::invalid(format!(
            "snapshot {id} is not a change that lakecull made to {name}, so it cannot be undone; see the table's history"
        ))
    })?;
    if record.rows_deleted > 0 && snapshot.parent.and_then(|parent| metadata.snapshot(parent)).is_none() {
        return Err(Error::unsupported(format!(
            "snapshot {id} cannot be undone: the snapshot before it has expired, and with it the old rows"
        )));
    }

    let manifests: Arc<[ManifestFile]> = manifests_of(storage, metadata, snapshot).await?.into();
    let written = (0..manifests.len()).filter(|index| manifests[*index].added_by == id.get()).collect();
    let specs = Arc::clone(metadata);
    let read = move |_, manifest: &ManifestFile, bytes: &Bytes| {
        let mut touches = Vec::new();
        read_entries(bytes, manifest, specs.spec(manifest.spec_id)?, |entry| {
            // A rewritten or merged manifest also holds the entries of earlier snapshots.
            if entry.snapshot != id.get() {
                return Ok(());
            }
            let (path, touch) = match (entry.content, entry.is_live) {
                (Content::Data, true) => (Some(entry.path), Touch::Added { spec_id: manifest.spec_id }),
                (Content::Data, false) => (Some(entry.path), Touch::LostRows),
                (_, true) => (scope_of(&entry)?, Touch::LostRows),
                (_, false) => return Ok(()),
            };
            touches.extend(path.map(|path| (DataFileId::Name(path.into()), touch)));
            Ok(())
        })?;
        Ok(touches)
    };

    let (mut files, mut added, mut spec) = (BTreeSet::new(), BTreeSet::new(), None);
    let touches = each_manifest(storage, &manifests, written, &Default::default(), read).await?;
    for (file, touch) in touches.into_iter().flatten() {
        match touch {
            Touch::LostRows => _ = files.insert(file),
            Touch::Added { spec_id } => {
                added.insert(file);
                spec = Some(metadata.spec(spec_id)?);
            }
        }
    }
    Ok(Footprint {
        record,
        parent: snapshot.parent.map(SnapshotId::new),
        // A compaction may mask rows of its own copies.
        files: files.difference(&added).cloned().collect(),
        inlined: Vec::new(),
        added: added.into_iter().collect(),
        partitioning: spec.map(|spec| spec.to_core()),
        lookup: Some(metadata.lookup_under(snapshot.schema_id.unwrap_or(metadata.schema_id))?),
    })
}
