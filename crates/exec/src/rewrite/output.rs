//! Turns a source's new row groups into stored files, fetching the copied bytes a few megabytes at a time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, NewDataFile, Result, Value};
use lakecull_storage::Uploads;
use tokio::sync::OwnedSemaphorePermit;

use super::source::SourceFile;
use crate::workers::{compute, spawn};
use crate::write::{Chunk, FileBuilder, FileOptions, Segment};

/// The most bytes that are read or written at once.
const PIECE_BYTES: usize = 4 << 20;
/// The pieces that are read ahead of the one that is being written.
const PIECES_AHEAD: usize = 4;

/// A new row group, with the share of the memory budget that it holds until it is stored.
pub(super) struct NewGroup {
    pub(super) chunks: Vec<Chunk>,
    pub(super) memory: Arc<OwnedSemaphorePermit>,
}

/// One step in storing files, one after the other. `T` is the next bytes, or where to find them.
enum Instruction<T> {
    Create(String),
    Write(T, Option<Arc<OwnedSemaphorePermit>>),
    Close(Box<NewDataFile>),
}

/// Writes the row groups in order to files of one partition, starting another whenever one is full.
///
/// Writes are not spawned, so none can begin once this future is dropped.
pub(super) async fn store(
    source: Arc<SourceFile>,
    groups: BoxStream<'static, Result<NewGroup>>,
    partition: Vec<Value>,
    options: FileOptions,
    uploads: &Uploads,
) -> Result<Vec<NewDataFile>> {
    let assembler = Assembler { source: Arc::clone(&source), partition, options, open: None };
    let instructions = stream::try_unfold(Some((assembler, groups)), |state| async move {
        let Some((mut assembler, mut groups)) = state else { return Ok::<_, Error>(None) };
        Ok(Some(match groups.try_next().await? {
            Some(group) => {
                let (instructions, assembler) = compute(move || Ok((assembler.append(group)?, assembler))).await?;
                (instructions, Some((assembler, groups)))
            }
            None => (compute(move || assembler.close()).await?, None),
        }))
    });
    let instructions = instructions.map_ok(|instructions| stream::iter(instructions).map(Ok)).try_flatten();
    let fetch = move |instruction| spawn(fetch(Arc::clone(&source), instruction));
    let mut instructions = instructions.map_ok(fetch).boxed().try_buffered(PIECES_AHEAD);

    let mut files = Vec::new();
    while let Some(Instruction::Create(location)) = instructions.try_next().await? {
        let mut upload = uploads.upload(location).await?;
        loop {
            match instructions.try_next().await? {
                Some(Instruction::Write(bytes, _memory)) => upload.write(bytes).await?,
                Some(Instruction::Close(file)) => break files.push(*file),
                Some(Instruction::Create(_)) | None => return Err(Error::invalid("a new file was left unfinished")),
            }
        }
        upload.finish().await?;
    }
    Ok(files)
}

async fn fetch(source: Arc<SourceFile>, instruction: Instruction<Segment>) -> Result<Instruction<Bytes>> {
    Ok(match instruction {
        Instruction::Create(location) => Instruction::Create(location),
        Instruction::Write(Segment::Bytes(bytes), memory) => Instruction::Write(bytes, memory),
        Instruction::Write(Segment::Copy(range), memory) => {
            let fetched = source.fetch(vec![range.clone()]).await?;
            Instruction::Write(compute(move || fetched.read(range)).await?, memory)
        }
        Instruction::Close(file) => Instruction::Close(file),
    })
}

struct Assembler {
    source: Arc<SourceFile>,
    partition: Vec<Value>,
    options: FileOptions,
    open: Option<FileBuilder>,
}

impl Assembler {
    fn append(&mut self, NewGroup { chunks, memory }: NewGroup) -> Result<Vec<Instruction<Segment>>> {
        let mut instructions = Vec::new();
        let builder = match &mut self.open {
            Some(builder) => builder,
            None => {
                let builder = FileBuilder::new(&self.source.config, self.options.clone(), &self.partition)?;
                instructions.push(Instruction::Create(builder.location().to_owned()));
                self.open.insert(builder)
            }
        };
        builder.append(chunks)?;
        for piece in builder.take_segments()?.into_iter().flat_map(in_pieces) {
            let memory = matches!(piece, Segment::Bytes(_)).then(|| Arc::clone(&memory));
            instructions.push(Instruction::Write(piece, memory));
        }
        if builder.is_full() {
            instructions.extend(self.close()?);
        }
        Ok(instructions)
    }

    fn close(&mut self) -> Result<Vec<Instruction<Segment>>> {
        let Some(builder) = self.open.take() else { return Ok(Vec::new()) };
        let (segments, file) = builder.finish()?;
        let writes = segments.into_iter().map(|segment| Instruction::Write(segment, None));
        Ok(writes.chain([Instruction::Close(Box::new(file))]).collect())
    }
}

fn in_pieces(segment: Segment) -> Vec<Segment> {
    match segment {
        Segment::Bytes(bytes) => {
            bytes.chunks(PIECE_BYTES).map(|piece| Segment::Bytes(bytes.slice_ref(piece))).collect()
        }
        Segment::Copy(Range { start, end }) => {
            let piece = |start: u64| Segment::Copy(start..end.min(start + PIECE_BYTES as u64));
            (start..end).step_by(PIECE_BYTES).map(piece).collect()
        }
    }
}
