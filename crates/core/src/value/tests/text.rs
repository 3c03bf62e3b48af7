use std::cmp::Ordering;

use super::*;
use crate::ErrorKind;

/// Each text is the one that DuckDB shows for the number.
#[track_caller]
fn both_ways(ty: &Type, cases: &[(&str, i128)]) {
    for &(text, number) in cases {
        assert_eq!(value(text, ty), Value::Integer(number), "{text}");
        assert_eq!(Value::Integer(number).to_text(ty).unwrap(), text);
    }
}

/// Each text on the left is shown as the one on the right.
#[track_caller]
fn reads_as(ty: &Type, cases: &[(&str, &str)]) {
    for (text, shown) in cases {
        assert_eq!(value(text, ty).to_text(ty).unwrap(), *shown, "{text}");
    }
}

#[track_caller]
fn unchanged(ty: &Type, texts: &[&str]) {
    texts.iter().for_each(|text| reads_as(ty, &[(text, text)]));
}

#[track_caller]
fn refused(ty: &Type, because: &str, texts: &[&str]) {
    for text in texts {
        let error = Value::parse(text, ty, Zone::UTC).expect_err(text);
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(because), "{text}: {error}");
    }
}

#[test]
fn booleans_have_several_spellings() {
    reads_as(&Type::Boolean, &[("1", "true"), ("T", "true"), (" TRUE ", "true"), ("0", "false"), ("f", "false")]);
    refused(&Type::Boolean, "true or false", &["", "2", "truth"]);
}

#[test]
fn integers_are_exact_or_refused() {
    both_ways(&Type::Int64, &[("0", 0), ("-9223372036854775808", i64::MIN.into()), ("100", 100)]);
    both_ways(&Type::UInt64, &[("18446744073709551615", u64::MAX.into())]);
    reads_as(&Type::Int8, &[(" +007 ", "7"), ("1.0", "1"), ("1.2e2", "120"), ("1200e-2", "12"), ("-0", "0")]);
    reads_as(&Type::Int8, &[("0e99999999999999999999", "0"), (&format!("{}1", "0".repeat(99)), "1")]);
    refused(&Type::Int8, "range", &["128", "-129", "1e3", "1e99999999999999999999", &"9".repeat(99)]);
    refused(&Type::UInt8, "range", &["-1"]);
    refused(&Type::Int32, "whole number", &["1.5", "1e-1", "1e-99999999999999999999"]);
    refused(&Type::Int32, "digits", &["", "-", ".", "1e", "1,000", "1 2", "--1", "١"]);
}

#[test]
fn decimals_are_never_rounded() {
    both_ways(&decimal(5, 3), &[("2.500", 2500), ("-0.001", -1), ("0.000", 0), ("99.999", 99_999)]);
    both_ways(&decimal(2, 2), &[(".50", 50), ("-.05", -5)]);
    both_ways(&decimal(38, 0), &[(&"9".repeat(38), 10_i128.pow(38) - 1)]);
    reads_as(&decimal(5, 3), &[("2.5", "2.500"), ("2.", "2.000"), ("25e-1", "2.500"), ("1.0010000", "1.001")]);
    refused(&decimal(5, 3), "3 digits after the point", &["1.0001", "1e-4"]);
    refused(&decimal(5, 3), "range", &["100", "-100.000"]);
}

#[test]
fn floats_are_shortest_for_their_width() {
    let texts = ["0.1", "-0.0", "1.0", "0.0001", "1e-05", "1000000000000000.0", "1e+16", "1e+30", "inf", "-inf", "nan"];
    unchanged(&Type::Float32, &texts);
    unchanged(&Type::Float64, &texts);
    unchanged(&Type::Float64, &["1.2345678901234568e+17", "1e+100", "5e-324"]);
    reads_as(&Type::Float32, &[("123456789", "123456790.0"), ("-Infinity", "-inf"), ("-NaN", "nan")]);
    assert_eq!(value("0.1", &Type::Float32), Value::Float(0.1_f32.into()));
    // Halfway between two FLOATs only once it has been rounded to a DOUBLE.
    assert_eq!(value("1.00000005960464477540", &Type::Float32), Value::Float(1.000_000_1_f32.into()));
    refused(&Type::Float32, "range", &["1e40"]);
    refused(&Type::Float64, "write a number", &["", "1,5"]);
}

