use serde_json::json;

use super::*;

#[tokio::test]
async fn a_table_without_snapshots_is_empty() {
    let state = Lake::new(2).await.load("true").await;
    assert_eq!((state.snapshot, state.files.len(), state.row_count), (None, 0, Some(0)));
}

#[tokio::test]
async fn a_manifest_that_its_summary_rules_out_is_not_fetched() {
    let lake = Lake::new(2).await;
    lake.append(&[1, 2]).await;
    lake.append(&[3, 4, 5]).await;
    std::fs::remove_file(&lake.manifests().await[0]["file://".len()..]).unwrap();
    let state = lake.load("p = 4").await;
    assert_eq!((state.files.len(), state.files_skipped, state.row_count), (1, 4, Some(50)));
    assert_eq!(state.files[0].facts.column(FieldId(1)), &ColumnFacts::constant(&Value::Integer(4)));
    assert_refused(lake.try_load("n.t", "p = 2").await, ErrorKind::NotFound, "-m0.avro");
}

#[tokio::test]
async fn the_row_count_is_withheld_once_there_are_deletes() {
    let lake = Lake::new(3).await;
    lake.append(&[1, 2]).await;
    lake.commit(&lake.masking("p = 1", 3).await).await.unwrap();
    let state = lake.load("true").await;
    assert_eq!(state.row_count, None);
    assert_eq!(state.files.iter().map(|file| count_without_reading(file)).collect::<Vec<_>>(), [Some(7), Some(10)]);
}

#[tokio::test]
async fn names_resolve_by_case_and_without_a_namespace_unless_ambiguous() {
    let lake = Lake::new(2).await;
    for name in ["t", "N.T"] {
        assert_eq!(lake.try_load(name, "true").await.unwrap().name, lake.name);
    }
    assert_refused(lake.try_load("m.t", "true").await, ErrorKind::NotFound, "did you mean n.t?");
    assert!(!lake.catalog.create_table(&lake.definition("n.t")).await.unwrap());
    assert!(lake.catalog.create_table(&lake.definition("a.b.t")).await.unwrap());
    assert_refused(lake.try_load("t", "true").await, ErrorKind::InvalidInput, "give its full name");
}

#[tokio::test]
async fn a_table_name_cannot_lead_out_of_the_warehouse() {
    let lake = Lake::new(2).await;
    let name = r#"n."../../it's""#;
    assert!(lake.catalog.create_table(&lake.definition(name)).await.unwrap());
    let folder = lake.try_load(name, "true").await.unwrap().layout.folder.clone();
    assert_eq!(folder, format!("file://{}/n/_x2E_x2E_x2F_x2E_x2E_x2Fit_x27s/data/", lake.folder.path().display()));
}

#[tokio::test]
async fn one_of_several_catalogs_must_be_chosen() {
    let mut lake = Lake::new(2).await;
    lake.sql("INSERT INTO iceberg_namespace_properties VALUES ('other', 'n', 'exists', 'true')").await;
    let mut options = Options::default();
    lake.catalog = IcebergCatalog::sql(lake.pool.clone(), Storage::default(), options.clone());
    assert_refused(lake.catalog.tables().await, ErrorKind::InvalidInput, "(default, other)");
    options.set("catalog", "default").unwrap();
    lake.catalog = IcebergCatalog::sql(lake.pool.clone(), Storage::default(), options);
    assert_eq!(lake.catalog.tables().await.unwrap(), [lake.name.clone()]);
}

#[tokio::test]
async fn views_are_not_tables_and_an_old_catalog_has_no_type_column() {
    let mut lake = Lake::new(2).await;
    lake.sql("INSERT INTO iceberg_tables VALUES ('default', 'n', 'v', 'nowhere', NULL, 'VIEW')").await;
    assert_eq!(lake.catalog.tables().await.unwrap(), [lake.name.clone()]);
    lake.sql("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type").await;
    lake.catalog = IcebergCatalog::sql(lake.pool.clone(), Storage::default(), Options::default());
    lake.append(&[1]).await;
    assert_eq!(lake.load("true").await.files.len(), 1);
}

#[tokio::test]
async fn what_cannot_be_handled_is_refused_by_name() {
    let lake = Lake::new(2).await;
    lake.edit(|table| table["properties"]["encryption.key-id"] = json!("k")).await;
    assert_refused(lake.try_load("n.t", "true").await, ErrorKind::Unsupported, "encryption.key-id");
    lake.edit(|table| *table = json!({ "format-version": 4 })).await;
    assert_refused(lake.try_load("n.t", "true").await, ErrorKind::Unsupported, "format version 4");
}

#[tokio::test]
async fn a_hadoop_table_is_refused() {
    let lake = Lake::new(2).await;
    let path = lake.folder.path().join("v7.metadata.json");
    std::fs::write(&path, lake.document().await.to_string()).unwrap();
    lake.sql(&format!("UPDATE iceberg_tables SET metadata_location = '{}'", path.display())).await;
    assert_refused(lake.try_load("n.t", "true").await, ErrorKind::Unsupported, "Hadoop table");
}

