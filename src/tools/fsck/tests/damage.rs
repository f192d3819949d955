//! For each kind of damage: what is reported, what a repair leaves, and that no content is lost.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::*;
use crate::{
    RulesPatch,
    format::{
        ClaimRef, Dentry, Disposal, Header, Intent, LockHint, NAMESPACE, ROOT, ReferenceState,
        Resource, RuledFolder, SHARDS, chunk_checksum, encode, shard,
    },
    store::Chunk,
    tools::fsck::report::Kind::{self, *},
};

/// The damage, a problem that it must cause, and the file that a repair cannot make whole.
const CASES: &[(&str, Kind, Option<&str>, Option<&str>)] = &[
    ("totals", WrongTotals, Some("/t"), None),
    ("totals further down", WrongTotals, Some("/t"), None),
    ("report", WrongTotals, Some("/t/sub"), None),
    ("backref", WrongTotals, Some("/t/sub"), None),
    ("rules unlisted", StrandedWork, None, None),
    ("row count", WrongTotals, Some("/t"), None),
    ("holder count", WrongTotals, None, None),
    ("header", DamagedRow, Some("/t/sub"), None),
    ("entry garbled", DamagedRow, Some("/t/small"), None),
    ("file entry gone", Leak, None, None),
    ("folder entry gone", OrphanedDirectory, None, None),
    ("directory gone", DanglingEntry, Some("/t/sub"), None),
    ("record gone", DanglingEntry, Some("/t/sub/deep"), Some("/t/sub/deep")),
    ("version gone", DanglingEntry, Some("/t/small"), None),
    ("history gone", Leak, Some("/t"), None),
    ("chunk gone", MissingContent, Some("/t/sub/deep"), Some("/t/sub/deep")),
    ("base's chunk garbled", CorruptContent, Some("/t/log"), Some("/t/log")),
    ("inline gone", MissingContent, Some("/t/small"), Some("/t/small")),
    ("inline garbled", CorruptContent, Some("/t/small"), Some("/t/small")),
    ("digest", WrongDigest, Some("/t/log"), Some("/t/log")),
    ("reference gone", MissingReference, Some("/t/copy"), None),
    ("reference added", Leak, None, None),
    ("reference shared", SharedReference, Some("/t/twin"), None),
    ("folder linked twice", DuplicateDirectory, Some("/t/twin"), None),
    ("id shared", DuplicateId, Some("/t/log"), None),
    ("cycle", Cycle, None, None),
    ("jobs gone", StrandedWork, Some("/t"), None),
    ("visit gone", StrandedWork, Some("/t"), None),
    ("expiry gone", StrandedWork, Some("/t/small"), None),
    ("intent", StrandedWork, Some("/t/small"), None),
    ("lock hint", StrandedWork, None, None),
    ("extent added", Leak, None, None),
    ("record dead", Leak, None, None),
];

pub(super) async fn run(fx: Fixture) {
    for &(damage, kind, at, broken) in CASES {
        println!("{damage}");
        let fx = Fixture::on(fx.store.clone()).await;
        let mut contents = populate(&fx).await;
        plant(&fx, damage, &mut contents).await;

        let report = fx.check(false).await;
        let mut found = report.problems.iter().filter(|problem| problem.kind == kind);
        assert!(found.any(|it| at.is_none() || it.path.as_deref() == at), "{report}");
        assert!(!report.clean && report.repaired.is_empty());

        let report = fx.check(true).await;
        let mut left: Vec<_> =
            report.problems.iter().map(|it| it.path.as_deref().unwrap()).collect();
        // A file and its earlier states may share what is damaged.
        left.dedup();
        assert_eq!((left, report.clean), (Vec::from_iter(broken), broken.is_none()), "{report}");
        // With no cached content, and after any release that the repair has set off.
        let fx = Fixture::on(fx.store.clone()).await;
        fx.files.collect_garbage().await.unwrap();
        assert!(contents.is_subset(&readable(&fx).await), "content was lost: {report}");
        let (root, exact) = (
            tree(&fx.files, "/").await.unwrap().unwrap(),
            fx.files.summary(&path("/")).await.unwrap(),
        );
        assert_eq!(root[..3], [exact.files, exact.directories, exact.bytes], "{report}");

        if damage == "record gone" {
            purge(&fx.files, "/t").await.unwrap();
            fx.files.collect_garbage().await.unwrap();
            fx.check(true).await;
            assert!(readable(&fx).await.contains(&large(4)[..]));
        }
        fx.leave_nothing(&["/t", "/lost+found"]).await;
    }
}

