//! Faults and load that need a cluster of their own. docs/design/testing.md gives the method.
//!
//! As a test it runs the short forms, which are ignored unless asked for. `tests/long` runs any.

#[doc(hidden)]
#[expect(unused_macros, reason = "the behaviour suite lists its cases with one")]
#[path = "../behaviour/harness/mod.rs"]
pub mod harness;

mod archives;
mod backup;
mod churn;
mod cluster;
mod common;
mod drill;
mod faults;
mod feed;
mod memory;
mod mirror;
mod moving;
mod pairs;
mod purge;
mod sandbox;
mod steady;
mod sweeping;
mod topology;
mod upgrade;

use std::process::ExitCode;

use clap::Parser;
use libtest_mimic::{Arguments, Completion, Trial};

/// Runs cassdav under faults or load, in namespaces of its own
#[derive(Parser)]
#[command(bin_name = "tests/long")]
enum Run {
    /// Checks the history of clients while nodes and replicas are killed, paused and cut off
    Faults(faults::Options),
    /// Raises the replication, adds a node, replaces one and repairs, under clients that check each answer
    Topology(topology::Options),
    /// Lists a folder while many files are made and deleted in it
    Churn(churn::Options),
    /// Overwrites and renames many files as ransomware does, rewinds, and checks every byte
    Drill(drill::Options),
    /// Takes backups beside writers on three nodes, restores each, and checks that it is one instant
    Backup(backup::Options),
    /// Measures how soon the change feed tells of a write
    Feed(feed::Options),
    /// Measures the mirror beside rclone, and its memory on a large tree
    Mirror(mirror::Options),
    /// Sends every kind of costly request at once, and checks that the server stays within 512 MiB
    Memory(memory::Options),
    /// Measures the memory that purging a large tree takes
    Purge(purge::Options),
    /// Measures the memory of `import-classic`, and of `copy` to Cassandra and back
    Moving(moving::Options),
    /// Measures disk use while clients upload and purge at full speed
    Steady(steady::Options),
    /// Measures what background sweeping costs requests
    Sweeping(sweeping::Options),
    /// Replaces two replicas of format 1 under load, and measures how long requests fail
    Upgrade(upgrade::Options),
    /// Opens a zip past 4 GiB and one past 65,535 entries, and measures the memory that they take
    Zip(archives::Options),
}

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if words.first().is_none_or(|word| word != "long") {
        return short_forms();
    }
    let run = Run::parse_from(&words);
    let stays_outside = matches!(run, Run::Moving(_)) && moving::is_given_a_cluster();
    if !sandbox::is_entered() && !stays_outside {
        if let Run::Upgrade(options) = &run {
            options.build_old();
        }
        return if sandbox::run(&words) { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        match run {
            Run::Faults(options) => faults::run(options).await,
            Run::Topology(options) => topology::run(options).await,
            Run::Churn(options) => churn::run(options).await,
            Run::Drill(options) => drill::run(options).await,
            Run::Backup(options) => backup::run(options).await,
            Run::Feed(options) => feed::run(options).await,
            Run::Mirror(options) => mirror::run(options).await,
            Run::Memory(options) => memory::run(options).await,
            Run::Purge(options) => purge::run(options).await,
            Run::Moving(options) => moving::run(options).await,
            Run::Steady(options) => steady::run(options).await,
            Run::Sweeping(options) => sweeping::run(options).await,
            Run::Upgrade(options) => upgrade::run(options).await,
            Run::Zip(options) => archives::run(options).await,
        }
    });
    ExitCode::SUCCESS
}

fn short_forms() -> ExitCode {
    let short = |name: &str, words: &'static str| {
        let run = move || {
            if !sandbox::is_possible() {
                return Ok(Completion::ignored_with("it needs unshare and user namespaces"));
            }
            let words: Vec<_> = words.split(' ').map(str::to_owned).collect();
            sandbox::run(&words).then_some(Completion::Completed).ok_or("see above".into())
        };
        Trial::ignorable_test(name, run).with_ignored_flag(true)
    };
    let trials = vec![
        Trial::test("the_check_tells_good_histories_from_bad", || {
            faults::examples::judge_all();
            Ok(())
        }),
        short("a_round_of_faults_loses_nothing", "long faults --rounds 1 --hold 2s"),
        short("a_churned_folder_lists_correctly", "long churn --files 3000 --jvm test"),
    ];
    // One cluster at a time.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials).exit_code()
}
