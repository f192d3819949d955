//! Signature version 2, with which boto3 presigns URLs for any endpoint that is not Amazon's.

use std::{collections::BTreeMap, time::SystemTime};

use super::{Signature, expired, require_recent, undated};
use crate::{
    api::time::{parse_http_date, unix_seconds},
    http::{
        common::{Problem, percent_encode},
        s3::{
            errors::{access_denied, invalid_argument},
            head::Head,
        },
    },
};

pub const OPTIONS: [&str; 3] = ["AWSAccessKeyId", "Expires", "Signature"];
/// The options that it covers, beside those that begin with `response-`.
const SIGNED_OPTIONS: &str = "accelerate acl analytics cors delete inventory lifecycle location \
    logging metrics notification object-lock partNumber policy replication requestPayment restore \
    select select-type tagging torrent uploadId uploads versionId versioning versions website";

/// `None` if the request has no signature at all.
pub fn read(head: &Head) -> Result<Option<Signature>, Problem> {
    let authorization = head.header("authorization")?.filter(|text| !text.is_empty());
    let (id, stated, date) = match (authorization, OPTIONS.map(|name| head.option(name))) {
        (None, [None, _, None]) => return Ok(None),
        (None, [Some(id), Some(expires), Some(stated)]) => {
            let is_valid =
                expires.parse().is_ok_and(|end: i64| unix_seconds(SystemTime::now()) < end);
            is_valid.then_some((id, stated, expires)).ok_or_else(expired)?
        }
        (None, _) => {
            return Err(access_denied(
                "a presigned URL needs AWSAccessKeyId, Expires and Signature",
            ));
        }
        (Some(text), _) => {
            let pair = text.strip_prefix("AWS ").and_then(|pair| pair.split_once(':'));
            let unknown =
                || invalid_argument("sign the request with version 4 or 2 of AWS's signature");
            let (id, stated) = pair.ok_or_else(unknown)?;
            let (own, date) = (head.header("x-amz-date")?, head.header("date")?);
            require_recent(own.or(date).and_then(parse_http_date).ok_or_else(undated)?)?;
            (id, stated, date.filter(|_| own.is_none()).unwrap_or_default())
        }
    };
    let line = |name| head.header(name).map(Option::unwrap_or_default);
    let (method, md5, media_type) =
        (&head.parts.method, line("content-md5")?, line("content-type")?);
    let start = format!("{method}\n{md5}\n{media_type}\n{date}\n{}", amz_headers(head));
    let texts = resources(head).into_iter().map(|resource| format!("{start}{resource}")).collect();
    Ok(Some(Signature {
        access_key_id: id.to_owned(),
        stated: stated.to_owned(),
        texts,
        scope: None,
    }))
}

fn amz_headers(head: &Head) -> String {
    let mut fields: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, value) in
        head.parts.headers.iter().filter(|(name, _)| name.as_str().starts_with("x-amz-"))
    {
        fields
            .entry(name.as_str())
            .or_default()
            .push(String::from_utf8_lossy(value.as_bytes().trim_ascii()));
    }
    fields.iter().map(|(name, values)| format!("{name}:{}\n", values.join(","))).collect()
}

/// Each way in which a client may spell what the request names.
fn resources(head: &Head) -> Vec<String> {
    let is_signed = |name: &str| {
        name.starts_with("response-") || SIGNED_OPTIONS.split_whitespace().any(|it| it == name)
    };
    let mut options: Vec<_> = head.query.iter().filter(|(name, _)| is_signed(name)).collect();
    options.sort_by_key(|(name, _)| name);
    let spell = |(name, value): &(String, String)| match value.is_empty() {
        true => name.clone(),
        false => format!("{name}={value}"),
    };
    let options = options.into_iter().map(spell).collect::<Vec<_>>().join("&");
    let query = if options.is_empty() { options } else { format!("?{options}") };
    let (bucket, sent) = (percent_encode(&head.bucket), head.parts.uri.path());
    let paths = match (&*head.bucket, &*head.key) {
        ("", _) => vec![sent.to_owned()],
        (_, "") => vec![format!("/{bucket}/"), format!("/{bucket}")],
        _ if head.is_virtual_hosted => vec![format!("/{bucket}{sent}")],
        _ => vec![sent.to_owned()],
    };
    paths.into_iter().map(|path| path + &query).collect()
}
