//! The store's folder: one owner, a known format, and room kept for clean-up.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{errors, keys, permissions};
use crate::{
    Result,
    cache::CacheMemory,
    store::{
        FORMAT_VERSION, OpenMode,
        opening::{self, Plan},
        unusable,
    },
};

const MAX_RESERVE_BYTES: u64 = 256 << 20;
const FORMAT: &str = "cassdav.format";
const BALLAST: &str = "cassdav.ballast";

/// What a write adds. As the disk fills, these are refused from the top down.
#[derive(Clone, Copy)]
pub(super) enum WriteKind {
    Content,
    Names,
    /// Deletes, and the records that clean-up needs.
    Maintenance,
}

pub(super) struct DataDir {
    pub path: PathBuf,
    /// Free space that content may not take.
    pub reserve_bytes: u64,
    pub mode: OpenMode,
    pub caches: CacheMemory,
    /// No writer from before is left, so older tombstones may go.
    pub opened_seconds: u64,
    /// Locked while the store is open. It holds the [`AckMarker`].
    lock: File,
}

/// What the database is known to have held. It needs no fsync: it is a lower bound.
#[derive(Clone, Copy, Default)]
pub(super) struct AckMarker {
    pub acknowledged: u64,
    /// As in [`keys::BatchInfo`].
    pub store: u64,
}

impl DataDir {
    pub(super) fn open(path: PathBuf, mode: OpenMode, caches: CacheMemory) -> Result<Self> {
        let shown = path.display().to_string();
        if !mode.makes() && !exists(&path)? {
            return Err(opening::missing(shown));
        }
        let refuse = |error| unusable(format!("cannot keep a store in {shown}: {error}"));
        let path = std::path::absolute(path).map_err(refuse)?;
        create_durably(&path).map_err(refuse)?;
        let (lock, format_file) = (path.join("cassdav.lock"), path.join(FORMAT));
        let lock = match mode {
            // A store that lacks its lock is not in use, and any of its files will do.
            OpenMode::Inspect => File::open(if lock.exists() { &lock } else { &format_file }),
            _ => open_or_create(&lock),
        };
        let lock = lock.map_err(refuse)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => unusable(format!(
                "the store in {shown} is in use by another process; stop that first, or use \
                 Cassandra to share one store"
            )),
            TryLockError::Error(error) => refuse(error),
        })?;

        let format = match fs::read(&format_file) {
            Ok(text) => Some(parse_format(&text, &format_file)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(refuse(error)),
        };
        if mode.plan(&shown, format)? == Plan::Migrate {
            // Older rows decode as they are, so this is all that an upgrade takes.
            record_format(&format_file).map_err(refuse)?;
        }
        let disk = rustix::fs::fstatvfs(&lock).map_err(errors::disk)?;
        let reserve_bytes = MAX_RESERVE_BYTES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 4);
        let dir = Self { path, reserve_bytes, mode, caches, opened_seconds: now_seconds(), lock };
        if !dir.is_read_only() {
            if let Err(error) = permissions::restrict_top(&dir.path) {
                tracing::warn!(%error, "other users may be able to read the store; make it ours");
            }
            dir.free_bytes()?;
        }
        Ok(dir)
    }

    pub(super) fn database(&self) -> PathBuf {
        self.path.join("cassdav.db")
    }

    /// Then nothing in it changes. What is written to the database goes to a shadow, and is forgotten.
    pub(super) fn is_read_only(&self) -> bool {
        self.mode == OpenMode::Inspect
    }

    pub(super) fn require_writable(&self) -> Result<()> {
        if self.is_read_only() {
            Err(unusable("the store is open only for reading"))
        } else {
            Ok(())
        }
    }

    /// Refuses a write of `bytes` that would take room meant for something more urgent.
    pub(super) fn admit(&self, kind: WriteKind, bytes: u64, free_bytes: u64) -> Result<()> {
        let reserved = match kind {
            WriteKind::Content => self.reserve_bytes,
            WriteKind::Names => self.reserve_bytes / 16,
            WriteKind::Maintenance => 64 << 10,
        };
        match kind {
            _ if free_bytes >= reserved + bytes || self.is_read_only() => Ok(()),
            WriteKind::Content | WriteKind::Names => Err(errors::full()),
            // The count leaves out what ext4 keeps for root, which is where the ballast may have been.
            WriteKind::Maintenance => tempfile::tempfile_in(&self.path)
                .and_then(|trial| allocate(&trial, reserved + bytes))
                .map_err(|_| errors::too_full_to_delete()),
        }
    }

    /// What the disk has left, after giving up the ballast if that is very little.
    pub(super) fn free_bytes(&self) -> Result<u64> {
        let disk = rustix::fs::fstatvfs(&self.lock).map_err(errors::disk)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        if free < self.reserve_bytes / 16 && self.drop_ballast() {
            tracing::warn!("the disk is full; only deletes and small changes will be accepted");
            return self.free_bytes();
        }
        Ok(free)
    }

    /// Holds some room in a file, as other programs do not respect the reserve.
    pub(super) fn take_ballast(&self) -> Result<()> {
        let bytes = self.reserve_bytes / 8;
        // A restored backup may have holes in its place.
        let held = fs::metadata(self.path.join(BALLAST)).map_or(0, |file| file.blocks() * 512);
        if self.is_read_only() || held >= bytes || self.free_bytes()? < self.reserve_bytes + bytes {
            return Ok(());
        }
        self.grow_ballast(bytes).map_err(errors::disk)
    }

    /// Holds as much of it as there is room for.
    pub(super) fn take_any_ballast(&self) {
        _ = (3..12).any(|halvings| self.grow_ballast(self.reserve_bytes >> halvings).is_ok());
    }

    fn grow_ballast(&self, bytes: u64) -> io::Result<()> {
        allocate(&open_or_create(&self.path.join(BALLAST))?, bytes)
    }

    pub(super) fn drop_ballast(&self) -> bool {
        !self.is_read_only() && fs::remove_file(self.path.join(BALLAST)).is_ok()
    }

    pub(super) fn set_ack_marker(&self, AckMarker { acknowledged, store }: AckMarker) {
        let marker = [acknowledged, !acknowledged, store].map(u64::to_le_bytes);
        if let Err(error) = self.lock.write_all_at(marker.as_flattened(), 0) {
            tracing::debug!(%error, "cannot note the last acknowledged batch");
        }
    }

    pub(super) fn ack_marker(&self) -> Result<AckMarker> {
        let mut marker = [0; 24];
        self.lock.read_at(&mut marker, 0).map_err(errors::disk)?;
        let [acknowledged, inverted, store] =
            [0, 8, 16].map(|at| keys::number(&marker[at..]).unwrap_or(0));
        let is_intact = inverted == !acknowledged;
        Ok(if is_intact { AckMarker { acknowledged, store } } else { AckMarker::default() })
    }
}

