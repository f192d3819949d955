//! Requests and their replies.

use std::{
    fmt::Display,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use reqwest::{Body, Client, RequestBuilder, header::HeaderMap, redirect::Policy};
use serde_json::Value;

use super::Store;

/// A folder of a case's own. Paths are relative to it, start with `/`, and are written as in a URL.
/// Each request goes to the next replica.
#[derive(Clone)]
pub struct Site {
    pub store: Store,
    pub addresses: Vec<SocketAddr>,
    pub(super) webhdfs_addresses: Vec<SocketAddr>,
    pub(super) s3_addresses: Vec<SocketAddr>,
    folder: String,
    /// The value of `Authorization`, unless it is empty.
    pub(super) credentials: String,
    /// The same for `Cookie`.
    pub(super) cookie: String,
    turn: Arc<AtomicUsize>,
    client: Client,
}

impl Site {
    /// The top of the URL space.
    pub fn new(store: Store, addresses: Vec<SocketAddr>) -> Self {
        let client = Client::builder().no_proxy().redirect(Policy::none()).build().unwrap();
        let (webhdfs_addresses, s3_addresses, folder, credentials, cookie) = Default::default();
        Self {
            store,
            addresses,
            webhdfs_addresses,
            s3_addresses,
            folder,
            credentials,
            cookie,
            turn: Arc::default(),
            client,
        }
    }

    /// The same servers, with paths relative to `folder`; `""` is the top of the URL space.
    pub fn at(&self, folder: &str) -> Self {
        Self { folder: folder.to_owned(), turn: Arc::default(), ..self.clone() }
    }

    /// The same folder, with this value of `Authorization` in every request; `""` is none.
    pub fn signed(&self, credentials: &str) -> Self {
        Self { credentials: credentials.to_owned(), ..self.clone() }
    }

    /// The same folder and credentials, on the servers of `other`.
    pub fn moved_to(&self, other: &Self) -> Self {
        let (addresses, webhdfs_addresses) =
            (other.addresses.clone(), other.webhdfs_addresses.clone());
        Self {
            addresses,
            webhdfs_addresses,
            s3_addresses: other.s3_addresses.clone(),
            ..self.clone()
        }
    }

    /// The same folder, with this value of `Cookie` in every request.
    pub fn with_cookie(&self, cookie: &str) -> Self {
        Self { cookie: cookie.to_owned(), ..self.clone() }
    }

    /// The same folder, called from another loopback address. Bare connections do not heed it.
    pub fn called_from(&self, address: [u8; 4]) -> Self {
        let client = Client::builder().no_proxy().redirect(Policy::none());
        let client = client.local_address(Some(address.into())).build().unwrap();
        Self { client, ..self.clone() }
    }

    /// The same folder, on the servers' WebHDFS ports.
    pub fn webhdfs(&self) -> Self {
        let folder = format!("/webhdfs/v1{}", self.folder);
        Self { addresses: self.webhdfs_addresses.clone(), ..self.at(&folder) }
    }

    /// The same folder, on the servers' S3 ports. Its first name is the bucket.
    pub fn s3(&self) -> Self {
        Self { addresses: self.s3_addresses.clone(), ..self.clone() }
    }

    /// The absolute path of a URL.
    pub fn href(&self, path: &str) -> String {
        format!("{}{path}", self.folder)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{}", self.next_address(), self.href(path))
    }

    pub(super) fn next_address(&self) -> SocketAddr {
        self.addresses[self.turn.fetch_add(1, Ordering::Relaxed) % self.addresses.len()]
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let mut builder = self.client.request(method.parse().unwrap(), self.url(path));
        if !self.credentials.is_empty() {
            builder = builder.header("Authorization", &self.credentials);
        }
        if !self.cookie.is_empty() {
            builder = builder.header("Cookie", self.cookie.as_bytes());
        }
        Request { builder, line: format!("{method} {path}") }
    }

    pub fn get(&self, path: &str) -> Request {
        self.request("GET", path)
    }

    pub fn put(&self, path: &str, body: impl Into<Body>) -> Request {
        self.request("PUT", path).body(body)
    }

    pub fn delete(&self, path: &str) -> Request {
        self.request("DELETE", path)
    }

    /// A MOVE or a COPY.
    pub fn transfer(&self, method: &str, from: &str, to: &str) -> Request {
        self.request(method, from).header("Destination", self.href(to))
    }

    /// Makes a folder.
    pub async fn mkcol(&self, path: &str) {
        self.request("MKCOL", path).await.expect(201);
    }

    /// Makes a file, and gives its ETag.
    pub async fn create(&self, path: &str, body: impl Into<Body>) -> String {
        self.put(path, body).await.expect(201).header("etag").to_owned()
    }

    /// A file's content.
    pub async fn read(&self, path: &str) -> Bytes {
        self.get(path).await.expect(200).body
    }

    pub async fn json(&self, path: &str) -> Value {
        self.get(path).await.expect(200).json()
    }

    /// The names on one page of a listing.
    pub async fn names(&self, path: &str) -> Vec<String> {
        let page = self.json(path).await;
        let name = |entry: &Value| entry["name"].as_str().unwrap().to_owned();
        page["entries"].as_array().unwrap().iter().map(name).collect()
    }
}

/// Sent when awaited.
#[must_use]
pub struct Request {
    builder: RequestBuilder,
    line: String,
}

impl Request {
    pub fn header(self, name: &str, value: impl Display) -> Self {
        Self { builder: self.builder.header(name, value.to_string()), ..self }
    }

    pub fn body(self, body: impl Into<Body>) -> Self {
        Self { builder: self.builder.body(body), ..self }
    }

    /// For a request whose connection may break.
    pub async fn try_send(self) -> reqwest::Result<Reply> {
        let response = self.builder.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Reply { request: self.line, status, headers, body: response.bytes().await? })
    }
}

impl IntoFuture for Request {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.try_send().await.unwrap() })
    }
}

pub struct Reply {
    pub(super) request: String,
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{:.200}: {:.600}", self.request, self.text());
        self
    }

    /// Checks for a problem document with this status, whose detail holds `cause`.
    #[track_caller]
    pub fn refused(self, status: u16, cause: &str) -> Self {
        let reply = self.expect(status);
        assert_eq!(reply.header("content-type"), "application/problem+json");
        let problem = reply.json();
        assert_eq!(problem["status"], status);
        let detail = problem["detail"].as_str().unwrap();
        assert!(detail.contains(cause), "{:.200}: {detail:?} lacks {cause:?}", reply.request);
        reply
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let Some(value) = self.headers.get(name) else {
            panic!("{}: no {name} in {:?}", self.request, self.headers)
        };
        value.to_str().unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}
