//! Passwords and tokens, and the hashes that are stored in their place.

use std::sync::{Arc, LazyLock};

use argon2::{
    Algorithm, Argon2, Params,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::{Error, Result, api::SessionKey, memory};

const MAX_HASH_KIB: u32 = 256 * 1024;
/// A costlier hash would never find room in the default budget. It takes the rest from the margin.
const MAX_RESERVED_KIB: u32 = 208 * 1024;
const MAX_HASH_PASSES: u32 = 16;
/// Two seconds or so.
const MAX_BCRYPT_COST: u32 = 15;
const MAX_PASSWORD_BYTES: usize = 1024;

/// A hash takes a core and 19 MiB, so however many wait, half the cores are left to other requests.
static HASHING: LazyLock<Semaphore> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new((cores / 2).clamp(1, 4))
});

/// A password's hash: Argon2id, or bcrypt as `htpasswd -B` makes it.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Password(Arc<str>);

impl Password {
    pub(crate) async fn hash(plain: &str) -> Result<Self> {
        Self::hash_with(plain, |plain| Argon2::default().hash_password(plain)).await
    }

    /// The same on every replica, as the roster needs. Only for a hash that is never stored.
    pub(super) async fn hash_deterministic(plain: &str) -> Result<Self> {
        const SALT: &[u8] = b"cassdav's administrator";
        Self::hash_with(plain, |plain| Argon2::default().hash_password_with_salt(plain, SALT)).await
    }

    async fn hash_with(
        plain: &str,
        hash: fn(&[u8]) -> argon2::password_hash::Result<PasswordHash>,
    ) -> Result<Self> {
        if !(1..=MAX_PASSWORD_BYTES).contains(&plain.len()) || plain.contains(char::is_control) {
            return Err(Error::invalid(format!(
                "a password must be one line of 1 to {MAX_PASSWORD_BYTES} bytes, not empty"
            )));
        }
        let plain = plain.to_owned();
        let hash = run_hashing(Params::DEFAULT_M_COST, move || hash(plain.as_bytes())).await?;
        let hash = hash.map_err(|error| Error::unavailable(format!("cannot hash: {error}")))?;
        Ok(Self(hash.to_string().into()))
    }

    /// One that was checked before it was stored.
    pub(super) fn stored(hash: &str) -> Self {
        Self(hash.into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// The memory that checking it takes.
    fn kib(&self) -> u32 {
        let hash = PasswordHash::new(&self.0).ok();
        hash.and_then(|hash| Params::try_from(&hash).ok()).map_or(0, |params| params.m_cost())
    }

    pub(super) async fn matches(&self, plain: &str) -> Result<bool> {
        let (hash, plain) = (self.0.clone(), plain.to_owned());
        run_hashing(self.kib(), move || match hash.starts_with("$argon2") {
            true => Argon2::default().verify_password(plain.as_bytes(), &*hash).is_ok(),
            false => bcrypt::verify(plain, &hash).unwrap_or(false),
        })
        .await
    }
}

impl TryFrom<String> for Password {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if let Ok(parts) = text.parse::<bcrypt::HashParts>() {
            let is_affordable = (4..=MAX_BCRYPT_COST).contains(&parts.get_cost());
            return is_affordable.then(|| Self(text.into())).ok_or("a bcrypt cost must be 4 to 15");
        }
        let params = PasswordHash::new(&text)
            .ok()
            .filter(|hash| hash.algorithm == Algorithm::Argon2id.ident() && hash.hash.is_some())
            .and_then(|hash| Params::try_from(&hash).ok())
            .ok_or("the password is no Argon2id or bcrypt hash; use `cassdav hash-password`")?;
        if params.m_cost() > MAX_HASH_KIB || params.t_cost() > MAX_HASH_PASSES {
            return Err("the password's hash asks for more than 256 MiB or 16 passes");
        }
        Ok(Self(text.into()))
    }
}

async fn run_hashing<T: Send + 'static>(
    kib: u32,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let permit = HASHING.acquire().await;
    let permit =
        (permit, memory::reserve_urgently((kib.min(MAX_RESERVED_KIB) as usize) << 10).await?);
    // The permit goes with the work, which runs on if its client hangs up.
    let done = tokio::task::spawn_blocking(move || (work(), permit).0).await;
    done.map_err(|_| Error::unavailable("the server is stopping"))
}

/// A token's SHA-256. A token is too random to be guessed, so its hash need not be slow.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct TokenHash(pub [u8; 32]);

impl TokenHash {
    const PREFIX: &str = "sha256:";

    pub fn of(plain: &[u8]) -> Self {
        Self(Sha256::digest(plain).into())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl TryFrom<String> for TokenHash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let digest = text.strip_prefix(Self::PREFIX).and_then(|hex| hex::decode(hex).ok());
        (digest.and_then(|digest| digest.try_into().ok()).map(Self))
            .ok_or("a token is listed by its hash, the second line of `cassdav new-token`")
    }
}

/// A token, and its hash as the users file has it.
pub(crate) fn new_token() -> (String, String) {
    let token = format!("cassdav_{}", random_text());
    let hash = format!("{}{}", TokenHash::PREFIX, hex::encode(TokenHash::of(token.as_bytes()).0));
    (token, hash)
}

/// A cookie's value for the user with this key in the roster, and what the store keeps of it.
pub(super) fn new_session(user: Uuid) -> (String, SessionKey) {
    let secret = random_text();
    (format!("{}.{secret}", user.simple()), SessionKey { user, id: secret_id(&secret) })
}

pub(super) fn session_key(cookie: &str) -> Option<SessionKey> {
    let (user, secret) = cookie.split_once('.')?;
    Some(SessionKey { user: Uuid::try_parse(user).ok()?, id: secret_id(secret) })
}

/// All that is stored of a link's or a session's secret.
pub(super) fn secret_id(secret: &str) -> Uuid {
    truncate_to_id(Sha256::digest(secret).into())
}

/// 244 bits from the system's generator, as text that is safe in a URL.
pub(super) fn random_text() -> String {
    URL_SAFE_NO_PAD.encode([Uuid::new_v4().into_bytes(), Uuid::new_v4().into_bytes()].concat())
}

/// Each part counts with its length, so that no two lists give the same.
pub(super) fn mac(key: &[u8], parts: &[&[u8]]) -> Hmac<Sha256> {
    let mut mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    for part in parts {
        mac.update(&(part.len() as u64).to_le_bytes());
        mac.update(part);
    }
    mac
}

pub(super) fn sign(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    mac(key, parts).finalize().into_bytes().into()
}

/// The first half of a hash, as an id.
pub(super) fn truncate_to_id(hash: [u8; 32]) -> Uuid {
    Uuid::from_slice(&hash[..16]).expect("a UUID has 16 bytes")
}

/// A password without what an editor or `echo` puts around it. Spaces are part of it.
pub(crate) fn password_line(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n'])
}
