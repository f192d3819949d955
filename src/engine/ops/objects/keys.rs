//! A page of a directory's names, with just what a listing of keys shows.

use std::sync::Arc;

use uuid::Uuid;

use super::lineup::{self, Kept};
use crate::{
    Path, Result,
    api::{
        KeyName, KeyPage, KeyQuery, Name, ObjectVersion, PastVersion,
        time::{from_unix_millis, system_time},
    },
    engine::{
        ops::Ops,
        past::{Named, Places, Rows},
        tree::{LEAN_PAGE, ListedInode, PAGE, PAGE_ROOM},
    },
    format::{DentryRef, Inode, VersionRef},
    memory,
};

/// A page ends with the name that brings it to this many.
const MAX_VERSIONS: usize = 1000;

pub(crate) async fn keys(ops: &Ops, folder: &Path, query: KeyQuery) -> Result<KeyPage> {
    let read = async |directory| match query.with_history {
        true => Box::pin(with_history(ops, directory, &query)).await,
        false => present(ops, directory, &query).await,
    };
    let Some((dir, mut page)) = ops.resolver.read_in(folder, read).await? else {
        return Ok(KeyPage::default());
    };
    let places = Places::new(&ops.committer.reader);
    for KeyName { name, versions, .. } in &mut page.names {
        let pasts = versions.iter_mut().filter_map(|version| version.past.as_mut());
        for past in pasts.filter(|past| past.until <= dir.arrived) {
            let dentry = DentryRef { directory: dir.id, name: name.key().to_owned() };
            past.place = Some(places.of(&dentry, past.until).await?);
        }
    }
    Ok(page)
}

async fn present(ops: &Ops, directory: Uuid, query: &KeyQuery) -> Result<KeyPage> {
    let describe = |listed: &Arc<ListedInode>| key_name(listed.name.clone(), Some(&listed.inode));
    let mut page = KeyPage::default();
    let also: Vec<_> = query.also.iter().map(|name| name.key().to_owned()).collect();
    let mut also = &also[..];
    while !also.is_empty() {
        let (named, used) = ops.lister.named_page(directory, also, true).await?;
        page.names.extend(named.entries.iter().map(describe));
        also = &also[used..];
    }
    if query.limit > 0 {
        let (after, limit) = (query.after.clone(), query.limit.min(PAGE));
        let scanned = ops.lister.page_that_fits(directory, after, limit).await?;
        page.names.extend(scanned.entries.iter().map(describe));
        page.more_after = scanned.more_after;
    }
    Ok(page)
}

async fn with_history(ops: &Ops, directory: Uuid, query: &KeyQuery) -> Result<KeyPage> {
    let (past, mut page) = (ops.past(None), KeyPage::default());
    for name in &query.also {
        let named = past.name(directory, name.key()).await?;
        page.names.extend(with_versions(ops, directory, &[named]).await?);
    }
    if query.limit > 0 {
        let room = (query.limit > LEAN_PAGE).then(|| memory::try_reserve(PAGE_ROOM)).flatten();
        let limit = query.limit.min(if room.is_some() { PAGE } else { LEAN_PAGE });
        let scanned = past.page(directory, Rows::All, query.after.clone(), limit).await?;
        let (mut names, mut versions) = (scanned.names, 0);
        page.more_after = scanned.more_after;
        let is_full = |named: &Named| {
            versions += named.history.versions.len();
            versions >= MAX_VERSIONS
        };
        if let Some(last) = names.iter().position(is_full) {
            names.truncate(last + 1);
            page.more_after = Some(names[last].key.clone());
        }
        page.names.extend(with_versions(ops, directory, &names).await?);
    }
    Ok(page)
}

async fn with_versions(ops: &Ops, directory: Uuid, names: &[Named]) -> Result<Vec<KeyName>> {
    let lineups = lineup::read(ops, directory, names, VersionRef::is_in_trash).await?;
    let mut described = Vec::new();
    for (named, lineup) in names.iter().zip(lineups) {
        let mut key = key_name(named.name()?, named.live.as_ref());
        for Kept { row, version, marker, .. } in lineup.into_iter().filter(|kept| kept.is_shown) {
            let past = PastVersion { handle: row.handle(), until: row.retired, place: None };
            let past = Some(Box::new(past));
            key.versions.extend(marker.map(|id| ObjectVersion {
                id: Some(id),
                modified: system_time(row.retired),
                owner: row.retired_by,
                content: None,
                past: past.clone(),
            }));
            key.versions.push(ObjectVersion { past, ..version });
        }
        described.push(key);
    }
    Ok(described)
}

fn key_name(name: Name, live: Option<&Inode>) -> KeyName {
    // Its `modified` follows its entries, and a key's does not.
    let folder = live.filter(|live| live.is_directory()).map(|folder| {
        (
            folder.role,
            ObjectVersion::of_folder(from_unix_millis(folder.created), folder.owner.clone()),
        )
    });
    KeyName { name, folder, versions: live.and_then(lineup::describe).into_iter().collect() }
}
