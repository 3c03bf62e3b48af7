//! What a partition value proves about its source column, and the other way round.

use super::apply::{finite_seconds, first_bytes, first_characters};
use super::{Bucket, Period, Transform};
use crate::value::calendar::{SECONDS_PER_DAY, per_day};
use crate::value::numeric::integer_range;
use crate::{BucketFact, ColumnFacts, Type, Value, Zone};

/// The least and the greatest value, as far as they are known.
type Bounds = (Option<Value>, Option<Value>);

const UNBOUNDED: Bounds = (None, None);

impl Transform {
    /// What a file's partition value proves about its source column, whatever zone the writer was in.
    ///
    /// `source` is the type that the value was computed from. A later change of type can change a bucket.
    pub fn source_facts(&self, partition_value: &Value, source: &Type) -> ColumnFacts {
        if self.result_type(source).is_err() {
            return ColumnFacts::UNKNOWN;
        }
        let mut bucket = None;
        let (min, max) = match (self, partition_value) {
            (Self::Void | Self::Unknown(_), _) => return ColumnFacts::UNKNOWN,
            // An infinite date has no calendar fields, so the NULL partition may hold those too.
            (Self::Calendar(_), Value::Null) => return ColumnFacts::UNKNOWN,
            (Self::Identity, _) | (_, Value::Null) => return ColumnFacts::constant(partition_value),
            // The year of an instant depends on the writer's zone and calendar, and neither is recorded.
            (Self::Calendar(Period::Year), Value::Integer(year)) if !matches!(source, Type::TimestampTz(_)) => {
                let count = year.saturating_sub(1970);
                periods(Period::Year, count, count, source).unwrap_or(UNBOUNDED)
            }
            (Self::Epoch(period), Value::Integer(count)) => {
                // Early Java writers put times before 1970 one period too high.
                let first = if *count <= 0 { count.saturating_sub(1) } else { *count };
                periods(*period, first, *count, source).unwrap_or(UNBOUNDED)
            }
            // Java's arithmetic wraps near the least integer, which leaves a value that is no multiple of the width.
            (Self::Truncate(width), Value::Integer(start)) if start % i128::from(*width) == 0 => {
                (bound(*start, source), bound(start.saturating_add(i128::from(*width) - 1), source))
            }
            (Self::Truncate(width), Value::Bytes(prefix)) => with_prefix(prefix, *width, source),
            // Two NaNs, or a month and 30 days, are equal and yet hash apart, so their buckets rule nothing out.
            (Self::Bucket(function), Value::Integer(index)) if !source.is_float() && *source != Type::Interval => {
                let index = u32::try_from(*index).ok().filter(|index| *index < function.count);
                bucket = index.map(|index| BucketFact { function: *function, index });
                UNBOUNDED
            }
            _ => UNBOUNDED,
        };
        ColumnFacts { min, max, may_have_value: true, may_have_null: false, may_have_nan: source.is_float(), bucket }
    }

    /// What facts about the source column prove about the result of [`apply`](Self::apply).
    pub(crate) fn result_facts(&self, facts: &ColumnFacts, source: &Type, zone: Zone) -> ColumnFacts {
        let Ok(result) = self.result_type(source) else { return ColumnFacts::UNKNOWN };
        let number =
            |bound: &Option<Value>| if let Some(Value::Integer(number)) = bound { Some(*number) } else { None };
        let mut may_have_null = facts.may_have_null;
        let (min, max) = match self {
            Self::Identity => return facts.clone(),
            Self::Void => return ColumnFacts::constant(&Value::Null),
            Self::Bucket(bucket) => bucket_bounds(*bucket, facts, source),
            Self::Calendar(period) if !matches!(source, Type::Time(_)) => {
                let seconds = |bound| finite_seconds(number(bound)?, source);
                let (first, last) = (seconds(&facts.min), seconds(&facts.max));
                may_have_null |= facts.may_have_value && (first.is_none() || last.is_none());
                let zone = if let Type::TimestampTz(_) = source { zone } else { Zone::UTC };
                calendar_bounds(*period, wall_clock_span(first, last, zone))
            }
            Self::Truncate(width) if matches!(source, Type::Varchar | Type::Blob) => {
                prefix_bounds(facts, *width, source)
            }
            // The other transforms never decrease as their source grows, so they map bounds to bounds.
            _ => {
                let image = |of| bound(self.apply_to_number(number(of)?, source, zone)?, &result);
                (image(&facts.min), image(&facts.max))
            }
        };
        let may_have_value = facts.may_have_value || (facts.may_have_nan && source.is_float());
        ColumnFacts { min, max, may_have_value, may_have_null, may_have_nan: false, bucket: None }
    }
}

