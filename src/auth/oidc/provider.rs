//! The calls to an identity provider.

use std::{sync::Arc, time::Duration};

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use parking_lot::RwLock;
use reqwest::{RequestBuilder, header};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};
use url::{Host, Url, form_urlencoded};

use crate::{Error, Result, outbound};

pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// A key that the provider has withdrawn counts for no longer, unless it cannot be asked.
const MAX_AGE: Duration = Duration::from_secs(60);
/// Between two fetches, however many tokens name unknown keys.
const MIN_PAUSE: Duration = Duration::from_secs(1);

/// What this server is to the provider.
pub(super) struct Client {
    pub issuer: String,
    pub id: String,
    pub secret: Option<String>,
    pub audience: String,
    pub scopes: Vec<String>,
    pub groups_claim: String,
    pub name_claim: String,
}

pub(super) struct Provider {
    pub client: Client,
    http: reqwest::Client,
    /// The last that was fetched, and when the last attempt ended.
    known: RwLock<Option<(Arc<Published>, Instant)>>,
    /// When the last attempt began, and why it failed.
    fetching: Mutex<Option<(Instant, Option<Error>)>>,
}

/// What the provider says of itself.
pub(super) struct Published {
    pub metadata: Metadata,
    pub keys: Vec<Jwk>,
}

#[derive(Deserialize)]
pub(super) struct Metadata {
    issuer: String,
    pub authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    pub scopes_supported: Option<Vec<String>>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Tokens {
    pub id_token: Option<String>,
    pub access_token: Option<String>,
    pub refresh_token: Option<String>,
    /// Keycloak's, in seconds. Zero for one that outlasts the session there.
    pub refresh_expires_in: Option<u32>,
}

/// An error of OAuth's.
#[derive(Deserialize)]
pub(super) struct Refusal {
    pub error: String,
    #[serde(default)]
    pub error_description: String,
}

/// Secrets and keys must not travel in the clear.
pub(super) fn secure_url(text: &str) -> Result<Url, &'static str> {
    let is_secure = |url: &Url| match (url.scheme(), url.host()) {
        ("https", _) => true,
        ("http", Some(Host::Domain(name))) => name == "localhost",
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    };
    text.parse().ok().filter(is_secure).ok_or("give an https:// URL, or an http:// one on loopback")
}

impl Provider {
    pub fn new(client: Client) -> Result<Self, String> {
        let is_local = client.issuer.starts_with("http:");
        let http = outbound::client(!is_local).timeout(TIMEOUT);
        let http = if is_local { http.no_proxy() } else { http };
        let http = http.build().map_err(|error| outbound::cause(&error))?;
        Ok(Self { client, http, known: RwLock::default(), fetching: Mutex::default() })
    }

    /// What is known goes on serving through an outage.
    pub async fn published(&self) -> Result<Arc<Published>> {
        let known = self.known.read().clone();
        match known {
            // While one request looks, the others need not wait.
            Some((it, read)) if read.elapsed() < MAX_AGE || self.fetching.try_lock().is_err() => {
                Ok(it)
            }
            Some((it, _)) => Ok(self.fetch_again().await.unwrap_or(it)),
            None => self.fetch_again().await,
        }
    }

    /// As it is now, by a fetch that all who wait for it share.
    pub async fn fetch_again(&self) -> Result<Arc<Published>> {
        let asked = Instant::now();
        let mut last = self.fetching.lock().await;
        if last.as_ref().is_none_or(|(began, _)| *began < asked) {
            sleep_until(last.as_ref().map_or(asked, |(began, _)| *began + MIN_PAUSE)).await;
            // Also if the request is dropped meanwhile.
            *last = Some((Instant::now(), Some(unanswered("the request broke off"))));
            let (began, fetched) = (Instant::now(), self.fetch().await);
            let known = &mut *self.known.write();
            let (published, failure) = match fetched {
                Ok(published) => (Some(Arc::new(published)), None),
                Err(error) => (known.take().map(|(old, _)| old), Some(error)),
            };
            *known = published.map(|it| (it, Instant::now()));
            *last = Some((if failure.is_some() { Instant::now() } else { began }, failure));
        }
        match (last.as_ref().and_then(|(_, failure)| failure.clone()), &*self.known.read()) {
            (None, Some((published, _))) => Ok(published.clone()),
            (failure, _) => Err(failure.unwrap_or_else(|| unanswered("it has told nothing"))),
        }
    }

    async fn fetch(&self) -> Result<Published> {
        let issuer = &self.client.issuer;
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let metadata: Metadata = read(self.http.get(url)).await?;
        if metadata.issuer != *issuer {
            let theirs = &metadata.issuer;
            return Err(unanswered(format!("it calls itself {theirs:?}; give --oidc-issuer that")));
        }
        for url in [&metadata.authorization_endpoint, &metadata.token_endpoint, &metadata.jwks_uri]
        {
            secure_url(url)
                .map_err(|_| unanswered(format!("it names {url:?}, which has no TLS")))?;
        }
        let set: Value = read(self.http.get(&metadata.jwks_uri)).await?;
        // A set may also hold keys for encryption, and of kinds that are not known here.
        let keys = set["keys"].as_array().into_iter().flatten().flat_map(Jwk::deserialize);
        let signs =
            |key: &Jwk| matches!(key.common.public_key_use, None | Some(PublicKeyUse::Signature));
        Ok(Published { metadata, keys: keys.filter(signs).collect() })
    }

    /// Asks for tokens, by a code or by a refresh token.
    pub async fn redeem(&self, grant: &[(&str, &str)]) -> Result<Result<Tokens, Refusal>> {
        let (published, Client { id, secret, .. }) = (self.published().await?, &self.client);
        let methods = published.metadata.token_endpoint_auth_methods_supported.as_ref();
        let takes_basic =
            methods.is_none_or(|all| all.iter().any(|it| it == "client_secret_basic"));
        let mut request = self.http.post(&published.metadata.token_endpoint);
        let mut fields = [grant, &[("client_id", id)]].concat();
        // RFC 6749 has both encoded as in a form.
        let encode =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        match secret {
            Some(secret) if takes_basic => {
                request = request.basic_auth(encode(id), Some(encode(secret)))
            }
            Some(secret) => fields.push(("client_secret", secret)),
            None => {}
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let response = send(request.body(form)).await?;
        match response.status().as_u16() {
            400 | 401 | 403 => parse(response).await.map(Err),
            _ => parse(require_success(response)?).await.map(Ok),
        }
    }
}

async fn read<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    parse(require_success(send(request).await?)?).await
}

async fn send(request: RequestBuilder) -> Result<reqwest::Response> {
    let sent = request.header(header::ACCEPT, "application/json").send().await;
    sent.map_err(|error| unanswered(outbound::cause(&error)))
}

fn require_success(response: reqwest::Response) -> Result<reqwest::Response> {
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(unanswered(format!("{} answered {status}", response.url()))),
    }
}

/// The parser's error could quote a token.
async fn parse<T: DeserializeOwned>(response: reqwest::Response) -> Result<T> {
    let url = response.url().clone();
    let body = outbound::read_whole(response, MAX_ANSWER_BYTES).await.map_err(unanswered)?;
    serde_json::from_slice(&body)
        .map_err(|_| unanswered(format!("{url} gave no answer of OpenID Connect")))
}

fn unanswered(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("the identity provider cannot be used: {cause}"))
}
