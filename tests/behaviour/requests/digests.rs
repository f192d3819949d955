//! A digest counts wherever it is sent.

use base64::{Engine, engine::general_purpose::STANDARD};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::{
    harness::{Case, Reply, Site, random_bytes},
    tus::Tus,
};

pub fn cases() -> Vec<Case> {
    cases![
        every_header_is_checked_in_every_protocol,
        a_trailer_is_checked_or_refused,
        a_part_that_its_trailer_refuses_never_becomes_a_file,
        a_resumable_upload_is_held_to_its_files_digest,
        bodies_that_are_no_content_are_checked_too,
    ]
}

fn sha256(content: &[u8]) -> String {
    format!("sha-256=:{}:", STANDARD.encode(Sha256::digest(content)))
}

fn headers(content: &[u8]) -> [(&'static str, String); 9] {
    [
        ("Content-Digest", sha256(content)),
        ("Repr-Digest", sha256(content)),
        ("Content-MD5", STANDARD.encode(Md5::digest(content))),
        ("OC-Checksum", format!("SHA1:{}", hex::encode(Sha1::digest(content)))),
        ("Upload-Checksum", format!("sha1 {}", STANDARD.encode(Sha1::digest(content)))),
        ("X-Checksum-Sha1", hex::encode(Sha1::digest(content))),
        ("X-Amz-Content-Sha256", hex::encode(Sha256::digest(content))),
        ("X-Amz-Checksum-Sha256", STANDARD.encode(Sha256::digest(content))),
        ("X-Goog-Hash", format!("crc32c=AAAAAA==,md5={}", STANDARD.encode(Md5::digest(content)))),
    ]
}

async fn every_header_is_checked_in_every_protocol(site: Site) {
    site.create("/f", "kept").await;
    let (before, hdfs, tus) = (site.snapshot().await, site.webhdfs(), Tus::of(&site));
    for (is_right, stated) in [(false, "other"), (true, "new")] {
        for (name, value) in headers(stated.as_bytes()) {
            let first =
                tus.create("/f", 3).header("Content-Type", "application/offset+octet-stream");
            for (right, wrong, request) in [
                (204, 400, site.put("/f", "new")),
                (204, 400, site.request("POST", "/f?append").body("new")),
                (204, 460, tus.patch(&tus.begin("/f", 3).await, 0, "new")),
                (201, 460, first.body("new")),
                (201, 400, hdfs.put("/f?op=CREATE&overwrite=true&data=true", "new")),
                (200, 400, hdfs.request("POST", "/f?op=APPEND&data=true").body("new")),
            ] {
                request.header(name, &value).await.expect(if is_right { right } else { wrong });
            }
            if !is_right {
                tus.create("/f", 0).header(name, &value).await.expect(460);
                assert_eq!(site.snapshot().await, before, "{name}");
            }
        }
    }
}

async fn with_trailer(
    site: &Site,
    line: &str,
    headers: &[&str],
    body: &[u8],
    trailer: &str,
) -> Reply {
    let (method, path) = line.split_once(' ').unwrap();
    let headers = [headers, &["Transfer-Encoding: chunked"]].concat();
    let mut wire = site.begin(method, path, &headers).await;
    let (size, end) = (format!("{:x}\r\n", body.len()), format!("\r\n0\r\n{trailer}\r\n\r\n"));
    wire.send([size.as_bytes(), body, end.as_bytes()].concat()).await;
    wire.reply().await
}

async fn a_trailer_is_checked_or_refused(site: Site) {
    site.create("/f", "kept").await;
    let (before, hdfs) = (site.snapshot().await, site.webhdfs());
    let create = "PUT /f?op=CREATE&overwrite=true&data=true";
    let contents = [random_bytes(1, 10), random_bytes(2, 1_500_000)];
    for (name, value) in headers(b"other") {
        let trailer = format!("{name}: {value}");
        for (port, line) in [
            (&site, "PUT /f"),
            (&site, "PUT /new/f?parents"),
            (&site, "POST /f?append"),
            (&hdfs, create),
            (&hdfs, "POST /f?op=APPEND&data=true"),
        ] {
            let content = &contents[usize::from(name == "Content-Digest")];
            with_trailer(port, line, &[], content, &trailer).await.expect(400);
        }
        let form = b"--x\r\nContent-Disposition: form-data; filename=g\r\n\r\nx\r\n--x--\r\n";
        let kind = ["Content-Type: multipart/form-data; boundary=x"];
        with_trailer(&site, "POST /?upload", &kind, form, &trailer).await.expect(400);
    }
    assert_eq!(site.snapshot().await, before);
    for content in contents {
        let trailer = format!("Content-Digest: {}", sha256(&content));
        with_trailer(&site, "PUT /f", &["Trailer: Content-Digest"], &content, &trailer)
            .await
            .expect(204);
        with_trailer(&hdfs, create, &[], &content, &trailer).await.expect(201);
        with_trailer(&site, "PUT /f", &[], &content, "Server-Timing: a").await.expect(204);
        assert!(site.read("/f").await == content);
    }
}

async fn a_part_that_its_trailer_refuses_never_becomes_a_file(site: Site) {
    let tus = Tus::of(&site);
    let headers = [
        "Tus-Resumable: 1.0.0",
        "Content-Type: application/offset+octet-stream",
        "Upload-Offset: 0",
    ];
    let trailer = format!("Upload-Checksum: sha1 {}", STANDARD.encode(Sha1::digest("other")));
    // Of the second, a stretch is committed before the trailer comes.
    for length in [3, (32 << 20) + 3] {
        let (url, content) = (tus.begin("/f", length).await, random_bytes(1, length));
        let line = format!("PATCH {url}");
        with_trailer(&site.at(""), &line, &headers, &content, &trailer).await.expect(460);
        let state = tus.request("HEAD", &url).await;
        assert!(state.status == 404 || state.header("upload-offset") == "0");
    }
    assert!(site.names("/").await.is_empty());
}

async fn a_resumable_upload_is_held_to_its_files_digest(site: Site) {
    let tus = Tus::of(&site);
    for (stated, status, names) in [("other", 460, &[][..]), ("abcdef", 204, &["f"])] {
        let sha1 = format!("SHA1 {}", hex::encode(Sha1::digest(stated)));
        for creation in [
            tus.post("/f", &[]).header("Repr-Digest", sha256(stated.as_bytes())),
            tus.post("/f", &[("checksum", &sha1)]),
            tus.post("/f", &[("md5", &hex::encode(Md5::digest(stated))), ("sha1", "unknown")]),
        ] {
            let url = creation.header("Upload-Length", 6).location().await;
            tus.patch(&url, 0, "abc").await.expect(204);
            tus.patch(&url, 3, "def").await.expect(status);
            tus.request("HEAD", &url).await.expect(if status == 460 { 404 } else { 200 });
            assert_eq!(site.names("/").await, names);
        }
    }
}

async fn bodies_that_are_no_content_are_checked_too(site: Site) {
    site.create("/f", "kept").await;
    let (before, patch) = (site.snapshot().await, r#"{"hidden": true}"#);
    let wrong = sha256(b"other");
    for request in [
        site.request("PATCH", "/f").body(patch),
        site.request("POST", "/?mkdir").body("name=d"),
        site.lock("/new"),
        site.transfer("MOVE", "/f", "/g"),
        site.request("POST", "/?upload").header("Content-Type", "multipart/form-data; boundary=x"),
    ] {
        request.header("Content-Digest", &wrong).await.refused(400, "digest");
    }
    let trailer = format!("Content-Digest: {wrong}");
    with_trailer(&site, "PATCH /f", &[], patch.as_bytes(), &trailer).await.refused(400, "digest");
    assert_eq!(site.snapshot().await, before);
    let right = sha256(patch.as_bytes());
    site.request("PATCH", "/f").body(patch).header("Content-Digest", right).await.expect(200);
}
