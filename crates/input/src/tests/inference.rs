use super::*;

/// The inferred columns, once the same input has been read into them.
fn infer(content: &str, options: ReadOptions) -> Result<String> {
    let file = file(content);
    let mut input = Input::files([file.path()], options);
    let table = block_on(input.infer_schema())?;
    rows_of(input, &table)?;
    Ok(table.fields.iter().map(|field| format!("{} {}", field.name, field.ty)).collect::<Vec<_>>().join(", "))
}

#[test]
fn a_column_gets_a_type_only_if_every_value_keeps_its_meaning() {
    let cases: [(&[&str], &str); 17] = [
        (&["1", "", "-20"], "BIGINT"),
        (&["1", "007"], "VARCHAR"),
        (&["+41441234567"], "VARCHAR"),
        (&["12e3"], "VARCHAR"),
        (&["99999999999999999999"], "VARCHAR"),
        (&["1", "0.30000000000000004", "1e-7", "NaN"], "DOUBLE"),
        (&["1.234"], "DOUBLE"),
        (&["0.5", "9007199254740993"], "VARCHAR"),
        (&["0.12345678901234567890123"], "VARCHAR"),
        (&["10.200.100.100"], "VARCHAR"),
        (&["true", "FALSE"], "BOOLEAN"),
        (&["2024-01-02"], "DATE"),
        (&["2024-01-02", "2024-01-02T03:04:05"], "TIMESTAMP"),
        (&["2024-01-02 03:04:05+01"], "TIMESTAMPTZ"),
        (&["2024-01-02", "2024-13-45"], "VARCHAR"),
        (&["03/04/2024"], "VARCHAR"),
        (&[""], "VARCHAR"),
    ];
    for (values, expected) in cases {
        let lines: String = values.iter().map(|value| format!("1,{value}\n")).collect();
        assert_eq!(infer(&format!("n,x\n{lines}"), plain()).unwrap(), format!("n BIGINT, x {expected}"), "{values:?}");
    }
}

#[test]
fn the_last_line_counts_as_much_as_the_first() {
    assert_eq!(infer(&format!("x\n{}007\n", "1\n".repeat(40_000)), plain()).unwrap(), "x VARCHAR");
}

#[test]
fn saved_files_and_options_are_understood_as_for_an_existing_table() {
    let saved = "Prices;;\n\nItem ;Price;Day\na;1,5;03/04/2024\nb;1.234;04/04/2024\n";
    assert_eq!(infer(saved, plain().date_format("dmy")).unwrap(), "Item VARCHAR, Price DOUBLE, Day DATE");
    refused(infer("a;b\nx;1.234\n", plain()), &["line 2", "decimal_separator"]);
    refused(infer("1,a\n2,b\n", plain()), &["line 1", "header(false)"]);
    assert_eq!(infer("1,a\n2,b\n", plain().header(false)).unwrap(), "column1 BIGINT, column2 VARCHAR");
    refused(infer("a,A\n1,2\n", plain()), &["twice"]);
    refused(infer("", plain()), &["empty"]);
}

#[test]
fn json_lines_give_nested_types() {
    let lines = r#"{"id": "007", "n": 1, "tags": [], "at": {"day": "2024-01-02"}, "any": 1}
                   {"n": 1.5, "tags": [1, 2], "at": {"ok": true}, "any": [], "late": null}"#;
    let expected = "id VARCHAR, n DOUBLE, tags BIGINT[], at STRUCT(day DATE, ok BOOLEAN), any JSON, late VARCHAR";
    assert_eq!(infer(lines, plain()).unwrap(), expected);
}

#[test]
fn a_column_is_a_number_under_one_decimal_separator() {
    assert_eq!(
        infer("a\tb\tc\n1,234\t1,234\t0.5\n1,234,567\t0,5\t0,5\n", plain()).unwrap(),
        "a BIGINT, b DOUBLE, c VARCHAR"
    );
}

#[test]
fn objects_whose_names_are_data_stay_json() {
    let lines: String = (0..1_100).map(|id| format!("{{\"visits\": {{\"user{id}\": 1}}}}\n")).collect();
    assert_eq!(infer(&lines, plain()).unwrap(), "visits JSON");
}

#[test]
fn a_row_is_not_taken_for_the_header_because_it_is_wider() {
    for content in ["name\nSmith, John\nLee, Ann\nWu, Bo\n", "name,city\nbob,paris,fr\nann,rome,it\ncy,oslo,no\n"] {
        refused(infer(content, plain()), &["line 1", "fewer fields than line 2", "skip_rows(1)"]);
    }
    let saved = [
        "name,city\nbob,paris,\nann,rome,\n",
        "Staff list\nname,city\nbob,paris\nann,rome\n",
        "Staff\n\nname,city\nbob,paris\nann,rome\n",
        "Staff list;\n;\nname;city\nbob;paris\nann;rome\n",
        "# Exported: today\nname,city\nbob,paris\nann,rome\n",
    ];
    for content in saved {
        assert_eq!(infer(content, plain()).unwrap(), "name VARCHAR, city VARCHAR", "{content}");
    }
    assert_eq!(infer("Staff, March\n\nid,city,\n1,paris,\n2,rome,\n", plain()).unwrap(), "id BIGINT, city VARCHAR");
}
