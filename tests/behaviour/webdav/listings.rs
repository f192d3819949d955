//! OPTIONS, MKCOL and PROPFIND.

use futures_util::{StreamExt, future::join_all, stream};

use super::dav::{document, set};
use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    cases![
        options_advertises_what_is_served,
        mkcol_tells_a_taken_name_from_a_missing_parent,
        one_of_many_concurrent_mkcols_wins,
        depth_chooses_the_entries_and_the_folder_comes_first,
        a_folder_url_needs_no_slash,
        live_properties_agree_with_get,
        only_what_was_asked_is_answered_and_the_rest_is_404,
        propname_and_include,
        every_href_leads_back_to_its_file,
        a_long_listing_streams_and_is_complete_or_broken_off,
        a_propfind_obeys_its_conditions,
        a_base_path_is_in_every_href_and_its_ancestors_lead_to_it,
    ]
}

async fn options_advertises_what_is_served(site: Site) {
    for path in ["/", "/missing"] {
        let reply = site.request("OPTIONS", path).await.expect(200);
        assert_eq!((reply.header("dav"), reply.header("ms-author-via")), ("1, 2, 3", "DAV"));
        assert!(reply.header("allow").contains("PROPPATCH"));
    }
    let allowed = site.request("OPTIONS", "/").await.header("allow").to_owned();
    for method in allowed.split(", ") {
        let status = site.request(method, "/missing/f").await.status;
        assert!(!matches!(status, 405 | 500..), "{method}: {status}");
    }
    let reply = site.request("SEARCH", "/").await.refused(405, "SEARCH");
    assert_eq!(reply.header("allow"), allowed);
}

async fn mkcol_tells_a_taken_name_from_a_missing_parent(site: Site) {
    site.mkcol("/d/").await;
    site.create("/f", "content").await;
    for taken in ["/d", "/d/", "/f", "/f/"] {
        let reply = site.request("MKCOL", taken).await.expect(405);
        assert!(!reply.header("allow").contains("MKCOL"));
    }
    site.at("").request("MKCOL", "/").await.expect(405);
    site.request("MKCOL", "/x/y/").await.refused(409, "?parents");
    site.request("MKCOL", "/f/y/").await.expect(409);
    site.request("MKCOL", "/x/y/?parent").await.refused(400, "unknown option");
    site.request("MKCOL", "/x/").body("<x/>").await.refused(415, "no body");
    site.request("MKCOL", "/x/").header("If-Match", "*").await.expect(412);
    assert_eq!(site.names("/").await, ["d", "f"]);
    site.mkcol("/x/y/z?parents").await;
    assert_eq!(site.names("/x/y").await, ["z"]);
}

async fn one_of_many_concurrent_mkcols_wins(site: Site) {
    let replies = join_all((0..8).map(|_| site.request("MKCOL", "/d/").into_future())).await;
    let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 405, 405, 405, 405, 405, 405, 405]);
}

async fn depth_chooses_the_entries_and_the_folder_comes_first(site: Site) {
    site.create("/d/e/g?parents", "").await;
    site.create("/f", "").await;
    let hrefs = |paths: &[&str]| paths.iter().map(|path| site.href(path)).collect::<Vec<_>>();
    assert_eq!(site.propfind("/", "0").await.hrefs(), hrefs(&["/"]));
    assert_eq!(site.propfind("/", "1").await.hrefs(), hrefs(&["/", "/d/", "/f"]));
    let tree = hrefs(&["/", "/d/", "/d/e/", "/d/e/g", "/f"]);
    assert_eq!(site.propfind("/", "Infinity").await.hrefs(), tree);
    assert_eq!(site.request("PROPFIND", "/").await.hrefs(), tree);
    for depth in ["0", "1", "infinity"] {
        assert_eq!(site.propfind("/f", depth).await.hrefs(), hrefs(&["/f"]));
        site.propfind("/missing", depth).await.expect(404);
        site.propfind("/f/below", depth).await.expect(404);
    }
}

