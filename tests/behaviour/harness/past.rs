//! Moments, and rewinds to them.

use std::time::{Duration, SystemTime};

use serde_json::Value;
use tokio::time::sleep;

use super::{Site, eventually};

/// A time after all that has been answered, and before all that is sent later.
pub async fn moment() -> String {
    sleep(Duration::from_millis(3)).await;
    let now = SystemTime::now();
    sleep(Duration::from_millis(3)).await;
    humantime::format_rfc3339_millis(now).to_string()
}

impl Site {
    /// Gives the job's URL. `query` is the time, and any further options.
    pub async fn start_rewind(&self, folder: &str, query: &str) -> String {
        let started = self.request("POST", &format!("{folder}?rewind={query}")).await.expect(202);
        started.header("location").to_owned()
    }

    pub async fn ended(&self, job: &str) -> Value {
        let ask =
            || async { Some(self.at("").json(job).await).filter(|it| it["state"] != "running") };
        let job = eventually("the rewind to end", ask).await;
        assert_eq!(job["state"], "done", "{job}");
        job
    }

    pub async fn rewind(&self, folder: &str, query: &str) -> Value {
        self.ended(&self.start_rewind(folder, query).await).await
    }
}
