//! A table's columns from Arrow's.

use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema, TimeUnit};
use lakecull_core::value::type_of;
use lakecull_core::{Error, Field, FieldId, Result, Schema, Type};

use crate::names::folded;

/// The extension types that are types of a table too.
const KNOWN_EXTENSIONS: [&str; 2] = ["arrow.json", "arrow.uuid"];

/// The type of a new column. It would hold the bytes of a foreign type such as a geometry and forget their meaning.
fn column_type(field: &ArrowField) -> Result<Type> {
    let name = field.name();
    match foreign_type(field) {
        None => type_of(field).map_err(|error| error.context(format!("column \"{name}\""))),
        Some(foreign) => Err(Error::unsupported(format!(
            "column \"{name}\" holds {foreign} values, and lakecull cannot create a column of that type; cast it in \
             the input, or create the table first, with the type in which the values are stored"
        ))),
    }
}

/// Lets a column of a foreign type fill only a field that takes its stored form as it is.
pub(crate) fn check_foreign_type(given: &ArrowField, field: &Field) -> Result<()> {
    let Some(foreign) = foreign_type(given) else { return Ok(()) };
    let stored = stored_type(given)?;
    if stored.to_string().eq_ignore_ascii_case(&field.ty.to_string()) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the input has {foreign} values, which are stored as {stored} and do not convert to {}; cast them first",
        field.ty
    )))
}

/// The type of a column without its own label as an extension type.
pub(crate) fn stored_type(field: &ArrowField) -> Result<Type> {
    type_of(&ArrowField::new("", field.data_type().clone(), true))
}

/// The name of an extension type that no table has, at any depth of the field.
fn foreign_type(field: &ArrowField) -> Option<&str> {
    if let Some(name) = field.extension_type_name().filter(|name| !KNOWN_EXTENSIONS.contains(name)) {
        return Some(name);
    }
    match field.data_type() {
        DataType::Struct(fields) => fields.iter().find_map(|field| foreign_type(field)),
        DataType::List(child)
        | DataType::LargeList(child)
        | DataType::ListView(child)
        | DataType::LargeListView(child)
        | DataType::FixedSizeList(child, _)
        | DataType::Map(child, _) => foreign_type(child),
        _ => None,
    }
}

pub(crate) fn from_arrow(schema: &ArrowSchema) -> Result<Schema> {
    let fields = schema.fields().iter().map(|field| Ok(Field::new(FieldId(0), field.name(), column_type(field)?)));
    from_fields(fields.collect::<Result<_>>()?)
}

/// Checks the names of a new table's columns, and numbers them.
pub(crate) fn from_fields(mut fields: Vec<Field>) -> Result<Schema> {
    if fields.is_empty() {
        return Err(Error::invalid("the input is empty, so there are no columns to create a table with"));
    }
    number(fields.iter_mut().collect(), &mut 0)?;
    Ok(Schema { fields })
}

fn number(siblings: Vec<&mut Field>, last_id: &mut i32) -> Result<()> {
    let mut seen = foldhash::HashSet::default();
    for field in siblings {
        if field.name.trim().is_empty() || !seen.insert(folded(&field.name)) {
            let name = &field.name;
            return Err(Error::invalid(format!("the column name \"{name}\" is blank or used twice; rename it")));
        }
        *last_id += 1;
        field.id = FieldId(*last_id);
        // Neither format can keep such times in a file. Values that need the digits are refused when read.
        if field.ty == Type::Time(TimeUnit::Nanosecond) {
            field.ty = Type::Time(TimeUnit::Microsecond);
        }
        number(children_mut(&mut field.ty), last_id)?;
    }
    Ok(())
}

pub(crate) fn children_mut(ty: &mut Type) -> Vec<&mut Field> {
    match ty {
        Type::List(element) => vec![element],
        Type::Struct(fields) => fields.iter_mut().collect(),
        Type::Map { key, value } => vec![key, value],
        _ => Vec::new(),
    }
}
