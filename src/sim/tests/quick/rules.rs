//! When `expire_after` deletes a file, and how long `keep` keeps a version.

use std::time::SystemTime;

use crate::{
    CreateOptions,
    api::{FolderRules, Removal},
    sim::tests::*,
};

fn expire_after(span: Duration) -> RulesPatch {
    RulesPatch { expire_after: Some(Some(span)), ..RulesPatch::default() }
}

fn keep(span: Option<Duration>) -> RulesPatch {
    RulesPatch { keep: Some(span), ..RulesPatch::default() }
}

async fn files(fs: &FileSystem) -> Result<String> {
    let files = walk(fs, &Path::root()).await?.into_iter().filter(|entry| !entry.directory);
    Ok(Vec::from_iter(files.map(|entry| entry.path.to_string())).join(" "))
}

#[test]
fn a_files_time_runs_from_its_last_change_or_its_arrival_below_the_rule() {
    in_world(async |world| {
        let fs = &start_keeping(world, None).await;
        fs.start_sweeping();
        for at in [
            "/r/changed",
            "/r/d/old",
            "/r/locked",
            "/r/long/f",
            "/r/moved",
            "/in/f",
            "/loose",
            "/stays",
        ] {
            put_with_parents(fs, at, "12").await?;
        }
        for (at, modified) in [("/r/past", Duration::ZERO), ("/r/future", 1_000_000 * HOUR)] {
            let options = CreateOptions {
                modified: Some(SystemTime::UNIX_EPOCH + modified),
                ..<_>::default()
            };
            fs.create(&path(at), body("1"), options).await?;
        }
        set_rules(fs, "/r/long", expire_after(HOUR)).await?;
        set_rules(fs, "/r", expire_after(10 * MINUTE)).await?;
        fs.lock(&path("/r/locked"), LockOptions { timeout: Some(30 * MINUTE), ..<_>::default() })
            .await?;

        sleep(9 * MINUTE).await;
        assert_eq!(fs.summary(&path("/r")).await?.files, 7);
        append(fs, "/r/changed", "3").await?;
        rename(fs, "/in", "/r/in").await?;
        rename(fs, "/loose", "/r/loose").await?;
        rename(fs, "/r/moved", "/r/in/moved").await?;
        rename(fs, "/r/d", "/r/e").await?;
        sleep(2 * MINUTE).await;
        // What moved into a newcomer has that one's time.
        assert_eq!(
            files(fs).await?,
            "/r/changed /r/in/f /r/in/moved /r/locked /r/long/f /r/loose /stays"
        );

        let version = trash(fs, &path("/r/e")).await?.remove(0);
        fs.restore(&version.entry.path, &version.id, <_>::default()).await?;
        sleep(9 * MINUTE).await;
        assert_eq!(files(fs).await?, "/r/e/old /r/locked /r/long/f /stays");
        sleep(11 * MINUTE).await;
        assert_eq!(files(fs).await?, "/r/long/f /stays");
        set_rules(fs, "/r/long", RulesPatch::CLEAR).await?;
        sleep(10 * SECOND).await;
        assert_eq!(files(fs).await?, "/stays");
        fs.crash();
        Ok(())
    });
}

#[test]
fn a_move_within_one_rule_restarts_the_time_only_under_a_rule_that_it_crossed() {
    in_world(async |world| {
        let fs = &start_keeping(world, None).await;
        mkdirs(fs, "/r/inner").await?;
        put(fs, "/r/f", "1").await?;
        set_rules(fs, "/r", expire_after(HOUR)).await?;
        sleep(30 * MINUTE).await;
        rename(fs, "/r/f", "/r/inner/f").await?;
        assert_eq!(fs.removal(&path("/r"), expire_after(20 * MINUTE)).await?.files, 1);
        assert_eq!(fs.removal(&path("/r/inner"), expire_after(20 * MINUTE)).await?.files, 0);
        Ok(())
    });
}

