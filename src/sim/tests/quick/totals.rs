//! Folders' totals, ETags and times: how soon they follow a write, and that they outlive a crash.

use std::time::SystemTime;

use crate::{
    DeleteOptions, Patch, Tags, TransferOptions,
    api::StateList,
    format::{Dentry, Header, History, Inode, decode, encode},
    sim::{framework::reports, tests::*},
    store::Row,
};

const DEEP: &str = "/a/b/c/d/e/f/g/h/i/j";

async fn etag(fs: &FileSystem, at: &str) -> Result<String> {
    Ok(fs.stat(&path(at)).await?.etag)
}

#[test]
fn totals_are_right_within_two_seconds_ten_deep_while_writes_go_on() {
    in_world(async |world| {
        let (writer, reader) = (&start_keeping(world, None).await, &world.start(MINUTE).await);
        world.set_max_delay_ms(8);
        mkdirs(writer, DEEP).await?;
        for round in 1..=5 {
            for file in 0..30 {
                put(writer, &format!("{DEEP}/{file}"), [7; 3]).await?;
            }
            sleep(2 * SECOND).await;
            assert_eq!(tree(reader, "/").await?, Some([30, 10, 90, 90 * (round - 1)]));
        }
        Ok(())
    });
}

#[test]
fn a_push_costs_each_level_one_commit_however_many_writes_it_carries() {
    in_world(async |world| {
        let fs = &start_keeping(world, None).await;
        put_with_parents(fs, "/a/b/c/first", "1").await?;
        sleep(SECOND).await;
        for file in 0..50 {
            put(fs, &format!("/a/b/c/{file}"), "").await?;
        }
        fs.connection.take_calls();
        sleep(SECOND).await;
        fs.connection.take_calls_of(is_of_feed);
        // One of the reads is for the feed.
        assert_eq!(fs.connection.take_calls(), "3 commit, 7 read");
        Ok(())
    });
}

#[test]
fn after_a_crash_at_any_step_totals_are_exact_long_before_the_grace_period_ends() {
    let runs = at_each_step(2, async |world, step| {
        let (victim, survivor) =
            (start_keeping(world, None).await, start_keeping(world, None).await);
        survivor.start_sweeping();
        mkdirs(&survivor, "/a/b/c").await?;
        mkdirs(&survivor, "/x/y").await?;
        victim.inject(step, Crash);
        let work = async {
            put(&victim, "/a/b/c/f", "123").await?;
            rename(&victim, "/a/b", "/x/y/b").await?;
            put(&victim, "/x/y/b/c/f", "12").await?;
            copy(&victim, "/x/y", "/a/y").await?;
            delete(&victim, "/x/y/b").await?;
            sleep(2 * SECOND).await;
            Result::Ok(())
        };
        _ = victim.connection.dead.run_until_cancelled(work).await as Option<Result<()>>;
        sleep(10 * SECOND).await;
        reports::are_exact(world).unwrap_or_else(|why| panic!("step {step}: {why}"));
        survivor.crash();
        Ok(victim.was_injected())
    });
    assert!(runs > 30, "{runs}");
}

