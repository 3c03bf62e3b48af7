//! The parts of Parquet's variant encoding that joining needs: the dictionary of field names, objects and arrays.

use std::borrow::Cow;

use foldhash::HashMap;
use lakecull_core::Result;

use super::malformed;

/// The encoded variant null.
pub(super) const NULL: u8 = 0;
const VERSION: u8 = 1;
/// The two low bits of a value's first byte.
const OBJECT: u8 = 2;
const ARRAY: u8 = 3;

/// Reads unsigned little-endian numbers.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(malformed)
    }

    fn numbers(&mut self, count: usize, width: u8) -> Result<Vec<usize>> {
        let bytes = self.take(count.checked_mul(width.into()).ok_or_else(malformed)?)?;
        Ok(bytes.chunks(width.into()).map(number).collect())
    }

    fn number(&mut self, width: u8) -> Result<usize> {
        self.take(width.into()).map(number)
    }

    fn header(&mut self) -> Result<u8> {
        self.take(1).map(|bytes| bytes[0])
    }
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |number, byte| number << 8 | usize::from(*byte))
}

/// The fewest bytes that hold a number.
fn width_of(largest: usize) -> Result<u8> {
    (1..=4).find(|width| largest as u64 >> (8 * width) == 0).ok_or_else(malformed)
}

fn put(out: &mut Vec<u8>, width: u8, numbers: impl IntoIterator<Item = usize>) {
    numbers.into_iter().for_each(|number| out.extend_from_slice(&number.to_le_bytes()[..width.into()]));
}

/// The offsets of the names in a variant's metadata, their bytes, and what follows.
fn read_metadata(bytes: &[u8]) -> Result<(Vec<usize>, &[u8], &[u8])> {
    let mut cursor = Cursor(bytes);
    let header = Some(cursor.header()?).filter(|header| header & 0xf == VERSION).ok_or_else(malformed)?;
    let width = (header >> 6) + 1;
    let count = cursor.number(width)?;
    let offsets = cursor.numbers(count + 1, width)?;
    let names = cursor.take(offsets[count])?;
    Ok((offsets, names, cursor.0))
}

/// The metadata at the start of these bytes, and the rest.
pub(super) fn split_metadata(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    read_metadata(bytes).map(|(_, _, rest)| bytes.split_at(bytes.len() - rest.len()))
}

/// The field names of one variant.
#[derive(Default)]
pub(super) struct Names<'a> {
    /// As the file has them.
    stored: Option<(&'a [u8], usize)>,
    by_id: Vec<&'a [u8]>,
    /// Empty until an id is asked for.
    ids: HashMap<&'a [u8], usize>,
}

impl<'a> Names<'a> {
    /// Moves on to the variant with this metadata. Neighbouring rows mostly have the same.
    pub(super) fn reset(&mut self, metadata: &'a [u8]) -> Result<()> {
        if self.stored == Some((metadata, self.by_id.len())) {
            return Ok(());
        }
        let (offsets, names, rest) = read_metadata(metadata)?;
        let by_id = offsets.windows(2).map(|ends| names.get(ends[0]..ends[1]).ok_or_else(malformed));
        let by_id: Vec<_> = by_id.collect::<Result<_>>()?;
        let stored = Some((&metadata[..metadata.len() - rest.len()], by_id.len()));
        *self = Self { stored, by_id, ids: HashMap::default() };
        Ok(())
    }

    /// The id of a name. It is added if the writer left it out because it had shredded the field.
    pub(super) fn id(&mut self, name: &'a [u8]) -> usize {
        if self.ids.is_empty() {
            self.ids.extend(self.by_id.iter().copied().zip(0..));
        }
        *self.ids.entry(name).or_insert_with(|| {
            self.by_id.push(name);
            self.by_id.len() - 1
        })
    }

    /// The metadata, with any added names.
    pub(super) fn metadata(&self) -> Result<Cow<'a, [u8]>> {
        if let Some((stored, _)) = self.stored.filter(|(_, count)| *count == self.by_id.len()) {
            return Ok(stored.into());
        }
        let names = self.by_id.concat();
        let width = width_of(names.len().max(self.by_id.len()))?;
        let mut out = vec![(width - 1) << 6 | VERSION];
        put(&mut out, width, [self.by_id.len(), 0]);
        let ends = self.by_id.iter().scan(0, |end, name| {
            *end += name.len();
            Some(*end)
        });
        put(&mut out, width, ends);
        out.extend(names);
        Ok(out.into())
    }
}

/// An object that is being put together.
#[derive(Default)]
pub(super) struct Object {
    /// The id of each field's name, and where its value starts.
    pub(super) fields: Vec<(usize, usize)>,
    pub(super) values: Vec<u8>,
}

impl Object {
    pub(super) fn read(encoded: &[u8]) -> Result<Self> {
        let mut cursor = Cursor(encoded);
        let header = Some(cursor.header()?).filter(|header| header & 3 == OBJECT).ok_or_else(malformed)?;
        let count = cursor.number(if header & 0x40 == 0 { 1 } else { 4 })?;
        let ids = cursor.numbers(count, (header >> 4 & 3) + 1)?;
        let offsets = cursor.numbers(count + 1, (header >> 2 & 3) + 1)?;
        Ok(Self { values: cursor.take(offsets[count])?.to_vec(), fields: ids.into_iter().zip(offsets).collect() })
    }

    /// Readers search the fields by name, so those are put in order. The values may lie in any.
    pub(super) fn write(mut self, names: &Names<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.fields.sort_by_key(|(id, _)| names.by_id.get(*id));
        let ids = self.fields.iter().map(|(id, _)| *id);
        let (id_width, offset_width) = (width_of(ids.clone().max().unwrap_or(0))?, width_of(self.values.len())?);
        let is_large = self.fields.len() > u8::MAX.into();
        out.push(u8::from(is_large) << 6 | (id_width - 1) << 4 | (offset_width - 1) << 2 | OBJECT);
        put(out, if is_large { 4 } else { 1 }, [self.fields.len()]);
        put(out, id_width, ids);
        put(out, offset_width, self.fields.iter().map(|(_, start)| *start).chain([self.values.len()]));
        out.extend(self.values);
        Ok(())
    }
}

/// Writes an array whose elements begin at `starts` in `values`.
pub(super) fn write_array(starts: Vec<usize>, values: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let (width, is_large) = (width_of(values.len())?, starts.len() > u8::MAX.into());
    out.push(u8::from(is_large) << 4 | (width - 1) << 2 | ARRAY);
    put(out, if is_large { 4 } else { 1 }, [starts.len()]);
    put(out, width, starts.into_iter().chain([values.len()]));
    out.extend_from_slice(values);
    Ok(())
}
