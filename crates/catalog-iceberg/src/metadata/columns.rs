//! Every column that a table has had, as one schema.

use std::collections::{BTreeSet, HashSet};

use lakecull_core::{Field, FieldId, Schema, Type};

use super::Metadata;

impl Metadata {
    /// The present columns, followed at each level by the dropped ones. A dropped field whose name has been taken again
    /// is called `NAME_ID`.
    pub(crate) fn every_column(&self) -> Schema {
        let mut fields = Vec::new();
        for version in &self.schemas {
            add_missing(&mut fields, &version.schema.fields);
        }
        Schema { fields }
    }

    /// Each field that has at any time been found under this path of names.
    pub(crate) fn ever_called<'a>(&'a self, path: &'a [&'a Field]) -> impl Iterator<Item = FieldId> + 'a {
        self.schemas.iter().filter_map(move |version| {
            let (mut siblings, mut found): (Vec<&Field>, _) = (version.schema.fields.iter().collect(), None);
            for step in path {
                let exact = siblings.iter().find(|field| field.name == step.name);
                let field =
                    *exact.or_else(|| siblings.iter().find(|field| field.name.eq_ignore_ascii_case(&step.name)))?;
                (siblings, found) = (field.ty.children(), Some(field.id));
            }
            found
        })
    }

    /// [`every_column`](Self::every_column), in types that a reader can read under each of these schemas.
    pub(crate) fn columns_readable_under(&self, schema_ids: &BTreeSet<i32>) -> Schema {
        let versions = self.schemas.iter().filter(|version| schema_ids.contains(&version.id));
        let versions: Vec<&Schema> = versions.map(|version| &*version.schema).collect();
        let mut schema = self.every_column();
        schema.fields.iter_mut().for_each(|field| narrow(field, &versions));
        schema
    }
}

fn add_missing(fields: &mut Vec<Field>, older: &[Field]) {
    let mut names: HashSet<String> = fields.iter().map(|field| field.name.to_lowercase()).collect();
    for (index, old) in older.iter().enumerate() {
        // Most fields keep their place, which spares a wide table the search.
        let in_place = fields.get(index).is_some_and(|field| field.id == old.id).then_some(index);
        if let Some(known) = in_place.or_else(|| fields.iter().position(|field| field.id == old.id)) {
            add_missing_within(&mut fields[known].ty, &old.ty);
            continue;
        }
        let mut dropped = Field { nullable: true, ..old.clone() };
        while !names.insert(dropped.name.to_lowercase()) {
            dropped.name = format!("{}_{}", dropped.name, old.id.0);
        }
        fields.push(dropped);
    }
}

fn add_missing_within(ty: &mut Type, older: &Type) {
    match (ty, older) {
        (Type::Struct(fields), Type::Struct(old)) => add_missing(fields, old),
        (Type::List(element), Type::List(old)) => add_missing_within(&mut element.ty, &old.ty),
        (Type::Map { value, .. }, Type::Map { value: old, .. }) => add_missing_within(&mut value.ty, &old.ty),
        _ => {}
    }
}

/// Readers promote a file's type to their schema's, and never the other way.
fn narrow(field: &mut Field, versions: &[&Schema]) {
    for version in versions {
        match version.field(field.id) {
            Ok(then) if is_promotion(&then.ty, &field.ty) => {
                *field = Field { name: std::mem::take(&mut field.name), nullable: field.nullable, ..then.clone() };
            }
            Ok(_) => {}
            // Rows written without the field hold NULL in it, whatever later schemas demand.
            Err(_) => field.nullable = true,
        }
        field.nullable |= version.field(field.id).is_ok_and(|then| then.nullable);
    }
    match &mut field.ty {
        Type::Struct(fields) => fields.iter_mut().for_each(|child| narrow(child, versions)),
        Type::List(element) => narrow(element, versions),
        Type::Map { key, value } => {
            narrow(key, versions);
            key.nullable = false;
            narrow(value, versions);
        }
        _ => {}
    }
}

fn is_promotion(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Decimal { precision: from, .. }, Type::Decimal { precision: to, .. }) => from < to,
        (Type::Int32, Type::Int64) | (Type::Float32, Type::Float64) | (Type::Date, Type::Timestamp(_)) => true,
        _ => false,
    }
}
