//! How far each share of one job has come. It decides which runs count, and which shares must run again.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use lakecull_core::ErrorKind;
use serde_bytes::ByteBuf;

use crate::wire::{Event, Failure, Id, News, Run};

const MOST_RUNS: u32 = 4;
/// A client calls at least every second, so one that is silent for this long has gone.
const CLIENT_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Progress {
    shares: Vec<Share>,
    /// Those that the client has not confirmed.
    events: VecDeque<Event>,
    /// How many it has.
    pub(super) seen: usize,
    pub(super) is_closed: bool,
    last_poll: Instant,
    /// When some share was last running, or all were last given tickets.
    last_activity: Instant,
    last_staffed: Instant,
}

struct Share {
    /// Encoded, and dropped once they are answered.
    tasks: ByteBuf,
    state: State,
    runs: u32,
    /// The most that any run has dealt with.
    rows: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    NeedsTicket,
    /// Ballista has been asked to bring it to an executor.
    Queued,
    Running {
        id: Id,
        heard: Instant,
    },
    Ended,
}

/// What Ballista should be asked for.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Due {
    pub(super) shares: Vec<u32>,
    /// Whether the earlier tickets are given up.
    pub(super) replaces_earlier: bool,
}

impl Progress {
    pub(super) fn new(shares: Vec<ByteBuf>, now: Instant) -> Self {
        let shares = shares.into_iter().map(|tasks| Share { tasks, state: State::NeedsTicket, runs: 0, rows: 0 });
        Self {
            shares: shares.collect(),
            events: VecDeque::new(),
            seen: 0,
            is_closed: false,
            last_poll: now,
            last_activity: now,
            last_staffed: now,
        }
    }

    /// The share's tasks. None if it is answered or another run has it, so that a second ticket does no harm.
    pub(super) fn start(&mut self, run: Run, now: Instant) -> Option<ByteBuf> {
        let share = self.shares.get_mut(run.share as usize)?;
        match share.state {
            State::NeedsTicket | State::Queued => share.runs += 1,
            State::Running { id, .. } if id == run.id => {}
            State::Running { .. } | State::Ended => return None,
        }
        (share.state, self.last_activity) = (State::Running { id: run.id, heard: now }, now);
        Some(share.tasks.clone())
    }

    /// Whether the run still counts.
    pub(super) fn beat(&mut self, run: Run, rows: u64, now: Instant) -> bool {
        let is_current = |share: &&mut Share| matches!(share.state, State::Running { id, .. } if id == run.id);
        let Some(share) = self.shares.get_mut(run.share as usize).filter(is_current) else { return false };
        (share.state, share.rows) = (State::Running { id: run.id, heard: now }, share.rows.max(rows));
        true
    }

    /// Only the share's current run is listened to.
    pub(super) fn finish(&mut self, run: Run, rows: u64, reply: Result<ByteBuf, Failure>, now: Instant) {
        if !self.beat(run, rows, now) {
            return;
        }
        match reply {
            Ok(reply) => self.end(run.share, Event::Replied { share: run.share, reply }),
            Err(failure) => self.fail(run.share, failure),
        }
    }

    /// Returns how many events the client must have seen for this to be among them.
    pub(super) fn tell(&mut self, event: Event) -> usize {
        self.events.push_back(event);
        self.seen + self.events.len()
    }

    /// The client has seen so many events.
    pub(super) fn confirm(&mut self, seen: usize, now: Instant) {
        let confirmed = seen.saturating_sub(self.seen).min(self.events.len());
        self.events.drain(..confirmed);
        (self.seen, self.last_poll) = (self.seen + confirmed, now);
    }

    pub(super) fn has_news(&self) -> bool {
        !self.events.is_empty()
    }

    pub(super) fn news(&self) -> News {
        let rows = self.shares.iter().fold(0, |rows, share| share.rows.saturating_add(rows));
        News { events: self.events.iter().cloned().collect(), rows }
    }

    /// Gives up on whatever has been silent for too long. Ballista alone would wait for ever if a message were lost.
    pub(super) fn review(&mut self, has_executor: bool, timeout: Duration, now: Instant) -> Due {
        self.is_closed |= now - self.last_poll > CLIENT_PATIENCE;
        let (seconds, kind) = (timeout.as_secs(), ErrorKind::Unavailable);
        if has_executor {
            self.last_staffed = now;
        } else if now - self.last_staffed > timeout {
            self.last_staffed = now;
            self.tell(Event::Failed(Failure {
                kind,
                message: format!("it has had no executor for {seconds} seconds"),
            }));
        }
        for (share, state) in (0..).zip(self.shares.iter().map(|share| share.state).collect::<Vec<_>>()) {
            let State::Running { heard, .. } = state else { continue };
            self.last_activity = now;
            if now - heard > timeout {
                log::warn!("a run of share {share} has been silent for {seconds} seconds");
                self.fail(share, Failure { kind, message: format!("its executor was silent for {seconds} seconds") });
            }
        }
        // The tickets were lost, or the executors are busy with other jobs. Asking again is right in both cases.
        let replaces_earlier = now - self.last_activity > timeout;
        if replaces_earlier {
            self.last_activity = now;
        }
        let mut due = Due { shares: Vec::new(), replaces_earlier };
        for (index, share) in (0..).zip(&mut self.shares) {
            if share.state == State::NeedsTicket || (replaces_earlier && share.state == State::Queued) {
                share.state = State::Queued;
                due.shares.push(index);
            }
        }
        due
    }

