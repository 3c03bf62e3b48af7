use ::parquet::arrow::ArrowWriter;
use ::parquet::data_type::{FixedLenByteArrayType, Int96, Int96Type};
use ::parquet::file::metadata::KeyValue;
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;
use arrow::array::{
    Array, ArrayRef, BinaryArray, Date64Array, DictionaryArray, DurationNanosecondArray, Int64Array, LargeListArray,
    StructArray,
};
use arrow::datatypes::{DataType, Field as ArrowField, Int8Type, Int64Type};
use arrow::ipc::writer::StreamWriter;
use lakecull_core::value::to_array;

use super::*;

fn convert(array: impl Array + 'static, to: Type) -> Result<Vec<String>> {
    let batch = RecordBatch::try_from_iter([("X", Arc::new(array) as ArrayRef)]).unwrap();
    rows_of(Input::batches([batch]), &table(&[("x", to)]))
}

fn cast(text: &str, from: Type, to: Type) -> Result<String> {
    let values = [Value::Null, Value::parse(text, &from, Zone::UTC).unwrap()];
    convert(to_array(&values, &from).unwrap(), to).map(|mut rows| rows.remove(1))
}

#[test]
fn a_cast_that_keeps_the_value_is_made() {
    let nanos = Type::Timestamp(TimeUnit::Nanosecond);
    let cases = [
        ("127", Type::Int64, Type::Int8, "127"),
        ("5", Type::Int64, MONEY, "5.000"),
        ("5.000", MONEY, Type::UInt8, "5"),
        ("0.1", Type::Float64, MONEY, "0.100"),
        ("0.1", MONEY, Type::Float64, "0.1"),
        ("12.0", Type::Float64, Type::Int32, "12"),
        ("0.5", Type::Float64, Type::Float32, "0.5"),
        ("nan", Type::Float64, Type::Float32, "nan"),
        ("1", Type::Int32, Type::Boolean, "true"),
        ("7", Type::Int32, Type::Varchar, "7"),
        ("007", Type::Varchar, Type::Int32, "7"),
        ("2024-01-02 03:04:05.000006", nanos, TIMESTAMP, "2024-01-02 03:04:05.000006"),
        ("2024-01-02 03:00:00", TIMESTAMP, INSTANT, "2024-01-02 02:00:00+00"),
        ("2024-01-01 23:00:00+00", INSTANT, Type::Date, "2024-01-02"),
        ("infinity", Type::Date, TIMESTAMP, "infinity"),
    ];
    for (text, from, to, expected) in cases {
        assert_eq!(cast(text, from, to).unwrap(), expected);
    }
}

#[test]
fn a_cast_that_changes_the_value_is_refused_with_its_row() {
    let cases = [
        ("128", Type::Int64, Type::Int8),
        ("-1", Type::Int8, Type::UInt64),
        ("2", Type::Int32, Type::Boolean),
        ("1.500", MONEY, Type::Int32),
        ("1.5", Type::Float64, Type::Int32),
        ("nan", Type::Float64, Type::Int32),
        ("0.0001", Type::Float64, MONEY),
        ("0.1", Type::Float64, Type::Float32),
        ("9007199254740993", Type::Int64, Type::Float64),
        ("16777217", Type::Int32, Type::Float32),
        ("2024-01-02 03:04:05.5", TIMESTAMP, Type::Timestamp(TimeUnit::Second)),
        ("2024-01-02 03:04:05.000000001", Type::Timestamp(TimeUnit::Nanosecond), TIMESTAMP),
        ("9999-01-01 00:00:00", TIMESTAMP, Type::Timestamp(TimeUnit::Nanosecond)),
        ("2024-01-02 03:04:05", TIMESTAMP, Type::Date),
    ];
    for (text, from, to) in cases {
        refused(cast(text, from, to), &["row 2", "column \"x\"", text]);
    }
    refused(cast("20240102", Type::Int32, Type::Date), &["INTEGER", "DATE"]);
    refused(convert(Date64Array::from(vec![1]), Type::Date), &["row 1", "time of day"]);
    refused(convert(DurationNanosecondArray::from(vec![1]), Type::Interval), &["row 1", "nanoseconds"]);
}

#[test]
fn any_layout_of_the_values_will_do() {
    let words: DictionaryArray<Int8Type> = [Some("a"), None, Some("a")].into_iter().collect();
    assert_eq!(convert(words, Type::Varchar).unwrap(), ["a", "NULL", "a"]);

    let bytes = || Type::List(Box::new(Field::new(FieldId(2), "element", Type::Int8)));
    let lists = [Some(vec![Some(300)]), Some(vec![Some(1), None]), None, Some(vec![]), Some(vec![Some(200)])];
    let lists = LargeListArray::from_iter_primitive::<Int64Type, _, _>(lists);
    assert_eq!(convert(lists.slice(1, 3), bytes()).unwrap(), ["[1, NULL]", "NULL", "[]"]);
    refused(convert(lists.slice(1, 4), bytes()), &["row 4", "200"]);
}

#[test]
fn what_lies_under_a_null_struct_is_not_judged() {
    let fields = vec![ArrowField::new("A", DataType::Int64, false)];
    let values: ArrayRef = Arc::new(Int64Array::from(vec![1, 300]));
    let structs = StructArray::new(fields.into(), vec![values], Some(vec![true, false].into()));
    let to = Type::Struct(vec![Field::new(FieldId(2), "b", Type::Date), Field::new(FieldId(3), "a", Type::Int8)]);
    assert_eq!(convert(structs, to).unwrap(), ["{'b': NULL, 'a': 1}", "NULL"]);
}

