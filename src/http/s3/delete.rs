//! DeleteObject and DeleteObjects.

use std::{collections::BTreeMap, time::SystemTime};

use axum::http::StatusCode;
use futures_util::{StreamExt, stream};
use roxmltree::Node;

use super::{
    conditions::parse_tags,
    errors::{classify, invalid_argument, precondition_failed},
    key::{Key, parse_version, version_text},
    metadata::Metadata,
    payload::{self, RawBody},
    read::{DELETE_MARKER_HEADER, Object, VERSION_HEADER, last_modified},
    request::{S3Request, no_content, set_header},
    write::{contended, set_role},
    xml::{self, Xml},
};
use crate::{
    Conditions, Entry, ErrorKind, Path, Tags,
    api::{
        FolderRole, Prune,
        time::{parse_http_date, parse_rfc3339, unix_seconds},
    },
    http::common::{HttpResult, Problem},
};

const MAX_KEYS: usize = 1000;
/// Deletes in one folder share their commits.
const AT_ONCE: usize = 64;

struct Deletion {
    key: String,
    version: Option<String>,
    etag: Option<Tags>,
    size: Option<u64>,
    modified: Option<SystemTime>,
}

/// The id of the delete marker that was made or removed.
type Marker = Option<u64>;

pub(super) async fn delete(req: &S3Request) -> HttpResult {
    let head = &req.head;
    let deletion = Deletion {
        key: head.key.clone(),
        version: head.option("versionId").map(str::to_owned),
        etag: head.header("if-match")?.map(parse_tags),
        size: head.numeric_header("x-amz-if-match-size")?,
        modified: head.header("x-amz-if-match-last-modified-time")?.map(parse_time).transpose()?,
    };
    let marker = deletion.run(req).await?;
    let mut response = no_content();
    let headers = response.headers_mut();
    if marker.is_some() {
        set_header(headers, DELETE_MARKER_HEADER, "true");
        set_header(headers, VERSION_HEADER, &version_text(marker));
    } else {
        req.bucket().await?;
        deletion
            .version
            .iter()
            .for_each(|version| _ = set_header(headers, VERSION_HEADER, version));
    }
    Ok(response)
}

pub(super) async fn delete_many(req: &S3Request, body: RawBody) -> HttpResult {
    req.bucket().await?;
    let (deletions, is_quiet) = parse_list(&payload::text(req, body).await?)?;
    // A key's versions go in turn. Folders go after what is in them, and the deepest first.
    let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, deletion) in deletions.iter().enumerate() {
        by_key.entry(&deletion.key).or_default().push(index);
    }
    let (folders, files): (Vec<_>, Vec<_>) =
        by_key.into_iter().rev().partition(|(key, _)| key.ends_with('/'));
    let groups =
        [files, folders].map(|keys| Vec::from_iter(keys.into_iter().map(|(_, group)| group)));
    let run = async |group: Vec<usize>| {
        let mut outcomes = Vec::new();
        for index in group {
            outcomes.push((index, deletions[index].run(req).await));
        }
        outcomes
    };
    let mut outcomes = BTreeMap::new();
    for (groups, width) in groups.into_iter().zip([AT_ONCE, 1]) {
        outcomes.extend(stream::iter(groups).map(&run).buffer_unordered(width).concat().await);
    }

    let mut xml = Xml::new("DeleteResult");
    for (Deletion { key, version, .. }, outcome) in deletions.iter().zip(outcomes.into_values()) {
        if outcome.is_ok() && is_quiet {
            continue;
        }
        xml.group(if outcome.is_ok() { "Deleted" } else { "Error" }, |xml| {
            xml.text("Key", key).optional("VersionId", version.as_deref());
            match outcome {
                Ok(None) => xml,
                Ok(marker) => xml
                    .value("DeleteMarker", true)
                    .text("DeleteMarkerVersionId", &version_text(marker)),
                Err(problem) => {
                    xml.text("Code", classify(&problem).1).text("Message", problem.detail())
                }
            };
        });
    }
    Ok(xml.respond())
}

