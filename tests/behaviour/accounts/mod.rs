//! Accounts in the store: users, groups, homes, tokens, single sign-on, colleagues and offboarding.

mod colleagues;
mod commands;
mod homes;
mod offboarding;
mod own;
pub mod provider;
mod sign_on;
mod users;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::{
    access::{PASSWORD, basic},
    harness::{Case, Request, Servers, Site, Store, eventually},
};

pub fn cases() -> Vec<Case> {
    [
        colleagues::cases(),
        commands::cases(),
        homes::cases(),
        offboarding::cases(),
        own::cases(),
        sign_on::cases(),
        users::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Servers with homes on a new store. Used as a [`Site`], they are called at the top by the administrator.
pub struct Company {
    pub servers: Servers,
    admin: Site,
}

impl Deref for Company {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.admin
    }
}

impl Company {
    pub async fn found(site: &Site, flags: &[&str]) -> Self {
        let flags = [&["--admin-password", PASSWORD, "--homes", "/home"], flags].concat();
        Self::on(Servers::at_the_top(Store::new(site.store.backend), &flags).await)
    }

    pub fn on(servers: Servers) -> Self {
        Self { admin: servers.signed(&basic("admin", PASSWORD)), servers }
    }

    /// Makes a user with [`PASSWORD`] and these members.
    pub async fn hire(&self, name: &str, mut members: Value) -> Site {
        members["password"] = PASSWORD.into();
        self.submit("PUT", &format!("/-/users/{name}"), members).await.expect(201);
        self.signed(&basic(name, PASSWORD))
    }

    pub fn change(&self, name: &str, members: Value) -> Request {
        self.submit("PATCH", &format!("/-/users/{name}"), members)
    }
}

impl Site {
    /// A request with a JSON body, for one of the server's own routes.
    pub fn submit(&self, method: &str, route: &str, body: Value) -> Request {
        self.at("").request(method, route).body(body.to_string())
    }

    /// Gives the token's id, and the site as its holder.
    pub async fn app_token(&self, mut members: Value) -> (String, Site) {
        members["name"] = members.get("name").cloned().unwrap_or(json!("a script"));
        let made = self.submit("POST", "/-/me/tokens", members).await.expect(201).json();
        let bearer = format!("Bearer {}", made["token"].as_str().unwrap());
        (made["id"].as_str().unwrap().to_owned(), self.with_cookie("").signed(&bearer))
    }

    /// Gives the share's id.
    pub async fn share(&self, path: &str, members: Value) -> String {
        self.ask_for_link(path, members).await.expect(201).json()["id"].as_str().unwrap().to_owned()
    }

    /// Waits until each replica answers a GET with this status.
    pub async fn comes_to(&self, status: u16, path: &str) {
        // In turn: one that is asked on with a wrong password goes from 401 to 429.
        for &address in &self.addresses {
            let mut replica = self.clone();
            replica.addresses = vec![address];
            let answers = || async { (replica.get(path).await.status == status).then_some(()) };
            eventually(&format!("{status} for {path}"), answers).await;
        }
    }

    /// One member of each item of a list, as in `/-/users`.
    pub async fn column(&self, route: &str, member: &str) -> Vec<Value> {
        let page = self.at("").json(route).await;
        let list = page.as_object().unwrap().values().find_map(Value::as_array).unwrap();
        list.iter().map(|item| item[member].clone()).collect()
    }
}
