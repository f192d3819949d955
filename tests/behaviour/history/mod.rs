//! Undoing: the past, rewinds, the trash, versions that follow a file, and backups.

mod backups;
mod past;
mod privacy;
mod rewinds;
mod trash;
mod versions;

use serde_json::Value;

use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    let all = [
        backups::cases(),
        past::cases(),
        privacy::cases(),
        rewinds::cases(),
        trash::cases(),
        versions::cases(),
    ];
    all.into_iter().flatten().collect()
}

impl Site {
    /// The entries of all pages of a listing, whose URL has a query.
    async fn entries(&self, listing: &str) -> Vec<Value> {
        let (mut entries, mut after) = (Vec::new(), String::new());
        loop {
            let mut page = self.json(&format!("{listing}&after={after}")).await;
            entries.append(page["entries"].as_array_mut().unwrap());
            let Some(next) = page["next"].as_str() else { return entries };
            after = next.to_owned();
        }
    }

    /// An entry's path, from this site's folder on.
    fn path_of<'a>(&self, entry: &'a Value) -> &'a str {
        entry["path"].as_str().unwrap().strip_prefix(&self.href("")).unwrap()
    }

    /// All below a folder, as `/d/` and `/d/f=content`. `state` is an option such as `at=TIME`, or empty.
    async fn contents(&self, folder: &str, state: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for entry in self.entries(&format!("{folder}?recursive&limit=7&{state}")).await {
            let path = self.path_of(&entry);
            lines.push(match entry["directory"] == true {
                true => format!("{path}/"),
                false => format!("{path}={}", short(&self.read(&format!("{path}?{state}")).await)),
            });
        }
        lines
    }

    /// The contents of a file's versions, the newest first.
    async fn earlier(&self, path: &str) -> Vec<String> {
        let mut contents = Vec::new();
        for version in self.json(&format!("{path}?versions")).await["entries"].as_array().unwrap() {
            let id = version["version"].as_str().unwrap();
            contents.push(short(&self.read(&format!("{path}?version={id}")).await));
        }
        contents
    }

    async fn write(&self, path: &str, content: impl Into<reqwest::Body>) {
        let reply = self.put(&format!("{path}?parents"), content).await;
        assert!([201, 204].contains(&reply.status), "{}", reply.text());
    }

    async fn rename(&self, from: &str, to: &str) {
        let reply = self.transfer("MOVE", from, to).await;
        assert!([201, 204].contains(&reply.status), "{}", reply.text());
    }
}

/// Too large to be inline on either store. It reads back as its word.
fn large(word: &str) -> String {
    word.to_owned() + &" ".repeat(70_000)
}

fn short(content: &[u8]) -> String {
    String::from_utf8_lossy(content).replace(' ', "")
}
