//! The invariants that span partitions: everything has an owner, and only one.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use futures_util::TryStreamExt;
use uuid::Uuid;

use super::{
    finding::{Finding, Fix, SeenAt},
    partition_check::Role,
    pushes::{self, ReportFacts},
    report::Kind,
};
use crate::{
    Result,
    format::{ContentRecord, Dentry, FollowUp, Header, History, Resource, decode},
    store::Section,
    tools::common::Reader,
};

/// All that is remembered of a partition.
pub(super) struct PartitionFacts {
    /// From before its rows were read. `None` if the store lists it and has no header for it.
    pub version: Option<u64>,
    pub facts: Box<[(Uuid, Role)]>,
}

/// A broken invariant, unless it is only work in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Anomaly(pub Violation, Uuid);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Violation {
    OwnedTwice,
    /// Several files have the id.
    DuplicateId,
    /// The id is the lowest of the directories in it.
    Cycle,
    Unowned,
    HalfErased,
    OrphanExtent,
    LostJob,
    /// The folder has rules, and nothing applies them.
    LostRules,
    /// The folder's inode has a report with this serial, which is wrong and will stay so.
    WrongReport(u64),
    /// The directory takes another for its parent.
    WrongBackref,
}

/// Each fact, with the partition that states it.
fn facts(partitions: &BTreeMap<Uuid, PartitionFacts>) -> impl Iterator<Item = (Uuid, Role, Uuid)> {
    let all = || {
        partitions.iter().flat_map(|(&partition, known)| {
            known.facts.iter().map(move |&(id, role)| (id, role, partition))
        })
    };
    let uploads: BTreeSet<_> =
        all().filter(|fact| fact.1 == Role::ClaimsExtent).map(|(id, ..)| id).collect();
    all().map(move |(id, role, partition)| match role {
        Role::Extends if uploads.contains(&partition) => (id, Role::MayOwn, partition),
        Role::Extends => (id, Role::Owns, partition),
        _ => (id, role, partition),
    })
}

pub(super) fn find_anomalies(
    partitions: &BTreeMap<Uuid, PartitionFacts>,
    reports: &BTreeMap<Uuid, ReportFacts>,
    extents: &BTreeMap<Uuid, u32>,
) -> BTreeSet<Anomaly> {
    let mut sorted = Vec::with_capacity(partitions.values().map(|known| known.facts.len()).sum());
    sorted.extend(facts(partitions).map(|(id, role, _)| (id, role)));
    sorted.sort_unstable();
    let mut found = BTreeSet::new();
    for about in sorted.chunk_by(|a, b| a.0 == b.0) {
        let id = about[0].0;
        let count = |roles: &[Role]| about.iter().filter(|(_, role)| roles.contains(role)).count();
        let (certain, releases) =
            (count(&[Role::OwnsDirectory, Role::Owns]), count(&[Role::Releases]));
        let is_owned = certain + releases + count(&[Role::MayOwn, Role::ClaimsExtent]) > 0;
        let rules = [
            (certain > 0 && certain + releases > 1, Violation::OwnedTwice),
            (count(&[Role::File]) > 1, Violation::DuplicateId),
            (!is_owned && count(&[Role::Directory, Role::Reference]) > 0, Violation::Unowned),
            (count(&[Role::HalfErased]) == about.len(), Violation::HalfErased),
            (count(&[Role::AwaitsJob]) == about.len(), Violation::LostJob),
            (
                count(&[Role::HasRules]) > 0 && count(&[Role::IndexesRules]) == 0,
                Violation::LostRules,
            ),
        ];
        found.extend(
            rules.into_iter().filter_map(|(applies, one)| applies.then_some(Anomaly(one, id))),
        );
    }
    let unknown = extents.keys().filter(|id| sorted.binary_search_by_key(id, |f| &f.0).is_err());
    found.extend(unknown.map(|&id| Anomaly(Violation::OrphanExtent, id)));

    found.extend(
        pushes::find_astray(reports).into_iter().map(|id| Anomaly(Violation::WrongBackref, id)),
    );
    let wrong = pushes::find_wrong(reports).into_iter();
    found.extend(wrong.map(|(id, serial)| Anomaly(Violation::WrongReport(serial), id)));

    let dentries = facts(partitions).filter(|fact| fact.1 == Role::OwnsDirectory);
    let mut parents: BTreeMap<_, _> = dentries.map(|(id, _, parent)| (id, parent)).collect();
    while let Some((start, mut above)) = parents.pop_first() {
        let mut trail = vec![start];
        while let Some(parent) = parents.remove(&above) {
            trail.push(std::mem::replace(&mut above, parent));
        }
        let cycle = trail.into_iter().skip_while(|&id| id != above).min();
        found.extend(cycle.map(|id| Anomaly(Violation::Cycle, id)));
    }
    // Removing the second dentry may well break the cycle.
    let is_owned_twice = |id| found.contains(&Anomaly(Violation::OwnedTwice, id));
    found.iter().copied().filter(|it| it.0 != Violation::Cycle || !is_owned_twice(it.1)).collect()
}

