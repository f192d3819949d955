//! A browser's upload by a form. Its fields become the headers of a PUT.

mod policy;

use std::collections::BTreeMap;

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode, header},
};
use futures_util::TryStreamExt;

use super::{
    errors::{bad_request, invalid_argument, refusal},
    head::Head,
    key::encode_key,
    metadata::Metadata,
    payload::{Checksummed, Payload, RawBody},
    request::{S3Request, set_header},
    signature::{Signature, v4},
    tags,
    write::{store, written},
    xml::Xml,
};
use crate::http::common::{HttpResult, Problem, form_data::Form, own_origin};

/// Of all that comes before the file.
const MAX_FIELD_BYTES: usize = 32 << 10;
const REDIRECT: &str = "success_action_redirect";
const STATUS: &str = "success_action_status";
/// Those that say where the request is from, or that can only narrow it.
const KEPT_HEADERS: [&str; 7] = [
    "host",
    "if-match",
    "if-none-match",
    "origin",
    "user-agent",
    "x-forwarded-host",
    "x-forwarded-proto",
];

/// By their names in lower case.
type Fields = BTreeMap<String, String>;

/// Reads the form as far as its file, and gives `head` the key and the headers that it states.
pub(super) async fn receive(
    head: &mut Head,
    body: Body,
) -> Result<(RawBody, Option<Signature>), Problem> {
    let boundary = multer::parse_boundary(head.header("content-type")?.unwrap_or_default())
        .map_err(|_| {
            let detail = "a POST to a bucket takes a form as multipart/form-data, or ?delete";
            refusal(StatusCode::PRECONDITION_FAILED, "PreconditionFailed", detail)
        })?;
    let malformed = |error: crate::Error| bad_request("MalformedPOSTRequest", error.to_string());
    let (mut form, mut fields, mut bytes) = (Form::new(body, boundary), Fields::new(), 0);
    let file = loop {
        let part = form.next().await.map_err(malformed)?;
        let mut part = part.ok_or_else(|| invalid_argument("the form has no field named file"))?;
        let (name, mut value) = (part.field.to_ascii_lowercase(), Vec::new());
        if name == "file" {
            break part;
        }
        bytes += name.len() + 32;
        while bytes <= MAX_FIELD_BYTES
            && let Some(data) = part.content.try_next().await.map_err(malformed)?
        {
            bytes += data.len();
            value.extend_from_slice(&data);
        }
        if bytes > MAX_FIELD_BYTES {
            let detail = format!("the fields before the file may take {MAX_FIELD_BYTES} bytes");
            return Err(bad_request("MaxPostPreDataLengthExceededError", detail));
        }
        let value = String::from_utf8(value)
            .map_err(|_| invalid_argument(format!("{name:.80} is not UTF-8")))?;
        if fields.insert(name.clone(), value).is_some() {
            return Err(invalid_argument(format!("the form has {name:.80} more than once")));
        }
    };
    let key = fields.get_mut("key").filter(|key| !key.is_empty());
    let key = key.ok_or_else(|| invalid_argument("the form needs a key, before the file"))?;
    let file_name =
        file.file_name.as_deref().and_then(|it| it.rsplit(['/', '\\']).next()).unwrap_or_default();
    if key.matches("${filename}").count() * file_name.len() > MAX_FIELD_BYTES {
        return Err(bad_request(
            "KeyTooLongError",
            "the key is too long with the file's name in it",
        ));
    }
    *key = key.replace("${filename}", file_name);
    head.key.clone_from(key);
    let signature = signature_in(&fields)?;
    let sizes = match fields.get("policy") {
        Some(policy) => policy::check(policy, &head.bucket, &fields)?,
        None => 0..=u64::MAX,
    };
    take_fields(head, fields)?;
    Ok((RawBody { content: file.content, size: None, sizes }, signature))
}

fn signature_in(fields: &Fields) -> Result<Option<Signature>, Problem> {
    let names = [
        "policy",
        "x-amz-signature",
        "x-amz-algorithm",
        "x-amz-credential",
        "x-amz-date",
        "signature",
        "awsaccesskeyid",
    ];
    let (policy, stated, signer) = match names.map(|name| fields.get(name).map(String::as_str)) {
        [_, None, None, None, _, None, None] => return Ok(None),
        [Some(policy), Some(stated), Some(v4::ALGORITHM), Some(credential), Some(time), ..] => {
            (policy, stated, Ok((credential, time)))
        }
        [Some(policy), .., Some(stated), Some(id)] => (policy, stated, Err(id)),
        _ => {
            return Err(invalid_argument(
                "a signed form needs its policy, its signature and its credential",
            ));
        }
    };
    Signature::of_policy(policy, stated, signer).map(Some)
}

/// No other header of the request itself counts, since the policy covers none.
fn take_fields(head: &mut Head, fields: Fields) -> Result<(), Problem> {
    let mut headers = HeaderMap::new();
    for name in KEPT_HEADERS {
        head.parts
            .headers
            .get(name)
            .into_iter()
            .for_each(|value| _ = headers.insert(name, value.clone()));
    }
    for (name, value) in fields {
        let (name, value) = match &*name {
            REDIRECT | "redirect" | STATUS => {
                head.query.push((if name == STATUS { STATUS } else { REDIRECT }.to_owned(), value));
                continue;
            }
            "acl" => ("x-amz-acl", value),
            "tagging" => {
                (tags::HEADER, tags::of_xml(&value, tags::MAX_ON_OBJECT)?.unwrap_or_default())
            }
            "cache-control" | "expires" => (&*name, value),
            _ if name.starts_with("content-") && name != "content-length"
                || name.starts_with("x-amz-") =>
            {
                (&*name, value)
            }
            _ => continue,
        };
        if !set_header(&mut headers, name, &value) {
            return Err(invalid_argument(format!("the field {name:.80} cannot be a header")));
        }
    }
    head.parts.headers = headers;
    Ok(())
}

pub(super) async fn post(req: &S3Request, body: RawBody) -> HttpResult {
    let (head, key) = (&req.head, req.head.key_for_writing()?);
    let payload = Payload::new(req, body, Checksummed::Body(None))?;
    let entry = store(req, &key, payload, Metadata::of_request(head)?).await?;
    let (mut response, etag) = (written(&entry), entry.object_etag());
    let folder = own_origin(&head.parts) + head.parts.uri.path().trim_end_matches('/');
    let mut location = format!("{folder}/{}", encode_key(&head.key));
    let redirect = head.option(REDIRECT).and_then(|it| url::Url::parse(it).ok());
    *response.status_mut() = match (redirect, head.option(STATUS)) {
        (Some(mut url), _) => {
            url.query_pairs_mut().extend_pairs([
                ("bucket", &head.bucket),
                ("key", &head.key),
                ("etag", &format!("\"{etag}\"")),
            ]);
            location = url.into();
            StatusCode::SEE_OTHER
        }
        (None, Some("200")) => StatusCode::OK,
        (None, Some("201")) => {
            let mut xml = Xml::bare("PostResponse");
            xml.text("Location", &location)
                .text("Bucket", &head.bucket)
                .text("Key", &head.key)
                .etag(&etag);
            let (typed, body) = xml.respond().into_parts();
            response.headers_mut().extend(typed.headers);
            *response.body_mut() = body;
            StatusCode::CREATED
        }
        _ => StatusCode::NO_CONTENT,
    };
    set_header(response.headers_mut(), header::LOCATION.as_str(), &location);
    Ok(response)
}
