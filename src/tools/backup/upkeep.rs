//! Listing, verifying and pruning backups.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, BufRead, BufReader},
    time::{Duration, SystemTime},
};

use indicatif::ProgressBar;
use sha2::{Digest, Sha256};

use super::{
    Counts, Report,
    manifest::ManifestReader,
    repository::{Repository, failed, time_of},
};
use crate::{
    Error, ErrorKind, Result,
    format::{BackupFile, BackupLine},
};

/// The oldest first. The counts of one whose end is damaged are not known.
pub(crate) fn list(repository: &Repository) -> Result<Vec<(String, Option<Counts>)>> {
    let counted = |id: String| {
        let counts = ManifestReader::counts(repository, &id);
        (id, counts)
    };
    Ok(repository.ids()?.into_iter().map(counted).collect())
}

/// Reads every backup, and each piece of content once. Returns how many backups there are.
pub(crate) fn verify(
    repository: &Repository,
    progress: &ProgressBar,
    report: Report,
) -> Result<usize> {
    let (ids, mut sound, mut faulty) = (repository.ids()?, HashSet::new(), HashMap::new());
    progress.set_length(
        ids.iter().filter_map(|id| ManifestReader::counts(repository, id)).map(|it| it.files).sum(),
    );
    for id in &ids {
        for line in ManifestReader::open(repository, id)? {
            match line {
                Ok(BackupLine::File(file)) => {
                    progress.inc(1);
                    if sound.contains(&short(&file.sha256)) {
                        continue;
                    }
                    match faulty.get(&file.sha256).cloned().or_else(|| fault_of(repository, &file))
                    {
                        Some(fault) => {
                            report(format!(
                                "backup {id} cannot give {:?}: {fault}",
                                file.path.to_string()
                            ));
                            faulty.insert(file.sha256, fault);
                        }
                        None => _ = sound.insert(short(&file.sha256)),
                    }
                }
                Ok(BackupLine::Damaged { path }) => {
                    report(format!(
                        "backup {id} cannot give {:?}: it was damaged on the server",
                        path.to_string()
                    ));
                }
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::Corrupt => report(error.to_string()),
                Err(error) => return Err(error),
            }
        }
    }
    Ok(ids.len())
}

/// Damaged content gets another name, so that the next backup fetches it again.
fn fault_of(repository: &Repository, file: &BackupFile) -> Option<String> {
    let path = repository.content(&file.sha256);
    let hash = || {
        let (mut reader, mut hash) = (
            BufReader::with_capacity(file.size.clamp(1, 1 << 20) as usize, File::open(&path)?),
            Sha256::new(),
        );
        while let length @ 1.. = reader.fill_buf()?.len() {
            hash.update(reader.buffer());
            reader.consume(length);
        }
        io::Result::Ok(hash.finalize())
    };
    match hash() {
        Ok(hash) if hash[..] == file.sha256 => None,
        Ok(_) => {
            _ = fs::rename(&path, path.with_extension("damaged"));
            Some("its content does not have its SHA-256".to_owned())
        }
        Err(error) => Some(format!("its content cannot be read: {error}")),
    }
}

/// Removes the backups that are older than `span`, but never the newest, and then the content that
/// no other needs. Returns how many backups and bytes went.
pub(crate) fn prune(repository: &Repository, span: Duration) -> Result<(usize, u64)> {
    let (mut kept, oldest) = (repository.ids()?, SystemTime::now().checked_sub(span));
    let count = kept.partition_point(|id| time_of(id) < oldest).min(kept.len().saturating_sub(1));
    let (old, mut needed) = (kept.drain(..count).collect::<Vec<_>>(), HashSet::new());
    for id in &kept {
        for line in ManifestReader::open(repository, id)? {
            let line = line.map_err(|error| {
                Error::new(error.kind(), format!("nothing was pruned, since {error}"))
            })?;
            if let BackupLine::File(file) = line {
                needed.insert(short(&file.sha256));
            }
        }
    }
    for path in old.iter().map(|id| repository.manifest(id)) {
        fs::remove_file(&path).map_err(failed(&path))?;
    }
    repository.sync_manifests()?;
    let sweep = || {
        let mut freed = 0;
        for folder in fs::read_dir(repository.contents())? {
            for file in fs::read_dir(folder?.path()).into_iter().flatten() {
                let file = file?;
                let sha256 = file
                    .path()
                    .file_stem()
                    .and_then(|name| hex::decode_to_array(name.as_encoded_bytes()).ok());
                if sha256.is_some_and(|sha256| !needed.contains(&short(&sha256))) {
                    freed += file.metadata()?.len();
                    fs::remove_file(file.path())?;
                }
            }
        }
        Ok(freed)
    };
    Ok((old.len(), sweep().map_err(failed(&repository.contents()))?))
}

/// Enough of a SHA-256 to tell it from all others, in half the memory.
fn short(sha256: &[u8; 32]) -> [u8; 16] {
    std::array::from_fn(|at| sha256[at])
}
