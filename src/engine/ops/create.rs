//! Making or replacing a file: its content first, and its dentry last.

use std::{collections::BTreeMap, mem, sync::Arc};

use bytes::Bytes;

use super::{Ops, mkdir, prune, room::Room};
use crate::{
    ByteStream, Conditions, CreateOptions, Error, ErrorKind, Expected, Path, Result, Written,
    api::{
        Event, FolderRole, OBJECT_ATTRIBUTE_PREFIX, Op, Prune,
        media::{follows_from_name, says_nothing},
    },
    engine::{
        commit::{Abort, Draft},
        content::{Extent, Hashers, Incoming},
        tree::{
            Location, LockScope, Placed, Preconditions, ResolvedDir, dentries, edit,
            errors::{is_directory, parent_missing},
            inodes, resources,
        },
        txn::claims::{self, ClaimGuard},
    },
    env::Millis,
    format::{
        ClaimRef, Content, Disposal, Inode, Reference, Resource, Retention, Timestamp, Usage,
        upload_directory,
    },
};

/// What one upload means to write, apart from its content.
pub(super) struct NewFile {
    pub path: Path,
    pub parents: bool,
    pub conditions: Arc<Conditions>,
    pub content_type: Option<String>,
    pub modified: Option<Timestamp>,
    pub attributes: BTreeMap<String, String>,
    /// The file whose content it has, for the event.
    pub copy_of: Option<Path>,
    /// All of its metadata, for a file that comes from a backup.
    pub template: Option<Box<Inode>>,
}

pub(crate) async fn create(
    ops: &Ops,
    path: &Path,
    body: ByteStream,
    options: CreateOptions,
) -> Result<Written> {
    create_as(ops, path, body, options, None).await
}

pub(super) async fn create_as(
    ops: &Ops,
    path: &Path,
    body: ByteStream,
    mut options: CreateOptions,
    template: Option<Box<Inode>>,
) -> Result<Written> {
    let expected = mem::take(&mut options.expected);
    let hashers = Hashers::for_body(&expected, options.legacy_checksums);
    let file = Arc::new(NewFile { template, ..NewFile::new(path, options)? });
    write(ops, file, body, expected, hashers).await
}

pub(super) async fn write(
    ops: &Ops,
    file: Arc<NewFile>,
    mut body: ByteStream,
    expected: Expected,
    hashers: Hashers,
) -> Result<Written> {
    let path = &file.path;
    let limit = ops.contents.size_limit(0);
    limit.check(expected.size.unwrap_or(0))?;

    let inline_bytes = ops.contents.tuning.inline_bytes;
    if expected.size.is_none_or(|size| size > inline_bytes as u64) || expected.expect_continue {
        Box::pin(ops.retry_on_conflict(|| precheck(ops, &file))).await?;
    }
    if !ops.resolver.seems_unlimited(&path.parent().unwrap_or_default()) {
        body = Box::pin(Room::for_body(ops, path, 0, expected.size, body)).await?;
    }
    let mut incoming = Incoming::new(body, expected.size, limit)?;
    if let Some(data) = incoming.whole_within(inline_bytes).await? {
        let content = hashers
            .clone()
            .over(&data)?
            .content(data.len() as u64, ops.contents.inline_layout(&data));
        let published = file.retry(ops, || async {
            match publish(ops, &file, &content, &data, None).await {
                Err(Abort::NoInlineRoom) => Ok(None),
                outcome => outcome.map(Some),
            }
        });
        match published.await? {
            Some(written) => return Ok(written),
            None => incoming = Incoming::of(data),
        }
    }
    Box::pin(create_from_extent(ops, &file, incoming, hashers)).await
}

async fn create_from_extent(
    ops: &Ops,
    file: &Arc<NewFile>,
    incoming: Incoming,
    hashers: Hashers,
) -> Result<Written> {
    let claimed = ops.retry_on_conflict(|| async {
        let (dir, is_staged) = match ops.resolver.locate(&file.path).await? {
            Some(at) => (at.dir, false),
            // The folders are made only for a body that has passed its checks.
            None if file.parents => {
                (ResolvedDir::detached(upload_directory(ops.committer.env.id()), None), true)
            }
            None => return Err(parent_missing(&file.path).into()),
        };
        Ok((ops.contents.claim_extent(&dir).await?, is_staged.then_some(dir)))
    });
    let (claim, staging) = claimed.await?;
    let mut extent = ops.contents.write_extent(claim, incoming, hashers).await?;
    let (content, no_data) = (ops.contents.write_record(&mut extent, None).await?, Bytes::new());
    let (content, claim) = match staging {
        Some(staging) => Box::pin(move_claim(ops, file, &staging, extent, content)).await?,
        None => (content, extent.claim),
    };
    let written = file.retry(ops, || publish(ops, file, &content, &no_data, Some(&claim))).await?;
    claim.disarm();
    Ok(written)
}

