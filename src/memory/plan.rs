//! How the budget is divided.

use std::ops::RangeInclusive;

use bytesize::ByteSize;

use crate::{Error, Result, cache::CacheMemory};

pub(crate) const MEMORY_RANGE: RangeInclusive<u64> = 256 << 20..=1 << 44;
/// The program, its usual caches and its queues, and the store's client or database.
const FIXED_BYTES: u64 = 128 << 20;
/// Beside that.
const USUAL_REST_BYTES: u64 = 384 << 20;
const MIN_REST_BYTES: u64 = 128 << 20;
const MIN_REQUEST_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MemoryPlan {
    pub total: usize,
    /// For chunks.
    pub transfers: usize,
    /// For connections, and all else that their requests hold.
    pub requests: usize,
}

impl MemoryPlan {
    /// Unless the total is given, it grows with what is given for transfers and caches.
    pub fn new(total: Option<u64>, transfers: Option<u64>, caches: u64) -> Result<Self> {
        // The process counts as too large above seven eighths of the total.
        let fixed = FIXED_BYTES + (caches - CacheMemory::USUAL.0) / 7 * 8;
        let usual = |total: u64| total.saturating_sub(fixed) / 4;
        let beyond_usual = transfers.unwrap_or(0).saturating_sub(usual(fixed + USUAL_REST_BYTES));
        let total = total.unwrap_or(fixed + USUAL_REST_BYTES + beyond_usual / 7 * 8);
        if total < fixed + MIN_REST_BYTES {
            let most = total.saturating_sub(FIXED_BYTES + MIN_REST_BYTES) / 8 * 7;
            let most = ByteSize(CacheMemory::USUAL.0 + most);
            let message = format!(
                "a --memory of {} has room for a --cache-memory of {most} at most",
                ByteSize(total)
            );
            return Err(Error::configuration(message));
        }
        let transfers = transfers.unwrap_or(usual(total));
        // An eighth is for what the allocator holds free.
        let shared = (total - fixed) / 8 * 7;
        if shared < transfers + MIN_REQUEST_BYTES {
            let (total, most) = (ByteSize(total), shared.saturating_sub(MIN_REQUEST_BYTES));
            let message = format!(
                "a --memory of {total} has room for a --transfer-memory of {} at most",
                ByteSize(most)
            );
            return Err(Error::configuration(message));
        }
        let [total, transfers, requests] =
            [total, transfers, shared - transfers].map(|bytes| bytes as usize);
        Ok(Self { total, transfers, requests })
    }
}
