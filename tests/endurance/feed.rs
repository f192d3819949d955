//! What the change feed costs writes, and how soon a waiting client hears of one.
//!
//! The cost is measured on the library: a server's feed cannot be turned off, and HTTP would dilute it.

use std::time::{Duration, Instant};

use cassdav::{FileService, FileSystem, Path, Settings, StoreConfig};
use futures_util::{StreamExt, future::try_join_all, stream};

use crate::{
    common::{Backing, Spread, leaves_nothing, serve, verdict},
    harness::{Backend, Store, random_bytes},
};

const TARGET_RATIO: f64 = 0.9;
const TARGET_DELAY_MS: f64 = 1000.0;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    backing: Backing,
    /// Pairs of turns for each kind of load, one with the feed and one without
    #[arg(long, default_value_t = 9)]
    pairs: usize,
    /// The length of a turn
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration)]
    turn: Duration,
    /// Writes whose way to a waiting client is timed
    #[arg(long, default_value_t = 100)]
    delays: usize,
}

#[derive(Clone, Copy)]
struct Load {
    writers: usize,
    folders: usize,
}

pub async fn run(Options { backing, pairs, turn: length, delays }: Options) {
    let store = backing.start().await;
    for (writers, folders) in [(1, 1), (32, 1), (32, 256)] {
        let turn = |announced| turn(&store, Load { writers, folders }, length, announced);
        // The first turn only warms up.
        turn(true).await;
        let mut rates = Vec::new();
        for pair in 0..pairs {
            let (first, second) = (turn(pair % 2 == 0).await, turn(pair % 2 != 0).await);
            rates.push(if pair % 2 == 0 { [first, second] } else { [second, first] });
        }
        let [with, without] = [0, 1].map(|side| Spread::from_iter(rates.iter().map(|it| it[side])));
        let ratio: Spread = rates.iter().map(|[with, without]| with / without).collect();
        println!("Writes of 4 KiB a second, writers {writers}, folders {folders}:");
        println!("  {with} with the feed, {without} without");
        println!(
            "  Ratio {ratio}; at least {TARGET_RATIO}: {}",
            verdict(ratio.median >= TARGET_RATIO)
        );
    }
    time_delays(&store, delays).await;
}

/// Gives the writes a second. The clock runs until the last of them is in the feed.
async fn turn(store: &Store, load: Load, length: Duration, announced: bool) -> f64 {
    let mut settings = Settings::default();
    settings.unannounced = !announced;
    let files = FileSystem::connect(&StoreConfig::new(&store.url), settings).await.unwrap();
    let top = format!("/{}", fastrand::u64(..));
    let path = move |rest: String| format!("{top}/{rest}").parse::<Path>().unwrap();
    for folder in 0..load.folders {
        files.mkdirs(&path(folder.to_string())).await.unwrap();
    }
    let (started, content) = (Instant::now(), random_bytes(1, 4096));
    let write = |writer: usize| {
        let (files, path, content) = (files.clone(), path.clone(), content.clone());
        tokio::spawn(async move {
            let mut written = 0;
            while started.elapsed() < length {
                let number = written * load.writers + writer;
                let name = path(format!("{}/{number:08}.bin", number % load.folders));
                let body = stream::iter([Ok(content.clone())]).boxed();
                files.create(&name, body, Default::default()).await.unwrap();
                written += 1;
            }
            written
        })
    };
    let written: usize = try_join_all((0..load.writers).map(write)).await.unwrap().iter().sum();
    files.close().await;
    let rate = written as f64 / started.elapsed().as_secs_f64();
    // Lets the last task let go of an embedded store, which the next turn opens again.
    tokio::time::sleep(Duration::from_millis(100)).await;
    rate
}

async fn time_delays(store: &Store, count: usize) {
    let (server, writer) = serve(store, &[]).await;
    let (mut servers, mut reader) = (vec![server], writer.clone());
    if store.backend == Backend::Cassandra {
        let (server, site) = serve(store, &[]).await;
        servers.push(server);
        reader = site;
    }
    let mut page = reader.json("/-/changes").await;
    let mut delays = Vec::new();
    for number in 0..count {
        let url = format!("/-/changes?wait=60&since={}", page["next"].as_str().unwrap());
        let write = async {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..300))).await;
            writer.create(&format!("/timed-{number}"), "").await;
            Instant::now()
        };
        let (heard, written) = tokio::join!(reader.json(&url), write);
        delays.push(written.elapsed().as_secs_f64() * 1e3);
        page = heard;
        assert_eq!(page["changes"][0]["path"], format!("/timed-{number}"));
    }
    let met = verdict(delays.iter().all(|&delay| delay <= TARGET_DELAY_MS));
    let (delays, replicas) = (Spread::from_iter(delays), servers.len());
    println!(
        "From a write's answer to a waiter's, replicas {replicas}: {delays} ms; within a second: {met}"
    );
    leaves_nothing(&writer, &servers).await;
}
