//! Copies a store into a new one, partition by partition and under the same ids.
//!
//! So it need not know what refers to what: history, share links, shared content and unfinished
//! work arrive as they are. Each partition of the copy has a checkpoint that names the state that it
//! came from, which is all that a later run needs in order to skip, continue or refresh it. Like
//! `fsck`, this shares only the stored types with the engine.

mod content;
mod inventory;
mod partition;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod translate;
mod verify;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use futures_util::{Stream, TryStreamExt};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};
use uuid::Uuid;

pub(crate) use self::source::{Source, set_retired};
use self::{
    inventory::{Inventory, SourcePartition},
    target::{Target, TargetState},
};
use crate::{
    Error, ErrorKind, Result,
    format::{Dentry, NAMESPACE, decode},
    store::{Section, Snapshot, Store},
    tools::common::Reader,
};

const PARTITIONS_AT_ONCE: usize = 64;
/// Of those, how many may hold pages of rows.
const SCANS_AT_ONCE: usize = 8;
const CHUNKS_AT_ONCE: usize = 32;

pub(crate) struct Copier {
    source: Reader,
    target: Target,
    target_state: TargetState,
    scans: Semaphore,
    chunks: Semaphore,
    progress: ProgressBar,
    started: Instant,
    inventory: Mutex<Option<Inventory>>,
    damaged: AtomicU64,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Ending {
    Whole,
    FinishedEarlier,
    LeftOpen,
}

impl Copier {
    /// From here on, nothing else can use `target` until the copy is whole.
    pub async fn begin(
        source: Source,
        target: Arc<dyn Store>,
        progress: ProgressBar,
    ) -> Result<Self> {
        let target = Target::new(target, source.root);
        Ok(Self {
            target_state: target.reserve().await?,
            source: source.reader,
            target,
            scans: Semaphore::new(SCANS_AT_ONCE),
            chunks: Semaphore::new(CHUNKS_AT_ONCE),
            progress,
            started: Instant::now(),
            inventory: Mutex::default(),
            damaged: AtomicU64::new(0),
        })
    }

    /// May be dropped at any point.
    ///
    /// Versions only grow. So if two inventories agree, the source stood still between them, and what
    /// was read then is one state of it.
    pub async fn run(&self, finish: bool) -> Result<Ending> {
        self.phase("counting", None);
        let before = self.take_inventory().await?;
        *self.inventory.lock() = Some(before);
        if let TargetState::Finished { fingerprint } = self.target_state {
            let changed =
                "TO is a finished copy, and FROM has changed since; copy into a new store";
            let same = fingerprint == before.fingerprint;
            return same
                .then_some(Ending::FinishedEarlier)
                .ok_or_else(|| Error::configuration(changed));
        }

        self.phase("copying", Some(before.weight));
        let copy = |id| self.copy_unless_damaged(id);
        self.partitions().try_for_each_concurrent(PARTITIONS_AT_ONCE, copy).await?;
        if let damaged @ 1.. = self.damaged.load(Relaxed) {
            return Err(Error::corrupt(format!(
                "FROM is damaged in {damaged} place(s). `cassdav fsck --content --repair` on it \
                 names the files; purge those, run `cassdav gc --grace 0s`, and copy again"
            )));
        }
        if !finish {
            return Ok(Ending::LeftOpen);
        }

        self.phase("checking", Some(2 * before.partitions));
        let copied = self.verify().await?;
        if self.take_inventory().await?.fingerprint != before.fingerprint {
            let message = "FROM changed during the copy. Stop its servers, or run `cassdav gc` on \
                           it if none runs, and copy again: that writes only what changed";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        if copied != before.fingerprint {
            return Err(Error::corrupt("TO lacks a part of what was written to it; copy again"));
        }
        if self.target_state == TargetState::Resumed {
            self.erase_orphan_extents().await?;
        }
        source::require_unused(&self.source).await?;
        self.target.release(before.fingerprint).await?;
        Ok(Ending::Whole)
    }

    pub fn summary(&self) -> String {
        let mut line = String::new();
        if let Some(Inventory { files, directories, versions, links, .. }) = *self.inventory.lock()
        {
            line += &format!("files: {files}, directories: {directories}, ");
            line += &format!("versions: {versions}, links: {links}, ");
        }
        let (bytes, seconds) = (self.target.written_bytes(), self.started.elapsed().as_secs());
        format!("{line}bytes written: {bytes}, seconds: {seconds}")
    }

    fn phase(&self, name: &'static str, length: Option<u64>) {
        self.progress.set_message(name);
        self.progress.set_position(0);
        self.progress.reset_eta();
        length.into_iter().for_each(|length| self.progress.set_length(length));
    }

    fn partitions(&self) -> impl Stream<Item = Result<Uuid>> {
        self.source.store.direct().partitions()
    }

    /// Goes on past damage, so that one run finds all of it and copies all the rest.
    async fn copy_unless_damaged(&self, id: Uuid) -> Result<()> {
        let Some(original) = SourcePartition::read(&self.source, id).await? else { return Ok(()) };
        let mut outcome = self.copy_partition(&original).await;
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict) {
            // An interrupted run's last commit may show only once it has refused another.
            outcome = self.copy_partition(&original).await;
        }
        match outcome {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                // What is deleted while it is read looks damaged too.
                let now = SourcePartition::read(&self.source, id).await?;
                if now.is_some_and(|now| now.fingerprint == original.fingerprint) {
                    self.damaged.fetch_add(1, Relaxed);
                    tracing::error!(partition = %id, "{error}");
                }
                Ok(())
            }
            outcome => outcome,
        }
    }
}

/// With the root's dentry as its row.
async fn namespace(reader: &Reader) -> Result<Option<Snapshot>> {
    reader.read_serial(NAMESPACE, &[Section::Entries.key("")]).await
}

fn root_etag(namespace: &Snapshot) -> Result<Option<u64>> {
    let dentry =
        namespace.rows.iter().flatten().next().map(|row| decode::<Dentry>(row)).transpose()?;
    Ok(dentry.and_then(|dentry| dentry.inode).map(|root| root.etag))
}
