//! Reading a manifest's entries.

use std::ops::Range;
use std::sync::Arc;

use lakecull_core::{Error, FieldId, Result};

use super::partition::PartitionReader;
use super::{ManifestFile, Partition, id, required, status};
use crate::avro::{AvroType, Container, Cursor};
use crate::metadata::{FILE_PREFIX, Spec};

/// What a file holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Content {
    #[default]
    Data,
    Positions,
    Vector,
    Equality,
}

/// One entry, with all that it inherits from the manifest list filled in.
#[derive(Default)]
pub(crate) struct Entry<'a> {
    /// Its index in the manifest.
    pub(crate) ordinal: usize,
    /// A dead entry only records that a file was removed.
    pub(crate) is_live: bool,
    /// Whether its status is ADDED.
    pub(super) is_added: bool,
    pub(crate) snapshot: i64,
    /// The data sequence number, which decides what a delete applies to.
    pub(crate) sequence_number: i64,
    pub(crate) file_sequence_number: Option<i64>,
    pub(crate) content: Content,
    pub(crate) path: &'a str,
    pub(crate) format: &'a str,
    pub(crate) partition: Partition,
    pub(crate) record_count: u64,
    pub(crate) size: u64,
    pub(crate) is_encrypted: bool,
    pub(crate) equality_ids: Vec<FieldId>,
    pub(crate) first_row_id: Option<i64>,
    pub(crate) referenced_file: Option<&'a str>,
    /// The bytes of a deletion vector within its Puffin file.
    pub(crate) blob: Option<Range<u64>>,
    /// The id of the order that its writer says its rows are in.
    pub(crate) sort_order: Option<i64>,
    /// The `data_file` record as it is stored, and where its `first_row_id` lies in that.
    pub(super) stored: &'a [u8],
    pub(super) first_row_id_at: Option<Range<usize>>,
    /// The number of split offsets, or zero if none are recorded.
    row_groups: usize,
    /// See [`Entry::note_if_registered`].
    may_be_registered: bool,
    null_counts: ByColumn<'a>,
    nan_counts: ByColumn<'a>,
    lower_bounds: ByColumn<'a>,
    upper_bounds: ByColumn<'a>,
}

/// What an entry says about one column. Anything may be missing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Metrics<'a> {
    pub(crate) nulls: Option<u64>,
    pub(crate) nans: Option<u64>,
    pub(crate) lower: Option<&'a [u8]>,
    pub(crate) upper: Option<&'a [u8]>,
    /// The bounds were merged from a Parquet footer, and so leave out any row group that has no bounds of its own.
    pub(crate) may_omit_row_groups: bool,
}

/// A map from field ids that is decoded only when it is asked.
#[derive(Default)]
struct ByColumn<'a>(Option<(&'a [u8], &'a AvroType)>);

impl<'a> ByColumn<'a> {
    fn read(cursor: &mut Cursor<'a>, avro_type: &'a AvroType) -> Result<Self> {
        Ok(Self(Some((cursor.raw(avro_type)?, avro_type))))
    }

    fn get<T>(
        &self,
        field: FieldId,
        value: impl Fn(&mut Cursor<'a>, &AvroType) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let Some((bytes, avro_type)) = self.0 else { return Ok(None) };
        let mut found = None;
        Cursor::new(bytes).list(avro_type, |cursor, pair| {
            let [key, held] = cursor.branch(pair)?.members()? else {
                return Err(Error::corrupt("an entry's metrics are not pairs"));
            };
            if cursor.integer(&key.avro_type)? != Some(field.0.into()) {
                return cursor.skip(&held.avro_type);
            }
            found = value(cursor, &held.avro_type)?;
            Ok(())
        })?;
        Ok(found)
    }
}

impl<'a> Entry<'a> {
    pub(crate) fn metrics(&self, field: FieldId) -> Result<Metrics<'a>> {
        // Some writers put -1 for "unknown".
        let count = |map: &ByColumn<'a>| map.get(field, Cursor::integer).map(|count| u64::try_from(count?).ok());
        let nans = count(&self.nan_counts)?;
        // pyiceberg describes even its own files from their footers. It records neither NaN counts nor a sort order.
        let is_from_footer = (self.may_be_registered || self.sort_order.is_none()) && nans.is_none();
        Ok(Metrics {
            may_omit_row_groups: is_from_footer && self.row_groups != 1,
            nulls: count(&self.null_counts)?,
            nans,
            lower: self.lower_bounds.get(field, Cursor::blob)?,
            upper: self.upper_bounds.get(field, Cursor::blob)?,
        })
    }

