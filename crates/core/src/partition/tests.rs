use std::cmp::Ordering;

use arrow::datatypes::TimeUnit;
use fastrand::Rng;

use super::*;
use crate::value::tests::random::{any_zone, scalar_types, value_or_null};
use crate::value::tests::*;
use crate::value::{calendar, to_array};
use crate::{BucketFact, ColumnFacts, Result, Type, Value, Zone};

const PERIODS: [Period; 4] = [Period::Year, Period::Month, Period::Day, Period::Hour];

fn transformed(transform: &Transform, value: &Value, ty: &Type, zone: Zone) -> Result<Value> {
    Value::from_array(&transform.apply(&to_array(std::slice::from_ref(value), ty)?, ty, zone)?, 0)
}

#[track_caller]
fn check(transform: Transform, text: &str, ty: Type, expected: &str) {
    let result = transformed(&transform, &value(text, &ty), &ty, Zone::UTC).unwrap();
    assert_eq!(result.to_text(&transform.result_type(&ty).unwrap()).unwrap(), expected);
}

#[track_caller]
fn check_hashes(scheme: BucketScheme, cases: &[(&str, Type, i32)]) {
    let bucket = Bucket { count: i32::MAX.unsigned_abs(), scheme };
    for (text, ty, hash) in cases {
        assert_eq!(bucket.index(&value(text, ty), ty).unwrap(), (hash & i32::MAX).unsigned_abs(), "{text} as {ty}");
    }
}

#[track_caller]
fn check_range(transform: Transform, partition: &str, ty: Type, min: &str, max: &str) {
    let facts = transform.source_facts(&value(partition, &transform.result_type(&ty).unwrap()), &ty);
    let shown = |bound: Option<Value>| bound.map_or(String::new(), |bound| bound.to_text(&ty).unwrap());
    assert!(!facts.may_have_null);
    assert_eq!([shown(facts.min), shown(facts.max)], [min, max]);
}

