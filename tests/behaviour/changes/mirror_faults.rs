//! `cassdav mirror`, with servers that die or answer wrongly.

use std::{fs, sync::Arc, time::Duration};

use axum::{Router, extract::Request, http::StatusCode};
use fastrand::Rng;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use super::mirror::{assert_equal, assert_says, local_tree, mirror, once, remote_tree};
use crate::harness::{self, Case, Process, Site, cassdav, eventually, random_bytes, scratch};

pub fn cases() -> Vec<Case> {
    let embedded = cases![Embedded:
        an_expired_cursor_leads_to_a_full_pass,
        a_wrong_answer_changes_nothing,
    ];
    cases![it_equals_the_server_after_random_changes_and_kills]
        .into_iter()
        .chain(embedded)
        .collect()
}

/// Most are in `/m`, which is mirrored. Folders have letters for names, and files digits.
fn random_request(site: &Site, rng: &mut Rng) -> harness::Request {
    let mut folder = |least| {
        let top = if rng.u8(..4) == 0 { "/out" } else { "/m" };
        let names = (0..rng.usize(least..=2)).map(|_| format!("/{}", rng.char('a'..='c')));
        top.to_owned() + &names.collect::<String>()
    };
    let (from, to, here, there) = (folder(1), folder(1), folder(0), folder(0));
    let (file, other) = (format!("{here}/{}", rng.u8(..3)), format!("{there}/{}", rng.u8(..3)));
    let size = if rng.u8(..10) == 0 { 400_000 } else { rng.usize(..3000) };
    let content = random_bytes(rng.u64(..), size);
    match rng.u8(..16) {
        0..=6 => site.put(&format!("{file}?parents"), content),
        7 => site.request("POST", &format!("{file}?append")).body(content),
        8 => site.transfer("MOVE", &file, if rng.u8(..4) == 0 { &to } else { &other }),
        9..=11 => site.transfer("MOVE", &from, &to),
        12 => site.transfer("COPY", &from, &to),
        13 => site.request("MKCOL", &from),
        14 => site.delete(&file),
        _ => site.delete(&from),
    }
}

async fn it_equals_the_server_after_random_changes_and_kills(site: Site) {
    let mut servers = site.private(&[]).await;
    let (site, folder) = (servers.clone(), scratch("mirror"));
    site.mkcol("/m").await;
    site.mkcol("/out").await;
    let (address, url) = (site.addresses[0].to_string(), site.at(&site.href("/m")).url(""));
    let mut follower = Process::spawn(mirror(&url, &folder));
    follower.logged("following changes").await;
    for round in 0..4_u64 {
        let write = async |writer: u64| {
            let mut rng = Rng::with_seed(round * 10 + writer);
            for _ in 0..25 {
                // Many are refused, and some meet a dead server.
                _ = random_request(&site, &mut rng).try_send().await;
                tokio::time::sleep(Duration::from_millis(15)).await;
            }
        };
        let kill = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            let victim = if round % 2 == 0 { &mut follower } else { &mut servers.processes[0] };
            victim.signal(Signal::KILL);
            victim.exit().await;
            if round % 2 == 0 {
                *victim = Process::spawn(mirror(&url, &folder));
            } else {
                let again = ["serve", "--store", &site.store.url, "--listen", &address];
                *victim = Process::spawn(cassdav(&[], &again));
                victim.ready().await;
            }
        };
        tokio::join!(write(0), write(1), write(2), kill);
    }
    let mirrored = site.at(&site.href("/m"));
    let equal = || async {
        assert!(follower.status().is_none(), "{}", follower.log());
        let here = local_tree(&folder);
        (here == remote_tree(&mirrored).await).then_some(here)
    };
    assert!(eventually("the mirror to equal the server", equal).await.len() >= 5);
    assert!(!follower.log().contains("full pass"), "{}", follower.log());
}

/// As after a restore from a backup: the same path in another store.
async fn an_expired_cursor_leads_to_a_full_pass(site: Site) {
    let folder = scratch("mirror");
    for (only_here, summary) in [("/m/first", "2 fetched"), ("/m/second", "1 fetched")] {
        let servers = site.isolated(&[]).await;
        let top = servers.at("");
        top.create("/m/both?parents", "same").await;
        top.create(only_here, "").await;
        assert_says(&once(&mut mirror(&top.url("/m"), &folder), 0).await, &[summary]);
        assert_equal(&top.at("/m"), &folder).await;
    }
}

fn entry(path: &str, content: Option<&str>) -> Value {
    json!({
        "path": path, "directory": content.is_none(), "size": content.map_or(0, str::len),
        "modified": "2020-01-01T00:00:00Z", "etag": "\"1\"",
        "sha256": content.map(|content| hex::encode(Sha256::digest(content))),
    })
}

async fn a_wrong_answer_changes_nothing(_: Site) {
    let listing = |entries: &[Value]| json!({ "entries": entries, "next": null }).to_string();
    let good = listing(&[entry("/m/f", Some("content"))]);
    let answer = Arc::new(Mutex::new((200, good)));
    let shared = answer.clone();
    let serve = async move |request: Request| {
        let (status, body) = match (request.uri().path(), request.uri().query()) {
            ("/-/changes", _) => (200, r#"{"changes": [], "next": "1", "more": false}"#.to_owned()),
            ("/m/", Some("stat")) => (200, entry("/m", None).to_string()),
            ("/m/", _) => shared.lock().clone(),
            _ => (200, "content".to_owned()),
        };
        (StatusCode::from_u16(status).unwrap(), body)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/m", listener.local_addr().unwrap());
    let server = tokio::spawn(axum::serve(listener, Router::new().fallback(serve)).into_future());

    let around = scratch("around");
    let folder = around.join("mirror");
    once(&mut mirror(&url, &folder), 0).await;
    let before = local_tree(&around);
    assert_eq!(fs::read(folder.join("f")).unwrap(), b"content");
    let file = |path| entry(path, Some("content"));
    for (status, body, cause) in [
        (500, listing(&[]), "500"),
        (404, "<h1>No such site</h1>".to_owned(), "404"),
        (302, String::new(), "302"),
        (200, "<h1>Sign in</h1>".to_owned(), "did not answer as cassdav does"),
        (200, r#"{"entries": []}"#.to_owned(), "did not answer as cassdav does"),
        (200, listing(&[file("/m/../escaped")]), "no path below /m"),
        (200, listing(&[file("/other/f")]), "no path below /m"),
        (200, listing(&[file("/m/z"), file("/m/a")]), "out of order"),
        (200, listing(&[entry("/m/f", Some("another"))]), "SHA-256"),
    ] {
        *answer.lock() = (status, body);
        assert_says(&once(mirror(&url, &folder).arg("--full"), 1).await, &[cause]);
        assert_eq!(local_tree(&around), before, "{cause}");
    }
    assert_eq!(fs::read_dir(folder.join(".cassdav-mirror/partial")).unwrap().count(), 0);
    server.abort();
}
