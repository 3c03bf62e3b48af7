//! Arrow IPC files, and Parquet files with a careless footer.

use ::parquet::arrow::ArrowWriter;
use ::parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use arrow::array::{ArrayRef, DictionaryArray, Int64Array};
use arrow::datatypes::Int8Type;
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};

use super::*;

fn people() -> Schema {
    table(&[("id", Type::Int64), ("name", Type::Varchar)])
}

fn batch() -> RecordBatch {
    let names: DictionaryArray<Int8Type> = ["a", "b"].into_iter().collect();
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef), ("name", Arc::new(names))])
        .unwrap()
}

fn feather(batches: &[RecordBatch], codec: Option<CompressionType>) -> Vec<u8> {
    let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
    let mut writer = FileWriter::try_new_with_options(Vec::new(), batches[0].schema_ref(), options).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

fn parquet() -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch().schema(), None).unwrap();
    writer.write(&batch()).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn an_arrow_file_is_read_whole_or_refused() {
    for codec in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
        let bytes = feather(&[batch(), batch().slice(1, 1)], codec);
        assert_eq!(read(&bytes, &people(), plain()).unwrap(), ["1|a", "2|b", "2|b"]);
        for end in [8, bytes.len() / 2, bytes.len() - 1] {
            refused(read(&bytes[..end], &people(), plain()), &["not one whole Arrow file"]);
        }
    }
}

#[test]
fn an_arrow_batch_that_expands_past_the_limit_is_refused() {
    let zeros = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![0; 5 << 20])) as ArrayRef)]).unwrap();
    refused(read(feather(&[zeros], Some(CompressionType::ZSTD)), &people(), plain()), &["max_expansion"]);
}

#[test]
fn a_format_that_is_read_from_its_end_may_be_compressed_too() {
    for bytes in [parquet(), feather(&[batch()], None)] {
        assert_eq!(read(gzip(bytes), &people(), plain()).unwrap(), ["1|a", "2|b"]);
    }
}

#[test]
fn a_dictionary_offset_of_zero_means_that_the_chunk_starts_at_its_first_page() {
    let mut bytes = parquet();
    let mut footer =
        ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.clone())).unwrap().into_builder();
    let group = footer.take_row_groups().remove(0);
    let chunks = group.columns().iter().map(|chunk| {
        let moved = chunk.clone().into_builder().set_data_page_offset(chunk.dictionary_page_offset().unwrap());
        moved.set_dictionary_page_offset(Some(0)).build().unwrap()
    });
    let group = group.clone().into_builder().set_column_metadata(chunks.collect()).build().unwrap();
    ParquetMetaDataWriter::new(&mut bytes, &footer.add_row_group(group).build()).finish().unwrap();
    assert_eq!(read(bytes, &people(), plain()).unwrap(), ["1|a", "2|b"]);
}

#[test]
fn a_writers_own_field_in_the_place_of_a_bloom_filters_is_skipped() {
    let mut bytes = parquet();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.clone()));
    let mut footer = footer.unwrap().into_builder();
    let group = footer.take_row_groups().remove(0);
    let marked = group
        .columns()
        .iter()
        .map(|chunk| chunk.clone().into_builder().set_bloom_filter_length(Some(0x7ff_ffff)).build().unwrap());
    let group = group.clone().into_builder().set_column_metadata(marked.collect()).build().unwrap();
    let start = bytes.len();
    ParquetMetaDataWriter::new(&mut bytes, &footer.add_row_group(group).build()).finish().unwrap();
    // In Thrift: each length becomes a list, of one struct with one number.
    let mut changed = 0;
    while let Some(at) = bytes[start..].windows(4).position(|length| length == b"\xfe\xff\xff\x7f") {
        bytes[start + at - 1] += 4;
        bytes[start + at..][..4].copy_from_slice(b"\x1c\x15\x02\x00");
        changed += 1;
    }
    assert_eq!(changed, 2);
    assert!(ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.clone())).is_err());
    assert_eq!(read(bytes, &people(), plain()).unwrap(), ["1|a", "2|b"]);
}

#[test]
fn a_file_count_of_zero_gives_way_to_the_row_groups_and_no_other_does() {
    let mut bytes = parquet();
    // In Thrift: the count, 2, and then the start of a list of one row group.
    let count = bytes.windows(4).rposition(|field| field == b"\x16\x04\x19\x1c").unwrap() + 1;
    bytes[count] = 0;
    assert_eq!(read(&bytes, &people(), plain()).unwrap(), ["1|a", "2|b"]);
    bytes[count] = 6;
    refused(read(&bytes, &people(), plain()), &["counts other rows"]);
}
