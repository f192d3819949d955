//! Share links.

use futures_util::{StreamExt, stream};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::office::{Office, PASSWORD, basic};
use crate::harness::{Case, Site, cassdav, eventually};

pub fn cases() -> Vec<Case> {
    let everywhere = cases![
        a_link_hides_where_its_folder_is,
        a_link_follows_its_file_and_no_successor,
        a_link_ends_with_its_creators_rights,
        bad_requests_for_links_name_the_cause,
    ];
    let embedded =
        cases![Embedded: links_are_bounded_swept_and_stored_hashed, no_level_logs_a_secret];
    everywhere.into_iter().chain(embedded).collect()
}

async fn own_links(site: &Site) -> Vec<Value> {
    let mut links = site.at("").json("/-/shares").await["shares"].as_array().unwrap().clone();
    links.retain(|link| link["path"].as_str().unwrap().starts_with(&site.href("/")));
    links
}

async fn a_link_hides_where_its_folder_is(site: Site) {
    let office = Office::open(&site).await;
    let writer = office.user("writer");
    for path in ["/a/whereabouts/-/f%20g", "/a/whereabouts/z"] {
        writer.put(&format!("{path}?parents"), "content").await.expect(201);
    }
    let read = writer.link("/a/whereabouts", json!({})).await.site;
    let upload = writer.link("/a/whereabouts", json!({ "access": "upload" })).await.site;
    upload.put("/new/f?parents", "dropped").await.expect(201);
    assert_eq!(writer.json("/a/whereabouts/new/f?stat").await["owner"], "writer");
    writer.lock("/a").await.token();

    let reply = read.get("/-/f%20g").await.expect(200);
    assert_eq!((&*reply.text(), reply.header("referrer-policy")), ("content", "no-referrer"));
    let first = read.json("?recursive&limit=2").await;
    assert_eq!([&first["entries"][0]["path"], &first["entries"][1]["path"]], ["/-", "/-/f g"]);
    let next = format!("?recursive&after={}", first["next"].as_str().unwrap());
    assert_eq!(read.names(&next).await, ["new", "f", "z"]);
    let hrefs = ["/", "/-/", "/new/", "/z"].map(|path| read.href(path));
    assert_eq!(read.propfind("", "1").await.hrefs(), hrefs);

    for (request, status) in [
        (read.get("?stat"), 200),
        (read.get("/"), 200),
        (read.propfind("/", "infinity"), 207),
        (read.get("/none"), 404),
        (read.get("/z/below"), 404),
        (read.get("/z").header("If", "([\"x\"])"), 412),
        (upload.put("/none/f", "x"), 409),
        (upload.put("/z", "x"), 403),
        (upload.put("/locked", "x"), 423),
        (upload.request("MKCOL", "/new"), 405),
    ] {
        let text = request.await.expect(status).text();
        assert!(!text.contains("whereabouts") && !text.contains("writer"), "{text}");
    }
}

/// On servers without users, where anyone may make links.
async fn a_link_follows_its_file_and_no_successor(site: Site) {
    site.create("/report.txt", "1").await;
    site.create("/sibling", "private").await;
    let link = site.link("/report.txt", json!({})).await.site;
    assert!(link.get("").await.expect(200).header("content-type").starts_with("text/plain"));
    assert_eq!(link.propfind("/", "1").await.hrefs(), [link.href("/"), link.href("/report.txt")]);
    link.get("/sibling").await.expect(403);

    site.put("/report.txt", "2").await.expect(204);
    assert_eq!(link.read("/report.txt").await, "2");
    for (method, content) in [("MOVE", "3"), ("MOVE", "4"), ("COPY", "5")] {
        site.create("/report.tmp", content).await;
        site.transfer(method, "/report.tmp", "/report.txt").await.expect(204);
        assert_eq!(link.read("").await, content);
    }
    site.transfer("COPY", "/report.txt", "/copy").await.expect(201);
    site.delete("/report.txt").await.expect(204);
    link.get("").await.expect(404);
    site.transfer("MOVE", "/copy", "/report.txt").await.expect(201);
    link.get("").await.expect(404);
    site.delete("/report.txt").await.expect(204);
    site.create("/report.txt", "successor").await;
    link.get("").await.refused(404, "link");

    site.mkcol("/d").await;
    let folder = site.link("/d", json!({ "access": "upload" })).await.site;
    site.transfer("MOVE", "/d", "/e").await.expect(201);
    site.mkcol("/d").await;
    folder.put("/f", "x").await.expect(201);
    assert_eq!(site.read("/e/f").await, "x");
    site.delete("/e").await.expect(204);
    folder.put("/g?parents", "x").await.expect(404);
    site.mkcol("/e").await;
    folder.put("/g", "x").await.expect(404);
}

