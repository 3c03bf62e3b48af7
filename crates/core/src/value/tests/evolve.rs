use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Date64Array, FixedSizeBinaryArray, Int64Array, NullArray, Time32MillisecondArray,
    TimestampMicrosecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field as ArrowField};

use super::*;
use crate::value::{evolve_array, to_array, type_of};
use crate::{ColumnDefault, ErrorKind, Result};

/// The result as text, after checking that a single value and a column agree on it.
#[track_caller]
fn evolved(text: &str, from: &Type, to: &Type, zone: Zone) -> Result<String> {
    let old = value(text, from);
    let single = old.evolve(from, to, zone);
    let column = evolve_array(&to_array(&[old], from).unwrap(), to, zone);
    assert_eq!(single.as_ref().ok(), column.ok().map(|array| Value::from_array(&array, 0).unwrap()).as_ref());
    single?.to_text(to)
}

#[track_caller]
fn check(text: &str, from: Type, to: Type, expected: &str) {
    assert_eq!(evolved(text, &from, &to, Zone::UTC).unwrap(), expected);
}

#[track_caller]
fn check_layout(array: ArrayRef, to: Type, expected: &[&str]) {
    let expected: Vec<Value> = expected.iter().map(|text| value(text, &to)).collect();
    assert_eq!(&evolve_array(&array, &to, Zone::UTC).unwrap(), &to_array(&expected, &to).unwrap());
}

#[test]
fn numbers_widen() {
    check("true", Type::Boolean, Type::UInt8, "1");
    check("-128", Type::Int8, Type::Int64, "-128");
    check("18446744073709551615", Type::UInt64, decimal(38, 1), "18446744073709551615.0");
    check("-1.25", decimal(9, 2), decimal(18, 4), "-1.2500");
    check("-1.25", decimal(9, 2), decimal(20, 2), "-1.25");
    check("0.1", Type::Float32, Type::Float64, "0.10000000149011612");
}

#[test]
fn rounding_is_duckdbs() {
    check("9007199254740993", Type::Int64, Type::Float64, "9007199254740992.0");
    check("16777217", Type::Int32, Type::Float32, "16777216.0");
    check("0.10", decimal(9, 2), Type::Float32, "0.1");
    check("-1.25", decimal(3, 2), decimal(2, 1), "-1.3");
    check("1969-12-31 23:59:58.5", TIMESTAMP, TIMESTAMP_S, "1969-12-31 23:59:58");
    check("1970-01-01 00:00:00.0005", TIMESTAMP, TIMESTAMP_MS, "1970-01-01 00:00:00.001");
    check("1969-12-31 23:59:59.9999984", TIMESTAMP_NS, TIMESTAMP, "1969-12-31 23:59:59.999999");
    check("1970-01-01 00:00:00.0000015", TIMESTAMP_NS, TIMESTAMP, "1970-01-01 00:00:00.000001");
    check("10:00:00.0000009", TIME_NS, TIME, "10:00:00.000001");
}

#[test]
fn infinities_stay_infinite() {
    let moments = [TIMESTAMP_S, TIMESTAMP_MS, TIMESTAMP, TIMESTAMP_NS, TIMESTAMPTZ];
    for from in moments.iter().chain([&Type::Date]) {
        for (to, text) in moments.iter().flat_map(|to| [(to, "infinity"), (to, "-infinity")]) {
            assert_eq!(evolved(text, from, to, zone("Asia/Kolkata")).unwrap(), text, "{from} to {to}");
        }
    }
}

#[test]
fn a_wall_clock_becomes_an_instant_in_the_readers_zone() {
    let in_zurich = |text, from, to| evolved(text, from, to, zone("Europe/Zurich")).unwrap();
    assert_eq!(in_zurich("2024-07-01", &Type::Date, &TIMESTAMPTZ), "2024-06-30 22:00:00+00");
    assert_eq!(in_zurich("2024-01-01 10:00:00", &TIMESTAMP, &TIMESTAMPTZ), "2024-01-01 09:00:00+00");
    assert_eq!(in_zurich("2024-01-01 10:00:00Z", &TIMESTAMPTZ, &TIMESTAMP), "2024-01-01 11:00:00");
    assert_eq!(in_zurich("2024-07-01", &Type::Date, &TIMESTAMP), "2024-07-01 00:00:00");
}

#[test]
fn what_does_not_fit_is_an_error_and_never_null() {
    for (text, from, to) in [
        ("300", Type::Int32, Type::Int8),
        ("-1", Type::Int8, Type::UInt64),
        ("100.00", decimal(9, 2), decimal(4, 2)),
        ("1e+300", Type::Float64, Type::Float32),
        ("2263-01-01", Type::Date, TIMESTAMP_NS),
        ("5000000-01-01", Type::Date, TIMESTAMP),
        (r"\xFF", Type::Blob, Type::Varchar),
        ("abc", Type::Blob, Type::Uuid),
    ] {
        let error = evolved(text, &from, &to, Zone::UTC).unwrap_err().to_string();
        assert!(error.contains(text) && error.contains(&format!("does not fit {to}")), "{error}");
    }
    for (from, to) in [(Type::Int32, Type::Json), (Type::Blob, Type::Json), (Type::Float64, Type::Int64)] {
        assert_eq!(evolved("1", &from, &to, Zone::UTC).unwrap_err().kind(), ErrorKind::Unsupported);
    }
}

