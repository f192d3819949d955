//! PROPPATCH, and what becomes of the properties that it sets.

use futures_util::future::join_all;

use super::dav::{remove, set};
use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    cases![
        a_dead_property_comes_back_as_it_was_sent,
        instructions_apply_in_order,
        one_refusal_stops_all_instructions,
        concurrent_changes_are_all_kept,
        properties_travel_with_copy_move_and_overwrite,
        a_displayname_can_be_set_and_removed,
        win32_properties_are_applied_and_follow_the_entry,
        rclone_sets_the_time_and_reads_checksums,
    ]
}

async fn a_dead_property_comes_back_as_it_was_sent(site: Site) {
    let etag = site.create("/f", "content").await;
    let exact = [
        r#"<x:p xmlns:x="urn:x" xml:lang="de"> a <x:b k="&quot;&#10;">&lt;&amp;🚀</x:b> <x:c></x:c>&#13;</x:p>"#,
        r#"<p xmlns="urn:y"><q xmlns="">no namespace</q></p>"#,
        r#"<D:p xmlns:D="urn:not-dav" xmlns:a="urn:a" a:k="1" k="2">  </D:p>"#,
        "<bare>no namespace</bare>",
    ];
    site.proppatch("/f", &set(&exact.concat())).await.applied();
    let inherited = "<D:set xml:lang='fr'><D:prop><T:p><![CDATA[<é>]]></T:p></D:prop></D:set>";
    site.proppatch("/f", inherited).await.applied();

    let file = site.propfind("/", "1").await.resources().remove(1);
    for (name, xml) in ["{urn:x}p", "{urn:y}p", "{urn:not-dav}p", "{}bare"].into_iter().zip(exact) {
        assert_eq!(file.get(name).xml, xml);
    }
    assert_eq!(file.get("T:p").xml, r#"<T:p xmlns:T="urn:test" xml:lang="fr">&lt;é&gt;</T:p>"#);
    assert_eq!(file.text("D:getetag"), etag);
    assert_eq!(site.read("/f").await, "content");
}

async fn instructions_apply_in_order(site: Site) {
    let steps =
        [set("<T:a>1</T:a><T:b>1</T:b>"), remove("<T:a/><T:b/><T:c/>"), set("<T:b>2</T:b>")];
    let answer = site.proppatch("/", &steps.concat()).await.resource();
    assert_eq!(["T:a", "T:b", "T:c"].map(|name| answer.status(name)), [200; 3]);
    assert_eq!(site.property("/", "T:a").await, None);
    assert_eq!(site.property("/", "T:b").await.unwrap(), "2");
    site.proppatch("/missing", &steps[0]).await.expect(404);
    site.proppatch("/missing", &set("<D:getetag/>")).await.expect(404);
}

async fn one_refusal_stops_all_instructions(site: Site) {
    site.create("/f", "").await;
    site.proppatch("/f", &set("<T:kept>1</T:kept>")).await.applied();
    for (name, instruction, status) in [
        ("D:getetag", set("<D:getetag>x</D:getetag>"), 403),
        ("D:resourcetype", remove("<D:resourcetype/>"), 403),
        ("D:quota-used-bytes", set("<D:quota-used-bytes>1</D:quota-used-bytes>"), 403),
        ("D:lastmodified", set("<D:lastmodified>999999999999999</D:lastmodified>"), 409),
        ("D:lastmodified", set("<D:lastmodified>25.12.2026</D:lastmodified>"), 409),
        ("W:Win32CreationTime", set("<W:Win32CreationTime>soon</W:Win32CreationTime>"), 409),
        ("T:p", set("<T:p><🚀/></T:p>"), 409),
        ("T:p", set(&format!("<T:p>{}</T:p>", "x".repeat(40_000))), 507),
    ] {
        let answer = site.proppatch("/f", &(remove("<T:kept/>") + &instruction)).await.resource();
        assert_eq!((answer.status(name), answer.status("T:kept")), (status, 424), "{name}");
    }
    site.proppatch("/f", &remove("<T:kept/>")).header("If-Match", "\"stale\"").await.expect(412);
    assert_eq!(site.property("/f", "T:kept").await.unwrap(), "1");
    assert_eq!(site.property("/f", "T:p").await, None);
}

async fn concurrent_changes_are_all_kept(site: Site) {
    site.create("/f", "").await;
    let change = |n| site.proppatch("/f", &set(&format!("<T:p{n}>{n}</T:p{n}>"))).into_future();
    join_all((0..8).map(change)).await.into_iter().for_each(|reply| reply.applied());
    let file = site.propfind("/f", "0").await.resource();
    (0..8).for_each(|n| assert_eq!(file.text(&format!("T:p{n}")), n.to_string()));
}

async fn properties_travel_with_copy_move_and_overwrite(site: Site) {
    site.create("/d/f?parents", "1").await;
    site.create("/other", "").await;
    for (path, property) in [("/d", "<T:p>d</T:p>"), ("/d/f", "<T:p>f</T:p>"), ("/other", "<T:q/>")]
    {
        site.proppatch(path, &set(property)).await.applied();
    }
    site.put("/d/f", "2").await.expect(204);
    site.request("POST", "/d/f?append").body("3").await.expect(204);
    site.transfer("COPY", "/d", "/copy").await.expect(201);
    site.transfer("COPY", "/d", "/shallow").header("Depth", "0").await.expect(201);
    site.transfer("MOVE", "/copy", "/moved").await.expect(201);
    site.transfer("COPY", "/d/f", "/d/g").await.expect(201);
    site.transfer("MOVE", "/d/g", "/other").await.expect(204);
    site.proppatch("/d/f", &set("<T:p>changed</T:p>")).await.applied();
    for (path, value) in [("/shallow", "d"), ("/moved", "d"), ("/moved/f", "f"), ("/other", "f")] {
        assert_eq!(site.property(path, "T:p").await.as_deref(), Some(value), "{path}");
    }
    assert_eq!(site.property("/other", "T:q").await, None);

    site.delete("/other").await.expect(204);
    site.create("/other", "").await;
    assert_eq!(site.property("/other", "T:p").await, None);
}

async fn a_displayname_can_be_set_and_removed(site: Site) {
    site.create("/f", "").await;
    site.proppatch("/f", &set("<D:displayname>Report</D:displayname>")).await.applied();
    assert_eq!(site.propfind("/f", "0").await.resource().text("D:displayname"), "Report");
    site.proppatch("/f", &remove("<D:displayname/>")).await.applied();
    assert_eq!(site.property("/f", "D:displayname").await.unwrap(), "f");
}

async fn win32_properties_are_applied_and_follow_the_entry(site: Site) {
    site.create("/f", "").await;
    let properties = "<W:Win32CreationTime>Mon, 01 Jan 1601 00:00:00 GMT</W:Win32CreationTime>\
        <W:Win32LastModifiedTime>Thu, 05 Mar 2026 08:00:00 GMT</W:Win32LastModifiedTime>\
        <W:Win32FileAttributes>00000023</W:Win32FileAttributes>";
    site.proppatch("/f", &set(properties)).await.applied();
    let file = site.propfind("/f", "0").await.resource();
    assert_eq!(file.text("D:creationdate"), "1970-01-01T00:00:00Z");
    assert_eq!(file.text("W:Win32FileAttributes"), "00000023");
    assert_eq!(site.json("/f?stat").await["hidden"], true);

    site.put("/f", "new").header("X-OC-Mtime", "1600000000").await.expect(204);
    let unhide = site.request("PATCH", "/f").header("Content-Type", "application/merge-patch+json");
    assert!(unhide.body(r#"{"hidden": false}"#).await.status < 300);
    let file = site.propfind("/f", "0").await.resource();
    assert_eq!(file.text("W:Win32LastModifiedTime"), "Sun, 13 Sep 2020 12:26:40 GMT");
    assert_eq!(file.text("W:Win32FileAttributes"), "00000021");
}

async fn rclone_sets_the_time_and_reads_checksums(site: Site) {
    const SHA1: &str = "SHA1:a9993e364706816aba3e25717850c26c9cd0d89d";
    site.put("/f", "abc").header("OC-Checksum", SHA1).await.expect(201);
    let sums = site.property("/f", "O:checksums").await.unwrap();
    assert_eq!(sums, format!("{SHA1} MD5:900150983cd24fb0d6963f7d28e17f72"));

    let patch = |seconds: u32, sum: &str| {
        let time = format!("<D:lastmodified>{seconds}</D:lastmodified>");
        let sums = format!("<O:checksums><O:checksum>{sum}</O:checksum></O:checksums>");
        site.proppatch("/f", &set(&(time + &sums)))
    };
    patch(1_500_000_000, SHA1).await.applied();
    assert_eq!(patch(1, "SHA1:00").await.resource().status("O:checksums"), 403);
    let modified = site.property("/f", "D:getlastmodified").await.unwrap();
    assert_eq!(modified, "Fri, 14 Jul 2017 02:40:00 GMT");

    site.put("/f", "other content").await.expect(204);
    assert_eq!(site.property("/f", "O:checksums").await, None);
}
