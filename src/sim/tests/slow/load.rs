//! Many clients, large folders and long files: past every page, batch and queue of the engine.

use crate::{
    api::ChangeKind,
    format::{ROOT, Receipt},
    sim::tests::*,
};

/// Far more clients than the sweeper has calls in flight, on a store that they saturate.
#[test]
fn clean_up_keeps_up_with_clients_that_never_rest() {
    const CLIENTS: usize = 300;
    const CHUNKS_PER_FILE: usize = 2;
    in_world(async |world| {
        let (fs, started) = (&world.start(2 * SECOND).await, Instant::now());
        world.set_max_delay_ms(100);
        world.store.limit_calls_at_once(16);
        fs.start_sweeping();
        let churn = async |client: usize| -> Result<usize> {
            let mut files = 0;
            while started.elapsed() < 5 * MINUTE {
                put(fs, &format!("/{client}"), "content").await?;
                files += 1;
            }
            Ok(files)
        };
        let written: usize = try_join_all((0..CLIENTS).map(churn)).await?.into_iter().sum();
        let garbage = world.store.chunks() / CHUNKS_PER_FILE - CLIENTS;
        assert!(written > 5 * CLIENTS, "the clients starved, with {written} files");
        assert!(garbage < written / 3, "{garbage} of {written} files are not cleaned up");
        fs.crash();
        Ok(())
    });
}

#[test]
fn a_folder_that_lost_many_entries_is_listed_without_a_scan() {
    in_world(async |world| {
        let writer = world.start(MINUTE).await;
        let name = |number: usize| format!("/{number:03}");
        let names = || (0..700).map(name);
        try_join_all(names().map(async |name| put(&writer, &name, "").await)).await?;
        let mut left: Vec<_> = names().collect();
        for survivors in [200, 100, 3] {
            for name in left.split_off(survivors) {
                delete(&writer, &name).await?;
            }
            left.insert(0, format!("/!{survivors:03}"));
            put(&writer, &left[0], "").await?;

            let reader = world.start(MINUTE).await;
            sleep(SECOND).await;
            reader.connection.take_calls();
            let entries = list(&reader, &Path::root()).await?;
            let listed: Vec<_> = entries.iter().map(|it| it.path.to_string()).collect();
            assert_eq!(listed, left);
            assert!(!reader.connection.take_calls().contains("scan"));
            invariants::fsck(world).await.unwrap();
        }
        Ok(())
    });
}

#[test]
fn four_replicas_in_one_folder_all_progress_and_none_fails() {
    in_world(async |world| {
        let mut replicas = Vec::new();
        for _ in 0..4 {
            replicas.push(world.start(MINUTE).await);
        }
        put(&replicas[0], "/log", "").await?;
        world.set_max_delay_ms(4);
        let end = Instant::now() + 4 * SECOND;
        let write = async |client: usize| {
            let (fs, mut rounds) = (&replicas[client % 4], 0);
            let (from, to) = (format!("/{client}"), format!("/{client}-moved"));
            while Instant::now() < end {
                put(fs, &from, "content").await?;
                rename(fs, &from, &to).await?;
                delete(fs, &to).await?;
                append(fs, "/log", [client as u8]).await?;
                rounds += 1;
            }
            Ok(rounds)
        };
        let rounds: Vec<usize> =
            join_all((0..8).map(write)).await.into_iter().collect::<Result<_>>()?;
        let log = get(&replicas[0], "/log").await?;
        for (client, &done) in rounds.iter().enumerate() {
            assert!(done >= 2, "a client starved: {rounds:?}");
            assert_eq!(log.iter().filter(|&&byte| usize::from(byte) == client).count(), done);
        }
        Ok(())
    });
}

