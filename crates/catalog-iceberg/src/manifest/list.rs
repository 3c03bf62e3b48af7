//! A snapshot's list of manifests.

use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::{Error, Result, add_counts};

use super::{required, schemas};
use crate::avro::{AvroType, Container, ContainerWriter, Cursor, Datum, put_array, put_record};
use crate::metadata::Snapshot;

pub(super) mod field {
    pub(crate) const PATH: i32 = 500;
    pub(crate) const LENGTH: i32 = 501;
    pub(crate) const SPEC: i32 = 502;
    pub(crate) const ADDED_BY: i32 = 503;
    pub(crate) const ADDED_FILES: i32 = 504;
    pub(crate) const EXISTING_FILES: i32 = 505;
    pub(crate) const DELETED_FILES: i32 = 506;
    pub(crate) const PARTITIONS: i32 = 507;
    pub(crate) const CONTAINS_NULL: i32 = 509;
    pub(crate) const LOWER_BOUND: i32 = 510;
    pub(crate) const UPPER_BOUND: i32 = 511;
    pub(crate) const ADDED_ROWS: i32 = 512;
    pub(crate) const EXISTING_ROWS: i32 = 513;
    pub(crate) const DELETED_ROWS: i32 = 514;
    pub(crate) const SEQUENCE_NUMBER: i32 = 515;
    pub(crate) const MIN_SEQUENCE_NUMBER: i32 = 516;
    pub(crate) const CONTENT: i32 = 517;
    pub(crate) const CONTAINS_NAN: i32 = 518;
    pub(crate) const KEY_METADATA: i32 = 519;
    pub(crate) const FIRST_ROW_ID: i32 = 520;
}

/// What a manifest list says about one manifest.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ManifestFile {
    pub(crate) path: Arc<str>,
    pub(crate) length: u64,
    pub(crate) spec_id: i32,
    pub(crate) holds_deletes: bool,
    pub(crate) sequence_number: i64,
    pub(crate) min_sequence_number: i64,
    pub(crate) added_by: i64,
    pub(crate) added: Counts,
    pub(crate) existing: Counts,
    pub(crate) deleted: Counts,
    /// One per field of the spec.
    pub(crate) partitions: Option<Vec<FieldSummary>>,
    pub(crate) first_row_id: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub(crate) files: u64,
    pub(crate) rows: u64,
}

/// The values of one partition field throughout a manifest.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FieldSummary {
    pub(crate) contains_null: bool,
    pub(crate) contains_nan: Option<bool>,
    pub(crate) lower: Option<Vec<u8>>,
    pub(crate) upper: Option<Vec<u8>>,
}

impl Counts {
    pub(crate) fn plus(self, other: Self) -> Result<Self> {
        Ok(Self { files: add_counts(self.files, other.files)?, rows: add_counts(self.rows, other.rows)? })
    }

    /// The live files of these manifests.
    pub(crate) fn live<'a>(manifests: impl IntoIterator<Item = &'a ManifestFile>) -> Result<Self> {
        manifests
            .into_iter()
            .try_fold(Self::default(), |sum, manifest| sum.plus(manifest.added)?.plus(manifest.existing))
    }
}

impl ManifestFile {
    pub(crate) fn has_live_files(&self) -> bool {
        self.added.files > 0 || self.existing.files > 0
    }
}

pub(crate) fn read_list(bytes: &[u8]) -> Result<Vec<ManifestFile>> {
    let container = Container::open(bytes)?;
    for id in [field::PATH, field::LENGTH, field::SPEC, field::ADDED_BY] {
        container.avro_type.member(id)?;
    }
    let mut manifests = Vec::new();
    container.records(|cursor| read_manifest(cursor, &container.avro_type).map(|manifest| manifests.push(manifest)))?;
    Ok(manifests)
}

fn read_manifest(cursor: &mut Cursor<'_>, record: &AvroType) -> Result<ManifestFile> {
    let mut manifest = ManifestFile::default();
    let mut counts_found = 0;
    let mut count = |cursor: &mut Cursor<'_>, avro_type: &AvroType| {
        cursor.count(avro_type).map(|count| count.inspect(|_| counts_found += 1).unwrap_or_default())
    };
    for member in record.members()? {
        let avro_type = &member.avro_type;
        match member.id {
            field::PATH => manifest.path = required(cursor.text(avro_type)?, "path")?.into(),
            field::LENGTH => manifest.length = required(cursor.count(avro_type)?, "length")?,
            field::SPEC => manifest.spec_id = required(cursor.int(avro_type)?, "partition spec")?,
            field::CONTENT => {
                manifest.holds_deletes = match cursor.integer(avro_type)? {
                    None | Some(0) => false,
                    Some(1) => true,
                    Some(other) => {
                        return Err(Error::unsupported(format!("a manifest has the unknown content {other}")));
                    }
                };
            }
            field::SEQUENCE_NUMBER => manifest.sequence_number = cursor.integer(avro_type)?.unwrap_or(0),
            field::MIN_SEQUENCE_NUMBER => manifest.min_sequence_number = cursor.integer(avro_type)?.unwrap_or(0),
            field::ADDED_BY => manifest.added_by = required(cursor.integer(avro_type)?, "snapshot")?,
            field::ADDED_FILES => manifest.added.files = count(cursor, avro_type)?,
            field::EXISTING_FILES => manifest.existing.files = count(cursor, avro_type)?,
            field::DELETED_FILES => manifest.deleted.files = count(cursor, avro_type)?,
            field::ADDED_ROWS => manifest.added.rows = count(cursor, avro_type)?,
            field::EXISTING_ROWS => manifest.existing.rows = count(cursor, avro_type)?,
            field::DELETED_ROWS => manifest.deleted.rows = count(cursor, avro_type)?,
            field::PARTITIONS => {
                let mut all = Vec::new();
                let present =
                    cursor.list(avro_type, |cursor, item| read_summary(cursor, item).map(|one| all.push(one)))?;
                manifest.partitions = present.then_some(all);
            }
            field::KEY_METADATA => {
                if cursor.blob(avro_type)?.is_some_and(|key| !key.is_empty()) {
                    return Err(Error::unsupported(
                        "a manifest is encrypted (it has key_metadata), and lakecull holds no keys",
                    ));
                }
            }
            field::FIRST_ROW_ID => manifest.first_row_id = cursor.integer(avro_type)?,
            _ => cursor.skip(avro_type)?,
        }
    }
    if counts_found != 6 {
        return Err(Error::unsupported(
            "it lacks the counts of files and rows that all but the earliest writers record; run Spark's rewrite_manifests",
        ));
    }
    Ok(manifest)
}

