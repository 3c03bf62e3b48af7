use lakecull_core::ColumnDefault;

use super::*;

fn people() -> Schema {
    table(&[("id", Type::Int32), ("name", Type::Varchar)])
}

/// Reads the values as one column of a file with this delimiter.
fn column(ty: Type, delimiter: char, values: &[&str], options: ReadOptions) -> Result<Vec<String>> {
    let lines: String = values.iter().map(|value| format!("\"{value}\"{delimiter}\n")).collect();
    read(format!("x{delimiter}\n{lines}"), &table(&[("x", ty)]), options)
}

#[test]
fn an_extra_column_is_reported_unless_it_may_be_a_misspelling() {
    let complete = file("name,note,id\na,b,1\n");
    let input = Input::files([complete.path()], plain());
    let notes = input.notes();
    assert_eq!(rows_of(input, &people()).unwrap(), ["1|a"]);
    assert_eq!(notes.take(), ["left out of the input, since the table has no such column: \"note\""]);

    refused(read("id,nmae\n1,a\n", &people(), plain()), &["\"nmae\" means \"name\"", "--ignore-extra-columns"]);
    refused(read("{\"id\":1,\"name\":\"a\"}\n{\"id\":2,\"nmae\":\"b\"}", &people(), plain()), &["line 2", "\"nmae\""]);
    assert_eq!(read("id,nmae\n1,a\n", &people(), plain().ignore_extra_columns(true)).unwrap(), ["1|NULL"]);
}

#[test]
fn rows_without_a_header_need_a_flag() {
    refused(read("1,a\n2,b\n", &people(), plain()), &["line 1", "'1,a'", "--no-header"]);
    assert_eq!(read("1;a\n2;b\n", &people(), plain().header(false)).unwrap(), ["1|a", "2|b"]);
    refused(read("1,a,x\n", &people(), plain().header(false)), &["needs 2 fields, not 3"]);
}

#[test]
fn missing_columns_take_their_defaults() {
    let mut table = table(&[("id", Type::Int32), ("kind", Type::Varchar), ("at", INSTANT), ("on", Type::Date)]);
    table.fields[1].write_default = ColumnDefault::Value(Value::Bytes(b"new".as_slice().into()));
    table.fields[2].write_default = ColumnDefault::Expression("now()".to_owned());
    table.fields[3].write_default = ColumnDefault::Expression("CURRENT_DATE".to_owned());
    for content in ["id\n1\n", "{\"id\": 1}"] {
        assert_eq!(read(content, &table, plain()).unwrap(), ["1|new|2024-06-01 23:30:00+00|2024-06-02"]);
    }
    assert!(read("id,kind\n1,\n", &table, plain()).unwrap()[0].starts_with("1|NULL|"));

    table.fields[1].write_default = ColumnDefault::Expression("uuid()".to_owned());
    let rows = read("id\n1\n1\n", &table, plain()).unwrap();
    assert_ne!(rows[0], rows[1]);
    table.fields[1].write_default = ColumnDefault::Expression("upper('a')".to_owned());
    refused(read("id\n1\n", &table, plain()), &["\"kind\"", "upper('a')"]);
}

#[test]
fn not_null_is_refused_with_its_line() {
    let mut table = people();
    table.fields[1].nullable = false;
    refused(read("id,name\n1,\"a\nb\"\n\n2,\n", &table, plain()), &["line 5", "\"name\"", "NOT NULL"]);
    refused(read("\n{\"id\":1,\"name\":null}\n", &table, plain()), &["line 2", "\"name\"", "NOT NULL"]);
    refused(read("id\n1\n", &table, plain()), &["\"name\"", "no default"]);
}

#[test]
fn quotes_tell_text_from_null() {
    let content = "id,name\n1,\n2,\"\"\n3,NA\n4,\"NA\"\nNA, b \n";
    let rows = read(content, &people(), plain().null("NA")).unwrap();
    assert_eq!(rows, ["1|NULL", "2|", "3|NULL", "4|NA", "NULL| b "]);
    refused(read(content, &people(), plain()), &["line 6", "--null 'NA'"]);
    assert_eq!(read("\"id\",\"name\"\n\"1\",\"\"\n", &people(), plain()).unwrap(), ["1|NULL"]);
}

#[test]
fn a_value_that_does_not_fit_is_named_with_its_column_and_line() {
    refused(read("id,name\n1,a\n3000000000,b\n", &people(), plain()), &["line 3", "\"id\"", "'3000000000'"]);
    refused(column(MONEY, ',', &["0.0001"], plain()), &["line 2", "'0.0001'", "DECIMAL(12,3)"]);
    refused(column(Type::Date, ',', &["2024-01-01 10:00"], plain()), &["time of day"]);
    refused(column(Type::Json, ',', &["{a"], plain()), &["line 2", "not valid JSON"]);
    refused(read("id,name\n1,a,b\n", &people(), plain()), &["line 2", "field 3"]);
}

