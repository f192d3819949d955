//! `backup` and `restore`.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::future::join;
use rustix::process::Signal;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::large;
use crate::{
    access::basic,
    harness::{
        Backend, Case, Process, Servers, Site, Store, cassdav, eventually, files_below, moment,
        random_bytes, scratch,
    },
    migration::{run, run_on_a_terminal, run_with_pause},
    webdav::dav::set,
};

pub fn cases() -> Vec<Case> {
    // It needs both stores, whichever it begins on.
    let both = cases![a_backup_beside_writers_restores_whole_into_the_other_store];
    let both = both.into_iter().map(|case| Case { needs_tools: true, ..case });
    let one = cases![Embedded:
        later_backups_fetch_only_what_is_new_and_can_be_pruned,
        a_damaged_backup_names_what_it_cannot_give,
        both_commands_go_on_after_a_kill,
    ];
    both.chain(one).collect()
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn content_of(folder: &Path, content: &[u8]) -> PathBuf {
    let name = hex::encode(Sha256::digest(content));
    folder.join("content").join(&name[..2]).join(name)
}

async fn a_backup_beside_writers_restores_whole_into_the_other_store(site: Site) {
    let (secret, folder, credentials) =
        ("a long password", scratch("backups"), scratch("credentials"));
    let flags = ["--admin-password", secret, "--keep", "0s"];
    let mut servers = site.isolated(&flags[2..]).await;
    servers.flags.extend(flags[..2].iter().map(|&flag| flag.to_owned()));
    servers.restart().await;
    let admin = servers.signed(&basic("admin", secret));
    for (path, content) in [
        ("/s/é #?", "small".into()),
        ("/s/large", large("x").repeat(3)),
        ("/s/d/empty", String::new()),
    ] {
        admin.write(&path.replace(" #?", "%20%23%3F"), content).await;
    }
    admin.transfer("COPY", "/s/large", "/s/d/twin").await.expect(201);
    let labels = json!({"group": "staff", "hidden": true, "attributes": {"a": "1"}, "modified": "1999-01-01T00:00:00Z"});
    for path in ["/s/large", "/s/d"] {
        admin.request("PATCH", path).body(labels.to_string()).await.expect(200);
        admin.proppatch(path, &set("<T:colour>red</T:colour>")).await.applied();
    }
    admin.set_rules("/s/", json!({"quota_files": 2, "expire_after": "30d"})).await;
    let link = admin.link("/s/large", json!({})).await.site.href("");
    for path in ["/a/count", "/z/count", "/a/token"] {
        admin.write(path, "0").await;
    }

    let url = admin.at("").url("/");
    run(&["backup", &url, text(&folder)]).await.expect(1, "401");
    fs::write(&credentials, format!("\u{feff}admin:{secret}\r\n")).unwrap();
    let (is_done, signed) = (AtomicBool::new(false), ["--credentials-file", text(&credentials)]);
    run(&[&["backup", &admin.url("/"), text(&folder)], &signed[..]].concat())
        .await
        .expect(1, "whole server");
    let writer = async {
        for count in (1..).take_while(|_| !is_done.load(Relaxed)) {
            admin.write("/z/count", count.to_string()).await;
            admin.write("/a/count", count.to_string()).await;
            let [from, to] =
                if count % 2 == 1 { ["/a/token", "/z/token"] } else { ["/z/token", "/a/token"] };
            admin.rename(from, to).await;
        }
    };
    let backup = async {
        run(&[&["backup", &url, text(&folder)], &signed[..]].concat()).await.expect(0, "is whole");
        is_done.store(true, Relaxed);
    };
    join(writer, backup).await;
    assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700);

    let other = Store::new(if site.store.backend == Backend::Embedded {
        Backend::Cassandra
    } else {
        Backend::Embedded
    });
    run(&["restore", text(&folder), "--store", &other.url]).await.expect(0, "files: 7, ");
    run(&["restore", text(&folder), "--store", &other.url]).await.expect(1, "has been used");
    let report = other.fsck(&[]).await;
    assert_eq!((&report["clean"], &report["extents"]), (&json!(true), &json!(1)), "{report}");
    let server =
        Process::spawn(cassdav(&[], &["serve", "--store", &other.url, flags[0], flags[1]]));
    let top = Site::new(other, vec![server.ready().await]);
    let restored = top.at(&admin.href("")).signed(&basic("admin", secret));

    let [a, z] = [restored.read("/a/count").await, restored.read("/z/count").await]
        .map(|it| super::short(&it).parse::<u64>().unwrap());
    assert!(z == a || z == a + 1, "{a} and {z}");
    assert_eq!(restored.entries("/?find=token").await.len(), 1);
    let still = |site: &Site| site.at(&site.href("/s"));
    assert_eq!(still(&restored).snapshot().await, still(&admin).snapshot().await);
    assert_eq!(restored.contents("/s/d/", "").await, admin.contents("/s/d/", "").await);
    assert_eq!(restored.json("/s/d?stat").await["modified"], "1999-01-01T00:00:00Z");
    assert_eq!(restored.propfind("/s", "1").await.text().matches(">red</").count(), 2);
    restored.holds("/s/", [4, 1, 420_011, 0]).await;
    restored.put("/s/more", "").await.refused(507, "quota");
    restored.rename("/s/large", "/moved").await;
    assert_eq!(top.read(&link).await.len(), 210_003);
    let before = humantime::format_rfc3339(
        std::time::SystemTime::now() - std::time::Duration::from_secs(3600),
    );
    restored.get(&format!("/?at={before}")).await.expect(410);
    restored.get(&format!("/?at={}", moment().await)).await.expect(200);
}

