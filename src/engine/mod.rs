//! The file system, written once for every store.
//!
//! From the lowest layer up; each uses only those before it.
//!
//! | Module | Job |
//! |---|---|
//! | `commit` | Changes one partition atomically. |
//! | `tree` | Resolves paths, lists directories, and edits dentries and their history. |
//! | `references` | Knows which files need some content, and frees it when none does. |
//! | `txn` | Work of several commits: claims, transactions, and waiting for others' work. |
//! | `content` | Turns streams into chunks and back. |
//! | `totals` | Carries folders' totals up the tree, and admits writes to quotas. |
//! | `feed` | The change feed. |
//! | `ops` | One file for each operation. |
//! | `registry` | Share links, the roster, sessions and the signing key. |
//! | `sweep` | All clean-up. |
//! | `file_system` | Puts them together, behind the traits of `api`. |

mod commit;
mod content;
mod feed;
mod file_system;
mod ops;
mod past;
mod references;
mod registry;
mod settings;
mod sweep;
mod totals;
mod tree;
mod txn;

pub(crate) use self::ops::backups::restorer::Restorer;
pub use self::{file_system::FileSystem, settings::Settings};
#[cfg(test)]
pub(crate) use self::{references::erase_later, txn::append_queue};
