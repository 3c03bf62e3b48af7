//! Columns and rows that an input lacks or has too many of.

use arrow::array::{ArrayRef, AsArray, DictionaryArray, Int32Array, RunArray, StringArray, StringViewArray};
use arrow::compute::take;
use lakecull_core::ColumnDefault;

use super::*;

fn users() -> Schema {
    table(&[("id", Type::Int32), ("name", Type::Varchar), ("day", Type::Int32)])
}

fn overwrite_on_id(table: &Schema) -> RowRequest {
    RowRequest { replaces_rows: true, key_columns: vec![FieldId(1)], ..append_to(table) }
}

fn lenient() -> ReadOptions {
    plain().allow_missing_columns(true)
}

#[test]
fn an_unknown_column_is_refused() {
    for feed in ["op,id,name,day\nD,1,a,2\n", r#"{"op": "D", "id": 1, "name": "a", "day": 2}"#] {
        refused(read(feed, &users(), plain()), &["line 1", "\"op\"", "ignore_extra_columns"]);
        assert_eq!(read(feed, &users(), plain().ignore_extra_columns(true)).unwrap(), ["1|a|2"]);
    }
    refused(read("id,nmae\n1,a\n", &users(), plain()), &["\"nmae\" means \"name\""]);
}

#[test]
fn an_overwrite_needs_every_column() {
    let mut table = users();
    table.fields[2].write_default = ColumnDefault::Value(Value::Integer(7));
    let request = overwrite_on_id(&table);
    for content in ["id,name\n1,a\n", "{\"id\": 1, \"name\": \"a\"}"] {
        refused(read_files(&[("a", content)], &request, plain()), &["\"day\"", "allow_missing_columns"]);
        assert_eq!(read_files(&[("a", content)], &request, lenient()).unwrap(), ["1|a|7"]);
    }
    let patches = "{\"id\": 1, \"name\": \"a\", \"day\": 2}\n{\"id\": 2, \"day\": 2}";
    refused(read_files(&[("a", patches)], &request, plain()), &["line 2", "\"name\""]);
}

