//! Backups: a folder of content named by SHA-256, and for each backup a manifest of JSON lines.
//!
//! A backup exists once its manifest has its name, and all its content is on disk before that.

mod fetch;
mod manifest;
mod repository;
mod restore;
mod upkeep;

use std::fmt::{self, Display};

pub(crate) use self::{
    fetch::back_up,
    repository::Repository,
    restore::restore,
    upkeep::{list, prune, verify},
};

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Counts {
    pub files: u64,
    pub directories: u64,
    pub bytes: u64,
}

impl Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { files, directories, bytes } = self;
        write!(out, "files: {files}, directories: {directories}, bytes: {bytes}")
    }
}

/// Told of each thing that cannot be backed up or given back, as a line for people.
pub(crate) type Report<'a> = &'a (dyn Fn(String) + Sync);
