//! Nobody starves, and nobody's work grows with the crowd.

use std::cell::Cell;

use tokio_util::sync::CancellationToken;

use crate::{
    engine::append_queue::{self, Appender},
    sim::tests::*,
};

/// Reading them back takes longer than a turn lasts without being renewed.
const CHUNKS: usize = 4000;

/// Without the feed, whose calls would blur the counts.
async fn replicas(world: &World, count: usize) -> Vec<Replica> {
    let settings = no_history(HOUR);
    let mut replicas = Vec::new();
    for _ in 0..count {
        replicas.push(world.start_without(Some(Safeguard::Announcing), &settings, 0).await);
    }
    replicas
}

/// Those of one kind since this was last asked.
fn calls(replica: &Replica, kind: &str) -> usize {
    let all = replica.connection.take_calls();
    let count = all.split(", ").find_map(|calls| calls.strip_suffix(kind));
    count.map_or(0, |count| count.trim().parse().unwrap())
}

/// How long a large append takes, and how many chunks it writes and reads, while another replica
/// writes to the file six times a second.
async fn large_append_beside(
    world: &World,
    write: impl AsyncFn(&FileSystem) -> Result<()>,
) -> Result<(Duration, usize)> {
    let replicas = replicas(world, 2).await;
    put(&replicas[1], "/log", "begin").await?;
    world.set_max_delay_ms(4);
    let (began, done) = (Instant::now(), CancellationToken::new());
    let large = async {
        let _done = done.drop_guard_ref();
        append(&replicas[0], "/log", vec![7; 4 * CHUNKS]).await.map(|()| began.elapsed())
    };
    let small = async {
        while !done.is_cancelled() {
            write(&replicas[1]).await?;
            sleep(SECOND / 6).await;
        }
        Ok(())
    };
    let (took, others): (_, Result<()>) = join(large, small).await;
    others?;
    world.set_max_delay_ms(0);
    Ok((took?, calls(&replicas[0], "chunk")))
}

#[test]
fn a_large_append_reads_itself_back_once_beside_small_ones() {
    in_world(async |world| {
        let (alone, chunks) = large_append_beside(world, async |_| Ok(())).await?;
        assert_eq!(chunks, CHUNKS);
        let sent = Cell::new(0);
        let small = async |fs: &FileSystem| {
            append(fs, "/log", [1]).await.map(|()| sent.update(|it| it + 1))
        };
        let (took, chunks) = large_append_beside(world, small).await?;
        assert_eq!(chunks, 2 * CHUNKS);
        assert!(took < 3 * alone, "{took:?}, and {alone:?} alone");

        let log = get(&replicas(world, 1).await[0], "/log").await?;
        assert_eq!(log.len(), "begin".len() + 4 * CHUNKS + sent.get());
        Ok(())
    });
}

#[test]
fn a_large_append_reads_itself_back_twice_beside_overwrites() {
    in_world(async |world| {
        let next = Cell::new(0);
        let overwrite = async |fs: &FileSystem| {
            put(fs, "/log", format!("{:5}", next.replace(next.get() + 1))).await.map(drop)
        };
        assert_eq!(large_append_beside(world, overwrite).await?.1, 3 * CHUNKS);
        Ok(())
    });
}

#[test]
fn an_appender_that_dies_holds_others_up_for_seconds_at_most() {
    let mut waited = 0;
    for step in (0..160).step_by(4) {
        in_world(async |world| {
            let replicas = replicas(world, 2).await;
            let (victim, other) = (&replicas[0], &replicas[1]);
            put(other, "/log", "begin").await?;
            victim.inject(step, Crash);
            let (log, slow) = (path("/log"), paused_body(vec![7; 40], SECOND, false));
            let overtake = async {
                sleep(SECOND / 2).await;
                append(other, "/log", [1]).await
            };
            join(victim.append(&log, slow, Default::default()), overtake).await.1?;
            victim.crash();
            let began = Instant::now();
            append(other, "/log", [2]).await?;
            assert!(began.elapsed() < 6 * SECOND);
            waited += usize::from(began.elapsed() > SECOND);
            get(other, "/log").await.map(drop)
        });
    }
    assert!(waited > 0, "it never died in its turn");
}

