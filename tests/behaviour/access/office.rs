//! Servers with a users file, and its users.

use std::{
    fs,
    path::PathBuf,
    process::{Output, Stdio},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{io::AsyncWriteExt, sync::OnceCell};

use crate::{
    accounts::provider::Provider,
    harness::{Backend, Request, Servers, Site, Store, cassdav, eventually, scratch},
};

pub const PASSWORD: &str = "pass: wörd";

/// `@` stands for the case's folder. Every user has [`PASSWORD`].
const USERS: &str = r#"
[users.root]
grants = { "/" = "admin" }
[users.keeper]
grants = { "@/a" = "admin" }
[users.writer]
groups = ["staff", "choir"]
tokens = ["TOKEN"]
[users.colleague]
groups = ["staff"]
[users.reader]
grants = { "@/a" = "read" }
[users.uploader]
grants = { "@/a" = "upload" }
[users.courier]
grants = { "@/a" = "upload", "@/ab" = "read" }
[users.deep]
grants = { "@/a/x/y" = "write", "@/a/f" = "read", "@/ab" = "upload", "@/new/home" = "write" }
[users.stranger]
[groups.staff]
grants = { "@/a" = "write" }
[anonymous]
grants = { "@/public" = "read" }
"#;

/// A store has one set of users, so offices cannot share a keyspace. They take turns at a few.
static VACANT: Mutex<Vec<Store>> = Mutex::new(Vec::new());

pub struct Office {
    /// Used as a [`Site`], they are called anonymously.
    pub servers: Servers,
    pub file: PathBuf,
    pub root: Site,
    /// The writer's.
    pub token: String,
    pub provider: Provider,
    _lease: Lease,
}

struct Lease(Store);

impl Drop for Lease {
    fn drop(&mut self) {
        VACANT.lock().extend((self.0.backend == Backend::Cassandra).then(|| self.0.clone()));
    }
}

impl Office {
    /// It has the folders `/a`, `/ab` and `/public`.
    pub async fn open(site: &Site) -> Self {
        // Only once the servers have made the case's folder can the grants name it.
        let file = scratch("users");
        let password = format!("password = {:?}\n", password_hash().await);
        let users = USERS.lines().filter(|line| line.starts_with("[users."));
        let users: String = users.map(|line| format!("{line}\n{password}")).collect();
        fs::write(&file, format!("anonymous.grants = {{ \"/\" = \"write\" }}\n{users}")).unwrap();
        let backend = site.store.backend;
        let vacant = (backend == Backend::Cassandra).then(|| VACANT.lock().pop()).flatten();
        let store = vacant.unwrap_or_else(|| Store::new(backend));
        let provider = Provider::start().await;
        let flags = provider.flags();
        let flags = flags.iter().map(String::as_str).chain(["--users", file.to_str().unwrap()]);
        let servers = Servers::start(store.clone(), &flags.collect::<Vec<_>>()).await;
        for folder in ["/a", "/ab", "/public"] {
            servers.mkcol(folder).await;
        }
        let (token, token_hash) = new_token().await;
        let lines = USERS.lines().map(|line| match line.starts_with("[users.") {
            true => format!("{line}\n{password}"),
            false => line.replace('@', &servers.href("")).replace("TOKEN", &token_hash) + "\n",
        });
        let text: String = lines.collect();
        let root = servers.signed(&basic("root", PASSWORD));
        let office = Self { servers, file, root, token, provider, _lease: Lease(store) };
        office.rewrite(|_| text).await;
        office
    }

    pub fn user(&self, name: &str) -> Site {
        self.servers.signed(&basic(name, PASSWORD))
    }

    /// Edits the users file, and waits until every replica has taken it.
    pub async fn rewrite(&self, edit: impl FnOnce(String) -> String) {
        let text = edit(fs::read_to_string(&self.file).unwrap());
        self.until_logged("reloaded the users", || fs::write(&self.file, text).unwrap()).await;
    }

    pub async fn until_logged(&self, text: &str, action: impl FnOnce()) {
        let processes = &self.servers.processes;
        let counts = || processes.iter().map(|process| process.log().matches(text).count());
        let before: Vec<_> = counts().collect();
        action();
        let all = || counts().zip(&before).all(|(now, before)| now > *before);
        eventually(text, || async { all().then_some(()) }).await;
    }

    pub fn logs(&self) -> String {
        self.servers.processes.iter().map(|process| process.log()).collect()
    }
}

pub struct Link {
    pub id: String,
    /// At the link's URL, with no credentials.
    pub site: Site,
}

impl Site {
    pub fn ask_for_link(&self, path: &str, mut members: Value) -> Request {
        members["path"] = self.href(path).into();
        self.at("").request("POST", "/-/shares").body(members.to_string())
    }

    pub async fn link(&self, path: &str, members: Value) -> Link {
        let made = self.ask_for_link(path, members).await.expect(201).json();
        let site = self.at(made["url"].as_str().unwrap()).signed("");
        Link { id: made["id"].as_str().unwrap().to_owned(), site }
    }

    pub fn revoke(&self, link: &Link) -> Request {
        self.at("").delete(&format!("/-/shares/{}", link.id))
    }
}

pub fn basic(name: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{name}:{password}")))
}

/// A token, and its hash.
pub async fn new_token() -> (String, String) {
    let printed = String::from_utf8(run("new-token", "").await.stdout).unwrap();
    let (token, hash) = printed.trim_end().split_once('\n').unwrap();
    (token.to_owned(), hash.to_owned())
}

/// Of [`PASSWORD`], piped in as an editor on Windows would save it.
pub async fn password_hash() -> &'static str {
    static HASH: OnceCell<String> = OnceCell::const_new();
    let hash = async || {
        let output = run("hash-password", &format!("\u{feff}{PASSWORD}\r\n")).await;
        String::from_utf8(output.stdout).unwrap()
    };
    HASH.get_or_init(hash).await.trim_end()
}

pub async fn run(command: &str, input: &str) -> Output {
    let mut command = cassdav(&[], &[command]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    child.wait_with_output().await.unwrap()
}