async fn later_backups_fetch_only_what_is_new_and_can_be_pruned(site: Site) {
    let (servers, folder) = (site.isolated(&[]).await, scratch("backups"));
    let (url, dir) = (servers.at("").url("/"), text(&folder));
    run(&["backup", dir, "--list"]).await.expect(1, "holds no backups");
    servers.write("/stays", "stays").await;
    servers.write("/f", "first").await;
    assert_eq!(run(&["backup", &url, dir]).await.expect(0, "files: 2").count("files fetched"), 2);
    servers.write("/f", "second").await;
    servers.rename("/stays", "/renamed").await;
    assert_eq!(run(&["backup", &url, dir]).await.expect(0, "files: 2").count("bytes fetched"), 6);
    assert!(run_on_a_terminal(&["backup", &url, dir]).await.contains("files fetched: 0"));

    let listed = run(&["backup", &url, dir, "--list"]).await.expect(0, "files: 2").said;
    let (first, store) = (listed.split(' ').next().unwrap(), Store::new(Backend::Embedded));
    assert_eq!(listed.lines().count(), 3);
    run(&["restore", dir, "--store", &store.url, "--backup", "never"]).await.expect(1, "--list");
    run(&["restore", dir, "--store", &store.url, "--backup", first]).await.expect(0, "is whole");
    assert_eq!(Servers::start(store, &[]).await.at(&servers.href("")).read("/f").await, "first");

    run(&["backup", dir, "--prune", "1h"]).await.expect(0, "backups removed: 0, bytes freed: 0");
    run(&["backup", dir, "--prune", "0s"]).await.expect(0, "backups removed: 2, bytes freed: 5");
    run(&["backup", dir, "--verify"]).await.expect(0, "backups: 1");
    assert_eq!(files_below(&folder.join("content")).len(), 2);
    run(&["backup", &url, text(folder.parent().unwrap())]).await.expect(1, "other files");
}

async fn a_damaged_backup_names_what_it_cannot_give(site: Site) {
    let (servers, folder) = (site.isolated(&[]).await, scratch("backups"));
    let (url, dir) = (servers.at("").url("/"), text(&folder));
    for name in ["flipped", "lost", "sound"] {
        servers.write(&format!("/{name}"), name).await;
    }
    run(&["backup", &url, dir]).await.expect(0, "is whole");
    fs::write(content_of(&folder, b"flipped"), "flopped").unwrap();
    fs::remove_file(content_of(&folder, b"lost")).unwrap();

    let store = Store::new(Backend::Embedded);
    for command in [
        &["restore", dir, "--store", &store.url][..],
        &["backup", dir, "--verify", "--prune", "0s"],
    ] {
        let said = run(command).await.expect(1, "problems: 2").said;
        assert!(
            said.contains("/flipped\"") && said.contains("/lost\"") && !said.contains("/sound"),
            "{said}"
        );
    }
    assert_eq!(
        Servers::start(store, &[]).await.at(&servers.href("")).contents("/", "").await,
        ["/sound=sound"]
    );
    assert_eq!(run(&["backup", &url, dir]).await.expect(0, "is whole").count("files fetched"), 2);
    run(&["backup", dir, "--verify"]).await.expect(0, "is whole");

    let manifest = files_below(&folder.join("manifests")).into_iter().max().unwrap();
    let whole = fs::read_to_string(&manifest).unwrap();
    let cut = &whole[..whole.trim_end().rfind('\n').unwrap() + 1];
    for (damaged, cause) in [
        (&*whole.replace("\"name\":\"sound\"", "\"name\":\"round\""), "SHA-256"),
        (cut, "end is missing"),
    ] {
        fs::write(&manifest, damaged).unwrap();
        run(&["backup", dir, "--verify"]).await.expect(1, cause);
        run(&["backup", dir, "--prune", "0s"]).await.expect(1, "nothing was pruned");
    }
}

async fn both_commands_go_on_after_a_kill(site: Site) {
    const FILES: u64 = 60;
    let (servers, folder) = (site.isolated(&[]).await, scratch("backups"));
    let (url, dir) = (servers.at("").url("/"), text(&folder));
    for number in 0..FILES {
        servers.write(&format!("/{number}"), random_bytes(number, 400_000)).await;
    }
    let backup = Process::spawn(cassdav(&[], &["backup", &url, dir]));
    let has_begun = || async {
        (folder.join("incoming/manifest").exists() || backup.status().is_some()).then_some(())
    };
    eventually("the backup to begin", has_begun).await;
    backup.signal(Signal::KILL);
    backup.exit().await;
    run(&["backup", &url, dir]).await.expect(0, "files: 60");
    run(&["backup", dir, "--verify"]).await.expect(0, "is whole");

    let store = Store::new(Backend::Embedded);
    let restore = ["restore", dir, "--store", &store.url];
    run_with_pause(&restore, &store, 5, async |process| process.signal(Signal::KILL)).await;
    run(&["serve", "--store", &store.url]).await.expect(1, "partly restored");
    run(&restore).await.expect(0, "files: 60");
    let restored = Servers::start(store, &[]).await;
    for number in 0..FILES {
        assert!(
            restored.at(&servers.href("")).read(&format!("/{number}")).await
                == random_bytes(number, 400_000)
        );
    }
    restored.leave_nothing().await;
}
