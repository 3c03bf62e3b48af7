//! Writing a manifest of new files, and writing an old one again without some of its files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::{Error, Result};
use serde_json::Value as Json;
use uuid::Uuid;

use super::entry::visit_entries;
use super::partition::summarize;
use super::{ColumnMetrics, Content, Counts, Entry, ManifestFile, Partition, id, schemas, status};
use crate::avro::{AvroType, Container, ContainerWriter, Datum, put, put_array, put_bytes, put_long, put_record};
use crate::metadata::{Metadata, Spec};

/// Version 1 requires a block size, which no reader uses.
const V1_BLOCK_SIZE: i64 = 64 << 20;

/// The sort order that every table has. Naming it also marks our bounds as covering every row group.
const UNSORTED: i64 = 0;

/// A file that a snapshot adds.
#[derive(Debug, Default)]
pub(crate) struct NewEntry {
    pub(crate) content: Content,
    pub(crate) path: String,
    pub(crate) partition: Partition,
    pub(crate) record_count: u64,
    pub(crate) size: u64,
    pub(crate) columns: Vec<ColumnMetrics>,
    pub(crate) referenced_file: Option<String>,
    pub(crate) blob: Option<Range<u64>>,
    pub(crate) sort_order: Option<i64>,
    /// Its data sequence number, if that is not the commit's.
    pub(crate) sequence_number: Option<i64>,
}

/// How an entry leaves a manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryFate {
    /// It gets the status DELETED, so that its file is removed when the snapshot expires.
    MarkDeleted,
    /// It is left out, because its file is still needed.
    Omit,
}

/// The entries that one manifest loses, by their ordinals.
pub(crate) type EntryFates = BTreeMap<usize, EntryFate>;

/// A manifest that holds no sequence number of its own snapshot, so that it serves any try at the commit.
#[derive(Clone)]
pub(crate) struct NewManifest {
    pub(super) file: ManifestFile,
    /// The least data sequence number among its live entries, unless they all inherit theirs.
    oldest: Option<i64>,
}

impl NewManifest {
    pub(crate) fn path(&self) -> &Arc<str> {
        &self.file.path
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.file.has_live_files() && self.file.deleted.files == 0
    }

    /// Its row in the list of the snapshot with this sequence number.
    pub(crate) fn listed(&self, sequence_number: i64) -> ManifestFile {
        ManifestFile {
            sequence_number,
            min_sequence_number: self.oldest.unwrap_or(sequence_number),
            ..self.file.clone()
        }
    }

    pub(super) fn new(table: &Metadata, snapshot: i64, spec_id: i32, holds_deletes: bool) -> Self {
        let path = format!("{}{}-m0.avro", table.metadata_folder(), Uuid::new_v4()).into();
        let file = ManifestFile { path, spec_id, holds_deletes, added_by: snapshot, ..ManifestFile::default() };
        Self { file, oldest: None }
    }

    /// Takes in the data sequence number of a live entry, if it has its own.
    pub(super) fn note_sequence_number(&mut self, number: Option<i64>) {
        self.oldest = self.oldest.into_iter().chain(number).min();
    }

    pub(super) fn finish(mut self, writer: ContainerWriter) -> Result<(Self, Bytes)> {
        let bytes = writer.finish()?;
        self.file.length = bytes.len() as u64;
        Ok((self, bytes))
    }
}

/// A manifest of these files, which share a spec and are all data or all deletes.
pub(crate) fn write_added(
    table: &Metadata,
    snapshot: i64,
    spec: &Spec,
    entries: &[NewEntry],
) -> Result<(NewManifest, Bytes)> {
    let holds_deletes = entries.iter().any(|entry| entry.content != Content::Data);
    let (schema_id, table_schema) = table.schema_for(spec)?;
    let header = [
        ("schema", table_schema.to_string()),
        ("schema-id", schema_id.to_string()),
        ("partition-spec", spec.fields_json().to_string()),
        ("partition-spec-id", spec.id.to_string()),
        ("format-version", table.version.to_string()),
        ("content", content_name(holds_deletes).to_owned()),
    ];
    let schema = schemas::entry(table.version, schemas::data_file(table.version, spec)?);
    let avro_type = AvroType::parse(&schema)?;
    let mut writer = ContainerWriter::new(&schema, header.iter().map(|(key, value)| (*key, value.as_bytes())));
    let mut manifest = NewManifest::new(table, snapshot, spec.id, holds_deletes);
    for entry in entries {
        manifest.file.added = manifest.file.added.plus(Counts { files: 1, rows: entry.record_count })?;
        manifest.note_sequence_number(entry.sequence_number);
        writer.record(|out| {
            for member in avro_type.members()? {
                match member.id {
                    id::STATUS => put(out, &member.avro_type, Datum::Integer(status::ADDED))?,
                    id::SNAPSHOT => put(out, &member.avro_type, Datum::Integer(snapshot))?,
                    id::SEQUENCE_NUMBER => put(out, &member.avro_type, entry.sequence_number.into())?,
                    id::DATA_FILE => put_record(out, &member.avro_type, |id, avro_type| entry.value(id, avro_type))?,
                    _ => put(out, &member.avro_type, Datum::Null)?,
                }
            }
            Ok(())
        })?;
    }
    manifest.file.partitions = summarize(spec, entries.iter().map(|entry| &entry.partition));
    manifest.finish(writer)
}