/// Makes the file's folder, and gives content that was claimed in `staging` a claim there. As in a
/// copy and a delete, it gains a second reference and then loses the first.
async fn move_claim(
    ops: &Ops,
    file: &NewFile,
    staging: &Arc<ResolvedDir>,
    mut extent: Extent,
    content: Content,
) -> Result<(Content, ClaimGuard)> {
    extent.claim.confirm().await?;
    let moved = ops.retry_on_conflict(|| async {
        let at = mkdir::locate(ops, &file.path, file.parents, &file.conditions).await?;
        let mut copy = [Inode { content: Some(content.clone()), ..Inode::default() }];
        let claim = ops.contents.add_references(&at.dir, &mut copy).await?;
        let [Inode { content, .. }] = copy;
        content.zip(claim).ok_or(Abort::Outdated)
    });
    let (moved, first) = (moved.await?, extent.claim.claim_ref);
    let release = move |draft: &mut Draft| {
        claims::redeem(draft, Some(first))?;
        resources::release(draft, Resource::Content(Reference::first(first.id)));
        Ok(())
    };
    ops.retry_on_conflict(|| edit::directory(&ops.committer, staging, vec![first.key()], release))
        .await?;
    extent.claim.disarm();
    Ok(moved)
}

/// The one commit that makes the file appear.
pub(super) async fn publish(
    ops: &Ops,
    file: &Arc<NewFile>,
    content: &Content,
    inline: &Bytes,
    claim: Option<&ClaimGuard>,
) -> Result<Written, Abort> {
    // The path is resolved anew: the body may have taken hours.
    let at = mkdir::locate(ops, &file.path, file.parents, &file.conditions).await?;
    let checks = ops.preconditions(&file.conditions, &file.path).await?;
    let claim_ref = claim.map(|claim| claim.claim_in(at.dir.id)).transpose()?;
    let meter = ops.meter(&at);
    meter.expect(Usage::of_file(content.size)).await?;
    let (file, content, inline) = (file.clone(), content.clone(), inline.clone());
    let (retention, inline_limit) =
        (ops.retention_at(&at, &file.conditions), ops.contents.tuning.inline_bytes_per_directory);
    let claim_row = claim_ref.as_ref().map(ClaimRef::key);
    let placed = meter.edit(claim_row, move |draft, at| {
        let placed = file.put(draft, at, &checks, &content, &inline, &retention)?;
        claims::redeem(draft, claim_ref)?;
        resources::require_inline_room(draft, &inline, inline_limit)?;
        Ok(placed)
    });
    let placed = placed.await?;
    meter.finish().await;
    Ok(at.written(placed, ops.now()))
}

/// Refuses now what the commit would refuse, before the client sends its body. It makes nothing.
pub(super) async fn precheck(ops: &Ops, file: &NewFile) -> Result<(), Abort> {
    match ops.resolver.lookup(&file.path).await? {
        Some((at, Some(old))) if old.role == FolderRole::Implied && file.may_prune() => {
            let looked = Box::pin(prune::require_prunable(ops, &file.path, Prune::Implied)).await;
            looked.map_err(|cause| file.unpruned(cause))?;
            precheck_at(ops, file, &at, None).await.map(drop)
        }
        Some((at, old)) => precheck_at(ops, file, &at, old).await.map(drop),
        None if file.parents => {
            Box::pin(mkdir::precheck_parents(ops, &file.path, &file.conditions)).await.map(drop)
        }
        None => Err(parent_missing(&file.path).into()),
    }
}

/// As `precheck`, for content that has passed its checks, so it makes the missing folders.
pub(super) async fn prepare(ops: &Ops, file: &NewFile) -> Result<(Location, Preconditions), Abort> {
    let (at, old) = match ops.resolver.lookup(&file.path).await? {
        Some(found) => found,
        None => {
            // A folder that is there by now need not be empty.
            mkdir::locate(ops, &file.path, file.parents, &file.conditions).await?;
            ops.resolver.lookup(&file.path).await?.ok_or(Abort::Outdated)?
        }
    };
    let checks = precheck_at(ops, file, &at, old).await?;
    Ok((at, checks))
}

async fn precheck_at(
    ops: &Ops,
    file: &NewFile,
    at: &Location,
    old: Option<Inode>,
) -> Result<Preconditions, Abort> {
    let checks = ops.preconditions(&file.conditions, &file.path).await?;
    require_writable(file, &checks, at, old.as_ref(), ops.now())?;
    Ok(checks)
}

