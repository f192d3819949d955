//! Names in URLs, the server's own routes, and `--base-path`.

use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    cases![
        a_name_is_decoded_exactly_once,
        unicode_spellings_are_one_name,
        a_bad_name_is_refused_with_its_cause,
        names_and_paths_may_reach_their_limits,
        a_fragment_does_not_shorten_a_url,
        only_the_dash_at_the_top_is_reserved,
        a_base_path_holds_the_files,
        a_proxy_may_strip_the_base_path_if_it_says_so,
    ]
}

async fn a_name_is_decoded_exactly_once(site: Site) {
    let mut names = [
        ("a%20%26%20b", "a & b"),
        ("a%23b", "a#b"),
        ("a%3Fb", "a?b"),
        ("a%2525b", "a%25b"),
        ("a%252Fb", "a%2Fb"),
        ("a+b", "a+b"),
        ("a%3Bb", "a;b"),
        ("a%3Ab", "a:b"),
        ("a%5B1%5D", "a[1]"),
        ("a%5Cb", "a\\b"),
        ("%20a%20", " a "),
        ("%F0%9F%9A%80", "🚀"),
        ("._f", "._f"),
        ("~$a.docx", "~$a.docx"),
        ("100%", "100%"),
    ];
    for (encoded, name) in names {
        site.create("/source", name).await;
        let moved = site.transfer("MOVE", "/source", &format!("/{encoded}")).await.expect(201);
        assert_eq!(site.at("").read(moved.header("location")).await, name);
        site.put(&format!("/{encoded}"), "x").await.expect(204);
    }
    names.sort_by_key(|&(_, name)| name);
    assert_eq!(site.names("/").await, names.map(|(_, name)| name));
}

async fn unicode_spellings_are_one_name(site: Site) {
    site.create("/caf%C3%A9.txt", "v1").await;
    assert_eq!(site.read("/cafe%CC%81.txt").await, "v1");
    site.put("/cafe%CC%81.txt", "v2").await.expect(204);
    site.create("/CAF%C3%89.txt", "other").await;
    assert_eq!(site.names("/").await, ["CAF\u{c9}.txt", "caf\u{e9}.txt"]);
}

async fn a_bad_name_is_refused_with_its_cause(site: Site) {
    for (path, cause) in [
        ("/a%2Fb", "'/'"),
        ("/a%00b", "no name may"),
        ("/a%0Ab", "no name may"),
        ("/a%EF%BF%BEb", "no name may"),
        ("/a%FFb", "UTF-8"),
        ("/../f", "not a valid name"),
        ("/%2e%2E/f", "not a valid name"),
        ("/./f", "not a valid name"),
        (&format!("/{}", "x".repeat(1025)), "1024"),
        (&"/x".repeat(256), "256"),
        (&format!("/{}", "x".repeat(1000)).repeat(17), "16384"),
    ] {
        for method in ["PUT", "MKCOL"] {
            let mut wire = site.begin(method, &format!("{path}?parents"), &[]).await;
            wire.reply().await.refused(400, cause);
        }
    }
    assert!(site.names("/").await.is_empty());
}

async fn names_and_paths_may_reach_their_limits(site: Site) {
    for path in [format!("/{}", "%C3%A9".repeat(512)), "/x".repeat(255)] {
        site.create(&format!("{path}?parents"), "x").await;
        assert_eq!(site.read(&path).await, "x");
    }
}

async fn a_fragment_does_not_shorten_a_url(site: Site) {
    site.create("/d/%23draft%23?parents", "kept").await;
    site.begin("DELETE", "/d/#draft#", &[]).await.reply().await.refused(400, "%23");
    let mut reused = site.begin("PUT", "/g", &["Referer: /#top", "Content-Length: 1"]).await;
    reused.send("#").await;
    reused.reply().await.expect(201);
    reused.head("DELETE", &site.href("/d/#draft#"), &[]).await;
    reused.reply().await.refused(400, "%23");
    assert_eq!(site.read("/d/%23draft%23").await, "kept");
}

async fn only_the_dash_at_the_top_is_reserved(site: Site) {
    let top = site.at("");
    top.get("/-/health").await.expect(200);
    top.get("/-/ready").await.expect(200);
    top.get("/-/other").await.refused(404, "route");
    assert!(top.put("/-/health", "x").await.refused(405, "PUT").header("allow").contains("GET"));
    for path in ["/-", "/-/f?parents", "/%2D", "//-/f?parents"] {
        top.put(path, "x").await.refused(403, "reserved");
    }
    top.begin("DELETE", "*", &[]).await.reply().await.refused(400, "start with /");
    top.begin("OPTIONS", "*", &[]).await.reply().await.expect(200);
    site.create("/-/health?parents", "mine").await;
    assert_eq!(site.read("/-/health").await, "mine");
}

async fn a_base_path_holds_the_files(site: Site) {
    let servers = site.private(&["--base-path", "/dav/u/"]).await;
    let top = servers.at("");
    servers.create("/f", "x").await;
    let moved = servers.transfer("MOVE", "/f", "/g").await.expect(201);
    assert!(moved.header("location").starts_with("/dav/u/case-"));
    let path = servers.json("/g?stat").await["path"].as_str().unwrap().to_owned();
    assert_eq!(top.read(&format!("/dav/u{path}")).await, "x");

    top.get(&path).await.refused(404, "/dav/u/");
    top.put("/dav/ux", "x").await.refused(404, "/dav/u/");
    top.transfer("MOVE", &servers.href("/g"), "/dav/g").await.refused(403, "/dav/u/");
    top.delete("/dav").await.expect(405);
    top.request("PROPFIND", "/dav").header("Depth", 0).await.expect(207);
    for path in ["/dav/u", "/dav/u/-/ready", "/-/ready"] {
        top.get(path).await.expect(200);
    }
}

async fn a_proxy_may_strip_the_base_path_if_it_says_so(site: Site) {
    let servers = site.private(&["--base-path", "/dav"]).await;
    servers.create("/f", "x").await;
    let stripped = servers.at(servers.href("").strip_prefix("/dav").unwrap());
    let request = stripped.request("MOVE", "/f").header("Destination", servers.href("/g"));
    let moved = request.header("X-Forwarded-Prefix", "/dav/").await.expect(201);
    assert_eq!(moved.header("location"), servers.href("/g"));
    stripped.get("/g").header("X-Forwarded-Prefix", "/other").await.expect(404);
}
