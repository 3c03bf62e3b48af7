use bytes::Bytes;
use lakecull_core::{ErrorKind, FileFormat, Schema, Type};

use super::fixture::*;
use crate::workers::{compute, decode, panic_becomes_error};

fn numbers() -> (Bytes, Schema) {
    (parquet(&batch([(1, "a", longs(0..100))]), groups_of(10)), schema([field(1, "a", Type::Int64)]))
}

#[tokio::test]
async fn a_footer_costs_one_request_and_a_wrong_size_one_more() {
    let (folder, (bytes, schema)) = (Folder::remote(), numbers());
    let mut file = folder.data_file(bytes).await;
    let right = file.stored.footer_size;
    for (size, expected) in [(right, 1), (None, 1), (Some(0), 1), (Some(u32::MAX), 1), (Some(5), 2)] {
        file.stored.footer_size = size;
        let (found, requests, _) = folder.cost(folder.scan(&file, &schema, "a < 10")).await;
        assert_eq!((found.unwrap().len(), requests), (10, expected), "{size:?}");
    }
}

#[tokio::test]
async fn a_file_cut_short_is_named_whatever_size_the_catalog_gives() {
    let (bytes, schema) = numbers();
    for folder in [Folder::local(), Folder::remote()] {
        for length in [0, 3, 11, bytes.len() / 2, bytes.len() - 1] {
            let mut file = entry(folder.put(bytes.slice(..length)).await, 100);
            for size in [length, bytes.len()] {
                file.stored.size = size as u64;
                assert_names(
                    &folder.scan(&file, &schema, "a = 5").await.unwrap_err(),
                    ErrorKind::Corrupt,
                    &file.stored,
                    "",
                );
            }
        }
    }
}

#[tokio::test]
async fn a_row_count_that_differs_from_the_catalog_is_damage() {
    let (folder, (bytes, schema)) = (Folder::local(), numbers());
    let file = entry(folder.put(bytes).await, 99);
    let error = folder.scan(&file, &schema, "a = 5").await.unwrap_err();
    assert_names(&error, ErrorKind::Corrupt, &file.stored, "100 rows, but the catalog records 99");
    assert_eq!(folder.reader(table(&schema, [])).physical_rows(&file).await.unwrap(), 100);
}

#[tokio::test]
async fn a_column_outside_the_file_is_damage() {
    let (folder, (bytes, schema)) = (Folder::local(), numbers());
    for size in [-1, i64::MAX] {
        let bytes = with_chunks(&bytes, |chunk| chunk.into_builder().set_total_compressed_size(size).build().unwrap());
        let file = folder.data_file(bytes).await;
        assert_names(
            &folder.scan(&file, &schema, "a = 5").await.unwrap_err(),
            ErrorKind::Corrupt,
            &file.stored,
            "outside",
        );
    }
}

#[tokio::test]
async fn missing_encrypted_and_foreign_files_each_have_their_error() {
    let (folder, (bytes, schema)) = (Folder::local(), numbers());
    let mut file = entry(folder.put([&bytes[..bytes.len() - 1], b"E"].concat()).await, 100);
    assert_names(
        &folder.scan(&file, &schema, "a = 5").await.unwrap_err(),
        ErrorKind::Unsupported,
        &file.stored,
        "encrypted",
    );
    std::fs::remove_file(&file.stored.location).unwrap();
    assert_names(&folder.scan(&file, &schema, "a = 5").await.unwrap_err(), ErrorKind::NotFound, &file.stored, "");
    file.format = FileFormat::Other("ORC".into());
    assert_names(&folder.scan(&file, &schema, "a = 5").await.unwrap_err(), ErrorKind::Unsupported, &file.stored, "ORC");
}

#[tokio::test]
async fn a_page_that_claims_gigabytes_is_refused_before_they_are_allocated() {
    let (folder, (bytes, schema)) = (Folder::local(), numbers());
    let mut bytes = bytes.to_vec();
    bytes[7..12].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x0f]);
    let file = folder.data_file(bytes.into()).await;
    let error = folder.scan(&file, &schema, "a = 5").await.unwrap_err();
    assert_names(&error, ErrorKind::Corrupt, &file.stored, "larger than its column");
}

#[tokio::test]
async fn a_panic_in_a_decoder_becomes_an_error_that_names_the_file() {
    let outcome = decode::<()>("dir/f.parquet", || panic!("expected: {}", panic_becomes_error())).await;
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(error.to_string().starts_with("dir/f.parquet is damaged: expected: true"), "{error}");
    assert!(!compute(|| Ok(panic_becomes_error())).await.unwrap());
}
