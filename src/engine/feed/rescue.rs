//! Announcing what a dead producer did not, without waiting out the grace period.
//!
//! Timing decides only when that is done. Whatever a rescue overlooks, the sweeper announces.

use std::{collections::BTreeMap, mem, time::Duration};

use bytes::Bytes;
use futures_util::{TryStreamExt, future::try_join_all};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{announcer::Announcer, shards::POLL};
use crate::{
    Result,
    api::FEED_SHARDS,
    engine::{commit::HEARTBEAT, txn::claims},
    env::Millis,
    format::{
        FollowUp, Header, Job, Producer, Receipt, SHARDS, Task, decode, has_report, shard,
        sortable, split_sortable, unless_damaged,
    },
    store::{ReadLevel, Scan, Section},
};

const SILENCE: Duration = Duration::from_secs(4);
const SILENCE_AT_START: Duration = Duration::from_millis(1500);
/// For commits that a producer made after its last heartbeat.
const SLACK: Millis = 60_000;
const PAGE: usize = 256;
const DIRECTORIES_AT_ONCE: usize = 8;

/// A process that has just started may succeed one that died, so it allows for less silence.
pub(super) async fn at_start(announcer: &Announcer) {
    let Announcer { committer, shards, .. } = announcer;
    let attempt = async {
        let (started, own) = (Instant::now(), committer.outbox.producer());
        // Or a dead producer's last commit could show up later, and pass for a sign of life.
        try_join_all((0..FEED_SHARDS).map(|shard| shards.head(shard, ReadLevel::Serial))).await?;
        let heads = shards.heads(Duration::ZERO).await?;
        let mut silent: Vec<_> = heads.open_producers().filter(|(id, _)| *id != own).collect();
        while !silent.is_empty() && started.elapsed() < SILENCE_AT_START {
            sleep(POLL).await;
            let heads = shards.heads(POLL).await?;
            silent.retain(|seen| heads.open_producers().any(|now| now == *seen));
        }
        rescue(announcer, silent).await
    };
    log_failure(attempt.await);
}

pub(super) async fn watch_forever(announcer: &Announcer) {
    let mut heard = BTreeMap::new();
    loop {
        sleep(HEARTBEAT / 2 + announcer.committer.env.jitter(HEARTBEAT)).await;
        log_failure(rescue_silent(announcer, &mut heard).await);
    }
}

/// `heard` has each open producer's last heartbeat, and when that was first seen.
async fn rescue_silent(
    announcer: &Announcer,
    heard: &mut BTreeMap<u64, (u64, Instant)>,
) -> Result<()> {
    let shards = &announcer.shards;
    let (heads, before) = (shards.heads(POLL).await?, mem::take(heard));
    let mut silent = Vec::new();
    for (id, producer) in heads.open_producers() {
        // A heartbeat that was never acknowledged may show in one reading and not in the next.
        let unchanged = before.get(&id).filter(|(count, _)| *count >= producer.heartbeats);
        let (count, since) = unchanged.map_or((producer.heartbeats, Instant::now()), |last| *last);
        heard.insert(id, (count, since));
        // A heartbeat in its name keeps other watchers from doing the same.
        let taken = Producer { heartbeats: producer.heartbeats + 1, ..producer };
        if since.elapsed() >= SILENCE
            && shards.swap_producer(id, move |now| *now == producer, taken).await?
        {
            silent.push((id, taken));
        }
    }
    rescue(announcer, silent).await
}

/// Every directory with a journal has a job, so the work queue leads to all that they wrote to.
async fn rescue(announcer: &Announcer, producers: Vec<(u64, Producer)>) -> Result<()> {
    let Some(due) = producers.iter().map(|(_, it)| it.visits_by).max() else { return Ok(()) };
    let heads = announcer.shards.heads(POLL).await?;
    // A producer that could not even be opened has nobody else to speak for it.
    let orphaned = &|id| producers.iter().any(|(it, _)| *it == id) || heads.producer(id).is_none();
    for queue in (0..SHARDS).map(shard) {
        let jobs = announcer.committer.store.rows(Scan::new(queue, Section::Work, PAGE));
        let is_due = move |name: &str| !split_sortable(name).is_ok_and(|it| it.0 > due + SLACK);
        let jobs = jobs.try_take_while(move |(name, _)| std::future::ready(Ok(is_due(name))));
        let rescue = |(_, job): (String, Bytes)| async move {
            let Ok(Job { task: Task::Visit(directory), .. }) = decode(&job) else { return Ok(()) };
            // The sweeper reports damage, which must not hold up the others.
            unless_damaged(rescue_directory(announcer, directory, orphaned).await).map(drop)
        };
        jobs.try_for_each_concurrent(DIRECTORIES_AT_ONCE, rescue).await?;
    }
    for &(id, producer) in &producers {
        // Another rescuer's heartbeat is no sign of life, or two slow ones would take turns for ever.
        let is_silent =
            move |now: &Producer| Producer { heartbeats: producer.heartbeats, ..*now } == producer;
        announcer.shards.swap_producer(id, is_silent, Producer { open: false, ..producer }).await?;
    }
    Ok(())
}

async fn rescue_directory(
    announcer: &Announcer,
    directory: Uuid,
    orphaned: &(dyn Fn(u64) -> bool + Sync),
) -> Result<()> {
    let store = &announcer.committer.store;
    let Some(header) = Header::read(store, directory, ReadLevel::Serial).await? else {
        return Ok(());
    };
    // What a dead process had announced, it may not have pushed.
    let unpushed = &announcer.committer.unpushed;
    unpushed.add(has_report(directory).then_some(directory));
    let mut seen = header.journal.trimmed;
    while seen < header.journal.last {
        let scan = Scan::new(directory, Section::Journal, PAGE).after(sortable(seen));
        let rows = store.scan(scan).await?.rows;
        let Some((last, _)) = rows.last() else { break };
        seen = split_sortable(last)?.0;
        let mut receipts: Vec<Receipt> = rows.iter().flat_map(|(_, row)| decode(row)).collect();
        let follow_ups = receipts.iter().flat_map(|receipt| &receipt.follow_ups);
        unpushed.add(follow_ups.filter_map(FollowUp::pushed));
        receipts.retain(|receipt| receipt.sequence.is_some_and(|it| orphaned(it.producer)));
        announcer.announce_missed(directory, receipts).await?;
    }
    // A transaction shows once it is decided, but is announced as its intents are resolved.
    if header.rows(Section::Claims) > 0 {
        claims::conclude_decided(&announcer.committer, directory).await?;
    }
    Ok(())
}

fn log_failure(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::debug!(%error, "could not look for changes that were never announced");
    }
}
