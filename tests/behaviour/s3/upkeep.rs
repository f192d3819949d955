//! Objects and uploads through the sweeper, a crash, a backup and a rewind.

use bytes::Bytes;
use rustix::process::Signal;

use crate::{
    harness::{
        Case, Process, Reply, Site, Store, cassdav, eventually, moment, random_bytes, scratch,
    },
    migration::run,
    tus::Tus,
};

const PART_BYTES: usize = 5 << 20;

pub fn cases() -> Vec<Case> {
    let mut cases = cases![
        a_server_without_users_prints_keys_and_keeps_other_sites_out,
        what_is_abandoned_or_implied_goes_and_leaves_nothing,
        a_rewind_brings_back_keys_and_no_others,
    ];
    cases.extend(cases![Embedded:
        an_upload_outlives_a_crash_and_its_object_a_backup,
        a_slow_upload_outlives_its_implied_folder,
    ]);
    cases
}

/// For a site on the S3 ports.
impl Site {
    /// Gives the path of the upload, with its id.
    async fn begin_parts(&self, key: &str) -> String {
        let begun =
            self.request("POST", &format!("{key}?uploads")).header("x-amz-meta-kept", "yes");
        format!("{key}?uploadId={}", begun.await.expect(200).elements("UploadId")[0])
    }

    /// Gives its element for the list of parts.
    async fn put_part(&self, upload: &str, number: u32, body: Bytes) -> String {
        let sent = self.put(&format!("{upload}&partNumber={number}"), body).await.expect(200);
        format!(
            "<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag></Part>",
            sent.header("etag")
        )
    }

    async fn complete(&self, upload: &str, parts: &str) {
        let list = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>");
        assert_eq!(
            self.request("POST", upload).body(list).await.expect(200).elements("ETag").len(),
            1
        );
    }

    async fn keys(&self) -> Vec<String> {
        self.get("").await.expect(200).elements("Key")
    }
}

impl Reply {
    fn elements(&self, name: &str) -> Vec<String> {
        let text = self.text();
        let document = roxmltree::Document::parse(&text).unwrap();
        let found = document.descendants().filter(|node| node.tag_name().name() == name);
        found.map(|node| node.text().unwrap_or_default().to_owned()).collect()
    }
}

async fn a_server_without_users_prints_keys_and_keeps_other_sites_out(site: Site) {
    let servers = site.private(&[]).await;
    let (s3, mut pairs) = (servers.s3(), Vec::new());
    for process in &servers.processes {
        let line = process.logged("keys for S3").await;
        pairs.push(
            ["access_key_id", "secret_access_key"]
                .map(|it| line[it].as_str().unwrap().to_owned())
                .join(":"),
        );
    }
    servers.create("/f", "kept").await;
    for (pair, expected) in
        pairs.into_iter().flat_map(|it| [(format!("{it}x"), "SignatureDoesNotMatch"), (it, "kept")])
    {
        let mut curl = tokio::process::Command::new("curl");
        curl.args([
            "-s",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:any:s3",
            "-u",
            &pair,
            &s3.url("/f"),
        ]);
        let answer = String::from_utf8(curl.output().await.unwrap().stdout).unwrap();
        assert!(answer.contains(expected), "{answer}");
    }
    s3.get("/f").header("Host", "rebound.example").await.expect(403);
    let batch =
        s3.request("POST", "?delete").body("<Delete><Object><Key>f</Key></Object></Delete>");
    batch.header("Origin", "https://other.example").await.expect(403);
    assert_eq!(s3.read("/f").await, "kept");
}

