//! Uploads whose parts have numbers. Each part is a file in the upload's own directory, so whatever
//! frees or checks a folder does the same for them.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use uuid::Uuid;

use super::{
    publish::{join_and_publish, new_file},
    staged::{self, StagedUpload, location_of},
};
use crate::{
    ByteStream, Conditions, Error, ErrorKind, Expected, Path, Result, Written,
    api::{
        Completion, Upload, UploadKind, UploadedPart, limits::MAX_PARTS, time::from_unix_millis,
    },
    engine::{
        commit::Abort,
        content::{Hashers, Incoming, Source},
        ops::{Ops, room::Room},
        tree::{LEAN_PAGE, Lister, Location, PAGE, ResolvedDir, dentries, edit, inodes},
        txn::claims::{self, ClaimGuard},
    },
    env::Millis,
    format::{Backref, ClaimRef, Disposal, Inode, Layout, UPLOAD_DIRECTORIES, upload_directory},
    memory,
};

/// A part puts the upload's expiry off once this much of its time has passed.
const RENEWAL_PARTS: Millis = 64;
/// How long a completed upload stays, for a client that missed the answer. A listing reads past it.
const COMPLETED_SPAN: Millis = 15 * 60_000;
/// What is known of a part while the upload completes.
const PART_ROOM: usize = 1024;

pub(crate) async fn put_part(
    ops: &Ops,
    id: Uuid,
    number: u32,
    mut body: ByteStream,
    expected: Expected,
) -> Result<UploadedPart> {
    let (contents, at) = (&ops.contents, part_location(id, number)?);
    let path = renewed(ops, id).await?.state.path;
    if !ops.resolver.seems_unlimited(&path.parent().unwrap_or_default()) {
        let all = ops.committer.reader.header(id).await?.unwrap_or_default().directory.bytes;
        let replaced = ops.resolver.inode(id, at.name()).await?.map_or(0, |old| old.size());
        body =
            Room::for_body(ops, &path, all.saturating_sub(replaced), expected.size, body).await?;
    }
    let hashers = Hashers::for_body(&expected, false);
    let mut incoming = Incoming::new(body, expected.size, contents.size_limit(0))?;
    let (content, claim) = match incoming.whole_within(0).await? {
        Some(nothing) => (hashers.over(&nothing)?.content(0, Layout::Empty), None),
        None => {
            let claim = ops.retry_on_conflict(|| async {
                unfinished(ops, id).await?;
                contents.claim_extent(&at.dir).await
            });
            let mut extent = contents.write_extent(claim.await?, incoming, hashers).await?;
            (contents.write_record(&mut extent, None).await?, Some(extent.claim))
        }
    };
    let claim_ref = claim.as_ref().map(|claim| claim.claim_ref);
    let inode = inodes::new(&*ops.committer.env, &at.path, Some(content), &Conditions::default());
    let stored = ops.retry_on_conflict(|| async {
        // The body may have taken hours, and an erased directory must not be made again.
        renewed(ops, id).await?;
        let (inode, claim_row) = (inode.clone(), claim_ref.as_ref().map(ClaimRef::key));
        edit::dentry_and_rows(&ops.committer, &at, claim_row, move |draft, at| {
            claims::redeem(draft, claim_ref)?;
            let old = dentries::inode_for_write(draft, at.name())?;
            dentries::replace(draft, at.name(), old, Some(inode.clone()), Disposal::Purged)
        })
        .await
    });
    stored.await?;
    claim.into_iter().for_each(ClaimGuard::disarm);
    Ok(describe(number, &inode))
}

pub(crate) async fn parts(
    ops: &Ops,
    id: Uuid,
    after: u32,
    limit: usize,
) -> Result<Vec<UploadedPart>> {
    let mut parts = Vec::new();
    read_parts(ops, id, after, limit, |number, inode| parts.push(describe(number, inode))).await?;
    Ok(parts)
}

pub(crate) async fn complete(ops: &Ops, id: Uuid, completion: Completion) -> Result<Written> {
    let Completion { parts, checksums, conditions } = completion;
    memory::grow_to(2 * PART_ROOM * parts.len())?;
    let (at, file) = (location_of(id), new_file(&unfinished(ops, id).await?.state, conditions));
    let sources = || async {
        let (mut wanted, mut sources) = (BTreeMap::from_iter(parts.clone()), Vec::new());
        let take = |number, inode: &Inode| {
            let content =
                inode.content.clone().filter(|_| wanted.remove(&number) == Some(inode.etag));
            sources.extend(content.map(|content| Source { content, path: file.path.clone() }));
        };
        read_parts(ops, id, 0, usize::MAX, take).await?;
        let message = "a part was replaced while the upload was being completed; try again";
        Some(sources)
            .filter(|it| it.len() == parts.len())
            .ok_or(Error::new(ErrorKind::Conflict, message))
    };
    let (_, written) = Box::pin(join_and_publish(ops, &at, &file, sources, &[], checksums)).await?;
    if ops.upload_expiry > COMPLETED_SPAN {
        // Should this fail, it stays for as long as any other upload.
        _ = set_span(ops, &at, COMPLETED_SPAN).await;
    }
    Ok(written)
}

