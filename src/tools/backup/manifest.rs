//! Writing and reading a backup's manifest, a line at a time.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    path::PathBuf,
};

use sha2::{Digest, Sha256};

use super::{
    Counts,
    repository::{Repository, failed},
};
use crate::{
    Error, Result,
    format::{BackupLine, decode, encode},
};

/// No entry has a longer one, so damage cannot make a line take all memory.
const MAX_LINE_BYTES: u64 = 64 << 20;
const MAX_END_BYTES: u64 = 512;

pub(super) struct ManifestWriter {
    path: PathBuf,
    file: BufWriter<File>,
    hash: Sha256,
    pub counts: Counts,
}

impl ManifestWriter {
    pub fn create(repository: &Repository) -> Result<Self> {
        let path = repository.incoming("manifest");
        let file = BufWriter::with_capacity(1 << 20, File::create(&path).map_err(failed(&path))?);
        Ok(Self { path, file, hash: Sha256::new(), counts: Counts::default() })
    }

    /// `line` has its line break.
    pub fn write(&mut self, line: &[u8]) -> Result<()> {
        self.hash.update(line);
        self.file.write_all(line).map_err(failed(&self.path))
    }

    pub fn finish(mut self, repository: &Repository, id: &str) -> Result<()> {
        let Counts { files, directories, bytes } = self.counts;
        let end = BackupLine::End {
            files,
            directories,
            bytes,
            sha256: self.hash.clone().finalize().into(),
        };
        self.write(&[&encode(&end)[..], b"\n"].concat())?;
        self.file
            .flush()
            .and_then(|()| self.file.get_ref().sync_all())
            .map_err(failed(&self.path))?;
        fs::rename(&self.path, repository.manifest(id)).map_err(failed(&self.path))?;
        repository.sync_manifests()
    }
}

/// Gives each line, and `Corrupt` for each fault that it finds. It goes on after those.
pub(super) struct ManifestReader {
    path: PathBuf,
    /// `None` after its end.
    file: Option<BufReader<File>>,
    hash: Sha256,
    number: u64,
}

impl ManifestReader {
    pub fn open(repository: &Repository, id: &str) -> Result<Self> {
        let path = repository.manifest(id);
        let file =
            Some(BufReader::with_capacity(1 << 20, File::open(&path).map_err(failed(&path))?));
        Ok(Self { path, file, hash: Sha256::new(), number: 0 })
    }

    /// What its last line says, unless that is damaged.
    pub fn counts(repository: &Repository, id: &str) -> Option<Counts> {
        let (mut file, mut tail) = (File::open(repository.manifest(id)).ok()?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(MAX_END_BYTES)))
            .ok()?;
        file.read_to_end(&mut tail).ok()?;
        match decode(tail.trim_ascii_end().rsplit(|&byte| byte == b'\n').next()?).ok()? {
            BackupLine::End { files, directories, bytes, .. } => {
                Some(Counts { files, directories, bytes })
            }
            _ => None,
        }
    }

    fn damaged(&self, how: &str) -> Option<Result<BackupLine>> {
        Some(Err(Error::corrupt(format!("{} is damaged: {how}", self.path.display()))))
    }
}

impl Iterator for ManifestReader {
    type Item = Result<BackupLine>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut file, mut line) = (self.file.take()?, Vec::new());
        match file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            Ok(0) => return self.damaged("its end is missing, and with it any number of files"),
            Ok(_) => self.number += 1,
            Err(error) => return Some(Err(failed(&self.path)(error))),
        }
        let decoded = match decode(&line) {
            Ok(BackupLine::End { sha256, .. }) if self.hash.clone().finalize()[..] == sha256 => {
                return None;
            }
            Ok(BackupLine::End { .. }) => return self.damaged("it does not have its SHA-256"),
            Ok(decoded) => Some(Ok(decoded)),
            Err(_) => {
                let beginning = String::from_utf8_lossy(&line[..line.len().min(200)]);
                self.damaged(&format!(
                    "line {} cannot be read; it begins {beginning:?}",
                    self.number
                ))
            }
        };
        self.hash.update(&line);
        self.file = Some(file);
        decoded
    }
}
