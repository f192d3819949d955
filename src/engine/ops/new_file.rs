//! A file that is to be made or replaced: what may refuse it, and the change to its dentry.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;

use super::{Ops, mkdir, prune};
use crate::{
    Conditions, CreateOptions, Error, ErrorKind, Path, Result,
    api::{
        Event, FolderRole, OBJECT_ATTRIBUTE_PREFIX, Op, Prune,
        media::{follows_from_name, says_nothing},
    },
    engine::{
        commit::{Abort, Draft},
        tree::{
            Location, LockScope, Placed, Preconditions, dentries,
            errors::{is_directory, parent_missing},
            inodes, resources,
        },
    },
    env::Millis,
    format::{Content, Disposal, Inode, Retention, Timestamp},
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
