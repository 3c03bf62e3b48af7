//! Folders, patterns and URLs.

use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use super::*;

const EXPORT: [(&str, &str); 10] = [
    ("out/day=2/part-0.csv", "name,id\nc,3\n"),
    ("out/day=1/part-1.csv", "id,name\n2,b\n"),
    ("out/day=1/part-0.jsonl", "{\"id\": 1, \"name\": \"a\"}"),
    ("out/day=1/.part-1.csv.crc", "crc"),
    ("out/day=1/~$lock.xlsx", "lock"),
    ("out/_SUCCESS", ""),
    ("out/_old.csv", "id\n9\n"),
    ("out/.cache/a.csv", "id\n9\n"),
    ("out-2/a.csv", "id\n9\n"),
    ("a[1].csv", "id\n7\n"),
];

/// The rows and warnings that a path gives, which are the same on disk and in a store.
fn found(contents: &[(&str, &str)], path: &str) -> Result<(Vec<String>, usize)> {
    let (folder, _) = files(contents, plain());
    let store = Arc::new(InMemory::new());
    for (path, content) in contents {
        let path = object_store::path::Path::parse(path).unwrap();
        block_on(store.put(&path, content.to_string().into())).unwrap();
    }
    let storage = Storage::default();
    storage.register("s3://", store);
    let remote = Input::files([format!("s3://bucket/{path}")], plain()).or_storage(&storage);
    let [local, remote] = [Input::files([folder.path().join(path)], plain()), remote].map(|input| {
        let request = append_to(&table(&[("id", Type::Int32), ("name", Type::Varchar), ("day", Type::Int32)]));
        rows_for(input, &request).map(|rows| (rows, request.notes.take().len()))
    });
    assert_eq!(local.as_ref().map_err(Error::kind), remote.as_ref().map_err(Error::kind), "{path}");
    local
}

#[test]
fn a_folder_or_pattern_gives_its_visible_files_in_order_of_name() {
    let (a, b, c) = ("1|a|1", "2|b|1", "3|c|2");
    for (path, rows, warnings) in [
        ("out", &[a, b, c][..], 1),
        ("out/", &[a, b, c], 1),
        ("out/*", &[a, b, c], 1),
        ("out/day=?", &[a, b, c], 0),
        ("out/**/*.csv", &[b, c], 1),
        ("out/day=[2-9]/part-*", &[c], 0),
        ("out/_o*", &["9|NULL|NULL"], 0),
        ("a[1].csv", &["7|NULL|NULL"], 0),
    ] {
        let (found_rows, found_warnings) = found(&EXPORT, path).unwrap();
        assert_eq!(found_rows, rows, "{path}");
        assert_eq!(found_warnings, warnings, "{path}");
    }
}

#[test]
fn each_hidden_name_that_is_no_marker_gets_one_warning() {
    let names = ["in/a.csv", "in/_b.txt", "in/_late/b.csv", "in/_late/c.csv", "in/_SUCCESS", "in/_committed_12"];
    let contents = names.map(|name| (name, "id\n1\n"));
    for (path, warnings) in [("in", 2), ("in/**/*.csv", 1), ("in/*.csv", 0)] {
        assert_eq!(found(&contents, path).unwrap(), (vec!["1|NULL|NULL".to_owned()], warnings), "{path}");
    }
}

#[test]
fn finding_no_file_is_an_error() {
    for path in ["out/*.parquet", "ou", "nowhere/*.csv", "out/*.csv", "out/["] {
        assert_eq!(found(&EXPORT, path).unwrap_err().kind(), ErrorKind::NotFound, "{path}");
    }
    refused(found(&[("out/_SUCCESS", "")], "out"), &["no file", "out"]);
}

#[test]
fn a_folder_that_may_hold_more_than_the_rows_is_refused() {
    let with = |other: &str, path| found(&[("in/a.csv", "id\n1\n"), (other, "id\n1\n")], path);
    refused(with("in/README.md", "in"), &["README.md", "different kinds"]);
    refused(with("in/b.csv.part", "in"), &["b.csv.part", "different kinds"]);
    refused(with("in/a.csv.gz", "in"), &["copies"]);
    refused(with("in/a.parquet", "in"), &["copies"]);
    refused(with("in/_delta_log/0.json", "in"), &["Delta"]);
    refused(with("in/_spark_metadata/0", "in"), &["Spark stream"]);
    refused(with("in/_temporary/0/b.csv", "in"), &["not have finished"]);
    assert_eq!(with("in/_temporary/0/b.csv", "in/*.csv").unwrap().0.len(), 1);
    assert_eq!(found(&[("in/x.000", "id\n1\n"), ("in/x.001", "id\n2\n")], "in").unwrap().0.len(), 2);
}

#[test]
fn a_file_is_not_read_both_by_name_and_through_its_folder() {
    let (folder, _) = files(&[("a.csv", "id\n1\n")], plain());
    let input = Input::files([folder.path().to_owned(), folder.path().join("a.csv")], plain());
    refused(rows_of(input, &table(&[("id", Type::Int32)])), &["the same file"]);
}

#[test]
fn the_rows_come_from_the_files_that_the_fingerprint_covered() {
    let (folder, mut by_name) = files(&[("a.csv", "id\n1\n")], plain());
    let mut input = Input::files([folder.path()], plain());
    assert_eq!(block_on(input.fingerprint()).unwrap(), block_on(by_name.fingerprint()).unwrap());
    std::fs::write(folder.path().join("b.csv"), "id\n2\n").unwrap();
    assert_eq!(rows_of(input, &table(&[("id", Type::Int32)])).unwrap(), ["1"]);
}

#[test]
fn a_part_without_the_header_gives_a_new_table_no_columns() {
    let (_folder, mut input) = files(&[("a.csv", "name,city\nAl,Rome\n"), ("b.csv", "Bo,Oslo\nCy,Bern\n")], plain());
    refused(block_on(input.infer_schema()), &["b.csv", "header"]);
}

#[test]
fn an_object_that_is_replaced_while_it_is_read_fails() {
    let (store, storage, path) = (Arc::new(InMemory::new()), Storage::default(), "big".into());
    storage.register("s3://", store.clone());
    let bytes: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(170_000);
    block_on(async {
        store.put(&path, bytes.clone().into()).await.unwrap();
        assert!(storage.download("s3://b/big").try_collect::<Vec<_>>().await.unwrap().concat() == bytes);
        let mut blocks = storage.download("s3://b/big");
        blocks.try_next().await.unwrap();
        store.put(&path, bytes.into()).await.unwrap();
        refused(blocks.try_collect::<Vec<_>>().await.map(drop), &["changed while it was read"]);
    });
}
