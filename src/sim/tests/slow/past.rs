//! The past and rewinds against a model: the tree as clients saw it, under crashes and skewed clocks.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::super::*;
use crate::{
    DeleteOptions, Entry, OpenOptions, Patch, TransferOptions, store::simulated::FaultRates,
};

const SKEWS_MS: [i64; 3] = [0, 4000, -4000];
/// Longer than any two clocks differ, and than an unanswered write takes to land or be revoked.
const CALM: Duration = Duration::from_secs(30);
const PATHS: [&str; 9] = ["/a", "/b", "/f", "/a/a", "/a/f", "/a/g", "/b/f", "/b/a", "/a/a/f"];

/// Each path with its content, none for a folder, and its attributes.
type Model = BTreeMap<String, (Option<Vec<u8>>, BTreeMap<String, String>)>;

fn keeping() -> Settings {
    Settings { keep: 3 * HOUR, keep_versions: 1000, ..no_history(SECOND) }
}

async fn read_tree(fs: &FileSystem, at: Option<SystemTime>) -> Result<Model> {
    let entries = match at {
        Some(time) => walk_at(fs, "/", time).await?,
        None => walk(fs, &Path::root()).await?,
    };
    let mut model = Model::new();
    for Entry { path, directory, attributes, exact, .. } in entries {
        assert!(exact, "{path} is inexact at {at:?}");
        let content = download(&fs.open(&path, OpenOptions { version: None, at }).await?).await?;
        model.insert(path.to_string(), ((!directory).then_some(content), attributes));
    }
    Ok(model)
}

/// Most are refused, which is as good.
async fn change_anything(fs: &FileSystem, rng: &mut Rng) {
    let [one, other] = [(); 2].map(|()| PATHS[rng.usize(..PATHS.len())]);
    let data = vec![rng.alphanumeric() as u8; [0, 1, 3, 9][rng.usize(..4)]];
    let transfer = TransferOptions { overwrite: rng.bool(), ..Default::default() };
    _ = match rng.u8(..12) {
        0..=2 => put_with_parents(fs, one, data).await,
        3 => mkdirs(fs, one).await,
        4 => append(fs, one, data).await,
        5..=7 => fs.rename(&path(one), &path(other), transfer).await.map(drop),
        8 => fs.copy(&path(one), &path(other), transfer).await.map(drop),
        9 => fs.delete(&path(one), DeleteOptions::default()).await,
        10 => {
            let attributes = [("n".to_owned(), Some(rng.u32(..).to_string()))].into();
            fs.update(&path(one), Patch { attributes, ..Default::default() }).await.map(drop)
        }
        _ => match in_trash(fs, &path(one)).await.ok().and_then(|all| rng.choice(all)) {
            Some(version) => fs.restore(&path(one), &version.id, <_>::default()).await.map(drop),
            None => Ok(()),
        },
    };
}

async fn start_sweeping(world: &World, dropped: Option<Safeguard>, skew_ms: i64) -> Replica {
    let replica = world.start_without(dropped, &keeping(), skew_ms).await;
    replica.start_sweeping();
    replica
}

/// Bursts of changes from replicas that crash, each followed by a calm. Returns the tree in each calm.
async fn live(world: &World, seed: u64, watcher: &Replica) -> Result<Vec<(SystemTime, Model)>> {
    let (mut rng, mut calms) = (Rng::with_seed(seed), Vec::new());
    world.store.set_fault_rates(FaultRates { max_delay_ms: 3, ..FaultRates::default() });
    for _ in 0..5 {
        let burst = SKEWS_MS.map(|skew_ms| {
            let mut rng = rng.fork();
            async move {
                let replica = start_sweeping(world, None, skew_ms).await;
                replica.inject(rng.u64(..400), Crash);
                for _ in 0..5 {
                    let change = change_anything(&replica, &mut rng);
                    replica.connection.dead.run_until_cancelled(change).await;
                }
                replica.crash();
            }
        });
        join_all(burst).await;
        sleep(CALM).await;
        calms.push((now(watcher) + CALM.mul_f32(rng.f32() / 2.0), read_tree(watcher, None).await?));
        sleep(CALM).await;
    }
    Ok(calms)
}

