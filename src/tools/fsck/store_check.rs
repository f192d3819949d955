//! Reads every partition, and looks again until each anomaly has gone or is proven.
//!
//! A file that moves during the walk can be seen twice or never. So "nothing owns this" is proven
//! only by a round that finds every partition at the version at which it was last read.

use std::{collections::BTreeMap, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use uuid::Uuid;

use super::{
    content::ContentChecker,
    finding::{Finding, Findings, MAX_LISTED},
    ownership::{Anomaly, PartitionFacts, Violation, explain, find_anomalies},
    partition_check::{PartitionCheck, Role},
    pushes::ReportFacts,
    report::{Counts, Problem},
};
use crate::{
    Result,
    api::limits::MAX_REQUEST_PATH_DEPTH,
    format::{ROOT, is_of_feed},
    tools::common::Reader,
};

const PARTITIONS_AT_ONCE: usize = 8;
const MAX_ROUNDS: u32 = 12;
const PAUSE: Duration = Duration::from_millis(20);
/// A claim never moves. An extent that shows neither claim nor record in one round has its record
/// by the next, or is gone by the one after.
const ROUNDS_TO_PROVE_ORPHAN_EXTENT: u32 = 3;

#[derive(Default)]
pub(super) struct StoreCheck {
    pub counts: Counts,
    pub findings: Findings,
    pub doubts: Vec<Finding>,
    partitions: BTreeMap<Uuid, PartitionFacts>,
    /// Of the partitions that say anything of reports.
    reports: BTreeMap<Uuid, ReportFacts>,
    /// Each directory's parent and name, as last seen.
    backrefs: BTreeMap<Uuid, (Uuid, String)>,
}

impl StoreCheck {
    pub async fn run(reader: &Reader, read_chunks: bool, progress: &ProgressBar) -> Result<Self> {
        let mut checked = Self::default();
        progress.set_message("checking");
        // Before the partitions, so that the claim or record of each is among those.
        let mut extents = reader.store.all_extents().await?;
        let checker = ContentChecker {
            reader,
            read_chunks,
            extents: &extents,
            verified: <_>::default(),
            progress,
        };
        checked.counts.extents = extents.len() as u64;
        checked.counts.chunks = extents.values().map(|&chunks| u64::from(chunks)).sum();
        checked.round(reader, Some(&checker), progress).await?;
        checked.doubts.extend(checked.findings.listed.extract_if(.., |found| found.is_doubt));

        let mut unproven = find_anomalies(&checked.partitions, &checked.reports, &extents);
        let (mut rounds, mut is_quiet) = (1, false);
        let is_orphan_extent = |anomaly: &Anomaly| anomaly.0 == Violation::OrphanExtent;
        let is_proven = |anomaly: &Anomaly, rounds, is_quiet| {
            is_quiet || is_orphan_extent(anomaly) && rounds >= ROUNDS_TO_PROVE_ORPHAN_EXTENT
        };
        while rounds < MAX_ROUNDS && !unproven.iter().all(|one| is_proven(one, rounds, is_quiet)) {
            progress.set_message("looking again");
            tokio::time::sleep(PAUSE * rounds).await;
            if unproven.iter().any(is_orphan_extent) {
                extents = reader.store.all_extents().await?;
            }
            is_quiet = !checked.round(reader, None, progress).await?;
            unproven = &unproven & &find_anomalies(&checked.partitions, &checked.reports, &extents);
            rounds += 1;
        }

        checked.findings.unlisted += unproven.len().saturating_sub(MAX_LISTED) as u64;
        let unproven: Vec<_> = unproven.into_iter().take(MAX_LISTED).collect();
        for (anomaly, finding) in explain(reader, &checked.partitions, &extents, &unproven).await? {
            if is_proven(&anomaly, rounds, is_quiet) {
                checked.findings.push(finding);
            } else {
                checked.doubts.push(finding);
            }
        }
        Ok(checked)
    }

    /// Reads the partitions that are new or have changed, and says whether any has, or is gone.
    async fn round(
        &mut self,
        reader: &Reader,
        checker: Option<&ContentChecker<'_>>,
        progress: &ProgressBar,
    ) -> Result<bool> {
        let ids = reader.store.all_partitions().await?;
        let before = self.partitions.len();
        self.partitions.retain(|id, _| ids.contains(id));
        self.reports.retain(|id, _| ids.contains(id));
        let mut changed = self.partitions.len() != before;
        progress.reset();
        progress.set_length(ids.len() as u64);

        let known = |id| (id, self.partitions.get(&id).map(|known| known.version));
        let known: Vec<_> = ids.into_iter().map(known).collect();
        let mut readings = stream::iter(known)
            .map(|(id, known)| async move {
                let head = reader.read_header(id).await?;
                let version = head.as_ref().map(|head| head.version);
                let check = match head {
                    _ if known == Some(version) => return Ok::<_, crate::Error>(None),
                    Some(head) => Some(PartitionCheck::run(reader, checker, id, &head).await?),
                    None => None,
                };
                Ok(Some((id, version, check)))
            })
            .buffer_unordered(PARTITIONS_AT_ONCE);
        while let Some(reading) = readings.try_next().await? {
            progress.inc(1);
            let Some((id, version, check)) = reading else { continue };
            // The feed owns nothing, and even an idle server writes to it.
            changed |= !is_of_feed(id);
            self.reports.remove(&id);
            let facts = match check {
                Some(check) => self.absorb(id, check, checker),
                None => vec![(id, Role::HalfErased)],
            };
            self.partitions.insert(id, PartitionFacts { version, facts: facts[..].into() });
        }
        Ok(changed)
    }

    fn absorb(
        &mut self,
        id: Uuid,
        check: PartitionCheck,
        checker: Option<&ContentChecker>,
    ) -> Vec<(Uuid, Role)> {
        self.backrefs.extend(check.children.into_iter().map(|(child, name)| (child, (id, name))));
        if check.reports.own.is_some() || check.reports.is_moving || !check.reports.due.is_empty() {
            self.reports.insert(id, check.reports);
        }
        if let Some(checker) = checker {
            self.counts += check.counts;
            self.findings.append(check.findings);
            // A store may round its count up, and the record knows better.
            if let Some((listed, own)) = checker.extents.get(&id).zip(check.own_chunks) {
                self.counts.chunks -= u64::from(listed.saturating_sub(own));
            }
        }
        check.facts
    }

    pub fn describe(&self, finding: &Finding) -> Problem {
        let Finding { kind, location, detail, .. } = finding;
        let mut names: Vec<_> = location.name.as_deref().into_iter().collect();
        let (mut top, mut seen) = (location.partition, Vec::new());
        while let Some((parent, name)) = self.backrefs.get(&top)
            && top != ROOT
            && !seen.contains(&top)
            && seen.len() < MAX_REQUEST_PATH_DEPTH
        {
            names.push(name);
            seen.push(top);
            top = *parent;
        }
        names.reverse();
        let path = match names.join("/") {
            below if top == ROOT || location.name.as_deref() == Some("") => {
                Some(format!("/{below}"))
            }
            below if below.is_empty() => None,
            below => Some(format!("{top}/{below}")),
        };
        Problem { kind: *kind, path, detail: detail.clone() }
    }
}