impl Drop for DataDir {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started still has the descriptor.
        _ = self.lock.unlock();
    }
}

pub(in crate::store) fn exists(dir: &Path) -> Result<bool> {
    let unreadable = |error| unusable(format!("cannot read {}: {error}", dir.display()));
    dir.join(FORMAT).try_exists().map_err(unreadable)
}

pub(super) fn now_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn parse_format(text: &[u8], path: &Path) -> Result<u32> {
    let format = String::from_utf8_lossy(text).trim().parse();
    format.map_err(|_| unusable(format!("{} does not hold a format number", path.display())))
}

fn record_format(path: &Path) -> io::Result<()> {
    let temporary = path.with_extension("format-new");
    let write = |mut file: File| {
        let text = format!("{FORMAT_VERSION}\n");
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)?;
        file.sync_all()
    };
    if let Err(error) = open_or_create(&temporary).and_then(write) {
        _ = fs::remove_file(temporary);
        // On a full disk the old number's block has to do. So few bytes change at once.
        return File::options().write(true).open(path).map_or(Err(error), write);
    }
    fs::rename(temporary, path)?;
    sync_parent(path)
}

fn create_durably(dir: &Path) -> io::Result<()> {
    let missing: Vec<_> = dir.ancestors().take_while(|path| !path.exists()).collect();
    permissions::create_dir(dir)?;
    missing.into_iter().try_for_each(sync_parent)
}

pub(super) fn open_or_create(path: &Path) -> io::Result<File> {
    let mode = permissions::FILE_MODE;
    File::options().read(true).write(true).create(true).truncate(false).mode(mode).open(path)
}

fn allocate(file: &File, bytes: u64) -> io::Result<()> {
    Ok(rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes)?)
}

/// Makes it durable that `path` exists, or that it does not.
pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
}
