//! One's own password, sessions and app tokens.

use serde_json::{Value, json};

use super::Company;
use crate::{
    access::{PASSWORD, basic},
    harness::{Case, Site, eventually},
};

pub fn cases() -> Vec<Case> {
    cases![a_user_changes_their_password_and_ends_sessions, a_token_only_narrows]
}

async fn a_user_changes_their_password_and_ends_sessions(site: Site) {
    let company = Company::found(&site, &[]).await;
    let (ada, bob) = (company.hire("ada", json!({})).await, company.hire("bob", json!({})).await);
    let browser =
        async || company.servers.with_cookie(&company.servers.session("ada", PASSWORD).await);
    let (first, second, third) = (browser().await, browser().await, browser().await);
    assert_eq!(second.column("/-/me/sessions", "current").await, [false, true, false]);
    assert_eq!(ada.column("/-/me/sessions", "address").await, ["127.0.0.1"; 3]);
    first.comes_to(200, "/-/me").await;
    let of_first =
        format!("/-/me/sessions/{}", ada.column("/-/me/sessions", "id").await[0].as_str().unwrap());
    bob.delete(&of_first).await.refused(404, "no session");
    second.delete(&of_first).await.expect(204);
    for _ in 0..2 {
        first.get("/-/me").await.expect(401);
        third.get("/-/me").await.expect(200);
    }

    let (_, token) = ada.app_token(json!({})).await;
    let change = |site: &Site, old: &str| {
        site.submit("PUT", "/-/me/password", json!({"old": old, "new": "fresh"}))
    };
    change(&ada, "wrong").await.refused(403, "old password");
    change(&token, PASSWORD).await.refused(403, "a token cannot");
    token.get("/-/me/sessions").await.refused(403, "a token cannot");
    let changed = change(&second, PASSWORD).await.expect(204);
    let renewed =
        company.servers.with_cookie(changed.header("set-cookie").split(';').next().unwrap());
    for _ in 0..2 {
        for site in [&company.signed(&basic("ada", "fresh")), &renewed, &token] {
            site.get("/-/me").await.expect(200);
        }
    }
    for site in [&ada, &second, &third] {
        site.comes_to(401, "/-/me").await;
    }
    assert_eq!(renewed.column("/-/me/sessions", "current").await, [true]);
}

async fn a_token_only_narrows(site: Site) {
    let company = Company::found(&site, &[]).await;
    for folder in ["/a", "/a/b", "/c"] {
        company.mkcol(folder).await;
    }
    let ada = company.hire("ada", json!({"grants": {"/a": "write", "/c": "read"}})).await;
    let ask = |site: &Site, mut members: Value| {
        members["name"] = "t".into();
        site.submit("POST", "/-/me/tokens", members)
    };
    for grants in [json!({"/": "read"}), json!({"/c": "write"}), json!({"/a": "admin"})] {
        ask(&ada, json!({"grants": grants})).await.refused(403, "only narrow");
    }
    ask(&ada, json!({"expires": "2001-01-01T00:00:00Z"})).await.refused(400, "has passed");
    ada.submit("POST", "/-/me/tokens", json!({})).await.refused(400, "name");

    let (id, narrow) = ada.app_token(json!({"expires": "1h", "grants": {"/a/b": "write"}})).await;
    assert_eq!(ada.column("/-/me/tokens", "last_used").await, [Value::Null]);
    assert!(narrow.ask_for_link("/a/b", json!({})).await.expect(201).json()["expires"].is_string());
    for name in ["/a/b/1", "/a/b/2"] {
        narrow.create(name, "x").await;
    }
    for path in ["/c/", "/home/ada/"] {
        narrow.get(path).await.expect(403);
    }
    narrow.put("/a/f", "x").await.expect(403);
    let is_used = || async { ada.column("/-/me/tokens", "last_used").await[0].as_str().map(drop) };
    eventually("the token's use to show", is_used).await;
    let outside = ada.link("/c", json!({})).await;
    narrow.revoke(&outside).await.expect(404);

    // What it makes is no wider, lasts no longer, and ends with it.
    ask(&narrow, json!({"grants": {"/a": "write"}})).await.refused(403, "only narrow");
    let (_, child) = narrow.app_token(json!({"expires": "1y"})).await;
    let (wide_id, wide) = ada.app_token(json!({})).await;
    for member in ["expires", "grants"] {
        let mut all = ada.column("/-/me/tokens", member).await;
        // Tokens that were made at one instant come in any order.
        all.sort_by_key(Value::is_null);
        assert!(!all[0].is_null() && all[0] == all[1] && all[2].is_null(), "{all:?}");
    }
    child.get("/c/").await.expect(403);
    narrow.delete(&format!("/-/me/tokens/{wide_id}")).await.expect(404);
    let secret = ask(&ada, json!({"grants": {"/c": "read"}})).await.expect(201).json();
    let secret = secret["token"].as_str().unwrap();
    let in_browser = company.servers.with_cookie(&company.servers.session("ada", secret).await);
    in_browser.get("/a/b/1").await.expect(403);
    in_browser
        .submit("PUT", "/-/me/password", json!({"old": PASSWORD, "new": "n"}))
        .await
        .expect(403);
    assert!(!ada.get("/-/me/tokens").await.text().contains(secret));

    company.change("ada", json!({"grants": {"/a": "read"}})).await.expect(204);
    let is_refused = || async { (narrow.put("/a/b/1", "y").await.status == 403).then_some(()) };
    eventually("the token to lose what its user has lost", is_refused).await;
    ada.delete(&format!("/-/me/tokens/{id}")).await.expect(204);
    narrow.comes_to(401, "/a/b/1").await;
    child.comes_to(401, "/a/b/1").await;
    wide.comes_to(200, "/a/b/1").await;
    ada.app_token(json!({"expires": "1s"})).await.1.comes_to(401, "/a/b/1").await;

    // One of the administrator from the flags, who cannot be given another way in by it.
    let (_, of_admin) = company.app_token(json!({})).await;
    for _ in 0..2 {
        of_admin.get("/-/users").await.expect(200);
    }
    let boss =
        company.hire("boss", json!({"grants": {"/": "admin"}})).await.app_token(json!({})).await.1;
    boss.submit("PATCH", "/-/users/boss", json!({"password": "n"}))
        .await
        .refused(403, "a token cannot");
}
