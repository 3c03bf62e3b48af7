use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};

use super::statistics::{ALL, SCAN, SKIP, decided};
use super::{TIMESTAMP, TestTable, column, sent_elsewhere};
use crate::partition::{Bucket, BucketScheme, Period, Transform};
use crate::predicate::{BoundPredicate, KeyColumn, KeyRows, KeySet, KeySetBuilder, RowIndex, Structure};
use crate::{BucketFact, ColumnFacts, Facts, FieldId, Type, Value, Zone};

/// The keys of the rows of this table, made of these columns under these transforms.
fn keys_under(table: &TestTable, parts: &[(usize, Transform)]) -> KeySet {
    let columns = parts.iter().map(|(index, transform)| {
        let field = &table.schema.fields[*index];
        KeyColumn { field: field.id, ty: field.ty.clone(), transform: transform.clone() }
    });
    let columns: Vec<KeyColumn> = columns.collect();
    let rows = table.columns(0);
    let apply = |part: &KeyColumn| part.transform.apply(rows.get(part.field).unwrap(), &part.ty, Zone::UTC).unwrap();
    let arrays: Vec<ArrayRef> = columns.iter().map(apply).collect();
    let mut builder = KeySetBuilder::new(columns, Zone::UTC).unwrap();
    builder.push(&arrays).unwrap();
    builder.finish().unwrap()
}

fn keys(table: &TestTable) -> KeySet {
    keys_under(table, &(0..table.values.len()).map(|index| (index, Transform::Identity)).collect::<Vec<_>>())
}

/// The same set as [`keys`], by way of an index.
fn indexed_keys(table: &TestTable) -> KeySet {
    let (columns, rows) = (keys(table).columns().to_vec(), table.columns(0));
    let arrays: Vec<ArrayRef> = columns.iter().map(|part| Arc::clone(rows.get(part.field).unwrap())).collect();
    let types: Vec<Type> = columns.iter().map(|part| part.ty.clone()).collect();
    let index = RowIndex::new(KeyRows::new(&arrays, &types).unwrap(), |_, _| Ok(true)).unwrap();
    KeySet::of_index(columns, &index).unwrap()
}

fn bound(keys: KeySet) -> BoundPredicate {
    BoundPredicate::keys(Arc::new(keys))
}

fn verdict(keys: &BoundPredicate, rows: &TestTable) -> Option<bool> {
    decided(keys, &rows.facts(0..rows.rows()))
}

#[test]
fn parts_compare_as_in_sql_but_null_equals_null() {
    let listed = bound(keys(&column(Type::Float64, &["-0.0", "NaN", "NULL"])));
    assert_eq!(column(Type::Float64, &["0.0", "1", "-NaN", "NULL"]).matches_of(&listed), [0, 2, 3]);
    assert!(matches!(listed.structure(), Structure::Column(FieldId(0))));
}

#[test]
fn a_composite_key_matches_only_whole() {
    let pairs = |first: &[&str], second: &[&str]| column(Type::Varchar, first).with("y", Type::Varchar, second);
    let listed = bound(keys(&pairs(&["ab", "x", "NULL"], &["c", "y", ""])));
    let rows = pairs(&["a", "ab", "ab", "", "NULL", "NULL"], &["bc", "y", "c", "NULL", "", "NULL"]);
    assert_eq!(rows.matches_of(&listed), [2, 4]);
}

#[test]
fn keys_are_numbered_once_each_and_a_duplicate_is_remembered() {
    let set = keys(&column(Type::Int32, &["7", "3", "7", "5"]));
    assert_eq!((set.len(), set.duplicate()), (3, Some(&[Value::Integer(7)][..])));
    let mut found = Vec::new();
    let rows = column(Type::Int32, &["5", "4", "7", "3", "NULL", "5"]).columns(2);
    set.numbers(&rows, &[true, true, true, false, true, true].into_iter().collect(), &mut found).unwrap();
    assert!(matches!(found[..], [five, seven, again] if five == again && five != seven), "{found:?}");
    assert_eq!(bound(set).points(3), Some([3, 5, 7].map(Value::Integer).into()));
}

#[test]
fn an_index_of_packed_keys_gives_a_set_of_them() {
    let pairs = |first: &[&str], second: &[&str]| column(Type::Int64, first).with("y", Type::Int32, second);
    let set = indexed_keys(&pairs(&["9", "-4", "9", "9"], &["2", "3", "1", "2"]));
    let (rows, mut found) = (pairs(&["9", "9", "-4", "-4", "NULL"], &["3", "2", "3", "1", "1"]), Vec::new());
    set.numbers(&rows.columns(0), &[true; 5].into_iter().collect(), &mut found).unwrap();
    assert_eq!((set.len(), found), (3, vec![2, 0]));
    assert_eq!(rows.matches_of(&bound(set)), [1, 2]);
}

#[test]
fn no_keys_match_no_row() {
    assert!(bound(keys(&column(Type::Int32, &[]))).is_never());
}

#[test]
fn keys_in_another_unit_are_refused() {
    let part = KeyColumn { field: FieldId(0), ty: super::MONEY, transform: Transform::Identity };
    let mut builder = KeySetBuilder::new(vec![part], Zone::UTC).unwrap();
    assert!(builder.push(&[Arc::new(Int64Array::from(vec![5]))]).is_err());
}

