//! Checking a token that the provider has signed.

use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, errors::ErrorKind, jwk::Jwk};
use serde_json::Value;

use super::provider::{Provider, Published};
use crate::{
    auth::{AuthError, users::check_name},
    env::Millis,
};

/// For clocks that differ.
const LEEWAY_SECONDS: u64 = 5;
const MAX_SUBJECT_BYTES: usize = 255;

#[derive(Clone, Copy)]
pub(super) enum Kind<'a> {
    /// One that comes with a refresh has no nonce.
    Id {
        nonce: Option<&'a str>,
    },
    Access,
}

/// What a token says of a person.
pub(super) struct Claims {
    pub subject: String,
    pub name: Option<String>,
    pub groups: Vec<String>,
    pub issued: Option<Millis>,
    pub expires: Millis,
}

pub(super) async fn verify(
    provider: &Provider,
    token: &str,
    kind: Kind<'_>,
) -> Result<Claims, AuthError> {
    let header = jsonwebtoken::decode_header(token).map_err(rejection)?;
    // A public key must not pass for a shared secret.
    if header.alg.family() == AlgorithmFamily::Hmac || header.crit.is_some() {
        return Err(rejected("it is signed in a way that is not supported"));
    }
    let audience =
        if let Kind::Access = kind { &provider.client.audience } else { &provider.client.id };
    let mut validation = Validation::new(header.alg);
    validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
    validation.set_issuer(&[&provider.client.issuer]);
    validation.set_audience(&[audience]);
    (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
    // `None` if no key that is known has signed it.
    let decode = |published: &Published| {
        let fits = |key: &&Jwk| header.kid.is_none() || key.common.key_id == header.kid;
        let keys = published.keys.iter().filter(fits).flat_map(DecodingKey::from_jwk);
        let keys = keys.filter(|key| key.family() == header.alg.family());
        let mut outcomes = keys.map(|key| jsonwebtoken::decode::<Value>(token, &key, &validation));
        outcomes.find(|it| !it.as_ref().is_err_and(|it| *it.kind() == ErrorKind::InvalidSignature))
    };
    let known = provider.published().await?;
    let mut decoded = decode(&known);
    let names_known_key =
        known.keys.iter().any(|it| header.kid.is_some() && it.common.key_id == header.kid);
    if decoded.is_none() && !names_known_key {
        decoded = decode(&*provider.fetch_again().await?);
    }
    let decoded = decoded.ok_or_else(|| rejected("no key of the provider has signed it"))?;
    let claims = decoded.map_err(rejection)?.claims;
    require_kind(&claims, kind, &provider.client.id)?;

    let subject = claims["sub"].as_str().filter(|it| (1..=MAX_SUBJECT_BYTES).contains(&it.len()));
    let groups = match claim(&claims, &provider.client.groups_claim) {
        Value::Array(all) => all.iter().filter_map(Value::as_str).collect(),
        one => Vec::from_iter(one.as_str()),
    };
    // Keycloak gives a group's path.
    let groups = groups.into_iter().map(|name| name.trim_start_matches('/'));
    Ok(Claims {
        subject: subject.ok_or_else(|| rejected("it names no subject"))?.to_owned(),
        name: claim(&claims, &provider.client.name_claim).as_str().map(str::to_owned),
        groups: groups.filter(|name| check_name(name).is_ok()).map(str::to_owned).collect(),
        expires: (claims["exp"].as_f64().unwrap_or(0.0) * 1000.0) as Millis,
        issued: claims["iat"].as_u64().map(|seconds| seconds.saturating_mul(1000)),
    })
}

/// The provider signs tokens of every kind with the same keys.
fn require_kind(claims: &Value, kind: Kind, client: &str) -> Result<(), AuthError> {
    let has = |name: &str| !claims[name].is_null();
    let fault = match kind {
        Kind::Id { nonce: Some(nonce) } if claims["nonce"] != nonce => "it is of another sign-in",
        Kind::Id { .. } if has("azp") && claims["azp"] != client => "it is for another client",
        Kind::Access => {
            let is_other = match claims["typ"].as_str() {
                Some(kind) => ["ID", "Refresh", "Offline", "Logout"].contains(&kind),
                None => (has("nonce") || has("at_hash")) && !has("scope") && !has("scp"),
            };
            if !is_other && !has("events") {
                return Ok(());
            }
            "it is no access token"
        }
        Kind::Id { .. } => return Ok(()),
    };
    Err(rejected(fault))
}

fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |value, key| &value[key]))
}

fn rejection(error: jsonwebtoken::errors::Error) -> AuthError {
    match error.kind() {
        ErrorKind::ExpiredSignature => rejected("it has expired"),
        ErrorKind::ImmatureSignature => rejected("it is not valid yet"),
        ErrorKind::InvalidIssuer => rejected("it is from another issuer"),
        ErrorKind::InvalidAudience => rejected("it is for another audience"),
        ErrorKind::MissingRequiredClaim(name) => rejected(&format!("it lacks the claim {name}")),
        _ => rejected("it is malformed"),
    }
}

pub(super) fn rejected(cause: &str) -> AuthError {
    AuthError::Rejected(format!("the identity provider's token is not accepted: {cause}"))
}