fn parse_list(text: &str) -> Result<(Vec<Deletion>, bool), Problem> {
    let document = xml::parse(text, "Delete")?;
    let root = document.root_element();
    let parse = |object: Node| {
        if let Some(name) =
            xml::unknown_child(object, &["Key", "VersionId", "ETag", "Size", "LastModifiedTime"])
        {
            return Err(xml::malformed(format!("an Object has no {name:.80}")));
        }
        Ok(Deletion {
            key: xml::text(object, "Key")
                .ok_or_else(|| xml::malformed("each Object needs a Key"))?,
            version: xml::text(object, "VersionId").filter(|id| !id.is_empty()),
            etag: xml::text(object, "ETag").as_deref().map(parse_tags),
            size: xml::number(object, "Size")?,
            modified: xml::text(object, "LastModifiedTime")
                .as_deref()
                .map(parse_time)
                .transpose()?,
        })
    };
    let deletions =
        xml::all(root, "Object").take(MAX_KEYS + 1).map(parse).collect::<Result<Vec<_>, _>>()?;
    if !(1..=MAX_KEYS).contains(&deletions.len()) {
        return Err(xml::malformed(format!("name 1 to {MAX_KEYS} objects")));
    }
    Ok((
        deletions,
        xml::text(root, "Quiet").is_some_and(|it| it.trim().eq_ignore_ascii_case("true")),
    ))
}

fn parse_time(text: &str) -> Result<SystemTime, Problem> {
    let time = parse_http_date(text).or_else(|| parse_rfc3339(text));
    time.ok_or_else(|| invalid_argument(format!("{text:.80?} is no time")))
}

impl Deletion {
    /// What does not exist counts as deleted, whatever the conditions.
    async fn run(&self, req: &S3Request) -> Result<Marker, Problem> {
        let id = parse_version(self.version.as_deref())?;
        let Ok(key) = Key::parse(&req.head.bucket, &self.key) else { return Ok(None) };
        let mut conditions = Conditions::default();
        if self.etag.is_some() || self.size.is_some() || self.modified.is_some() {
            match Box::pin(Object::open(req, &req.head.bucket, &self.key, self.version.as_deref()))
                .await
            {
                Ok(Object { file, .. }) => conditions = self.require_match(&file.entry)?,
                Err(problem) if problem.status() == StatusCode::NOT_FOUND => return Ok(None),
                Err(problem) if problem.status() == StatusCode::METHOD_NOT_ALLOWED => {
                    return Err(precondition_failed("on a delete marker"));
                }
                Err(problem) => return Err(problem),
            }
        }
        let outcome = match id {
            // Only a folder's key has the version null, and it has no other.
            _ if self.version.is_some() && id.is_some() == key.is_folder => Ok(None),
            Some(id) => {
                let was_marker =
                    req.files.delete_version(&key.path, id, Conditions::default()).await;
                was_marker.map(|was_marker| was_marker.then_some(id))
            }
            None if key.is_folder => Box::pin(unmark_folder(req, &key.path)).await.map(|()| None),
            None => req.files.delete_object(&key.path, conditions).await.map(Some),
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == ErrorKind::PreconditionFailed => Err(contended()),
            outcome => Ok(outcome?),
        }
    }

    /// Returns what pins the delete to this very content.
    fn require_match(&self, entry: &Entry) -> Result<Conditions, Problem> {
        let holds = self.etag.as_ref().is_none_or(|tags| tags.matches(Some(&entry.object_etag())))
            && self.size.is_none_or(|size| size == entry.size)
            && self
                .modified
                .is_none_or(|time| unix_seconds(time) == unix_seconds(last_modified(entry)));
        holds.then(|| Conditions::on(entry)).ok_or_else(|| precondition_failed("on the object"))
    }
}

/// The keys below it stay, and so does the folder for as long as they or their versions need it.
async fn unmark_folder(req: &S3Request, path: &Path) -> crate::Result<()> {
    let Some(folder) = req.find(path).await?.filter(|entry| entry.directory) else { return Ok(()) };
    set_role(req, &folder, FolderRole::Implied, &Metadata::default()).await?;
    match req.files.prune(path, Prune::Unused, Conditions::default()).await {
        Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
        _ => Ok(()),
    }
}
