//! Brings the files of a classic keyspace into a file system, as any client of it would.
//!
//! It keeps no state. A file appears whole or not at all, so one that is there is finished work.

mod attributes;
mod content;
mod overwrites;

use std::{
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::{sync::Semaphore, time::Instant};
use twox_hash::XxHash3_128;
use uuid::Uuid;

use self::{
    attributes::Attributes,
    content::{PAGE_BYTES, content},
};
use crate::{
    Entry, Error, ErrorKind, FileService, FileSystem, Path, Result,
    store::classic::{Classic, FileRow},
};

const PATHS_AT_ONCE: usize = 64;
/// No more than the file system has for chunks that are being filled, or it would use small ones.
const READ_BYTES_AT_ONCE: usize = 32 << 20;
const REMEMBERED_FOLDERS: usize = 200_000;

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Take files whose chunks look like those of two writes, as they do after a bulk load
    #[arg(long)]
    ignore_write_times: bool,
}

pub(crate) struct Importer {
    options: Options,
    keyspace: Arc<Classic>,
    files: FileSystem,
    /// Those known to exist, by the hash of their paths.
    folders: Cache<u128, ()>,
    memory: Semaphore,
    progress: ProgressBar,
    started: Instant,
    summary: Mutex<Summary>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Summary {
    files: u64,
    bytes: u64,
    directories: u64,
    /// Files that an earlier run imported.
    present: u64,
    /// Paths that were not imported.
    pub problems: u64,
    elapsed: Duration,
}

impl Importer {
    pub fn new(
        keyspace: Classic,
        files: FileSystem,
        options: Options,
        progress: ProgressBar,
    ) -> Self {
        Self {
            options,
            keyspace: Arc::new(keyspace),
            files,
            folders: Cache::new(REMEMBERED_FOLDERS),
            memory: Semaphore::new(READ_BYTES_AT_ONCE),
            progress,
            started: Instant::now(),
            summary: Mutex::default(),
        }
    }

    /// Prints each problem as it is met. An error means that paths may have been missed.
    pub async fn run(&self) -> Result<()> {
        self.progress.set_message("counting");
        let before = self.fingerprint_keyspace().await?;
        self.progress.set_length(before.0);
        self.progress.reset_eta();
        self.progress.set_message("importing");
        let import = |(path, id): (String, _)| async move {
            if let Err(error) = self.import(&path, id).await {
                let kind = match error.kind() {
                    ErrorKind::Unavailable | ErrorKind::StorageFull | ErrorKind::Configuration => {
                        return Err(error);
                    }
                    ErrorKind::Corrupt => "damaged",
                    ErrorKind::InvalidInput | ErrorKind::TooLarge => "invalid",
                    _ => "conflict",
                };
                self.summary.lock().problems += 1;
                self.print(format!("{kind}: {path}: {error}"));
            }
            self.progress.inc(1);
            Ok(())
        };
        self.keyspace.paths().try_for_each_concurrent(PATHS_AT_ONCE, import).await?;
        let redate = |(path, id): (String, _)| async move { self.redate_folder(&path, id).await };
        self.keyspace.paths().try_for_each_concurrent(PATHS_AT_ONCE, redate).await?;
        self.progress.set_message("checking");
        if self.fingerprint_keyspace().await? != before {
            let message =
                "the classic keyspace changed during the import; stop its server, and import again";
            return Err(conflict(message.into()));
        }
        Ok(())
    }

    /// The number of paths, and a fingerprint of the keyspace's state.
    async fn fingerprint_keyspace(&self) -> Result<(u64, u64)> {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let paths = self.keyspace.paths().map_ok(|path| (1, hasher.hash_one(path)));
        let files = self.keyspace.file_states().map_ok(|state| (0, hasher.hash_one(state)));
        let add = |(count, sum): (u64, u64), (more, hash)| async move {
            self.progress.tick();
            Ok((count + more, sum.wrapping_add(hash)))
        };
        paths.chain(files).try_fold((0, 0), add).await
    }

    pub fn summary(&self) -> Summary {
        Summary { elapsed: self.started.elapsed(), ..*self.summary.lock() }
    }

    async fn import(&self, spelling: &str, id: Option<Uuid>) -> Result<()> {
        let path: Path = spelling.parse()?;
        if path.names().next() == Some("-") {
            return Err(Error::invalid("no URL could reach it, since /-/ is the server's own"));
        }
        let row = match id {
            Some(id) => self.keyspace.file(id).await?,
            None => None,
        };
        let row = row.ok_or_else(|| Error::corrupt("the table `file` has no row for it"))?;
        let attributes = Attributes::of(&row)?;
        // Of spellings that are one name here, the plain one wins, whichever comes first.
        let plain = plain_spelling(&path);
        let other = if plain == spelling { None } else { self.keyspace.file_at(&plain).await? };
        match other {
            Some(other) if other.id == row.id || is_folder(&other) && is_folder(&row) => Ok(()),
            Some(_) => Err(conflict(format!("it is another spelling of {plain}"))),
            None if is_folder(&row) => self.import_folder(&path, &attributes).await,
            None => self.import_file(&path, row, &attributes).await,
        }
    }

