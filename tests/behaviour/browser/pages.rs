//! Who gets a page, and what is on it.

use futures_util::{StreamExt, stream};

use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    cases![
        accept_decides_between_a_page_and_data,
        only_assets_with_the_pages_nonce_can_run,
        pages_hold_each_entry_once_in_every_order,
        a_text_preview_is_escaped_and_cut,
        a_bad_option_gets_a_page_that_says_why,
    ]
}

async fn accept_decides_between_a_page_and_data(site: Site) {
    site.create("/f", "content").await;
    for (accept, is_page) in [
        ("text/html", true),
        ("application/json, Text/HTML; q=0.1", true),
        ("text/html;q=0.0", false),
        ("text/*", false),
        ("*/*", false),
    ] {
        let reply = site.get("/").header("Accept", accept).await.expect(200);
        assert_eq!(reply.header("content-type").starts_with("text/html"), is_page, "{accept}");
        assert_eq!(reply.header("vary"), "Accept");
    }
    assert_eq!(site.page("/f").await.text(), "content");
    site.navigate("GET", "/f?sort=size").await.shows(400, "does not apply to a file");
    assert_eq!(site.page("/?summary").await.json()["files"], 1);
    site.navigate("GET", "/missing").await.shows(404, "Nothing is here");
    site.navigate("DELETE", "/missing").await.refused(404, "missing");
}

async fn only_assets_with_the_pages_nonce_can_run(site: Site) {
    let page = site.page("/").await;
    let (policy, nonces) = (page.header("content-security-policy"), page.values("nonce=\""));
    assert!(policy.starts_with(&format!("default-src 'none'; script-src 'nonce-{}';", nonces[0])));
    assert_ne!(site.page("/").await.values("nonce=\""), nonces);

    let (top, script) = (site.at(""), &page.values("<script type=\"module\" src=\"")[0]);
    assert!(top.get(script).await.expect(200).header("cache-control").contains("immutable"));
    let older = top.get("/-/assets/older/main.js").await.expect(200);
    assert_eq!(older.header("cache-control"), "no-store");
    top.get("/-/assets/older/absent.js").await.refused(404, "asset");
}

async fn pages_hold_each_entry_once_in_every_order(site: Site) {
    const FILES: usize = 450;
    let size = |number: usize| number * 7 % 5;
    let make = async |number| _ = site.create(&format!("/f{number}"), vec![0; size(number)]).await;
    stream::iter(0..FILES).for_each_concurrent(32, make).await;
    site.mkcol("/z").await;
    site.create("/.hidden", "").await;

    let walk = async |query: &str| {
        let (mut url, mut names) = (Some(site.href(query)), Vec::new());
        while let Some(href) = url {
            let page = site.at("").page(&href).await;
            let paths = page.values("<tr data-path=\"");
            assert!(paths.len() <= 200 && names.len() <= FILES + 2);
            names.extend(paths.iter().map(|path| path.rsplit('/').next().unwrap().to_owned()));
            url = page.values("rel=\"next\" href=\"").pop();
        }
        names
    };
    let after_the_folder = |numbers: &[usize]| -> Vec<_> {
        ["z".to_owned()].into_iter().chain(numbers.iter().map(|it| format!("f{it}"))).collect()
    };
    let mut numbers: Vec<_> = (0..FILES).collect();
    let stored = site.names("/").await;
    assert_eq!(walk("/?hidden").await.len(), stored.len());
    assert_eq!(walk("/").await, after_the_folder(&numbers));
    assert_eq!(walk("/?find=F").await, stored[1..=FILES]);
    numbers.sort_by_key(|&number| std::cmp::Reverse((size(number), number)));
    assert_eq!(walk("/?sort=-size").await, after_the_folder(&numbers));

    let delete = async |name| _ = site.delete(&format!("/{name}")).await.expect(204);
    stream::iter(stored[..210].to_vec()).for_each_concurrent(32, delete).await;
    assert_eq!(walk("/?deleted").await, stored[..210]);
}

async fn a_text_preview_is_escaped_and_cut(site: Site) {
    site.create("/long", format!("<b>{}END", "é".repeat(200_000))).await;
    let long = site.get("/long?preview").await.shows(200, "&#60;b&#62;éé");
    assert!(!long.shows(200, "only the beginning").text().contains("END"));
    site.create("/wide.txt", &b"\xff\xfeH\0\xe9\0"[..]).await;
    site.get("/wide.txt?preview").await.shows(200, "Hé");
    site.create("/binary.txt", "a\0b").await;
    site.get("/binary.txt?preview").await.shows(200, "No preview");
    assert_eq!(site.get("/?preview").await.expect(303).header("location"), site.href("/"));
}

async fn a_bad_option_gets_a_page_that_says_why(site: Site) {
    for (query, cause) in [
        ("sort=%3Cb%3E", "&#60;b&#62;"),
        ("view=cards", "list or grid"),
        ("after=%21", "names no page"),
        ("page=0", "a number from 1"),
        ("show=..", "not a valid name"),
    ] {
        site.navigate("GET", &format!("/?{query}")).await.shows(400, cause);
    }
}
