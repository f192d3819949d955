//! Share links, as they are stored.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Actor;
use crate::{Path, Result};

/// The stored share links.
#[async_trait]
pub(crate) trait Shares: Send + Sync {
    /// Stores a link, bound to the entry that has its path now.
    async fn create_share(&self, share: Share, actor: Actor) -> Result<Share>;

    /// A link, unless it has expired or was revoked.
    async fn share(&self, id: Uuid) -> Result<Option<Share>>;

    /// All such links, the oldest first.
    async fn shares(&self) -> Result<Vec<Share>>;

    /// Why a link that is listed does not work now, if it does not.
    async fn share_fault(&self, share: &Share) -> Result<Option<ShareFault>>;

    /// Ends a link.
    async fn revoke_share(&self, id: Uuid, actor: Actor) -> Result<()>;
}

/// A link to a file or a folder, or a share of one with colleagues. Its JSON is part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Share {
    /// A hash of the link's secret.
    pub id: Uuid,
    pub path: Path,
    pub access: ShareAccess,
    /// `None` on a server without users.
    pub creator: Option<String>,
    /// The creator's, which no later user of that name has.
    #[serde(default, rename = "tenure")]
    pub incarnation: Uuid,
    /// In milliseconds since the Unix epoch.
    pub expires: Option<u64>,
    /// A hash. Opaque to the file system.
    pub password: Option<String>,
    /// This and the rest are the file system's to set.
    pub created: u64,
    /// That of the entry which was shared.
    pub lineage: Uuid,
    pub directory: bool,
    /// What `path` was when the link was made, if its entry has moved since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_path: Option<Path>,
    /// With one it is no link, and has no secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipient: Option<Recipient>,
    /// Since when a recipient's entry has had `path`, as that is looked up. The path's earlier past is another's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrived: Option<u64>,
}

/// The colleagues with whom something is shared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Recipient {
    User { name: String, id: Uuid },
    Group(String),
}

impl Share {
    /// Stands for a link whose row cannot be read. It leads nowhere, and can be listed and revoked.
    pub fn damaged(id: Uuid) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn is_damaged(&self) -> bool {
        self.lineage.is_nil()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ShareAccess {
    #[default]
    Read,
    Upload,
    /// Only for colleagues.
    Write,
}

/// Why a link does not work. Only those who manage it are told.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ShareFault {
    /// Its entry is deleted.
    Missing,
    /// The same, and something else has its path.
    Replaced,
    /// Its creator could not make it now.
    NoGrant,
    /// Its creator is no longer a user.
    NoCreator,
    /// Its record, or that of its entry, cannot be read.
    Damaged,
}
