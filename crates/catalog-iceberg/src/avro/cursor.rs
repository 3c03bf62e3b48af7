use lakecull_core::Result;

use super::{AvroType, malformed};

/// Reads values off the front of some bytes.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(length).ok_or_else(|| malformed("it is cut short"))?;
        self.0 = rest;
        Ok(taken)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| malformed("it is cut short"))
    }

    #[inline]
    pub(crate) fn long(&mut self) -> Result<i64> {
        let mut zigzag = 0_u64;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte & 0x80 == 0 {
                self.0 = &self.0[index + 1..];
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err(malformed("a number is cut short, or too long"))
    }

    #[inline]
    pub(crate) fn size(&mut self) -> Result<usize> {
        usize::try_from(self.long()?).map_err(|_| malformed("a length is negative"))
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.size()?;
        self.take(length)
    }

    /// Reads which branch of a union follows. Any other type is its own branch.
    #[inline]
    pub(crate) fn branch<'s>(&mut self, avro_type: &'s AvroType) -> Result<&'s AvroType> {
        match avro_type {
            AvroType::Union(branches) => {
                branches.get(self.size()?).ok_or_else(|| malformed("a union has no such branch"))
            }
            other => Ok(other),
        }
    }

    #[inline]
    pub(crate) fn integer(&mut self, avro_type: &AvroType) -> Result<Option<i64>> {
        match self.branch(avro_type)? {
            AvroType::Null => Ok(None),
            AvroType::Int | AvroType::Long => self.long().map(Some),
            _ => Err(malformed("an integer was expected")),
        }
    }

    pub(crate) fn int(&mut self, avro_type: &AvroType) -> Result<Option<i32>> {
        self.integer(avro_type)?
            .map(|value| i32::try_from(value).map_err(|_| malformed("an int is too large")))
            .transpose()
    }

    pub(crate) fn count(&mut self, avro_type: &AvroType) -> Result<Option<u64>> {
        self.integer(avro_type)?
            .map(|value| u64::try_from(value).map_err(|_| malformed("a count is negative")))
            .transpose()
    }

    pub(crate) fn boolean(&mut self, avro_type: &AvroType) -> Result<Option<bool>> {
        match self.branch(avro_type)? {
            AvroType::Null => Ok(None),
            AvroType::Boolean => Ok(Some(self.array()? != [0])),
            _ => Err(malformed("a boolean was expected")),
        }
    }

    #[inline]
    pub(crate) fn blob(&mut self, avro_type: &AvroType) -> Result<Option<&'a [u8]>> {
        match self.branch(avro_type)? {
            AvroType::Null => Ok(None),
            AvroType::Bytes => self.bytes().map(Some),
            _ => Err(malformed("bytes were expected")),
        }
    }

    pub(crate) fn text(&mut self, avro_type: &AvroType) -> Result<Option<&'a str>> {
        self.blob(avro_type)?
            .map(|bytes| str::from_utf8(bytes).map_err(|_| malformed("a string is not UTF-8")))
            .transpose()
    }

    /// Calls `item` for each item of an array that may be null, and says whether there was an array.
    pub(crate) fn list(
        &mut self,
        avro_type: &AvroType,
        mut item: impl FnMut(&mut Self, &AvroType) -> Result<()>,
    ) -> Result<bool> {
        match self.branch(avro_type)? {
            AvroType::Null => Ok(false),
            AvroType::Array(items) => self.items(|cursor| item(cursor, items)).map(|()| true),
            _ => Err(malformed("an array was expected")),
        }
    }

    /// Calls `item` for each item in the blocks of an array or map.
    pub(crate) fn items(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                self.size()?;
            }
            for _ in 0..count.unsigned_abs() {
                let before = self.0.len();
                item(self)?;
                if self.0.len() == before {
                    return Err(malformed("an array's items take no room"));
                }
            }
        }
    }

    /// Steps over a value, and returns its bytes.
    pub(crate) fn raw(&mut self, avro_type: &AvroType) -> Result<&'a [u8]> {
        let start = self.0;
        self.skip(avro_type)?;
        Ok(&start[..start.len() - self.0.len()])
    }

    #[inline]
    pub(crate) fn skip(&mut self, avro_type: &AvroType) -> Result<()> {
        match avro_type {
            AvroType::Int | AvroType::Long => self.long().map(drop),
            AvroType::Bytes => self.bytes().map(drop),
            other => self.skip_other(other),
        }
    }

    fn skip_other(&mut self, avro_type: &AvroType) -> Result<()> {
        match avro_type {
            AvroType::Null => Ok(()),
            AvroType::Int | AvroType::Long | AvroType::Bytes => self.skip(avro_type),
            AvroType::Boolean => self.take(1).map(drop),
            AvroType::Float => self.take(4).map(drop),
            AvroType::Double => self.take(8).map(drop),
            AvroType::Fixed(size) => self.take(*size).map(drop),
            AvroType::Array(items) => match &**items {
                // A fast path for metrics, which are most of a manifest.
                AvroType::Record(members) if members.len() == 2 => self.items(|cursor| {
                    cursor.skip(&members[0].avro_type).and_then(|()| cursor.skip(&members[1].avro_type))
                }),
                items => self.items(|cursor| cursor.skip(items)),
            },
            AvroType::Map(values) => self.items(|cursor| cursor.bytes().and_then(|_| cursor.skip(values))),
            AvroType::Union(_) => self.branch(avro_type).and_then(|branch| self.skip(branch)),
            AvroType::Record(members) => members.iter().try_for_each(|member| self.skip(&member.avro_type)),
        }
    }
}