#[test]
fn numbers_are_read_in_any_convention_that_they_show() {
    let spelt = ["1,234.5", "1.234,5", "1\u{a0}234,5", "1'234.5", "1234,5", "+1234.50", "1.2345E+03", "1,2345e3"];
    assert_eq!(column(MONEY, ';', &spelt, plain()).unwrap(), ["1234.500"; 8]);
    assert_eq!(
        column(Type::Int32, ',', &["1,234,567", "−1 000", "1,000"], plain()).unwrap(),
        ["1234567", "-1000", "1000"]
    );
    for malformed in ["12,34,5", "1.2.3", "1 2", "12 kg", "0,123.4"] {
        refused(column(MONEY, ',', &[malformed], plain()), &[malformed]);
    }
}

#[test]
fn a_column_of_simple_decimals_reads_as_each_value_would() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..300 {
        let digits: String = (0..random.usize(1..14))
            .map(|_| random.choice("00123456789.".chars().collect::<Vec<_>>()).unwrap())
            .collect();
        let text = format!("{}{digits}", random.choice(["", "-"]).unwrap());
        let expected = Value::parse(&text, &MONEY, Zone::UTC).ok().map(|value| vec![value.to_text(&MONEY).unwrap()]);
        assert_eq!(column(MONEY, ',', &[&text], plain().decimal_separator('.')).ok(), expected, "{text}");
    }
}

#[test]
fn three_digits_after_a_separator_need_evidence_or_a_flag() {
    assert_eq!(column(MONEY, ',', &["1.234"], plain()).unwrap(), ["1.234"]);
    refused(column(MONEY, ';', &["5", "1.234"], plain()), &["line 3", "'1.234'", "--decimal-separator"]);
    refused(column(MONEY, ',', &["1,234"], plain()), &["'1,234'", "--decimal-separator"]);
    refused(column(MONEY, ',', &["1.234", "0,5", "0.5"], plain()), &["'1.234'"]);
    assert_eq!(column(MONEY, '\t', &["1.234", "0,5"], plain()).unwrap(), ["1234.000", "0.500"]);
    assert_eq!(column(MONEY, ';', &["1.234", "0.5"], plain()).unwrap(), ["1.234", "0.500"]);
    assert_eq!(column(MONEY, ';', &["1.234", "1,234"], plain().decimal_separator(',')).unwrap(), ["1234.000", "1.234"]);
    refused(column(MONEY, ';', &["1.5"], plain().decimal_separator(',')), &["'1.5'"]);
}

#[test]
fn dates_are_read_where_their_order_is_plain() {
    let spelt = ["2024-01-31", "2024/1/31", "2024.01.31", "31.01.2024", "1/31/2024", "31 Jan 2024", "January 31, 2024"];
    assert_eq!(column(Type::Date, ',', &spelt, plain()).unwrap(), ["2024-01-31"; 7]);
    let times = ["1/31/2024 1:05 PM", "31-01-2024 13:05:00", "2024-01-31T12:05:00Z"];
    assert_eq!(column(INSTANT, ',', &times, plain()).unwrap(), ["2024-01-31 12:05:00+00"; 3]);
    for doubtful in ["03/04/2024", "31/01/24", "45322"] {
        refused(column(Type::Date, ',', &["31/01/2024", doubtful], plain()), &["line 3", doubtful, "--date-format"]);
    }
}

#[test]
fn a_date_format_settles_the_order() {
    let moment = |text, format| column(TIMESTAMP, ',', &[text], plain().date_format(format)).map(|rows| rows.concat());
    assert_eq!(moment("03/04/2024", "dmy").unwrap(), "2024-04-03 00:00:00");
    assert_eq!(moment("03/04/2024 10:00", "mdy").unwrap(), "2024-03-04 10:00:00");
    assert_eq!(moment("3.4.24 10:00", "%d.%m.%y").unwrap(), "2024-04-03 10:00:00");
    assert_eq!(moment("20240403 10", "%Y%m%d %H").unwrap(), "2024-04-03 10:00:00");
    assert_eq!(moment("2024-04-03", "%d/%m/%Y").unwrap(), "2024-04-03 00:00:00");
    refused(moment("31/01/2024", "mdy"), &["'31/01/2024'"]);
    refused(moment("03/04/24", "%d/%m/%Y"), &["'03/04/24'"]);
    refused(moment("03/04/2024", "DD/MM/YYYY"), &["--date-format takes"]);
}

