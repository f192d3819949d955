//! Files' bytes: taking them in as chunks, and reading them out.

mod budget;
mod download;
mod extent;
mod hashers;
mod incoming;
mod inline;
mod join;
mod spare_claims;
mod throttle;

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use self::{budget::ChunkBudget, spare_claims::SpareClaims};
pub(super) use self::{
    extent::Extent,
    hashers::{Hashers, empty_content, resume_sha256},
    incoming::{Incoming, SizeLimit},
    inline::check_inline,
    join::{Joined, Source},
    throttle::UploadThrottle,
};
use super::{
    commit::{Abort, Committer},
    references,
    settings::Settings,
    tree::ResolvedDir,
    txn::claims::{self, ClaimGuard},
};
use crate::{
    Error, ErrorKind, Path, Result,
    cache::WeightedCache,
    format::{ContentRecord, Header, Inode, Layout, Purpose},
    store::{ReadLevel, Tuning},
};

const CACHE_BYTES: u64 = 8 << 20;
/// A request's own memory has room for this much.
const MAX_SMALL_EXTENT_BYTES: u32 = 64 << 10;

pub(crate) struct Contents {
    pub tuning: Tuning,
    pub throttle: Arc<UploadThrottle>,
    committer: Arc<Committer>,
    budget: ChunkBudget,
    spare_claims: SpareClaims,
    /// Inline content and small extents never change under their ids, so nothing here can go stale.
    cached: WeightedCache<Uuid, Bytes>,
    max_file_bytes: u64,
}

impl Contents {
    pub fn new(committer: Arc<Committer>, settings: &Settings) -> Self {
        let tuning = committer.store.tuning();
        let small_chunks = (small_bytes(tuning) as u32).div_ceil(tuning.chunk_bytes);
        Self {
            tuning,
            throttle: Arc::default(),
            spare_claims: SpareClaims::new(committer.clone(), small_chunks),
            committer,
            budget: ChunkBudget::new(settings.transfer_memory),
            cached: settings.caches().cache(4096, CACHE_BYTES, |_, data| data.len() + 128),
            max_file_bytes: settings.max_file_size,
        }
    }

    /// Content up to this length is held whole in memory.
    pub fn small_bytes(&self) -> usize {
        small_bytes(self.tuning)
    }

    /// Returns what the cache now has.
    fn remember(&self, id: Uuid, data: &[u8]) -> Bytes {
        // A copy, since a slice may keep a whole reply of the store alive.
        let data = Bytes::copy_from_slice(data);
        self.cached.insert(id, data.clone());
        data
    }

    /// For a file that has `before` bytes already.
    pub fn size_limit(&self, before: u64) -> SizeLimit {
        SizeLimit { max: self.max_file_bytes, before }
    }

    pub async fn read_record(&self, content: Uuid) -> Result<Option<ContentRecord>> {
        let header = Header::read(&self.committer.store, content, ReadLevel::Quorum).await?;
        Ok(header.and_then(|header| header.record))
    }

    /// Gives each of `inodes` a reference of its own, under one claim in `dir` if any needs one.
    pub async fn add_references(
        &self,
        dir: &Arc<ResolvedDir>,
        inodes: &mut [Inode],
    ) -> Result<Option<ClaimGuard>, Abort> {
        let mut added = Vec::new();
        for content in inodes.iter_mut().filter_map(|inode| inode.content.as_mut()) {
            if let Layout::Extent { reference, .. } | Layout::Appended { reference } =
                &mut content.layout
            {
                reference.id = self.committer.env.id();
                added.push(*reference);
            }
        }
        if added.is_empty() {
            return Ok(None);
        }
        let claim = claims::open(&self.committer, dir, Purpose::References(added.clone())).await?;
        let acquire = |reference| references::acquire(&self.committer, reference);
        stream::iter(added).map(Ok).try_for_each_concurrent(16, acquire).await?;
        Ok(Some(claim))
    }
}

fn small_bytes(tuning: Tuning) -> usize {
    tuning.inline_bytes.max(tuning.chunk_bytes.min(MAX_SMALL_EXTENT_BYTES) as usize)
}

/// A reply is charged for its own length, so a part must not keep the whole alive.
pub(super) fn part_of(whole: &Bytes, range: Range<u64>) -> Bytes {
    match &whole[range.start as usize..range.end as usize] {
        all if all.len() == whole.len() => whole.clone(),
        part => Bytes::copy_from_slice(part),
    }
}

/// For a task that was cancelled.
pub(super) fn stopping<E>(_: E) -> Error {
    Error::unavailable("the server is stopping")
}

fn naming(path: &Path, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Corrupt => Error::corrupt(format!("{path} cannot be read: {error}")),
        _ => error,
    }
}
