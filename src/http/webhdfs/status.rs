//! What Hadoop is told of an entry, and of a subtree.

use serde::Serialize;
use serde_json::json;

use super::{BLOCK_BYTES, HdfsRequest, attributes, modes, reply};
use crate::{Entry, Summary, api::time::unix_millis, auth::Access, http::common::HttpResult};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FileStatus<'a> {
    path_suffix: &'a str,
    r#type: &'static str,
    length: u64,
    modification_time: i64,
    access_time: i64,
    owner: &'a str,
    group: &'a str,
    permission: String,
    replication: u8,
    block_size: u64,
    file_id: u64,
}

impl<'a> FileStatus<'a> {
    /// `path_suffix` leads from the request's path to the entry.
    pub(super) fn new(entry: &'a Entry, path_suffix: &'a str, access: &Access) -> Self {
        let modification_time = unix_millis(entry.modified);
        Self {
            path_suffix,
            r#type: if entry.directory { "DIRECTORY" } else { "FILE" },
            length: entry.size,
            modification_time,
            access_time: attributes::access_time(entry).unwrap_or(modification_time),
            owner: attributes::owner(entry),
            group: attributes::group(entry),
            permission: format!("{:o}", modes::effective(entry, access)),
            replication: u8::from(!entry.directory),
            block_size: if entry.directory { 0 } else { BLOCK_BYTES },
            // Java's long is signed.
            file_id: entry.id.as_u64_pair().0 >> 1,
        }
    }
}

pub(super) async fn of_file(HdfsRequest { req, access, .. }: &HdfsRequest) -> HttpResult {
    let entry = req.files.stat(&req.path).await?;
    reply(json!({ "FileStatus": FileStatus::new(&entry, "", access) }))
}

pub(super) async fn content_summary(hdfs: &HdfsRequest) -> HttpResult {
    let (Summary { files, directories, bytes }, [quota, space_quota]) = totals(hdfs).await?;
    reply(json!({ "ContentSummary": {
        "directoryCount": directories,
        "fileCount": files,
        "length": bytes,
        "spaceConsumed": bytes,
        "quota": quota,
        "spaceQuota": space_quota,
    }}))
}

pub(super) async fn quota_usage(hdfs: &HdfsRequest) -> HttpResult {
    let (Summary { files, directories, bytes }, [quota, space_quota]) = totals(hdfs).await?;
    reply(json!({ "QuotaUsage": {
        "fileAndDirectoryCount": files + directories,
        "spaceConsumed": bytes,
        "quota": quota,
        "spaceQuota": space_quota,
    }}))
}

/// With the quotas of files and of bytes. Hadoop counts the folder itself too.
async fn totals(HdfsRequest { req, .. }: &HdfsRequest) -> crate::Result<(Summary, [i64; 2])> {
    let top = req.files.stat(&req.path).await?;
    let mut totals = req.files.summary(&req.path).await?;
    totals.directories += u64::from(top.directory);
    let limit = |quota: Option<u64>| quota.map_or(-1, |it| it.try_into().unwrap_or(i64::MAX));
    // Its quota of names takes in folders, which ours leaves free.
    let names = top.rules.quota_files.map(|files| files.saturating_add(totals.directories));
    Ok((totals, [names, top.rules.quota_bytes].map(limit)))
}
