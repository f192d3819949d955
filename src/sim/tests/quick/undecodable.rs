//! A row that cannot be decoded harms only what it describes, and is never passed over in silence.

use crate::{
    DeleteOptions, Entry, ListOptions,
    api::{ChangeKind, Share, Shares},
    format::{LockHint, NAMESPACE, ROOT, StoredShare},
    http::common::{Accents, search},
    sim::tests::*,
    store::Key,
};

struct Fixture<'a> {
    world: &'a World,
    fs: FileSystem,
    /// The id of `/d`, which has the files `a`, `b` and `c` and the folder `sub`.
    folder: Uuid,
    garbage: &'static str,
}

fn with_damage(test: impl AsyncFn(&Fixture) -> Result<()>) {
    for garbage in ["{\"no", "{}"] {
        in_damaged_world(None, async |world| {
            let fs = world.start_with(&Settings::default(), 0).await.fs;
            mkdirs(&fs, "/d/sub").await?;
            for file in ["/d/a", "/d/b", "/d/c", "/d/sub/f"] {
                put(&fs, file, "first").await?;
            }
            let folder = fs.stat(&path("/d")).await?.id;
            test(&Fixture { world, fs, folder, garbage }).await
        });
    }
}

impl Fixture<'_> {
    async fn garble(&self, partition: Uuid, key: Key) {
        set_row(&*self.world.store.connect(), partition, key, Some(self.garbage.into())).await;
    }

    async fn list(&self, folder: &str, after: Option<&str>) -> Result<String> {
        let options = ListOptions {
            recursive: true,
            after: after.map(path),
            size_hint: None,
            ..ListOptions::default()
        };
        let entries: Vec<_> =
            self.fs.list(&path(folder), options).await?.entries.try_collect().await?;
        Ok(show(&entries))
    }

    async fn trash(&self) -> Result<String> {
        Ok(show(trash(&self.fs, &path("/d")).await?.iter().map(|it| &it.entry)))
    }
}

/// The names, with `!` after each that is damaged.
fn show<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
    let name = |it: &Entry| format!("{}{}", it.path.name(), if it.damaged { "!" } else { "" });
    entries.into_iter().map(name).collect::<Vec<_>>().join(" ")
}

const CORRUPT: Option<ErrorKind> = Some(ErrorKind::Corrupt);

#[test]
fn a_damaged_file_is_listed_as_such_among_the_others() {
    with_damage(async |fx @ Fixture { fs, .. }| {
        put(fs, "/d/b", "second").await?;
        fs.lock(&path("/d/b"), LockOptions::default()).await?;
        fx.garble(fx.folder, Section::Entries.key("b")).await;
        assert_eq!(fx.list("/", None).await?, "d a b! c sub f");
        assert_eq!(fx.list("/", Some("/d/b")).await?, "c sub f");
        assert_eq!(fs.summary(&path("/")).await?.files, 4);
        assert_eq!(fs.versions(&path("/d/b")).await?.len(), 1);
        assert_eq!(error_kind(fs.stat(&path("/d/b")).await), CORRUPT);
        assert_eq!(error_kind(put(fs, "/d/b", "third").await), CORRUPT);
        assert_eq!(error_kind(copy(fs, "/d", "/e").await), CORRUPT);
        delete(fs, "/d/a").await?;
        assert_eq!(fx.trash().await?, "a");
        let if_empty = DeleteOptions { only_if_empty: true, ..Default::default() };
        assert_eq!(error_kind(fs.delete(&path("/d"), if_empty).await), Some(ErrorKind::NotEmpty));
        rename(fs, "/d", "/e").await?;
        delete(fs, "/e").await
    });
}

#[test]
fn what_a_damaged_folder_hides_is_missed_visibly() {
    with_damage(async |fx @ Fixture { fs, .. }| {
        fx.garble(fx.folder, Section::Entries.key("sub")).await;
        assert_eq!(fx.list("/d", None).await?, "a b c sub!");
        assert_eq!(
            show(&search(fs, &path("/"), ("f", Accents::Kept), None, 10).await?.entries),
            "sub!"
        );
        assert_eq!(error_kind(fs.summary(&path("/")).await), CORRUPT);
        Ok(())
    });
}

