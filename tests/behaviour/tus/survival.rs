//! Broken connections, killed servers, and senders who never come back.

use std::time::Duration;

use rustix::process::Signal;

use super::Tus;
use crate::{
    durability::extents,
    harness::{Case, Site, eventually, random_bytes},
};

pub fn cases() -> Vec<Case> {
    cases![
        what_came_before_a_break_is_kept_unless_it_had_a_checksum,
        an_upload_goes_on_after_a_kill,
        an_abandoned_upload_expires_and_is_swept,
    ]
}

async fn what_came_before_a_break_is_kept_unless_it_had_a_checksum(site: Site) {
    let (tus, content) = (Tus::of(&site), random_bytes(1, 1_000_000));
    let url = tus.begin("/f", content.len()).await;
    let checksum = "Upload-Checksum: sha1 AAAAAAAAAAAAAAAAAAAAAAAAAAA=";
    let mut part = tus.open_part(&url, 0, content.len(), &[checksum]).await;
    part.send(&content[..100]).await;
    drop(part);

    let mut part = tus.open_part(&url, 0, content.len(), &[]).await;
    part.send(&content[..600_000]).await;
    drop(part);
    let stored = || async { Some(tus.offset(&url).await).filter(|&offset| offset > 0) };
    assert_eq!(eventually("the bytes to be stored", stored).await, 600_000);
    site.get("/f").await.expect(404);
    tus.patch(&url, 600_000, content.slice(600_000..)).await.expect(204);
    assert!(site.read("/f").await == content);
}

async fn an_upload_goes_on_after_a_kill(site: Site) {
    let mut servers = site.isolated(&[]).await;
    let (tus, content) = (Tus::of(&servers), random_bytes(1, 37 << 20));
    servers.create("/f", "old").await;
    let url = tus.begin("/f", content.len()).await;
    tus.patch(&url, 0, content.slice(..1000)).await.expect(204);
    // Long enough for some of it to be committed while the rest is under way.
    let mut part = tus.open_part(&url, 1000, content.len() - 1000, &[]).await;
    part.send(&content[1000..36 << 20]).await;
    let stored = || async { Some(tus.offset(&url).await).filter(|&offset| offset > 1000) };
    let seen = eventually("a stretch to be stored", stored).await;
    servers.stop(Signal::KILL).await;

    let report = servers.store.fsck(&[]).await;
    assert!(report["clean"] == true && report["uploads"] == 1 && report["files"] == 1, "{report}");
    servers.store.gc().await;
    servers.restart().await;
    assert_eq!(servers.read("/f").await, "old");
    let tus = Tus::of(&servers);
    let offset = tus.offset(&url).await;
    assert!(offset >= seen);
    tus.patch(&url, offset, content.slice(offset..)).await.expect(204);

    servers.restart().await;
    assert!(servers.read("/f").await == content);
    Tus::of(&servers).request("DELETE", &url).await.expect(204);
    servers.leave_nothing().await;
}

async fn an_abandoned_upload_expires_and_is_swept(site: Site) {
    let servers = site.isolated(&["--upload-expiry", "4s", "--grace", "500ms"]).await;
    let (tus, content) = (Tus::of(&servers), random_bytes(1, 100_000));
    let mut urls = Vec::new();
    for (path, length) in [("/whole", content.len()), ("/abandoned", content.len() + 1)] {
        let url = tus.begin(path, length).await;
        tus.patch(&url, 0, content.clone()).await.expect(204);
        urls.push(url);
    }
    let swept = || async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        (extents(&servers.store).await == 1).then_some(())
    };
    eventually("the sweeper", swept).await;
    for url in urls {
        tus.patch(&url, content.len(), "").await.refused(404, "expired");
    }
    assert!(servers.read("/whole").await == content);
    servers.leave_nothing().await;
}
