//! Scripts, over the simple query protocol.

use std::io;

use async_trait::async_trait;
use fallible_iterator::FallibleIterator;
use lakecull_sql::{Cell, Connection, ErrorClass, RowSink, SqlError};
use postgres_protocol::message::backend::{DataRowBody, Message};
use postgres_protocol::message::frontend;

use crate::wire::{Refusal, Wire, lost};

const BOOL_OID: u32 = 16;
const BYTEA_OID: u32 = 17;

pub(crate) struct PostgresConnection(pub(crate) Wire);

impl PostgresConnection {
    /// The outer error is the connection's, and the inner one the server's.
    async fn exchange(&mut self, script: &[String], sink: &mut RowSink<'_>) -> io::Result<Result<Vec<u64>, SqlError>> {
        self.0.send(|message| frontend::query(&script.join(";\n"), message)).await?;
        let (mut affected, mut types, mut failure) = (Vec::with_capacity(script.len()), Vec::new(), None);
        loop {
            match self.0.receive().await? {
                Message::DataRow(row) => hand_over(&row, &types, affected.len(), sink)?,
                Message::RowDescription(columns) => {
                    types = columns.fields().map(|column| Ok(column.type_oid())).collect()?
                }
                // The tag ends with the number of rows, if the statement has one.
                Message::CommandComplete(done) => {
                    affected.push(done.tag()?.rsplit(' ').next().and_then(|rows| rows.parse().ok()).unwrap_or(0));
                }
                Message::ErrorResponse(body) => match Refusal::read(&body).of_statement() {
                    error if error.class() == ErrorClass::Lost => return Ok(Err(error)),
                    error => failure = Some(error),
                },
                Message::ReadyForQuery(_) => return Ok(failure.map_or(Ok(affected), Err)),
                _ => return Err(io::Error::other("the server sent a message that no query asks for")),
            }
        }
    }
}

#[async_trait]
impl Connection for PostgresConnection {
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        self.exchange(script, sink).await.map_err(|error| lost(&error))?
    }

    async fn close(mut self: Box<Self>) {
        let terminate = |message: &mut _| {
            frontend::terminate(message);
            Ok(())
        };
        let _ = self.0.send(terminate).await;
        self.0.shut_down().await;
    }
}

fn hand_over(row: &DataRowBody, types: &[u32], statement: usize, sink: &mut RowSink<'_>) -> io::Result<()> {
    let (mut ranges, mut cells, mut blobs) = (row.ranges(), Vec::with_capacity(types.len()), Vec::new());
    while let Some(range) = ranges.next()? {
        let cell = match (range.and_then(|range| row.buffer().get(range)), types.get(cells.len())) {
            (None, _) => Cell::Null,
            (Some(text), Some(&BOOL_OID)) => Cell::Integer((text == b"t").into()),
            (Some(text), Some(&BYTEA_OID)) => {
                let blob = bytea(text).ok_or_else(|| io::Error::other("the server sent a malformed bytea"))?;
                blobs.push((cells.len(), blob));
                Cell::Null
            }
            (Some(text), _) => Cell::Bytes(text),
        };
        cells.push(cell);
    }
    for (column, blob) in &blobs {
        cells[*column] = Cell::Bytes(blob);
    }
    sink(statement, &cells);
    Ok(())
}

/// Reads both of the forms that the server's `bytea_output` chooses between.
fn bytea(mut text: &[u8]) -> Option<Vec<u8>> {
    let byte = |digits: &[u8], radix| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    if let Some(hex) = text.strip_prefix(br"\x") {
        return hex.chunks(2).map(|digits| byte(digits, 16)).collect();
    }
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (next, rest) = match text {
            [] => return Some(bytes),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', rest @ ..] => (byte(rest.get(..3)?, 8)?, &rest[3..]),
            [plain, rest @ ..] => (*plain, rest),
        };
        bytes.push(next);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bytea_reads_the_same_in_both_forms() {
        for text in [r"\x5c7800c3a9", r"\\x\000\303\251"] {
            assert_eq!(bytea(text.as_bytes()).unwrap(), "\\x\0é".as_bytes());
        }
        assert_eq!([bytea(b""), bytea(br"\x"), bytea(br"a\9")], [Some(vec![]), Some(vec![]), None]);
    }
}
