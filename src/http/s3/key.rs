//! From a bucket and a key to a path, and from a version's id to text.

use super::errors::{bad_request, invalid_argument, invalid_request};
use crate::{
    Path,
    http::common::{Problem, percent_encode},
};

/// Of a key that is written. Other protocols make longer ones, which can be read and deleted.
const MAX_KEY_BYTES: usize = 1024;
const NO_VERSION: &str = "null";
pub(super) const FOLDER_HAS_NO_CONTENT: &str =
    "a key that ends in a slash is a folder, and cannot have content";

#[derive(Clone)]
pub(super) struct Key {
    pub path: Path,
    /// It ends in a slash.
    pub is_folder: bool,
}

pub(super) fn bucket_path(bucket: &str) -> Result<Path, Problem> {
    Path::from_names([bucket]).map_err(|error| bad_request("InvalidBucketName", error.to_string()))
}

impl Key {
    /// Fails for a key that the tree cannot hold, and that therefore does not exist.
    pub fn parse(bucket: &str, key: &str) -> Result<Self, Problem> {
        let (names, is_folder) = key.strip_suffix('/').map_or((key, false), |names| (names, true));
        let path = Path::from_names([bucket].into_iter().chain(names.split('/')));
        let unfit = |error| invalid_argument(format!("a key is a path of names, and {error}"));
        Ok(Self { path: path.map_err(unfit)?, is_folder })
    }

    pub fn for_writing(bucket: &str, key: &str) -> Result<Self, Problem> {
        if key.len() > MAX_KEY_BYTES {
            let detail = format!("a key may have {MAX_KEY_BYTES} bytes at most");
            return Err(bad_request("KeyTooLongError", detail));
        }
        Self::parse(bucket, key)
    }

    pub fn require_file(&self) -> Result<(), Problem> {
        if self.is_folder { Err(invalid_request(FOLDER_HAS_NO_CONTENT)) } else { Ok(()) }
    }
}

/// As it is in a URL.
pub(super) fn encode_key(key: &str) -> String {
    key.split('/').map(|name| percent_encode(name).to_string()).collect::<Vec<_>>().join("/")
}

/// That of a file.
pub(super) fn key_of(path: &Path) -> String {
    path.names().skip(1).collect::<Vec<_>>().join("/")
}

pub(super) fn version_text(id: Option<u64>) -> String {
    id.map_or(NO_VERSION.to_owned(), |id| format!("{id:016x}"))
}

/// `None` stands for what has the key now.
pub(super) fn parse_version(text: Option<&str>) -> Result<Option<u64>, Problem> {
    let parse = |text: &str| {
        let id = hex::decode_to_array(text).ok().map(u64::from_be_bytes);
        id.ok_or_else(|| invalid_argument(format!("{text:.80?} is not a version's id")))
    };
    text.filter(|text| *text != NO_VERSION).map(parse).transpose()
}
