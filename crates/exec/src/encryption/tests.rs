use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat;
use arrow::datatypes::Int32Type;
use bytes::Bytes;
use lakecull_core::{ErrorKind, FileKey, Result, StoredFile, Type, Zone};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::column::page::PageReader;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::WriterProperties;

use super::pages::arranged;
use super::*;
use crate::parquet_file::columns::{Batches, Column};
use crate::parquet_file::{FileBytes, ParquetFile};

const SECRET: &str = "ada@example.org";

/// The ids outgrow their dictionary, the names do not, and every column has many pages.
fn plain_file(rows: i32) -> (RecordBatch, Bytes) {
    let ids = Int64Array::from_iter((0..rows).map(|row| (row % 7 != 0).then_some(i64::from(row))));
    let names = StringArray::from_iter_values((0..rows).map(|row| format!("{SECRET}{}", row % 3)));
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>((0..rows).map(|row| Some([Some(row), None])));
    let columns: [(_, ArrayRef); 3] = [("id", Arc::new(ids)), ("name", Arc::new(names)), ("list", Arc::new(lists))];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_page_size_limit(1000)
        .set_write_batch_size(50)
        .set_data_page_row_count_limit(50);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    (batch, writer.into_inner().unwrap().into())
}

fn sealed(plain: &Bytes) -> (StoredFile, Bytes) {
    let mut file = StoredFile::plain("f".into(), 0);
    let bytes = seal_file(plain, &mut file).unwrap();
    (file, bytes)
}

/// The ids and the names.
fn read(key: Option<&FileKey>, bytes: Bytes) -> Result<Vec<ArrayRef>> {
    let file = Arc::new(ParquetFile::from_bytes("f", key, bytes)?);
    let (source, wanted) = (FileBytes::direct(&file), BooleanBuffer::new_set(file.groups[0].rows));
    source.pages(0, 2)?;
    let columns = vec![Arc::new(Column::at(&file, 0, Type::Int64)?), Arc::new(Column::at(&file, 1, Type::Varchar)?)];
    Ok(Batches::new(&source, 0, columns, &wanted, Zone::UTC)?.next_batch()?.unwrap().1)
}

#[test]
fn a_sealed_file_shows_nothing_and_reads_as_before() {
    let (rows, plain) = plain_file(1000);
    let (file, bytes) = sealed(&plain);
    let shows = |bytes: &[u8]| memchr::memmem::find(bytes, SECRET.as_bytes()).is_some();
    assert!(shows(&plain) && !shows(&bytes) && bytes.starts_with(MAGIC));
    assert_eq!(file.size, bytes.len() as u64);
    assert!(bytes.ends_with(&[&file.footer_size.unwrap().to_le_bytes()[..], MAGIC].concat()));
    assert_eq!(read(file.key.as_ref(), bytes).unwrap(), rows.columns()[..2]);
}

#[test]
fn each_chunk_has_one_data_page_and_a_dictionary_only_if_that_pays() {
    let (file, bytes) = sealed(&plain_file(1000).1);
    let source = FileBytes::direct(&Arc::new(ParquetFile::from_bytes("f", file.key.as_ref(), bytes).unwrap()));
    let dictionaries = |leaf| {
        let mut pages = source.pages(0, leaf).unwrap();
        std::iter::from_fn(|| pages.get_next_page().unwrap()).map(|page| page.is_dictionary_page()).collect::<Vec<_>>()
    };
    assert_eq!(dictionaries(0), [false]);
    assert_eq!(dictionaries(1), [true, false]);
    assert_eq!(dictionaries(2).iter().filter(|is_dictionary| !**is_dictionary).count(), 1);
}

#[test]
fn a_list_whose_pages_are_joined_keeps_its_values() {
    let (rows, plain) = plain_file(1000);
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&plain).unwrap();
    let chunk = metadata.row_group(0).column(2);
    let (start, length) = chunk.byte_range();
    let range = usize::try_from(start).unwrap()..usize::try_from(start + length).unwrap();
    let (pages, _) = arranged(chunk, &plain.slice(range)).unwrap();
    let pages: Bytes = pages.iter().flat_map(|page| [&page.header[..], &page.body[..]].concat()).collect();

    let mut group = metadata.row_group(0).clone();
    group.columns_mut()[2] = pages::entry_of(chunk, &pages).unwrap();
    let metadata = Arc::new(metadata.clone().into_builder().set_row_groups(vec![group]).build());
    let metadata = parquet::arrow::arrow_reader::ArrowReaderMetadata::try_new(metadata, Default::default()).unwrap();
    let lists = parquet::arrow::ProjectionMask::leaves(metadata.parquet_schema(), [2]);
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(pages, metadata).with_projection(lists);
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    let arrays: Vec<_> = batches.iter().map(|batch| batch.column(0).as_ref()).collect();
    assert_eq!(&concat(&arrays).unwrap(), rows.column(2));
}

#[test]
fn any_altered_byte_is_noticed() {
    let (file, bytes) = sealed(&plain_file(3).1);
    for place in MAGIC.len()..bytes.len() {
        let mut altered = bytes.to_vec();
        altered[place] ^= 1;
        assert!(read(file.key.as_ref(), altered.into()).is_err(), "byte {place}");
    }
}

#[test]
fn a_wrong_key_a_missing_key_and_a_plain_stand_in_are_refused() {
    let plain = plain_file(3).1;
    let (file, bytes) = sealed(&plain);
    for (key, bytes, kind, words) in [
        (Some(fresh_key().unwrap()), &bytes, ErrorKind::Corrupt, "key does not open"),
        (None, &bytes, ErrorKind::Unsupported, "no key"),
        (file.key, &plain, ErrorKind::Corrupt, "not encrypted"),
    ] {
        let error = read(key.as_ref(), bytes.clone()).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn keys_and_nonces_are_fresh_and_keys_are_not_shown() {
    let plain = plain_file(3).1;
    assert_ne!(sealed(&plain).0.key, sealed(&plain).0.key);
    let key = FileKey::new([171; 16]);
    let cipher = Cipher::new(&key).unwrap();
    let [first, second] = [(); 2].map(|()| cipher.seal(b"same").unwrap());
    assert_ne!(first[4..16], second[4..16]);
    assert_eq!(cipher.open([first, second].concat()).unwrap(), b"samesame");
    let shown = format!("{key:?} {cipher:?}").to_lowercase();
    assert!(!shown.contains("171") && !shown.contains("abab"), "{shown}");
}