#[test]
fn the_past_is_what_clients_saw_and_a_rewind_makes_it_the_present() {
    let seeds = std::env::var("CASSDAV_PAST_SEEDS").map_or(12, |text| text.parse().unwrap());
    for seed in 0..seeds {
        in_world(async |world| {
            let watcher = start_sweeping(world, None, 0).await;
            let mut calms = live(world, seed, &watcher).await?;
            for (time, model) in &calms {
                assert_eq!(&read_tree(&watcher, Some(*time)).await?, model, "seed {seed}");
            }
            let mut rng = Rng::with_seed(seed);
            for _ in 0..3 {
                let (time, model) = calms[rng.usize(..calms.len())].clone();
                let runner = start_sweeping(world, None, SKEWS_MS[rng.usize(..3)]).await;
                runner.inject(rng.u64(40..300), Crash);
                let options =
                    RewindOptions { to: time, dry_run: false, conditions: <_>::default() };
                let (root, dead) = (Path::root(), &runner.connection.dead);
                let job = match dead.run_until_cancelled(runner.rewind(&root, options)).await {
                    Some(Ok(job)) => await_rewind(&watcher, job).await?,
                    // Perhaps it has begun all the same.
                    _ => {
                        sleep(CALM).await;
                        rewind(&watcher, &watcher, "/", time).await?
                    }
                };
                runner.crash();
                assert_eq!(
                    (&job.state, job.missing),
                    (&RewindState::Done, 0),
                    "seed {seed}: {job:?}"
                );
                assert_eq!(read_tree(&watcher, None).await?, model, "seed {seed}");
                sleep(CALM).await;
                calms.push((now(&watcher), model));
                sleep(CALM).await;
            }
            for (time, model) in &calms {
                assert_eq!(&read_tree(&watcher, Some(*time)).await?, model, "seed {seed}");
            }
            watcher.crash();
            Ok(())
        });
    }
}

/// Whether each read of the past, at any time, found a file that keeps moving in exactly one place.
fn a_moving_file_is_found_once(dropped: Option<Safeguard>) -> bool {
    in_world(async |world| {
        let replicas = join_all(
            SKEWS_MS.map(async |skew| world.start_without(dropped, &keeping(), skew).await),
        )
        .await;
        let places = ["/a/f", "/z/f", "/z/g", "/m/f"];
        for folder in ["/a", "/m", "/z"] {
            mkdirs(&replicas[2], folder).await?;
        }
        put(&replicas[2], places[0], "content").await?;
        sleep(CALM).await;
        world.set_max_delay_ms(20);
        let (began, mut rng) = (now(&replicas[0]), Rng::with_seed(1));
        let mover = async {
            for step in 0..60 {
                // A fast clock would otherwise lead for the whole run.
                let replica = &replicas[if step % 20 == 19 { 1 } else { 2 * (step % 2) }];
                rename(replica, places[step % 4], places[(step + 1) % 4]).await?;
                sleep(if step % 20 == 19 { 5 * SECOND } else { Duration::ZERO }).await;
            }
            Ok::<_, crate::Error>(())
        };
        let is_once = async |time| {
            let entries = walk_at(&replicas[0], "/", time).await?;
            Ok::<_, crate::Error>(entries.iter().filter(|entry| !entry.directory).count() == 1)
        };
        let reader = async {
            let mut verdicts = Vec::new();
            for _ in 0..40 {
                verdicts.push(is_once(now(&replicas[0])).await?);
            }
            Ok(verdicts)
        };
        let ((), mut verdicts) = futures_util::future::try_join(mover, reader).await?;
        world.set_max_delay_ms(0);
        let span = now(&replicas[0]).duration_since(began).unwrap();
        for _ in 0..40 {
            verdicts.push(is_once(began + span.mul_f32(rng.f32())).await?);
        }
        Ok(!verdicts.contains(&false))
    })
}

#[test]
fn a_file_that_moves_is_in_exactly_one_place_at_any_time() {
    assert!(a_moving_file_is_found_once(None));
    assert!(!a_moving_file_is_found_once(Some(Safeguard::Causality)));
    assert!(!a_moving_file_is_found_once(Some(Safeguard::PastFence)));
}
