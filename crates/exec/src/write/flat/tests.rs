//! Each chunk is read back by the `parquet` crate, and its statistics are compared with that crate's own.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Float32Array, Float64Array, Int64Array, RecordBatch, StringArray,
    UInt32Array, new_null_array,
};
use arrow::compute::{cast, concat, concat_batches, nullif};
use arrow::datatypes::TimeUnit;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Encoding;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::*;

fn batch(array: &ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("x", Arc::clone(array), true)]).unwrap()
}

fn properties() -> WriterProperties {
    WriterProperties::builder().set_statistics_truncate_length(None).build()
}

fn ours(array: &ArrayRef, batch_rows: usize, codec: Codec) -> Bytes {
    let slices = (0..array.len()).step_by(batch_rows).map(|at| array.slice(at, batch_rows.min(array.len() - at)));
    file_of(array.data_type(), slices, codec)
}

/// Each array has the type, or is a dictionary of it.
fn file_of(ty: &DataType, arrays: impl IntoIterator<Item = ArrayRef>, codec: Codec) -> Bytes {
    let schema = ArrowSchemaConverter::new().convert(&batch(&new_null_array(ty, 1)).schema()).unwrap();
    let mut chunk = writer(ty, schema.column(0), codec).unwrap();
    for array in arrays {
        match array.as_dictionary_opt() {
            Some(coded) => chunk.write_coded(coded).unwrap(),
            None => chunk.write(&array).unwrap(),
        }
    }
    let (pages, closed) = chunk.finish().unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.root_schema_ptr(), properties().into()).unwrap();
    let mut group = file.next_row_group().unwrap();
    group.append_column(&pages, closed).unwrap();
    group.close().unwrap();
    file.into_inner().unwrap().into()
}

fn theirs(array: &ArrayRef) -> Bytes {
    let mut file = ArrowWriter::try_new(Vec::new(), batch(array).schema(), Some(properties())).unwrap();
    file.write(&batch(array)).unwrap();
    file.into_inner().unwrap().into()
}

/// The rows from `skipped` on, which are found through the page index.
fn read(file: &Bytes, skipped: usize) -> (ArrayRef, Arc<ParquetMetaData>) {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap();
    let (schema, footer) = (Arc::clone(reader.schema()), Arc::clone(reader.metadata()));
    let rows = usize::try_from(footer.file_metadata().num_rows()).unwrap();
    let reader = reader.with_row_selection(RowSelection::from_consecutive_ranges(std::iter::once(skipped..rows), rows));
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    (Arc::clone(concat_batches(&schema, &batches).unwrap().column(0)), footer)
}

fn bounds(footer: &ParquetMetaData) -> (Option<Vec<u8>>, Option<Vec<u8>>, Option<u64>) {
    let statistics = footer.row_group(0).column(0).statistics().unwrap();
    let [least, greatest] = [statistics.min_bytes_opt(), statistics.max_bytes_opt()].map(|bound| bound.map(Vec::from));
    (least, greatest, statistics.null_count_opt())
}

fn data_encodings(array: &ArrayRef) -> Vec<Encoding> {
    let (_, footer) = read(&ours(array, 8192, Codec::Snappy), 0);
    footer.row_group(0).column(0).page_encoding_stats_mask().unwrap().encodings().collect()
}

