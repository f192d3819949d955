//! What folders know of their content, and the rules that they can have.

mod privacy;
mod quotas;
mod rules;
mod totals;

use serde_json::{Value, json};

use crate::harness::{Case, Request, Site, eventually};

pub fn cases() -> Vec<Case> {
    [privacy::cases(), quotas::cases(), rules::cases(), totals::cases()]
        .into_iter()
        .flatten()
        .collect()
}

impl Site {
    pub fn patch_rules(&self, path: &str, rules: Value) -> Request {
        self.request("PATCH", path).body(json!({ "rules": rules }).to_string())
    }

    /// Gives the folder's entry.
    pub async fn set_rules(&self, path: &str, rules: Value) -> Value {
        self.patch_rules(path, rules).await.expect(200).json()
    }

    /// Every entry below, without what a folder learns late of its content.
    pub async fn snapshot(&self) -> Value {
        let mut listing = self.json("/?recursive").await;
        let entries = listing["entries"].as_array_mut().unwrap();
        for folder in entries.iter_mut().filter(|entry| entry["directory"] == true) {
            ["tree", "etag", "modified"].into_iter().for_each(|late| _ = folder[late].take());
        }
        listing
    }

    /// Waits until a folder has these files, folders, bytes and bytes of history.
    pub async fn holds(&self, path: &str, [files, directories, bytes, history]: [u64; 4]) {
        let tree = json!({"files": files, "directories": directories, "bytes": bytes, "history_bytes": history});
        let probe =
            || async { (self.json(&format!("{path}?stat")).await["tree"] == tree).then_some(()) };
        eventually(&format!("{path} to hold {tree}"), probe).await;
    }
}
