//! The `sync-collection` report.

use std::collections::BTreeSet;

use super::one_replica;
use crate::{
    harness::{Case, Request, Site},
    webdav::dav::{document, set},
};

pub fn cases() -> Vec<Case> {
    cases![
        level_one_tells_of_members_only,
        the_infinite_level_follows_moves,
        a_truncated_report_resumes_exactly,
        a_token_that_cannot_be_honoured_is_refused,
        tokens_are_properties_and_conditions,
        malformed_reports_are_refused,
    ]
}

struct Client {
    site: Site,
    path: &'static str,
    level: &'static str,
    limit: Option<usize>,
    token: String,
}

impl Client {
    fn new(site: &Site, path: &'static str, level: &'static str) -> Self {
        Self { site: site.clone(), path, level, limit: None, token: String::new() }
    }

    fn ask(&self) -> Request {
        let Self { token, level, .. } = self;
        let limit =
            self.limit.map(|it| format!("<D:limit><D:nresults>{it}</D:nresults></D:limit>"));
        let content = format!(
            "<D:sync-token>{token}</D:sync-token><D:sync-level>{level}</D:sync-level>{}\
             <D:prop><D:getetag/><D:resourcetype/></D:prop>",
            limit.unwrap_or_default()
        );
        self.site.request("REPORT", self.path).body(document("sync-collection", &content))
    }

    /// Each response's path, followed by its status if it has one of its own.
    async fn sync(&mut self) -> Vec<String> {
        let reply = self.ask().await.expect(207);
        [self.token] = reply.texts("D:sync-token").try_into().unwrap();
        let text = reply.text();
        let document = roxmltree::Document::parse(&text).unwrap();
        let describe = |response: roxmltree::Node| {
            let child = |name| response.children().find(|it| it.has_tag_name(("DAV:", name)));
            let href = child("href").unwrap().text().unwrap();
            assert_ne!(child("status").is_some(), child("propstat").is_some(), "{text}");
            let status = child("status").map_or("", |status| &status.text().unwrap()[8..12]);
            assert_eq!(status == " 507", child("error").is_some(), "{text}");
            format!("{}{status}", href.strip_prefix(&self.site.href("")).unwrap())
        };
        let responses = document.descendants().filter(|it| it.has_tag_name(("DAV:", "response")));
        let mut told: Vec<_> = responses.map(describe).collect();
        told.sort();
        told
    }
}

async fn fill(site: &Site, paths: &[&str]) {
    for path in paths {
        site.create(&format!("{path}?parents"), "content").await;
    }
}

async fn level_one_tells_of_members_only(site: Site) {
    let site = one_replica(&site);
    fill(&site, &["/c/a%20b", "/c/again", "/c/d/f", "/c/gone", "/c/moved"]).await;
    let mut client = Client::new(&site, "/c/", "1");
    assert_eq!(client.sync().await, ["/c/a%20b", "/c/again", "/c/d/", "/c/gone", "/c/moved"]);
    assert!(client.sync().await.is_empty());

    for path in ["/c/again", "/c/gone"] {
        site.delete(path).await.expect(204);
    }
    fill(&site, &["/c/again", "/c/brief", "/c/d/below", "/outside"]).await;
    site.delete("/c/brief").await.expect(204);
    site.transfer("MOVE", "/c/moved", "/c/there").await.expect(201);
    let told = ["/c/again", "/c/brief 404", "/c/gone 404", "/c/moved 404", "/c/there"];
    assert_eq!(client.sync().await, told);

    let etag = site.put("/c/again", "new").await.header("etag").to_owned();
    assert_eq!(client.ask().await.texts("D:getetag"), [etag]);
    site.delete("/c/d").await.expect(204);
    assert_eq!(client.sync().await, ["/c/again", "/c/d/ 404"]);
}

async fn the_infinite_level_follows_moves(site: Site) {
    let site = one_replica(&site);
    fill(&site, &["/c/d/e/f", "/out/x/y"]).await;
    let mut client = Client::new(&site, "/c", "infinite");
    assert_eq!(client.sync().await, ["/c/d/", "/c/d/e/", "/c/d/e/f"]);
    site.transfer("MOVE", "/out", "/c/d/in").await.expect(201);
    site.put("/c/d/in/x/y", "again").await.expect(204);
    assert_eq!(client.sync().await, ["/c/d/in/", "/c/d/in/x/", "/c/d/in/x/y"]);

    fill(&site, &["/c/d/e/g"]).await;
    // A report leaves the feed with all that came before it, so the write is told by its old path.
    client.ask().await.expect(207);
    site.transfer("MOVE", "/c/d", "/away").await.expect(201);
    assert_eq!(client.sync().await, ["/c/d/ 404"]);

    // A token is good for the other level too.
    fill(&site, &["/c/n/f"]).await;
    client.level = "1";
    assert_eq!(client.sync().await, ["/c/n/"]);
}

