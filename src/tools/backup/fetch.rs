//! Adding one backup of a running server.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    fs::{self, File},
    io::Write,
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, future::try_join, stream};
use indicatif::ProgressBar;
use reqwest::Method;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::{
    Counts, Report,
    manifest::ManifestWriter,
    repository::{Repository, failed, id_of},
};
use crate::{
    Error, ErrorKind, Result,
    api::percent_encode,
    format::{Millis, system_time},
    outbound::cause,
    tools::client::{Server, read_whole},
};

const AT_ONCE: usize = 16;
const RENEW_EVERY: Duration = Duration::from_secs(60);
/// What has arrived is put on disk this often, so that an interruption loses little.
const SETTLE_EVERY: Duration = Duration::from_secs(2);
/// A server that restarts breaks a download once. One that finds it corrupt does so every time.
const TRIES: usize = 3;

pub(crate) struct Added {
    pub id: String,
    pub counts: Counts,
    pub fetched_files: u64,
    pub fetched_bytes: u64,
}

/// What it needs of a line. It keeps the rest as it came, so a newer server's fields are not lost.
#[derive(Deserialize)]
struct Line {
    begin: Option<Begin>,
    file: Option<WantedFile>,
    folder: Option<Named>,
    damaged: Option<Named>,
}

#[derive(Deserialize)]
struct Begin {
    time: Millis,
}

#[derive(Deserialize)]
struct Named {
    path: String,
}

#[derive(Deserialize)]
struct WantedFile {
    path: String,
    size: u64,
    #[serde(with = "hex::serde::no_prefix")]
    sha256: [u8; 32],
    directory: Uuid,
}

struct Fetcher<'a> {
    server: &'a Server,
    /// Of this backup on the server.
    url: String,
    repository: &'a Repository,
    progress: &'a ProgressBar,
    report: Report<'a>,
}

/// It ends early, with what it has fetched kept, once `stop` is ready.
pub(crate) async fn back_up(
    server: &Server,
    repository: &Repository,
    progress: &ProgressBar,
    report: Report<'_>,
    stop: impl Future<Output = ()>,
) -> Result<Added> {
    #[derive(Deserialize)]
    struct Begun {
        number: u64,
    }
    let folder = server.locate().await?;
    let root = server.root_url(&folder);
    if !folder.is_root() {
        return Err(Error::invalid(format!("a backup is of the whole server; give {root}/")));
    }
    let Begun { number } = server.document_by(Method::POST, &format!("{root}/-/backups")).await?;
    let fetcher =
        Fetcher { server, url: format!("{root}/-/backups/{number}"), repository, progress, report };
    let outcome = tokio::select! {
        added = fetcher.run() => added,
        Err(error) = fetcher.keep_alive() => Err(error),
        () = stop => Err(Error::unavailable("the backup was interrupted; the next one goes on from here")),
    };
    // Should this fail, the server lets go by itself.
    _ = timeout(SETTLE_EVERY, server.send(Method::DELETE, &fetcher.url)).await;
    outcome
}