#[test]
fn an_error_in_a_stream_is_no_end_of_input() {
    let batch = RecordBatch::try_from_iter([("x", Arc::new(Int64Array::from(vec![1])) as ArrayRef)]).unwrap();
    let input = Input::stream(batch.schema(), stream::iter([Ok(batch), Err("the line dropped")]));
    refused(rows_of(input, &table(&[("x", Type::Int64)])), &["the line dropped"]);
}

#[test]
fn parquet_is_known_by_its_magic_and_counts_rows_across_batches() {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..40_000));
    let batch = RecordBatch::try_from_iter([("other", Arc::clone(&numbers)), ("x", numbers)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let bytes = writer.into_inner().unwrap();
    let only_x = || plain().ignore_extra_columns(true);
    assert_eq!(read(&bytes, &table(&[("x", Type::Int32)]), only_x()).unwrap()[39_999], "39999");
    refused(read(&bytes, &table(&[("x", Type::Int16)]), only_x()), &["row 32769", "32768"]);
}

#[test]
fn parquet_intervals_keep_their_months_and_int96_its_far_dates() {
    let schema = "message m { required fixed_len_byte_array(12) span (INTERVAL); required int96 until; }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let span = [14_u32, 3, 1500].map(u32::to_le_bytes).concat();
    column.typed::<FixedLenByteArrayType>().write_batch(&[span.into()], None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let last_julian_day = 5_373_484;
    column.typed::<Int96Type>().write_batch(&[Int96::from(vec![0, 0, last_julian_day])], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();

    let file = file(writer.into_inner().unwrap());
    let mut input = Input::files([file.path()], plain());
    let table = block_on(input.infer_schema()).unwrap();
    assert_eq!(rows_of(input, &table).unwrap(), ["1 year 2 months 3 days 00:00:01.5|9999-12-31 00:00:00"]);
}

/// DuckDB 1.5.5 wrote the file with `PARQUET_VERSION v2`. It takes the differences of 32-bit values in 64 bits.
#[test]
fn parquet_with_duckdbs_wide_deltas_is_read() {
    let rows = read(include_bytes!("wide_deltas.parquet"), &table(&[("x", Type::Int32)]), plain()).unwrap();
    assert_eq!(rows, ["-2147483648", "1623253200", "-538197422", "-1552935226"]);
}

/// A Parquet file without rows.
fn parquet_file(columns: &str, footer: Option<KeyValue>) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {columns} }}")).unwrap());
    let properties = WriterProperties::builder().set_key_value_metadata(footer.map(|entry| vec![entry])).build();
    SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties)).unwrap().into_inner().unwrap()
}

fn inferred(bytes: &[u8]) -> Result<Vec<String>> {
    let table = block_on(Input::files([file(bytes).path()], plain()).infer_schema())?;
    Ok(table.fields.iter().map(|field| field.ty.to_string()).collect())
}

#[test]
fn a_logical_type_is_kept_or_refused() {
    let kept = parquet_file("optional binary e (ENUM); optional int64 t (TIME(MICROS, true));", None);
    assert_eq!(inferred(&kept).unwrap(), ["VARCHAR", "TIMETZ"]);
    refused(inferred(&parquet_file("optional group g { optional binary b (BSON); }", None)), &["\"g\"", "BSON"]);

    let listed = KeyValue::new("geo".to_owned(), r#"{"columns": {"shape": {"encoding": "WKB"}}}"#.to_owned());
    let geometry = parquet_file("optional binary shape;", Some(listed));
    refused(inferred(&geometry), &["\"shape\"", "GEOMETRY"]);
    refused(read(&geometry, &table(&[("shape", Type::Varchar)]), plain()), &["\"shape\"", "GEOMETRY"]);
    assert_eq!(read(&geometry, &table(&[("shape", Type::Blob)]), plain()).unwrap(), [""; 0]);
}

#[test]
fn an_extension_type_fills_only_a_column_of_its_stored_type() {
    let label = [("ARROW:extension:name".to_owned(), "geoarrow.wkb".to_owned())];
    let field = ArrowField::new("x", DataType::Binary, true).with_metadata(label.into());
    let bytes: ArrayRef = Arc::new(BinaryArray::from(vec![b"a".as_slice()]));
    let input =
        || Input::batches(RecordBatch::try_new(ArrowSchema::new(vec![field.clone()]).into(), vec![bytes.clone()]));
    refused(block_on(input().infer_schema()), &["geoarrow.wkb"]);
    refused(rows_of(input(), &table(&[("x", Type::Varchar)])), &["geoarrow.wkb", "VARCHAR"]);
    assert_eq!(rows_of(input(), &table(&[("x", Type::Blob)])).unwrap(), ["a"]);
}

#[test]
fn an_arrow_stream_is_read_whole_or_refused() {
    let batch = RecordBatch::try_from_iter([("x", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef)]).unwrap();
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    let (bytes, numbers) = (writer.into_inner().unwrap(), table(&[("x", Type::Int8)]));
    assert_eq!(inferred(&bytes).unwrap(), ["BIGINT"]);
    assert_eq!(read(&bytes, &numbers, plain()).unwrap(), ["1", "2"]);
    for damaged in [&bytes[..bytes.len() - 8], &bytes[..bytes.len() - 20], &bytes[..9], &bytes.repeat(2)] {
        refused(read(damaged, &numbers, plain()), &["not one whole Arrow stream"]);
    }
}