#[test]
fn an_encoding_is_assumed_only_where_it_is_likely() {
    let late = format!("id,name\n{}2,", "1,a\n".repeat(70_000));
    assert_eq!(read([late.as_bytes(), b"\x80 \xe7\xe3o"].concat(), &people(), plain()).unwrap()[70_000], "2|€ ção");
    let cyrillic = b"id,name\n1,a\n2,\xc8\xe2\xe0\xed\n";
    refused(read(cyrillic, &people(), plain()), &["line 3", "--encoding"]);
    assert_eq!(read(cyrillic, &people(), plain().encoding("windows-1251")).unwrap(), ["1|a", "2|Иван"]);
    refused(read(b"id,name\n1,\xc3\xa9\n2,\xe9\n", &people(), plain()), &["line 3", "not UTF-8"]);
    refused(read(utf16("id,name\n"), &people(), plain()), &["--encoding utf-16le"]);
    assert_eq!(read(utf16("id,name\n1,é"), &people(), plain().encoding("utf-16le")).unwrap(), ["1|é"]);
}

#[test]
fn json_numbers_keep_their_digits_and_nested_values_their_shape() {
    let child = |name: &str, ty| Box::new(Field::new(FieldId(9), name, ty));
    let point = Type::Struct(vec![*child("x", Type::Int32), *child("on", Type::Date)]);
    let tags = Type::Map { key: child("key", Type::Int32), value: child("value", Type::Boolean) };
    let table =
        table(&[("n", Type::Int64), ("j", Type::Json), ("l", Type::List(child("element", point))), ("m", tags)]);
    let line =
        r#"{"n": 9007199254740993, "j": {"a": 1.50}, "l": [{"X": 1, "on": "2024-01-02"}, null], "m": {"3": true}}"#;
    let expected = r#"9007199254740993|{"a": 1.50}|[{'x': 1, 'on': 2024-01-02}, NULL]|{3=true}"#;
    assert_eq!(read(line, &table, plain()).unwrap(), [expected]);
    refused(read(r#"{"l": [{"x": 1.5}]}"#, &table, plain()), &["line 1", "\"l\"", "\"x\"", "'1.5'"]);
    refused(read(r#"{"m": {"3": true, "3": false}}"#, &table, plain()), &["'3' twice"]);
    refused(read(r#"{"n": 1, "n": 2}"#, &table, plain()), &["both called \"n\""]);
    refused(read("{\"n\": 1}\n{\"n\": 2", &table, plain()), &["line 2", "JSON Lines"]);
    refused(read("[{\"n\": 1}]", &table, plain()), &["JSON array"]);
}

#[test]
fn json_may_spell_nan_and_infinity_as_duckdb_does() {
    let table = table(&[("s", Type::Varchar), ("f", Type::Float64)]);
    let lines = concat!(r#"{"s": "\" NaN \\", "f": NaN}"#, "\n", r#"{"f": -Infinity}"#);
    assert_eq!(read(lines, &table, plain()).unwrap(), [r#"" NaN \|nan"#, "NULL|-inf"]);
}

#[test]
fn files_that_are_not_rows_are_named() {
    refused(read(b"PK\x03\x04rest", &people(), plain()), &["spreadsheet"]);
    refused(read(b"PAR1\x15\x04cut short", &people(), plain()), &["not a whole Parquet file"]);
    let missing = rows_of(Input::files(["no-such-file.csv"], plain()), &people()).unwrap_err();
    assert_eq!(missing.kind(), lakecull_core::ErrorKind::NotFound);
    assert_eq!(read("", &people(), plain()).unwrap(), [""; 0]);
}

#[test]
fn no_text_makes_the_reader_panic() {
    let pieces =
        ["id", "name", ",", ";", "\"", "\n", "\r", " ", "1", ".", "é", "\u{feff}", "E+11", "{", "sep=", "/", "-", "\t"];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..600 {
        let body: String = (0..random.usize(..14)).map(|_| random.choice(pieces).unwrap()).collect();
        let content = format!("{}{body}", random.choice(["", "id,name\n", "id\n", "id;name\n1;"]).unwrap());
        let ty = random.choice([MONEY, TIMESTAMP, Type::Varchar]).unwrap();
        if let Err(error) = read(&content, &table(&[("id", ty), ("name", Type::Date)]), plain()) {
            assert!(error.to_string().contains(", line "), "{content:?}: {error}");
        }
    }
}
