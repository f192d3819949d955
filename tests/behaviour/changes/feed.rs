//! `/-/changes`.

use std::{collections::BTreeSet, time::Duration};

use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde_json::Value;

use super::one_replica;
use crate::{
    access::office::Office,
    harness::{Backend, Case, Request, Servers, Site, Store, eventually},
    running::monitoring::sample,
};

pub fn cases() -> Vec<Case> {
    let everywhere = cases![
        each_kind_of_write_is_told,
        only_the_watched_path_is_told_and_moves_above_it,
        paths_are_spelled_as_stored_and_can_be_asked_for,
        a_waiter_hears_of_a_write_on_any_replica,
        grants_filter_the_feed,
        a_cursor_outlives_a_kill_and_misses_nothing,
        bad_input_and_foreign_cursors_are_refused,
    ];
    let embedded = cases![Embedded: idle_waiters_share_their_store_calls_and_hold_up_no_stop];
    everywhere.into_iter().chain(embedded).collect()
}

/// A place in the feed of one path.
struct Reader {
    site: Site,
    path: String,
    cursor: String,
}

impl Reader {
    async fn new(site: &Site, path: &str) -> Self {
        let mut reader = Self { site: site.clone(), path: site.href(path), cursor: String::new() };
        assert!(reader.next(0).await.is_empty());
        reader
    }

    fn ask(&self, wait: u32) -> Request {
        self.site
            .at("")
            .get(&format!("/-/changes?path={}&since={}&wait={wait}", self.path, self.cursor))
    }

    /// Paths within the site, each followed by `/**` if its whole tree is meant.
    async fn next(&mut self, wait: u32) -> Vec<String> {
        let page = self.ask(wait).await.expect(200).json();
        self.cursor = page["next"].as_str().unwrap().to_owned();
        let describe = |change: &Value| {
            let path = change["path"].as_str().unwrap().strip_prefix(&self.site.href("")).unwrap();
            format!("{path}{}", if change["tree"] == true { "/**" } else { "" })
        };
        let paths: BTreeSet<_> = page["changes"].as_array().unwrap().iter().map(describe).collect();
        Vec::from_iter(paths)
    }
}

async fn each_kind_of_write_is_told(site: Site) {
    let site = one_replica(&site);
    let mut reader = Reader::new(&site, "/").await;
    let patch = |path| site.request("PATCH", path).body(r#"{"hidden": true}"#);
    for (request, told) in [
        (site.request("MKCOL", "/a"), &["/a"][..]),
        (site.put("/a/f", "one"), &["/a/f"]),
        (site.put("/a/f", vec![0; 300_000]), &["/a/f"]),
        (site.request("POST", "/a/f?append").body("more"), &["/a/f"]),
        (patch("/a/f"), &["/a/f"]),
        (patch("/a"), &["/a"]),
        (site.transfer("MOVE", "/a/f", "/a/g"), &["/a/f", "/a/g"]),
        (site.transfer("MOVE", "/a/g", "/g"), &["/a/g", "/g"]),
        (site.transfer("COPY", "/g", "/a/f"), &["/a/f", "/g"]),
        (site.transfer("COPY", "/a", "/b"), &["/a", "/b/**"]),
        (site.transfer("MOVE", "/b", "/a/b"), &["/a/b/**", "/b/**"]),
        (site.put("/a/b/f", "in a moved copy"), &["/a/b/f"]),
        (site.delete("/g"), &["/g"]),
        (site.delete("/a/b"), &["/a/b/**"]),
        (site.lock("/new"), &["/new"]),
        (site.lock("/a/f"), &[]),
        (site.put("/a/f", "refused"), &[]),
    ] {
        let status = request.await.status;
        assert_eq!(reader.next(0).await, told, "after a {status}");
    }
    let version = &site.json("/a?deleted").await["entries"][0]["version"];
    site.request("POST", &format!("/a/b?restore={}", version.as_str().unwrap())).await.expect(201);
    assert_eq!(reader.next(0).await, ["/a/b/**"]);
}

async fn only_the_watched_path_is_told_and_moves_above_it(site: Site) {
    let site = one_replica(&site);
    let mut reader = Reader::new(&site, "/a/b").await;
    site.create("/a/b/f?parents", "").await;
    site.create("/a/bc", "").await;
    assert_eq!(reader.next(0).await, ["/a/b", "/a/b/f"]);
    site.transfer("MOVE", "/a", "/x").await.expect(201);
    assert_eq!(reader.next(0).await, ["/a/b/**"]);
    site.create("/x/b/g", "").await;
    assert!(reader.next(0).await.is_empty());
    site.transfer("MOVE", "/x", "/a").await.expect(201);
    assert_eq!(reader.next(0).await, ["/a/b/**"]);
}

async fn paths_are_spelled_as_stored_and_can_be_asked_for(site: Site) {
    let site = one_replica(&site);
    site.mkcol("/e%CC%81").await;
    let long = format!("/{}", "n".repeat(1020)).repeat(16);
    site.request("MKCOL", &format!("{long}?parents")).await.expect(201);
    let mut reader = Reader::new(&site, "/").await;
    site.create("/%C3%A9/o%CC%88", "").await;
    assert_eq!(reader.next(0).await, ["/e\u{301}/o\u{308}"]);

    // The move may overtake the announcing of the write, whose path is then past the limits.
    let above = format!("/{}", "m".repeat(1000));
    site.mkcol(&above).await;
    site.create(&format!("{long}/f"), "").await;
    site.transfer("MOVE", &long[..1021], &format!("{above}{}", &long[..1021])).await.expect(201);
    let told = reader.next(0).await;
    assert!(told.contains(&format!("{above}{}/**", &long[..1021])));
    for path in told.iter().filter(|path| path.starts_with(&above)) {
        site.json(&format!("{}?stat", path.trim_end_matches("/**"))).await;
    }
}

async fn a_waiter_hears_of_a_write_on_any_replica(site: Site) {
    let mut reader = Reader::new(&one_replica(&site), "/a").await;
    assert!(reader.next(1).await.is_empty());
    site.mkcol("/a").await;
    assert_eq!(reader.next(60).await, ["/a"]);
    for name in ["/a/1", "/a/2"] {
        let write = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            site.create(name, "").await
        };
        assert_eq!(tokio::join!(reader.next(60), write).0, [name]);
    }
    // A cursor is good on every replica.
    reader.site = site;
    assert!(reader.next(0).await.is_empty() && reader.next(0).await.is_empty());
}

