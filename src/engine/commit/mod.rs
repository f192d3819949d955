//! Atomic changes to one partition: queued, folded into groups, and applied once each.

mod abort;
mod clock;
mod draft;
mod group_commit;
mod jobs;
mod name_index;
mod outbox;
mod reader;
mod unpushed;

use std::{
    collections::{HashMap, VecDeque, hash_map},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use uuid::Uuid;

pub(crate) use self::{
    abort::{Abort, unless_missing},
    draft::Draft,
    outbox::{Delivery, DirChanges, HEARTBEAT, Outbox, PathHint},
    reader::{PartitionReader, StateTag, state_tag},
    unpushed::Unpushed,
};
use self::{group_commit::GroupCommit, jobs::JobState};
use crate::{
    Error, Result,
    api::Event,
    env::{Env, Millis},
    format::{Header, decode, encode, journal_key},
    memory::RequestBudget,
    store::{Commit, Key, ReadLevel, RetryingStore},
};

const MAX_QUEUED_PER_PARTITION: usize = 8192;

/// Every commit that the engine makes goes through this.
pub(crate) struct Committer {
    pub store: RetryingStore,
    pub reader: Arc<PartitionReader>,
    pub env: Arc<dyn Env>,
    pub outbox: Outbox,
    pub unpushed: Unpushed,
    /// How long a receipt waits for its follow-ups.
    pub grace: Millis,
    /// Ends long work in the background, which another process then carries on.
    pub closing: CancellationToken,
    /// Commits and clean-up that outlive their requests.
    tasks: TaskTracker,
    jobs: JobState,
    /// A partition has a queue exactly while a `GroupCommit` runs for it.
    queues: Mutex<HashMap<Uuid, VecDeque<Pending>>>,
}

impl Committer {
    pub fn new(
        reader: Arc<PartitionReader>,
        env: Arc<dyn Env>,
        outbox: Outbox,
        unpushed: Unpushed,
        grace: Millis,
    ) -> Self {
        Self {
            store: reader.store.clone(),
            jobs: JobState::new(&*env),
            reader,
            env,
            outbox,
            unpushed,
            grace,
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
            queues: Mutex::default(),
        }
    }

    pub fn now(&self) -> Millis {
        self.env.now()
    }

    /// For an event that is recorded later, or more than once.
    pub fn identify(&self, event: Event) -> Event {
        Event { id: self.reader.clock.event_id(&*self.env), ..event }
    }

    /// Runs `change` on the partition's latest state and commits what it wrote.
    ///
    /// It may run many times, of which one counts. `keys` are the rows that it is likely to read.
    pub async fn commit<T: Send + 'static>(
        self: &Arc<Self>,
        partition: Uuid,
        keys: Vec<Key>,
        change: impl Fn(&mut Draft) -> Result<T, Abort> + Send + 'static,
    ) -> Result<T, Abort> {
        let (reply, answer) = oneshot::channel();
        let change = Box::new(TypedChange { change, outcome: Err(Abort::Outdated), reply });
        let _budget = RequestBudget::current();
        self.enqueue(partition, Pending { keys, change, queued: Instant::now(), _budget })?;
        answer.await.map_err(|_| Error::unavailable("the server is stopping"))?
    }

    /// `None` if a serial read confirms that the partition has been erased.
    pub async fn commit_unless_erased<T: Send + 'static>(
        self: &Arc<Self>,
        partition: Uuid,
        change: impl Fn(&mut Draft) -> Result<T, Abort> + Clone + Send + 'static,
    ) -> Result<Option<T>> {
        let mut outcome = self.commit(partition, Vec::new(), change.clone()).await;
        if matches!(outcome, Err(Abort::PartitionMissing))
            && self.store.read(partition, &[], ReadLevel::Serial).await?.is_some()
        {
            outcome = self.commit(partition, Vec::new(), change).await;
        }
        unless_missing(outcome)
    }

    /// For a partition that may never have been made. A store forgets in time what it has erased,
    /// so this can bring a purged directory back: the change must see to its end.
    pub async fn seed_and_commit<T: Send + 'static>(
        self: &Arc<Self>,
        partition: Uuid,
        change: impl Fn(&mut Draft) -> Result<T, Abort> + Clone + Send + 'static,
    ) -> Result<Option<T>> {
        let mut outcome = self.commit(partition, Vec::new(), change.clone()).await;
        if matches!(outcome, Err(Abort::PartitionMissing)) {
            self.seed(partition).await?;
            outcome = self.commit(partition, Vec::new(), change).await;
        }
        unless_missing(outcome)
    }

    /// Makes an empty partition. That is safe for a directory that got its dentry or its claim just
    /// now: its purge will erase it, or has.
    pub async fn seed(&self, partition: Uuid) -> Result<()> {
        self.store.seed(partition, encode(&Header::default())).await?;
        self.reader.note_settled(partition, 0);
        Ok(())
    }

    /// Gives a partition whose header is damaged a new one, and an empty journal.
    pub async fn reset_if_damaged(&self, partition: Uuid) -> Result<()> {
        let found = self.store.read(partition, &[], ReadLevel::Serial).await?;
        if let Some(found) = found.filter(|found| decode::<Header>(&found.header).is_err()) {
            let commit = Commit {
                partition,
                version: found.version,
                header: encode(&Header::default()),
                writes: Vec::new(),
                trim: Some(journal_key(u64::MAX)),
                durable: true,
            };
            self.store.commit(&commit).await?;
        }
        Ok(())
    }

    /// For clean-up that the sweeper would do later anyway.
    pub fn in_background(&self, work: impl Future<Output = Result<()>> + Send + 'static) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let logged = async {
            if let Err(error) = work.await {
                tracing::debug!(%error, "left some clean-up to the sweeper");
            }
        };
        self.tasks.spawn_on(logged, &runtime);
    }

    /// Waits for the commits and clean-up that outlive their calls.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.outbox.retire();
    }

    fn enqueue(self: &Arc<Self>, partition: Uuid, pending: Pending) -> Result<()> {
        match self.queues.lock().entry(partition) {
            hash_map::Entry::Occupied(queue) if queue.get().len() >= MAX_QUEUED_PER_PARTITION => {
                return Err(Error::unavailable(
                    "too many writes are waiting for this folder; try again",
                ));
            }
            hash_map::Entry::Occupied(mut queue) => queue.get_mut().push_back(pending),
            hash_map::Entry::Vacant(vacancy) => {
                vacancy.insert(VecDeque::from([pending]));
                self.tasks.spawn(GroupCommit::new(self.clone(), partition).run());
            }
        }
        Ok(())
    }
}

struct Pending {
    keys: Vec<Key>,
    change: Box<dyn ErasedChange>,
    queued: Instant,
    /// A client that hangs up still pays for what it has left in the queue.
    _budget: Option<Arc<RequestBudget>>,
}

/// A change without its result's type, so that one queue holds all kinds.
trait ErasedChange: Send {
    /// Keeps the outcome for `reply`, and says why it aborted if it did.
    fn run(&mut self, draft: &mut Draft) -> Option<&Abort>;

    /// Sends the last outcome, unless something kept it from counting.
    fn reply(self: Box<Self>, instead: Option<Abort>);
}

struct TypedChange<T, F> {
    change: F,
    outcome: Result<T, Abort>,
    reply: oneshot::Sender<Result<T, Abort>>,
}

impl<T: Send, F: Fn(&mut Draft) -> Result<T, Abort> + Send> ErasedChange for TypedChange<T, F> {
    fn run(&mut self, draft: &mut Draft) -> Option<&Abort> {
        self.outcome = (self.change)(draft);
        self.outcome.as_ref().err()
    }

    fn reply(self: Box<Self>, instead: Option<Abort>) {
        // A caller who has gone needs no answer.
        let _ = self.reply.send(instead.map_or(self.outcome, Err));
    }
}
