//! The pages of large folders, and of searches.

use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::{
    access::Office,
    harness::{Case, Reply, Site},
};

pub fn cases() -> Vec<Case> {
    let everywhere = cases![
        a_place_in_a_folder_is_found_by_number_or_by_name,
        every_replicas_order_follows_every_change,
        a_name_of_only_spaces_is_shown_as_that,
        a_folder_above_a_grant_sorts_and_counts_only_what_its_caller_sees,
        a_pages_search_ignores_accents_and_finds_the_hidden_names_that_are_asked_for,
    ];
    let large = cases![Embedded:
        a_folder_that_is_too_large_to_sort_says_which_order_it_has,
        heavy_entries_fill_a_sorted_page,
    ];
    everywhere.into_iter().chain(large).collect()
}

fn rows(page: &Reply) -> Vec<String> {
    let paths = page.values("<tr data-path=\"");
    paths.iter().map(|path| path.rsplit('/').next().unwrap().to_owned()).collect()
}

async fn fill(site: &Site, names: impl Iterator<Item = String>) {
    let make = async |name| _ = site.create(&format!("/{name}"), "").await;
    stream::iter(names).for_each_concurrent(64, make).await;
}

async fn a_place_in_a_folder_is_found_by_number_or_by_name(site: Site) {
    let hidden = (0..30).map(|number| format!(".{number}"));
    fill(&site, (1..=420).map(|number| format!("f{number}")).chain(hidden)).await;
    site.mkcol("/z").await;
    for (query, first, range) in [
        ("page=2", "f200", "201–400 of 421"),
        ("page=99", "f400", "401–421 of 421"),
        ("show=f199", "z", "1–200 of 421"),
        ("show=f200", "f200", "201–400 of 421"),
        ("show=f250+is+gone", "f200", "201–400 of 421"),
        ("show=z/&page=3", "z", "1–200 of 421"),
        ("show=f199&hidden", "f170", "201–400 of 451"),
        ("show=.29&sort=-name", "f21", "401–421 of 421"),
        ("show=gone&sort=size&page=2", "f200", "201–400 of 421"),
    ] {
        let page = site.page(&format!("/?{query}")).await.shows(200, range);
        assert_eq!(rows(&page)[0], first, "{query}");
    }
    site.page("/?page=3").await.shows(200, "1 folder, 420 files, 30 hidden");
    let descending = (1..=420).rev().map(|number| format!("f{number}"));
    let expected: Vec<_> = ["z".to_owned()].into_iter().chain(descending).collect();
    assert_eq!(rows(&site.page("/?page=all&sort=-name").await), expected);
}

async fn a_name_of_only_spaces_is_shown_as_that(site: Site) {
    site.mkcol("/%20").await;
    site.page("/").await.shows(200, r#"<bdi class="spaces"> </bdi>"#);
}

async fn every_replicas_order_follows_every_change(site: Site) {
    let expect = async |names: &[&str]| {
        for &address in &site.addresses {
            let mut replica = site.clone();
            replica.addresses = vec![address];
            assert_eq!(rows(&replica.page("/a/?sort=-size").await), names);
        }
    };
    site.create("/a/f9?parents", "22").await;
    site.create("/a/f10", "1").await;
    expect(&["f9", "f10"]).await;
    site.request("POST", "/a/f10?append").body("23").await.expect(204);
    expect(&["f10", "f9"]).await;
    site.create("/outside", "4444").await;
    site.transfer("MOVE", "/outside", "/a/in").await.expect(201);
    expect(&["in", "f10", "f9"]).await;
    site.request("PATCH", "/a/f10").body(json!({ "hidden": true }).to_string()).await.expect(200);
    site.mkcol("/a/z").await;
    expect(&["z", "in", "f9"]).await;
    site.create("/b/other?parents", "").await;
    site.transfer("MOVE", "/b", "/a").await.expect(204);
    expect(&["other"]).await;
}

async fn a_folder_above_a_grant_sorts_and_counts_only_what_its_caller_sees(site: Site) {
    let office = Office::open(&site).await;
    for name in ["a/f", "a/g", "a/.h", "a/x/y/i"] {
        office.root.create(&format!("/{name}?parents"), name).await;
    }
    office.root.page("/a/").await.shows(200, "2 files, 1 hidden");
    let deep = office.user("deep");
    assert_eq!(rows(&deep.page("/a/").await.shows(200, ">1 folder, 1 file<")), ["x", "f"]);
    assert_eq!(rows(&deep.page("/a/?page=all&hidden").await), ["x", "f"]);
    let link = office.root.link("/a/x", json!({})).await.site;
    assert_eq!(link.page("/?page=all").await.values("<tr data-path=\""), ["/y"]);
}

async fn a_folder_that_is_too_large_to_sort_says_which_order_it_has(site: Site) {
    // Names this long pass the limit with far fewer files than short ones would.
    let name = |number: usize| format!("{number}{}", "x".repeat(1020));
    fill(&site, (1..=6200).map(name)).await;
    let first = site.page("/?sort=size").await.shows(200, "more than 6 MiB of names");
    let first = first.shows(200, "6,200 files").shows(200, "Select this page");
    assert_eq!(rows(&first)[..2], [name(1000), name(1001)]);
    assert!(!first.text().contains("aria-sort"));
    let second = site.at("").page(&first.values("rel=\"next\" href=\"")[0]).await;
    assert!(rows(&first).last() < rows(&second).first());
    assert_eq!(
        rows(&site.page(&format!("/?show={}", name(5000))).await)[..2],
        [5000, 5001].map(name)
    );
    site.navigate("GET", "/?page=all").await.expect(409);
}

async fn heavy_entries_fill_a_sorted_page(site: Site) {
    let names: Vec<_> = (1..=120).map(|number| format!("f{number}")).collect();
    fill(&site, names.iter().cloned()).await;
    // Together they are more than one read takes.
    let patch = json!({ "attributes": { "note": "x".repeat(30_000) } }).to_string();
    let weigh_down = async |name| {
        site.request("PATCH", &format!("/{name}")).body(patch.clone()).await.expect(200);
    };
    stream::iter(names.clone()).for_each_concurrent(16, weigh_down).await;
    assert_eq!(rows(&site.page("/").await), names);
}

async fn a_pages_search_ignores_accents_and_finds_the_hidden_names_that_are_asked_for(site: Site) {
    let names = [".env", ".old.txt", "Café.txt", "invoice.pdf", "Łódź", "かき", "がき"];
    fill(&site, names.map(str::to_owned).into_iter()).await;
    for (query, found) in [
        ("cafe", &["Café.txt"][..]),
        ("ínvoice+", &["invoice.pdf"]),
        ("lodz", &["Łódź"]),
        ("かき", &["かき"]),
        (".env", &[".env"]),
        (".txt", &["Café.txt"]),
        (".txt&hidden", &[".old.txt", "Café.txt"]),
    ] {
        assert_eq!(rows(&site.page(&format!("/?find={query}")).await), found, "{query}");
    }
    let page = site.page("/?find=env").await.shows(200, "class=\"blank only-hidden\">");
    page.shows(200, "class=\"blank none\" hidden>");
}