type Contents = BTreeSet<Vec<u8>>;

async fn populate(fx: &Fixture) -> Contents {
    for (name, data) in [
        ("small", "old".into()),
        ("small", "new".into()),
        ("large", large(1)),
        ("log", large(2)),
        ("sub/deep", large(4)),
    ] {
        put_with_parents(&fx.files, &format!("/t/{name}"), data).await.unwrap();
    }
    append(&fx.files, "/t/log", large(3)).await.unwrap();
    copy(&fx.files, "/t/large", "/t/copy").await.unwrap();
    fx.files.close().await;
    let log = [large(2), large(3)].concat();
    [b"old".into(), b"new".into(), large(1).into(), log, large(4).into()].into()
}

/// Of all files, and of the earlier version.
async fn readable(fx: &Fixture) -> Contents {
    let (mut contents, small) = (Contents::new(), path("/t/small"));
    for entry in walk(&fx.files, &path("/")).await.unwrap() {
        contents.extend(read(&fx.files, &entry.path, None).await);
    }
    for version in fx.files.versions(&small).await.unwrap_or_default() {
        contents.insert(read(&fx.files, &small, Some(version.id)).await.unwrap());
    }
    contents
}

/// Takes out of `contents` what the damage itself destroys.
async fn plant(fx: &Fixture, damage: &str, contents: &mut Contents) {
    let (top, sub, store) = (fx.id("/t").await, fx.id("/t/sub").await, &*fx.store);
    let (deep, copy) = (fx.reference(sub, "deep").await, fx.reference(top, "copy").await);
    let small = fx.inode(top, "small").await;
    let Resource::Inline(inline) = small.resource() else { panic!() };
    let entry = |name| Section::Entries.key(name);
    let log = [large(2), large(3)].concat();
    match damage {
        "totals" => fx.amend(top, |header| header.directory.bytes += 1).await,
        "totals further down" => {
            fx.amend(top, |header| header.directory.rollup.below.files += 1).await
        }
        // The parent's header agrees with it, so only the folder's own can tell.
        "report" => {
            let mut inode = fx.inode(top, "sub").await;
            inode.report.as_mut().unwrap().tree.bytes += 1;
            fx.set_inode(top, "sub", inode).await;
            fx.amend(top, |header| header.directory.rollup.below.bytes += 1).await;
        }
        "backref" => {
            let astray =
                |header: &mut Header| header.directory.backref.as_mut().unwrap().parent = ROOT;
            fx.amend(sub, astray).await;
        }
        "rules unlisted" => {
            let rules = RulesPatch { quota_files: Some(Some(9)), ..RulesPatch::default() };
            set_rules(&fx.files, "/t", rules).await.unwrap();
            fx.files.collect_garbage().await.unwrap();
            fx.clear(RuledFolder::shard(), Section::Rules).await;
        }
        "row count" => {
            fx.amend(top, |header| _ = header.row_counts.remove(&Section::History)).await
        }
        "holder count" => {
            fx.amend(copy.content, |header| header.record.as_mut().unwrap().holders = 1).await;
        }
        "header" => tamper(store, sub, Vec::new(), |_| "{".into()).await,
        "entry garbled" => {
            set_row(store, top, entry("small"), Some("garbage".into())).await;
            contents.insert(b"garbage".into());
        }
        "file entry gone" => set_row(store, top, entry("log"), None).await,
        "folder entry gone" => set_row(store, top, entry("sub"), None).await,
        "directory gone" => store.erase(sub).await.unwrap(),
        "record gone" => store.erase(deep.content).await.unwrap(),
        "version gone" => fx.clear(top, Section::Past).await,
        "history gone" => fx.clear(top, Section::History).await,
        "chunk gone" => {
            store.erase_extent(deep.content, 1).await.unwrap();
            contents.remove(&large(4)[..]);
        }
        "base's chunk garbled" => {
            let mut base = None;
            let record = fx.reference(top, "log").await.content;
            fx.amend(record, |header| base = header.record.as_ref().unwrap().base).await;
            let extent = base.unwrap().content;
            let chunk = Chunk { data: large(9), checksum: chunk_checksum(extent, 0, &large(2)) };
            store.put_chunk(extent, 0, &chunk).await.unwrap();
            contents.remove(&log);
        }
        "inline gone" | "inline garbled" => {
            let value = (damage == "inline garbled").then(|| "now".into());
            set_row(store, top, inline.key(), value).await;
            contents.remove(&b"new"[..]);
        }
        "digest" => {
            let mut inode = fx.inode(top, "log").await;
            inode.content.as_mut().unwrap().sha256[0] ^= 1;
            fx.set_inode(top, "log", inode).await;
        }
        "reference gone" => set_row(store, copy.content, copy.key(), None).await,
        "reference added" => {
            let key = Section::References.key(Uuid::new_v4().to_string());
            set_row(store, deep.content, key, Some(encode(&ReferenceState::Held))).await;
        }
        "reference shared" => fx.set_inode(top, "twin", fx.inode(sub, "deep").await).await,
        "folder linked twice" => fx.set_inode(top, "twin", fx.inode(top, "sub").await).await,
        "id shared" => {
            let mut inode = fx.inode(top, "log").await;
            inode.id = fx.inode(sub, "deep").await.id;
            fx.set_inode(top, "log", inode).await;
        }
        "cycle" => {
            fx.files.mkdirs(&path("/t/sub/inner")).await.unwrap();
            fx.set_inode(fx.id("/t/sub/inner").await, "up", fx.inode(top, "sub").await).await;
            set_row(store, top, entry("sub"), None).await;
        }
        "jobs gone" => {
            for number in 0..SHARDS {
                fx.clear(shard(number), Section::Work).await;
            }
        }
        "visit gone" => fx.amend(top, |header| header.visit = None).await,
        "expiry gone" => fx.clear(top, Section::Expiry).await,
        "intent" => {
            let claim_ref = ClaimRef { partition: NAMESPACE, id: Uuid::new_v4() };
            let intent = Intent {
                events: Vec::new(),
                claim_ref,
                then: None,
                copied: false,
                disposal: Disposal::Leaves,
            };
            let dentry = Dentry { inode: Some(small), intent: Some(intent.into()) };
            set_row(store, top, entry("small"), Some(encode(&dentry))).await;
        }
        "lock hint" => {
            let (token, hint) = (Uuid::new_v4(), LockHint { root: path("/t"), expires: 1 });
            let key = LockHint::key(&hint.root, token);
            set_row(store, LockHint::shard(token), key, Some(encode(&hint))).await;
        }
        "extent added" => {
            let (extent, data) = (Uuid::new_v4(), large(5));
            contents.insert(data.to_vec());
            let chunk = Chunk { checksum: chunk_checksum(extent, 0, &data), data };
            store.put_chunk(extent, 0, &chunk).await.unwrap();
            store.finish_extent(extent).await.unwrap();
        }
        "record dead" => {
            set_row(store, sub, entry("deep"), None).await;
            let kill = |header: &mut crate::format::Header| {
                let record = header.record.as_mut().unwrap();
                (record.holders, record.first_held) = (0, false);
            };
            fx.amend(deep.content, kill).await;
            contents.remove(&large(4)[..]);
        }
        _ => panic!("no such damage"),
    }
}
