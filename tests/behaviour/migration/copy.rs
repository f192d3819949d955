//! `cassdav copy`. Crashes at each step, and damage, are in the library's own tests.

use std::fs;

use futures_util::{StreamExt, stream};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Ended, run, run_on_a_terminal, run_with_pause};
use crate::{
    harness::{Backend, Case, Servers, Site, Store, random_bytes},
    tus::Tus,
    webdav::dav::set,
};

pub fn cases() -> Vec<Case> {
    let cassandra = cases![Cassandra:
        a_store_goes_to_cassandra_and_back_through_interruptions,
        a_source_in_use_is_caught_up_with_once_it_is_stopped,
        an_idle_server_that_starts_meanwhile_keeps_the_copy_unfinished,
    ];
    let embedded = cases![Embedded:
        mistakes_are_refused_and_change_nothing,
        a_cursor_of_the_source_is_told_to_start_again,
        a_terminal_gets_a_bar,
    ];
    let both = cases![a_retired_source_is_not_served_until_it_is_reinstated];
    cassandra.into_iter().chain(embedded).chain(both).collect()
}

const LARGE_BYTES: usize = 3_000_000;
/// Inline on the embedded store, and not on Cassandra.
const MEDIUM_BYTES: usize = 20_000;

async fn copy(from: &Store, to: &Store) -> Ended {
    run(&["copy", &from.url, &to.url]).await
}

/// Enough work that a copy can be caught in the middle of it.
async fn fill(site: &Site, files: u64) {
    site.mkcol("/many").await;
    let create = |number| async move {
        let length = if number % 2 == 0 { MEDIUM_BYTES } else { 70_000 };
        site.create(&format!("/many/{number}"), random_bytes(number, length)).await;
    };
    stream::iter(0..files).for_each_concurrent(16, create).await;
}

