//! The core protocol and each extension.

use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::stream;
use reqwest::Body;
use sha2::{Digest, Sha256, Sha512};

use super::{Tus, metadata, sender::PART};
use crate::harness::{Case, Site, random_bytes};

pub fn cases() -> Vec<Case> {
    cases![
        parts_make_a_file_that_appears_only_when_whole,
        the_version_and_the_extensions_are_announced,
        creation_can_bring_the_first_part_or_the_whole_file,
        a_length_can_come_late_and_only_once,
        a_part_that_fails_its_checksum_is_dropped,
        termination_drops_the_upload_and_not_its_file,
        metadata_places_and_describes_the_file,
        bad_creations_are_refused,
        bad_parts_change_nothing,
        the_base_path_and_the_size_limit_apply,
    ]
}

fn in_chunks(parts: &'static [&'static str]) -> Body {
    Body::wrap_stream(stream::iter(parts.iter().copied().map(Ok::<_, std::io::Error>)))
}

async fn parts_make_a_file_that_appears_only_when_whole(site: Site) {
    let (tus, content) = (Tus::of(&site), random_bytes(1, 2_000_000));
    let url = tus.begin("/f", content.len()).await;
    let head = tus.request("HEAD", &url).await.expect(200);
    assert_eq!(head.header("upload-length"), "2000000");
    assert_eq!(head.header("upload-metadata"), metadata(&[("path", &site.href("/f"))]));
    assert_eq!(head.header("cache-control"), "no-store");

    for bounds in [0, 1, 700_001, 700_001, 1_999_999, 2_000_000].windows(2) {
        assert!(site.names("/").await.is_empty());
        assert_eq!(tus.offset(&url).await, bounds[0]);
        let sent =
            tus.patch(&url, bounds[0], content.slice(bounds[0]..bounds[1])).await.expect(204);
        assert_eq!(sent.header("upload-offset"), bounds[1].to_string());
        let expires = httpdate::parse_http_date(sent.header("upload-expires")).unwrap();
        assert!(expires > SystemTime::now() + Duration::from_secs(23 * 3600));
    }
    assert_eq!(tus.offset(&url).await, content.len());
    assert!(site.read("/f").await == content);
    assert_eq!(site.json("/f?stat").await["sha256"], hex::encode(Sha256::digest(&content)));
    let range = site.get("/f").header("Range", "bytes=699990-700010").await.expect(206);
    assert!(range.body == content[699_990..=700_010]);
    site.request("POST", "/f?append").body("more").await.expect(204);
    assert!(site.read("/f").await == [&content[..], b"more"].concat());
}

async fn the_version_and_the_extensions_are_announced(site: Site) {
    let (top, tus) = (site.at(""), Tus::of(&site));
    let options = top.request("OPTIONS", "/-/uploads").await.expect(204);
    assert_eq!(options.header("tus-version"), "1.0.0");
    assert_eq!(options.header("tus-extension").split(',').count(), 7);
    assert!(options.header("tus-checksum-algorithm").contains("sha1"));

    let url = tus.begin("/f", 1).await;
    for request in
        [top.delete(&url), top.request("POST", "/-/uploads").header("Tus-Resumable", "0.2.2")]
    {
        assert_eq!(request.await.refused(412, "1.0.0").header("tus-version"), "1.0.0");
    }
    for (url, status) in [(&*url, 200), ("/-/uploads/unknown", 404)] {
        let reply = tus.request("HEAD", url).await.expect(status);
        assert_eq!(reply.header("tus-resumable"), "1.0.0");
        assert_eq!(reply.headers.contains_key("upload-offset"), status == 200);
    }
}

async fn creation_can_bring_the_first_part_or_the_whole_file(site: Site) {
    let tus = Tus::of(&site);
    tus.begin("/empty", 0).await;
    assert_eq!(site.read("/empty").await, "");
    tus.create("/whole", 3).header("Content-Type", PART).body("abc").await.expect(201);
    assert_eq!(site.read("/whole").await, "abc");

    let first = tus.create("/f", 3).header("Content-Type", PART).body(in_chunks(&["a", "b"]));
    let first = first.await.expect(201);
    assert_eq!(first.header("upload-offset"), "2");
    let last = tus.request("POST", first.header("location")).header("Upload-Offset", 2);
    let last = last.header("X-HTTP-Method-Override", "PATCH").header("Content-Type", PART);
    last.body("c").await.expect(204);
    assert_eq!(site.read("/f").await, "abc");
}

