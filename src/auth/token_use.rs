//! Which app tokens were used, gathered so that no request pays for a commit.

use std::time::Duration;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::time::Instant;
use uuid::Uuid;

use crate::{Result, api::Registry};

/// A replica records a token's use once in this time.
const PRECISION: Duration = Duration::from_secs(300);
const REMEMBERED: usize = 32_768;
const AT_ONCE: usize = 128;

pub(super) struct TokenUse {
    noted: Cache<Uuid, Instant>,
    unrecorded: Mutex<Vec<Uuid>>,
}

impl TokenUse {
    pub fn new() -> Self {
        Self { noted: Cache::new(REMEMBERED), unrecorded: Mutex::default() }
    }

    pub fn note(&self, token: Uuid) {
        if self.noted.get(&token).is_none_or(|time| time.elapsed() > PRECISION) {
            let unrecorded = &mut *self.unrecorded.lock();
            if unrecorded.len() < REMEMBERED {
                unrecorded.push(token);
                self.noted.insert(token, Instant::now());
            }
        }
    }

    pub async fn record(&self, store: &dyn Registry) -> Result<()> {
        let tokens = std::mem::take(&mut *self.unrecorded.lock());
        for part in tokens.chunks(AT_ONCE) {
            if let Err(error) = store.note_token_use(part.to_vec()).await {
                // Their next use notes them again.
                tokens.iter().for_each(|token| _ = self.noted.remove(token));
                return Err(error);
            }
        }
        Ok(())
    }
}
