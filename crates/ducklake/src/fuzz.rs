//! Seeded mutations of the text that catalogs and users supply. `LAKECULL_FUZZ_SECONDS` makes each test run that long.

use std::time::{Duration, Instant};

use lakecull_core::value::to_array;
use lakecull_core::{Field, FieldId, Type, Value};
use lakecull_sql::{Cell, Dialect, Settings};

use crate::history::token_kinds;
use crate::ids::Ids;
use crate::load::bounds::BoundReader;
use crate::load::inlined::decode;
use crate::type_names::{scalar_type, transform};

const PIECES: [&str; 26] = [
    "'",
    "\"",
    "\\",
    "\\x",
    " ",
    "=",
    ":",
    "/",
    "@",
    "?",
    "&",
    "%",
    "-",
    "+",
    ".",
    ",",
    "e",
    "é",
    "\0",
    "{",
    "[",
    "NULL",
    "9999999999",
    "infinity",
    " (BC)",
    "password=",
];

/// Each type with a valid text, and a type that it may have had before.
const SCALARS: [(&str, &str, &str); 16] = [
    ("boolean", "true", "boolean"),
    ("int64", "-128", "int8"),
    ("uint64", "18446744073709551615", "uint32"),
    ("float64", "1.5e+30", "float32"),
    ("float64", "9007199254740993", "int64"),
    ("decimal(38,10)", "-2.500", "decimal(9,3)"),
    ("date", "0044-03-15 (BC)", "date"),
    ("timestamp", "12024-01-01", "date"),
    ("timestamp_ns", "2024-01-02 03:04:05.123456789", "timestamp_s"),
    ("timestamptz", "2024-01-02 03:04:05.12+00", "timestamp"),
    ("time", "24:00:00", "time"),
    ("timetz", "05:00:00-03:30", "timetz"),
    ("interval", "1 year 2 days 00:00:03.000456", "interval"),
    ("blob", "00FF61", "blob"),
    ("uuid", "3ddec094-c977-4a1f-b2c0-1dacd96bb9d3", "uuid"),
    ("json", "{\"a\": 1}", "varchar"),
];

/// Calls `check` with the index of a sample and a mutation of it.
fn mutations(samples: &[&str], check: impl Fn(usize, &str)) {
    let seconds = std::env::var("LAKECULL_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (started, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    for _ in (0_u64..).take_while(|round| *round < 5_000 || started.elapsed() < Duration::from_secs(seconds)) {
        let sample = random.usize(..samples.len());
        let mut text = samples[sample].to_owned();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..4));
            let piece = match random.u8(..4) {
                0 => String::new(),
                1 => random.digit(10).to_string(),
                2 => text[start..end].repeat(random.usize(..40)),
                _ => PIECES[random.usize(..PIECES.len())].to_owned(),
            };
            text.replace_range(start..end, &piece);
        }
        check(sample, &text);
    }
}

#[test]
fn fuzzed_addresses_are_refused_or_shown_without_a_password() {
    let samples = [
        r"postgres:host=db password='a \' b' dbname=lake",
        r#"mysql:db="my lake" passwd=a"#,
        "postgres://ana:p%40ss@[::1]:5432/lake?sslmode=require&password=b",
    ];
    mutations(&samples, |_, address| {
        let Ok(mut settings) = Settings::parse(address) else { return };
        // What is shown may be refused in its turn, but it never leads to another database.
        let Ok(mut shown) = Settings::parse(settings.public()) else { return };
        assert_eq!(shown.take(&["password", "passwd"]), None, "{address}");
        for key in ["host", "port", "user", "db", "dbname", "sslmode"] {
            assert_eq!(shown.take(&[key]), settings.take(&[key]), "{address}");
        }
    });
}

#[test]
fn fuzzed_statistics_give_ordinary_bounds_in_order() {
    mutations(&SCALARS.map(|(_, text, _)| text), |sample, text| {
        let (current, _, older) = SCALARS[sample];
        let reader = BoundReader::new(scalar_type(current), vec![scalar_type(older), scalar_type(current)]);
        for imported in [false, true] {
            let (min, _) = reader.read(Some(text), None, imported);
            let (_, max) = reader.read(None, Some(text), imported);
            assert!(min.iter().chain(&max).all(Value::is_ordinary), "{text}");
            assert!(min.zip(max).is_none_or(|(min, max)| min.compare(&max).unwrap().is_le()), "{text}");
        }
    });
}

#[test]
fn fuzzed_inlined_values_are_refused_or_survive_arrow() {
    let field = |name: &str, ty| Field::new(FieldId(1), name, ty);
    let list = Type::List(Box::new(field("element", Type::Varchar)));
    let map = Type::Map { key: Box::new(field("key", Type::Varchar)), value: Box::new(field("value", Type::Int32)) };
    let row = Type::Struct(vec![field("d", Type::Date), field("l", list.clone())]);
    let mut cases = SCALARS.map(|(name, text, _)| (scalar_type(name), text)).to_vec();
    cases.extend([
        (Type::Interval, "-14 2 3000456"),
        (list, r"[a, 'a,b', 'it\'s', NULL]"),
        (map, "{k=1, 'a b'=NULL}"),
        (row, "{'d': CAST('2024-01-01' AS DATE), 'l': [x]}"),
    ]);
    mutations(&cases.iter().map(|(_, text)| *text).collect::<Vec<_>>(), |sample, text| {
        let ty = &cases[sample].0;
        for dialect in [Dialect::Sqlite, Dialect::Postgres] {
            let Ok(value) = decode(Cell::Bytes(text.as_bytes()), ty, dialect) else { continue };
            if let Ok(array) = to_array(std::slice::from_ref(&value), ty) {
                assert_eq!(Value::from_array(&array, 0).unwrap(), value, "{text}");
            }
        }
    });
}

#[test]
fn fuzzed_names_tokens_and_id_lists_stay_within_their_limits() {
    let samples = ["decimal(38,10)", "bucket(16)", "created_table:\"a\"\"\".\"b\",inlined_delete:1", "-5..-4,1..3,9"];
    mutations(&samples, |_, text| {
        assert!(matches!(scalar_type(text), Type::Opaque(_)) || scalar_type(text).to_arrow().is_ok(), "{text}");
        let _ = transform(text).result_type(&Type::Int32);
        assert!(token_kinds(text, 1).all(|kind| !kind.contains(['"', ','])), "{text}");
        assert!(Ids::from_text(text, 100).is_none_or(|ids| ids.iter().count() <= 100), "{text}");
    });
}
