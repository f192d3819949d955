//! One request to a hook's URL, signed as Standard Webhooks prescribes.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, StatusCode, header};
use serde::Serialize;
use sha2::Sha256;
use url::Url;

use super::Guard;
use crate::{
    api::{Event, EventDocument, Hook},
    env::Millis,
    outbound,
};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_URL_BYTES: usize = 2048;
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(super) struct Receiver {
    client: Client,
    url: Url,
    key: [u8; 32],
}

#[derive(Clone)]
pub(super) struct Failure {
    /// It quotes neither the URL nor the answer, which may hold secrets.
    pub cause: String,
    /// The receiver wants no more.
    pub is_final: bool,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, is_final: false }
    }
}

#[derive(Serialize)]
struct Message<'a> {
    events: Vec<EventDocument<'a>>,
}

pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let is_usable =
        |url: &Url| matches!(url.scheme(), "http" | "https") && text.len() <= MAX_URL_BYTES;
    Url::parse(text).ok().filter(is_usable).ok_or_else(|| {
        format!(
            "a hook's url begins with https:// or http://, and has {MAX_URL_BYTES} bytes at most"
        )
    })
}

pub(crate) fn secret(hook: &Hook) -> String {
    format!("whsec_{}", STANDARD.encode(hook.key))
}

impl Receiver {
    pub fn new(hook: &Hook, guard: &Guard) -> Result<Self, Failure> {
        let url = parse_url(&hook.url)?;
        guard.judge_literal(&url)?;
        // A proxy would connect to addresses that the guard never sees.
        let client =
            outbound::client(url.scheme() == "https").no_proxy().dns_resolver(guard.clone());
        let client = client.timeout(TIMEOUT).user_agent("cassdav").build();
        Ok(Self { client: client.map_err(|error| outbound::cause(&error))?, url, key: hook.key })
    }

    pub async fn send(&self, id: &str, events: &[Event], now: Millis) -> Result<(), Failure> {
        let message = Message { events: events.iter().map(Event::document).collect() };
        let body = serde_json::to_vec(&message).map_err(|error| error.to_string())?;
        let timestamp = (now / 1000).to_string();
        let mac = Hmac::<Sha256>::new_from_slice(&self.key).expect("HMAC takes any key");
        let mac = mac.chain_update(format!("{id}.{timestamp}.")).chain_update(&body).finalize();
        let request = self
            .client
            .post(self.url.clone())
            .header(header::CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", format!("v1,{}", STANDARD.encode(mac.into_bytes())));
        let answer = request.body(body).send().await;
        let answer = answer.map_err(|error| outbound::cause(&error.without_url()))?;
        let status = answer.status();
        // So that the connection can be used again.
        _ = outbound::read_whole(answer, MAX_ANSWER_BYTES).await;
        if status.is_success() {
            return Ok(());
        }
        let note = if status.is_redirection() { ", and no redirect is followed" } else { "" };
        Err(Failure {
            cause: format!("the receiver answered {status}{note}"),
            is_final: status == StatusCode::GONE,
        })
    }
}
