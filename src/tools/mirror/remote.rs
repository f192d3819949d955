//! The server, as the mirror asks it. Only its own word that a path is absent counts as that.

use std::{
    iter,
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{Method, Response};
use serde::Deserialize;

use super::manifest::{MAX_KEY_BYTES, key};
use crate::{
    Error, ErrorKind, Path, Result,
    api::{
        Name, percent_encode,
        time::{parse_http_date, parse_rfc3339},
    },
    tools::client::{Server, not_a_folder},
};

/// An entry on the server.
#[derive(Clone)]
pub(super) struct Item {
    /// Its last name is spelled as it is stored.
    pub path: Path,
    pub directory: bool,
    pub size: u64,
    pub modified: SystemTime,
    pub sha256: Option<[u8; 32]>,
    /// The server cannot tell what it is.
    pub damaged: bool,
    etag: String,
}

pub(super) struct Listing {
    pub items: Vec<Item>,
    pub next: Option<String>,
}

pub(super) struct Change {
    pub path: Path,
    pub tree: bool,
}

#[derive(Deserialize)]
pub(super) struct Changes<T = Change> {
    pub changes: Vec<T>,
    pub next: String,
    pub more: bool,
}

/// A file as it is now, which may be newer than was listed.
pub(super) struct Download {
    pub response: Response,
    pub sha256: [u8; 32],
    pub modified: SystemTime,
}

#[derive(Deserialize)]
struct EntryJson {
    path: String,
    directory: bool,
    size: u64,
    modified: String,
    sha256: Option<String>,
    #[serde(default)]
    damaged: bool,
    etag: String,
}

/// The mirrored folder.
pub(super) struct Remote {
    server: Server,
    top: Path,
    feed: String,
}

impl Remote {
    pub fn new(server: Server, top: Path) -> Self {
        let feed = format!(
            "{}/-/changes?path={}",
            server.root_url(&top),
            percent_encode(&top.to_string())
        );
        Self { server, top, feed }
    }

    pub async fn changes(&self, since: Option<&str>, wait: Duration) -> Result<Changes> {
        #[derive(Deserialize)]
        struct ChangeJson {
            path: String,
            tree: bool,
        }
        let (since, wait) = (percent_encode(since.unwrap_or_default()), wait.as_secs());
        let url = format!("{}&since={since}&wait={wait}", self.feed);
        let Changes::<ChangeJson> { changes, next, more } = self.server.document(&url).await?;
        let relative = |ChangeJson { path, tree }| Ok(Change { path: self.relative(&path)?, tree });
        Ok(Changes {
            changes: changes.into_iter().map(relative).collect::<Result<_>>()?,
            next,
            more,
        })
    }

    /// `None` if nothing is there. For the mirrored folder itself, that is an error.
    pub async fn stat(&self, path: &Path) -> Result<Option<Item>> {
        let item = match self.server.document(&(self.url(path) + "?stat")).await {
            Err(error) if is_absent(&error) && !path.is_root() => return Ok(None),
            entry => self.item(entry?)?,
        };
        match item {
            _ if item.path != *path => Err(Error::invalid(format!("the server mistook {path}"))),
            _ if path.is_root() && !item.directory => Err(not_a_folder(&self.server.url)),
            _ => Ok(Some(item)),
        }
    }

    /// A page of all that is below `folder`, in the order of [`key`]. `cursor` stands for `after`.
    pub async fn list(&self, folder: &Path, cursor: Option<&str>, after: &Path) -> Result<Listing> {
        #[derive(Deserialize)]
        struct ListingJson {
            entries: Vec<EntryJson>,
            // So that a missing member does not pass for the last page.
            #[serde(deserialize_with = "Option::deserialize")]
            next: Option<String>,
        }
        let cursor = percent_encode(cursor.unwrap_or_default());
        let url = format!("{}?recursive&after={cursor}", self.url(folder));
        let ListingJson { entries, next } = self.server.document(&url).await?;
        let items: Vec<_> = entries.into_iter().map(|it| self.item(it)).collect::<Result<_>>()?;
        let keys = iter::once(after).chain(items.iter().map(|item| &item.path)).map(key);
        if !keys.is_sorted_by(|a, b| a < b) || !items.iter().all(|it| it.path.starts_with(folder)) {
            return Err(Error::invalid(format!("the listing of {folder} is out of order")));
        }
        Ok(Listing { items, next })
    }

    pub async fn download(&self, item: &Item) -> Result<Download> {
        let url = self.url(&item.path);
        let response =
            self.server.with_retries(async || self.server.send(Method::GET, &url).await).await?;
        let header = |name| response.headers().get(name)?.to_str().ok();
        let stated = || {
            let digest = header("repr-digest")?.strip_prefix("sha-256=:")?.strip_suffix(':')?;
            let modified = parse_http_date(header("last-modified")?)?;
            Some((STANDARD.decode(digest).ok()?.try_into().ok()?, modified))
        };
        let listed = item.sha256.map(|sha256| (sha256, item.modified));
        let newer = stated().filter(|_| header("etag") != Some(&item.etag));
        let checksum_and_time =
            newer.or(listed).ok_or_else(|| Error::invalid("the server gives no SHA-256"));
        checksum_and_time.map(|(sha256, modified)| Download { response, sha256, modified })
    }

    fn url(&self, path: &Path) -> String {
        let names: Vec<_> = path.names().map(|name| percent_encode(name).to_string()).collect();
        format!("{}/{}", self.server.url, names.join("/"))
    }

    fn item(&self, entry: EntryJson) -> Result<Item> {
        let EntryJson { path, directory, size, modified, sha256, damaged, etag } = entry;
        let modified = parse_rfc3339(&modified)
            .ok_or_else(|| Error::invalid(format!("the time of {path:?} is malformed")))?;
        let sha256 = sha256.and_then(|text| hex::FromHex::from_hex(text).ok());
        Ok(Item { path: self.relative(&path)?, directory, size, modified, sha256, damaged, etag })
    }

    /// No name that passes can lead anywhere but down.
    fn relative(&self, text: &str) -> Result<Path> {
        let mut names = text.split('/').filter(|name| !name.is_empty());
        let parsed = (text.len() < MAX_KEY_BYTES).then(|| {
            names.try_fold(Path::root(), |path, name| Name::new(name).map(|name| path.child(name)))
        });
        match parsed {
            Some(Ok(path)) if path.starts_with(&self.top) && key(&path).len() < MAX_KEY_BYTES => {
                Ok(path.below(self.top.depth()))
            }
            _ => Err(Error::invalid(format!(
                "the server named {text:.200?}, no path below {}",
                self.top
            ))),
        }
    }
}

/// A listing of the folder above would not show the path either.
pub(super) fn is_absent(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Forbidden)
}
