//! Writing several manifests again as one.

use std::collections::HashSet;

use bytes::Bytes;
use lakecull_core::Result;
use serde_json::Value as Json;

use super::entry::visit_entries;
use super::partition::summarize;
use super::write::{Stamp, copy_entry, copy_writer, upgraded_data_file};
use super::{Counts, ManifestFile, NewManifest, schemas, status};
use crate::avro::{AvroType, Container};
use crate::metadata::Metadata;

/// A manifest that takes the place of several.
pub(crate) struct Merged {
    /// Their indexes among the sources, ascending.
    pub(crate) sources: Vec<usize>,
    pub(crate) manifest: NewManifest,
    pub(crate) bytes: Bytes,
}

struct Source<'a> {
    index: usize,
    listed: &'a ManifestFile,
    container: Container<'a>,
    schema: Json,
    stored_fields: usize,
}

/// Merges manifests of one spec and one kind of content for `snapshot`, which may have written some of them.
///
/// Entries are copied as they are stored, so that nothing is lost, and writers differ in how they store them. So there is
/// one result for each Avro type that several sources have.
pub(crate) fn merge(table: &Metadata, snapshot: i64, sources: &[(ManifestFile, Bytes)]) -> Result<Vec<Merged>> {
    let mut by_type: Vec<(AvroType, Vec<Source<'_>>)> = Vec::new();
    for (index, (listed, bytes)) in sources.iter().enumerate() {
        let container = Container::open(bytes)?;
        let (data_file, stored_fields) = upgraded_data_file(&container, table.version, listed.holds_deletes)?;
        let schema = schemas::entry(table.version, data_file);
        let avro_type = AvroType::parse(&schema)?;
        let source = Source { index, listed, container, schema, stored_fields };
        match by_type.iter_mut().find(|(known, _)| *known == avro_type) {
            Some((_, alike)) => alike.push(source),
            None => by_type.push((avro_type, vec![source])),
        }
    }
    let several = by_type.iter().filter(|(_, alike)| alike.len() > 1);
    several.map(|(avro_type, alike)| concatenate(table, snapshot, avro_type, alike)).collect()
}

fn concatenate(table: &Metadata, snapshot: i64, avro_type: &AvroType, sources: &[Source<'_>]) -> Result<Merged> {
    // Some readers type the bounds by the table schema in the header. They can widen an old bound, but narrow none.
    let newest = sources.iter().max_by_key(|source| table_schema_id(&source.container)).unwrap_or(&sources[0]);
    let ManifestFile { spec_id, holds_deletes, .. } = *newest.listed;
    let mut writer = copy_writer(&newest.schema, &newest.container, table.version, holds_deletes);
    let mut manifest = NewManifest::new(table, snapshot, spec_id, holds_deletes);
    let (spec, mut partitions) = (table.spec(spec_id)?, HashSet::new());
    for source in sources {
        let copied = visit_entries(&source.container, source.listed, spec, |entry| {
            let (counts, state) = match (entry.snapshot == snapshot, entry.is_live) {
                (false, false) => return Ok(()),
                (false, true) => (&mut manifest.file.existing, status::EXISTING),
                (true, true) => (&mut manifest.file.added, status::ADDED),
                (true, false) => (&mut manifest.file.deleted, status::DELETED),
            };
            *counts = counts.plus(Counts { files: 1, rows: entry.record_count })?;
            let mut stamp = Stamp::spelt_out(state, entry.snapshot, &entry);
            if state == status::ADDED {
                stamp.sequence_number = stamp.sequence_number.filter(|number| *number != source.listed.sequence_number);
                stamp.file_sequence_number = None;
            }
            manifest.note_sequence_number(stamp.sequence_number.filter(|_| entry.is_live));
            writer.record(|out| copy_entry(out, avro_type, source.stored_fields, &stamp, &entry))?;
            partitions.insert(entry.partition);
            Ok(())
        });
        copied.map_err(|error| error.context(format!("in the manifest {}", source.listed.path)))?;
    }
    manifest.file.partitions = summarize(spec, partitions.iter());
    let (manifest, bytes) = manifest.finish(writer)?;
    Ok(Merged { sources: sources.iter().map(|source| source.index).collect(), manifest, bytes })
}

fn table_schema_id(manifest: &Container<'_>) -> Option<i64> {
    serde_json::from_slice::<Json>(manifest.header.get("schema")?).ok()?["schema-id"].as_i64()
}