/// Says where each anomaly lies, and what would fix it.
pub(super) async fn explain(
    reader: &Reader,
    partitions: &BTreeMap<Uuid, PartitionFacts>,
    extents: &BTreeMap<Uuid, u32>,
    anomalies: &[Anomaly],
) -> Result<Vec<(Anomaly, Finding)>> {
    let locate = |partition| {
        let version = partitions.get(&partition).and_then(|known| known.version).unwrap_or(0);
        SeenAt { partition, version, name: None }
    };
    let mut mentions: BTreeMap<_, _> = anomalies.iter().map(|one| (one.1, vec![])).collect();
    for (id, role, partition) in facts(partitions) {
        mentions.entry(id).and_modify(|all| all.push((role, locate(partition))));
    }
    let mut explained = Vec::new();
    for &anomaly @ Anomaly(violation, id) in anomalies {
        let mentions = &mentions[&id];
        let with = |wanted| mentions.iter().filter(move |w| w.0 == wanted).map(|(_, at)| at);
        let findings = match violation {
            Violation::OwnedTwice | Violation::Cycle => {
                wrong_owners(reader, anomaly, mentions).await?
            }
            Violation::DuplicateId => duplicate_ids(reader, id, with(Role::File).collect()).await?,
            Violation::Unowned => {
                let directories = with(Role::Directory).map(|at| {
                    at.finding(Kind::OrphanedDirectory, format!("nothing links directory {id}"))
                        .fix(Fix::AdoptDirectory)
                });
                let references = with(Role::Reference).map(|at| {
                    let detail = format!("nothing holds reference {id} to {}", at.partition);
                    at.finding(Kind::Leak, detail).fix(Fix::AdoptReference(id))
                });
                directories.chain(references).collect()
            }
            Violation::HalfErased => {
                let detail = format!("nothing will finish removing {id}");
                vec![locate(id).finding(Kind::Leak, detail).fix(Fix::FinishErasure)]
            }
            Violation::OrphanExtent => {
                let detail = format!("no file or running upload has the content {id}");
                vec![locate(id).finding(Kind::Leak, detail).fix(Fix::AdoptExtent(extents[&id]))]
            }
            Violation::LostRules => with(Role::HasRules)
                .map(|at| {
                    at.finding(Kind::StrandedWork, format!("nothing applies the rules of {id}"))
                })
                .map(|finding| finding.fix(Fix::AddFollowUp(FollowUp::ApplyRules(id))))
                .collect(),
            Violation::WrongReport(serial) => {
                let detail = "the folder's entry does not have its totals";
                vec![locate(id).finding(Kind::WrongTotals, detail).fix(Fix::Push(serial))]
            }
            Violation::WrongBackref => {
                let owners = owners_of(reader, id, mentions).await?.into_iter().take(1);
                let fixes =
                    owners.filter_map(|it| Some(Fix::SetBackref(it.at.partition, it.at.name?)));
                let detail = "the folder's totals do not reach its parent";
                fixes.map(|fix| locate(id).finding(Kind::WrongTotals, detail).fix(fix)).collect()
            }
            Violation::LostJob => with(Role::AwaitsJob)
                .map(|at| at.finding(Kind::StrandedWork, format!("job {id} is lost")))
                .map(|finding| finding.fix(Fix::ScheduleVisit))
                .collect(),
        };
        explained.extend(findings.into_iter().map(|finding| (anomaly, finding)));
    }
    Ok(explained)
}

async fn owners_of(reader: &Reader, id: Uuid, mentions: &[(Role, SeenAt)]) -> Result<Vec<Owner>> {
    let certain =
        mentions.iter().filter(|(role, _)| matches!(role, Role::OwnsDirectory | Role::Owns));
    let directories: BTreeMap<_, _> = certain.map(|(_, at)| (at.partition, at)).collect();
    let mut owners = Vec::new();
    for at in directories.into_values() {
        owners.extend(owners_in(reader, at).await?.into_iter().filter(
            |owner| match owner.resource {
                Resource::Directory(directory) => directory == id,
                Resource::Content(reference) => reference.id == id,
                _ => false,
            },
        ));
    }
    Ok(owners)
}

