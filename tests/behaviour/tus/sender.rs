//! The requests of tus, one at a time.

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::Body;

use crate::harness::{Request, Site, Wire};

pub const PART: &str = "application/offset+octet-stream";

/// One caller at one endpoint. Each request goes to the next replica.
pub struct Tus {
    top: Site,
    pub endpoint: String,
    /// What paths are relative to.
    folder: String,
}

impl Tus {
    /// For files in the site's folder.
    pub fn of(site: &Site) -> Self {
        Self::below("", site)
    }

    /// `prefix` is where the site's root folder is: a base path, or a link's URL.
    pub fn below(prefix: &str, site: &Site) -> Self {
        let folder = site.href("").strip_prefix(prefix).unwrap().to_owned();
        Self { top: site.at(""), endpoint: format!("{prefix}/-/uploads"), folder }
    }

    pub fn request(&self, method: &str, url: &str) -> Request {
        self.top.request(method, url).header("Tus-Resumable", "1.0.0")
    }

    /// With no word of the length.
    pub fn post(&self, path: &str, more: &[(&str, &str)]) -> Request {
        let path = format!("{}{path}", self.folder);
        let pairs = metadata(&[&[("path", &*path)], more].concat());
        self.request("POST", &self.endpoint).header("Upload-Metadata", pairs)
    }

    pub fn create(&self, path: &str, length: usize) -> Request {
        self.post(path, &[]).header("Upload-Length", length)
    }

    /// Gives the upload's URL.
    pub async fn begin(&self, path: &str, length: usize) -> String {
        self.create(path, length).location().await
    }

    pub fn patch(&self, url: &str, offset: usize, part: impl Into<Body>) -> Request {
        let request = self.request("PATCH", url).header("Upload-Offset", offset);
        request.header("Content-Type", PART).body(part)
    }

    /// Waits until the server wants the part's `length` bytes.
    pub async fn open_part(&self, url: &str, offset: usize, length: usize, more: &[&str]) -> Wire {
        let lines = format!(
            "Tus-Resumable: 1.0.0\nContent-Type: {PART}\nUpload-Offset: {offset}\nContent-Length: {length}"
        );
        let headers: Vec<_> = lines.lines().chain(more.iter().copied()).collect();
        self.top.begin_upload("PATCH", url, &headers).await
    }

    pub async fn offset(&self, url: &str) -> usize {
        self.request("HEAD", url).await.expect(200).header("upload-offset").parse().unwrap()
    }
}

impl Request {
    pub async fn location(self) -> String {
        self.await.expect(201).header("location").to_owned()
    }
}

pub fn metadata(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().map(|(key, value)| format!("{key} {}", STANDARD.encode(value)));
    pairs.collect::<Vec<_>>().join(",")
}
