//! Time and chance, injected so that a seed replays a simulation.

use std::time::{Duration, SystemTime};

use uuid::Uuid;

/// Since the Unix epoch, or a span.
pub(crate) type Millis = u64;

pub(crate) fn millis(span: Duration) -> Millis {
    span.as_millis().try_into().unwrap_or(Millis::MAX)
}

pub(crate) trait Env: Send + Sync + 'static {
    /// Decides when to clean up, never who wins.
    fn now(&self) -> Millis;

    /// Random, and never the same twice.
    fn id(&self) -> Uuid;

    #[cfg(test)]
    fn dropped_safeguard(&self) -> Option<Safeguard> {
        None
    }

    fn number(&self) -> u64 {
        let (high, low) = self.id().as_u64_pair();
        high ^ low
    }

    /// Anything from nothing to `span`.
    fn jitter(&self, span: Duration) -> Duration {
        span * (self.number() % 1024) as u32 / 1024
    }
}

/// The simulation drops each of these in turn, to show that it would notice. A server has all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Safeguard {
    /// Work completes only while its claim is open.
    Fence,
    /// A commit that got no answer is settled by the journal.
    Receipt,
    /// A folder moves only while the folders above both ends are where they were.
    Ancestry,
    /// Content is erased only when its last reference is gone.
    Reference,
    /// A receipt is trimmed only once its changes are in the feed.
    Backstop,
    /// A partition counts as missing only if no copy has it.
    AllCopies,
    /// A commit says what it changed.
    Announcing,
    /// A receipt carries its commit's events.
    Recording,
    /// A process pushes the reports that its own commits have changed.
    Pushing,
    /// A sweeper pushes a directory's report before it drops the directory's job.
    PushBackstop,
    /// A write near a quota's limit holds its room first.
    Hold,
    /// A change is stamped no earlier than any that it knows of.
    Causality,
    /// A directory is fenced before its past is read.
    PastFence,
    /// What a backup has pinned is kept.
    Pin,
    /// A cached page takes in the names that were written since.
    Patching,
    /// An upload does without a spare claim that has been revoked.
    SpareFallback,
    /// A small extent is cached under its own id.
    ContentId,
    /// The index of locks is passed over only where its header counts none.
    LockCount,
}

impl Safeguard {
    pub fn is_on(self, _env: &dyn Env) -> bool {
        #[cfg(test)]
        return _env.dropped_safeguard() != Some(self);
        #[cfg(not(test))]
        true
    }
}

pub(crate) struct System;

impl Env for System {
    fn now(&self) -> Millis {
        millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    fn id(&self) -> Uuid {
        // As unpredictable as `Uuid::new_v4`, which makes a system call for each.
        uuid::Builder::from_random_bytes(rand::random()).into_uuid()
    }
}
