use std::sync::Arc;

use lakecull_core::partition::Transform;
use lakecull_core::predicate::{BoundPredicate, KeyColumn, KeySetBuilder};
use lakecull_core::{FieldId, Type, Zone};

use super::fixture::*;

#[tokio::test]
async fn a_scan_counts_the_keys_of_a_dictionary_column_and_beside_another_test() {
    let schema = schema([field(1, "a", Type::Int64), field(2, "b", Type::Int64)]);
    let rows = batch([(1, "a", longs((0..20_000).map(|row| row % 10 * 2))), (2, "b", longs(0..20_000))]);
    let folder = Folder::remote();
    let file = Arc::new(folder.data_file(parquet(&rows, groups_of(1 << 20))).await);
    let reader = folder.reader(table(&schema, []));

    for (listed, condition, rows, seen) in
        [([2, 4], "b >= 0", 4000, 2), ([2, 5], "b >= 0", 2000, 1), ([2, 4], "b < 2", 1, 1)]
    {
        let column = KeyColumn { field: FieldId(1), ty: Type::Int64, transform: Transform::Identity };
        let mut keys = KeySetBuilder::new(vec![column], Zone::UTC).unwrap();
        keys.push(&[longs(listed)]).unwrap();
        let keys = Arc::new(keys.finish().unwrap());
        let predicate = BoundPredicate::keys(Arc::clone(&keys)).and(bind(&schema, condition));
        let found = reader.matches(&file, predicate, Some(keys)).await.unwrap();
        assert_eq!((found.positions.len(), found.keys.numbers.len()), (rows, seen), "{listed:?}, {condition}");
        assert_eq!(found.keys.rows.len(), rows, "{listed:?}, {condition}");
    }
}
