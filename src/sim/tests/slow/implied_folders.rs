//! Folders that are made on the way to a key, and go after their last.

use std::cell::Cell;

use crate::{
    Patch,
    api::{FolderRole, Objects, Prune, Share, Shares},
    sim::tests::*,
};

async fn put_key(fs: &FileSystem, key: &str, data: &str) -> Result<()> {
    fs.create(&path(key), body(data), by_key()).await.map(drop)
}

/// Leaves the folders above the key.
async fn put_and_delete(fs: &FileSystem, key: &str, data: &str) -> Result<()> {
    put_key(fs, key, data).await?;
    fs.delete_object(&path(key), <_>::default()).await.map(drop)
}

/// All that is in the bucket, once the sweeper has had this long.
async fn left_after(fs: &FileSystem, span: Duration) -> Result<Vec<String>> {
    sleep(span).await;
    Ok(walk(fs, &path("/b")).await?.iter().map(|entry| entry.path.to_string()).collect())
}

#[test]
fn the_sweeper_prunes_a_folder_once_its_keys_and_their_versions_are_gone() {
    in_world(async |world| {
        let fs = &world.start_with(&Settings { keep: 10 * MINUTE, ..no_history(SECOND) }, 0).await;
        fs.start_sweeping();
        mkdirs(fs, "/b").await?;
        put_key(fs, "/b/live/key", "x").await?;
        put_and_delete(fs, "/b/deep/er/key", "x").await?;
        put_and_delete(fs, "/b/empty/key", "").await?;
        let all = ["/b/deep", "/b/deep/er", "/b/empty", "/b/live", "/b/live/key"];
        assert_eq!(left_after(fs, 9 * MINUTE).await?, all);
        assert_eq!(left_after(fs, 4 * MINUTE).await?, all[3..]);
        purge(fs, "/b/live/key").await?;
        assert_eq!(left_after(fs, MINUTE).await?, [""; 0]);
        fs.crash();
        Ok(())
    });
}

#[test]
fn the_sweeper_prunes_no_folder_that_is_in_use() {
    in_world(async |world| {
        let fs = &world.start(SECOND).await;
        mkdirs(fs, "/b/ordinary").await?;
        for folder in ["marked", "ordinary", "ruled", "shared", "unused", "uploading"] {
            put_and_delete(fs, &format!("/b/{folder}/key"), "x").await?;
        }
        let marking = Patch { role: Some(FolderRole::Marked), ..<_>::default() };
        fs.update(&path("/b/marked"), marking).await?;
        let rules = RulesPatch { quota_files: Some(Some(9)), ..<_>::default() };
        set_rules(fs, "/b/ruled", rules).await?;
        let share = Share { id: Uuid::from_u128(7), path: path("/b/shared"), ..<_>::default() };
        let share = fs.create_share(share, <_>::default()).await?;
        let (id, completion) = send_parts(fs, "/b/unused/key", &["in ", "parts"]).await?;

        let key = path("/b/uploading/key");
        let slow = fs.create(&key, paused_body("a slow upload", SECOND * 40, false), by_key());
        fs.start_sweeping();
        let (written, left) = join(slow, left_after(fs, SECOND * 30)).await;
        assert_eq!(left?, ["/b/marked", "/b/ordinary", "/b/ruled", "/b/shared", "/b/uploading"]);
        written?;
        // A multipart upload needs no folder until its end.
        fs.complete_upload(id, completion).await?;
        assert_eq!(get(fs, "/b/unused/key").await?, b"in parts");
        fs.revoke_share(share.id, <_>::default()).await?;
        fs.crash();
        Ok(())
    });
}

/// The write or the pruning stalls at each step, and the other runs meanwhile.
fn race_a_write_with_pruning(data: &str, by_sweeper: bool, writer_stalls: bool) {
    let pruned_first = Cell::new(0);
    at_each_step(if writer_stalls { 1 } else { 2 }, async |world, step| {
        let (writer, pruner) =
            (world.start(Duration::ZERO).await, world.start(Duration::ZERO).await);
        let watcher = world.start(Duration::ZERO).await;
        mkdirs(&writer, "/b").await?;
        put_and_delete(&writer, "/b/f/old", "x").await?;
        let folder = writer.stat(&path("/b/f")).await?.id;
        let write = put_key(&writer, "/b/f/new", data);
        let prune = async {
            if by_sweeper {
                pruner.start_sweeping();
                let pruned = async {
                    while watcher.stat(&path("/b/f")).await.is_ok() {
                        sleep(SECOND / 20).await;
                    }
                };
                _ = timeout(2 * SECOND, pruned).await;
            } else {
                let outcome = pruner.prune(&path("/b/f"), Prune::Implied, <_>::default()).await;
                let kind = error_kind(outcome);
                assert!(matches!(kind, None | Some(ErrorKind::NotEmpty)), "{step}: {kind:?}");
            }
        };
        let written = match writer_stalls {
            true => race(&writer, (step, STALL), write, prune).await.map(|it| it.0),
            false => race(&pruner, (step, STALL), prune, write).await.map(|it| it.1),
        };
        let raced = written.is_some();
        if let Some(written) = written {
            sleep(10 * SECOND).await;
            // Unlike the sweeper, a request does not spare a folder for an upload under way.
            if !by_sweeper && error_kind(written.clone()) == Some(ErrorKind::Conflict) {
                put_key(&writer, "/b/f/new", data).await?;
            } else {
                written.unwrap_or_else(|error| panic!("at step {step}: {error}"));
            }
            writer.collect_garbage().await?;
            assert_eq!(get(&writer, "/b/f/new").await?, data.as_bytes(), "at step {step}");
            let is_another = writer.stat(&path("/b/f")).await?.id != folder;
            pruned_first.update(|count| count + u32::from(is_another));
        }
        pruner.crash();
        Ok(raced)
    });
    assert!(pruned_first.get() > 0);
}

#[test]
fn a_write_that_stalls_while_its_folder_is_pruned_is_not_lost() {
    for by_sweeper in [true, false] {
        race_a_write_with_pruning("x", by_sweeper, true);
        race_a_write_with_pruning("chunks", by_sweeper, true);
    }
}

#[test]
fn pruning_that_stalls_takes_no_key_that_arrives_meanwhile() {
    race_a_write_with_pruning("x", true, false);
    race_a_write_with_pruning("x", false, false);
}
