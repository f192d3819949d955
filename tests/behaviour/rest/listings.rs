//! Folders as JSON.

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    cases![
        pages_hold_every_entry_once_in_name_order,
        a_cursor_outlives_its_entry,
        a_recursive_listing_pages_through_a_tree,
        a_summary_adds_up_a_tree,
        bad_options_are_refused,
    ]
}

/// The paths, relative to the site, on each page of a listing.
pub async fn pages(site: &Site, listing: &str) -> Vec<Vec<String>> {
    let (mut pages, mut url) = (Vec::new(), listing.to_owned());
    loop {
        let page = site.json(&url).await;
        let paths = page["entries"].as_array().unwrap().iter().map(|entry| {
            entry["path"].as_str().unwrap().strip_prefix(&site.href("")).unwrap().to_owned()
        });
        pages.push(paths.collect());
        let Some(next) = page["next"].as_str() else { return pages };
        url = format!("{listing}&after={next}");
    }
}

async fn tree(site: &Site) {
    for path in ["/a/b/c/f", "/a/b/g", "/a%20z", "/a/h", "/b"] {
        site.create(&format!("{path}?parents"), "123").await;
    }
    site.mkcol("/a/empty").await;
}

async fn pages_hold_every_entry_once_in_name_order(site: Site) {
    assert_eq!(site.json("/").await, json!({ "entries": [], "next": null }));
    let mut paths: Vec<_> = (0..57).map(|n| format!("/{n}")).collect();
    paths.extend(["/Z", "/a+b&c", "/é"].map(String::from));
    join_all(paths.iter().map(|path| site.create(path, "x"))).await;
    paths.sort();
    for limit in [7, 30, 60, 10_000] {
        let expected: Vec<_> = paths.chunks(limit).collect();
        assert_eq!(pages(&site, &format!("/?limit={limit}")).await, expected);
    }
    assert_eq!(site.json("").await["entries"][0], site.json("/0?stat").await);
}

async fn a_cursor_outlives_its_entry(site: Site) {
    join_all(["/a", "/b", "/c"].map(|path| site.create(path, "x"))).await;
    let next = site.json("/?limit=2").await["next"].as_str().unwrap().to_owned();
    site.delete("/b").await.expect(204);
    assert_eq!(site.names(&format!("/?after={next}")).await, ["c"]);
}

async fn a_recursive_listing_pages_through_a_tree(site: Site) {
    tree(&site).await;
    let all = ["/a", "/a/b", "/a/b/c", "/a/b/c/f", "/a/b/g", "/a/empty", "/a/h", "/a z", "/b"];
    for limit in [1, 2, 100] {
        assert_eq!(pages(&site, &format!("/?recursive&limit={limit}")).await.concat(), all);
    }
    assert_eq!(site.names("/?recursive=false").await, ["a", "a z", "b"]);
}

async fn a_summary_adds_up_a_tree(site: Site) {
    tree(&site).await;
    assert_eq!(site.json("/?summary").await, json!({ "files": 5, "directories": 4, "bytes": 15 }));
    site.put("/a/h", "12345").await.expect(204);
    site.delete("/a/b/c").await.expect(204);
    site.transfer("MOVE", "/b", "/a/b/moved").await.expect(201);
    assert_eq!(site.json("/a?summary").await, json!({ "files": 3, "directories": 2, "bytes": 11 }));
}

async fn bad_options_are_refused(site: Site) {
    for (query, cause) in [
        ("limit=0", "1 to 10000"),
        ("limit=10001", "1 to 10000"),
        ("limit=many", "1 to 10000"),
        ("limit=1&limit=2", "more than once"),
        ("after=*", "no cursor"),
        ("after=Li4", "no cursor"),
        ("recursive=maybe", "true or false"),
        ("stat&summary", "not both"),
    ] {
        site.get(&format!("/?{query}")).await.refused(400, cause);
    }
    for path in ["/missing/", "/missing?stat", "/missing?summary", "/missing?deleted"] {
        site.get(path).await.refused(404, "missing");
    }
}
