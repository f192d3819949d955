//! A seeded store in memory, as hostile as the contract allows.

mod connection;
mod disk;

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::disk::Disk;
pub(crate) use self::{
    connection::{Connection, Fault},
    disk::Partition,
};
use super::{Key, Tuning};

/// For tests to which the sizes do not matter. Nothing is inline.
pub(crate) const TUNING: Tuning = Tuning {
    chunk_bytes: 8,
    chunks_in_flight: 2,
    pieces_per_join: 2,
    inline_bytes: 0,
    inline_bytes_per_directory: 0,
    removals_before_index: 256,
};

/// No write lands later than this after its call.
pub(crate) const MAX_LATENESS: Duration = Duration::from_secs(15);

/// What may happen to any call. The default is a store that answers at once and never fails.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FaultRates {
    /// Of each way of a call: to the store, and back.
    pub max_delay_ms: u64,
    /// In how many ways of a thousand the delay is up to a hundred times that.
    pub slow: u32,
    /// How many ways of a thousand fail, and how many writes of a thousand land twice.
    pub failing: u32,
}

/// The store itself. Each replica reaches it through a [`Connection`] of its own.
#[derive(Clone)]
pub(crate) struct Simulated(Arc<Mutex<State>>);

struct State {
    disk: Disk,
    rng: Rng,
    tuning: Tuning,
    fault_rates: FaultRates,
    /// Cancelled by a power cut, which ends every connection and every write on its way.
    power: CancellationToken,
    calls: u64,
    permits: Option<Arc<Semaphore>>,
}

impl Simulated {
    pub fn new(seed: u64, tuning: Tuning) -> Self {
        Self(Arc::new(Mutex::new(State {
            disk: Disk::default(),
            rng: Rng::with_seed(seed),
            tuning,
            fault_rates: FaultRates::default(),
            power: CancellationToken::new(),
            calls: 0,
            permits: None,
        })))
    }

    pub fn set_fault_rates(&self, fault_rates: FaultRates) {
        self.0.lock().fault_rates = fault_rates;
    }

    /// Has all further calls queue, as on a cluster that is saturated.
    pub fn limit_calls_at_once(&self, calls: usize) {
        self.0.lock().permits = Some(Arc::new(Semaphore::new(calls)));
    }

    /// Makes every seed and commit visible to all, as time does in a real cluster.
    pub fn settle(&self) {
        self.0.lock().disk.settle_all();
    }

    /// Adds empty copies, as raising the replication factor does. Half of all calls then reach
    /// only those, and find none of the partitions that exist now.
    pub fn add_empty_copies(&self) {
        self.0.lock().disk.set_lacking(true);
    }

    pub fn repair(&self) {
        self.0.lock().disk.set_lacking(false);
    }

    /// Replaces a row, or the header, behind the version's back.
    pub fn damage(&self, partition: Uuid, key: Option<Key>) {
        self.0.lock().disk.damage(partition, key);
    }

    /// As a real store does, once no write can still be on its way.
    pub fn forget_erasures(&self) {
        self.0.lock().disk.forget_erasures();
    }

    /// All partitions, those that are only partly seeded or erased included.
    pub fn contents(&self) -> Vec<(Uuid, Arc<Partition>)> {
        self.0.lock().disk.partitions().collect()
    }

    pub fn chunks(&self) -> usize {
        self.0.lock().disk.chunks.len()
    }

    pub fn calls(&self) -> u64 {
        self.0.lock().calls
    }

    /// Differs between two runs unless each made the same random choices.
    pub fn fingerprint(&self) -> u64 {
        self.0.lock().rng.get_seed()
    }

    fn cut_power(&self) {
        let state = &mut *self.0.lock();
        std::mem::take(&mut state.power).cancel();
        state.disk.lose_power(&mut state.rng);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::store::contract::suite!(Simulated::new(1, TUNING).connect());
}
