//! ListObjects in both versions, and ListObjectVersions.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::FutureExt;
use unicode_normalization::UnicodeNormalization;

use super::{
    checksums,
    errors::invalid_argument,
    head::Head,
    key::{Key, encode_key, parse_version, version_text},
    request::S3Request,
    walk::{Level, Listed, Walk, successor},
    xml::Xml,
};
use crate::{
    api::{ObjectVersion, time::unix_millis},
    http::common::{HttpResult, Problem},
    memory::{self, LISTING_BYTES},
};

const MAX_ITEMS: usize = 1000;
/// A page ends early once it has this many bytes, as S3's may.
const MAX_PAGE_BYTES: usize = 1 << 20;
/// The same when memory is short.
const LEAN_PAGE_BYTES: usize = 96 << 10;
/// For the reply, the names at hand, and the folders that are read ahead.
const ROOM: usize = 4 << 20;

/// Which keys a listing has, and how it shows them.
pub(super) struct Selection<'a> {
    prefix: &'a str,
    composed_prefix: String,
    delimiter: Option<&'a str>,
    is_encoded: bool,
    pub limit: usize,
}

impl<'a> Selection<'a> {
    pub fn of(head: &'a Head, limit_option: &str) -> Result<Self, Problem> {
        let prefix = head.option("prefix").unwrap_or_default();
        let is_encoded = match head.option("encoding-type") {
            Some(other) if !other.eq_ignore_ascii_case("url") => {
                return Err(invalid_argument("encoding-type must be url"));
            }
            encoding => encoding.is_some(),
        };
        let limit = head
            .numeric_option::<u32>(limit_option)?
            .map_or(MAX_ITEMS, |it| MAX_ITEMS.min(it as usize));
        let delimiter = head.option("delimiter").filter(|it| !it.is_empty());
        Ok(Self { prefix, composed_prefix: compose(prefix), delimiter, is_encoded, limit })
    }

    pub fn includes(&self, composed: &str) -> bool {
        composed.starts_with(&self.composed_prefix)
    }

    /// What a key is rolled up into, if it has the delimiter after the prefix.
    pub fn common_prefix<'k>(&self, key: &'k str, composed: &'k str) -> Option<&'k str> {
        let (delimiter, start) = (self.delimiter?, self.composed_prefix.len());
        let rest = composed.strip_prefix(&self.composed_prefix)?;
        let prefix = &composed[..start + rest.find(delimiter)? + delimiter.len()];
        let mut spellings =
            key.match_indices(delimiter).map(|(at, _)| &key[..at + delimiter.len()]);
        Some(
            (key != composed)
                .then(|| spellings.find(|it| compose(it) == prefix))
                .flatten()
                .unwrap_or(prefix),
        )
    }

    pub fn show<'k>(&self, text: &'k str) -> Cow<'k, str> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._".contains(&byte);
        if self.is_encoded && !text.bytes().all(is_plain) {
            encode_key(text).into()
        } else {
            text.into()
        }
    }

    pub fn describe(&self, xml: &mut Xml, limit_name: &str, is_truncated: bool) {
        xml.text("Prefix", &self.show(self.prefix)).value(limit_name, self.limit);
        xml.optional("Delimiter", self.delimiter.map(|it| self.show(it)).as_deref());
        xml.optional("EncodingType", self.is_encoded.then_some("url"))
            .value("IsTruncated", is_truncated);
    }

    pub fn add_common_prefix(&self, xml: &mut Xml, prefix: &str) {
        xml.group("CommonPrefixes", |xml| _ = xml.text("Prefix", &self.show(prefix)));
    }

    /// Where the keys after a marker begin. `None` if there can be none.
    pub fn floor_after(&self, marker: &str) -> Option<String> {
        let composed = compose(marker);
        match self.common_prefix(marker, &composed) {
            Some(prefix) => successor(&compose(prefix)),
            None => Some(composed + "\0"),
        }
    }
}

pub(super) fn compose(text: &str) -> String {
    if text.is_ascii() { text.to_owned() } else { text.nfc().collect() }
}

/// What a page came to.
#[derive(Default)]
struct Page {
    count: usize,
    /// If there is more: the last key or common prefix, and the last version if that was a key's.
    last: Option<(String, Option<VersionMarker>)>,
}

/// Where a page begins: after a key, or after one version of it.
struct Start<'a> {
    marker: &'a str,
    version: Option<VersionMarker>,
}

