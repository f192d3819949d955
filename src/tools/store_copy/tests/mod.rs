//! Copies between simulated stores, where any call can be made to fail.

mod fixtures;

use std::time::Duration;

use futures_util::TryStreamExt;

use self::fixtures::*;
use super::Ending;
use crate::{
    FileService, FileSystem, Result, TransferOptions,
    api::{Completion, UploadKind, UploadOptions, Uploads},
    format::{Header, decode},
    store::{
        Chunk, Section, Store,
        simulated::{Fault, FaultRates, MAX_LATENESS, Simulated},
    },
    testing::{append, body, get, path, purge, put, read, rename, set_row},
};

#[track_caller]
fn refused<T>(outcome: Result<T>, cause: &str) {
    let said = outcome.err().expect(cause).to_string();
    assert!(said.contains(cause), "{said}");
}

#[tokio::test(start_paused = true)]
async fn a_copy_fits_its_store_and_still_shares_content() {
    let (first, second) = (populated(0).await, Simulated::new(0, TIGHT));
    assert_eq!(copy(&first, second.connect()).await.unwrap(), Ending::Whole);
    expect_equal(&first, &second).await;

    let mut holders = Vec::new();
    for (_, partition) in second.contents() {
        let header: Header = decode(&partition.header).unwrap();
        assert!(header.directory.inline_bytes <= TIGHT.inline_bytes_per_directory);
        let mut inline = partition.rows.iter().filter(|(key, _)| key.section == Section::Inline);
        assert!(inline.all(|(_, data)| data.len() <= TIGHT.inline_bytes));
        if let Some(record) = header.record {
            assert!(record.pieces.iter().all(|piece| piece.chunk_bytes <= TIGHT.chunk_bytes));
            holders.push(record.holders);
        }
    }
    assert!(holders.contains(&2));

    let third = Simulated::new(0, ROOMY);
    copy(&second, third.connect()).await.unwrap();
    expect_equal(&first, &third).await;
    let files = open(third.connect()).await.unwrap();
    let trash = files.versions(&path("/trash")).await.unwrap().remove(0).id;
    files.restore(&path("/trash"), &trash, <_>::default()).await.unwrap();
    append(&files, "/trash/f", noise(9)).await.unwrap();
    assert_eq!(
        read(&files, &path("/trash/f"), None).await.unwrap(),
        [noise(13), noise(9)].concat()
    );
    expect_no_leak(&third).await;
}

#[tokio::test(start_paused = true)]
async fn tiny_files_stay_inline_beside_those_that_cannot() {
    let (from, to) = (Simulated::new(0, ROOMY), Simulated::new(0, TIGHT));
    let files = open(from.connect()).await.unwrap();
    for number in 0..20 {
        write(&files, &format!("/tiny-{number}"), 3).await;
        write(&files, &format!("/medium-{number}"), 16).await;
    }
    files.close().await;
    let copier = begin(from.connect(), to.connect()).await.unwrap();
    copier.run(false).await.unwrap();
    assert_eq!(to.chunks(), 20 * 4);

    // With one more, they are too many.
    write(&files, "/last", 1).await;
    files.close().await;
    copy(&from, to.connect()).await.unwrap();
    assert_eq!(to.chunks(), 20 * 4 + 21);
    expect_equal(&from, &to).await;
    expect_no_leak(&to).await;
}

#[tokio::test(start_paused = true)]
async fn a_joined_file_is_copied_and_a_multipart_upload_is_completed_in_the_copy() {
    let (from, to) = (Simulated::new(0, ROOMY), Simulated::new(0, TIGHT));
    let (files, parts) = (open(from.connect()).await.unwrap(), [19, 3, 8, 13, 0].map(noise));
    let send = async |name| {
        let options = UploadOptions { kind: UploadKind::Multipart, ..<_>::default() };
        let id = files.begin_upload(&path(name), options).await.unwrap().id;
        let mut completion = Completion::default();
        for (number, data) in (1..).zip(parts.clone()) {
            let part = files.put_part(id, number, body(data), <_>::default()).await.unwrap();
            completion.parts.push((number, part.tag));
        }
        (id, completion)
    };
    // The parts of the second still have their upload's references too.
    for name in ["/swept", "/fresh"] {
        files.collect_garbage().await.unwrap();
        let (id, completion) = send(name).await;
        files.complete_upload(id, completion).await.unwrap();
    }
    append(&files, "/swept", noise(9)).await.unwrap();
    let (id, completion) = send("/unfinished").await;
    files.close().await;
    assert_eq!(copy(&from, to.connect()).await.unwrap(), Ending::Whole);
    expect_equal(&from, &to).await;
    assert!(to.chunks() > from.chunks());

    let files = open(to.connect()).await.unwrap();
    files.complete_upload(id, completion).await.unwrap();
    files.close().await;
    files.collect_garbage().await.unwrap();
    for name in ["/fresh", "/unfinished"] {
        assert_eq!(get(&files, name).await.unwrap(), parts.concat());
    }
    expect_no_leak(&to).await;
}

