//! Reads one partition whole: does it agree with itself, and what does it say of others?

mod rows;
mod totals;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::{
    content::{ContentChecker, InodeRow},
    finding::{Findings, SeenAt},
    pushes::ReportFacts,
    report::{Counts, Kind},
};
use crate::{
    Error, ErrorKind, Result,
    format::{ClaimRef, DirectoryHeader, Header, Inline, Resource, decode, is_of_feed, may_have},
    store::{Section, Snapshot},
    tools::common::{Reader, scan_of},
};

const READINGS: usize = 3;
const INODES_AT_ONCE: usize = 4;

/// A section comes after those that refer to its rows.
const SECTIONS: [Section; Section::ALL.len()] = [
    Section::Entries,
    Section::History,
    Section::Past,
    Section::Inline,
    Section::Expiry,
    Section::Claims,
    Section::Journal,
    Section::References,
    Section::Locks,
    Section::Shares,
    Section::Roster,
    Section::Sessions,
    Section::Rules,
    Section::Rewinds,
    Section::Accounts,
    Section::Hooks,
    Section::Segments,
    Section::Work,
    Section::Names,
];

/// What a partition says about the id of a directory, a reference, an extent or a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// It is this directory, which something must own.
    Directory,
    /// It is a record with this reference, which something must own.
    Reference,
    /// It is this partition, half removed, which something must come back to.
    HalfErased,
    /// It is this extent's record.
    Record,
    /// A file here has this id.
    File,
    /// An inode owns this directory.
    OwnsDirectory,
    /// An inode owns this reference.
    Owns,
    /// A live record builds on this reference, and owns it unless the append or the join is unfinished.
    Extends,
    /// It owns this until a sweeper releases it.
    Releases,
    /// It owns this or not, as unfinished work turns out.
    MayOwn,
    /// It has the claim of the upload of this extent, or of this join.
    ClaimsExtent,
    /// Work here will come to this partition, or another reference to this content is held.
    Mentions,
    /// It has this job.
    HasJob,
    /// It waits for this job.
    AwaitsJob,
    /// It has the inode of this folder, which has rules.
    HasRules,
    /// It has this folder's row in the index of rules, or work that will make one.
    IndexesRules,
}

#[derive(Default)]
pub(super) struct PartitionCheck {
    location: SeenAt,
    header: Header,
    header_is_damaged: bool,
    pub facts: Vec<(Uuid, Role)>,
    /// The directories that it owns, with their names.
    pub children: Vec<(Uuid, String)>,
    pub reports: ReportFacts,
    pub counts: Counts,
    /// For a record, the number of chunks in its own extent.
    pub own_chunks: Option<u32>,
    pub findings: Findings,
    /// Findings that count only if the partition did not change while it was read.
    tentative: Findings,
    /// Inodes of the last page, still to be followed.
    inodes: Vec<InodeRow>,

    rows: BTreeMap<Section, u64>,
    totals: DirectoryHeader,
    /// Fingerprints of the entries' names, and of those in the index.
    names: u64,
    indexed_names: u64,
    references: u64,
    last_receipt: u64,
    // Rows that others call for, and that have not come yet.
    inlines: BTreeMap<Uuid, WantedInline>,
    pasts: BTreeMap<Uuid, (String, Resource)>,
    expiries: BTreeSet<String>,
    intents: BTreeMap<String, ClaimRef>,
    hints: BTreeSet<String>,
    expiring_shares: BTreeSet<Uuid>,
    signed_in: BTreeSet<Uuid>,
    ruled: BTreeSet<Uuid>,
    rewinds: BTreeSet<Uuid>,
    /// The names whose folders have history in them, or whose history says so, but not both.
    mismarked: BTreeMap<String, bool>,
}

struct WantedInline {
    name: Box<str>,
    inline: Inline,
    sha256: Option<[u8; 32]>,
}

