//! Random rows, ways to write them and predicates on them, all from a seed.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema as ArrowSchema, TimeUnit};
use fastrand::Rng;
use lakecull_core::value::to_array;
use lakecull_core::{Field, Schema, Type, Value, Zone};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder, WriterVersion};

use super::fixture::{field, groups_of, stored};

/// A few columns of random types, as a file holds them and as the table now has them.
pub(crate) struct Sample {
    pub(crate) schema: Schema,
    pub(crate) written: RecordBatch,
    pub(crate) current: RecordBatch,
    /// For each column, how SQL names its scalar, and literals of the values that it draws from.
    scalars: Vec<(String, Type, Vec<String>)>,
    physical: Vec<Type>,
}

fn types() -> Vec<(Type, Type)> {
    let decimal = |precision, scale| Type::Decimal { precision, scale };
    let micros = Type::Timestamp(TimeUnit::Microsecond);
    let same = [
        Type::Boolean,
        Type::Int8,
        Type::Int32,
        Type::Int64,
        Type::UInt16,
        Type::UInt32,
        Type::UInt64,
        Type::Float32,
        Type::Float64,
        decimal(9, 2),
        decimal(15, 2),
        decimal(30, 2),
        Type::Date,
        micros.clone(),
        Type::Varchar,
        Type::Varchar,
        Type::Uuid,
    ];
    let widened = [
        (Type::Int32, Type::Int64),
        (Type::UInt32, Type::Int64),
        (Type::Int32, Type::Float64),
        (Type::Float32, Type::Float64),
        (decimal(9, 2), decimal(30, 2)),
        (decimal(9, 2), decimal(15, 4)),
        (Type::Date, micros),
    ];
    same.into_iter().map(|ty| (ty.clone(), ty)).chain(widened).collect()
}

fn value(rng: &mut Rng, ty: &Type) -> Value {
    match ty {
        Type::Boolean => Value::Integer(rng.i128(0..2)),
        Type::Int8 => Value::Integer(rng.i8(..).into()),
        Type::Int32 => Value::Integer(rng.i32(..).into()),
        Type::Int64 => Value::Integer(rng.i64(..).into()),
        Type::UInt16 => Value::Integer(rng.u16(..).into()),
        Type::UInt32 => Value::Integer(rng.u32(..).into()),
        Type::UInt64 => Value::Integer(rng.u64(..).into()),
        Type::Float32 | Type::Float64 => {
            let ordinary = f64::from(rng.f32() - 0.5);
            Value::Float(
                rng.choice(
                    [f64::NAN, -f64::NAN, 0.0, -0.0, f64::INFINITY]
                        .into_iter()
                        .chain([ordinary; 15])
                        .collect::<Vec<_>>(),
                )
                .unwrap(),
            )
        }
        Type::Varchar => {
            let length = rng.choice([0, 1, 3, 3, 8, 47, 48, 49, 90]).unwrap();
            Value::Bytes(
                (0..length).map(|_| rng.choice(['a', 'b', 'é']).unwrap()).collect::<String>().into_bytes().into(),
            )
        }
        Type::Uuid => Value::Bytes(rng.u128(..).to_le_bytes().into()),
        _ => Value::Integer(rng.i128(-40_000..40_000)),
    }
}

