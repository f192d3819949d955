//! Keeping events by time, searching them, and reading on past a gap.

use super::super::*;
use crate::{
    api::{Actor, Audit, Event, EventFilter, EventQuery, FEED_SHARDS, Op, Registry, Share, Shares},
    format::{ROOT, Receipt, feed_shard},
    sim::framework::events,
};

const DAY: Duration = Duration::from_secs(24 * 3600);

async fn start(world: &World, events_keep: Duration) -> Replica {
    world.start_with(&Settings { events_keep, ..no_history(MINUTE) }, 0).await
}

/// Each takes about 1 KiB.
async fn announce(fs: &FileSystem, count: usize) -> Result<Vec<Event>> {
    let event = |number| {
        let event =
            Event::new(Op::Create, &Actor::default()).at(&path(&format!("/{number:01000}")), false);
        fs.0.ops.committer.identify(event)
    };
    let mut events: Vec<_> = (0..count).map(event).collect();
    events.sort_by_key(|event| event.id);
    let receipt = Receipt { events: events.clone(), ..Receipt::default() };
    fs.0.feed.announcer.announce_missed(ROOT, vec![receipt]).await.map(|()| events)
}

fn everything() -> EventQuery {
    EventQuery { limit: 1000, ..EventQuery::default() }
}

/// Of each partition of the feed.
fn sizes(world: &World) -> Vec<usize> {
    let feed = world.store.contents().into_iter().filter(|(id, _)| is_of_feed(*id));
    feed.map(|(_, it)| it.rows.values().map(|row| row.len()).sum()).collect()
}

#[test]
fn events_stay_for_their_time_in_small_partitions_and_then_go() {
    in_world(async |world| {
        let fs = start(world, DAY).await;
        let (oldest, first) = (cursor(&fs).await?, fs.end_of_events().await?);
        let mut all = announce(&fs, 5000).await?;
        fs.collect_garbage().await?;
        assert!(sizes(world).iter().all(|&bytes| bytes < 2100 << 10), "{:?}", sizes(world));

        // One that has cached nothing. Repeats are shown once.
        let reader = start(world, DAY).await;
        let repeat = Receipt { events: all[..9].to_vec(), ..Receipt::default() };
        reader.0.feed.announcer.announce_missed(ROOT, vec![repeat]).await?;
        assert!(events::all(&reader, everything()).await? == all);
        all.reverse();
        assert!(
            events::all(&reader, EventQuery { newest_first: true, ..everything() }).await? == all
        );
        let options = ChangesOptions { since: Some(oldest), with_events: true, ..<_>::default() };
        assert!(reader.changes(&Path::root(), options).await?.more);

        sleep(DAY - HOUR).await;
        let (kept, later) = (cursor(&fs).await?, announce(&fs, 2).await?);
        sleep(2 * HOUR).await;
        for has_swept in [false, true] {
            assert_eq!(events::all(&reader, everything()).await?, later);
            let expired = changes(&reader, oldest, Duration::ZERO).await;
            assert_eq!(error_kind(expired), Some(ErrorKind::CursorExpired));
            changes(&reader, kept, Duration::ZERO).await?;
            let late = start(world, DAY).await;
            let run = late.events_after(first, None, &EventFilter::default(), SECOND).await?;
            assert_eq!((run.has_gap, &run.events), (true, &later));
            let again = late.events_after(first, Some(run.next), &<_>::default(), SECOND).await?;
            assert_eq!((again.next, again.events), (run.next, run.events));
            assert_eq!(sizes(world).iter().sum::<usize>() < 4096, has_swept);
            fs.collect_garbage().await?;
        }
        sleep(DAY).await;
        fs.collect_garbage().await?;
        assert_eq!(sizes(world), [0; 4]);
        Ok(())
    });
}