impl Fetcher<'_> {
    async fn run(&self) -> Result<Added> {
        let mut manifest = ManifestWriter::create(self.repository)?;
        let mut added = Added {
            id: String::new(),
            counts: Counts::default(),
            fetched_files: 0,
            fetched_bytes: 0,
        };
        let mut page = Some(self.page("").await?);
        while let Some((lines, next)) = page {
            let following = async {
                match next {
                    Some(cursor) => self.page(&cursor).await.map(Some),
                    None => Ok(None),
                }
            };
            // The next page is asked for first, so that the server works while this one is read.
            (page, ()) = try_join(following, self.take(&lines, &mut manifest, &mut added)).await?;
        }
        if added.fetched_files > 0 {
            self.repository.sync()?;
        }
        added.counts = manifest.counts;
        manifest.finish(self.repository, &added.id).map(|()| added)
    }

    async fn keep_alive(&self) -> Result<Infallible> {
        loop {
            sleep(RENEW_EVERY).await;
            self.server
                .with_retries(async || self.server.send(Method::POST, &self.url).await)
                .await?;
        }
    }

    async fn page(&self, after: &str) -> Result<(Vec<u8>, Option<String>)> {
        let url = format!("{}?after={after}", self.url);
        let attempt = async || {
            let response = self.server.send(Method::GET, &url).await?;
            let next = response.headers().get("x-cassdav-next").and_then(|it| it.to_str().ok());
            let next = next
                .ok_or_else(|| Error::invalid("the header X-Cassdav-Next did not arrive"))?
                .to_owned();
            Ok((read_whole(response).await?, Some(next).filter(|next| next != "end")))
        };
        self.server.with_retries(attempt).await
    }

    async fn take(
        &self,
        page: &[u8],
        manifest: &mut ManifestWriter,
        added: &mut Added,
    ) -> Result<()> {
        tokio::task::yield_now().await;
        let unknown =
            |error| Error::invalid(format!("the server did not answer as cassdav does: {error}"));
        let lines = page.split_inclusive(|&byte| byte == b'\n');
        let lines: Result<Vec<(_, Line)>> =
            lines.map(|it| Ok((it, serde_json::from_slice(it).map_err(unknown)?))).collect();
        let lines = lines?;
        let purged =
            self.fetch_new(lines.iter().filter_map(|(_, line)| line.file.as_ref()), added).await?;
        for (text, Line { begin, file, folder, damaged }) in &lines {
            if let Some(Begin { time }) = begin {
                added.id = id_of(system_time(*time));
            } else if let Some(Named { path }) = damaged {
                (self.report)(format!("{path:?} is damaged on the server"));
            } else if let Some(file) = file {
                if purged.contains(&*file.path) {
                    continue;
                }
                manifest.counts.files += 1;
                manifest.counts.bytes += file.size;
            }
            manifest.counts.directories +=
                u64::from(folder.as_ref().is_some_and(|it| it.path != "/"));
            manifest.write(text)?;
        }
        self.progress.set_position(manifest.counts.files);
        Ok(())
    }

    /// Returns the paths of those that have been purged since the backup began.
    async fn fetch_new<'a>(
        &self,
        files: impl Iterator<Item = &'a WantedFile>,
        added: &mut Added,
    ) -> Result<HashSet<&'a str>> {
        let mut wanted = HashMap::<_, Vec<_>>::new();
        for file in files {
            if !fs::metadata(self.repository.content(&file.sha256))
                .is_ok_and(|it| it.len() == file.size)
            {
                wanted.entry(file.sha256).or_default().push(file);
            }
        }
        let mut fetched = stream::iter(wanted.into_values())
            .map(|twins| self.fetch_any(twins))
            .buffer_unordered(AT_ONCE);
        let (mut arrived, mut purged, mut settled) = (Vec::new(), HashSet::new(), Instant::now());
        while let Some((file, gone)) = fetched.try_next().await? {
            purged.extend(gone);
            if let Some(file) = file {
                arrived.push(file.sha256);
                (added.fetched_files, added.fetched_bytes) =
                    (added.fetched_files + 1, added.fetched_bytes + file.size);
                self.progress
                    .set_message(format!("{} fetched", indicatif::HumanBytes(added.fetched_bytes)));
            }
            if settled.elapsed() > SETTLE_EVERY {
                self.repository.settle(&std::mem::take(&mut arrived))?;
                settled = Instant::now();
            }
        }
        self.repository.settle(&arrived).map(|()| purged)
    }

    /// Of files with the same content, the one that gave it, and those that are purged.
    async fn fetch_any<'a>(
        &self,
        twins: Vec<&'a WantedFile>,
    ) -> Result<(Option<&'a WantedFile>, Vec<&'a str>)> {
        let (mut purged, mut faults) = (Vec::new(), Vec::new());
        for file in twins {
            match self.fetch(file).await {
                Ok(()) => return Ok((Some(file), purged)),
                Err(error) if error.kind() == ErrorKind::NotFound => purged.push(&*file.path),
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    faults.push(format!("{:?} is not in the backup: {error}", file.path));
                }
                Err(error) => return Err(error),
            }
        }
        faults.into_iter().for_each(self.report);
        Ok((None, purged))
    }

    async fn fetch(&self, file: &WantedFile) -> Result<()> {
        let name = percent_encode(file.path.rsplit('/').next().unwrap_or_default());
        let url = format!("{}?directory={}&name={name}", self.url, file.directory);
        let path = self.repository.incoming(&hex::encode(file.sha256));
        let mut fault = String::new();
        for _ in 0..TRIES {
            let mut response = self
                .server
                .with_retries(async || self.server.send(Method::GET, &url).await)
                .await?;
            // The writes go to the page cache, and take less time than handing them to a thread.
            let (mut out, mut hash) = (File::create(&path).map_err(failed(&path))?, Sha256::new());
            fault = loop {
                match response.chunk().await {
                    Ok(Some(chunk)) => {
                        hash.update(&chunk);
                        out.write_all(&chunk).map_err(failed(&path))?;
                        self.progress.tick();
                    }
                    Ok(None) if hash.finalize()[..] == file.sha256 => return Ok(()),
                    Ok(None) => break "what arrived does not have its SHA-256".to_owned(),
                    Err(error) => break format!("it broke off: {}", cause(&error)),
                }
            };
        }
        Err(Error::corrupt(fault))
    }
}
