//! Keeps a local folder equal to one on a server: a full pass, and then what the change feed names.
//!
//! It is a client of the HTTP API. Paths here are relative to the mirrored folder.

mod disk;
mod local_copy;
mod manifest;
mod passes;
mod remote;
mod transfer;

use std::{
    fmt, io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use indicatif::{HumanBytes, ProgressBar};
use tokio::time::{Instant, sleep};
use url::Url;

use self::{local_copy::LocalCopy, manifest::State, remote::Remote};
use super::client::{Credentials, Server};
use crate::{Error, ErrorKind, Path, Result};

/// Short enough for most proxies.
const WAIT: Duration = Duration::from_secs(30);
const RETRY_FAILED_EVERY: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Options {
    pub url: Url,
    pub folder: PathBuf,
    pub credentials: Option<Credentials>,
    pub once: bool,
    pub full: bool,
    pub parallel: usize,
}

/// What a run has done so far.
pub(crate) struct Counters {
    progress: ProgressBar,
    fetched: AtomicU64,
    bytes: AtomicU64,
    removed: AtomicU64,
    failed: AtomicU64,
    conflicts: AtomicU64,
}

impl Counters {
    pub fn new(progress: ProgressBar) -> Self {
        let [fetched, bytes, removed, failed, conflicts] = <[AtomicU64; 5]>::default();
        Self { progress, fetched, bytes, removed, failed, conflicts }
    }

    pub fn failures(&self) -> u64 {
        self.failed.load(Relaxed)
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fetched, removed) = (self.fetched.load(Relaxed), self.removed.load(Relaxed));
        let (bytes, failed) = (HumanBytes(self.bytes.load(Relaxed)), self.failures());
        write!(out, "{fetched} fetched ({bytes}), {removed} removed, {failed} failed")?;
        match self.conflicts.load(Relaxed) {
            0 => Ok(()),
            conflicts => write!(out, ", {conflicts} edited here and kept as *.conflict-*"),
        }
    }
}

struct Mirror {
    remote: Remote,
    copy: Arc<LocalCopy>,
    counters: Arc<Counters>,
    parallel: usize,
    state: State,
}

/// Unless `once`, it returns only if it cannot begin. Dropping it, or killing the process, is safe.
pub(crate) async fn run(options: Options, counters: Arc<Counters>) -> Result<()> {
    let (once, full) = (options.once, options.full);
    let mut mirror = Mirror::open(options, counters).await?;
    if full {
        mirror.state.cursor = None;
    }
    mirror.catch_up(true, Duration::ZERO).await?;
    if once {
        return Ok(());
    }
    // From here on the work has no end to show.
    mirror.counters.progress.finish_and_clear();
    tracing::info!("following changes");
    let (mut retried, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        let retry = retried.elapsed() >= RETRY_FAILED_EVERY;
        if retry {
            retried = Instant::now();
        }
        match mirror.catch_up(retry, WAIT).await {
            Ok(()) => pause = FIRST_PAUSE,
            Err(error) => {
                tracing::warn!(%error, "cannot follow changes now; trying again");
                sleep(pause).await;
                pause = WAIT.min(pause * 2);
            }
        }
    }
}

impl Mirror {
    async fn open(options: Options, counters: Arc<Counters>) -> Result<Self> {
        let Options { url, folder, credentials, once, parallel, .. } = options;
        let server = Server::new(&url, credentials, once)?;
        // A mistyped URL should leave nothing behind.
        let is_new = !folder.join(disk::OWN_FOLDER).exists();
        let located = if is_new { Some(server.locate().await?) } else { None };
        let unusable =
            |error| Error::configuration(format!("cannot use {}: {error}", folder.display()));
        let copy = LocalCopy::open(&folder, counters.clone()).map_err(unusable)?;
        let before = copy.manifest.state().map_err(unusable)?;
        let top = match (located, &before) {
            (Some(top), _) => top,
            (None, Some(before)) if before.url == url.as_str() => before.top.clone(),
            (None, _) => server.locate().await?,
        };
        if let Some(before) = before.as_ref().filter(|before| before.top != top) {
            let why = format!("it mirrors {}, not {top}; give another folder", before.top);
            return Err(unusable(io::Error::other(why)));
        }
        let state = State { url: url.into(), top, cursor: before.and_then(|before| before.cursor) };
        copy.manifest.set_state(&state).map_err(unusable)?;
        let remote = Remote::new(server, state.top.clone());
        Ok(Self { remote, copy: copy.into(), counters, parallel, state })
    }

    /// Returns once the feed has no more to tell, having waited up to `wait` for it to tell anything.
    async fn catch_up(&mut self, retry_failed: bool, mut wait: Duration) -> Result<()> {
        if retry_failed && self.state.cursor.is_some() {
            self.retry_failed().await?;
        }
        loop {
            let Some(cursor) = &self.state.cursor else {
                // Before the listing, so that the feed tells whatever that misses.
                let cursor = self.remote.changes(None, Duration::ZERO).await?.next;
                self.advance(None, false).await?;
                self.blocking(|copy| copy.manifest.forget_failures()).await?;
                self.sync_tree(&Path::root()).await?;
                self.advance(Some(cursor), true).await?;
                wait = Duration::ZERO;
                continue;
            };
            let page = match self.remote.changes(Some(cursor), wait).await {
                Err(error) if error.kind() == ErrorKind::CursorExpired => {
                    tracing::info!("the cursor has expired; making a full pass");
                    self.state.cursor = None;
                    continue;
                }
                page => page?,
            };
            let any = !page.changes.is_empty();
            self.apply(page.changes).await?;
            self.advance(Some(page.next), any).await?;
            if !page.more {
                return Ok(());
            }
            wait = Duration::ZERO;
        }
    }

    /// A cursor must not outlast, through a power cut, the files that it stands for.
    async fn advance(&mut self, cursor: Option<String>, after_work: bool) -> Result<()> {
        let state = State { cursor, ..self.state.clone() };
        let saved = self.blocking(move |copy| {
            if after_work {
                copy.disk.sync()?;
            }
            copy.manifest.set_state(&state).map(|()| state)
        });
        self.state = saved.await?;
        Ok(())
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&LocalCopy) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let copy = self.copy.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&copy)).await;
        let outcome = outcome.unwrap_or_else(|error| Err(error.into()));
        outcome.map_err(|error| Error::configuration(error.to_string()))
    }
}
