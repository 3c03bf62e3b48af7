use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use lakecull_core::{Codec, DeleteContent, DeleteEncoding, DeleteId, ErrorKind, Positions, SnapshotId};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::json;

use super::fixture::metadata;
use crate::bitmap::insert_mask;
use crate::delete_file::{EncodedDelete, encode_delete};

pub(crate) fn fresh(encoding: &DeleteEncoding, new: Positions) -> EncodedDelete {
    encode_delete(encoding, "dir/ü.parquet", &DeleteContent { new, ..Default::default() }, None).unwrap()
}

/// The file as parquet's own reader sees it.
fn decoded(encoded: &EncodedDelete) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(encoded.bytes.clone()).unwrap();
    let schema = reader.schema().clone();
    concat_batches(&schema, &reader.build().unwrap().map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

fn longs(batch: &RecordBatch, column: usize) -> &[i64] {
    batch.column(column).as_primitive::<Int64Type>().values()
}

fn ids(encoded: &EncodedDelete) -> Vec<(String, i32)> {
    let footer = metadata(&encoded.bytes);
    let columns = footer.file_metadata().schema().get_fields().iter();
    columns.map(|column| (column.name().to_owned(), column.get_basic_info().id())).collect()
}

#[test]
fn positions_survive_every_codec_and_gap() {
    let rng = &mut Rng::with_seed(1);
    let codecs = [Codec::Uncompressed, Codec::Snappy, Codec::Gzip, Codec::Brotli, Codec::Lz4, Codec::Zstd];
    let counts = [0, 1, 2, 33, 129, 130, 700];
    let cases = (0..=52).map(|bits| (bits, counts[bits % counts.len()])).chain([(0, 70_000), (3, 40_000)]);
    for ((bits, count), codec) in cases.chain((1..=25).map(|bits| (bits, 200))).zip(codecs.into_iter().cycle()) {
        let gaps = (0..count).map(|_| rng.u64(1..=1 << bits));
        let positions: Positions = gaps.scan(0, |sum, gap| Some(std::mem::replace(sum, *sum + gap))).collect();
        let encoded = fresh(&DeleteEncoding::Positions(codec), positions.clone());
        let batch = decoded(&encoded);
        assert!(longs(&batch, 1).iter().map(|position| position.cast_unsigned()).eq(&positions), "{bits} bits");
        assert!(batch.column(0).as_string::<i32>().iter().all(|path| path == Some("dir/ü.parquet")));
        assert_eq!((encoded.count, &encoded.dates), (count, &None));
        assert_eq!(ids(&encoded), [("file_path".into(), 2_147_483_546), ("pos".into(), 2_147_483_545)]);
        let length = &encoded.bytes[encoded.bytes.len() - 8..][..4];
        assert_eq!(encoded.footer_size.unwrap().to_le_bytes(), length);
    }
}

#[test]
fn positions_survive_every_mix_of_containers() {
    let rng = &mut Rng::with_seed(4);
    for blocks in [1, 3, 4, 9] {
        let mut positions = Positions::new();
        for start in (0..blocks).map(|block| (1 << 32) - (2 << 16) + (block << 16)) {
            match (start >> 16) % 3 {
                0 => positions.extend((start..start + 5000).filter(|_| rng.u8(..) < 20)),
                1 => positions.extend((start + 55_000..start + 65_536).filter(|_| rng.bool())),
                _ => positions.extend((start + 3..start + 300).chain(start + 65_000..start + 65_536)),
            }
        }
        for _ in ["as built", "with runs"] {
            let batch = decoded(&fresh(&DeleteEncoding::DatedPositions, positions.clone()));
            assert!(longs(&batch, 1).iter().map(|position| position.cast_unsigned()).eq(&positions), "{blocks} blocks");
            positions.optimize();
        }
    }
}

#[test]
fn absorbed_positions_keep_their_dates_and_new_ones_get_the_snapshot() {
    let rng = &mut Rng::with_seed(2);
    for (dates, longest_run, rows) in [(2, 1, 70_000), (2, 1, 9), (3, 700, 20_000), (300, 1, 3000)] {
        let mut content = DeleteContent { absorbs: vec![DeleteId::Number(1)], ..Default::default() };
        let (mut expected, mut position) = (Vec::new(), 0u32);
        while position < rows {
            let (date, run) = (rng.i64(1..=dates), position..position + rng.u32(1..=longest_run));
            position = run.end + rng.u32(..2);
            expected.extend(run.clone().map(|position| (i64::from(position), date)));
            if date == dates {
                content.new.extend(run.map(u64::from));
            } else {
                content.carried.add(Some(SnapshotId::new(date)), run.map(u64::from).collect());
            }
        }
        let encoded =
            encode_delete(&DeleteEncoding::DatedPositions, "f", &content, Some(SnapshotId::new(dates))).unwrap();
        let batch = decoded(&encoded);
        assert!(longs(&batch, 1).iter().copied().zip(longs(&batch, 2).iter().copied()).eq(expected.iter().copied()));
        let used = || expected.iter().map(|(_, date)| SnapshotId::new(*date));
        assert_eq!(encoded.dates, Some(used().min().unwrap()..=used().max().unwrap()));
        assert_eq!(ids(&encoded)[2], ("_ducklake_internal_snapshot_id".into(), 2_147_483_539));
    }
}

#[test]
fn a_first_delete_has_two_columns_and_half_a_file_takes_under_four_bits_a_row() {
    let rng = &mut Rng::with_seed(3);
    let encoded = fresh(&DeleteEncoding::DatedPositions, (0..70_000).filter(|_| rng.bool()).collect());
    assert_eq!(ids(&encoded), [("file_path".into(), 2_147_483_646), ("pos".into(), 2_147_483_645)]);
    assert!(encoded.bytes.len() as u64 * 8 < encoded.count * 4, "{} bytes", encoded.bytes.len());
}

#[test]
fn what_cannot_be_encoded_is_refused() {
    let content = DeleteContent { absorbs: vec![DeleteId::Number(1)], new: [1].into(), ..Default::default() };
    let kind = |encoding| encode_delete(&encoding, "f", &content, None).unwrap_err().kind();
    assert_eq!(kind(DeleteEncoding::DatedPositions), ErrorKind::InvalidInput);
    assert_eq!(kind(DeleteEncoding::Refused("version 1".into())), ErrorKind::Unsupported);
}

pub(crate) fn blob(positions: Positions) -> Vec<u8> {
    let encoded = fresh(&DeleteEncoding::Vector, positions);
    let range = encoded.blob.unwrap();
    encoded.bytes[usize::try_from(range.start).unwrap()..usize::try_from(range.end).unwrap()].to_vec()
}

#[test]
fn a_vector_has_the_bytes_that_iceberg_java_writes() {
    let hex: String = blob([1].into()).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex, "00000022d1d339640100000000000000000000003a3000000100000000000000100000000100eebd85f4");

    let bytes = fresh(&DeleteEncoding::Vector, [1].into()).bytes;
    let (footer, trailer) = bytes[50..].split_at(bytes.len() - 62);
    assert_eq!((&bytes[..4], &bytes[46..50], &trailer[4..]), (&b"PFA1"[..], &b"PFA1"[..], &b"\0\0\0\0PFA1"[..]));
    assert_eq!(trailer[..4], u32::try_from(footer.len()).unwrap().to_le_bytes());
    let expected = json!([{
        "type": "deletion-vector-v1", "fields": [2_147_483_545], "snapshot-id": -1, "sequence-number": -1,
        "offset": 4, "length": 42, "properties": { "referenced-data-file": "dir/ü.parquet", "cardinality": "1" },
    }]);
    assert_eq!(serde_json::from_slice::<serde_json::Value>(footer).unwrap()["blobs"], expected);
}

#[test]
fn exactly_4096_rows_in_a_block_are_encoded_soundly() {
    let mask = BooleanBuffer::collect_bool(1 << 16, |row| row % 16 == 0);
    let mut ours = Positions::new();
    insert_mask(&mut ours, 0, &mask);
    let theirs = Positions::from_bitmaps([(0, roaring::RoaringBitmap::from_lsb0_bytes(0, mask.values()))]);
    for positions in [ours, theirs] {
        assert!(Positions::deserialize_from(&blob(positions.clone())[8..]).unwrap().iter().eq(&positions));
        let batch = decoded(&fresh(&DeleteEncoding::DatedPositions, positions));
        assert!(longs(&batch, 1).iter().copied().eq((0..1 << 16).step_by(16)));
    }
}