    async fn import_folder(&self, path: &Path, attributes: &Attributes) -> Result<()> {
        self.make_folders(&path.parent().unwrap_or_default()).await?;
        let entry = match self.find(path).await? {
            Some(entry) if entry.directory => entry,
            _ => self.files.mkdirs(path).await?,
        };
        self.folders.insert(fingerprint(path), ());
        self.complete(&entry, attributes).await?;
        self.summary.lock().directories += u64::from(!path.is_root());
        Ok(())
    }

    /// A folder's time has moved with each entry that came after its own row.
    async fn redate_folder(&self, spelling: &str, id: Option<Uuid>) -> Result<()> {
        self.progress.tick();
        let (Ok(path), Some(id)) = (spelling.parse::<Path>(), id) else { return Ok(()) };
        let Some(row) = self.keyspace.file(id).await?.filter(is_folder) else { return Ok(()) };
        let plain = plain_spelling(&path);
        if plain != spelling && self.keyspace.file_at(&plain).await?.is_some() {
            return Ok(());
        }
        // What is wrong with it has been reported.
        match (self.find(&path).await?.filter(|entry| entry.directory), Attributes::of(&row)) {
            (Some(entry), Ok(attributes)) => self.complete(&entry, &attributes).await,
            _ => Ok(()),
        }
    }

    async fn import_file(&self, path: &Path, row: FileRow, attributes: &Attributes) -> Result<()> {
        let size = row.size.and_then(|size| u64::try_from(size).ok());
        let size = size.ok_or_else(|| Error::corrupt("it has no size, or a negative one"))?;
        self.make_folders(&path.parent().unwrap_or_default()).await?;
        if let Some(entry) = self.find(path).await? {
            if entry.directory || entry.size != size || !attributes.matches(&entry) {
                return Err(conflict("the store has something else there, which was left".into()));
            }
            self.complete(&entry, attributes).await?;
            self.summary.lock().present += 1;
            return Ok(());
        }

        let _room = self.memory.acquire_many(size.min(PAGE_BYTES) as u32).await;
        let progress = self.progress.clone();
        let body = content(self.keyspace.clone(), row, size, self.options)
            .inspect(move |_| progress.tick());
        let written = self.files.create(path, body.boxed(), attributes.for_new_file(size)).await?;
        self.complete(&written.entry, attributes).await?;
        let summary = &mut *self.summary.lock();
        summary.files += 1;
        summary.bytes += size;
        Ok(())
    }

    /// Paths come in any order, so a folder is often made before its own row comes.
    async fn make_folders(&self, folder: &Path) -> Result<()> {
        if self.folders.get(&fingerprint(folder)).is_some() {
            return Ok(());
        }
        for path in (1..=folder.depth()).map(|depth| folder.prefix(depth)) {
            self.folders.get_or_insert_async(&fingerprint(&path), self.make_folder(&path)).await?;
        }
        Ok(())
    }

    async fn make_folder(&self, path: &Path) -> Result<()> {
        let is_file = || conflict(format!("{path} is a file, and no folder"));
        if let Some(entry) = self.find(path).await? {
            return if entry.directory { Ok(()) } else { Err(is_file()) };
        }
        let mut row = self.keyspace.file_at(&plain_spelling(path)).await?;
        if row.is_none() {
            row = self.keyspace.file_at(&path.to_string()).await?;
        }
        if row.as_ref().is_some_and(|row| !is_folder(row)) {
            return Err(is_file());
        }
        self.files.mkdirs(path).await?;
        if row.is_none() {
            self.print(format!(
                "made: {path}: the keyspace has paths below it, and no such folder"
            ));
        }
        Ok(())
    }

    async fn complete(&self, entry: &Entry, attributes: &Attributes) -> Result<()> {
        match attributes.patch_for(entry) {
            Some(patch) => self.files.update(&entry.path, patch).await.map(drop),
            None => Ok(()),
        }
    }

    async fn find(&self, path: &Path) -> Result<Option<Entry>> {
        match self.files.stat(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    fn print(&self, line: String) {
        // A classic path may hold anything, and this goes to a terminal.
        let line = line.replace(char::is_control, "\u{fffd}");
        // Without a reader the import goes on, and its exit status still tells.
        _ = self.progress.suspend(|| writeln!(io::stdout(), "{line}"));
    }
}

fn is_folder(row: &FileRow) -> bool {
    row.directory == Some(true)
}

/// Composed, and with single slashes.
fn plain_spelling(path: &Path) -> String {
    let names: Vec<_> = path.segments().iter().map(|name| name.key()).collect();
    format!("/{}", names.join("/"))
}

fn fingerprint(path: &Path) -> u128 {
    XxHash3_128::oneshot(plain_spelling(path).as_bytes())
}

fn conflict(message: String) -> Error {
    Error::new(ErrorKind::Conflict, message)
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { files, bytes, directories, present, problems, elapsed } = self;
        write!(
            out,
            "files: {files}, bytes: {bytes}, directories: {directories}, \
             files there already: {present}, problems: {problems}, seconds: {}",
            elapsed.as_secs()
        )
    }
}
