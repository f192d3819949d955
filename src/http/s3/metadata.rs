//! What is stored with an object: its type, its headers, its user metadata and its tags.

use std::collections::BTreeMap;

use axum::http::HeaderMap;

use super::{errors::bad_request, head::Head, request::set_header, tags};
use crate::{
    Entry,
    api::OBJECT_ATTRIBUTE_PREFIX,
    http::common::{Problem, media},
};

const META_HEADER: &str = "x-amz-meta-";
const META_ATTRIBUTE: &str = "s3.meta.";
const HEADER_ATTRIBUTE: &str = "s3.header.";
const STORED_HEADERS: [&str; 6] = [
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "expires",
    "x-amz-website-redirect-location",
];
const MAX_USER_BYTES: usize = 2048;
/// s3fs and Hadoop know a folder by it.
const FOLDER_TYPE: &str = "application/x-directory";

#[derive(Clone, Default)]
pub(super) struct Metadata {
    pub content_type: Option<String>,
    pub attributes: BTreeMap<String, String>,
}

impl Metadata {
    pub fn of_request(head: &Head) -> Result<Self, Problem> {
        let (headers, mut attributes, mut user_bytes) = (&head.parts.headers, BTreeMap::new(), 0);
        for name in headers.keys().map(|name| name.as_str()) {
            if let Some(own) = name.strip_prefix(META_HEADER) {
                let value = joined(headers, name);
                user_bytes += own.len() + value.len();
                attributes.insert(format!("{META_ATTRIBUTE}{own}"), value);
            } else if STORED_HEADERS.contains(&name) {
                let value = without_framing(name, joined(headers, name));
                attributes.extend(value.map(|value| (format!("{HEADER_ATTRIBUTE}{name}"), value)));
            }
        }
        if user_bytes > MAX_USER_BYTES {
            let detail = format!("user metadata may take {MAX_USER_BYTES} bytes at most");
            return Err(bad_request("MetadataTooLarge", detail));
        }
        attributes.extend(tags::of_request(head)?.map(|it| (tags::ATTRIBUTE.to_owned(), it)));
        let content_type = head.header("content-type")?.filter(|it| !it.is_empty());
        Ok(Self { content_type: content_type.map(str::to_owned), attributes })
    }

    pub fn of_entry(entry: &Entry) -> Self {
        let mut attributes = entry.attributes.clone();
        attributes.retain(|name, _| name.starts_with(OBJECT_ATTRIBUTE_PREFIX));
        Self { content_type: entry.content_type.clone(), attributes }
    }
}

/// Older clients send Latin-1.
fn joined(headers: &HeaderMap, name: &str) -> String {
    let values: Vec<_> = headers.get_all(name).iter().map(|value| value.as_bytes()).collect();
    String::from_utf8(values.join(&b','))
        .unwrap_or_else(|error| error.into_bytes().into_iter().map(char::from).collect())
}

fn without_framing(name: &str, value: String) -> Option<String> {
    if name != "content-encoding" {
        return Some(value);
    }
    let codings: Vec<_> = value.split(',').filter(|it| it.trim() != "aws-chunked").collect();
    Some(codings.join(",").trim().to_owned()).filter(|rest| !rest.is_empty())
}

/// Other protocols can set any attribute, so only the known headers are made of them.
pub(super) fn add_headers(entry: &Entry, headers: &mut HeaderMap) {
    let media_type = match &entry.content_type {
        _ if entry.directory => FOLDER_TYPE,
        Some(stated) if entry.object_checksums.is_some() => stated,
        _ => media::content_type(entry),
    };
    set_header(headers, "content-type", media_type);
    let mut missing = 0;
    for (name, value) in &entry.attributes {
        if let Some(own) = name.strip_prefix(META_ATTRIBUTE) {
            missing += usize::from(!set_header(headers, &format!("{META_HEADER}{own}"), value));
        } else if let Some(name) =
            name.strip_prefix(HEADER_ATTRIBUTE).filter(|it| STORED_HEADERS.contains(it))
        {
            set_header(headers, name, value);
        }
    }
    for (name, count) in
        [("x-amz-missing-meta", missing), ("x-amz-tagging-count", tags::of(entry).count())]
    {
        if count > 0 {
            headers.insert(name, count.into());
        }
    }
}