    fn fail(&mut self, index: u32, mut failure: Failure) {
        let share = &mut self.shares[index as usize];
        if failure.kind == ErrorKind::Unavailable {
            if share.runs < MOST_RUNS {
                share.state = State::NeedsTicket;
                return;
            }
            failure.message.push_str(&format!(" (the last of {MOST_RUNS} tries)"));
        }
        self.end(index, Event::Failed(failure));
    }

    fn end(&mut self, index: u32, event: Event) {
        let share = &mut self.shares[index as usize];
        (share.state, share.tasks) = (State::Ended, ByteBuf::new());
        self.tell(event);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(10);

    /// A job of two shares, which have their tickets, and its clock.
    fn job() -> (Progress, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        let mut job = Progress::new(vec![ByteBuf::from("a"), ByteBuf::from("b")], start);
        assert_eq!(job.review(true, TIMEOUT, start).shares, [0, 1]);
        (job, move |seconds| start + Duration::from_secs(seconds))
    }

    fn run(share: u32) -> Run {
        Run { job: Id(0), share, id: Id::fresh() }
    }

    fn failure(kind: ErrorKind) -> Result<ByteBuf, Failure> {
        Err(Failure { kind, message: "no".to_owned() })
    }

    #[test]
    fn a_second_ticket_starts_nothing_and_a_repeated_call_changes_nothing() {
        let ((mut job, at), first) = (job(), run(0));
        assert!(job.start(first, at(0)).is_some() && job.start(first, at(0)).is_some());
        assert!(job.start(run(0), at(0)).is_none());
        for _ in 0..2 {
            job.finish(first, 5, Ok("reply".as_bytes().to_vec().into()), at(1));
        }
        assert!(job.start(run(0), at(1)).is_none());
        assert_eq!((job.news().events.len(), job.news().rows), (1, 5));
    }

    #[test]
    fn a_lost_report_times_out_and_its_run_no_longer_counts() {
        let ((mut job, at), lost, slow, again) = (job(), run(0), run(1), run(0));
        job.start(lost, at(0));
        job.start(slow, at(0));
        assert!(job.beat(lost, 7, at(0)) && job.beat(slow, 1, at(9)));
        assert_eq!(job.review(true, TIMEOUT, at(10)), Due::default());
        assert_eq!(job.review(true, TIMEOUT, at(11)), Due { shares: vec![0], replaces_earlier: false });

        assert_eq!(job.start(again, at(11)), Some(ByteBuf::from("a")));
        assert!(!job.beat(lost, 9, at(12)) && job.beat(again, 2, at(12)));
        job.finish(lost, 9, Ok(ByteBuf::new()), at(12));
        assert_eq!((job.has_news(), job.news().rows), (false, 8), "progress neither falls nor counts a row twice");
    }

    #[test]
    fn a_lost_ticket_is_given_again_once_nothing_runs() {
        let ((mut job, at), other) = (job(), run(0));
        job.start(other, at(0));
        job.beat(other, 0, at(20));
        assert_eq!(job.review(true, TIMEOUT, at(20)), Due::default());
        job.finish(other, 0, Ok(ByteBuf::new()), at(21));
        assert_eq!(job.review(true, TIMEOUT, at(31)), Due { shares: vec![1], replaces_earlier: true });
    }

    #[test]
    fn only_an_outage_is_tried_again_and_not_for_ever() {
        let (mut job, at) = job();
        for tries in 1..=MOST_RUNS {
            let run = run(0);
            job.start(run, at(0)).unwrap();
            job.finish(run, 0, failure(ErrorKind::Unavailable), at(0));
            assert_eq!(job.has_news(), tries == MOST_RUNS);
        }
        let run = run(1);
        job.start(run, at(0));
        job.finish(run, 0, failure(ErrorKind::Corrupt), at(0));
        assert!(matches!(job.news().events[..], [Event::Failed(_), Event::Failed(_)]));
    }

    #[test]
    fn a_job_ends_without_executors_or_without_its_client() {
        let (mut job, at) = job();
        job.review(false, TIMEOUT, at(11));
        assert!(matches!(job.news().events[..], [Event::Failed(_)]));
        job.confirm(1, at(30));
        job.review(true, TIMEOUT, at(90));
        assert!(!job.is_closed && !job.has_news());
        job.review(true, TIMEOUT, at(91));
        assert!(job.is_closed);
    }
}
