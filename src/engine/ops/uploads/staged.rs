//! The hidden file of a resumable upload.

use uuid::Uuid;

use crate::{
    Error, ErrorKind, Path, Result,
    api::{Upload, time::from_unix_millis},
    engine::{
        commit::{Abort, Draft},
        ops::Ops,
        tree::{Location, ResolvedDir, dentries, history},
    },
    env::Millis,
    format::{
        ContentRecord, Dentry, Disposal, Inode, Reference, Resource, StoredUpload, system_time,
        upload_directory,
    },
};

#[derive(Clone)]
pub(super) struct StagedUpload {
    /// Without its `upload`.
    pub inode: Inode,
    pub state: StoredUpload,
}

pub(super) fn location_of(id: Uuid) -> Location {
    let path = Path::from_names([id.to_string()]).expect("an id is a valid name");
    Location { path, dir: ResolvedDir::detached(upload_directory(id), None) }
}

impl StagedUpload {
    pub async fn read(ops: &Ops, at: &Location) -> Result<Self> {
        Self::unexpired(ops.resolver.inode(at.dir.id, at.name()).await?, ops.now())
    }

    /// An upload that has expired is gone, whether or not a sweeper has come.
    pub fn unexpired(inode: Option<Inode>, now: Millis) -> Result<Self> {
        let mut inode = inode.ok_or_else(Upload::missing)?;
        let state = inode.upload.take().filter(|state| state.expires > now);
        Ok(Self { state: *state.ok_or_else(Upload::missing)?, inode })
    }

    /// That of the content so far, unless it has none.
    pub async fn record(&self, ops: &Ops) -> Result<Option<(Reference, ContentRecord)>> {
        let Resource::Content(reference) = self.inode.resource() else { return Ok(None) };
        // It is gone only if the upload has been ended since it was read.
        let record = ops.contents.read_record(reference.content).await?.ok_or_else(overtaken)?;
        Ok(Some((reference, record)))
    }

    pub fn into_inode(self) -> Inode {
        Inode { upload: Some(Box::new(self.state)), ..self.inode }
    }

    pub fn offset(&self) -> u64 {
        self.state.length.filter(|_| self.state.published).unwrap_or(self.inode.size())
    }

    pub fn describe(self) -> Upload {
        let (id, offset) = (self.inode.id, self.offset());
        let StoredUpload { kind, path, maker, length, published, expires, note, .. } = self.state;
        let (created, expires) = (from_unix_millis(self.inode.created), system_time(expires));
        Upload { id, kind, path, created, maker, offset, length, published, expires, note }
    }
}

pub(super) fn overtaken() -> Error {
    let message = "another request changed the upload meanwhile; ask for its offset again";
    Error::new(ErrorKind::Conflict, message)
}

pub(super) fn get(draft: &Draft, at: &Location) -> Result<StagedUpload, Abort> {
    Ok(StagedUpload::unexpired(dentries::inode_for_write(draft, at.name())?, draft.now)?)
}

/// Stores `new`, which takes over what `old` held, and lets it live for `span` from now.
pub(super) fn put(
    draft: &mut Draft,
    at: &Location,
    old: Option<StagedUpload>,
    mut new: StagedUpload,
    span: Millis,
) -> Result<StagedUpload, Abort> {
    new.state.expires = draft.now + span;
    let filed = old.as_ref().map(|old| old.state.expires);
    history::move_expiry_row(draft, at.name(), filed, Some(new.state.expires));
    let (old, inode) = (old.map(StagedUpload::into_inode), new.clone().into_inode());
    dentries::replace(draft, at.name(), old, Some(inode), Disposal::Stays)?;
    Ok(new)
}

pub(super) fn remove(draft: &mut Draft, name: &str, upload: StagedUpload) -> Result<(), Abort> {
    history::move_expiry_row(draft, name, Some(upload.state.expires), None);
    dentries::replace(draft, name, Some(upload.into_inode()), None, Disposal::Purged)
}

/// The sweeper's part. An upload with an intent is left alone: resolving that brings another visit.
pub(crate) fn expire(draft: &mut Draft, name: &str, by: Millis) -> Result<(), Abort> {
    let Dentry { inode, intent: None } = dentries::get(draft, name)? else { return Ok(()) };
    match StagedUpload::unexpired(inode, 0) {
        Ok(upload) if upload.state.expires <= by => remove(draft, name, upload),
        _ => Ok(()),
    }
}
