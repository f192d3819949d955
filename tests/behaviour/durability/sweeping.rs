//! The sweeper that runs in `serve`.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::io::AsyncReadExt;

use super::extents;
use crate::harness::{
    Case, Process, Site, Store, cassdav, eventually, random_bytes, scratch, skip,
};

pub fn cases() -> Vec<Case> {
    let mut cases = cases![
        history_expires_in_an_idle_folder,
        a_download_outlives_its_file_for_the_grace_period,
        a_slow_download_ends_whole_though_its_version_is_dropped,
    ];
    cases.extend(cases![Embedded: churn_never_fills_a_small_disk]);
    cases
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

async fn a_slow_download_ends_whole_though_its_version_is_dropped(site: Site) {
    let servers = site.isolated(&["--grace", "2s", "--keep-versions", "10"]).await;
    let content = random_bytes(1, 30_000_000);
    servers.create("/f", content.clone()).await;
    servers.create("/unread", random_bytes(2, 100_000)).await;
    let mut download = servers.begin("GET", "/f", &["Connection: close"]).await;
    download.reply_head().await.expect(200);
    for path in ["/f", "/unread"] {
        for version in 0..11 {
            servers.put(path, version.to_string()).await.expect(204);
        }
    }

    // That the later of the two is freed shows that the sweeper has been there.
    let mut received = vec![0; 100_000];
    download.stream.read_exact(&mut received).await.unwrap();
    until_extents(&servers.store, 1).await;
    received.extend(download.rest().await);
    assert!(received == content, "it ended after {} bytes", received.len());
    until_extents(&servers.store, 0).await;
    servers.leave_nothing().await;
}

async fn churn_never_fills_a_small_disk(site: Site) {
    let point = scratch("disk");
    std::fs::create_dir(&point).unwrap();
    let point = point.to_str().unwrap();
    let unshare = ["unshare", "--map-root-user", "--mount"];
    let trial = std::process::Command::new(unshare[0]).args(&unshare[1..]).arg("true").status();
    if !trial.unwrap().success() {
        skip("a small disk needs user namespaces");
    }
    let mount = ["sh", "-c", r#"mount -t tmpfs -o size=96m tmpfs "$0" && exec "$@""#, point];
    let flags = ["serve", "--store", point, "--keep", "0s", "--grace", "1s"];
    let server = Process::spawn(cassdav(&[&unshare[..], &mount].concat(), &flags));
    let site = Site::new(site.store, vec![server.ready().await]);
    // Twice the disk each time: as files of their own, and as rows of the database.
    for bytes in [500_000, 60_000] {
        let content = random_bytes(1, bytes);
        let churn = async |client: usize| {
            for _ in 0..(192 << 20) / 16 / bytes {
                site.create(&format!("/{client}"), content.clone()).await;
                site.delete(&format!("/{client}?purge")).await.expect(204);
            }
        };
        join_all((0..16).map(churn)).await;
    }
    let metrics = site.get("/-/metrics").await.text();
    assert!(metrics.contains("\ncassdav_sweeper_overdue_seconds "), "{metrics}");
}