async fn a_folder_url_needs_no_slash(site: Site) {
    site.mkcol("/d").await;
    assert_eq!(site.propfind("/d", "1").await.hrefs(), [site.href("/d/")]);
    assert_eq!(site.proppatch("/d", &set("<T:p/>")).await.resource().href, site.href("/d/"));
    let reply = site.lock("/d").await.expect(200);
    assert_eq!(reply.texts("D:lockroot"), [site.href("/d/")]);
    site.unlock("/d/", &reply.token()).await.expect(204);
}

async fn live_properties_agree_with_get(site: Site) {
    site.put("/a.txt", "hello").header("X-OC-Mtime", "1772697600.5").await.expect(201);
    let head = site.request("HEAD", "/a.txt").await.expect(200);
    let [folder, file] = site.propfind("/", "1").await.resources().try_into().unwrap();
    for (property, header) in [
        ("D:getetag", "etag"),
        ("D:getcontentlength", "content-length"),
        ("D:getcontenttype", "content-type"),
        ("D:getlastmodified", "last-modified"),
    ] {
        assert_eq!(file.text(property), head.header(header));
    }
    assert_eq!(file.text("D:getlastmodified"), "Thu, 05 Mar 2026 08:00:00 GMT");
    assert_eq!(file.text("D:displayname"), "a.txt");
    assert_eq!(file.get("D:resourcetype").xml, "<D:resourcetype/>");
    assert!(folder.get("D:resourcetype").xml.contains("<D:collection/>"));

    for entry in [folder, file, site.at("").propfind("/", "0").await.resource()] {
        httpdate::parse_http_date(entry.text("D:getlastmodified")).unwrap();
        let created = entry.text("D:creationdate");
        let time = humantime::parse_rfc3339(created).unwrap();
        assert_eq!(humantime::format_rfc3339_seconds(time).to_string(), created);
        assert_eq!(entry.get("D:supportedlock").xml.matches("<D:lockentry>").count(), 2);
        assert_eq!(entry.get("D:lockdiscovery").xml, "<D:lockdiscovery/>");
        assert!(entry.properties.iter().all(|property| property.xml.starts_with("<D:")));
    }
}

async fn only_what_was_asked_is_answered_and_the_rest_is_404(site: Site) {
    site.create("/f", "abc").await;
    let asked = ["T:absent", "D:getcontentlength", "D:quota-used-bytes", "D:getcontentlength"];
    let file = site.properties("/f", &asked).await;
    assert_eq!(file.names(), ["D:getcontentlength", "T:absent", "D:quota-used-bytes"]);
    assert_eq!(file.text("D:getcontentlength"), "3");
    assert_eq!((file.status("T:absent"), file.status("D:quota-used-bytes")), (404, 404));
    assert_eq!(site.property("/", "D:getcontentlength").await, None);
    let nothing = site.propfind("/f", "0").body(document("propfind", "<D:prop/>")).await;
    assert_eq!(nothing.texts("D:status"), ["HTTP/1.1 200 OK"]);
}

async fn propname_and_include(site: Site) {
    site.create("/f", "").await;
    site.proppatch("/f", &set("<T:p>value</T:p>")).await.applied();
    let ask = |content: &str| site.propfind("/f", "0").body(document("propfind", content));
    let all = ask("<T:extension/><D:allprop/>").await.resource();
    assert_eq!(all.text("T:p"), "value");
    let names = ask("<D:propname/>").await.resource();
    assert_eq!(names.names(), all.names());
    assert!(names.properties.iter().all(|property| property.xml.ends_with("/>")));
    let more = ask("<D:allprop/><D:include><T:p/><T:q/></D:include>").await.resource();
    assert_eq!((more.text("T:p"), more.status("T:q")), ("value", 404));
}

