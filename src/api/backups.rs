//! Reading the whole store as it was at one instant, beside writers.

use async_trait::async_trait;
use uuid::Uuid;

use super::{Actor, File, Result};

#[async_trait]
pub(crate) trait Backups: Send + Sync {
    /// Keeps all that stands now, until the backup ends or is silent for too long. Returns its number.
    async fn begin_backup(&self, actor: Actor) -> Result<u64>;

    /// Shows that a backup goes on. It fails with `HistoryExpired` once that has ended.
    async fn renew_backup(&self, backup: u64) -> Result<()>;

    async fn end_backup(&self, backup: u64) -> Result<()>;

    /// A part of its manifest. `after` is the `next` of the part before.
    async fn backup_page(&self, backup: u64, after: Option<&str>) -> Result<BackupPage>;

    /// The file that had this name, in the folder with this id.
    async fn backup_file(&self, backup: u64, directory: Uuid, name: &str) -> Result<File>;
}

#[derive(Default)]
pub(crate) struct BackupPage {
    /// Lines of JSON, which are opaque to the protocols.
    pub lines: Vec<u8>,
    /// `None` on the last.
    pub next: Option<String>,
}
