//! Why a change did not commit.

use uuid::Uuid;

use crate::{
    Error, Path, Result,
    format::{ClaimRef, Usage},
    store::Key,
};

/// All but `Failed` and `ClaimRevoked` call for another attempt.
#[derive(Clone, Debug)]
pub(crate) enum Abort {
    Failed(Error),
    /// What the attempt had looked up has changed.
    Outdated,
    /// A transaction has an intent on this name.
    BlockedByIntent {
        directory: Uuid,
        name: String,
        claim_ref: ClaimRef,
    },
    /// A transaction keeps this folder empty.
    BlockedBySeal {
        path: Path,
        directory: Uuid,
        claim: Uuid,
    },
    /// An appender has the name with this hash to itself.
    BlockedByAppender {
        directory: Uuid,
        name: u64,
    },
    /// The directory has all the inline content that it should.
    InlineFull,
    /// What was done under the claim has been cleaned up.
    ClaimRevoked,
    /// The change adds this much, which the quotas above have not admitted.
    Unadmitted(Usage),
    PartitionMissing,
    /// Never leaves the committer, which reads the row and runs the change again.
    RowUnread(Key),
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Abort> for Error {
    fn from(abort: Abort) -> Self {
        match abort {
            Abort::Failed(error) => error,
            Abort::ClaimRevoked => Self::unavailable(
                "the write was silent for so long that it was cleaned up; send it again",
            ),
            _ => Self::unavailable("other changes kept getting in the way; try again"),
        }
    }
}

/// For clean-up, to which an erased partition is work already done.
pub(crate) fn unless_missing<T>(outcome: Result<T, Abort>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Abort::PartitionMissing) => Ok(None),
        Err(abort) => Err(abort.into()),
    }
}
