//! Searching and exporting the events, and who may.

use serde_json::{Value, json};

use super::told;
use crate::{
    accounts::Company,
    harness::{Case, Site, moment},
};

pub fn cases() -> Vec<Case> {
    let everywhere =
        cases![the_audit_is_searched_and_paged, a_reader_sees_only_the_ends_that_they_may_read];
    let embedded = cases![Embedded: an_export_keeps_names_as_text];
    everywhere.into_iter().chain(embedded).collect()
}

async fn the_audit_is_searched_and_paged(site: Site) {
    let top = site.href("");
    site.create("/a/b/1?parents", "").await;
    let since = moment().await;
    site.create("/a/b/2", "").await;
    site.create("/a/bc", "").await;
    let until = moment().await;
    site.transfer("MOVE", "/a/bc", "/a/b/3").await.expect(201);
    site.delete("/a").await.expect(204);
    let found = async |query: &str, count| {
        told(&site.audit(&format!("path={top}{query}"), count).await, &["op", "path"], &top)
    };
    let all = ["create /a/b", "create /a/b/1", "create /a/b/2", "move /a/bc", "delete /a"];
    assert_eq!(found("/a/b", 5).await, all);
    assert_eq!(found("/a/b&limit=2", 5).await, all);
    assert!(found("/a/b&limit=1&order=newest", 5).await.iter().rev().eq(all));
    assert_eq!(found("/a/b/1&op=delete,purge", 1).await, ["delete /a"]);
    assert_eq!(
        found(&format!("&since={since}&until={until}"), 2).await,
        ["create /a/b/2", "create /a/bc"]
    );
    // What befalls a whole folder is found from below it, whatever takes its place.
    site.create("/x/y?parents", "").await;
    site.transfer("MOVE", "/x", "/z").await.expect(201);
    site.create("/file", "").await;
    site.transfer("MOVE", "/file", "/z").await.expect(204);
    assert_eq!(found("/z/y", 2).await, ["move /x", "move /file"]);
    site.delete("/a?purge").await.expect(204);
    assert_eq!(found("/a/b/1&op=purge", 1).await, ["purge /a"]);
    let both = r#"{"hidden": true, "rules": {"quota_files": 9}}"#;
    site.request("PATCH", "/").body(both).await.expect(200);
    assert_eq!(found("&op=update,rules_update", 2).await, ["update ", "rules_update "]);
    for nothing in ["&user=ada", "&until=2001-01-01", "&since=2999-01-01"] {
        assert_eq!(found(nothing, 0).await, [""; 0], "{nothing}");
    }
    for (query, cause) in [
        ("op=remove", "`delete`"),
        ("since=yesterday", "?since"),
        ("after=1", "?after"),
        ("limit=0", "?limit"),
        ("order=up", "?order"),
        ("format=xls", "?format"),
        ("format=csv&limit=1", "?limit"),
        ("usr=ada", "usr"),
    ] {
        site.at("").get(&format!("/-/audit?{query}")).await.refused(400, cause);
    }
}

