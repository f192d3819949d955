//! What the change feed tells, and a reader's place in it.

use std::{fmt, str::FromStr, time::Duration};

use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::{ChangeKind, Event};
use crate::{Error, ErrorKind, Path, Result, env::Millis};

pub(crate) const FEED_SHARDS: usize = 4;
const POSITION_BYTES: usize = 18;

/// What has changed in the file system, for clients that keep a copy.
#[async_trait]
pub(crate) trait ChangeFeed: Send + Sync {
    /// Reads the change feed for `path` and all below it. Nothing need have that path.
    async fn changes(&self, path: &Path, options: ChangesOptions) -> Result<Changes>;
}

/// How to read the feed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ChangesOptions {
    /// Without it there are no changes, only the present cursor.
    pub since: Option<Cursor>,
    /// How long to wait for a first change.
    pub wait: Duration,
    /// Whether each event is a change of its own, in place of those that it implies.
    pub with_events: bool,
}

/// One page of the feed.
#[derive(Debug)]
pub(crate) struct Changes {
    /// In no order that means anything.
    pub changes: Vec<ChangedPath>,
    /// Where to go on.
    pub next: Cursor,
    /// The page ended before the feed did.
    pub more: bool,
}

/// A reason to look at a path again. It may come more than once.
#[derive(Clone, Debug)]
pub(crate) struct ChangedPath {
    /// The path that was asked about, or one below it.
    pub path: Path,
    /// What was seen to happen there.
    pub kind: ChangeKind,
    /// Just after this change.
    pub cursor: Cursor,
    /// When it happened, or a moment later.
    pub time: Millis,
    /// `path` is one of its ends.
    pub event: Option<Box<Event>>,
}

/// A place in one store's feed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Cursor(pub [Position; FEED_SHARDS]);

/// The end of a batch in one shard, and some changes into the next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Position {
    pub offset: u64,
    /// That batch's own, so that no other store, and no other past of this one, takes the cursor.
    pub tag: u64,
    pub skip: u16,
}

impl Cursor {
    pub fn expired() -> Error {
        let message = "the cursor is too old, or not of this store; \
                       take a new one, and then list everything again";
        Error::new(ErrorKind::CursorExpired, message)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = Vec::new();
        for Position { offset, tag, skip } in self.0 {
            bytes.put_u64(offset);
            bytes.put_u64(tag);
            bytes.put_u16(skip);
        }
        out.write_str(&URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok();
        let bytes = bytes.filter(|bytes| bytes.len() == FEED_SHARDS * POSITION_BYTES);
        let mut rest = bytes.as_deref().ok_or_else(Self::expired)?;
        Ok(Self(std::array::from_fn(|_| Position {
            offset: rest.get_u64(),
            tag: rest.get_u64(),
            skip: rest.get_u16(),
        })))
    }
}

impl TryFrom<String> for Cursor {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}