#[test]
fn appenders_on_several_replicas_take_equal_turns() {
    in_world(async |world| {
        let replicas = replicas(world, 4).await;
        put(&replicas[0], "/log", "begin").await?;
        world.set_max_delay_ms(4);
        let end = Instant::now() + 10 * SECOND;
        let appends = try_join_all(replicas.iter().map(async |replica| {
            let mut count = 0;
            while Instant::now() < end {
                append(replica, "/log", [1]).await?;
                count += 1;
            }
            Result::<_>::Ok(count)
        }));
        require_even(&appends.await?);
        Ok(())
    });
}

fn require_even(counts: &[usize]) {
    let (least, most) = (counts.iter().min().unwrap(), counts.iter().max().unwrap());
    assert!(*most <= 2 * least, "some did {least}, and others {most}");
}

/// Each client moves a folder of its own back and forth, until each could have had a few turns.
#[test]
fn a_folders_move_scans_as_often_in_any_crowd_and_all_get_their_turn() {
    let mut alone = None;
    for (count, clients) in [(1, 1), (1, 150), (3, 210)] {
        in_world(async |world| {
            let replicas = replicas(world, count).await;
            let names = |client| [format!("/{client}/a"), format!("/{client}/b")];
            for client in 0..clients {
                mkdirs(&replicas[0], &names(client)[0]).await?;
            }
            // So that each attempt scans the index of locks.
            replicas[0].lock(&path("/locked"), LockOptions::default()).await?;
            world.set_max_delay_ms(4);
            let total = Cell::new(0);
            let moves = try_join_all((0..clients).map(async |client| {
                let (fs, names, mut moves) = (&replicas[client % count], names(client), 0);
                while total.get() < 3 * clients {
                    rename(fs, &names[moves % 2], &names[1 - moves % 2]).await?;
                    moves += 1;
                    total.update(|total| total + 1);
                }
                Result::<_>::Ok(moves)
            }));
            require_even(&moves.await?);
            let scans: usize = replicas.iter().map(|replica| calls(replica, "scan")).sum();
            let each = *alone.get_or_insert(scans / total.get());
            assert!(each > 0);
            assert_eq!(scans, each * total.get(), "{clients} clients on {count} replicas");
            Ok(())
        });
    }
}

#[test]
fn moves_that_wait_for_their_turn_hear_of_an_outage_in_time() {
    in_world(async |world| {
        let replica = &replicas(world, 1).await[0];
        let folders: Vec<_> = (0..200).map(|number| format!("/{number}")).collect();
        try_join_all(folders.iter().map(|folder| mkdirs(replica, folder))).await?;
        world.set_max_delay_ms(4);
        let outage = async {
            sleep(SECOND / 10).await;
            replica.inject(0, Fault::Outage(5 * MINUTE));
        };
        let began = Instant::now();
        let move_one = async |from: &String| rename(replica, from, &format!("{from}-moved")).await;
        let moves = join_all(folders.iter().map(move_one));
        let errors: Vec<_> =
            join(moves, outage).await.0.into_iter().flat_map(Result::err).collect();
        assert!(errors.len() > 100 && errors.iter().all(|it| it.kind() == ErrorKind::Unavailable));
        assert!(began.elapsed() < 25 * SECOND, "{:?}", began.elapsed());
        replica.crash();
        Ok(())
    });
}

#[test]
fn the_root_can_be_locked_after_any_number_of_moves() {
    in_world(async |world| {
        let fs = &replicas(world, 1).await[0];
        for _ in 0..70 {
            mkdirs(fs, "/a").await?;
            delete(fs, "/a").await?;
        }
        fs.lock(&path("/"), LockOptions::default()).await.map(drop)
    });
}

#[test]
fn an_appender_that_has_lost_its_place_stops_waiting_for_it() {
    in_world(async |world| {
        let fs = replicas(world, 1).await.remove(0);
        put(&fs, "/log", "begin").await?;
        let location = fs.0.ops.resolver.lookup_existing(&path("/log")).await?.0;
        let committer = &fs.0.ops.committer;
        let (mut first, mut second) = (Appender::new(committer), Appender::new(committer));
        first.wait_for_turn(&location).await?;
        let (holder, began) = (second.id, Instant::now());
        let lose_place = async {
            sleep(SECOND).await;
            let end = committer.commit(location.dir.id, Vec::new(), move |draft| {
                append_queue::end_turn(draft, holder);
                Ok(())
            });
            end.await
        };
        futures_util::future::try_join(second.wait_for_turn(&location), lose_place).await?;
        assert!(began.elapsed() < 2 * SECOND);
        Ok(())
    });
}
