//! The values of columns that the input lacks.

use arrow::array::ArrayRef;
use lakecull_core::predicate::Clock;
use lakecull_core::value::{repeat, to_array};
use lakecull_core::{ColumnDefault, Error, Field, Result, Type, Value};
use uuid::Uuid;

const MICROS_PER_DAY: i64 = 86_400_000_000;

pub(crate) fn column(field: &Field, clock: Clock, rows: usize) -> Result<ArrayRef> {
    match &field.write_default {
        ColumnDefault::Expression(sql) if generator(sql).is_some() => {
            to_array(&(0..rows).map(|_| value(field, clock)).collect::<Result<Vec<_>>>()?, &field.ty)
        }
        _ => repeat(&value(field, clock)?, &field.ty, rows),
    }
}

/// The default of one row.
pub(crate) fn value(field: &Field, clock: Clock) -> Result<Value> {
    match &field.write_default {
        ColumnDefault::Value(value) => Ok(value.clone()),
        ColumnDefault::WallClock(text) => Value::parse(text, &field.ty, clock.zone),
        ColumnDefault::Expression(sql) => evaluate(sql, &field.ty, clock)?.ok_or_else(|| {
            Error::unsupported(format!(
                "there is no column \"{}\", and its default, {sql}, is an expression that lakecull cannot evaluate; \
                 add the column to the input",
                field.name
            ))
        }),
    }
}

fn evaluate(sql: &str, ty: &Type, clock: Clock) -> Result<Option<Value>> {
    if let Some(generate) = generator(sql) {
        let fits = matches!(ty, Type::Uuid | Type::Varchar);
        return fits.then(|| Value::parse(&generate().to_string(), ty, clock.zone)).transpose();
    }
    let now = clock.now.timestamp_micros();
    let today = || Ok::<_, Error>(Value::Integer(clock.zone.to_wall_clock(now)?.div_euclid(MICROS_PER_DAY).into()));
    let (value, from) = match (function_name(sql).as_str(), ty) {
        ("current_date" | "today", _) | ("now" | "current_timestamp", Type::Date) => (today()?, Type::Date),
        ("now" | "current_timestamp" | "get_current_timestamp" | "transaction_timestamp", _) => {
            (Value::Integer(now.into()), Type::TimestampTz(arrow::datatypes::TimeUnit::Microsecond))
        }
        _ => return Ok(None),
    };
    Ok(value.evolve(&from, ty, clock.zone).ok())
}

/// A function that gives each row a value of its own.
fn generator(sql: &str) -> Option<fn() -> Uuid> {
    match function_name(sql).as_str() {
        "uuid" | "uuidv4" | "gen_random_uuid" => Some(Uuid::new_v4),
        "uuidv7" => Some(Uuid::now_v7),
        _ => None,
    }
}

fn function_name(sql: &str) -> String {
    let sql = sql.trim();
    sql.strip_suffix("()").unwrap_or(sql).to_ascii_lowercase()
}
