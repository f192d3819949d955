//! A store that is unreachable, full or damaged.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::FileExt,
};

use futures_util::future::{join, join_all};
use rustix::process::Signal;

use super::relay::Relay;
use crate::harness::{
    Case, Process, Site, cassdav, eventually, files_below, random_bytes, scratch, skip,
};

pub fn cases() -> Vec<Case> {
    let cassandra = cases![Cassandra:
        an_unreachable_store_is_503_until_it_is_back,
        start_up_waits_for_the_store_unless_told_to_stop,
    ];
    let embedded = cases![Embedded:
        a_full_disk_is_507_until_there_is_room,
        damaged_content_is_never_served,
    ];
    cassandra.into_iter().chain(embedded).collect()
}

/// Waits until `server` listens, and gives the folder of `site` as it serves it.
async fn through(server: &Process, site: &Site) -> Site {
    Site::new(site.store.clone(), vec![server.address().await]).at(&site.href(""))
}

async fn becomes_ready(site: &Site) {
    let ready = || async { (site.at("").get("/-/ready").await.status == 200).then_some(()) };
    eventually("readiness", ready).await;
}

async fn an_unreachable_store_is_503_until_it_is_back(direct: Site) {
    let relay = Relay::new().await;
    relay.set_open(true);
    let server = Process::spawn(cassdav(&[], &["serve", "--store", &relay.url(&direct.store)]));
    let site = through(&server, &direct).await;
    becomes_ready(&site).await;
    let large = random_bytes(1, 80_000_000);
    direct.create("/large", large.clone()).await;
    site.create("/f", "v1").await;
    let mut download = site.begin("GET", "/large", &[]).await;
    download.reply_head().await.expect(200);

    relay.set_open(false);
    let requests = [
        site.get("/f"),
        site.get("/missing"),
        site.get("/"),
        site.put("/f", "v2"),
        site.delete("/f"),
        site.transfer("COPY", "/large", "/f").header("Overwrite", "F"),
        site.request("PROPFIND", "/").header("Depth", 1),
        site.request("MKCOL", "/d"),
        site.lock("/f"),
        site.unlock("/f", "urn:uuid:00000000-0000-4000-8000-000000000000"),
        site.at("").get("/-/ready"),
    ];
    let replies = join_all(requests.map(IntoFuture::into_future));
    let (replies, received) = join(replies, download.rest()).await;
    for reply in replies {
        assert_eq!(reply.refused(503, "").header("retry-after"), "2");
    }
    assert!(received.len() < large.len() && large.starts_with(&received));
    server.logged("download broke off").await;
    site.at("").get("/-/health").await.expect(200);

    relay.set_open(true);
    becomes_ready(&site).await;
    assert_eq!(site.read("/f").await, "v1");
    site.put("/f", "v3").await.expect(204);
    assert_eq!(direct.read("/f").await, "v3");
}

async fn start_up_waits_for_the_store_unless_told_to_stop(direct: Site) {
    let relay = Relay::new().await;
    let serve = || Process::spawn(cassdav(&[], &["serve", "--store", &relay.url(&direct.store)]));
    let (patient, stopped) = (serve(), serve());
    stopped.logged("waiting").await;
    stopped.signal(Signal::TERM);
    assert!(stopped.exit().await.success());

    let site = through(&patient, &direct).await;
    site.at("").get("/-/health").await.expect(200);
    site.at("").get("/-/ready").await.refused(503, "waiting");
    relay.set_open(true);
    becomes_ready(&site).await;
    site.create("/f", "x").await;
}

async fn a_full_disk_is_507_until_there_is_room(shared: Site) {
    let disk = scratch("disk");
    fs::create_dir(&disk).unwrap();
    let disk = disk.to_str().unwrap();
    // The small disk exists only for the server, and goes with it.
    let script = r#"mount -t tmpfs -o size=256m tmpfs "$0" && exec "$@""#;
    let on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, disk];
    if !cassdav(&on_small_disk, &["--version"]).output().await.is_ok_and(|o| o.status.success()) {
        skip("a small disk needs unshare and user namespaces");
    }
    let server = Process::spawn(cassdav(&on_small_disk, &["serve", "--store", disk]));
    let site = Site::new(shared.store, vec![server.ready().await]);
    let content = random_bytes(1, 5_000_000);
    site.create("/f", content.clone()).await;

    let ballast = format!("/proc/{}/root{disk}/ballast", server.id);
    let filled = io::copy(&mut io::repeat(1).take(300 << 20), &mut File::create(&ballast).unwrap());
    assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
    for size in [5_000_000, 100_000] {
        let reply = site.put("/f", random_bytes(2, size)).await.refused(507, "");
        assert_eq!(reply.json()["code"], "storage_full");
    }
    assert!(site.read("/f").await == content);

    fs::remove_file(ballast).unwrap();
    let write = || async { (site.put("/g", content.clone()).await.status == 201).then_some(()) };
    eventually("a write to succeed", write).await;
    assert!(site.read("/g").await == content);
}

async fn damaged_content_is_never_served(site: Site) {
    const MARK: &[u8] = b"this will be damaged";
    let mut servers = site.isolated(&[]).await;
    let before = random_bytes(1, 6_000_000);
    servers.create("/f", [&before, MARK, &before].concat()).await;
    servers.stop(Signal::TERM).await;
    let (file, at) = (files_below(servers.store.url.as_ref()).into_iter())
        .filter(|file| file.metadata().unwrap().len() / 1_000_000 == 12)
        .find_map(|file| {
            let at = fs::read(&file).unwrap().windows(MARK.len()).position(|w| w == MARK)?;
            Some((file, at as u64))
        })
        .expect("the content is in a plain file");
    File::options().write(true).open(file).unwrap().write_all_at(b"T", at).unwrap();
    servers.restart().await;

    let reply = servers.get("/f").header("Range", "bytes=6000000-").await;
    reply.refused(500, &servers.href("/f"));
    let mut download = servers.begin("GET", "/f", &[]).await;
    download.reply_head().await.expect(200);
    assert!(before.starts_with(&download.rest().await));
    servers.processes[0].logged("download broke off").await;

    servers.stop(Signal::TERM).await;
    let report = servers.store.fsck(&[]).await;
    assert_eq!(report["problems"][0]["path"], servers.href("/f"), "{report}");
    servers.restart().await;
    servers.leave_nothing().await;
}
