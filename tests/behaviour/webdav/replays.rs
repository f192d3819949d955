//! The request sequences of clients that cannot be run here.

use std::io;

use futures_util::stream;

use super::dav::{document, lockinfo, set};
use crate::harness::{Case, Request, Site, random_bytes};

pub fn cases() -> Vec<Case> {
    cases![
        finder_mounts_and_copies_a_file,
        explorer_copies_a_file_into_a_new_folder,
        office_opens_a_document_and_saves_it_by_rename,
        office_saves_from_a_locked_temporary_file,
        zotero_checks_its_server,
    ]
}

const FINDER: &str = "WebDAVFS/3.0.0 (03008000) Darwin/24.4.0 (arm64)";
const EXPLORER: &str = "Microsoft-WebDAV-MiniRedir/10.0.19045";
const OFFICE: &str = "Microsoft Office Word 2014";

const WIN32_TIMES: &str = "<W:Win32CreationTime>Wed, 04 Mar 2026 07:00:00 GMT</W:Win32CreationTime>\
    <W:Win32LastAccessTime>Fri, 06 Mar 2026 09:00:00 GMT</W:Win32LastAccessTime>\
    <W:Win32LastModifiedTime>Thu, 05 Mar 2026 08:00:00 GMT</W:Win32LastModifiedTime>\
    <W:Win32FileAttributes>00000020</W:Win32FileAttributes>";

fn client<'a>(site: &'a Site, agent: &'a str) -> impl Fn(&str, &str) -> Request + Sync {
    move |method, path| site.request(method, path).header("User-Agent", agent)
}

fn owned_by(owner: &str) -> String {
    lockinfo("exclusive", &format!("<D:owner><D:href>{owner}</D:href></D:owner>"))
}

async fn finder_mounts_and_copies_a_file(site: Site) {
    let finder = client(&site, FINDER);
    let ask = |path, depth, names: &str| {
        let body = document("propfind", &format!("<D:prop>{names}</D:prop>"));
        finder("PROPFIND", path)
            .header("Depth", depth)
            .header("Content-Type", "text/xml")
            .body(body)
    };
    let usual = "<D:getlastmodified/><D:getcontentlength/><D:creationdate/><D:resourcetype/>";
    assert!(finder("OPTIONS", "/").await.expect(200).header("dav").starts_with("1, 2"));
    let quota = "<D:quota-available-bytes/><D:quota-used-bytes/><D:quota/><D:quotaused/>";
    assert_eq!(ask("/", 0, quota).await.texts("D:status"), ["HTTP/1.1 404 Not Found"]);

    for (path, size) in [("/f", 1 << 20), ("/._f", 4096)] {
        ask(path, 0, usual).await.expect(404);
        finder("PUT", path).header("Content-Length", 0).await.expect(201);
        let lock = finder("LOCK", path).header("Depth", 0).header("Timeout", "Second-600");
        let token = lock.body(owned_by("default-owner")).await.expect(200).token();
        assert_eq!(ask(path, 0, usual).await.resource().text("D:getcontentlength"), "0");
        let refresh = finder("LOCK", path).header("Content-Type", "text/xml").token(&token);
        assert_eq!(refresh.await.expect(200).texts("D:locktoken"), [&*token]);

        let content = random_bytes(1, size);
        let chunked = reqwest::Body::wrap_stream(stream::iter([io::Result::Ok(content.clone())]));
        let put = finder("PUT", path).header("X-Expected-Entity-Length", size).token(&token);
        put.body(chunked).await.expect(204);
        finder("UNLOCK", path).header("Lock-Token", format!("<{token}>")).await.expect(204);
        assert!(site.read(path).await == content);
    }
    assert_eq!(ask("/", 1, usual).await.hrefs(), ["/", "/._f", "/f"].map(|path| site.href(path)));
    finder("MOVE", "/._f").header("Destination", site.url("/f")).await.expect(204);
}

