//! The memory budget, by the server's peak of resident memory.

use std::time::Duration;

use futures_util::{StreamExt, future::join_all, stream};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde_json::json;
use tokio::{io::AsyncWriteExt, time::timeout};

use super::{
    limits::{get, http2},
    monitoring::sample,
};
use crate::harness::{Case, Process, Servers, Site, Wire, cassdav, eventually, random_bytes};

pub fn cases() -> Vec<Case> {
    let both = cases![
        stalled_transfers_take_bounded_memory_and_hold_up_nobody,
        listings_of_heavy_entries_fit_the_budget,
        listings_are_the_same_when_memory_is_short,
    ];
    let embedded = cases![Embedded:
        replies_that_nobody_reads_fit_the_budget_and_give_way,
        unread_http2_streams_fit_the_budget_and_give_way,
        large_listings_wait_their_turn,
        unfinished_heads_and_bodies_fit_the_budget,
        transfer_memory_must_fit_the_budget,
        a_crowd_of_fast_uploads_takes_few_threads,
    ];
    both.into_iter().chain(embedded).collect()
}

/// The least budget, so that small loads fill it.
const BUDGET_MIB: u64 = 256;
const HEAVY_FILES: usize = 200;
const STALLED: usize = 500;
const FILE_BYTES: usize = 20_000_000;
/// Just short of a whole number of chunks, on either store.
const SENT_BYTES: usize = (512 << 10) - 1;

pub fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}

/// Servers with the least budget, and their site on the first of them alone.
async fn small(site: &Site) -> (Servers, Site) {
    allow_many_connections();
    let servers = site.private(&["--memory", &format!("{BUDGET_MIB}MiB")]).await;
    let mut one = servers.clone();
    one.addresses.truncate(1);
    (servers, one)
}

#[track_caller]
fn expect_peak_below(servers: &Servers, mib: u64) {
    let peak = servers.processes[0].peak_mib();
    println!("the server's memory peaked at {peak} MiB");
    assert!(peak < mib, "{peak} MiB");
}

async fn metric(site: &Site, name: &str) -> f64 {
    sample(&site.at("").get("/-/metrics").await.expect(200).text(), &format!("cassdav_{name}"))
}

/// Makes a folder of files with 30 KB of attributes each.
async fn make_heavy(site: &Site, folder: &str, files: usize) {
    let first = &format!("{folder}/0");
    site.create(&format!("{first}?parents"), "x").await;
    let patch = json!({ "attributes": { "note": "x".repeat(30_000) } });
    site.request("PATCH", first).body(patch.to_string()).await.expect(200);
    let copy = |number| async move {
        site.transfer("COPY", first, &format!("{folder}/{number}")).await.expect(201);
    };
    stream::iter(1..files).for_each_concurrent(16, copy).await;
}

/// Of all pages. `url` ends so that an option can follow.
async fn all_paths(site: &Site, url: &str) -> Vec<String> {
    let (mut paths, mut after) = (Vec::new(), String::new());
    loop {
        let page = site.json(&format!("{url}after={after}")).await;
        let entries = page["entries"].as_array().unwrap().iter();
        paths.extend(entries.map(|entry| entry["path"].as_str().unwrap().to_owned()));
        let Some(next) = page["next"].as_str() else { return paths };
        after = next.to_owned();
    }
}

async fn propfind(site: &Site, path: &str, depth: &str) -> String {
    site.request("PROPFIND", path).header("Depth", depth).await.expect(207).text()
}

async fn listings_of_heavy_entries_fit_the_budget(site: Site) {
    let (servers, one) = small(&site).await;
    make_heavy(&one, "/heavy", HEAVY_FILES).await;
    for listing in join_all((0..30).map(|_| propfind(&one, "/heavy/", "1"))).await {
        assert_eq!(listing.matches("<D:response>").count(), HEAVY_FILES + 1);
    }
    let sorted = |_| one.get("/heavy/?sort=size").header("Accept", "text/html").into_future();
    for page in join_all((0..30).map(sorted)).await {
        assert_eq!(page.expect(200).text().matches("<tr data-path=").count(), HEAVY_FILES.min(200));
    }
    expect_peak_below(&servers, BUDGET_MIB);
}

/// Uploads that each hold their share of the budget until they are dropped.
async fn stall_uploads(site: &Site, count: usize) -> Vec<Wire> {
    let begin =
        async |n| site.begin_upload("PUT", &format!("/{n}"), &["Content-Length: 60000"]).await;
    stream::iter(0..count).map(begin).buffered(50).collect().await
}

