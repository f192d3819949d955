//! A client of the HTTP API, for the commands that work through a running server.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use reqwest::{Client, Method, RequestBuilder, Response, header};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use url::Url;

use crate::{
    Error, ErrorKind, Path, Result,
    outbound::{self, cause},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a single pass waits for a server that has answered before.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = Duration::from_secs(3);
const MAX_DOCUMENT_BYTES: usize = 16 << 20;

pub(crate) enum Credentials {
    Password { name: String, password: String },
    Token(String),
}

/// Requests, repeated while the server is away.
pub(crate) struct Server {
    client: Client,
    /// Of a folder, with no slash at the end.
    pub url: String,
    credentials: Option<Credentials>,
    /// Whether it gives up on a server that stays away.
    once: bool,
    has_answered: AtomicBool,
    is_away: AtomicBool,
}

impl Server {
    pub fn new(url: &Url, credentials: Option<Credentials>, once: bool) -> Result<Self> {
        let client = outbound::client(url.scheme() != "http").no_proxy();
        let client = client.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build();
        let client = client.map_err(|error| Error::invalid(cause(&error)))?;
        let url = url.as_str().trim_end_matches('/').to_owned();
        let [has_answered, is_away] = <[AtomicBool; 2]>::default();
        Ok(Self { client, url, credentials, once, has_answered, is_away })
    }

    /// The folder's path on the server, which is the URL's without the base path.
    pub async fn locate(&self) -> Result<Path> {
        #[derive(Deserialize)]
        struct Located {
            path: String,
            directory: bool,
        }
        match self.document(&format!("{}/?stat", self.url)).await? {
            Located { directory: true, path } => path.parse(),
            _ => Err(not_a_folder(&self.url)),
        }
    }

    /// The URL of the root folder, given the path of the one that this was made for.
    pub fn root_url(&self, folder: &Path) -> &str {
        let base = folder.names().fold(&*self.url, |url, _| {
            url.rsplit_once('/').map_or(url, |(above, _)| above.trim_end_matches('/'))
        });
        base.strip_suffix("/-/private").unwrap_or(base)
    }

    pub async fn document<T: DeserializeOwned>(&self, url: &str) -> Result<T> {
        self.document_by(Method::GET, url).await
    }

    pub async fn document_by<T: DeserializeOwned>(&self, method: Method, url: &str) -> Result<T> {
        let body = self.with_retries(async || {
            let response = self.send(method.clone(), url).await?;
            // A file could hold anything, even what looks like an empty listing.
            if response.headers().contains_key(header::CONTENT_DISPOSITION) {
                return Err(not_a_folder(without_query(url)));
            }
            read_whole(response).await
        });
        serde_json::from_slice(&body.await?).map_err(|error| {
            Error::invalid(format!(
                "{} did not answer as cassdav does: {error}",
                without_query(url)
            ))
        })
    }

    pub async fn with_retries<T>(&self, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let (started, mut pause) = (Instant::now(), Duration::from_millis(100));
        loop {
            let error = match attempt().await {
                Err(error) if error.kind() == ErrorKind::Unavailable => error,
                outcome => {
                    self.is_away.store(false, Relaxed);
                    return outcome;
                }
            };
            if self.once && (!self.has_answered.load(Relaxed) || started.elapsed() > PATIENCE) {
                return Err(error);
            }
            if !self.is_away.swap(true, Relaxed) {
                tracing::warn!(%error, "waiting for the server");
            }
            sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
            pause = MAX_PAUSE.min(pause * 2);
        }
    }

    pub async fn send(&self, method: Method, url: &str) -> Result<Response> {
        self.dispatch(self.client.request(method, url), url).await
    }

    /// One try. `Null` if the answer has no body.
    pub async fn exchange(&self, method: Method, url: &str, body: Option<String>) -> Result<Value> {
        let request = self.client.request(method, url).body(body.unwrap_or_default());
        let answer = read_whole(self.dispatch(request, url).await?).await?;
        Ok(serde_json::from_slice(&answer).unwrap_or_default())
    }

    /// A PUT that replaces nothing.
    pub async fn create(&self, url: &str, body: String) -> Result<()> {
        let request = self.client.put(url).header(header::IF_NONE_MATCH, "*").body(body);
        self.dispatch(request, url).await.map(drop)
    }

    async fn dispatch(&self, request: RequestBuilder, url: &str) -> Result<Response> {
        let request = request.header(header::ACCEPT, "application/json");
        let request = match &self.credentials {
            Some(Credentials::Password { name, password }) => {
                request.basic_auth(name, Some(password))
            }
            Some(Credentials::Token(token)) => request.bearer_auth(token),
            None => request,
        };
        let url = without_query(url);
        let response = request.send().await.map_err(|error| {
            let kind =
                if error.is_builder() { ErrorKind::InvalidInput } else { ErrorKind::Unavailable };
            Error::new(kind, format!("{url} did not answer: {}", cause(&error)))
        })?;
        self.has_answered.store(true, Relaxed);
        let status = response.status();
        if status.is_success() && status != 206 {
            return Ok(response);
        }
        let problem: Value =
            serde_json::from_slice(&read_whole(response).await?).unwrap_or_default();
        let kind = match (status.as_u16(), problem["code"].as_str()) {
            (400, Some("not_directory")) => ErrorKind::NotDirectory,
            (404, Some("not_found")) => ErrorKind::NotFound,
            (409, Some("conflict")) => ErrorKind::Conflict,
            (500, Some("corrupt")) => ErrorKind::Corrupt,
            (410, _) => ErrorKind::CursorExpired,
            // This path is out of the caller's sight, while its credentials are good.
            (401 | 403, Some("denied")) => ErrorKind::Forbidden,
            (401 | 403 | 429, _) => ErrorKind::Denied,
            (408 | 502..=504, _) => ErrorKind::Unavailable,
            _ => ErrorKind::InvalidInput,
        };
        let detail = problem["detail"].as_str().map_or(String::new(), |text| format!(": {text}"));
        let hint =
            if status == 401 { "; set CASSDAV_CREDENTIALS or --credentials-file" } else { "" };
        Err(Error::new(kind, format!("{url} answered {status}{detail}{hint}")))
    }
}

pub(super) async fn read_whole(response: Response) -> Result<Vec<u8>> {
    outbound::read_whole(response, MAX_DOCUMENT_BYTES).await
}

fn without_query(url: &str) -> &str {
    url.split_once('?').map_or(url, |(url, _)| url)
}

pub(super) fn not_a_folder(url: &str) -> Error {
    Error::new(ErrorKind::NotDirectory, format!("{url} is a file, not a folder"))
}
