//! Taking apart a directory that no dentry leads to. Each folder in it becomes a job of its own.

use bytes::Bytes;
use uuid::Uuid;

use super::{Visit, journal};
use crate::{
    Result,
    api::Scope,
    engine::sweep::damage::report_damage,
    env::Millis,
    format::{Dentry, FollowUp, Header, History, Seal, decode},
    store::{Scan, ScanPage, Section},
};

const PAGE: usize = 512;

/// `true` once the directory holds nothing, and may be erased.
pub(super) async fn run(visit: &mut Visit<'_>) -> Result<bool> {
    let mut checkpoint = None;
    while !visit.out_of_time() {
        let Some(header) = save(visit, checkpoint.take()).await? else { break };
        // The seal lets no new claim or intent in. Once the old ones are gone, the rows hold still.
        if header.rows(Section::Claims) > 0 {
            visit.conclude_claims(Millis::MAX).await?;
        }
        visit.trimmed = header.journal.trimmed;
        if header.journal.last > visit.trimmed {
            if journal::drain(visit, header.journal.last, 0).await? {
                continue;
            }
            break;
        }
        let Some(Seal::Purging { section, after, ends_downloads, scope }) = header.directory.seal
        else {
            return Ok(false);
        };
        let scan = Scan::new(visit.directory, section, PAGE).after(after);
        let ScanPage { rows, more_after } = visit.step(visit.committer.store.scan(scan)).await?;
        let follow_ups =
            follow_ups_for(visit.directory, section, &rows, ends_downloads.then_some(&scope))?;
        journal::follow_up(visit, follow_ups).await?;
        let (section, after) = match (section, more_after) {
            (_, after @ Some(_)) => (section, after),
            (Section::Entries, None) if header.row_counts.contains_key(&Section::History) => {
                (Section::History, None)
            }
            _ => return Ok(true),
        };
        checkpoint = Some(Seal::Purging { section, after, ends_downloads, scope });
    }
    if checkpoint.is_some() {
        save(visit, checkpoint).await?;
    }
    Ok(false)
}

/// Records how far the purge has come. It always commits, so that scans after it miss nothing before it.
async fn save(visit: &Visit<'_>, checkpoint: Option<Seal>) -> Result<Option<Header>> {
    let saved = visit.committer.commit_unless_erased(visit.directory, move |draft| {
        draft.idempotent();
        draft.bump_version();
        draft.header.directory.seal = checkpoint.clone().or(draft.header.directory.seal.take());
        Ok(draft.header.clone())
    });
    visit.step(saved).await
}

/// `scope` is that of a user's purge.
fn follow_ups_for(
    directory: Uuid,
    section: Section,
    rows: &[(String, Bytes)],
    scope: Option<&Scope>,
) -> Result<Vec<FollowUp>> {
    let mut all = Vec::new();
    for (_, row) in rows {
        let held: Result<Vec<_>> = match section {
            Section::Entries => decode(row).map(|it: Dentry| {
                it.inode.into_iter().map(|it| (it.resource(), it.previous)).collect()
            }),
            _ => decode(row).map(|it: History| {
                it.versions.into_iter().map(|it| (it.resource, it.previous)).collect()
            }),
        };
        for (resource, previous) in report_damage(directory, held)?.into_iter().flatten() {
            all.push(
                scope.map_or(FollowUp::Release(resource), |scope| FollowUp::purge(resource, scope)),
            );
            let previous = previous.filter(|it| it.dentry.directory != directory).zip(scope);
            all.extend(previous.map(|(name, scope)| FollowUp::PurgePrevious(*name, scope.clone())));
        }
    }
    Ok(all)
}
