//! A column has one decimal separator, one date order and one spelling of NULL in a whole input.

use arrow::array::{ArrayRef, StringArray};

use super::*;

/// More rows than one task converts.
const FAR: usize = 17_000;

/// The values of column `x`, from one tab-separated file for each list.
fn values(ty: Type, parts: &[&[&str]]) -> Result<Vec<String>> {
    let content = |part: &&[&str]| format!("x\tn\n{}", part.iter().map(|x| format!("{x}\t1\n")).collect::<String>());
    let contents: Vec<(String, String)> =
        (0..).zip(parts).map(|(at, part)| (format!("{at}.tsv"), content(part))).collect();
    let contents: Vec<(&str, &str)> =
        contents.iter().map(|(name, content)| (name.as_str(), content.as_str())).collect();
    read_files(&contents, &append_to(&table(&[("x", ty)])), plain().ignore_extra_columns(true))
}

fn apart<'a>(first: &'a str, filler: &'a str, last: &'a str) -> Vec<&'a str> {
    [vec![first], vec![filler; FAR], vec![last]].concat()
}

#[test]
fn one_value_settles_the_decimal_separator_for_all_rows_and_files() {
    assert_eq!(values(MONEY, &[&apart("12,5", "7", "1.234")]).unwrap()[FAR + 1], "1234.000");
    assert_eq!(values(MONEY, &[&apart("1.234", "7", "12,5")]).unwrap()[0], "1234.000");
    assert_eq!(values(MONEY, &[&["1.234"], &["12,5"], &["2.000"]]).unwrap(), ["1234.000", "12.500", "2000.000"]);
    assert_eq!(values(MONEY, &[&["1,234"], &["12.5"]]).unwrap(), ["1234.000", "12.500"]);
    assert_eq!(values(MONEY, &[&["1.234"], &["7"]]).unwrap(), ["1.234", "7.000"]);
}

#[test]
fn a_second_separator_is_refused_wherever_it_stands() {
    for ty in [MONEY, Type::Float64] {
        refused(values(ty.clone(), &[&["0.5", "0,5"]]), &["line 3", "'0,5'", "'0.5'", "decimal_separator"]);
        refused(values(ty, &[&["0,5"], &["0.5"]]), &["1.tsv, line 2", "'0.5'", "'0,5'"]);
    }
    refused(values(MONEY, &[&apart("0.5", "7", "0,5")]), &["line 17003", "'0,5'", "'0.5'"]);
}

#[test]
fn a_separator_that_shows_too_late_stops_the_input() {
    let parts = |first: &'static [&'static str]| [vec![first], vec![&["7"][..]; 40], vec![&["0,5"][..]]].concat();
    refused(values(MONEY, &parts(&["1.234"])), &["41.tsv, line 2", "'1.234' was read with a decimal point"]);
    refused(values(MONEY, &parts(&["1,234"])), &["0.tsv, line 2", "decimal_separator"]);
}

#[test]
fn a_point_between_commas_marks_decimals_whatever_other_files_have() {
    let parts = [("us.csv", "x,n\n1.234,1\n"), ("de.csv", "x;n\n0,5;1\n")];
    let request = append_to(&table(&[("x", MONEY), ("n", Type::Int32)]));
    refused(read_files(&parts, &request, plain()), &["de.csv, line 2", "'1.234'"]);
}

#[test]
fn one_value_settles_the_order_of_dates() {
    assert_eq!(values(Type::Date, &[&["03/04/2024"], &["31/01/2024"]]).unwrap(), ["2024-04-03", "2024-01-31"]);
    assert_eq!(values(Type::Date, &[&["01/31/2024"], &["03/04/2024"]]).unwrap(), ["2024-01-31", "2024-03-04"]);
    refused(values(Type::Date, &[&["31/01/2024"], &["01/31/2024"]]), &["1.tsv, line 2", "month first", "date_format"]);
}

#[test]
fn strings_in_json_and_arrow_follow_the_same_rules() {
    let (money, options) = (table(&[("x", MONEY)]), || plain().null("-999"));
    let lines = "{\"x\": \"1.234\"}\n{\"x\": \"0,5\"}\n{\"x\": -999}";
    assert_eq!(read(lines, &money, options()).unwrap(), ["1234.000", "0.500", "NULL"]);
    let batch =
        |text| RecordBatch::try_from_iter([("x", Arc::new(StringArray::from(vec![text])) as ArrayRef)]).unwrap();
    let batches = Input::batches(["1.234", "0,5", "-999"].map(batch)).options(options());
    assert_eq!(rows_of(batches, &money).unwrap(), ["1234.000", "0.500", "NULL"]);
}

#[test]
fn a_bare_null_anywhere_makes_empty_quotes_a_string() {
    let people = table(&[("id", Type::Int32), ("name", Type::Varchar)]);
    let quoted = format!("\"id\",\"name\"\n\"1\",\"\"\n{}", "\"2\",\"b\"\n".repeat(FAR));
    assert_eq!(read(&quoted, &people, plain()).unwrap()[0], "1|NULL");
    let rows = read(quoted + "\"3\",\n", &people, plain()).unwrap();
    assert_eq!([&rows[0], &rows[FAR + 1]], ["1|", "3|NULL"]);
}
