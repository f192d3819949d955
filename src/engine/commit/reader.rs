//! Reads that answer users.
//!
//! A quorum read may show a commit that the next read misses. A version is *settled* once every
//! later read will show it, which its acknowledgement or a serial read sees to.

use bytes::Bytes;
use quick_cache::sync::Cache;
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::clock::Clock;
use crate::{
    Result,
    format::{Header, decode},
    store::{Key, ReadLevel, RetryingStore, Snapshot},
};

/// Tells one state of a partition from all its others.
pub(crate) type StateTag = u64;

/// The header counts too, since a store that undoes a commit which was not durable uses its
/// version again.
pub(crate) fn state_tag(snapshot: &Snapshot) -> StateTag {
    XxHash3_64::oneshot(&snapshot.header).wrapping_add(snapshot.version)
}

pub(crate) struct PartitionReader {
    pub store: RetryingStore,
    pub clock: Clock,
    /// Whether users are shown only what is settled.
    pub(super) serial: bool,
    /// For some partitions, a version that is.
    settled: Cache<Uuid, u64>,
}

impl PartitionReader {
    pub fn new(store: RetryingStore, serial: bool) -> Self {
        Self { store, clock: Clock::default(), serial, settled: Cache::new(16_384) }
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

    pub(super) fn note_settled(&self, partition: Uuid, version: u64) {
        if !self.is_settled(partition, version) {
            self.settled.insert(partition, version);
        }
    }
}
