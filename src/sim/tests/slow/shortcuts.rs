//! What saves a request a call to the store must never change its answer.

use std::{cell::RefCell, collections::BTreeMap};

use crate::{
    Expected, Tags,
    api::StateList,
    format::{Header, ROOT},
    sim::tests::*,
    store::{ReadLevel, Tuning},
};

/// Writes all over a folder of three pages, and says how often a listing was wrong, and how often
/// one scanned.
async fn list_between_writes(
    world: &World,
    dropped: Option<Safeguard>,
    through_another: bool,
) -> Result<(usize, usize)> {
    let lister = start_keeping(world, dropped).await;
    let writer = if through_another { start_keeping(world, None).await } else { lister.clone() };
    let (root, mut rng) = (Path::root(), fastrand::Rng::with_seed(7));
    let mut sizes: BTreeMap<_, _> = (0..2100).map(|at| (format!("/{:05}", at * 2), 0)).collect();
    try_join_all(sizes.keys().map(|name| put(&writer, name, ""))).await?;
    for _ in 0..2 {
        list(&lister, &root).await?;
    }
    let (mut wrong, mut scanned) = (0, 0);
    for round in 0..30 {
        // Half of them strike the names on either side of a page's end.
        let near = if rng.bool() { rng.usize(..4300) } else { 1998 + rng.usize(..3) };
        let (name, other) = (format!("/{near:05}"), format!("/{:05}x", rng.usize(..4300)));
        match sizes.remove(&name).map(|size| (size, round % 3)) {
            Some((_, 0)) => delete(&writer, &name).await?,
            Some((size, 1)) => {
                rename(&writer, &name, &other).await?;
                sizes.insert(other, size);
            }
            _ => {
                put(&writer, &name, vec![7; round]).await?;
                sizes.insert(name, round as u64);
            }
        }
        sleep(SECOND).await;
        lister.connection.take_calls();
        let entries = list(&lister, &root).await?;
        let listed = entries.iter().map(|it| (it.path.to_string(), it.size));
        wrong += usize::from(!listed.eq(sizes.clone()));
        scanned += usize::from(lister.connection.take_calls().contains("scan"));
    }
    Ok((wrong, scanned))
}

#[test]
fn a_large_folder_is_scanned_again_only_after_another_replicas_write() {
    let run = |dropped, through_another| {
        in_world(async |world| list_between_writes(world, dropped, through_another).await)
    };
    assert_eq!(run(None, false), (0, 0));
    assert_eq!(run(None, true), (0, 30));
    assert!(run(Some(Safeguard::Patching), false).0 > 0, "stale pages were not caught");
}

#[test]
fn a_listing_has_every_write_before_it_while_a_page_outgrows_its_bound() {
    in_world(async |world| {
        let (fs, root) = (&world.start(MINUTE).await, &Path::root());
        try_join_all((0..1100).map(async |at| put(fs, &format!("/b{at:04}"), "").await)).await?;
        world.set_max_delay_ms(3);
        let written = &RefCell::new(Vec::new());
        let write = async |client: usize| {
            for name in (0..40).map(|number| format!("/a{client}-{number}")) {
                put(fs, &name, "").await?;
                written.borrow_mut().push(path(&name));
                sleep(SECOND / 20).await;
            }
            Result::<_>::Ok(())
        };
        let watch = async {
            loop {
                let before = written.borrow().clone();
                let listed = Vec::from_iter(list(fs, root).await?.into_iter().map(|it| it.path));
                assert!(listed.is_sorted_by(|one, next| one.name() < next.name()));
                assert!(listed.len() >= 1100 + before.len());
                assert!(before.iter().all(|it| listed.contains(it)));
                if before.len() == 400 {
                    return Ok(());
                }
            }
        };
        tokio::try_join!(try_join_all((0..10).map(write)), watch).map(drop)
    });
}

/// Fills a folder's allowance of inline content, and goes on until spare claims are there.
async fn start_a_run(fs: &Replica, folder: &str) -> Result<()> {
    for number in 0..20 {
        put(fs, &format!("{folder}{number}"), "abc").await?;
    }
    sleep(SECOND / 100).await;
    Ok(())
}

async fn claims(fs: &Replica) -> Result<u64> {
    let header = Header::read(&fs.0.ops.committer.store, ROOT, ReadLevel::Serial).await?;
    Ok(header.unwrap_or_default().rows(Section::Claims))
}

#[test]
fn a_run_of_small_extents_takes_one_commit_each_and_leaves_no_claim() {
    in_world(async |world| {
        let fs = world.start(MINUTE).await;
        start_a_run(&fs, "/").await?;
        assert!(claims(&fs).await? > 0);
        sleep(SECOND).await;
        assert_eq!(claims(&fs).await?, 0);

        fs.connection.take_calls();
        for number in 0..100 {
            put(&fs, &format!("/more{number}"), "abc").await?;
        }
        let calls = fs.connection.take_calls_of(|partition| partition == ROOT);
        let commits: usize = calls.split_once(" commit").unwrap().0.parse().unwrap();
        assert!(commits < 120, "{calls}");
        Ok(())
    });
}

