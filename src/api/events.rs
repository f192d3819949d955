//! The record of who did what.

use std::{fmt, str::FromStr};

use async_trait::async_trait;
use serde::{Deserialize, Serialize, de::value::StrDeserializer};
use serde_json::{Map, Value};
use uuid::{Builder, Uuid};

use super::{
    Actor, Path,
    time::{rfc3339, system_time},
};
use crate::{Error, Result, env::Millis};

#[async_trait]
pub(crate) trait Audit: Send + Sync {
    /// A page of the events that are still kept, each once.
    async fn events(&self, query: EventQuery) -> Result<EventPage>;
}

/// Its JSON is part of the store's format. Clients get its [`document`](Self::document).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Event {
    /// Of version 7, so it holds the event's time and sorts by it. Nil until it is recorded.
    pub id: Uuid,
    pub op: Op,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<Path>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Path>,
    /// A user's name, or `link:ID`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<Uuid>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub directory: bool,
    /// A file's size and ETag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<(u64, String)>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub details: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Op {
    Create,
    Update,
    Delete,
    Purge,
    Move,
    Copy,
    Restore,
    SignIn,
    SignInFailure,
    UserCreate,
    UserUpdate,
    UserDelete,
    UsersReload,
    GroupUpdate,
    GroupDelete,
    TokenCreate,
    TokenRevoke,
    ShareCreate,
    ShareUpdate,
    ShareRevoke,
    RulesUpdate,
    HookCreate,
    HookDelete,
    Rewind,
    Backup,
    /// Only ever sent to a hook, as is `Test`.
    Gap,
    Test,
}

impl Op {
    pub const OF_FILES: [Self; 7] = {
        use Op::*;
        [Create, Update, Delete, Purge, Move, Copy, Restore]
    };
    const OF_ACCESS: [Self; 18] = {
        use Op::*;
        [
            SignIn,
            SignInFailure,
            UserCreate,
            UserUpdate,
            UserDelete,
            UsersReload,
            GroupUpdate,
            GroupDelete,
            TokenCreate,
            TokenRevoke,
            ShareCreate,
            ShareUpdate,
            ShareRevoke,
            RulesUpdate,
            HookCreate,
            HookDelete,
            Rewind,
            Backup,
        ]
    };

    /// All but those that only a hook gets.
    pub fn recorded() -> impl Iterator<Item = Self> {
        Self::OF_FILES.into_iter().chain(Self::OF_ACCESS)
    }

    pub fn is_of_files(self) -> bool {
        Self::OF_FILES.contains(&self)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl FromStr for Op {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::deserialize(StrDeserializer::<serde::de::value::Error>::new(text))
            .map_err(|error| Error::invalid(format!("that is no op: {error}")))
    }
}

/// The ids of one millisecond sort by `number`, of which 12 bits count.
pub(crate) fn event_id(time: Millis, number: u16, random: u64) -> Uuid {
    let mut rest = [0; 10];
    rest[..2].copy_from_slice(&number.to_be_bytes());
    rest[2..].copy_from_slice(&random.to_be_bytes());
    Builder::from_unix_timestamp_millis(time, &rest).into_uuid()
}

pub(crate) fn time_in(event_id: Uuid) -> Millis {
    (event_id.as_u128() >> 80) as Millis
}

impl Event {
    pub fn new(op: Op, actor: &Actor) -> Self {
        Self {
            id: Uuid::nil(),
            op,
            path: None,
            to: None,
            user: actor.name.clone(),
            token: actor.token,
            directory: false,
            file: None,
            details: Map::new(),
        }
    }

    pub fn at(self, path: &Path, directory: bool) -> Self {
        Self { path: Some(path.clone()), directory, ..self }
    }

    /// Adds a detail, unless it is null.
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        let value = serde_json::to_value(value).ok().filter(|it| !it.is_null());
        self.details.extend(value.map(|value| (name.to_owned(), value)));
        self
    }

    pub fn time(&self) -> Millis {
        time_in(self.id)
    }

