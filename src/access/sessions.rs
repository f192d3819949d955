//! Sessions: signed text that stands in for credentials which were checked once.
//!
//! The signature covers the stored hash of those credentials. So changing them ends the session,
//! and the store's key alone cannot make one.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::{Access, Pass, sign_in::Proof};
use crate::{FileService, Result};

pub(crate) const SESSION_SPAN: Duration = Duration::from_secs(14 * 24 * 3600);

pub(super) struct Session {
    name: String,
    /// In seconds since the Unix epoch.
    expires: u64,
    signature: Vec<u8>,
}

impl Session {
    /// `None` if it is malformed or over.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, '.');
        let name = String::from_utf8(URL_SAFE_NO_PAD.decode(parts.next()?).ok()?).ok()?;
        let expires = parts.next()?.parse().ok().filter(|&expires| expires > now())?;
        Some(Self { name, expires, signature: URL_SAFE_NO_PAD.decode(parts.next()?).ok()? })
    }

    pub fn proves(&self, key: &[u8], name: &str, stored: &[u8]) -> bool {
        mac(key, name, self.expires, stored).verify_slice(&self.signature).is_ok()
    }

    fn issue(key: &[u8], name: &str, expires: u64, stored: &[u8]) -> String {
        let signature = mac(key, name, expires, stored).finalize().into_bytes();
        format!("{}.{expires}.{}", URL_SAFE_NO_PAD.encode(name), URL_SAFE_NO_PAD.encode(signature))
    }
}

impl Access {
    /// The user whose session this is. `None` if it is nobody's, or no more.
    pub(crate) async fn resume(
        self: &Arc<Self>,
        session: &str,
        files: &dyn FileService,
    ) -> Result<Option<Pass>> {
        let rules = self.rules();
        let Some(session) = Session::parse(session) else { return Ok(None) };
        let key = files.signing_key().await?;
        let Some(user) = rules.users.get(&session.name) else { return Ok(None) };
        let tokens = rules.tokens.iter().filter(|(_, owner)| Arc::ptr_eq(owner, &user.caller));
        let mut passes = (user.password.clone().map(Proof::Password).into_iter())
            .chain(tokens.map(|(token, _)| Proof::Token(*token)))
            .map(|proof| Pass { caller: user.caller.clone(), proof, access: self.clone() });
        Ok(passes
            .find(|pass| pass.stored().is_some_and(|it| session.proves(key, &session.name, it))))
    }
}

impl Pass {
    /// A session for this caller, unless it needed no credentials.
    pub(crate) async fn session(&self, files: &dyn FileService) -> Result<Option<String>> {
        let Some((name, stored)) = self.caller.name().zip(self.stored()) else { return Ok(None) };
        let expires = now() + SESSION_SPAN.as_secs();
        Ok(Some(Session::issue(files.signing_key().await?, name, expires, stored)))
    }

    /// The hash that its credentials were checked against.
    fn stored(&self) -> Option<&[u8]> {
        match &self.proof {
            Proof::Nothing => None,
            Proof::Password(password) => Some(password.as_str().as_bytes()),
            Proof::Token(token) => Some(token.as_bytes()),
            Proof::Link(_) => Some(self.caller.link.as_ref()?.share.password.as_ref()?.as_bytes()),
        }
    }
}

fn mac(key: &[u8], name: &str, expires: u64, stored: &[u8]) -> Hmac<Sha256> {
    let mut mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    for part in [b"session", name.as_bytes(), &expires.to_le_bytes(), stored] {
        mac.update(&(part.len() as u64).to_le_bytes());
        mac.update(part);
    }
    mac
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_holds_only_as_it_was_issued_and_until_it_expires() {
        let expires = now() + 60;
        let text = Session::issue(b"key", "ada", expires, b"hash");
        let session = Session::parse(&text).unwrap();
        assert!(session.proves(b"key", "ada", b"hash"));
        assert!(!session.proves(b"other", "ada", b"hash"));
        assert!(!session.proves(b"key", "bob", b"hash"));
        assert!(!session.proves(b"key", "ada", b"other"));

        let longer = text.replace(&expires.to_string(), &(expires + 1).to_string());
        assert!(!Session::parse(&longer).unwrap().proves(b"key", "ada", b"hash"));
        assert!(Session::parse(&Session::issue(b"key", "ada", now(), b"hash")).is_none());
    }
}
