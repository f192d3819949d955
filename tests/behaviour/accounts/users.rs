//! Managing users and groups, and the store's being closed by them.

use std::{fs, time::Duration};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use super::Company;
use crate::{
    access::{PASSWORD, basic, new_token, password_hash},
    harness::{Case, Process, Servers, Site, Store, cassdav, eventually, scratch},
};

pub fn cases() -> Vec<Case> {
    let once = cases![Embedded: bad_input_is_refused_by_its_cause_and_changes_nothing];
    cases![
        a_change_of_a_user_or_a_group_holds_on_every_replica,
        a_store_with_users_is_never_open_and_keeps_an_administrator,
        an_imported_user_stays_the_same_person,
        a_token_cannot_import_a_password_for_its_own_user,
    ]
    .into_iter()
    .chain(once)
    .collect()
}

async fn a_change_of_a_user_or_a_group_holds_on_every_replica(site: Site) {
    let company = Company::found(&site, &[]).await;
    join_all(["/a", "/b"].map(|folder| company.mkcol(folder))).await;
    company.submit("PUT", "/-/groups/staff", json!({"grants": {"/b": "read"}})).await.expect(201);
    let ada = company.hire("ada", json!({"groups": ["staff"], "grants": {"/a": "write"}})).await;
    // What is new works at once, wherever it was made.
    for name in ["/a/1", "/a/2"] {
        ada.create(name, "x").await;
    }
    let me = json!({
        "name": "ada", "groups": ["staff"], "home": "/home/ada",
        "grants": {"/a": "write", "/b": "read", "/home/ada": "write"},
    });
    assert_eq!(ada.json("/-/me").await, me);
    let shown = company.get("/-/users/ada").await.expect(200);
    assert!(shown.json()["has_password"] == true && !shown.text().contains("argon2"));
    assert_eq!(company.column("/-/users", "source").await, ["store", "flags"]);
    assert_eq!(company.column("/-/groups", "members").await, [json!(["ada"])]);

    company.change("ada", json!({"grants": {"/a": "read"}})).await.expect(204);
    company.delete("/-/groups/staff").await.expect(204);
    // The promise itself: no replica judges by older rules, however slow it is.
    tokio::time::sleep(Duration::from_secs(2)).await;
    for _ in 0..2 {
        ada.put("/a/3", "x").await.expect(403);
        ada.read("/a/1").await;
        ada.get("/b/").await.expect(403);
    }
    company.submit("PUT", "/-/groups/staff", json!({"grants": {"/b": "read"}})).await.expect(201);
    assert_eq!(company.json("/-/groups/staff").await["members"], json!([]));

    // A PUT keeps the password, which nobody could read back.
    company.submit("PUT", "/-/users/ada", json!({})).await.expect(204);
    ada.comes_to(403, "/a/1").await;
    let names: Vec<_> = (0..80).map(|number| format!("/-/users/u{number}")).collect();
    let made = join_all(
        names.iter().chain(&names).map(|it| company.submit("PUT", it, json!({})).into_future()),
    );
    assert_eq!(made.await.iter().filter(|reply| reply.status == 201).count(), 80);
    for _ in 0..2 {
        assert_eq!(company.column("/-/users?find=U7&after=u7", "name").await.len(), 10);
    }
    company.servers.stop(Signal::TERM).await;
    let report = company.store.fsck(&[]).await;
    assert_eq!((&report["clean"], &report["users"]), (&json!(true), &json!(81)), "{report}");
}

async fn a_store_with_users_is_never_open_and_keeps_an_administrator(site: Site) {
    let mut servers =
        Servers::at_the_top(Store::new(site.store.backend), &["--allow-anonymous"]).await;
    servers.create("/f", "x").await;
    let boss = json!({"password": PASSWORD, "grants": {"/": "admin"}});
    servers
        .submit("PUT", "/-/users/ada", json!({"password": PASSWORD}))
        .await
        .refused(409, "no administrator");
    servers.read("/f").await;
    servers.submit("PUT", "/-/users/boss", boss.clone()).await.expect(201);
    servers.comes_to(401, "/f").await;

    let own = servers.signed(&basic("boss", PASSWORD));
    for change in [json!({"disabled": true}), json!({"grants": {}}), json!({"password": null})] {
        own.submit("PATCH", "/-/users/boss", change).await.refused(409, "no administrator");
    }
    own.delete("/-/users/boss").await.refused(409, "no administrator");
    own.submit("PUT", "/-/groups/bosses", json!({"grants": {"/": "admin"}})).await.expect(201);
    own.submit("PUT", "/-/users/boss", json!({"groups": ["bosses"]})).await.expect(204);
    own.delete("/-/groups/bosses").await.refused(409, "no administrator");

    // The way back in, by which even the last user can be removed.
    servers.flags =
        ["--admin-user", "boss", "--admin-password", "another"].map(String::from).into();
    servers.restart().await;
    servers.signed(&basic("boss", "another")).read("/f").await;
    servers.flags = ["--admin-password", PASSWORD].map(String::from).into();
    servers.restart().await;
    servers.signed(&basic("admin", PASSWORD)).delete("/-/users/boss").await.expect(204);
    servers.flags = vec!["--allow-anonymous".into()];
    servers.restart().await;
    servers.get("/f").await.expect(401);
    servers.webhdfs().get("/f?op=GETFILESTATUS").await.expect(401);

    // With users in the store, a server needs no flag to answer to any name.
    servers.stop(Signal::TERM).await;
    let process = Process::spawn(cassdav(&[], &["serve", "--store", &servers.store.url]));
    let plain = Site::new(servers.store.clone(), vec![process.ready().await]);
    plain.get("/f").header("Host", "files.example").await.expect(401);
}

