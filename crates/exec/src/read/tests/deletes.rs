use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, StringArray, StructArray};
use lakecull_core::{
    DataFile, DatedPositions, DeleteEncoding, DeleteSource, ErrorKind, ExistingDelete, Positions, Result, Schema,
    SnapshotId, Type,
};
use serde_json::json;

use super::codecs::{blob, fresh};
use super::fixture::*;

fn paths<'a>(paths: impl IntoIterator<Item = &'a str>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(paths))
}

fn dated<const N: usize>(groups: [(i64, &[u64]); N]) -> DatedPositions {
    DatedPositions::merge(
        groups.map(|(date, group)| DatedPositions::new(Some(SnapshotId::new(date)), group.iter().collect())),
    )
}

/// Loads a delete that began at snapshot 3, on a file of 100 rows.
pub(crate) async fn load(folder: &Folder, source: DeleteSource, count: Option<u64>) -> Result<DatedPositions> {
    let deletes = vec![ExistingDelete { since: Some(SnapshotId::new(3)), ..delete(source, count) }];
    let file = Arc::new(DataFile { deletes, ..entry(folder.put(Vec::new()).await, 100) });
    Ok(folder.reader(table(&Schema::default(), [])).deletes(&file).await?.remove(0).positions)
}

/// A Puffin file of cumulative vectors, as DuckLake writes one.
pub(crate) fn container(blobs: &[(i64, Positions)]) -> Vec<u8> {
    let mut bytes = b"PFA1".to_vec();
    let mut entry = |(date, positions): &(i64, Positions)| {
        let (offset, properties) = (
            bytes.len(),
            json!({ "ducklake-snapshot-id": date.to_string(), "cardinality": positions.len().to_string() }),
        );
        bytes.extend(blob(positions.clone()));
        let length = bytes.len() - offset;
        json!({ "type": "deletion-vector-v1", "offset": offset, "length": length, "properties": properties })
    };
    let footer = json!({ "blobs": blobs.iter().map(&mut entry).collect::<Vec<_>>() }).to_string();
    [&bytes[..], b"PFA1", footer.as_bytes(), &u32::try_from(footer.len()).unwrap().to_le_bytes(), b"\0\0\0\0PFA1"]
        .concat()
}

