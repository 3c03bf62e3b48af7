//! Any choice of rows reads back as it was written, whatever the pages and encodings.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use fastrand::Rng;
use futures::TryStreamExt;
use lakecull_core::Positions;

use super::fixture::*;
use super::random::Sample;
use crate::read::Rows;

#[tokio::test]
async fn chosen_rows_are_the_ones_that_were_written() {
    let folder = Folder::local();
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let rows = if seed % 30 == 0 { 20_000 } else { rng.usize(1..1500) };
        let sample = Sample::new(rng, rows);
        let file = Arc::new(folder.data_file(parquet(&sample.written, sample.properties(rng))).await);
        let reader = folder.reader(table(&sample.schema, []));
        for density in [0.002, 0.1, 0.9, 1.0] {
            let run = rng.choice([1, 200]).unwrap();
            let chosen: Vec<bool> =
                (0..rows).flat_map(|_| std::iter::repeat_n(rng.f32() < density, run)).take(rows).collect();
            let positions: Positions =
                (0..).zip(&chosen).filter(|(_, is_chosen)| **is_chosen).map(|(row, _)| row).collect();
            let read = reader.read(Arc::clone(&file), Rows::At(positions), &sample.schema.column_ids(), false);
            let batches: Vec<RecordBatch> = read.map_ok(|next| next.batch).try_collect().await.unwrap();
            let expected = filter_record_batch(&sample.current, &BooleanArray::from(chosen)).unwrap();
            assert_eq!(concat_batches(&expected.schema(), &batches).unwrap(), expected, "seed {seed} at {density}");
        }
    }
}
