//! Columns in `key=value` folders.

use super::*;

fn sales() -> Schema {
    table(&[("id", Type::Int32), ("day", Type::Date), ("shop", Type::Varchar)])
}

fn rows(contents: &[(&str, &str)], options: ReadOptions) -> Result<Vec<String>> {
    read_files(contents, &append_to(&sales()), options)
}

#[test]
fn folders_give_the_columns_that_files_lack() {
    let parts = [
        ("day=2026-03-01/shop=a%2Fb+c%3D/p.csv", "id\n1\n"),
        ("Day=__HIVE_DEFAULT_PARTITION__/shop=NULL/p.jsonl", "{\"id\": 2}"),
        ("day=2026-03-02/shop=/p.csv", "id\n3\n"),
    ];
    let request = RowRequest { replaces_rows: true, key_columns: vec![FieldId(2)], ..append_to(&sales()) };
    assert_eq!(read_files(&parts, &request, plain()).unwrap(), ["1|2026-03-01|a/b+c=", "2|NULL|NULL", "3|2026-03-02|"]);
    assert_eq!(rows(&[("day=2026-03-01/p.csv", "1,a\n")], plain().header(false)).unwrap(), ["1|2026-03-01|a"]);
    assert_eq!(
        rows(&[("day=2026-03-01/p.csv", "id\n1\n")], plain().hive_partitioning(false)).unwrap(),
        ["1|NULL|NULL"]
    );
    refused(rows(&[("day=soon/p.csv", "id\n1\n")], plain()), &["'day=soon'", "DATE", "hive_partitioning(false)"]);
}

#[test]
fn a_files_own_column_must_agree_with_its_folder() {
    assert_eq!(rows(&[("shop=a/p.csv", "id,shop\n1,a\n")], plain()).unwrap(), ["1|NULL|a"]);
    refused(rows(&[("shop=a/p.csv", "id,shop\n1,a\n2,b\n")], plain()), &["line 3", "'b'", "'shop=a'"]);
    refused(rows(&[("shop=a/shop=b/p.csv", "id\n1\n")], plain()), &["'shop=a'", "'shop=b'"]);
    let lines = "{\"id\": 1}\n{\"id\": 2, \"shop\": \"a\"}\n{\"id\": 3}";
    assert_eq!(rows(&[("shop=a/p.jsonl", lines)], plain()).unwrap(), ["1|NULL|a", "2|NULL|a", "3|NULL|a"]);
}

#[test]
fn a_folder_that_is_no_column_is_refused_unless_it_lies_above_the_data() {
    refused(rows(&[("op=D/p.csv", "id\n1\n")], plain()), &["\"op\"", "ignore_extra_columns"]);
    refused(rows(&[("op=D/x/p.csv", "id\n1\n"), ("op=I/x/p.csv", "id\n2\n")], plain()), &["\"op\""]);
    assert_eq!(rows(&[("op=D/p.csv", "id\n1\n")], plain().ignore_extra_columns(true)).unwrap(), ["1|NULL|NULL"]);
    assert_eq!(rows(&[("env=prod/id=9/shop=a/exports/p.csv", "id\n1\n")], plain()).unwrap(), ["1|NULL|a"]);
}

#[test]
fn a_new_table_gets_the_partition_folders_as_its_last_columns() {
    let parts = [("env=prod/out/day=2026-03-01/n=1/p.csv", "id\n1\n"), ("env=prod/out/day=NULL/n=20/p.csv", "id\n2\n")];
    let (_folder, mut input) = files(&parts, plain());
    let table = block_on(input.infer_schema()).unwrap();
    let columns: Vec<String> = table.fields.iter().map(|field| format!("{} {}", field.name, field.ty)).collect();
    assert_eq!(columns, ["id BIGINT", "day DATE", "n BIGINT"]);
    assert_eq!(rows_of(input, &table).unwrap(), ["1|2026-03-01|1", "2|NULL|20"]);
}

#[test]
fn a_folder_can_give_part_of_a_key() {
    let (_folder, input) = files(&[("run=7/shop=a/k.csv", "id\n1\n"), ("run=7/shop=b/k.csv", "id\n1\n")], plain());
    assert_eq!(keys_of(input, &sales(), "shop,id", Zone::UTC, &Notes::default()).unwrap().set.len(), 2);
}

#[test]
fn a_folder_that_is_left_out_is_named_once() {
    let request = append_to(&sales());
    let parts = [("op=D/x/a.csv", "id\n1\n"), ("op=D/x/b.csv", "id\n2\n")];
    assert_eq!(read_files(&parts, &request, plain()).unwrap(), ["1|NULL|NULL", "2|NULL|NULL"]);
    let notes = request.notes.take();
    assert!(matches!(&notes[..], [note] if note.contains("'op=D'") && note.contains("left out")), "{notes:?}");
}