#[test]
fn an_etag_follows_what_is_below_and_nothing_else() {
    in_world(async |world| {
        let fs = &start_keeping(world, None).await;
        put_with_parents(fs, "/a/b/c/f", "1").await?;
        mkdirs(fs, "/other").await?;
        let mut seen = Vec::new();
        for change in 0..7 {
            let label = Patch { hidden: Some(true), ..Patch::default() };
            match change {
                0 => _ = put(fs, "/a/b/c/f", "2").await?,
                1 => append(fs, "/a/b/c/f", "3").await?,
                2 => _ = fs.update(&path("/a/b/c/f"), label).await?,
                3 => rename(fs, "/a/b/c/f", "/a/b/c/g").await?,
                4 => rename(fs, "/a/b/c", "/a/b/d").await?,
                5 => mkdirs(fs, "/a/b/d/e").await?,
                _ => delete(fs, "/a/b/d/e").await?,
            }
            sleep(2 * SECOND).await;
            let now = etag(fs, "/a").await?;
            assert!(!seen.contains(&now), "change {change}");
            seen.push(now);
        }
        put(fs, "/other/f", "1").await?;
        fs.lock(&path("/a/b/d/g"), LockOptions::default()).await?;
        fs.lock(&path("/a/b/d"), LockOptions { timeout: Some(SECOND), ..<_>::default() }).await?;
        assert!(rename(fs, "/a/b/d/g", "/other/g").await.is_err());
        sleep(2 * HOUR).await;
        fs.collect_garbage().await?;
        rename(fs, "/a", "/z").await?;
        sleep(2 * SECOND).await;
        assert_eq!(tree(fs, "/z").await?, Some([1, 2, 2, 0]));
        assert_eq!(Some(etag(fs, "/z").await?), seen.pop());
        Ok(())
    });
}

#[test]
fn a_stale_etag_takes_no_folder_away_though_nothing_was_pushed() {
    in_world(async |world| {
        let (fs, silent) = (
            &start_keeping(world, None).await,
            start_keeping(world, Some(Safeguard::Pushing)).await,
        );
        mkdirs(fs, DEEP).await?;
        mkdirs(fs, "/x").await?;
        sleep(2 * SECOND).await;
        let a = path("/a");
        for way in 0..3 {
            let (before, mut options) = (etag(fs, "/a").await?, TransferOptions::default());
            put(&silent, &format!("{DEEP}/{way}"), "new").await?;
            assert_eq!(etag(fs, "/a").await?, before);
            options.conditions.if_match = Some(Tags::OneOf(vec![before.clone()]));
            let outcome = match way {
                0 => {
                    fs.delete(
                        &a,
                        DeleteOptions { conditions: options.conditions, ..<_>::default() },
                    )
                    .await
                }
                1 => fs.rename(&a, &path("/y"), options).await.map(drop),
                _ => {
                    options = TransferOptions { overwrite: true, ..<_>::default() };
                    options.conditions.lists.push(StateList::of_etag(&a, &before));
                    fs.rename(&path("/x"), &a, options).await.map(drop)
                }
            };
            assert_eq!(error_kind(outcome), Some(ErrorKind::PreconditionFailed), "way {way}");
        }
        let mut options = DeleteOptions::default();
        options.conditions.if_match = Some(Tags::OneOf(vec![etag(fs, "/a").await?]));
        fs.delete(&a, options).await
    });
}

#[test]
fn a_folders_time_follows_its_own_entries_and_stays_as_it_was_set() {
    in_world(async |world| {
        let fs = &start_keeping(world, None).await;
        put_with_parents(fs, "/a/b/f", "1").await?;
        let times = async || {
            sleep(2 * SECOND).await;
            let listed = list(fs, &Path::root()).await?[0].modified;
            assert_eq!(fs.stat(&path("/a")).await?.modified, listed);
            Result::<_>::Ok(listed)
        };
        put(fs, "/a/f", "1").await?;
        // Before that write has been pushed.
        let set = SystemTime::UNIX_EPOCH + HOUR;
        fs.update(&path("/a"), Patch { modified: Some(set), ..Patch::default() }).await?;
        put(fs, "/a/b/g", "deeper").await?;
        put(fs, "/a/f", "in place").await?;
        assert_eq!(times().await?, set);
        rename(fs, "/a/f", "/a/g").await?;
        let renamed = times().await?;
        delete(fs, "/a/g").await?;
        assert!(set < renamed && renamed < times().await?);
        Ok(())
    });
}

