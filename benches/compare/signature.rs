//! Signs S3 requests by version 4, and describes their bodies as boto3 does over HTTP.

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::content::pieces;

pub const REGION: &str = "us-east-1";

#[derive(Clone, serde::Deserialize)]
pub struct Keys {
    pub access_key_id: String,
    pub secret_access_key: String,
}

/// Some of the content, with its digests, which are made before the clock starts.
pub struct Payload {
    pub offset: usize,
    pub length: usize,
    pub sha256: String,
    pub crc32: String,
}

impl Payload {
    pub fn of(offset: usize, length: usize) -> Self {
        let (mut sha256, mut crc32) = (Sha256::new(), crc32fast::Hasher::new());
        for piece in pieces(offset, length) {
            sha256.update(piece);
            crc32.update(piece);
        }
        let crc32 = STANDARD.encode(crc32.finalize().to_be_bytes());
        Self { offset, length, sha256: hex::encode(sha256.finalize()), crc32 }
    }
}

/// Good for a quarter of an hour, as all its requests bear the time at which it was made.
pub struct Signer {
    access_key_id: String,
    time: String,
    scope: String,
    key: Vec<u8>,
}

impl Signer {
    pub fn new(keys: &Keys) -> Self {
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope = format!("{}/{REGION}/s3/aws4_request", &time[..8]);
        let secret = format!("AWS4{}", keys.secret_access_key).into_bytes();
        let key = scope.split('/').fold(secret, |key, part| hmac(&key, part));
        Self { access_key_id: keys.access_key_id.clone(), time, scope, key }
    }

    /// The headers to send, with `more` among them. The target must be in its canonical form.
    pub fn headers(
        &self,
        method: &str,
        target: &str,
        body_sha256: &str,
        more: &[(&str, &str)],
    ) -> String {
        let Self { access_key_id, time, scope, key } = self;
        let mut headers = vec![("x-amz-content-sha256", body_sha256), ("x-amz-date", time)];
        headers.extend(more);
        headers.sort();
        // The client sends the host by itself.
        let (mut names, mut signed, mut sent) =
            ("host".to_owned(), "host:localhost\n".to_owned(), String::new());
        for (name, value) in headers {
            names.extend([";", name]);
            signed.extend([name, ":", value, "\n"]);
            sent.extend([name, ": ", value, "\r\n"]);
        }
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let request = sha256(&[method, path, query, &signed, &names, body_sha256].join("\n"));
        let signature =
            hex::encode(hmac(key, &["AWS4-HMAC-SHA256", time, scope, &request].join("\n")));
        format!(
            "{sent}Authorization: AWS4-HMAC-SHA256 Credential={access_key_id}/{scope}, SignedHeaders={names}, Signature={signature}\r\n"
        )
    }
}

pub fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn hmac(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}
