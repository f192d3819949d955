//! Pinning one version of a file.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::{Ops, versions};
use crate::{
    Entry, Error, File, OpenOptions, Path, Result,
    engine::{references, tree::Location},
    format::{Inode, Resource},
};

pub(crate) async fn open(ops: &Ops, path: &Path, options: OpenOptions) -> Result<File> {
    let (at, mut inode, inline) = lookup_with_inline(ops, path, options.version.as_deref()).await?;
    ops.resolver.refresh(&mut inode).await?;
    let (content, resource) = (inode.content.clone(), inode.resource());
    let entry = Entry { is_past: options.version.is_some(), ..at.entry(inode, ops.now()) };
    let Some(content) = content.filter(|content| inline.is_empty() && content.size > 0) else {
        let read = move |range: Range<u64>| {
            let part = inline.slice(range.start as usize..range.end as usize);
            stream::iter((!part.is_empty()).then_some(Ok(part))).boxed()
        };
        return Ok(File { entry, content: Arc::new(read) });
    };
    // Only a damaged inode has a size and no reference. Reading it fails.
    let lease = Arc::new(match resource {
        Resource::Content(it) => {
            Some(references::lease_for_download(ops.committer.clone(), it.content))
        }
        _ => None,
    });
    let (contents, path) = (ops.contents.clone(), path.clone());
    let read = move |range| {
        // A stream may outlive its file.
        let lease = lease.clone();
        contents.read(&content, range, path.clone()).inspect(move |_| _ = &lease).boxed()
    };
    Ok(File { entry, content: Arc::new(read) })
}

/// An inode, present or past, with its content if that is inline.
pub(super) async fn lookup_with_inline(
    ops: &Ops,
    path: &Path,
    version: Option<&str>,
) -> Result<(Location, Inode, Bytes)> {
    let mut missed = None;
    loop {
        let (at, inode) = match version {
            Some(version) => Box::pin(versions::lookup(ops, path, version)).await?,
            None => ops.resolver.lookup_existing(path).await?,
        };
        let Resource::Inline(inline) = inode.resource() else {
            return Ok((at, inode, Bytes::new()));
        };
        match ops.contents.read_inline(at.dir.id, inline, path).await? {
            Some(data) if data.len() as u64 == inode.size() => return Ok((at, inode, data)),
            // The file was replaced between the two reads.
            None if missed.replace(inline) != Some(inline) => {}
            _ => return Err(Error::corrupt(format!("{path} cannot be read: its content is lost"))),
        }
    }
}
