//! Single sign-on, against a provider that misbehaves to order. The guide's test has a real one.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::future::join_all;
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use serde_json::json;
use tokio::time::sleep;

use super::{
    Company,
    provider::{Provider, new_key, now, sign},
};
use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    let once = cases![Embedded:
        each_wrong_token_is_refused,
        each_wrong_callback_is_refused,
        without_word_from_the_provider_access_lasts_for_the_grace,
    ];
    cases![a_person_is_known_by_their_subject, whom_the_provider_drops_loses_access]
        .into_iter()
        .chain(once)
        .collect()
}

async fn found(site: &Site, more: &[&str]) -> (Provider, Company) {
    let provider = Provider::start().await;
    provider.set("1", "ada", &["/staff"]);
    let flags = provider.flags();
    let flags: Vec<_> = flags.iter().map(String::as_str).chain(more.iter().copied()).collect();
    let company = Company::found(site, &flags).await;
    company.mkcol("/team").await;
    company
        .submit("PUT", "/-/groups/staff", json!({"grants": {"/team": "write"}}))
        .await
        .expect(201);
    (provider, company)
}

async fn a_person_is_known_by_their_subject(site: Site) {
    let (provider, company) = found(&site, &[]).await;
    let ada = provider.sign_in(&company.servers, "1").await;
    ada.create("/home/ada/f", "hers").await;
    ada.create("/team/f", "x").await;
    ada.submit("PUT", "/-/me/password", json!({"old": "", "new": "n"}))
        .await
        .refused(409, "provider");

    // She takes another name, and others take hers, an administrator's or a folder's.
    company.mkcol("/home/projects").await;
    provider.set("1", "countess", &["staff"]);
    for (subject, wish, name) in [
        ("2", "ada", "ada-2"),
        ("3", "admin", "admin-2"),
        ("4", "projects", "projects-2"),
        ("5", "../a:b", "_a_b"),
    ] {
        provider.set(subject, wish, &[]);
        let other = provider.bearer(&company, subject);
        for reply in join_all((0..4).map(|_| other.json("/-/me"))).await {
            assert_eq!((&reply["name"], &reply["groups"]), (&json!(name), &json!([])));
        }
        other.get("/home/ada/f").await.expect(403);
    }
    assert_eq!(provider.bearer(&company, "1").read("/home/ada/f").await, "hers");

    // An access token makes nothing that outlasts it, and does not bring its deleted user back.
    let other = provider.bearer(&company, "2");
    other.app_token(json!({})).await;
    assert!(other.column("/-/me/tokens", "expires").await[0].is_string());
    company.delete("/-/users/ada-2").await.expect(204);
    other.comes_to(401, "/-/me").await;
    company.get("/-/users/ada-2").await.expect(404);

    // An administrator ties an account that exists to a subject.
    company.hire("bob", json!({})).await;
    company.change("bob", json!({"subject": "1"})).await.refused(409, "has that subject");
    company.change("bob", json!({"subject": "6"})).await.expect(204);
    provider.set("6", "robert", &[]);
    assert_eq!(provider.sign_in(&company.servers, "6").await.json("/-/me").await["name"], "bob");

    // The keys rotate.
    let old = provider.bearer(&company, "1");
    provider.state.lock().keys = vec![new_key()];
    provider.bearer(&company, "1").comes_to(200, "/team/f").await;
    old.comes_to(401, "/team/f").await;

    company.change("ada", json!({"disabled": true})).await.expect(204);
    provider.bearer(&company, "1").comes_to(401, "/team/f").await;
    let (browser, callback) = provider.authorize(&company.servers, "1", json!({})).await;
    assert!(browser.get(&callback).await.expect(401).text().contains("disabled"));
}

async fn whom_the_provider_drops_loses_access(site: Site) {
    let (provider, company) = found(&site, &["--oidc-recheck", "1s"]).await;
    let ada = provider.sign_in(&company.servers, "1").await;
    let bob = company.hire("bob", json!({})).await;
    let ((_, token), link) =
        (ada.app_token(json!({})).await, ada.link("/home/ada", json!({})).await);
    ada.share("/home/ada", json!({"user": "bob"})).await;
    let all_work = async || {
        sleep(Duration::from_millis(1100)).await;
        let sites = [&ada, &token, &ada, &token];
        join_all(sites.map(|site| site.names("/home/ada/"))).await;
        link.site.names("/").await;
    };
    // Both replicas need a check at once, and a refresh token works only once.
    all_work().await;
    let bearer = provider.bearer(&company, "1");
    bearer.comes_to(200, "/team/").await;
    provider.state.lock().is_down = true;
    all_work().await;
    bearer.comes_to(200, "/team/").await;
    provider.state.lock().is_down = false;
    provider.set("1", "ada", &[]);
    token.comes_to(403, "/team/").await;

    provider.state.lock().people.clear();
    // Her link alone is enough to have the provider asked.
    link.site.comes_to(404, "/").await;
    for site in [&ada, &token, &bearer] {
        site.comes_to(401, "/home/ada/").await;
    }
    bob.comes_to(403, "/home/ada/").await;

    provider.set("1", "ada", &[]);
    provider.sign_in(&company.servers, "1").await;
    all_work().await;
}

async fn without_word_from_the_provider_access_lasts_for_the_grace(site: Site) {
    let (provider, company) = found(&site, &["--oidc-recheck", "1s", "--oidc-grace", "3s"]).await;
    let with_refresh = provider.sign_in(&company.servers, "1").await.app_token(json!({})).await.1;
    provider.set("2", "bob", &[]);
    provider.state.lock().gives_no_refresh_tokens = true;
    let without = provider.sign_in(&company.servers, "2").await.app_token(json!({})).await.1;
    provider.state.lock().is_down = true;
    with_refresh.comes_to(401, "/-/me").await;
    without.comes_to(401, "/-/me").await;
    provider.state.lock().is_down = false;
    with_refresh.comes_to(200, "/-/me").await;
    without.get("/-/me").await.refused(401, "sign in again");
}

