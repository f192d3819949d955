//! GetObject, HeadObject and GetObjectAttributes.

use std::{ops::Range, time::SystemTime};

use axum::{
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::Response,
};

use super::{
    checksums,
    conditions::Stated,
    errors::{invalid_argument, invalid_request, no_such_key, not_found, refusal},
    key::{Key, parse_version, version_text},
    metadata,
    request::{S3Request, set_header},
    xml::Xml,
};
use crate::{
    Entry, ErrorKind, File, OpenOptions,
    api::{Checksum, FolderRole, KeyQuery, ObjectPart, ObjectVersion, Pinned, limits::MAX_PARTS},
    http::common::{HttpResult, Problem, content_body, dates, header_value, media, ranges},
};

pub(super) const VERSION_HEADER: &str = "x-amz-version-id";
pub(super) const DELETE_MARKER_HEADER: &str = "x-amz-delete-marker";
const OVERRIDES: [&str; 6] = [
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-type",
    "expires",
];
const MAX_LISTED_PARTS: usize = 1000;

/// One version of a key.
pub(super) struct Object {
    pub file: File,
    pub pinned: Pinned,
}

impl Object {
    /// The one that the request names.
    pub async fn of(req: &S3Request) -> Result<Self, Problem> {
        Self::open(req, &req.head.bucket, &req.head.key, req.head.option("versionId")).await
    }

    pub async fn open(
        req: &S3Request,
        bucket: &str,
        name: &str,
        version: Option<&str>,
    ) -> Result<Self, Problem> {
        let id = parse_version(version)?;
        let key = Key::parse(bucket, name).map_err(|_| no_such_key(name))?;
        let open = async |version: Option<String>| {
            let options = OpenOptions { version: version.clone(), at: None };
            let file = match req.files.open(&key.path, options).await {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                file => file?,
            };
            let Entry { directory, role, etag, .. } = &file.entry;
            let is_it = *directory == key.is_folder
                && *role != FolderRole::Implied
                && (id.is_none() || version_text(id) == *etag);
            let pinned = Pinned { path: key.path.clone(), version, etag: etag.clone() };
            Ok::<_, Problem>(is_it.then_some(Self { file, pinned }))
        };
        if let Some(present) = open(None).await? {
            return Ok(present);
        }
        let versions = Box::pin(versions_of(req, &key)).await?;
        let found = match versions.into_iter().find(|it| id.is_none() || it.id == id) {
            Some(marker @ ObjectVersion { content: None, .. }) => {
                return Err(deleted(name, id, marker));
            }
            // Without a past, it has come back since the first look.
            Some(version) => open(version.past.map(|it| it.handle.simple().to_string())).await?,
            None => None,
        };
        found.ok_or_else(|| match id {
            Some(_) => not_found(
                "NoSuchVersion",
                format!("{name:.200?} has no such version; it may have expired"),
            ),
            None => no_such_key(name),
        })
    }

    /// An object that was not joined here is one part.
    async fn parts(&self, req: &S3Request) -> Result<Vec<ObjectPart>, Problem> {
        let (entry, count) = (&self.file.entry, part_count(&self.file.entry) as usize);
        let mut parts = match count {
            0 => Vec::new(),
            _ => req.files.object_parts(&self.pinned).await?,
        };
        if parts.is_empty() {
            let checksum = checksum_of(entry).filter(|it| !it.is_composite).cloned();
            parts.push(ObjectPart { size: entry.size, checksum });
        } else if parts.len() + 1 == count {
            parts.push(ObjectPart { size: 0, checksum: None });
        }
        Ok(parts)
    }
}

async fn versions_of(req: &S3Request, key: &Key) -> Result<Vec<ObjectVersion>, Problem> {
    let also = key.path.segments().last().filter(|_| !key.is_folder).cloned().into_iter().collect();
    let query = KeyQuery { also, with_history: true, ..KeyQuery::default() };
    let page = req.files.keys(&key.path.parent().unwrap_or_default(), query).await?;
    Ok(page.names.into_iter().flat_map(|name| name.versions).collect())
}

fn deleted(name: &str, asked: Option<u64>, marker: ObjectVersion) -> Problem {
    let problem = match asked {
        Some(_) => refusal(
            StatusCode::METHOD_NOT_ALLOWED,
            "MethodNotAllowed",
            "that version is a delete marker",
        )
        .with_header(header::ALLOW, HeaderValue::from_static("DELETE"))
        .with_header(
            header::LAST_MODIFIED,
            header_value(dates::format(marker.modified).to_string()),
        ),
        None => no_such_key(name),
    };
    let named = header::HeaderName::from_static;
    problem
        .with_header(named(DELETE_MARKER_HEADER), HeaderValue::from_static("true"))
        .with_header(named(VERSION_HEADER), header_value(version_text(marker.id)))
}

