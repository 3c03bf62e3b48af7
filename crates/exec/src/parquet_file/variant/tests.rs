use arrow::array::Int8Array;
use lakecull_core::ErrorKind;

use super::*;

fn group<const N: usize>(parts: [(&str, ArrayRef); N]) -> ArrayRef {
    Arc::new(StructArray::try_from(Vec::from(parts)).unwrap())
}

fn bytes(value: &[u8]) -> ArrayRef {
    Arc::new(BinaryArray::from(vec![value]))
}

/// An object with the shredded field `"a": 7`, and whatever `rest` holds.
fn partly_shredded(metadata: &[u8], rest: &[u8]) -> Result<ArrayRef> {
    let fields = group([("a", group([("typed_value", Arc::new(Int8Array::from(vec![7])))]))]);
    join(group([("metadata", bytes(metadata)), ("value", bytes(rest)), ("typed_value", fields)]).as_struct())
}

const ONLY_Z: &[u8] = &[0x11, 1, 0, 1, b'z'];
const Z_IS_TRUE: &[u8] = &[0x02, 1, 0, 0, 1, 0x04];

#[test]
fn a_shredded_field_joins_the_others_in_the_order_of_names_and_its_name_is_added() {
    let joined = partly_shredded(ONLY_Z, Z_IS_TRUE).unwrap();
    let (metadata, value) = ([0x01, 2, 0, 1, 2, b'z', b'a'], [0x02, 2, 1, 0, 1, 0, 3, 0x04, 0x0c, 7]);
    let stored = split(joined.as_binary()).unwrap();
    assert_eq!(stored.as_struct().columns(), [bytes(&metadata), bytes(&value)]);
    assert_eq!(&join(stored.as_struct()).unwrap(), &joined);
}

#[test]
fn a_variant_that_is_cut_short_is_damage() {
    let short_names = (0..ONLY_Z.len()).map(|length| partly_shredded(&ONLY_Z[..length], Z_IS_TRUE));
    let short_values = (0..Z_IS_TRUE.len()).map(|length| partly_shredded(ONLY_Z, &Z_IS_TRUE[..length]));
    for outcome in short_names.chain(short_values) {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Corrupt);
    }
}
