//! Events: in the feed, in the audit, and sent by hooks.

mod audit;
mod hooks;
mod record;

use serde_json::Value;

use crate::harness::{Case, Site, eventually};

pub fn cases() -> Vec<Case> {
    [audit::cases(), hooks::cases(), record::cases()].into_iter().flatten().collect()
}

impl Site {
    /// All that the audit finds, once that is `count` at least. Another replica's come a moment late.
    pub async fn audit(&self, query: &str, count: usize) -> Vec<Value> {
        let enough = || async {
            let (mut events, mut after) = (Vec::new(), String::new());
            loop {
                let page = self.at("").json(&format!("/-/audit?{query}&after={after}")).await;
                events.extend(page["events"].as_array().unwrap().clone());
                let Some(next) = page["next"].as_str() else { break };
                after = next.to_owned();
            }
            (events.len() >= count).then_some(events)
        };
        eventually(&format!("{count} events for {query}"), enough).await
    }
}

/// Each as its `members` with spaces between them, without those that are null, and without `prefix`.
fn told(events: &[Value], members: &[&str], prefix: &str) -> Vec<String> {
    let line = |event: &Value| {
        let values = members.iter().filter_map(|it| event.pointer(&format!("/{it}")));
        let words = values.filter(|it| !it.is_null());
        let words =
            words.map(|it| it.as_str().map_or(it.to_string(), |text| text.replace(prefix, "")));
        words.collect::<Vec<_>>().join(" ")
    };
    events.iter().map(line).collect()
}
