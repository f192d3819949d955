//! The sweeper that runs in `serve`.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::extents;
use crate::harness::{Case, Site, Store, eventually, random_bytes};

pub fn cases() -> Vec<Case> {
    cases![history_expires_in_an_idle_folder, a_download_outlives_its_file_for_the_grace_period]
}

async fn until_extents(store: &Store, count: u64) {
    let freed = || async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        (extents(store).await == count).then_some(())
    };
    eventually("the sweeper", freed).await;
}

async fn history_expires_in_an_idle_folder(site: Site) {
    let mut servers = site.isolated(&["--keep", "2s", "--grace", "500ms"]).await;
    for path in ["/replaced", "/deleted", "/tree/below/f?parents"] {
        servers.create(path, random_bytes(1, 100_000)).await;
    }
    servers.put("/replaced", random_bytes(2, 100_000)).await.expect(204);
    servers.delete("/deleted").await.expect(204);
    servers.delete("/tree").await.expect(204);

    until_extents(&servers.store, 1).await;
    servers.stop(Signal::TERM).await;
    let report = servers.store.fsck(&[]).await;
    assert!(report["clean"] == true && report["versions"] == 0, "{report}");
    servers.restart().await;
    assert!(servers.read("/replaced").await == random_bytes(2, 100_000));
    servers.leave_nothing().await;
}

async fn a_download_outlives_its_file_for_the_grace_period(site: Site) {
    let servers = site.isolated(&["--grace", "10s"]).await;
    // More than the server reads ahead and the sockets hold.
    let content = random_bytes(1, 30_000_000);
    servers.create("/f", content.clone()).await;
    let begin = async || {
        let mut download = servers.begin("GET", "/f", &["Connection: close"]).await;
        let head = download.reply_head().await.expect(200);
        assert_eq!(head.header("content-length"), content.len().to_string());
        download
    };
    let (mut prompt, mut stalled) = (begin().await, begin().await);

    let deleted = Instant::now();
    servers.delete("/f?purge").await.expect(204);
    servers.get("/f").await.expect(404);
    assert!(prompt.rest().await == content);

    tokio::time::sleep(Duration::from_secs(7).saturating_sub(deleted.elapsed())).await;
    until_extents(&servers.store, 0).await;
    assert!(deleted.elapsed() >= Duration::from_secs(10));
    let received = stalled.rest().await;
    assert!(received.len() < content.len() && content.starts_with(&received));
    assert!(servers.processes.iter().any(|server| server.log().contains("download broke off")));
    servers.leave_nothing().await;
}