#[test]
fn a_damaged_version_or_history_leaves_the_rest_usable() {
    with_damage(async |fx @ Fixture { fs, .. }| {
        put(fs, "/d/a", "second").await?;
        put(fs, "/d/a", "third").await?;
        let id: Uuid = fs.versions(&path("/d/a")).await?[0].id.parse().unwrap();
        fx.garble(fx.folder, Section::Past.key(id.to_string())).await;
        let versions = fs.versions(&path("/d/a")).await?;
        assert_eq!(show(versions.iter().map(|it| &it.entry)), "a! a");
        fs.restore(&path("/d/a"), &versions[1].id, Default::default()).await?;

        for file in ["/d/b", "/d/c"] {
            delete(fs, file).await?;
        }
        for name in ["a", "b"] {
            fx.garble(fx.folder, Section::History.key(name)).await;
        }
        assert_eq!(fx.trash().await?, "b! c");
        purge(fs, "/d/b").await?;
        assert_eq!(fx.trash().await?, "c");
        put(fs, "/d/a", "fourth").await?;
        assert_eq!(fs.versions(&path("/d/a")).await?.len(), 1);
        assert_eq!(get(fs, "/d/a").await?, b"fourth");
        Ok(())
    });
}

#[test]
fn a_lock_whose_hint_is_damaged_still_holds_and_stops_nothing_else() {
    with_damage(async |fx @ Fixture { fs, .. }| {
        mkdirs(fs, "/c").await?;
        let (lock, _) = fs.lock(&path("/d/a"), LockOptions::default()).await?;
        fx.garble(LockHint::shard(lock.token), LockHint::key(&lock.root, lock.token)).await;
        rename(fs, "/c", "/b").await?;
        assert_eq!(error_kind(rename(fs, "/d", "/e").await), Some(ErrorKind::Locked));
        fs.unlock(&lock.root, lock.token, Default::default()).await?;
        rename(fs, "/d", "/e").await
    });
}

#[test]
fn a_damaged_link_is_listed_as_such_and_can_be_revoked() {
    with_damage(async |fx @ Fixture { fs, .. }| {
        let ids = [1, 2].map(Uuid::from_u128);
        for id in ids {
            fs.create_share(Share { id, path: path("/d"), ..Share::default() }, <_>::default())
                .await?;
        }
        fx.garble(StoredShare::shard(ids[0]), StoredShare::key(ids[0])).await;
        let listed = async || -> Result<Vec<_>> {
            Ok(fs.shares().await?.iter().map(|it| (it.id, it.is_damaged())).collect())
        };
        assert_eq!(listed().await?, [(ids[0], true), (ids[1], false)]);
        fs.revoke_share(ids[0], <_>::default()).await?;
        assert_eq!(listed().await?, [(ids[1], false)]);
        Ok(())
    });
}

#[test]
fn a_damaged_claim_holds_up_nothing_else() {
    with_damage(async |fx @ Fixture { fs, .. }| {
        let id = Uuid::from_u128(7).to_string();
        let claim = fs.0.ops.committer.commit(NAMESPACE, Vec::new(), move |draft| {
            draft.put(Section::Claims.key(&id), &"no claim");
            Ok(())
        });
        claim.await?;
        delete(fs, "/d/sub").await?;
        assert_eq!(fx.trash().await?, "sub");
        Ok(())
    });
}

#[test]
fn a_reader_who_meets_a_damaged_batch_is_told_to_start_again() {
    with_damage(async |fx @ Fixture { fs, world, .. }| {
        let since = async |cursor| changes(fs, cursor, Duration::ZERO).await;
        let before = cursor(fs).await?;
        put(fs, "/x", "").await?;
        let after = cursor(fs).await?;
        for (id, shard) in world.store.contents().into_iter().filter(|(id, _)| is_of_feed(*id)) {
            for key in shard.rows.keys() {
                fx.garble(id, key.clone()).await;
            }
        }
        assert_eq!(error_kind(since(before).await), Some(ErrorKind::CursorExpired));
        put(fs, "/y", "").await?;
        assert_eq!(since(after).await?.changes[0].path, path("/y"));

        // A change in a folder that is out of reach by now must not take others with it.
        let latest = cursor(fs).await?;
        let writer = world.start_with(&Settings::default(), 0).await;
        fx.garble(ROOT, Section::Entries.key("d")).await;
        let change = writer.0.ops.committer.commit(fx.folder, Vec::new(), |draft| {
            draft.bump_version();
            draft.announce("a", ChangeKind::File);
            Ok(())
        });
        change.await?;
        put(&writer, "/z", "").await?;
        writer.close().await;
        assert_eq!(since(latest).await?.changes[0].path, path("/z"));
        Ok(())
    });
}