#[test]
fn struct_fields_follow_their_ids() {
    let field = |id, name, ty| Field::new(FieldId(id), name, ty);
    let added = Field { initial_default: ColumnDefault::Value(string("new")), ..field(3, "a", Type::Varchar) };
    let from = list(Type::Struct(vec![field(1, "a", Type::Int8), field(2, "b", Type::Date)]));
    let to = list(Type::Struct(vec![field(2, "renamed", TIMESTAMP), added]));
    let evolved = value("[{a: 1, b: 2024-01-02}, NULL]", &from).evolve(&from, &to, Zone::UTC).unwrap();
    assert_eq!(evolved.to_text(&to).unwrap(), "[{'renamed': '2024-01-02 00:00:00', 'a': new}, NULL]");
}

#[test]
fn every_layout_arrives_in_the_types_own() {
    let laid_out = |texts: &[&str], ty: Type, layout: DataType| {
        let values: Vec<Value> = texts.iter().map(|text| value(text, &ty)).collect();
        let array = cast(&to_array(&values, &ty).unwrap(), &layout).unwrap();
        assert_eq!(type_of(&ArrowField::new("x", layout, true)).unwrap(), ty);
        check_layout(array, ty, texts);
    };
    let dictionary = |values| DataType::Dictionary(Box::new(DataType::Int16), Box::new(values));
    for layout in [DataType::Utf8View, DataType::LargeUtf8, dictionary(DataType::Utf8)] {
        laid_out(&["a", "NULL", "longer than twelve bytes", "a"], Type::Varchar, layout);
    }
    laid_out(&[r"\xFF", "NULL"], Type::Blob, DataType::BinaryView);
    laid_out(&["7", "NULL"], Type::Int32, dictionary(DataType::Int32));
    laid_out(&["-1.25", "NULL"], decimal(9, 2), DataType::Decimal32(9, 2));
    laid_out(&["-1.25", "NULL"], decimal(20, 2), DataType::Decimal256(20, 2));
    laid_out(&["0.5", "NULL"], Type::Float32, DataType::Float16);

    check_layout(Arc::new(NullArray::new(2)), Type::Uuid, &["NULL", "NULL"]);
    check_layout(Arc::new(Time32MillisecondArray::from(vec![1500])), TIME, &["00:00:01.5"]);
    check_layout(Arc::new(Date64Array::from(vec![-86_400_000])), Type::Date, &["1969-12-31"]);
    check_layout(Arc::new(BinaryArray::from(vec![&b"old writer"[..]])), Type::Varchar, &["old writer"]);
    let elsewhere = TimestampMicrosecondArray::from(vec![0, i64::MAX]).with_timezone("+02:00");
    check_layout(Arc::new(elsewhere), TIMESTAMPTZ, &["1970-01-01 00:00:00+00", "infinity"]);
    let interval = FixedSizeBinaryArray::try_from_iter([[14, 0, 0, 0, 2, 0, 0, 0, 0xDC, 5, 0, 0_u8]].iter()).unwrap();
    check_layout(Arc::new(interval), Type::Interval, &["1 year 2 months 2 days 00:00:01.5"]);
}

#[test]
fn what_hides_behind_a_null_need_not_fit() {
    let numbers = Int64Array::new(vec![i64::MAX, 1].into(), Some(vec![false, true].into()));
    check_layout(Arc::new(numbers), Type::Int8, &["NULL", "1"]);
}

#[test]
fn nothing_is_copied_when_no_value_changes() {
    let instants: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![1]).with_timezone("+00:00"));
    let decimals = to_array(&[Value::Integer(1)], &decimal(9, 2)).unwrap();
    let strings = to_array(&[string("a")], &Type::Varchar).unwrap();
    for (array, to) in [(instants, TIMESTAMPTZ), (decimals, decimal(20, 2)), (strings, Type::Json)] {
        let evolved = evolve_array(&array, &to, Zone::UTC).unwrap();
        assert_eq!(evolved.data_type(), &to.to_arrow().unwrap());
        assert_eq!(evolved.to_data().buffers()[0].as_ptr(), array.to_data().buffers()[0].as_ptr(), "{to}");
    }
}

#[test]
fn an_array_refuses_values_of_another_type() {
    for (wrong, ty) in [
        (Value::Integer(128), Type::Int8),
        (string("a"), Type::Int8),
        (Value::Bytes([0xFF].into()), Type::Varchar),
        (string("short"), Type::Uuid),
        (Value::Nested(vec![]), record([("a", Type::Int8)])),
        (Value::Nested(vec![Value::Nested(vec![Value::Null, Value::Null])]), map(Type::Int8, Type::Int8)),
    ] {
        assert!(to_array(&[wrong], &ty).is_err(), "{ty}");
    }
}

#[test]
fn an_extension_type_is_not_taken_for_its_storage_type() {
    for (extension, storage) in [("geoarrow.wkb", DataType::Binary), ("arrow.bool8", DataType::Int8)] {
        let label = [("ARROW:extension:name".to_owned(), extension.to_owned())];
        let field = ArrowField::new("x", storage, true).with_metadata(label.into());
        for field in [ArrowField::new_list("list", field.clone(), true), field] {
            let error = type_of(&field).unwrap_err();
            assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(extension), "{error}");
        }
    }
}
