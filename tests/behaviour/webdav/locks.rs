//! Locks on files. On Cassandra, each request here goes to another replica than the one before.

use futures_util::future::join_all;

use super::dav::{lockinfo, set};
use crate::harness::{Case, Site, eventually};

pub fn cases() -> Vec<Case> {
    cases![
        a_lock_binds_every_write_on_every_replica,
        a_lock_survives_a_restart,
        a_lock_taken_during_an_upload_stops_it,
        one_of_many_concurrent_locks_wins,
        shared_locks_admit_each_other_and_either_token,
        locking_a_missing_name_makes_an_empty_file,
        discovery_shows_the_lock_and_its_owner_as_sent,
        timeouts_are_bounded_and_a_refresh_renews_them,
        a_lock_expires,
        a_lock_ends_with_its_file_and_is_not_copied,
        unlock_needs_the_token_of_a_lock_on_that_path,
        the_if_header_is_evaluated_for_every_write,
    ]
}

const UNKNOWN_TOKEN: &str = "urn:uuid:00000000-0000-4000-8000-000000000000";

async fn a_lock_binds_every_write_on_every_replica(site: Site) {
    let etag = site.create("/f", "mine").await;
    site.create("/other", "other").await;
    let token = site.lock("/f").await.expect(200).token();
    let patch = || {
        let request = site.request("PATCH", "/f").body(r#"{"hidden": true}"#);
        request.header("Content-Type", "application/merge-patch+json")
    };
    for _replica in &site.addresses {
        assert_eq!(site.lock("/f").await.violates(423, "D:no-conflicting-lock"), site.href("/f"));
        // An odd number of requests in all, so that each goes to the other replica next time.
        for write in [
            site.put("/f", "theirs"),
            site.request("POST", "/f?append").body("theirs"),
            patch(),
            site.proppatch("/f", &set("<T:p/>")),
            site.delete("/f"),
            site.transfer("MOVE", "/f", "/g"),
            site.transfer("MOVE", "/other", "/f"),
            site.transfer("COPY", "/other", "/f"),
        ] {
            assert_eq!(write.await.violates(423, "D:lock-token-submitted"), site.href("/f"));
        }
    }
    let read = site.get("/f").await.expect(200);
    assert_eq!((read.header("etag"), &*read.text()), (&*etag, "mine"));

    site.put("/f", "1").token(&token).await.expect(204);
    site.request("POST", "/f?append").body("2").token(&token).await.expect(204);
    assert!(patch().token(&token).await.status < 300);
    site.proppatch("/f", &set("<T:p/>")).token(&token).await.applied();
    site.put("/f", "theirs").await.expect(423);
    assert_eq!(site.read("/f").await, "12");
    site.unlock("/f", &token).await.expect(204);
    site.put("/f", "theirs").await.expect(204);
}

async fn a_lock_survives_a_restart(site: Site) {
    let mut site = site.private(&[]).await;
    site.mkcol("/d").await;
    let token = site.lock("/d/f").await.expect(201).token();
    site.restart().await;
    site.put("/d/f", "theirs").await.expect(423);
    site.delete("/d").await.expect(423);
    site.put("/d/f", "mine").token(&token).await.expect(204);
}

async fn a_lock_taken_during_an_upload_stops_it(site: Site) {
    site.create("/d/f?parents", "old").await;
    for (method, target, locked) in [
        ("PUT", "/d/f", "/d/f"),
        ("POST", "/d/f?append", "/d/f"),
        ("PUT", "/d/f", "/"),
        ("PUT", "/d/new", "/d"),
    ] {
        let mut upload = site.begin_upload(method, target, &["Content-Length: 4"]).await;
        upload.send("la").await;
        let token = site.lock(locked).await.expect(200).token();
        upload.send("te").await;
        upload.reply().await.expect(423);
        site.unlock(locked, &token).await.expect(204);
    }
    assert_eq!(site.read("/d/f").await, "old");
    assert_eq!(site.names("/d").await, ["f"]);
}

async fn one_of_many_concurrent_locks_wins(site: Site) {
    let replies = join_all((0..8).map(|_| site.lock("/f").into_future())).await;
    let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 423, 423, 423, 423, 423, 423, 423]);
}

async fn shared_locks_admit_each_other_and_either_token(site: Site) {
    let first = site.lock_shared("/f").await.expect(201).token();
    let second = site.lock_shared("/f").await.expect(200).token();
    assert_eq!(site.propfind("/f", "0").await.texts("D:shared").len(), 3, "two, and supportedlock");
    site.lock("/f").await.expect(423);
    site.put("/f", "").await.expect(423);
    for token in [&first, &second] {
        site.put("/f", "").token(token).await.expect(204);
    }
    site.unlock("/f", &first).await.expect(204);
    site.put("/f", "").await.expect(423);
    site.unlock("/f", &second).await.expect(204);
    site.lock("/f").await.expect(200);
    site.lock_shared("/f").await.expect(423);
}

/// As davfs2 opens a new file.
async fn locking_a_missing_name_makes_an_empty_file(site: Site) {
    let token = site.lock("/f").await.expect(201).token();
    let read = site.get("/f").await.expect(200);
    assert_eq!(read.body, "");
    let put = site.put("/f", "content").header("If-Match", read.header("etag")).token(&token);
    let written = put.await.expect(204);
    assert_eq!(site.property("/f", "D:getetag").await.unwrap(), written.header("etag"));

    let token = site.lock("/empty").await.expect(201).token();
    site.unlock("/empty", &token).await.expect(204);
    site.lock("/missing/f").await.expect(409);
    site.lock("/g").header("If-Match", "*").await.expect(412);
    site.lock("/empty").header("If-None-Match", "*").await.expect(412);
    assert_eq!(site.names("/").await, ["empty", "f"]);
}