/// Takes out all that format 1 did not have.
async fn forget_totals(world: &World) {
    let store = world.store.connect();
    for (id, partition) in world.store.contents() {
        let strip = |inode| Inode { report: None, changed: 0, ..inode };
        let mut emptied = 0;
        let writes = partition.rows.iter().filter_map(|(key, row)| {
            let value = match key.section {
                Section::Entries => encode(&Dentry {
                    inode: decode::<Dentry>(row).ok()?.inode.map(strip),
                    intent: None,
                }),
                Section::Past => encode(&strip(decode(row).ok()?)),
                Section::History => {
                    let mut history: History = decode(row).ok()?;
                    history.versions.iter_mut().for_each(|version| version.bytes = None);
                    history.below = false;
                    if history.versions.is_empty() {
                        emptied += 1;
                        return Some((key.clone(), None));
                    }
                    encode(&history)
                }
                _ => return None,
            };
            Some((key.clone(), Some(Row::plain(value))))
        });
        let writes = writes.collect();
        let forget = |header: bytes::Bytes| {
            let mut header: Header = decode(&header).unwrap();
            header.directory.rollup = <_>::default();
            if emptied > 0 {
                header.row_counts.get_mut(&Section::History).unwrap().rows -= emptied;
            }
            encode(&header)
        };
        tamper(&*store, id, writes, forget).await;
    }
}

#[test]
fn a_store_without_totals_is_counted_while_it_serves_however_often_that_is_cut_short() {
    let runs = at_each_step(3, async |world, step| {
        let old = start_keeping(world, None).await;
        for at in ["/a/b/c/f", "/a/b/c/f", "/a/gone/d/f", "/a/gone/d/f", "/x/y/f"] {
            put_with_parents(&old, at, "123").await?;
        }
        mkdirs(&old, "/a/empty").await?;
        delete(&old, "/a/gone").await?;
        old.close().await;
        sleep(20 * SECOND).await;
        old.crash();
        forget_totals(world).await;

        let (victim, fs) = (start_keeping(world, None).await, &start_keeping(world, None).await);
        assert_eq!((tree(fs, "/").await?, tree(fs, "/a/b").await?), (None, None));
        invariants::fsck(world).await.unwrap();
        victim.inject(step, Crash);
        let count = async {
            _ = victim.connection.dead.run_until_cancelled(victim.collect_garbage()).await
        };
        join(count, rename(fs, "/x/y", "/a/b/y")).await.1?;
        invariants::fsck(world).await.unwrap();
        fs.start_sweeping();
        sleep(5 * SECOND).await;
        assert_eq!(tree(fs, "/").await?, Some([2, 6, 6, 9]), "step {step}");
        fs.crash();
        Ok(victim.was_injected() && step < 90)
    });
    assert!(runs > 20, "{runs}");
}

#[test]
fn a_chain_that_outlasts_a_round_of_pushes_is_not_begun_again() {
    in_world(async |world| {
        let fs = world.start(Duration::ZERO).await;
        put_with_parents(&fs, &"/d".repeat(100), "x").await?;
        world.set_max_delay_ms(400);
        fs.connection.take_calls();
        sleep(10 * MINUTE).await;
        let calls = fs.connection.take_calls();
        let commits = calls.split(", ").find_map(|it| it.strip_suffix(" commit"));
        assert!(commits.unwrap().parse::<u64>().unwrap() < 500, "{calls}");
        world.set_max_delay_ms(0);
        assert_eq!(tree(&fs, "/").await?, Some([1, 99, 1, 0]));
        Ok(())
    });
}

#[test]
fn the_totals_of_a_chain_of_folders_cost_no_more_than_its_length() {
    let calls = |depth: usize| {
        in_world(async |world| {
            let fs = world.start(Duration::ZERO).await;
            put_with_parents(&fs, &"/d".repeat(depth), "x").await?;
            fs.connection.take_calls();
            fs.close().await;
            fs.collect_garbage().await?;
            assert_eq!(tree(&fs, "/").await?, Some([1, depth as u64 - 1, 1, 0]));
            let calls = fs.connection.take_calls();
            let commits = calls.split(", ").find_map(|it| it.strip_suffix(" commit"));
            Ok(commits.unwrap().parse::<u64>().unwrap())
        })
    };
    let (short, long) = (calls(40), calls(160));
    assert!(long < 5 * short, "{short} commits, and {long} at four times the depth");
}