pub(crate) fn list_multipart(ops: &Ops, folder: &Path) -> BoxStream<'static, Result<Upload>> {
    let (lister, folder, now) = (ops.lister.clone(), folder.clone(), ops.now());
    let directories = (0..UPLOAD_DIRECTORIES).map(|it| upload_directory(Uuid::from_u128(it)));
    let all =
        stream::iter(directories).flat_map_unordered(8, move |it| inodes_in(lister.clone(), it));
    let chosen = all.try_filter_map(move |inode| {
        let upload = StagedUpload::unexpired(Some(inode), now).ok().filter(is_unfinished);
        let upload = upload.map(StagedUpload::describe).filter(|it| it.path.starts_with(&folder));
        std::future::ready(Ok(upload))
    });
    chosen.boxed()
}

fn inodes_in(lister: Arc<Lister>, directory: Uuid) -> BoxStream<'static, Result<Inode>> {
    let pages = stream::try_unfold(Some(None), move |resume: Option<Option<String>>| {
        let lister = lister.clone();
        async move {
            let Some(after) = resume else { return Ok::<_, Error>(None) };
            let page = lister.lean_page(directory, after, LEAN_PAGE).await?;
            let inodes = page.entries.into_iter().map(|listed| Ok(listed.inode.clone()));
            Ok(Some((stream::iter(inodes), page.more_after.map(Some))))
        }
    });
    pages.try_flatten().boxed()
}

async fn read_parts(
    ops: &Ops,
    id: Uuid,
    after: u32,
    mut limit: usize,
    mut take: impl FnMut(u32, &Inode),
) -> Result<()> {
    let mut after = Some(part_name(after.min(MAX_PARTS)));
    while after.is_some() && limit > 0 {
        let page = ops.lister.page_that_fits(id, after, PAGE).await?;
        if let Some(name) = page.damaged() {
            return Err(Error::corrupt(format!("part {} is damaged; send it again", name.key())));
        }
        for listed in page.entries.iter().take(limit) {
            listed.name.key().parse().into_iter().for_each(|number| take(number, &listed.inode));
        }
        (after, limit) = (page.more_after, limit.saturating_sub(page.entries.len()));
    }
    // After the scan, since a directory that has been purged scans as empty.
    unfinished(ops, id).await.map(drop)
}

fn describe(number: u32, inode: &Inode) -> UploadedPart {
    UploadedPart {
        number,
        tag: inode.etag,
        size: inode.size(),
        modified: from_unix_millis(inode.modified),
        checksums: inode.content.as_ref().and_then(|content| content.object.clone()),
    }
}

/// It sorts as the number does.
fn part_name(number: u32) -> String {
    format!("{number:05}")
}

fn part_location(id: Uuid, number: u32) -> Result<Location> {
    if !(1..=MAX_PARTS).contains(&number) {
        return Err(Error::invalid(format!("a part's number is from 1 to {MAX_PARTS}")));
    }
    let backref = Backref { parent: upload_directory(id), name: id.to_string(), epoch: 0 };
    let dir = ResolvedDir::detached(id, Some(backref));
    Ok(Location { path: Path::from_names([part_name(number)])?, dir })
}

fn is_unfinished(upload: &StagedUpload) -> bool {
    upload.state.kind == UploadKind::Multipart && !upload.state.published
}

async fn unfinished(ops: &Ops, id: Uuid) -> Result<StagedUpload> {
    let upload = StagedUpload::read(ops, &location_of(id)).await?;
    Some(upload).filter(is_unfinished).ok_or_else(Upload::missing)
}

async fn renewed(ops: &Ops, id: Uuid) -> Result<StagedUpload> {
    let (upload, span) = (unfinished(ops, id).await?, ops.upload_expiry);
    match upload.state.expires + span / RENEWAL_PARTS < ops.now() + span {
        true => set_span(ops, &location_of(id), span).await,
        false => Ok(upload),
    }
}

async fn set_span(ops: &Ops, at: &Location, span: Millis) -> Result<StagedUpload> {
    ops.retry_on_conflict(|| {
        edit::dentry(&ops.committer, at, move |draft, at| -> Result<_, Abort> {
            let old = staged::get(draft, at)?;
            staged::put(draft, at, Some(old.clone()), old, span)
        })
    })
    .await
}
