//! Requests that overlap.

use std::collections::BTreeSet;

use futures_util::future::{join, join_all};

use crate::harness::{Case, Site, random_bytes};

pub fn cases() -> Vec<Case> {
    cases![
        of_overlapping_conditional_puts_one_wins,
        a_contended_counter_loses_no_increment,
        concurrent_appends_all_land_whole,
        readers_see_whole_versions_during_overwrites,
        a_download_outlasts_the_replacement_and_purge_of_its_file,
        save_by_rename_never_shows_a_gap,
        of_moves_onto_one_name_one_wins,
        folders_moved_into_each_other_make_no_cycle,
        writers_that_make_the_same_parents_all_succeed,
        an_upload_into_a_deleted_folder_is_refused,
    ]
}

/// The index of the one status that is `won`; all others must be `lost`.
#[track_caller]
fn winner(statuses: &[u16], won: u16, lost: u16) -> usize {
    let losers = statuses.iter().filter(|&&status| status == lost).count();
    assert_eq!(losers, statuses.len() - 1, "{statuses:?}");
    statuses.iter().position(|&status| status == won).expect("a winner")
}

async fn of_overlapping_conditional_puts_one_wins(site: Site) {
    let if_match = format!("If-Match: {}", site.create("/old", "v1").await);
    for (path, condition, won) in [("/old", &*if_match, 204), ("/new", "If-None-Match: *", 201)] {
        // All have passed the check before the body, so only the commit can tell them apart.
        let headers = [condition, "Content-Length: 300000"];
        let uploads = join_all((0..6).map(|_| site.begin_upload("PUT", path, &headers))).await;
        let statuses = join_all(uploads.into_iter().zip(0..).map(|(mut wire, seed)| async move {
            wire.send(random_bytes(seed, 300_000)).await;
            wire.reply().await.status
        }));
        let seed = winner(&statuses.await, won, 412) as u64;
        assert!(site.read(path).await == random_bytes(seed, 300_000));
    }
}

async fn a_contended_counter_loses_no_increment(site: Site) {
    site.create("/n", "0").await;
    let increment = async || loop {
        let read = site.get("/n").await.expect(200);
        let next = read.text().parse::<u32>().unwrap() + 1;
        let written =
            site.put("/n", next.to_string()).header("If-Match", read.header("etag")).await;
        if written.status != 412 {
            break written.expect(204);
        }
    };
    join_all((0..12).map(|_| increment())).await;
    assert_eq!(site.read("/n").await, "12");
}

async fn concurrent_appends_all_land_whole(site: Site) {
    const RECORD: usize = 20_000;
    site.create("/log", "").await;
    let append = |seed| site.request("POST", "/log?append").body(random_bytes(seed, RECORD));
    for reply in join_all((0..16).map(|seed| append(seed).into_future())).await {
        reply.expect(204);
    }
    let log = site.read("/log").await;
    let records: BTreeSet<_> = log.chunks(RECORD).map(|record| log.slice_ref(record)).collect();
    assert_eq!(log.len(), 16 * RECORD);
    assert!(records == (0..16).map(|seed| random_bytes(seed, RECORD)).collect());
    let digest = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&log));
    assert_eq!(site.json("/log?stat").await["sha256"], digest);
}

/// Reads `/f` until it holds the last of `versions`, and never sees it broken or going back.
async fn follow(site: &Site, versions: &[bytes::Bytes]) {
    let mut seen = 0;
    while seen < versions.len() - 1 {
        let content = site.read("/f").await;
        let index = versions.iter().position(|version| *version == content).expect("a version");
        // A write that is not yet acknowledged may show on one replica before the other.
        assert!(index + 1 >= seen, "version {index} came after {seen}");
        seen = seen.max(index);
    }
}

async fn readers_see_whole_versions_during_overwrites(site: Site) {
    let versions: Vec<_> = (0..8).map(|seed| random_bytes(seed, 2_200_000)).collect();
    site.create("/f", versions[0].clone()).await;
    let writer = async {
        for version in &versions[1..] {
            site.put("/f", version.clone()).await.expect(204);
        }
    };
    join(writer, join_all((0..2).map(|_| follow(&site, &versions)))).await;
}

async fn save_by_rename_never_shows_a_gap(site: Site) {
    let versions: Vec<_> = (0..12).map(|seed| random_bytes(seed, 100)).collect();
    site.create("/f", versions[0].clone()).await;
    let writer = async {
        for (version, draft) in versions[1..].iter().zip(["/f.tmp", "/tmp/f"].iter().cycle()) {
            site.create(&format!("{draft}?parents"), version.clone()).await;
            site.transfer("MOVE", draft, "/f").await.expect(204);
        }
    };
    join(writer, follow(&site, &versions)).await;
}

async fn a_download_outlasts_the_replacement_and_purge_of_its_file(site: Site) {
    let content = random_bytes(1, 40_000_000);
    site.create("/f", content.clone()).await;
    let mut download = site.begin("GET", "/f", &["Connection: close"]).await;
    download.reply_head().await.expect(200);
    site.put("/f", "v2").await.expect(204);
    site.delete("/f?purge").await.expect(204);
    assert!(download.rest().await == content);
}

async fn of_moves_onto_one_name_one_wins(site: Site) {
    let sources: Vec<_> = (0..6).map(|n| format!("/{n}/f")).collect();
    for source in &sources {
        site.create(&format!("{source}?parents"), source.clone()).await;
    }
    let statuses = join_all(sources.iter().map(async |source| {
        site.transfer("MOVE", source, "/to").header("Overwrite", "F").await.status
    }));
    let moved = &sources[winner(&statuses.await, 201, 412)];
    assert_eq!(site.read("/to").await, *moved);
    for source in &sources {
        site.get(source).await.expect(if source == moved { 404 } else { 200 });
    }
}

async fn folders_moved_into_each_other_make_no_cycle(site: Site) {
    for round in 0..4 {
        let (a, b) = (format!("/{round}/a"), format!("/{round}/b"));
        for folder in [&a, &b] {
            site.create(&format!("{folder}/f?parents"), "x").await;
        }
        let into = async |from, to| site.transfer("MOVE", from, &format!("{to}/in")).await.status;
        let statuses = join(into(&a, &b), into(&b, &a)).await;
        assert!(matches!(statuses, (201, 404 | 409) | (404 | 409, 201)), "{statuses:?}");
    }
    assert_eq!(site.json("/?summary").await["files"], 8);
}

async fn writers_that_make_the_same_parents_all_succeed(site: Site) {
    join_all((0..32).map(async |n| site.create(&format!("/a/b/{n}?parents"), "x").await)).await;
    assert_eq!(site.names("/a/b").await.len(), 32);
}

async fn an_upload_into_a_deleted_folder_is_refused(site: Site) {
    site.mkcol("/d").await;
    let mut upload = site.begin_upload("PUT", "/d/f", &["Content-Length: 1"]).await;
    site.delete("/d").await.expect(204);
    upload.send("x").await;
    upload.reply().await.refused(409, "");
}
