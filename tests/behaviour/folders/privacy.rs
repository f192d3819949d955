//! Totals and quotas tell nobody of what they may not read.

use serde_json::json;

use crate::{
    access::Office,
    harness::{Case, Site},
};

pub fn cases() -> Vec<Case> {
    cases![totals_and_quotas_keep_to_the_grants]
}

async fn totals_and_quotas_keep_to_the_grants(site: Site) {
    let office = Office::open(&site).await;
    let (root, deep) = (&office.root, office.user("deep"));
    root.create("/a/secret", "x".repeat(7000)).await;
    root.put("/a/secret", "x".repeat(7777)).await.expect(204);
    root.create("/a/x/y/own?parents", "123").await;
    root.set_rules("/a", json!({"quota_bytes": 7781})).await;
    root.holds("/a", [2, 2, 7780, 7000]).await;

    let drop_box = root.link("/a", json!({"access": "upload"})).await.site;
    let callers = [
        (&deep, "/a", "/a/x/y/n"),
        (&office.user("uploader"), "/a", "/a/n"),
        (&drop_box, "/", "/n"),
    ];
    for (caller, folder, file) in callers {
        let entry = caller.json(&format!("{folder}?stat")).await;
        assert_eq!([&entry["tree"], &entry["rules"]], [&json!(null), &json!({})]);
        assert!(!caller.get(folder).await.headers.contains_key("etag"));
        caller.get(&format!("{folder}?rules")).await.expect(403);
        for name in ["D:getetag", "D:quota-used-bytes", "D:quota-available-bytes"] {
            assert_eq!(caller.property(folder, name).await, None);
        }
        let refusal = caller.put(file, "12").await.refused(507, "a quota leaves no room").text();
        assert!(!refusal.contains("holds"), "{refusal}");
        let page = caller.get(&format!("{folder}?space")).await.text();
        assert!(!page.contains("kB"), "{page}");
    }
    assert_eq!(deep.json("/a/x").await["entries"][0]["tree"]["bytes"], 3);
    assert_eq!(deep.json("/a/x/y?rules").await["quotas"], json!([]));
    assert_eq!(deep.property("/a/x/y", "D:quota-available-bytes").await, None);
    let visitor = root.link("/a", json!({})).await.site;
    visitor.holds("/", [2, 2, 7780, 0]).await;
    assert_eq!(visitor.json("/?stat").await["rules"], json!({}));

    // Its writer cannot be rid of a quota by making the folder anew.
    let writer = office.user("writer");
    writer.put("/a/n", "12").await.refused(507, "holds 7780");
    writer.patch_rules("/a", json!(null)).await.refused(403, "admin");
    writer.delete("/a").await.refused(403, "has rules");
    root.set_rules("/a/x", json!({"quota_files": 1})).await;
    writer.delete("/a/x").await.expect(204);
    office.user("keeper").delete("/a").await.expect(204);
}
