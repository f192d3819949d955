//! Starts a rewind on a server, and follows it.

use std::time::{Duration, SystemTime};

use reqwest::Method;
use serde::Deserialize;
use tokio::time::sleep;

use super::client::Server;
use crate::{Path, Result, api::time::rfc3339};

const ASK_EVERY: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
pub(crate) struct Job {
    id: String,
    path: Path,
    pub began: String,
    pub state: String,
    pub error: Option<String>,
    pub restored: u64,
    pub removed: u64,
    pub missing: u64,
    pub misses: Vec<Miss>,
}

#[derive(Deserialize)]
pub(crate) struct Miss {
    pub path: String,
    pub detail: String,
}

/// Returns the job once it has ended.
pub(crate) async fn run(
    server: &Server,
    to: SystemTime,
    dry_run: bool,
    show: impl Fn(&Job),
) -> Result<Job> {
    let url = format!("{}/?rewind={}&dry_run={dry_run}", server.url, rfc3339(to));
    let mut job: Job = server.document_by(Method::POST, &url).await?;
    let url = format!("{}/-/jobs/{}", server.root_url(&job.path), job.id);
    while job.state == "running" {
        show(&job);
        sleep(ASK_EVERY).await;
        job = server.document(&url).await?;
    }
    Ok(job)
}
