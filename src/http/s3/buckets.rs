//! Buckets, and the settings of theirs that need no file of their own.

use axum::{http::StatusCode, response::Response};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    errors::{bad_request, invalid_argument, not_found, not_implemented, refusal},
    listing::{decode_token, encode_token},
    payload::{self, RawBody},
    request::{S3Request, no_content, set_header},
    tags,
    write::find_for_writing,
    xml::{self, Xml},
};
use crate::{
    Conditions, Entry, ErrorKind, ListOptions, MkdirOptions, Path,
    api::Prune,
    auth::Rights,
    http::common::{HttpResult, Problem, percent_encode},
};

const REGION_ATTRIBUTE: &str = "s3.region";
const DEFAULT_REGION: &str = "us-east-1";
const MAX_BUCKETS: usize = 10_000;
/// A page ends early once it has this many bytes.
const MAX_PAGE_BYTES: usize = 2 << 20;

fn region(bucket: &Entry) -> &str {
    bucket.attributes.get(REGION_ATTRIBUTE).map_or(DEFAULT_REGION, String::as_str)
}

pub(super) async fn list(req: &S3Request) -> HttpResult {
    let (head, prefix) = (&req.head, req.head.option("prefix"));
    let limit = head.numeric_option("max-buckets")?.unwrap_or(MAX_BUCKETS);
    if !(1..=MAX_BUCKETS).contains(&limit) {
        return Err(invalid_argument(format!("max-buckets is from 1 to {MAX_BUCKETS}")));
    }
    let after = head
        .option("continuation-token")
        .filter(|it| !it.is_empty())
        .map(decode_token)
        .transpose()?;
    let after = after.map(|name| Path::from_names([name])).transpose()?;
    let entries = match req.files.list(&Path::root(), ListOptions { after, ..<_>::default() }).await
    {
        Err(error) if error.kind() == ErrorKind::Denied && req.is_signed => stream::empty().boxed(),
        listing => listing?.entries,
    };
    let is_wanted = |it: &Entry| {
        it.directory
            && it.path.name().starts_with(prefix.unwrap_or_default())
            && head.option("bucket-region").is_none_or(|wanted| wanted == region(it))
    };
    let mut entries = entries.try_filter(|entry| std::future::ready(is_wanted(entry)));
    let (mut buckets, mut bytes, mut has_more) = (Vec::new(), 0, false);
    while let Some(entry) = entries.try_next().await? {
        has_more = buckets.len() == limit || bytes > MAX_PAGE_BYTES;
        if has_more {
            break;
        }
        bytes += 128 + entry.path.name().len() + region(&entry).len();
        buckets.push((entry.path.name().to_owned(), entry.created, region(&entry).to_owned()));
    }
    let mut xml = Xml::new("ListAllMyBucketsResult");
    xml.person("Owner", req.caller.name()).group("Buckets", |xml| {
        for (name, created, region) in &buckets {
            xml.group("Bucket", |xml| {
                _ = xml
                    .text("Name", name)
                    .time("CreationDate", *created)
                    .text("BucketRegion", region)
            });
        }
    });
    let token = buckets.last().filter(|_| has_more).map(|(name, ..)| encode_token(name));
    xml.optional("ContinuationToken", token.as_deref()).optional("Prefix", prefix);
    Ok(xml.respond())
}

pub(super) async fn create(req: &S3Request, body: RawBody) -> HttpResult {
    let (name, path) = (&req.head.bucket, req.head.bucket_path()?);
    let attributes = parse_configuration(&payload::text(req, body).await?)?;
    // First, since clients make sure of a bucket so, with no right to make one.
    let mut found = find_for_writing(req, &path).await?;
    if found.is_none() {
        require_valid_name(name)?;
        let options =
            MkdirOptions { attributes: attributes.iter().cloned().collect(), ..<_>::default() };
        match req.files.mkdir(&path, options).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                found = Some(req.files.stat(&path).await?)
            }
            made => drop(made?),
        }
    }
    if let Some(entry) = found {
        let taken =
            |code| Err(refusal(StatusCode::CONFLICT, code, format!("{path} exists already")));
        if !entry.directory || !req.caller.rights_within(&path).include(Rights::UPLOAD) {
            return taken("BucketAlreadyExists");
        // In its first region alone, S3 lets a bucket be made again.
        } else if attributes.is_some() || region(&entry) != DEFAULT_REGION {
            return taken("BucketAlreadyOwnedByYou");
        }
    }
    let mut response = Response::default();
    set_header(response.headers_mut(), "location", &format!("/{}", percent_encode(name)));
    Ok(response)
}

/// The attribute for the region that it names, which changes nothing but what clients are told.
fn parse_configuration(text: &str) -> Result<Option<(String, String)>, Problem> {
    if text.is_empty() {
        return Ok(None);
    }
    let document = xml::parse(text, "CreateBucketConfiguration")?;
    if let Some(name) = xml::unknown_child(document.root_element(), &["LocationConstraint"]) {
        return Err(not_implemented(format!("{name:.80} in a new bucket's configuration")));
    }
    let region = xml::text(document.root_element(), "LocationConstraint").unwrap_or_default();
    if region.len() > 64 || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    {
        return Err(bad_request(
            "InvalidLocationConstraint",
            "a region has letters, digits and dashes",
        ));
    }
    Ok((!region.is_empty() && region != DEFAULT_REGION)
        .then(|| (REGION_ATTRIBUTE.to_owned(), region)))
}

