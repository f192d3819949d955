//! The tree of folders and files: finding, listing and changing the dentries of one directory.

pub(super) mod dates;
pub(super) mod dentries;
pub(super) mod edit;
pub(super) mod errors;
pub(super) mod history;
pub(super) mod inodes;
mod lister;
mod location;
pub(super) mod lock_index;
mod outlines;
mod preconditions;
mod resolver;
pub(super) mod resources;
pub(super) mod rules;

pub(super) use self::{
    lister::{
        CachedPage, LEAN_PAGE, ListedInode, Lister, PAGE, PAGE_ROOM, Page, PageCursor,
        scan_dentries, with_name,
    },
    location::{Location, Placed, ResolvedDir},
    outlines::Outlines,
    preconditions::{LockScope, Preconditions},
    resolver::Resolver,
};
