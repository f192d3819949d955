//! How closely quotas hold, with many writers, across replicas, and through crashes.

use crate::sim::tests::*;

fn quota(bytes: u64) -> RulesPatch {
    RulesPatch { quota_bytes: Some(Some(bytes)), ..RulesPatch::default() }
}

/// The bytes that 32 writers on three replicas get into a quota of 400, each until it is refused.
fn stored_by_a_crowd(dropped: Option<Safeguard>) -> u64 {
    in_world(async |world| {
        let replicas = join_all([(); 3].map(|()| start_keeping(world, dropped))).await;
        for writer in 0..32 {
            mkdirs(&replicas[0], &format!("/q/{}/{writer}", writer % 4)).await?;
        }
        set_rules(&replicas[0], "/q", quota(400)).await?;
        world.set_max_delay_ms(4);
        let write = async |writer: usize| {
            for file in 0.. {
                let at = format!("/q/{}/{writer}/{file}", writer % 4);
                if let Err(error) = put(&replicas[writer % 3], &at, [7; 4]).await {
                    return assert_eq!(error.kind(), ErrorKind::QuotaExceeded, "{error}");
                }
            }
        };
        join_all((0..32).map(write)).await;
        Ok(replicas[0].summary(&path("/q")).await?.bytes)
    })
}

#[test]
fn a_crowd_fills_a_small_quota_to_the_byte_and_passes_it_without_holds() {
    assert_eq!(stored_by_a_crowd(None), 400);
    assert!(stored_by_a_crowd(Some(Safeguard::Hold)) > 420);
}

#[test]
fn far_from_its_limit_a_quota_costs_a_write_no_commit_and_still_counts_it() {
    in_world(async |world| {
        let fs = &start_keeping(world, None).await;
        put_with_parents(fs, "/q/a/first", "").await?;
        put(fs, "/other", "").await?;
        let rules = RulesPatch { quota_files: Some(Some(2000)), ..RulesPatch::default() };
        set_rules(fs, "/q", rules).await?;
        put(fs, "/q/a/second", "").await?;
        sleep(2 * SECOND).await;
        fs.connection.take_calls();
        put(fs, "/q/a/third", "").await?;
        fs.connection.take_calls_of(is_of_feed);
        assert_eq!(fs.connection.take_calls(), "1 commit, 10 read");

        // Before that write's push is due.
        let rules = RulesPatch { quota_files: Some(Some(3)), ..RulesPatch::default() };
        set_rules(fs, "/q", rules).await?;
        assert_eq!(
            error_kind(rename(fs, "/other", "/q/other").await),
            Some(ErrorKind::QuotaExceeded)
        );
        Ok(())
    });
}

#[test]
fn room_that_one_replica_frees_is_free_on_another_at_once() {
    in_world(async |world| {
        let [one, other] = [start_keeping(world, None).await, start_keeping(world, None).await];
        mkdirs(&one, "/q/a/b").await?;
        mkdirs(&one, "/q/c").await?;
        set_rules(&one, "/q", quota(4)).await?;
        world.set_max_delay_ms(4);
        for way in 0..4 {
            put_with_parents(&one, "/q/a/b/f", "1234").await?;
            assert_eq!(
                error_kind(put(&other, "/q/c/f", "1").await),
                Some(ErrorKind::QuotaExceeded)
            );
            match way {
                0 => delete(&one, "/q/a/b/f").await?,
                1 => _ = put(&one, "/q/a/b/f", "").await?,
                2 => rename(&one, "/q/a/b/f", "/out").await?,
                _ => delete(&one, "/q/a/b").await?,
            }
            put(&other, "/q/c/f", "1234").await?;
            delete(&other, "/q/c/f").await?;
        }
        Ok(())
    });
}

#[test]
fn a_writer_that_dies_at_any_step_neither_keeps_its_room_nor_lets_another_take_it_twice() {
    let runs = at_each_step(1, async |world, step| {
        let (victim, fs) = (start_keeping(world, None).await, &start_keeping(world, None).await);
        fs.start_sweeping();
        mkdirs(fs, "/q/a/b").await?;
        set_rules(fs, "/q", quota(4)).await?;
        victim.inject(step, Crash);
        _ = victim.connection.dead.run_until_cancelled(put(&victim, "/q/a/b/f", "123")).await;
        sleep(SECOND).await;
        let second = error_kind(put(fs, "/q/g", "123").await);
        assert!(matches!(second, None | Some(ErrorKind::QuotaExceeded)), "step {step}: {second:?}");
        assert_eq!(fs.summary(&path("/q")).await?.bytes, 3, "step {step}");
        fs.crash();
        Ok(victim.was_injected())
    });
    assert!(runs > 15, "{runs}");
}
