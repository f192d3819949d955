//! Malformed and oversized requests are refused and change nothing; unusual ones are ordinary.

use super::dav::{document, lockinfo, set};
use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    cases![
        bad_xml_is_refused_by_every_verb,
        well_formed_xml_that_asks_for_nothing_is_refused,
        xml_may_be_in_utf_16_or_have_a_byte_order_mark,
        a_malformed_if_stops_every_verb,
        malformed_headers_are_refused,
        no_name_that_xml_cannot_hold_is_made,
    ]
}

/// The folder as PROPFIND shows it, with all properties and locks.
async fn snapshot(site: &Site) -> String {
    site.propfind("/", "infinity").await.expect(207).text()
}

/// For each verb that takes XML, a body with `extra` where any element may stand.
fn bodies(extra: &str) -> [(&'static str, String); 3] {
    [
        ("PROPFIND", document("propfind", &format!("<D:prop><T:p>{extra}</T:p></D:prop>"))),
        ("PROPPATCH", document("propertyupdate", &set(&format!("<T:p>{extra}</T:p>")))),
        ("LOCK", lockinfo("shared", &format!("<D:owner>{extra}</D:owner>"))),
    ]
}

async fn bad_xml_is_refused_by_every_verb(site: Site) {
    site.create("/f", "").await;
    let before = snapshot(&site).await;
    let many = |attribute: fn(usize) -> String| {
        format!("<a {}/>", (0..5000).map(attribute).collect::<String>())
    };
    let entities = "<!DOCTYPE d [<!ENTITY a 'aaaa'><!ENTITY b '&a;&a;&a;&a;'>]>";
    for (prolog, extra, status, cause) in [
        ("", "<a>".to_owned(), 400, "malformed"),
        ("", "<unbound:a/>".to_owned(), 400, "malformed"),
        ("", "<a xmlns:b=''/>".to_owned(), 400, "malformed"),
        ("", "<a k='1' k='2'/>".to_owned(), 400, "malformed"),
        ("", "&unknown;".to_owned(), 400, "malformed"),
        ("", "&#1;".to_owned(), 400, "malformed"),
        ("", "\u{1}".to_owned(), 400, "malformed"),
        ("<second-root/>", String::new(), 400, "malformed"),
        (entities, "&b;".to_owned(), 400, "DOCTYPE"),
        ("", "<a>".repeat(30_000) + &"</a>".repeat(30_000), 400, "nesting"),
        ("", many(|n| format!("k{n}='' ")), 400, "attributes"),
        ("", many(|n| format!("xmlns:p{n}='u' ")), 400, "at most"),
        ("", "<a/>".repeat(10_000), 400, "elements"),
        ("", format!("<a xml:lang='{}'/>", "x".repeat(2000)), 400, "xml:lang"),
        ("", "x".repeat(300_000), 413, "at most"),
    ] {
        for (method, body) in bodies(&extra) {
            site.request(method, "/f").body(prolog.to_owned() + &body).await.refused(status, cause);
        }
    }
    for (method, body) in bodies("é") {
        let latin1: Vec<u8> = body.chars().map(|c| c as u8).collect();
        site.request(method, "/f").body(latin1).await.refused(400, "UTF-8");
        let cut = body[..body.rfind('<').unwrap()].to_owned();
        site.request(method, "/f").body(cut).await.refused(400, "malformed");
        site.request(method, "/f").body(body.replace("'DAV:'", "'dav'")).await.refused(400, "DAV:");
    }
    assert_eq!(snapshot(&site).await, before);
}

async fn well_formed_xml_that_asks_for_nothing_is_refused(site: Site) {
    let many = format!("<D:prop>{}</D:prop>", "<T:p/>".repeat(257));
    for (method, body, cause) in [
        ("PROPFIND", document("propfind", ""), "one of"),
        ("PROPFIND", document("propfind", "<D:allprop/><D:propname/>"), "one of"),
        ("PROPFIND", document("propfind", &many), "256 properties"),
        ("PROPPATCH", String::new(), "propertyupdate"),
        ("PROPPATCH", document("propertyupdate", &set("")), "set or remove"),
        ("PROPPATCH", document("propertyupdate", &format!("<D:set>{many}</D:set>")), "256"),
        ("LOCK", document("lockinfo", ""), "lockscope"),
        ("LOCK", lockinfo("other", ""), "lockscope"),
        ("LOCK", lockinfo("shared", "").replace("write", "read"), "locktype"),
    ] {
        site.request(method, "/").body(body).await.refused(400, cause);
    }
}

async fn xml_may_be_in_utf_16_or_have_a_byte_order_mark(site: Site) {
    let utf16 = |text: String, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    };
    let declaration = "<?xml version='1.0' encoding='UTF-16'?>\r\n";
    let encodings = |body: &str| {
        [
            format!("\u{feff}<?xml version='1.0' encoding='utf-8'?>\r\n{body}\r\n").into_bytes(),
            format!("\r\n\r\n<?xml version='1.0'?>{body}").into_bytes(),
            utf16(format!("\u{feff}{body}"), u16::to_le_bytes),
            utf16(format!("\u{feff}{declaration}{body}"), u16::to_be_bytes),
            utf16(format!("{declaration}{body}"), u16::to_le_bytes),
        ]
    };
    let [finds, patches, locks] = bodies("é🚀").map(|(_, body)| encodings(&body));
    for (n, ((find, patch), lock)) in finds.into_iter().zip(patches).zip(locks).enumerate() {
        let path = format!("/{n}");
        let granted = site.request("LOCK", &path).body(lock).await.expect(201);
        assert_eq!(granted.texts("D:owner"), ["é🚀"]);
        site.request("PROPPATCH", &path).body(patch).token(&granted.token()).await.applied();
        assert_eq!(site.propfind(&path, "0").body(find).await.resource().text("T:p"), "é🚀");
    }
}