/// Only for a new one. A folder of any name is served.
fn require_valid_name(name: &str) -> Result<(), Problem> {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !label.is_empty()
            && label.trim_matches('-') == label
    };
    let is_address = name.parse::<std::net::Ipv4Addr>().is_ok();
    if !(3..=63).contains(&name.len()) || !name.split('.').all(is_label) || is_address {
        let detail = "a new bucket's name has 3 to 63 small letters, digits, dashes and dots, as a host's has";
        return Err(bad_request("InvalidBucketName", detail));
    }
    Ok(())
}

pub(super) async fn head(req: &S3Request) -> HttpResult {
    let mut response = Response::default();
    set_header(response.headers_mut(), "x-amz-bucket-region", region(&req.bucket().await?));
    Ok(response)
}

pub(super) async fn location(req: &S3Request) -> HttpResult {
    let (bucket, mut xml) = (req.bucket().await?, Xml::new("LocationConstraint"));
    bucket.attributes.get(REGION_ATTRIBUTE).into_iter().for_each(|region| xml.content(region));
    Ok(xml.respond())
}

/// Its versions go to the trash with it.
pub(super) async fn delete(req: &S3Request) -> HttpResult {
    let path = req.bucket().await?.path;
    req.files.prune(&path, Prune::Unmarked, Conditions::default()).await?;
    // Or a new bucket of this name would list them. Any that is left expires.
    if let Ok(uploads) = req.files.multipart_uploads(&path).await {
        _ = uploads.try_for_each(|upload| req.files.end_upload(upload.id)).await;
    }
    Ok(no_content())
}

async fn versioning_status(req: &S3Request) -> Result<&'static str, Problem> {
    let rules = req.files.rules_in_force(&req.bucket().await?.path).await?;
    Ok(if rules.keep.is_zero() || rules.keep_versions == Some(0) { "Suspended" } else { "Enabled" })
}

pub(super) async fn get_versioning(req: &S3Request) -> HttpResult {
    let mut xml = Xml::new("VersioningConfiguration");
    xml.text("Status", versioning_status(req).await?);
    Ok(xml.respond())
}

/// It can only be confirmed, since the server's history decides it.
pub(super) async fn put_versioning(req: &S3Request, body: RawBody) -> HttpResult {
    let (present, text) = (versioning_status(req).await?, payload::text(req, body).await?);
    let document = xml::parse(&text, "VersioningConfiguration")?;
    let root = document.root_element();
    if xml::text(root, "MfaDelete").is_some_and(|it| it.trim() == "Enabled") {
        return Err(not_implemented("MFA"));
    } else if let Some(name) = xml::unknown_child(root, &["Status", "MfaDelete"]) {
        return Err(not_implemented(format!("{name:.80}")));
    }
    match xml::text(root, "Status").as_deref().map(str::trim) {
        Some(status) if status == present => Ok(Response::default()),
        Some("Enabled" | "Suspended") => Err(not_implemented(
            "changing whether versions are kept, which --keep and a folder's rules decide,",
        )),
        _ => Err(xml::malformed("Status must be Enabled or Suspended")),
    }
}

pub(super) async fn get_tags(req: &S3Request) -> HttpResult {
    let bucket = req.bucket().await?;
    match tags::of(&bucket).next() {
        Some(_) => Ok(tags::to_xml(&bucket).respond()),
        None => Err(not_found("NoSuchTagSet", "the bucket has no tags")),
    }
}

pub(super) async fn put_tags(req: &S3Request, body: RawBody) -> HttpResult {
    let tags = tags::of_xml(&payload::text(req, body).await?, tags::MAX_ON_BUCKET)?;
    req.set_attribute(&req.bucket().await?, tags::ATTRIBUTE, tags).await?;
    Ok(no_content())
}

pub(super) async fn delete_setting(req: &S3Request, attribute: &str) -> HttpResult {
    req.set_attribute(&req.bucket().await?, attribute, None).await?;
    Ok(no_content())
}

/// For a setting that no bucket has here.
pub(super) async fn unset(req: &S3Request, code: &'static str) -> HttpResult {
    req.bucket().await?;
    Err(not_found(code, "the bucket has no such configuration"))
}

pub(super) async fn delete_unset(req: &S3Request) -> HttpResult {
    req.bucket().await.map(|_| no_content())
}

/// For a setting that is the same for every bucket here. `path` leads to its value, if it has one.
pub(super) async fn fixed(req: &S3Request, root: &'static str, path: &[&str]) -> HttpResult {
    fn nest(xml: &mut Xml, path: &[&str]) {
        match path {
            [] => {}
            [value] => xml.content(value),
            [name, rest @ ..] => _ = xml.group(name, |xml| nest(xml, rest)),
        }
    }
    req.bucket().await?;
    let mut xml = Xml::new(root);
    nest(&mut xml, path);
    Ok(xml.respond())
}