async fn explorer_copies_a_file_into_a_new_folder(site: Site) {
    let explorer = client(&site, EXPLORER);
    let stat = |path| explorer("PROPFIND", path).header("Depth", 0).header("Content-Length", 0);
    let set_times =
        |path| explorer("PROPPATCH", path).body(document("propertyupdate", &set(WIN32_TIMES)));
    client(&site.at(""), EXPLORER)("OPTIONS", "/").await.expect(200);
    assert_eq!(stat("").await.hrefs(), [site.href("/")]);
    stat("/New%20folder").await.expect(404);
    explorer("MKCOL", "/New%20folder").await.expect(201);
    set_times("/New%20folder").await.applied();
    explorer("MOVE", "/New%20folder")
        .header("Destination", site.url("/d"))
        .header("Overwrite", "F")
        .await
        .expect(201);

    explorer("PUT", "/d/f").header("Content-Length", 0).await.expect(201);
    let lock = explorer("LOCK", "/d/f").header("Timeout", "Second-3600");
    let token = lock.body(owned_by("PC\\user")).await.expect(200).token();
    set_times("/d/f").token(&token).await.applied();
    explorer("HEAD", "/d/f").await.expect(200);
    explorer("PUT", "/d/f").token(&token).body("content").await.expect(204);
    set_times("/d/f").token(&token).await.applied();
    explorer("UNLOCK", "/d/f").header("Lock-Token", &token).await.expect(204);

    let entries = explorer("PROPFIND", "/d").header("Depth", 1).await.resources();
    assert_eq!(entries.len(), 2);
    // The folder's time has followed its new entry.
    let is_as_set =
        |at: usize| entries[at].text("D:getlastmodified") == "Thu, 05 Mar 2026 08:00:00 GMT";
    assert_eq!([is_as_set(0), is_as_set(1)], [false, true]);
    for entry in entries {
        assert_eq!(entry.text("D:creationdate"), "2026-03-04T07:00:00Z");
        assert_eq!(entry.text("W:Win32LastAccessTime"), "Fri, 06 Mar 2026 09:00:00 GMT");
    }
    assert_eq!(site.read("/d/f").await, "content");
}

async fn office_opens_a_document_and_saves_it_by_rename(site: Site) {
    let office = client(&site, OFFICE);
    site.create("/a.docx", "draft").await;
    assert_eq!(office("OPTIONS", "/").await.expect(200).header("ms-author-via"), "DAV");
    office("HEAD", "/").await.expect(200);
    let supported = site.properties("/a.docx", &["D:supportedlock"]).await;
    assert!(supported.get("D:supportedlock").xml.contains("<D:exclusive/>"));
    let token = office("LOCK", "/a.docx").body(owned_by("first")).await.expect(200).token();
    for helper in ["/~$a.docx", "/.~lock.a.odt%23"] {
        office("PUT", helper).body("first").await.expect(201);
    }

    // Office may leave the token out here. That opens the lock for no other property.
    site.proppatch("/a.docx", &set(WIN32_TIMES)).await.applied();
    site.proppatch("/a.docx", &set(&format!("{WIN32_TIMES}<T:p/>"))).await.expect(423);

    // A second person is told who has the document.
    office("LOCK", "/a.docx").body(owned_by("second")).await.expect(423);
    assert_eq!(site.propfind("/a.docx", "0").await.texts("D:owner"), ["first"]);

    office("PUT", "/~t.tmp").body("final").await.expect(201);
    let save = || office("MOVE", "/~t.tmp").header("Destination", site.url("/a.docx"));
    save().await.expect(423);
    save().header("If", format!("<{}> (<{token}>)", site.url("/a.docx"))).await.expect(204);
    assert_eq!(site.read("/a.docx").await, "final");
}

async fn office_saves_from_a_locked_temporary_file(site: Site) {
    let office = client(&site, OFFICE);
    site.create("/a.xlsx", "draft").await;
    site.create("/~t.tmp", "final").await;
    let token = office("LOCK", "/~t.tmp").body(owned_by("first")).await.expect(200).token();
    let save = || {
        let request = office("MOVE", "/~t.tmp").header("Destination", site.url("/a.xlsx"));
        request.header("Overwrite", "T").token(&token)
    };
    let theirs = site.lock("/a.xlsx").await.expect(200).token();
    save().await.expect(423);
    site.unlock("/a.xlsx", &theirs).await.expect(204);
    save().await.expect(204);
    site.proppatch("/a.xlsx", &set(WIN32_TIMES)).await.applied();
    assert_eq!(site.read("/a.xlsx").await, "final");
    assert_eq!(site.names("/").await, ["a.xlsx"]);
}

async fn zotero_checks_its_server(site: Site) {
    site.request("OPTIONS", "/").await.expect(200).header("dav");
    assert_eq!(site.properties("/", &["D:getcontentlength"]).await.href, site.href("/"));
    site.get("/nonexistent.prop").await.expect(404);
    site.create("/zotero-test-file.prop", " ").await;
    assert_eq!(site.read("/zotero-test-file.prop").await, " ");
    site.delete("/zotero-test-file.prop").await.expect(204);
}
