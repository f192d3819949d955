//! What the file system keeps in a store's headers and rows, as JSON.
//!
//! All of it is part of the store's format: a change must still read what earlier releases wrote.

mod backup;
mod content;
mod date_history;
mod directory;
mod feed;
#[cfg(test)]
mod golden;
mod header;
mod history;
mod inode;
mod name_index;
mod registry;
mod rewind;
#[cfg(test)]
mod round_trip;
mod rules;
mod totals;
mod upload;
mod vacated_names;
mod work;

use std::fmt::Display;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

pub(crate) use self::{
    backup::*, content::*, date_history::*, directory::*, feed::*, header::*, history::*, inode::*,
    name_index::*, registry::*, rewind::*, rules::*, totals::*, upload::*, vacated_names::*,
    work::*,
};
use crate::{Error, ErrorKind, Result, store::Section};
pub(crate) use crate::{api::time::system_time, env::Millis};

/// Decides every change to the shape of the folder tree. The root's entry is its one entry, named "".
pub(crate) const NAMESPACE: Uuid = Uuid::from_u128(1);
pub(crate) const ROOT: Uuid = Uuid::from_u128(2);
/// Holds the users, groups, tokens and hooks, so that a change to several is one commit.
pub(crate) const ACCOUNTS: Uuid = Uuid::from_u128(3);
/// The partitions of the work queue, of share links and of browsers' sessions. The first few also index locks.
pub(crate) const SHARDS: u8 = 16;
pub(crate) const LOCK_SHARDS: u8 = 4;

pub(crate) fn shard(number: u8) -> Uuid {
    Uuid::from_u128(0x100 + u128::from(number))
}

/// Whether a partition is among those that a new store has.
pub(crate) fn is_founding(partition: Uuid) -> bool {
    [NAMESPACE, ROOT, ACCOUNTS].into_iter().chain((0..SHARDS).map(shard)).any(|id| id == partition)
}

/// `false` for a section that only other partitions have, which spares whoever reads all rows a scan.
pub(crate) fn may_have(partition: Uuid, section: Section) -> bool {
    match section {
        Section::Accounts | Section::Hooks => partition == ACCOUNTS,
        Section::Segments => is_of_feed(partition),
        _ => true,
    }
}

/// An entry's time in milliseconds since the Unix epoch, before which clients may set it.
pub(crate) type Timestamp = i64;

/// A number as text that sorts as the number does.
pub(crate) fn sortable(number: u64) -> String {
    hex::encode(number.to_be_bytes())
}

/// Splits a row's name that begins with a `sortable` number.
pub(crate) fn split_sortable(name: &str) -> Result<(u64, &str)> {
    name.split_at_checked(16)
        .and_then(|(number, rest)| Some((u64::from_str_radix(number, 16).ok()?, rest)))
        .ok_or_else(|| Error::corrupt(format!("the stored row name {name:?} is damaged")))
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("stored types have only text keys").into()
}

pub(crate) fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    let damaged = |error: &dyn Display| Error::corrupt(format!("a stored row is damaged: {error}"));
    // Checking the text once is quicker than checking each string in it.
    let text = str::from_utf8(value).map_err(|error| damaged(&error))?;
    serde_json::from_str(text).map_err(|error| damaged(&error))
}

/// For work that must go on without a damaged row, but not past a fault of the store.
pub(crate) fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Corrupt => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
