//! A sweeper's visit to one directory: its journal, its claims, its expired history, or its purge.

mod journal;
mod purge;
mod release;

pub(super) use self::release::release_directory;

use std::sync::{Arc, atomic::Ordering};

use futures_util::{TryStreamExt, future::try_join_all};
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    damage::report_damage,
    pass::{Pass, TIME_SLICE},
};
use crate::{
    Error, Result,
    engine::{
        commit::{Committer, unless_missing},
        ops::{backups, prune, uploads},
        tree::history,
        txn::claims::{self, MIN_SILENCE},
    },
    env::{Millis, Safeguard, millis},
    format::{
        Claim, ClaimRef, Header, NAMESPACE, ROOT, Task, decode, is_upload_directory, split_sortable,
    },
    store::{ReadLevel, Scan, Section},
};

const PAGE: usize = 64;

struct Visit<'a> {
    pass: &'a Pass<'a>,
    committer: &'a Arc<Committer>,
    directory: Uuid,
    started: Instant,
    /// When the work at hand fell due.
    due: Millis,
    /// The journal is trimmed up to this version.
    trimmed: u64,
    /// When there is more to do.
    next: Option<Millis>,
}

/// Returns the task that the job has next, if any.
pub(super) async fn run(
    pass: &Pass<'_>,
    directory: Uuid,
    job: Uuid,
    due: Millis,
) -> Result<Option<Task>> {
    let committer = pass.committer;
    let is_awaited = move |header: &Header| header.visit.is_some_and(|visit| visit.job == job);
    let arrival = committer.commit_unless_erased(directory, move |draft| {
        draft.idempotent();
        if !is_awaited(&draft.header) {
            // The job was superseded, or the commit that filed it is still on its way. That
            // commit must not land now that its job is spent.
            draft.bump_version();
        }
        Ok(draft.header.clone())
    });
    let Some(header) = pass.step(due, arrival).await?.filter(is_awaited) else { return Ok(None) };

    let (started, trimmed) = (Instant::now(), header.journal.trimmed);
    let mut visit = Visit { pass, committer, directory, started, due, trimmed, next: None };
    if !header.is_purging() {
        visit.maintain(header).await?;
    } else if purge::run(&mut visit).await? {
        pass.note_erasure();
        return Ok(Some(Task::Erase(vec![directory])));
    }

    let (trimmed, next, grace) = (visit.trimmed, visit.next, committer.grace);
    let departure = committer.commit_unless_erased(directory, move |draft| {
        draft.idempotent();
        // Or a read that misses the commit which the arrival saw would spend the job for nothing.
        draft.bump_version();
        if is_awaited(&draft.header) {
            draft.header.visit = None;
            let to_purge = draft.header.is_purging().then_some(draft.now);
            // Whatever was added behind this visit's back came with a journal row.
            let unseen = (draft.header.journal.last > trimmed).then_some(draft.now + grace);
            [next, to_purge, unseen].into_iter().flatten().for_each(|time| draft.visit_by(time));
        }
        Ok(())
    });
    visit.step(departure).await.map(|_| None)
}