#[test]
fn dates_span_duckdbs_range() {
    both_ways(&Type::Date, &[("1970-01-01", 0), ("2024-02-29", 19_782), ("0001-01-01", -719_162)]);
    both_ways(&Type::Date, &[("0001-12-31 (BC)", -719_163), ("0044-03-15 (BC)", -735_160)]);
    both_ways(&Type::Date, &[("5881580-07-10", 2_147_483_646), ("5877642-06-25 (BC)", -2_147_483_646)]);
    both_ways(&Type::Date, &[("infinity", 2_147_483_647), ("-infinity", -2_147_483_647)]);
    reads_as(&Type::Date, &[("-0044-03-15", "0045-03-15 (BC)"), ("2024/1/2", "2024-01-02")]);
    reads_as(&Type::Date, &[("2024-01-02 00:00:00", "2024-01-02"), ("2024-01-02T00:00Z", "2024-01-02")]);
    refused(&Type::Date, "no such day", &["2023-02-29", "1900-02-29", "2024-13-01", "2024-04-31", "2024-01-00"]);
    refused(&Type::Date, "YYYY-MM-DD", &["03/04/05", "03/04/2024", "2024-01/02", "2024-01-023", "0000-01-01 (BC)", ""]);
    refused(&Type::Date, "time of day", &["2024-01-02 00:00:01", "2024-01-02 00:00:00.5", "2024-01-02 24:00"]);
    refused(&Type::Date, "range", &["5881580-07-11"]);
}

#[test]
fn times_include_the_end_of_the_day() {
    both_ways(&TIME, &[("00:00:00", 0), ("01:02:03.5", 3_723_500_000), ("24:00:00", 86_400_000_000)]);
    both_ways(&TIME_NS, &[("00:00:00.000000001", 1)]);
    reads_as(&TIME, &[("1:02", "01:02:00"), ("01:02:03.500000000000", "01:02:03.5")]);
    reads_as(&Type::TimeTz, &[("05:00:00-03:30", "08:30:00+00"), ("01:00:00+02", "23:00:00+00")]);
    unchanged(&Type::TimeTz, &["24:00:00+00"]);
    refused(&TIME, "24:00:00", &["24:00:00.000001", "25:00"]);
    refused(&TIME, "59", &["01:60", "23:59:60"]);
    refused(&TIME, "precise", &["01:02:03.0000001"]);
    refused(&TIME, "no time zone", &["10:00:00+02"]);
}

#[test]
fn timestamps_keep_their_unit() {
    both_ways(&TIMESTAMP_S, &[("1969-12-31 23:59:59", -1), ("infinity", i64::MAX.into())]);
    both_ways(&TIMESTAMP_MS, &[("1969-12-31 23:59:59.999", -1), ("-infinity", (-i64::MAX).into())]);
    both_ways(&TIMESTAMP_NS, &[("1970-01-01 00:00:00.00000001", 10)]);
    both_ways(&TIMESTAMP, &[("294247-01-10 04:00:54.775806", (i64::MAX - 1).into())]);
    unchanged(&TIMESTAMP, &["0044-03-15 (BC) 10:00:00.5", "12024-01-01 00:00:00"]);
    reads_as(&TIMESTAMP, &[("2024-01-02", "2024-01-02 00:00:00"), ("2024-01-02 24:00:00", "2024-01-03 00:00:00")]);
    reads_as(&TIMESTAMP, &[("2024-01-02T03:04Z", "2024-01-02 03:04:00")]);
    refused(&TIMESTAMP, "range", &["294247-01-10 04:00:54.775807"]);
    refused(&TIMESTAMP_NS, "range", &["2263-01-01"]);
    refused(&TIMESTAMP_S, "precise", &["2024-01-02 03:04:05.5"]);
    refused(&TIMESTAMP, "no time zone", &["2024-01-02 03:04:05+02", "2024-01-02 03:04:05 Europe/Zurich"]);
}

#[test]
fn instants_take_offsets_and_zone_names() {
    let cases = [
        ("2024-01-02 10:00:00+0230", "2024-01-02 07:30:00+00"),
        ("2024-01-02T10:00:00.25-03:30", "2024-01-02 13:30:00.25+00"),
        ("2024-01-02 10:00:00 +01:00:30", "2024-01-02 08:59:30+00"),
        ("2024-01-02 10:00:00 europe/zurich", "2024-01-02 09:00:00+00"),
        ("0044-03-15 (BC) 10:00:00.5Z", "0044-03-15 (BC) 10:00:00.5+00"),
    ];
    reads_as(&TIMESTAMPTZ, &cases);
    refused(&TIMESTAMPTZ, "did you mean 'Europe/Zurich'", &["2024-01-02 10:00:00 Europe/Zurch"]);
    refused(&TIMESTAMPTZ, "offset", &["2024-01-02 10:00:00+24", "2024-01-02 10:00:00+02:", "2024-01-02 10:00:00+2"]);
}

