//! A browser's way to the provider and back: the code flow, with PKCE and a nonce.
//!
//! Its state lies in a signed cookie, so that any replica can take the callback.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::{
    claims::{Kind, rejected, verify},
    provider::{Provider, Refusal, secure_url},
};
use crate::{
    Error, ErrorKind,
    auth::{
        Access, AuthError, Principal, principal::Proof, secrets::random_text, signed::SignedToken,
    },
};

pub(crate) const FLOW_LIFETIME: Duration = Duration::from_secs(30 * 60);
const CONTEXT: &[u8] = b"openid connect";
/// Asks for a refresh token that outlasts the person's session at the provider.
const OFFLINE: &str = "offline_access";

#[derive(Serialize, Deserialize)]
struct Flow {
    state: String,
    nonce: String,
    verifier: String,
    callback: String,
    next: String,
    is_offline: bool,
}

/// What the browser brings back.
pub(crate) struct Callback<'a> {
    pub cookie: Option<&'a str>,
    pub state: &'a str,
    /// Or else the provider's error.
    pub code: Result<&'a str, &'a str>,
    pub issuer: Option<&'a str>,
}

pub(crate) enum Outcome {
    /// The browser goes to `url`, and keeps `cookie` for the callback that has this `state`.
    Redirect {
        url: String,
        state: String,
        cookie: String,
    },
    SignedIn {
        principal: Principal,
        next: String,
    },
}

impl Access {
    pub(crate) fn has_provider(&self) -> bool {
        self.oidc.has_provider()
    }

    /// `callback` is the URL to which the provider sends the browser back, and `next` where it goes then.
    pub(crate) async fn begin_sign_on(
        &self,
        callback: String,
        next: String,
    ) -> Result<Outcome, AuthError> {
        self.redirect(callback, next, true).await
    }

    async fn redirect(
        &self,
        callback: String,
        next: String,
        may_be_offline: bool,
    ) -> Result<Outcome, AuthError> {
        let provider = self.provider()?;
        let (published, client) = (provider.published().await?, &provider.client);
        let supported = published.metadata.scopes_supported.as_ref();
        let is_offline = may_be_offline
            && client.secret.is_some()
            && client.scopes.iter().any(|it| it == OFFLINE)
            && supported.is_some_and(|all| all.iter().any(|it| it == OFFLINE));
        let scopes =
            client.scopes.iter().map(|it| it.trim()).filter(|it| is_offline || *it != OFFLINE);
        let scope = ["openid"].into_iter().chain(scopes).collect::<Vec<_>>().join(" ");
        let [state, nonce, verifier] = [(); 3].map(|()| random_text());
        let mut url =
            secure_url(&published.metadata.authorization_endpoint).map_err(Error::unavailable)?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &client.id),
            ("redirect_uri", &callback),
            ("scope", scope.trim_end()),
            ("state", &state),
            ("nonce", &nonce),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier))),
            ("code_challenge_method", "S256"),
        ]);
        let flow = Flow { state: state.clone(), nonce, verifier, callback, next, is_offline };
        let (key, flow) = (self.store()?.signing_key().await?, serde_json::json!(flow).to_string());
        let cookie = SignedToken::issue(key, &flow, FLOW_LIFETIME, CONTEXT);
        Ok(Outcome::Redirect { url: url.into(), state, cookie })
    }

    pub(crate) async fn finish_sign_on(
        self: &Arc<Self>,
        callback: Callback<'_>,
    ) -> Result<Outcome, AuthError> {
        let (since, provider) = (Instant::now(), self.provider()?);
        let key = self.store()?.signing_key().await?;
        let signed = callback.cookie.and_then(SignedToken::parse);
        let signed = signed.filter(|it| it.verify(key, &it.name, CONTEXT));
        let flow = signed.and_then(|it| serde_json::from_str::<Flow>(&it.name).ok());
        let flow = flow.filter(|flow| flow.state == callback.state).ok_or_else(|| {
            AuthError::Rejected("this sign-in has expired, or began in another browser".into())
        })?;
        if callback.issuer.is_some_and(|issuer| issuer != provider.client.issuer) {
            return Err(rejected("it is from another issuer"));
        }
        let answer = match callback.code {
            Ok(code) => {
                let grant = [
                    ("grant_type", "authorization_code"),
                    ("code", code),
                    ("redirect_uri", &flow.callback),
                    ("code_verifier", &flow.verifier),
                ];
                provider.redeem(&grant).await?
            }
            Err(error) => Err(Refusal { error: error.into(), error_description: String::new() }),
        };
        let tokens = match answer {
            Ok(tokens) => tokens,
            // The client, or this person, may not have that scope.
            Err(it) if flow.is_offline && matches!(&*it.error, "invalid_scope" | "not_allowed") => {
                return self.redirect(flow.callback, flow.next, false).await;
            }
            Err(Refusal { error, error_description }) => {
                let cause =
                    format!("the identity provider refused: {error:.100} {error_description:.200}");
                return Err(AuthError::Rejected(cause.trim_end().to_owned()));
            }
        };
        let id_token = tokens.id_token.as_deref().ok_or_else(|| rejected("there is none"))?;
        let claims = verify(provider, id_token, Kind::Id { nonce: Some(&flow.nonce) }).await?;
        let credential = self.welcome(provider, &claims, Some(&tokens)).await?;
        let principal = self.user(credential, Proof::Credential, since).await?;
        Ok(Outcome::SignedIn { principal: principal.ok_or(AuthError::Ended)?, next: flow.next })
    }

    pub(in crate::auth) async fn accept_access_token(
        self: &Arc<Self>,
        token: &str,
    ) -> Result<Principal, AuthError> {
        let (since, provider) = (Instant::now(), self.provider()?);
        let claims = verify(provider, token, Kind::Access).await?;
        let credential = self.welcome(provider, &claims, None).await?;
        let proof =
            Proof::AccessToken { issued: claims.issued.unwrap_or(0), expires: claims.expires };
        self.user(credential, proof, since).await?.ok_or(AuthError::Ended)
    }

    fn provider(&self) -> Result<&Provider, Error> {
        let missing = || Error::new(ErrorKind::NotFound, "this server has no identity provider");
        self.oidc.provider.as_ref().ok_or_else(missing)
    }
}
