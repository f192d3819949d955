//! The folder that holds the backups.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, ErrorKind::NotFound},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::{Error, Result};

const MANIFESTS: &str = "manifests";
const CONTENT: &str = "content";
/// What is not known to be on disk yet.
const INCOMING: &str = "incoming";
const LOCK: &str = "lock";
const SUFFIX: &str = ".jsonl";
const ID_FORMAT: &str = "%Y%m%dT%H%M%S%.3fZ";

pub(crate) struct Repository {
    root: PathBuf,
    _lock: Option<File>,
}

impl Repository {
    /// Makes the folder if need be, and keeps every other run out of it.
    pub fn for_adding(root: &Path) -> Result<Self> {
        let make = || {
            DirBuilder::new().recursive(true).mode(0o700).create(root)?;
            let is_ours = |name: &_| {
                [MANIFESTS, CONTENT, INCOMING, LOCK, "lost+found"].iter().any(|it| name == *it)
            };
            let names: Vec<_> = fs::read_dir(root)?
                .map(|it| it.map(|it| it.file_name()))
                .collect::<Result<_, _>>()?;
            if !root.join(MANIFESTS).is_dir()
                && !names.iter().all(|it: &std::ffi::OsString| is_ours(it.as_os_str()))
            {
                return Err(io::Error::other("it holds other files; give an empty folder"));
            }
            if fs::metadata(root)?.permissions().mode() & 0o077 != 0 {
                fs::set_permissions(root, Permissions::from_mode(0o700))?;
            }
            [MANIFESTS, CONTENT].iter().try_for_each(|name| fs::create_dir_all(root.join(name)))?;
            File::create(root.join(LOCK)).map(drop)
        };
        make().map_err(failed(root))?;
        let repository = Self::open(root, true)?;
        let incoming = root.join(INCOMING);
        unless_missing(fs::remove_dir_all(&incoming))
            .and_then(|_| fs::create_dir(&incoming))
            .map_err(failed(&incoming))?;
        Ok(repository)
    }

    /// Runs that only read may share it. It works on a disk that is read-only.
    pub fn open(root: &Path, is_writer: bool) -> Result<Self> {
        if !root.join(MANIFESTS).is_dir() {
            return Err(Error::invalid(format!("{} holds no backups of cassdav", root.display())));
        }
        let lock =
            unless_missing(File::options().read(true).write(is_writer).open(root.join(LOCK)));
        let lock = lock.map_err(failed(root))?;
        let locked =
            lock.as_ref().map(|it| if is_writer { it.try_lock() } else { it.try_lock_shared() });
        match locked {
            Some(Err(fs::TryLockError::WouldBlock)) => Err(Error::invalid(format!(
                "another cassdav is using {}; wait for it to end",
                root.display()
            ))),
            Some(Err(fs::TryLockError::Error(error))) => Err(failed(root)(error)),
            _ => Ok(Self { root: root.to_owned(), _lock: lock }),
        }
    }

    /// The oldest first.
    pub fn ids(&self) -> Result<Vec<String>> {
        let folder = self.root.join(MANIFESTS);
        let names = fs::read_dir(&folder)
            .and_then(|all| all.map(|it| Ok(it?.file_name())).collect::<io::Result<Vec<_>>>());
        let names = names.map_err(failed(&folder))?;
        let ids = names.iter().filter_map(|name| name.to_str()?.strip_suffix(SUFFIX));
        let mut ids: Vec<_> = ids.filter(|id| time_of(id).is_some()).map(str::to_owned).collect();
        ids.sort();
        Ok(ids)
    }

    pub(super) fn manifest(&self, id: &str) -> PathBuf {
        self.root.join(MANIFESTS).join(format!("{id}{SUFFIX}"))
    }

    pub(super) fn content(&self, sha256: &[u8; 32]) -> PathBuf {
        let name = hex::encode(sha256);
        self.contents().join(&name[..2]).join(name)
    }

    pub(super) fn contents(&self) -> PathBuf {
        self.root.join(CONTENT)
    }

    pub(super) fn incoming(&self, name: &str) -> PathBuf {
        self.root.join(INCOMING).join(name)
    }

    /// Gives files that have arrived their names, once they are on disk. One sync serves them all.
    pub(super) fn settle(&self, arrived: &[[u8; 32]]) -> Result<()> {
        if !arrived.is_empty() {
            self.sync()?;
        }
        for sha256 in arrived {
            let (from, to) = (self.incoming(&hex::encode(sha256)), self.content(sha256));
            let renamed = fs::rename(&from, &to).or_else(|_| {
                fs::create_dir_all(to.parent().unwrap_or(&self.root))?;
                fs::rename(&from, &to)
            });
            renamed.map_err(failed(&to))?;
        }
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<()> {
        File::open(&self.root)
            .and_then(|root| Ok(rustix::fs::syncfs(root)?))
            .map_err(failed(&self.root))
    }

    pub(super) fn sync_manifests(&self) -> Result<()> {
        let folder = self.root.join(MANIFESTS);
        File::open(&folder).and_then(|folder| folder.sync_all()).map_err(failed(&folder))
    }
}

pub(super) fn id_of(time: SystemTime) -> String {
    jiff::Timestamp::try_from(time).unwrap_or_default().strftime(ID_FORMAT).to_string()
}

pub(super) fn time_of(id: &str) -> Option<SystemTime> {
    id.parse::<jiff::Timestamp>().ok()?.try_into().ok()
}

pub(super) fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::configuration(format!("{}: {error}", path.display()))
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == NotFound { Ok(None) } else { Err(error) })
}
