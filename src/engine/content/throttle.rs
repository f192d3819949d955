//! Enough clients can outrun any sweeper, unless they wait for it once it has fallen behind.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

use crate::env::Millis;

/// Once content is freed this late, each new upload waits until some has been.
const THROTTLE_AFTER: Millis = 30_000;
// Two uploads for each three releases, so that the debt shrinks.
const CREDIT_PER_RELEASE: usize = 2;
const CREDIT_PER_UPLOAD: u32 = 3;
const MAX_CREDIT: usize = 512;
/// A sweeper that has stopped must not stop uploads.
const THROTTLE_LASTS: Duration = Duration::from_secs(30);
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct UploadThrottle {
    on_until: Mutex<Option<Instant>>,
    credit: Semaphore,
}

impl Default for UploadThrottle {
    fn default() -> Self {
        Self { on_until: None.into(), credit: Semaphore::new(0) }
    }
}

impl UploadThrottle {
    pub fn note_release(&self, lateness: Millis) {
        if lateness > THROTTLE_AFTER {
            *self.on_until.lock() = Some(Instant::now() + THROTTLE_LASTS);
            self.give_credit();
        }
    }

    pub fn note_caught_up(&self) {
        *self.on_until.lock() = None;
    }

    pub fn give_credit(&self) {
        if self.credit.available_permits() < MAX_CREDIT {
            self.credit.add_permits(CREDIT_PER_RELEASE);
        }
    }

    pub fn is_on(&self) -> bool {
        self.on_until.lock().is_some_and(|end| end > Instant::now())
    }

    /// Says whether it may have waited.
    pub async fn admit(&self) -> bool {
        if !self.is_on() {
            return false;
        }
        let mut turn = Box::pin(self.credit.acquire_many(CREDIT_PER_UPLOAD));
        while self.is_on() {
            if let Ok(Ok(credit)) = timeout(CHECK_EVERY, &mut turn).await {
                credit.forget();
                break;
            }
        }
        true
    }
}