fn require_writable(
    file: &NewFile,
    checks: &Preconditions,
    at: &Location,
    old: Option<&Inode>,
    now: Millis,
) -> Result<()> {
    if old.is_some_and(Inode::is_directory) {
        return Err(is_directory(&at.path));
    }
    // A move may have taken a file that was backed up past the limits.
    if old.is_none() && file.template.is_none() {
        at.path.require_room()?;
    }
    checks.require_unfinished(at, old, |old| {
        // Guests can be told apart for sure only by a lock's token.
        let has_token = || at.locks(Some(old), now).iter().any(|lock| checks.submits(lock));
        old.size() == 0 && (checks.conditions.actor.guest_id.is_none() || has_token())
    })?;
    let scope = if old.is_some() { LockScope::Entry } else { LockScope::EntryAndParent };
    checks.check(at, old, scope, now).map(drop)
}

impl NewFile {
    pub fn new(path: &Path, options: CreateOptions) -> Result<Self> {
        let CreateOptions { conditions, parents, content_type, modified, attributes, .. } = options;
        if path.is_root() {
            return Err(is_directory(path));
        }
        let labels = Inode { content_type, attributes, ..Inode::default() };
        inodes::check_metadata(&labels)?;
        let (conditions, modified) = (Arc::new(conditions), inodes::stated_time(modified)?);
        Ok(Self {
            path: path.clone(),
            parents,
            conditions,
            content_type: labels.content_type,
            modified,
            attributes: labels.attributes,
            copy_of: None,
            template: None,
        })
    }

    /// As `retry_on_conflict`, and folders that no key needs any more give way to a key.
    pub async fn retry<T, F: Future<Output = Result<T, Abort>>>(
        &self,
        ops: &Ops,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        ops.retry_on_conflict(|| async {
            match attempt().await {
                Err(Abort::Failed(error))
                    if self.may_prune() && error.kind() == ErrorKind::IsDirectory =>
                {
                    // A write that is refused must leave them.
                    Box::pin(precheck(ops, self)).await?;
                    let pruned = prune::prune(ops, &self.path, Prune::Implied, &self.conditions);
                    Err(Box::pin(pruned)
                        .await
                        .err()
                        .map_or(Abort::Outdated, |it| self.unpruned(it)))
                }
                outcome => outcome,
            }
        })
        .await
    }

    fn may_prune(&self) -> bool {
        self.conditions.by_key && !self.conditions.actor.adds_only
    }

    fn unpruned(&self, cause: Error) -> Abort {
        match cause.kind() {
            ErrorKind::NotEmpty => is_directory(&self.path).into(),
            ErrorKind::NotFound | ErrorKind::Conflict => Abort::Outdated,
            _ => cause.into(),
        }
    }

    /// Makes or replaces the dentry.
    pub fn put(
        &self,
        draft: &mut Draft,
        at: &Location,
        checks: &Preconditions,
        content: &Content,
        inline: &Bytes,
        retention: &Retention,
    ) -> Result<Placed, Abort> {
        let old = dentries::inode_for_write(draft, at.name())?;
        require_writable(self, checks, at, old.as_ref(), draft.now)?;
        let content = Some(content.clone());
        let mut inode = match &old {
            Some(old) => Inode { content, etag: draft.env.number(), stem: None, ..old.clone() },
            None => inodes::new(draft.env, &at.path, content, &self.conditions),
        };
        inode.modified = self.modified.unwrap_or(draft.now.cast_signed());
        inode.added_by = self.conditions.added_by();
        (inode.modified_by, inode.quick_appends) = (self.conditions.actor.name.clone(), 0);
        inode.mark_changed(draft.now);
        let is_guess =
            |stated: &str| says_nothing(stated) || follows_from_name(stated, &inode.name);
        if !(inode.type_is_fixed && self.content_type.as_deref().is_none_or(is_guess)) {
            (inode.content_type, inode.type_is_fixed) = (self.content_type.clone(), false);
        }
        inode.attributes.retain(|name, _| !name.starts_with(OBJECT_ATTRIBUTE_PREFIX));
        if !self.attributes.is_empty() {
            inode.attributes.extend(self.attributes.clone());
            inodes::check_metadata(&inode)?;
        }
        if let Some(template) = &self.template {
            inode = Inode { content: inode.content, changed: draft.now, ..(**template).clone() };
        }
        let (created, disposal) = (old.is_none(), Disposal::Replaced(retention.clone()));
        if self.template.is_none() {
            let op = if created { Op::Create } else { Op::Update };
            let event = at.event(op, &self.conditions.actor, &inode);
            draft.record(match self.copy_of.clone() {
                None => event,
                path => Event { op: Op::Copy, path, to: event.path.clone(), ..event }
                    .with("replaced", old.as_ref().map(|_| "file")),
            });
        }
        resources::put_inline_of(draft, &inode, inline);
        dentries::replace(draft, at.name(), old, Some(inode.clone()), disposal)?;
        Ok(Placed { inode, created })
    }
}
