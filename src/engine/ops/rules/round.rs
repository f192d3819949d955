//! One round of applying a folder's rules, which is the sweeper's job.

use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    index,
    overdue::{Batch, Overdue},
};
use crate::{
    Conditions, Path, Result,
    api::{Actor, Op},
    engine::{
        commit::unless_missing,
        ops::Ops,
        tree::{dentries, history},
        txn::claims,
    },
    env::{Millis, millis},
    format::{Disposal, Inode, NAMESPACE, RuledFolder, StoredRules, system_time, unless_damaged},
    store::Section,
};

const HOUR: Millis = 3_600_000;
/// How often a folder is looked at that expires nothing, to drop its row once it is gone.
const IDLE: Millis = 12 * HOUR;
/// A file goes at most this part of its time late, or an hour...
const LATENESS_PARTS: Millis = 16;
/// ...unless rounds would then take more than this part of all time.
const REST_FACTOR: u32 = 10;
const AT_ONCE: usize = 64;

pub(crate) struct Round<'a> {
    ops: &'a Ops,
    folder: Uuid,
    row: RuledFolder,
    rules: StoredRules,
    /// `None` once it is done, or if there is nothing to do.
    walk: Option<Overdue<'a>>,
    next_due: Option<Millis>,
    started: Instant,
}

impl<'a> Round<'a> {
    /// `None` if the folder is gone, or no path leads to it now.
    pub async fn begin(ops: &'a Ops, folder: Uuid) -> Result<Option<Self>> {
        let Some(row) = index::get(&ops.committer, folder).await? else { return Ok(None) };
        // A change of its rules may be decided, and a move not yet recorded.
        claims::conclude_decided(&ops.committer, NAMESPACE).await?;
        let found = match ops.resolver.find(folder).await? {
            Some(dir) => ops.resolver.lookup(&dir.path).await?,
            None => None,
        };
        let Some((at, Some(inode))) =
            found.filter(|(_, it)| it.as_ref().is_some_and(|it| it.id == folder))
        else {
            let is_kept =
                ops.committer.reader.header(folder).await?.is_some_and(|it| !it.is_purging());
            let due = ops.now() + row.expire_after.map_or(IDLE, |after| after.min(IDLE));
            let next = is_kept.then(|| (row.clone(), due));
            return index::replace(&ops.committer, folder, row, next).await.map(|()| None);
        };
        let (rules, mut walk) = (inode.rules(), None);
        let with_history = rules.keep_changes != row.keep_changes;
        // Without a rule of its own it may have lost one, and so have come under another.
        let inherits = at.dir.rules.expiry.is_some() && row.expire_after.is_some();
        if with_history || inherits || rules.expire_after.is_some() {
            let walk = walk.insert(Overdue::below(ops, &at, &inode, with_history).await?);
            walk.skip_to(&row.after.clone().unwrap_or_default()).await?;
        }
        let (next_due, started) = (row.next, Instant::now());
        Ok(Some(Self { ops, folder, row, rules, walk, next_due, started }))
    }

    /// Does a bounded piece of the work. `false` if none was left.
    pub async fn step(&mut self) -> Result<bool> {
        let (ops, Some(walk)) = (self.ops, &mut self.walk) else { return Ok(false) };
        let batch = walk.next().await?;
        self.next_due = self.next_due.into_iter().chain(walk.next_due).min();
        match batch {
            Some(Batch::Files(files)) => {
                let all = stream::iter(files.into_iter().map(Ok));
                all.try_for_each_concurrent(AT_ONCE, |(path, file)| expire(ops, path, file))
                    .await?;
            }
            Some(Batch::Histories { directory, span, histories }) => {
                let all = stream::iter(histories.into_iter().map(Ok));
                all.try_for_each_concurrent(AT_ONCE, |(name, _)| {
                    keep_for(ops, directory, name, span)
                })
                .await?;
            }
            None => self.walk = None,
        }
        Ok(self.walk.is_some())
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// Files the next round, or the rest of this one.
    pub async fn end(self) -> Result<()> {
        let (ops, rules, now) = (self.ops, self.rules, self.ops.now());
        // A file that arrives behind the walk is due no sooner than this.
        let began = now.saturating_sub(millis(self.age()));
        let unseen = rules.expire_after.map_or(now + IDLE, |after| began.saturating_add(after));
        let next_due = self.next_due.map_or(unseen, |due| due.min(unseen));
        let next = if let Some(walk) = &self.walk {
            ops.committer.note_progress();
            Some((
                RuledFolder {
                    after: Some(walk.position()),
                    next: Some(next_due),
                    ..self.row.clone()
                },
                now,
            ))
        } else {
            let StoredRules { keep_changes, expire_after, .. } = rules;
            let rest = expire_after.map_or(0, |after| (after / LATENESS_PARTS).min(HOUR));
            let due = next_due.max(now + rest.max(millis(self.age() * REST_FACTOR)));
            let row = RuledFolder {
                keep_changes,
                expire_after,
                after: None,
                next: None,
                ..self.row.clone()
            };
            (rules != StoredRules { keep_changes, ..StoredRules::default() })
                .then_some((row, due.min(now + IDLE)))
        };
        index::replace(&ops.committer, self.folder, self.row, next).await
    }
}

/// Deletes a file that was seen to be overdue, unless it has changed or been locked, or its rule no longer says so.
async fn expire(ops: &Ops, path: Path, seen: Inode) -> Result<()> {
    let expired = ops.retry_on_conflict(|| async {
        let Some(at) = ops.resolver.locate(&path).await? else { return Ok(()) };
        let (meter, seen) = (ops.meter(&at), seen.clone());
        let disposal = Disposal::Deleted(ops.retention_at(&at, &Conditions::default()));
        let deleted = meter.edit([], move |draft, at| {
            let (file, now) = (dentries::inode_for_write(draft, at.name())?, draft.now);
            let is_due = at
                .dir
                .rules
                .expiry
                .is_some_and(|it| it.start_for(&seen).saturating_add(it.after) <= now);
            let is_locked = at.dir.locks.iter().any(|lock| lock.expires > system_time(now));
            // A lock of its own is a change too.
            if file.as_ref() == Some(&seen) && is_due && !is_locked {
                let event = at.event(Op::Delete, &Actor::default(), &seen);
                draft.record(event.with("expired", true));
                dentries::replace(draft, at.name(), file, None, disposal.clone())?;
            }
            Ok(())
        });
        deleted.await?;
        meter.finish().await;
        Ok(())
    });
    unless_damaged(expired.await).map(drop)
}

async fn keep_for(ops: &Ops, directory: Uuid, name: String, span: Millis) -> Result<()> {
    let kept = ops.committer.commit(directory, vec![Section::History.key(&name)], move |draft| {
        // A purge releases all history itself, from rows that must hold still.
        if draft.header.is_purging() { Ok(()) } else { history::keep_for(draft, &name, span) }
    });
    ops.committer.note_progress();
    unless_damaged(unless_missing(kept.await)).map(drop)
}
