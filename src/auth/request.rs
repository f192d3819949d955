//! What a request offers to say who sent it, and why that may fail.

use std::{
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use parking_lot::Mutex;
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::{rules::Rules, secrets::TokenHash};
use crate::Error;

/// A hash of a name, a password and the network that they came from.
pub(super) type AttemptHash = [u8; 32];

/// Where a request comes from. Every request has one in its extensions.
#[derive(Clone)]
pub(crate) struct Client {
    /// That of the connection, or the one that a trusted proxy acts for.
    pub address: IpAddr,
    /// Whether the connection has TLS.
    pub secure: bool,
    pub verified_password: VerifiedPassword,
}

/// The last password on a connection, if it was right. So guesses do not slow a client that is
/// connected, and on a connection that a proxy shares, only the first guess is compared with it.
#[derive(Clone, Default)]
pub(crate) struct VerifiedPassword(pub(super) Arc<Mutex<Option<AttemptHash>>>);

impl Client {
    /// One IPv6 subscriber has a whole /64.
    pub(crate) fn network(&self) -> Ipv6Addr {
        match self.address.to_canonical() {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct AuthRequest<'a> {
    /// The value of `Authorization`.
    pub authorization: Option<&'a [u8]>,
    /// For a link's password. It counts only without `authorization`.
    pub link_session: Option<&'a str>,
    pub client: &'a Client,
    /// The value of `User-Agent`.
    pub agent: &'a [u8],
}

impl AuthRequest<'_> {
    /// The best that can be done to tell apart guests, that is callers who are no users.
    pub(super) fn guest_hash(&self) -> u64 {
        let network = XxHash3_64::oneshot(&self.client.network().octets());
        XxHash3_64::oneshot_with_seed(network, self.agent)
    }
}

/// Why a caller was not let in.
pub(crate) enum AuthError {
    /// It offered nothing that could be checked.
    Missing,
    Wrong,
    /// They were right, but have expired, or the identity provider no longer vouches for their user.
    Ended,
    /// The identity provider's token or answer is not accepted, for this reason.
    Rejected(String),
    /// It was wrong too often, or too many are waiting.
    Throttled,
    Failed(Error),
}

impl From<Error> for AuthError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) enum Credentials {
    Basic { name: String, password: String },
    Bearer(String),
}

impl Credentials {
    /// `None` for an unknown scheme, a malformed value, or the bare `Bearer` that Office sends.
    pub fn parse(header: &[u8]) -> Option<Self> {
        let (scheme, value) = str::from_utf8(header).ok()?.trim().split_once(' ')?;
        if scheme.eq_ignore_ascii_case("bearer") {
            return Some(Self::Bearer(value.trim().to_owned()));
        }
        let pair = STANDARD_PAD_INDIFFERENT.decode(value.trim()).ok()?;
        // Python's requests and npm's webdav send Latin-1 (RFC 7617, appendix B.2).
        let pair = String::from_utf8(pair)
            .unwrap_or_else(|error| error.into_bytes().into_iter().map(char::from).collect());
        let (name, password) = pair.split_once(':')?;
        // Windows may put a domain and a backslash first.
        let (name, password) = (name.rsplit('\\').next()?.to_owned(), password.to_owned());
        scheme.eq_ignore_ascii_case("basic").then_some(Self::Basic { name, password })
    }

    /// The id of the token that they are. Some clients can send one only as a password.
    pub fn token_in(&self, rules: &Rules) -> Option<Uuid> {
        let (name, token) = match self {
            Self::Basic { name, password } => (Some(&**name), password),
            Self::Bearer(token) => (None, token),
        };
        let found = rules.tokens.get(&TokenHash::of(token.as_bytes()))?;
        (name.is_none() || found.caller.user() == name).then_some(found.id)
    }

    /// Whether other rules could judge them otherwise.
    pub fn differ_between(&self, old: &Rules, new: &Rules) -> bool {
        let password_in = |rules: &Rules| match self {
            Self::Basic { name, .. } => rules.password_or_decoy(name)?.1.map(|it| it.id),
            Self::Bearer(_) => None,
        };
        self.token_in(new).is_some() || password_in(old) != password_in(new)
    }
}
