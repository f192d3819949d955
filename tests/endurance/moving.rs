//! The peak memory of `import-classic`, and of `copy` to Cassandra and back, on many files.

use std::{fs, time::Instant};

use cassdav::{FileService, FileSystem, ListOptions, Path, Settings, StoreConfig};
use futures_util::TryStreamExt;
use sha2::{Digest, Sha256};

use crate::{
    cluster::Cluster,
    common::{in_parallel, succeed, verdict},
    harness::{Backend, Classic, Store, cassdav, random_bytes, scratch},
};

const LIMIT_MIB: u64 = 256;

#[derive(clap::Args)]
pub struct Options {
    /// Half are in one folder, and the rest in a thousand. Most have 100 bytes, and a few 8 MiB
    #[arg(long, default_value_t = 1_000_000)]
    files: usize,
    /// The launcher's settings for Java
    #[arg(long, default_value = "benchmark")]
    jvm: String,
}

fn content(file: usize) -> bytes::Bytes {
    let length = match file {
        ..32 => 8 << 20,
        _ if file.is_multiple_of(100) => 100_000,
        // Inline on the embedded store, and not on Cassandra.
        _ if file.is_multiple_of(25) => 10_000,
        _ => 100,
    };
    random_bytes(file as u64, length)
}

pub async fn run(Options { files, jvm }: Options) {
    let keyspace = Cluster::start(1, &["--jvm", &jvm]).await.store;
    let from = format!("{}_classic", keyspace.url);
    let classic = Classic::create(&from).await;
    let folders = (files / 2).min(1000);
    in_parallel(folders + 1, async |folder| _ = classic.folder(&format!("/{folder}")).await).await;
    let add = async |file: usize| {
        let folder = if file.is_multiple_of(2) { folders } else { file / 2 % folders };
        classic.file(&format!("/{folder}/{file}"), &content(file)).await;
    };
    // The large ones in turn, or the node would be sent more than it takes at once.
    for file in 0..files.min(32) {
        add(file).await;
    }
    in_parallel(files.saturating_sub(32), async |file| add(file + 32).await).await;

    let [first, last] = [Backend::Embedded; 2].map(Store::new);
    let peaks = [
        measure("Import", &["import-classic", &from, "--store", &first.url]).await,
        measure("Copy to Cassandra", &["copy", &first.url, &keyspace.url]).await,
        measure("Copy back", &["copy", &keyspace.url, &last.url]).await,
    ];
    assert_eq!(digest(&last, files).await, digest(&first, files).await);
    let report = last.fsck(&[]).await;
    assert_eq!(report["clean"], true, "{report}");
    println!("The last store equals the first, and fsck --content is clean.");
    assert!(peaks.iter().all(|&peak| peak < LIMIT_MIB), "the limit is {LIMIT_MIB} MiB");
}

/// The peak, in MiB.
async fn measure(title: &str, arguments: &[&str]) -> u64 {
    let (peak, started) = (scratch("peak"), Instant::now());
    let measured = ["/usr/bin/time", "--format=%M", "--output", peak.to_str().unwrap()];
    succeed(&mut cassdav(&measured, arguments)).await;
    let peak = fs::read_to_string(peak).unwrap().trim().parse::<u64>().unwrap().div_ceil(1024);
    let (time, met) = (started.elapsed(), verdict(peak < LIMIT_MIB));
    println!("{title}: {time:.0?}, in {peak} MiB; under {LIMIT_MIB} MiB: {met}");
    peak
}

/// Of all entries, having checked that each file has the SHA-256 of what was planted.
async fn digest(store: &Store, planted: usize) -> Vec<u8> {
    let config = StoreConfig::new(&store.url);
    let files = FileSystem::connect(&config, Settings::default()).await.unwrap();
    let mut options = ListOptions::default();
    options.recursive = true;
    let mut entries = files.list(&Path::root(), options).await.unwrap().entries;
    let (mut all, mut count) = (Sha256::new(), 0);
    while let Some(entry) = entries.try_next().await.unwrap() {
        all.update(format!("{entry:?}"));
        if let Some(sha256) = entry.sha256 {
            assert_eq!(Sha256::digest(content(entry.path.name().parse().unwrap()))[..], sha256);
            count += 1;
        }
    }
    assert_eq!(count, planted);
    files.close().await;
    all.finalize().to_vec()
}