async fn a_link_ends_with_its_creators_rights(site: Site) {
    let office = Office::open(&site).await;
    let [writer, reader, keeper] = ["writer", "reader", "keeper"].map(|name| office.user(name));
    reader.ask_for_link("/a", json!({ "access": "upload" })).await.refused(403, "upload grant");
    let readers = reader.link("/a", json!({})).await;
    let read = writer.link("/a", json!({ "password": PASSWORD, "expires": "1d" })).await;
    let upload = writer.link("/a", json!({ "access": "upload" })).await;
    let listed = own_links(&writer).await;
    assert_eq!(listed.iter().map(|it| &it["id"]).collect::<Vec<_>>(), [&read.id, &upload.id]);
    assert!(listed[0]["has_password"] == true && listed[0]["expires"].is_string());
    assert!(!listed[0].to_string().contains("argon2") && listed[0]["url"].is_null());
    assert_eq!(own_links(&keeper).await.len(), 3);

    let visitor = read.site.signed(&basic("anyone", PASSWORD));
    read.site.signed(&basic("", "wrong")).get("/").await.expect(401);
    read.site.at(&format!("/-/s/{}", readers.id)).get("/").await.expect(404);
    office.rewrite(|text| text.replace("/a\" = \"write", "/a\" = \"read")).await;
    visitor.get("/").await.expect(200);
    upload.site.put("/f", "x").await.expect(404);

    readers.site.get("/").await.expect(200);
    office.rewrite(|text| text.replace("users.reader", "users.renamed")).await;
    readers.site.get("/").await.expect(404);
    writer.revoke(&read).await.expect(204);
    for _ in &site.addresses {
        visitor.get("/").await.expect(404);
    }
    writer.revoke(&read).await.expect(404);
}

async fn no_level_logs_a_secret(site: Site) {
    let servers = site.private(&["--log-level", "trace"]).await;
    let link = servers.link("/", json!({ "access": "upload" })).await.site;
    link.mkcol("/d").await;
    link.lock("/f").await.expect(201);
    link.at(&link.href("").replace("/-/s/", "//%2d/%73/")).create("/g", "x").await;
    servers.stop(Signal::TERM).await;
    let log = servers.processes[0].log();
    assert!(log.contains("/-/s/REDACTED/d") && log.contains("/%73/REDACTED/g"), "{log}");
    assert!(!log.contains(&link.href("")["/-/s/".len()..]), "{log}");
}

async fn bad_requests_for_links_name_the_cause(site: Site) {
    site.create("/f", "x").await;
    for (path, members, status, cause) in [
        ("/none", json!({}), 404, "/none"),
        ("/f/../f", json!({}), 400, "not a valid name"),
        ("/f", json!({ "access": "upload" }), 409, "not a folder"),
        ("/f", json!({ "access": "write" }), 400, "`read` or `upload`"),
        ("/f", json!({ "expiry": "1d" }), 400, "expiry"),
        ("/f", json!({ "expires": "soon" }), 400, "7d"),
        ("/f", json!({ "expires": "99999999999y" }), 400, "7d"),
        ("/f", json!({ "expires": "2020-01-01T00:00:00Z" }), 400, "has passed"),
        ("/f", json!({ "password": "" }), 400, "empty"),
        ("/f", json!({ "password": 1234 }), 400, "string"),
    ] {
        site.ask_for_link(path, members).await.refused(status, cause);
    }
    assert_eq!(own_links(&site).await.len(), 0);
}

async fn links_are_bounded_swept_and_stored_hashed(site: Site) {
    let mut servers = site.isolated(&[]).await;
    let lasting = servers.link("/", json!({ "password": PASSWORD, "expires": "1h" })).await;
    let revoked = servers.link("/", json!({ "expires": "9y" })).await;
    servers.revoke(&revoked).await.expect(204);
    let brief = servers.link("/", json!({ "expires": "1s" })).await.site;
    eventually("the link to end", || async { (brief.get("/").await.status == 404).then_some(()) })
        .await;

    servers.stop(Signal::TERM).await;
    let command = async |arguments: &[&str]| {
        let arguments = [arguments, &["--store", &servers.store.url]].concat();
        let output = cassdav(&[], &arguments).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    command(&["gc", "--grace", "0s"]).await;
    let report: Value = serde_json::from_slice(&command(&["fsck", "--json"]).await).unwrap();
    assert_eq!([&report["links"], &report["jobs"]], [1, 1], "{report}");
    let search = async |text: &str| {
        let mut grep = tokio::process::Command::new("grep");
        grep.args(["-rqF", "--", text, &servers.store.url]).status().await.unwrap().code().unwrap()
    };
    assert_eq!(search(&lasting.id).await, 0);
    assert_eq!([search(&lasting.site.href("")[5..]).await, search(PASSWORD).await], [1, 1]);

    servers.restart().await;
    servers.at(&lasting.site.href("")).signed(&basic("", PASSWORD)).get("/").await.expect(200);
    let make = async |_| drop(servers.ask_for_link("/", json!({})).await.expect(201));
    stream::iter(1..1000).for_each_concurrent(64, make).await;
    servers.ask_for_link("/", json!({})).await.refused(409, "1000 links");
}