#[test]
fn a_shorter_time_holds_behind_events_that_are_kept_longer() {
    in_world(async |world| {
        let (mut kept, brief) = (Vec::new(), start(world, HOUR).await);
        // So that each shard is likely to have one.
        for _ in 0..16 {
            kept.extend(announce(&start(world, 30 * DAY).await.fs, 1).await?);
        }
        kept.sort_by_key(|event| event.id);
        announce(&brief, 100).await?;
        sleep(2 * HOUR).await;
        for _ in 0..2 {
            brief.collect_garbage().await?;
        }
        assert!(sizes(world).iter().sum::<usize>() < 32 << 10, "{:?}", sizes(world));
        assert!(events::all(&brief, everything()).await? == kept);
        Ok(())
    });
}

#[test]
fn a_sign_in_outlasts_a_fault_of_the_feed() {
    in_world(async |world| {
        let fs = start(world, DAY).await;
        fs.connection.set_unreachable((0..FEED_SHARDS).map(feed_shard));
        fs.note_event(Event::new(Op::SignIn, &Actor::default()));
        sleep(MINUTE).await;
        fs.connection.set_unreachable([]);
        sleep(MINUTE).await;
        assert_eq!(events::all(&fs, everything()).await?.len(), 1);
        Ok(())
    });
}

#[test]
fn a_search_for_an_hour_does_not_read_the_month() {
    in_world(async |world| {
        let (fs, mut hours) = (start(world, 30 * DAY).await, Vec::new());
        for _ in 0..100 {
            hours.push(announce(&fs, 3).await?);
            sleep(7 * HOUR).await;
        }
        fs.collect_garbage().await?;
        let segments_read = async |query: EventQuery, found: &[Event]| {
            fs.connection.take_calls();
            assert_eq!(fs.events(query).await.unwrap().events, found);
            fs.connection.take_calls_of(|id| is_of_feed(id) && id.as_u64_pair().0 != 0)
        };
        assert_eq!(segments_read(everything(), &hours.concat()).await, "100 scan");
        let since = hours[50][0].time();
        let one_hour = EventQuery { since, until: Some(since + 3_600_000), ..everything() };
        assert_eq!(segments_read(one_hour, &hours[50]).await, "1 scan");
        let latest = EventQuery { newest_first: true, limit: 1, ..everything() };
        assert_eq!(segments_read(latest, &hours[99][2..]).await, "1 scan");
        Ok(())
    });
}

#[test]
fn a_crash_at_any_step_of_archiving_or_dropping_loses_and_leaves_nothing() {
    let runs = at_each_step(1, async |world, step| {
        let (writer, victim) = (start(world, DAY).await, start(world, DAY).await);
        announce(&writer, 2).await?;
        sleep(DAY - 2 * HOUR).await;
        writer.collect_garbage().await?;
        let kept = announce(&writer, 40).await?;
        sleep(3 * HOUR).await;
        victim.inject(step, if step % 2 == 0 { Crash } else { PowerCut });
        _ = timeout(MINUTE, victim.0.feed.tend()).await;
        let (was_injected, successor) = (victim.was_injected(), start(world, DAY).await);
        victim.crash();
        for _ in 0..2 {
            assert!(events::all(&successor, everything()).await? == kept);
            successor.collect_garbage().await?;
        }
        sleep(DAY).await;
        successor.collect_garbage().await?;
        assert_eq!(sizes(world), [0; 4]);
        Ok(was_injected)
    });
    assert!(runs > 10, "{runs}");
}

#[test]
fn a_link_has_an_event_if_it_was_made_whatever_crashes() {
    at_each_step(1, async |world, step| {
        let (victim, id) = (start(world, DAY).await, Uuid::from_u128(1));
        victim.inject(step, Crash);
        _ = timeout(
            MINUTE,
            victim.create_share(Share { id, ..Share::default() }, Actor::default()),
        )
        .await;
        let (was_injected, successor) = (victim.was_injected(), start(world, DAY).await);
        victim.crash();
        sleep(MINUTE).await;
        world.store.settle();
        let exists = successor.share(id).await?.is_some();
        successor.revoke_share(id, Actor::default()).await?;
        successor.collect_garbage().await?;
        let ops: Vec<_> =
            events::all(&successor, everything()).await?.iter().map(|it| it.op).collect();
        assert_eq!(ops, if exists { &[Op::ShareCreate, Op::ShareRevoke][..] } else { &[] });
        Ok(was_injected)
    });
}
