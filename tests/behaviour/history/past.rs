//! Any folder at any time.

use serde_json::json;

use super::large;
use crate::{
    harness::{Case, Site, moment},
    rest::members,
};

pub fn cases() -> Vec<Case> {
    cases![
        every_kind_of_change_counts,
        the_past_can_be_zipped_and_copied,
        a_burst_pushes_out_nothing_that_stood,
        a_time_out_of_reach_is_refused,
    ]
}

async fn every_kind_of_change_counts(site: Site) {
    let mut seen = Vec::new();
    let mut note =
        async || seen.push((format!("at={}", moment().await), site.contents("/", "").await));
    note().await;
    site.write("/a/small", "1").await;
    site.write("/a/large", large("1")).await;
    site.write("/a/empty", "").await;
    note().await;
    for name in ["/a/small", "/a/large", "/a/empty"] {
        site.request("POST", &format!("{name}?append")).body("+").await.expect(204);
    }
    note().await;
    site.rename("/a/large", "/a/renamed").await;
    site.rename("/a/small", "/small").await;
    note().await;
    site.rename("/a/renamed", "/small").await;
    site.rename("/a", "/b").await;
    site.write("/a/new", "2").await;
    note().await;
    site.write("/b/empty", "3").await;
    site.delete("/b").await.expect(204);
    site.delete("/small").await.expect(204);
    note().await;
    for (state, contents) in &seen {
        assert_eq!(&site.contents("/", state).await, contents, "{state}");
    }

    let before = moment().await;
    for path in ["/a", "/a/new"] {
        site.request("PATCH", path)
            .body(json!({"attributes": {"k": "v"}}).to_string())
            .await
            .expect(200);
        assert_eq!(site.json(&format!("{path}?stat&at={before}")).await["attributes"], json!({}));
        assert_eq!(
            site.json(&format!("{path}?stat&at={}", moment().await)).await["attributes"]["k"],
            "v"
        );
    }
    site.get(&format!("/small?at={before}")).await.expect(404);
    assert!(site.earlier("/a/new").await.is_empty());
}

async fn the_past_can_be_zipped_and_copied(site: Site) {
    site.write("/a/d/f", large("old")).await;
    site.write("/a/g", "old").await;
    let time = moment().await;
    site.write("/a/g", "new").await;
    site.delete("/a/d").await.expect(204);
    site.write("/a/later", "new").await;

    let names =
        |zip| members(zip).into_iter().map(|it: String| it.replace(' ', "")).collect::<Vec<_>>();
    assert_eq!(names(site.read(&format!("/a/?zip&at={time}")).await), ["d/=", "d/f=old", "g=old"]);
    assert_eq!(names(site.read(&format!("/a/?zip&name=g&at={time}")).await), ["g=old"]);
    let range = site.get(&format!("/a/d/f?at={time}")).header("Range", "bytes=1-2");
    assert_eq!(range.await.expect(206).body, "ld");

    site.transfer("COPY", &format!("/a?at={time}"), "/a/then").await.expect(201);
    site.transfer("COPY", &format!("/a/g?at={time}"), "/a/g").await.expect(204);
    site.delete("/a/?deleted").await.expect(204);
    let expected =
        ["/a/g=old", "/a/later=new", "/a/then/", "/a/then/d/", "/a/then/d/f=old", "/a/then/g=old"];
    assert_eq!(site.contents("/a/", "").await, expected);
    site.transfer("MOVE", &format!("/a?at={time}"), "/b").await.refused(400, "unknown option");
    site.request("POST", &format!("/a/g?append&at={time}")).body("x").await.refused(400, "?zip");
}

async fn a_burst_pushes_out_nothing_that_stood(site: Site) {
    site.write("/f", "good").await;
    let good = moment().await;
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    let mut times = Vec::new();
    for round in 0..30 {
        site.write("/f", round.to_string()).await;
        times.push(moment().await);
    }
    let exact = site.get(&format!("/f?at={good}")).await.expect(200);
    assert!(exact.body == "good" && !exact.headers.contains_key("x-cassdav-exact"));
    let versions = site.earlier("/f").await;
    assert!(versions.len() <= 16 && versions.last().unwrap() == "good", "{versions:?}");

    let thinned = (0..20).rfind(|round: &usize| !versions.contains(&round.to_string())).unwrap();
    let earlier =
        versions.iter().find(|it| it.parse().is_ok_and(|it: usize| it < thinned) || *it == "good");
    let inexact = site.get(&format!("/f?at={}", times[thinned])).await.expect(200);
    assert_eq!((inexact.header("x-cassdav-exact"), Some(&inexact.text())), ("false", earlier));
    assert_eq!(site.json(&format!("/?at={}", times[thinned])).await["entries"][0]["exact"], false);
    let zip = members(site.read(&format!("/?zip&at={}", times[thinned])).await);
    assert!(zip[1].contains("Not exactly as they were"), "{zip:?}");
}

async fn a_time_out_of_reach_is_refused(site: Site) {
    site.write("/f", "x").await;
    let old = site.get("/?at=2020-01-01T00:00:00Z").await.refused(410, "reaches back only to");
    assert_eq!(old.json()["code"], "history_expired");
    site.get("/f?at=1900-01-01T00:00:00+01:00").await.expect(410);
    site.request("POST", "/?rewind=2020-01-01T00:00:00Z").await.expect(410);
    site.get("/?at=2200-01-01T00:00:00Z").await.refused(400, "has not come yet");
    site.get("/?at=yesterday").await.refused(400, "use a time such as");
    site.get(&format!("/?summary&at={}", moment().await)).await.refused(400, "does not apply");
    site.get(&format!("/f?version=1&at={}", moment().await)).await.refused(400, "not both");
}
