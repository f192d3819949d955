//! An ETag or a date stands only for the content that it came with.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    harness::{Case, Request, Site, eventually},
    tus::Tus,
};

pub fn cases() -> Vec<Case> {
    cases![
        no_validator_passes_for_other_content_after_any_operations,
        two_writes_in_one_second_share_no_date,
        an_older_file_is_not_taken_for_the_one_it_replaced,
        an_unchanged_file_keeps_its_date,
        a_folder_that_is_gone_leaves_its_dates_in_doubt,
        an_upload_is_judged_by_date_when_it_ends,
        every_view_of_a_file_heeds_preconditions,
        a_version_and_a_link_are_revalidated,
    ]
}

const PAST: i64 = 1_600_000_000;
const FUTURE: i64 = 4_000_000_000;

/// What a GET gave.
#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    etag: String,
    pub date: String,
    body: Bytes,
}

impl Site {
    pub async fn see(&self, path: &str) -> Option<Seen> {
        let reply = self.get(path).await;
        let header = |name| reply.header(name).to_owned();
        (reply.status != 404).then(|| Seen {
            etag: header("etag"),
            date: header("last-modified"),
            body: reply.body.clone(),
        })
    }

    async fn put_dated(&self, path: &str, body: &'static str, time: i64) -> String {
        let reply = self.put(&format!("{path}?parents"), body).header("X-OC-Mtime", time).await;
        assert!(reply.status < 300, "{}", reply.text());
        self.see(path).await.unwrap().date
    }

    /// Whether the date passes in each kind of condition.
    async fn date_passes(&self, path: &str, date: &str) -> [bool; 4] {
        let patch = self.request("PATCH", path).body("{}");
        [
            passes(self.get(path).header("If-Modified-Since", date), 304, 200).await,
            passes(self.get(path).header("If-Unmodified-Since", date), 200, 412).await,
            passes(patch.header("If-Unmodified-Since", date), 200, 412).await,
            passes(self.resume(path).header("If-Range", date), 206, 200).await,
        ]
    }

    async fn etag_passes(&self, path: &str, etag: &str) -> [bool; 5] {
        let patch = || self.request("PATCH", path).body("{}");
        [
            passes(self.get(path).header("If-None-Match", etag), 304, 200).await,
            passes(self.get(path).header("If-Match", etag), 200, 412).await,
            passes(patch().header("If-Match", etag), 200, 412).await,
            passes(patch().header("If", format!("([{etag}])")), 200, 412).await,
            passes(self.resume(path).header("If-Range", etag), 206, 200).await,
        ]
    }

    fn resume(&self, path: &str) -> Request {
        self.get(path).header("Range", "bytes=1-")
    }

    pub async fn expect_date(&self, path: &str, date: &str, holds: bool) {
        assert_eq!(self.date_passes(path, date).await, [holds; 4], "{path} with {date}");
    }

    async fn restore_last(&self, path: &str) {
        let versions = self.get(&format!("{path}?versions")).await;
        if let Some(version) = versions.json()["entries"][0]["version"].as_str() {
            let reply = self.request("POST", &format!("{path}?restore={version}")).await;
            assert!(matches!(reply.status, 201 | 204 | 409), "{}", reply.text());
        }
    }
}

async fn passes(request: Request, yes: u16, no: u16) -> bool {
    let reply = request.await;
    reply.status == yes || reply.expect(no).status == yes
}

fn http_date(seconds: i64) -> String {
    httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.cast_unsigned()))
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().cast_signed()
}

/// The date of a client that looks in a later second than all that has happened.
async fn next_second() -> String {
    let then = now();
    http_date(
        eventually("the next second", || async move { Some(now()).filter(|&it| it > then) }).await,
    )
}

const FILES: [&str; 6] = ["/a/f", "/a/g", "/b/f", "/b/g", "/a/s/f", "/b/s/f"];
const FOLDERS: [&str; 4] = ["/a", "/b", "/a/s", "/b/s"];

