//! A scalar leaf of a file, and what its statistics prove.

use std::cmp::Ordering;

use arrow::datatypes::DataType;
use lakecull_core::{ColumnFacts, Type, Value, Zone};
use parquet::basic::{ColumnOrder, Type as Physical};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;

use crate::parquet_file::ParquetFile;

/// A leaf of a file, and the field that it is read as.
#[derive(Clone, Debug)]
pub(crate) struct Leaf {
    pub(crate) index: usize,
    pub(crate) descriptor: ColumnDescPtr,
    /// The type in the file.
    pub(crate) stored: DataType,
    /// The field's current type.
    pub(crate) ty: Type,
    /// The type in the file, if its raw values are lakecull's values of that type.
    written_as: Option<Type>,
    is_nested: bool,
}

pub(crate) type Bounds = (Option<Value>, Option<Value>);

impl Leaf {
    pub(super) fn new(file: &ParquetFile, index: usize, stored: DataType, ty: Type, is_nested: bool) -> Self {
        let descriptor = file.metadata.file_metadata().schema_descr().column(index);
        let usable = descriptor.physical_type() != Physical::INT96 && ty != Type::Interval;
        Self { index, descriptor, written_as: written_as(&stored).filter(|_| usable), stored, ty, is_nested }
    }

    /// Whether the stored integers or bytes are the field's values as they stand.
    pub(crate) fn is_unchanged(&self) -> bool {
        match (&self.written_as, &self.ty) {
            (Some(Type::Decimal { scale: old, .. }), Type::Decimal { scale, .. }) => old == scale,
            (Some(Type::Blob), Type::Varchar | Type::Json) | (Some(Type::Fixed(16)), Type::Uuid) => true,
            (Some(Type::Int8 | Type::Int16 | Type::Int32), Type::Int32 | Type::Int64) => true,
            (written, ty) => written.as_ref() == Some(ty),
        }
    }

    /// Whether, beyond being unchanged, every stored value is sure to be valid in the field's type.
    pub(super) fn needs_no_check(&self) -> bool {
        match (&self.stored, &self.ty) {
            (DataType::Decimal128(stored, _), Type::Decimal { precision, .. }) if stored > precision => false,
            (DataType::Binary, Type::Varchar | Type::Json) => false,
            _ => self.is_unchanged(),
        }
    }

    pub(super) fn group_facts(&self, file: &ParquetFile, group: usize, zone: Zone) -> ColumnFacts {
        fn both<T>(statistics: &ValueStatistics<T>, value: impl Fn(&T) -> Value) -> Bounds {
            (statistics.min_opt().map(&value), statistics.max_opt().map(&value))
        }
        let Some(statistics) = file.chunk(group, self.index).statistics() else { return ColumnFacts::UNKNOWN };
        let bounds = match statistics {
            Statistics::Boolean(values) => both(values, |value| Value::Integer((*value).into())),
            Statistics::Int32(values) => both(values, |value| self.int32(*value)),
            Statistics::Int64(values) => both(values, |value| self.int64(*value)),
            Statistics::Float(values) => both(values, |value| Value::Float((*value).into())),
            Statistics::Double(values) => both(values, |value| Value::Float(*value)),
            Statistics::ByteArray(values) => both(values, |value| self.bytes(value.data())),
            Statistics::FixedLenByteArray(values) => both(values, |value| self.bytes(value.data())),
            Statistics::Int96(_) => (None, None),
        };
        let ordered = self.has_sound_order(file, statistics.is_min_max_deprecated());
        self.facts(ordered.then_some(bounds), statistics.null_count_opt(), file.groups[group].rows, zone)
    }