#[tokio::test]
async fn only_a_third_column_of_the_right_name_dates_positions() {
    let folder = Folder::local();
    for (name, expected) in
        [("_ducklake_internal_snapshot_id", dated([(4, &[1, 9]), (6, &[5])])), ("other", dated([(3, &[1, 5, 9])]))]
    {
        let rows = batch([(0, "p", paths(["ignored"; 3])), (0, "q", longs([1, 5, 9])), (0, name, longs([4, 6, 4]))]);
        let source = DeleteSource::Positions { file: folder.put(parquet(&rows, groups_of(2))).await, shared: false };
        assert_eq!(load(&folder, source, Some(3)).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_corrupt_position_file_is_named() {
    let folder = Folder::local();
    let two = |positions: ArrayRef| parquet(&batch([(0, "p", paths(["f"; 2])), (0, "q", positions)]), groups_of(9));
    for (bytes, count, words) in [
        (two(longs([1, 2])), 3, "lists 2 positions, but the catalog records 3"),
        (two(longs([-1, 2])), 2, "negative"),
        (two(longs([1, 100])), 2, "position 100"),
        (two(Arc::new(Int64Array::from(vec![Some(1), None]))), 2, "NULL"),
        (two(Arc::new(Int32Array::from(vec![1, 2]))), 2, "columns"),
        (parquet(&batch([(0, "q", longs([1, 2]))]), groups_of(9)), 2, "columns"),
        (two(longs([1, 2])).slice(..40), 2, "footer"),
    ] {
        let file = folder.put(bytes).await;
        let error = load(&folder, DeleteSource::Positions { file: file.clone(), shared: false }, Some(count))
            .await
            .unwrap_err();
        assert_names(&error, ErrorKind::Corrupt, &file, words);
    }
}

#[tokio::test]
async fn a_shared_position_file_is_filtered_by_path_and_fetched_once() {
    let folder = Folder::remote();
    let mut files = Vec::new();
    for _ in 0..3 {
        files.push(entry(folder.put(Vec::new()).await, 10));
    }
    let listed = paths([0, 0, 1, 0].map(|index| files[index].stored.location.as_str()));
    let rows = batch([(2_147_483_545, "pos", longs([1, 2, 2, 7])), (2_147_483_546, "file_path", listed)]);
    let shared = DeleteSource::Positions { file: folder.put(parquet(&rows, groups_of(3))).await, shared: true };
    files.iter_mut().for_each(|file| file.deletes.push(delete(shared.clone(), None)));
    let table = table(&Schema::default(), files);
    let reader = folder.reader(table.clone());
    let (found, requests, _) =
        folder.cost(futures::future::try_join_all(table.files.iter().map(|file| reader.deletes(file)))).await;
    let found: Vec<Vec<u64>> =
        found.unwrap().iter().map(|deletes| deletes[0].positions.all().iter().collect()).collect();
    assert_eq!((found, requests), (vec![vec![1, 2, 7], vec![2], vec![]], 1));
}

#[tokio::test]
async fn vectors_are_read_bare_by_range_and_from_a_dated_container() {
    let folder = Folder::remote();
    let whole = async |bytes: Vec<u8>| DeleteSource::Vector { file: folder.put(bytes).await, blob: None };
    assert_eq!(load(&folder, whole(blob([1, 5].into())).await, Some(2)).await.unwrap(), dated([(3, &[1, 5])]));
    let cumulative = container(&[(7, [1, 5, 9].into()), (4, [5].into())]);
    assert_eq!(load(&folder, whole(cumulative).await, Some(3)).await.unwrap(), dated([(4, &[5]), (7, &[1, 9])]));
    let ours = fresh(&DeleteEncoding::Vector, [2, 3].into());
    let source = DeleteSource::Vector { file: folder.put(ours.bytes).await, blob: ours.blob };
    assert_eq!(load(&folder, source, Some(2)).await.unwrap(), dated([(3, &[2, 3])]));
}

#[tokio::test]
async fn a_corrupt_vector_is_named() {
    let folder = Folder::local();
    let sound = blob([1, 5].into());
    let flipped = |index: usize| {
        let mut bytes = sound.clone();
        bytes[index] ^= 1;
        bytes
    };
    let framed = |body: &[u8]| {
        [&u32::try_from(body.len()).unwrap().to_be_bytes(), body, &crc32fast::hash(body).to_be_bytes()].concat()
    };
    let bucket = &sound[16..sound.len() - 4];
    let miscounted = container(&[(4, [1, 5].into())]);
    let at = miscounted.windows(3).position(|window| window == b"\"2\"").unwrap() + 1;
    for (bytes, count, words) in [
        (sound[..7].to_vec(), 2, "cut short"),
        (flipped(3), 2, "claims"),
        (flipped(5), 2, "magic"),
        (flipped(sound.len() - 6), 2, "checksum"),
        (sound.clone(), 3, "the catalog records 3"),
        (framed(&[&sound[4..8], &2u64.to_le_bytes(), bucket, bucket].concat()), 2, "Roaring"),
        (framed(&[&sound[4..8], &u64::MAX.to_le_bytes(), bucket].concat()), 2, "Roaring"),
        (framed(&[&sound[4..sound.len() - 4], &[0]].concat()), 2, "Roaring"),
        ([&miscounted[..at], b"3", &miscounted[at + 1..]].concat(), 2, "footer says 3"),
        (miscounted[..miscounted.len() - 1].to_vec(), 2, "Puffin footer"),
    ] {
        let file = folder.put(bytes).await;
        let error =
            load(&folder, DeleteSource::Vector { file: file.clone(), blob: None }, Some(count)).await.unwrap_err();
        assert_names(&error, ErrorKind::Corrupt, &file, words);
    }
}

#[tokio::test]
async fn an_unreadable_delete_is_refused_by_name() {
    let folder = Folder::local();
    let file = folder.put(Vec::new()).await;
    let error =
        load(&folder, DeleteSource::Unreadable { file: file.clone(), format: "Avro".into() }, None).await.unwrap_err();
    assert_names(&error, ErrorKind::Unsupported, &file, "Avro");
}

#[tokio::test]
async fn equality_deletes_match_null_to_null_on_dropped_and_nested_keys() {
    let folder = Folder::remote();
    let nested = |values: Vec<Option<i64>>| {
        Arc::new(StructArray::from(batch([(3, "x", Arc::new(Int64Array::from(values)) as _)]))) as ArrayRef
    };
    let rows = batch([(1, "a", longs([1, 1, 2, 2])), (2, "s", nested(vec![Some(5), None, Some(5), None]))]);
    let mut file = folder.data_file(parquet(&rows, groups_of(3))).await;
    let keys = batch([(2, "s", nested(vec![None, Some(5)])), (1, "a", Arc::new(Int32Array::from(vec![1, 2])) as _)]);
    let keys = folder.put(parquet(&keys, groups_of(1))).await;
    let (a, x) = (field(1, "a", Type::Int64), field(3, "x", Type::Int64));
    file.deletes =
        vec![delete(DeleteSource::Equality { file: keys.clone(), fields: [a.clone(), x.clone()].into() }, None)];

    let whole = schema([a.clone(), field(2, "s", Type::Struct(vec![x]))]);
    assert_eq!(folder.rows(&file, &whole).await.unwrap(), ["1|{'x': 5}", "2|{'x': NULL}"]);
    assert_eq!(folder.rows(&file, &schema([a])).await.unwrap(), ["1", "2"]);

    file.deletes =
        vec![delete(DeleteSource::Equality { file: keys.clone(), fields: [field(9, "z", Type::Int64)].into() }, None)];
    assert_names(&folder.rows(&file, &whole).await.unwrap_err(), ErrorKind::Corrupt, &keys, "key column \"z\"");
}