async fn each_wrong_token_is_refused(site: Site) {
    let (provider, company) = found(&site, &[]).await;
    let call = |token: &str| company.signed(&format!("Bearer {token}")).get("/team/");
    for (changes, cause) in [
        (json!({"exp": now() - 60}), "expired"),
        (json!({"exp": null}), "lacks the claim exp"),
        (json!({"exp": "soon"}), "lacks the claim exp"),
        (json!({"nbf": now() + 600}), "not valid yet"),
        (json!({"iss": "http://127.0.0.1/other"}), "another issuer"),
        (json!({"iss": null}), "lacks the claim iss"),
        (json!({"aud": "other"}), "another audience"),
        (json!({"aud": []}), "another audience"),
        (json!({"aud": null}), "lacks the claim aud"),
        (json!({"sub": null}), "lacks the claim sub"),
        (json!({"sub": ""}), "no subject"),
        (json!({"typ": "ID"}), "no access token"),
        (json!({"nonce": "n"}), "no access token"),
        (json!({"events": {}}), "no access token"),
    ] {
        call(&provider.token("1", changes)).await.refused(401, cause);
    }
    let (right, claims) = (
        provider.token("1", json!({"aud": ["other", "files"]})),
        provider.state.lock().claims("1", json!({})),
    );
    let (id, key) = provider.state.lock().keys[0].clone();
    let parts: Vec<_> = right.split('.').collect();
    let encode = |value: serde_json::Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let public = json!(Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap()).to_string();
    let shared = EncodingKey::from_secret(public.as_bytes()).unwrap();
    let symmetric = Header { kid: Some(id.clone()), ..Header::new(Algorithm::HS256) };
    let critical = Header {
        kid: Some(id.clone()),
        crit: Some(vec!["x".into()]),
        ..Header::new(Algorithm::ES256)
    };
    let stranger = new_key();
    let jwk = Some(Jwk::from_encoding_key(&stranger.1, Algorithm::ES256).unwrap());
    for (token, cause) in [
        (format!("{}.{}.", encode(json!({"alg": "none"})), parts[1]), "malformed"),
        (format!("{}.{}.{}", parts[0], encode(claims.clone()), parts[2]), "no key"),
        (format!("{}.{}.", parts[0], parts[1]), "no key"),
        (
            format!("{}.{}.{}", encode(json!({"alg": "RS256", "kid": id})), parts[1], parts[2]),
            "no key",
        ),
        (sign(&claims, &(id.clone(), stranger.1.clone())), "no key"),
        (
            jsonwebtoken::encode(
                &Header { jwk, ..Header::new(Algorithm::ES256) },
                &claims,
                &stranger.1,
            )
            .unwrap(),
            "no key",
        ),
        (jsonwebtoken::encode(&symmetric, &claims, &shared).unwrap(), "not supported"),
        (jsonwebtoken::encode(&critical, &claims, &key).unwrap(), "not supported"),
        ("a.b.c".to_owned(), "malformed"),
    ] {
        call(&token).await.refused(401, cause);
    }
    // A flood of unknown keys is not passed on to the provider.
    let before = provider.state.lock().fetches;
    for reply in join_all((0..50).map(|_| call(&sign(&claims, &new_key())).into_future())).await {
        reply.refused(401, "no key");
    }
    assert!(provider.state.lock().fetches - before < 10);
    assert_eq!(company.column("/-/users", "name").await, ["admin"]);
    call(&right).await.expect(200);
}

async fn each_wrong_callback_is_refused(site: Site) {
    let (provider, company) = found(&site, &[]).await;
    let refused = async |browser: &Site, callback: &str, cause: &str| {
        let reply = browser.get(callback).await.expect(401);
        assert!(reply.text().contains(cause), "{}", reply.text());
        assert!(!reply.header("set-cookie").contains("cassdav_session"));
    };
    for (changes, cause) in [
        (json!({"nonce": "other"}), "another sign-in"),
        (json!({"nonce": null}), "another sign-in"),
        (json!({"aud": "other"}), "another audience"),
        (json!({"aud": ["files", "other"], "azp": "other"}), "another client"),
        (json!({"exp": now() - 60}), "expired"),
    ] {
        let (browser, callback) = provider.authorize(&company.servers, "1", changes).await;
        refused(&browser, &callback, cause).await;
    }
    let (browser, callback) = provider.authorize(&company.servers, "1", json!({})).await;
    let (other, of_other) = provider.authorize(&company.servers, "1", json!({})).await;
    let (code, state) = (callback.split('&').next().unwrap(), of_other.split('&').nth(1).unwrap());
    refused(&company.servers, &callback, "another browser").await;
    refused(&other, &callback, "another browser").await;
    refused(&other, &format!("{of_other}&iss=http://127.0.0.1/other"), "another issuer").await;
    refused(&other, &format!("/-/oidc/callback?error=%3Cb%3E&{state}"), "refused: &#60;b&#62;")
        .await;
    // A stolen code lacks its verifier.
    refused(&other, &format!("{code}&{state}"), "invalid_grant").await;
    assert_eq!(company.column("/-/users", "name").await, ["admin"]);
    assert_eq!(other.get(&of_other).await.expect(303).header("location"), "/home/ada/");
    refused(&other, &of_other, "invalid_grant").await;

    provider.state.lock().is_down = true;
    assert!(browser.get(&callback).await.expect(503).text().contains("cannot be used"));
}
