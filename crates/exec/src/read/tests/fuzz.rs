//! Mutated files and pages must give an answer or an error. `LAKECULL_FUZZ_SECONDS` keeps each test going that long.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use fastrand::Rng;
use lakecull_core::{
    DatedPositions, DeleteContent, DeleteEncoding, DeleteId, DeleteSource, Error, ErrorKind, Positions, SnapshotId,
    StoredFile,
};
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::codecs::blob;
use super::columns::wide_differences;
use super::deletes::{container, load};
use super::fixture::*;
use super::random::Sample;
use crate::delete_file::encode_delete;
use crate::delete_file::{puffin, vector};
use crate::parquet_file::codes::Codes;
use crate::parquet_file::delta;
use crate::parquet_file::hybrid::CodeTable;

/// The first `always` seeds, and more for as long as the environment asks.
fn seeds(always: u64) -> impl Iterator<Item = u64> {
    let seconds = std::env::var("LAKECULL_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(seconds);
    (0..).take_while(move |seed| *seed < always || Instant::now() < deadline)
}

fn mutate(rng: &mut Rng, sound: &[u8]) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    for _ in 0..rng.u8(1..4) {
        let at = rng.usize(..=bytes.len());
        let end = (at + rng.usize(1..6)).min(bytes.len());
        match rng.u8(..12) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, rng.u8(..)),
            2 => drop(bytes.drain(at..end)),
            3 | 4 => bytes[at..end].fill(rng.choice([0, 0x7f, 0xff]).unwrap()),
            5 | 6 => rng.fill(&mut bytes[at..end]),
            _ => bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= 1 << rng.u8(..8)),
        }
    }
    bytes
}

fn positions(rng: &mut Rng) -> Positions {
    let mut positions = Positions::new();
    for _ in 0..rng.u8(1..4) {
        let start = rng.choice([0, 70_000, 1 << 32]).unwrap() + rng.u64(..100);
        positions.extend((start..).step_by(rng.usize(1..3)).take(rng.choice([1, 5, 5, 60, 60, 60, 4200]).unwrap()));
    }
    positions
}

#[track_caller]
fn assert_blames(error: &Error, file: &StoredFile, seed: u64) {
    let expected = matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported);
    assert!(expected && error.to_string().contains(&file.location), "seed {seed}: {:?}: {error}", error.kind());
}

#[test]
fn fuzz_deletion_vectors() {
    for seed in seeds(100) {
        let rng = &mut Rng::with_seed(seed);
        let sound = positions(rng);
        let (bare, contained) = (blob(sound.clone()), container(&[(4, sound.clone())]));
        for _ in 0..20 {
            for file in [&bare, &contained] {
                let read = puffin::read(&mutate(rng, file), None);
                assert!(read.is_err() || read.unwrap().all() == sound, "seed {seed}: damage went unnoticed");
            }
            // With a right length and checksum, the mutation reaches the bitmap's own parser.
            let body = mutate(rng, &bare[4..bare.len() - 4]);
            let length = u32::try_from(body.len()).unwrap().to_be_bytes();
            if let Ok(read) = vector::decode(&[&length[..], &body, &crc32fast::hash(&body).to_be_bytes()].concat()) {
                assert_eq!(vector::decode(&blob(read.clone())), Ok(read), "seed {seed}");
            }
        }
    }
}

/// The hybrid encoding, decoded one bit at a time.
fn slow_codes(mut data: &[u8], width: usize, count: usize) -> Option<Vec<usize>> {
    let mut codes = Vec::new();
    while codes.len() < count {
        let length = data.iter().take(5).position(|byte| *byte < 0x80)? + 1;
        let header = data.split_off(..length)?.iter().rfold(0, |header, byte| header << 7 | usize::from(byte & 0x7f));
        let bits = |from: usize, width: usize| {
            (from..from + width)
                .rev()
                .try_fold(0, |code, bit| Some(code << 1 | usize::from(data.get(bit / 8)? >> (bit % 8) & 1)))
        };
        let (left, run) = (count - codes.len(), header / 2);
        let used = if header % 2 == 0 {
            codes.extend(std::iter::repeat_n(bits(0, width.div_ceil(8) * 8)?, run.min(left)));
            width.div_ceil(8)
        } else {
            codes.extend((0..left.min(run * 8)).map(|index| bits(index * width, width)).collect::<Option<Vec<_>>>()?);
            run * width
        };
        data = data.get(used..).unwrap_or_default();
    }
    Some(codes)
}

/// Six runs of the hybrid encoding, damaged half of the time.
fn random_runs(rng: &mut Rng, width: u8) -> Vec<u8> {
    let mut data = Vec::new();
    for _ in 0..6 {
        let header = rng.u8(2..40);
        let is_repeated = header.is_multiple_of(2);
        let length = if is_repeated { width.div_ceil(8).into() } else { usize::from(header / 2) * usize::from(width) };
        let code = rng.u64(..1 << width).to_le_bytes();
        data.push(header);
        data.extend((0..length).map(|index| if is_repeated { code[index] } else { rng.u8(..) }));
    }
    if rng.bool() { mutate(rng, &data) } else { data }
}