    /// Marks a file that `add_files` or `migrate` may have registered, in a table that has such files.
    ///
    /// pyiceberg records no sort order for these, and Spark no split offsets. Java's own writers record both, and
    /// lakecull's files are known by their names.
    pub(crate) fn note_if_registered(&mut self) {
        self.may_be_registered = !(self.sort_order.is_some() && (self.row_groups > 0 || self.is_ours()));
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.path.rsplit('/').next().is_some_and(|name| name.starts_with(FILE_PREFIX))
    }

    /// Its path and, since a Puffin file holds many vectors, the offset of its blob.
    pub(crate) fn id(&self) -> Arc<str> {
        self.blob.as_ref().map_or_else(|| self.path.into(), |blob| format!("{}#{}", self.path, blob.start).into())
    }

    /// Whether it records a value of any column.
    pub(crate) fn has_bounds(&self) -> Result<bool> {
        let mut found = false;
        for (bytes, avro_type) in [self.lower_bounds.0, self.upper_bounds.0].into_iter().flatten() {
            Cursor::new(bytes).list(avro_type, |cursor, pair| cursor.skip(pair).map(|()| found = true))?;
        }
        Ok(found)
    }

    pub(crate) fn is_parquet(&self) -> bool {
        self.format.eq_ignore_ascii_case("parquet")
    }

    pub(crate) fn may_be_registered(&self) -> bool {
        self.may_be_registered
    }

    /// The bytes that a snapshot summary counts for it.
    pub(crate) fn counted_size(&self) -> u64 {
        self.blob.as_ref().map_or(self.size, |blob| blob.end - blob.start)
    }
}

/// As much as is needed to read a manifest that no list describes, from its own header.
pub(crate) fn unlisted(bytes: &[u8]) -> Result<ManifestFile> {
    let header = Container::open(bytes)?.header;
    let spec_id = header.get("partition-spec-id").and_then(|id| str::from_utf8(id).ok()?.parse().ok()).unwrap_or(0);
    let holds_deletes = header.get("content").is_some_and(|content| *content == b"deletes");
    Ok(ManifestFile { spec_id, holds_deletes, ..ManifestFile::default() })
}

/// Shows every entry of a manifest to `visit`, dead ones too.
pub(crate) fn read_entries(
    bytes: &[u8],
    manifest: &ManifestFile,
    spec: &Spec,
    visit: impl FnMut(Entry<'_>) -> Result<()>,
) -> Result<()> {
    let read = Container::open(bytes).and_then(|container| visit_entries(&container, manifest, spec, visit));
    read.map_err(|error| error.context(format!("in the manifest {}", manifest.path)))
}

pub(super) fn visit_entries(
    container: &Container<'_>,
    manifest: &ManifestFile,
    spec: &Spec,
    mut visit: impl FnMut(Entry<'_>) -> Result<()>,
) -> Result<()> {
    let file = container.avro_type.member(id::DATA_FILE)?;
    for id in [id::PATH, id::FORMAT, id::RECORD_COUNT, id::SIZE] {
        file.member(id)?;
    }
    let partitions = PartitionReader::new(spec, file.member(id::PARTITION).unwrap_or(&AvroType::Null))?;
    let (mut ordinal, mut live, mut next_row_id) = (0, 0_u64, manifest.first_row_id);
    container.records(|cursor| {
        let mut rest = *cursor;
        let mut entry = read_entry(&mut rest, &container.avro_type, manifest, &partitions)?;
        cursor.take(cursor.rest().len() - rest.rest().len())?;
        entry.ordinal = ordinal;
        ordinal += 1;
        live += u64::from(entry.is_live);
        if let (true, None, Some(next)) = (entry.is_live, entry.first_row_id, next_row_id) {
            entry.first_row_id = Some(next);
            next_row_id = Some(required(next.checked_add_unsigned(entry.record_count), "room for its row ids")?);
        }
        visit(entry)
    })?;
    // Avro has no end mark, so a manifest cut off between two blocks would otherwise just lose files.
    if live < manifest.added.files.saturating_add(manifest.existing.files) && container.length < manifest.length {
        return Err(Error::corrupt("it is shorter than the manifest list says"));
    }
    Ok(())
}

fn read_entry<'a>(
    cursor: &mut Cursor<'a>,
    record: &'a AvroType,
    manifest: &ManifestFile,
    partitions: &PartitionReader<'_>,
) -> Result<Entry<'a>> {
    let mut entry = Entry::default();
    let (mut state, mut snapshot, mut sequence_number) = (None, None, None);
    for member in record.members()? {
        let avro_type = &member.avro_type;
        match member.id {
            id::STATUS => state = cursor.integer(avro_type)?,
            id::SNAPSHOT => snapshot = cursor.integer(avro_type)?,
            id::SEQUENCE_NUMBER => sequence_number = cursor.integer(avro_type)?,
            id::FILE_SEQUENCE_NUMBER => entry.file_sequence_number = cursor.integer(avro_type)?,
            id::DATA_FILE => {
                let record = cursor.branch(avro_type)?;
                read_file(cursor, record, partitions, &mut entry)?;
            }
            _ => cursor.skip(avro_type)?,
        }
    }
    let state = required(state.filter(|state| (status::EXISTING..=status::DELETED).contains(state)), "known status")?;
    (entry.is_live, entry.is_added) = (state != status::DELETED, state == status::ADDED);
    entry.snapshot = snapshot.unwrap_or(manifest.added_by);
    // Version 1 has no sequence numbers, and all of its files count as number 0.
    let inherited = (state == status::ADDED || manifest.sequence_number == 0).then_some(manifest.sequence_number);
    let for_dead = (!entry.is_live).then_some(0);
    entry.sequence_number = required(sequence_number.or(inherited).or(for_dead), "sequence number")?;
    entry.file_sequence_number = entry.file_sequence_number.or(inherited);
    if (entry.content != Content::Data) != manifest.holds_deletes {
        return Err(Error::corrupt(format!("{} is not of the kind that its manifest holds", entry.path)));
    }
    Ok(entry)
}

