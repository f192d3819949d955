//! A simulated store with replicas of the file system on it, each with a clock and a seed of its own.

use std::{
    cell::{Cell, RefCell},
    ops::Deref,
    sync::{Arc, Once},
    time::Duration,
};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use crate::{
    FileSystem, Settings,
    env::{Env, Safeguard, millis},
    format::Millis,
    store::{
        Tuning,
        simulated::{Connection, Fault, FaultRates, Simulated},
    },
};

pub const HOUR: Duration = Duration::from_secs(3600);
/// Small enough for a few bytes to take every path that large files take.
pub const TINY: Tuning = Tuning {
    chunk_bytes: 4,
    chunks_in_flight: 2,
    pieces_per_join: 2,
    inline_bytes: 4,
    inline_bytes_per_directory: 12,
    removals_before_index: 256,
};
const START: Millis = 1_800_000_000_000;

pub struct World {
    pub store: Simulated,
    rng: RefCell<Rng>,
    began: Instant,
    dropped: Option<Safeguard>,
}

#[derive(Clone)]
pub struct Replica {
    pub fs: FileSystem,
    pub connection: Arc<Connection>,
}

/// Keeps no versions.
pub fn no_history(grace: Duration) -> Settings {
    Settings { keep: Duration::ZERO, grace, upload_expiry: HOUR, ..Settings::default() }
}

impl World {
    pub fn new(seed: u64, tuning: Tuning, dropped: Option<Safeguard>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let store = Simulated::new(rng.u64(..), tuning);
        Self { store, rng: rng.into(), began: Instant::now(), dropped }
    }

    /// Delays every call at random, and makes none fail.
    pub fn set_max_delay_ms(&self, max_delay_ms: u64) {
        self.store.set_fault_rates(FaultRates { max_delay_ms, ..FaultRates::default() });
    }

    /// A replica with a true clock, which keeps no versions.
    pub async fn start(&self, grace: Duration) -> Replica {
        self.start_with(&no_history(grace), 0).await
    }

    pub async fn start_with(&self, settings: &Settings, skew_ms: i64) -> Replica {
        self.start_without(self.dropped, settings, skew_ms).await
    }

    pub async fn start_without(
        &self,
        dropped: Option<Safeguard>,
        settings: &Settings,
        skew_ms: i64,
    ) -> Replica {
        loop {
            let env = SeededEnv {
                rng: self.rng.borrow_mut().fork().into(),
                zero: START.saturating_add_signed(skew_ms),
                began: self.began,
                dropped,
            };
            let connection = self.store.connect();
            if let Ok(fs) =
                FileSystem::on(connection.clone(), Arc::new(env), settings.clone()).await
            {
                return Replica { fs, connection };
            }
        }
    }
}

impl Deref for Replica {
    type Target = FileSystem;

    fn deref(&self) -> &FileSystem {
        &self.fs
    }
}

impl Replica {
    pub fn inject(&self, after_steps: u64, fault: Fault) {
        self.connection.inject(after_steps, fault);
    }

    /// Whether the fault has happened yet.
    pub fn was_injected(&self) -> bool {
        self.connection.injected.is_cancelled()
    }

    pub fn crash(&self) {
        self.connection.dead.cancel();
    }

    pub fn has_crashed(&self) -> bool {
        self.connection.dead.is_cancelled()
    }

    /// Until the replica crashes.
    pub fn start_sweeping(&self) {
        let Self { fs, connection } = self.clone();
        tokio::spawn(async move { connection.dead.run_until_cancelled(fs.sweep_forever()).await });
    }
}

struct SeededEnv {
    rng: Mutex<Rng>,
    zero: Millis,
    began: Instant,
    dropped: Option<Safeguard>,
}

impl Env for SeededEnv {
    fn now(&self) -> Millis {
        self.zero + millis(self.began.elapsed())
    }

    fn id(&self) -> Uuid {
        Uuid::from_u128(self.rng.lock().u128(..))
    }

    fn dropped_safeguard(&self) -> Option<Safeguard> {
        self.dropped
    }
}

thread_local!(static PANICS: Cell<u64> = const { Cell::new(0) });

/// Runs on one thread, with a clock that jumps whenever every task waits.
pub fn simulate<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    // The runtime swallows a task's panic, and the file system reports it as a mere fault.
    static COUNT_PANICS: Once = Once::new();
    COUNT_PANICS.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
    });
    let before = PANICS.get();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async { tokio::time::timeout(1000 * HOUR, work).await })
    }));
    match outcome {
        Ok(Ok(result)) if PANICS.get() == before => result,
        Ok(Err(_)) => Err("it waits for ever".into()),
        _ => Err("something panicked".into()),
    }
}