/// Few names, contents and times, so that they meet often. Many of these are refused.
async fn do_anything(site: &Site, random: &mut fastrand::Rng) {
    let [file, other] = [(); 2].map(|()| random.choice(FILES).unwrap());
    let [folder, twin] = [[0, 1], [1, 0], [2, 3], [3, 2]][random.usize(..4)].map(|at| FOLDERS[at]);
    let content = format!("content {}", random.u8(..6));
    let time = random.choice([-3600, PAST, PAST, PAST + 1, FUTURE]).unwrap();
    let rfc3339 = jiff::Timestamp::from_second(time).unwrap().to_string();
    let (is_dated, method) = (random.bool(), random.choice(["MOVE", "COPY"]).unwrap());
    let dated = |it: Request| if is_dated { it.header("X-OC-Mtime", time) } else { it };
    let purge = random.choice(["", "?purge"]).unwrap();
    let request = match random.u8(..16) {
        0..=4 => dated(site.put(&format!("{file}?parents"), content)),
        5 => site.request("POST", &format!("{file}?append")).body("+"),
        6 => site.request("PATCH", file).body(json!({ "modified": rfc3339 }).to_string()),
        7 | 8 => dated(site.transfer(method, other, file)),
        9 => site.delete(&format!("{file}{purge}")),
        10 => return site.restore_last(file).await,
        11 => {
            let request = Tus::of(site).post(file, &[("parents", ""), ("modified", &rfc3339)]);
            let request = request.header("Content-Type", "application/offset+octet-stream");
            request.header("Upload-Length", content.len()).body(content)
        }
        12 => site.transfer(method, twin, folder),
        13 => {
            site.transfer("MOVE", folder, "/aside").await;
            site.transfer("MOVE", twin, folder).await;
            site.transfer("MOVE", "/aside", twin)
        }
        14 => site.delete(&format!("{folder}{purge}")),
        _ => return site.restore_last(folder).await,
    };
    let reply = request.await;
    assert!(reply.status < 500, "{}", reply.text());
}

async fn no_validator_passes_for_other_content_after_any_operations(top: Site) {
    let (mut shared_dates, mut own_dates, mut honoured) = (0, 0, 0);
    for seed in 0..4 {
        let site = top.at(&top.href(&format!("/{seed}")));
        site.mkcol("/").await;
        let (mut random, mut seen) =
            (fastrand::Rng::with_seed(seed), BTreeMap::<_, Vec<Seen>>::new());
        for step in 0..40 {
            do_anything(&site, &mut random).await;
            for path in FILES {
                let earlier = seen.entry(path).or_default();
                let Some(now) = site.see(path).await.filter(|it| Some(it) != earlier.last()) else {
                    continue;
                };
                let context = format!("seed {seed}, step {step}: {path} is {now:?}");
                let mut others: Vec<_> = earlier.iter().filter(|it| it.body != now.body).collect();
                if let Some(last) = others.last() {
                    assert_eq!(site.etag_passes(path, &last.etag).await, [false; 5], "{context}");
                }
                assert!(others.iter().all(|it| it.etag != now.etag), "{context}");
                others.sort_by_key(|it| &it.date);
                others.dedup_by_key(|it| &it.date);
                for other in &others {
                    let passed = site.date_passes(path, &other.date).await;
                    assert_eq!(passed, [false; 4], "{context}, and was {other:?}");
                }
                site.get(path).header("If-None-Match", &now.etag).await.expect(304);
                if others.iter().any(|it| it.date == now.date) {
                    shared_dates += 1;
                } else {
                    own_dates += 1;
                    honoured += usize::from(site.date_passes(path, &now.date).await == [true; 4]);
                }
                earlier.push(now);
            }
        }
    }
    // Traces are bounded, so in such a storm a date may count for less than it could.
    assert!(
        shared_dates > 5 && honoured * 2 > own_dates,
        "{shared_dates}, {honoured}, {own_dates}"
    );
}