#[test]
fn a_zone_resolves_gaps_and_repeats_as_duckdb_does() {
    for (name, wall_clock, instant) in [
        ("Europe/Zurich", "2024-03-31 02:30:00", "2024-03-31 01:30:00+00"),
        ("Europe/Zurich", "2024-10-27 02:30:00", "2024-10-27 01:30:00+00"),
        ("Europe/Zurich", "2150-07-01 02:30:00", "2150-07-01 00:30:00+00"),
        ("Europe/Zurich", "1000-07-01 02:30:00", "1000-07-01 01:55:52+00"),
        ("Pacific/Apia", "2011-12-30 12:00:00", "2011-12-30 22:00:00+00"),
        ("+05:30", "1970-01-01 00:00:00", "1969-12-31 18:30:00+00"),
        ("Asia/Kolkata", "-infinity", "-infinity"),
    ] {
        let (Value::Integer(micros), expected) = (value(wall_clock, &TIMESTAMP), value(instant, &TIMESTAMPTZ)) else {
            panic!("a timestamp is a number")
        };
        assert_eq!(Value::parse(wall_clock, &TIMESTAMPTZ, zone(name)).unwrap(), expected, "{wall_clock}");
        assert_eq!(Value::Integer(zone(name).to_instant(micros.try_into().unwrap()).unwrap().into()), expected);
        assert_eq!(zone(name).to_string(), name);
    }
    assert_eq!(zone("-01").to_wall_clock(0).unwrap(), -3_600_000_000);
    assert!(zone("+01").to_wall_clock(i64::MAX - 1).is_err());
}

#[test]
fn intervals_keep_months_days_and_time_apart() {
    let ty = Type::Interval;
    assert_eq!(value("1 year 2 days 00:00:03.000456", &ty), Value::Interval { months: 12, days: 2, micros: 3_000_456 });
    unchanged(&ty, &["-1 year -2 months -1 day -00:00:03", "1 month 1 day", "100:00:00", "00:00:00"]);
    reads_as(&ty, &[("1 year 2 mons", "1 year 2 months"), ("0 months 1 days 0 microseconds", "1 day")]);
    reads_as(&ty, &[("1.5 years", "1 year 6 months"), ("1.5 months", "1 month 15 days"), ("2 days ago", "-2 days")]);
    reads_as(&ty, &[("1.5 weeks", "10 days 12:00:00"), ("-1 days +02:03", "-1 day 02:03:00"), ("90MIN", "01:30:00")]);
    refused(&ty, "smaller unit", &["0.1 years", "0.5 us", "00:00:00.0000001"]);
    refused(&ty, "range", &["3000000000 days", "999999999999999999 hours"]);
    refused(&ty, "amounts and units", &["", "5", "1 fortnight", "day", "01:00 1 day"]);
}

