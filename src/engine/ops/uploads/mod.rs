//! Resumable uploads. Parts are appended to a hidden file, which in the end moves to its path.
//! Those that come in any order are hidden files of their own, which in the end are joined.

mod extend;
mod finish;
mod multipart;
mod partials;
mod publish;
mod staged;
mod stretches;

use uuid::Uuid;

use self::staged::{StagedUpload, location_of};
pub(crate) use self::{
    extend::extend,
    finish::finish,
    multipart::{complete, list_multipart, parts, put_part},
    staged::expire,
};
use super::{
    Ops,
    new_file::{self, NewFile},
    room::Room,
};
use crate::{
    Error, ErrorKind, Path, Result,
    api::{
        FolderRole, Upload, UploadKind, UploadOptions,
        limits::{MAX_UNFINISHED_UPLOADS, MAX_UPLOAD_RECORD_BYTES},
    },
    engine::{
        commit::Draft,
        content::empty_content,
        tree::{Location, edit, inodes},
    },
    format::{Inode, StoredUpload, UPLOAD_DIRECTORIES, Usage, encode},
};

/// Each directory takes its part of a caller's uploads, which its own commits then enforce.
const MAX_PER_DIRECTORY: u64 = MAX_UNFINISHED_UPLOADS / UPLOAD_DIRECTORIES as u64;

pub(crate) async fn begin(
    ops: &Ops,
    path: &Path,
    UploadOptions { file: options, kind, note }: UploadOptions,
) -> Result<Upload> {
    let (mut length, digests) = (options.expected.size, options.expected.digests.clone());
    if let UploadKind::Final(ids) = &kind {
        let sources = partials::sources(ops, ids, &options.conditions.user).await?;
        length = Some(sources.iter().map(|it| it.content.size).fold(0, u64::saturating_add));
    }
    ops.contents.size_limit(0).check(length.unwrap_or(0))?;
    let file = NewFile::new(path, options)?;
    let conditions = &file.conditions;
    // An implied folder may be pruned before the upload ends.
    let parent = ops.resolver.lookup(&path.parent().unwrap_or_default()).await?;
    let is_implied = parent.and_then(|(_, it)| it).is_some_and(|it| it.role == FolderRole::Implied);
    let state = StoredUpload {
        path: path.clone(),
        maker: conditions.user.clone(),
        length,
        published: false,
        expires: 0,
        note,
        counted: true,
        parents: file.parents || is_implied,
        content_type: file.content_type.clone(),
        modified: file.modified,
        if_match: conditions.if_match.clone(),
        if_none_match: conditions.if_none_match.clone(),
        if_unmodified_since: inodes::stated_time(conditions.if_unmodified_since)?,
        lists: conditions.lists.clone(),
        digests,
        kind,
        attributes: file.attributes.clone(),
    };
    if encode(&state).len() > MAX_UPLOAD_RECORD_BYTES {
        let limit = format!(
            "an upload's path, metadata and conditions may take {MAX_UPLOAD_RECORD_BYTES} bytes"
        );
        return Err(Error::new(ErrorKind::TooLarge, limit));
    }
    if state.kind != UploadKind::Partial {
        ops.retry_on_conflict(|| new_file::precheck(ops, &file)).await?;
    }
    Room::require(ops, path, Usage::of_file(length.unwrap_or(0))).await?;

    let (first, span) = (ops.committer.env.id().as_u128(), ops.upload_expiry);
    for step in 0..UPLOAD_DIRECTORIES {
        let id = Uuid::from_u128(first ^ step);
        let at = location_of(id);
        let content = (state.kind != UploadKind::Multipart).then(empty_content);
        let inode = inodes::new(&*ops.committer.env, &at.path, content, conditions);
        let upload = StagedUpload { inode: Inode { id, ..inode }, state: state.clone() };
        let begun = ops.retry_on_conflict(|| {
            let upload = upload.clone();
            edit::dentry(&ops.committer, &at, move |draft, at| {
                let maker = upload.state.maker.as_deref().unwrap_or_default();
                if draft.header.directory.unfinished.get(maker) >= Some(&MAX_PER_DIRECTORY) {
                    return Ok(None);
                }
                staged::put(draft, at, None, upload.clone(), span).map(Some)
            })
        });
        if let Some(begun) = begun.await? {
            return Ok(begun.describe());
        }
    }
    let message = format!(
        "one caller may have {MAX_UNFINISHED_UPLOADS} unfinished uploads; \
         finish or delete some, or wait until they expire"
    );
    Err(Error::new(ErrorKind::TooMany, message))
}

pub(crate) async fn describe(ops: &Ops, id: Uuid) -> Result<Upload> {
    Ok(StagedUpload::read(ops, &location_of(id)).await?.describe())
}

pub(crate) async fn end(ops: &Ops, id: Uuid) -> Result<()> {
    let at = location_of(id);
    let remove = |draft: &mut Draft, at: &Location| {
        staged::remove(draft, at.name(), staged::get(draft, at)?)
    };
    ops.retry_on_conflict(|| edit::dentry(&ops.committer, &at, remove)).await
}

/// Ends an upload that holds bytes which must never become a file, and fails with the `cause`.
async fn discard(ops: &Ops, id: Uuid, cause: Error) -> Result<Upload> {
    match end(ops, id).await {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => {
            Err(Error::new(cause.kind(), format!("{cause}; the upload is ended, so start it anew")))
        }
    }
}