async fn every_href_leads_back_to_its_file(site: Site) {
    let names =
        ["a & b", "a#b", "a?b", "a%25b", "a%2Fb", "a+b;c:[1]", "🚀", "<x>]]>\"'", "t ", "a\\b"];
    for name in names {
        let encoded =
            percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC);
        site.mkcol(&format!("/{encoded}")).await;
        site.create(&format!("/{encoded}/{encoded}"), name).await;
    }
    let mut files = site.propfind("/", "infinity").await.resources();
    files.retain(|entry| !entry.href.ends_with('/'));
    assert_eq!(files.len(), names.len());
    for file in files {
        assert!(file.href.chars().all(|c| c.is_ascii_alphanumeric() || "-._~%/".contains(c)));
        assert_eq!(site.at("").read(&file.href).await, file.text("D:displayname"));
    }
    site.propfind("/t/", "0").await.expect(404);

    site.create("/u/caf%C3%A9?parents", "composed").await;
    site.put("/u/cafe%CC%81", "decomposed").await.expect(204);
    assert_eq!(site.propfind("/u", "1").await.hrefs()[1..], [site.href("/u/caf%C3%A9")]);
}

async fn a_long_listing_streams_and_is_complete_or_broken_off(site: Site) {
    let paths: Vec<_> = (0..250).map(|n| format!("/{n:03}")).collect();
    let make = async |path: String| drop(site.create(&path, "").await);
    stream::iter(paths.clone()).for_each_concurrent(32, make).await;
    let reply = site.propfind("/", "1").await;
    assert_eq!(reply.header("transfer-encoding"), "chunked");
    assert_eq!(reply.hrefs()[1..], paths.iter().map(|path| site.href(path)).collect::<Vec<_>>());

    // Long names of missing properties make the answer larger than any buffer on its way.
    let names: String = (0..200).map(|n| format!("<T:{}{n}/>", "p".repeat(1000))).collect();
    let body = document("propfind", &format!("<D:prop>{names}</D:prop>"));
    site.request("PROPFIND", "/").body(body.clone()).await.violates(403, "D:propfind-finite-depth");

    let length = format!("Content-Length: {}", body.len());
    let mut listing = site.begin("PROPFIND", "/", &["Depth: 1", &length]).await;
    listing.send(body).await;
    listing.reply_head().await.expect(207);
    site.delete("/").await.expect(204);
    let received = String::from_utf8(listing.rest().await).unwrap();
    assert!(received.contains("</D:response>"));
    assert!(!received.contains("</D:multistatus>") && !received.ends_with("\r\n0\r\n\r\n"));
}

async fn a_propfind_obeys_its_conditions(site: Site) {
    let etag = site.create("/f", "").await;
    site.propfind("/f", "0").header("If", format!("([{etag}])")).await.expect(207);
    site.propfind("/f", "0").header("If", format!("(Not [{etag}])")).await.expect(412);
    site.propfind("/f", "0").header("If-Match", "\"stale\"").await.expect(412);
}

async fn a_base_path_is_in_every_href_and_its_ancestors_lead_to_it(site: Site) {
    let site = site.private(&["--base-path", "/dav/u"]).await;
    let top = site.at("");
    for (ancestor, href, child) in [("/", "/", "/dav/"), ("/dav", "/dav/", "/dav/u/")] {
        assert_eq!(top.request("OPTIONS", ancestor).await.expect(200).header("dav"), "1, 2, 3");
        let folder = top.propfind(ancestor, "0").await.resource();
        assert!(folder.get("D:resourcetype").xml.contains("<D:collection/>"));
        assert_eq!(top.propfind(ancestor, "1").await.hrefs(), [href, child]);
        top.lock(ancestor).await.expect(405);
    }
    assert_eq!(top.propfind("/dav/u", "0").await.hrefs(), ["/dav/u/"]);
    top.request("MKCOL", "/dav/ux").await.expect(404);

    let reply = site.lock("/f").await.expect(201);
    let href = site.href("/f");
    assert!(href.starts_with("/dav/u/"));
    assert_eq!(reply.texts("D:lockroot"), [&*href]);
    assert_eq!(site.put("/f", "x").await.violates(423, "D:lock-token-submitted"), href);
    let condition = format!("<https://files.example{href}> (<{}>)", reply.token());
    site.put("/f", "x").header("If", condition).await.expect(204);
}
