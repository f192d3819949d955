//! Changing an entry's metadata.

use std::{mem, sync::Arc};

use super::{Ops, amend::amend, folders, rules, spare::Spare};
use crate::{
    Entry, Patch, Path, Result,
    api::{Op, Property},
    engine::{
        commit::{Abort, Draft},
        tree::{
            Location, Preconditions, dentries, edit,
            errors::{not_directory, not_found},
            inodes,
        },
        txn::claims::ClaimGuard,
    },
    format::{Disposal, Inode},
};

pub(crate) async fn update(ops: &Ops, path: &Path, mut patch: Patch) -> Result<Entry> {
    let conditions = Arc::new(mem::take(&mut patch.conditions));
    let patch = Arc::new(patch);
    ops.retry_on_conflict(|| async {
        let (at, found) = ops.resolver.lookup_existing(path).await?;
        let (mut checks, patch) = (ops.preconditions(&conditions, path).await?, patch.clone());
        folders::add_report(ops, &mut checks, path, &found, false).await?;
        let inode = match patch.rules.is_empty() {
            true => in_place(ops, &at, &found, checks, patch).await?,
            false => Box::pin(with_rules(ops, &at, &found, checks, patch)).await?,
        };
        Ok(at.entry(inode, ops.now()))
    })
    .await
}

async fn in_place(
    ops: &Ops,
    at: &Location,
    found: &Inode,
    checks: Preconditions,
    patch: Arc<Patch>,
) -> Result<Inode, Abort> {
    let retention = ops.retention_at(at, &checks.conditions);
    let (spare, claim) = Spare::take(ops, at, found, &retention).await?;
    let updated = edit::dentry_and_rows(&ops.committer, at, spare.keys(), move |draft, at| {
        let old =
            dentries::inode_for_write(draft, at.name())?.ok_or_else(|| not_found(&at.path))?;
        let inode = checked(draft, at, &old, &checks, &patch)?;
        let changes = inode != *checks.refreshed(&old);
        if changes {
            let event = at.event(Op::Update, &checks.conditions.actor, &inode);
            draft.record(event.with("metadata", true));
            let (old, disposal) = (spare.twin(draft, &old)?, Disposal::Amended(retention.clone()));
            dentries::replace(draft, at.name(), Some(old), Some(inode.clone()), disposal)?;
        }
        Ok((inode, changes))
    });
    let (inode, changed) = updated.await?;
    claim.filter(|_| changed).into_iter().for_each(ClaimGuard::disarm);
    Ok(inode)
}

async fn with_rules(
    ops: &Ops,
    at: &Location,
    found: &Inode,
    mut checks: Preconditions,
    patch: Arc<Patch>,
) -> Result<Inode, Abort> {
    if !found.is_directory() {
        return Err(not_directory(&at.path).into());
    }
    if rules::patched(found.rules(), patch.rules)?.has_quota() {
        checks.add_report(found.id, folders::recount(ops, found.id).await?);
    }
    let dir = ops.resolver.directory(&at.path).await?.filter(|dir| dir.id == found.id);
    edit::touch(&ops.committer, &dir.ok_or(Abort::Outdated)?).await?;
    let disposal = Disposal::Amended(ops.retention_at(at, &checks.conditions));
    let actor = checks.conditions.actor.clone();
    let amended = amend(ops, at, Some(found), disposal, &actor, move |draft, at, old| {
        let mut inode = checked(draft, at, old.ok_or(Abort::Outdated)?, &checks, &patch)?;
        inode.rules = Some(Box::new(rules::patched(inode.rules(), patch.rules)?));
        Ok((inode, ()))
    });
    let (inode, ()) = amended.await?;
    // Should this fail, the change's follow-up does it.
    _ = rules::index::note(&ops.committer, inode.id).await;
    Ok(inode)
}

/// The inode with all of the patch but its rules, if the conditions and locks allow that.
fn checked(
    draft: &Draft,
    at: &Location,
    old: &Inode,
    checks: &Preconditions,
    patch: &Patch,
) -> Result<Inode> {
    checks.check_conditions(at, Some(old), draft.now)?;
    let locks = at.locks(Some(old), draft.now);
    let is_holder = locks.iter().any(|lock| lock.user == checks.conditions.user);
    if !(patch.token_optional && is_holder) {
        checks.require_token(&locks)?;
    }
    let old = checks.refreshed(old);
    let mut inode = patched(old.as_ref().clone(), patch)?;
    if !inode.is_directory() && inode != *old {
        inode.mark_changed(draft.now);
    }
    Ok(inode)
}

fn patched(mut inode: Inode, patch: &Patch) -> Result<Inode> {
    inode.owner = patch.owner.clone().unwrap_or(inode.owner);
    inode.group = patch.group.clone().unwrap_or(inode.group);
    inode.content_type = patch.content_type.clone().unwrap_or(inode.content_type);
    inode.type_is_fixed = patch.content_type.as_ref().map_or(inode.type_is_fixed, Option::is_some);
    inode.role = patch.role.filter(|_| inode.is_directory()).unwrap_or(inode.role);
    inode.hidden = patch.hidden.unwrap_or(inode.hidden);
    inode.modified = inodes::stated_time(patch.modified)?.unwrap_or(inode.modified);
    inode.created = inodes::stated_time(patch.created)?.unwrap_or(inode.created);
    if patch.clear_attributes {
        inode.attributes.clear();
    }
    for (name, value) in &patch.attributes {
        match value {
            Some(value) => inode.attributes.insert(name.clone(), value.clone()),
            None => inode.attributes.remove(name),
        };
    }
    for (name, xml) in &patch.properties {
        let property = xml.clone().map(|xml| Property { name: name.clone(), xml });
        let index = inode.properties.binary_search_by(|property| property.name.cmp(name));
        inode
            .properties
            .splice(index.map_or_else(|gap| gap..gap, |found| found..found + 1), property);
    }
    inodes::check_metadata(&inode).map(|()| inode)
}
