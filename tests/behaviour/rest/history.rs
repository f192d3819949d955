//! Earlier versions and deleted entries.

use serde_json::json;

use super::listings::pages;
use crate::harness::{Case, Reply, Site};

pub fn cases() -> Vec<Case> {
    cases![
        an_earlier_version_is_read_and_restored,
        deleted_files_and_folders_are_restored,
        a_restore_gives_no_two_files_one_id,
        a_restore_never_replaces_a_folder,
        save_by_rename_keeps_the_history,
        placeholders_and_appends_make_no_version,
        purge_leaves_nothing_to_restore,
        an_unknown_version_is_refused,
        flags_bound_the_history,
    ]
}

/// The ids of a path's versions, newest first.
async fn versions(site: &Site, path: &str) -> Vec<String> {
    let page = site.json(&format!("{path}?versions")).await;
    let entries = page["entries"].as_array().unwrap().iter();
    entries.map(|entry| entry["version"].as_str().unwrap().to_owned()).collect()
}

/// What a file held before, newest first.
async fn earlier(site: &Site, path: &str) -> Vec<String> {
    let mut contents = Vec::new();
    for version in versions(site, path).await {
        contents.push(site.get(&format!("{path}?version={version}")).await.expect(200).text());
    }
    contents
}

async fn restore(site: &Site, path: &str, version: &str) -> Reply {
    site.request("POST", &format!("{path}?restore={version}")).await
}

async fn write_each(site: &Site, path: &str, contents: &[&'static str]) {
    for &content in contents {
        assert!(matches!(site.put(path, content).await.status, 201 | 204));
    }
}

async fn an_earlier_version_is_read_and_restored(site: Site) {
    write_each(&site, "/f", &["one", "second", "third"]).await;
    assert_eq!(earlier(&site, "/f").await, ["second", "one"]);
    let oldest = &site.json("/f?versions").await["entries"][1];
    let time = |name: &str| humantime::parse_rfc3339(oldest[name].as_str().unwrap()).unwrap();
    assert_eq!(time("expires").duration_since(time("retired")).unwrap().as_secs(), 7 * 86_400);
    let version = oldest["version"].as_str().unwrap();
    assert_eq!(site.json(&format!("/f?stat&version={version}")).await["size"], 3);
    let part = site.get(&format!("/f?version={version}")).header("Range", "bytes=1-").await;
    assert_eq!(part.expect(206).body, "ne");

    let stale = site.request("POST", &format!("/f?restore={version}")).header("If-Match", "\"x\"");
    stale.await.expect(412);
    let restored = restore(&site, "/f", version).await.expect(204);
    let reply = site.get("/f").await.expect(200);
    assert_eq!((&*reply.text(), reply.header("etag")), ("one", restored.header("etag")));
    assert_eq!(earlier(&site, "/f").await[0], "third");
}

async fn deleted_files_and_folders_are_restored(site: Site) {
    for path in ["/d/s/f", "/g", "/h", "/kept"] {
        site.create(&format!("{path}?parents"), path).await;
    }
    site.put("/kept", "replaced, not deleted").await.expect(204);
    for path in ["/h", "/d", "/g"] {
        site.delete(path).await.expect(204);
    }
    assert_eq!(pages(&site, "/?deleted&limit=2").await, [vec!["/d", "/g"], vec!["/h"]]);
    let deleted = site.json("/?deleted").await;
    let version = |index: usize| deleted["entries"][index]["version"].as_str().unwrap();
    site.get(&format!("/d?version={}", version(0))).await.expect(200);
    restore(&site, "/d", version(0)).await.expect(201);
    restore(&site, "/g", version(1)).await.expect(201);
    assert_eq!(site.read("/d/s/f").await, "/d/s/f");
    assert_eq!(site.read("/g").await, "/g");
    assert_eq!(site.names("/?deleted").await, ["h"]);
}

async fn a_restore_gives_no_two_files_one_id(site: Site) {
    let id = async |path: &str| site.json(&format!("{path}?stat")).await["id"].clone();
    write_each(&site, "/f", &["one", "two", "three"]).await;
    let (original, link) = (id("/f").await, site.link("/f", json!({})).await.site);
    let earlier = versions(&site, "/f").await;
    site.transfer("MOVE", "/f", "/g").await.expect(201);
    restore(&site, "/f", &earlier[0]).await.expect(201);
    assert!(id("/g").await == original && id("/f").await != original);
    assert_eq!(link.read("").await, "three");

    // A deleted file comes back as itself, and any of its versions brings its link back.
    site.put("/g", "four").await.expect(204);
    let link = site.link("/g", json!({})).await.site;
    site.delete("/g").await.expect(204);
    let [deleted, replaced, ..] = &versions(&site, "/g").await[..] else { panic!("too few") };
    restore(&site, "/g", replaced).await.expect(201);
    assert_eq!(link.read("").await, "three");
    site.transfer("MOVE", "/g", "/h").await.expect(201);
    restore(&site, "/g", deleted).await.expect(201);
    assert!(id("/g").await == original && id("/h").await != original);
}

async fn a_restore_never_replaces_a_folder(site: Site) {
    site.create("/name", "a file").await;
    site.delete("/name").await.expect(204);
    let file = versions(&site, "/name").await;
    site.create("/name/f?parents", "kept").await;
    restore(&site, "/name", &file[0]).await.refused(409, "");
    assert_eq!(site.read("/name/f").await, "kept");
}

async fn save_by_rename_keeps_the_history(site: Site) {
    site.create("/db", "v1").await;
    site.create("/db.tmp", "v2").await;
    site.transfer("MOVE", "/db.tmp", "/db").await.expect(204);
    site.create("/db.tmp", "v3").await;
    site.delete("/db").await.expect(204);
    site.transfer("MOVE", "/db.tmp", "/db").await.expect(201);
    assert_eq!(earlier(&site, "/db").await, ["v2", "v1"]);
    assert!(site.names("/?deleted").await.is_empty());
}

async fn placeholders_and_appends_make_no_version(site: Site) {
    write_each(&site, "/f", &["", "v1"]).await;
    site.request("POST", "/f?append").body("+").await.expect(204);
    site.put("/f", "v2").await.expect(204);
    assert_eq!(earlier(&site, "/f").await, ["v1+"]);
}

async fn purge_leaves_nothing_to_restore(site: Site) {
    for path in ["/present", "/deleted"] {
        write_each(&site, path, &["v1", "v2"]).await;
        let version = &versions(&site, path).await[0];
        if path == "/deleted" {
            site.delete(path).await.expect(204);
        }
        site.delete(&format!("{path}?purge")).await.expect(204);
        site.get(&format!("{path}?version={version}")).await.expect(404);
        restore(&site, path, version).await.expect(404);
    }
    assert!(site.names("/?deleted").await.is_empty());
    assert!(site.names("/").await.is_empty());
}

async fn an_unknown_version_is_refused(site: Site) {
    write_each(&site, "/f", &["v1", "v2"]).await;
    site.create("/other", "x").await;
    for version in ["", "nonsense", "%00", &versions(&site, "/f").await[0]] {
        site.get(&format!("/other?version={version}")).await.refused(404, "");
        restore(&site, "/other", version).await.refused(404, "");
    }
}

async fn flags_bound_the_history(site: Site) {
    for (flags, kept) in [(["--keep-versions", "2"], &["v3", "v2"][..]), (["--keep", "0s"], &[])] {
        let servers = site.private(&flags).await;
        write_each(&servers, "/f", &["v1", "v2", "v3", "v4"]).await;
        assert_eq!(earlier(&servers, "/f").await, kept);
    }
}