async fn grants_filter_the_feed(site: Site) {
    let office = Office::open(&site).await;
    let root = one_replica(&office.root);
    let read = async |site: &Site| Reader::new(&one_replica(site), "/").await;
    let (mut deep, mut anonymous) = (read(&office.user("deep")).await, read(&office.servers).await);
    for path in ["/a/x/y/seen", "/a/x/unseen", "/a/f", "/a/z/unseen", "/ab/up/unseen", "/public/p"]
    {
        root.create(&format!("{path}?parents"), "").await;
    }
    assert_eq!(deep.next(0).await, ["/a/f", "/a/x", "/a/x/y", "/a/x/y/seen", "/public/p"]);
    assert_eq!(anonymous.next(0).await, ["/public/p"]);
    root.transfer("MOVE", "/a/x", "/a/z/x").await.expect(201);
    assert_eq!(deep.next(0).await, ["/a/x/**"]);

    // What it may not see does not end its wait.
    let write = async {
        root.create("/a/unseen", "").await;
        tokio::time::sleep(Duration::from_millis(600)).await;
        root.create("/public/q", "").await;
    };
    assert_eq!(tokio::join!(anonymous.next(60), write).0, ["/public/q"]);

    // Nor does a wait outlast a grant.
    let reader = Reader::new(&one_replica(&office.user("reader")), "/a").await;
    let revoke = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        office.rewrite(|text| text.replace("/a\" = \"read\" }", "/other\" = \"read\" }")).await;
        root.create("/a/later", "").await;
    };
    tokio::join!(reader.ask(60).into_future(), revoke).0.expect(403);
}

async fn a_cursor_outlives_a_kill_and_misses_nothing(site: Site) {
    let mut servers = site.private(&[]).await;
    let mut reader = Reader::new(&servers, "/").await;
    // Appends are paced, so the last of these are not in the feed yet.
    let mut untold: BTreeSet<_> = (0..20).map(|number| format!("/{number}")).collect();
    for path in &untold {
        servers.create(path, "").await;
    }
    servers.restart().await;
    reader.site = servers.clone();
    while !untold.is_empty() {
        let told = reader.next(60).await;
        assert!(!told.is_empty(), "{untold:?} were never told");
        untold.retain(|path| !told.contains(path));
    }
}

async fn bad_input_and_foreign_cursors_are_refused(site: Site) {
    let ask = |query: &str| site.at("").get(&format!("/-/changes?{query}"));
    ask("wait=61").await.refused(400, "0 to 60 seconds");
    ask("wait=soon").await.refused(400, "?wait");
    ask("path=/a/../b").await.refused(400, "not a valid name");
    let other = Store::new(Backend::Embedded);
    let other = Servers::start(other, &[]).await;
    let foreign = Reader::new(&other, "/").await.cursor;
    for cursor in [&*foreign, "x", &"A".repeat(foreign.len()), &"_".repeat(foreign.len())] {
        let reply = ask(&format!("since={cursor}&wait=60")).await.refused(410, "list everything");
        assert_eq!(reply.json()["code"], "cursor_expired");
    }
}

/// The simulation counts this exactly. Here the sweeper and the clock add their share.
async fn idle_waiters_share_their_store_calls_and_hold_up_no_stop(site: Site) {
    const WAITERS: usize = 1000;
    let limit = getrlimit(Resource::Nofile);
    let raised = Rlimit { current: limit.maximum, ..limit };
    setrlimit(Resource::Nofile, raised).unwrap();
    let servers = site.private(&["--access-log", "false", "--shutdown-timeout", "1h"]).await;
    let (reader, top) = (Reader::new(&servers, "/").await, servers.at(""));
    let metric = async |name| sample(&top.get("/-/metrics").await.text(), name);
    let calls = || metric("cassdav_store_call_duration_seconds_count");

    let (before, started) = (calls().await, std::time::Instant::now());
    let url = format!("/-/changes?path={}&since={}&wait=60", reader.path, reader.cursor);
    let mut wires = Vec::new();
    for _ in 0..WAITERS {
        wires.push(top.begin("GET", &url, &[]).await);
    }
    let all_wait =
        || async { (metric("cassdav_http_connections").await > WAITERS as f64).then_some(()) };
    eventually("all to be connected", all_wait).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    // One waiter takes 20 a second, and the sweeper up to 20 more.
    let (made, seconds) = (calls().await - before, started.elapsed().as_secs_f64());
    assert!(made <= 40.0 * (seconds + 1.0), "{made} calls in {seconds} s");

    servers.stop(Signal::TERM).await;
    for reply in join_all(wires.iter_mut().map(|wire| wire.reply())).await {
        assert_eq!(reply.expect(200).json()["next"], reader.cursor);
    }
    assert!(started.elapsed() < Duration::from_secs(60), "the stop waited for them");
}
