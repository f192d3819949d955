//! The earlier versions of a name, changed in the same commit as its dentry.

use bytes::Bytes;
use uuid::Uuid;

use super::resources;
use crate::{
    Result,
    api::limits::MAX_UNIX_SECONDS,
    engine::commit::{Abort, Draft},
    env::Millis,
    format::{History, Inode, Resource, Retention, VersionRef, decode, expiry_key},
    store::{Row, Section},
};

pub(crate) fn get(draft: &Draft, name: &str) -> Result<History, Abort> {
    Ok(draft.get(&Section::History.key(name))?.unwrap_or_default())
}

/// Lets the name be written again. The row's bytes stay, where `fsck` reports and salvages them.
pub(super) fn set_aside_if_damaged(draft: &mut Draft, name: &str) -> Result<(), Abort> {
    let key = Section::History.key(name);
    if let Some(row) = draft.bytes(&key)?.filter(|row| decode::<History>(row).is_err()).cloned() {
        draft.put_row(Section::Past.key(draft.env.id().to_string()), Row::plain(row));
        draft.remove(key);
        draft.header.directory.rollup.count_version(Some(0), u64::saturating_add);
    }
    Ok(())
}

/// Keeps `inode` as the name's newest version, and drops those that are then too many.
pub(super) fn add(
    draft: &mut Draft,
    name: &str,
    mut inode: Inode,
    retention: Retention,
    deleted: bool,
) -> Result<(), Abort> {
    let resource = inode.resource();
    // Clients write an empty file first and fill it next; nobody wants that one back.
    let was_never_filled = !deleted && resource == Resource::Nothing;
    let limit = retention.versions.max(deleted.into());
    // Deleting a folder must not cut short what its own rule keeps.
    let span = retention.span.max(inode.rules().keep.unwrap_or(0));
    if was_never_filled || span == 0 || limit == 0 {
        resources::release(draft, resource);
        return Ok(());
    }
    set_aside_if_damaged(draft, name)?;
    let mut history = get(draft, name)?;
    let (retired, bytes) = (draft.now, inode.bytes_as_version());
    let expires = expiry(retired, span);
    let version = VersionRef { id: draft.env.id(), retired, expires, deleted, resource, bytes };
    draft.header.directory.rollup.count_version(bytes, u64::saturating_add);
    inode.locks.clear();
    inode.date_history = None;
    draft.put(version.key(), &inode);
    history.versions.push(version);
    let surplus = history.versions.len().saturating_sub(limit);
    history.versions.drain(..surplus).for_each(|version| drop_version(draft, &version));
    put(draft, name, history, false);
    Ok(())
}

pub(crate) fn drop_versions(
    draft: &mut Draft,
    name: &str,
    unwanted: impl Fn(&VersionRef) -> bool,
) -> Result<(), Abort> {
    let mut history = get(draft, name)?;
    let dropped = history.versions.extract_if(.., |version| unwanted(version));
    dropped.for_each(|version| drop_version(draft, &version));
    put(draft, name, history, true);
    Ok(())
}

/// Takes a version out of the history, with its resource.
pub(crate) fn take_version(draft: &mut Draft, name: &str, taken: &VersionRef) -> Result<(), Abort> {
    let mut history = get(draft, name)?;
    history.versions.retain(|version| version.id != taken.id);
    remove_version(draft, taken);
    put(draft, name, history, false);
    Ok(())
}

/// Has one version count for what `inode` now says. It is the version's own.
pub(crate) fn weigh_version(
    draft: &mut Draft,
    name: &str,
    id: Uuid,
    inode: &Inode,
) -> Result<(), Abort> {
    let mut history = get(draft, name)?;
    let Some(version) = history.versions.iter_mut().find(|it| it.id == id) else { return Ok(()) };
    let (rollup, bytes) = (&mut draft.header.directory.rollup, inode.bytes_as_version());
    if version.bytes != bytes {
        rollup.count_version(std::mem::replace(&mut version.bytes, bytes), u64::saturating_sub);
        rollup.count_version(bytes, u64::saturating_add);
        draft.put(Section::History.key(name), &history);
    }
    Ok(())
}

/// Has each of the name's versions last for `span` from when it was retired.
pub(crate) fn keep_for(draft: &mut Draft, name: &str, span: Millis) -> Result<(), Abort> {
    let mut history = get(draft, name)?;
    if history.versions.iter().any(|version| version.expires != expiry(version.retired, span)) {
        history.versions.iter_mut().for_each(|it| it.expires = expiry(it.retired, span));
        history.versions.iter().for_each(|version| draft.visit_by(version.expires));
        put(draft, name, history, true);
    }
    Ok(())
}

pub(crate) fn expiry(retired: Millis, span: Millis) -> Millis {
    retired.saturating_add(span).min(MAX_UNIX_SECONDS * 1000)
}

fn remove_version(draft: &mut Draft, version: &VersionRef) {
    draft.remove(version.key());
    draft.header.directory.rollup.count_version(version.bytes, u64::saturating_sub);
}

fn drop_version(draft: &mut Draft, version: &VersionRef) {
    remove_version(draft, version);
    resources::release(draft, version.resource);
}

/// Unless `exact`, an expiry row that is early enough stays, which spares most overwrites two writes.
fn put(draft: &mut Draft, name: &str, history: History, exact: bool) {
    let filed = (history.filed != 0).then_some(history.filed);
    let first = history.versions.iter().map(|version| version.expires).min();
    let wanted =
        first.map(|first| filed.filter(|_| !exact).map_or(first, |filed| filed.min(first)));
    move_expiry_row(draft, name, filed, wanted);
    match wanted {
        Some(time) => draft.put(Section::History.key(name), &History { filed: time, ..history }),
        None => draft.remove(Section::History.key(name)),
    }
}

/// Changes when the sweeper looks at a name.
pub(crate) fn move_expiry_row(
    draft: &mut Draft,
    name: &str,
    from: Option<Millis>,
    to: Option<Millis>,
) {
    if from != to {
        from.into_iter().for_each(|time| draft.remove(expiry_key(time, name)));
        to.into_iter()
            .for_each(|time| draft.put_row(expiry_key(time, name), Row::plain(Bytes::new())));
    }
}
