//! Simulated stores that differ as the real two do, and what is asked of a copy between them.

use std::sync::Arc;

use bytes::Bytes;
use indicatif::ProgressBar;
use uuid::Uuid;

use crate::{
    FileService, FileSystem, Patch, Path, Result, Settings,
    api::{Locks, PropertyName, Share, Shares},
    store::{Store, Tuning, simulated::Simulated},
    testing::{self, append, delete, list, path, purge, put_with_parents, read, trash, walk},
    tools::{
        fsck::{self, Report},
        store_copy::{Copier, Ending, Source},
    },
};

pub const ROOMY: Tuning = Tuning {
    chunk_bytes: 8,
    chunks_in_flight: 2,
    pieces_per_join: 2,
    inline_bytes: 16,
    inline_bytes_per_directory: u64::MAX,
    removals_before_index: 256,
};
pub const TIGHT: Tuning =
    Tuning { chunk_bytes: 4, inline_bytes: 4, inline_bytes_per_directory: 60, ..ROOMY };

const VERSION: &str = "version";

pub fn noise(len: usize) -> Bytes {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.u8(..)).collect()
}

pub async fn open(store: Arc<dyn Store>) -> Result<FileSystem> {
    FileSystem::on_store(store, Settings { grace: <_>::default(), ..Settings::default() }).await
}

pub async fn write(files: &FileSystem, to: &str, len: usize) {
    put_with_parents(files, to, noise(len)).await.unwrap();
}

/// Has one of everything, and work left for a sweeper.
pub async fn populated(seed: u64) -> Simulated {
    let store = Simulated::new(seed, ROOMY);
    let files = open(store.connect()).await.unwrap();
    for (name, len) in [("empty", 0), ("tiny", 3), ("medium", 11), ("medium", 12), ("large", 45)] {
        write(&files, &format!("/a/{name}"), len).await;
    }
    for number in 0..20 {
        write(&files, &format!("/crowd/{number}"), 4).await;
    }
    for (name, len) in [("/trash/f", 13), ("/purged/f", 30), ("/log", 20)] {
        write(&files, name, len).await;
    }
    // Enough for the record to fold a run of them.
    for len in 1..18 {
        append(&files, "/log", noise(len)).await.unwrap();
    }
    testing::copy(&files, "/a", "/twin").await.unwrap();
    delete(&files, "/trash").await.unwrap();
    purge(&files, "/purged").await.unwrap();
    let name = PropertyName { namespace: String::new(), local: "colour".into() };
    let patch = Patch {
        owner: Some(Some("ada".into())),
        attributes: [("a".into(), Some("1".into()))].into(),
        properties: vec![(name, Some("<colour>red</colour>".into()))],
        ..Patch::default()
    };
    files.update(&path("/a/medium"), patch).await.unwrap();
    files.lock(&path("/twin/tiny"), <_>::default()).await.unwrap();
    let share = Share { id: Uuid::new_v4(), path: path("/a/large"), ..Share::default() };
    files.create_share(share, <_>::default()).await.unwrap();
    files.close().await;
    store
}

pub async fn begin(from: Arc<dyn Store>, to: Arc<dyn Store>) -> Result<Copier> {
    Copier::begin(Source::check(from).await?, to, ProgressBar::hidden()).await
}

pub async fn copy(from: &Simulated, to: Arc<dyn Store>) -> Result<Ending> {
    begin(from.connect(), to).await?.run(true).await
}

pub async fn check(store: &Simulated) -> Report {
    let options = fsck::Options { content: true, repair: false };
    let report = testing::fsck(store.connect(), options).await.unwrap();
    assert!(report.clean, "{report}");
    report
}

/// All that a user can see.
async fn describe(files: &FileSystem) -> Vec<String> {
    let mut entries = walk(files, &Path::root()).await.unwrap();
    entries.push(files.stat(&Path::root()).await.unwrap());
    let mut lines = vec![format!("{:?}", files.shares().await.unwrap())];
    for entry in entries {
        let path = &entry.path;
        lines.push(format!("{entry:?} {:?}", read(files, path, None).await.unwrap()));
        let mut versions = files.versions(path).await.unwrap();
        if entry.directory {
            versions.extend(trash(files, path).await.unwrap());
        }
        for version in versions {
            let content = read(files, &version.entry.path, Some(version.id.clone())).await.unwrap();
            lines.push(format!("{:?} {content:?}", version.entry));
            lines.push(format!("{VERSION} {:?}", (version.id, version.retired, version.expires)));
        }
    }
    lines
}

pub async fn expect_equal(original: &Simulated, copy: &Simulated) {
    check(copy).await;
    let original = describe(&open(original.connect()).await.unwrap()).await;
    assert_eq!(describe(&open(copy.connect()).await.unwrap()).await, original);
}

/// A move that each store finishes by itself gives what it displaces another version id and time.
pub async fn expect_alike(original: &Simulated, copy: &Simulated) {
    check(copy).await;
    let entries = async |store: &Simulated| {
        let mut lines = describe(&open(store.connect()).await.unwrap()).await;
        lines.retain(|line| !line.starts_with(VERSION));
        lines
    };
    assert_eq!(entries(copy).await, entries(original).await);
}

/// The copy's own sweeper must be able to finish all that it inherited, and to free all there is.
pub async fn expect_no_leak(copy: &Simulated) {
    let files = open(copy.connect()).await.unwrap();
    files.collect_garbage().await.unwrap();
    check(copy).await;
    for lock in walk(&files, &Path::root()).await.unwrap().into_iter().flat_map(|it| it.locks) {
        files.unlock(&lock.root, lock.token, <_>::default()).await.unwrap();
    }
    let mut entries = list(&files, &Path::root()).await.unwrap();
    entries.extend(trash(&files, &Path::root()).await.unwrap().into_iter().map(|it| it.entry));
    for path in std::collections::BTreeSet::from_iter(entries.iter().map(|it| it.path.to_string()))
    {
        purge(&files, &path).await.unwrap();
    }
    files.close().await;
    files.collect_garbage().await.unwrap();
    let counts = check(copy).await.counts;
    assert_eq!((counts.files, counts.directories, copy.chunks()), (0, 0, 0));
}