fn random_column(random: &mut fastrand::Rng, ty: &DataType, rows: usize) -> ArrayRef {
    let (pool, late_variety) = ([1, 7, 300, 1 << 40][random.usize(..4)], random.bool());
    let draw = |row: usize| {
        let seed = if late_variety && row > rows / 2 { random.u64(..) } else { random.u64(..pool) };
        fastrand::Rng::with_seed(seed).i64(..)
    };
    let bits: Vec<i64> = (0..rows).map(draw).collect();
    let floats =
        || bits.iter().map(|bits| [0.0, -0.0, 1.5, -2.5, f64::INFINITY][usize::from(bits.to_le_bytes()[0]) % 5] * 3.0);
    let text = |bits: &i64| format!("{bits:x}é").repeat(usize::from(bits.to_le_bytes()[0] % 4));
    let array: ArrayRef = match ty {
        DataType::Float64 => Arc::new(Float64Array::from_iter_values(floats())),
        DataType::Float32 => cast(&Float64Array::from_iter_values(floats()), ty).unwrap(),
        DataType::Utf8 => Arc::new(StringArray::from_iter_values(bits.iter().map(text))),
        DataType::Binary => Arc::new(BinaryArray::from_iter_values(bits.iter().map(|bits| bits.to_le_bytes()))),
        DataType::Decimal128(..) => cast(&Int64Array::from_iter_values(bits.iter().map(|n| n % 99_999)), ty).unwrap(),
        _ => {
            let width = ty.primitive_width().unwrap();
            let bytes: Vec<u8> = bits.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).collect();
            let data = arrow::array::ArrayData::builder(ty.clone()).len(rows);
            arrow::array::make_array(data.add_buffer(arrow::buffer::Buffer::from_slice_ref(&bytes)).build().unwrap())
        }
    };
    let nulls = random.usize(..4);
    let is_null = |row: usize| [false, random.bool(), row < rows * 3 / 4, true][nulls];
    nullif(&array, &BooleanArray::from((0..rows).map(is_null).collect::<Vec<_>>())).unwrap()
}

#[test]
fn every_type_reads_back_with_the_bounds_that_parquet_would_record() {
    use DataType::*;
    let types = [
        [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64],
        [
            Float32,
            Float64,
            Date32,
            Timestamp(TimeUnit::Microsecond, None),
            Decimal128(9, 2),
            Decimal128(18, 0),
            Utf8,
            Binary,
        ],
    ];
    let codecs = [Codec::Snappy, Codec::Uncompressed, Codec::Zstd, Codec::Lz4, Codec::Gzip, Codec::Brotli];
    let mut random = fastrand::Rng::with_seed(1);
    for ty in types.as_flattened() {
        for (round, rows) in [1, 9, 65, 300, 300, 700, 5_000, 45_000].into_iter().enumerate() {
            let array = random_column(&mut random, ty, rows + 3).slice(3, rows);
            let file = ours(&array, [37, 8192, 50_000][random.usize(..3)], codecs[round % codecs.len()]);
            let (all, footer) = read(&file, 0);
            assert_eq!(&all, &array, "{ty}, {rows} rows");
            assert_eq!(&read(&file, rows / 2).0, &array.slice(rows / 2, rows - rows / 2), "{ty}, {rows} rows");
            assert_eq!(bounds(&footer), bounds(&read(&theirs(&array), 0).1), "{ty}, {rows} rows");
        }
    }
}

