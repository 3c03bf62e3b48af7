use std::io::Cursor;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::*;

/// A cell's style is its format's position here, counted from 1.
const FORMATS: [&str; 6] = ["dd/mm/yyyy", "00000", "000-00", "[h]:mm", "#,##0.00", "yyyy\\-mm\\-dd"];

/// Rows are lines and cells are divided by `|`. A cell is text, a number, `number@style`, `=formula>value` or an error.
/// `TRUE` is a boolean, and the formulas that start with `&` share the text of the first.
/// A line that starts with `~` is hidden, and one such as `merge A1:B1` is no row.
fn sheet(rows: &str) -> String {
    let (mut cells, mut merges) = (String::new(), String::new());
    for (line, row) in rows.lines().zip(1..).filter(|(line, _)| !line.is_empty()) {
        if let Some(range) = line.strip_prefix("merge ") {
            merges += &format!("<mergeCell ref='{range}'/>");
            continue;
        }
        cells += &format!("<row r='{row}' hidden='{}'>", u8::from(line.starts_with('~')));
        for (cell, column) in line.trim_start_matches('~').split('|').zip('A'..) {
            let (value, style) = cell.split_once('@').unwrap_or((cell, "0"));
            let rest = match value.strip_prefix('=').and_then(|formula| formula.split_once('>')) {
                Some((formula, value)) if formula.starts_with('&') => {
                    format!("><f t='shared' si='0'>{}</f><v>{value}</v>", formula.trim_start_matches('&'))
                }
                Some((formula, value)) => format!("><f>{formula}</f><v>{value}</v>"),
                None if value.is_empty() => ">".to_owned(),
                None if value.starts_with('#') => format!("t='e'><v>{value}</v>"),
                None if value.parse::<f64>().is_ok() => format!("><v>{value}</v>"),
                None if value == "TRUE" => "t='b'><v>1</v>".to_owned(),
                None if value == "shared" => "t='s'><v>0</v>".to_owned(),
                None => format!("t='inlineStr'><is><t>{}</t></is>", value.trim_start_matches('\'')),
            };
            cells += &format!("<c r='{column}{row}' s='{style}' {rest}</c>");
        }
        cells += "</row>";
    }
    format!("<worksheet><sheetData>{cells}</sheetData><mergeCells>{merges}</mergeCells></worksheet>")
}