    pub fn ends(&self) -> impl Iterator<Item = &Path> {
        self.path.iter().chain(&self.to)
    }

    /// What it means at `end` for those who keep a copy.
    pub fn kind_at(&self, end: &Path) -> ChangeKind {
        let is_source = self.path.as_ref() == Some(end);
        match self.op {
            _ if !self.directory => {
                let replaced =
                    self.details.get("replaced").filter(|_| self.to.as_ref() == Some(end));
                if replaced.is_some_and(|it| it == "folder") {
                    ChangeKind::Left
                } else {
                    ChangeKind::File
                }
            }
            // Of the past alone.
            Op::Purge if !self.details.is_empty() => ChangeKind::Folder,
            Op::Delete | Op::Purge | Op::Move if is_source => ChangeKind::Left,
            Op::Restore => ChangeKind::Arrived,
            _ if is_source && self.to.as_ref() != Some(end) => ChangeKind::Folder,
            _ => ChangeKind::Arrived,
        }
    }

    /// About what it takes when stored.
    pub fn weight(&self) -> usize {
        let names = self.ends().flat_map(Path::names).chain(self.user.as_deref());
        let details = self.details.values().map(|value| value.to_string().len() + 16);
        names.map(|name| name.len() + 1).chain(details).sum::<usize>() + 128
    }

    pub fn document(&self) -> EventDocument<'_> {
        EventDocument {
            id: self.id,
            time: rfc3339(system_time(self.time())).to_string(),
            op: self.op,
            path: self.path.as_ref(),
            to: self.to.as_ref(),
            user: self.user.as_deref(),
            token: self.token,
            link: self.user.as_deref().and_then(|name| name.strip_prefix("link:")),
            directory: self.directory,
            size: self.file.as_ref().map(|file| file.0),
            etag: self.file.as_ref().map(|file| format!("\"{}\"", file.1)),
            details: &self.details,
        }
    }
}

/// An event as the feed, the audit and the hooks show it.
#[derive(Serialize)]
pub(crate) struct EventDocument<'a> {
    id: Uuid,
    time: String,
    op: Op,
    pub path: Option<&'a Path>,
    to: Option<&'a Path>,
    user: Option<&'a str>,
    token: Option<Uuid>,
    link: Option<&'a str>,
    directory: bool,
    size: Option<u64>,
    etag: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    details: &'a Map<String, Value>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct EventFilter {
    pub path: Path,
    pub user: Option<String>,
    /// Empty for all.
    pub ops: Vec<Op>,
}

impl EventFilter {
    /// What befalls a folder above `path` as a whole befalls `path` too.
    pub fn admits(&self, event: &Event) -> bool {
        let concerns = |end: &Path| {
            end.starts_with(&self.path)
                || self.path.starts_with(end) && event.kind_at(end).is_tree()
        };
        (self.ops.is_empty() || self.ops.contains(&event.op))
            && (self.user.is_none() || self.user == event.user)
            && (self.path.is_root() || event.ends().any(concerns))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct EventQuery {
    pub filter: EventFilter,
    /// The first time that counts, and the first that does not.
    pub since: Millis,
    pub until: Option<Millis>,
    pub newest_first: bool,
    /// The `next` of the page before.
    pub after: Option<Uuid>,
    pub limit: usize,
    /// For a folder's activity, which takes only the right to read it.
    pub is_of_files_only: bool,
}

/// It may be short, or even empty, and still have a `next`.
#[derive(Debug, Default)]
pub(crate) struct EventPage {
    pub events: Vec<Event>,
    pub next: Option<Uuid>,
}

/// What a change means at one path. It is stored, so its names are part of the store's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChangeKind {
    /// A file came, changed or went.
    File,
    /// A folder was made empty, or its metadata changed.
    Folder,
    /// A folder came with all that it holds.
    Arrived,
    /// A folder went with all that it held.
    Left,
}

impl ChangeKind {
    /// Whether it concerns everything below its path too.
    pub fn is_tree(self) -> bool {
        matches!(self, Self::Arrived | Self::Left)
    }
}