async fn a_malformed_if_stops_every_verb(site: Site) {
    site.create("/f", "").await;
    let before = snapshot(&site).await;
    for condition in ["", "garbage", "()", "(<urn:uuid:", "<", "([\"])", "</f>", "(<a:b>) trailing"]
    {
        for request in [
            site.get("/f"),
            site.put("/f", "changed"),
            site.delete("/f"),
            site.transfer("MOVE", "/f", "/g"),
            site.request("MKCOL", "/d"),
            site.propfind("/f", "0"),
            site.proppatch("/f", &set("<T:p/>")),
            site.lock("/f"),
        ] {
            request.header("If", condition).await.refused(400, "If header");
        }
    }
    assert_eq!(snapshot(&site).await, before);
}

async fn malformed_headers_are_refused(site: Site) {
    site.create("/f", "f").await;
    site.create("/g", "g").await;
    let before = snapshot(&site).await;
    for depth in ["", "2", "-1", "infinite", "0, 1"] {
        site.propfind("/", depth).await.refused(400, "Depth");
        site.lock("/f").header("Depth", depth).await.refused(400, "Depth");
    }
    site.lock("/f").header("Depth", "1").await.refused(400, "Depth");
    for timeout in ["", "600", "Second-", "Second--1", "Second-1.5", "Minute-1"] {
        site.lock("/new").header("Timeout", timeout).await.refused(400, "Timeout");
    }
    for overwrite in ["", "yes", "T, F"] {
        let request = site.transfer("MOVE", "/f", "/g").header("Overwrite", overwrite);
        request.await.refused(400, "Overwrite");
    }
    site.request("UNLOCK", "/f").await.refused(400, "Lock-Token");
    for token in ["", "<", "<>", "<a:b> <a:c>"] {
        site.request("UNLOCK", "/f").header("Lock-Token", token).await.refused(400, "token");
    }
    for request in [site.lock("/f"), site.request("MKCOL", "/d")] {
        request.header("If-Match", "\"").await.expect(412);
    }
    assert_eq!(snapshot(&site).await, before);
}

async fn no_name_that_xml_cannot_hold_is_made(site: Site) {
    for path in ["/a%01b", "/a%EF%BF%BEb", "/a%0Ab", "/a%FFb", "/a%2Fb"] {
        for request in [site.request("MKCOL", path), site.lock(path), site.put(path, "")] {
            request.await.refused(400, "name");
        }
    }
    assert_eq!(site.propfind("/", "1").await.hrefs(), [site.href("/")]);
}
