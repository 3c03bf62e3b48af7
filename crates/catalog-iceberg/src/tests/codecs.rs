//! Bounds and Avro, on good input and on damaged.

use serde_json::json;

use super::*;
use crate::avro::{AvroType, Container, ContainerWriter, Cursor, put_bytes, put_long};
use crate::manifest::{ManifestFile, bound, read_entries, read_list, rewrite};

fn text(text: &str) -> Value {
    Value::Bytes(text.as_bytes().into())
}

#[test]
fn a_cut_upper_bound_is_raised_or_left_out() {
    let upper =
        |value: &str| bound::upper(&text(value), &Type::Varchar, 2).map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(upper("aé").as_deref(), Some("aé"));
    assert_eq!(upper("aéz").as_deref(), Some("aê"));
    assert_eq!(upper("a\u{d7ff}z").as_deref(), Some("a\u{e000}"));
    assert_eq!(upper("a\u{10ffff}z").as_deref(), Some("b"));
    assert_eq!(upper("\u{10ffff}\u{10ffff}z"), None);
    assert_eq!(bound::upper(&Value::Bytes([1, 255, 0].into()), &Type::Blob, 2), Some(vec![2]));
    assert_eq!(bound::lower(&text("aéz"), &Type::Varchar, 2), Some("aé".into()));
}

#[test]
fn a_decimal_bound_takes_the_fewest_bytes() {
    let ty = Type::Decimal { precision: 38, scale: 2 };
    let cases: [(i128, &[u8]); 6] =
        [(0, &[0]), (127, &[127]), (128, &[0, 128]), (-1, &[255]), (-128, &[128]), (-129, &[255, 127])];
    for (number, bytes) in cases {
        assert_eq!(bound::lower(&Value::Integer(number), &ty, 16).unwrap(), bytes);
        assert_eq!(bound::decode(bytes, &ty), Some(Value::Integer(number)));
    }
    assert_eq!((bound::decode(&[], &ty), bound::decode(&[1; 17], &ty)), (None, None));
}

#[test]
fn a_zero_bound_encloses_both_zeros() {
    assert_eq!(bound::lower(&Value::Float(0.0), &Type::Float32, 16).unwrap(), (-0.0_f32).to_le_bytes());
    assert_eq!(bound::upper(&Value::Float(-0.0), &Type::Float64, 16).unwrap(), 0.0_f64.to_le_bytes());
}

#[test]
fn longs_are_zigzag_varints() {
    let mut out = Vec::new();
    let numbers = [0, -1, 1, -64, 64, i64::MAX, i64::MIN];
    numbers.iter().for_each(|number| put_long(&mut out, *number));
    assert_eq!(out[..6], [0, 1, 2, 0x7f, 0x80, 1]);
    let mut cursor = Cursor::new(&out);
    assert_eq!(numbers.map(|_| cursor.long().unwrap()), numbers);
    assert!(Cursor::new(&[0xff; 11]).long().is_err());
}

#[test]
fn schemas_and_arrays_that_would_never_end_are_refused() {
    let recursive = json!({ "type": "record", "name": "r", "fields": [{ "name": "a", "type": "r" }] });
    assert!(AvroType::parse(&recursive).is_err());
    let doubling = (0..40).fold(json!({ "type": "fixed", "name": "t0", "size": 0 }), |inner, level| {
        let fields = json!([{ "name": "a", "type": inner }, { "name": "b", "type": format!("t{level}") }]);
        json!({ "type": "record", "name": format!("t{}", level + 1), "fields": fields })
    });
    assert!(AvroType::parse(&doubling).is_err());
    let mut count = Vec::new();
    put_long(&mut count, i64::MAX);
    assert!(Cursor::new(&count).skip(&AvroType::Array(Arc::new(AvroType::Null))).is_err());
}

#[test]
fn records_span_blocks() {
    let mut writer = ContainerWriter::new(&json!("bytes"), []);
    for number in 0..=255 {
        let write = |out: &mut Vec<u8>| {
            put_bytes(out, &[number; 4000]);
            Ok(())
        };
        writer.record(write).unwrap();
    }
    let (bytes, mut read) = (writer.finish().unwrap(), Vec::new());
    Container::open(&bytes).unwrap().records(|cursor| cursor.bytes().map(|bytes| read.push(bytes[0]))).unwrap();
    assert_eq!(read, (0..=255).collect::<Vec<u8>>());
}

/// The same file uncompressed, so that damage reaches the records rather than the decompressor.
fn uncompressed(bytes: &[u8]) -> Vec<u8> {
    recompressed(bytes, "null", <[u8]>::to_vec)
}

