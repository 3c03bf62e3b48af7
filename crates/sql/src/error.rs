use std::fmt;

use lakecull_core::{Error, ErrorKind};

/// Database failures, sorted by what the caller does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// A lock could not be had, or a deadlock was broken. Roll back and try again.
    Busy,
    /// A unique key is taken.
    Duplicate,
    /// The database, or a schema, table or column in it, does not exist.
    Missing,
    /// The file is not a database of this kind.
    Foreign,
    /// The connection failed. Whether the statements took effect is unknown.
    Lost,
    /// The database refused for some other reason.
    Other,
}

/// A failure of the database or of the way to it.
#[derive(Clone, Debug)]
pub struct SqlError {
    class: ErrorClass,
    message: String,
}

impl SqlError {
    /// An error whose message is complete, and holds no password.
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self { class, message: message.into() }
    }

    /// What the caller does about it.
    pub fn class(&self) -> ErrorClass {
        self.class
    }

    /// The class of the database failure that an error was made from, if it was.
    pub fn class_of(error: &Error) -> Option<ErrorClass> {
        std::error::Error::source(error)?.downcast_ref().map(Self::class)
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SqlError {}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        let kind = match error.class {
            ErrorClass::Missing => ErrorKind::NotFound,
            ErrorClass::Foreign => ErrorKind::Unsupported,
            _ => ErrorKind::Unavailable,
        };
        Self::new(kind, error.message.clone()).with_source(error)
    }
}
