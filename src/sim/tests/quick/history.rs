//! What the history keeps over hours and days, and what reading it costs.

use super::super::*;
use crate::{ListOptions, OpenOptions, api::MissReason};

async fn start(world: &World, keep: Duration) -> Replica {
    world.start_with(&Settings { keep, ..no_history(MINUTE) }, 0).await
}

async fn read_at(fs: &FileSystem, at: &str, time: SystemTime) -> Result<(String, bool)> {
    let file = fs.open(&path(at), OpenOptions { version: None, at: Some(time) }).await?;
    Ok((String::from_utf8(download(&file).await?).unwrap(), file.entry.exact))
}

async fn pause(fs: &FileSystem, span: Duration) -> SystemTime {
    sleep(span / 2).await;
    let time = now(fs);
    sleep(span / 2).await;
    time
}

#[test]
fn no_burst_pushes_out_what_stood_and_what_was_thinned_is_not_passed_off_as_exact() {
    in_world(async |world| {
        let fs = start(world, 24 * HOUR).await;
        let mut stood = Vec::new();
        for name in ["/overwritten", "/appended", "/renamed"] {
            put(&fs, name, "good").await?;
            stood.push((name, pause(&fs, MINUTE).await));
        }
        let mut during = Vec::new();
        for round in 0..60 {
            put(&fs, "/overwritten", round.to_string()).await?;
            append(&fs, "/appended", "bad").await?;
            rename(&fs, "/renamed", "/other").await?;
            put(&fs, "/other", "bad").await?;
            rename(&fs, "/other", "/renamed").await?;
            during.push(pause(&fs, SECOND).await);
        }
        for (name, time) in stood {
            assert_eq!(read_at(&fs, name, time).await?, ("good".to_owned(), true), "{name}");
        }
        assert!(fs.versions(&path("/overwritten")).await?.len() <= 16);
        assert_eq!(read_at(&fs, "/overwritten", during[58]).await?, ("58".to_owned(), true));
        let (earlier, exact) = read_at(&fs, "/overwritten", during[30]).await?;
        assert!(!exact && earlier.parse().unwrap_or(0) < 30, "{earlier}");

        let job = rewind(&fs, &fs, "/", during[30]).await?;
        let inexact = job.misses.iter().find(|miss| miss.path == path("/overwritten"));
        assert_eq!(inexact.map(|miss| miss.reason), Some(MissReason::Inexact));
        sleep(25 * HOUR).await;
        Ok(())
    });
}

#[test]
fn a_folder_with_a_shorter_history_is_named_and_left_alone() {
    in_world(async |world| {
        let fs = start(world, 10 * HOUR).await;
        put_with_parents(&fs, "/brief/f", "old").await?;
        set_rules(&fs, "/brief", RulesPatch { keep: Some(Some(MINUTE)), ..<_>::default() }).await?;
        let time = pause(&fs, SECOND).await;
        put(&fs, "/brief/f", "new").await?;
        sleep(HOUR).await;
        fs.collect_garbage().await?;

        assert_eq!(
            error_kind(read_at(&fs, "/brief/f", time).await),
            Some(ErrorKind::HistoryExpired)
        );
        assert!(!walk_at(&fs, "/", time).await?[0].exact);
        let job = rewind(&fs, &fs, "/", time).await?;
        assert_eq!((job.removed, &job.misses[0].path), (0, &path("/brief")));
        assert_eq!(get(&fs, "/brief/f").await?, b"new");
        Ok(())
    });
}

#[test]
fn a_folder_outlasts_the_thinning_of_one_that_it_was_moved_into() {
    in_world(async |world| {
        let fs = start(world, 10 * HOUR).await;
        put_with_parents(&fs, "/work/f", "precious").await?;
        let time = pause(&fs, MINUTE).await;
        for round in 0..30 {
            mkdirs(&fs, "/bin").await?;
            if round == 0 {
                rename(&fs, "/work", "/bin/work").await?;
            }
            sleep(SECOND * round).await;
            delete(&fs, "/bin").await?;
        }
        sleep(HOUR).await;
        fs.collect_garbage().await?;
        invariants::fsck(world).await.unwrap();
        assert_eq!(rewind(&fs, &fs, "/", time).await?.missing, 0);
        assert_eq!(get(&fs, "/work/f").await?, b"precious");
        Ok(())
    });
}

#[test]
fn the_trash_costs_what_was_deleted_whatever_else_is_there() {
    let calls = |others: usize| {
        in_world(async |world| {
            let fs = start(world, HOUR).await;
            put_with_parents(&fs, "/a/b/gone", "x").await?;
            for number in 0..others {
                put_with_parents(&fs, &format!("/a/{number}/f"), "").await?;
            }
            delete(&fs, "/a/b/gone").await?;
            sleep(30 * SECOND).await;
            let (before, options) =
                (world.store.calls(), ListOptions { recursive: true, ..<_>::default() });
            let trash: Vec<_> = fs.deleted(&Path::root(), options).await?.try_collect().await?;
            assert_eq!(Vec::from_iter(trash.iter().map(|it| &it.entry.path)), [&path("/a/b/gone")]);
            Ok(world.store.calls() - before)
        })
    };
    let (few, many) = (calls(1), calls(100));
    assert!(many <= few + 2, "{few} calls, and {many} beside a hundred folders");
}

/// Stamps tie while a replica follows one whose clock is ahead.
#[test]
fn purging_an_earlier_name_spares_what_the_file_left_after_it_moved_back() {
    for keep_versions in [Settings::THINNED, 0] {
        in_world(async |world| {
            let settings = Settings { keep: HOUR, keep_versions, ..no_history(MINUTE) };
            let (ahead, fs) = (world.start_with(&settings, 5000).await, start(world, HOUR).await);
            put(&ahead, "/a", "kept").await?;
            rename(&ahead, "/a", "/b").await?;
            rename(&fs, "/b", "/a").await?;
            delete(&fs, "/a").await?;
            purge(&fs, "/b").await?;
            assert_eq!(in_trash(&fs, &path("/a")).await?.len(), 1);
            Ok(())
        });
    }
}

#[test]
fn a_restore_does_not_make_anew_a_folder_that_is_purged_meanwhile() {
    at_each_step(1, async |world, step| {
        let (fs, rival) = (start_keeping(world, None).await, start_keeping(world, None).await);
        put_with_parents(&rival, "/a/file", "old").await?;
        delete(&rival, "/a/file").await?;
        let file = path("/a/file");
        let version = in_trash(&rival, &file).await?.remove(0).id;
        let restore = fs.restore(&file, &version, Conditions::default());
        let Some((_, purged)) = race(&fs, (step, HICCUP), restore, purge(&rival, "/a")).await
        else {
            return Ok(false);
        };
        purged?;
        assert_eq!(error_kind(rival.stat(&path("/a")).await), Some(ErrorKind::NotFound));
        Ok(true)
    });
}
