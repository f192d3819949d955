//! Changes of replication, as steps of the test on three nodes.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};
use rustix::process::Signal;
use tokio::time::sleep;

use super::{Admin, eventually, fails_with, nodes::Nodes, open, refusal};
use crate::{
    Error, ErrorKind, FileSystem, Result, Settings,
    store::{
        self, Consistency, OpenMode, ReadLevel, Replication, Store, StoreConfig,
        contract::{apply, change, fresh_id, seeded},
    },
    testing::{self, get, list, mkdirs, path, put},
    tools::fsck,
};

const FOLDERS: usize = 30;
const COMMAND: &str = "`cassdav confirm-repair`";

/// A folder's files. The last is too long to be inline.
fn files_in(folder: usize) -> [(String, String); 3] {
    [1, 2, 3000]
        .map(|length| (format!("/{folder}/{length}"), format!("{folder} {length}").repeat(length)))
}

/// Panics at a wrong answer, and gives any other failure.
async fn check_folder(files: &FileSystem, folder: usize) -> Result<()> {
    let check = async {
        assert_eq!(list(files, &path(&format!("/{folder}"))).await?.len(), 3);
        for (path, content) in files_in(folder) {
            assert!(get(files, &path).await? == content.as_bytes(), "{path}");
        }
        Result::Ok(())
    };
    check
        .await
        .inspect_err(|error: &Error| assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}"))
}

pub(super) async fn more_copies_lose_nothing(nodes: &Nodes) {
    let mut config = nodes.config("raised");
    config.cassandra.replication = Some(Replication::Each(1));
    let settings = Settings { grace: Duration::from_secs(1), ..Settings::default() };
    let files = FileSystem::connect(&config, settings.clone()).await.unwrap();
    let fill = async |folder| {
        mkdirs(&files, &format!("/{folder}")).await.unwrap();
        for (path, content) in files_in(folder) {
            put(&files, &path, content).await.unwrap();
        }
    };
    stream::iter(0..FOLDERS).for_each_concurrent(8, fill).await;
    let admin = Admin::new(&config).await;
    let store = open(&config).await.unwrap();
    let repairer = store::open(&config, OpenMode::Repair).await.unwrap();
    let partitions: Vec<_> = store.partitions().try_collect().await.unwrap();

    let readers = (0..FOLDERS).map(|folder| {
        let files = &files;
        fails_with(COMMAND, async move || check_folder(files, folder).await)
    });
    let meanwhile = async {
        tokio::join!(admin.set_replication("'datacenter1': 3"), join_all(readers));
        sleep(settings.grace * 2).await;
    };
    tokio::select! {
        () = meanwhile => {}
        () = files.sweep_forever() => {}
    }
    files.close().await;
    drop(files);

    // As in a keyspace of format 1, which has no record.
    let is_refused = async || open(&config).await.map(drop);
    fails_with("went from replication", is_refused).await;
    admin.cql("ALTER TABLE ${keyspace}.versions WITH comment = ''").await;
    fails_with("was altered", is_refused).await;

    // An operator who confirms too early gets wrong answers, but destroys nothing.
    store::confirm_repair(&config).await.unwrap();
    // Until then, the driver would go on sending each read to the old copy.
    store.pool.driver().refresh_metadata().await.unwrap();
    let mut missed = 0;
    for &partition in &partitions {
        let misses = async |level| {
            eventually(async || store.read(partition, &[], level).await).await.is_none()
        };
        missed += usize::from(misses(ReadLevel::Quorum).await);
        // A busy copy can pass for a silent one.
        assert!(!(misses(ReadLevel::All).await && misses(ReadLevel::All).await));
    }
    assert!(missed > 0, "every quorum had everything");
    eventually(async || repairer.read(fresh_id(), &[], ReadLevel::All).await).await;
    match repair(&repairer).await {
        Ok(report) => assert!(report.clean && report.repaired.is_empty(), "{report}"),
        // A sweeper's commit that raced the change has reached only the old copy.
        Err(error) => assert!(error.to_string().contains("lack commits"), "{error}"),
    }

    nodes.launcher(&["nodetool", "1", "--", "repair", "--full", "raised"]).await;
    let files = FileSystem::connect(&config, settings).await.unwrap();
    let checks = (0..FOLDERS).map(|folder| check_folder(&files, folder));
    join_all(checks).await.into_iter().for_each(Result::unwrap);
    files.close().await;
    drop(files);
    let report = repair(&repairer).await.unwrap();
    assert!(report.clean && report.repaired.is_empty() && report.counts.files == 90, "{report}");

    nodes.signal(3, Signal::STOP);
    let (read, repaired) = tokio::join!(
        eventually(async || store.read(fresh_id(), &[], ReadLevel::All).await),
        repairer.read(fresh_id(), &[], ReadLevel::All),
    );
    nodes.signal(3, Signal::CONT);
    assert!(read.is_none());
    assert_eq!(repaired.unwrap_err().kind(), ErrorKind::Unavailable);
    nodes.becomes_whole(&admin).await;
}

async fn repair(store: &Arc<dyn Store>) -> Result<fsck::Report> {
    testing::fsck(store.clone(), fsck::Options { content: true, repair: true }).await
}

/// Its one node does not sync its writes.
pub(super) async fn a_second_data_centre_joins(nodes: &Nodes) {
    let config = nodes.config("raised");
    let (store, admin) = (open(&config).await.unwrap(), Admin::new(&config).await);
    let yaml = "commitlog_sync: periodic\ncommitlog_sync_period: 10s";
    nodes.configure(&["add-node", "4", "--datacenter", "datacenter2"], yaml).await;
    // A node that is still fetching the schema can fail for good to merge a change of it.
    eventually(async || {
        admin.driver.refresh_metadata().await.map_err(super::retryable)?;
        let state = admin.driver.get_cluster_state();
        let connected = state.get_nodes_info().iter().filter(|node| node.is_connected()).count();
        (connected == 4).then_some(()).ok_or_else(|| super::retryable("a node is missing"))
    })
    .await;
    admin.driver.await_schema_agreement().await.unwrap();

    // Whichever of them has the lowest host id, a server of the other must not ask that node.
    for datacenter in ["datacenter1", "datacenter2"] {
        let mut local = nodes.config(datacenter);
        local.cassandra.consistency = Consistency::LocalQuorum;
        local.cassandra.datacenter = Some(datacenter.into());
        local.cassandra.replication = Some(Replication::Each(1));
        local.cassandra.allow_unsafe = datacenter == "datacenter2";
        local.cassandra.wait = Some(Duration::from_secs(60));
        // The node that is asked may not have heard of the new one yet.
        let reopen = async || open(&local).await.map_err(super::retryable);
        let store = eventually(reopen).await;
        apply(&store, change(seeded(&store).await, 0, vec![])).await;
    }
    let mut unasked = StoreConfig { url: nodes.config("unasked").url, ..config.clone() };
    unasked.cassandra.wait = Some(Duration::ZERO);
    let error = open(&unasked).await.err().unwrap();
    assert!(error.to_string().contains("with --cassandra-replication"), "{error}");

    let read = async || store.read(fresh_id(), &[], ReadLevel::Quorum).await.map(drop);
    eventually(read).await;
    admin.set_replication("'datacenter1': 3, 'datacenter2': 1").await;
    let error = read().await.unwrap_err();
    assert!(error.is_permanent(), "{error}");
    store::confirm_repair(&config).await.unwrap();
    fails_with("`commitlog_sync: periodic`", read).await;
    assert!(refusal(&config).await.contains("`commitlog_sync: periodic`"));
}
