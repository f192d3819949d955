//! What is recorded, and for how long.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::told;
use crate::{
    access::{PASSWORD, basic},
    accounts::Company,
    harness::{Backend, Case, Servers, Site, Store, cassdav, eventually, moment},
    tus::Tus,
};

pub fn cases() -> Vec<Case> {
    let everywhere = cases![
        each_change_is_one_event_in_every_protocol,
        access_is_recorded_and_no_secret,
        a_copy_of_the_store_carries_the_events,
    ];
    let embedded = cases![Embedded: events_go_in_time_and_purged_names_with_them];
    everywhere.into_iter().chain(embedded).collect()
}

async fn each_change_is_one_event_in_every_protocol(site: Site) {
    let (top, hadoop) = (site.href(""), site.webhdfs());
    let feed = format!("/-/changes?path={top}");
    let cursor = site.at("").json(&feed).await["next"].as_str().unwrap().to_owned();
    site.mkcol("/a").await;
    site.create("/a/f", "one").await;
    site.put("/a/f", vec![0; 300_000]).await.expect(204);
    site.put("/a/f", "refused").header("If-None-Match", "*").await.expect(412);
    site.request("POST", "/a/f?append").body("more").await.expect(204);
    let etag = site.json("/a/f?stat").await["etag"].clone();
    site.request("PATCH", "/a").body(r#"{"hidden": true}"#).await.expect(200);
    site.transfer("MOVE", "/a/f", "/g").await.expect(201);
    site.transfer("COPY", "/g", "/a/f").await.expect(201);
    site.transfer("COPY", "/a", "/b").await.expect(201);
    site.transfer("MOVE", "/b", "/c").await.expect(201);
    site.lock("/locked").await.expect(201);
    site.lock("/a/f").await.expect(200);
    Tus::of(&site).begin("/resumed", 0).await;
    hadoop.put("/hadoop?op=MKDIRS", "").await.expect(200);
    site.delete("/c").await.expect(204);
    let version = site.json("/?deleted").await["entries"][0]["version"].clone();
    site.request("POST", &format!("/c?restore={}", version.as_str().unwrap())).await.expect(201);
    site.delete("/g?purge").await.expect(204);
    site.delete("/resumed").await.expect(204);
    site.delete("/hadoop").await.expect(204);
    for _ in 0..2 {
        site.delete("/?deleted").await.expect(204);
    }
    let expected = [
        "create true",
        "create /a true",
        "create /a/f false 3",
        "update /a/f false 300000",
        "update /a/f false 300004",
        "update /a true",
        "move /a/f /g false 300004",
        "copy /g /a/f false 300004",
        "copy /a /b true",
        "move /b /c true",
        "create /locked false 0",
        "create /resumed false 0",
        "create /hadoop true",
        "delete /c true",
        "restore /c true",
        "purge /g false 300004",
        "delete /resumed false 0",
        "delete /hadoop true",
        "purge true",
    ];
    let events = site.audit(&format!("path={top}"), expected.len()).await;
    let lines = told(&events, &["op", "path", "to", "directory", "size"], &top);
    assert_eq!(Vec::from_iter(lines.iter().map(|it| it.replace("  ", " "))), expected);
    assert_eq!(events[4]["etag"], etag);

    let in_feed = || async {
        let page = site.at("").json(&format!("{feed}&since={cursor}")).await;
        let mut items = page["changes"].as_array().unwrap().clone();
        items.retain_mut(|it| {
            it.as_object_mut().unwrap().remove("tree").is_some() && it["id"].is_string()
        });
        items.retain(|it| it["id"] != events[0]["id"]);
        (items == events[1..]).then_some(())
    };
    eventually("the feed to have the same events", in_feed).await;
}

async fn access_is_recorded_and_no_secret(site: Site) {
    let company = Company::found(&site, &["--hook-allow", "127.0.0.1"]).await;
    let ada = company.hire("ada", json!({})).await;
    company.signed(&basic("ada", "classified-guess")).get("/").await.expect(401);
    company.signed(&basic("classified-typo", "x")).get("/").await.expect(401);
    ada.create("/home/ada/f", "").await;
    let then = moment().await;
    let made = ada.submit("POST", "/-/me/tokens", json!({"name": "sync"})).await.expect(201).json();
    let token = ada.signed(&format!("Bearer {}", made["token"].as_str().unwrap()));
    token.comes_to(200, "/home/ada/").await;
    token.transfer("MOVE", "/home/ada/f", "/home/ada/g").await.expect(201);
    let link =
        ada.link("/home/ada", json!({"access": "upload", "password": "classified-link"})).await;
    link.site.signed(&basic("", "classified-link")).create("/dropped", "").await;
    let cookie = company.servers.session("ada", PASSWORD).await;
    company
        .change("ada", json!({"password": "classified-new", "groups": ["staff"]}))
        .await
        .expect(204);
    company.submit("PUT", "/-/groups/staff", json!({"grants": {"/": "read"}})).await.expect(201);
    company.submit("PATCH", "/home/ada", json!({"rules": {"quota_files": 9}})).await.expect(200);
    company.start_rewind("/home/ada/", &then).await;
    company.request("POST", "/-/backups").await.expect(201);
    let url = "http://me:classified@127.0.0.1:1/classified?classified";
    let hook = company
        .submit("POST", "/-/hooks", json!({"path": "/none", "url": url}))
        .await
        .expect(201)
        .json();
    company.delete(&format!("/-/hooks/{}", hook["id"].as_str().unwrap())).await.expect(204);
    company.delete("/-/groups/staff").await.expect(204);
    company.delete("/-/users/ada").await.expect(204);

    let of_access = "op=user_create,user_update,user_delete,group_update,group_delete,token_create,token_revoke,\
                     share_create,share_revoke,rules_update,rewind,backup,hook_create,hook_delete";
    let expected = [
        "user_create admin ada",
        "token_create ada sync",
        "share_create ada /home/ada upload",
        r#"user_update admin ada ["password","groups"]"#,
        "group_update admin staff",
        "rules_update admin /home/ada 9",
        "rewind admin /home/ada",
        "backup admin",
        "hook_create admin /none http://127.0.0.1:1",
        "hook_delete admin /none http://127.0.0.1:1",
        "group_delete admin staff",
        r#"user_update admin ada ["groups"]"#,
        "token_revoke admin sync",
        "user_delete admin ada",
        "share_revoke /home/ada upload",
    ];
    let details =
        ["name", "access", "changed", "quota_files", "origin"].map(|it| format!("details/{it}"));
    let members: Vec<_> =
        ["op", "user", "path"].into_iter().chain(details.iter().map(|it| &**it)).collect();
    assert_eq!(told(&company.audit(of_access, expected.len()).await, &members, ""), expected);

    let failures = company.audit("op=sign_in_failure", 2).await;
    assert_eq!(told(&failures, &["user", "details/address"], ""), ["ada 127.0.0.1", "127.0.0.1"]);
    let sign_ins = told(&company.audit("op=sign_in&user=ada", 3).await, &["details/method"], "");
    // Once for each credential on each replica, and once for the session.
    assert!(sign_ins.contains(&"token".to_owned()) && sign_ins.len() <= 5, "{sign_ins:?}");
    assert_eq!(company.audit("op=move&user=ada", 1).await[0]["token"], made["id"]);
    let dropped = &company.audit("op=create&path=/home/ada/dropped", 1).await[0];
    assert_eq!(dropped["link"], link.id);

    let all = Value::from(company.audit("", 0).await).to_string();
    let secrets = [&made["token"], &hook["secret"]].map(|it| it.as_str().unwrap());
    let (link_secret, session) = (link.site.href(""), cookie.rsplit('=').next().unwrap());
    for secret in secrets.into_iter().chain([
        "classified",
        "argon2",
        link_secret.rsplit('/').next().unwrap(),
        session,
    ]) {
        assert!(!all.contains(secret), "{secret} is in {all}");
    }
}

/// The source is killed, so its last events are only in receipts.
async fn a_copy_of_the_store_carries_the_events(site: Site) {
    let (from, to) = (site.isolated(&[]).await, Store::new(Backend::Embedded));
    for number in 0..30 {
        from.create(&format!("/{number:02}"), "").await;
    }
    from.stop(Signal::KILL).await;
    let copy = || async {
        let ending = cassdav(&[], &["copy", &from.store.url, &to.url]).output().await.unwrap();
        ending.status.success().then_some(())
    };
    eventually("the source to count as unused", copy).await;
    to.gc().await;
    let report = to.fsck(&[]).await;
    assert!(report["clean"] == true && report["events"] == 31, "{report}");
    let events = Servers::at_the_top(to, &[]).await.audit("op=create", 31).await;
    let expected: Vec<_> = (0..30).map(|number| format!("/{number:02}")).collect();
    assert_eq!(told(&events[1..], &["path"], &from.href("")), expected);
}

async fn events_go_in_time_and_purged_names_with_them(site: Site) {
    let servers = site.isolated(&["--events-keep", "2s"]).await;
    let cursor = servers.at("").json("/-/changes").await["next"].clone();
    servers.create("/classified", "").await;
    servers.delete("/classified?purge").await.expect(204);
    let is_gone = || async { servers.audit("", 0).await.is_empty().then_some(()) };
    eventually("the events to go", is_gone).await;
    let feed = servers.at("").get(&format!("/-/changes?since={}", cursor.as_str().unwrap()));
    feed.await.refused(410, "list everything");
    servers.stop(Signal::TERM).await;
    let is_dropped = || async {
        servers.store.gc().await;
        (servers.store.fsck(&[]).await["events"] == 0).then_some(())
    };
    eventually("the store to drop them", is_dropped).await;
}
