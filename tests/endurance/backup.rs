//! Backups beside writers, on three nodes and two replicas that keep no history.

use std::{
    iter,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use futures_util::future::{join, join_all};

use crate::{
    cluster::Cluster,
    common::{peak_of, serve},
    harness::{Backend, Site, Store, random_bytes, scratch},
};

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 8)]
    writers: usize,
    #[arg(long, default_value_t = 5)]
    backups: usize,
}

/// A writer's steps go round these, so its number of steps tells all that its folder must hold.
const KINDS: u64 = 6;

fn large(round: u64) -> bytes::Bytes {
    random_bytes(round, 20_000)
}

async fn step(site: &Site, number: u64) {
    let round = number / KINDS + 1;
    let [from, to] = if round % 2 == 1 { ["a", "z"] } else { ["z", "a"] };
    let reply = match number % KINDS {
        0 => site.put("/z/large", large(round)).await,
        1 => site.transfer("MOVE", &format!("/{from}/file"), &format!("/{to}/file")).await,
        2 => site.transfer("MOVE", &format!("/{from}/folder"), &format!("/{to}/folder")).await,
        3 => site.put(&format!("/m/{round}"), "").await,
        4 => site.delete(&format!("/m/{}", round - 1)).await,
        _ => site.request("POST", "/a/log?append").body("x").await,
    };
    assert!([201, 204].contains(&reply.status), "{}", reply.text());
}

/// How many steps had been taken, if the folder is in a state that it really had.
async fn steps_in(site: &Site) -> u64 {
    let rounds = site.read("/a/log").await.len() as u64;
    let to = if rounds.is_multiple_of(2) { "z" } else { "a" };
    let has = async |path: String| site.get(&path).await.status == 200;
    let taken = [
        site.read("/z/large").await == large(rounds + 1),
        has(format!("/{to}/file")).await,
        has(format!("/{to}/folder/f")).await,
        has(format!("/m/{}", rounds + 1)).await,
        !has(format!("/m/{rounds}")).await,
    ];
    assert!(taken.is_sorted_by(|a, b| a >= b), "after {rounds} rounds: {taken:?}");
    assert!(taken[0] || site.read("/z/large").await == large(rounds));
    assert_eq!(site.json("/?summary").await["files"], 5 + u64::from(taken[3] && !taken[4]));
    rounds * KINDS + taken.iter().filter(|&&it| it).count() as u64
}

pub async fn run(Options { writers, backups }: Options) {
    let store = Cluster::start(3, &[]).await.store;
    let replicas = [
        serve(&store, &["--keep", "0s", "--grace", "2s"]).await,
        serve(&store, &["--keep", "0s"]).await,
    ];
    let top = Site::new(store, replicas.iter().map(|(_, site)| site.addresses[0]).collect());
    let sites: Vec<_> = (0..writers).map(|writer| top.at(&format!("/{writer}"))).collect();
    for site in &sites {
        for path in ["/a/file", "/a/folder/f", "/z/large"] {
            site.create(&format!("{path}?parents"), large(0)).await;
        }
        site.create("/a/log", "").await;
        site.create("/m/0?parents", "").await;
    }
    let steps: Vec<_> = iter::repeat_with(AtomicU64::default).take(writers).collect();
    let (is_done, folder) = (AtomicBool::new(false), scratch("backups"));
    let (folder, counts) =
        (folder.to_str().unwrap(), || Vec::from_iter(steps.iter().map(|it| it.load(Relaxed))));
    let write = async |(site, steps): (&Site, &AtomicU64)| {
        while !is_done.load(Relaxed) {
            step(site, steps.load(Relaxed)).await;
            steps.fetch_add(1, Relaxed);
        }
    };
    let back_up = async {
        for _ in 0..backups {
            let before = counts();
            peak_of(&["backup", &top.url("/"), folder]).await;
            let (after, restored) = (counts(), Store::new(Backend::Embedded));
            peak_of(&["restore", folder, "--store", &restored.url]).await;
            assert_eq!(restored.fsck(&[]).await["clean"], true);
            let (_server, site) = serve(&restored, &[]).await;
            for writer in 0..writers {
                let taken = steps_in(&site.at(&format!("/{writer}"))).await;
                assert!(
                    (before[writer]..=after[writer] + 1).contains(&taken),
                    "{taken} for {before:?} to {after:?}"
                );
            }
            let during: u64 = iter::zip(before, after).map(|(before, after)| after - before).sum();
            println!("A backup beside {during} writes was restored, and is one instant.");
        }
        is_done.store(true, Relaxed);
    };
    join(join_all(iter::zip(&sites, &steps).map(write)), back_up).await;
}