    /// The NULL count, the least and the greatest value of a chunk, if its footer states all three exactly.
    ///
    /// It never does for floats, whose NaNs it does not count, nor for nested leaves, whose NULLs writers count in
    /// different ways.
    pub(crate) fn exact_statistics(&self, file: &ParquetFile, group: usize) -> Option<(u64, Bounds)> {
        let statistics = file.chunk(group, self.index).statistics();
        let statistics = statistics.filter(|_| !self.is_nested && !self.ty.is_float())?;
        let nulls = if self.descriptor.max_def_level() == 0 { 0 } else { statistics.null_count_opt()? };
        let ColumnFacts { min, max, .. } = self.group_facts(file, group, Zone::UTC);
        let is_exact = match nulls.cmp(&(file.groups[group].rows as u64)) {
            Ordering::Less => min.is_some() && max.is_some() && statistics.min_is_exact() && statistics.max_is_exact(),
            Ordering::Equal => min.is_none() && max.is_none(),
            Ordering::Greater => false,
        };
        is_exact.then_some((nulls, (min, max)))
    }

    /// What a column index proves about one page of `rows` rows.
    pub(crate) fn page_facts(
        &self,
        file: &ParquetFile,
        index: &ColumnIndexMetaData,
        page: usize,
        rows: usize,
        zone: Zone,
    ) -> ColumnFacts {
        macro_rules! both {
            ($index:ident, $value:expr) => {
                ($index.min_value(page).map($value), $index.max_value(page).map($value))
            };
        }
        let bounds = match index {
            ColumnIndexMetaData::BOOLEAN(index) => both!(index, |value| Value::Integer((*value).into())),
            ColumnIndexMetaData::INT32(index) => both!(index, |value| self.int32(*value)),
            ColumnIndexMetaData::INT64(index) => both!(index, |value| self.int64(*value)),
            ColumnIndexMetaData::FLOAT(index) => both!(index, |value| Value::Float((*value).into())),
            ColumnIndexMetaData::DOUBLE(index) => both!(index, |value| Value::Float(*value)),
            ColumnIndexMetaData::BYTE_ARRAY(index) | ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(index) => {
                both!(index, |value| self.bytes(value))
            }
            ColumnIndexMetaData::INT96(_) | ColumnIndexMetaData::NONE => return ColumnFacts::UNKNOWN,
        };
        // Some writers flag a page without bounds, such as one of NaNs, as a page of NULLs, so the flag proves nothing.
        let nulls = index.null_count(page).and_then(|count| u64::try_from(count).ok());
        self.facts(self.has_sound_order(file, false).then_some(bounds), nulls, rows, zone)
    }

    fn facts(&self, bounds: Option<Bounds>, nulls: Option<u64>, rows: usize, zone: Zone) -> ColumnFacts {
        // Writers disagree on whether a member of a NULL struct counts.
        let nulls = if self.descriptor.max_def_level() == 0 { Some(0) } else { nulls.filter(|_| !self.is_nested) };
        let all_null = nulls == Some(rows as u64);
        let (min, max) = bounds.and_then(|bounds| self.evolved(bounds, zone)).unwrap_or_default();
        ColumnFacts {
            min,
            max,
            may_have_value: !all_null,
            may_have_null: nulls != Some(0),
            // Bounds leave out NaN, and nothing counts it.
            may_have_nan: !all_null,
            bucket: None,
        }
    }

    /// Whether the writer ordered values as we do. The deprecated fields compare everything as signed.
    pub(crate) fn has_sound_order(&self, file: &ParquetFile, deprecated: bool) -> bool {
        let metadata = file.metadata.file_metadata();
        let order = metadata.column_orders().and_then(|orders| orders.get(self.index));
        let by_type = !deprecated && matches!(order, Some(ColumnOrder::TYPE_DEFINED_ORDER(_)));
        let decimal = matches!(self.stored, DataType::Decimal128(..));
        match self.descriptor.physical_type() {
            _ if order == Some(&ColumnOrder::UNKNOWN) => false,
            Physical::BYTE_ARRAY => by_type && !decimal,
            // Under this name, Arrow C++ before 4.0 compared the bytes of decimals wrongly.
            Physical::FIXED_LEN_BYTE_ARRAY => {
                by_type
                    && !(decimal && metadata.created_by().is_some_and(|name| name.starts_with("parquet-cpp version")))
            }
            _ => by_type || !self.stored.is_unsigned_integer(),
        }
    }