async fn two_writes_in_one_second_share_no_date(site: Site) {
    let date = eventually("two writes in one second", || async {
        site.put("/f", "AAAAAAAAAA").await;
        let first = site.see("/f").await?.date;
        site.put("/f", "BBBBBBBBBB").await;
        Some(site.see("/f").await?.date).filter(|second| *second == first)
    });
    let date = date.await;
    let resumed = site.get("/f").header("Range", "bytes=5-").header("If-Range", &date).await;
    assert_eq!(resumed.expect(200).body, "BBBBBBBBBB");
    site.expect_date("/f", &date, false).await;
    assert_eq!(site.date_passes("/f", &next_second().await).await, [true, true, true, false]);
}

async fn an_older_file_is_not_taken_for_the_one_it_replaced(site: Site) {
    for (live, from, to) in [("/live", "/new", "/live"), ("/a/s/f", "/b", "/a")] {
        let first = site.put_dated(live, "first", PAST + 100).await;
        let own = site.put_dated(&live.replacen(to, from, 1), "older", PAST).await;
        let looked = http_date(now());
        site.transfer("MOVE", from, to).await.expect(204);

        site.expect_date(live, &first, false).await;
        site.expect_date(live, &looked, false).await;
        site.put(live, "lost").header("If-Unmodified-Since", &first).await.refused(412, "date");
        site.expect_date(live, &own, true).await;
        site.get(live).header("If-Modified-Since", next_second().await).await.expect(304);

        site.delete(&format!("{to}?purge")).await.expect(204);
        let again = site.put(&format!("{live}?parents"), "lost");
        again.header("If-Unmodified-Since", &own).await.expect(412);
    }
    site.put("/never", "new").header("If-Unmodified-Since", http_date(PAST)).await.expect(201);
}

