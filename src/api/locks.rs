//! WebDAV's write locks.

use std::time::Duration;

use async_trait::async_trait;
use uuid::Uuid;

use super::{Conditions, Lock, Path, Written};
use crate::Result;

/// Write locks. Every write of a `FileService` respects them.
#[async_trait]
pub(crate) trait Locks: Send + Sync {
    /// Takes a write lock, on a new empty file if nothing has the path.
    async fn lock(&self, path: &Path, options: LockOptions) -> Result<(Lock, Written)>;

    /// Extends the lock that covers `path` and whose token `conditions` submits.
    /// Fails with `PreconditionFailed` if there is none.
    async fn refresh_lock(
        &self,
        path: &Path,
        timeout: Option<Duration>,
        conditions: Conditions,
    ) -> Result<Lock>;

    /// Ends a lock. Fails with `Conflict` unless it covers `path`, and `Denied` if it is another user's.
    async fn unlock(&self, path: &Path, token: Uuid, conditions: Conditions) -> Result<()>;

    /// Checks conditions without writing, for a read that carries WebDAV's `If`.
    async fn check(&self, path: &Path, conditions: Conditions) -> Result<()>;

    /// The first `limit` locks at or below `path` that are wanted, in the order of their paths.
    async fn locks(
        &self,
        path: &Path,
        is_wanted: LockFilter<'_>,
        limit: usize,
    ) -> Result<Vec<Lock>>;
}

pub(crate) type LockFilter<'a> = &'a (dyn for<'b> Fn(&'b Lock) -> bool + Sync);

/// For [`Locks::lock`].
#[derive(Clone, Debug, Default)]
pub(crate) struct LockOptions {
    pub conditions: Conditions,
    pub shared: bool,
    pub deep: bool,
    pub owner_xml: Option<String>,
    /// Cut to `MAX_LOCK_TIME`, which is also the default.
    pub timeout: Option<Duration>,
}