async fn an_imported_user_stays_the_same_person(site: Site) {
    let (file, (token, hash)) = (scratch("users"), new_token().await);
    let text = format!(
        "[users.ada]\npassword = {:?}\ntokens = [{hash:?}]\ngroups = [\"staff\"]\n\
         [groups.staff]\ngrants = {{ \"/a\" = \"write\" }}\n[anonymous]\ngrants = {{ \"/p\" = \"read\" }}\n",
        password_hash().await
    );
    fs::write(&file, &text).unwrap();
    let mut company = Company::found(&site, &["--users", file.to_str().unwrap()]).await;
    join_all(["/a", "/p"].map(|folder| company.mkcol(folder))).await;
    let ada = company.signed(&basic("ada", PASSWORD));
    ada.create("/home/ada/mine", "x").await;
    let (link, (_, made)) = (ada.link("/a", json!({})).await, ada.app_token(json!({})).await);
    made.comes_to(200, "/a/").await;
    company.change("ada", json!({"disabled": true})).await.refused(409, "users file");
    ada.submit("PUT", "/-/me/password", json!({"old": PASSWORD, "new": "n"}))
        .await
        .refused(409, "settings");

    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
    let import = || company.request("POST", "/-/users").body(saved.clone());
    assert_eq!(import().await.expect(200).json(), json!({"users": 1, "groups": 2, "skipped": []}));
    assert_eq!(import().await.expect(200).json()["skipped"], json!([":anonymous", "staff", "ada"]));
    company.delete("/-/users/ada").await.refused(409, "still in the users file");

    fs::write(&file, "").unwrap();
    eventually("the file to be empty", || async {
        (company.json("/-/groups/staff").await["file_grants"] == json!({})).then_some(())
    })
    .await;
    company.servers.restart().await;
    let at = |site: &Site| site.moved_to(&company.servers);
    for site in [at(&ada), at(&made), company.servers.signed(&format!("Bearer {token}"))] {
        assert_eq!(site.read("/home/ada/mine").await, "x");
    }
    at(&link.site).get("/").await.expect(200);
    company.servers.get("/p/").await.expect(200);
}

async fn a_token_cannot_import_a_password_for_its_own_user(site: Site) {
    let (file, (token, hash)) = (scratch("users"), new_token().await);
    let text = format!("[users.ops]\ntokens = [{hash:?}]\ngrants = {{ \"/\" = \"admin\" }}\n");
    fs::write(&file, &text).unwrap();
    let company = Company::found(&site, &["--users", file.to_str().unwrap()]).await;
    let ops = company.servers.signed(&format!("Bearer {token}"));
    let with_password = format!("{text}password = {:?}\n", password_hash().await);
    ops.request("POST", "/-/users").body(with_password).await.refused(403, "a token cannot");
    assert_eq!(ops.request("POST", "/-/users").body(text).await.expect(200).json()["users"], 1);
}

async fn bad_input_is_refused_by_its_cause_and_changes_nothing(site: Site) {
    let company = Company::found(&site, &[]).await;
    for (name, body, cause) in [
        ("a:b", "{}", "colon"),
        (".a", "{}", "no dot"),
        ("%20a", "{}", "no space"),
        ("e%CC%81", "{}", "NFC"),
        ("a", "[]", "JSON object"),
        ("a", r#"{"pasword": "x"}"#, "unknown field"),
        ("a", r#"{"password": 31337}"#, "must be a string"),
        ("a", r#"{"password": ""}"#, "not empty"),
        ("a", r#"{"groups": [":anonymous"]}"#, "colon"),
        ("a", r#"{"grants": {"a": "read"}}"#, "start with /"),
        ("a", r#"{"grants": {"/a": "own"}}"#, "read, upload, write or admin"),
    ] {
        let refusal = company.put(&format!("/-/users/{name}"), body).await.refused(400, cause);
        assert!(!refusal.text().contains("31337"));
    }
    company.submit("PUT", "/-/users/admin", json!({})).await.refused(409, "flags");
    company.change("nobody", json!({})).await.refused(404, "no user");
    company.request("POST", "/-/users").body("[users.a]\nx = 1").await.refused(400, "line 2");
    assert_eq!(company.column("/-/users", "name").await, ["admin"]);

    let both = json!({"grants": {"/a": "read", "/a/": "upload"}});
    company.put("/-/users/%3Cb%3E", format!("\u{feff}{both}\r\n")).await.expect(201);
    assert_eq!(company.json("/-/users/%3Cb%3E").await["grants"], both["grants"]);
    for page in ["/-/users", "/-/users/%3Cb%3E"] {
        let page = company.get(page).header("Accept", "text/html").await.expect(200).text();
        assert!(page.contains("&#60;b&#62;") && !page.contains("<b>"), "{page}");
    }
}
