//! Caches that are bounded in bytes.

use std::hash::Hash;

use quick_cache::{Weighter, sync::Cache};

/// What the caches of names, pages and content take together. Each has a fixed part of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CacheMemory(pub u64);

impl CacheMemory {
    pub const USUAL: Self = Self(64 << 20);

    /// For a cache that has `usual` items or bytes by default.
    pub fn part(self, usual: u64) -> u64 {
        usual * (self.0 >> 20) / (Self::USUAL.0 >> 20)
    }

    /// A cache whose items are small beside its bound.
    pub fn cache<K: Clone + Eq + Hash, V: Clone>(
        self,
        usual_items: u64,
        usual_bytes: u64,
        weigh: fn(&K, &V) -> usize,
    ) -> WeightedCache<K, V> {
        weighted_cache(self.part(usual_items) as usize, self.part(usual_bytes), weigh)
    }
}

impl Default for CacheMemory {
    fn default() -> Self {
        Self::USUAL
    }
}

pub(crate) type WeightedCache<K, V> = Cache<K, V, Weigh<K, V>>;

/// `weigh` tells about how much memory an item takes.
pub(crate) fn weighted_cache<K: Clone + Eq + Hash, V: Clone>(
    expected_items: usize,
    max_bytes: u64,
    weigh: fn(&K, &V) -> usize,
) -> WeightedCache<K, V> {
    Cache::with_weighter(expected_items, max_bytes, Weigh(weigh))
}

#[derive(Clone)]
pub(crate) struct Weigh<K, V>(fn(&K, &V) -> usize);

impl<K, V> Weighter<K, V> for Weigh<K, V> {
    fn weight(&self, key: &K, value: &V) -> u64 {
        (self.0)(key, value) as u64
    }
}
