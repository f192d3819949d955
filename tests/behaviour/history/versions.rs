//! Versions and links follow a file.

use serde_json::json;

use super::large;
use crate::harness::{Case, Site, eventually, moment};

pub fn cases() -> Vec<Case> {
    cases![
        versions_follow_a_file_and_not_its_name,
        every_way_of_saving_by_rename_keeps_them,
        a_purge_follows_a_file_through_its_names,
        a_link_follows_what_it_shares,
    ]
}

async fn versions_follow_a_file_and_not_its_name(site: Site) {
    site.write("/a/f", large("1")).await;
    site.write("/a/f", "2").await;
    site.rename("/a/f", "/a/g").await;
    site.write("/a/g", "3").await;
    site.rename("/a/g", "/h").await;
    site.write("/a/f", "unrelated").await;
    assert_eq!(site.earlier("/h").await, ["2", "1"]);
    assert!(site.earlier("/a/f").await.is_empty());
    assert_eq!(site.json("/a/g?versions").await["entries"][0]["reason"], "moved");

    site.delete("/a").await.expect(204);
    let oldest = site.json("/h?versions").await["entries"][1].take();
    assert_eq!(oldest["place"], site.href("/a/f"));
    site.request("POST", &format!("/h?restore={}", oldest["version"].as_str().unwrap()))
        .await
        .expect(204);
    assert_eq!(site.read("/h").await, large("1"));

    site.delete("/h").await.expect(204);
    assert_eq!(site.earlier("/h").await[..3], ["1", "3", "2"]);
    site.write("/h", "another").await;
    assert!(site.earlier("/h").await.is_empty());
}

async fn every_way_of_saving_by_rename_keeps_them(site: Site) {
    site.write("/f", "0").await;
    site.write("/tmp", "1").await;
    site.rename("/tmp", "/f").await;

    site.write("/tmp", "2").await;
    site.rename("/f", "/backup").await;
    site.rename("/tmp", "/f").await;
    site.delete("/backup").await.expect(204);

    site.rename("/f", "/f~").await;
    site.write("/f", "3").await;
    site.delete("/f~").await.expect(204);

    site.write("/tmp", "4").await;
    site.delete("/f").await.expect(204);
    site.rename("/tmp", "/f").await;
    assert_eq!(site.earlier("/f").await, ["3", "2", "1", "0"]);
}

async fn a_purge_follows_a_file_through_its_names(site: Site) {
    let (servers, mut times) = (site.isolated(&["--grace", "0s"]).await, Vec::new());
    let site = &*servers;
    site.mkcol("/d").await;
    for name in ["alone", "inside"] {
        site.write(&format!("/{name}"), "secret").await;
        site.write(&format!("/{name}"), large("secret")).await;
        times.push(moment().await);
        site.rename(&format!("/{name}"), &format!("/d/{name}.old")).await;
        site.rename(&format!("/d/{name}.old"), &format!("/d/{name}")).await;
    }
    site.delete("/d/alone?purge").await.expect(204);
    site.get(&format!("/alone?at={}", times[0])).await.expect(404);
    assert_eq!(site.trash("/?deleted&recursive").await, ["/inside replaced"]);
    site.delete("/d?purge").await.expect(204);
    let is_gone = || async {
        (site.get(&format!("/inside?at={}", times[1])).await.status == 404).then_some(())
    };
    eventually("the purge to follow what the folder held", is_gone).await;
}

async fn a_link_follows_what_it_shares(site: Site) {
    site.write("/a/d/f", "shared").await;
    let [file, folder] = [site.link("/a/d/f", json!({})).await, site.link("/a/d", json!({})).await];
    for (from, to) in [("/a", "/b"), ("/b/d/f", "/b/d/g"), ("/b/d", "/e"), ("/e/g", "/b/h")] {
        site.rename(from, to).await;
        assert_eq!(file.site.read("").await, "shared", "after {to}");
        assert_eq!(file.site.read("/f").await, "shared");
        folder.site.get("/").await.expect(200);
    }
    site.write("/a/d/f", "another").await;
    assert_eq!(file.site.read("/h").await, "shared");
    assert!(folder.site.names("/").await.is_empty());
    let listed = site.at("").json(&format!("/-/shares?path={}", site.href("/b"))).await;
    assert_eq!(
        (&listed["shares"][0]["path"], &listed["shares"][0]["fault"]),
        (&site.href("/b/h").into(), &json!(null))
    );
    site.delete("/b/h").await.expect(204);
    file.site.get("").await.expect(404);
}
