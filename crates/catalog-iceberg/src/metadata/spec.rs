use lakecull_core::partition::{Bucket, BucketScheme, PartitionField, PartitionSpec, Period, Transform};
use lakecull_core::{FieldId, Type};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Metadata;
use super::schema::argument;

pub(super) const FIRST_FIELD_ID: i32 = 1000;

/// A partition spec.
#[derive(Debug)]
pub(crate) struct Spec {
    pub(crate) id: i32,
    pub(crate) fields: Vec<SpecField>,
}

#[derive(Debug)]
pub(crate) struct SpecField {
    pub(crate) id: i32,
    pub(crate) name: String,
    pub(crate) source: FieldId,
    pub(crate) transform: Transform,
    /// The type of its values; none if the transform or the source column is unknown.
    pub(crate) ty: Option<Type>,
    spelling: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Document {
    pub(super) spec_id: i32,
    pub(super) fields: Vec<FieldDocument>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct FieldDocument {
    source_id: Option<i32>,
    source_ids: Option<Vec<i32>>,
    field_id: Option<i32>,
    name: String,
    transform: String,
}

impl Spec {
    pub(super) fn resolve(document: Document, table: &Metadata) -> Self {
        let resolve = |(field, default_id): (FieldDocument, i32)| {
            let sources = field.source_ids.unwrap_or_else(|| field.source_id.into_iter().collect());
            let known = (sources.len() == 1).then(|| parse_transform(&field.transform)).flatten();
            let transform = known.unwrap_or_else(|| Transform::Unknown(field.transform.clone()));
            let source = FieldId(sources.first().copied().unwrap_or(-1));
            let ty = result_type(&transform, table.field(source).map(|column| &column.ty));
            let id = field.field_id.unwrap_or(default_id);
            SpecField { id, name: field.name, source, transform, ty, spelling: field.transform }
        };
        Self { id: document.spec_id, fields: document.fields.into_iter().zip(FIRST_FIELD_ID..).map(resolve).collect() }
    }

    pub(crate) fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }

    pub(crate) fn to_core(&self) -> PartitionSpec {
        let field = |field: &SpecField| PartitionField {
            source: field.source,
            transform: field.transform.clone(),
            name: field.name.clone(),
        };
        PartitionSpec { id: Some(self.id.into()), fields: self.fields.iter().map(field).collect() }
    }

    /// The fields, as a manifest's header lists them.
    pub(crate) fn fields_json(&self) -> Json {
        self.fields.iter().map(|field| field_json(field.id, &field.name, field.source, &field.spelling)).collect()
    }
}

pub(super) fn field_json(id: i32, name: &str, source: FieldId, transform: &str) -> Json {
    json!({ "field-id": id, "name": name, "source-id": source.0, "transform": transform })
}

pub(super) fn parse_transform(text: &str) -> Option<Transform> {
    Some(match text.to_ascii_lowercase().as_str() {
        "identity" => Transform::Identity,
        "year" => Transform::Epoch(Period::Year),
        "month" => Transform::Epoch(Period::Month),
        "day" => Transform::Epoch(Period::Day),
        "hour" => Transform::Epoch(Period::Hour),
        "void" => Transform::Void,
        other => match argument(other, "bucket") {
            Some(count) => Transform::Bucket(Bucket { count, scheme: BucketScheme::Iceberg }),
            None => Transform::Truncate(argument(other, "truncate")?),
        },
    })
}

fn result_type(transform: &Transform, source: Option<&Type>) -> Option<Type> {
    match transform {
        Transform::Identity | Transform::Truncate(_) => source.cloned(),
        Transform::Void => Some(source.cloned().unwrap_or(Type::Int32)),
        Transform::Epoch(Period::Day) => Some(Type::Date),
        Transform::Epoch(_) | Transform::Bucket(_) => Some(Type::Int32),
        Transform::Calendar(_) | Transform::Unknown(_) => None,
    }
}