/// Each sheet has its attributes and its rows. `settings` are elements of the workbook.
fn workbook(sheets: &[(&str, &str)], settings: &str, method: CompressionMethod) -> Vec<u8> {
    let link = |id: usize, kind: &str, target: &str| {
        format!("<Relationship Id='r{id}' Type='http://x/relationships/{kind}' Target='{target}'/>")
    };
    let (mut names, mut links, mut formats, mut styles) = (String::new(), String::new(), String::new(), String::new());
    let mut parts = Vec::new();
    for (id, (attributes, rows)) in sheets.iter().enumerate() {
        names += &format!("<sheet {attributes} r:id='r{id}'/>");
        links += &link(id, "worksheet", &format!("s{id}.xml"));
        parts.push((format!("xl/s{id}.xml"), sheet(rows)));
    }
    for (format, id) in FORMATS.iter().zip(164..) {
        formats += &format!("<numFmt numFmtId='{id}' formatCode='{format}'/>");
        styles += &format!("<xf numFmtId='{id}'/>");
    }
    let others = [
        ("_rels/.rels", format!("<Relationships>{}</Relationships>", link(0, "officeDocument", "xl/workbook.xml"))),
        ("xl/workbook.xml", format!("<workbook><sheets>{names}</sheets>{settings}</workbook>")),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>")),
        (
            "xl/styles.xml",
            format!("<styleSheet><numFmts>{formats}</numFmts><cellXfs><xf/>{styles}</cellXfs></styleSheet>"),
        ),
        ("xl/sharedStrings.xml", format!("<sst><si><t>{}</t></si></sst>", "long".repeat(8_000))),
    ];
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, xml) in parts.into_iter().chain(others.map(|(path, xml)| (path.to_owned(), xml))) {
        archive.start_file(path, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn book(rows: &str, settings: &str) -> Vec<u8> {
    workbook(&[("name='S'", rows)], settings, CompressionMethod::Deflated)
}

fn people() -> Schema {
    table(&[("id", Type::Int64), ("name", Type::Varchar)])
}

fn rows(rows: &str, options: ReadOptions) -> Result<Vec<String>> {
    read(book(rows, ""), &people(), options)
}

fn value(cell: &str, ty: Type, options: ReadOptions) -> Result<String> {
    read(book(&format!("x\n{cell}"), ""), &table(&[("x", ty)]), options).map(|rows| rows.concat())
}

fn count_keys(rows: &str, on: &str) -> Result<u64> {
    let file = file(book(rows, ""));
    keys_of(Input::files([file.path()], plain()), &people(), on, Zone::UTC, &Notes::default()).map(|keys| keys.read)
}

#[test]
fn cells_keep_the_value_that_the_sheet_shows() {
    for (cell, ty, expected) in [
        ("45322@1", Type::Date, "2024-01-31"),
        ("45322.99999999999@1", TIMESTAMP, "2024-02-01 00:00:00"),
        ("45322.5000057870@1", INSTANT, "2024-01-31 11:00:00.5+00"),
        ("59@1", Type::Date, "1900-02-28"),
        ("61@1", Type::Date, "1900-03-01"),
        ("0.75@1", Type::Time(TimeUnit::Microsecond), "18:00:00"),
        ("1.5@4", Type::Interval, "36:00:00"),
        ("123@2", Type::Varchar, "00123"),
        ("123@2", Type::Int32, "123"),
        ("1.1@5", Type::Varchar, "1.10"),
        ("'007", Type::Varchar, "007"),
        ("'9007199254740993", Type::Int64, "9007199254740993"),
        ("1.23456789012345E+14", Type::Varchar, "123456789012345"),
        ("0.30000000000000004", MONEY, "0.300"),
        ("0.30000000000000004", Type::Float64, "0.30000000000000004"),
        ("1E+20", Type::Float64, "1e+20"),
        ("=1+1>2", Type::Int8, "2"),
        ("TRUE", Type::Varchar, "TRUE"),
        ("TRUE", Type::Boolean, "true"),
    ] {
        assert_eq!(value(cell, ty, plain()).unwrap(), expected, "{cell}");
    }
    let dates = table(&[("x", Type::Date)]);
    assert_eq!(read(book("x\n43860@1", "<workbookPr date1904='1'/>"), &dates, plain()).unwrap(), ["2024-01-31"]);
}

#[test]
fn options_for_text_do_not_change_numbers_and_dates() {
    assert_eq!(value("1.234\n'1.234", MONEY, plain().decimal_separator(',')).unwrap(), "1.2341234.000");
    assert_eq!(value("45293@1", Type::Date, plain().date_format("%Y-%d-%m")).unwrap(), "2024-01-02");
    assert_eq!(value("86400", Type::Date, plain().epoch(EpochUnit::Seconds)).unwrap(), "1970-01-02");
}

#[test]
fn cells_whose_value_is_in_doubt_are_refused() {
    for (cell, ty, why) in [
        ("4111111111111110", Type::Int64, "15 digits"),
        ("4111111111111110", Type::Varchar, "15 digits"),
        ("1234@3", Type::Varchar, "shows in another way"),
        ("45322", Type::Date, "is a number"),
        ("45322@1", Type::Int64, "2024-01-31"),
        ("45322.5@1", Type::Date, "12:00"),
        ("60@1", Type::Date, "####"),
        ("-1@1", Type::Date, "####"),
        ("#N/A", Type::Varchar, "`ReadOptions::null(\"#N/A\")`"),
        ("=B2>", Type::Varchar, "not been calculated"),
    ] {
        refused(value(cell, ty, plain()), &["sheet \"S\", line 2", why]);
    }
    assert_eq!(value("#N/A", Type::Int8, plain().null("#N/A")).unwrap(), "NULL");
    refused(read(book("id\n=1+1>0", "<calcPr fullCalcOnLoad='1'/>"), &people(), plain()), &["not been calculated"]);
    assert_eq!(rows("id\n=1-1>0", plain()).unwrap(), ["0|NULL"]);
    refused(count_keys("name\n45352@1", "name"), &["the date 2024-03-01"]);
    assert_eq!(count_keys("name\n45352@6", "name").unwrap(), 1);
    assert_eq!(count_keys("id|note\n1|#REF!\n2|=A1>", "id").unwrap(), 2);
}

#[test]
fn titles_totals_and_empty_rows_are_judged_as_in_text() {
    let sheet = "\n|Monthly report\n\n|name|id\n|a|1\n\n\n||2\n|||\nmerge B2:C2";
    assert_eq!(rows(sheet, plain()).unwrap(), ["1|a", "2|NULL"]);
    assert_eq!(rows(sheet, plain().keep_blank_rows(true).skip_rows(3)).unwrap().len(), 4);
    assert_eq!(count_keys("|7\n|8", "id").unwrap(), 2);
    assert_eq!(count_keys("|7|x\n|8|y", "2=id").unwrap(), 2);
    refused(rows("name|id\na|10\nb|20\nc|40\nTotal|70", plain()), &["line 5", "totals"]);
    refused(count_keys("id\n10\n20\n=COUNT($A$2:A3)>2", "id"), &["line 4", "totals"]);
    refused(count_keys("qty|id\n1|10\n2|20\n=&SUM(A2:A3)>3|=&>30", "id"), &["line 4", "totals"]);
    assert_eq!(count_keys("qty|id\n1|=&A2*10>10\n2|=&>20", "id").unwrap(), 2);
    assert_eq!(count_keys("id|a|b\n=SUM(B2:C2)>3|1|2", "id").unwrap(), 1);
    let long: String = (0..300).map(|id| format!("\n{id}|n")).collect();
    assert_eq!(rows(&format!("id|name{long}"), plain()).unwrap().len(), 300);
    refused(rows(&format!("id|name{long}\n1|n|stray"), plain()), &["line 302", "no column"]);
    refused(rows(&format!("|id|name{}\nstray|1|n", long.replace('\n', "\n|")), plain()), &["'stray'", "no column"]);
}

#[test]
fn merged_cells_and_hidden_rows_are_not_guessed_at() {
    refused(rows("id|name\n1|a\n2\nmerge B2:B3", plain()), &["line 3", "\"name\"", "merged"]);
    assert_eq!(count_keys("id|name\n1|a\n2\nmerge B2:B3", "id").unwrap(), 2);
    let filtered = "id\n1\n~2\n3";
    refused(rows(filtered, plain()), &["line 3", "hidden"]);
    assert_eq!(rows(filtered, plain().hidden_rows(true)).unwrap(), ["1|NULL", "2|NULL", "3|NULL"]);
    assert_eq!(rows(filtered, plain().hidden_rows(false)).unwrap(), ["1|NULL", "3|NULL"]);
}

#[test]
fn the_sheet_is_the_only_visible_one_with_values_or_the_one_named() {
    let (hidden, empty) = (("name='Old' state='hidden'", "id\n9"), ("name='Empty'", "|"));
    let (first, second) = (("name='R&amp;D'", "id\n1"), ("name='Sales'", "id\n2"));
    let read = |sheets: &[_], options| read(workbook(sheets, "", CompressionMethod::Deflated), &people(), options);
    assert_eq!(read(&[hidden, empty, first], plain()).unwrap(), ["1|NULL"]);
    refused(read(&[first, second], plain()), &["\"R&D\", \"Sales\"", "`ReadOptions::sheet(\"R&D\")`"]);
    refused(read(&[empty, hidden], plain()), &["only hidden"]);
    assert_eq!(read(&[first, second], plain().sheet("sales")).unwrap(), ["2|NULL"]);
    refused(read(&[first], plain().sheet("Sales")), &["no sheet \"Sales\""]);
    assert!(read(&[empty], plain()).unwrap().is_empty());
}

#[test]
fn a_new_table_gets_the_types_of_the_cells() {
    let file = file(book("n|f|zip|day|at\n1|1.234|123@2|45322@1|45322.5@1", ""));
    let schema = block_on(Input::files([file.path()], plain().decimal_separator(',')).infer_schema()).unwrap();
    let types: Vec<String> = schema.fields.iter().map(|field| field.ty.to_string()).collect();
    assert_eq!(types, ["BIGINT", "DOUBLE", "VARCHAR", "DATE", "TIMESTAMP"]);
}

#[test]
fn a_damaged_or_explosive_workbook_is_refused() {
    let mut stored = workbook(&[("name='S'", "id\n12345")], "", CompressionMethod::Stored);
    refused(read(&stored[..stored.len() / 2], &people(), plain()), &["not a whole .xlsx"]);
    let digit = stored.windows(5).position(|text| text == b"12345").unwrap();
    stored[digit] = b'9';
    refused(read(&stored, &people(), plain()), &["not a whole .xlsx"]);

    let size = stored.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap() + 24;
    stored[size..size + 4].copy_from_slice(&(1_u32 << 30).to_le_bytes());
    refused(read(&stored, &people(), plain()), &["max_expansion"]);
    refused(rows(&format!("name{}", "\nshared".repeat(2_000)), plain()), &["max_expansion"]);
}
