//! Turns new row groups into stored files, fetching the copied bytes a few megabytes at a time.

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
use crate::write::{Chunk, FileBuilder, FileOptions, Segment, WriterConfig};

/// The most bytes that are read or written at once.
const PIECE_BYTES: usize = 4 << 20;
/// The pieces that are read ahead of the one that is being written.
const PIECES_AHEAD: usize = 4;

/// A new row group, with the share of the memory budget that it holds until it is stored.
pub(super) struct NewGroup {
    pub(super) chunks: Vec<Chunk>,
    /// The file that its copied chunks are in.
    pub(super) source: Option<Arc<SourceFile>>,
    pub(super) memory: Arc<OwnedSemaphorePermit>,
}

/// One step in storing files, one after the other. `T` is the next bytes, or where to find them.
enum Instruction<T> {
    Create(String),
    Write(T, Option<Arc<OwnedSemaphorePermit>>),
    Close(Box<NewDataFile>),
}

/// Part of a new file, and the file that it is in if it is copied.
type Located = (Segment, Option<Arc<SourceFile>>);

/// Writes the row groups in order to files of one partition, starting another whenever one is full.
///
/// Writes are not spawned, so none can begin once this future is dropped.
pub(super) async fn store(
    config: Arc<WriterConfig>,
    groups: BoxStream<'static, Result<NewGroup>>,
    partition: Vec<Value>,
    options: FileOptions,
    uploads: &Uploads,
) -> Result<Vec<NewDataFile>> {
    let assembler = Assembler { config, partition, options, open: None };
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
    let mut instructions =
        instructions.map_ok(|instruction| spawn(fetch(instruction))).boxed().try_buffered(PIECES_AHEAD);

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

async fn fetch(instruction: Instruction<Located>) -> Result<Instruction<Bytes>> {
    Ok(match instruction {
        Instruction::Create(location) => Instruction::Create(location),
        Instruction::Write((Segment::Bytes(bytes), _), memory) => Instruction::Write(bytes, memory),
        Instruction::Write((Segment::Copy(range), source), memory) => {
            let source = source.ok_or_else(|| Error::invalid("a copied chunk has no source"))?;
            let fetched = source.fetch(vec![range.clone()]).await?;
            Instruction::Write(compute(move || fetched.read(range)).await?, memory)
        }
        Instruction::Close(file) => Instruction::Close(file),
    })
}

struct Assembler {
    config: Arc<WriterConfig>,
    partition: Vec<Value>,
    options: FileOptions,
    open: Option<FileBuilder>,
}

impl Assembler {
    fn append(&mut self, NewGroup { chunks, source, memory }: NewGroup) -> Result<Vec<Instruction<Located>>> {
        let mut instructions = Vec::new();
        let builder = match &mut self.open {
            Some(builder) => builder,
            None => {
                let builder = FileBuilder::new(&self.config, self.options.clone(), &self.partition)?;
                instructions.push(Instruction::Create(builder.location().to_owned()));
                self.open.insert(builder)
            }
        };
        builder.append(chunks)?;
        for piece in builder.take_segments()?.into_iter().flat_map(in_pieces) {
            let memory = matches!(piece, Segment::Bytes(_)).then(|| Arc::clone(&memory));
            instructions.push(Instruction::Write((piece, source.clone()), memory));
        }
        if builder.is_full() {
            instructions.extend(self.close()?);
        }
        Ok(instructions)
    }

    fn close(&mut self) -> Result<Vec<Instruction<Located>>> {
        let Some(builder) = self.open.take() else { return Ok(Vec::new()) };
        let (segments, file) = builder.finish()?;
        let writes = segments.into_iter().map(|segment| Instruction::Write((segment, None), None));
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
