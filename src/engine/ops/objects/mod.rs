//! Files as S3's objects.

mod keys;
mod lineup;
mod remove_version;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::{StreamExt, stream};

pub(crate) use self::{keys::keys, lineup::delete_marker_of, remove_version::remove_version};
use super::{
    Ops, create, mkdir,
    new_file::NewFile,
    open::{self, Found},
};
use crate::{
    CreateOptions, Error, ErrorKind, Expected, OpenOptions, Path, Result, Written,
    api::{ObjectPart, Pinned},
    engine::{commit::Abort, content::Hashers, tree::errors::is_directory},
    format::{Content, Inode},
};

pub(crate) async fn copy(
    ops: &Ops,
    from: &Pinned,
    to: &Path,
    options: CreateOptions,
) -> Result<Written> {
    let file = Arc::new(NewFile { copy_of: Some(from.path.clone()), ..NewFile::new(to, options)? });
    let (content, inline) = find(ops, from).await?;
    if content.layout.reference().is_none() {
        let object_checksums = content.object.map(|it| Arc::new(OnceLock::from(*it)));
        let expected = Expected { size: Some(content.size), object_checksums, ..<_>::default() };
        let hashers = Hashers::for_body(&expected, content.legacy.is_some());
        return create::write(ops, file, stream::iter([Ok(inline)]).boxed(), expected, hashers)
            .await;
    }
    file.retry(ops, || async {
        let at = mkdir::locate(ops, to, file.parents, &file.conditions).await?;
        let mut copy = [Inode { content: Some(find(ops, from).await?.0), ..Inode::default() }];
        let claim = ops.contents.add_references(&at.dir, &mut copy).await?;
        let [Inode { content, .. }] = copy;
        let (content, claim) = content.zip(claim).ok_or(Abort::Outdated)?;
        let written = create::publish(ops, &file, &at, &content, &Bytes::new(), Some(&claim)).await;
        written.inspect(|_| claim.disarm())
    })
    .await
}

pub(crate) async fn parts(ops: &Ops, file: &Pinned) -> Result<Vec<ObjectPart>> {
    ops.contents.parts_of(&find(ops, file).await?.0).await
}

/// With its bytes, if they are inline.
async fn find(ops: &Ops, Pinned { path, version, etag }: &Pinned) -> Result<(Content, Bytes)> {
    let Found { inode, inline, .. } =
        open::find(ops, path, &OpenOptions { version: version.clone(), at: None }).await?;
    if inode.etag() != *etag {
        let message = format!("{path} was replaced during the request; try again");
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    Ok((inode.content.ok_or_else(|| is_directory(path))?, inline))
}
