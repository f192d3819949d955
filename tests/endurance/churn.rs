//! A folder in which many files came and went, beside a new one with the same survivors.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::{
    cluster::Cluster,
    common::{Spread, in_parallel, leaves_nothing, serve, verdict},
    harness::Site,
};

const SURVIVORS: usize = 20;
const LISTINGS: usize = 15;
const TARGET_RATIO: f64 = 2.0;

#[derive(clap::Args)]
pub struct Options {
    /// Files to make and delete
    #[arg(long, default_value_t = 250_000)]
    files: usize,
    /// How the node's Java is set up; see `tests/cassandra --help`
    #[arg(long, default_value = "benchmark", value_parser = ["test", "benchmark"])]
    jvm: String,
    /// How long after the sweep to wait for the listing to become quick
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    wait: Duration,
}

/// Out of order, so that the survivors lie scattered among the others.
fn name(number: usize) -> String {
    format!("{:08x}", (number as u32).wrapping_mul(0x9e37_79b9))
}

pub async fn run(Options { files, jvm, wait }: Options) {
    let cluster = Cluster::start(1, &["--jvm", &jvm]).await;
    // Nothing falls due, so the first listings meet every removed row.
    let (server, site) = serve(&cluster.store, &["--grace", "1d"]).await;
    let started = Instant::now();
    for (folder, count) in [("/new", SURVIVORS), ("/churned", SURVIVORS + files)] {
        site.mkcol(folder).await;
        let create = async |file| drop(site.create(&format!("{folder}/{}", name(file)), "x").await);
        in_parallel(count, create).await;
    }
    let delete = async |file| {
        site.delete(&format!("/churned/{}", name(SURVIVORS + file))).await.expect(204);
    };
    in_parallel(files, delete).await;
    println!("Made and deleted {files} files in {:.0?}.", started.elapsed());
    println!("Before the sweep: {}", compare(&site).await.1);

    let started = Instant::now();
    cluster.store.gc().await;
    println!("The sweep took {:.0?}.", started.elapsed());
    let swept = Instant::now();
    let (mut ratio, mut figures) = compare(&site).await;
    println!("Right after it: {figures}");
    // Cassandra reads past rows that a range deletion covers, until it flushes and compacts them.
    while ratio > TARGET_RATIO && swept.elapsed() < wait {
        sleep(Duration::from_secs(10)).await;
        (ratio, figures) = compare(&site).await;
    }
    let verdict = verdict(ratio <= TARGET_RATIO);
    println!("{:.0?} after it: {figures}; at most {TARGET_RATIO}: {verdict}", swept.elapsed());

    // A name inside a swept gap works like any other.
    let reused = format!("/churned/{}", name(SURVIVORS));
    site.create(&reused, "again").await;
    assert_eq!(site.names("/churned/").await.len(), SURVIVORS + 1);
    assert_eq!(site.read(&reused).await, "again");
    leaves_nothing(&site, &[server]).await;
}

/// Gives the median ratio of the two folders' times, and all figures as text.
async fn compare(site: &Site) -> (f64, String) {
    let mut survivors: Vec<_> = (0..SURVIVORS).map(name).collect();
    survivors.sort();
    let list = async |folder: &str| {
        // A write first, so that no cache of listings can answer.
        site.put(&format!("{folder}{}", name(0)), "y").await.expect(204);
        let started = Instant::now();
        assert_eq!(site.names(folder).await, survivors);
        started.elapsed().as_secs_f64() * 1e3
    };
    let mut times = Vec::new();
    for _ in 0..LISTINGS {
        times.push((list("/churned/").await, list("/new/").await));
    }
    let churned: Spread = times.iter().map(|times| times.0).collect();
    let new: Spread = times.iter().map(|times| times.1).collect();
    let ratio: Spread = times.iter().map(|(churned, new)| churned / new).collect();
    (ratio.median, format!("lists in {churned} ms, a new folder in {new} ms, ratio {ratio}"))
}
