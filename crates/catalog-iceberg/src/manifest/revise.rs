//! Writing a manifest again with other files in some of its entries, for an erasure.

use bytes::Bytes;
use lakecull_core::Result;
use uuid::Uuid;

use super::entry::visit_entries;
use super::partition::summarize;
use super::write::{copy_writer, upgraded_data_file};
use super::{Counts, Entry, ManifestFile, NewEntry, Partition, id, schemas, status};
use crate::avro::{AvroType, Container, Cursor, Datum, put};
use crate::metadata::Metadata;

/// The parts of an entry that describe the file's bytes. The rest says where it belongs and what it applies to.
const OF_THE_BYTES: [i32; 13] = [
    id::PATH,
    id::RECORD_COUNT,
    id::SIZE,
    id::COLUMN_SIZES,
    id::VALUE_COUNTS,
    id::NULL_COUNTS,
    id::NAN_COUNTS,
    id::LOWER_BOUNDS,
    id::UPPER_BOUNDS,
    id::SPLIT_OFFSETS,
    id::REFERENCED_FILE,
    id::CONTENT_OFFSET,
    id::CONTENT_SIZE,
];

/// What an entry says happened to its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Existing,
    Added,
    Deleted,
}

/// One entry to write in place of an old one. It keeps the old one's partition and sequence numbers.
pub(crate) struct Revised<'a> {
    pub(crate) status: Status,
    pub(crate) snapshot: i64,
    pub(crate) file: RevisedFile<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum RevisedFile<'a> {
    Same,
    WithoutMetrics,
    Other(&'a NewEntry),
}

/// The manifest in which each entry of `source` has given way to what `revise` answers for its ordinal. None if no entry
/// is left. Its row in a list is that of the source, but for the path, the counts and the partition summaries.
///
/// What an entry inherited is spelt out, since row ids are inherited by adding up the counts of the entries before.
pub(crate) fn revise<'a>(
    table: &Metadata,
    (source, bytes): (&ManifestFile, &[u8]),
    revise: impl Fn(usize) -> Vec<Revised<'a>>,
) -> Result<Option<(ManifestFile, Bytes)>> {
    let (container, spec) = (Container::open(bytes)?, table.spec(source.spec_id)?);
    let (data_file, stored_fields) = upgraded_data_file(&container, table.version, source.holds_deletes)?;
    let schema = schemas::entry(table.version, data_file);
    let avro_type = AvroType::parse(&schema)?;
    let mut writer = copy_writer(&schema, &container, table.version, source.holds_deletes);

    let (mut counts, mut partitions) = ([Counts::default(); 3], Vec::<Partition>::new());
    visit_entries(&container, source, spec, |entry| {
        for Revised { status, snapshot, file } in revise(entry.ordinal) {
            let rows = if let RevisedFile::Other(new) = file { new.record_count } else { entry.record_count };
            counts[status as usize] = counts[status as usize].plus(Counts { files: 1, rows })?;
            if partitions.last() != Some(&entry.partition) {
                partitions.push(entry.partition.clone());
            }
            writer.record(|out| {
                avro_type.members()?.iter().try_for_each(|member| match member.id {
                    id::STATUS => put(out, &member.avro_type, Datum::Integer(status.code())),
                    id::SNAPSHOT => put(out, &member.avro_type, Datum::Integer(snapshot)),
                    id::SEQUENCE_NUMBER => put(out, &member.avro_type, Datum::Integer(entry.sequence_number)),
                    id::FILE_SEQUENCE_NUMBER => put(out, &member.avro_type, entry.file_sequence_number.into()),
                    _ => put_data_file(out, &member.avro_type, stored_fields, &entry, file),
                })
            })?;
        }
        Ok(())
    })?;
    if partitions.is_empty() {
        return Ok(None);
    }
    let (bytes, [existing, added, deleted]) = (writer.finish()?, counts);
    let revised = ManifestFile {
        path: format!("{}{}-m0.avro", table.metadata_folder(), Uuid::new_v4()).into(),
        length: bytes.len() as u64,
        added,
        existing,
        deleted,
        partitions: summarize(spec, partitions.iter()),
        ..source.clone()
    };
    Ok(Some((revised, bytes)))
}

/// `record` has the `stored_fields` of the old entry, and then any that the table's version has added.
fn put_data_file(
    out: &mut Vec<u8>,
    record: &AvroType,
    stored_fields: usize,
    entry: &Entry<'_>,
    file: RevisedFile<'_>,
) -> Result<()> {
    let bare;
    let other = match file {
        RevisedFile::Same => None,
        RevisedFile::Other(new) => Some(new),
        RevisedFile::WithoutMetrics => {
            let (path, record_count, size) = (entry.path.to_owned(), entry.record_count, entry.size);
            bare = NewEntry { path, record_count, size, ..NewEntry::default() };
            Some(&bare)
        }
    };
    let mut stored = Cursor::new(entry.stored);
    for (index, member) in record.members()?.iter().enumerate() {
        let avro_type = &member.avro_type;
        let old = (index < stored_fields).then(|| stored.raw(avro_type)).transpose()?;
        // A copy keeps its source's order. If that named none, the copy must, or its bounds would not be trusted.
        let is_new = OF_THE_BYTES.contains(&member.id) || (member.id == id::SORT_ORDER && entry.sort_order.is_none());
        match (other.filter(|_| is_new), old) {
            _ if member.id == id::FIRST_ROW_ID => put(out, avro_type, entry.first_row_id.into())?,
            (Some(new), _) => put(out, avro_type, new.value(member.id, avro_type.required())?)?,
            (None, Some(old)) => out.extend_from_slice(old),
            // Version 1 has no `content`, and only data files.
            (None, None) => put(out, avro_type, (member.id == id::CONTENT).then_some(0).into())?,
        }
    }
    Ok(())
}

impl Status {
    pub(crate) fn of(entry: &Entry<'_>) -> Self {
        match (entry.is_live, entry.is_added) {
            (false, _) => Self::Deleted,
            (true, true) => Self::Added,
            (true, false) => Self::Existing,
        }
    }

    fn code(self) -> i64 {
        match self {
            Self::Existing => status::EXISTING,
            Self::Added => status::ADDED,
            Self::Deleted => status::DELETED,
        }
    }
}
