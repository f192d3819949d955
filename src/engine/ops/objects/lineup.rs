//! A name's history as S3 has it: versions, with delete markers between them.

use std::collections::HashSet;

use uuid::Uuid;

use crate::{
    Result,
    api::{ObjectContent, ObjectVersion, time::from_unix_millis},
    engine::{ops::Ops, past::Named},
    format::{DeleteMarker, Inode, VersionRef, decode},
};

const ROWS_PER_READ: usize = 64;

/// An earlier state of a file.
pub(super) struct Kept {
    pub row: VersionRef,
    pub id: u64,
    pub version: ObjectVersion,
    /// Whether S3 shows it: it is in the trash, and no later state has its id.
    pub is_shown: bool,
    /// The id of the delete marker that follows it.
    pub marker: Option<u64>,
}

pub(crate) fn delete_marker_of(etag: u64) -> u64 {
    !etag
}

/// `None` for a folder.
pub(super) fn describe(inode: &Inode) -> Option<ObjectVersion> {
    let content = inode.content.as_ref()?;
    let checksum = content.object.as_ref().and_then(|object| object.chosen.clone());
    Some(ObjectVersion {
        id: Some(inode.etag),
        modified: from_unix_millis(inode.modified),
        owner: inode.owner.clone(),
        content: Some(ObjectContent { size: content.size, etag: content.object_etag(), checksum }),
        past: None,
    })
}

/// For each name, those of its states that `is_wanted`, the newest first.
pub(super) async fn read(
    ops: &Ops,
    directory: Uuid,
    names: &[Named],
    is_wanted: fn(&VersionRef) -> bool,
) -> Result<Vec<Vec<Kept>>> {
    let now = ops.now();
    let mut wanted = Vec::new();
    for (index, named) in names.iter().enumerate() {
        let rows = named.history.versions.iter().rev();
        let rows = rows.filter(|it| it.expires > now && it.directory().is_none() && is_wanted(it));
        wanted.extend(rows.map(|row| (index, row)));
    }
    let mut lineups: Vec<Vec<Kept>> = names.iter().map(|_| Vec::new()).collect();
    for some in wanted.chunks(ROWS_PER_READ) {
        let keys: Vec<_> = some.iter().map(|(_, row)| row.key()).collect();
        let found = ops.committer.reader.read(directory, &keys).await?;
        for (&(index, row), inode) in some.iter().zip(found.into_iter().flat_map(|it| it.rows)) {
            // Without its row, it was dropped since its history was read.
            let Some(inode) = inode.and_then(|it| decode::<Inode>(&it).ok()) else { continue };
            let Some(version) = describe(&inode) else { continue };
            let (row, id) = (row.clone(), inode.etag);
            lineups[index].push(Kept { row, id, version, is_shown: false, marker: None });
        }
    }
    names.iter().zip(&mut lineups).for_each(|(named, lineup)| add_markers(named, lineup));
    Ok(lineups)
}

fn add_markers(named: &Named, lineup: &mut [Kept]) {
    let present = named.live.iter().filter(|live| !live.is_directory());
    let mut seen: HashSet<_> = present.map(|live| live.etag).collect();
    for kept in lineup.iter_mut().filter(|kept| kept.row.is_in_trash()) {
        // However the name's last file left, the key must read as deleted.
        let is_latest = seen.is_empty();
        kept.is_shown = seen.insert(kept.id);
        let marker = match kept.row.marker {
            DeleteMarker::Inherited(id) => Some(id),
            DeleteMarker::Own if kept.row.deleted => Some(delete_marker_of(kept.id)),
            _ => is_latest.then(|| delete_marker_of(kept.id)),
        };
        kept.marker = marker.filter(|&id| kept.is_shown && seen.insert(id));
    }
}
