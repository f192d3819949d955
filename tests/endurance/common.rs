//! What the runs share.

use std::process::Stdio;

use futures_util::{StreamExt, stream};
use rustix::process::Signal;
use tokio::process::Command;

use crate::cluster::Cluster;
use crate::harness::{Backend, Process, Site, Store, cassdav, scratch};

/// Runs one of the scripts in `tests/`.
pub async fn script(name: &str, arguments: &[&str]) {
    let mut command = Command::new(format!("{}/tests/{name}", env!("CARGO_MANIFEST_DIR")));
    succeed(command.args(arguments)).await;
}

/// Gives what the command printed.
pub async fn succeed(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().await.unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{:?} failed:\n{text}", command.as_std());
    text
}

/// Runs the binary, and gives its peak memory in MiB.
pub async fn peak_of(arguments: &[&str]) -> u64 {
    let peak = scratch("peak");
    let measured = ["/usr/bin/time", "--format=%M", "--output", peak.to_str().unwrap()];
    succeed(&mut cassdav(&measured, arguments)).await;
    std::fs::read_to_string(peak).unwrap().trim().parse::<u64>().unwrap().div_ceil(1024)
}

pub fn spawn_server(store: &Store, flags: &[&str]) -> Process {
    Process::spawn(cassdav(&[], &[&["serve", "--store", &store.url], flags].concat()))
}

pub async fn serve(store: &Store, flags: &[&str]) -> (Process, Site) {
    let server = spawn_server(store, flags);
    let site = Site::new(store.clone(), vec![server.ready().await]);
    (server, site)
}

/// Does `work` for each number below `count`, many at a time.
pub async fn in_parallel(count: usize, work: impl AsyncFn(usize)) {
    stream::iter(0..count).for_each_concurrent(128, |number| work(number)).await;
}

/// The median of some ratios or times, with the least and the most.
pub struct Spread {
    pub median: f64,
    least: f64,
    most: f64,
}

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Self { median: values[values.len() / 2], least: values[0], most: values[values.len() - 1] }
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:.2} ({:.2} to {:.2})", self.median, self.least, self.most)
    }
}

pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

/// How every run ends: all is deleted, and then nothing may be left in the store.
pub async fn leaves_nothing(site: &Site, servers: &[Process]) {
    site.purge_everything().await;
    for server in servers {
        server.signal(Signal::TERM);
        server.exit().await;
    }
    site.store.expect_empty().await;
    println!("After deleting everything, gc left no chunk, and fsck --content is clean.");
}

#[derive(clap::Args)]
pub struct Backing {
    /// Use one Cassandra node, not the embedded store
    #[arg(long)]
    cassandra: bool,
}

impl Backing {
    pub async fn start(&self) -> Store {
        if self.cassandra {
            Cluster::start(1, &["--jvm", "benchmark"]).await.store
        } else {
            Store::new(Backend::Embedded)
        }
    }
}
