//! Times the release binary beside its baselines. benches/README.md gives the method.

use std::{fs, path::PathBuf, process::ExitCode, time::Duration};

use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    comparison::{Comparison, Outcomes},
    field::Field,
    growth::Subject,
    peers::Peer,
    rows::{Row, Table},
    stores::{Cassandra, Store},
    totals::Part,
    turns::Turns,
    work::{Result, Sizes, positive},
};

mod accounts;
mod archive;
mod bucket;
mod chart;
mod client;
mod comparison;
mod content;
mod disk;
mod driver;
mod events;
mod field;
mod figures;
mod growth;
mod history;
mod listing;
mod loads;
mod peers;
mod process;
mod rows;
mod s3;
mod signature;
mod site;
mod stores;
mod timing;
mod totals;
mod turns;
mod webdav;
mod work;

/// Times cassdav beside its baselines, and prints the ratios
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench compare --")]
struct Options {
    /// The cassdav to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_cassdav"))]
    program: PathBuf,
    /// Stores to measure
    #[arg(long, value_delimiter = ',', default_values = ["embedded", "cassandra"])]
    stores: Vec<Store>,
    /// Tables to measure
    #[arg(long, value_delimiter = ',', default_values = ["main", "wide", "features", "sizes", "loads"])]
    tables: Vec<Table>,
    /// Rows of those tables to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Option<Vec<Row>>,
    /// Peers to measure; none, if the option stands alone
    #[arg(long, value_delimiter = ',', num_args = 0..=1, default_values = ["nginx", "apache", "dufs", "rclone", "seaweedfs", "minio", "seaweedfs-s3", "garage"])]
    peers: Vec<Peer>,
    /// Recorded rounds of each row
    #[arg(long, default_value_t = 5, value_parser = positive)]
    rounds: usize,
    /// A peer sits out a row's further rounds once its recorded ones have taken this long
    #[arg(long, default_value = "4s", value_parser = humantime::parse_duration)]
    peer_time: Duration,
    /// A peer lists only the keys that it could store in this time
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    fill_time: Duration,
    /// On Cassandra, how long each row goes on unrecorded after its first round
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration)]
    warm_up: Duration,
    /// Draws the main tables into this SVG file
    #[arg(long, value_name = "FILE", conflicts_with = "growth")]
    chart: Option<PathBuf>,
    /// Measures growth from 1x to 10x instead: of these, or of all
    #[arg(long, value_delimiter = ',', num_args = 0..=1)]
    growth: Option<Vec<Subject>>,
    /// Measures folders' totals and quotas instead: these parts, or all
    #[arg(long, value_delimiter = ',', num_args = 0..=1, conflicts_with_all = ["growth", "chart"])]
    totals: Option<Vec<Part>>,
    /// Measures moves, rewinds and backups instead: these parts, or all
    #[arg(long, value_delimiter = ',', num_args = 0..=1, conflicts_with_all = ["growth", "chart", "totals"])]
    history: Option<Vec<history::Part>>,
    /// Measures signing in among many users instead
    #[arg(long, conflicts_with_all = ["growth", "chart", "totals", "history"])]
    accounts: bool,
    /// Measures events and a hook instead
    #[arg(long, conflicts_with_all = ["growth", "chart", "totals", "history", "accounts"])]
    events: bool,
    /// Another build of cassdav, whose rates are the baseline of the folders' moves, `--totals`, `--history` and `--events`
    #[arg(long, value_name = "PROGRAM")]
    previous: Option<PathBuf>,
    /// Divides the sizes of the measurements that replace the tables, for a quick look
    #[arg(long, default_value_t = 1, value_parser = positive)]
    shrink: usize,
    /// A folder on the disk to measure
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    folder: PathBuf,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
    #[command(flatten)]
    sizes: Sizes,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run_until_stopped(&Options::parse())
        .await
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Dropping the run stops the servers and deletes their data.
async fn run_until_stopped(options: &Options) -> Result {
    let [interrupt, terminate, hang_up] =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
    let (mut interrupt, mut terminate, mut hang_up) = (interrupt?, terminate?, hang_up?);
    tokio::select! {
        outcome = run(options) => return outcome,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hang_up.recv() => {}
    }
    Err("interrupted".into())
}

async fn run(options: &Options) -> Result {
    // A thousand connections come too close to the usual limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let (mut bars, mut s3_peers) = (Vec::new(), Outcomes::new());
    for &store in &options.stores {
        let scratch = tempfile::tempdir_in(&options.folder)?;
        let folder = scratch.path().canonicalize()?;
        let cassandra = (store == Store::Cassandra)
            .then(|| Cassandra::start(folder.join("cassandra")))
            .transpose()?;
        let turns = Turns { options, disk: &folder, cassandra: cassandra.as_ref() };
        if let Some(chosen) = &options.growth {
            let subjects = if chosen.is_empty() { Subject::value_variants() } else { chosen };
            growth::run(options, subjects, store, &folder, cassandra.as_ref()).await?;
        } else if let Some(chosen) = &options.totals {
            let parts = if chosen.is_empty() { Part::value_variants() } else { chosen };
            turns.totals(store, parts).await?;
        } else if let Some(chosen) = &options.history {
            let parts = if chosen.is_empty() { history::Part::value_variants() } else { chosen };
            turns.history(store, parts).await?;
        } else if options.accounts {
            turns.accounts(store).await?;
        } else if options.events {
            turns.events(store).await?;
        } else {
            let field = Field::start(options, &folder, cassandra.as_ref()).await?;
            let comparison = Comparison { options, store, field, s3_peers: &mut s3_peers };
            bars.push((store, comparison.run().await?));
        }
    }
    if let Some(file) = &options.chart {
        fs::write(file, chart::svg(&bars))?;
    }
    Ok(())
}