/// Past the first reservation of chunks, the folding of pieces, and one job's share of a chain.
#[test]
fn long_uploads_and_chains_of_appends_read_back_and_are_freed() {
    in_world(async |world| {
        let fs = world.start(MINUTE).await;
        let mut expected = vec![9; 1100];
        let broken = paused_body([&expected[..], &expected].concat(), Duration::ZERO, true);
        fs.create(&path("/a"), broken, Default::default()).await.unwrap_err();
        put(&fs, "/a", expected.clone()).await?;
        for byte in 0..150 {
            append(&fs, "/a", [byte]).await?;
            expected.push(byte);
        }
        copy(&fs, "/a", "/b").await?;
        delete(&fs, "/a").await?;
        sleep(2 * MINUTE).await;
        fs.collect_garbage().await?;
        assert_eq!(get(&fs, "/b").await?, expected);
        Ok(())
    });
}

/// Past a page of a copy, of a purge, of the journal and of the work queue.
#[test]
fn large_folders_are_copied_and_purged_whole() {
    in_world(async |world| {
        let fs = world.start(MINUTE).await;
        mkdirs(&fs, "/a").await?;
        let make = async |number: u32| match number % 15 {
            0 => put(&fs, &format!("/a/{number}"), "content").await.map(drop),
            1 => mkdirs(&fs, &format!("/a/{number}/a")).await,
            _ => put(&fs, &format!("/a/{number}"), "").await.map(drop),
        };
        join_all((0..530).map(make)).await.into_iter().collect::<Result<()>>()?;
        copy(&fs, "/a", "/b").await?;
        assert_eq!(fs.summary(&path("/b")).await?, fs.summary(&path("/a")).await?);
        Ok(())
    });
}

#[test]
fn a_large_folder_lists_what_another_replica_has_just_changed() {
    in_world(async |world| {
        let reader = world.start(MINUTE).await;
        let writer = world.start(MINUTE).await;
        mkdirs(&writer, "/a").await?;
        let make = async |number| put(&writer, &format!("/a/{number:04}"), "").await.map(drop);
        join_all((0..1010).map(make)).await.into_iter().collect::<Result<()>>()?;
        let etags = async || -> Result<Vec<_>> {
            Ok(list(&reader, &path("/a")).await?.into_iter().map(|entry| entry.etag).collect())
        };
        for _ in 0..5 {
            let written = put(&writer, "/a/1005", "").await?;
            let first = etags().await?;
            assert_eq!((first.len(), &first[1005]), (1010, &written.entry.etag));
            assert_eq!(etags().await?, first);
        }
        Ok(())
    });
}

#[test]
fn the_feeds_pages_resume_exactly() {
    in_world(async |world| {
        let fs = world.start(MINUTE).await;
        let announce = |count: usize, length: usize| {
            let name = |number| (format!("{number:0length$}"), ChangeKind::File);
            let receipt = Receipt { changed: (0..count).map(name).collect(), ..Receipt::default() };
            fs.0.feed.announcer.announce_missed(ROOT, vec![receipt])
        };
        let oldest = cursor(&fs).await?;
        announce(2500, 4).await?;
        let (mut since, mut names) = (oldest, Vec::new());
        for more in [true, true, false] {
            let page = changes(&fs, since, Duration::ZERO).await?;
            assert_eq!(page.more, more);
            names.extend(page.changes.iter().map(|it| it.path.name().parse::<usize>().unwrap()));
            since = page.next;
        }
        names.sort();
        assert_eq!(names, (0..2500).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn two_replicas_that_both_rescue_slowly_come_to_an_end() {
    in_world(async |world| {
        let start = async || world.start(HOUR).await;
        let (writer, rescuers) = (start().await, [start().await, start().await]);
        rescuers.iter().for_each(Replica::start_sweeping);
        for folder in 0..60 {
            mkdirs(&writer, &format!("/{folder}/a")).await?;
        }
        sleep(SECOND).await;
        writer.crash();
        world.set_max_delay_ms(800);
        sleep(5 * MINUTE).await;
        rescuers.iter().for_each(|rescuer| _ = rescuer.connection.take_calls());
        sleep(2 * MINUTE).await;
        for rescuer in rescuers {
            let calls = rescuer.connection.take_calls();
            assert!(!calls.contains("serial"), "{calls}");
            rescuer.crash();
        }
        Ok(())
    });
}