impl NewEntry {
    /// The bytes that a snapshot summary counts for it.
    pub(crate) fn counted_size(&self) -> u64 {
        self.blob.as_ref().map_or(self.size, |blob| blob.end.saturating_sub(blob.start))
    }

    pub(super) fn value(&self, id: i32, avro_type: &AvroType) -> Result<Datum<'_>> {
        let count = |out: &mut Vec<u8>, count: u64| put(out, &AvroType::Long, Datum::count(count)?);
        let bytes = |out: &mut Vec<u8>, bytes: &[u8]| {
            put_bytes(out, bytes);
            Ok(())
        };
        match (id, &self.blob) {
            (id::CONTENT, _) => Ok(Datum::Integer(match self.content {
                Content::Data => 0,
                Content::Positions | Content::Vector => 1,
                Content::Equality => 2,
            })),
            (id::PATH, _) => Ok(Datum::Bytes(self.path.as_bytes())),
            (id::FORMAT, _) => Ok(Datum::Bytes(if self.content == Content::Vector { b"PUFFIN" } else { b"PARQUET" })),
            (id::PARTITION, _) => self.partition.encode(avro_type),
            (id::RECORD_COUNT, _) => Datum::count(self.record_count),
            (id::SIZE, _) => Datum::count(self.size),
            (id::BLOCK_SIZE, _) => Ok(Datum::Integer(V1_BLOCK_SIZE)),
            (id::COLUMN_SIZES, _) => self.by_column(|column| column.size, count),
            (id::VALUE_COUNTS, _) => self.by_column(|column| column.values, count),
            (id::NULL_COUNTS, _) => self.by_column(|column| column.nulls, count),
            (id::NAN_COUNTS, _) => self.by_column(|column| column.nans, count),
            (id::LOWER_BOUNDS, _) => self.by_column(|column| column.lower.as_deref(), bytes),
            (id::UPPER_BOUNDS, _) => self.by_column(|column| column.upper.as_deref(), bytes),
            (id::SORT_ORDER, _) if self.content == Content::Data => {
                Ok(Datum::Integer(self.sort_order.unwrap_or(UNSORTED)))
            }
            (id::REFERENCED_FILE, _) => Ok(self.referenced_file.as_deref().map(str::as_bytes).into()),
            (id::CONTENT_OFFSET, Some(blob)) => Datum::count(blob.start),
            (id::CONTENT_SIZE, Some(blob)) => Datum::count(blob.end.saturating_sub(blob.start)),
            _ => Ok(Datum::Null),
        }
    }

    fn by_column<'a, T>(
        &'a self,
        pick: impl Fn(&'a ColumnMetrics) -> Option<T>,
        write: impl Fn(&mut Vec<u8>, T) -> Result<()>,
    ) -> Result<Datum<'a>> {
        put_array(
            self.columns.iter().filter_map(|column| Some((column.field, pick(column)?))),
            |out, (field, value)| {
                put_long(out, field.into());
                write(out, value)
            },
        )
    }
}

