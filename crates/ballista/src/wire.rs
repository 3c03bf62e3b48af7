//! What client and executors tell each other, and its bytes.
//!
//! A job has a folder of its own in the table's storage. The client puts two files there: the delete task, which holds the
//! predicate and its keys, and the list of data files. A Ballista task is only a [`Ticket`] for a part of that list.

use std::fmt::Write;
use std::ops::Range;

use lakecull_core::{Error, ErrorKind, Result};
use lakecull_exec::ops::FileOutcome;
use lakecull_storage::Usage;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The encoding names no fields, so another build could misread it. The last number rises whenever a serialised type
/// changes.
const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "/7");
const FAILURE_MARK: &str = "lakecull-failure-";

/// Its presence is also the executors' lease on the folder.
pub(crate) fn delete_task_file(folder: &str) -> String {
    format!("{folder}task")
}

pub(crate) fn list_file(folder: &str) -> String {
    format!("{folder}files")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) task: u64,
    /// Where the task's data files are in the list.
    pub(crate) bytes: Range<u64>,
}

/// The result of one task.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    /// One for each of its files, in order: the outcome, or the message that a file has gone.
    pub(crate) outcomes: Vec<Result<FileOutcome, String>>,
    pub(crate) usage: Usage,
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = postcard::to_stdvec(&(BUILD, value))
        .map_err(|error| Error::unsupported(format!("this delete cannot be sent to a cluster: {error}")))?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let damaged = || Error::unavailable("a message between client and executor arrived damaged; try again");
    let (body, checksum) = bytes.split_last_chunk().ok_or_else(damaged)?;
    if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
        return Err(damaged());
    }
    let (build, body): (&str, _) = postcard::take_from_bytes(body).map_err(|_| damaged())?;
    let mismatch = || {
        let remedy = "build the client, the scheduler and the executors from the same source";
        Error::unsupported(format!("lakecull {BUILD} cannot read what lakecull {build} sent; {remedy}"))
    };
    match (build == BUILD).then(|| postcard::take_from_bytes(body)) {
        Some(Ok((value, []))) => Ok(value),
        _ => Err(mismatch()),
    }
}

/// Ballista passes on a failure as text that it quotes and escapes, so the error travels inside that as digits.
pub(crate) fn failure_text(error: &Error) -> String {
    let mut text = format!("{error} {FAILURE_MARK}");
    for byte in postcard::to_stdvec(&(error.kind(), error.to_string())).unwrap_or_default() {
        let _ = write!(text, "{byte:02x}");
    }
    text
}

/// The error that [`failure_text`] put somewhere in this text.
pub(crate) fn failure_in(text: &str) -> Option<Error> {
    let digits = text.rsplit_once(FAILURE_MARK)?.1.as_bytes().chunks_exact(2);
    let bytes: Vec<u8> = digits.map_while(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect();
    let (kind, message): (ErrorKind, String) = postcard::from_bytes(&bytes).ok()?;
    Some(Error::new(kind, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_damage_is_noticed() {
        let bytes = encode(&vec![1_u64, 2, 3]).unwrap();
        assert_eq!(decode::<Vec<u64>>(&bytes).unwrap(), [1, 2, 3]);
        for place in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[place] ^= 1;
            assert!(decode::<Vec<u64>>(&flipped).is_err() && decode::<Vec<u64>>(&bytes[..place]).is_err());
        }
    }

    #[test]
    fn another_build_is_refused_by_name() {
        let mut bytes = postcard::to_stdvec(&("9.9.9/1", 7_u8)).unwrap();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        assert!(decode::<u8>(&bytes).unwrap_err().to_string().contains("lakecull 9.9.9/1 sent"));
        assert!(decode::<u8>(&encode(&(7_u8, 8_u8)).unwrap()).is_err());
    }

    #[test]
    fn a_failure_survives_quoting() {
        let error = Error::corrupt("\"é\\\n\" lakecull-failure-00 is damaged");
        let found = failure_in(&format!("Job failed: {:?}", format!("{:?}", Some(failure_text(&error))))).unwrap();
        assert_eq!((found.kind(), found.to_string()), (error.kind(), error.to_string()));
        assert!(failure_in("the executor ran out of memory").is_none());
    }
}