#[test]
fn bounds_rule_keys_out_and_a_full_run_proves_every_row() {
    let listed = bound(keys(&column(Type::Int32, &["1", "2", "3", "9"])));
    for (rows, expected) in [(["4", "8"], SKIP), (["1", "3"], ALL), (["3", "9"], SCAN), (["9", "NULL"], SCAN)] {
        assert_eq!(verdict(&listed, &column(Type::Int32, &rows)), expected, "{rows:?}");
    }
}

#[test]
fn rows_within_one_day_are_decided_by_calendar_keys() {
    let parts = [Period::Year, Period::Month, Period::Day].map(|period| (0, Transform::Calendar(period)));
    let days = bound(keys_under(&column(TIMESTAMP, &["2024-03-01 10:00:00", "2024-04-02 10:00:00"]), &parts));
    for (rows, expected, matches) in [
        (["2024-03-01 00:00:00", "2024-03-01 23:59:59"], ALL, &[0, 1][..]),
        (["2024-03-02 00:00:00", "2024-03-02 23:59:59"], SKIP, &[]),
        (["2024-03-01 00:00:00", "2024-03-02 00:00:00"], SCAN, &[0]),
    ] {
        let rows = column(TIMESTAMP, &rows);
        assert_eq!((verdict(&days, &rows), rows.matches_of(&days).as_slice()), (expected, matches));
    }
}

#[test]
fn a_files_bucket_decides_bucket_keys_and_prunes_plain_ones() {
    let function = Bucket { count: 16, scheme: BucketScheme::DuckLake };
    let in_bucket = |index| {
        let (mut facts, bucket) = (Facts::default(), Some(BucketFact { function, index }));
        facts.learn(FieldId(0), ColumnFacts { bucket, may_have_null: false, ..ColumnFacts::UNKNOWN });
        facts
    };
    let table = column(Type::Int32, &["34"]);
    let (buckets, plain) = (bound(keys_under(&table, &[(0, Transform::Bucket(function))])), bound(keys(&table)));
    assert_eq!([3, 4].map(|index| decided(&buckets, &in_bucket(index))), [ALL, SKIP]);
    assert_eq!([3, 4].map(|index| decided(&plain, &in_bucket(index))), [SCAN, SKIP]);
}

#[test]
fn constant_columns_are_decided_however_many_keys_share_a_part() {
    let grid = || (0..300).flat_map(|x| (0..300).map(move |y| (x, y))).filter(|(x, y)| x != y);
    let table = |(xs, ys): (Vec<i128>, Vec<i128>)| {
        let values = |integers: Vec<i128>| integers.into_iter().map(Value::Integer).collect();
        TestTable::default().with_values("x", Type::Int32, values(xs)).with_values("y", Type::Int32, values(ys))
    };
    let listed = bound(keys(&table(grid().unzip())));
    assert_eq!([8, 7].map(|y| verdict(&listed, &table((vec![7], vec![y])))), [ALL, SKIP]);
}

#[test]
fn random_keys_match_a_plain_set_and_no_verdict_contradicts_the_rows() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let types: Vec<Type> = (0..random.usize(1..=3))
            .map(|_| random.choice([Type::Int32, Type::Int64, Type::Varchar, Type::Float64]).unwrap())
            .collect();
        let spread = random.i8(2..60);
        let mut table = |rows: usize| {
            types.iter().fold(TestTable::default(), |table, ty| {
                let values = (0..rows).map(|_| match (random.i8(-1..spread), ty) {
                    (-1, _) => Value::Null,
                    (0, Type::Float64) => Value::Float(f64::NAN),
                    (number, Type::Float64) => Value::Float(number.into()),
                    (number, Type::Int32) => Value::Integer(number.into()),
                    (number, Type::Int64) => Value::Integer(i128::from(number - 9) << 50),
                    (number, _) => Value::Bytes(format!("a long shared prefix {number}").into_bytes().into()),
                });
                table.with_values("part", ty.clone(), values.collect())
            })
        };
        let (listed, rows) = (table(usize::try_from(seed * 3 + 1).unwrap()), table(70));
        let key = |table: &TestTable, row: usize| {
            format!("{:?}", table.values.iter().map(|part| &part[row]).collect::<Vec<_>>())
        };
        let plain: HashSet<String> = (0..listed.rows()).map(|row| key(&listed, row)).collect();
        let expected: Vec<bool> = (0..rows.rows()).map(|row| plain.contains(&key(&rows, row))).collect();
        let set = if seed % 2 == 0 { keys(&listed) } else { indexed_keys(&listed) };
        assert_eq!(set.len(), plain.len(), "seed {seed}");
        let set = bound(set);
        assert_eq!(rows.matches_of(&set), (0..70).filter(|row| expected[*row]).collect::<Vec<_>>(), "seed {seed}");
        for start in 0..67 {
            let proved = decided(&set, &rows.facts(start..start + 3));
            assert!(proved.is_none_or(|all| expected[start..start + 3] == [all; 3]), "seed {seed}");
        }
    }
}

#[test]
fn keys_keep_their_numbers_in_another_process() {
    let table = TestTable::default().with("a", Type::Float64, &["9", "NaN", "NULL", "-0.0", "9"]);
    let table = table.with("b", Type::Varchar, &["z", "", "NULL", "a", "NULL"]);
    let copy = sent_elsewhere(&bound(keys(&table)).and(table.bind("b <> 'q'").unwrap()));
    let mut numbers = Vec::new();
    copy.key_sets()[0].numbers(&table.columns(0), &[true; 5].into_iter().collect(), &mut numbers).unwrap();
    assert_eq!(numbers, [0, 1, 2, 3, 4]);
}
