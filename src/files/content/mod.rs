//! Files' bytes: taking them in, reading them out, and knowing when nobody needs them.

mod hashers;
mod incoming;
mod read;
mod references;
mod write;

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) use self::{
    hashers::{Hashers, resume_sha256},
    incoming::Incoming,
    read::{InlineCache, check_inline},
    write::Extent,
};

/// Memory for chunks in flight, shared by all transfers.
///
/// A transfer may always have one chunk in flight, so none ever waits for another.
#[derive(Clone)]
pub(super) struct Budget(Arc<Semaphore>);

impl Budget {
    const BYTES: usize = 32 << 20;

    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(Self::BYTES)))
    }

    fn try_take(&self, bytes: u32) -> Option<OwnedSemaphorePermit> {
        self.0.clone().try_acquire_many_owned(bytes).ok()
    }
}

fn stopping(_: tokio::task::JoinError) -> crate::Error {
    crate::Error::unavailable("the server is stopping")
}
