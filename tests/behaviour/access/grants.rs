//! What grants allow beyond a plain yes or no.

use serde_json::{Value, json};

use super::office::Office;
use crate::harness::{Case, Site, random_bytes};

pub fn cases() -> Vec<Case> {
    cases![
        the_parents_of_a_grant_show_only_the_way_down,
        both_ends_of_a_transfer_count,
        an_uploader_fills_only_its_own_placeholder,
        an_upload_is_judged_again_at_its_end,
        locks_and_owners_belong_to_users,
    ]
}

async fn paths(site: &Site, url: &str) -> (Vec<String>, Value) {
    let page = site.json(url).await;
    let path = |entry: &Value| entry["path"].as_str().unwrap().replacen(&site.href(""), "", 1);
    (page["entries"].as_array().unwrap().iter().map(path).collect(), page["next"].clone())
}

async fn the_parents_of_a_grant_show_only_the_way_down(site: Site) {
    let office = Office::open(&site).await;
    let (root, deep) = (&office.root, office.user("deep"));
    for path in ["/a/f", "/a/g", "/a/x/hidden", "/a/x/y/1", "/a/x/y/2/3", "/a/x/yz/4", "/ab/5"] {
        root.put(&format!("{path}?parents"), "1234").await.expect(201);
    }
    root.request("PATCH", "/a/x").body(r#"{"attributes": {"k": "private"}}"#).await.expect(200);
    root.proppatch("/a/x", &crate::webdav::dav::set("<p xmlns='urn:x'>private</p>"))
        .await
        .applied();
    root.lock("/a/x").header("Depth", "0").await.token();

    let all =
        ["/a", "/a/f", "/a/x", "/a/x/y", "/a/x/y/1", "/a/x/y/2", "/a/x/y/2/3", "/ab", "/public"];
    assert_eq!(paths(&deep, "/?recursive").await.0, all);
    let mut after = String::new();
    for (index, path) in all.into_iter().enumerate() {
        let (page, next) = paths(&deep, &format!("/?recursive&limit=1&after={after}")).await;
        assert_eq!((page, next.is_null()), (vec![path.to_owned()], index + 1 == all.len()));
        after = next.as_str().unwrap_or_default().to_owned();
    }
    assert_eq!(deep.at("").names("/").await, [&deep.href("")[1..]]);
    assert_eq!(deep.names("/a").await, ["f", "x"]);
    assert_eq!(deep.json("/?summary").await, json!({ "files": 3, "directories": 6, "bytes": 12 }));
    let tree = deep.propfind("/", "infinity").await;
    assert!(["private", "activelock", "hidden"].iter().all(|word| !tree.text().contains(word)));
    assert_eq!(tree.hrefs().len(), all.len() + 1);
    let bare = deep.json("/a/x?stat").await;
    assert_eq!((&bare["owner"], &bare["attributes"]), (&Value::Null, &json!({})));
    assert_eq!(bare["modified"], "1970-01-01T00:00:00Z");

    // What exists and what does not are refused alike.
    for path in ["/a/g", "/a/none", "/a/x/yz/4", "/a/x?versions", "/ab/", "/ab?summary"] {
        deep.get(path).await.refused(403, "read grant");
    }
    assert_eq!(deep.propfind("/ab", "1").await.hrefs(), [deep.href("/ab/")]);
    deep.delete("/a/x").await.refused(403, "write grant");

    root.delete("/a/f").await.expect(204);
    root.delete("/a/g").await.expect(204);
    assert_eq!(deep.names("/a?deleted").await, ["f"]);

    deep.put("/new/home/f?parents", "x").await.refused(403, "/new does not exist");
    root.get("/new").await.expect(404);
    root.mkcol("/new").await;
    deep.put("/new/home/f?parents", "x").await.expect(201);
}

async fn both_ends_of_a_transfer_count(site: Site) {
    let office = Office::open(&site).await;
    let (root, writer, courier) = (&office.root, office.user("writer"), office.user("courier"));
    root.create("/a/f", "ours").await;
    let etag = root.create("/ab/f", "theirs").await;
    for method in ["COPY", "MOVE"] {
        for (from, to) in [("/a/f", "/ab/new"), ("/ab/f", "/a/new"), ("/a/f", "/public/new")] {
            writer.transfer(method, from, to).await.expect(403);
        }
        for to in ["/a/../ab/new", "/a/%2e%2e/ab/new", "/a/..%2fab%2fnew"] {
            writer.transfer(method, "/a/f", to).await.expect(400);
        }
    }
    courier.transfer("COPY", "/ab/f", "/a/f").await.refused(403, "write grant");
    courier.transfer("COPY", "/ab/f", "/a/f").header("Overwrite", "F").await.expect(412);
    courier.transfer("MOVE", "/ab/f", "/a/new").await.expect(403);
    courier.transfer("COPY", "/ab/f", "/a/new").await.expect(201);
    assert_eq!(
        paths(root, "/?recursive").await.0,
        ["/a", "/a/f", "/a/new", "/ab", "/ab/f", "/public"]
    );
    assert_eq!(root.read("/a/f").await, "ours");

    // An If list cannot test a file that its sender may not read.
    let guess = format!("<{}> ([{etag}])", root.href("/ab/f"));
    for (site, read, write) in [(root, 200, 204), (&writer, 412, 412)] {
        site.get("/a/f").header("If", &guess).await.expect(read);
        site.put("/a/f", "x").header("If", &guess).await.expect(write);
    }
}

async fn an_uploader_fills_only_its_own_placeholder(site: Site) {
    let office = Office::open(&site).await;
    let (root, writer) = (&office.root, office.user("writer"));
    let link = writer.link("/a", json!({ "access": "upload" })).await.site;
    let [uploader, rival] =
        ["uploader", "courier"].map(|name| office.user(name).at(&root.href("/a")));
    writer.create("/a/empty", "").await;

    for (site, file, own_status) in [(&uploader, "/user", 207), (&link, "/visitor", 403)] {
        site.put("/empty", "x").await.expect(403);
        site.lock("/empty").await.expect(403);
        site.propfind(file, "0").await.expect(404);
        site.create(file, "").await;
        rival.put(file, "x").await.expect(403);
        let token = site.lock(file).await.token();
        let found = site.propfind(file, "0").await.expect(207).text();
        assert!(found.contains(&token) && found.contains("lockentry"), "{found}");
        site.put(file, "content").token(&token).await.expect(204);
        site.put(file, "again").token(&token).await.expect(403);
        site.proppatch(file, &crate::webdav::dav::set("<p xmlns='urn:x'/>"))
            .token(&token)
            .await
            .applied();
        site.unlock(file, &token).await.expect(204);

        site.put(file, "").await.expect(403);
        site.lock(file).await.expect(403);
        site.get(file).await.expect(403);
        site.propfind(file, "0").await.expect(own_status);
        assert_eq!(root.read(&format!("/a{file}")).await, "content");
        // Emptied by someone else, it is no placeholder.
        writer.put(&format!("/a{file}"), "").await.expect(204);
        site.put(file, "x").await.expect(403);
    }
}

async fn an_upload_is_judged_again_at_its_end(site: Site) {
    let office = Office::open(&site).await;
    let (root, writer) = (&office.root, office.user("writer"));
    let link = root.link("/a", json!({ "access": "upload" })).await;
    let token = writer.signed(&format!("Bearer {}", office.token));
    root.create("/a/log", "old").await;
    let body = random_bytes(1, 300_000);
    let mut uploads = Vec::new();
    for (site, method, url, status) in [
        (&office.user("uploader"), "PUT", "/a/contested", 403),
        (&office.user("keeper"), "PUT", "/a/demoted", 403),
        (&office.user("keeper"), "POST", "/a/log?append", 403),
        (&token, "PUT", "/a/token", 403),
        (&link.site, "PUT", "/link", 403),
        (&writer, "PUT", "/a/unaffected", 201),
    ] {
        let mut wire = site.begin_upload(method, url, &["Content-Length: 300000"]).await;
        wire.send(&body[..1000]).await;
        uploads.push((wire, status));
    }

    root.create("/a/contested", "first").await;
    root.revoke(&link).await.expect(204);
    let demote = |text: String| text.replace("/a\" = \"admin", "/a\" = \"read");
    office.rewrite(|text| demote(text).replace("tokens", "# tokens")).await;
    for (mut wire, status) in uploads {
        wire.send(&body[1000..]).await;
        wire.reply().await.expect(status);
    }
    assert_eq!(root.names("/a").await, ["contested", "log", "unaffected"]);
    assert_eq!([root.read("/a/contested").await, root.read("/a/log").await], ["first", "old"]);
}

async fn locks_and_owners_belong_to_users(site: Site) {
    let office = Office::open(&site).await;
    let [writer, colleague, reader, keeper] =
        ["writer", "colleague", "reader", "keeper"].map(|name| office.user(name));
    writer.put("/a/d/f?parents", "x").await.expect(201);
    colleague.put("/a/d/f", "y").await.expect(204);
    colleague.transfer("COPY", "/a/d", "/a/copy").await.expect(201);
    for (path, owner) in [("/a/d", "writer"), ("/a/d/f", "writer"), ("/a/copy/f", "colleague")] {
        let entry = reader.json(&format!("{path}?stat")).await;
        assert_eq!([&entry["owner"], &entry["group"]], [owner, "staff"], "{path}");
    }
    let regroup = |site: &Site| site.request("PATCH", "/a/d/f").body(r#"{"group": "choir"}"#);
    regroup(&colleague).await.refused(403, "admin grant");
    regroup(&writer).await.expect(200);

    let token = writer.lock("/a/d/f").await.token();
    for (site, sees_token, may_lock) in [
        (&writer, true, true),
        (&keeper, true, true),
        (&colleague, false, true),
        (&reader, false, false),
    ] {
        let found = site.propfind("/a/d/f", "0").await.text();
        assert!(found.contains("activelock"));
        assert_eq!((found.contains(&token), found.contains("lockentry")), (sees_token, may_lock));
        assert_eq!(site.propfind("/a/d", "1").await.text().contains(&token), sees_token);
    }
    for site in [&colleague, &keeper] {
        site.put("/a/d/f", "z").token(&token).await.expect(423);
    }
    writer.put("/a/d/f", "z").token(&token).await.expect(204);
    keeper.unlock("/a/d/f", &token).await.expect(204);

    // A lock that was taken above an administrator's folder is not that one's to break.
    let above = office.root.lock("/").await.token();
    assert!(!keeper.propfind("/a/d", "0").await.text().contains(&above));
    keeper.unlock("/a/d", &above).await.expect(403);
    office.root.unlock("/", &above).await.expect(204);
}
