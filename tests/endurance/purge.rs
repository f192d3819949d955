//! The peak memory of `gc` as it takes a large deleted tree apart.

use std::time::Instant;

use rustix::process::Signal;

use crate::{
    common::{Backing, in_parallel, peak_of, serve},
    harness::random_bytes,
};

const LIMIT_MIB: u64 = 256;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    backing: Backing,
    /// Folders in the tree. All but one are copies
    #[arg(long, default_value_t = 20)]
    folders: usize,
    /// Files in each folder. One in a hundred is too large to be kept inline
    #[arg(long, default_value_t = 50_000)]
    files: usize,
}

pub async fn run(Options { backing, folders, files }: Options) {
    let store = backing.start().await;
    let (server, site) = serve(&store, &[]).await;
    site.request("MKCOL", "/tree/0?parents").await.expect(201);
    let create = async |file| {
        let content = random_bytes(file as u64, if file % 100 == 0 { 100_000 } else { 100 });
        site.create(&format!("/tree/0/{file}"), content).await;
    };
    in_parallel(files, create).await;
    for folder in 1..folders {
        site.transfer("COPY", "/tree/0", &format!("/tree/{folder}")).await.expect(201);
    }
    assert_eq!(site.json("/tree/?summary").await["files"], folders * files);
    site.delete("/tree?purge").await.expect(204);
    server.signal(Signal::TERM);
    server.exit().await;

    let started = Instant::now();
    let peak = peak_of(&["gc", "--grace", "0s", "--store", &store.url]).await;
    println!("Purged {} files in {:.0?}, in {peak} MiB.", folders * files, started.elapsed());
    store.expect_empty().await;
    assert!(peak < LIMIT_MIB, "the limit is {LIMIT_MIB} MiB");
}
