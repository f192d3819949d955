//! Setting rules, expiry and retention.

use std::time::Duration;

use serde_json::json;

use crate::harness::{Case, Site, eventually};

pub fn cases() -> Vec<Case> {
    cases![
        rules_are_merged_cleared_and_checked,
        expiry_tells_what_it_removes_and_goes_by_the_servers_times,
        keep_tells_what_it_removes_and_binds_what_comes,
    ]
}

async fn rules_are_merged_cleared_and_checked(site: Site) {
    site.create("/a/b/f?parents", "1").await;
    let entry = site.set_rules("/a", json!({"quota_bytes": "1 GB", "keep": "36h"})).await;
    assert_eq!(entry["rules"], json!({"quota_bytes": 1_000_000_000, "keep": "36h"}));
    site.set_rules("/a", json!({"quota_bytes": null, "quota_files": 7, "expire_after": "30d"}))
        .await;
    let rules = json!({"quota_files": 7, "expire_after": "30d", "keep": "36h"});
    assert_eq!(site.json("/").await["entries"][0]["rules"], rules);
    site.set_rules("/a/b", json!({"keep": "0s"})).await;
    let in_force = site.json("/a/b/f?rules").await;
    assert_eq!([&in_force["expire_after"], &in_force["keep"]], ["30d", "0s"]);
    assert_eq!(in_force["quotas"][0]["path"], site.href("/a"));
    site.get("/a/missing?rules").await.expect(404);

    for (bad, cause) in [
        (json!({"quota_bytes": -1}), "quota_bytes"),
        (json!({"quota_bytes": 1.5}), "quota_bytes"),
        (json!({"quota_files": "many"}), "quota_files"),
        (json!({"keep": 30}), "a span"),
        (json!({"quota_files": 1, "expire_after": "0s"}), "a second at least"),
        (json!({"expire_after": "5000y"}), "a thousand years"),
        (json!({"quota": 1}), "takes only"),
        (json!([]), "an object"),
    ] {
        site.patch_rules("/a", bad).await.refused(400, cause);
    }
    site.patch_rules("/a/b/f", json!({"quota_files": 1})).await.refused(409, "not a folder");
    site.patch_rules("/a", json!(null)).header("If-Match", "\"other\"").await.expect(412);
    assert_eq!(site.json("/a?stat").await["rules"], rules);
    assert_eq!(site.set_rules("/a", json!(null)).await["rules"], json!({}));
}

async fn expiry_tells_what_it_removes_and_goes_by_the_servers_times(site: Site) {
    for (name, time) in [("d/past", 1_000_000_000_u64), ("future", 4_000_000_000), ("locked", 1)] {
        site.put(&format!("/r/{name}?parents"), "123").header("X-OC-Mtime", time).await.expect(201);
    }
    let token = site.lock("/r/locked").await.token();
    assert_eq!(site.set_rules("/r", json!({"expire_after": "1d"})).await["removes"]["files"], 0);

    tokio::time::sleep(Duration::from_millis(1100)).await;
    let rule = json!({"expire_after": "1s"});
    let removes = json!({"files": 2, "bytes": 6, "versions": 0, "history_bytes": 0});
    let trial = site.set_rules("/r?dry_run", rule.clone()).await;
    assert_eq!((&trial["removes"], &trial["rules"]["expire_after"]), (&removes, &json!("1d")));
    assert_eq!(site.set_rules("/r", rule).await["removes"], removes);
    site.holds("/r", [1, 1, 3, 6]).await;
    assert_eq!(site.names("/r").await, ["d", "locked"]);
    assert_eq!(site.names("/r/d?deleted").await, ["past"]);

    site.unlock("/r/locked", &token).await.expect(204);
    eventually("its expiry", || async { (site.names("/r").await == ["d"]).then_some(()) }).await;
    site.set_rules("/r", json!(null)).await;
}

async fn keep_tells_what_it_removes_and_binds_what_comes(site: Site) {
    for path in ["/k/d/f", "/other/f"] {
        site.create(&format!("{path}?parents"), "12345").await;
        site.put(path, "1").await.expect(204);
    }
    assert_eq!(site.set_rules("/k", json!({"keep": "100y"})).await["removes"]["versions"], 0);
    let lasts = || async {
        let versions = site.json("/k/d/f?versions").await;
        (versions["entries"][0]["expires"].as_str().unwrap() > "2100").then_some(())
    };
    eventually("the version to last longer", lasts).await;

    let removes = json!({"files": 0, "bytes": 0, "versions": 1, "history_bytes": 5});
    assert_eq!(site.set_rules("/k", json!({"keep": "0s"})).await["removes"], removes);
    site.delete("/k/d/f").await.expect(204);
    site.holds("/", [1, 3, 1, 5]).await;
    assert!(site.names("/k/d?deleted").await.is_empty());
    assert_eq!(site.names("/other/f?versions").await, ["f"]);
}
