//! Quotas, on every way in.

use futures_util::{future::join_all, stream};
use reqwest::Body;
use serde_json::json;

use crate::{
    harness::{Case, Site, random_bytes},
    tus::Tus,
    webdav::{clients::run, dav::document},
};

pub fn cases() -> Vec<Case> {
    let mounts = cases![mounts_show_the_free_space].into_iter();
    let cases = cases![
        every_way_in_is_refused_and_changes_nothing,
        a_refusal_comes_before_the_body,
        every_quota_on_the_way_up_applies_and_a_full_folder_can_be_tidied,
        a_crowd_does_not_pass_a_quota,
        webdav_tells_the_room_in_the_tightest_quota,
    ];
    mounts.map(|case| Case { needs_tools: true, ..case }).chain(cases).collect()
}

fn unsized_body(length: usize) -> Body {
    Body::wrap_stream(stream::iter([Ok::<_, std::io::Error>(random_bytes(1, length))]))
}

async fn every_way_in_is_refused_and_changes_nothing(site: Site) {
    site.create("/out/d/f?parents", "123").await;
    site.create("/q/gone/f?parents", "123").await;
    site.delete("/q/gone").await.expect(204);
    let version = site.json("/q?deleted").await["entries"][0]["version"].take();
    site.set_rules("/q", json!({"quota_bytes": 10, "quota_files": 2})).await;
    let tus = Tus::of(&site);
    let begun = tus.begin("/q/late", 3).await;
    let open_ended = tus.post("/q/late", &[]).header("Upload-Defer-Length", 1).location().await;
    site.create("/q/sub/f?parents", "12345678").await;
    site.holds("/q", [1, 1, 8, 3]).await;
    let before = site.json("/q?recursive").await;

    let form =
        "--x\r\nContent-Disposition: form-data; name=file; filename=n\r\n\r\n123\r\n--x--\r\n";
    let cause = format!("{} has a quota of 10 bytes and holds 8", site.href("/q"));
    for request in [
        site.put("/q/n", "123"),
        site.put("/q/n", unsized_body(3)),
        site.put("/q/new/folders/n?parents", "123"),
        site.put("/q/sub/f", "12345678901"),
        site.request("POST", "/q/sub/f?append").body("123"),
        site.request("POST", "/q/sub/f?append").body(unsized_body(3)),
        site.request("POST", "/q?upload")
            .header("Content-Type", "multipart/form-data; boundary=x")
            .body(form),
        site.request("POST", &format!("/q/gone?restore={}", version.as_str().unwrap())),
        site.transfer("COPY", "/out/d/f", "/q/n"),
        site.transfer("COPY", "/out", "/q/n"),
        site.transfer("COPY", "/q/sub", "/q/n"),
        site.transfer("MOVE", "/out/d/f", "/q/n"),
        site.transfer("MOVE", "/out", "/q/sub/n"),
        tus.create("/q/n", 3),
        tus.patch(&open_ended, 0, "123"),
        tus.patch(&begun, 0, "123"),
    ] {
        assert_eq!(request.await.refused(507, &cause).json()["code"], "quota_exceeded");
    }
    assert_eq!(site.json("/q?recursive").await, before);
    assert_eq!(site.read("/out/d/f").await, "123");

    site.create("/q/n", "12").await;
    site.lock("/q/placeholder").await.refused(507, "quota of 2 files and holds 2");
    // The upload that was refused at its end has stayed, and ends once there is room.
    site.delete("/q/sub").await.expect(204);
    tus.patch(&begun, 3, "").await.expect(204);
    assert_eq!(site.read("/q/late").await, "123");
}

async fn a_refusal_comes_before_the_body(site: Site) {
    site.create("/q/f?parents", "1").await;
    site.set_rules("/q", json!({"quota_bytes": 100})).await;
    // Each replica then knows of the quota.
    for _ in 0..2 {
        site.json("/q/f?stat").await;
    }
    for length in [200, 1 << 30] {
        for (method, path) in [("PUT", "/q/n"), ("PUT", "/q/d/n?parents"), ("POST", "/q/f?append")]
        {
            let mut wire = site.begin(method, path, &[&format!("Content-Length: {length}")]).await;
            wire.reply().await.refused(507, &format!("no room for {length} more"));
        }
    }
    // A body of no stated length is refused while it still arrives.
    let mut wire = site.begin("PUT", "/q/n", &["Transfer-Encoding: chunked"]).await;
    wire.send(format!("100\r\n{}\r\n", "x".repeat(256))).await;
    wire.reply().await.refused(507, "quota of 100 bytes");
    assert_eq!(site.names("/q").await, ["f"]);
}

