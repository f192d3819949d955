//! What the process really takes. Reservations are estimates, and this catches what they miss.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    ptr::null_mut,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

const SAMPLE_EVERY_MILLIS: u64 = 10;
/// Each time that the process has grown by this much, the allocator gives back what it holds free.
const PURGE_STEP_BYTES: usize = 8 << 20;

pub(super) struct RssMonitor {
    /// `None` where the system has no such file.
    status: Option<File>,
    limit: usize,
    next_sample: AtomicU64,
    over: AtomicBool,
    /// The least that it has taken since the last purge.
    least: AtomicUsize,
}

impl RssMonitor {
    pub fn new(limit: usize) -> Self {
        let status = File::open("/proc/self/status").ok();
        Self { status, limit, next_sample: 0.into(), over: false.into(), least: 0.into() }
    }

    /// Whether it is over its limit. Each sample that finds it so calls `relieve`.
    pub fn is_over(&self, now: u64, relieve: impl FnOnce()) -> bool {
        if self.next_sample.load(Relaxed) <= now
            && self.next_sample.swap(now + SAMPLE_EVERY_MILLIS, Relaxed) <= now
        {
            let over = self.bytes_after_purge().is_some_and(|bytes| bytes > self.limit);
            self.over.store(over, Relaxed);
            if over {
                relieve();
            }
        }
        self.over.load(Relaxed)
    }

    /// By itself the allocator waits a second, and purging at each free would slow transfers.
    fn bytes_after_purge(&self) -> Option<usize> {
        let bytes = self.bytes()?;
        if bytes < self.least.fetch_min(bytes, Relaxed) + PURGE_STEP_BYTES {
            return Some(bytes);
        }
        purge_allocator();
        self.bytes().inspect(|&bytes| self.least.store(bytes, Relaxed))
    }

    fn bytes(&self) -> Option<usize> {
        let mut text = vec![0; 4096];
        let length = self.status.as_ref()?.read_at(&mut text, 0).ok()?;
        let text = String::from_utf8_lossy(&text[..length]);
        let kib = text.split_once("VmRSS:")?.1.split_whitespace().next()?;
        Some(kib.parse::<usize>().ok()? << 10)
    }
}

/// Gives the allocator's free pages back to the system.
pub(crate) fn purge_allocator() {
    // 4096 stands for all arenas.
    let command = c"arena.4096.purge".as_ptr();
    // SAFETY: the command takes no argument, and touches only memory that is free.
    unsafe { tikv_jemalloc_sys::mallctl(command, null_mut(), null_mut(), null_mut(), 0) };
}