/// The number as a bound, unless the type cannot hold it.
fn bound(number: i128, ty: &Type) -> Option<Value> {
    integer_range(ty)?.contains(&number).then_some(Value::Integer(number))
}

/// The span of some consecutive periods, counted from 1970.
fn periods(period: Period, first: i128, last: i128, source: &Type) -> Option<Bounds> {
    let per_day = i128::from(per_day(source)?);
    let start = |count: i128| {
        let seconds = period.start(i32::try_from(count).ok()?.into());
        Some(i128::from(seconds) * per_day / i128::from(SECONDS_PER_DAY))
    };
    // Iceberg counts an instant's periods in UTC, but DuckDB counts them in its session's zone.
    let slack = if let Type::TimestampTz(_) = source { per_day } else { 0 };
    Some((bound(start(first)? - slack, source), bound(start(last.saturating_add(1))? - 1 + slack, source)))
}

/// Bounds on the strings or blobs that truncate to this prefix. One shorter than the width is the whole value.
fn with_prefix(prefix: &[u8], width: u32, source: &Type) -> Bounds {
    let is_text = *source == Type::Varchar;
    let length = if is_text { String::from_utf8_lossy(prefix).chars().count() } else { prefix.len() };
    let max = if length < width as usize {
        Some(prefix.to_vec())
    } else if is_text {
        // No byte of UTF-8 is this high.
        Some([prefix, &[0xFF]].concat())
    } else {
        prefix.iter().rposition(|byte| *byte < 0xFF).map(|last| [&prefix[..last], &[prefix[last] + 1]].concat())
    };
    (Some(Value::Bytes(prefix.into())), max.map(|max| Value::Bytes(max.into())))
}

/// Bounds on the truncated values of a column with these facts.
fn prefix_bounds(facts: &ColumnFacts, width: u32, source: &Type) -> Bounds {
    let cut = |bound: &Option<Value>, is_min: bool| {
        let Some(Value::Bytes(bytes)) = bound else { return None };
        if *source == Type::Blob {
            return Some(Value::Bytes(first_bytes(bytes, width).into()));
        }
        // A bound may end in bytes that are not UTF-8. A minimum stays true without them. A maximum stays true only if
        // the width cuts it before them.
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let prefix = first_characters(valid, width);
        let holds = is_min || prefix.chars().count() == width as usize;
        Some(Value::Bytes(if holds { prefix.as_bytes() } else { bytes }.into()))
    };
    (cut(&facts.min, true), cut(&facts.max, false))
}

/// Bounds on the bucket: the recorded one, that of the only value, or all of them.
fn bucket_bounds(bucket: Bucket, facts: &ColumnFacts, source: &Type) -> Bounds {
    let recorded = facts.bucket.filter(|fact| fact.function == bucket).map(|fact| fact.index);
    let of_constant = || {
        let only =
            facts.min.as_ref().filter(|_| facts.min == facts.max && !(source.is_float() && facts.may_have_nan))?;
        bucket.index(only, source).ok()
    };
    let (min, max) = recorded.or_else(of_constant).map_or((0, bucket.count - 1), |index| (index, index));
    (Some(Value::Integer(min.into())), Some(Value::Integer(max.into())))
}

/// The earliest and the latest that the clocks can show between two instants, all in seconds.
fn wall_clock_span(first: Option<i64>, last: Option<i64>, zone: Zone) -> (Option<i64>, Option<i64>) {
    // Clocks are set back by a day at most, so only a change that near to an end can reach beyond that end.
    const REACH: i64 = SECONDS_PER_DAY + 1;
    let earliest = first.map(|first| {
        let inside = first.saturating_add(REACH).min(last.unwrap_or(i64::MAX));
        first.saturating_add(zone.offset_at(first).min(zone.offset_at(inside)))
    });
    let latest = last.map(|last| {
        let inside = last.saturating_sub(REACH).max(first.unwrap_or(i64::MIN));
        last.saturating_add(zone.offset_at(last).max(zone.offset_at(inside)))
    });
    (earliest, latest)
}

fn calendar_bounds(period: Period, (first, last): (Option<i64>, Option<i64>)) -> Bounds {
    let number = |number: i64| Value::Integer(number.into());
    let fields = || (first.map(|time| number(period.field(time))), last.map(|time| number(period.field(time))));
    // The month, day or hour keeps rising only within one year, month or day.
    let (larger, least, greatest) = match period {
        Period::Year => return fields(),
        Period::Month => (Period::Year, 1, 12),
        Period::Day => (Period::Month, 1, 31),
        Period::Hour => (Period::Day, 0, 23),
    };
    match first.zip(last) {
        Some((first, last)) if larger.since_1970(first) == larger.since_1970(last) => fields(),
        _ => (Some(number(least)), Some(number(greatest))),
    }
}