#[test]
fn codes_of_several_dictionaries_read_back_among_plain_values() {
    let mut random = fastrand::Rng::with_seed(2);
    for ty in [DataType::Int32, DataType::Int64, DataType::Decimal128(15, 2), DataType::Utf8] {
        for (entries, rows) in [(1, 5), (40, 700), (3_000, 9_000), (40_000, 20_000)] {
            let (mut given, mut spelt) = (Vec::new(), Vec::new());
            for _ in 0..3 {
                let mut dictionary = random_column(&mut random, &ty, entries as usize);
                while dictionary.null_count() > 0 {
                    dictionary = random_column(&mut random, &ty, entries as usize);
                }
                for is_coded in [true, true, random.bool()] {
                    let nulls = [0.0, 0.3][random.usize(..2)];
                    let codes: UInt32Array =
                        (0..rows / 2).map(|_| (random.f32() >= nulls).then(|| random.u32(..entries))).collect();
                    let values = take(&dictionary, &codes, None).unwrap();
                    let coded: ArrayRef = Arc::new(DictionaryArray::new(codes, Arc::clone(&dictionary)));
                    given.push(if is_coded { coded } else { Arc::clone(&values) });
                    spelt.push(values);
                }
            }
            let expected = concat(&spelt.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap();
            let (all, footer) = read(&file_of(&ty, given, Codec::Snappy), 0);
            assert_eq!(&all, &expected, "{ty}, {entries} entries");
            assert_eq!(bounds(&footer), bounds(&read(&theirs(&expected), 0).1), "{ty}, {entries} entries");
        }
    }
}

/// An erasure counts on this.
#[test]
fn an_entry_that_no_row_uses_is_not_written() {
    let entries = Arc::new(StringArray::from(vec!["a-erased", "kept", "z-erased"]));
    let codes: UInt32Array = (0..100).map(|row| (row > 0).then_some(1)).collect();
    let coded: ArrayRef = Arc::new(DictionaryArray::new(codes, entries));
    let file = file_of(&DataType::Utf8, [coded], Codec::Uncompressed);
    let has = |word: &[u8]| file.windows(word.len()).any(|bytes| bytes == word);
    assert!(has(b"kept") && !has(b"erased"));
}

#[test]
fn every_nan_keeps_its_bits() {
    let values = [0x7fc0_0000, 0xffc0_0001, 0x8000_0000, 0].map(f32::from_bits).repeat(10);
    let array: ArrayRef = Arc::new(Float32Array::from(values));
    assert_eq!(&read(&ours(&array, 7, Codec::Snappy), 0).0, &array);
}

#[test]
fn a_dictionary_is_kept_for_as_long_as_it_pays() {
    let column = |value: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..70_000).map(value))) as ArrayRef;
    assert_eq!(data_encodings(&column(|row| row % 10_000)), [Encoding::RLE_DICTIONARY]);
    assert_eq!(data_encodings(&column(|row| row)), [Encoding::PLAIN]);
    assert_eq!(data_encodings(&column(|row| row / 2)), [Encoding::PLAIN]);

    let texts = (0..3000).map(|row: usize| if row < 2000 { "same".to_owned() } else { format!("{row:>9000}") });
    let late: ArrayRef = Arc::new(StringArray::from_iter_values(texts));
    assert_eq!(data_encodings(&late), [Encoding::PLAIN, Encoding::RLE_DICTIONARY]);
    assert_eq!(&read(&ours(&late, 8192, Codec::Snappy), 0).0, &late);
}

#[test]
fn the_page_index_bounds_each_page() {
    for step in [1, 100] {
        let values = (0..50_000).map(|row| (row >= PAGE_ROWS).then(|| -i64::try_from(row / step).unwrap()));
        let (_, footer) = read(&ours(&(Arc::new(Int64Array::from_iter(values)) as ArrayRef), 8192, Codec::Snappy), 0);
        let index = &footer.column_index().unwrap()[0][0];
        let ColumnIndexMetaData::INT64(pages) = index else { panic!("{index:?}") };
        let bounds = |page| pages.min_value(page).zip(pages.max_value(page)).map(|(least, most)| (-least, -most));
        let step = i64::try_from(step).unwrap();
        assert_eq!(
            [0, 1, 2].map(bounds),
            [None, Some((40_959 / step, 20_480 / step)), Some((49_999 / step, 40_960 / step))]
        );
        assert_eq!(index.null_counts().unwrap(), &[20_480, 0, 0]);
    }
}

#[test]
fn long_page_bounds_are_cut_outwards_and_stay_text() {
    let cut = |text: &str| Strings::default().page_bounds([text.as_bytes(); 2]).map(|two| two.map(String::from_utf8));
    let text = format!("a{}", "é".repeat(40));
    assert_eq!(cut(&text), Some([Ok(format!("a{}", "é".repeat(31))), Ok("b".to_owned())]));
    assert_eq!(cut(&"é".repeat(40)), None);
}
