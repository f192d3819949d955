//! What a request has signed, and whether a secret key made that signature.

pub(super) mod v2;
pub(super) mod v4;

use std::time::{Duration, SystemTime};

use axum::http::StatusCode;
use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::errors::{access_denied, refusal};
use crate::http::common::Problem;

const MAX_SKEW: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Signature {
    pub access_key_id: String,
    /// As it was sent.
    stated: String,
    /// It must be of one of these. Clients spell a path in more than one way.
    texts: Vec<String>,
    /// `None` in version 2.
    scope: Option<Scope>,
}

#[derive(Clone)]
struct Scope {
    time: String,
    /// The day, the region, the service and a fixed word, with slashes between.
    text: String,
}

/// Checks a body's chunks, each of whose signatures covers the one before it.
#[derive(Clone)]
pub(crate) struct ChunkSigner {
    key: [u8; 32],
    scope: Scope,
    previous: String,
}

impl Signature {
    /// That of a browser's form, which is of its policy. `credential` is of version 4.
    pub(super) fn of_policy(
        policy: &str,
        stated: &str,
        signer: Result<(&str, &str), &str>,
    ) -> Result<Self, Problem> {
        let (access_key_id, scope) = match signer {
            Ok((credential, time)) => {
                v4::split_credential(credential, time).map(|(id, scope)| (id, Some(scope)))?
            }
            Err(access_key_id) => (access_key_id.to_owned(), None),
        };
        Ok(Self { access_key_id, stated: stated.to_owned(), texts: vec![policy.to_owned()], scope })
    }

    pub(crate) fn verify(self, secret: &str) -> Result<Option<ChunkSigner>, Problem> {
        let Some(scope) = self.scope else {
            let stated = STANDARD.decode(&self.stated).unwrap_or_default();
            let fits = |text: &String| {
                keyed::<Hmac<Sha1>>(secret.as_bytes(), text).verify_slice(&stated).is_ok()
            };
            return self.texts.iter().any(fits).then_some(None).ok_or_else(mismatch);
        };
        let first = format!("AWS4{secret}").into_bytes();
        let step =
            |key: Vec<u8>, part| keyed::<Hmac<Sha256>>(&key, part).finalize().into_bytes().to_vec();
        let key = scope.text.split('/').fold(first, step).try_into().map_err(|_| mismatch())?;
        if !self.texts.iter().any(|text| is_signed(&key, text, &self.stated)) {
            return Err(mismatch());
        }
        Ok(Some(ChunkSigner { key, scope, previous: self.stated }))
    }
}

impl ChunkSigner {
    pub(super) fn check_chunk(&mut self, data: Sha256, stated: &str) -> Result<(), Problem> {
        let hashes = [Sha256::digest([]), data.finalize()].map(hex::encode).join("\n");
        self.check("PAYLOAD", &hashes, stated)
    }

    /// `lines` each end in a line feed.
    pub(super) fn check_trailer(&mut self, lines: &str, stated: &str) -> Result<(), Problem> {
        self.check("TRAILER", &hex::encode(Sha256::digest(lines)), stated)
    }

    fn check(&mut self, kind: &str, hashes: &str, stated: &str) -> Result<(), Problem> {
        let Self { key, scope: Scope { time, text: scope }, previous } = self;
        let text = format!("{}-{kind}\n{time}\n{scope}\n{previous}\n{hashes}", v4::ALGORITHM);
        stated.clone_into(previous);
        is_signed(key, &text, stated).then_some(()).ok_or_else(mismatch)
    }
}

fn keyed<M: Mac + KeyInit>(key: &[u8], text: &str) -> M {
    M::new_from_slice(key).expect("HMAC takes a key of any length").chain_update(text)
}

fn is_signed(key: &[u8; 32], text: &str, stated: &str) -> bool {
    keyed::<Hmac<Sha256>>(key, text).verify_slice(&hex::decode(stated).unwrap_or_default()).is_ok()
}

fn mismatch() -> Problem {
    let detail = "the signature is not that of this request; check the secret key, and that no \
                  proxy changes the Host or the path";
    refusal(StatusCode::FORBIDDEN, "SignatureDoesNotMatch", detail)
}

fn require_recent(time: SystemTime) -> Result<(), Problem> {
    let skew = time.elapsed().unwrap_or_else(|ahead| ahead.duration());
    if skew > MAX_SKEW {
        let detail =
            "the request's time is more than 15 minutes from the server's; check the clock";
        return Err(refusal(StatusCode::FORBIDDEN, "RequestTimeTooSkewed", detail));
    }
    Ok(())
}

fn expired() -> Problem {
    access_denied("Request has expired")
}

fn undated() -> Problem {
    access_denied("a signed request needs a valid Date or x-amz-date header")
}