fn read_file<'a>(
    cursor: &mut Cursor<'a>,
    record: &'a AvroType,
    partitions: &PartitionReader<'_>,
    entry: &mut Entry<'a>,
) -> Result<()> {
    let start = cursor.rest();
    let at = |cursor: &Cursor<'_>| start.len() - cursor.rest().len();
    let (mut content, mut offset, mut length, mut partition) = (None, None, None, None);
    for member in record.members()? {
        let avro_type = &member.avro_type;
        match member.id {
            id::CONTENT => content = cursor.integer(avro_type)?,
            id::PATH => entry.path = required(cursor.text(avro_type)?, "path")?,
            id::FORMAT => entry.format = required(cursor.text(avro_type)?, "format")?,
            id::PARTITION => partition = Some(partitions.read(cursor, avro_type)?),
            id::RECORD_COUNT => entry.record_count = required(cursor.count(avro_type)?, "record count")?,
            id::SIZE => entry.size = required(cursor.count(avro_type)?, "size")?,
            id::NULL_COUNTS => entry.null_counts = ByColumn::read(cursor, avro_type)?,
            id::NAN_COUNTS => entry.nan_counts = ByColumn::read(cursor, avro_type)?,
            id::LOWER_BOUNDS => entry.lower_bounds = ByColumn::read(cursor, avro_type)?,
            id::UPPER_BOUNDS => entry.upper_bounds = ByColumn::read(cursor, avro_type)?,
            id::KEY_METADATA => entry.is_encrypted = cursor.blob(avro_type)?.is_some_and(|key| !key.is_empty()),
            id::SORT_ORDER => entry.sort_order = cursor.integer(avro_type)?,
            id::SPLIT_OFFSETS => {
                cursor.list(avro_type, |cursor, item| cursor.skip(item).map(|()| entry.row_groups += 1))?;
            }
            id::EQUALITY_IDS => {
                cursor.list(avro_type, |cursor, item| {
                    entry.equality_ids.push(FieldId(required(cursor.int(item)?, "equality field")?));
                    Ok(())
                })?;
            }
            id::FIRST_ROW_ID => {
                let from = at(cursor);
                entry.first_row_id = cursor.integer(avro_type)?;
                entry.first_row_id_at = Some(from..at(cursor));
            }
            id::REFERENCED_FILE => entry.referenced_file = cursor.text(avro_type)?,
            id::CONTENT_OFFSET => offset = cursor.count(avro_type)?,
            id::CONTENT_SIZE => length = cursor.count(avro_type)?,
            _ => cursor.skip(avro_type)?,
        }
    }
    entry.stored = &start[..at(cursor)];
    entry.partition = partition.map_or_else(|| partitions.read(cursor, &AvroType::Null), Ok)?;
    entry.content = match content {
        None | Some(0) => Content::Data,
        Some(1) if entry.format.eq_ignore_ascii_case("puffin") => Content::Vector,
        Some(1) => Content::Positions,
        Some(2) => Content::Equality,
        Some(other) => return Err(Error::unsupported(format!("{} has the unknown content {other}", entry.path))),
    };
    if entry.content == Content::Vector {
        let (offset, length) = required(offset.zip(length), "place for its deletion vector")?;
        entry.blob = Some(offset..offset + length);
    }
    Ok(())
}
