//! What clients and executors tell the scheduler, and its bytes.
//!
//! A client's step is a job, whose tasks are divided into shares. A share may be run several times, and one run's reply
//! counts. Every call can be repeated without harm.

use std::fmt;

use bytes::Bytes;
use lakecull_core::{Error, ErrorKind, Result};
use lakecull_exec::ops::TaskOutput;
use lakecull_storage::Usage;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use uuid::Uuid;

/// The encoding names no fields, so another build could misread it. The last number rises whenever a serialised type
/// changes.
pub(crate) const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "/9");
pub(crate) const BUILD_HEADER: &str = "lakecull-build";
pub(crate) const CALL_PATH: &str = "/lakecull";

/// Names a job, a run or an executor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Id(pub(crate) u128);

impl Id {
    pub(crate) fn fresh() -> Self {
        Self(Uuid::new_v4().as_u128())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Uuid::from_u128(self.0).fmt(f)
    }
}

/// One executor's try at one share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) job: Id,
    pub(crate) share: u32,
    pub(crate) id: Id,
}

/// A request to the scheduler. Each variant says what it is answered with.
#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    /// From a client, or each second from an executor. The number of executors, as a `usize`.
    Hello { executor: Option<Id> },
    /// From an executor that stops. Nothing.
    Goodbye { executor: Id },
    /// A client leaves an encoded `Job`, and the encoded tasks of each share. Nothing.
    Open { job: Id, work: ByteBuf, shares: Vec<ByteBuf> },
    /// The client has dealt with `seen` events, and waits briefly for more. [`News`], unless the job is unknown.
    Poll { job: Id, seen: usize },
    /// The client has finished or given up, so the scheduler forgets the job. Nothing.
    Close { job: Id },
    /// The share's tasks, unless it has no need of this run.
    Start(Run),
    /// The encoded `Job`, if it is still open.
    Fetch { job: Id },
    /// A run is alive, and has dealt with so many rows. Whether it is still wanted.
    Beat { run: Run, rows: u64 },
    /// Passes a notice on, and waits for the client. Whether the client has dealt with it.
    Tell { run: Run, notice: Notice },
    /// A run has ended, with an encoded [`Reply`] or without. Nothing.
    Finish { run: Run, rows: u64, reply: Result<ByteBuf, Failure> },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct News {
    /// All that the client has not yet seen.
    pub(crate) events: Vec<Event>,
    /// The rows that the job has dealt with. It never falls.
    pub(crate) rows: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    Notice(Notice),
    /// Once for each share.
    Replied {
        share: u32,
        reply: ByteBuf,
    },
    /// The job cannot go on.
    Failed(Failure),
}

/// What hands a run's files over to the client.
///
/// The client removes every file that it was told of and does not commit. That misses only a file which is finished after
/// the client has gone, so a run keeps its files only once the client has seen [`Wrote`](Self::Wrote).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// The run is about to create this file.
    WillWrite(String),
    /// All of the run's files are complete. The client must be able to see this one.
    Wrote(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
}

/// The result of one share.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    /// One for each of its tasks, in order: the output, or the message that a file has gone.
    pub(crate) outputs: Vec<Result<TaskOutput, String>>,
    /// A data file that the executor cannot find, which the client should then not find either.
    pub(crate) unseen: Option<String>,
    pub(crate) usage: Usage,
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = postcard::to_stdvec(value)
        .map_err(|error| Error::unsupported(format!("this change cannot be sent to a cluster: {error}")))?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: impl Into<Bytes>) -> Result<T> {
    let bytes = bytes.into();
    let intact = bytes.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body) == u32::from_le_bytes(**sum));
    let (body, _) = intact.ok_or_else(|| Error::unavailable("a message within the cluster arrived damaged"))?;
    match postcard::take_from_bytes(body) {
        Ok((value, [])) => Ok(value),
        _ => Err(Error::unsupported(format!("a message within the cluster cannot be read; {SAME_SOURCE}"))),
    }
}

pub(crate) const SAME_SOURCE: &str = "build the client, the scheduler and the executors from the same source";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_damage_is_noticed() {
        let bytes = encode(&vec![1_u64, 2, 3]).unwrap();
        assert_eq!(decode::<Vec<u64>>(bytes.clone()).unwrap(), [1, 2, 3]);
        for place in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[place] ^= 1;
            assert!(decode::<Vec<u64>>(flipped).is_err() && decode::<Vec<u64>>(bytes[..place].to_vec()).is_err());
        }
    }

    #[test]
    fn a_message_of_another_shape_is_refused() {
        assert!(decode::<u8>(encode(&(7_u8, 8_u8)).unwrap()).unwrap_err().to_string().contains("same source"));
    }
}
