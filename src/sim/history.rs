//! What clients asked for and what they were told, in terms that the model understands.

use bytes::Bytes;
use uuid::Uuid;

use crate::{Entry, ErrorKind, Path, format::sortable};

/// Every name that a schedule uses.
pub const NAMES: [&str; 3] = ["a", "b", "c"];
/// The attribute that updates set.
pub const LABEL: &str = "label";

/// One call, from its invocation to its answer.
#[derive(Clone, Debug)]
pub struct Operation {
    /// Unique. It also names what the call makes: a folder, a label or a lock.
    pub id: u64,
    pub path: Path,
    pub call: Call,
    /// The locks whose tokens it submits.
    pub tokens: Vec<u64>,
    pub retention: Retention,
    /// Positions in the order of all calls and answers.
    pub invoked: u64,
    pub returned: u64,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Create {
        data: Bytes,
        condition: Condition,
        breaks: bool,
    },
    Append {
        data: Bytes,
        condition: Condition,
    },
    /// Of a resumable upload, which any number of calls may ask for.
    Publish {
        upload: Uuid,
        data: Bytes,
        condition: Condition,
    },
    Mkdir,
    Rename {
        to: Path,
        overwrite: bool,
    },
    Copy {
        to: Path,
        overwrite: bool,
    },
    /// To the call's path, of a file that had this ETag and these bytes when its client read it.
    CopyObject {
        from: Path,
        etag: String,
        data: Bytes,
    },
    Delete {
        only_if_empty: bool,
        purge: bool,
    },
    Update,
    Restore(View),
    Lock {
        shared: bool,
        deep: bool,
    },
    Refresh(u64),
    Unlock(u64),
    Stat,
    Read,
    List,
    /// Reads everything, once all else is over.
    FinalRead,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    None,
    Absent,
    Matches(String),
}

/// What the replica that took the call keeps of a name's past.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub enabled: bool,
    /// For longer than any schedule lasts.
    pub long: bool,
    pub versions: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It may have happened, once, at any time since the call.
    Unknown,
    Refused(ErrorKind),
    Done,
    /// The entry, and whether its name was free.
    Wrote(View, bool),
    /// The entry, and the number of locks in force.
    Saw(View, usize),
    /// The file opened, and then its content failed visibly.
    BrokeOff(View),
    /// One for each of `NAMES`.
    Listed(Vec<Option<View>>),
    Observed(Vec<Observation>),
}

/// As much of an entry as the model predicts.
#[derive(Clone, PartialEq)]
pub struct View {
    /// `None` for a folder.
    pub content: Option<(u64, [u8; 32])>,
    pub etag: String,
    pub label: Option<u64>,
}

/// What a final read found at one of the `NAMES` in a folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub path: Path,
    pub present: Option<(View, usize)>,
    pub past: Vec<View>,
}

impl From<&Entry> for View {
    fn from(entry: &Entry) -> Self {
        Self {
            content: entry.sha256.map(|sha256| (entry.size, sha256)),
            // A folder's follows what lies below it, late, which `invariants` checks.
            etag: if entry.directory { sortable(entry.stem) } else { entry.etag.clone() },
            label: entry.attributes.get(LABEL).and_then(|label| label.parse().ok()),
        }
    }
}

impl std::fmt::Debug for View {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.content {
            Some((size, sha256)) => write!(out, "<{size} bytes {}", hex::encode(&sha256[..2]))?,
            None => write!(out, "<folder")?,
        }
        write!(out, " etag {} label {:?}>", &self.etag[..4], self.label)
    }
}

impl std::fmt::Display for Operation {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { id, path, call, tokens, invoked, returned, outcome, .. } = self;
        write!(out, "#{id} [{invoked}..{returned}] {path} ")?;
        match call {
            Call::Rename { to, overwrite } => write!(out, "Rename {to} overwrite {overwrite}")?,
            Call::Copy { to, overwrite } => write!(out, "Copy {to} overwrite {overwrite}")?,
            _ => write!(out, "{call:?}")?,
        }
        write!(out, " tokens {tokens:?} ->")?;
        let Outcome::Observed(observations) = outcome else { return write!(out, " {outcome:?}") };
        observations
            .iter()
            .filter(|it| it.present.is_some() || !it.past.is_empty())
            .try_for_each(|it| write!(out, "\n    {} {:?} past {:?}", it.path, it.present, it.past))
    }
}

impl Call {
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::Stat | Self::Read | Self::List | Self::FinalRead)
    }
}
