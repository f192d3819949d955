//! Named schedules: a fault strikes one client at each of its steps in turn, and a rival acts then.

use std::time::Duration;

use super::{
    command::parse,
    schedule::{Client, FollowerConfig, ReplicaConfig, Schedule},
    world::{HOUR, TINY, no_history},
};
use crate::{
    Settings,
    env::Safeguard,
    store::simulated::{Fault, FaultRates},
};

/// The three scripts are for [`parse`].
#[derive(Clone, Copy)]
pub struct Scenario {
    pub setup: &'static str,
    pub victim: &'static str,
    pub rival: &'static str,
    pub faults: &'static [Fault],
    /// Of replaced and deleted entries.
    pub keep: Duration,
    pub serial_reads: bool,
    /// How many seeds to try at each step, where chance decides what a reader sees.
    pub seeds: u64,
    pub dropped: Option<Safeguard>,
}

impl Scenario {
    pub const fn new(setup: &'static str, victim: &'static str, rival: &'static str) -> Self {
        Self {
            setup,
            victim,
            rival,
            faults: &[STALL],
            keep: Duration::ZERO,
            serial_reads: false,
            seeds: 1,
            dropped: None,
        }
    }

    pub const fn with(self, faults: &'static [Fault]) -> Self {
        Self { faults, ..self }
    }

    pub const fn with_history(self) -> Self {
        Self { keep: HOUR, ..self }
    }

    pub const fn serial(self) -> Self {
        Self { serial_reads: true, ..self }
    }

    pub const fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    /// Returns the number of schedules.
    pub fn run(&self) -> Result<u64, String> {
        let mut schedules = 0;
        for &fault in self.faults {
            let (mut step, mut injected) = (0, true);
            while std::mem::take(&mut injected) {
                for _ in 0..self.seeds {
                    let report = self.schedule(schedules, step, fault).run();
                    let report =
                        report.map_err(|why| format!("{fault:?} at step {step}: {why}"))?;
                    injected |= report.injected;
                    schedules += 1;
                }
                step += 1;
            }
            assert!(step > 1, "the victim never calls the store");
        }
        Ok(schedules)
    }

    pub fn schedule(&self, seed: u64, step: u64, fault: Fault) -> Schedule {
        let settings = Settings { keep: self.keep, ..no_history(Duration::ZERO) };
        let replica =
            |fault| ReplicaConfig { settings: settings.clone(), skew_ms: 0, sweeps: false, fault };
        Schedule {
            seed,
            tuning: TINY,
            fault_rates: FaultRates::default(),
            serial_reads: self.serial_reads,
            has_rules: false,
            dropped: self.dropped,
            replicas: vec![replica(Some((step, fault))), replica(None)],
            follower: FollowerConfig::default(),
            setup: parse(self.setup),
            clients: vec![
                Client { replica: 0, waits_for_fault: false, commands: parse(self.victim) },
                Client { replica: 1, waits_for_fault: true, commands: parse(self.rival) },
            ],
        }
    }
}

/// Long enough for a rival to lose patience, and short enough for the victim's call to go on after it.
pub const STALL: Fault = Fault::Stall(Duration::from_secs(8));
/// The rival waits it out.
pub const HICCUP: Fault = Fault::Stall(Duration::from_millis(100));
/// The victim sends the call again.
pub const TIMEOUT: Fault = Fault::Timeout(Duration::from_secs(5));
/// The victim gives up.
pub const OUTAGE: Fault = Fault::Outage(Duration::from_secs(11));