#[tokio::test]
async fn unknown_types_and_transforms_stand_in_the_way_only_where_they_are_needed() {
    let lake = Lake::new(3).await;
    lake.append(&[1, 2]).await;
    lake.edit(|table| {
        let shape = json!({ "id": 3, "name": "g", "type": "geometry(srid:4326)", "required": false });
        table["schemas"][0]["fields"].as_array_mut().unwrap().push(shape);
        table["partition-specs"][0]["fields"][0]["transform"] = json!("zorder");
    })
    .await;
    assert_eq!(lake.load("p = 1").await.files.len(), 2);
    assert_refused(lake.commit(&lake.masking("true", 1).await).await, ErrorKind::Unsupported, "partition field \"p\"");
    lake.commit(&lake.dropping("true").await).await.unwrap();
    assert_eq!(lake.load("true").await.row_count, Some(0));
}

#[tokio::test]
async fn a_file_listed_twice_and_a_second_vector_are_corruption() {
    let lake = Lake::new(3).await;
    let append = lake.appending(&[1]).await;
    lake.commit(&append).await.unwrap();
    let (expects, mut mask) = lake.masking("true", 1).await;
    mask.files.extend(lake.masking("true", 2).await.1.files);
    lake.commit(&(expects, mask)).await.unwrap();
    assert_refused(lake.try_load("n.t", "true").await, ErrorKind::Corrupt, "2 deletion vectors");

    let lake = Lake::new(2).await;
    let append = lake.appending(&[1]).await;
    lake.commit(&append).await.unwrap();
    lake.commit(&append).await.unwrap();
    assert_refused(lake.try_load("n.t", "true").await, ErrorKind::Corrupt, "twice");
}

#[tokio::test]
async fn defaults_are_read_in_their_json_forms() {
    let lake = Lake::new(3).await;
    let cases = [
        ("boolean", json!(true), Value::Integer(1)),
        ("double", json!(1e-7), Value::Float(1e-7)),
        ("decimal(9, 2)", json!("14.20"), Value::Integer(1420)),
        ("date", json!("1970-01-03"), Value::Integer(2)),
        ("timestamptz", json!("1970-01-01T00:00:01.000002+00:00"), Value::Integer(1_000_002)),
        ("binary", json!("00FF"), Value::Bytes([0, 255].into())),
        ("string", json!("NULL"), Value::Bytes(b"NULL".as_slice().into())),
    ];
    for (ty, written, expected) in cases {
        let field = json!({ "id": 2, "name": "x", "type": ty, "required": false, "initial-default": written });
        lake.edit(|table| table["schemas"][0]["fields"][1] = field).await;
        assert_eq!(lake.load("true").await.schema.fields[1].initial_value().unwrap(), &expected, "{ty}");
    }
}

#[test]
fn a_url_with_a_secret_is_refused_without_repeating_it() {
    for url in ["https://me:hunter2@127.0.0.1", "http://127.0.0.1?token=hunter2", "ftp://hunter2", "hunter2"] {
        let error = IcebergCatalog::rest(url, Storage::default(), Options::default()).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && !format!("{error:?}").contains("hunter2"), "{error}");
    }
    let mut options = Options::default();
    assert!(!options.set("token:hunter2", "").unwrap_err().to_string().contains("hunter2"));
    options.set("token", "hunter2").unwrap();
    options.set("credential", "me:hunter2").unwrap();
    let catalog = IcebergCatalog::rest("http://127.0.0.1", Storage::default(), options).unwrap();
    assert!(!format!("{catalog:?}").contains("hunter2"));
}

#[tokio::test]
async fn only_the_same_table_is_dropped_and_only_while_it_is_empty() {
    let lake = Lake::new(2).await;
    let first = lake.load("false").await;
    assert!(lake.catalog.drop_empty_table(&first).await.unwrap());
    assert!(lake.catalog.tables().await.unwrap().is_empty() && lake.files().is_empty());

    assert!(lake.catalog.create_table(&lake.definition("n.t")).await.unwrap());
    assert!(!lake.catalog.drop_empty_table(&first).await.unwrap());
    let second = lake.load("false").await;
    lake.append(&[1]).await;
    assert!(!lake.catalog.drop_empty_table(&second).await.unwrap());
    assert_eq!(lake.load("true").await.files.len(), 1);
}

#[tokio::test]
async fn nothing_is_committed_to_a_folder_that_depends_on_the_working_folder() {
    let lake = Lake::new(2).await;
    let home = NewTable { data_path: Some("~/lake".to_owned()), ..lake.definition("n.other") };
    assert_refused(lake.catalog.create_table(&home).await, ErrorKind::InvalidInput, "starts with ~");
    for folder in ["rows", "file:rows", "~/rows"] {
        lake.edit(|table| table["properties"]["write.data.path"] = json!(folder)).await;
        assert_refused(lake.commit(&lake.appending(&[1]).await).await, ErrorKind::InvalidInput, "relative folder");
    }
}