#[test]
fn fuzz_chosen_codes() {
    let mut accepted = 0;
    for seed in seeds(1500) {
        let rng = &mut Rng::with_seed(seed);
        let width = u8::try_from(seed % 33).unwrap();
        let (data, count, density) = (random_runs(rng, width), rng.usize(..250), rng.choice([0.03, 0.5, 1.0]).unwrap());
        let keep = BooleanBuffer::collect_bool(count, |_| rng.f32() < density);
        let expected = slow_codes(&data, width.into(), count).map(|all| keep.set_indices().map(|at| all[at]).collect());
        let (mut codes, first) = (Codes::new([&[width], &data[..]].concat().into()).unwrap(), rng.usize(..=count));
        let found = [keep.slice(0, first), keep.slice(first, count - first)]
            .iter()
            .map(|part| codes.take(part.len(), part.has_false().then_some(part)).ok())
            .collect::<Option<Vec<_>>>()
            .map(|parts| parts.concat().into_iter().map(|code| code as usize).collect::<Vec<_>>());
        accepted += usize::from(found.is_some());
        assert_eq!(found, expected, "seed {seed}");
    }
    assert!(accepted > 500, "only {accepted} inputs were valid");
}

#[test]
fn fuzz_runs_of_levels_and_indices() {
    let mut accepted = 0;
    for seed in seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let width = u8::try_from(seed % 18).unwrap();
        let results: Vec<bool> = (0..(1usize << width) - rng.usize(..2)).map(|_| rng.bool()).collect();
        let mut lookup = CodeTable::new(results.iter().copied());
        for _ in 0..20 {
            let (data, count) = (random_runs(rng, width), rng.usize(..250));
            let expected = slow_codes(&data, width.into(), count);
            let expected: Option<Vec<bool>> =
                expected.and_then(|codes| codes.iter().map(|code| results.get(*code).copied()).collect());
            let found = lookup.map(&data, width, count).ok().map(|bits| bits.iter().collect::<Vec<_>>());
            accepted += usize::from(found.is_some());
            assert_eq!(found, expected, "seed {seed}");
        }
    }
    assert!(accepted > 300, "only {accepted} inputs were valid");
}

#[test]
fn fuzz_packed_differences() {
    for seed in seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let bits = rng.u32(..32);
        let values: Vec<i32> = (0..rng.usize(1..300)).map(|_| rng.i32(..) >> bits).collect();
        let sound = first_page(&wide_differences(&values));
        let mut plain = Vec::new();
        delta::decode(&sound, values.len(), &mut plain).unwrap();
        assert!(plain.iter().copied().eq(values.iter().flat_map(|value| value.to_le_bytes())), "seed {seed}");
        for _ in 0..30 {
            plain.clear();
            delta::decode(&mutate(rng, &sound), values.len(), &mut plain);
            assert!(plain.len() <= 4 * values.len(), "seed {seed}");
        }
    }
}

fn first_page(file: &Bytes) -> Bytes {
    let reader = SerializedFileReader::new(file.clone()).unwrap();
    let mut pages = reader.get_row_group(0).unwrap().get_column_page_reader(0).unwrap();
    pages.next().unwrap().unwrap().buffer().clone()
}

#[tokio::test]
async fn fuzz_data_files() {
    for seed in seeds(40) {
        let (folder, rng) = (Folder::remote(), &mut Rng::with_seed(seed));
        let sample = Sample::new(rng, 120);
        let sound = parquet(&sample.written, sample.properties(rng));
        for _ in 0..25 {
            let file = entry(folder.put(mutate(rng, &sound)).await, 120);
            match folder.scan(&file, &sample.schema, &sample.predicate(rng, 1)).await {
                Ok(found) => assert!(found.last().is_none_or(|last| *last < 120), "seed {seed}"),
                Err(error) => assert_blames(&error, &file.stored, seed),
            }
            let reader = folder.reader(table(&sample.schema, [file.clone()]));
            match futures::TryStreamExt::try_collect::<Vec<_>>(reader.scan()).await {
                Ok(batches) => {
                    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 120, "seed {seed}")
                }
                Err(error) => assert_blames(&error, &file.stored, seed),
            }
        }
    }
}

#[tokio::test]
async fn fuzz_position_files() {
    for seed in seeds(20) {
        let (folder, rng) = (Folder::remote(), &mut Rng::with_seed(seed));
        let carried = DatedPositions::new(Some(SnapshotId::new(1)), (0..50).filter(|_| rng.bool()).collect());
        let content = DeleteContent {
            needs_dates: false,
            carried,
            absorbs: vec![DeleteId::Number(1)],
            new: (50..100).filter(|_| rng.bool()).collect(),
        };
        let ours = encode_delete(&DeleteEncoding::DatedPositions, "f", &content, Some(SnapshotId::new(2))).unwrap();
        let paths = Arc::new(arrow::array::StringArray::from(vec!["f"; 50]));
        let theirs: Bytes = parquet(&batch([(0, "p", paths as _), (0, "q", longs(0..50))]), groups_of(30));
        for sound in [&ours.bytes, &theirs].repeat(20) {
            let file = folder.put(mutate(rng, sound)).await;
            match load(&folder, DeleteSource::Positions { file: file.clone(), shared: rng.bool() }, None).await {
                Ok(dated) => assert!(dated.all().max().is_none_or(|last| last < 100), "seed {seed}"),
                Err(error) => assert_blames(&error, &file, seed),
            }
        }
    }
}
