//! Disabling a person, and handing over what they had.

use rustix::process::Signal;
use serde_json::json;

use super::Company;
use crate::{
    access::{PASSWORD, basic},
    harness::{Backend, Case, Servers, Site, Store, cassdav, scratch},
};

pub fn cases() -> Vec<Case> {
    cases![
        disabling_ends_everything_and_a_successor_gets_the_rest,
        a_backup_and_a_copy_carry_the_accounts
    ]
}

async fn disabling_ends_everything_and_a_successor_gets_the_rest(site: Site) {
    let company = Company::found(&site, &[]).await;
    company.put("/team/plan?parents", "x").await.expect(201);
    let team = json!({"grants": {"/team": "write"}});
    let (ada, bob) =
        (company.hire("ada", team.clone()).await, company.hire("bob", team.clone()).await);
    let (cyd, eve) = (company.hire("cyd", json!({})).await, company.hire("eve", team).await);
    ada.put("/home/ada/work/f?parents", "hers").await.expect(201);
    let session = company.servers.with_cookie(&company.servers.session("ada", PASSWORD).await);
    let ((_, token), link) =
        (ada.app_token(json!({})).await, ada.link("/home/ada/work", json!({})).await);
    ada.share("/home/ada/work", json!({"user": "cyd"})).await;
    ada.lock("/team/plan").await.expect(200);
    token.lock("/home/ada/work").await.expect(200);
    bob.lock("/team/other").await.expect(201);
    cyd.comes_to(200, "/home/ada/work/f").await;
    assert_eq!(company.column("/-/locks", "user").await, ["ada", "bob", "ada"]);
    assert_eq!(company.column("/-/locks?user=ada&path=/team", "path").await, ["/team/plan"]);
    assert_eq!(bob.column("/-/locks", "path").await, ["/team/other"]);

    company.change("ada", json!({"hand_over_to": "bob"})).await.refused(409, "disabled");
    company
        .change("ada", json!({"disabled": true, "hand_over_to": "nobody"}))
        .await
        .refused(400, "no other");
    ada.get("/-/me").await.expect(200);
    company.change("ada", json!({"disabled": true})).await.expect(204);
    bob.put("/team/plan", "y").await.expect(204);
    assert_eq!(company.column("/-/locks", "user").await, ["bob"]);
    for site in [&ada, &session, &token] {
        site.comes_to(401, "/team/plan").await;
    }
    link.site.comes_to(404, "/f").await;
    cyd.comes_to(403, "/home/ada/work/f").await;
    assert_eq!(company.column("/-/shares?user=ada", "fault").await, ["no_creator"; 2]);

    for _ in 0..2 {
        company.change("ada", json!({"hand_over_to": "bob"})).await.expect(204);
    }
    assert_eq!(bob.read("/home/bob/ada/work/f").await, "hers");
    assert_eq!(bob.column("/-/shares", "path").await, ["/home/bob/ada/work"; 2]);
    link.site.comes_to(200, "/f").await;
    cyd.comes_to(200, "/home/bob/ada/work/f").await;

    // Enabling someone lets them sign in, and brings back nothing that had ended.
    eve.create("/home/eve/f", "x").await;
    let session = company.servers.with_cookie(&company.servers.session("eve", PASSWORD).await);
    let ((_, token), link) = (eve.app_token(json!({})).await, eve.link("/team", json!({})).await);
    for disabled in [true, false] {
        company.change("eve", json!({"disabled": disabled})).await.expect(204);
    }
    eve.comes_to(200, "/home/eve/f").await;
    session.comes_to(401, "/team/").await;
    token.comes_to(401, "/team/").await;
    link.site.comes_to(404, "/").await;
    assert!(
        eve.column("/-/me/tokens", "id").await.is_empty()
            && eve.column("/-/shares", "id").await.is_empty()
    );
}

async fn a_backup_and_a_copy_carry_the_accounts(site: Site) {
    let company = Company::found(&site, &[]).await;
    company.submit("PUT", "/-/groups/staff", json!({"grants": {"/": "admin"}})).await.expect(201);
    let (ada, bob) = (
        company.hire("ada", json!({"groups": ["staff"]})).await,
        company.hire("bob", json!({})).await,
    );
    let (cyd, gone) = (company.hire("cyd", json!({})).await, company.hire("gone", json!({})).await);
    bob.put("/home/bob/d/f?parents", "x").await.expect(201);
    bob.share("/home/bob/d", json!({"user": "cyd"})).await;
    let (_, token) = bob.app_token(json!({})).await;
    company.change("gone", json!({"disabled": true})).await.expect(204);

    let run = async |arguments: &[&str]| {
        let mut command = cassdav(&[], arguments);
        let output =
            command.env("CASSDAV_CREDENTIALS", format!("admin:{PASSWORD}")).output().await.unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{said}");
        said
    };
    let (folder, [restored, copied]) =
        (scratch("backups"), [(); 2].map(|()| Store::new(Backend::Embedded)));
    let folder = folder.to_str().unwrap();
    run(&["backup", &company.url("/"), folder]).await;
    assert!(
        run(&["restore", folder, "--store", &restored.url])
            .await
            .contains("end again what was ended")
    );
    company.servers.stop(Signal::TERM).await;
    run(&["copy", &company.store.url, &copied.url]).await;
    for store in [restored, copied] {
        let servers = Servers::at_the_top(store, &["--homes", "/home"]).await;
        for site in [&ada, &bob, &cyd, &token] {
            assert_eq!(site.moved_to(&servers).read("/home/bob/d/f").await, "x");
        }
        for site in [&gone, &servers, &servers.signed(&basic("admin", PASSWORD))] {
            site.moved_to(&servers).get("/").await.expect(401);
        }
        servers.stop(Signal::TERM).await;
        assert_eq!(servers.store.fsck(&[]).await["clean"], true);
    }
}
