//! This process's commits on their way to the change feed.
//!
//! Whatever is dropped here ends its producer, whose later commits then never count as announced.
//! So they are found again in their receipts.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, timeout},
};
use uuid::Uuid;

use crate::{
    Path,
    api::Event,
    env::Env,
    format::{ChangedName, Namespace, Sequence},
};

/// How often an open producer shows life.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);
const CLOSE_AFTER: Duration = Duration::from_secs(15);
/// A commit goes ahead after this even if its producer is not open. That risks only a late announcement.
const MAX_WAIT_TO_OPEN: Duration = Duration::from_secs(1);
const MAX_BYTES: usize = 8 << 20;

/// Where a writer found a directory, which spares the feed a search for its path.
pub(crate) trait PathHint: Send + Sync {
    fn path(&self) -> &Path;

    /// Whether the directory is sure to have that path still.
    fn is_current(&self, namespace: &Namespace) -> bool;

    /// Whether no path led to it.
    fn is_detached(&self) -> bool;
}

/// What has changed in one directory.
#[derive(Default)]
pub(crate) struct DirChanges {
    pub hint: Option<Arc<dyn PathHint>>,
    pub names: BTreeSet<ChangedName>,
    pub events: Vec<Event>,
}

impl DirChanges {
    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty() && self.events.is_empty()
    }

    pub(super) fn add(&mut self, later: Self) {
        self.events.extend(later.events);
        self.names.extend(later.names);
        self.hint = later.hint.or(self.hint.take());
    }
}

/// What to add to the feed, and what to say of the producer with it.
pub(crate) struct Delivery {
    pub changes: BTreeMap<Uuid, DirChanges>,
    pub producer: u64,
    pub through: u64,
    pub open: bool,
}

pub(crate) struct Outbox {
    state: Mutex<State>,
    opened: Notify,
    wake: mpsc::Sender<()>,
    env: Arc<dyn Env>,
}

#[derive(Default)]
struct State {
    producer: u64,
    issued: u64,
    /// The numbers of commits whose outcome is not known yet.
    in_flight: BTreeSet<u64>,
    changes: BTreeMap<Uuid, DirChanges>,
    bytes: usize,
    /// Changes were taken, and have not been reported as delivered.
    owed: bool,
    open: bool,
    /// The feed has failed or kept a commit waiting, and has not answered since.
    failing: bool,
    last_commit: Option<Instant>,
    last_delivery: Option<Instant>,
}

impl Outbox {
    /// The receiver hears when there may be a delivery to take.
    pub fn new(env: Arc<dyn Env>) -> (Self, mpsc::Receiver<()>) {
        let (wake, woken) = mpsc::channel(1);
        let state = State { producer: env.number(), ..State::default() };
        (Self { state: state.into(), opened: Notify::new(), wake, env }, woken)
    }

    pub fn producer(&self) -> u64 {
        self.state.lock().producer
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().open
    }

    /// Numbers a commit, once others would notice this process's death.
    pub(super) async fn begin(&self) -> InFlight<'_> {
        let opened = self.opened.notified();
        let (sequence, open, failing) = {
            let state = &mut *self.state.lock();
            state.issued += 1;
            state.in_flight.insert(state.issued);
            state.last_commit = Some(Instant::now());
            (Sequence { producer: state.producer, number: state.issued }, state.open, state.failing)
        };
        let in_flight = InFlight { outbox: self, sequence, known: false };
        if !open {
            _ = self.wake.try_send(());
            if !failing && timeout(MAX_WAIT_TO_OPEN, opened).await.is_err() {
                self.state.lock().failing = true;
            }
        }
        in_flight
    }

    /// `false` if there is no room for them.
    pub fn add(&self, directory: Uuid, changes: DirChanges) -> bool {
        let state = &mut *self.state.lock();
        if state.bytes > MAX_BYTES {
            return false;
        }
        let depth = changes.hint.as_ref().map_or(0, |hint| hint.path().depth());
        let waiting = state.changes.entry(directory).or_insert_with(|| {
            state.bytes += 512 + 128 * depth;
            DirChanges::default()
        });
        state.bytes += changes.names.iter().map(|(name, _)| name.len() + 64).sum::<usize>();
        state.bytes += changes.events.iter().map(|it| 2 * it.weight()).sum::<usize>();
        waiting.add(changes);
        _ = self.wake.try_send(());
        true
    }

    /// Lets the next delivery close the producer.
    pub(super) fn retire(&self) {
        self.state.lock().last_commit = None;
    }

    /// `None` if the store has nothing to learn. Only one delivery may be out at a time.
    pub fn take(&self) -> Option<Delivery> {
        let state = &mut *self.state.lock();
        if state.owed {
            self.abandon(state);
        }
        let within = |time: Option<Instant>, span| time.is_some_and(|time| time.elapsed() < span);
        let open = !state.in_flight.is_empty() || within(state.last_commit, CLOSE_AFTER);
        let heartbeat = open && !within(state.last_delivery, HEARTBEAT);
        if state.changes.is_empty() && open == state.open && !heartbeat {
            return None;
        }
        state.open &= open;
        (state.owed, state.bytes) = (!state.changes.is_empty(), 0);
        state.last_delivery = Some(Instant::now());
        let through = state.in_flight.first().map_or(state.issued, |first| first - 1);
        Some(Delivery {
            changes: mem::take(&mut state.changes),
            producer: state.producer,
            through,
            open,
        })
    }

    /// A producer counts as open even if saying so failed, so that a broken feed holds up no write.
    pub fn finish(&self, delivery: &Delivery, delivered: bool) {
        let state = &mut *self.state.lock();
        state.owed &= !delivered;
        state.failing = !delivered;
        if delivery.open && delivery.producer == state.producer {
            state.open = true;
            self.opened.notify_waiters();
        }
    }

    /// The old producer stays open in the store and falls silent, like that of a process that died.
    fn abandon(&self, state: &mut State) {
        *state = State {
            producer: self.env.number(),
            changes: mem::take(&mut state.changes),
            bytes: state.bytes,
            failing: state.failing,
            ..State::default()
        };
    }
}

/// A commit that has a number. Dropping it says that its outcome is unknown.
pub(super) struct InFlight<'a> {
    outbox: &'a Outbox,
    pub sequence: Sequence,
    known: bool,
}

impl InFlight<'_> {
    /// A commit that was refused has no changes.
    pub fn end(mut self, directory: Uuid, changes: DirChanges) {
        self.known = changes.is_empty() || self.outbox.add(directory, changes);
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let state = &mut *self.outbox.state.lock();
        match (state.producer == self.sequence.producer, self.known) {
            (true, true) => _ = state.in_flight.remove(&self.sequence.number),
            (true, false) => self.outbox.abandon(state),
            (false, _) => {}
        }
    }
}