fn read_summary(cursor: &mut Cursor<'_>, avro_type: &AvroType) -> Result<FieldSummary> {
    let mut summary = FieldSummary { contains_null: true, ..FieldSummary::default() };
    for member in cursor.branch(avro_type)?.members()? {
        let avro_type = &member.avro_type;
        match member.id {
            field::CONTAINS_NULL => summary.contains_null = cursor.boolean(avro_type)?.unwrap_or(true),
            field::CONTAINS_NAN => summary.contains_nan = cursor.boolean(avro_type)?,
            field::LOWER_BOUND => summary.lower = cursor.blob(avro_type)?.map(<[u8]>::to_vec),
            field::UPPER_BOUND => summary.upper = cursor.blob(avro_type)?.map(<[u8]>::to_vec),
            _ => cursor.skip(avro_type)?,
        }
    }
    Ok(summary)
}

pub(crate) fn write_list(version: u8, snapshot: &Snapshot, manifests: &[ManifestFile]) -> Result<Bytes> {
    let mut header = vec![
        ("format-version", version.to_string()),
        ("snapshot-id", snapshot.id.to_string()),
        ("parent-snapshot-id", snapshot.parent.map_or("null".to_owned(), |parent| parent.to_string())),
    ];
    header.extend(snapshot.sequence_number.map(|number| ("sequence-number", number.to_string())));
    header.extend(snapshot.first_row_id.map(|id| ("first-row-id", id.to_string())));
    let schema = schemas::manifest_list(version);
    let avro_type = AvroType::parse(&schema)?;
    let mut writer = ContainerWriter::new(&schema, header.iter().map(|(key, value)| (*key, value.as_bytes())));
    for manifest in manifests {
        writer.record(|out| put_record(out, &avro_type, |id, avro_type| value_of(manifest, id, avro_type)))?;
    }
    writer.finish()
}

fn value_of<'a>(manifest: &'a ManifestFile, id: i32, avro_type: &AvroType) -> Result<Datum<'a>> {
    Ok(match (id, avro_type, &manifest.partitions) {
        (field::PATH, ..) => Datum::Bytes(manifest.path.as_bytes()),
        (field::LENGTH, ..) => Datum::count(manifest.length)?,
        (field::SPEC, ..) => Datum::Integer(manifest.spec_id.into()),
        (field::CONTENT, ..) => Datum::Integer(manifest.holds_deletes.into()),
        (field::SEQUENCE_NUMBER, ..) => Datum::Integer(manifest.sequence_number),
        (field::MIN_SEQUENCE_NUMBER, ..) => Datum::Integer(manifest.min_sequence_number),
        (field::ADDED_BY, ..) => Datum::Integer(manifest.added_by),
        (field::ADDED_FILES, ..) => Datum::count(manifest.added.files)?,
        (field::EXISTING_FILES, ..) => Datum::count(manifest.existing.files)?,
        (field::DELETED_FILES, ..) => Datum::count(manifest.deleted.files)?,
        (field::ADDED_ROWS, ..) => Datum::count(manifest.added.rows)?,
        (field::EXISTING_ROWS, ..) => Datum::count(manifest.existing.rows)?,
        (field::DELETED_ROWS, ..) => Datum::count(manifest.deleted.rows)?,
        (field::FIRST_ROW_ID, ..) => manifest.first_row_id.into(),
        (field::PARTITIONS, AvroType::Array(item), Some(summaries)) => put_array(summaries, |out, summary| {
            put_record(out, item, |id, _| {
                Ok(match id {
                    field::CONTAINS_NULL => Datum::Boolean(summary.contains_null),
                    field::CONTAINS_NAN => summary.contains_nan.map_or(Datum::Null, Datum::Boolean),
                    field::LOWER_BOUND => summary.lower.as_deref().into(),
                    _ => summary.upper.as_deref().into(),
                })
            })
        })?,
        _ => Datum::Null,
    })
}
