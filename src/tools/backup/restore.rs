//! Filling a new store from one backup.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use quick_cache::sync::Cache;
use tokio::{fs::File, sync::Mutex};
use tokio_util::io::ReaderStream;

use super::{Counts, Report, manifest::ManifestReader, repository::Repository};
use crate::{
    Error, ErrorKind, FileSystem, Path, Result, StoreConfig,
    engine::Restorer,
    env::System,
    format::{BackupFile, BackupLine},
    store::{self, FORMAT_VERSION, OpenMode},
};

const AT_ONCE: usize = 64;
/// Files from this size on share their content in the store, as copies do, if they are equal.
const MIN_SHARED_BYTES: u64 = 128 << 10;
const MAX_REMEMBERED: usize = 100_000;

/// Returns the backup's id, and what was restored of it.
pub(crate) async fn restore(
    repository: &Repository,
    id: Option<String>,
    config: &StoreConfig,
    progress: &ProgressBar,
    report: Report<'_>,
) -> Result<(String, Counts)> {
    let id = choose(repository, id)?;
    let backup = match ManifestReader::open(repository, &id)?.next().transpose()? {
        Some(BackupLine::Begin { format: ..=FORMAT_VERSION, id, .. }) => id,
        Some(BackupLine::Begin { format, .. }) => {
            let message = format!(
                "the backup has format {format}, and this cassdav knows only up to {FORMAT_VERSION}; upgrade cassdav"
            );
            return Err(Error::configuration(message));
        }
        _ => {
            return Err(Error::corrupt(format!(
                "the manifest of backup {id} has lost its first line"
            )));
        }
    };
    progress.set_length(ManifestReader::counts(repository, &id).unwrap_or_default().files);
    let store = store::open(config, OpenMode::Fill).await?;
    let (files, restorer) = FileSystem::for_restore(store, Arc::new(System), backup).await?;
    let (written, counts) = (Cache::new(MAX_REMEMBERED), <_>::default());
    let filler = Filler { repository, restorer, progress, report, written, counts };
    let outcome = filler.run(&id).await;
    files.close().await;
    outcome.map(|counts| (id, counts))
}

fn choose(repository: &Repository, wanted: Option<String>) -> Result<String> {
    let mut ids = repository.ids()?;
    match wanted {
        Some(id) if !ids.contains(&id) => Err(Error::invalid(format!(
            "there is no backup {id:?}; `cassdav backup DIR --list` shows them"
        ))),
        wanted => wanted
            .or(ids.pop())
            .ok_or_else(|| Error::invalid("the folder holds no finished backup")),
    }
}

struct Filler<'a> {
    repository: &'a Repository,
    restorer: Restorer,
    progress: &'a ProgressBar,
    report: Report<'a>,
    /// By their content, the paths of large files.
    written: Cache<[u8; 32], Arc<Mutex<Option<Path>>>>,
    counts: parking_lot::Mutex<Counts>,
}

impl Filler<'_> {
    async fn run(self, id: &str) -> Result<Counts> {
        // A folder is made before the lines after it are read.
        let files = stream::iter(ManifestReader::open(self.repository, id)?)
            .then(|line| self.unless_file(line));
        let file = async |file: Option<Box<BackupFile>>| match file {
            Some(file) => self.judge(&file.path, self.file(&file).await, |it| {
                (it.files, it.bytes) = (it.files + 1, it.bytes + file.size)
            }),
            None => Ok(()),
        };
        files.try_for_each_concurrent(AT_ONCE, file).await?;

        self.progress.set_message("finishing");
        let is_left = |line: &BackupLine| !matches!(line, BackupLine::File(_));
        let lines = stream::iter(
            ManifestReader::open(self.repository, id)?.flatten().filter(is_left).map(Ok),
        );
        let complete = async |line| match self.restorer.complete(line).await {
            // That folder has been reported.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        };
        lines.try_for_each_concurrent(AT_ONCE, complete).await?;
        self.restorer.finish().await.map(|()| self.counts.into_inner())
    }

    /// Deals with any other line.
    async fn unless_file(&self, line: Result<BackupLine>) -> Result<Option<Box<BackupFile>>> {
        match line {
            Ok(BackupLine::File(file)) => return Ok(Some(file)),
            Ok(BackupLine::Folder { path, inode }) => {
                let made = self.restorer.make_folder(&path, &inode).await;
                self.judge(&path, made, |counts| counts.directories += u64::from(!path.is_root()))?;
            }
            Ok(BackupLine::Damaged { path }) => {
                self.judge(&path, Err(Error::invalid("it was damaged on the server")), |_| {})?
            }
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::Corrupt => (self.report)(error.to_string()),
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    /// What is wrong with one entry is reported, and holds up no other.
    fn judge(
        &self,
        path: &Path,
        outcome: Result<()>,
        count: impl FnOnce(&mut Counts),
    ) -> Result<()> {
        use ErrorKind::{DigestMismatch, InvalidInput, IsDirectory, ParentMissing};
        match outcome {
            Ok(()) => count(&mut self.counts.lock()),
            Err(error)
                if matches!(
                    error.kind(),
                    DigestMismatch | InvalidInput | IsDirectory | ParentMissing
                ) =>
            {
                (self.report)(format!("the backup cannot give {:?}: {error}", path.to_string()));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn file(&self, file: &BackupFile) -> Result<()> {
        self.progress.inc(1);
        if file.size < MIN_SHARED_BYTES {
            return self.write(file).await;
        }
        let twin =
            self.written.get_or_insert_with(&file.sha256, || Ok::<_, Error>(Arc::default()))?;
        let mut twin = twin.lock().await;
        match &*twin {
            Some(path) if self.restorer.share_content(file, path).await? => Ok(()),
            _ => self.write(file).await.map(|()| *twin = Some(file.path.clone())),
        }
    }

    async fn write(&self, file: &BackupFile) -> Result<()> {
        let unreadable = |error| Error::invalid(format!("its content cannot be read: {error}"));
        let content =
            File::open(self.repository.content(&file.sha256)).await.map_err(unreadable)?;
        let body = ReaderStream::with_capacity(content, file.size.clamp(1, 256 << 10) as usize);
        self.restorer.make_file(file, body.map_err(unreadable).boxed()).await
    }
}