    /// Stored bounds in the current type, unless they are senseless or the conversion may reorder values.
    fn evolved(&self, (min, max): Bounds, zone: Zone) -> Option<Bounds> {
        let from = self.written_as.as_ref()?;
        let inverted =
            min.as_ref().zip(max.as_ref()).and_then(|(min, max)| min.compare(max)) == Some(Ordering::Greater);
        if inverted || [&min, &max].into_iter().flatten().any(|bound| !bound.is_ordinary()) {
            return None;
        }
        if self.is_unchanged() {
            return Some((min, max));
        }
        let evolve = |bound: Option<Value>| bound?.evolve(from, &self.ty, zone).ok().filter(Value::is_ordinary);
        keeps_order(from, &self.ty, zone).then(|| (evolve(min), evolve(max)))
    }

    fn int32(&self, raw: i32) -> Value {
        Value::Integer(if self.stored.is_unsigned_integer() { raw.cast_unsigned().into() } else { raw.into() })
    }

    fn int64(&self, raw: i64) -> Value {
        Value::Integer(if self.stored.is_unsigned_integer() { raw.cast_unsigned().into() } else { raw.into() })
    }

    /// NULL for a fixed-width bound that was cut short. A cut string still bounds the values.
    fn bytes(&self, raw: &[u8]) -> Value {
        let fixed = self.descriptor.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY;
        match self.stored {
            _ if fixed && usize::try_from(self.descriptor.type_length()) != Ok(raw.len()) => Value::Null,
            DataType::Decimal128(..) => Value::Integer(big_endian(raw)),
            _ => Value::Bytes(raw.into()),
        }
    }
}

/// A two's complement integer of up to 16 bytes.
pub(crate) fn big_endian(raw: &[u8]) -> i128 {
    let sign = if raw.first().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
    raw.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte))
}

fn written_as(stored: &DataType) -> Option<Type> {
    Some(match stored {
        DataType::Boolean => Type::Boolean,
        DataType::Int8 => Type::Int8,
        DataType::Int16 => Type::Int16,
        DataType::Int32 => Type::Int32,
        DataType::Int64 => Type::Int64,
        DataType::UInt8 => Type::UInt8,
        DataType::UInt16 => Type::UInt16,
        DataType::UInt32 => Type::UInt32,
        DataType::UInt64 => Type::UInt64,
        DataType::Float32 => Type::Float32,
        DataType::Float64 => Type::Float64,
        DataType::Decimal128(precision, scale) => {
            Type::Decimal { precision: *precision, scale: (*scale).try_into().ok()? }
        }
        DataType::Date32 => Type::Date,
        DataType::Time64(unit) => Type::Time(*unit),
        DataType::Timestamp(unit, None) => Type::Timestamp(*unit),
        DataType::Timestamp(unit, Some(_)) => Type::TimestampTz(*unit),
        DataType::Utf8 | DataType::Binary => Type::Blob,
        DataType::FixedSizeBinary(width) => Type::Fixed((*width).try_into().ok()?),
        _ => return None,
    })
}

fn keeps_order(from: &Type, to: &Type, zone: Zone) -> bool {
    use Type::{Date, Time, Timestamp, TimestampTz};
    let number = |ty: &Type| ty.to_arrow().is_ok_and(|arrow| arrow.is_numeric());
    match (from, to) {
        (Date | Timestamp(_), Timestamp(_)) | (TimestampTz(_), TimestampTz(_)) | (Time(_), Time(_)) => true,
        // Around a change of offset, later wall-clock times can be earlier instants.
        (Date | Timestamp(_), TimestampTz(_)) => zone == Zone::UTC,
        _ => (number(from) || *from == Type::Boolean) && number(to),
    }
}
