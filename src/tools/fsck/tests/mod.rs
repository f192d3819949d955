//! Each kind of damage, planted through the store, and a busy store with none.

mod busy;
mod damage;
mod joins;
mod tamper;
mod uploads;

use std::sync::Arc;

use bytes::Bytes;
use scylla::client::session_builder::SessionBuilder;

use super::{Options, Report};
use crate::{
    FileService, FileSystem, Settings, StoreConfig,
    format::Seal,
    store::{self, Section, Store, contract::RUNTIME},
    testing::*,
};

macro_rules! on_both_stores {
    ($($name:ident: $case:path),+) => {$(
        mod $name {
            #[test]
            fn embedded() {
                let folder = tempfile::tempdir().unwrap();
                super::RUNTIME.block_on(async {
                    $case(super::Fixture::open(folder.path().display().to_string()).await).await;
                });
            }

            #[test]
            #[ignore = "needs Cassandra"]
            fn cassandra() {
                super::in_keyspace($case);
            }
        }
    )+};
}

on_both_stores!(
    planted_damage_is_found_and_repaired: super::damage::run,
    damage_to_an_upload_is_found_and_repaired: super::uploads::run,
    damage_to_a_part_is_found_and_repaired: super::joins::run,
    work_in_progress_raises_no_alarm: super::busy::run
);

#[tokio::test]
async fn a_folder_that_is_half_erased_raises_no_alarm() {
    let folder = tempfile::tempdir().unwrap();
    let fx = Fixture::open(folder.path().display().to_string()).await;
    put_with_parents(&fx.files, "/a/f", "inline").await.unwrap();
    let id = fx.id("/a").await;
    purge(&fx.files, "/a").await.unwrap();
    fx.clear(id, Section::Entries).await;
    assert!(!fx.check(false).await.clean);

    let seal = Seal::Purging {
        section: Section::Entries,
        after: None,
        ends_downloads: false,
        scope: <_>::default(),
    };
    fx.amend(id, |header| header.directory.seal = Some(seal)).await;
    let report = fx.check(false).await;
    assert!(report.clean, "{report}");
}

fn in_keyspace<F: Future<Output = ()>>(case: fn(Fixture) -> F) {
    let hosts = std::env::var("CASSDAV_TEST_CASSANDRA").expect("CASSDAV_TEST_CASSANDRA");
    let keyspace = format!("fsck_{}", fastrand::u64(..));
    let url = format!("cassandra://{hosts}/{keyspace}");
    let outcome = std::panic::catch_unwind(|| {
        RUNTIME.block_on(async { case(Fixture::open(url).await).await })
    });
    RUNTIME.block_on(async {
        let builder = SessionBuilder::new().known_nodes(hosts.split(','));
        let session = builder.fetch_schema_metadata(false).build().await.unwrap();
        session.query_unpaged(format!("DROP KEYSPACE IF EXISTS {keyspace}"), ()).await.unwrap();
    });
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// A store, and a file system on it that has no grace period.
struct Fixture {
    store: Arc<dyn Store>,
    files: FileSystem,
}

impl Fixture {
    async fn open(url: String) -> Self {
        Self::on(store::open(&StoreConfig::new(url), store::OpenMode::Serve).await.unwrap()).await
    }

    async fn on(store: Arc<dyn Store>) -> Self {
        let settings = Settings { grace: <_>::default(), keep_versions: 2, ..Settings::default() };
        Self { files: FileSystem::on_store(store.clone(), settings).await.unwrap(), store }
    }

    async fn check(&self, repair: bool) -> Report {
        fsck(self.store.clone(), Options { content: true, repair }).await.unwrap()
    }

    /// Purges these folders, which are all there is, and then nothing may be left.
    async fn leave_nothing(&self, folders: &[&str]) {
        for folder in folders {
            if self.files.stat(&path(folder)).await.is_ok() {
                purge(&self.files, folder).await.unwrap();
            }
        }
        self.files.close().await;
        self.files.collect_garbage().await.unwrap();
        let report = self.check(false).await;
        let counts = report.counts;
        assert!(report.clean && counts.files + counts.directories + counts.chunks == 0, "{report}");
    }
}

/// Too long to be inline on any store.
fn large(byte: u8) -> Bytes {
    vec![byte; 70_000].into()
}
