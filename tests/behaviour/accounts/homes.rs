//! Homes.

use futures_util::future::join_all;
use serde_json::json;

use super::Company;
use crate::{
    access::PASSWORD,
    harness::{Case, Site, eventually, moment},
};

pub fn cases() -> Vec<Case> {
    cases![a_home_is_made_on_first_use_and_stays, a_later_namesake_inherits_nothing]
}

async fn a_home_is_made_on_first_use_and_stays(site: Site) {
    let company = Company::found(&site, &["--home-quota", "1KiB"]).await;
    let (ada, bob) = (company.hire("ada", json!({})).await, company.hire("bob", json!({})).await);
    company.get("/home").await.expect(404);
    let names: Vec<_> = (0..8).map(|number| format!("/home/ada/{number}")).collect();
    join_all(names.iter().map(|name| ada.create(name, "x"))).await;
    let home = ada.json("/home/ada?stat").await;
    assert_eq!((&home["rules"]["quota_bytes"], &home["owner"]), (&json!(1024), &json!("ada")));
    ada.put("/home/ada/big", vec![0; 2000]).await.expect(507);
    assert_eq!(
        company.servers.sign_in("ada", PASSWORD, "/").await.header("location"),
        "/home/ada/"
    );
    assert_eq!(company.servers.sign_in("ada", PASSWORD, "/-/me").await.header("location"), "/-/me");
    bob.get("/home/ada/0").await.expect(403);
    assert_eq!(bob.names("/home/").await, ["bob"]);

    let unlimited = json!({"rules": {"quota_bytes": null}});
    ada.submit("PATCH", "/home/ada", unlimited.clone()).await.expect(403);
    company.submit("PATCH", "/home/ada", unlimited).await.expect(200);
    ada.delete("/home/ada").await.refused(403, "your home");
    ada.transfer("MOVE", "/home/ada", "/home/ada2").await.refused(403, "your home");
    ada.transfer("COPY", "/home/ada/0", "/home/ada").await.refused(403, "your home");
    ada.webhdfs().delete("/home/ada?op=DELETE&recursive=true").await.expect(403);

    // Nobody is rid of a quota by making their home anew.
    company.delete("/home/bob").await.expect(204);
    bob.request("MKCOL", "/home/bob").await;
    let has_quota = || async {
        let home = bob.get("/home/bob?stat").await;
        (home.status == 200 && home.json()["rules"]["quota_bytes"] == 1024).then_some(())
    };
    eventually("the home to have its quota", has_quota).await;
    ada.create("/home/ada/big", vec![0; 2000]).await;

    // What once had the name is not.
    company.put("/home/dan/classified?parents", "").await.expect(201);
    let then = moment().await;
    company.delete("/home/dan").await.expect(204);
    company.hire("dan", json!({})).await.get(&format!("/home/dan/?at={then}")).await.expect(410);

    // A folder that was made for someone beforehand is theirs, with its past.
    company.put("/home/cyd/f?parents", "first").await.expect(201);
    company.put("/home/cyd/f", "second").await.expect(204);
    assert_eq!(company.hire("cyd", json!({})).await.names("/home/cyd/f?versions").await, ["f"]);
}

async fn a_later_namesake_inherits_nothing(site: Site) {
    let company = Company::found(&site, &[]).await;
    let bob = company.hire("bob", json!({})).await;
    bob.mkcol("/home/bob/for-ada").await;
    for (name, is_in_trash) in [("ada", false), ("eve", true)] {
        let (old, home) = (company.hire(name, json!({})).await, format!("/home/{name}"));
        let file = format!("{home}/diary");
        old.create(&file, "classified").await;
        old.put(&file, "classified too").await.expect(204);
        old.create(&format!("{home}/gone"), "classified").await;
        old.delete(&format!("{home}/gone")).await.expect(204);
        bob.share("/home/bob/for-ada", json!({"user": name})).await;
        let ((_, token), then) = (old.app_token(json!({})).await, moment().await);
        company.delete(&format!("/-/users/{name}")).await.expect(204);
        let mut versions = Vec::new();
        if is_in_trash {
            company.delete(&home).await.expect(204);
            versions = company.column("/home/?deleted", "version").await;
        }

        let new = company.hire(name, json!({})).await;
        token.comes_to(401, &file).await;
        for _ in 0..2 {
            assert!(new.names(&format!("{home}/")).await.is_empty());
        }
        for view in [
            format!("{home}/?deleted&recursive"),
            "/?deleted&recursive".into(),
            format!("{home}?versions&predecessors"),
        ] {
            assert_eq!(new.names(&view).await, [""; 0], "{view}");
        }
        assert_eq!(new.names(&format!("/?recursive&at={then}")).await, ["home"]);
        new.get(&format!("{file}?versions&predecessors")).await.expect(404);
        new.get(&format!("{file}?at={then}")).await.refused(410, "for you");
        new.get(&format!("{home}/?zip&at={then}")).await.expect(410);
        new.request("POST", &format!("{home}/?rewind={then}")).await.expect(410);
        new.transfer("COPY", &format!("{file}?at={then}"), &format!("{home}/x")).await.expect(410);
        for version in versions.iter().map(|it| it.as_str().unwrap()) {
            new.get(&format!("{file}?version={version}")).await.expect(404);
            new.get(&format!("{home}/?version={version}")).await.expect(404);
            let restore =
                new.transfer("POST", &format!("{home}?restore={version}"), &format!("{home}/x"));
            restore.await.expect(404);
        }
        new.get("/home/bob/for-ada/").await.expect(403);

        // Their own past is theirs.
        new.create(&file, "new").await;
        let since = moment().await;
        new.put(&file, "newer").await.expect(204);
        assert_eq!(new.read(&format!("{file}?at={since}")).await, "new");
        assert_eq!(new.names(&format!("{file}?versions")).await.len(), 1);
    }
    let former = company.names("/home/.former/").await;
    assert_eq!(company.read(&format!("/home/.former/{}/diary", former[0])).await, "classified too");
    assert!(bob.column("/-/shares", "id").await.is_empty());
}
