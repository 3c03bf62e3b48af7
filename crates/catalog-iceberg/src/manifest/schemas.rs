//! The Avro schemas that the specification prescribes, by format version.

use arrow::datatypes::TimeUnit;
use lakecull_core::{Error, Result, Type};
use serde_json::{Value as Json, json};

use super::id;
use super::list::field as list;
use crate::avro::legal_name;
use crate::metadata::Spec;

pub(super) fn required(id: i32, name: &str, ty: impl Into<Json>) -> Json {
    json!({ "name": name, "field-id": id, "type": ty.into() })
}

pub(super) fn optional(id: i32, name: &str, ty: impl Into<Json>) -> Json {
    json!({ "name": name, "field-id": id, "type": ["null", ty.into()], "default": null })
}

fn record(name: &str, fields: Vec<Json>) -> Json {
    json!({ "type": "record", "name": name, "fields": fields })
}

fn array(element_id: i32, items: impl Into<Json>) -> Json {
    json!({ "type": "array", "element-id": element_id, "items": items.into() })
}

fn by_column(key_id: i32, values: &str) -> Json {
    let pair = vec![required(key_id, "key", "int"), required(key_id + 1, "value", values)];
    json!({ "type": "array", "logicalType": "map", "items": record(&format!("k{key_id}_v{}", key_id + 1), pair) })
}

/// Keeps the fields that exist in this version: each comes with its first and last.
fn in_version<const N: usize>(version: u8, fields: [(u8, u8, Json); N]) -> Vec<Json> {
    fields.into_iter().filter(|(first, last, _)| (*first..=*last).contains(&version)).map(|(.., field)| field).collect()
}

pub(super) fn entry(version: u8, data_file: Json) -> Json {
    let fields = [
        (1, 3, required(id::STATUS, "status", "int")),
        (1, 1, required(id::SNAPSHOT, "snapshot_id", "long")),
        (2, 3, optional(id::SNAPSHOT, "snapshot_id", "long")),
        (2, 3, optional(id::SEQUENCE_NUMBER, "sequence_number", "long")),
        (2, 3, optional(id::FILE_SEQUENCE_NUMBER, "file_sequence_number", "long")),
        (1, 3, required(id::DATA_FILE, "data_file", data_file)),
    ];
    record("manifest_entry", in_version(version, fields))
}

pub(super) fn data_file(version: u8, spec: &Spec) -> Result<Json> {
    let fields = [
        (2, 3, required(id::CONTENT, "content", "int")),
        (1, 3, required(id::PATH, "file_path", "string")),
        (1, 3, required(id::FORMAT, "file_format", "string")),
        (1, 3, required(id::PARTITION, "partition", partition(spec)?)),
        (1, 3, required(id::RECORD_COUNT, "record_count", "long")),
        (1, 3, required(id::SIZE, "file_size_in_bytes", "long")),
        (1, 1, required(id::BLOCK_SIZE, "block_size_in_bytes", "long")),
        (1, 3, optional(id::COLUMN_SIZES, "column_sizes", by_column(117, "long"))),
        (1, 3, optional(id::VALUE_COUNTS, "value_counts", by_column(119, "long"))),
        (1, 3, optional(id::NULL_COUNTS, "null_value_counts", by_column(121, "long"))),
        (1, 3, optional(id::NAN_COUNTS, "nan_value_counts", by_column(138, "long"))),
        (1, 3, optional(id::LOWER_BOUNDS, "lower_bounds", by_column(126, "bytes"))),
        (1, 3, optional(id::UPPER_BOUNDS, "upper_bounds", by_column(129, "bytes"))),
        (1, 3, optional(id::KEY_METADATA, "key_metadata", "bytes")),
        (1, 3, optional(id::SPLIT_OFFSETS, "split_offsets", array(133, "long"))),
        (2, 3, optional(id::EQUALITY_IDS, "equality_ids", array(136, "int"))),
        (1, 3, optional(id::SORT_ORDER, "sort_order_id", "int")),
        (3, 3, optional(id::FIRST_ROW_ID, "first_row_id", "long")),
        (2, 3, optional(id::REFERENCED_FILE, "referenced_data_file", "string")),
        (3, 3, optional(id::CONTENT_OFFSET, "content_offset", "long")),
        (3, 3, optional(id::CONTENT_SIZE, "content_size_in_bytes", "long")),
    ];
    Ok(record("r2", in_version(version, fields)))
}

