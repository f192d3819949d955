//! Checking and repairing beside writers and a sweeper that waits for nothing.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use futures_util::future::{join, join_all};

use super::*;
use crate::{
    CreateOptions, Result, TransferOptions,
    api::{PartOptions, UploadOptions, Uploads},
};

/// Versions expire meanwhile, and a folder that waits for the past of its former place ends.
const KEEP: std::time::Duration = std::time::Duration::from_secs(2);

pub(super) async fn run(Fixture { store, .. }: Fixture) {
    let settings =
        crate::Settings { grace: <_>::default(), keep: KEEP, keep_versions: 2, ..<_>::default() };
    let files = crate::FileSystem::on_store(store.clone(), settings).await.unwrap();
    let fx = Fixture { store, files };
    let wanted = std::env::var("CASSDAV_TEST_OPERATIONS").map_or(300, |n| n.parse().unwrap());
    let (done, stop) = (AtomicU64::new(0), AtomicBool::new(false));
    let work = async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        while !stop.load(Relaxed) {
            done.fetch_add(operate(&fx, &mut random).await.is_ok().into(), Relaxed);
        }
    };
    let watch = async {
        let mut checks = 0;
        while done.load(Relaxed) < wanted || checks < 4 {
            let report = fx.check(checks % 2 == 1).await;
            assert!(report.problems.is_empty() && report.repaired.is_empty(), "{report}");
            assert!(report.doubts.is_empty(), "{report}");
            checks += 1;
        }
        stop.store(true, Relaxed);
        println!("{checks} checks beside {} operations", done.load(Relaxed));
    };
    tokio::select! {
        _ = join(join_all((0..4).map(work)), watch) => {}
        () = fx.files.sweep_forever() => {}
    }
    tokio::time::sleep(KEEP).await;
    fx.leave_nothing(&["/top"]).await;
}

async fn operate(fx: &Fixture, random: &mut fastrand::Rng) -> Result<()> {
    let mut folder = || format!("/top/{}", ["a", "b", "c", "a/d", "b/d"][random.usize(..5)]);
    let (here, there) = (folder(), folder());
    let (from, to) = (format!("{here}/{}", random.u8(..2)), format!("{there}/{}", random.u8(..2)));
    let data = if random.bool() { large(random.u8(..)) } else { "small".into() };
    let (files, options) = (&fx.files, TransferOptions { overwrite: true, ..<_>::default() });
    match random.u8(..23) {
        0..5 => put_with_parents(files, &from, data).await,
        5..8 => append(files, &from, data).await,
        8..11 => files.rename(&path(&from), &path(&to), options).await.map(drop),
        11..13 => files.copy(&path(&from), &path(&to), options).await.map(drop),
        13 | 14 => files.rename(&path(&here), &path(&there), options).await.map(drop),
        15 => files.copy(&path(&here), &path(&there), options).await.map(drop),
        16 => delete(files, &from).await,
        17 => purge(files, if random.bool() { &here } else { &from }).await,
        18 => delete(files, &here).await,
        20.. => upload(fx, &from, data, random.bool()).await,
        _ => match files.versions(&path(&from)).await?.pop() {
            Some(old) => files.restore(&path(&from), &old.id, <_>::default()).await.map(drop),
            None => mkdirs(files, &here).await,
        },
    }
}

async fn upload(fx: &Fixture, to: &str, data: Bytes, publishes: bool) -> Result<()> {
    let (files, len) = (&fx.files, data.len() as u64);
    let file = CreateOptions { parents: true, ..<_>::default() };
    let id = files.begin_upload(&path(to), UploadOptions { file, ..<_>::default() }).await?.id;
    let send = async {
        for offset in [0, len] {
            let part = PartOptions { offset, length: Some(2 * len), ..<_>::default() };
            files.extend_upload(id, body(data.clone()), part).await?;
        }
        if publishes { files.finish_upload(id, <_>::default()).await.map(drop) } else { Ok(()) }
    };
    let outcome = send.await;
    files.end_upload(id).await.and(outcome)
}
