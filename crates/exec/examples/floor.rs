//! The floor under an operation: decodes some columns of Parquet files on all cores, and no more. With `--encode`, it
//! also encodes them again with Snappy, and throws the bytes away.
//!
//! ```text
//! cargo run --release -p lakecull-exec --example floor -- l_quantity,l_tax FILE...
//! cargo run --release -p lakecull-exec --example floor -- --encode '*' FILE#0,7 FILE...
//! ```
//!
//! `*` is every column, and `#0,7` takes only those row groups of a file. Prints one JSON object with the rows decoded
//! and the seconds taken, footers included.

use std::error::Error;
use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use std::{io, thread};

use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Row groups far smaller than this are encoded together, as a compaction would.
const GROUP_ROWS: usize = 122_880;

/// What is wanted of one file.
struct Source<'a> {
    path: &'a str,
    footer: ArrowReaderMetadata,
    projection: ProjectionMask,
    groups: Vec<usize>,
    rows: usize,
}

fn main() -> Outcome<()> {
    let mut arguments = std::env::args().skip(1).peekable();
    let encode = arguments.next_if(|word| word == "--encode").is_some();
    let arguments: Vec<String> = arguments.collect();
    let Some((columns, files)) = arguments.split_first().filter(|(_, files)| !files.is_empty()) else {
        return Err("usage: floor [--encode] COLUMN[,COLUMN...] FILE[#GROUP[,GROUP...]]...".into());
    };
    let start = Instant::now();
    let sources = on_all_cores(files, |file| open(file, columns))?;
    let groups: Vec<_> =
        sources.iter().flat_map(|source| source.groups.iter().map(move |group| (source, *group))).collect();
    let wanted: usize = sources.iter().map(|source| source.rows).sum();
    let together = if encode { GROUP_ROWS * groups.len() / wanted.max(1) } else { 1 };
    let tasks: Vec<_> = groups.chunks(together.max(1)).collect();
    let rows = on_all_cores(&tasks, |task| run(task, encode))?;
    println!(r#"{{"rows": {}, "seconds": {:.6}}}"#, rows.iter().sum::<usize>(), start.elapsed().as_secs_f64());
    Ok(())
}

fn open<'a>(file: &'a str, columns: &str) -> Outcome<Source<'a>> {
    let (path, listed) = file.rsplit_once('#').map_or((file, None), |(path, groups)| (path, Some(groups)));
    let footer = ArrowReaderMetadata::load(&File::open(path)?, ArrowReaderOptions::new())?;
    let projection = if columns == "*" {
        ProjectionMask::all()
    } else {
        let roots = columns.split(',').map(|name| footer.schema().index_of(name)).collect::<Result<Vec<_>, _>>()?;
        ProjectionMask::roots(footer.parquet_schema(), roots)
    };
    let groups: Vec<usize> = match listed {
        Some(listed) => listed.split(',').map(str::parse::<usize>).collect::<Result<Vec<_>, _>>()?,
        None => (0..footer.metadata().num_row_groups()).collect(),
    };
    let mut rows = 0;
    for group in &groups {
        let found = footer.metadata().row_groups().get(*group);
        rows += usize::try_from(found.ok_or_else(|| format!("{path} has no row group {group}"))?.num_rows())?;
    }
    Ok(Source { path, footer, projection, groups, rows })
}

/// Decodes some row groups, perhaps into one new file, and counts their rows.
fn run(groups: &[(&Source<'_>, usize)], encode: bool) -> Outcome<usize> {
    let mut writer: Option<ArrowWriter<io::Sink>> = None;
    let mut rows = 0;
    for (source, group) in groups {
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(source.path)?, source.footer.clone())
                .with_row_groups(vec![*group])
                .with_projection(source.projection.clone())
                .with_batch_size(8192)
                .build()?;
        for batch in batches {
            let batch = batch?;
            rows += batch.num_rows();
            if encode && writer.is_none() {
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                writer = Some(ArrowWriter::try_new(io::sink(), batch.schema(), Some(properties))?);
            }
            if let Some(writer) = &mut writer {
                writer.write(&batch)?;
            }
        }
    }
    if let Some(writer) = writer {
        writer.close()?;
    }
    Ok(rows)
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