async fn a_length_can_come_late_and_only_once(site: Site) {
    let tus = Tus::of(&site);
    let begin = |path| tus.post(path, &[]).header("Upload-Defer-Length", 1).location();
    let url = begin("/f").await;
    tus.patch(&url, 0, "abc").await.expect(204);
    assert_eq!(tus.request("HEAD", &url).await.header("upload-defer-length"), "1");
    tus.patch(&url, 3, "").header("Upload-Length", 2).await.refused(413, "length of 2");
    tus.patch(&url, 3, "d").header("Upload-Length", 5).await.expect(204);
    tus.patch(&url, 4, "").header("Upload-Length", 4).await.refused(400, "cannot change");
    site.get("/f").await.expect(404);
    tus.patch(&url, 4, "e").await.expect(204);
    assert_eq!(site.read("/f").await, "abcde");

    let url = begin("/g").await;
    tus.patch(&url, 0, "abc").await.expect(204);
    tus.patch(&url, 3, "").header("Upload-Length", 3).await.expect(204);
    assert_eq!(site.read("/g").await, "abc");
}

async fn a_part_that_fails_its_checksum_is_dropped(site: Site) {
    let tus = Tus::of(&site);
    let url = tus.begin("/f", 12).await;
    let digests = [
        ("sha1", sha1::Sha1::digest("abc").to_vec()),
        ("sha256", Sha256::digest("abc").to_vec()),
        ("sha512", Sha512::digest("abc").to_vec()),
        ("md5", md5::Md5::digest("abc").to_vec()),
    ];
    for (offset, (algorithm, digest)) in (0..).step_by(3).zip(digests) {
        let checksum = format!("{algorithm} {}", STANDARD.encode(digest));
        let send = |part| tus.patch(&url, offset, part).header("Upload-Checksum", &checksum);
        send("abd").await.refused(460, "as stated");
        send("").await.refused(460, "as stated");
        assert_eq!(tus.offset(&url).await, offset);
        send("abc").await.expect(204);
    }
    let content = "abc".repeat(4);
    assert_eq!(site.read("/f").await, content);
    assert_eq!(site.json("/f?stat").await["sha256"], hex::encode(Sha256::digest(content)));
}

async fn termination_drops_the_upload_and_not_its_file(site: Site) {
    let tus = Tus::of(&site);
    for (path, part) in [("/half", "a"), ("/whole", "ab")] {
        let url = tus.begin(path, 2).await;
        tus.patch(&url, 0, part).await.expect(204);
        tus.request("DELETE", &url).await.expect(204);
        tus.patch(&url, 1, "b").await.refused(404, "start it anew");
        tus.request("DELETE", &url).await.expect(404);
    }
    assert_eq!(site.names("/").await, ["whole"]);
    assert_eq!(site.read("/whole").await, "ab");
}

async fn metadata_places_and_describes_the_file(site: Site) {
    let tus = Tus::of(&site);
    let name = "<é> 100% \"a,b\"?#";
    let more = [
        ("filename", name),
        ("parents", ""),
        ("filetype", "text/csv"),
        ("modified", "2020-09-13T12:26:40Z"),
        ("unknown", "anything"),
    ];
    let url = tus.post("/a/b/", &more).header("Upload-Length", 1).location().await;
    tus.patch(&url, 0, "x").await.expect(204);
    let entry = &site.json("/a/b/").await["entries"][0];
    assert_eq!(entry["name"], name);
    assert_eq!(entry["content_type"], "text/csv");
    assert_eq!(entry["modified"], "2020-09-13T12:26:40Z");
}

