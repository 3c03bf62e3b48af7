//! Searches a table's metadata for the receipt.

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::erasure::{Findings, HistoryChoice, Place, Remnant, Secrets, Survey, TableEdit};
use lakecull_core::{ListedFile, Result};
use lakecull_storage::Storage;

use super::leftovers::{self, read_if_stored, suspects_in, unless_damaged};
use super::plan::{Fate, Plan};
use super::summary;
use super::survey::SurveyNotes;
use crate::load::notes;
use crate::maintenance::file_name;
use crate::metadata::{Metadata, Snapshot, is_metadata_file};
use crate::{CONCURRENT_REQUESTS, IcebergCatalog};

/// A file of an unknown kind is searched as text, up to this size.
const LARGEST_TEXT: u64 = 32 << 20;

pub(super) async fn search(
    catalog: &IcebergCatalog,
    survey: &Survey,
    listed: &[ListedFile],
    secrets: &Secrets,
) -> Result<Findings> {
    let notes = notes::<SurveyNotes>(&survey.payload)?;
    let (table, plan) = (&notes.past.metadata, Plan::new(notes, &TableEdit::default(), secrets)?);
    let mut remaining = Vec::new();
    let mut report = |place, count: usize, reason: &str| remaining.push(Remnant::new(place, count as u64, reason));

    let entries = notes.past.manifests.iter().flat_map(|manifest| &manifest.entries);
    let count = entries.filter(|entry| !matches!(plan.fate(entry), Fate::Stays)).count();
    report(Place::Metadata, count, "manifest entries of files that have gone may record the rows' values; erase again");
    let count = notes.past.manifests.iter().filter(|manifest| plan.tighter_summary(manifest).is_some()).count();
    report(Place::Partition, count, "manifest lists give the range of a partition that has gone; erase again");
    let count = table.snapshots().filter(|snapshot| summary::redact(&mut snapshot.summary(), secrets)).count();
    report(Place::CommitRecord, count, "snapshot summaries hold a key; erase again");

    // After an erasure, the engine looks for each of the old files itself.
    if table.erasure_mark().is_none() {
        let count = table.logged_files().count() + table.statistics_files()?.len();
        report(Place::Metadata, count, "earlier metadata files and statistics files may record the rows; erase again");
    }

    // The engine searches those that are still stored, but a path alone can name somebody.
    let originals = table.erasure_mark().into_iter().flat_map(|mark| mark.originals);
    let count = originals.filter(|path| secrets.occur_in(file_name(path))).count();
    report(
        Place::ImportedFile,
        count,
        "the table notes imported files that are named after a key; remove them, and erase again",
    );

    let strays = leftovers::sort(catalog, survey, listed).await?.strays;
    let searches: Vec<_> = strays.iter().map(|file| may_hold_rows(&catalog.storage, notes, file, secrets)).collect();
    let suspects: Vec<bool> = stream::iter(searches).buffered(CONCURRENT_REQUESTS).try_collect().await?;
    let suspects: Vec<_> = strays.iter().zip(suspects).filter(|(_, is_suspect)| *is_suspect).collect();
    suspects.iter().take(5).for_each(|(file, _)| tracing::warn!("{}: {}", Place::Metadata, file.location));
    let reason = "files in the metadata folder that the table does not name hold a key, or cannot be searched; once no \
                  writer is running, clean up with `Cleanup::older_than` or remove them, and erase again";
    report(Place::Metadata, suspects.len(), reason);

    Ok(Findings { remaining, not_checked: not_checked(notes.choice, catalog.registry.owns_history()) })
}

async fn may_hold_rows(storage: &Storage, notes: &SurveyNotes, file: &ListedFile, secrets: &Secrets) -> Result<bool> {
    const PACKED: [&[u8]; 4] = [b"PAR1", b"PFA1", b"ORC", b"\x1f\x8b"];
    if file.size > LARGEST_TEXT {
        return Ok(true);
    }
    let Some(bytes) = read_if_stored(storage, &notes.past.metadata, &file.location).await? else { return Ok(false) };
    if bytes.starts_with(b"Obj\x01") {
        let suspects = unless_damaged(suspects_in(notes, &bytes))?;
        return Ok(suspects.is_none_or(|suspects| suspects.iter().any(|suspect| suspect.shows_match)));
    }
    if is_metadata_file(&file.location)
        && let Some(other) = unless_damaged(Metadata::parse(file.location.clone(), bytes.clone()).await)?
    {
        let holds = |mut summary| summary::partitions_hold(&summary, secrets) || summary::redact(&mut summary, secrets);
        return Ok(other.snapshots().map(Snapshot::summary).any(holds));
    }
    Ok(PACKED.iter().any(|magic| bytes.starts_with(magic)) || secrets.occur_in(&String::from_utf8_lossy(&bytes)))
}

fn not_checked(choice: HistoryChoice, has_server: bool) -> Vec<String> {
    let places = [
        (true, "the table's properties, its column comments, and the names of its tags and branches"),
        (has_server, "what the REST catalog keeps in its own database, logs and caches"),
        (
            choice == HistoryChoice::Expire,
            "bounds that the remaining snapshots record for files that had expired before",
        ),
    ];
    places.into_iter().filter(|(applies, _)| *applies).map(|(_, place)| place.to_owned()).collect()
}
