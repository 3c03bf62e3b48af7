//! What a helper and its parent say to each other. Each message follows its length.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use lakecull_sql::{Cell, ErrorClass};
use serde::{Deserialize, Serialize};

pub(super) const BUFFER_BYTES: usize = 1 << 16;

#[derive(Serialize, Deserialize)]
pub(super) enum Request<'a> {
    Open { path: Cow<'a, Path>, create: bool },
    Run(Cow<'a, [String]>),
    Close,
}

/// A request gets any number of rows, and then one of the others.
#[derive(Serialize, Deserialize)]
pub(super) enum Reply<'a> {
    Row {
        statement: usize,
        #[serde(borrow)]
        values: Vec<Value<'a>>,
    },
    Done(Vec<u64>),
    Failed {
        #[serde(with = "Class")]
        class: ErrorClass,
        message: String,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorClass")]
enum Class {
    Busy,
    Duplicate,
    Missing,
    Foreign,
    Lost,
    Other,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Value<'a> {
    Null,
    Integer(i64),
    Bytes(#[serde(borrow, with = "serde_bytes")] &'a [u8]),
}

impl<'a> Value<'a> {
    pub(super) fn of(cell: Cell<'a>) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Integer(value) => Self::Integer(value),
            Cell::Bytes(bytes) => Self::Bytes(bytes),
        }
    }

    pub(super) fn cell(self) -> Cell<'a> {
        match self {
            Self::Null => Cell::Null,
            Self::Integer(value) => Cell::Integer(value),
            Self::Bytes(bytes) => Cell::Bytes(bytes),
        }
    }
}

pub(super) fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let length = (body.len() as u64).to_le_bytes();
    Ok([length.as_slice(), body.as_slice()].concat())
}

/// Blocks until a message has come.
pub(super) fn read_body(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let mut body = vec![0; usize::try_from(u64::from_le_bytes(length)).map_err(io::Error::other)?];
    from.read_exact(&mut body)?;
    Ok(body)
}

pub(super) fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_read_back_and_one_that_is_cut_short_is_an_error() {
        let cells = [Cell::Null, Cell::Integer(i64::MIN), Cell::Bytes(b""), Cell::Bytes(b"\0\xff")];
        let row = frame(&Reply::Row { statement: 3, values: cells.map(Value::of).into() }).unwrap();
        let body = read_body(&mut row.as_slice()).unwrap();
        let Reply::Row { statement: 3, values } = decode::<Reply<'_>>(&body).unwrap() else { panic!("not the row") };
        assert_eq!(values.into_iter().map(Value::cell).collect::<Vec<_>>(), cells);
        assert!(read_body(&mut &row[..row.len() - 1]).is_err());

        let failure = frame(&Reply::Failed { class: ErrorClass::Busy, message: "locked".to_owned() }).unwrap();
        let body = read_body(&mut failure.as_slice()).unwrap();
        assert!(matches!(decode::<Reply<'_>>(&body).unwrap(), Reply::Failed { class: ErrorClass::Busy, .. }));
    }
}
