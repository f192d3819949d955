//! A ransomware drill, and the memory that undoing it and backing up take.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::{
    common::{Backing, in_parallel, peak_of, serve},
    harness::{Backend, Store, moment, random_bytes, scratch},
};

const LIMIT_MIB: u64 = 256;
const PER_FOLDER: usize = 1000;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    backing: Backing,
    /// Files that are attacked. One in a hundred is too large to be kept inline, and two are overwritten twelve times
    #[arg(long, default_value_t = 100_000)]
    files: usize,
    /// Copies of their folder that lie beside it, and are not attacked
    #[arg(long, default_value_t = 0)]
    copies: usize,
    /// Also back up the tree, twice, and restore it
    #[arg(long)]
    backup: bool,
}

pub async fn run(Options { backing, files, copies, backup }: Options) {
    let (server, site) = serve(&backing.start().await, &[]).await;
    let path = |file: usize| format!("/tree/0/{}/{file}", file / PER_FOLDER);
    let content = |file: usize| {
        random_bytes(file as u64, if file.is_multiple_of(100) { 100_000 } else { 1000 })
    };
    in_parallel(files, async |file| {
        _ = site.create(&(path(file) + "?parents"), content(file)).await
    })
    .await;
    for copy in 1..=copies {
        site.transfer("COPY", "/tree/0", &format!("/tree/{copy}")).await.expect(201);
    }
    let time = moment().await;
    // So that the good versions have stood for longer than any of the attacker's.
    sleep(Duration::from_secs(5)).await;
    let attack = async |file: usize| {
        let (name, renamed) = (path(file), path(file) + ".enc");
        // Half are renamed first.
        if file.is_multiple_of(2) {
            site.transfer("MOVE", &name, &renamed).await.expect(201);
        }
        for _ in 0..if file % 100 < 2 { 12 } else { 1 } {
            site.put(if file.is_multiple_of(2) { &renamed } else { &name }, "locked")
                .await
                .expect(204);
        }
        if !file.is_multiple_of(2) {
            site.transfer("MOVE", &name, &renamed).await.expect(201);
        }
    };
    in_parallel(files, attack).await;

    let started = Instant::now();
    peak_of(&["rewind", &site.url("/tree/"), "--to", &time]).await;
    let (took, all) = (started.elapsed(), files * (copies + 1));
    let mut peaks = vec![("the server", server.peak_mib())];
    assert_eq!(site.json("/tree/?summary").await["files"], all);
    in_parallel(files, async |file| assert!(site.read(&path(file)).await == content(file))).await;
    println!("Rewound {files} files among {all} in {took:.1?}, and every byte is back.");

    if backup {
        let (folder, url, restored) =
            (scratch("backups"), site.url("/"), Store::new(Backend::Embedded));
        let folder = folder.to_str().unwrap();
        for (what, arguments) in [
            ("a first backup", &["backup", &url, folder][..]),
            ("a second backup", &["backup", &url, folder]),
            ("verifying", &["backup", folder, "--verify"]),
            ("pruning", &["backup", folder, "--prune", "0s"]),
            ("restoring", &["restore", folder, "--store", &restored.url]),
        ] {
            let started = Instant::now();
            peaks.push((what, peak_of(arguments).await));
            println!("Time of {what}: {:.1?}", started.elapsed());
        }
        peaks.push(("the server by the end", server.peak_mib()));
        assert_eq!(serve(&restored, &[]).await.1.json("/tree/?summary").await["files"], all);
    }
    peaks.iter().for_each(|(what, peak)| println!("Peak memory of {what}: {peak} MiB"));
    assert!(peaks.iter().all(|&(_, peak)| peak < LIMIT_MIB), "the limit is {LIMIT_MIB} MiB");
}