#[test]
fn an_upload_survives_the_revocation_of_its_spare_claim() {
    let run = |dropped| {
        in_world(async |world| {
            let fs = start_keeping(world, dropped).await;
            start_a_run(&fs, "/").await?;
            assert!(claims(&fs).await? > 0);
            world.start(Duration::ZERO).await.collect_garbage().await?;
            Ok(put(&fs, "/late", "xyz").await.and(get(&fs, "/late").await).ok())
        })
    };
    assert_eq!(run(None), Some(b"xyz".into()));
    assert_eq!(run(Some(Safeguard::SpareFallback)), None);
}

#[test]
fn an_upload_with_a_spare_claim_survives_the_replacement_of_its_folder() {
    at_each_step(1, async |world, step| {
        let (fs, rival) = (world.start(MINUTE).await, world.start(MINUTE).await);
        mkdirs(&fs, "/a").await?;
        start_a_run(&fs, "/a/").await?;
        fs.inject(step, HICCUP);
        let replace = async {
            fs.connection.injected.cancelled().await;
            rename(&rival, "/a", "/b").await?;
            mkdirs(&rival, "/a").await
        };
        tokio::try_join!(put_with_parents(&fs, "/a/late", "xyz"), replace)?;
        Ok(step < 8)
    });
}

#[test]
fn a_small_upload_that_was_throttled_misses_no_deletion_of_its_folder() {
    in_world(async |world| {
        let fs = world.start(MINUTE).await;
        mkdirs(&fs, "/a").await?;
        start_a_run(&fs, "/a/").await?;
        fs.0.ops.contents.throttle.note_release(60_000);
        let remove = async {
            sleep(SECOND).await;
            delete(&fs, "/a").await
        };
        let (late, removed) = join(put(&fs, "/a/late", "xyz"), remove).await;
        assert_eq!(error_kind(late), Some(ErrorKind::ParentMissing));
        removed
    });
}

#[test]
fn a_condition_refuses_a_small_extent_before_its_body() {
    let if_match = Conditions { if_match: Some(Tags::Any), ..<_>::default() };
    let lists = vec![StateList::of_etag(&path("/a"), "1")];
    for conditions in [if_match, Conditions { lists, ..<_>::default() }] {
        let refusal = simulate(async {
            let tuning = Tuning { chunk_bytes: 16, ..TINY };
            let fs = World::new(1, tuning, None).start(MINUTE).await;
            let expected = Expected { size: Some(9), ..<_>::default() };
            let options = CreateOptions { conditions, expected, ..<_>::default() };
            let broken = paused_body([7; 9], Duration::ZERO, true);
            Ok(error_kind(fs.create(&path("/a"), broken, options).await))
        });
        assert_eq!(refusal, Ok(Some(ErrorKind::PreconditionFailed)));
    }
}

#[test]
fn a_range_of_a_small_file_keeps_no_more_than_itself() {
    in_world(async |world| {
        let fs = world.start(MINUTE).await;
        start_a_run(&fs, "/").await?;
        for name in ["/0", "/19"] {
            let file = fs.open(&path(name), <_>::default()).await?;
            let whole = file.read_all().try_next().await?.unwrap();
            let part = file.read(1..2).try_next().await?.unwrap();
            assert_eq!(part, "b");
            assert!(!whole.as_ptr_range().contains(&part.as_ptr()));
        }
        Ok(())
    });
}

#[test]
fn a_fault_in_a_run_of_small_extents_loses_and_leaks_nothing() {
    for fault in [Crash, PowerCut, STALL, OUTAGE] {
        let runs = at_each_step(3, async |world, step| {
            let fs = world.start(MINUTE).await;
            start_a_run(&fs, "/").await?;
            fs.inject(step, fault);
            let upload = async {
                let mut acknowledged = Vec::new();
                for name in (0..10).map(|number| format!("/more{number}")) {
                    acknowledged.extend(put(&fs, &name, "xyz").await.map(|_| name));
                }
                acknowledged
            };
            let sweep = async {
                sleep(SECOND / 10).await;
                world.start(Duration::ZERO).await.collect_garbage().await
            };
            let (acknowledged, swept) = join(upload, sweep).await;
            let was_injected = fs.was_injected();
            fs.crash();
            // A power cut ends the sweeper too.
            assert!(swept.is_ok() || fault == PowerCut);
            let reader = world.start(MINUTE).await;
            for name in acknowledged {
                assert_eq!(get(&reader, &name).await?, b"xyz");
            }
            Ok(was_injected && step < 150)
        });
        assert!(runs > 10);
    }
}

#[test]
fn the_cache_of_small_extents_never_serves_what_another_replica_has_replaced() {
    let run = |dropped| {
        in_world(async |world| {
            let (fs, other) =
                (start_keeping(world, dropped).await, start_keeping(world, None).await);
            start_a_run(&other, "/").await?;
            put(&other, "/a", "old").await?;
            get(&fs, "/a").await?;
            get(&fs, "/a").await?;
            let calls = fs.connection.take_calls();
            assert!(calls.starts_with("1 chunk"), "{calls}");
            put(&other, "/a", "new").await?;
            let file = fs.open(&path("/a"), <_>::default()).await?;
            file.read_all().map_ok(Vec::from).try_concat().await
        })
    };
    assert_eq!(run(None), b"new");
    assert_eq!(run(Some(Safeguard::ContentId)), b"old");
}
