//! As much of Avro as manifests need.
//!
//! General Avro libraries build a tree of values for each record, which takes far longer than the rest of a delete.
//! This layer finds fields by their Iceberg ids, steps over those that nobody asked for, and hands out their bytes so
//! that a rewrite can copy them.

mod container;
mod cursor;
mod encode;
mod types;

pub(crate) use self::container::{Container, ContainerWriter, read_at_most};
pub(crate) use self::cursor::Cursor;
pub(crate) use self::encode::{Datum, put, put_array, put_bytes, put_long, put_record};
pub(crate) use self::types::{AvroType, Member, legal_name};

fn malformed(what: &str) -> lakecull_core::Error {
    lakecull_core::Error::corrupt(format!("malformed Avro: {what}"))
}
