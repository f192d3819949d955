//! Partial uploads, and the final one that joins them.

use bytes::Bytes;
use serde_json::json;

use super::Tus;
use crate::{
    access::Office,
    harness::{Case, Request, Site, random_bytes},
};

pub fn cases() -> Vec<Case> {
    cases![partial_uploads_join_in_the_order_given, partial_uploads_keep_to_their_makers_rights]
}

impl Tus {
    fn partial(&self, length: usize) -> Request {
        let request = self.request("POST", &self.endpoint);
        request.header("Upload-Concat", "partial").header("Upload-Length", length)
    }

    /// It is sent in two parts.
    async fn whole_partial(&self, content: Bytes) -> String {
        let (url, half) = (self.partial(content.len()).location().await, content.len() / 2);
        self.patch(&url, 0, content.slice(..half)).await.expect(204);
        self.patch(&url, half, content.slice(half..)).await.expect(204);
        url
    }

    fn join(&self, path: &str, urls: &[&str]) -> Request {
        self.post(path, &[]).header("Upload-Concat", format!("final;{}", urls.join(" ")))
    }
}

async fn partial_uploads_join_in_the_order_given(site: Site) {
    let (tus, content) = (Tus::of(&site), random_bytes(1, 300_000));
    site.create("/f", "kept").await;
    let second = tus.whole_partial(content.slice(100_000..)).await;
    let first = tus.whole_partial(content.slice(..100_000)).await;
    let (empty, unfinished) =
        (tus.whole_partial(Bytes::new()).await, tus.partial(1).location().await);
    assert_eq!(tus.request("HEAD", &first).await.expect(200).header("upload-concat"), "partial");

    tus.join("/f", &[&first, &unfinished]).await.refused(400, "not whole yet");
    tus.join("/f", &[&tus.begin("/other", 0).await]).await.refused(400, "no partial upload");
    tus.join("/f", &[]).await.refused(400, "Upload-Concat");
    let plain = tus.begin("/f", 1).await;
    tus.patch(&plain, 0, "x").header("Upload-Concat", "partial").await.refused(400, "begins");
    site.put("/f", "x").header("Upload-Concat", "partial").await.refused(400, "use tus");
    let urls = [&*first, &empty, &second];
    tus.join("/f", &urls).header("Upload-Length", 1).await.refused(400, "state none");
    tus.join("/f", &urls).header("If-None-Match", "*").await.expect(412);
    let wrong = format!("sha-256=:{}=:", "A".repeat(43));
    tus.join("/f", &urls).header("Repr-Digest", wrong).await.expect(460);
    assert_eq!(site.read("/f").await, "kept");

    let url = tus.join("/f", &urls).location().await;
    assert!(site.read("/f").await == content);
    let status = tus.request("HEAD", &url).await.expect(200);
    assert_eq!([status.header("upload-offset"), status.header("upload-length")], ["300000"; 2]);
    assert_eq!(status.header("upload-concat"), format!("final;{}", urls.join(" ")));
    tus.patch(&url, 300_000, "x").await.expect(403);
    tus.request("HEAD", &first).await.expect(404);
}

async fn partial_uploads_keep_to_their_makers_rights(site: Site) {
    let office = Office::open(&site).await;
    let [writer, colleague, reader] =
        ["writer", "colleague", "reader"].map(|it| Tus::of(&office.user(it)));
    office.root.set_rules("/a/", json!({"quota_bytes": 100})).await;
    reader.partial(1).await.expect(403);
    writer.partial(101).await.expect(507);
    let url = writer.whole_partial(random_bytes(1, 60)).await;
    colleague.join("/a/f", &[&url]).await.refused(400, "no partial upload");
    writer.join("/ab/f", &[&url]).await.expect(403);
    writer.join("/a/f", &[&url, &url]).await.expect(507);
    writer.join("/a/f", &[&url]).await.expect(201);
}
