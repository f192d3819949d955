//! Schedules that are generated from a seed.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::sim::{
    framework::generator,
    history::{Call, Outcome},
};

const SCHEDULES_IN_CI: u64 = 200;
/// A long run stops after reporting this many.
const MAX_FAILURES: usize = 10;
const SLOW: Duration = Duration::from_secs(5);

/// `tests/simulate` sets the variables.
#[test]
fn random_schedules() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let count = number("CASSDAV_SIMULATION_COUNT").unwrap_or(SCHEDULES_IN_CI);
    let first = number("CASSDAV_SIMULATION_FIRST_SEED").unwrap_or(0);
    let (started, mut failed) = (Instant::now(), Vec::new());
    let mut counts = BTreeMap::<String, u64>::new();
    for seed in first..first + count {
        let mut add = |what: &str, amount| *counts.entry(what.into()).or_default() += amount;
        let began = Instant::now();
        let outcome = generator::schedule(seed).run();
        if began.elapsed() > SLOW {
            println!("seed {seed} took {:.0?}", began.elapsed());
        }
        match outcome {
            Ok(report) => {
                add(&format!("schedules explained as {:?}", report.semantics), 1);
                add("store calls", report.store_calls);
                for op in report.history {
                    match (&op.call, &op.outcome) {
                        (Call::Publish { .. }, Outcome::Done) => {
                            add("calls that found a resumable upload published", 1)
                        }
                        (Call::Publish { .. }, Outcome::Wrote(..)) => {
                            add("multipart uploads completed", 1)
                        }
                        (Call::CopyObject { .. }, Outcome::Wrote(..)) => add("objects copied", 1),
                        _ => {}
                    }
                    match op.outcome {
                        Outcome::Observed(_) => {}
                        Outcome::Unknown => add("calls with an unknown outcome", 1),
                        Outcome::Refused(_) => add("calls refused", 1),
                        _ => add("calls that succeeded", 1),
                    }
                }
            }
            Err(failure) => {
                println!("seed {seed}: {failure}\nreplay it with: tests/simulate 1 {seed}\n");
                failed.push(seed);
            }
        }
        if failed.len() == MAX_FAILURES {
            break;
        }
    }
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    println!("{count} schedules from seed {first} passed in {:.0?}", started.elapsed());
    counts.iter().for_each(|(what, amount)| println!("{amount:>12} {what}"));
}

#[test]
fn a_seed_replays_exactly() {
    let run = |seed| {
        let report = generator::schedule(seed).run().unwrap();
        (format!("{:?}", report.history), report.store_calls, report.fingerprint)
    };
    (0..20).for_each(|seed| assert_eq!(run(seed), run(seed), "seed {seed}"));
    assert_ne!(run(0), run(1));
}