async fn a_truncated_report_resumes_exactly(site: Site) {
    let site = one_replica(&site);
    fill(&site, &["/c/1", "/c/2/a", "/c/2/b", "/c/3", "/out/a/a", "/out/b", "/out/c"]).await;
    let mut client = Client { limit: Some(2), ..Client::new(&site, "/c", "infinite") };
    let mut pages = async || {
        let mut all = BTreeSet::new();
        loop {
            let mut told = client.sync().await;
            let truncated = told.extract_if(.., |it| it == "/c/ 507").count() == 1;
            assert!(told.len() == 2 || !truncated && told.len() < 2, "{told:?}");
            told.into_iter().for_each(|path| assert!(all.insert(path), "{all:?}"));
            if !truncated {
                return Vec::from_iter(all);
            }
        }
    };
    assert_eq!(pages().await, ["/c/1", "/c/2/", "/c/2/a", "/c/2/b", "/c/3"]);
    site.delete("/c/1").await.expect(204);
    site.transfer("MOVE", "/out", "/c/4").await.expect(201);
    fill(&site, &["/c/5", "/c/6"]).await;
    let told = ["/c/1 404", "/c/4/", "/c/4/a/", "/c/4/a/a", "/c/4/b", "/c/4/c", "/c/5", "/c/6"];
    assert_eq!(pages().await, told);

    client.limit = Some(0);
    client.ask().await.violates(507, "D:number-of-matches-within-limits");
}

async fn a_token_that_cannot_be_honoured_is_refused(site: Site) {
    let site = one_replica(&site);
    fill(&site, &["/c/d/f", "/other/f"]).await;
    let synced = async |path| {
        let mut client = Client::new(&site, path, "infinite");
        client.sync().await;
        client
    };
    let refused = async |client: Client| client.ask().await.violates(403, "D:valid-sync-token");
    for token in
        ["http://example.org/sync/1", "urn:cassdav:sync:AAAA", &synced("/other").await.token]
    {
        refused(Client { token: token.to_owned(), ..Client::new(&site, "/c", "1") }).await;
    }

    // Nothing says what the folder that was replaced held.
    let mut client = synced("/c").await;
    site.transfer("COPY", "/other", "/c/d").await.expect(204);
    let token = client.token.clone();
    client.level = "1";
    assert_eq!(client.sync().await, ["/c/d/"]);
    refused(Client { token, level: "infinite", ..client }).await;

    // Nor what happened while the collection was elsewhere.
    let client = synced("/c").await;
    site.transfer("MOVE", "/c", "/away").await.expect(201);
    client.ask().await.expect(404);
    site.transfer("MOVE", "/away", "/c").await.expect(201);
    refused(client).await;
}

async fn tokens_are_properties_and_conditions(site: Site) {
    let site = one_replica(&site);
    fill(&site, &["/c/f"]).await;
    let reports = site.properties("/c", &["D:supported-report-set"]).await;
    assert!(reports.get("D:supported-report-set").xml.contains("<D:sync-collection/>"));
    assert_eq!(site.property("/c/f", "D:sync-token").await, None);
    assert!(!site.propfind("/c", "0").await.text().contains("sync-token"));
    let patched = site.proppatch("/c", &set("<D:sync-token>x</D:sync-token>")).await.resource();
    assert_eq!(patched.status("D:sync-token"), 403);

    let token = site.property("/c", "D:sync-token").await.unwrap();
    let condition = site.tagged("/c/", &token);
    fill(&site, &["/outside"]).await;
    site.put("/c/g", "").header("If", &condition).await.expect(201);
    site.put("/c/h", "").header("If", &condition).await.expect(412);
    site.put("/c/h", "").header("If", condition.repeat(5)).await.refused(400, "4 sync tokens");
    assert_eq!(Client { token, ..Client::new(&site, "/c", "1") }.sync().await, ["/c/g"]);
}

async fn malformed_reports_are_refused(site: Site) {
    fill(&site, &["/d/f"]).await;
    let report =
        |content: &str| site.request("REPORT", "/").body(document("sync-collection", content));
    let (token, level, prop) = ("<D:sync-token/>", "<D:sync-level>1</D:sync-level>", "<D:prop/>");
    for (content, cause) in [
        ([token, prop, ""], "sync-level"),
        ([token, prop, "<D:sync-level>2</D:sync-level>"], "sync-level"),
        ([level, prop, ""], "sync-token"),
        ([token, level, ""], "prop"),
        ([token, level, "<D:prop/><D:limit><D:nresults>-1</D:nresults></D:limit>"], "nresults"),
    ] {
        report(&content.concat()).await.refused(400, cause);
    }
    report(&[token, level, prop].concat()).header("Depth", 1).await.refused(400, "Depth");
    site.request("REPORT", "/").await.refused(400, "body");
    let other = site.request("REPORT", "/").body(document("expand-property", ""));
    other.await.violates(403, "D:supported-report");
    Client::new(&site, "/d/f", "1").ask().await.violates(403, "D:supported-report");

    // Clients of the drafts give the level as Depth.
    let draft = report(&[token, prop].concat()).header("Depth", "infinity").await.expect(207);
    assert_eq!(draft.texts("D:href"), [site.href("/d/"), site.href("/d/f")]);
}