#[test]
fn an_overwrite_needs_every_field_of_a_struct() {
    let fields = vec![Field::new(FieldId(3), "x", Type::Int32), Field::new(FieldId(4), "y", Type::Int32)];
    let request = overwrite_on_id(&table(&[("id", Type::Int32), ("at", Type::Struct(fields))]));
    let content = [("a", r#"{"id": 1, "at": {"x": 2}}"#)];
    refused(read_files(&content, &request, plain()), &["\"at\"", "\"y\"", "allow_missing_columns"]);
    assert_eq!(read_files(&content, &request, lenient()).unwrap(), ["1|{'x': 2, 'y': NULL}"]);

    let as_text = [("a", "id,at\n1,{x: NULL}\n")];
    refused(read_files(&as_text, &request, plain()), &["line 2", "lacks a field", "allow_missing_columns"]);
    assert_eq!(read_files(&as_text, &request, lenient()).unwrap(), ["1|{'x': NULL, 'y': NULL}"]);
    let whole = [("a", "id,at\n1,\"{y: null, x: 2}\"\n")];
    assert_eq!(read_files(&whole, &request, plain()).unwrap(), ["1|{'x': 2, 'y': NULL}"]);
}

#[test]
fn no_option_or_default_stands_in_for_a_key_column() {
    let mut table = users();
    table.fields[0].write_default = ColumnDefault::Value(Value::Integer(7));
    let outcome = read_files(&[("a", "name,day\na,1\n")], &overwrite_on_id(&table), lenient());
    refused(outcome, &["\"id\"", "what to replace"]);
}

#[test]
fn spaces_round_an_overwrites_key_are_refused_since_they_would_double_its_row() {
    let request = RowRequest { key_columns: vec![FieldId(2)], ..overwrite_on_id(&users()) };
    let padded = [("a", "id,name,day\n1,ann ,2\n")];
    refused(read_files(&padded, &request, plain()), &["line 2", "'ann '", "trim(true)"]);
    assert_eq!(read_files(&padded, &overwrite_on_id(&users()), plain()).unwrap(), ["1|ann |2"]);
}

#[test]
fn an_append_needs_its_partition_column() {
    let request = RowRequest { partition_columns: vec![FieldId(3)], ..append_to(&users()) };
    refused(read_files(&[("a", "id\n1\n")], &request, plain()), &["\"day\"", "partitioned", "allow_missing_columns"]);
    assert_eq!(read_files(&[("a", "id\n1\n")], &request, lenient()).unwrap(), ["1|NULL|NULL"]);
    assert_eq!(read_files(&[("a", "id,day\n1,2\n")], &request, plain()).unwrap(), ["1|NULL|2"]);
}

#[test]
fn an_empty_file_beside_a_full_one_stops_an_overwrite() {
    let request = overwrite_on_id(&users());
    for empty in [("b.csv", ""), ("b.csv", "id,name,day\n"), ("b.csv", "id,name,day\n,,\n\n"), ("b.jsonl", "\n")] {
        let parts = [("a.csv", "id,name,day\n1,a,2\n"), empty];
        let error = read_files(&parts, &request, plain()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Guard, "{error}");
        refused::<()>(Err(error), &[empty.0, "allow_empty"]);
        assert_eq!(
            read_files(&parts, &RowRequest { allow_empty: true, ..request.clone() }, plain()).unwrap(),
            ["1|a|2"]
        );
        assert_eq!(read_files(&parts, &append_to(&users()), plain()).unwrap(), ["1|a|2"]);
    }
}

#[test]
fn sparse_lines_fill_a_wide_table_in_small_batches() {
    const WIDTH: usize = 1_500;
    let names: Vec<String> = (0..WIDTH).map(|index| format!("c{index}")).collect();
    let wide = table(&names.iter().map(|name| (name.as_str(), Type::Int8)).collect::<Vec<_>>());
    let lines = file((0..WIDTH).map(|index| format!("{{\"C{index}\": 1}}\n")).collect::<String>());
    let rows = Box::new(Input::files([lines.path()], plain())).rows(append_to(&wide));
    let batches: Vec<RecordBatch> = block_on(rows.try_collect()).unwrap();
    let mut row = 0;
    for batch in &batches {
        assert!(batch.num_rows() * WIDTH <= 1 << 20);
        let values: usize = batch.columns().iter().map(|column| column.len() - column.null_count()).sum();
        assert_eq!(values, batch.num_rows());
        assert!((0..batch.num_rows()).all(|offset| batch.column(row + offset).is_valid(offset)));
        row += batch.num_rows();
    }
    assert_eq!(row, WIDTH);
}

const LONG_TEXT: usize = 100_000;
const LONG_ROWS: usize = 400;

/// Checks that the input gives its long names in batches that are far smaller than all of them together.
#[track_caller]
fn gives_long_names_in_small_batches(input: Input, table: &Schema) {
    let batches = Box::new(input).rows(append_to(table));
    let sizes =
        batches.map_ok(|batch| batch.column(1).as_string::<i32>().iter().flatten().map(str::len).sum::<usize>());
    let sizes: Vec<usize> = block_on(sizes.try_collect()).unwrap();
    assert_eq!(sizes.iter().sum::<usize>(), LONG_ROWS * LONG_TEXT);
    assert!(sizes.iter().all(|size| *size <= 16 << 20), "{sizes:?}");
}

#[test]
fn a_long_value_that_rows_share_is_copied_in_small_batches() {
    let texts = vec!["x".repeat(LONG_TEXT), String::new()];
    let values = Arc::new(StringArray::from(texts.clone()));
    // The many short rows bring the mean size of a row down.
    let keys: Int32Array = (0..20_000).map(|row| i32::from(row >= LONG_ROWS)).collect();
    let run_ends = Int32Array::from(vec![i32::try_from(LONG_ROWS).unwrap(), 20_000]);
    let shared: [ArrayRef; 3] = [
        take(&StringViewArray::from(texts), &keys, None).unwrap(),
        Arc::new(RunArray::try_new(&run_ends, values.as_ref()).unwrap()),
        Arc::new(DictionaryArray::new(keys, values)),
    ];
    for names in shared {
        let batch = RecordBatch::try_from_iter([("name", names)]).unwrap();
        gives_long_names_in_small_batches(Input::batches([batch]), &users());
    }
}

#[test]
fn a_long_default_is_copied_in_small_batches() {
    let mut table = users();
    table.fields[1].write_default = ColumnDefault::Value(Value::Bytes(vec![b'x'; LONG_TEXT].into()));
    let ids = file(format!("id\n{}", "1\n".repeat(LONG_ROWS)));
    gives_long_names_in_small_batches(Input::files([ids.path()], plain()), &table);
}