pub(super) fn checksum_of(entry: &Entry) -> Option<&Checksum> {
    entry.object_checksums.as_ref()?.chosen.as_ref()
}

fn part_count(entry: &Entry) -> u32 {
    entry.object_checksums.as_ref().map_or(0, |it| it.parts)
}

/// A folder's own time follows its entries, and a key's does not.
pub(super) fn last_modified(entry: &Entry) -> SystemTime {
    if entry.directory { entry.created } else { entry.modified }
}

pub(super) fn add_version(headers: &mut HeaderMap, entry: &Entry) {
    if !entry.directory {
        headers.insert(VERSION_HEADER, header_value(entry.etag.clone()));
    }
}

pub(super) fn add_etag(headers: &mut HeaderMap, etag: &str) {
    headers.insert(header::ETAG, header_value(format!("\"{etag}\"")));
}

pub(super) fn add_checksum(headers: &mut HeaderMap, checksum: Option<&Checksum>, parts: u32) {
    if let Some(checksum) = checksum {
        checksums::add_header(headers, checksum, parts);
        let kind = HeaderValue::from_static(checksums::type_name(checksum.is_composite));
        headers.insert(checksums::TYPE_HEADER, kind);
    }
}

pub(super) fn add_checksum_elements(xml: &mut Xml, entry: &Entry) {
    if let Some(checksum) = checksum_of(entry) {
        checksums::add_element(xml, checksum, part_count(entry));
        xml.text("ChecksumType", checksums::type_name(checksum.is_composite));
    }
}

fn add_time_and_version(headers: &mut HeaderMap, entry: &Entry) {
    let time = dates::format(last_modified(entry)).to_string();
    headers.insert(header::LAST_MODIFIED, header_value(time));
    add_version(headers, entry);
}

pub(super) async fn get(req: &S3Request) -> HttpResult {
    let object = Object::of(req).await?;
    let (entry, mut response) = (&object.file.entry, Response::default());
    let headers = response.headers_mut();
    headers.reserve(12);
    add_etag(headers, &entry.object_etag());
    add_time_and_version(headers, entry);
    if !Stated::of(&req.head, "")?.is_news(req, entry).await? {
        headers.insert(header::CONTENT_LENGTH, entry.size.into());
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        return Ok(response);
    }
    metadata::add_headers(entry, headers);
    add_overrides(req, headers)?;
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
    // A browser sends the main port's cookies with whatever a page of this port asks there.
    if !media_type.is_some_and(media::is_inert) {
        headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    }
    headers.insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));

    let wants_checksum = req
        .head
        .header("x-amz-checksum-mode")?
        .is_some_and(|it| it.eq_ignore_ascii_case("enabled"));
    let range = match part_number(req)? {
        Some(number) => Box::pin(part_range(req, &object, number, wants_checksum, headers)).await?,
        None => {
            let range = stated_range(req, entry)?;
            add_checksum(
                headers,
                checksum_of(entry).filter(|_| wants_checksum && range.is_none()),
                part_count(entry),
            );
            range
        }
    };
    let is_partial = range.as_ref().is_some_and(|range| !range.is_empty());
    let range = range.unwrap_or(0..entry.size);
    let length = range.end - range.start;
    headers.insert(header::CONTENT_LENGTH, length.into());
    if is_partial {
        headers
            .insert(header::CONTENT_RANGE, header_value(ranges::content_range(&range, entry.size)));
        *response.status_mut() = StatusCode::PARTIAL_CONTENT;
    }
    if !req.head.is_head() {
        *response.body_mut() = content_body(entry, object.file.read(range), length).await?;
    }
    Ok(response)
}

fn add_overrides(req: &S3Request, headers: &mut HeaderMap) -> Result<(), Problem> {
    for (option, value) in &req.head.query {
        let Some(name) = option.strip_prefix("response-").filter(|it| OVERRIDES.contains(it))
        else {
            continue;
        };
        if !req.is_signed {
            return Err(invalid_request(format!("?{option} takes a signed request")));
        } else if !set_header(headers, name, value) {
            return Err(invalid_argument(format!("?{option} cannot be a header")));
        }
    }
    Ok(())
}

pub(super) fn part_number(req: &S3Request) -> Result<Option<u32>, Problem> {
    match req.head.numeric_option("partNumber")? {
        Some(number) if !(1..=MAX_PARTS).contains(&number) => {
            Err(invalid_argument(format!("a part's number is from 1 to {MAX_PARTS}")))
        }
        number => Ok(number),
    }
}