async fn a_reader_sees_only_the_ends_that_they_may_read(site: Site) {
    let company = Company::found(&site, &[]).await;
    let lead = company.hire("lead", json!({"grants": {"/team": "admin"}})).await;
    let reader = company.hire("reader", json!({"grants": {"/team": "read"}})).await;
    company.mkcol("/team").await;
    company.create("/classified/in?parents", "").await;
    let cursor = reader.json("/-/changes").await["next"].as_str().unwrap().to_owned();
    company.transfer("MOVE", "/classified/in", "/team/%3Cb%3E").await.expect(201);
    company.transfer("MOVE", "/team/%3Cb%3E", "/classified/out").await.expect(201);
    company.link("/team", json!({})).await;

    let events = lead.audit("path=/team", 4).await;
    let expected = [
        ["create", "/team", "-"],
        ["move", "-", "/team/<b>"],
        ["move", "/team/<b>", "-"],
        ["share_create", "/team", "-"],
    ];
    let ends =
        events.iter().map(|it| ["op", "path", "to"].map(|name| it[name].as_str().unwrap_or("-")));
    assert_eq!(Vec::from_iter(ends), expected);
    lead.get("/-/audit").await.refused(403, "admin");
    reader.get("/-/audit?path=/team").await.refused(403, "admin");

    let feed = reader.json(&format!("/-/changes?since={cursor}&wait=5")).await;
    assert!(feed["changes"][0]["path"].as_str().unwrap().starts_with("/team"), "{feed}");
    let page = reader.get("/team/?activity").await.expect(200).text();
    assert!(page.contains("moved") && page.contains("a place that you may not read"), "{page}");
    assert!(!page.contains("/team/<b>") && !page.contains("shared"), "{page}");
    assert!(!format!("{page}{feed}").contains("classified"));

    // A later namesake, and a colleague, learn nothing from before they had the folder.
    let ada = company.hire("ada", json!({})).await;
    ada.create("/home/ada/classified", "").await;
    ada.delete("/home/ada/classified").await.expect(204);
    company.audit("op=delete", 1).await;
    let knows = async |site: &Site| {
        site.comes_to(200, "/home/ada/").await;
        let feed = site.json(&format!("/-/changes?path=/home/ada&since={cursor}")).await;
        [site.get("/home/ada/?activity").await.expect(200).text(), feed.to_string()]
            .map(|it| it.contains("classified"))
    };
    assert_eq!(knows(&ada).await, [true; 2]);
    ada.share("/home/ada", json!({"user": "reader"})).await;
    assert_eq!(knows(&reader).await, [false; 2]);
    // Nor of what had a name that their share has taken since.
    ada.mkcol("/home/ada/draft").await;
    ada.share("/home/ada/draft", json!({"user": "lead"})).await;
    ada.create("/home/ada/final/classified?parents", "").await;
    let then = moment().await;
    ada.delete("/home/ada/final").await.expect(204);
    ada.transfer("MOVE", "/home/ada/draft", "/home/ada/final").await.expect(201);
    lead.comes_to(200, "/home/ada/final/").await;
    company.audit("op=move&user=ada", 1).await;
    for view in [
        "/home/ada/final/?activity".to_owned(),
        format!("/home/ada/final/?at={then}"),
        format!("/-/changes?since={cursor}&path=/home/ada/final"),
    ] {
        assert!(!lead.get(&view).await.text().contains("classified"), "{view}");
    }
    company.delete("/-/users/ada").await.expect(204);
    ada.comes_to(401, "/home/ada/").await;
    assert_eq!(knows(&company.hire("ada", json!({})).await).await, [false; 2]);
}

async fn an_export_keeps_names_as_text(site: Site) {
    let company = Company::found(&site, &[]).await;
    let user = company.hire("=1+1", json!({"grants": {"/": "write"}})).await;
    user.create("/=cmd,%22%C3%A9%22", "12345").await;
    // More than one page.
    let long = format!("/{}", "n".repeat(1000)).repeat(15);
    company.request("MKCOL", &format!("{long}?parents")).await.expect(201);
    for number in 0..80 {
        company.create(&format!("{long}/{number}"), "").await;
    }
    let events = company.audit("op=create", 96).await;
    let lines = company.get("/-/audit?op=create&format=jsonl").await.expect(200).text();
    assert!(lines.lines().map(|line| line.parse::<Value>().unwrap()).eq(events.clone()));

    let table = company.get("/-/audit?op=create&format=csv").header("Accept", "text/html").await;
    assert_eq!(table.header("content-disposition"), "attachment; filename=\"audit.csv\"");
    let text = table.text();
    let mut rows = csv::Reader::from_reader(text.as_bytes());
    assert!(rows.headers().unwrap().iter().take(4).eq(["time", "op", "user", "path"]));
    let rows: Vec<_> = rows.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), events.len());
    let row = rows.iter().find(|row| row[3].contains("cmd")).unwrap();
    assert!(
        row.iter().skip(1).take(6).eq(["create", "'=1+1", "/=cmd,\"é\"", "", "false", "5"]),
        "{row:?}"
    );
}
