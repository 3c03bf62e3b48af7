use lakecull_core::{Error, Result};

/// One value, as a driver hands it over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    /// NULL.
    Null,
    /// An integer, or a boolean as 0 or 1.
    Integer(i64),
    /// Anything else: the bytes of a string or blob, or the database's text for the value.
    Bytes(&'a [u8]),
}

/// What one statement gave.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    /// The rows that an INSERT, UPDATE or DELETE matched.
    pub affected: u64,
    width: usize,
    slots: Vec<Slot>,
    /// Each byte string, behind its length. One buffer for all keeps a large result small and quick to free.
    heap: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
enum Slot {
    Null,
    Integer(i64),
    Bytes { at: usize },
}

impl Rows {
    /// Adds a row.
    pub fn push(&mut self, cells: &[Cell<'_>]) {
        self.push_each(cells.iter().copied());
    }

    /// Adds a row, a value at a time.
    #[inline]
    pub fn push_each<'a>(&mut self, cells: impl ExactSizeIterator<Item = Cell<'a>>) {
        self.width = cells.len();
        for cell in cells {
            self.slots.push(match cell {
                Cell::Null => Slot::Null,
                Cell::Integer(value) => Slot::Integer(value),
                Cell::Bytes(bytes) => {
                    let at = self.heap.len();
                    self.heap.extend_from_slice(&bytes.len().to_ne_bytes());
                    self.heap.extend_from_slice(bytes);
                    Slot::Bytes { at }
                }
            });
        }
    }

    /// The rows, in the order they came.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        self.slots.chunks(self.width.max(1)).map(|slots| Row(Cells::Stored { slots, heap: &self.heap }))
    }

    /// The first row.
    pub fn first(&self) -> Option<Row<'_>> {
        self.iter().next()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.iter().len()
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }
}

/// One row. Its getters count columns from 0, and report a value of the wrong kind as `Corrupt`.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a>(Cells<'a>);

#[derive(Clone, Copy, Debug)]
enum Cells<'a> {
    Passing(&'a [Cell<'a>]),
    Stored { slots: &'a [Slot], heap: &'a [u8] },
}

impl<'a> Row<'a> {
    /// A row of these values.
    pub fn new(cells: &'a [Cell<'a>]) -> Self {
        Self(Cells::Passing(cells))
    }

    /// A value as it came; NULL past the last column.
    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'a> {
        match self.0 {
            Cells::Passing(cells) => cells.get(column).copied().unwrap_or(Cell::Null),
            Cells::Stored { slots, heap } => match slots.get(column) {
                None | Some(Slot::Null) => Cell::Null,
                Some(Slot::Integer(value)) => Cell::Integer(*value),
                Some(Slot::Bytes { at }) => heap[*at..]
                    .split_first_chunk()
                    .map_or(Cell::Null, |(length, rest)| Cell::Bytes(&rest[..usize::from_ne_bytes(*length)])),
            },
        }
    }

    /// An integer, or none for NULL.
    #[inline]
    pub fn optional_integer(&self, column: usize) -> Result<Option<i64>> {
        match self.cell(column) {
            Cell::Null => Ok(None),
            Cell::Integer(value) => Ok(Some(value)),
            Cell::Bytes(bytes) => {
                let value = str::from_utf8(bytes).ok().and_then(|text| text.parse().ok());
                value.map(Some).ok_or_else(|| self.unexpected(column, "an integer"))
            }
        }
    }

    /// An integer.
    #[inline]
    pub fn integer(&self, column: usize) -> Result<i64> {
        self.optional_integer(column)?.ok_or_else(|| self.unexpected(column, "an integer"))
    }

    /// An integer that is not negative.
    #[inline]
    pub fn count(&self, column: usize) -> Result<u64> {
        u64::try_from(self.integer(column)?).map_err(|_| self.unexpected(column, "a count"))
    }

    /// A boolean, or none for NULL.
    pub fn flag(&self, column: usize) -> Result<Option<bool>> {
        match self.cell(column) {
            Cell::Null => Ok(None),
            Cell::Integer(value) => Ok(Some(value != 0)),
            Cell::Bytes(b"1" | b"t" | b"true") => Ok(Some(true)),
            Cell::Bytes(b"0" | b"f" | b"false") => Ok(Some(false)),
            Cell::Bytes(_) => Err(self.unexpected(column, "a boolean")),
        }
    }

    /// A string, or none for NULL.
    #[inline]
    pub fn optional_text(&self, column: usize) -> Result<Option<&'a str>> {
        match self.cell(column) {
            Cell::Null => Ok(None),
            Cell::Bytes(bytes) => str::from_utf8(bytes).map(Some).map_err(|_| self.unexpected(column, "UTF-8 text")),
            Cell::Integer(_) => Err(self.unexpected(column, "text")),
        }
    }

    /// A string.
    pub fn text(&self, column: usize) -> Result<&'a str> {
        self.optional_text(column)?.ok_or_else(|| self.unexpected(column, "text"))
    }

    #[cold]
    fn unexpected(&self, column: usize, wanted: &str) -> Error {
        let show = |cell| match cell {
            Cell::Null => "NULL".to_owned(),
            Cell::Integer(value) => value.to_string(),
            Cell::Bytes(bytes) => format!("{:?}", String::from_utf8_lossy(&bytes[..bytes.len().min(60)])),
        };
        Error::corrupt(format!(
            "the catalog holds {} where {wanted} belongs, in the row that starts with {}",
            show(self.cell(column)),
            show(self.cell(0))
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_rows_read_back_and_an_empty_string_is_not_null() {
        let mut rows = Rows::default();
        rows.push(&[Cell::Integer(-1), Cell::Bytes(b""), Cell::Null]);
        rows.push(&[Cell::Bytes(b"42"), Cell::Bytes("é".as_bytes()), Cell::Bytes(b"t")]);
        let read = |row: Row<'_>| (row.integer(0).unwrap(), row.text(1).unwrap().to_owned(), row.flag(2).unwrap());
        let all: Vec<_> = rows.iter().map(read).collect();
        assert_eq!(all, [(-1, String::new(), None), (42, "é".to_owned(), Some(true))]);
        assert!(rows.first().unwrap().count(0).is_err());
    }
}
