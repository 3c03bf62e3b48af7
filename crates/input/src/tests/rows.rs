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
fn rows_without_a_header_need_an_option() {
    refused(read("1,a\n2,b\n", &people(), plain()), &["line 1", "'1,a'", "header(false)"]);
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
    assert!(read("id\n1\n", &table, plain()).unwrap()[0].starts_with("1|A|"));
    table.fields[1].write_default = ColumnDefault::Expression("nextval('s')".to_owned());
    refused(read("id\n1\n", &table, plain()), &["\"kind\"", "nextval('s')"]);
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
    refused(read(content, &people(), plain()), &["line 6", "null(\"NA\")"]);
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
    for text in spelt {
        assert_eq!(column(MONEY, ';', &[text], plain()).unwrap(), ["1234.500"]);
    }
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
fn three_digits_after_a_separator_need_evidence_or_an_option() {
    assert_eq!(column(MONEY, ',', &["1.234"], plain()).unwrap(), ["1.234"]);
    refused(column(MONEY, ';', &["5", "1.234"], plain()), &["line 3", "'1.234'", "decimal_separator"]);
    refused(column(MONEY, ',', &["1,234"], plain()), &["'1,234'", "decimal_separator"]);
    assert_eq!(column(MONEY, '\t', &["1.234", "0,5"], plain()).unwrap(), ["1234.000", "0.500"]);
    assert_eq!(column(MONEY, ';', &["1.234", "0.5"], plain()).unwrap(), ["1.234", "0.500"]);
    assert_eq!(column(MONEY, ';', &["1.234", "1,234"], plain().decimal_separator(',')).unwrap(), ["1234.000", "1.234"]);
    refused(column(MONEY, ';', &["1.5"], plain().decimal_separator(',')), &["'1.5'"]);
}

#[test]
fn dates_are_read_where_their_order_is_plain() {
    let spelt = ["2024-01-31", "2024/1/31", "2024.01.31", "31.01.2024", "1/31/2024", "31 Jan 2024", "January 31, 2024"];
    for text in spelt {
        assert_eq!(column(Type::Date, ',', &[text], plain()).unwrap(), ["2024-01-31"]);
    }
    let times = ["1/31/2024 1:05 PM", "01-31-2024 13:05:00", "2024-01-31T12:05:00Z"];
    assert_eq!(column(INSTANT, ',', &times, plain()).unwrap(), ["2024-01-31 12:05:00+00"; 3]);
    for doubtful in ["03/04/2024", "31/01/24", "45322"] {
        refused(column(Type::Date, ',', &["2024-01-31", doubtful], plain()), &["line 3", doubtful, "date_format"]);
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
    refused(moment("03/04/2024", "DD/MM/YYYY"), &["date_format` takes"]);
}

#[test]
fn an_encoding_is_never_guessed() {
    let late = format!("id,name\n{}2,", "1,a\n".repeat(70_000));
    let western = [late.as_bytes(), b"\x80 \xe7\xe3o"].concat();
    refused(read(&western, &people(), plain()), &["line 70002", "not UTF-8", "ReadOptions::encoding"]);
    assert_eq!(read(&western, &people(), plain().encoding("windows-1252")).unwrap()[70_000], "2|€ ção");
    assert_eq!(read(b"id,name\n1,Pe\xe8e\n", &people(), plain().encoding("iso-8859-2")).unwrap(), ["1|Peče"]);
    assert_eq!(read("\u{feff}id,name\n1,é\n", &people(), plain().encoding("shift_jis")).unwrap(), ["1|é"]);
    refused(read(utf16("id,name\n"), &people(), plain()), &["utf-16le"]);
    assert_eq!(read(utf16("id,name\n1,é"), &people(), plain().encoding("utf-16le")).unwrap(), ["1|é"]);
}

#[test]
fn json_numbers_keep_their_digits_and_nested_values_their_shape() {
    let child = |id, name: &str, ty| Box::new(Field::new(FieldId(id), name, ty));
    let point = Type::Struct(vec![*child(5, "x", Type::Int32), *child(6, "on", Type::Date)]);
    let tags = Type::Map { key: child(7, "key", Type::Int32), value: child(8, "value", Type::Boolean) };
    let points = Type::List(child(9, "element", point));
    let table = table(&[("n", Type::Int64), ("j", Type::Json), ("l", points), ("m", tags)]);
    let line =
        r#"{"n": 9007199254740993, "j": {"a": 1.50}, "l": [{"X": 1, "on": "2024-01-02"}, null], "m": {"3": true}}"#;
    let expected = r#"9007199254740993|{"a": 1.50}|[{'x': 1, 'on': 2024-01-02}, NULL]|{3=true}"#;
    assert_eq!(read(line, &table, plain()).unwrap(), [expected]);
    refused(read(r#"{"l": [{"x": 1.5}]}"#, &table, plain()), &["line 1", "\"l\"", "\"x\"", "'1.5'"]);
    refused(read(r#"{"m": {"3": true, "3": false}}"#, &table, plain()), &["'3' twice"]);
    refused(read(r#"{"n": 1, "n": 2}"#, &table, plain()), &["both called \"n\""]);
    refused(read("{\"n\": 1}\n{\"n\": 2", &table, plain()), &["line 2", "JSON Lines"]);
    refused(read("[{\"n\": 1}, [2]]", &table, plain()), &["JSON array"]);
}

#[test]
fn json_may_spell_nan_and_infinity_as_duckdb_does() {
    let table = table(&[("s", Type::Varchar), ("f", Type::Float64)]);
    let lines = concat!(r#"{"s": "\" NaN \\", "f": NaN}"#, "\n", r#"{"f": -Infinity}"#);
    assert_eq!(read(lines, &table, plain()).unwrap(), [r#"" NaN \|nan"#, "NULL|-inf"]);
}

#[test]
fn a_json_column_takes_each_member_as_it_is_written() {
    let table = table(&[("j", Type::Json)]);
    for member in [r#""123""#, r#"{"a": NaN, "b": "NaN"}"#, r#""\u003cb\u003e""#, r#""\u0022quoted\u0022""#] {
        assert_eq!(read(format!("{{\"j\": {member}}}"), &table, plain()).unwrap(), [member]);
    }
}

#[test]
fn a_date_format_applies_to_json_numbers() {
    let rows = read(r#"{"at": 1735787045}"#, &table(&[("at", INSTANT)]), plain().date_format("%s"));
    assert_eq!(rows.unwrap(), ["2025-01-02 03:04:05+00"]);
}

#[test]
fn a_byte_order_mark_inside_a_file_is_never_dropped_from_text() {
    let names = table(&[("name", Type::Varchar), ("id", Type::Int32)]);
    let joined = "name,id\na,1\n\u{feff}b,2\n";
    refused(read(joined, &names, plain()), &["line 3", "byte order mark", "trim(true)", "trim(false)"]);
    assert_eq!(read(joined, &names, plain().trim(true)).unwrap(), ["a|1", "b|2"]);
    assert_eq!(read(joined, &names, plain().trim(false)).unwrap(), ["a|1", "\u{feff}b|2"]);
    assert_eq!(read("name,id\n\u{feff}\"a,b\",1\n", &names, plain()).unwrap(), ["a,b|1"]);
    assert_eq!(read("id,name\n\u{feff}1,a\n", &names, plain()).unwrap(), ["a|1"]);
    refused(read("name,id\na,1\n\u{feff}name,id\n", &names, plain()), &["line 3", "repeats the header"]);
}

#[test]
fn a_blank_row_is_padding_unless_it_may_be_a_row_of_nulls() {
    assert_eq!(read("id,name\n1,a\n,\n\n\"\",\n", &people(), plain()).unwrap(), ["1|a", "NULL|NULL"]);
    let (names, content) = (table(&[("first", Type::Varchar), ("last", Type::Varchar)]), "first,last\na,b\n\n,\n");
    refused(read(content, &names, plain()), &["line 4", "keep_blank_rows"]);
    assert_eq!(read(content, &names, plain().keep_blank_rows(true)).unwrap(), ["a|b", "NULL|NULL"]);
    assert_eq!(read(content, &names, plain().keep_blank_rows(false)).unwrap(), ["a|b"]);
}

#[test]
fn a_last_row_is_one_of_totals_only_if_it_adds_up() {
    let firms = table(&[("name", Type::Varchar), ("sales", MONEY)]);
    let last = |line: &str| read(format!("name;sales\nShell;10,5\nBP;20\nEni;1\n{line}\n"), &firms, plain());
    assert_eq!(last("Total;17").unwrap()[3], "Total|17.000");
    assert_eq!(last("Total;").unwrap()[3], "Total|NULL");
    assert_eq!(last("\"Total\";31,5").unwrap()[3], "Total|31.500");
    assert_eq!(last("Total;31,5\nOMV;2").unwrap()[3], "Total|31.500");
    for totals in ["Total;31,5", "Sum:;31,50\n;\n"] {
        refused(last(totals), &["line 5", "totals"]);
    }
    let stock = table(&[("name", Type::Varchar), ("qty", Type::Int32), ("price", Type::Int32)]);
    for with_totals in ["a,10,1\nb,20,2\nc,30,3\nTotal,60,2", "a,10,1\nb,20,2\nTotal,30,3"] {
        refused(read(format!("name,qty,price\n{with_totals}\n"), &stock, plain()), &["totals"]);
    }
    assert_eq!(read("name,id\nShell,1\nBP,2\nTotal,3\n", &people(), plain()).unwrap()[2], "3|Total");
    let notes = table(&[("name", Type::Varchar), ("note", Type::Varchar)]);
    assert_eq!(read("name,note\nShell,a\nTotal,\n", &notes, plain()).unwrap()[1], "Total|NULL");
}

#[test]
fn the_verdict_on_a_last_row_does_not_depend_on_where_tasks_end() {
    for count in [3, 16_382, 16_383, 20_000] {
        let lines: String = (0..=count).map(|id| format!("x,{id}\n")).collect();
        let ending = |id: i32| read(format!("name,id\n{lines}Total,{id}\n"), &people(), plain());
        assert_eq!(ending(count + 1).unwrap().pop().unwrap(), format!("{}|Total", count + 1));
        refused(ending(count * (count + 1) / 2), &["totals"]);
    }
}

#[test]
fn an_empty_row_above_another_is_refused_where_it_may_stand_for_nulls() {
    let overwrite = RowRequest { replaces_rows: true, ..append_to(&people()) };
    let replace = |content: &str, options| read_files(&[("a", content)], &overwrite, options);
    let gap = "id,name\n1,a\n,\n2,b\n";
    refused(replace(gap, plain()), &["line 3", "keep_blank_rows"]);
    assert_eq!(replace(gap, plain().keep_blank_rows(true)).unwrap(), ["1|a", "NULL|NULL", "2|b"]);
    assert_eq!(replace(gap, plain().keep_blank_rows(false)).unwrap(), ["1|a", "2|b"]);
    assert_eq!(read(gap, &people(), plain()).unwrap(), ["1|a", "2|b"]);
    assert_eq!(replace("id,name\n1,a\n\n2,b\n,\n,\n", plain()).unwrap(), ["1|a", "2|b"]);
    refused(replace(&format!("id,name\n{},\n2,b\n", "1,a\n".repeat(16_382)), plain()), &["line 16384"]);

    let numbers = table(&[("n", Type::Int32)]);
    refused(read("n\n1\n\n2\n", &numbers, plain()), &["line 3", "keep_blank_rows"]);
    assert_eq!(read("n\n1\n2\n\n\n", &numbers, plain()).unwrap(), ["1", "2"]);
}

#[test]
fn a_file_that_is_given_twice_is_refused_as_rows() {
    let (folder, _) = files(&[("in/f.csv", "id\n1\n")], plain());
    let twice = || Input::files(["in/f.csv", "in/../in/f.csv"].map(|path| folder.path().join(path)), plain());
    refused(rows_of(twice(), &people()), &["in/../in/f.csv", "the same file"]);
    assert_eq!(keys_of(twice(), &people(), "id", Zone::UTC, &Notes::default()).unwrap().set.len(), 1);
}

#[test]
fn a_row_above_the_header_is_no_title() {
    let cities = table(&[("name", Type::Varchar), ("city", Type::Varchar)]);
    refused(read("Ann Lee,London\nname,city\nBob,Paris\n", &cities, plain()), &["line 1", "skip_rows(1)"]);
    refused(read("1,a\n\nid,name\n2,b\n", &people(), plain()), &["line 1", "skip_rows(2)"]);
    let pairs = table(&[("id", Type::Int32), ("n", Type::Int32)]);
    for row in ["1,NA", "NA,NA", "1,x", "x,1"] {
        refused(read(format!("{row}\nid,n\n2,3\n"), &pairs, plain().null("NA")), &["line 1", "skip_rows(1)"]);
    }
    for title in ["Counts of 2024\n", "Counts\n", "Rows,1\n\n"] {
        assert_eq!(read(format!("{title}id,n\n2,3\n"), &pairs, plain()).unwrap(), ["2|3"]);
    }
    assert_eq!(read("Staff list,\n,\nname,city\nBob,Paris\n", &cities, plain()).unwrap(), ["Bob|Paris"]);
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    for start in ["id,name\n1,", "id,name\n1,\"a", "[\n{\"id\": \""] {
        let endless = std::io::Read::chain(start.as_bytes(), std::io::repeat(b'x'));
        let mut text = text::Text::open(Box::new(endless), "endless".into(), &plain()).unwrap();
        let records = if start.starts_with('[') {
            text::Documents::new(&text).next_records(&mut text, 10)
        } else {
            text::Splitter::new(Some(b','), &plain()).next_records(&mut text, 10)
        };
        refused(records.map(|_| ()), &["line 2", "64 MiB"]);
        assert!(text.pending().len() < 65 << 20);
    }
}

#[test]
fn files_that_are_not_rows_are_named() {
    refused(read(b"PK\x03\x04rest", &people(), plain()), &["not a whole .xlsx"]);
    refused(read(b"PAR1\x15\x04cut short", &people(), plain()), &["not a whole Parquet file"]);
    let missing = rows_of(Input::files(["no-such-file.csv"], plain()), &people()).unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::NotFound);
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
