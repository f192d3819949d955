//! Totals, and a folder's ETag.

use serde_json::json;

use crate::harness::{Case, Site, eventually};

pub fn cases() -> Vec<Case> {
    cases![
        totals_follow_every_kind_of_change,
        totals_are_exact_after_a_kill,
        a_folders_etag_is_one_in_every_protocol_and_follows_what_is_below,
        a_stale_etag_takes_no_folder_away,
        the_metrics_tell_what_is_stored_and_each_quotas_use,
    ]
}

const DEEP: &str = "/a/b/c/d/e/f/g/h/i/j";

async fn totals_follow_every_kind_of_change(site: Site) {
    let file = format!("{DEEP}/f");
    site.create(&format!("{file}?parents"), "12345").await;
    site.holds("/", [1, 10, 5, 0]).await;
    site.put(&file, "123").await.expect(204);
    site.request("POST", &format!("{file}?append")).body("4").await.expect(204);
    site.holds("/", [1, 10, 4, 5]).await;
    site.transfer("COPY", "/a/b", "/copy").await.expect(201);
    site.transfer("MOVE", "/a/b/c/d", "/copy/d").await.expect(201);
    site.holds("/", [2, 19, 8, 5]).await;
    site.holds("/a", [0, 2, 0, 0]).await;

    site.delete("/copy/d").await.expect(204);
    site.holds("/", [1, 12, 4, 9]).await;
    let listed = &site.json("/").await["entries"][1];
    assert_eq!(
        listed["tree"],
        json!({"files": 1, "directories": 8, "bytes": 4, "history_bytes": 9})
    );
    assert_eq!((&listed["size"], &listed["rules"]), (&json!(0), &json!({})));
    let version = site.json("/copy?deleted").await["entries"][0]["version"].take();
    site.request("POST", &format!("/copy/d?restore={}", version.as_str().unwrap()))
        .await
        .expect(201);
    site.holds("/", [2, 19, 8, 5]).await;
    site.delete("/copy?purge").await.expect(204);
    site.holds("/", [0, 3, 0, 0]).await;
    assert_eq!(site.json("/?summary").await, json!({"files": 0, "directories": 3, "bytes": 0}));
}

async fn totals_are_exact_after_a_kill(site: Site) {
    let mut servers = site.private(&[]).await;
    for file in 0..20 {
        servers.create(&format!("{DEEP}/{file}?parents"), "12").await;
    }
    servers.restart().await;
    servers.holds("/", [20, 10, 40, 0]).await;
}

async fn etag(site: &Site, path: &str) -> String {
    site.json(&format!("{path}?stat")).await["etag"].as_str().unwrap().to_owned()
}

async fn a_folders_etag_is_one_in_every_protocol_and_follows_what_is_below(site: Site) {
    site.create("/a/b/c/f?parents", "1").await;
    site.holds("/", [1, 3, 1, 0]).await;
    let before = etag(&site, "/a").await;
    site.create("/beside", "1").await;
    assert_eq!(site.property("/a/", "D:getetag").await.as_ref(), Some(&before));
    assert_eq!(site.json("/").await["entries"][0]["etag"], before);
    assert_eq!(site.get("/a/").await.expect(200).header("etag"), before);
    site.get("/a/").header("If-None-Match", &before).await.expect(304);

    // The same size, so only the ETag can tell.
    site.put("/a/b/c/f", "2").await.expect(204);
    let changed = || async { (site.json("/").await["entries"][0]["etag"] != before).then_some(()) };
    eventually("another ETag", changed).await;
    assert_ne!(site.property("/a/", "D:getetag").await.unwrap(), before);
    site.get("/a/").header("If-None-Match", &before).await.expect(200);
    site.get("/a/").header("If-Match", &before).await.expect(412);
}

async fn a_stale_etag_takes_no_folder_away(site: Site) {
    site.request("MKCOL", &format!("{DEEP}?parents")).await.expect(201);
    site.mkcol("/other").await;
    for way in 0..3 {
        site.holds("/a", [way, 9, way, 0]).await;
        let before = etag(&site, "/a").await;
        site.create(&format!("{DEEP}/{way}"), "1").await;
        let request = match way {
            0 => site.delete("/a").header("If-Match", before),
            1 => site.transfer("MOVE", "/a", "/moved").header("If-Match", before),
            _ => (site.transfer("MOVE", "/other", "/a").header("Overwrite", "T"))
                .header("If", format!("<{}> ([{before}])", site.href("/a"))),
        };
        request.await.refused(412, "condition");
    }
    site.transfer("MOVE", "/a", "/moved")
        .header("If-Match", etag(&site, "/a").await)
        .await
        .expect(201);
    // Its id names it whatever it holds.
    let id = site.json("/moved?stat").await["id"].to_string();
    site.create("/moved/b/late", "1").await;
    site.delete("/other").header("If-Match", &id).await.expect(412);
    site.delete("/moved").header("If-Match", &id).await.expect(204);
}

async fn the_metrics_tell_what_is_stored_and_each_quotas_use(site: Site) {
    let site = site.isolated(&[]).await;
    site.create("/q%22/f?parents", "12345").await;
    site.put("/q%22/f", "123").await.expect(204);
    site.set_rules("/q%22", json!({"quota_bytes": 10})).await;
    let label = format!(r#"{{path="{}\""}}"#, site.href("/q"));
    let lines = [
        r#"cassdav_stored_bytes{kind="files"} 3"#.to_owned(),
        r#"cassdav_stored_bytes{kind="history"} 5"#.to_owned(),
        format!("cassdav_quota_limit_bytes{label} 10"),
        format!("cassdav_quota_used_bytes{label} 3"),
    ];
    let scrape = async || site.at("").get("/-/metrics").await.expect(200).text();
    let has_all = |text: String| lines.iter().all(|line| text.lines().any(|it| it == line));
    eventually("the metrics", || async { has_all(scrape().await).then_some(()) }).await;
    site.delete("/q%22").await.expect(204);
    eventually("the quota to go", || async { (!scrape().await.contains(&label)).then_some(()) })
        .await;
}