async fn every_quota_on_the_way_up_applies_and_a_full_folder_can_be_tidied(site: Site) {
    site.create("/q/in/f?parents", "123456").await;
    site.set_rules("/q", json!({"quota_bytes": 10})).await;
    site.set_rules("/q/in", json!({"quota_bytes": 8})).await;
    site.put("/q/in/g", "123").await.refused(507, "/q/in has a quota of 8 bytes");
    site.create("/q/g", "1234").await;
    site.put("/q/in/g", "1").await.refused(507, "/q has a quota of 10 bytes");

    site.set_rules("/q", json!({"quota_bytes": 1})).await;
    site.put("/q/g", "abcd").await.expect(204);
    site.put("/q/g", "ab").await.expect(204);
    site.mkcol("/q/d").await;
    site.transfer("MOVE", "/q/g", "/q/in/g").await.expect(201);
    site.transfer("MOVE", "/q/in", "/q/d/in").await.expect(201);
    site.set_rules("/q", json!({"quota_bytes": null})).await;
    site.put("/q/d/in/h", "1").await.refused(507, "/q/d/in has a quota of 8 bytes and holds 8");
    // A copy has no rules.
    site.transfer("COPY", "/q/d/in", "/copy").await.expect(201);
    site.create("/copy/h", "1").await;
}

async fn a_crowd_does_not_pass_a_quota(site: Site) {
    const FILE_BYTES: usize = 20_000;
    site.mkcol("/q").await;
    site.set_rules("/q", json!({"quota_bytes": 100 * FILE_BYTES})).await;
    let write = async |writer: u64| {
        for file in 0..=100 {
            let path = format!("/q/{}/{writer}-{file}?parents", writer % 8);
            let reply = site.put(&path, random_bytes(writer, FILE_BYTES)).await;
            if reply.status != 201 {
                return drop(reply.refused(507, "quota"));
            }
        }
    };
    join_all((0..32).map(write)).await;
    assert_eq!(site.json("/q?summary").await["files"], 100);
}

async fn webdav_tells_the_room_in_the_tightest_quota(site: Site) {
    const NAMES: [&str; 2] = ["D:quota-available-bytes", "D:quota-used-bytes"];
    site.create("/q/loose/f?parents", "123").await;
    site.create("/q/tight/f?parents", "1").await;
    site.holds("/", [2, 3, 4, 0]).await;
    site.set_rules("/q", json!({"quota_bytes": 100})).await;
    site.set_rules("/q/tight", json!({"quota_bytes": 10})).await;
    let body = document("propfind", &format!("<D:prop><{}/><{}/></D:prop>", NAMES[0], NAMES[1]));
    let listed = site.propfind("/q/", "1").body(body.clone()).await.resources();
    let figures: Vec<_> = listed.iter().map(|it| NAMES.map(|name| it.text(name))).collect();
    assert_eq!(figures, [["96", "4"], ["96", "4"], ["9", "1"]]);

    assert_eq!(site.property("/", NAMES[0]).await, None);
    assert_eq!(site.property("/", NAMES[1]).await.unwrap(), "4");
    assert!(!site.propfind("/q/", "0").await.resource().names().contains(&NAMES[0]));
    let finder = site.propfind("/q/", "0").header("User-Agent", "WebDAVFS/3.0.0").body(body);
    let finder = finder.await.resource();
    assert_eq!(NAMES.map(|name| finder.status(name)), [404, 404]);
}

async fn mounts_show_the_free_space(site: Site) {
    site.create("/f", random_bytes(1, 1 << 20)).await;
    site.set_rules("/", json!({"quota_bytes": "4MiB"})).await;
    run("free-space", &site).await;
    assert_eq!(site.names("/").await, ["f"]);
}