#[test]
fn blobs_and_uuids() {
    assert_eq!(value(r"\x00\xffa", &Type::Blob), Value::Bytes([0, 255, b'a'].into()));
    reads_as(&Type::Blob, &[("\\x00 a\"'\\x5c~\\x7F", r"\x00 a\x22\x27\x5C~\x7F")]);
    refused(&Type::Blob, "hexadecimal", &[r"\", r"\x0", r"\xzz", r"\n", "é"]);
    refused(&Type::Fixed(3), "2 bytes", &["ab"]);
    reads_as(&Type::Uuid, &[("{A0EEBC999C0B4EF8BB6D6BB9BD380A11}", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")]);
    refused(&Type::Uuid, "32 hexadecimal", &["a0eebc99"]);
}

#[test]
fn strings_are_taken_as_they_are() {
    unchanged(&Type::Varchar, &["", " a ", r"\x00", "'"]);
    assert_eq!(Value::parse("NULL", &Type::Varchar, Zone::UTC).unwrap(), string("NULL"));
}

#[test]
fn nested_values_use_display_syntax() {
    let strings = list(Type::Varchar);
    let text = r"[a, 'a,b', 'it\'s', NULL, 'NULL', '', a\b, 'a\\,b', a b, ' a']";
    let mut expected = ["a", "a,b", "it's", "", "NULL", "", r"a\b", r"a\,b", "a b", " a"].map(string);
    expected[3] = Value::Null;
    assert_eq!(value(text, &strings), Value::Nested(expected.into()));
    unchanged(&strings, &[text, "[]"]);
    reads_as(&strings, &[(r#" ["a\"b",null , [1,2]] "#, r#"['a"b', NULL, '[1,2]']"#)]);
    reads_as(&list(Type::Json), &[(r#"[{"a":"]"}, "x", null, NULL]"#, r#"['{"a":"]"}', '"x"', 'null', NULL]"#)]);
    unchanged(&list(TIMESTAMP), &["['2024-01-01 10:00:00', infinity]"]);
    unchanged(&map(Type::Varchar, list(Type::Int8)), &["{a b=[1, NULL], ''=NULL, 'c=d'=[]}", "{}"]);

    let pair = record([("a", Type::Int8), ("it's", strings.clone())]);
    unchanged(&pair, &[r"{'a': 1, 'it\'s': ['x,y']}"]);
    reads_as(
        &pair,
        &[("{A: 1}", r"{'a': 1, 'it\'s': NULL}"), (r#"{"it's": '[x]', "a": 2}"#, r"{'a': 2, 'it\'s': [x]}")],
    );

    refused(&strings, "should be", &["", "a", "[a", "[a,]", "[a] b", "['a' b]"]);
    refused(&strings, "quote", &["['a]", "[it's]", r"['a\"]);
    refused(&list(Type::Int8), "'300' is not a valid TINYINT", &["[1, 300]"]);
    refused(&pair, "twice", &["{a: 1, a: 2}"]);
    refused(&pair, "\"zzz\"", &["{zzz: 1}"]);
    refused(&map(Type::Int8, Type::Int8), "twice", &["{1=1, 01=2}"]);
    refused(&map(Type::Int8, Type::Int8), "cannot be NULL", &["{NULL=1}"]);
}

#[test]
fn an_inlined_struct_is_made_of_sql_literals() {
    let inner = record([("z", Type::Varchar), ("d", decimal(4, 2))]);
    let ty = record([("it's", Type::Varchar), ("l", list(inner.clone())), ("t", Type::TimeTz), ("u", inner)]);
    let stored = concat!(
        r"{'it''s': 'a''b\', 'l': [{'z': 'it\'s', 'd': NULL}], 't': CAST('05:00:00+01' AS TIME WITH TIME ZONE), ",
        r"'u': {'z': 'NULL', 'd': CAST('1.5' AS DECIMAL(4,2))}}"
    );
    let shown =
        r"{'it\'s': 'a\'b\\', 'l': [{'z': 'it\'s', 'd': NULL}], 't': '04:00:00+00', 'u': {'z': 'NULL', 'd': 1.50}}";
    assert_eq!(Value::parse_sql_struct(stored, &ty, Zone::UTC).unwrap().to_text(&ty).unwrap(), shown);
}

#[test]
fn depth_and_messages_are_bounded() {
    let deep = (0..150).fold(Type::Int8, |ty, _| list(ty));
    refused(&deep, "100 deep", &[&"[".repeat(150)]);
    let error = Value::parse(&"[".repeat(1_000_000), &list(Type::Varchar), Zone::UTC).unwrap_err();
    assert!(error.to_string().len() < 300, "{error}");
}

#[test]
fn order_is_sqls() {
    let order = |left, right, ty: Type| value(left, &ty).compare(&value(right, &ty));
    assert_eq!(order("nan", "inf", Type::Float64), Some(Ordering::Greater));
    assert_eq!(order("-nan", "nan", Type::Float64), Some(Ordering::Equal));
    assert_eq!(order("-0.0", "0.0", Type::Float32), Some(Ordering::Equal));
    assert_eq!(order("Z", "é", Type::Varchar), Some(Ordering::Less));
    assert_eq!(order("1 month", "720 hours", Type::Interval), Some(Ordering::Equal));
    assert_eq!(order("1 month -1 day", "29 days", Type::Interval), Some(Ordering::Greater));
    assert_eq!(order("NULL", "1", Type::Int8), None);
    assert_eq!(order("[1]", "[1]", list(Type::Int8)), None);
}
