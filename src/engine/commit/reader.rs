//! Reads that answer users.
//!
//! A quorum read may show a commit that the next read misses. A version is *settled* once every
//! later read will show it, which its acknowledgement or a serial read sees to.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use quick_cache::sync::Cache;
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::clock::Clock;
use crate::{
    Result,
    cache::{WeightedCache, weighted_cache},
    format::{Header, decode},
    store::{Commit, Key, ReadLevel, RetryingStore, Section, Snapshot},
};

/// A smaller directory is scanned for little more than its changes would cost to read.
const MIN_LARGE_ENTRIES: u64 = 500;
const OWN_COMMITS_BYTES: u64 = 1 << 20;
/// How far it looks back, in commits and their names.
const MAX_LOOK_BACK: usize = 512;

/// Tells one state of a partition from all its others.
pub(crate) type StateTag = u64;

/// The header counts too, since a store that undoes a commit which was not durable uses its
/// version again.
pub(crate) fn state_tag(snapshot: &Snapshot) -> StateTag {
    tag_of(snapshot.version, &snapshot.header)
}

fn tag_of(version: u64, header: &[u8]) -> StateTag {
    XxHash3_64::oneshot(header).wrapping_add(version)
}

/// A commit of this process to a large directory.
struct OwnCommit {
    from: StateTag,
    /// Of the dentries that it wrote or removed.
    names: Vec<String>,
}

pub(crate) struct PartitionReader {
    pub store: RetryingStore,
    pub clock: Clock,
    /// Whether users are shown only what is settled.
    pub(super) serial: bool,
    /// For some partitions, a version that is.
    settled: Cache<Uuid, u64>,
    /// By the state that each has made.
    own_commits: WeightedCache<(Uuid, StateTag), Arc<OwnCommit>>,
}

impl PartitionReader {
    pub fn new(store: RetryingStore, serial: bool) -> Self {
        let own_commits = weighted_cache(2048, OWN_COMMITS_BYTES, |_, own: &Arc<OwnCommit>| {
            128 + own.names.iter().map(|name| 32 + name.len()).sum::<usize>()
        });
        Self { store, clock: Clock::default(), serial, settled: Cache::new(16_384), own_commits }
    }

    /// With serial reads, whatever it shows is settled.
    pub async fn read(&self, partition: Uuid, keys: &[Key]) -> Result<Option<Snapshot>> {
        let snapshot = self.store.read(partition, keys, ReadLevel::Quorum).await?;
        if let Some(snapshot) = snapshot.as_ref().filter(|_| self.serial) {
            Box::pin(self.settle(partition, snapshot.version)).await?;
        }
        Ok(snapshot)
    }

    pub async fn row(&self, partition: Uuid, key: Key) -> Result<Option<Bytes>> {
        Ok(self.read(partition, &[key]).await?.and_then(Snapshot::into_row))
    }

    pub async fn header(&self, partition: Uuid) -> Result<Option<Header>> {
        self.read(partition, &[]).await?.map(|snapshot| decode(&snapshot.header)).transpose()
    }

    /// Settles a version that a read has shown. Serial reads contend with commits and with each
    /// other, so a version gets one only once.
    pub(super) async fn settle(&self, partition: Uuid, version: u64) -> Result<()> {
        if self.is_settled(partition, version) {
            Ok(())
        } else {
            self.settle_latest(partition).await
        }
    }

    /// A scan cannot be serial, but with serial reads this settles what it showed.
    pub async fn settle_scan(&self, partition: Uuid) -> Result<()> {
        if self.serial { self.settle_latest(partition).await } else { Ok(()) }
    }

    async fn settle_latest(&self, partition: Uuid) -> Result<()> {
        if let Some(snapshot) = self.store.read(partition, &[], ReadLevel::Serial).await? {
            self.note_settled(partition, snapshot.version);
        }
        Ok(())
    }

    pub fn is_settled(&self, partition: Uuid, version: u64) -> bool {
        self.settled.get(&partition).is_some_and(|settled| settled >= version)
    }

    /// The dentries in which two states differ, if only commits of this process lie between them.
    pub fn written_between(
        &self,
        directory: Uuid,
        from: StateTag,
        mut to: StateTag,
    ) -> Option<BTreeSet<String>> {
        let (mut names, mut length) = (BTreeSet::new(), 0);
        while to != from {
            let own = self.own_commits.get(&(directory, to)).filter(|_| length < MAX_LOOK_BACK)?;
            names.extend(own.names.iter().cloned());
            (to, length) = (own.from, length + 1 + own.names.len());
        }
        Some(names)
    }

    /// For one that has landed on the state `from`, and left so many entries.
    pub(super) fn note_commit(&self, commit: &Commit, from: StateTag, entries: u64) {
        self.note_settled(commit.partition, commit.version + 1);
        if entries >= MIN_LARGE_ENTRIES {
            let written = commit.writes.iter().filter(|(key, _)| key.section == Section::Entries);
            let names = written.map(|(key, _)| key.name.clone()).collect();
            let to = tag_of(commit.version + 1, &commit.header);
            self.own_commits.insert((commit.partition, to), Arc::new(OwnCommit { from, names }));
        }
    }

    pub(super) fn note_settled(&self, partition: Uuid, version: u64) {
        if !self.is_settled(partition, version) {
            self.settled.insert(partition, version);
        }
    }
}
