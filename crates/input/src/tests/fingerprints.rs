use arrow::array::{ArrayRef, DictionaryArray, Int64Array, StringArray};
use arrow::datatypes::Int8Type;

use super::*;

fn fingerprint(input: &mut Input) -> String {
    block_on(input.fingerprint()).unwrap().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn of_files(contents: &[(&str, &str)], options: ReadOptions) -> String {
    let (_folder, mut input) = files(contents, options);
    fingerprint(&mut input)
}

fn batch(ids: &[i64], names: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(ids.to_vec())) as ArrayRef), ("name", names)]).unwrap()
}

fn strings(texts: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(texts.to_vec()))
}

/// Snapshots hold fingerprints, so these values must never change.
#[test]
fn fingerprints_stay_as_they_were_released() {
    assert_eq!(
        of_files(&[("day=1/a.csv", "id\n1\n")], plain().null("NA").encoding("latin1")),
        "57ab9b0941eacbf98c5051bd3017bf55ad7f5959300f0f7923aa9988a819419f"
    );
    assert_eq!(
        fingerprint(&mut Input::batches([batch(&[1], strings(&["a"]))])),
        "3934db31c512d5b76b19ceaa9f1af4856eff3a9ff0184469404d8e7b45e03bac"
    );
}

#[test]
fn what_changes_the_rows_changes_the_fingerprint() {
    let (one, two) = (("a.csv", "id\n1\n"), ("b.csv", "id\n2\n"));
    let different = [
        of_files(&[one], plain()),
        of_files(&[two], plain()),
        of_files(&[one, two], plain()),
        of_files(&[one, ("copy.csv", one.1)], plain()),
        of_files(&[("day=1/a.csv", one.1)], plain()),
        of_files(&[("day=2/a.csv", one.1)], plain()),
        of_files(&[one], plain().null("1")),
        of_files(&[one], plain().skip_rows(1)),
    ];
    assert_eq!(different.iter().collect::<foldhash::HashSet<_>>().len(), different.len());
    assert_eq!(of_files(&[two, ("moved/c.csv", one.1)], plain().allow_exponent(true)), different[2]);

    let keys_on = |on: &str| {
        let (_folder, input) = files(&[one], plain());
        block_on(KeyInput { input, on: KeyName::parse_list(on).unwrap() }.fingerprint()).unwrap()
    };
    assert_ne!(keys_on("id"), keys_on("id=parent"));
}

#[test]
fn batches_count_by_their_values_and_a_stream_can_still_be_read() {
    let whole = fingerprint(&mut Input::batches([batch(&[1, 2], strings(&["a", "b"]))]));
    assert_ne!(fingerprint(&mut Input::batches([batch(&[1, 2], strings(&["ab", ""]))])), whole);

    let coded = |name| Arc::new([name].into_iter().collect::<DictionaryArray<Int8Type>>()) as ArrayRef;
    let pieces = [batch(&[1], coded("a")), batch(&[2], coded("b"))];
    let mut input = Input::stream(pieces[0].schema(), stream::iter(pieces).map(Ok::<_, Error>));
    assert_eq!([fingerprint(&mut input), fingerprint(&mut input)], [whole.clone(), whole]);
    assert_eq!(rows_of(input, &table(&[("id", Type::Int32), ("name", Type::Varchar)])).unwrap(), ["1|a", "2|b"]);
}