/// The manifest that follows `source` once `snapshot` has made these removals. `removed` is called for each.
///
/// Each file's description is copied as it is stored, under the schema that it was stored in, so nothing that lakecull
/// does not know is lost. What an entry inherited is spelt out, since it would now inherit something else.
pub(crate) fn rewrite(
    table: &Metadata,
    snapshot: i64,
    (source, bytes): (&ManifestFile, &[u8]),
    removals: &EntryFates,
    mut removed: impl FnMut(&Entry<'_>) -> Result<()>,
) -> Result<(NewManifest, Bytes)> {
    let container = Container::open(bytes)?;
    let (data_file, stored_fields) = upgraded_data_file(&container, table.version, source.holds_deletes)?;
    let schema = schemas::entry(table.version, data_file);
    let avro_type = AvroType::parse(&schema)?;
    let mut writer = copy_writer(&schema, &container, table.version, source.holds_deletes);

    let mut manifest = NewManifest::new(table, snapshot, source.spec_id, source.holds_deletes);
    manifest.file.partitions.clone_from(&source.partitions);
    let mut found = 0;
    visit_entries(&container, source, table.spec(source.spec_id)?, |entry| {
        if !entry.is_live {
            return Ok(());
        }
        let counts = Counts { files: 1, rows: entry.record_count };
        let (state, by) = if let Some(removal) = removals.get(&entry.ordinal) {
            removed(&entry)?;
            found += 1;
            if *removal == EntryFate::Omit {
                return Ok(());
            }
            manifest.file.deleted = manifest.file.deleted.plus(counts)?;
            (status::DELETED, snapshot)
        } else {
            manifest.file.existing = manifest.file.existing.plus(counts)?;
            manifest.note_sequence_number(Some(entry.sequence_number));
            (status::EXISTING, entry.snapshot)
        };
        writer.record(|out| copy_entry(out, &avro_type, stored_fields, &Stamp::spelt_out(state, by, &entry), &entry))
    })?;
    if found != removals.len() {
        return Err(Error::corrupt("it has changed since it was read"));
    }
    manifest.finish(writer)
}

/// What an entry says apart from its file. A sequence number that is none is inherited.
pub(super) struct Stamp {
    status: i64,
    snapshot: i64,
    pub(super) sequence_number: Option<i64>,
    pub(super) file_sequence_number: Option<i64>,
}

impl Stamp {
    pub(super) fn spelt_out(status: i64, snapshot: i64, entry: &Entry<'_>) -> Self {
        let (sequence_number, file_sequence_number) = (Some(entry.sequence_number), entry.file_sequence_number);
        Self { status, snapshot, sequence_number, file_sequence_number }
    }
}

/// Starts a manifest with the header of another.
pub(super) fn copy_writer(schema: &Json, like: &Container<'_>, version: u8, holds_deletes: bool) -> ContainerWriter {
    let version = version.to_string();
    let ours = [("format-version", version.as_bytes()), ("content", content_name(holds_deletes).as_bytes())];
    ContainerWriter::new(schema, like.header.iter().map(|(key, value)| (*key, *value)).chain(ours))
}

pub(super) fn copy_entry(
    out: &mut Vec<u8>,
    record: &AvroType,
    stored_fields: usize,
    stamp: &Stamp,
    entry: &Entry<'_>,
) -> Result<()> {
    record.members()?.iter().try_for_each(|member| match member.id {
        id::STATUS => put(out, &member.avro_type, Datum::Integer(stamp.status)),
        id::SNAPSHOT => put(out, &member.avro_type, Datum::Integer(stamp.snapshot)),
        id::SEQUENCE_NUMBER => put(out, &member.avro_type, stamp.sequence_number.into()),
        id::FILE_SEQUENCE_NUMBER => put(out, &member.avro_type, stamp.file_sequence_number.into()),
        _ => copy_data_file(out, &member.avro_type, stored_fields, entry),
    })
}

/// The source's own `data_file` type, then any fields that the table's version has added; and how many were its own.
pub(super) fn upgraded_data_file(container: &Container<'_>, version: u8, holds_deletes: bool) -> Result<(Json, usize)> {
    let stored = container.avro_type.member(id::DATA_FILE)?;
    let schema = container.schema()?;
    let field =
        schema["fields"].as_array().and_then(|fields| fields.iter().find(|field| field["field-id"] == id::DATA_FILE));
    let ty = field.map_or(&Json::Null, |field| &field["type"]);
    let mut record = ty.as_array().and_then(|branches| branches.iter().find(|ty| ty.is_object())).unwrap_or(ty).clone();
    let fields = record.get_mut("fields").and_then(Json::as_array_mut);
    let fields = fields.ok_or_else(|| Error::unsupported("its Avro schema does not spell out data_file"))?;
    if version >= 2 && stored.member(id::CONTENT).is_err() {
        fields.push(schemas::required(id::CONTENT, "content", "int"));
    }
    if version >= 3 && !holds_deletes && stored.member(id::FIRST_ROW_ID).is_err() {
        fields.push(schemas::optional(id::FIRST_ROW_ID, "first_row_id", "long"));
    }
    Ok((record, stored.members()?.len()))
}

fn copy_data_file(out: &mut Vec<u8>, record: &AvroType, stored_fields: usize, entry: &Entry<'_>) -> Result<()> {
    let members = record.members()?;
    match (&entry.first_row_id_at, members.iter().find(|member| member.id == id::FIRST_ROW_ID)) {
        (Some(at), Some(member)) => {
            out.extend_from_slice(&entry.stored[..at.start]);
            put(out, &member.avro_type, entry.first_row_id.into())?;
            out.extend_from_slice(&entry.stored[at.end..]);
        }
        _ => out.extend_from_slice(entry.stored),
    }
    for member in members.iter().skip(stored_fields) {
        let value = if member.id == id::CONTENT { Some(0) } else { entry.first_row_id };
        put(out, &member.avro_type, value.into())?;
    }
    Ok(())
}

fn content_name(holds_deletes: bool) -> &'static str {
    if holds_deletes { "deletes" } else { "data" }
}
