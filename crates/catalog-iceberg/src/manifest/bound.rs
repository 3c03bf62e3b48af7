//! Iceberg's binary form of a single value, as bounds and partition summaries hold it.

use lakecull_core::{Type, Value, Zone};

/// The value in the column's present type; none if the bytes cannot be one. A promotion leaves old bounds narrow.
pub(crate) fn decode(bytes: &[u8], ty: &Type) -> Option<Value> {
    let int = || bytes.try_into().ok().map(|bytes| Value::Integer(i32::from_le_bytes(bytes).into()));
    let long = || bytes.try_into().ok().map(|bytes| Value::Integer(i64::from_le_bytes(bytes).into()));
    let float = || bytes.try_into().ok().map(|bytes| Value::Float(f32::from_le_bytes(bytes).into()));
    match ty {
        Type::Boolean => <[u8; 1]>::try_from(bytes).ok().map(|[byte]| Value::Integer((byte != 0).into())),
        Type::Int32 | Type::Date => int(),
        Type::Int64 => long().or_else(int),
        Type::Time(_) | Type::TimestampTz(_) => long(),
        Type::Timestamp(_) => long().or_else(|| int()?.evolve(&Type::Date, ty, Zone::UTC).ok()),
        Type::Float32 => float(),
        Type::Float64 => bytes.try_into().ok().map(|bytes| Value::Float(f64::from_le_bytes(bytes))).or_else(float),
        Type::Decimal { .. } => unscaled(bytes).map(Value::Integer),
        Type::Varchar | Type::Blob | Type::Fixed(_) | Type::Uuid => Some(Value::Bytes(bytes.into())),
        _ => None,
    }
}

/// A big-endian two's complement number.
pub(super) fn unscaled(bytes: &[u8]) -> Option<i128> {
    let mut wide = if *bytes.first()? < 0x80 { [0; 16] } else { [0xff; 16] };
    wide[16_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(wide))
}

/// The fewest bytes that hold a number in two's complement.
pub(super) fn unscaled_width(number: i128) -> usize {
    let sign_bits = if number < 0 { number.leading_ones() } else { number.leading_zeros() };
    (129 - sign_bits as usize).div_ceil(8)
}

/// The binary form of a value; none if the type cannot hold it.
pub(super) fn encode(value: &Value, ty: &Type) -> Option<Vec<u8>> {
    Some(match (value, ty) {
        (Value::Integer(flag), Type::Boolean) => vec![(*flag != 0).into()],
        (Value::Integer(number), Type::Int32 | Type::Date) => i32::try_from(*number).ok()?.to_le_bytes().into(),
        (Value::Integer(number), Type::Decimal { .. }) => number.to_be_bytes()[16 - unscaled_width(*number)..].into(),
        (Value::Integer(number), _) => i64::try_from(*number).ok()?.to_le_bytes().into(),
        #[expect(clippy::cast_possible_truncation, reason = "the value was widened from this type")]
        (Value::Float(number), Type::Float32) => (*number as f32).to_le_bytes().into(),
        (Value::Float(number), _) => number.to_le_bytes().into(),
        (Value::Bytes(bytes), _) => bytes.to_vec(),
        _ => return None,
    })
}

/// A lower bound of at most `limit` characters or bytes.
pub(crate) fn lower(value: &Value, ty: &Type, limit: usize) -> Option<Vec<u8>> {
    match (value, ty) {
        // Iceberg sorts -0.0 below 0.0, and SQL's minimum does not tell them apart.
        (Value::Float(number), _) if *number == 0.0 => encode(&Value::Float(-0.0), ty),
        (Value::Bytes(bytes), Type::Varchar) => {
            Some(str::from_utf8(bytes).ok()?.chars().take(limit).collect::<String>().into())
        }
        (Value::Bytes(bytes), Type::Blob) => Some(bytes[..bytes.len().min(limit)].into()),
        _ => encode(value, ty),
    }
}

/// An upper bound of at most `limit` characters or bytes, if there is one that short.
pub(crate) fn upper(value: &Value, ty: &Type, limit: usize) -> Option<Vec<u8>> {
    match (value, ty) {
        (Value::Float(number), _) if *number == 0.0 => encode(&Value::Float(0.0), ty),
        (Value::Bytes(bytes), Type::Varchar) => {
            let text = str::from_utf8(bytes).ok()?;
            let Some((cut, _)) = text.char_indices().nth(limit) else { return Some(bytes.to_vec()) };
            let raised = |(at, letter): (usize, char)| Some(format!("{}{}", &text[..at], (letter..=char::MAX).nth(1)?));
            text[..cut].char_indices().rev().find_map(raised).map(String::into_bytes)
        }
        (Value::Bytes(bytes), Type::Blob) if bytes.len() > limit => {
            let last = bytes[..limit].iter().rposition(|byte| *byte < 0xff)?;
            Some([&bytes[..last], &[bytes[last] + 1]].concat())
        }
        _ => encode(value, ty),
    }
}