fn partition(spec: &Spec) -> Result<Json> {
    let mut fields = Vec::new();
    for field in &spec.fields {
        let ty = field.ty.as_ref().and_then(|ty| primitive(ty, field.id)).ok_or_else(|| {
            Error::unsupported(format!(
                "no file can be added under the partition field \"{}\", whose transform or type is unknown to lakecull",
                field.name
            ))
        })?;
        let name = legal_name(&field.name);
        let mut described = optional(field.id, &name, ty);
        if name != field.name {
            described["iceberg-field-name"] = field.name.as_str().into();
        }
        fields.push(described);
    }
    Ok(record("r102", fields))
}

fn primitive(ty: &Type, field: i32) -> Option<Json> {
    let fixed = |size: u32| json!({ "type": "fixed", "name": format!("fixed_{field}"), "size": size });
    Some(match ty {
        Type::Boolean => "boolean".into(),
        Type::Int32 => "int".into(),
        Type::Int64 => "long".into(),
        Type::Float32 => "float".into(),
        Type::Float64 => "double".into(),
        Type::Date => json!({ "type": "int", "logicalType": "date" }),
        Type::Time(_) => json!({ "type": "long", "logicalType": "time-micros" }),
        Type::Timestamp(unit) | Type::TimestampTz(unit) => json!({
            "type": "long",
            "logicalType": if *unit == TimeUnit::Nanosecond { "timestamp-nanos" } else { "timestamp-micros" },
            "adjust-to-utc": matches!(ty, Type::TimestampTz(_)),
        }),
        Type::Varchar => "string".into(),
        Type::Blob => "bytes".into(),
        Type::Fixed(size) => fixed(*size),
        Type::Uuid => {
            let mut uuid = fixed(16);
            uuid["logicalType"] = "uuid".into();
            uuid
        }
        Type::Decimal { precision, scale } => {
            let limit = 10_u128.checked_pow((*precision).into())?;
            let mut decimal = fixed((1..=16).find(|bytes| limit <= 1 << (8 * bytes - 1))?);
            decimal["logicalType"] = "decimal".into();
            decimal["precision"] = (*precision).into();
            decimal["scale"] = (*scale).into();
            decimal
        }
        _ => return None,
    })
}

pub(super) fn manifest_list(version: u8) -> Json {
    let summary = vec![
        required(list::CONTAINS_NULL, "contains_null", "boolean"),
        optional(list::CONTAINS_NAN, "contains_nan", "boolean"),
        optional(list::LOWER_BOUND, "lower_bound", "bytes"),
        optional(list::UPPER_BOUND, "upper_bound", "bytes"),
    ];
    let since_v2 = |id, name, ty: &str| if version == 1 { optional(id, name, ty) } else { required(id, name, ty) };
    let fields = [
        (1, 3, required(list::PATH, "manifest_path", "string")),
        (1, 3, required(list::LENGTH, "manifest_length", "long")),
        (1, 3, required(list::SPEC, "partition_spec_id", "int")),
        (2, 3, required(list::CONTENT, "content", "int")),
        (2, 3, required(list::SEQUENCE_NUMBER, "sequence_number", "long")),
        (2, 3, required(list::MIN_SEQUENCE_NUMBER, "min_sequence_number", "long")),
        (1, 3, since_v2(list::ADDED_BY, "added_snapshot_id", "long")),
        (1, 3, since_v2(list::ADDED_FILES, "added_files_count", "int")),
        (1, 3, since_v2(list::EXISTING_FILES, "existing_files_count", "int")),
        (1, 3, since_v2(list::DELETED_FILES, "deleted_files_count", "int")),
        (1, 3, since_v2(list::ADDED_ROWS, "added_rows_count", "long")),
        (1, 3, since_v2(list::EXISTING_ROWS, "existing_rows_count", "long")),
        (1, 3, since_v2(list::DELETED_ROWS, "deleted_rows_count", "long")),
        (1, 3, optional(list::PARTITIONS, "partitions", array(508, record("r508", summary)))),
        (1, 3, optional(list::KEY_METADATA, "key_metadata", "bytes")),
        (3, 3, optional(list::FIRST_ROW_ID, "first_row_id", "long")),
    ];
    record("manifest_file", in_version(version, fields))
}