/// Gives the URL of a link.
async fn furnish(site: &Site) -> String {
    fill(site, 200).await;
    site.create("/empty", "").await;
    site.create("/a/small?parents", "first").await;
    site.put("/a/small", random_bytes(1, MEDIUM_BYTES)).await.expect(204);
    site.put("/a/small", "third").await.expect(204);
    site.create("/a/large", random_bytes(2, LARGE_BYTES)).await;
    site.transfer("COPY", "/a", "/caf%C3%A9").await.expect(201);
    site.request("POST", "/a/large?append").body("more").await.expect(204);
    site.create("/trash/f?parents", random_bytes(3, MEDIUM_BYTES)).await;
    site.delete("/trash").await.expect(204);
    site.create("/purged", random_bytes(4, 100_000)).await;
    site.delete("/purged?purge").await.expect(204);
    site.proppatch("/a", &set(r#"<colour xmlns="">red</colour>"#)).await.applied();
    let labels =
        json!({"owner": "ada", "group": "staff", "hidden": true, "attributes": {"a": "1"}});
    let patch = site.request("PATCH", "/a/small").body(labels.to_string());
    patch.header("Content-Type", "application/merge-patch+json").await.expect(200);
    site.set_rules("/a", json!({"quota_files": 2, "expire_after": "30d"})).await;
    site.link("/a/large", json!({})).await.site.href("")
}

/// All that the servers tell of a folder, and of a link.
async fn describe(site: &Site, link: &str) -> Vec<Value> {
    let digest = |content: &[u8]| json!(twox_hash::XxHash3_64::oneshot(content));
    let (top, listing) = (site.at(""), site.snapshot().await);
    assert_eq!(listing["next"], Value::Null);
    let mut all = vec![top.json("/-/shares").await, digest(&top.read(link).await)];
    for entry in listing["entries"].as_array().unwrap() {
        if entry["directory"] == false {
            all.push(digest(&top.read(entry["path"].as_str().unwrap()).await));
        }
    }
    let versions = site.json("/a/small?versions").await;
    for version in versions["entries"].as_array().unwrap() {
        let id = version["version"].as_str().unwrap();
        all.push(digest(&site.read(&format!("/a/small?version={id}")).await));
    }
    let (medium, large) = (MEDIUM_BYTES as u64, LARGE_BYTES as u64);
    site.holds("/", [205, 3, 100 * (medium + 70_000) + 2 * (large + 5) + 4, 5 + 2 * medium]).await;
    site.put("/a/third", "").await.refused(507, "quota");
    let properties = site.propfind("/a", "1").await.expect(207).text();
    assert!(properties.contains(">red</"));
    all.extend([listing, versions, site.json("/?deleted").await, properties.into()]);
    all
}

async fn a_store_goes_to_cassandra_and_back_through_interruptions(_: Site) {
    let [first, second, third] =
        [Backend::Embedded, Backend::Cassandra, Backend::Embedded].map(Store::new);
    let servers = Servers::start(first.clone(), &[]).await;
    let (link, folder) = (furnish(&servers).await, servers.href(""));
    let (tus, resumed) = (Tus::of(&servers), random_bytes(5, 10_000));
    let upload = tus.begin("/resumed", resumed.len()).await;
    tus.patch(&upload, 0, resumed.slice(..6000)).await.expect(204);
    let original = describe(&servers, &link).await;
    servers.stop(Signal::TERM).await;
    let counts = first.fsck(&[]).await;

    for (from, to, signal) in [(&first, &second, Signal::KILL), (&second, &third, Signal::INT)] {
        let arguments = ["copy", &from.url, &to.url];
        let cut = run_with_pause(&arguments, to, 70, async |copy| copy.signal(signal)).await;
        if signal == Signal::INT {
            assert!(cut.expect(1, "the copy was not finished").count("bytes written") > 0);
        }
        for command in ["serve", "fsck", "gc", "migrate"] {
            run(&[command, "--store", &to.url]).await.expect(1, "unfinished copy");
        }
        let rest = copy(from, to).await.expect(0, "the copy is whole");
        let content = (LARGE_BYTES + 100 * (MEDIUM_BYTES + 70_000)) as u64;
        assert!(rest.count("bytes written") < content, "{}", rest.said);
        let again = copy(from, to).await.expect(0, "finished earlier");
        assert_eq!(again.count("bytes written"), 0);

        let report = to.fsck(&[]).await;
        assert_eq!(report["clean"], true, "{report}");
        for count in ["files", "directories", "versions", "links"] {
            assert!(
                report[count] == counts[count] && counts[count] == rest.count(count),
                "{count}"
            );
        }
        // One more for each medium file. The large file and its copy still have one between them.
        assert_eq!(report["extents"], counts["extents"].as_u64().unwrap() + 102);
    }

    for store in [second, third] {
        let servers = Servers::start(store, &[]).await;
        let site = servers.at(&folder);
        assert_eq!(describe(&site, &link).await, original);
        let trash = site.json("/?deleted").await["entries"][0]["version"].clone();
        let restore = format!("/trash?restore={}", trash.as_str().unwrap());
        site.request("POST", &restore).await.expect(201);
        assert!(site.read("/trash/f").await == random_bytes(3, MEDIUM_BYTES));
        Tus::of(&site).patch(&upload, 6000, resumed.slice(6000..)).await.expect(204);
        assert!(site.read("/resumed").await == resumed);
        Tus::of(&site).request("DELETE", &upload).await.expect(204);
        servers.leave_nothing().await;
    }
}

async fn a_source_in_use_is_caught_up_with_once_it_is_stopped(site: Site) {
    let (servers, to) = (site.isolated(&[]).await, Store::new(Backend::Embedded));
    let from = &servers.store;
    fill(&servers, 200).await;
    copy(from, &to).await.expect(1, "a server is using FROM");
    assert!(!fs::exists(&to.url).unwrap());
    run(&["copy", "--no-finish", &from.url, &to.url]).await.expect(0, "is unfinished");
    servers.create("/late", "late").await;
    servers.delete("/many/1?purge").await.expect(204);
    run(&["copy", "--no-finish", &from.url, &to.url]).await.expect(0, "is unfinished");
    run(&["serve", "--store", &to.url]).await.expect(1, "unfinished copy");

    servers.create("/later", "later").await;
    let listing = servers.snapshot().await;
    servers.stop(Signal::TERM).await;
    from.gc().await;
    assert!(copy(from, &to).await.expect(0, "is whole").count("bytes written") < 10_000);
    let copied = Servers::start(to, &[]).await;
    assert_eq!(copied.at(&servers.href("")).snapshot().await, listing);
    copied.leave_nothing().await;

    let mistyped = Store::new(Backend::Cassandra);
    copy(&mistyped, from).await.expect(1, "FROM is no cassdav store");
}

async fn an_idle_server_that_starts_meanwhile_keeps_the_copy_unfinished(site: Site) {
    let (mut servers, to) = (site.isolated(&[]).await, Store::new(Backend::Embedded));
    let from = servers.store.clone();
    fill(&servers, 60).await;
    servers.stop(Signal::TERM).await;
    // So that its sweepers find nothing to write.
    from.gc().await;
    let start = async |_: &_| servers.restart().await;
    let ended = run_with_pause(&["copy", &from.url, &to.url], &to, 1, start).await;
    ended.expect(1, "a server is using FROM").expect(1, "the copy was not finished");
    run(&["serve", "--store", &to.url]).await.expect(1, "unfinished copy");
}

async fn a_retired_source_is_not_served_until_it_is_reinstated(site: Site) {
    let mut servers = site.isolated(&[]).await;
    let (from, [to, second]) = (servers.store.clone(), [Backend::Embedded; 2].map(Store::new));
    servers.create("/f", "kept").await;
    servers.stop(Signal::TERM).await;
    run(&["copy", "--retire", &from.url, &to.url]).await.expect(0, "FROM is retired");
    for command in ["serve", "gc", "migrate"] {
        run(&[command, "--store", &from.url]).await.expect(1, "migrate --reinstate");
    }
    assert_eq!(from.fsck(&[]).await["clean"], true);
    run(&["copy", "--retire", &from.url, &to.url]).await.expect(0, "FROM has not changed");
    copy(&from, &second).await.expect(0, "the copy is whole");
    for copy in [to, second] {
        assert_eq!(Servers::start(copy, &[]).await.at(&servers.href("")).read("/f").await, "kept");
    }

    run(&["migrate", "--reinstate", "--store", &from.url]).await.expect(0, "up to date");
    servers.restart().await;
    servers.put("/f", "changed").await.expect(204);
    servers.leave_nothing().await;
}

async fn mistakes_are_refused_and_change_nothing(site: Site) {
    let [missing, new] = [Backend::Embedded; 2].map(Store::new);
    copy(&missing, &new).await.expect(1, "FROM is no cassdav store");
    copy(&site.store, &new).await.expect(1, "stop that first");
    assert!(!fs::exists(&missing.url).unwrap() && !fs::exists(&new.url).unwrap());

    let (from, mut used) = (site.isolated(&[]).await, site.isolated(&[]).await);
    used.create("/own", "kept").await;
    tokio::join!(from.stop(Signal::TERM), used.stop(Signal::TERM));
    copy(&from.store, &used.store).await.expect(1, "copy into a new folder");
    run(&["copy", &from.store.url, "s3://bucket"]).await.expect(1, "TO: unknown store scheme");
    used.restart().await;
    assert_eq!(used.read("/own").await, "kept");

    run(&["migrate", "--store", &new.url]).await.expect(0, "");
    let copied = copy(&from.store, &new).await.expect(0, "the copy is whole");
    assert!(!copied.said.contains("counting"), "a pipe got a progress bar");
}

/// The feed stays behind, so a reader who went on would miss what it had not yet heard of.
async fn a_cursor_of_the_source_is_told_to_start_again(site: Site) {
    let cursor = async |site: &Site| {
        site.at("").json("/-/changes").await["next"].as_str().unwrap().to_owned()
    };
    let since = |site: &Site, cursor: &str| site.at("").get(&format!("/-/changes?since={cursor}"));
    let (mut from, to) = (site.isolated(&[]).await, Store::new(Backend::Embedded));
    let earlier = cursor(&from).await;
    from.create("/f", "").await;
    let latest = cursor(&from).await;
    from.stop(Signal::TERM).await;
    copy(&from.store, &to).await.expect(0, "the copy is whole");
    from.restart().await;

    let copied = Servers::start(to, &[]).await;
    let own = cursor(&copied).await;
    copied.create("/new", "").await;
    for cursor in [earlier, latest] {
        since(&from, &cursor).await.expect(200);
        since(&copied, &cursor).await.refused(410, "list everything");
    }
    let told = since(&copied, &own).await.expect(200).text();
    assert!(told.contains(&copied.href("/new")), "{told}");
}

async fn a_terminal_gets_a_bar(site: Site) {
    let (from, to) = (site.isolated(&[]).await, Store::new(Backend::Embedded));
    from.stop(Signal::TERM).await;
    let said = run_on_a_terminal(&["copy", &from.store.url, &to.url]).await;
    assert!(said.contains("0%") && said.trim_end().ends_with("the copy is whole"), "{said}");
}