/// The hashes are those of DuckDB's `murmur3_32`.
#[test]
fn ducklake_buckets() {
    let cases = [
        ("34", Type::Int32, 2_017_239_379),
        ("-3", Type::Int8, -1_797_448_787),
        ("34", Type::UInt32, -427_558_391),
        ("true", Type::Boolean, 1_392_991_556),
        ("0.1", Type::Float32, -1_028_223_254),
        ("-0.0", Type::Float64, 1_669_671_676),
        ("14.20", decimal(4, 2), -622_427_183),
        ("-14.20", decimal(20, 2), -143_382_550),
        ("0.5", decimal(38, 38), -355_216_147),
        ("0044-03-15 (BC)", Type::Date, -2_138_225_709),
        ("05:00:00", TIME, 562_083_055),
        ("2024-01-02 03:04:05", TIMESTAMP_S, -401_833_058),
        ("2024-01-02 03:04:05.5", TIMESTAMP_MS, -1_212_841_883),
        ("2024-01-02 03:04:05.000000001", TIMESTAMP_NS, 610_149_090),
        ("2024-01-02 03:04:05+00", TIMESTAMPTZ, 923_036_714),
        ("1 month 2 days 00:00:03", Type::Interval, 619_420_051),
        ("iceberg", Type::Varchar, 1_210_000_089),
        (r#"{"a":1}"#, Type::Json, -548_411_867),
        (r"a\x00", Type::Blob, 1_867_108_634),
        ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", Type::Uuid, 624_531_118),
    ];
    check_hashes(BucketScheme::DuckLake, &cases);
}

/// The hashes are the check values of the Iceberg specification.
#[test]
fn iceberg_buckets() {
    let cases = [
        ("34", Type::Int64, 2_017_239_379),
        ("14.20", decimal(4, 2), -500_754_589),
        ("2017-11-16", Type::Date, -653_330_422),
        ("22:31:08", TIME, -662_762_989),
        ("2017-11-16T22:31:08", TIMESTAMP, -2_047_944_441),
        ("2017-11-16T14:31:08.000001001-08:00", Type::TimestampTz(TimeUnit::Nanosecond), -1_207_196_810),
        ("iceberg", Type::Varchar, 1_210_000_089),
        ("f79c3e09-677c-4bbd-a479-3f349cb785e7", Type::Uuid, 1_488_055_340),
        (r"\x00\x01\x02\x03", Type::Fixed(4), -188_683_207),
    ];
    check_hashes(BucketScheme::Iceberg, &cases);

    let bucket = Bucket { count: 1 << 30, scheme: BucketScheme::Iceberg };
    for (unscaled, bytes) in [(0, &[0][..]), (127, &[0x7F]), (128, &[0, 0x80]), (-128, &[0x80]), (-129, &[0xFF, 0x7F])]
    {
        let of_bytes = bucket.index(&Value::Bytes(bytes.into()), &Type::Blob).unwrap();
        assert_eq!(bucket.index(&Value::Integer(unscaled), &decimal(38, 0)).unwrap(), of_bytes, "{unscaled}");
    }
}

#[test]
fn ducklake_takes_calendar_fields() {
    for (period, expected) in PERIODS.into_iter().zip(["1969", "12", "31", "23"]) {
        check(Transform::Calendar(period), "1969-12-31 23:59:59.5", TIMESTAMP, expected);
        check(Transform::Calendar(period), "infinity", Type::Date, "NULL");
    }
    check(Transform::Calendar(Period::Year), "0044-03-15 (BC)", Type::Date, "-43");
    check(Transform::Calendar(Period::Hour), "24:00:00", TIME, "24");
    let late = value("2024-12-31 20:00:00+00", &TIMESTAMPTZ);
    let year = transformed(&Transform::Calendar(Period::Year), &late, &TIMESTAMPTZ, zone("Asia/Kolkata"));
    assert_eq!(year.unwrap(), Value::Integer(2025));
}

#[test]
fn iceberg_counts_from_1970_and_rounds_down() {
    for (period, expected) in PERIODS.into_iter().zip(["-1", "-1", "1969-12-31", "-1"]) {
        check(Transform::Epoch(period), "1969-12-31 23:59:59.999999999", TIMESTAMP_NS, expected);
    }
    check(Transform::Epoch(Period::Month), "2017-11-16", Type::Date, "574");
    check(Transform::Truncate(10), "-1", Type::Int32, "-10");
    check(Transform::Truncate(50), "10.65", decimal(4, 2), "10.50");
    check(Transform::Truncate(2), "é😀x", Type::Varchar, "é😀");
    check(Transform::Truncate(2), r"\x01\x02\x03", Type::Blob, r"\x01\x02");
    check(Transform::Void, "1", Type::Int32, "NULL");
}

#[test]
fn a_transform_refuses_what_it_cannot_compute() {
    let bucket = |count| Transform::Bucket(Bucket { count, scheme: BucketScheme::Iceberg });
    for (transform, ty) in [
        (Transform::Calendar(Period::Year), Type::Varchar),
        (Transform::Epoch(Period::Hour), Type::Date),
        (Transform::Truncate(0), Type::Int32),
        (Transform::Identity, list(Type::Int32)),
        (Transform::Unknown("zorder".to_owned()), Type::Int32),
        (bucket(0), Type::Int32),
        (bucket(4), Type::Float64),
    ] {
        assert!(transform.result_type(&ty).is_err(), "{transform} of {ty}");
        assert_eq!(transform.source_facts(&Value::Integer(1), &ty), ColumnFacts::UNKNOWN);
    }
    assert!(transformed(&Transform::Truncate(10), &Value::Integer(i32::MIN.into()), &Type::Int32, Zone::UTC).is_err());
}

#[test]
fn a_partition_value_bounds_its_source() {
    let year = || Transform::Calendar(Period::Year);
    check_range(year(), "2024", Type::Date, "2024-01-01", "2024-12-31");
    check_range(year(), "2262", TIMESTAMP_NS, "2262-01-01 00:00:00", "");
    check_range(year(), "2024", TIMESTAMPTZ, "", "");
    check_range(Transform::Calendar(Period::Month), "2", Type::Date, "", "");
    check_range(Transform::Epoch(Period::Month), "1", TIMESTAMP_MS, "1970-02-01 00:00:00", "1970-02-28 23:59:59.999");
    check_range(Transform::Epoch(Period::Year), "0", Type::Date, "1969-01-01", "1970-12-31");
    check_range(Transform::Truncate(10), "-10", Type::Int32, "-10", "-1");
    check_range(Transform::Truncate(10), "2147483646", Type::Int32, "", "");
    check_range(Transform::Truncate(3), "ab", Type::Varchar, "ab", "ab");
    check_range(Transform::Truncate(2), r"a\xFF", Type::Blob, r"a\xFF", "b");
    check_range(Transform::Identity, "7", Type::Int8, "7", "7");

    assert_eq!(year().source_facts(&Value::Null, &Type::Date), ColumnFacts::UNKNOWN);
    assert_eq!(Transform::Truncate(2).source_facts(&Value::Null, &Type::Blob), ColumnFacts::constant(&Value::Null));
    let function = Bucket { count: 4, scheme: BucketScheme::DuckLake };
    let bucket_of = |ty| Transform::Bucket(function).source_facts(&Value::Integer(3), ty).bucket;
    assert_eq!(bucket_of(&Type::Int32), Some(BucketFact { function, index: 3 }));
    assert_eq!(bucket_of(&Type::Float64), None);
}

#[test]
fn a_narrow_source_decides_its_partition_value() {
    let bounds = |period, min, max, name| {
        let [min, max] = [min, max].map(|text| Some(value(text, &TIMESTAMPTZ)));
        let facts = ColumnFacts { min, max, may_have_null: false, ..ColumnFacts::UNKNOWN };
        let result = Transform::Calendar(period).result_facts(&facts, &TIMESTAMPTZ, zone(name));
        assert!(!result.may_have_null);
        [result.min, result.max].map(|bound| bound.unwrap().to_text(&Type::Int64).unwrap())
    };
    assert_eq!(bounds(Period::Day, "2024-03-04 23:00Z", "2024-03-05 22:59Z", "Europe/Zurich"), ["5", "5"]);
    assert_eq!(bounds(Period::Day, "2024-03-05 10:00Z", "2024-04-05 10:00Z", "UTC"), ["1", "31"]);
    // The clocks went back from 00:01 to 23:01, so the day before lies between two times on the 7th.
    assert_eq!(bounds(Period::Day, "2010-11-07 02:30Z", "2010-11-07 04:00Z", "America/St_Johns"), ["6", "7"]);
}

fn admits(facts: &ColumnFacts, value: &Value, ty: &Type) -> bool {
    let beyond = |bound: &Option<Value>, side| bound.as_ref().is_some_and(|bound| value.compare(bound) == Some(side));
    let in_bucket = || facts.bucket.is_none_or(|fact| fact.function.index(value, ty).unwrap() == fact.index);
    match value {
        Value::Null => facts.may_have_null,
        _ if value.is_nan() => facts.may_have_nan && in_bucket(),
        _ => {
            let in_range = !beyond(&facts.min, Ordering::Less) && !beyond(&facts.max, Ordering::Greater);
            facts.may_have_value && in_range && in_bucket()
        }
    }
}

fn facts_of(values: &[Value]) -> ColumnFacts {
    let ordinary = || values.iter().filter(|value| value.is_ordinary());
    ColumnFacts {
        min: ordinary().min_by(|left, right| left.compare(right).unwrap()).cloned(),
        max: ordinary().max_by(|left, right| left.compare(right).unwrap()).cloned(),
        may_have_value: values.iter().any(|value| !value.is_null() && !value.is_nan()),
        may_have_null: values.iter().any(Value::is_null),
        may_have_nan: values.iter().any(Value::is_nan),
        bucket: None,
    }
}

#[test]
fn facts_never_contradict_the_rows() {
    let rng = &mut Rng::with_seed(5);
    let mut transforms = vec![Transform::Identity, Transform::Void, Transform::Truncate(2), Transform::Truncate(100)];
    transforms.extend(PERIODS.into_iter().flat_map(|period| [Transform::Calendar(period), Transform::Epoch(period)]));
    let schemes = [BucketScheme::DuckLake, BucketScheme::Iceberg];
    transforms.extend(schemes.map(|scheme| Transform::Bucket(Bucket { count: 5, scheme })));

    let mut checked = 0;
    for (transform, ty) in
        transforms.iter().flat_map(|transform| scalar_types().into_iter().map(move |ty| (transform, ty)))
    {
        let Ok(result_type) = transform.result_type(&ty) else { continue };
        for _ in 0..40 {
            let zone = any_zone(rng);
            let rows = if calendar::infinity(&ty).is_some() && rng.bool() {
                around_a_change_of_clocks(rng, &ty)
            } else {
                (0..3).map(|_| value_or_null(rng, &ty)).collect()
            };
            let mut facts = facts_of(&rows);
            if let (Some(Value::Bytes(min)), true) = (&mut facts.min, rng.bool()) {
                *min = min[..rng.usize(..=min.len())].into();
                facts.max.take_if(|_| rng.bool());
            }
            let of_results = transform.result_facts(&facts, &ty, zone);
            for row in &rows {
                let Ok(result) = transformed(transform, row, &ty, zone) else { continue };
                let case = format!("{transform} of {row:?} as {ty} in {zone}");
                assert!(admits(&of_results, &result, &result_type), "{case}: {facts:?} gave {of_results:?}");
                assert!(admits(&transform.source_facts(&result, &ty), row, &ty), "{case}");
                checked += 1;
            }
        }
    }
    assert!(checked > 15_000, "only {checked} rows were checked");
}

fn around_a_change_of_clocks(rng: &mut Rng, ty: &Type) -> Vec<Value> {
    let changes = ["2010-11-07 02:31Z", "2011-12-30 10:00Z", "2024-10-27 01:00Z", "2025-01-01 00:00Z"];
    let Value::Integer(seconds) = value(rng.choice(changes).unwrap(), &TIMESTAMP_S) else { panic!("not a number") };
    let per_day = i128::from(calendar::per_day(ty).unwrap());
    (0..3).map(|_| Value::Integer((seconds + (rng.i128(-9_000..9_000) >> rng.u8(..9))) * per_day / 86_400)).collect()
}

#[test]
fn partition_keys_are_read_from_a_list() {
    let key = |column: &str, function| PartitionRequest { column: column.to_owned(), function };
    let keys = PartitionRequest::parse_list(r#"year, YEAR(ts), bucket(16, "user ""id"""), truncate ( 4,code )"#);
    let expected = [
        key("year", PartitionFunction::Identity),
        key("ts", PartitionFunction::Period(Period::Year)),
        key(r#"user "id""#, PartitionFunction::Bucket(16)),
        key("code", PartitionFunction::Truncate(4)),
    ];
    assert_eq!(keys.unwrap(), expected);

    for (text, cause) in [
        ("", "missing"),
        ("a,", "missing"),
        ("a b", "b is out of place"),
        ("a, a", "twice"),
        ("week(ts)", "week(column) is not"),
        ("bucket(id, 16)", "arguments of bucket"),
        ("bucket(0, id)", "not 0"),
        ("\"open", "cannot read"),
    ] {
        let error = PartitionRequest::parse_list(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}