async fn part_range(
    req: &S3Request,
    object: &Object,
    number: u32,
    wants_checksum: bool,
    headers: &mut HeaderMap,
) -> Result<Option<Range<u64>>, Problem> {
    if req.head.has_header("range") {
        return Err(invalid_request("ask for a range or for a part, not both"));
    }
    let (entry, parts) = (&object.file.entry, object.parts(req).await?);
    let (before, rest) = parts.split_at_checked(number as usize - 1).unwrap_or_default();
    let part = rest.first().ok_or_else(|| {
        let detail = format!("the object's last part is number {}", parts.len());
        refusal(StatusCode::RANGE_NOT_SATISFIABLE, "InvalidPartNumber", detail)
    })?;
    if part_count(entry) > 0 {
        headers.insert("x-amz-mp-parts-count", parts.len().into());
    }
    if let Some((own, whole)) =
        part.checksum.as_ref().zip(checksum_of(entry)).filter(|_| wants_checksum)
    {
        checksums::add_header(headers, own, 0);
        set_header(headers, checksums::TYPE_HEADER, checksums::type_name(whole.is_composite));
    }
    let start: u64 = before.iter().map(|part| part.size).sum();
    Ok(Some(start..start + part.size))
}

/// S3 sends the whole object for several ranges, and for one that is malformed.
fn stated_range(req: &S3Request, entry: &Entry) -> Result<Option<Range<u64>>, Problem> {
    let is_stale =
        req.head.header("if-range")?.is_some_and(|it| it.trim_matches('"') != entry.object_etag());
    let spec =
        req.head.header("range")?.and_then(|it| it.strip_prefix("bytes=")).filter(|_| !is_stale);
    match spec.and_then(|spec| ranges::parse(spec, entry.size)) {
        Some(range) if range.is_empty() => {
            let detail = format!("the range does not lie within the object's {} bytes", entry.size);
            Err(refusal(StatusCode::RANGE_NOT_SATISFIABLE, "InvalidRange", detail).with_header(
                header::CONTENT_RANGE,
                header_value(format!("bytes */{}", entry.size)),
            ))
        }
        range => Ok(range),
    }
}

pub(super) async fn attributes(req: &S3Request) -> HttpResult {
    const KNOWN: [&str; 5] = ["ETag", "Checksum", "ObjectParts", "StorageClass", "ObjectSize"];
    let lines = req.head.parts.headers.get_all("x-amz-object-attributes").iter();
    let wanted: Vec<_> =
        lines.flat_map(|it| it.to_str().unwrap_or("?").split(',')).map(str::trim).collect();
    if wanted.is_empty() || !wanted.iter().all(|it| KNOWN.contains(it)) {
        return Err(invalid_argument(format!(
            "x-amz-object-attributes must name some of {}",
            KNOWN.join(", ")
        )));
    }
    let object = Object::of(req).await?;
    let (entry, mut xml) = (&object.file.entry, Xml::new("GetObjectAttributesResponse"));
    Stated::of(&req.head, "")?.require(req, Some(entry)).await?;
    if wanted.contains(&"ETag") {
        xml.text("ETag", &entry.object_etag());
    }
    if let Some(checksum) = checksum_of(entry).filter(|_| wanted.contains(&"Checksum")) {
        xml.group("Checksum", |xml| {
            // Here alone, a composite one goes without the number of its parts.
            checksums::add_element(xml, &Checksum { is_composite: false, ..checksum.clone() }, 0);
            xml.text("ChecksumType", checksums::type_name(checksum.is_composite));
        });
    }
    if wanted.contains(&"ObjectParts") && part_count(entry) > 0 {
        let after: usize = req.head.numeric_header("x-amz-part-number-marker")?.unwrap_or(0);
        let limit =
            req.head.numeric_header("x-amz-max-parts")?.unwrap_or(usize::MAX).min(MAX_LISTED_PARTS);
        let parts = object.parts(req).await?;
        let end = parts.len().min(after.saturating_add(limit));
        xml.group("ObjectParts", |xml| {
            xml.value("PartsCount", parts.len()).value("PartNumberMarker", after);
            xml.value("NextPartNumberMarker", end).value("MaxParts", limit);
            xml.value("IsTruncated", end < parts.len());
            for (index, part) in parts.iter().enumerate().take(end).skip(after) {
                xml.group("Part", |xml| {
                    xml.value("PartNumber", index + 1).value("Size", part.size);
                    part.checksum.iter().for_each(|it| checksums::add_element(xml, it, 0));
                });
            }
        });
    }
    xml.optional("StorageClass", wanted.contains(&"StorageClass").then_some("STANDARD"));
    if wanted.contains(&"ObjectSize") {
        xml.value("ObjectSize", entry.size);
    }
    let mut response = xml.respond();
    add_time_and_version(response.headers_mut(), entry);
    Ok(response)
}