async fn an_unchanged_file_keeps_its_date(site: Site) {
    site.create("/d/plain?parents", "plain").await;
    let date = site.see("/d/plain").await.unwrap().date;
    site.request("PATCH", "/d/plain").body(r#"{"hidden": true}"#).await.expect(200);
    site.unlock("/d", &site.lock("/d").await.expect(200).token()).await.expect(204);
    site.expect_date("/d/plain", &date, true).await;
    // It comes back.
    for (from, to) in [("/d/plain", "/away"), ("/d", "/e")] {
        site.transfer("MOVE", from, to).await.expect(201);
        site.transfer("MOVE", to, from).await.expect(201);
        site.delete(from).await.expect(204);
        site.restore_last(from).await;
        site.expect_date("/d/plain", &date, true).await;
    }
    // Its neighbours had the same date, and so had its temporary name.
    for number in 0..30 {
        site.put_dated("/d/temporary", "of many", PAST).await;
        site.transfer("MOVE", "/d/temporary", &format!("/d/{number}")).await.expect(201);
        site.delete(&format!("/d/{number}?purge")).await.expect(204);
    }
    let date = site.put_dated("/d/temporary", "saved", PAST).await;
    site.transfer("MOVE", "/d/temporary", "/d/saved").await.expect(201);
    site.expect_date("/d/saved", &date, true).await;
    site.put_dated("/d/0", "other", PAST).await;
    site.expect_date("/d/0", &date, false).await;
    // So had another name in the folder that was here before.
    site.delete("/d").await.expect(204);
    site.put_dated("/d/new", "new", PAST).await;
    site.expect_date("/d/new", &date, true).await;
    // It is overwritten, or sent once more.
    for (content, time) in [("second", PAST + 1), ("second", PAST + 1), ("third", PAST - 1)] {
        site.expect_date("/d/new", &site.put_dated("/d/new", content, time).await, true).await;
    }
}

async fn a_folder_that_is_gone_leaves_its_dates_in_doubt(site: Site) {
    let mut servers = site.isolated(&[]).await;
    let past = servers.put_dated("/d/past", "first", PAST).await;
    let future = servers.put_dated("/d/future", "first", FUTURE).await;
    servers.delete("/d?purge").await.expect(204);
    servers.stop(Signal::TERM).await;
    servers.store.gc().await;
    servers.restart().await;

    for (path, time, date) in [("/d/past", PAST, past), ("/d/future", FUTURE, future)] {
        servers.put_dated(path, "other", time).await;
        servers.expect_date(path, &date, false).await;
    }
    servers.get("/d/past").header("If-Modified-Since", http_date(now() + 60)).await.expect(304);
}

async fn an_upload_is_judged_by_date_when_it_ends(site: Site) {
    let (tus, date) = (Tus::of(&site), site.put_dated("/f", "first", PAST).await);
    let begin = || tus.create("/f", 1).header("If-Unmodified-Since", &date);
    let upload = begin().location().await;
    site.put_dated("/f", "other", PAST).await;
    tus.patch(&upload, 0, "x").await.expect(412);
    begin().await.expect(412);
    assert_eq!(site.read("/f").await, "other");
}

async fn every_view_of_a_file_heeds_preconditions(site: Site) {
    let picture = |width| {
        let mut bytes = std::io::Cursor::new(Vec::new());
        image::RgbImage::new(width, 1).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
        site.put("/p.png", bytes.into_inner()).header("X-OC-Mtime", PAST)
    };
    let etag = picture(1).await.expect(201).header("etag").to_owned();
    let conditions = [
        ("If-Match", etag.clone()),
        ("If-Unmodified-Since", http_date(PAST)),
        ("If", format!("([{etag}])")),
    ];
    for status in [200, 412] {
        for (name, value) in &conditions {
            for view in ["", "?stat", "?thumbnail", "?preview", "?versions"] {
                site.get(&format!("/p.png{view}")).header(name, value).await.expect(status);
            }
        }
        site.webhdfs().get("/p.png?op=OPEN").header("If-Match", &etag).await.expect(match status {
            200 => 200,
            _ => 403,
        });
        picture(2).await.expect(204);
    }

    // What a proxy has compressed cannot go on with our bytes.
    let weakened = format!("W/{}", site.see("/p.png").await.unwrap().etag);
    site.resume("/p.png").header("If-Match", &weakened[2..]).await.expect(206);
    site.resume("/p.png").header("If-Match", &weakened).await.expect(200);

    let folder = site.json("/?stat").await["etag"].as_str().unwrap().to_owned();
    for (view, accepted) in [("/", "*/*"), ("/?zip", "*/*"), ("/", "text/html")] {
        let get = || site.get(view).header("Accept", accepted);
        let is_listing = (view, accepted) == ("/", "*/*");
        get().header("If-None-Match", &folder).await.expect(if is_listing { 304 } else { 200 });
        get().header("If-Modified-Since", http_date(FUTURE)).await.expect(200);
        get().header("If-Match", &etag).await.expect(412);
    }
}

async fn a_version_and_a_link_are_revalidated(site: Site) {
    let date = site.put_dated("/d/f", "first", PAST).await;
    let (of_file, of_folder) =
        (site.link("/d/f", json!({})).await, site.link("/d", json!({})).await);
    for status in [304, 200] {
        for (link, path) in [(&of_file, ""), (&of_folder, "/f")] {
            link.site.get(path).header("If-Modified-Since", &date).await.expect(status);
        }
        site.put_dated("/d/f", "other", PAST).await;
    }
    let versions = site.json("/d/f?versions").await;
    let first = format!("/d/f?version={}", versions["entries"][1]["version"].as_str().unwrap());
    site.get(&first).header("If-Modified-Since", &date).await.expect(304);
    assert_eq!(site.resume(&first).header("If-Range", &date).await.expect(206).body, "irst");
}
