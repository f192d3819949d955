//! The versions that an entry has left under its earlier names.

use std::{collections::VecDeque, sync::Arc};

use uuid::Uuid;

use super::Places;
use crate::{
    Result,
    api::Scope,
    engine::{
        commit::{Committer, PartitionReader, unless_missing},
        tree::{dentries::name_keys, history},
    },
    env::Millis,
    format::{History, LivesOn, PreviousName, VersionRef, decode},
    store::Section,
};

/// A purge follows an entry through this many names.
const MAX_PURGED_NAMES: usize = 4096;

/// From the latest name back.
#[derive(Default)]
pub(crate) struct Trail {
    waiting: VecDeque<PreviousName>,
    followed: Vec<PreviousName>,
}

impl Trail {
    pub fn add<'a>(&mut self, names: impl IntoIterator<Item = &'a Option<Box<PreviousName>>>) {
        for name in names.into_iter().flatten() {
            if !self.followed.contains(name) && !self.waiting.contains(name) {
                self.waiting.push_back((**name).clone());
            }
        }
    }

    /// The next name, with the entry's versions there, the oldest first. It stops at `most` names.
    pub async fn next(
        &mut self,
        reader: &PartitionReader,
        most: usize,
    ) -> Result<Option<(PreviousName, Vec<VersionRef>)>> {
        let Some(name) = self.waiting.pop_front().filter(|_| self.followed.len() < most) else {
            return Ok(None);
        };
        self.followed.push(name.clone());
        let row =
            reader.row(name.dentry.directory, Section::History.key(&name.dentry.name)).await?;
        let history: History = row.and_then(|row| decode(&row).ok()).unwrap_or_default();
        let mut versions = history.versions;
        versions.retain(|version| was_left(&name, version));
        // Stamps can tie, so what the entry left here after it came back is told by its place.
        let is_departure = |it: &VersionRef| {
            matches!(it.lives_on, Some(LivesOn::Moved(_))) && Some(it.retired) == name.left
        };
        match versions.iter().rposition(is_departure) {
            Some(departure) => versions.truncate(departure + 1),
            None => versions.retain(|it| !(it.deleted && Some(it.retired) == name.left)),
        }
        self.add(versions.iter().map(|version| &version.previous));
        Ok(Some((name, versions)))
    }
}

fn was_left(name: &PreviousName, version: &VersionRef) -> bool {
    let is_own = version.lineage == name.lineage || version.lineage.is_nil() && !version.deleted;
    is_own && version.retired <= name.left.unwrap_or(Millis::MAX)
}

/// Goes from the far end, so that a repeat finds its way to whatever is left.
pub(crate) async fn purge_previous(
    committer: &Arc<Committer>,
    first: PreviousName,
    scope: &Scope,
) -> Result<()> {
    let (mut trail, places, mut chosen) =
        (Trail::default(), Places::new(&committer.reader), Vec::new());
    trail.add([&Some(Box::new(first))]);
    while let Some((name, versions)) = trail.next(&committer.reader, MAX_PURGED_NAMES).await? {
        let mut ids = Vec::new();
        for version in versions {
            let mut is_covered = true;
            // Its folder may have moved while it stood.
            for time in
                [version.since.time, version.retired].into_iter().filter(|_| !scope.is_everywhere())
            {
                is_covered &= scope.covers(&places.of(&name.dentry, time).await?);
            }
            ids.extend(is_covered.then_some(version.id));
        }
        chosen.extend((!ids.is_empty()).then_some((name.dentry, ids)));
    }
    for (dentry, ids) in chosen.into_iter().rev() {
        let (keys, scope) = (name_keys(&dentry.name).into(), scope.clone());
        let purged = committer.commit(dentry.directory, keys, move |draft| {
            // A purge releases all history itself, from rows that must hold still.
            if draft.header.is_purging() {
                return Ok(());
            }
            // The gaps of whatever has the name now must stay.
            let row = draft.bytes(&Section::Entries.key(&dentry.name))?;
            let survivors = Vec::from_iter(row.map(|_| Uuid::max()));
            history::purge(draft, &dentry.name, &scope, &survivors, |it| ids.contains(&it.id))
                .map(drop)
        });
        unless_missing(purged.await)?;
        committer.note_progress();
    }
    Ok(())
}
