//! Putting a folder back to a time.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::large;
use crate::{
    harness::{Case, Site, moment},
    migration::run,
};

pub fn cases() -> Vec<Case> {
    cases![
        a_rewind_undoes_an_attack_and_is_undone_in_turn,
        what_cannot_come_back_is_named,
        a_rewind_survives_the_death_of_its_replica,
        the_command_follows_a_rewind_to_its_end,
    ]
}

fn counts(job: &Value) -> [u64; 3] {
    ["restored", "removed", "missing"].map(|count| job[count].as_u64().unwrap())
}

async fn a_rewind_undoes_an_attack_and_is_undone_in_turn(site: Site) {
    for name in ["same", "overwritten", "renamed", "deleted", "moved", "d/f", "e/f", "kind"] {
        site.write(
            &format!("/a/{name}"),
            if name.len() % 2 == 0 { large(name) } else { name.into() },
        )
        .await;
    }
    let (link, id) =
        (site.link("/a/renamed", json!({})).await, site.json("/a/renamed?stat").await["id"].take());
    let (time, good) = (moment().await, site.contents("/", "").await);
    for name in ["overwritten", "renamed", "d/f"] {
        site.write(&format!("/a/{name}"), "locked").await;
    }
    site.rename("/a/renamed", "/a/renamed.enc").await;
    site.rename("/a/moved", "/outside").await;
    site.rename("/a/d", "/a/d.enc").await;
    for name in ["deleted", "e", "kind"] {
        site.delete(&format!("/a/{name}")).await.expect(204);
    }
    site.write("/a/kind/ransom", "pay").await;
    let bad = site.contents("/", "").await;

    let preview = site.rewind("/a/", &format!("{time}&dry_run")).await;
    assert_eq!(site.contents("/", "").await, bad);
    let job = site.rewind("/a/", &time).await;
    assert_eq!(site.contents("/", "").await, good);
    assert_eq!([counts(&preview), counts(&job)], [[8, 4, 0]; 2]);
    assert_eq!(site.json("/a/renamed?stat").await["id"], id);
    assert_eq!(link.site.read("").await, "renamed");

    site.rewind("/", job["began"].as_str().unwrap()).await;
    assert_eq!(site.contents("/", "").await, bad);
    site.delete("/a").await.expect(204);
    site.rewind("/a/", &time).await;
    assert_eq!(site.contents("/", "").await, good);
    assert_eq!(counts(&site.rewind("/a/", &time).await), [0, 0, 0]);

    site.request("POST", &format!("/a/same?rewind={time}")).await.refused(409, "folder");
    site.request("POST", &format!("/never/?rewind={time}")).await.refused(404, "did not exist");
    site.at("").get("/-/jobs/none").await.refused(404, "no such job");
}

async fn what_cannot_come_back_is_named(site: Site) {
    for name in ["free", "locked", "q/big"] {
        site.write(&format!("/{name}"), "good").await;
    }
    let time = moment().await;
    for name in ["free", "locked", "q/big", "new"] {
        site.write(&format!("/{name}"), "x").await;
    }
    site.set_rules("/q/", json!({"quota_bytes": 2})).await;
    site.lock("/locked").await.expect(200);
    site.lock("/new").await.expect(200);

    assert_eq!(counts(&site.rewind("/", &format!("{time}&dry_run")).await), [2, 0, 2]);
    let job = site.rewind("/", &time).await;
    let miss = |it: &Value| format!("{} {}", site.path_of(it), it["reason"].as_str().unwrap());
    let misses: Vec<_> = job["misses"].as_array().unwrap().iter().map(miss).collect();
    assert_eq!(misses, ["/new locked", "/locked locked", "/q/big quota"]);
    assert_eq!(
        site.contents("/", "").await,
        ["/free=good", "/locked=x", "/new=x", "/q/", "/q/big=x"]
    );
}

async fn a_rewind_survives_the_death_of_its_replica(site: Site) {
    const FILES: u64 = 150;
    let mut servers = site.isolated(&[]).await;
    let each = async |work: fn(u64) -> String| {
        let site = &*servers;
        stream::iter(0..FILES)
            .for_each_concurrent(32, async |n| {
                site.write(&format!("/{}/{n}", n % 5), work(n)).await
            })
            .await;
    };
    each(|number| number.to_string()).await;
    let time = moment().await;
    each(|_| "locked".to_owned()).await;
    let job = servers.start_rewind("/", &time).await;
    servers.restart().await;
    // It came after the rewind began.
    let meanwhile = servers.put("/4/fresh", "new").await.expect(201);

    let job = servers.ended(&job).await;
    assert_eq!(counts(&job)[..2], [FILES, 0]);
    assert_eq!(servers.get("/4/fresh").await.expect(200).header("etag"), meanwhile.header("etag"));
    let is_right = |line: &&String| {
        line.rsplit('/').next().unwrap().split_once('=').is_some_and(|(a, b)| a == b)
    };
    assert_eq!(servers.contents("/", "").await.iter().filter(is_right).count() as u64, FILES);
    servers.leave_nothing().await;
}

async fn the_command_follows_a_rewind_to_its_end(site: Site) {
    site.write("/f", "good").await;
    let (time, url) = (moment().await, site.url("/"));
    site.write("/f", "bad").await;
    run(&["rewind", &url, "--to", &time, "--dry-run"])
        .await
        .expect(0, "restored: 1, removed: 0, missing: 0\nnothing was");
    let token = site.lock("/f").await.token();
    run(&["rewind", &url, "--to", &time]).await.expect(1, "/f\": it is locked");
    site.unlock("/f", &token).await.expect(204);
    run(&["rewind", &url, "--to", &time]).await.expect(0, "to undo this, rewind to 20");
    assert_eq!(site.read("/f").await, "good");
    run(&["rewind", &url, "--to", "30d"]).await.expect(1, "reaches back only to");
    run(&["rewind", &url, "--to", "noon"]).await.expect(2, "a span such as 2h");
}