async fn listings_are_the_same_when_memory_is_short(site: Site) {
    let (_servers, one) = small(&site).await;
    make_heavy(&one, "/tree/b/heavy", 20).await;
    let paths =
        (0..150).map(|n| format!("/tree/{n}")).chain(["/tree/a/x".into(), "/tree/c/y".into()]);
    join_all(paths.map(async |path| one.create(&format!("{path}?parents"), "x").await)).await;
    one.holds("/tree/", [172, 4, 172, 0]).await;
    let look = async || {
        let hadoop = one.webhdfs().get("/tree?op=LISTSTATUS").await.expect(200).body;
        let zip = one.read("/tree/?zip").await;
        let xml = [propfind(&one, "/tree/", "1").await, propfind(&one, "/tree/", "infinity").await];
        let found = all_paths(&one, "/tree/?find=1&").await;
        let all = all_paths(&one, "/tree/?recursive&").await;
        (all, found, xml, hadoop, zip, one.json("/tree/?summary").await)
    };
    let with_plenty = look().await;
    assert_eq!(with_plenty.0.len(), 176);
    let _stalled = stall_uploads(&one, 300).await;
    // Past half of what requests share, nothing is spare.
    assert!(metric(&one, "request_memory_bytes").await > f64::from(40 << 20));
    assert!(look().await == with_plenty);
}

async fn replies_that_nobody_reads_fit_the_budget_and_give_way(site: Site) {
    let (servers, one) = small(&site).await;
    make_heavy(&one, "/heavy", HEAVY_FILES).await;
    let mut unread = Vec::new();
    for _ in 0..50 {
        let mut listing = one.begin("GET", "/heavy/", &[]).await;
        assert!(matches!(listing.reply_head().await.status, 200 | 503));
        unread.push(listing);
    }
    one.create("/small", "x").await;
    assert_eq!(one.names("/?limit=10000").await, ["heavy", "small"]);
    assert!(metric(&one, "http_evictions_total").await > 0.0);
    expect_peak_below(&servers, BUDGET_MIB);

    drop(unread);
    let is_back = || async { (metric(&one, "request_memory_bytes").await < 4e6).then_some(()) };
    eventually("the memory to come back", is_back).await;
}

async fn unread_http2_streams_fit_the_budget_and_give_way(site: Site) {
    let (servers, one) = small(&site).await;
    make_heavy(&one, "/heavy", HEAVY_FILES).await;
    let ((mut client, _), mut unread) = (http2(&one).await, Vec::new());
    for _ in 0..50 {
        let reply = get(&mut client, one.url("/heavy/")).await.unwrap();
        assert!(matches!(reply.status().as_u16(), 200 | 503));
        unread.push(reply);
    }
    assert_eq!(one.names("/?limit=10000").await, ["heavy"]);
    expect_peak_below(&servers, BUDGET_MIB);
}

async fn large_listings_wait_their_turn(site: Site) {
    let (_servers, one) = small(&site).await;
    join_all((0..100).map(async |n| one.create(&format!("/{n}"), "x").await)).await;
    // Ten of them fit at a time.
    for names in join_all((0..100).map(|_| one.names("/?limit=10000"))).await {
        assert_eq!(names.len(), 100);
    }
}

async fn unfinished_heads_and_bodies_fit_the_budget(site: Site) {
    let (servers, one) = small(&site).await;
    let line = format!("PROPPATCH {} HTTP/1.1\r\nHost: localhost\r\n", one.href("/"));
    let head = format!("{line}X-Filler: {}", "x".repeat(60_000));
    let body = format!("{line}Content-Length: 262144\r\n\r\n{}", " ".repeat(250_000));
    let mut held = Vec::new();
    for text in [&body, &head].repeat(1000) {
        let mut wire = one.connect().await;
        // The server may well refuse it, or leave it unread.
        let sent = wire.stream.write_all(text.as_bytes());
        _ = timeout(Duration::from_millis(2), sent).await;
        held.push(wire);
    }
    one.at("").get("/-/health").await.expect(200);
    one.called_from([127, 0, 0, 2]).create("/other", random_bytes(1, 1_000_000)).await;
    expect_peak_below(&servers, BUDGET_MIB);
}

async fn transfer_memory_must_fit_the_budget(site: Site) {
    site.private(&["--transfer-memory", "2GiB"]).await.create("/f", "x").await;
    let flags = ["--memory", "512MiB", "--transfer-memory", "2GiB"];
    let server = Process::spawn(cassdav(
        &[],
        &[&["serve", "--store", &site.store.url], &flags[..]].concat(),
    ));
    assert!(!server.exit().await.success());
    assert!(server.log().contains("room for a --transfer-memory of 272.0 MiB at most"));
}

/// The allocator keeps memory for each thread, which no reservation covers.
async fn a_crowd_of_fast_uploads_takes_few_threads(site: Site) {
    let (servers, content) = (site.private(&[]).await, random_bytes(1, 1 << 20));
    let upload = async |number| servers.create(&format!("/{number}"), content.clone()).await;
    stream::iter(0..256).map(upload).buffer_unordered(64).count().await;
    let cores = std::thread::available_parallelism().unwrap().get() as u64;
    let threads = servers.processes[0].threads();
    assert!(threads <= 50 + 3 * cores, "{threads} threads");
}

async fn stalled_transfers_take_bounded_memory_and_hold_up_nobody(site: Site) {
    allow_many_connections();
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

    expect_peak_below(&servers, 512);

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
