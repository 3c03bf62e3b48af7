//! The floor under any delete that must scan: decodes some columns of Parquet files on all cores, and no more.
//!
//! ```text
//! cargo run --release -p lakecull-exec --example floor -- l_quantity,l_tax FILE...
//! ```
//!
//! Prints one JSON object with the rows decoded and the seconds taken, footers included.

use std::error::Error;
use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Outcome<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some((columns, paths)) = arguments.split_first().filter(|(_, paths)| !paths.is_empty()) else {
        return Err("usage: floor COLUMN[,COLUMN...] FILE...".into());
    };
    let start = Instant::now();
    let files = on_all_cores(paths, |path| {
        let footer = ArrowReaderMetadata::load(&File::open(path)?, ArrowReaderOptions::new())?;
        let roots = columns.split(',').map(|name| footer.schema().index_of(name)).collect::<Result<Vec<_>, _>>()?;
        Ok((path, ProjectionMask::roots(footer.parquet_schema(), roots), footer))
    })?;
    let groups: Vec<_> =
        files.iter().flat_map(|file| (0..file.2.metadata().num_row_groups()).map(move |group| (file, group))).collect();
    let rows = on_all_cores(&groups, |((path, projection, footer), group)| {
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(path)?, footer.clone());
        let batches =
            reader.with_row_groups(vec![*group]).with_projection(projection.clone()).with_batch_size(8192).build()?;
        batches.map(|batch| Ok(batch?.num_rows())).sum::<Outcome<usize>>()
    })?;
    println!(r#"{{"rows": {}, "seconds": {:.6}}}"#, rows.iter().sum::<usize>(), start.elapsed().as_secs_f64());
    Ok(())
}

/// The result for each item, in no particular order.
fn on_all_cores<'a, I: Sync, O: Send>(items: &'a [I], work: impl Fn(&'a I) -> Outcome<O> + Sync) -> Outcome<Vec<O>> {
    let next = AtomicUsize::new(0);
    let drain = || std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed))).map(&work).collect();
    let cores = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn::<_, Outcome<Vec<O>>>(drain)).collect();
        let mut results = Vec::new();
        for thread in threads {
            results.extend(thread.join().map_err(|_| "a decoder panicked")??);
        }
        Ok(results)
    })
}
