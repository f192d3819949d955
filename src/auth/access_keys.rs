//! S3's pairs of keys. A signature is checked with the secret itself, so that is never stored: it
//! follows from the store's signing key and a token's hash.

use std::sync::Arc;

use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Access, AuthError, AuthRequest, Principal,
    principal::Proof,
    rules::CredentialKind,
    secrets::{sign, truncate_to_id},
};
use crate::Result;

pub(crate) struct AccessKey {
    pub id: String,
    pub secret: String,
}

impl Access {
    /// Those of the app token with this id and this hash.
    pub(super) async fn access_key(&self, id: Uuid, hash: &[u8]) -> Result<AccessKey> {
        let secret = sign(self.store()?.signing_key().await?, &[b"s3", hash]);
        Ok(AccessKey {
            id: id.simple().to_string().to_uppercase(),
            // One that began with a dash would be taken for a flag.
            secret: hex::encode(&secret[..20]),
        })
    }

    /// For clients that cannot do without one. It counts only while the server has no users.
    pub(crate) async fn open_access_key(&self) -> Result<AccessKey> {
        let id = truncate_to_id(sign(self.store()?.signing_key().await?, &[b"s3 without users"]));
        self.access_key(id, &[]).await
    }

    /// The caller whose key this is, if `verify` accepts its secret.
    pub(crate) async fn accept_access_key<T, E>(
        self: &Arc<Self>,
        id: &str,
        request: AuthRequest<'_>,
        verify: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Result<(Principal, T), E>, AuthError> {
        let since = Instant::now();
        let credential = match Uuid::try_parse(id) {
            Ok(id) => self.credential(id).await?.filter(|it| it.kind == CredentialKind::AppToken),
            Err(_) => None,
        };
        let key = match &credential {
            Some(token) => Some(self.access_key(token.id, &token.secret).await?),
            None if self.fresh_rules().await?.has_users() => None,
            None => Some(self.open_access_key().await?),
        };
        let name = credential.as_ref().and_then(|token| token.caller.name());
        let verified = key.filter(|key| key.id == id).map(|key| verify(&key.secret));
        if !matches!(verified, Some(Ok(_))) && self.has_users() {
            self.record_refusal(name, request.client, &AuthError::Wrong);
        }
        let value = match verified.ok_or(AuthError::Wrong)? {
            Ok(value) => value,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let principal = match credential {
            Some(token) => {
                self.user(token.id, Proof::Credential, since).await?.ok_or(AuthError::Ended)?
            }
            None => self.sign_in(AuthRequest { authorization: None, ..request }).await?,
        };
        principal.record_sign_in(request.client, None);
        Ok(Ok((principal, value)))
    }
}
