//! What a path can turn out not to be.

use crate::{Error, ErrorKind, Path};

pub(crate) fn not_found(path: &Path) -> Error {
    Error::new(ErrorKind::NotFound, format!("{path} does not exist"))
}

pub(crate) fn parent_missing(path: &Path) -> Error {
    let parent = path.parent().unwrap_or_default();
    Error::new(ErrorKind::ParentMissing, format!("there is no folder {parent}"))
}

pub(crate) fn is_directory(path: &Path) -> Error {
    Error::new(ErrorKind::IsDirectory, format!("{path} is a folder"))
}

pub(crate) fn not_directory(path: &Path) -> Error {
    Error::new(ErrorKind::NotDirectory, format!("{path} is a file, not a folder"))
}

pub(crate) fn not_empty(path: &Path) -> Error {
    Error::new(ErrorKind::NotEmpty, format!("{path} is not empty"))
}

pub(crate) fn already_exists(path: &Path) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("{path} already exists"))
}

/// For work that would be incomplete without what a damaged row hides.
pub(crate) fn damaged_below(folder: &Path, name: &str) -> Error {
    Error::corrupt(format!("the entry {name:?} below {folder} is damaged; run `cassdav fsck`"))
}
