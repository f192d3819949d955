//! Deleting a key's versions and delete markers by their ids, against a plain list of them.

use crate::{
    api::{KeyQuery, Objects},
    sim::tests::*,
};

const KEY: &str = "/key";

/// The oldest first. A delete marker has no content.
#[derive(Clone)]
struct Versions(Vec<(u64, Option<String>)>);

impl Versions {
    /// Each letter of `history` is a put or a delete.
    async fn write(fs: &FileSystem, history: &str) -> Result<Self> {
        let mut versions = Vec::new();
        for (index, letter) in history.chars().enumerate() {
            versions.push(if letter == 'p' {
                // The first is inline.
                let data = "x".repeat(4 + index);
                put(fs, KEY, &*data).await?;
                (listed(fs).await?[0].0, Some(data))
            } else {
                (fs.delete_object(&path(KEY), <_>::default()).await?, None)
            });
        }
        Ok(Self(versions))
    }

    /// Says whether it was a marker. Unlike in S3, a marker lasts only on top of a version.
    fn remove(&mut self, id: u64) -> bool {
        let was_marker = self.0.contains(&(id, None));
        let mut is_on_a_version = false;
        self.0.retain(|(other, data)| {
            *other != id
                && (std::mem::replace(&mut is_on_a_version, data.is_some()) || data.is_some())
        });
        was_marker
    }

    async fn compare(&self, fs: &FileSystem, case: &str) -> Result<()> {
        let sizes = self.0.iter().rev().map(|(id, data)| (*id, data.as_ref().map(String::len)));
        assert_eq!(listed(fs).await?, Vec::from_iter(sizes), "{case}");
        let latest = self.0.last().and_then(|(_, data)| data.clone()).map(String::into_bytes);
        let found = get(fs, KEY).await.map_err(|error| error.kind());
        assert_eq!(found, latest.ok_or(ErrorKind::NotFound), "{case}");
        Ok(())
    }
}

/// Ids and sizes, the newest first.
async fn listed(fs: &FileSystem) -> Result<Vec<(u64, Option<usize>)>> {
    let query = KeyQuery { limit: 9, with_history: true, ..<_>::default() };
    let names = fs.keys(&Path::root(), query).await?.names;
    let versions = names.into_iter().flat_map(|name| name.versions);
    Ok(versions.map(|it| (it.id.unwrap(), it.content.map(|it| it.size as usize))).collect())
}

#[test]
fn versions_and_markers_can_be_deleted_in_any_order() {
    for history in ["pppp", "pppd", "ppdp", "pdpp", "pdpd"] {
        for order in 0..24 {
            in_world(async |world| {
                let fs = &start_keeping(world, None).await;
                let mut versions = Versions::write(fs, history).await?;
                let (mut ids, mut rest) = (Vec::from_iter(versions.0.iter().map(|it| it.0)), order);
                while !ids.is_empty() {
                    let index = rest % ids.len();
                    rest /= ids.len();
                    let (id, case) = (
                        ids.remove(index),
                        format!("{history}, order {order}, {} left", ids.len()),
                    );
                    let was_marker = fs.delete_version(&path(KEY), id, <_>::default()).await?;
                    assert_eq!(was_marker, versions.remove(id), "{case}");
                    versions.compare(fs, &case).await?;
                }
                Ok(())
            });
        }
    }
}

#[test]
fn deleting_a_version_is_finished_by_a_repeat_wherever_it_was_cut_short() {
    for (history, index) in [("ppp", 2), ("pdp", 2), ("ppd", 1), ("ppd", 2), ("pdp", 1)] {
        let steps = at_each_step(1, async |world, step| {
            let (victim, fs) =
                (start_keeping(world, None).await, &start_keeping(world, None).await);
            let mut versions = Versions::write(&victim, history).await?;
            let (key, id) = (path(KEY), versions.0[index].0);
            sleep(SECOND / 2).await;
            victim.inject(step, Crash);
            _ = victim.delete_version(&key, id, <_>::default()).await;
            let injected = victim.was_injected();
            victim.crash();

            fs.delete_version(&key, id, <_>::default()).await?;
            versions.remove(id);
            fs.collect_garbage().await?;
            versions.compare(fs, &format!("{history}, {index}, step {step}")).await?;
            Ok(injected)
        });
        assert!(steps > 4, "only {steps} steps");
    }
}