fn snappy(block: &[u8]) -> Vec<u8> {
    [snap::raw::Encoder::new().compress_vec(block).unwrap(), crc32fast::hash(block).to_be_bytes().into()].concat()
}

fn zstandard(block: &[u8]) -> Vec<u8> {
    zstd::encode_all(block, 1).unwrap()
}

fn recompressed(bytes: &[u8], codec: &str, compress: fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let container = Container::open(bytes).unwrap();
    let (mut records, mut count) = (Vec::new(), 0);
    let copy = |cursor: &mut Cursor<'_>| {
        count += 1;
        cursor.raw(&container.avro_type).map(|record| records.extend_from_slice(record))
    };
    container.records(copy).unwrap();
    let mut file = b"Obj\x01\x04".to_vec();
    put_bytes(&mut file, b"avro.codec");
    put_bytes(&mut file, codec.as_bytes());
    put_bytes(&mut file, b"avro.schema");
    put_bytes(&mut file, container.header["avro.schema"]);
    file.extend([0; 17]);
    put_long(&mut file, count);
    put_bytes(&mut file, &compress(&records));
    file.extend([0; 16]);
    file
}

fn damaged(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..4) {
        // The records are at the end, behind a long header.
        let from = if random.bool() { bytes.len().saturating_sub(500) } else { 0 };
        let at = random.usize(from..bytes.len());
        match random.u8(..8) {
            0 => bytes.truncate(at.max(1)),
            1 => drop(bytes.splice(at..at, [0xfe; 9])),
            2 => bytes[at] = random.digit(10) as u8,
            3 => bytes[at] = random.u8(..4),
            _ => bytes[at] = random.u8(..),
        }
    }
    bytes
}

#[tokio::test]
async fn damaged_files_give_errors_and_never_panics() {
    let lake = Lake::new(3).await;
    lake.append(&[1, 2, 3]).await;
    lake.commit(&lake.masking("true", 2).await).await.unwrap();
    let (state, storage) = (lake.load("true").await, &lake.catalog.storage);
    let TableNotes { metadata, manifests, fetched } = notes(&state.payload).unwrap();
    let list = storage.read(metadata.ancestry().next().unwrap().manifest_list.as_ref().unwrap()).await.unwrap();
    let document = storage.read(&metadata.location).await.unwrap();

    let use_manifest = |manifest: &ManifestFile, bytes: &[u8]| {
        read_entries(bytes, manifest, metadata.spec(0)?, |entry| entry.metrics(FieldId(2)).map(drop))?;
        rewrite(metadata, 1, (manifest, bytes), &[(1, crate::manifest::EntryFate::MarkDeleted)].into(), |_| Ok(()))
            .map(drop)
    };
    let use_document = |bytes: &[u8]| {
        let table = Metadata::decode("x", bytes.to_vec().into())?;
        table.ancestry().try_for_each(|snapshot| table.successor(snapshot).and(table.layout()).map(drop))
    };
    type Use<'a> = &'a dyn Fn(&[u8]) -> Result<()>;
    let cases: [(Vec<u8>, Use<'_>); 7] = [
        (uncompressed(&fetched[&manifests[0].path]), &|bytes| use_manifest(&manifests[0], bytes)),
        (uncompressed(&fetched[&manifests[1].path]), &|bytes| use_manifest(&manifests[1], bytes)),
        (uncompressed(&list), &|bytes| read_list(bytes).map(drop)),
        (list.to_vec(), &|bytes| read_list(bytes).map(drop)),
        (recompressed(&list, "snappy", snappy), &|bytes| read_list(bytes).map(drop)),
        (recompressed(&list, "zstandard", zstandard), &|bytes| read_list(bytes).map(drop)),
        (document.to_vec(), &use_document),
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for (sound, consume) in cases {
        consume(&sound).unwrap();
        let errors: Vec<Error> = (0..600).filter_map(|_| consume(&damaged(&sound, &mut random)).err()).collect();
        assert!(errors.len() > 200);
        assert!(errors.iter().all(|error| matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported)));
    }
}

#[tokio::test]
async fn a_manifest_cut_off_between_blocks_is_noticed() {
    let lake = Lake::new(2).await;
    lake.append(&[1]).await;
    let path = lake.manifests().await[0]["file://".len()..].to_owned();
    let bytes = std::fs::read(&path).unwrap();
    let marker = &bytes[bytes.len() - 16..];
    let header_end = bytes.windows(16).position(|window| window == marker).unwrap() + 16;
    std::fs::write(&path, &bytes[..header_end]).unwrap();
    assert_refused(lake.try_load("n.t", "true").await, ErrorKind::Corrupt, "shorter than the manifest list says");
}
