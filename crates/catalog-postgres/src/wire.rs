//! Messages to and from a server, and the ways in which that fails.

use std::io;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use lakecull_sql::{ErrorClass, SqlError};
use lakecull_tls::Stream;
use postgres_protocol::message::backend::{ErrorResponseBody, Header, Message};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// PostgreSQL sends nothing longer. The bytes of another kind of server would have the parser reserve gigabytes.
const LONGEST_MESSAGE: i32 = 1 << 30;
const READ_BYTES: usize = 1 << 16;

pub(crate) struct Wire {
    stream: Box<dyn Stream>,
    received: BytesMut,
}

impl Wire {
    pub(crate) fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, received: BytesMut::new() }
    }

    /// Sends the message that `write` makes.
    pub(crate) async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> io::Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.stream.write_all(&message).await?;
        self.stream.flush().await
    }

    /// The next message, other than those that a server may send at any time.
    pub(crate) async fn receive(&mut self) -> io::Result<Message> {
        loop {
            if Header::parse(&self.received)?.is_some_and(|header| header.len() > LONGEST_MESSAGE) {
                return Err(not_postgres());
            }
            match Message::parse(&mut self.received)? {
                Some(Message::NoticeResponse(_) | Message::ParameterStatus(_) | Message::NotificationResponse(_)) => {}
                Some(message) => return Ok(message),
                None => {
                    self.received.reserve(READ_BYTES);
                    if self.stream.read_buf(&mut self.received).await? == 0 {
                        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed it"));
                    }
                }
            }
        }
    }

    pub(crate) async fn shut_down(mut self) {
        let _ = self.stream.shutdown().await;
    }
}

pub(crate) fn not_postgres() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the server does not answer as PostgreSQL does; check the port")
}

pub(crate) fn lost(error: &io::Error) -> SqlError {
    SqlError::new(ErrorClass::Lost, format!("the connection to PostgreSQL failed: {error}"))
}

/// An error that the server sent.
#[derive(Default)]
pub(crate) struct Refusal {
    /// The SQLSTATE.
    pub(crate) code: String,
    message: String,
    ends_session: bool,
}

impl Refusal {
    pub(crate) fn read(body: &ErrorResponseBody) -> Self {
        let mut refusal = Self::default();
        for field in body.fields().iterator().map_while(Result::ok) {
            let value = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'C' => refusal.code = value,
                b'M' => refusal.message = value,
                // The first may be translated, and a pooler may leave out the second.
                b'S' | b'V' => refusal.ends_session |= value == "FATAL" || value == "PANIC",
                _ => {}
            }
        }
        refusal
    }

    /// The error of a statement. If the session ends with it, the connection is lost whatever the cause.
    pub(crate) fn of_statement(&self) -> SqlError {
        let error = self.error();
        if self.ends_session { SqlError::new(ErrorClass::Lost, error.to_string()) } else { error }
    }

    pub(crate) fn error(&self) -> SqlError {
        let class = match self.code.as_str() {
            // Serialization failure, deadlock, lock timeout, too many connections.
            "40001" | "40P01" | "55P03" | "53300" => ErrorClass::Busy,
            // A taken key, table or schema.
            "23505" | "42P07" | "42P06" => ErrorClass::Duplicate,
            // No such table, column, schema or database.
            "42P01" | "42703" | "3F000" | "3D000" => ErrorClass::Missing,
            // The server is ending the session.
            code if code.starts_with("08") || code.starts_with("57P") || code.starts_with("25P0") => ErrorClass::Lost,
            _ => ErrorClass::Other,
        };
        SqlError::new(class, format!("PostgreSQL: {}", self.message))
    }
}