async fn bad_creations_are_refused(site: Site) {
    let tus = Tus::of(&site);
    site.mkcol("/folder").await;
    let with = |text: &str| {
        let request = tus.request("POST", &tus.endpoint).header("Upload-Length", 0);
        request.header("Upload-Metadata", text)
    };
    let empty = |more| tus.post("/f", more).header("Upload-Length", 0);
    for (request, status, cause) in [
        (tus.post("/f", &[]), 400, "Upload-Length"),
        (tus.create("/f", 0).header("Upload-Defer-Length", 1), 400, "either"),
        (tus.post("/f", &[]).header("Upload-Defer-Length", 2), 400, "either"),
        (tus.post("/f", &[]).header("Upload-Length", -1), 400, "not a number"),
        (tus.create("/f", usize::MAX), 413, "at most"),
        (tus.create("/f", 1).body("x"), 415, PART),
        (with(""), 400, "\"path\" is missing"),
        (with("path !"), 400, "not base64"),
        (with("path /w=="), 400, "not UTF-8"),
        (with("path L2E=,path L2I="), 400, "more than once"),
        (with(&metadata(&[("path", "/-/f")])), 400, "reserved"),
        (tus.create("/../f", 0), 400, ".."),
        (tus.create("/folder/", 0), 400, "names a folder"),
        (tus.create("/folder", 0), 409, "folder"),
        (tus.create("/missing/f", 0), 409, "parents"),
        (empty(&[("parents", "maybe")]), 400, "true, false"),
        (empty(&[("modified", "today")]), 400, "no time"),
        (
            tus.post("/f", &[("note", &"x".repeat(40_000))]).header("Upload-Length", 0),
            413,
            "metadata",
        ),
    ] {
        assert!(!request.await.refused(status, cause).headers.contains_key("location"));
    }
    assert_eq!(site.names("/?recursive").await, ["folder"]);
}

async fn bad_parts_change_nothing(site: Site) {
    let tus = Tus::of(&site);
    let url = tus.begin("/f", 3).await;
    tus.patch(&url, 0, "a").await.expect(204);
    for (request, status, cause) in [
        (tus.patch(&url, 0, "x"), 409, "has 1 bytes"),
        (tus.patch(&url, usize::MAX, "x"), 409, "has 1 bytes"),
        (tus.patch(&url, 1, "xyz"), 413, "length of 3"),
        (tus.patch(&url, 1, in_chunks(&["xyz"])), 413, "length of 3"),
        (tus.patch(&url, 1, "x").header("Content-Encoding", "gzip"), 415, "gzip"),
        (tus.patch(&url, 1, "x").header("Upload-Checksum", "crc32 AAAAAA=="), 400, "sha1"),
        (tus.patch(&url, 1, "x").header("Upload-Checksum", "sha1 AAAA"), 400, "sha1"),
        (tus.request("PATCH", &url).header("Upload-Offset", 1).body("x"), 415, PART),
        (tus.request("PATCH", &url).header("Content-Type", PART).body("x"), 400, "Upload-Offset"),
        (tus.request("POST", &url), 400, "X-HTTP-Method-Override"),
        (tus.request("GET", &url), 405, "Allow"),
    ] {
        request.await.refused(status, cause);
    }
    tus.patch(&url, 1, "bc").await.expect(204);
    tus.patch(&url, 3, "d").await.refused(413, "length of 3");
    assert_eq!(site.read("/f").await, "abc");
}

async fn the_base_path_and_the_size_limit_apply(site: Site) {
    let servers = site.private(&["--base-path", "/dav", "--max-file-size", "4"]).await;
    let tus = Tus::below("/dav", &servers);
    tus.create("/f", 5).await.refused(413, "4 bytes at most");
    let url = tus.post("/f", &[]).header("Upload-Defer-Length", 1).location().await;
    assert!(url.starts_with("/dav/-/uploads/"), "{url}");
    tus.patch(&url, 0, "abc").await.expect(204);
    tus.patch(&url, 3, "de").await.refused(413, "4 bytes at most");
    tus.patch(&url, 3, in_chunks(&["d", "e"])).await.refused(413, "4 bytes at most");
    tus.patch(&url, 3, "d").header("Upload-Length", 4).await.expect(204);
    assert_eq!(servers.read("/f").await, "abcd");
}