/// One finding for each owner. One of them keeps the resource, unless it is in a cycle or a release
/// is pending.
async fn wrong_owners(
    reader: &Reader,
    Anomaly(violation, id): Anomaly,
    mentions: &[(Role, SeenAt)],
) -> Result<Vec<Finding>> {
    let mut owners = owners_of(reader, id, mentions).await?;
    let backref = header_of(reader, id).await?.and_then(|header| header.directory.backref);
    owners.sort_by_key(|Owner { at, past, resource }| {
        let is_at_backref = backref.as_ref().is_some_and(|backref| {
            backref.parent == at.partition && Some(&backref.name) == at.name.as_ref()
        });
        (!is_at_backref, past.is_some() == matches!(resource, Resource::Directory(_)))
    });

    let released = mentions.iter().any(|(role, _)| *role == Role::Releases);
    let finding = |(index, Owner { at, past, resource }): (usize, Owner)| {
        let remove = past.map_or(Fix::RemoveDentry, Fix::DropVersion);
        match (violation, resource) {
            (Violation::Cycle, _) => {
                at.finding(Kind::Cycle, format!("directory {id} is inside itself")).fix(remove)
            }
            (_, Resource::Content(reference)) => {
                let fix = (past.is_none() && (index > 0 || released))
                    .then_some(Fix::SplitReference(reference));
                let detail = format!("reference {id} is held more than once");
                at.finding(Kind::SharedReference, detail).fix(fix)
            }
            _ => at
                .finding(Kind::DuplicateDirectory, format!("directory {id} is held more than once"))
                .fix((index > 0).then_some(remove)),
        }
    };
    Ok(owners.into_iter().enumerate().map(finding).collect())
}

/// One finding for each file. The one that was modified last keeps the id: the others were restored.
async fn duplicate_ids(
    reader: &Reader,
    id: Uuid,
    mut directories: Vec<&SeenAt>,
) -> Result<Vec<Finding>> {
    directories.dedup_by_key(|at| at.partition);
    let mut files = Vec::new();
    for at in directories {
        let mut rows = reader.rows(at.partition, Section::Entries);
        while let Some((name, row)) = rows.try_next().await? {
            if let Ok(Dentry { inode: Some(inode), intent: None }) = decode(&row)
                && inode.id == id
            {
                files.push((Reverse(inode.modified), at.named(&name)));
            }
        }
    }
    files.sort_by_key(|(modified, _)| *modified);
    let finding = |(index, (_, at)): (usize, (_, SeenAt))| {
        at.finding(Kind::DuplicateId, format!("more than one file has the id {id}"))
            .fix((index > 0).then_some(Fix::AssignNewId))
    };
    Ok(files.into_iter().enumerate().map(finding).collect())
}

/// `None` if it is missing or damaged.
async fn header_of(reader: &Reader, partition: Uuid) -> Result<Option<Header>> {
    Ok(reader.read_all_copies(partition, &[]).await?.and_then(|head| decode(&head.header).ok()))
}

/// A dentry, a version or a record that owns a resource.
struct Owner {
    at: SeenAt,
    /// The earlier version that it is, if it is one.
    past: Option<Uuid>,
    resource: Resource,
}

async fn owners_in(reader: &Reader, at: &SeenAt) -> Result<Vec<Owner>> {
    let mut record = header_of(reader, at.partition).await?.and_then(|header| header.record);
    let held = record.iter_mut().flat_map(ContentRecord::held).map(|it| Resource::Content(*it));
    let mut owners: Vec<_> =
        held.map(|resource| Owner { at: at.clone(), past: None, resource }).collect();
    for section in [Section::Entries, Section::History] {
        let mut rows = reader.rows(at.partition, section);
        while let Some((name, row)) = rows.try_next().await? {
            let owner = |past, resource| Owner { at: at.named(&name), past, resource };
            if section == Section::History {
                let versions = decode::<History>(&row).unwrap_or_default().versions;
                owners.extend(versions.iter().map(|it| owner(Some(it.id), it.resource)));
            } else if let Ok(Dentry { inode: Some(inode), intent: None }) = decode(&row) {
                owners.push(owner(None, inode.resource()));
            }
        }
    }
    Ok(owners)
}
