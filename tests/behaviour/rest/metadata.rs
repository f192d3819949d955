//! `?stat` and PATCH.

use serde_json::{Value, json};

use crate::{
    harness::{Case, Reply, Site},
    tus::Tus,
    webdav::dav::set,
};

pub fn cases() -> Vec<Case> {
    cases![
        stat_describes_a_file_and_a_folder,
        a_patch_merges,
        metadata_travels_with_a_file,
        a_bad_patch_changes_nothing,
        a_time_before_1970_is_kept_in_every_protocol,
    ]
}

async fn patch(site: &Site, path: &str, body: impl ToString) -> Reply {
    let request = site.request("PATCH", path).body(body.to_string());
    request.header("Content-Type", "application/merge-patch+json").await
}

async fn stat_describes_a_file_and_a_folder(site: Site) {
    let put = site.put("/a.txt", "abc").header("X-OC-Mtime", 1_600_000_000).await.expect(201);
    let entry = site.json("/a.txt?stat").await;
    entry["id"].as_str().unwrap().parse::<uuid::Uuid>().unwrap();
    humantime::parse_rfc3339(entry["created"].as_str().unwrap()).unwrap();
    let expected = json!({
        "id": entry["id"], "name": "a.txt", "path": site.href("/a.txt"), "directory": false,
        "size": 3, "modified": "2020-09-13T12:26:40Z", "created": entry["created"],
        "modified_by": null,
        "owner": null, "group": null, "hidden": false, "content_type": "text/plain",
        "etag": put.header("etag"), "attributes": {},
        "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    });
    assert_eq!(entry, expected);
    let folder = site.json("/?stat").await;
    assert_eq!((&folder["directory"], &folder["sha256"]), (&json!(true), &Value::Null));
    assert_eq!(site.at("").json("/?stat").await["path"], "/");
}

async fn a_patch_merges(site: Site) {
    site.create("/f.txt", "x").await;
    let mut expected = site.json("/f.txt?stat").await;
    for (change, outcome) in [
        (
            json!({ "owner": "ada", "group": "staff", "hidden": true, "content_type": "text/csv" }),
            json!({ "owner": "ada", "group": "staff", "hidden": true, "content_type": "text/csv" }),
        ),
        (
            json!({ "modified": "2026-03-05T10:00:00+02:00", "attributes": { "a": "1", "b": "2" } }),
            json!({ "modified": "2026-03-05T08:00:00Z", "attributes": { "a": "1", "b": "2" } }),
        ),
        (
            json!({ "owner": null, "content_type": null, "attributes": { "a": null, "c": "<é\n" } }),
            json!({ "owner": null, "content_type": "text/plain", "attributes": { "b": "2", "c": "<é\n" } }),
        ),
        (json!({ "attributes": null }), json!({ "attributes": {} })),
    ] {
        expected.as_object_mut().unwrap().extend(outcome.as_object().unwrap().clone());
        assert_eq!(patch(&site, "/f.txt", change).await.expect(200).json(), expected);
        assert_eq!(site.json("/f.txt?stat").await, expected);
    }
    let as_notepad_saves_it = "\u{feff}{\r\n\"hidden\": true\r\n}\r\n";
    assert_eq!(patch(&site, "/", as_notepad_saves_it).await.expect(200).json()["hidden"], true);
}

async fn metadata_travels_with_a_file(site: Site) {
    site.create("/f", "v1").await;
    let before = patch(&site, "/f", json!({ "attributes": { "a": "1" } })).await.expect(200).json();
    site.put("/f", "v2").await.expect(204);
    site.transfer("COPY", "/f", "/copied").await.expect(201);
    site.transfer("MOVE", "/f", "/moved").await.expect(201);
    let (copied, moved) = (site.json("/copied?stat").await, site.json("/moved?stat").await);
    assert_eq!(copied["attributes"], before["attributes"]);
    assert_eq!(moved["attributes"], before["attributes"]);
    assert_eq!(moved["id"], before["id"]);
    assert_ne!(copied["id"], before["id"]);
}

async fn a_time_before_1970_is_kept_in_every_protocol(site: Site) {
    const TIME: &str = "1969-12-31T23:00:00Z";
    const DATE: &str = "Wed, 31 Dec 1969 23:00:00 GMT";
    for path in ["/patch", "/dav", "/windows", "/hadoop", "/later"] {
        site.create(path, "").await;
    }
    let put = site.put("/put", "").header("X-OC-Mtime", -3600).await.expect(201);
    assert_eq!(put.header("x-oc-mtime"), "accepted");
    patch(&site, "/patch", json!({ "modified": TIME })).await.expect(200);
    site.proppatch("/dav", &set("<D:lastmodified>-3600</D:lastmodified>")).await.applied();
    let windows = format!("<W:Win32LastModifiedTime>{DATE}</W:Win32LastModifiedTime>");
    site.proppatch("/windows", &set(&windows)).await.applied();
    site.webhdfs().put("/hadoop?op=SETTIMES&modificationtime=-3600000", "").await.expect(200);
    Tus::of(&site).post("/tus", &[("modified", TIME)]).header("Upload-Length", 0).await.expect(201);

    for path in ["/put", "/patch", "/dav", "/windows", "/hadoop", "/tus"] {
        assert_eq!(site.json(&format!("{path}?stat")).await["modified"], TIME);
        assert_eq!(site.property(path, "D:getlastmodified").await.unwrap(), DATE);
        let status = site.webhdfs().json(&format!("{path}?op=GETFILESTATUS")).await;
        assert_eq!(status["FileStatus"]["modificationTime"], -3_600_000);
        let cached = site.get(path).header("If-Modified-Since", DATE).await.expect(304);
        assert_eq!(cached.header("last-modified"), DATE);
    }
    site.put("/later", "x").header("If-Unmodified-Since", DATE).await.expect(412);
    site.lock("/put").await.expect(200);
    site.put("/windows", "").header("X-OC-Mtime", -7200).await.expect(204);
    let page = site.get("/?sort=modified").header("Accept", "text/html").await.expect(200).text();
    assert!(page.find("31 Dec 1969, 22:00").unwrap() < page.find("31 Dec 1969, 23:00").unwrap());
}

async fn a_bad_patch_changes_nothing(site: Site) {
    site.create("/f", "x").await;
    let before = site.json("/f?stat").await;
    for (member, status, cause) in [
        (r#""size": 1"#, 400, "cannot be set"),
        (r#""hidden": "yes""#, 400, "true or false"),
        (r#""owner": "a\nb""#, 400, "one line"),
        (r#""modified": "1600-12-31T23:59:59Z""#, 400, "from 1601"),
        (r#""modified": "2026-03-05""#, 400, "such as"),
        (r#""content_type": "csv""#, 400, "media type"),
        (r#""attributes": {"a": 1}"#, 400, "strings"),
        (&format!(r#""attributes": {}"#, "[".repeat(100_000)), 400, "JSON"),
        (&format!(r#""attributes": {{"a": "{}"}}"#, "x".repeat(40_000)), 413, ""),
        (&" ".repeat(300_000), 413, "262144 bytes"),
    ] {
        patch(&site, "/f", format!(r#"{{"group": "g", {member}}}"#)).await.refused(status, cause);
    }
    patch(&site, "/f", "[]").await.refused(400, "JSON object");
    patch(&site, "/missing", "{}").await.expect(404);
    let hide = || site.request("PATCH", "/f").body(r#"{"hidden": true}"#);
    hide().header("If-Match", "\"stale\"").await.expect(412);
    hide().header("Content-Type", "application/json-patch+json").await.refused(415, "merge-patch");
    assert_eq!(site.json("/f?stat").await, before);
}