impl Visit<'_> {
    async fn maintain(&mut self, before: Header) -> Result<()> {
        journal::drain(self, before.journal.last, self.committer.grace).await?;
        // Read after the drain, so that it counts every claim and version whose journal row is gone.
        let header = Header::read(&self.committer.store, self.directory, ReadLevel::Quorum).await?;
        let Some(header) = header else { return Ok(()) };
        self.pass.tidy(self.directory, &header, self.due).await?;
        if header.rows(Section::Claims) > 0 {
            self.conclude_claims(self.pass.silent_since).await?;
        }
        if header.rows(Section::Expiry) > 0 {
            self.expire_history().await?;
        }
        self.push().await?;
        let pruned = self.step(Box::pin(self.prune_if_unused(header))).await;
        report_damage(self.directory, pruned).map(drop)
    }

    async fn prune_if_unused(&self, before: Header) -> Result<()> {
        if before.rows(Section::Entries) > 0 {
            return Ok(());
        }
        match self.committer.reader.header(self.directory).await? {
            Some(header) => prune::if_unused(&self.pass.sweeper.ops, self.directory, &header).await,
            None => Ok(()),
        }
    }

    /// The job stays until this is done, which is what makes totals exact after any crash.
    async fn push(&self) -> Result<()> {
        if Safeguard::PushBackstop.is_on(&*self.committer.env) {
            let push = self.pass.sweeper.ops.pusher.push([self.directory], ROOT);
            self.step(Box::pin(push)).await?;
        }
        Ok(())
    }

    async fn conclude_claims(&mut self, silent_since: Millis) -> Result<()> {
        let mut rows = self.committer.store.rows(Scan::new(self.directory, Section::Claims, PAGE));
        while let Some((name, row)) = rows.try_next().await? {
            report_damage(self.directory, self.conclude_claim(&name, &row, silent_since).await)?;
        }
        Ok(())
    }

    async fn conclude_claim(&mut self, name: &str, row: &[u8], silent_since: Millis) -> Result<()> {
        let (committer, claim) = (self.committer, decode::<Claim>(row)?);
        let damaged = |_| Error::corrupt(format!("the stored claim {name:?} is damaged"));
        let claim_ref = ClaimRef { partition: self.directory, id: name.parse().map_err(damaged)? };
        if claim.renewed <= silent_since
            && self.step(claims::conclude(committer, claim_ref, silent_since)).await?
        {
            committer.note_progress();
        } else {
            self.come_back_by(claim.renewed + committer.grace.max(millis(MIN_SILENCE)));
        }
        Ok(())
    }

    async fn expire_history(&mut self) -> Result<()> {
        let mut pages =
            self.committer.store.pages(Scan::new(self.directory, Section::Expiry, PAGE));
        let (mut more_is_due, mut knows_pins) = (true, false);
        while more_is_due
            && !self.out_of_time()
            && let Some(rows) = pages.try_next().await?
        {
            more_is_due = rows.len() == PAGE;
            let mut names = Vec::new();
            for (row_name, _) in &rows {
                match report_damage(self.directory, split_sortable(row_name))? {
                    Some((time, _)) if time > self.pass.expired_by => {
                        self.come_back_by(time);
                        more_is_due = false;
                        break;
                    }
                    Some((time, name)) => {
                        self.due = time;
                        names.push(name.to_owned());
                    }
                    None => {}
                }
            }
            if !names.is_empty() && !std::mem::replace(&mut knows_pins, true) {
                report_damage(NAMESPACE, backups::drop_lapsed_pins(&self.pass.sweeper.ops).await)?;
            }
            self.step(try_join_all(names.into_iter().map(|name| self.expire_name(name)))).await?;
        }
        Ok(())
    }

    async fn expire_name(&self, name: String) -> Result<()> {
        let (keys, expired_by) = (vec![Section::History.key(&name)], self.pass.expired_by);
        let expiry = self.committer.commit(self.directory, keys, move |draft| {
            if is_upload_directory(draft.partition) {
                return uploads::expire(draft, &name, expired_by);
            }
            // A purge releases all history itself, from rows that must hold still.
            if draft.header.is_purging() {
                return Ok(());
            }
            history::expire(draft, &name, expired_by)
        });
        if report_damage(self.directory, unless_missing(expiry.await))?.is_some() {
            self.committer.note_progress();
        }
        Ok(())
    }

    async fn step<T>(&self, work: impl Future<Output = T>) -> T {
        self.pass.step(self.due, work).await
    }

    fn out_of_time(&mut self) -> bool {
        let over = self.pass.background && self.started.elapsed() > TIME_SLICE;
        if over {
            // The next job is as late as the work that is left.
            self.come_back_by(self.due.min(self.committer.now()));
            self.committer.note_progress();
            self.pass.ran_out_of_time.store(true, Ordering::Relaxed);
        }
        over
    }

    fn come_back_by(&mut self, time: Millis) {
        self.next = Some(self.next.map_or(time, |next| next.min(time)));
    }
}
