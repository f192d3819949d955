//! Access that was ended is dead, on every replica and for good.

use std::{fs, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::office::{Office, PASSWORD, basic, password_hash};
use crate::{
    harness::{Case, Process, Site, Store, cassdav, eventually, random_bytes, scratch},
    tus::Tus,
    webdav::dav::set,
};

pub fn cases() -> Vec<Case> {
    let everywhere = cases![
        signing_out_ends_that_session_everywhere,
        a_password_that_comes_back_revives_no_session,
        a_later_user_of_a_name_inherits_nothing,
        a_removal_counts_across_restarts,
        running_requests_end_with_their_access,
        a_redirects_token_is_good_for_that_request_alone,
    ];
    let embedded = cases![Embedded:
        sessions_are_stored_hashed_and_copied,
        a_broken_file_shows_and_can_be_checked,
        strangers_cannot_touch_each_others_files,
    ];
    let replicas = cases![Cassandra: a_removal_on_one_replica_holds_on_the_other];
    everywhere.into_iter().chain(embedded).chain(replicas).collect()
}

impl Site {
    async fn on_every_replica(&self, path: &str, status: u16) {
        for _ in &self.addresses {
            self.get(path).await.expect(status);
        }
    }

    async fn sign_out(&self) {
        let reply = self.at("").request("POST", "/-/sign-out").await.expect(303);
        assert_eq!(reply.header("clear-site-data"), "\"cache\"");
    }
}

impl Office {
    async fn browser(&self, name: &str) -> Site {
        self.servers.with_cookie(&self.servers.session(name, PASSWORD).await)
    }
}

async fn signing_out_ends_that_session_everywhere(site: Site) {
    let mut office = Office::open(&site).await;
    let session = async || office.servers.session("writer", PASSWORD).await;
    let (ended, replaced, kept) = (session().await, session().await, session().await);
    let browser = office.servers.with_cookie(&ended);
    browser.on_every_replica("/a/", 200).await;
    browser.sign_out().await;
    browser.on_every_replica("/a/", 401).await;
    browser.sign_out().await;
    office.servers.with_cookie(&replaced).session("reader", PASSWORD).await;

    office.servers.restart().await;
    for (cookie, status) in [(ended, 401), (replaced, 401), (kept, 200)] {
        office.servers.with_cookie(&cookie).on_every_replica("/a/", status).await;
    }
}

async fn a_password_that_comes_back_revives_no_session(site: Site) {
    let office = Office::open(&site).await;
    let (browser, writer) = (office.browser("writer").await, office.user("writer"));
    let link = writer.link("/a", json!({})).await.site;
    office.rewrite(|text| text.replace("t=2", "t=3")).await;
    office.rewrite(|text| text.replace("t=3", "t=2")).await;
    browser.on_every_replica("/a/", 401).await;
    writer.on_every_replica("/a/", 200).await;
    // It is still the same person.
    link.on_every_replica("/", 200).await;
}

async fn a_later_user_of_a_name_inherits_nothing(site: Site) {
    let office = Office::open(&site).await;
    let writer = office.user("writer");
    let by_removal = [("users.writer]", "users.gone]"), ("users.gone]", "users.writer]")];
    let by_id = [("users.writer]", "users.writer]\nid = \"second\"")];
    for (file, edits) in [("/a/first", &by_removal[..]), ("/a/second", &by_id)] {
        let (browser, link) = (office.browser("writer").await, writer.link("/a", json!({})).await);
        let token = writer.lock(file).await.token();
        let upload = Tus::of(&writer).begin("/a/unfinished", 1).await;
        let offset = || writer.at("").request("HEAD", &upload).header("Tus-Resumable", "1.0.0");
        offset().await.expect(200);
        for (old, new) in edits {
            office.rewrite(|text| text.replace(old, new)).await;
        }
        writer.on_every_replica("/a/", 200).await;
        browser.on_every_replica("/a/", 401).await;
        link.site.on_every_replica("/", 404).await;
        office.root.revoke(&link).await.expect(404);
        offset().await.expect(404);
        // The lock ends with its holder.
        let has_ended =
            || async { (writer.put(file, "x").token(&token).await.status == 412).then_some(()) };
        eventually("the lock to end", has_ended).await;
        assert!(!writer.propfind(file, "0").await.text().contains(&token));
    }
}

async fn a_removal_counts_across_restarts(site: Site) {
    let mut office = Office::open(&site).await;
    let link = async |name| office.user(name).link("/a", json!({})).await.site.href("");
    let (ended, kept) = (link("writer").await, link("reader").await);
    let cookie = office.servers.session("writer", PASSWORD).await;
    let with_writer = fs::read_to_string(&office.file).unwrap();
    for text in [with_writer.replace("users.writer]", "users.gone]"), with_writer] {
        office.servers.stop(Signal::KILL).await;
        fs::write(&office.file, text).unwrap();
        office.servers.restart().await;
    }
    office.user("writer").on_every_replica("/a/", 200).await;
    office.servers.with_cookie(&cookie).on_every_replica("/a/", 401).await;
    office.servers.at(&ended).on_every_replica("/", 404).await;
    office.servers.at(&kept).on_every_replica("/", 200).await;
}

async fn a_removal_on_one_replica_holds_on_the_other(site: Site) {
    let store = Store::new(site.store.backend);
    let hash = password_hash().await;
    let users = format!("[users.ada]\npassword = {hash:?}\ngrants = {{ \"/\" = \"read\" }}");
    let serve = async || {
        let file = scratch("users");
        fs::write(&file, &users).unwrap();
        let arguments = ["serve", "--store", &store.url, "--users", file.to_str().unwrap()];
        let process = Process::spawn(cassdav(&[], &arguments));
        let ada = Site::new(store.clone(), vec![process.ready().await]);
        (process, ada.signed(&basic("ada", PASSWORD)), file)
    };
    let ((_ahead, _, file), (_behind, ada, _)) = (serve().await, serve().await);
    let link = ada.link("/", json!({})).await.site;
    for (text, status) in [("", 401), (&*users, 200)] {
        fs::write(&file, text).unwrap();
        let answers = || async { (ada.get("/").await.status == status).then_some(()) };
        eventually("the other replica to follow", answers).await;
        link.get("/").await.expect(404);
    }
}

async fn running_requests_end_with_their_access(site: Site) {
    const LENGTH: usize = 24 << 20;
    let office = Office::open(&site).await;
    let (root, browser) = (&office.root, office.browser("writer").await);
    root.create("/a/large", random_bytes(1, LENGTH)).await;
    let link = root.link("/a", json!({})).await;

    let mut downloads = Vec::new();
    for (site, path, is_whole) in [
        (&browser, "/a/large", false),
        (&browser, "/a/?zip", false),
        (&link.site, "/large", false),
        (root, "/a/large", true),
    ] {
        let mut wire = site.begin("GET", path, &["Connection: close"]).await;
        wire.reply_head().await.expect(200);
        downloads.push((wire, is_whole));
    }
    let mut writes = Vec::new();
    for (site, method, path, body) in [
        (browser.clone(), "PUT", "/a/new", "x".to_owned()),
        (browser.clone(), "PATCH", "/a/large", json!({ "hidden": true }).to_string()),
        (browser.at(""), "POST", "/-/shares", json!({ "path": root.href("/a") }).to_string()),
    ] {
        let length = format!("Content-Length: {}", body.len());
        writes.push((site.begin_upload(method, path, &[&length]).await, body));
    }
    let feed = format!("/-/changes?path={}", root.href("/a"));
    let cursor = browser.at("").json(&feed).await["next"].as_str().unwrap().to_owned();
    let mut poll =
        browser.at("").begin("GET", &format!("{feed}&since={cursor}&wait=60"), &[]).await;

    root.revoke(&link).await.expect(204);
    browser.sign_out().await;
    root.create("/a/secret", "x").await;
    // An announcement of the large file may have answered it before.
    assert!(!poll.reply().await.text().contains("secret"));
    for (mut wire, body) in writes {
        wire.send(body).await;
        wire.reply().await.expect(403);
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    for (mut wire, is_whole) in downloads {
        assert_eq!(wire.rest().await.len() >= LENGTH, is_whole);
    }
}

async fn a_redirects_token_is_good_for_that_request_alone(site: Site) {
    let office = Office::open(&site).await;
    let (hdfs, token) = (office.servers.webhdfs(), &office.token);
    office.root.create("/a/other", "private").await;
    let first = hdfs.put(&format!("/a/f?op=CREATE&delegation={token}"), "").await.expect(307);
    let (_, query) = first.header("location").split_once('?').unwrap();
    assert!(!query.contains(token), "{query}");
    for (method, url) in [
        ("PUT", format!("/a/g?{query}")),
        ("PUT", format!("/a/f?{query}&overwrite=true")),
        ("PUT", format!("/a/f?{}", query.replace("data=true", "data=false"))),
        ("DELETE", format!("/a/f?{}", query.replace("op=CREATE", "op=DELETE"))),
        ("GET", format!("/a/other?{}", query.replace("op=CREATE", "op=OPEN"))),
    ] {
        hdfs.request(method, &url).await.expect(401);
    }
    let signed = query.split('&').find_map(|pair| pair.strip_prefix("delegation=")).unwrap();
    office.servers.signed(&format!("Bearer {signed}")).get("/a/").await.expect(401);
    hdfs.put(&format!("/a/f?{query}"), "content").await.expect(201);

    let bearer = hdfs.signed(&format!("Bearer {token}"));
    let issued = bearer.json("/?op=GETDELEGATIONTOKEN").await["Token"]["urlString"].take();
    let open = format!("/a/f?op=OPEN&delegation={}", issued.as_str().unwrap());
    let second = hdfs.json(&format!("{open}&noredirect=true")).await["Location"].take();
    let seek = format!("/a/f?{}&offset=3", second.as_str().unwrap().split_once('?').unwrap().1);
    assert_eq!([hdfs.read(&seek).await, hdfs.read(&seek).await], ["tent"; 2]);

    office.rewrite(|text| text.replace("tokens =", "# tokens =")).await;
    office.rewrite(|text| text.replace("# tokens =", "tokens =")).await;
    bearer.on_every_replica("/a/f?op=OPEN", 200).await;
    hdfs.on_every_replica(&open, 401).await;
    hdfs.on_every_replica(&seek, 401).await;
}

async fn sessions_are_stored_hashed_and_copied(site: Site) {
    let office = Office::open(&site).await;
    let cookie = office.servers.session("writer", PASSWORD).await;
    let link = office.user("writer").link("/a", json!({})).await.site.href("");
    office.browser("reader").await.sign_out().await;
    office.servers.stop(Signal::TERM).await;

    let copy = Store::new(site.store.backend);
    let copied = cassdav(&[], &["copy", &office.servers.store.url, &copy.url]).output().await;
    assert!(copied.unwrap().status.success());
    let checked = cassdav(&[], &["fsck", "--json", "--store", &copy.url]).output().await.unwrap();
    let report: Value = serde_json::from_slice(&checked.stdout).unwrap();
    assert!(report["clean"] == true && report["sessions"] == 1, "{report}");
    let mut grep = tokio::process::Command::new("grep");
    grep.args(["-rqF", "--", cookie.split_once('.').unwrap().1, &copy.url]);
    assert_eq!(grep.status().await.unwrap().code(), Some(1));

    let arguments = ["serve", "--store", &copy.url, "--users", office.file.to_str().unwrap()];
    let server = Process::spawn(cassdav(&[], &arguments));
    let moved = Site::new(copy.clone(), vec![server.ready().await]);
    moved.with_cookie(&cookie).get(&office.servers.href("/a/")).await.expect(200);
    moved.at(&link).get("/").await.expect(200);
}

async fn a_broken_file_shows_and_can_be_checked(site: Site) {
    let office = Office::open(&site).await;
    let good = fs::read_to_string(&office.file).unwrap();
    for (text, logged, state) in [(format!("[oops\n{good}"), "line 1: ", 1), (good, "reloaded", 0)]
    {
        office.until_logged(logged, || fs::write(&office.file, text).unwrap()).await;
        let metrics = office.root.at("").get("/-/metrics").await.expect(200).text();
        assert!(metrics.contains(&format!("cassdav_users_file_broken {state}\n")), "{metrics}");
        let check = cassdav(&[], &["check-users", office.file.to_str().unwrap()]).output().await;
        let check = check.unwrap();
        assert_eq!(check.status.code(), Some(state));
        assert_eq!(String::from_utf8_lossy(&check.stderr).contains("line 1: "), state == 1);
    }
}

async fn strangers_cannot_touch_each_others_files(site: Site) {
    const TIME: &str = "<Win32LastModifiedTime xmlns='urn:schemas-microsoft-com:'>\
        Thu, 05 Mar 2026 08:00:00 GMT</Win32LastModifiedTime>";
    let office = Office::open(&site).await;
    office.rewrite(|text| text.replace("/public\" = \"read", "/public\" = \"upload")).await;
    let link = office.root.link("/a", json!({ "access": "upload" })).await.site;
    let anonymous = office.servers.at(&office.servers.href("/public"));
    for (stranger, folder, refusal) in [(&link, "/a", 403), (&anonymous, "/public", 401)] {
        stranger.create("/f", "").await;
        // Even one whom nothing tells from its maker.
        stranger.put("/f", "x").await.expect(refusal);
        stranger.lock("/f").header("User-Agent", "another").await.expect(refusal);

        let token = stranger.lock("/f").await.token();
        stranger.propfind("/f", "0").header("User-Agent", "another").await.expect(refusal);
        stranger.put("/f", "x").await.expect(refusal);
        stranger.proppatch("/f", &set(TIME)).await.expect(423);
        office.root.proppatch(&format!("{folder}/f"), &set(TIME)).await.expect(423);
        stranger.put("/f", "mine").token(&token).await.expect(204);
        stranger.proppatch("/f", &set(TIME)).token(&token).await.applied();
    }
    office.user("writer").lock("/a/own").await.token();
    office.user("colleague").proppatch("/a/own", &set(TIME)).await.expect(423);
    office.user("writer").proppatch("/a/own", &set(TIME)).await.applied();
}