async fn what_is_abandoned_or_implied_goes_and_leaves_nothing(site: Site) {
    let servers =
        site.isolated(&["--upload-expiry", "5s", "--keep", "1s", "--grace", "200ms"]).await;
    let s3 = servers.s3();
    let (abandoned, joined) =
        (s3.begin_parts("/abandoned").await, s3.begin_parts("/a/b/joined").await);
    s3.put_part(&abandoned, 1, random_bytes(1, 100_000)).await;
    s3.put_part(&joined, 2, random_bytes(2, 100_000)).await;
    s3.complete(&joined, &s3.put_part(&joined, 1, random_bytes(3, 100_000)).await).await;
    s3.put("/marked/", "").header("Content-Length", 0).await.expect(200);
    s3.put("/implied/f", "x").await.expect(200);
    servers.transfer("MOVE", "/implied", "/moved").await.expect(201);
    for key in ["/a/b/joined", "/moved/f"] {
        s3.delete(key).await.expect(204);
    }

    let is_pruned = || async { (servers.names("/").await == ["marked", "moved"]).then_some(()) };
    eventually("the implied folders to go", is_pruned).await;
    let has_expired = || async { (s3.get(&abandoned).await.status == 404).then_some(()) };
    eventually("the upload to expire", has_expired).await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    servers.leave_nothing().await;
}

async fn a_slow_upload_outlives_its_implied_folder(site: Site) {
    let servers = site.isolated(&["--keep", "0s", "--grace", "100ms"]).await;
    servers.s3().put("/a/f", "x").await.expect(200);
    let tus = Tus::of(&servers);
    let slow = tus.begin("/a/slow", 1).await;
    servers.s3().delete("/a/f").await.expect(204);
    let is_pruned = || async { servers.names("/").await.is_empty().then_some(()) };
    eventually("the implied folder to go", is_pruned).await;
    tus.patch(&slow, 0, "x").await.expect(204);
    assert_eq!(servers.read("/a/slow").await, "x");
}

async fn a_rewind_brings_back_keys_and_no_others(site: Site) {
    let s3 = site.s3();
    s3.put("/a/b/k", "old").header("x-amz-meta-kept", "yes").await.expect(200);
    let before = moment().await;
    s3.delete("/a/b/k").await.expect(204);
    s3.put("/a", "in the way").await.expect(200);
    site.rewind("/", &before).await;
    assert_eq!(s3.get("/a/b/k").await.expect(200).header("x-amz-meta-kept"), "yes");
    s3.delete("/a/b/k").await.expect(204);
    assert_eq!(s3.keys().await, [""; 0]);
}

async fn an_upload_outlives_a_crash_and_its_object_a_backup(site: Site) {
    let (mut servers, content) = (site.isolated(&[]).await, random_bytes(1, PART_BYTES + 9));
    let upload = servers.s3().begin_parts("/a/joined").await;
    let second = servers.s3().put_part(&upload, 2, content.slice(PART_BYTES..)).await;
    servers.restart().await;
    let s3 = servers.s3();
    let first = s3.put_part(&upload, 1, content.slice(..PART_BYTES)).await;
    s3.complete(&upload, &(first + &second)).await;
    s3.put("/copy", "").header("x-amz-copy-source", s3.href("/a/joined")).await.expect(200);
    s3.put("/whole", content.clone()).await.expect(200);
    s3.put("/marked/", "").header("Content-Length", 0).await.expect(200);
    s3.put("/marked/small", "small").header("x-amz-checksum-algorithm", "CRC32C").await.expect(200);
    let (folder, other) = (scratch("backups"), Store::new(site.store.backend));
    let folder = folder.to_str().unwrap();
    run(&["backup", &servers.at("").url("/"), folder]).await.expect(0, "is whole");
    let listing = s3.get("").await.expect(200).text();
    servers.stop(Signal::TERM).await;
    // Two parts and the plain upload: neither completing nor copying has stored a byte.
    assert_eq!(servers.store.fsck(&[]).await["extents"], 3);

    run(&["restore", folder, "--store", &other.url]).await.expect(0, "files: 4, ");
    let server = Process::spawn(cassdav(
        &[],
        &["serve", "--store", &other.url, "--s3-listen", "127.0.0.1:0"],
    ));
    server.ready().await;
    let restored = Site::new(other, vec![server.s3_address().await]).at(&s3.href(""));
    assert_eq!(restored.get("").await.expect(200).text(), listing);
    let joined = restored.get("/a/joined").await.expect(200);
    assert!(joined.body == content && joined.header("x-amz-meta-kept") == "yes");
}
