//! What must hold for a write to go ahead.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Entry, Path};

/// Conditions on the entry that an operation names first. They are decided in the commit itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Conditions {
    /// The entry must exist and match.
    pub if_match: Option<Tags>,
    /// The entry must be missing or not match.
    pub if_none_match: Option<Tags>,
    /// The entry must not be newer, to the second, nor may its path have held other content under
    /// that date or since. Ignored beside `if_match`.
    pub if_unmodified_since: Option<SystemTime>,
    /// WebDAV's `If`: unless it is empty, one list must hold. Every token in it counts as submitted.
    pub(crate) lists: Vec<StateList>,
    /// Who acts: lock tokens count only for the user who took the lock.
    pub(crate) user: Option<String>,
    pub(crate) actor: Actor,
    /// The path is a key of S3. Missing folders are made as implied ones, but never one at the top,
    /// and implied folders with no key in them give way to a file.
    pub(crate) by_key: bool,
}

/// What follows from who acts. The default limits nothing and records nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Actor {
    /// What the history records as the author of a change.
    pub name: Option<String>,
    /// The id of the token that they came by.
    pub token: Option<uuid::Uuid>,
    /// For a purge, where the past may be erased. For a rewind, from where entries may be moved back.
    pub scope: Scope,
    /// Of new entries.
    pub owner: Option<String>,
    pub group: Option<String>,
    /// The name must be free, or hold a file that this user added so and has not finished.
    pub adds_only: bool,
    /// For a caller who is no user, what tells it from others who go by the same name.
    pub guest_id: Option<String>,
    /// A missing folder on the way is made only at this depth or below.
    pub makes_parents_from: usize,
    /// Others' locks that were taken at this depth or below may be ended.
    pub breaks_locks_from: Option<usize>,
}

/// A set of ETags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tags {
    /// Matches any entry that exists.
    Any,
    /// Matches these values of [`Entry::etag`](crate::Entry::etag). A folder also matches its
    /// [`id`](crate::Entry::id), whatever it holds.
    OneOf(Vec<String>),
}

/// How a client names the state that it expects an entry to be in.
pub(crate) enum Validator<'a> {
    ETag(&'a Tags),
    Date(SystemTime),
}

/// Holds when each of its terms holds for `path`. Its JSON is part of the store's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateList {
    /// `None` for a resource that is not ours, which has no ETag and no lock.
    pub path: Option<Path>,
    pub terms: Vec<StateTerm>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateTerm {
    pub negated: bool,
    pub state: StateToken,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StateToken {
    /// Unquoted.
    ETag(String),
    LockToken(Uuid),
    /// It is judged before the operation begins, and not in its commit.
    SyncToken {
        token: String,
        current: bool,
    },
    /// A token that is not of our making, such as `DAV:no-lock`. It matches nothing.
    ForeignToken,
}

impl Tags {
    pub(crate) fn matches(&self, etag: Option<&str>) -> bool {
        etag.is_some_and(|etag| self.matches_if(|tag| tag == etag))
    }

    /// For an entry that exists.
    pub(crate) fn matches_if(&self, fits: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Any => true,
            Self::OneOf(tags) => tags.iter().any(|tag| fits(tag)),
        }
    }
}

impl StateList {
    pub(crate) fn of_etag(path: &Path, etag: &str) -> Self {
        let terms = vec![StateTerm { negated: false, state: StateToken::ETag(etag.to_owned()) }];
        Self { path: Some(path.clone()), terms }
    }
}

impl Conditions {
    /// Whether the state of a file can make them fail.
    pub(crate) fn may_refuse(&self) -> bool {
        self.if_match.is_some()
            || self.if_none_match.is_some()
            || self.if_unmodified_since.is_some()
            || !self.lists.is_empty()
            || self.actor.adds_only
    }

    /// They hold for this very content, or this very folder.
    pub(crate) fn on(entry: &Entry) -> Self {
        Self { if_match: Some(Tags::OneOf(vec![entry.identity_tag()])), ..Self::default() }
    }

    /// `if_match`, or else `if_unmodified_since`: RFC 9110 has the date ignored beside a tag.
    pub(crate) fn validator(&self) -> Option<Validator<'_>> {
        let date = self.if_unmodified_since.map(Validator::Date);
        self.if_match.as_ref().map(Validator::ETag).or(date)
    }

    /// Whether an ETag of `path` is named, and not just a folder's id.
    pub(crate) fn name_etag_of(&self, path: &Path, is_subject: bool) -> bool {
        let stated = [&self.if_match, &self.if_none_match].into_iter().filter(|_| is_subject);
        let stated = stated.flat_map(|tags| match tags {
            Some(Tags::OneOf(tags)) => &tags[..],
            _ => &[],
        });
        let lists = self.lists.iter().filter(|list| list.path.as_ref() == Some(path));
        let listed = lists.flat_map(|list| &list.terms).filter_map(|term| match &term.state {
            StateToken::ETag(tag) => Some(tag),
            _ => None,
        });
        stated.chain(listed).any(|tag| Uuid::try_parse(tag).is_err())
    }

    /// The mark on a file that is written by someone who may only add files.
    pub(crate) fn added_by(&self) -> Option<String> {
        let adder = self.actor.guest_id.as_ref().or(self.user.as_ref());
        self.actor.adds_only.then(|| adder.cloned().unwrap_or_default())
    }

    pub(crate) fn submitted_tokens(&self) -> impl Iterator<Item = Uuid> {
        self.lists.iter().flat_map(|list| &list.terms).filter_map(|term| match term.state {
            StateToken::LockToken(token) => Some(token),
            _ => None,
        })
    }
}

/// The subtrees in which someone has a right. The default is the whole tree.
// Its JSON is part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scope(pub Option<Vec<Path>>);

impl Scope {
    pub fn of(roots: Vec<Path>) -> Self {
        Self(Some(roots).filter(|roots| !roots.iter().any(Path::is_root)))
    }

    pub fn is_everywhere(&self) -> bool {
        self.0.is_none()
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.0.as_ref().is_none_or(|roots| roots.iter().any(|root| path.starts_with(root)))
    }
}
