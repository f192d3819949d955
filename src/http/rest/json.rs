//! Entries as JSON.

use std::{collections::BTreeMap, time::SystemTime};

use axum::{
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::{
    cursors::{cursor, trash_cursor},
    rules::RulesJson,
};
use crate::{
    Entry, Path, Reason, Summary, Tree, Version,
    api::{Removal, time::rfc3339},
    http::common::{content_type, tags},
};

#[derive(Serialize)]
struct EntryJson<'a> {
    id: Uuid,
    name: &'a str,
    path: &'a Path,
    directory: bool,
    size: u64,
    modified: JsonTime,
    created: JsonTime,
    owner: Option<&'a str>,
    group: Option<&'a str>,
    hidden: bool,
    content_type: Option<&'a str>,
    etag: String,
    sha256: Option<String>,
    modified_by: Option<&'a str>,
    attributes: &'a BTreeMap<String, String>,
    /// A file has neither of these two.
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<Option<Tree>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rules: Option<RulesJson>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    damaged: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    exact: Option<bool>,
}

#[derive(Serialize)]
struct VersionJson<'a, E> {
    version: &'a str,
    retired: JsonTime,
    expires: JsonTime,
    retired_by: Option<&'a str>,
    reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<&'a Path>,
    #[serde(flatten)]
    entry: E,
}

pub(super) struct JsonTime(pub SystemTime);

impl Serialize for JsonTime {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&rfc3339(self.0))
    }
}

/// What a listing can hold.
pub(super) trait ListItem {
    /// Leads to what follows it in a listing of `folder`.
    fn cursor(&self, folder: &Path) -> String;
    fn json(&self) -> impl Serialize;
}

impl ListItem for Entry {
    fn cursor(&self, folder: &Path) -> String {
        cursor(folder, &self.path)
    }

    fn json(&self) -> impl Serialize {
        EntryJson {
            id: self.id,
            name: self.path.name(),
            path: &self.path,
            directory: self.directory,
            size: self.size,
            modified: JsonTime(self.modified),
            created: JsonTime(self.created),
            owner: self.owner.as_deref(),
            group: self.group.as_deref(),
            hidden: self.hidden,
            content_type: (!self.directory).then(|| content_type(self)),
            etag: tags::quoted(self),
            sha256: self.sha256.map(hex::encode),
            attributes: &self.attributes,
            tree: self.directory.then_some(self.tree),
            rules: self.directory.then(|| self.rules.into()),
            damaged: self.damaged,
            exact: (!self.exact).then_some(false),
            modified_by: self.modified_by.as_deref(),
        }
    }
}

impl ListItem for Version {
    fn cursor(&self, folder: &Path) -> String {
        trash_cursor(folder, self)
    }

    fn json(&self) -> impl Serialize {
        VersionJson {
            version: &self.id,
            retired: JsonTime(self.retired),
            expires: JsonTime(self.expires),
            retired_by: self.retired_by.as_deref(),
            reason: self.reason,
            place: self.entry.place.as_ref(),
            entry: self.entry.json(),
        }
    }
}

pub(super) fn entry(entry: &Entry) -> Response {
    document(&entry.json())
}

/// With what a change of its rules removes, if it can remove anything.
pub(super) fn patched(entry: &Entry, removes: Option<Removal>) -> Response {
    #[derive(Serialize)]
    struct Patched<E> {
        #[serde(flatten)]
        entry: E,
        #[serde(skip_serializing_if = "Option::is_none")]
        removes: Option<Removal>,
    }
    document(&Patched { entry: entry.json(), removes })
}

pub(super) fn summary(Summary { files, directories, bytes }: Summary) -> Response {
    document(&serde_json::json!({ "files": files, "directories": directories, "bytes": bytes }))
}

pub(super) fn document(value: &impl Serialize) -> Response {
    let mut text = Vec::new();
    write(&mut text, value);
    respond(text)
}

pub(super) fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

pub(super) fn write(text: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(text, value).expect("every key is a string and every time is in range");
}

pub(super) fn respond(mut text: Vec<u8>) -> Response {
    text.push(b'\n');
    let headers = [
        (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (header::CACHE_CONTROL, HeaderValue::from_static("private, no-cache")),
        // The same URL may be a page.
        (header::VARY, HeaderValue::from_static("Accept")),
    ];
    (headers, text).into_response()
}