impl Sample {
    pub(crate) fn new(rng: &mut Rng, rows: usize) -> Self {
        let (mut fields, mut scalars, mut physical) = (Vec::new(), Vec::new(), Vec::new());
        let (mut stored_fields, mut written, mut current) = (Vec::new(), Vec::new(), Vec::new());
        for id in 1..=rng.i32(1..=3) {
            let (old, new) = rng.choice(types()).unwrap();
            let pool: Vec<Value> = (0..rng.choice([1, 2, 7, 40, 600]).unwrap()).map(|_| value(rng, &old)).collect();
            let nulls = rng.choice([0.0, 0.0, 0.01, 0.5, 1.0]).unwrap();
            let mut values = Vec::new();
            let longest_run = rng.choice([1, 1, 30, 300]).unwrap();
            while values.len() < rows {
                let value = if rng.f64() < nulls { Value::Null } else { rng.choice(&pool).unwrap().clone() };
                values.extend(std::iter::repeat_n(value, rng.usize(1..=longest_run).min(rows - values.len())));
            }
            if rng.bool() {
                values.sort_by(|left, right| left.compare(right).unwrap_or(left.is_null().cmp(&right.is_null())));
            }
            let evolve = |value: &Value| value.evolve(&old, &new, Zone::UTC).unwrap();
            let absent = value(rng, &old);
            let literal = |value| format!("CAST('{}' AS {new})", evolve(value).to_text(&new).unwrap());
            let literals = pool.iter().take(20).chain([&absent]).map(literal).collect();
            let mut evolved: Vec<Value> = values.iter().map(evolve).collect();

            let name = format!("c{id}");
            let nested = rng.u8(..4) == 0;
            let wrap =
                |ty: &Type| if nested { Type::Struct(vec![field(id + 10, "x", ty.clone())]) } else { ty.clone() };
            if nested {
                for (old, new) in values.iter_mut().zip(&mut evolved).filter(|(old, _)| !old.is_null() || rng.bool()) {
                    (*old, *new) = (Value::Nested(vec![old.clone()]), Value::Nested(vec![new.clone()]));
                }
            }
            let array = to_array(&values, &wrap(&old)).unwrap();
            stored_fields.push(stored(id, &name, array.data_type().clone()).with_nullable(nulls > 0.0 || rng.bool()));
            written.push(array);
            current.push(to_array(&evolved, &wrap(&new)).unwrap());
            fields.push(field(id, &name, wrap(&new)));
            scalars.push((if nested { format!("{name}.x") } else { name }, new, literals));
            physical.push(old);
        }
        let current_fields: Vec<_> = fields.iter().map(|field| Field::to_arrow(field).unwrap()).collect();
        let batch = |fields, arrays| RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), arrays).unwrap();
        Self {
            schema: Schema { fields },
            written: batch(stored_fields, written),
            current: batch(current_fields, current),
            scalars,
            physical,
        }
    }

    pub(crate) fn properties(&self, rng: &mut Rng) -> WriterPropertiesBuilder {
        let codecs = [
            Compression::UNCOMPRESSED,
            Compression::SNAPPY,
            Compression::LZ4_RAW,
            Compression::ZSTD(Default::default()),
            Compression::GZIP(Default::default()),
        ];
        let statistics = [EnabledStatistics::None, EnabledStatistics::Chunk, EnabledStatistics::Page];
        let mut properties = groups_of(rng.choice([333, 1000, 20_000]).unwrap())
            .set_writer_version(rng.choice([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]).unwrap())
            .set_compression(rng.choice(codecs).unwrap())
            .set_statistics_enabled(rng.choice(statistics).unwrap())
            .set_statistics_truncate_length(Some(rng.usize(1..60)))
            .set_column_index_truncate_length(Some(rng.usize(1..60)))
            .set_dictionary_enabled(rng.u8(..3) > 0)
            .set_dictionary_page_size_limit(rng.choice([60, 1 << 20]).unwrap())
            .set_write_batch_size(50)
            .set_data_page_row_count_limit(rng.choice([50, 250, 20_000]).unwrap());
        if rng.bool() {
            properties = properties.set_bloom_filter_enabled(true).set_bloom_filter_max_ndv(50);
        }
        for ((name, ..), ty) in self.scalars.iter().zip(&self.physical) {
            let unusual = match ty {
                Type::Varchar => rng.choice([Encoding::DELTA_BYTE_ARRAY, Encoding::DELTA_LENGTH_BYTE_ARRAY]).unwrap(),
                Type::Int32 | Type::Int64 | Type::Date => Encoding::DELTA_BINARY_PACKED,
                Type::Float32 | Type::Float64 => Encoding::BYTE_STREAM_SPLIT,
                _ => Encoding::PLAIN,
            };
            let path = name.split('.').map(str::to_owned).collect::<Vec<_>>();
            properties =
                properties.set_column_encoding(path.into(), if rng.u8(..4) == 0 { unusual } else { Encoding::PLAIN });
        }
        properties
    }

    pub(crate) fn predicate(&self, rng: &mut Rng, depth: u8) -> String {
        if depth > 0 && rng.bool() {
            let (left, right) = (self.predicate(rng, depth - 1), self.predicate(rng, depth - 1));
            let not = rng.choice(["", "", "NOT "]).unwrap();
            return format!("{not}({left} {} {right})", rng.choice(["AND", "OR"]).unwrap());
        }
        let (name, ty, literals) = rng.choice(&self.scalars).unwrap();
        let [one, other] = [(); 2].map(|()| rng.choice(literals).unwrap());
        match rng.u8(..8) {
            0 => format!("{name} IS {}NULL", rng.choice(["", "NOT "]).unwrap()),
            1 => format!("{name} IN ({one}, {other})"),
            2 => format!("{name} IS DISTINCT FROM {one}"),
            3 if *ty == Type::Varchar => format!("{name} LIKE '%ab%é%'"),
            _ => format!("{name} {} {one}", rng.choice(["=", "=", "<>", "<", "<=", ">", ">="]).unwrap()),
        }
    }
}
