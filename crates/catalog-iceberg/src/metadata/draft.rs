//! A table that does not exist yet.

use std::collections::{BTreeMap, HashSet};

use arrow::datatypes::TimeUnit;
use bytes::Bytes;
use chrono::Utc;
use lakecull_core::partition::{PartitionFunction, PartitionRequest, Period};
use lakecull_core::{ColumnDefault, Error, Field, NewTable, Result, Schema, Type, Value};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::spec::{FIRST_FIELD_ID, field_json, parse_transform};
use super::upkeep::DELETE_AFTER_COMMIT;
use super::{schema, to_json};
use crate::Options;
use crate::avro::legal_name;

pub(crate) struct Draft {
    pub(crate) version: u8,
    pub(crate) schema: Json,
    pub(crate) partition_fields: Vec<Json>,
    pub(crate) properties: BTreeMap<String, String>,
    last_column_id: i32,
}

impl Draft {
    pub(crate) fn new(table: &NewTable, options: &Options) -> Result<Self> {
        let version = options.format_version.unwrap_or(2);
        let mut numbering = Numbering { version, last_id: 0 };
        let mut schema = numbering.structure(&table.schema.fields)?;
        schema["schema-id"] = 0.into();
        let partition_fields = partition_fields(&table.partition_by, &schema::parse(&schema)?)?;
        let mut properties = BTreeMap::from([("write.parquet.compression-codec".to_owned(), "zstd".to_owned())]);
        // Left unset, these would mean copy-on-write.
        let modes = ["write.delete.mode", "write.update.mode", "write.merge.mode"];
        properties.extend(modes.map(|mode| (mode.to_owned(), "merge-on-read".to_owned())));
        properties.insert(DELETE_AFTER_COMMIT.to_owned(), "true".to_owned());
        properties.extend(options.properties.clone());
        Ok(Self { version, schema, partition_fields, properties, last_column_id: numbering.last_id })
    }

    /// A table's folder in a warehouse. No name can lead out of it.
    pub(crate) fn location(warehouse: &str, namespace: &[String], name: &str) -> Result<String> {
        if warehouse.starts_with('~') {
            return Err(Error::invalid(format!(
                "'{warehouse}' starts with ~, which only a shell expands; write it out"
            )));
        }
        // The location is recorded for readers that have other working folders, so it is always absolute.
        let root = if warehouse.contains("://") || warehouse.starts_with("file:/") {
            warehouse.to_owned()
        } else {
            let path = std::path::absolute(warehouse.strip_prefix("file:").unwrap_or(warehouse));
            let path = path.ok().and_then(|path| path.into_os_string().into_string().ok());
            format!("file://{}", path.ok_or_else(|| Error::invalid(format!("'{warehouse}' is not a usable folder")))?)
        };
        let parts: Vec<String> = namespace.iter().map(String::as_str).chain([name]).map(legal_name).collect();
        Ok(format!("{}/{}", root.strip_suffix('/').unwrap_or(&root), parts.join("/")))
    }

    /// The location and content of the first metadata file of a table in this folder.
    pub(crate) fn metadata(&self, location: &str) -> Result<(String, Bytes)> {
        let last_partition_id =
            self.partition_fields.last().map_or(json!(FIRST_FIELD_ID - 1), |last| last["field-id"].clone());
        let mut document = json!({
            "format-version": self.version,
            "table-uuid": Uuid::new_v4().to_string(),
            "location": location,
            "last-sequence-number": 0,
            "last-updated-ms": Utc::now().timestamp_millis(),
            "last-column-id": self.last_column_id,
            "current-schema-id": 0,
            "schemas": [self.schema],
            "default-spec-id": 0,
            "partition-specs": [{ "spec-id": 0, "fields": self.partition_fields }],
            "last-partition-id": last_partition_id,
            "default-sort-order-id": 0,
            "sort-orders": [{ "order-id": 0, "fields": [] }],
            "properties": self.properties,
            "refs": {},
            "snapshots": [],
            "snapshot-log": [],
            "metadata-log": [],
        });
        if self.version >= 3 {
            document["next-row-id"] = 0.into();
        }
        Ok((format!("{location}/metadata/00000-{}.metadata.json", Uuid::new_v4()), to_json(&document)?.into()))
    }
}

/// Hands out field ids as Iceberg's own libraries do: a struct's fields first, then what is nested in each.
struct Numbering {
    version: u8,
    last_id: i32,
}

impl Numbering {
    fn next(&mut self) -> i32 {
        self.last_id += 1;
        self.last_id
    }

