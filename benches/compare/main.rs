//! Times the release binary beside its baselines. docs/performance.md gives the method.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::{Parser, ValueEnum};

use crate::{
    disk::Disk,
    driver::Driver,
    rows::{Row, Store, Who},
    servers::{Cassandra, Server, settle},
    webdav::WebDav,
    work::{Contender, Result, Sizes, positive},
};

mod archive;
mod client;
mod disk;
mod driver;
mod report;
mod rows;
mod servers;
mod webdav;
mod work;

/// Times cassdav beside its baselines, and prints the ratios
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench compare --")]
struct Options {
    /// Stores to measure
    #[arg(long, value_delimiter = ',', default_values = ["embedded", "cassandra"])]
    stores: Vec<Store>,
    /// Rows to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Option<Vec<Row>>,
    /// Recorded rounds of each row
    #[arg(long, default_value_t = 5, value_parser = positive)]
    rounds: usize,
    /// On Cassandra, how long each row first runs unrecorded; otherwise one round does
    #[arg(long, default_value = "15s", value_parser = humantime::parse_duration)]
    warm_up: Duration,
    /// A folder on the disk to measure
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    folder: PathBuf,
    #[command(flatten)]
    sizes: Sizes,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    let run = async {
        for store in &options.stores {
            let scratch = tempfile::tempdir_in(&options.folder)?;
            measure(*store, &scratch.path().canonicalize()?, &options).await?;
        }
        Ok(())
    };
    // Dropping the run stops the servers and deletes their data.
    let outcome: Result = tokio::select! {
        outcome = run => outcome,
        _ = tokio::signal::ctrl_c() => Err("interrupted".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn measure(store: Store, folder: &Path, options: &Options) -> Result {
    let sizes = options.sizes;
    let mut contenders: HashMap<Who, Box<dyn Contender>> = HashMap::new();
    let (cassandra, nginx);
    let (url, mut pids, warm_up) = match store {
        Store::Embedded => {
            nginx = Server::nginx(&folder.join("nginx")).await?;
            contenders.insert(Who::Nginx, Box::new(WebDav::new(nginx.address, sizes)));
            contenders.insert(Who::Disk, Box::new(Disk { file: folder.join("plain"), sizes }));
            ("data".to_owned(), vec![], Duration::ZERO)
        }
        Store::Cassandra => {
            cassandra = Cassandra::start(folder.join("cassandra"))?;
            let driver = Driver::connect(&cassandra.address, sizes).await?;
            contenders.insert(Who::Driver, Box::new(driver));
            let url = format!("cassandra://{}/cassdav", cassandra.address);
            (url, vec![cassandra.pid()?], options.warm_up)
        }
    };
    let cassdav = Server::cassdav(&folder.join("cassdav"), &url).await?;
    contenders.insert(Who::Cassdav, Box::new(WebDav::new(cassdav.address, sizes)));
    pids.push(cassdav.pid());

    report::heading(store, options.rounds);
    for row in options.rows.as_deref().unwrap_or(Row::value_variants()) {
        let baselines = row.baselines(store);
        let mut runs = vec![(&contenders[&Who::Cassdav], row.work())];
        runs.extend(baselines.iter().map(|baseline| (&contenders[&baseline.who], baseline.work)));

        let warm = Instant::now() + warm_up;
        loop {
            for (contender, work) in &runs {
                contender.run(*work).await?;
            }
            if Instant::now() >= warm {
                break;
            }
        }
        let mut samples = vec![Vec::new(); runs.len()];
        for round in 0..options.rounds {
            // Each takes its turn at going first.
            for turn in (0..runs.len()).map(|turn| (turn + round) % runs.len()) {
                settle(folder, &pids).await?;
                let (contender, work) = runs[turn];
                samples[turn].push(contender.run(work).await?);
            }
        }
        for (baseline, theirs) in baselines.iter().zip(&samples[1..]) {
            report::row(*row, sizes, &samples[0], baseline, theirs);
        }
    }
    report::memory(cassdav.peak_memory_mib()?);
    Ok(())
}
