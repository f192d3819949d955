//! Pinning one version of a file.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::{
    Ops,
    versions::{self, Stay},
};
use crate::{
    Entry, Error, File, OpenOptions, Path, Result,
    api::Name,
    engine::{
        content::part_of,
        past::PastEntry,
        references,
        tree::{Location, ResolvedDir},
    },
    format::{Inode, Resource},
};

/// A state of a path, with its content if that is inline.
pub(super) struct Found {
    /// For a past state, no path leads to its directory.
    pub at: Location,
    pub inode: Inode,
    pub inline: Bytes,
    /// `None` for the present one.
    pub exact: Option<bool>,
    pub stay: Stay,
}

impl Found {
    pub fn of_past(PastEntry { dentry, mut inode, exact, .. }: PastEntry, path: &Path) -> Self {
        let at =
            Location { path: path.clone(), dir: ResolvedDir::detached(dentry.directory, None) };
        inode.locks.clear();
        // A version may come from another name.
        if !Name::stored(&inode.name).is_ok_and(|name| name.key() == path.key()) {
            path.name().clone_into(&mut inode.name);
        }
        Self { at, inode, inline: Bytes::new(), exact: Some(exact), stay: Stay::default() }
    }
}

pub(crate) async fn open(ops: &Ops, path: &Path, options: OpenOptions) -> Result<File> {
    let mut found = find(ops, path, &options).await?;
    if found.exact.is_none() {
        ops.resolver.refresh(&mut found.inode).await?;
    }
    Ok(as_file(ops, found))
}

pub(super) fn as_file(ops: &Ops, Found { at, inode, inline, exact, stay }: Found) -> File {
    let (content, resource) = (inode.content.clone(), inode.resource());
    let mut entry = at.entry(inode, ops.now());
    if let Some(exact) = exact {
        entry = Entry {
            is_past: true,
            is_first: false,
            exact,
            place: stay.place,
            until: stay.until,
            ..entry
        };
    }
    let Some(content) = content.filter(|content| inline.is_empty() && content.size > 0) else {
        let read = move |range: Range<u64>| {
            let part = part_of(&inline, range);
            stream::iter((!part.is_empty()).then_some(Ok(part))).boxed()
        };
        return File { entry, content: Arc::new(read) };
    };
    // Only a damaged inode has a size and no reference. Reading it fails.
    let lease = Arc::new(match resource {
        Resource::Content(it) => {
            Some(references::lease_for_download(ops.committer.clone(), it.content))
        }
        _ => None,
    });
    let (contents, path) = (ops.contents.clone(), at.path);
    let read = move |range| {
        // A stream may outlive its file.
        let lease = lease.clone();
        contents.read(&content, range, path.clone()).inspect(move |_| _ = &lease).boxed()
    };
    File { entry, content: Arc::new(read) }
}

/// An inode, present or past.
pub(super) async fn find(ops: &Ops, path: &Path, options: &OpenOptions) -> Result<Found> {
    let past = |entry: PastEntry, stay| Found { stay, ..Found::of_past(entry, path) };
    with_inline(ops, path, || async {
        match options {
            OpenOptions { version: None, at: None } => {
                let (at, inode) = ops.resolver.lookup_existing(path).await?;
                Ok(Found { at, inode, inline: Bytes::new(), exact: None, stay: Stay::default() })
            }
            OpenOptions { version: Some(id), at: None } => {
                Box::pin(versions::lookup(ops, path, id))
                    .await
                    .map(|(entry, stay)| past(entry, stay))
            }
            OpenOptions { version: None, at: Some(time) } => {
                let lookup = async { ops.past_at(path, *time).await?.lookup(path).await };
                Box::pin(lookup).await.map(|entry| past(entry, Stay::default()))
            }
            _ => Err(Error::invalid("ask for a version or for a time, not both")),
        }
    })
    .await
}

pub(super) async fn with_inline<F: Future<Output = Result<Found>>>(
    ops: &Ops,
    path: &Path,
    lookup: impl Fn() -> F,
) -> Result<Found> {
    let mut missed = None;
    loop {
        let found = lookup().await?;
        let Resource::Inline(inline) = found.inode.resource() else { return Ok(found) };
        match ops.contents.read_inline(found.at.dir.id, inline, path).await? {
            Some(data) if data.len() as u64 == found.inode.size() => {
                return Ok(Found { inline: data, ..found });
            }
            // The file was replaced between the two reads.
            None if missed.replace(inline) != Some(inline) => {}
            _ => return Err(Error::corrupt(format!("{path} cannot be read: its content is lost"))),
        }
    }
}
