//! What the store holds for `auth`.

pub(super) mod accounts;
pub(super) mod roster;
pub(super) mod sessions;
pub(super) mod shares;

use std::sync::Arc;

use uuid::Uuid;

use super::commit::Committer;
use crate::{Result, format::shard};

/// The one secret that all replicas have. The first to ask makes it.
pub(super) async fn signing_key(committer: &Arc<Committer>) -> Result<[[u8; 16]; 2]> {
    let fetched = committer.commit(shard(0), Vec::new(), |draft| {
        draft.idempotent();
        let env = draft.env;
        let key = draft.header.signing_key.get_or_insert_with(|| [env.id(), env.id()]);
        Ok(key.map(Uuid::into_bytes))
    });
    Ok(fetched.await?)
}
