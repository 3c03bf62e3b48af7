//! JSON that is not one object per line, escapes in delimited text, and times since 1970.

use arrow::array::{ArrayRef, Float64Array, Int64Array};

use super::*;

fn people() -> Schema {
    table(&[("id", Type::Int64), ("name", Type::Varchar)])
}

fn count_keys(content: &str, on: &str) -> Result<u64> {
    let file = file(content);
    keys_of(Input::files([file.path()], plain()), &people(), on, Zone::UTC, &Notes::default()).map(|keys| keys.read)
}

#[test]
fn json_gives_the_same_rows_in_any_layout() {
    let (one, two) = ("{\r\n  \"name\": NaN,\r\n  \"id\": 7\r\n}", r#"{"id": 9007199254740993, "name": "]}\"\\"}"#);
    for layout in ["[A,B]", "\u{feff}\n[\n  A ,\n  B\n]\n", "A\nB", "AB", "[A]\n[]\n[B]"] {
        let json = layout.replace('A', one).replace('B', two);
        assert_eq!(read(&json, &people(), plain()).unwrap(), ["7|NaN", "9007199254740993|]}\"\\"], "{json}");
    }
    assert!(read("[]", &people(), plain()).unwrap().is_empty());
}

#[test]
fn an_array_on_one_line_is_read_across_blocks() {
    let keys: Vec<String> = (0..100_000).map(|id| id.to_string()).collect();
    assert_eq!(count_keys(&format!("[{}]", keys.join(",")), "id").unwrap(), 100_000);
    let rows: Vec<String> = (0..3_000).map(|id| format!(r#"{{"id":{id},"name":"{}"}}"#, "\\\"".repeat(99))).collect();
    let read = read(format!("[{}]", rows.join(",")), &people(), plain()).unwrap();
    assert!(read.into_iter().eq((0..3_000).map(|id| format!("{id}|{}", "\"".repeat(99)))));
}

#[test]
fn json_that_is_cut_short_or_has_another_shape_is_refused() {
    let whole = "[{\"id\": 1},\n {\"id\": 22}]";
    for end in 3..whole.len() {
        assert!(read(&whole[..end], &people(), plain()).is_err(), "{}", &whole[..end]);
    }
    refused(read("[{\"id\": 1}\n {\"id\": 2}]", &people(), plain()), &["line 2", "comma"]);
    refused(read("[\n{\"id\": 1},\n{\"id\":\n\"x\"}]", &people(), plain()), &["line 3", "'x'"]);
    refused(read(r#"{"name":{"0":"a","1":"b"}}"#, &people(), plain()), &["whole columns"]);
    refused(count_keys(r#"{"name": ["a", "b"]}"#, "name"), &["not one key"]);
    let (_folder, rows) = files(&[("keys.json", "[1, 20]\n[2, 30]\n")], plain());
    refused(keys_of(rows, &people(), "id", Zone::UTC, &Notes::default()), &["several JSON arrays"]);
}

#[test]
fn backslashes_escape_only_on_request() {
    let (csv, escapes) = ("id,name\n1,\"a \\\"b\\\",\\\\\"\n2,\\N\n3,c\\,d\\\ne\n", plain().backslash_escapes(true));
    refused(read(csv, &people(), plain()), &["line 2", "`ReadOptions::backslash_escapes`"]);
    assert_eq!(read(csv, &people(), escapes.clone()).unwrap(), ["1|a \"b\",\\", "2|NULL", "3|c,d\ne"]);
    for (value, why) in [("C:\\Users", "no escape"), ("C:\\new", "Spark"), ("a\\", "ends"), ("\"a\\\"", "ends")] {
        refused(read(format!("id,name\n1,a\n2,{value}"), &people(), escapes.clone()), &["line 3", why]);
    }
}

#[test]
fn tab_separated_text_may_have_no_quotes() {
    let tsv = "id\tname\n1\t\"Al\" Jr\n2\t\"b\"\n3\t\"\n";
    refused(read(tsv, &people(), plain()), &["line 2", "`ReadOptions::quotes(false)`"]);
    assert_eq!(read(tsv, &people(), plain().quotes(false)).unwrap(), ["1|\"Al\" Jr", "2|\"b\"", "3|\""]);

    let copy = plain().quotes(false).backslash_escapes(true).header(false);
    let rows = read("1\ta\\tb\\nc\n2\t\n\\N\t\\N\n4\t\\\\N\n\n", &people(), copy).unwrap();
    assert_eq!(rows, ["1|a\tb\nc", "2|", "NULL|NULL", "4|\\N"]);
}

#[test]
fn a_count_since_1970_is_read_in_every_format() {
    let (millis, instants) = (plain().epoch(EpochUnit::Milliseconds), table(&[("t", INSTANT)]));
    let expected = ["2025-01-02 03:04:05.5+00", "1969-12-31 23:59:59.999+00"];
    for text in ["t\n1735787045500\n-1\n", r#"[{"t": 1.7357870455e12}, {"t": "-1"}]"#] {
        assert_eq!(read(text, &instants, millis.clone()).unwrap(), expected);
    }
    let batch = |column: ArrayRef| Input::batches(RecordBatch::try_from_iter([("t", column)]));
    let integers = || batch(Arc::new(Int64Array::from(vec![1_735_787_045_500, -1])));
    assert_eq!(rows_of(integers().options(millis), &instants).unwrap(), expected);
    refused(rows_of(integers(), &instants), &["`ReadOptions::epoch`"]);

    let seconds = plain().epoch(EpochUnit::Seconds);
    let floats = batch(Arc::new(Float64Array::from(vec![1_735_787_045.5, -0.001])));
    assert_eq!(rows_of(floats.options(seconds.clone()), &instants).unwrap(), expected);
    refused(rows_of(integers().options(seconds.clone()), &instants), &["row 1", "another unit"]);
    let others = table(&[("t", TIMESTAMP), ("d", Type::Date), ("n", Type::Int32)]);
    let rows = read("t,d,n\n60,86400,5\n2024-01-31 10:00,2024-01-31,6\n", &others, seconds.clone()).unwrap();
    assert_eq!(rows, ["1970-01-01 00:01:00|1970-01-02|5", "2024-01-31 10:00:00|2024-01-31|6"]);
    refused(read("d\n86401\n", &others, seconds), &["'86401'"]);
}

#[test]
fn each_new_way_to_read_has_its_own_fingerprint() {
    let (seconds, millis) = (plain().epoch(EpochUnit::Seconds), plain().epoch(EpochUnit::Milliseconds));
    let sheets = [plain().sheet("a"), plain().sheet("b"), plain().hidden_rows(true), plain().hidden_rows(false)];
    let all = [plain(), seconds, millis, plain().quotes(false), plain().backslash_escapes(true)];
    let digests =
        all.into_iter().chain(sheets).map(|options| block_on(Input::batches([]).options(options).fingerprint()));
    assert_eq!(digests.map(Result::unwrap).collect::<foldhash::HashSet<_>>().len(), 9);
}

#[test]
fn a_count_since_1970_is_not_rounded_and_yields_to_a_pattern() {
    let (millis, times) = (plain().epoch(EpochUnit::Milliseconds), table(&[("t", TIMESTAMP)]));
    refused(read("t\n1.7067E+12\n", &times, millis.clone()), &["line 2", "rounded"]);
    assert_eq!(read("t\n1.7067E+12\n", &times, millis.allow_exponent(true)).unwrap(), ["2024-01-31 11:20:00"]);
    let (both, dated) = (plain().epoch(EpochUnit::Seconds), table(&[("d", Type::Date), ("t", TIMESTAMP)]));
    let rows = read("d,t\n20240131,1706700000\n", &dated, both.date_format("%Y%m%d")).unwrap();
    assert_eq!(rows, ["2024-01-31|2024-01-31 11:20:00"]);
}

#[test]
fn one_object_of_columns_is_not_taken_for_a_row_of_text() {
    let texts = table(&[("a", Type::Varchar), ("b", Type::Varchar)]);
    for json in [r#"{"a":{"3":"x","5":"y"},"b":{"3":"p","5":"q"}}"#, r#"{"a":["x","y"],"b":["p","q"]}"#] {
        refused(read(json, &texts, plain()), &["whole columns"]);
        assert_eq!(read(format!("[{json}]"), &texts, plain()).unwrap().len(), 1);
        assert_eq!(read(format!("{json}\n{json}\n"), &texts, plain()).unwrap().len(), 2);
    }
    assert_eq!(read(r#"{"a":[1],"b":[1,2]}"#, &texts, plain()).unwrap(), ["[1]|[1,2]"]);
}

#[test]
fn batches_without_rows_are_noted() {
    for (ids, expected) in [(Vec::<i64>::new(), "the input has no rows"), (vec![1], "")] {
        let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(ids)) as ArrayRef)]).unwrap();
        let notes = Notes::default();
        keys_of(Input::batches([batch]), &people(), "id", Zone::UTC, &notes).unwrap();
        assert_eq!(notes.take().concat(), expected);
    }
}