    fn structure(&mut self, fields: &[Field]) -> Result<Json> {
        if fields.is_empty() {
            return Err(Error::invalid("an Iceberg table or struct needs at least one column"));
        }
        let ids: Vec<i32> = fields.iter().map(|_| self.next()).collect();
        let (mut names, mut described) = (HashSet::new(), Vec::new());
        for (field, id) in fields.iter().zip(ids) {
            let column = format!("column \"{}\"", field.name);
            if !names.insert(field.name.to_ascii_lowercase()) {
                return Err(Error::invalid(format!("{column} occurs twice; rename one")));
            }
            if field.write_default != ColumnDefault::Value(Value::Null) {
                return Err(Error::unsupported(format!(
                    "{column} has a default, which a new Iceberg table cannot be given"
                )));
            }
            let ty = self.describe(&field.ty).map_err(|error| error.context(column))?;
            described.push(json!({ "id": id, "name": field.name, "required": !field.nullable, "type": ty }));
        }
        Ok(json!({ "type": "struct", "fields": described }))
    }

    /// The narrowest Iceberg type that holds these values.
    fn describe(&mut self, ty: &Type) -> Result<Json> {
        Ok(match ty {
            Type::Boolean => "boolean".into(),
            Type::Int8 | Type::Int16 | Type::Int32 | Type::UInt8 | Type::UInt16 => "int".into(),
            Type::Int64 | Type::UInt32 => "long".into(),
            Type::UInt64 => "decimal(20, 0)".into(),
            Type::Float32 => "float".into(),
            Type::Float64 => "double".into(),
            Type::Decimal { precision, scale } => format!("decimal({precision}, {scale})").into(),
            Type::Date => "date".into(),
            Type::Time(_) => "time".into(),
            Type::Timestamp(TimeUnit::Nanosecond) if self.version >= 3 => "timestamp_ns".into(),
            Type::TimestampTz(TimeUnit::Nanosecond) if self.version >= 3 => "timestamptz_ns".into(),
            // Finer values are refused when they are written.
            Type::Timestamp(_) => "timestamp".into(),
            Type::TimestampTz(_) => "timestamptz".into(),
            Type::Varchar | Type::Json => "string".into(),
            Type::Blob => "binary".into(),
            Type::Fixed(width) => format!("fixed[{width}]").into(),
            Type::Uuid => "uuid".into(),
            Type::Struct(fields) => self.structure(fields)?,
            Type::List(element) => {
                let id = self.next();
                let (ty, required) = (self.describe(&element.ty)?, !element.nullable);
                json!({ "type": "list", "element-id": id, "element": ty, "element-required": required })
            }
            Type::Map { key, value } => {
                let (key_id, value_id) = (self.next(), self.next());
                json!({
                    "type": "map",
                    "key-id": key_id,
                    "key": self.describe(&key.ty)?,
                    "value-id": value_id,
                    "value": self.describe(&value.ty)?,
                    "value-required": !value.nullable,
                })
            }
            other => return Err(Error::unsupported(format!("Iceberg has no type for {other}; convert the column"))),
        })
    }
}

fn partition_fields(requests: &[PartitionRequest], schema: &Schema) -> Result<Vec<Json>> {
    let (mut names, mut fields) = (HashSet::new(), Vec::new());
    for (request, id) in requests.iter().zip(FIRST_FIELD_ID..) {
        let column = schema.column(&request.column)?;
        let (spelling, suffix) = match request.function {
            PartitionFunction::Identity => ("identity".to_owned(), ""),
            PartitionFunction::Period(Period::Year) => ("year".to_owned(), "_year"),
            PartitionFunction::Period(Period::Month) => ("month".to_owned(), "_month"),
            PartitionFunction::Period(Period::Day) => ("day".to_owned(), "_day"),
            PartitionFunction::Period(Period::Hour) => ("hour".to_owned(), "_hour"),
            PartitionFunction::Bucket(count) => (format!("bucket[{count}]"), "_bucket"),
            PartitionFunction::Truncate(width) => (format!("truncate[{width}]"), "_trunc"),
        };
        let refusal =
            |why: &str| Error::invalid(format!("cannot partition by {spelling} of \"{}\": {why}", column.name));
        let transform = parse_transform(&spelling).ok_or_else(|| refusal("the number is out of range"))?;
        transform.result_type(&column.ty).map_err(|error| refusal(&error.to_string()))?;
        if column.ty.is_nested() {
            return Err(refusal("the column is nested"));
        }
        let name = format!("{}{suffix}", column.name);
        let is_column = !suffix.is_empty() && schema.fields.iter().any(|field| field.name == name);
        if is_column || !names.insert(legal_name(&name)) {
            return Err(refusal(&format!("the name \"{name}\" is taken by a column or another key")));
        }
        fields.push(field_json(id, &name, column.id, &spelling));
    }
    Ok(fields)
}
