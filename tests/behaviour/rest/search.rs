//! Finding entries by name.

use futures_util::future::join_all;
use serde_json::json;

use super::listings::pages;
use crate::{
    access::Office,
    harness::{Case, Site},
};

pub fn cases() -> Vec<Case> {
    let everywhere = cases![
        case_and_spelling_do_not_matter,
        pages_hold_each_match_once,
        a_search_sees_only_what_its_caller_may,
        bad_searches_are_refused,
    ];
    everywhere
        .into_iter()
        .chain(cases![Embedded: a_page_examines_only_part_of_a_large_tree])
        .collect()
}

async fn found(site: &Site, search: &str) -> Vec<String> {
    pages(site, search).await.concat()
}

async fn case_and_spelling_do_not_matter(site: Site) {
    for name in ["Cafe\u{301}", "cafeteria", "Straße", "ΟΔΟΣ", "ﬁle", "a*b+c", "한글"] {
        site.create(&format!("/{name}"), "").await;
    }
    for (text, name) in [
        ("CAFÉ", "Cafe\u{301}"),
        ("afe%CC%81", "Cafe\u{301}"),
        ("cafe", "cafeteria"),
        ("STRASSE", "Straße"),
        ("οδος", "ΟΔΟΣ"),
        ("FIL", "ﬁle"),
        ("*b%2B", "a*b+c"),
        ("\u{1112}\u{1161}\u{11ab}", "한글"),
    ] {
        assert_eq!(found(&site, &format!("/?find={text}")).await, [format!("/{name}")], "{text}");
    }
}

async fn pages_hold_each_match_once(site: Site) {
    for path in ["/a/hit/miss", "/a/hit/z-hit", "/a/miss/miss/HIT", "/b-hit", "/c"] {
        site.create(&format!("{path}?parents"), "").await;
    }
    let all = ["/a/hit", "/a/hit/z-hit", "/a/miss/miss/HIT", "/b-hit"];
    for limit in [1, 3, 100] {
        let pages = pages(&site, &format!("/?find=hit&limit={limit}")).await;
        assert!(pages.iter().all(|page| page.len() <= limit));
        assert_eq!(pages.concat(), all);
    }
    assert_eq!(found(&site, "/a/hit/?find=hit").await, ["/a/hit/z-hit"]);
    assert_eq!(site.json("/?find=b-").await["entries"][0], site.json("/b-hit?stat").await);
}

async fn a_page_examines_only_part_of_a_large_tree(site: Site) {
    let paths: Vec<_> = (0..250).map(|number| format!("/0/{number}?parents")).collect();
    join_all(paths.iter().map(|path| site.create(path, ""))).await;
    for copy in 1..41 {
        site.transfer("COPY", "/0", &format!("/{copy}")).await.expect(201);
    }
    site.create("/needle", "").await;
    let pages = pages(&site, "/?find=needle").await;
    assert!(pages[0].is_empty());
    assert_eq!(pages.concat(), ["/needle"]);
}

async fn a_search_sees_only_what_its_caller_may(site: Site) {
    let office = Office::open(&site).await;
    for path in ["/a/hit", "/a/x/hit", "/a/x/y/hit", "/a/x/y/hit2", "/ab/hit", "/public/hit"] {
        office.root.create(&format!("{path}?parents"), "").await;
    }
    let seen = found(&office.user("deep"), "/?find=hit&limit=1").await;
    assert_eq!(seen, ["/a/x/y/hit", "/a/x/y/hit2", "/public/hit"]);
    let link = office.root.link("/a/x/y", json!({})).await.site;
    let first = link.json("/?find=hit&limit=1").await;
    assert_eq!(first["entries"][0]["path"], "/hit");
    let next = first["next"].as_str().unwrap();
    assert_eq!(link.names(&format!("/?find=hit&after={next}")).await, ["hit2"]);
}

async fn bad_searches_are_refused(site: Site) {
    site.create("/f", "").await;
    for (path, status, cause) in [
        ("/?find", 400, "1 to 1024 bytes"),
        (&format!("/?find={}", "x".repeat(1025)), 400, "1 to 1024 bytes"),
        ("/?find=a&find=b", 400, "more than once"),
        ("/?find=a&zip", 400, "not both"),
        ("/?find=a&after=*", 400, "no cursor"),
        ("/f?find=f", 409, "takes a folder"),
        ("/missing/?find=f", 404, "missing"),
    ] {
        site.get(path).await.refused(status, cause);
    }
}
