use std::fmt;

use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use crate::Conflict;

/// The result of anything in lakecull that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Errors, sorted by what the caller does next.
///
/// After every kind but [`CommitUnknown`](Self::CommitUnknown) the table is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong: correct the predicate, name, option or input.
    InvalidInput,
    /// A lake, table, snapshot or file does not exist.
    NotFound,
    /// The request is valid, but lakecull cannot carry it out exactly.
    Unsupported,
    /// Another writer got there first: run again, or ask for retries. See [`Error::conflict`].
    Conflict,
    /// A guard such as a row limit stopped the change.
    Guard,
    /// The catalog or the storage failed or refused: try again once it is back.
    Unavailable,
    /// The table's metadata or files contradict their format: repair the table.
    Corrupt,
    /// The caller asked the operation to stop.
    Cancelled,
    /// The commit was sent and its fate could not be learned: look at the history before running again.
    CommitUnknown,
}

/// A failure, with a message that names its cause and, where there is one, the remedy.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    conflict: Option<Conflict>,
    files_left: Vec<String>,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of the given kind. The message must be complete without the source.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), conflict: None, files_left: Vec::new(), source: None }))
    }

    /// An [`ErrorKind::InvalidInput`].
    #[doc(hidden)]
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// An [`ErrorKind::NotFound`].
    #[doc(hidden)]
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// An [`ErrorKind::Unsupported`].
    #[doc(hidden)]
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An [`ErrorKind::Unavailable`].
    #[doc(hidden)]
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// An [`ErrorKind::Corrupt`].
    #[doc(hidden)]
    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// Puts what was being done in front of the message.
    #[must_use]
    #[doc(hidden)]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Changes the kind, for a caller that knows better what the failure means.
    #[must_use]
    #[doc(hidden)]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Keeps the underlying error for [`std::error::Error::source`].
    #[must_use]
    #[doc(hidden)]
    pub fn with_source(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    /// Names files that the failed operation wrote and did not remove.
    #[must_use]
    #[doc(hidden)]
    pub fn with_files_left(mut self, locations: Vec<String>) -> Self {
        self.0.files_left.extend(locations);
        self
    }

    /// What the caller should do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What was lost, and to whom, when the kind is [`ErrorKind::Conflict`].
    pub fn conflict(&self) -> Option<&Conflict> {
        self.0.conflict.as_ref()
    }

    /// Files that the operation wrote and left in storage: removal failed, or the commit is in doubt.
    pub fn files_left(&self) -> &[String] {
        &self.0.files_left
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_FILES_SHOWN: usize = 20;
        f.write_str(&self.0.message)?;
        let (shown, rest) = self.0.files_left.split_at(self.0.files_left.len().min(MOST_FILES_SHOWN));
        if !shown.is_empty() {
            write!(f, "; files left in storage: {}", shown.join(", "))?;
        }
        if !rest.is_empty() {
            write!(f, " and {} more", rest.len())?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<Conflict> for Error {
    fn from(conflict: Conflict) -> Self {
        let mut error = Self::new(ErrorKind::Conflict, conflict.to_string());
        error.0.conflict = Some(conflict);
        error
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::invalid(error.to_string()).with_source(error)
    }
}

/// Adds two counts that came from a catalog or a file, which can hold anything.
pub fn add_counts(left: u64, right: u64) -> Result<u64> {
    left.checked_add(right).ok_or_else(|| Error::corrupt("the table's recorded counts add up to more than 64 bits"))
}