#[derive(Clone, Copy)]
struct VersionMarker {
    id: Option<u64>,
    /// Its time, unless it is the latest. It tells where to go on if it has been deleted since.
    modified: Option<i64>,
}

impl VersionMarker {
    fn parse(text: &str) -> Result<Self, Problem> {
        let (id, modified) = text.split_once('.').unwrap_or((text, ""));
        Ok(Self { id: parse_version(Some(id))?, modified: modified.parse().ok() })
    }

    fn text(self) -> String {
        version_text(self.id) + &self.modified.map(|time| format!(".{time}")).unwrap_or_default()
    }

    /// How many of its key's versions have been listed.
    fn passed(self, versions: &[ObjectVersion]) -> usize {
        let is_newer =
            |it: &&ObjectVersion| self.modified.is_some_and(|time| unix_millis(it.modified) > time);
        let own = versions.iter().position(|it| it.id == self.id);
        own.map_or_else(|| versions.iter().take_while(is_newer).count(), |index| index + 1)
    }
}

async fn write_page(
    req: &S3Request,
    selection: &Selection<'_>,
    Start { marker, version }: Start<'_>,
    with_history: bool,
    xml: &mut Xml,
    write: impl Fn(&mut Xml, &str, &ObjectVersion, bool),
) -> Result<Page, Problem> {
    memory::ensure(LISTING_BYTES).await?;
    let room = memory::try_reserve(ROOM);
    let max_bytes = if room.is_some() { MAX_PAGE_BYTES } else { LEAN_PAGE_BYTES };
    let (composed_marker, mut page) = (compose(marker), Page::default());
    let floor = match version {
        Some(_) if selection.common_prefix(marker, &composed_marker).is_none() => {
            Some(composed_marker.clone())
        }
        _ => selection.floor_after(marker),
    };
    let read = |folder, query| async move { req.files.keys(&folder, query).await }.boxed();
    let mut walk = Walk {
        read: &read,
        with_history,
        stops_at_folders: selection.delimiter == Some("/"),
        wanted: selection.limit + 1,
        width: if room.is_some() { 32 } else { 1 },
        max_weight: max_bytes,
        levels: top_level(req, selection).await?.filter(|_| floor.is_some()).into_iter().collect(),
        floor: floor.unwrap_or_default().max(selection.composed_prefix.clone()),
    };
    let (mut prefixes, mut prefix_bytes, mut last) = (Vec::new(), 0, None);
    'keys: while selection.limit > 0
        && let Some(Listed { key, composed, versions }) = walk.next().await?
    {
        let is_full = |page: &Page, xml: &Xml| {
            page.count == selection.limit || page.count > 0 && xml.len() + prefix_bytes > max_bytes
        };
        if let Some(prefix) = selection.common_prefix(&key, &composed) {
            if is_full(&page, xml) {
                page.last = last;
                break;
            }
            (page.count, last) = (page.count + 1, Some((prefix.to_owned(), None)));
            prefix_bytes += 3 * prefix.len();
            prefixes.push(prefix.to_owned());
            let Some(floor) = successor(&compose(prefix)) else { break };
            walk.floor = floor;
            continue;
        }
        let passed =
            version.filter(|_| composed == composed_marker).map_or(0, |it| it.passed(&versions));
        for (index, it) in versions.iter().enumerate().skip(passed) {
            if is_full(&page, xml) {
                page.last = last;
                break 'keys;
            }
            let is_latest = index == 0 && (it.past.is_none() || it.content.is_none());
            write(xml, &selection.show(&key), it, is_latest);
            let marker = VersionMarker {
                id: it.id,
                modified: (index > 0).then(|| unix_millis(it.modified)),
            };
            (page.count, last) = (page.count + 1, Some((key.clone(), Some(marker))));
        }
    }
    prefixes.iter().for_each(|prefix| selection.add_common_prefix(xml, prefix));
    if page.count == 0 {
        req.bucket().await?;
    }
    Ok(page)
}

/// The deepest folder that the prefix names. `None` if no key can begin so.
async fn top_level(req: &S3Request, selection: &Selection<'_>) -> Result<Option<Level>, Problem> {
    let Selection { prefix, composed_prefix, .. } = selection;
    let (path, own) = match prefix.rfind('/') {
        None => (req.head.bucket_path()?, None),
        Some(slash) => {
            let Ok(Key { path, .. }) = Key::parse(&req.head.bucket, &prefix[..=slash]) else {
                return Ok(None);
            };
            let folder = if prefix.ends_with('/') { req.find(&path).await? } else { None };
            let folder = folder.filter(|entry| entry.directory);
            (path, folder.map(|it| (it.role, ObjectVersion::of_folder(it.created, it.owner))))
        }
    };
    Ok(Some(Level::top(path, prefix, composed_prefix, own)))
}

