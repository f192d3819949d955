//! Sharing with a colleague or a group.

use serde_json::{Value, json};

use super::Company;
use crate::harness::{Case, Site, moment};

pub fn cases() -> Vec<Case> {
    cases![a_share_gives_no_more_than_its_giver_holds, a_share_follows_what_was_shared]
}

async fn a_share_gives_no_more_than_its_giver_holds(site: Site) {
    let company = Company::found(&site, &[]).await;
    company.put("/docs/f?parents", "x").await.expect(201);
    let ada = company.hire("ada", json!({"grants": {"/docs": "read"}})).await;
    let (bob, cyd) = (
        company.hire("bob", json!({})).await,
        company.hire("cyd", json!({"groups": ["team"]})).await,
    );
    ada.mkcol("/home/ada/plans").await;
    for (path, members, status, cause) in [
        ("/docs", json!({"user": "bob", "access": "write"}), 403, "write grant"),
        ("/home/bob", json!({"user": "cyd"}), 403, "read grant"),
        ("/docs", json!({"user": "nobody"}), 400, "no user"),
        ("/docs", json!({"group": "nobody"}), 400, "no group"),
        ("/docs", json!({"group": ":anonymous"}), 400, "no group"),
        ("/docs", json!({"user": "bob", "group": "team"}), 400, "not both"),
        ("/docs", json!({"user": "bob", "password": "x"}), 400, "only a link"),
        ("/home/ada", json!({"user": "bob", "access": "upload"}), 400, "read or to write"),
        ("/home/ada", json!({"access": "write"}), 400, "name a user"),
        ("/docs/absent", json!({"user": "bob"}), 404, "absent"),
    ] {
        ada.ask_for_link(path, members).await.refused(status, cause);
    }
    let to_read = ada.share("/docs", json!({"user": "bob"})).await;
    let to_write = ada.share("/home/ada/plans", json!({"group": "team", "access": "write"})).await;
    bob.comes_to(200, "/docs/f").await;
    cyd.comes_to(200, "/home/ada/plans/").await;
    bob.put("/docs/g", "x").await.expect(403);
    bob.get("/home/ada/plans/").await.expect(403);
    cyd.create("/home/ada/plans/f", "x").await;
    cyd.delete("/home/ada/plans").await.refused(403, "shared with you");
    assert_eq!(cyd.names("/home/ada/").await, ["plans"]);
    assert_eq!(cyd.column("/-/shares?received", "path").await, ["/home/ada/plans"]);
    assert!(cyd.column("/-/shares", "path").await.is_empty());
    assert_eq!(ada.column("/-/shares", "user").await, [json!("bob"), Value::Null]);
    assert_eq!(company.column("/-/shares?user=ada&path=/docs", "id").await, [json!(to_read)]);
    for members in [json!({"user": "cyd"}), json!({})] {
        bob.ask_for_link("/docs", members).await.refused(403, "not yours to share");
    }
    let (_, reader) = cyd.app_token(json!({"grants": {"/home/ada/plans": "read"}})).await;
    reader.read("/home/ada/plans/f").await;
    reader.put("/home/ada/plans/f", "y").await.expect(403);

    company.change("ada", json!({"grants": {}})).await.expect(204);
    bob.comes_to(403, "/docs/f").await;
    assert!(bob.column("/-/shares?received", "id").await.is_empty());
    assert_eq!(ada.column("/-/shares", "fault").await, [json!("no_grant"), Value::Null]);
    cyd.delete(&format!("/-/shares/{to_write}")).await.expect(404);
    ada.delete(&format!("/-/shares/{to_write}")).await.expect(204);
    for site in [&cyd, &cyd, &reader] {
        site.get("/home/ada/plans/f").await.expect(403);
    }
    ada.share("/home/ada/plans", json!({"user": "bob", "expires": "2s"})).await;
    bob.comes_to(403, "/home/ada/plans/").await;
}

async fn a_share_follows_what_was_shared(site: Site) {
    let company = Company::found(&site, &[]).await;
    let (ada, bob) = (company.hire("ada", json!({})).await, company.hire("bob", json!({})).await);
    let (ada, bob) = (ada.at("/home/ada"), bob.at("/home/ada"));
    ada.put("/d/f?parents", "a draft").await.expect(201);
    let before = moment().await;
    ada.put("/d/f", "shared").await.expect(204);
    ada.create("/note", "shared").await;
    moment().await;
    let id = ada.share("/d", json!({"user": "bob"})).await;
    ada.share("/note", json!({"user": "bob", "access": "write"})).await;
    bob.comes_to(200, "/note").await;
    bob.put("/note", "edited").await.expect(204);
    // Its history is the recipient's only since it was shared.
    assert!(bob.names("/d/f?versions").await.is_empty());
    bob.get(&format!("/d/f?at={before}")).await.expect(410);
    assert_eq!(bob.names("/note?versions").await, ["note"]);

    for (from, to, file) in [("/d", "/e", "/d/f"), ("/note", "/memo", "/note")] {
        bob.comes_to(200, file).await;
        ada.transfer("MOVE", from, to).await.expect(201);
        ada.put(&format!("{file}?parents"), "classified").await.expect(201);
        for _ in 0..2 {
            bob.get(file).await.expect(403);
        }
    }
    bob.comes_to(200, "/e/f").await;
    bob.comes_to(200, "/memo").await;
    bob.at("").delete(&format!("/-/shares/{id}")).await.expect(204);
    bob.get("/e/f").await.expect(403);
}
