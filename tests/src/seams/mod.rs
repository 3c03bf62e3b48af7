//! Wrappers round the object store, the SQL connection and the catalog, all steered by one [`Probe`].

mod catalog;
mod connection;
mod store;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;

pub(crate) use catalog::{Rule, WatchedCatalog};
pub(crate) use connection::WatchedConnector;
pub(crate) use store::WatchedStore;

/// Something that a client does through a seam. Files go by their absolute paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Read(String),
    Write(String),
    Remove(String),
    /// A fault breaks it off half way.
    List(String),
    Connect,
    Statement(String),
    /// The change is planned and its files are written; the claim comes next. It can only be held.
    Begin,
    /// The change is staged under the claim. It can only be held.
    Commit,
}

impl Call {
    pub(crate) fn is_sql(&self) -> bool {
        matches!(self, Self::Connect | Self::Statement(_))
    }

    pub(crate) fn is_io(&self) -> bool {
        !matches!(self, Self::Begin | Self::Commit)
    }

    pub(crate) fn is_sql_commit(&self) -> bool {
        matches!(self, Self::Statement(statement) if statement == "COMMIT")
    }

    pub(crate) fn reads_data_file(&self) -> bool {
        matches!(self, Self::Read(path) if path.ends_with(".parquet") && !is_delete_file(path))
    }
}

pub(crate) fn is_delete_file(path: &str) -> bool {
    path.ends_with("-delete.parquet") || path.ends_with(".puffin")
}

/// Which side of a call's taking effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    Before,
    After,
}

/// What happens to a call.
#[derive(Clone, Debug)]
pub(crate) enum Effect {
    /// The other side answers with an error, and does nothing.
    Refuse,
    /// No answer comes. A SQL connection is closed.
    Cut(Moment),
    /// It waits at a gate.
    Hold(Moment, Gate),
    /// The client finds its SQL connection broken, but the statement is still on its way, and arrives once the gate
    /// opens.
    Straggle(Gate),
}

type Trap = Box<dyn FnMut(&Call) -> Option<Effect> + Send>;

/// Records one client's calls and decides their fate. Clones share everything.
#[derive(Clone, Default)]
pub(crate) struct Probe(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    calls: Vec<Call>,
    round_trips: usize,
    turned_away: bool,
    traps: Vec<Trap>,
}

impl Probe {
    /// Shows every later call to `trap`. Where several traps answer, the oldest wins.
    pub(crate) fn on_every(&self, trap: impl FnMut(&Call) -> Option<Effect> + Send + 'static) {
        self.state().traps.push(Box::new(trap));
    }

    pub(crate) fn on_first(&self, mut wanted: impl FnMut(&Call) -> bool + Send + 'static, effect: Effect) {
        let mut effect = Some(effect);
        self.on_every(move |call| effect.take_if(|_| wanted(call)));
    }

    pub(crate) fn hold_before(&self, wanted: impl FnMut(&Call) -> bool + Send + 'static) -> Gate {
        let gate = Gate::default();
        self.on_first(wanted, Effect::Hold(Moment::Before, gate.clone()));
        gate
    }

    /// A gate that holds nothing, and is reached as soon as the call, or the script that it is part of, is made.
    pub(crate) fn notice(&self, mut wanted: impl FnMut(&Call) -> bool + Send + 'static) -> Gate {
        let gate = Gate::default();
        let reached = gate.reached.clone();
        self.on_every(move |call| {
            if wanted(call) {
                reached.send_replace(true);
            }
            None
        });
        gate
    }

    /// Forgets the calls so far, and removes every trap.
    pub(crate) fn reset(&self) {
        *self.state() = State::default();
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.state().calls.clone()
    }

    pub(crate) fn count(&self, wanted: impl Fn(&Call) -> bool) -> usize {
        self.state().calls.iter().filter(|call| wanted(call)).count()
    }

    pub(crate) fn round_trips(&self) -> usize {
        self.state().round_trips
    }

    /// Whether the database has answered that a lock is taken.
    pub(crate) fn was_turned_away(&self) -> bool {
        self.state().turned_away
    }

    fn meet(&self, call: Call) -> Option<Effect> {
        let mut state = self.state();
        let effect = state.traps.iter_mut().fold(None, |first, trap| first.or(trap(&call)));
        state.calls.push(call);
        effect
    }

    /// Does the work of one call, unless its fate is to fail.
    async fn intercept<T, E>(&self, call: Call, work: impl Future<Output = Result<T, E>>, fault: E) -> Result<T, E> {
        match self.meet(call) {
            None => work.await,
            Some(Effect::Refuse | Effect::Cut(Moment::Before) | Effect::Straggle(_)) => Err(fault),
            Some(Effect::Cut(Moment::After)) => work.await.and(Err(fault)),
            Some(Effect::Hold(Moment::Before, gate)) => {
                gate.pass().await;
                work.await
            }
            Some(Effect::Hold(Moment::After, gate)) => {
                let outcome = work.await;
                gate.pass().await;
                outcome
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Probe")
    }
}

/// A place where a call waits until the check lets it go on. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gate {
    reached: watch::Sender<bool>,
    open: watch::Sender<bool>,
    /// Set once a straggler's statement has been answered.
    delivered: watch::Sender<bool>,
}

impl Gate {
    pub(crate) async fn reached(&self) {
        until_set(&self.reached).await;
    }

    pub(crate) fn open(&self) {
        self.open.send_replace(true);
    }

    /// Lets a straggler arrive, and waits until it has.
    pub(crate) async fn deliver(&self) {
        self.open();
        until_set(&self.delivered).await;
    }

    async fn pass(&self) {
        self.reached.send_replace(true);
        until_set(&self.open).await;
    }
}

async fn until_set(flag: &watch::Sender<bool>) {
    flag.subscribe().wait_for(|set| *set).await.unwrap();
}
