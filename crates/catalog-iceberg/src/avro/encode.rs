use lakecull_core::{Error, Result};

use super::AvroType;

/// A value to write.
pub(crate) enum Datum<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Bytes(&'a [u8]),
    /// A value that is not null, already in Avro's encoding.
    Encoded(Vec<u8>),
}

impl Datum<'_> {
    pub(crate) fn count(count: u64) -> Result<Self> {
        i64::try_from(count).map(Self::Integer).map_err(|_| Error::corrupt("a count exceeds 63 bits"))
    }
}

impl From<Option<i64>> for Datum<'_> {
    fn from(value: Option<i64>) -> Self {
        value.map_or(Self::Null, Self::Integer)
    }
}

impl<'a> From<Option<&'a [u8]>> for Datum<'a> {
    fn from(value: Option<&'a [u8]>) -> Self {
        value.map_or(Self::Null, Self::Bytes)
    }
}

pub(crate) fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)).cast_unsigned();
    while zigzag >= 0x80 {
        out.push(zigzag.to_le_bytes()[0] | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag.to_le_bytes()[0]);
}

pub(super) fn put_size(out: &mut Vec<u8>, size: usize) {
    put_long(out, i64::try_from(size).unwrap_or(i64::MAX));
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_size(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// Encodes an array.
pub(crate) fn put_array<T>(
    items: impl IntoIterator<Item = T>,
    mut item: impl FnMut(&mut Vec<u8>, T) -> Result<()>,
) -> Result<Datum<'static>> {
    let (mut body, mut count) = (Vec::new(), 0);
    for each in items {
        item(&mut body, each)?;
        count += 1;
    }
    let mut out = Vec::with_capacity(body.len() + 4);
    if count > 0 {
        put_size(&mut out, count);
        out.append(&mut body);
    }
    out.push(0);
    Ok(Datum::Encoded(out))
}

/// Writes a record, asking for the value of each field by its id.
pub(crate) fn put_record<'a>(
    out: &mut Vec<u8>,
    record: &AvroType,
    mut value: impl FnMut(i32, &AvroType) -> Result<Datum<'a>>,
) -> Result<()> {
    for member in record.members()? {
        put(out, &member.avro_type, value(member.id, member.avro_type.required())?)?;
    }
    Ok(())
}

pub(crate) fn put(out: &mut Vec<u8>, avro_type: &AvroType, datum: Datum<'_>) -> Result<()> {
    let misfit = || Error::corrupt("a value does not fit its field in the manifest's Avro schema");
    match (avro_type, datum) {
        (AvroType::Union(branches), datum) => {
            let is_null = matches!(datum, Datum::Null);
            let index = branches.iter().position(|branch| (*branch == AvroType::Null) == is_null).ok_or_else(misfit)?;
            put_size(out, index);
            put(out, &branches[index], datum)?;
        }
        (AvroType::Null, Datum::Null) => {}
        (AvroType::Boolean, Datum::Boolean(value)) => out.push(value.into()),
        (AvroType::Int, Datum::Integer(value)) if i32::try_from(value).is_ok() => put_long(out, value),
        (AvroType::Long, Datum::Integer(value)) => put_long(out, value),
        (AvroType::Bytes, Datum::Bytes(bytes)) => put_bytes(out, bytes),
        (_, Datum::Encoded(bytes)) => out.extend_from_slice(&bytes),
        _ => return Err(misfit()),
    }
    Ok(())
}
