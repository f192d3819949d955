//! Damage to a part of a multipart upload, before and after it is joined.

use super::*;
use crate::{
    api::{Completion, UploadKind, UploadOptions, Uploads},
    format::{Reference, upload_directory},
    tools::fsck::report::Kind::{self, *},
};

const FILE: &str = "/t/joined";

/// The damage, whether the upload is completed first, a problem that it must cause, and whether a repair ends it.
const CASES: &[(&str, bool, Kind, bool)] = &[
    ("chunk gone", true, MissingContent, false),
    ("record gone", true, DanglingEntry, false),
    ("reference gone", true, MissingReference, true),
    ("file entry gone", true, Leak, true),
    ("chunk gone", false, MissingContent, false),
    ("record gone", false, DanglingEntry, false),
    ("upload entry gone", false, OrphanedDirectory, true),
];

pub(super) async fn run(fx: Fixture) {
    for &(damage, is_joined, kind, is_repaired) in CASES {
        println!("{damage}, joined: {is_joined}");
        let fx = Fixture::on(fx.store.clone()).await;
        let (id, part) = populate(&fx, is_joined).await;
        let report = fx.check(false).await;
        let counts = (report.counts.files, report.counts.chunks);
        assert!(report.clean && counts == (is_joined.into(), 3), "{report}");

        match damage {
            "chunk gone" => fx.store.erase_extent(part.content, 1).await.unwrap(),
            "record gone" => fx.store.erase(part.content).await.unwrap(),
            "reference gone" => fx.clear(part.content, Section::References).await,
            "file entry gone" => fx.clear(fx.id("/t").await, Section::Entries).await,
            _ => {
                let entry = Section::Entries.key(id.to_string());
                set_row(&*fx.store, upload_directory(id), entry, None).await;
            }
        }
        let report = fx.check(false).await;
        let mut found = report.problems.iter().filter(|problem| problem.kind == kind);
        let names_file = is_joined && kind != Leak;
        assert!(found.any(|it| !names_file || it.path.as_deref() == Some(FILE)), "{report}");
        let report = fx.check(true).await;
        assert_eq!(report.clean, is_repaired, "{report}");

        if is_repaired {
            let fx = Fixture::on(fx.store.clone()).await;
            fx.files.collect_garbage().await.unwrap();
            let mut saved = Vec::new();
            for entry in walk(&fx.files, &path("/")).await.unwrap() {
                saved.extend(get(&fx.files, &entry.path.to_string()).await.unwrap());
            }
            assert!(saved == [1, 2, 3].map(large).concat(), "content was lost: {report}");
        }
        _ = fx.files.end_upload(id).await;
        if damage == "record gone" {
            // Nothing frees the part's chunks, so a repair saves them once its owner is gone.
            purge(&fx.files, "/t").await.unwrap();
            fx.files.collect_garbage().await.unwrap();
            assert!(fx.check(true).await.clean);
        }
        fx.leave_nothing(&["/t", "/lost+found"]).await;
    }
}

/// Returns the upload's id, and its second part's content.
async fn populate(fx: &Fixture, is_joined: bool) -> (uuid::Uuid, Reference) {
    mkdirs(&fx.files, "/t").await.unwrap();
    let options = UploadOptions { kind: UploadKind::Multipart, ..<_>::default() };
    let id = fx.files.begin_upload(&path(FILE), options).await.unwrap().id;
    let mut completion = Completion::default();
    for number in 1..=3 {
        let part = fx.files.put_part(id, number, body(large(number as u8)), <_>::default());
        completion.parts.push((number, part.await.unwrap().tag));
    }
    let part = fx.reference(id, "00002").await;
    if is_joined {
        fx.files.complete_upload(id, completion).await.unwrap();
        let report = fx.check(false).await;
        assert!(report.clean, "before the sweep: {report}");
    }
    fx.files.close().await;
    fx.files.collect_garbage().await.unwrap();
    (id, part)
}