async fn discovery_shows_the_lock_and_its_owner_as_sent(site: Site) {
    let owner = r#"<o:owner xmlns:o="DAV:" xml:lang="fr"><o:href>a&amp;b</o:href> é</o:owner>"#;
    let body = lockinfo("exclusive", &format!("{owner}<T:extension/>"));
    let granted = site.request("LOCK", "/a%20b").body(body).await.expect(201);
    let token = granted.token();
    for reply in [granted, site.propfind("/a%20b", "0").await, site.propfind("/", "1").await] {
        assert_eq!(reply.texts("D:locktoken"), [&*token]);
        assert_eq!(reply.texts("D:lockroot"), [site.href("/a%20b")]);
        assert_eq!(reply.texts("D:depth"), ["infinity"]);
        assert!(reply.text().contains(owner), "{}", reply.text());
    }
    let long = format!("<D:owner>{}</D:owner>", "x".repeat(2000));
    site.request("LOCK", "/g").body(lockinfo("shared", &long)).await.refused(413, "owner");
    site.get("/g").await.expect(404);
}

async fn timeouts_are_bounded_and_a_refresh_renews_them(site: Site) {
    let grants = |reply: &crate::harness::Reply, expected: u64| {
        let [timeout] = reply.texts("D:timeout").try_into().unwrap();
        let seconds: u64 = timeout.strip_prefix("Second-").unwrap().parse().unwrap();
        assert!((expected - 60..=expected).contains(&seconds), "{timeout}, not {expected}");
    };
    grants(&site.lock_shared("/f").await, 3600);
    for timeout in ["Infinite", "Infinite, Second-4100000000", "Second-86400"] {
        grants(&site.lock_shared("/f").header("Timeout", timeout).await, 3600);
    }
    let granted = site.lock("/g").header("Timeout", "Second-100").await;
    grants(&granted, 100);

    let refresh = |path| site.request("LOCK", path).header("Timeout", "Second-1800");
    let renewed = refresh("/g").token(&granted.token()).await.expect(200);
    assert_eq!(renewed.texts("D:locktoken"), [granted.token()]);
    grants(&renewed, 1800);
    grants(&site.propfind("/g", "0").await, 1800);
    refresh("/g").await.refused(400, "lockinfo");
    refresh("/f").token(&granted.token()).await.expect(412);
    for token in [UNKNOWN_TOKEN, "opaquelocktoken:other"] {
        refresh("/g").token(token).await.expect(412);
    }
}

async fn a_lock_expires(site: Site) {
    site.mkcol("/d").await;
    let token = site.lock("/d/f").header("Timeout", "Second-1").await.expect(201).token();
    eventually("the lock to end", || async {
        site.propfind("/d/f", "0").await.texts("D:activelock").is_empty().then_some(())
    })
    .await;
    site.put("/d/f", "late").token(&token).await.expect(412);
    site.request("LOCK", "/d/f").token(&token).await.expect(412);
    site.put("/d/f", "theirs").await.expect(204);
    site.delete("/d").await.expect(204);
}

async fn a_lock_ends_with_its_file_and_is_not_copied(site: Site) {
    let token = site.lock("/f").await.expect(201).token();
    site.delete("/f").token(&token).await.expect(204);
    site.create("/f", "").await;

    let token = site.lock("/f").await.expect(200).token();
    site.transfer("COPY", "/f", "/copy").await.expect(201);
    site.put("/copy", "").await.expect(204);
    site.transfer("MOVE", "/f", "/moved").token(&token).await.expect(201);
    site.transfer("MOVE", "/moved", "/f").await.expect(201);
    site.put("/f", "").await.expect(204);
}

async fn unlock_needs_the_token_of_a_lock_on_that_path(site: Site) {
    let token = site.lock("/f").await.expect(201).token();
    site.create("/g", "").await;
    for (path, token) in [("/g", &*token), ("/f", UNKNOWN_TOKEN), ("/f", "opaquelocktoken:x")] {
        site.unlock(path, token).await.violates(409, "D:lock-token-matches-request-uri");
    }
    site.put("/f", "").await.expect(423);
    site.request("UNLOCK", "/f").header("Lock-Token", &token).await.expect(204);
    site.unlock("/f", &token).await.expect(409);
}

async fn the_if_header_is_evaluated_for_every_write(site: Site) {
    let other = site.create("/other", "").await;
    let token = site.lock("/f").await.expect(201).token();
    let (here, there) = (site.href("/f"), site.href("/other"));
    for (condition, status) in [
        (format!("<{here}> (<{token}>)"), 204),
        (format!("<https://files.example:443{here}> (<{token}>)"), 204),
        (format!("(<{UNKNOWN_TOKEN}>) (<{token}> Not [\"stale\"])"), 204),
        (format!("<{there}> ([{other}]) <{here}> (Not <{token}>)"), 204),
        (format!("(<{token}> [\"stale\"])"), 412),
        (format!("<{there}> (<{token}>)"), 412),
        (format!("<{there}> ([{other}])"), 423),
        ("(Not <DAV:no-lock>)".to_owned(), 423),
    ] {
        let reply = site.put("/f", "").header("If", &condition).await;
        assert_eq!(reply.status, status, "{condition}");
    }
    site.unlock("/f", &token).await.expect(204);
    for stale in [
        site.put("/f", "stale"),
        site.delete("/f"),
        site.transfer("MOVE", "/f", "/g"),
        site.transfer("COPY", "/f", "/g"),
        site.proppatch("/f", &set("<T:p/>")),
        site.lock("/f"),
        site.request("MKCOL", "/d"),
    ] {
        stale.token(&token).await.expect(412);
    }
    assert_eq!(site.names("/").await, ["f", "other"]);
}
