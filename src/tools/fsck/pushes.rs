//! The invariant of totals: a folder's inode has its directory's report, or a push is still due.

use std::collections::{BTreeMap, BTreeSet};

use twox_hash::XxHash3_64;
use uuid::Uuid;

use crate::format::{Report, encode};

/// Enough of a report to compare it with another.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ReportMark {
    pub serial: u64,
    fingerprint: u64,
    is_partial: bool,
}

impl ReportMark {
    pub fn of(report: &Report) -> Self {
        Self {
            serial: report.serial,
            fingerprint: XxHash3_64::oneshot(&encode(report)),
            is_partial: report.is_partial,
        }
    }
}

/// What one partition says of reports.
#[derive(Default)]
pub(super) struct ReportFacts {
    /// A directory's.
    pub own: Option<ReportMark>,
    /// Those in its folders' inodes, deleted ones too.
    pub held: Vec<(Uuid, Option<ReportMark>)>,
    /// The directories that its work will push, each with all above it.
    pub due: Vec<Uuid>,
    /// Where a directory's pushes go.
    pub backref: Option<Uuid>,
    /// It is the namespace, and a folder may be on its way.
    pub is_moving: bool,
}

/// The directories whose pushes do not go to the parent that has them.
pub(super) fn find_astray(partitions: &BTreeMap<Uuid, ReportFacts>) -> BTreeSet<Uuid> {
    if partitions.values().any(|facts| facts.is_moving) {
        return BTreeSet::new();
    }
    let backref = |folder| partitions.get(&folder)?.backref;
    let (at_home, away): (Vec<_>, Vec<_>) = (partitions.iter())
        .flat_map(|(&parent, facts)| facts.held.iter().map(move |&(folder, _)| (folder, parent)))
        .partition(|&(folder, parent)| backref(folder).is_none_or(|it| it == parent));
    let folders = |links: Vec<(Uuid, Uuid)>| BTreeSet::from_iter(links.iter().map(|it| it.0));
    &folders(away) - &folders(at_home)
}

/// The folders whose inodes have a wrong report for good, each with that report's serial.
pub(super) fn find_wrong(partitions: &BTreeMap<Uuid, ReportFacts>) -> BTreeMap<Uuid, u64> {
    let held = || {
        partitions.iter().flat_map(|(&parent, facts)| facts.held.iter().map(move |it| (parent, it)))
    };
    let parents: BTreeMap<_, _> = held().map(|(parent, &(folder, _))| (folder, parent)).collect();
    let mut due = BTreeSet::new();
    for &first in partitions.values().flat_map(|facts| &facts.due) {
        let mut next = Some(first);
        while let Some(directory) = next.filter(|&it| due.insert(it)) {
            next = parents.get(&directory).copied();
        }
    }
    let wrong = held().filter_map(|(_, &(folder, held))| {
        // One from format 1 waits to be counted.
        let (held, own) = (held?, partitions.get(&folder)?.own?);
        let is_late = held.serial < own.serial && (held.is_partial || due.contains(&folder));
        (held != own && !is_late).then_some((folder, held.serial))
    });
    wrong.collect()
}
