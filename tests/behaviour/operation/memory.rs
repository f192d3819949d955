//! Thousands of transfers that stand still.

use std::fs;

use futures_util::{StreamExt, stream};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use super::monitoring::sample;
use crate::harness::{Case, Site, eventually, random_bytes};

pub fn cases() -> Vec<Case> {
    cases![stalled_transfers_take_bounded_memory_and_hold_up_nobody]
}

const STALLED: usize = 1000;
const FILE_BYTES: usize = 20_000_000;
/// Just short of a whole number of chunks, on either store.
const SENT_BYTES: usize = (512 << 10) - 1;

async fn stalled_transfers_take_bounded_memory_and_hold_up_nobody(site: Site) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let servers = site.isolated(&[]).await;
    let mut one = servers.clone();
    one.addresses.truncate(1);
    let (one, content) = (&one, &random_bytes(1, FILE_BYTES));
    one.create("/large", content.clone()).await;

    let stall = |number| async move {
        let length = format!("Content-Length: {FILE_BYTES}");
        let mut upload = one.begin("PUT", &format!("/{number}"), &[&length]).await;
        upload.send(&content[..SENT_BYTES]).await;
        let mut download = one.begin("GET", "/large", &["Connection: close"]).await;
        download.reply_head().await.expect(200);
        (upload, download)
    };
    let mut stalled: Vec<_> = stream::iter(0..STALLED).map(stall).buffered(100).collect().await;
    eventually("the server to take in all that was sent", || async {
        let metrics = one.at("").get("/-/metrics").await.text();
        let received = sample(&metrics, "cassdav_http_received_bytes_total");
        (received >= (FILE_BYTES + STALLED * SENT_BYTES) as f64).then_some(())
    })
    .await;

    one.create("/small", "x").await;
    assert_eq!(one.read("/small").await, "x");
    one.create("/other", content.clone()).await;
    one.request("POST", "/other?append").body(content.slice(..700_000)).await.expect(204);
    assert!(one.read("/other").await == [content, &content[..700_000]].concat());
    // The first have large chunks and the last small ones, and all can go on.
    for number in [0, STALLED - 1] {
        let (upload, download) = &mut stalled[number];
        assert!(download.rest().await == *content);
        upload.send(&content[SENT_BYTES..]).await;
        upload.reply().await.expect(201);
        let part = one.get(&format!("/{number}")).header("Range", "bytes=70000-999999").await;
        assert!(part.expect(206).body == content[70_000..1_000_000]);
    }

    let status = fs::read_to_string(format!("/proc/{}/status", servers.processes[0].id)).unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    let peak = peak.parse::<u64>().unwrap() / 1024;
    println!("the server's memory peaked at {peak} MiB");
    assert!(peak < 512, "{peak} MiB");

    drop(stalled);
    eventually("all transfer memory to come back", || async {
        let metrics = one.at("").get("/-/metrics").await.text();
        (sample(&metrics, "cassdav_transfer_memory_bytes") == 0.0).then_some(())
    })
    .await;
    servers.stop(Signal::TERM).await;
    servers.store.gc().await;
    let report = servers.store.fsck(&[]).await;
    assert_eq!(report["clean"], true, "{report}");
}