impl PartitionCheck {
    /// With a `checker` it follows each inode too, and has only findings that are beyond doubt.
    /// Without, it only gathers facts.
    pub async fn run(
        reader: &Reader,
        checker: Option<&ContentChecker<'_>>,
        partition: Uuid,
        head: &Snapshot,
    ) -> Result<Self> {
        let mut first = Self::read(reader, checker, partition, head).await?;
        let (mut version, mut tentative) = (head.version, std::mem::take(&mut first.tentative));
        for reading in 1.. {
            if checker.is_none() || tentative.listed.is_empty() {
                break;
            }
            let Some(now) = reader.read_serial(partition, &[]).await? else { break };
            if now.version == version {
                first.findings.append(tentative);
                break;
            }
            if reading == READINGS {
                first.counts.busy += 1;
                break;
            }
            tentative = Self::read(reader, None, partition, &now).await?.tentative;
            version = now.version;
        }
        Ok(first)
    }

    async fn read(
        reader: &Reader,
        checker: Option<&ContentChecker<'_>>,
        partition: Uuid,
        head: &Snapshot,
    ) -> Result<Self> {
        let header = decode::<Header>(&head.header);
        let mut check = Self {
            location: SeenAt { partition, version: head.version, name: None },
            header_is_damaged: header.is_err(),
            header: header.unwrap_or_default(),
            ..Self::default()
        };
        let sections: &[_] = match (is_of_feed(partition), &check.header.record) {
            (true, _) if check.header_is_damaged => &[],
            (true, _) => &[Section::Journal, Section::Segments],
            (false, Some(_)) => &[Section::References],
            (false, None) => &SECTIONS,
        };
        for &section in sections.iter().filter(|&&section| may_have(partition, section)) {
            let mut pages = reader.store.pages(scan_of(partition, section));
            loop {
                let rows = match pages.try_next().await {
                    Ok(Some(rows)) => rows,
                    Ok(None) => break,
                    Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
                    Err(_) if section == Section::Inline => {
                        check.read_inlines_singly(reader).await?;
                        break;
                    }
                    // What those rows hold is unknown, so no verdict on the rest would be sound.
                    Err(error) => {
                        let message = format!("cannot read {section:?} of {partition}: {error}");
                        return Err(Error::corrupt(message));
                    }
                };
                rows.iter().for_each(|(name, value)| check.check_row(section, name, value));
                let inodes = std::mem::take(&mut check.inodes);
                let Some(checker) = checker else { continue };
                let mut outcomes =
                    stream::iter(inodes).map(|row| checker.check(row)).buffered(INODES_AT_ONCE);
                while let Some(outcome) = outcomes.try_next().await? {
                    outcome.into_iter().for_each(|finding| check.findings.push(finding));
                }
            }
        }
        // The feed owns nothing, and its counts decide nothing.
        if !is_of_feed(partition) || check.header_is_damaged {
            check.finish();
        }
        Ok(check)
    }

    /// Reads the remaining inline content row by row, after the store's own checksum failed a page.
    async fn read_inlines_singly(&mut self, reader: &Reader) -> Result<()> {
        for inline in self.inlines.values().map(|wanted| wanted.inline).collect::<Vec<_>>() {
            let keys = [inline.key()];
            match reader.read_all_copies(self.location.partition, &keys).await {
                Ok(snapshot) => {
                    for value in snapshot.into_iter().flat_map(|found| found.rows).flatten() {
                        self.check_row(Section::Inline, &keys[0].name, &value);
                    }
                }
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    let Some(wanted) = self.inlines.remove(&inline.id) else { continue };
                    *self.rows.entry(Section::Inline).or_default() += 1;
                    let location = self.location.named(&wanted.name);
                    self.findings.push(location.finding(Kind::CorruptContent, error.to_string()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn add_fact(&mut self, resource: Resource, role: Role) {
        let role = match (role, resource) {
            (Role::Owns, _) if self.header.is_purging() => Role::Releases,
            (Role::Owns, Resource::Directory(_)) => Role::OwnsDirectory,
            _ => role,
        };
        match resource {
            Resource::Nothing | Resource::Inline(_) => {}
            Resource::Directory(id) => self.facts.push((id, role)),
            Resource::Content(reference) => {
                self.facts.push((reference.id, role));
                if reference.id != reference.content {
                    self.facts.push((reference.content, Role::Mentions));
                }
            }
        }
    }
}
