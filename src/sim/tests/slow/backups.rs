//! A backup is one instant of the tree, whatever the clocks say and however little history is kept.

use std::{cell::Cell, collections::BTreeMap};

use super::super::*;
use crate::{
    api::Backups,
    format::{BackupLine, decode},
};

async fn read_backup(fs: &FileSystem, backup: u64) -> Result<BTreeMap<String, Vec<u8>>> {
    let (mut files, mut after) = (BTreeMap::new(), None::<String>);
    loop {
        let page = fs.backup_page(backup, after.as_deref()).await?;
        for line in page.lines.split_inclusive(|&byte| byte == b'\n') {
            if let BackupLine::File(file) = decode(line)? {
                let content = fs.backup_file(backup, file.directory, file.path.name()).await?;
                assert_eq!(content.entry.sha256, Some(file.sha256));
                files.insert(
                    file.path.to_string(),
                    content.read_all().try_collect::<Vec<_>>().await?.concat(),
                );
            }
        }
        after = page.next;
        if after.is_none() {
            return Ok(files);
        }
    }
}

/// The writes go one after another, each to the next replica, and so the tree has known states.
fn backups_are_instants(dropped: Option<Safeguard>) -> bool {
    let mut all_were = true;
    in_damaged_world(dropped, async |world| {
        let settings = no_history(Duration::ZERO);
        let replicas =
            join_all([0, 9000, -9000].map(|skew| world.start_with(&settings, skew))).await;
        replicas[0].start_sweeping();
        let mut model = BTreeMap::new();
        for at in ["/a/count", "/z/count", "/a/log", "/a/token", "/m/d/kept"] {
            put_with_parents(&replicas[0], at, "0").await?;
            model.insert(at.to_owned(), b"0".to_vec());
        }
        world.set_max_delay_ms(10);
        let (mut states, acknowledged) = (vec![model.clone()], Cell::new(0));
        let writer = async {
            for step in 0..160 {
                let (fs, text) = (&replicas[step % 3], format!("{step:06}").into_bytes());
                let moved = |model: &mut BTreeMap<String, _>, from: &str, to: &str| {
                    let content = model.remove(from).unwrap();
                    model.insert(to.to_owned(), content);
                };
                match step % 8 {
                    0 | 1 => {
                        let at = ["/z/count", "/a/count"][step % 8];
                        put(fs, at, text.clone()).await?;
                        model.insert(at.to_owned(), text);
                    }
                    2 => {
                        append(fs, "/a/log", "x").await?;
                        model.get_mut("/a/log").unwrap().push(b'x');
                    }
                    3 => {
                        let [from, to] = if step % 16 < 8 {
                            ["/a/token", "/z/token"]
                        } else {
                            ["/z/token", "/a/token"]
                        };
                        rename(fs, from, to).await?;
                        moved(&mut model, from, to);
                    }
                    4 => {
                        rename(fs, "/m/d", "/z/d").await?;
                        moved(&mut model, "/m/d/kept", "/z/d/kept");
                    }
                    5 => {
                        delete(fs, "/z/d").await?;
                        model.remove("/z/d/kept");
                    }
                    6 => mkdirs(fs, "/m/d").await?,
                    _ => {
                        put(fs, "/m/d/kept", text.clone()).await?;
                        model.insert("/m/d/kept".to_owned(), text);
                    }
                }
                states.push(model.clone());
                acknowledged.set(step + 1);
            }
            Ok::<_, crate::Error>(())
        };
        let reader = async {
            let mut backups = Vec::new();
            for round in 0..12 {
                let (fs, first) = (&replicas[round % 3], acknowledged.get());
                let backup = fs.begin_backup(<_>::default()).await?;
                let last = acknowledged.get() + 1;
                sleep(SECOND * (round as u32 % 3)).await;
                backups.push((first..=last, read_backup(fs, backup).await.ok()));
                fs.end_backup(backup).await?;
            }
            Ok(backups)
        };
        let ((), backups) = futures_util::future::try_join(writer, reader).await?;
        let was = |(window, files): &(std::ops::RangeInclusive<usize>, Option<_>)| {
            window.clone().any(|step| files.is_some() && states.get(step) == files.as_ref())
        };
        all_were = backups.iter().all(was);
        // One that is never ended lets go by itself.
        replicas[1].begin_backup(<_>::default()).await?;
        put(&replicas[1], "/a/count", "the last").await?;
        sleep(HOUR).await;
        replicas.iter().for_each(Replica::crash);
        world.set_max_delay_ms(0);
        invariants::fsck(world).await.unwrap();
        invariants::nothing_leaks(world, &*world.start(Duration::ZERO).await).await.unwrap();
        Ok(())
    });
    all_were
}

#[test]
fn a_backup_is_one_instant_between_its_request_and_its_answer() {
    assert!(backups_are_instants(None));
    assert!(!backups_are_instants(Some(Safeguard::Pin)));
}
