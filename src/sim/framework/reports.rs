//! Working out every folder's totals from the store's rows, to hold the reports against.

use std::collections::BTreeMap;

use bytes::Bytes;
use uuid::Uuid;

use super::world::World;
use crate::{
    Tree,
    format::{Dentry, Header, History, Inode, ROOT, Report, decode},
    store::{Key, Section},
};

type Directories = BTreeMap<Uuid, (Header, BTreeMap<Key, Bytes>)>;

/// Each folder's inode, deleted or not, has its directory's latest report, and that is exact.
pub fn are_exact(world: &World) -> Result<(), String> {
    let partitions =
        world.store.contents().into_iter().map(|(id, partition)| {
            (id, (decode(&partition.header).unwrap(), partition.rows.clone()))
        });
    check(&partitions.collect(), ROOT).map(drop)
}

fn check(directories: &Directories, id: Uuid) -> Result<Report, String> {
    let Some((header, rows)) = directories.get(&id) else { return Ok(Report::default()) };
    let mut tree = Tree::default();
    let histories = rows.iter().filter(|(key, _)| key.section == Section::History);
    let versions = histories.flat_map(|(_, row)| decode::<History>(row).unwrap().versions);
    let living_on: Vec<_> = versions.filter(|it| !it.is_in_trash()).map(|it| it.key()).collect();
    for (key, row) in rows.iter().filter(|(key, _)| !living_on.contains(key)) {
        let inode = match key.section {
            Section::Entries => decode::<Dentry>(row).unwrap().inode,
            Section::Past => Some(decode::<Inode>(row).unwrap()),
            _ => None,
        };
        let Some(inode) = inode else { continue };
        let mut own = Tree { files: 1, bytes: inode.size(), ..Tree::default() };
        if inode.is_directory() {
            let report = check(directories, inode.id)?;
            if inode.report.as_deref() != Some(&report) {
                return Err(format!(
                    "the totals of {:?} are {report:?}, and its entry has {:?}",
                    inode.name, inode.report
                ));
            }
            own = Tree { directories: report.tree.directories + 1, ..report.tree };
        }
        if key.section == Section::Past {
            own = Tree { history_bytes: own.bytes + own.history_bytes, ..Tree::default() };
        }
        tree = tree.combined(own, u64::saturating_add);
    }
    match header.report() {
        report if report.tree == tree && !report.is_partial => Ok(report),
        report => Err(format!("the totals of {id} are {tree:?}, and its header has {report:?}")),
    }
}