/// Adds, replaces and removes every kind of thing that an earlier run may have copied.
async fn go_on_using(store: &Simulated, sweep: bool) {
    let files = open(store.connect()).await.unwrap();
    write(&files, "/a/medium", 14).await;
    write(&files, "/new/large", 50).await;
    rename(&files, "/twin/medium", "/twin/zzz").await.unwrap();
    for gone in ["/log", "/trash", "/a/large"] {
        purge(&files, gone).await.unwrap();
    }
    for number in 0..10 {
        purge(&files, &format!("/crowd/{number}")).await.unwrap();
    }
    files.close().await;
    if sweep {
        files.collect_garbage().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_copy_is_unusable_until_a_later_run_makes_it_whole() {
    for seed in 0.. {
        let (from, to) = (populated(seed).await, Simulated::new(seed, TIGHT));
        to.set_fault_rates(FaultRates { max_delay_ms: 3, slow: 20, failing: 20 });
        let (connection, fault) =
            (to.connect(), [Fault::Crash, Fault::PowerCut][seed as usize % 2]);
        let copier = begin(from.connect(), connection.clone()).await.unwrap();
        connection.inject(seed * 53, fault);
        if copier.run(true).await.is_ok() {
            assert!(seed > 15, "only {seed} interruptions");
            return;
        }
        assert!(connection.injected.is_cancelled(), "seed {seed}");
        to.set_fault_rates(FaultRates::default());
        tokio::time::sleep(MAX_LATENESS * 2).await;
        // Unless only the answer to the last commit was lost.
        if let opened @ Err(_) = open(to.connect()).await {
            refused(opened, "unfinished copy");
            refused(copy(&to, Simulated::new(0, ROOMY).connect()).await, "unfinished copy");
            if seed % 3 > 0 {
                go_on_using(&from, seed % 3 == 1).await;
            }
        }
        if let failed @ Err(_) = copy(&from, to.connect()).await {
            // A seed of the first run was out of sight, and has won over this run's.
            refused(failed, "TO lacks a part");
            copy(&from, to.connect()).await.unwrap();
        }
        expect_equal(&from, &to).await;
        expect_no_leak(&to).await;
    }
}

#[tokio::test(start_paused = true)]
async fn finished_work_is_not_repeated_even_within_a_file_or_a_folder() {
    let from = Simulated::new(0, ROOMY);
    let files = open(from.connect()).await.unwrap();
    write(&files, "/huge", 40_000).await;
    let names: Vec<_> = (0..1500).map(|number| format!("/wide/{number}")).collect();
    futures_util::future::join_all(names.iter().map(|name| write(&files, name, 0))).await;
    files.close().await;
    let whole = begin(from.connect(), Simulated::new(0, TIGHT).connect()).await.unwrap();
    whole.run(true).await.unwrap();

    // So short a life lets no run copy the file, or the folder, from its start to its end.
    let (to, mut written) = (Simulated::new(0, TIGHT), 0);
    from.set_fault_rates(FaultRates { max_delay_ms: 2, ..FaultRates::default() });
    for run in 1.. {
        assert!(run < 50, "the runs make no headway");
        let copier = begin(from.connect(), to.connect()).await.unwrap();
        let ended = tokio::time::timeout(Duration::from_millis(250), copier.run(false)).await;
        written += copier.target.written_bytes();
        if let Ok(ending) = ended {
            assert!(run > 2 && ending.unwrap() == Ending::LeftOpen);
            break;
        }
    }
    from.set_fault_rates(FaultRates::default());
    assert!(written < whole.target.written_bytes() + 10_000);

    rename(&files, "/wide/7", "/wide/seven").await.unwrap();
    let last = begin(from.connect(), to.connect()).await.unwrap();
    assert_eq!(last.run(true).await.unwrap(), Ending::Whole);
    assert!(last.target.written_bytes() < 2500);
    let report = check(&to).await;
    assert_eq!((report.counts.files, report.counts.chunks), (1501, 10_000));
    open(to.connect()).await.unwrap().stat(&path("/wide/seven")).await.unwrap();
}

/// Each leaves intents, claims, seals or jobs if it is cut short.
async fn work(files: &FileSystem, kind: u8) -> Result<()> {
    let over = TransferOptions { overwrite: true, ..TransferOptions::default() };
    match kind {
        0 => files.rename(&path("/a/f"), &path("/b/g"), over).await.map(drop),
        1 => files.rename(&path("/a/f"), &path("/b"), over).await.map(drop),
        2 => files.copy(&path("/a/f"), &path("/b"), over).await.map(drop),
        3 => append(files, "/a/f", noise(20)).await,
        _ => files.collect_garbage().await.map(drop),
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_a_crash_cut_short_is_finished_in_the_copy() {
    for kind in 0..5 {
        for steps in (0..).step_by(if kind == 4 { 5 } else { 3 }) {
            let (from, to) = (Simulated::new(steps, ROOMY), Simulated::new(steps, TIGHT));
            let connection = from.connect();
            let files = open(connection.clone()).await.unwrap();
            for (name, len) in [("/a/f", 10), ("/b/g", 11), ("/c/small", 12), ("/c/large", 20)] {
                write(&files, name, len).await;
            }
            // With a history, a purge records how far it has come.
            write(&files, "/c/small", 13).await;
            purge(&files, "/c").await.unwrap();
            files.close().await;
            connection.inject(steps, Fault::Crash);
            _ = work(&files, kind).await;
            files.close().await;
            if !connection.injected.is_cancelled() {
                assert!(steps > 10);
                break;
            }
            tokio::time::sleep(MAX_LATENESS * 2).await;
            from.settle();
            let mut copied = copy(&from, to.connect()).await;
            if kind == 4 && copied.is_err() {
                // A partition that is erased on only some nodes comes and goes.
                refused(copied, "copy again");
                open(from.connect()).await.unwrap().collect_garbage().await.unwrap();
                copied = copy(&from, to.connect()).await;
            }
            copied.unwrap_or_else(|error| panic!("work {kind}, step {steps}: {error}"));
            expect_alike(&from, &to).await;
            expect_no_leak(&to).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_that_changes_meanwhile_leaves_the_copy_unfinished() {
    for steps in [0, 200, 400, 600] {
        let (from, to) = (populated(steps).await, Simulated::new(steps, TIGHT));
        let connection = to.connect();
        let copier = begin(from.connect(), connection.clone()).await.unwrap();
        connection.inject(steps, Fault::Stall(Duration::from_secs(1)));
        let meanwhile = async {
            connection.injected.cancelled().await;
            go_on_using(&from, true).await;
        };
        refused(tokio::join!(copier.run(true), meanwhile).0, "FROM changed");
        refused(open(to.connect()).await, "unfinished copy");
        assert_eq!(copy(&from, to.connect()).await.unwrap(), Ending::Whole);
        expect_equal(&from, &to).await;
        expect_no_leak(&to).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_slept_through_the_copy_takes_no_write_on_a_retired_source() {
    let from = populated(0).await;
    let files = open(from.connect()).await.unwrap();
    write(&files, "/a/before", 3).await;
    super::set_retired(from.connect(), true).await.unwrap();
    refused(put(&files, "/a/after", noise(3)).await, "retired");
    refused(files.mkdirs(&path("/x")).await, "retired");
}

#[tokio::test(start_paused = true)]
async fn damaged_content_gets_no_new_checksum_and_the_copy_ends_once_it_is_purged() {
    let (from, to) = (Simulated::new(0, ROOMY), Simulated::new(0, TIGHT));
    let (connection, files) = (from.connect(), open(from.connect()).await.unwrap());
    write(&files, "/large", 30).await;
    write(&files, "/d/small", 10).await;
    let (extent, index) = connection.extents().try_next().await.unwrap().unwrap();
    connection.put_chunk(extent, index - 1, &Chunk { data: noise(8), checksum: 0 }).await.unwrap();
    let folder = files.stat(&path("/d")).await.unwrap().id;
    let (partition, found) = from.contents().into_iter().find(|(id, _)| *id == folder).unwrap();
    let key = found.rows.keys().find(|key| key.section == Section::Inline).unwrap().clone();
    set_row(&*connection, partition, key, Some(vec![0; 10].into())).await;
    write(&files, "/sound", 40).await;

    refused(copy(&from, to.connect()).await, "damaged in 2 place");
    refused(open(to.connect()).await, "unfinished copy");
    for damaged in ["/large", "/d/small"] {
        purge(&files, damaged).await.unwrap();
    }
    files.collect_garbage().await.unwrap();
    copy(&from, to.connect()).await.unwrap();
    expect_equal(&from, &to).await;
    expect_no_leak(&to).await;
}

#[tokio::test(start_paused = true)]
async fn only_a_new_store_or_its_own_copy_is_written_to() {
    let (from, other) = (populated(0).await, populated(1).await);
    refused(copy(&from, other.connect()).await, "in use, or has been");
    refused(copy(&from, from.connect()).await, "in use, or has been");
    refused(copy(&Simulated::new(0, ROOMY), other.connect()).await, "no file system");

    // A server that is running already sees no part of the copy.
    let to = Simulated::new(0, TIGHT);
    let early = open(to.connect()).await.unwrap();
    begin(from.connect(), to.connect()).await.unwrap().run(false).await.unwrap();
    refused(early.stat(&path("/a/tiny")).await, "unfinished copy");
    refused(early.mkdirs(&path("/x")).await, "unfinished copy");
    refused(copy(&other, to.connect()).await, "another store");
    assert_eq!(copy(&from, to.connect()).await.unwrap(), Ending::Whole);
    assert_eq!(copy(&from, to.connect()).await.unwrap(), Ending::FinishedEarlier);
    expect_equal(&from, &to).await;
    go_on_using(&from, false).await;
    refused(copy(&from, to.connect()).await, "FROM has changed since");

    // Its sweeper would act on the jobs that were copied.
    let to = Simulated::new(0, TIGHT);
    let early = open(to.connect()).await.unwrap();
    begin(from.connect(), to.connect()).await.unwrap().run(false).await.unwrap();
    early.collect_garbage().await.unwrap();
    refused(copy(&from, to.connect()).await, "something else has written");
    refused(open(to.connect()).await, "unfinished copy");
}