#[test]
fn a_file_that_is_written_or_locked_at_any_step_of_its_expiry_is_spared() {
    for locks in [false, true] {
        let runs = at_each_step(1, async |world, step| {
            let (sweeper, fs) =
                (start_keeping(world, None).await, &start_keeping(world, None).await);
            put_with_parents(fs, "/r/f", "old").await?;
            let id = fs.stat(&path("/r/f")).await?.id;
            sleep(HOUR).await;
            fs.collect_garbage().await?;
            set_rules(fs, "/r", expire_after(MINUTE)).await?;
            sleep(SECOND).await;
            sweeper.inject(step, STALL);
            let rival = async {
                _ = timeout(MINUTE / 2, sweeper.connection.injected.cancelled()).await;
                match locks {
                    true => fs.lock(&path("/r/f"), LockOptions::default()).await.map(drop),
                    false => put(fs, "/r/f", "new").await.map(drop),
                }
            };
            let (swept, written) = join(sweeper.collect_garbage(), rival).await;
            swept.and(written)?;
            assert_eq!(files(fs).await?, "/r/f", "step {step}");
            // Later steps come after the deletion, and have nothing more to show.
            Ok(fs.stat(&path("/r/f")).await?.id == id)
        });
        assert!(runs > 10, "{runs}");
    }
}

#[test]
fn rules_that_were_set_are_applied_though_their_setter_dies_at_any_step() {
    at_each_step(1, async |world, step| {
        let (victim, fs) = (start_keeping(world, None).await, &start_keeping(world, None).await);
        put_with_parents(fs, "/r/f", "old").await?;
        victim.inject(step, Crash);
        _ = victim
            .connection
            .dead
            .run_until_cancelled(set_rules(&victim, "/r", expire_after(MINUTE)))
            .await;
        sleep(HOUR).await;
        fs.collect_garbage().await?;
        sleep(HOUR).await;
        fs.collect_garbage().await?;
        invariants::fsck(world).await.unwrap();
        let is_set = fs.stat(&path("/r")).await?.rules.expire_after.is_some();
        assert_eq!(files(fs).await?, if is_set { "" } else { "/r/f" }, "step {step}");
        Ok(victim.was_injected())
    });
}

#[test]
fn a_round_that_runs_out_of_time_goes_on_where_it_was() {
    in_world(async |world| {
        let fs = &start_keeping(world, None).await;
        for file in 0..120 {
            put_with_parents(fs, &format!("/r/{}/{}/{file}", file % 5, file % 8), "").await?;
        }
        sleep(HOUR).await;
        fs.collect_garbage().await?;
        set_rules(fs, "/r", expire_after(HOUR)).await?;
        world.set_max_delay_ms(200);
        fs.start_sweeping();
        sleep(10 * MINUTE).await;
        fs.crash();
        assert_eq!(files(&world.start(MINUTE).await.fs).await?, "");
        Ok(())
    });
}

#[test]
fn keep_sets_how_long_new_and_present_history_lasts_and_tells_what_that_removes() {
    in_world(async |world| {
        let fs = &start_keeping(world, None).await;
        fs.start_sweeping();
        let all = ["/k/d/f", "/k/own/f", "/other"];
        let counts = async || {
            try_join_all(all.map(async |at| fs.versions(&path(at)).await.map(|it| it.len()))).await
        };
        let write = async || try_join_all(all.map(|at| put_with_parents(fs, at, "123"))).await;
        write().await?;
        write().await?;
        set_rules(fs, "/k/own", keep(Some(2 * HOUR))).await?;
        sleep(20 * MINUTE).await;
        write().await?;

        let removal = fs.removal(&path("/k"), keep(Some(10 * MINUTE))).await?;
        assert_eq!(removal, Removal { versions: 1, history_bytes: 3, ..Removal::default() });
        set_rules(fs, "/k", keep(Some(10 * MINUTE))).await?;
        sleep(20 * SECOND).await;
        assert_eq!(counts().await?, [1, 2, 2]);
        assert_eq!(tree(fs, "/k").await?, Some([2, 2, 6, 9]));
        sleep(70 * MINUTE).await;
        assert_eq!(counts().await?, [0, 2, 0]);

        set_rules(fs, "/k", keep(Some(Duration::ZERO))).await?;
        write().await?;
        assert_eq!(counts().await?, [0, 3, 1]);
        assert_eq!(fs.removal(&path("/k/own"), keep(None)).await?.versions, 3);
        fs.crash();
        Ok(())
    });
}
