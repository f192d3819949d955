//! A request before its caller is known: what it names, and its signature.

use axum::{
    body::Body,
    http::{HeaderName, HeaderValue, Method, header, request::Parts},
};
use percent_encoding::percent_decode_str;

use super::{
    checksums::{self, Hasher},
    errors::bad_request,
    head::Head,
    payload::RawBody,
    post_form,
    request::{S3Settings, set_header},
    signature::{self, Signature},
};
use crate::http::common::{Problem, require_utf8};

pub(crate) struct Arrival {
    pub head: Head,
    pub body: RawBody,
    /// `None` for an anonymous request.
    pub signature: Option<Signature>,
}

impl Arrival {
    /// Finds the bucket and the key.
    pub(crate) fn locate(parts: Parts, settings: &S3Settings) -> Result<Head, Problem> {
        let unreadable = || bad_request("InvalidURI", "the URL is not UTF-8 once it is decoded");
        let decode = |text| percent_decode_str(text).decode_utf8().map_err(|_| unreadable());
        let path = parts.uri.path().strip_prefix('/').ok_or_else(unreadable)?;
        let in_host = bucket_in_host(&parts, settings);
        let is_virtual_hosted = in_host.is_some();
        let (bucket, key) = match in_host {
            Some(bucket) => (bucket, decode(path)?.into_owned()),
            None => {
                let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
                (decode(bucket)?.into_owned(), decode(key)?.into_owned())
            }
        };
        let query = parts.uri.query().unwrap_or_default().as_bytes();
        require_utf8(query).map_err(|_| unreadable())?;
        let query = url::form_urlencoded::parse(query).into_owned().collect();
        Ok(Head { parts, bucket, key, is_form: false, is_virtual_hosted, query })
    }

    /// A browser's form has its signature in its body, before the file.
    pub(crate) async fn read(mut head: Head, body: Body) -> Result<Self, Problem> {
        let is_post = head.parts.method == Method::POST && head.key.is_empty();
        head.is_form = is_post && !head.bucket.is_empty() && head.query.is_empty();
        if head.is_form {
            let (body, signature) = Box::pin(post_form::receive(&mut head, body)).await?;
            return Ok(Self { head, body, signature });
        }
        // Version 4 signs the query as it is, and version 2 signs it as headers.
        let signature = signature::v4::read(&head)?;
        hoist_headers(&mut head)?;
        let signature = signature.map_or_else(|| signature::v2::read(&head), |it| Ok(Some(it)))?;
        for name in ["content-md5", "content-type"] {
            if let Some(value) =
                head.option(name).filter(|_| !head.has_header(name)).map(str::to_owned)
            {
                set_header(&mut head.parts.headers, name, &value).then_some(()).ok_or_else(
                    || bad_request("InvalidArgument", format!("?{name} cannot be a header")),
                )?;
            }
        }
        Ok(Self { head, body: RawBody::of(body), signature })
    }
}

fn bucket_in_host(parts: &Parts, settings: &S3Settings) -> Option<String> {
    let domain = settings.domain.as_deref()?;
    let host = parts.uri.host().or_else(|| parts.headers.get(header::HOST)?.to_str().ok())?;
    let host = host.split(':').next()?.trim_end_matches('.').to_ascii_lowercase();
    Some(host.strip_suffix(domain)?.strip_suffix('.')?.to_owned())
}

/// A presigned URL may carry in its query what would otherwise be headers.
fn hoist_headers(head: &mut Head) -> Result<(), Problem> {
    for (name, value) in &head.query {
        let name = name.to_ascii_lowercase();
        // Some SDKs presign with the checksum of the empty body that they have at that time.
        let is_of_nothing = checksums::named_by_header(&name)
            .is_some_and(|it| checksums::encode(&Hasher::new(it).finish()) == *value);
        if !name.starts_with("x-amz-")
            || signature::v4::OPTIONS.iter().any(|it| it.eq_ignore_ascii_case(&name))
            || name == "x-amz-sdk-checksum-algorithm"
            || is_of_nothing
        {
            continue;
        }
        let field = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
        let unfit = || bad_request("InvalidArgument", format!("?{name:.80} cannot be a header"));
        let (field, value) = field.ok_or_else(unfit)?;
        head.parts.headers.try_insert(field, value).map_err(|_| unfit())?;
    }
    Ok(())
}
