//! An identity provider on loopback, which says whatever a case has it say.

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::{
    access::basic,
    harness::{Reply, Site},
};

pub const CLIENT: &str = "files";
const SECRET: &str = "a+secret";

pub struct Provider {
    pub state: Arc<Mutex<State>>,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct State {
    pub issuer: String,
    /// The last one signs.
    pub keys: Vec<(String, EncodingKey)>,
    pub is_down: bool,
    /// The claims of each subject who is known.
    pub people: HashMap<String, Value>,
    pub fetches: usize,
    pub gives_no_refresh_tokens: bool,
    /// Each with its challenge and the ID token that it is good for.
    codes: HashMap<String, (String, Value)>,
    /// Each works once.
    refresh_tokens: HashMap<String, String>,
}

pub fn new_key() -> (String, EncodingKey) {
    let pair = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &SystemRandom::new());
    (fastrand::u64(..).to_string(), EncodingKey::from_ec_der(pair.unwrap().as_ref()))
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub fn sign(claims: &Value, (id, key): &(String, EncodingKey)) -> String {
    let header = Header { kid: Some(id.clone()), ..Header::new(Algorithm::ES256) };
    jsonwebtoken::encode(&header, claims, key).unwrap()
}

impl Provider {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = format!("http://{}/realm", listener.local_addr().unwrap());
        let state =
            Arc::new(Mutex::new(State { issuer, keys: vec![new_key()], ..State::default() }));
        let shared = state.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, body: String| {
            let (status, answer) = shared.lock().answer(uri.path(), &headers, &body);
            (StatusCode::from_u16(status).unwrap(), answer.to_string())
        };
        let serving =
            async { axum::serve(listener, Router::new().fallback(answer)).await.unwrap() };
        Self { state, _serving: AbortOnDropHandle::new(tokio::spawn(serving)) }
    }

    pub fn flags(&self) -> Vec<String> {
        let issuer = self.state.lock().issuer.clone();
        let flags =
            ["--oidc-issuer", &issuer, "--oidc-client-id", CLIENT, "--oidc-client-secret", SECRET];
        flags.map(String::from).into()
    }

    pub fn set(&self, subject: &str, name: &str, groups: &[&str]) {
        let claims = json!({"preferred_username": name, "groups": groups});
        self.state.lock().people.insert(subject.to_owned(), claims);
    }

    /// A right access token, with these claims in place of its own. `null` leaves one out.
    pub fn token(&self, subject: &str, changes: Value) -> String {
        let state = self.state.lock();
        sign(&state.claims(subject, changes), state.keys.last().unwrap())
    }

    pub fn bearer(&self, site: &Site, subject: &str) -> Site {
        site.signed(&format!("Bearer {}", self.token(subject, json!({}))))
    }

    /// Begins a sign-in, and gives the callback's URL with the site as the browser that has its cookie.
    pub async fn authorize(&self, site: &Site, subject: &str, changes: Value) -> (Site, String) {
        let started = site.at("").get("/-/oidc/start").await.expect(303);
        let url = Url::parse(started.header("location")).unwrap();
        let query: HashMap<_, _> = url.query_pairs().into_owned().collect();
        assert!(
            query["redirect_uri"].ends_with("/-/oidc/callback") && query["client_id"] == CLIENT
        );
        let (code, state) = (fastrand::u64(..).to_string(), &mut *self.state.lock());
        let mut claims = state.claims(subject, json!({"nonce": query["nonce"]}));
        apply(&mut claims, changes);
        state.codes.insert(code.clone(), (query["code_challenge"].clone(), claims));
        let browser = site.at("").with_cookie(cookie(&started));
        (browser, format!("/-/oidc/callback?code={code}&state={}", query["state"]))
    }

    /// The site as a browser that has signed in. With two replicas, the callback meets the other.
    pub async fn sign_in(&self, site: &Site, subject: &str) -> Site {
        let (browser, callback) = self.authorize(site, subject, json!({})).await;
        browser.url("/");
        site.with_cookie(cookie(&browser.get(&callback).await.expect(303)))
    }
}

fn cookie(reply: &Reply) -> &str {
    reply.header("set-cookie").split(';').next().unwrap()
}

fn apply(claims: &mut Value, changes: Value) {
    let claims = claims.as_object_mut().unwrap();
    claims.extend(changes.as_object().unwrap().clone());
    claims.retain(|_, value| !value.is_null());
}

impl State {
    pub fn claims(&self, subject: &str, changes: Value) -> Value {
        let mut claims = json!({"iss": self.issuer, "aud": CLIENT, "sub": subject, "iat": now(), "exp": now() + 600});
        apply(&mut claims, self.people[subject].clone());
        apply(&mut claims, changes);
        claims
    }

    fn answer(&mut self, path: &str, headers: &HeaderMap, body: &str) -> (u16, Value) {
        let at = |name: &str| format!("{}/{name}", self.issuer);
        match path {
            _ if self.is_down => (503, json!({})),
            "/realm/.well-known/openid-configuration" => (
                200,
                json!({
                    "issuer": self.issuer, "authorization_endpoint": at("auth"), "token_endpoint": at("token"), "jwks_uri": at("keys"),
                }),
            ),
            "/realm/keys" => {
                self.fetches += 1;
                let public = |(id, key): &(String, EncodingKey)| {
                    let mut key = json!(Jwk::from_encoding_key(key, Algorithm::ES256).unwrap());
                    key["kid"] = id.as_str().into();
                    key
                };
                let odd = json!({"kty": "unheard of", "use": "enc"});
                (200, json!({"keys": self.keys.iter().map(public).chain([odd]).collect::<Value>()}))
            }
            "/realm/token" if headers["authorization"] != basic(CLIENT, "a%2Bsecret") => {
                (401, json!({"error": "invalid_client"}))
            }
            "/realm/token" => {
                self.redeem(body).map_or((400, json!({"error": "invalid_grant"})), |it| (200, it))
            }
            _ => (404, json!({})),
        }
    }

    fn redeem(&mut self, form: &str) -> Option<Value> {
        let form: HashMap<_, _> =
            url::form_urlencoded::parse(form.as_bytes()).into_owned().collect();
        let claims = match form.get("refresh_token") {
            Some(token) => {
                let subject =
                    self.refresh_tokens.remove(token).filter(|it| self.people.contains_key(it))?;
                self.claims(&subject, json!({}))
            }
            None => {
                let (challenge, claims) = self.codes.remove(&form["code"])?;
                (challenge == URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"])))
                    .then_some(claims)?
            }
        };
        let refresh = (!self.gives_no_refresh_tokens).then(|| fastrand::u64(..).to_string());
        self.refresh_tokens.extend(refresh.clone().zip(claims["sub"].as_str().map(str::to_owned)));
        Some(json!({"id_token": sign(&claims, self.keys.last()?), "refresh_token": refresh}))
    }
}
