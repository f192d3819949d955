//! Fetching one file: into a partial file, through its check, and to its name.

use std::{io::Write, mem::take, sync::atomic::Ordering::Relaxed};

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::{
    Mirror,
    disk::PartialFile,
    local_copy::{LocalCopy, PendingFile},
    remote::Download,
};
use crate::{Error, ErrorKind, Result, outbound::cause};

const WRITE_BYTES: usize = 1 << 20;
/// A server that restarts breaks a download once. One that finds it corrupt does so every time.
const TRIES: usize = 3;

/// What has arrived of a file.
#[derive(Default)]
struct IncomingFile {
    partial: Option<PartialFile>,
    hasher: Sha256,
}

impl IncomingFile {
    fn write(&mut self, copy: &LocalCopy, buffers: &[Bytes]) -> std::io::Result<PartialFile> {
        let mut partial = self.partial.take().map_or_else(|| copy.disk.partial(), Ok)?;
        for buffer in buffers {
            self.hasher.update(buffer);
            partial.file.write_all(buffer)?;
        }
        Ok(partial)
    }
}

impl Mirror {
    /// What is wrong with this file alone is noted, and holds up no other.
    pub(super) async fn fetch(&self, wanted: PendingFile) -> Result<()> {
        let mut outcome = Ok(());
        for _ in 0..TRIES {
            outcome = match self.remote.download(&wanted.item).await {
                Ok(download) => self.receive(&wanted, download).await,
                Err(error) => match error.kind() {
                    // The feed will tell what became of it.
                    ErrorKind::NotFound => Ok(()),
                    ErrorKind::Unavailable | ErrorKind::Denied => return Err(error),
                    _ => Err(error),
                },
            };
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable) {
                break;
            }
        }
        self.counters.progress.inc(1);
        let Err(error) = outcome else { return Ok(()) };
        self.blocking(move |copy| copy.fail(&wanted.item.path, &error)).await
    }

    async fn receive(&self, wanted: &PendingFile, download: Download) -> Result<()> {
        let Download { mut response, sha256, modified } = download;
        let broke_off = |error| Error::unavailable(format!("it broke off: {}", cause(&error)));
        let (mut incoming, mut buffers) = (IncomingFile::default(), Vec::new());
        let (mut size, mut written) = (0, 0);
        while let Some(buffer) = response.chunk().await.map_err(broke_off)? {
            size += buffer.len();
            buffers.push(buffer);
            if size - written >= WRITE_BYTES {
                let buffers = take(&mut buffers);
                let write = self.blocking(move |copy| {
                    incoming.partial = Some(incoming.write(copy, &buffers)?);
                    Ok(incoming)
                });
                (incoming, written) = (write.await?, size);
                self.counters.progress.tick();
            }
        }
        let wanted = wanted.clone();
        self.blocking(move |copy| {
            let partial = incoming.write(copy, &buffers)?;
            if incoming.hasher.finalize()[..] != sha256 {
                return Err(std::io::Error::other("what arrived does not have its SHA-256"));
            }
            copy.install(&wanted, partial, sha256, modified)
        })
        .await?;
        self.counters.fetched.fetch_add(1, Relaxed);
        self.counters.bytes.fetch_add(size as u64, Relaxed);
        Ok(())
    }
}