fn write_facts(xml: &mut Xml, version: &ObjectVersion, with_owner: bool) {
    xml.time("LastModified", version.modified);
    if let Some(content) = &version.content {
        xml.etag(&content.etag).value("Size", content.size);
        if let Some(checksum) = &content.checksum {
            xml.value("ChecksumAlgorithm", checksums::name(checksum.algorithm));
            xml.value("ChecksumType", checksums::type_name(checksum.is_composite));
        }
        xml.value("StorageClass", "STANDARD");
    }
    if with_owner {
        xml.person("Owner", version.owner.as_deref());
    }
}

pub(super) async fn objects(req: &S3Request) -> HttpResult {
    let (head, mut xml) = (&req.head, Xml::new("ListBucketResult"));
    let selection = Selection::of(head, "max-keys")?;
    let is_second = head.option("list-type") == Some("2");
    let token = head.option("continuation-token").filter(|_| is_second);
    let stated = head.option(if is_second { "start-after" } else { "marker" });
    let marker = match token.filter(|it| !it.is_empty()) {
        Some(token) => decode_token(token)?,
        None => stated.unwrap_or_default().to_owned(),
    };
    let with_owner =
        !is_second || head.option("fetch-owner").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let write = |xml: &mut Xml, key: &str, version: &ObjectVersion, _| {
        xml.group("Contents", |xml| write_facts(xml.text("Key", key), version, with_owner));
    };
    xml.text("Name", &head.bucket);
    let page = write_page(
        req,
        &selection,
        Start { marker: &marker, version: None },
        false,
        &mut xml,
        write,
    )
    .await?;
    selection.describe(&mut xml, "MaxKeys", page.last.is_some());
    let last = page.last.map(|(key, _)| key);
    if is_second {
        xml.value("KeyCount", page.count).optional("ContinuationToken", token);
        xml.optional("NextContinuationToken", last.as_deref().map(encode_token).as_deref());
        xml.optional("StartAfter", stated.map(|it| selection.show(it)).as_deref());
    } else {
        xml.text("Marker", &selection.show(&marker));
        xml.optional("NextMarker", last.as_deref().map(|it| selection.show(it)).as_deref());
    }
    Ok(xml.respond())
}

pub(super) async fn versions(req: &S3Request) -> HttpResult {
    let (head, mut xml) = (&req.head, Xml::new("ListVersionsResult"));
    let selection = Selection::of(head, "max-keys")?;
    let marker = head.option("key-marker").unwrap_or_default();
    let stated = head.option("version-id-marker").filter(|it| !it.is_empty());
    if stated.is_some() && marker.is_empty() {
        return Err(invalid_argument("version-id-marker needs a key-marker"));
    }
    let start = Start { marker, version: stated.map(VersionMarker::parse).transpose()? };
    let write = |xml: &mut Xml, key: &str, version: &ObjectVersion, is_latest| {
        xml.group(if version.content.is_some() { "Version" } else { "DeleteMarker" }, |xml| {
            xml.text("Key", key).value("VersionId", version_text(version.id));
            write_facts(xml.value("IsLatest", is_latest), version, true);
        });
    };
    xml.text("Name", &head.bucket);
    let page = write_page(req, &selection, start, true, &mut xml, write).await?;
    selection.describe(&mut xml, "MaxKeys", page.last.is_some());
    xml.text("KeyMarker", &selection.show(marker))
        .text("VersionIdMarker", stated.unwrap_or_default());
    if let Some((key, version)) = page.last {
        xml.text("NextKeyMarker", &selection.show(&key));
        xml.optional("NextVersionIdMarker", version.map(VersionMarker::text).as_deref());
    }
    Ok(xml.respond())
}

pub(super) fn encode_token(last: &str) -> String {
    URL_SAFE_NO_PAD.encode(last)
}

pub(super) fn decode_token(token: &str) -> Result<String, Problem> {
    let last = URL_SAFE_NO_PAD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    last.ok_or_else(|| invalid_argument("the continuation token is not one of this server's"))
}
