//! Times lakecull's encoder of position files beside the `parquet` crate's writer, on one core.
//!
//! ```text
//! cargo run --release -p lakecull-exec --example position_files
//! ```
//!
//! Each case masks a random share of the rows of 84 data files, the size of monthly `lineitem` at scale 1, with Zstd.
//! It prints a Markdown table of the best time in a few runs, and the bytes written.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lakecull_core::{Codec, DeleteContent, DeleteEncoding, Positions};
use lakecull_exec::encode_delete;
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

type Outcome<T> = Result<T, Box<dyn Error>>;

const FILES: usize = 84;
const FILE_ROWS: u64 = 71_443;
const RUNS: usize = 7;
const BATCH_ROWS: usize = 4096;
const PATH: &str = "s3://lake/main/lineitem/year=1995/month=6/ducklake-01a2c455-beb1-771e-a97e-d87b8e1905a5.parquet";

fn main() -> Outcome<()> {
    println!("| Rows masked | lakecull | `parquet`, DELTA_BINARY_PACKED | `parquet`, PLAIN |\n|---|---|---|---|");
    let rng = &mut fastrand::Rng::with_seed(1);
    for percent in [1, 14, 50] {
        let mut file = || DeleteContent {
            new: (0..FILE_ROWS).filter(|_| rng.u8(..100) < percent).collect(),
            ..DeleteContent::default()
        };
        let files: Vec<DeleteContent> = (0..FILES).map(|_| file()).collect();
        let encoding = DeleteEncoding::Positions(Codec::Zstd);
        let ours = timed(&files, |content| Ok(encode_delete(&encoding, PATH, content, None)?.bytes.len()))?;
        let delta = timed(&files, |content| with_parquet_writer(&content.new, Encoding::DELTA_BINARY_PACKED))?;
        let plain = timed(&files, |content| with_parquet_writer(&content.new, Encoding::PLAIN))?;
        println!("| {percent}% | {ours} | {delta} | {plain} |");
    }
    Ok(())
}

/// `encode` returns the size of the file that it made.
fn timed(files: &[DeleteContent], encode: impl Fn(&DeleteContent) -> Outcome<usize>) -> Outcome<String> {
    // Each file has its own best time, which keeps most of a busy machine's noise out.
    let (mut time, mut bytes) = (Duration::ZERO, 0);
    for file in files {
        let (mut best, mut size) = (Duration::MAX, 0);
        for _ in 0..RUNS {
            let start = Instant::now();
            size = encode(file)?;
            best = best.min(start.elapsed());
        }
        (time, bytes) = (time + best, bytes + size);
    }
    Ok(format!("{:.1} ms, {} kB", time.as_secs_f64() * 1000.0, bytes / 1000))
}

/// The writer at its fastest: its column interface, a dictionary for the path, and no statistics.
fn with_parquet_writer(positions: &Positions, encoding: Encoding) -> Outcome<usize> {
    let schema = parse_message_type("message schema { required binary file_path (STRING); required int64 pos; }")?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_column_dictionary_enabled("pos".into(), false)
        .set_column_encoding("pos".into(), encoding);
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?;
    let mut group = file.next_row_group()?;
    let positions: Vec<i64> = positions.iter().map(u64::cast_signed).collect();

    let paths = vec![ByteArray::from(PATH); BATCH_ROWS.min(positions.len())];
    let mut column = group.next_column()?.ok_or("no column for paths")?;
    for batch in positions.chunks(BATCH_ROWS) {
        column.typed::<ByteArrayType>().write_batch(&paths[..batch.len()], None, None)?;
    }
    column.close()?;

    let mut column = group.next_column()?.ok_or("no column for positions")?;
    column.typed::<Int64Type>().write_batch(&positions, None, None)?;
    column.close()?;
    group.close()?;
    Ok(file.into_inner()?.len())
}
