//! The table of S3's operations, and what surrounds each.

use std::time::Duration;

use axum::{
    body::Body,
    http::{Method, StatusCode},
};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::{
    acl, buckets, copy, cors, delete,
    errors::{invalid_request, not_implemented, refusal, render},
    head::Head,
    lifecycle, listing, multipart,
    payload::RawBody,
    post_form, read, rename,
    request::S3Request,
    signature::v2,
    tags,
    unsupported::{
        CONDITIONS, COPY_SOURCE, RENAME_SOURCE, WRITE_OFFSET, no_acls, no_locks, refuse_headers,
    },
    write, xml,
};
use crate::{
    ErrorKind,
    http::common::{HttpResult, Problem},
};

/// Work that takes longer is answered with 200, and with a space this often until its outcome.
const PATIENCE: Duration = Duration::from_secs(10);
/// Options that select an operation which is not here. On a read, any other unknown one is ignored.
const UNSUPPORTED: &str = "abac analytics annotation intelligent-tiering inventory \
    metadataConfiguration metadataTable metrics policyStatus restore select session torrent";

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Service,
    Bucket,
    Object,
}

type Handler = for<'a> fn(&'a S3Request, RawBody) -> BoxFuture<'a, HttpResult>;

pub(crate) struct Operation {
    pub name: &'static str,
    method: Method,
    target: Target,
    /// The option that selects it, and then the others that a write takes.
    options: &'static [&'static str],
    /// The header that changes what it does. `x-amz-copy-source` also selects it.
    header: Option<&'static str>,
    handler: Handler,
}

macro_rules! operations {
    ($($name:ident: $method:ident $target:ident $options:tt $($header:ident)? => |$req:tt, $body:tt| $call:expr;)*) => {
        &[$(Operation {
            name: stringify!($name),
            method: Method::$method,
            target: Target::$target,
            options: &$options,
            header: operations!(@header $($header)?),
            handler: |$req, $body| $call.boxed(),
        }),*]
    };
    (@header) => { None };
    (@header $header:ident) => { Some($header) };
}

/// The first that fits counts.
static OPERATIONS: &[Operation] = operations! {
    GetObjectAcl: GET Object ["acl"] => |req, _| acl::of_object(req);
    GetObjectAttributes: GET Object ["attributes"] => |req, _| read::attributes(req);
    GetObjectTagging: GET Object ["tagging"] => |req, _| write::get_tags(req);
    GetObjectLegalHold: GET Object ["legal-hold"] => |_, _| async { Err(no_locks()) };
    GetObjectRetention: GET Object ["retention"] => |_, _| async { Err(no_locks()) };
    ListParts: GET Object ["uploadId"] => |req, _| multipart::parts(req);
    GetObject: GET Object [] => |req, _| read::get(req);
    HeadObject: HEAD Object [] => |req, _| read::get(req);
    PutObjectAcl: PUT Object ["acl", "versionId"] => |_, _| async { Err(no_acls()) };
    PutObjectLegalHold: PUT Object ["legal-hold", "versionId"] => |_, _| async { Err(no_locks()) };
    PutObjectRetention: PUT Object ["retention", "versionId"] => |_, _| async { Err(no_locks()) };
    PutObjectTagging: PUT Object ["tagging", "versionId"] => |req, body| write::put_tags(req, body);
    RenameObject: PUT Object ["renameObject"] RENAME_SOURCE => |req, _| rename::rename(req);
    UploadPartCopy: PUT Object ["uploadId", "partNumber"] COPY_SOURCE => |req, _| multipart::copy_part(req);
    UploadPart: PUT Object ["uploadId", "partNumber"] => |req, body| multipart::put_part(req, body);
    CopyObject: PUT Object [] COPY_SOURCE => |req, _| copy::copy(req);
    PutObject: PUT Object [] WRITE_OFFSET => |req, body| write::put(req, body);
    CreateMultipartUpload: POST Object ["uploads"] => |req, _| multipart::create(req);
    CompleteMultipartUpload: POST Object ["uploadId"] => |req, body| multipart::complete(req, body);
    AbortMultipartUpload: DELETE Object ["uploadId"] => |req, _| multipart::abort(req);
    DeleteObjectTagging: DELETE Object ["tagging", "versionId"] => |req, _| write::delete_tags(req);
    DeleteObject: DELETE Object ["versionId"] => |req, _| delete::delete(req);
    DeleteObject: DELETE Object [] => |req, _| delete::delete(req);

    ListBuckets: GET Service [] => |req, _| buckets::list(req);
    GetBucketAcl: GET Bucket ["acl"] => |req, _| acl::of_bucket(req);
    GetBucketCors: GET Bucket ["cors"] => |req, _| cors::get(req);
    GetBucketLifecycleConfiguration: GET Bucket ["lifecycle"] => |req, _| lifecycle::get(req);
    GetBucketLocation: GET Bucket ["location"] => |req, _| buckets::location(req);
    GetBucketTagging: GET Bucket ["tagging"] => |req, _| buckets::get_tags(req);
    GetBucketVersioning: GET Bucket ["versioning"] => |req, _| buckets::get_versioning(req);
    GetBucketPolicy: GET Bucket ["policy"] => |req, _| buckets::unset(req, "NoSuchBucketPolicy");
    GetBucketEncryption: GET Bucket ["encryption"] => |req, _| buckets::unset(req, "ServerSideEncryptionConfigurationNotFoundError");
    GetObjectLockConfiguration: GET Bucket ["object-lock"] => |req, _| buckets::unset(req, "ObjectLockConfigurationNotFoundError");
    GetBucketReplication: GET Bucket ["replication"] => |req, _| buckets::unset(req, "ReplicationConfigurationNotFoundError");
    GetBucketWebsite: GET Bucket ["website"] => |req, _| buckets::unset(req, "NoSuchWebsiteConfiguration");
    GetPublicAccessBlock: GET Bucket ["publicAccessBlock"] => |req, _| buckets::unset(req, "NoSuchPublicAccessBlockConfiguration");
    GetBucketAccelerateConfiguration: GET Bucket ["accelerate"] => |req, _| buckets::fixed(req, "AccelerateConfiguration", &[]);
    GetBucketLogging: GET Bucket ["logging"] => |req, _| buckets::fixed(req, "BucketLoggingStatus", &[]);
    GetBucketNotificationConfiguration: GET Bucket ["notification"] => |req, _| buckets::fixed(req, "NotificationConfiguration", &[]);
    GetBucketRequestPayment: GET Bucket ["requestPayment"] => |req, _| buckets::fixed(req, "RequestPaymentConfiguration", &["Payer", "BucketOwner"]);
    GetBucketOwnershipControls: GET Bucket ["ownershipControls"] => |req, _| buckets::fixed(req, "OwnershipControls", &["Rule", "ObjectOwnership", "BucketOwnerEnforced"]);
    ListMultipartUploads: GET Bucket ["uploads"] => |req, _| multipart::uploads(req);
    ListObjectVersions: GET Bucket ["versions"] => |req, _| listing::versions(req);
    ListObjectsV2: GET Bucket ["list-type"] => |req, _| listing::objects(req);
    ListObjects: GET Bucket [] => |req, _| listing::objects(req);
    HeadBucket: HEAD Bucket [] => |req, _| buckets::head(req);
    PutBucketAcl: PUT Bucket ["acl"] => |_, _| async { Err(no_acls()) };
    PutBucketCors: PUT Bucket ["cors"] => |req, body| cors::put(req, body);
    PutBucketLifecycleConfiguration: PUT Bucket ["lifecycle"] => |req, body| lifecycle::put(req, body);
    PutBucketTagging: PUT Bucket ["tagging"] => |req, body| buckets::put_tags(req, body);
    PutBucketVersioning: PUT Bucket ["versioning"] => |req, body| buckets::put_versioning(req, body);
    CreateBucket: PUT Bucket [] => |req, body| buckets::create(req, body);
    DeleteObjects: POST Bucket ["delete"] => |req, body| delete::delete_many(req, body);
    DeleteBucketCors: DELETE Bucket ["cors"] => |req, _| buckets::delete_setting(req, cors::ATTRIBUTE);
    DeleteBucketLifecycle: DELETE Bucket ["lifecycle"] => |req, _| lifecycle::delete(req);
    DeleteBucketTagging: DELETE Bucket ["tagging"] => |req, _| buckets::delete_setting(req, tags::ATTRIBUTE);
    DeleteBucketPolicy: DELETE Bucket ["policy"] => |req, _| buckets::delete_unset(req);
    DeletePublicAccessBlock: DELETE Bucket ["publicAccessBlock"] => |req, _| buckets::delete_unset(req);
    DeleteBucket: DELETE Bucket [] => |req, _| buckets::delete(req);
};

static POST_OBJECT: &[Operation] = operations! {
    PostObject: POST Object [] => |req, body| post_form::post(req, body);
};

impl Operation {
    pub(crate) fn find(head: &Head) -> Result<&'static Self, Problem> {
        let (method, names) = (&head.parts.method, || head.query.iter().map(|(name, _)| &**name));
        let target = match (&*head.bucket, &*head.key) {
            _ if head.is_form => return Ok(&POST_OBJECT[0]),
            ("", "") => Target::Service,
            (_, "") => Target::Bucket,
            _ => Target::Object,
        };
        if let Some(name) =
            names().find(|name| UNSUPPORTED.split_whitespace().any(|it| it == *name))
        {
            return Err(not_implemented(format!("?{name}")));
        }
        let fits = |it: &&Self| {
            (&it.method, it.target) == (method, target)
                && it.options.first().is_none_or(|option| head.option(option).is_some())
                && (it.header != Some(COPY_SOURCE) || head.has_header(COPY_SOURCE))
        };
        let operation = OPERATIONS.iter().find(fits).ok_or_else(|| {
            refusal(
                StatusCode::METHOD_NOT_ALLOWED,
                "MethodNotAllowed",
                format!("{method} does not apply here"),
            )
        })?;
        // Or a write that is not known here would pass for a plain one, and replace or delete something.
        let is_known = |name: &&str| {
            operation.options.contains(name)
                || v2::OPTIONS.contains(name)
                || ["x-id", "content-type", "content-md5"].contains(name)
                || name.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("x-amz-"))
        };
        match names().find(|name| !method.is_safe() && !is_known(name)) {
            Some("partNumber" | "versionId") => {
                Err(invalid_request("that option does not apply to this request"))
            }
            Some(name) => Err(not_implemented(format!("{method} with ?{name:.80}"))),
            None => Ok(operation),
        }
    }

    /// Those that it decides, if it is a write.
    fn conditions(&self) -> &'static [&'static str] {
        match self.name {
            "PutObject"
            | "PostObject"
            | "CopyObject"
            | "RenameObject"
            | "CreateMultipartUpload"
            | "CompleteMultipartUpload" => &CONDITIONS,
            "DeleteObject" => &["if-match"],
            _ => &[],
        }
    }

    pub(crate) async fn run(&'static self, req: S3Request, body: RawBody) -> HttpResult {
        let may_take_long =
            matches!(self.name, "CompleteMultipartUpload" | "CopyObject" | "UploadPartCopy");
        let work = async move {
            refuse_headers(&req.head, self.header, self.conditions())?;
            req.require_owner(&req.head.bucket, "x-amz-expected-bucket-owner").await?;
            match (self.handler)(&req, body).await {
                Err(problem) if self.target == Target::Object && may_lack_bucket(&problem) => {
                    Box::pin(req.bucket()).await.and(Err(problem))
                }
                outcome => outcome,
            }
        };
        if may_take_long { patiently(work.boxed()).await } else { work.await }
    }
}

fn may_lack_bucket(problem: &Problem) -> bool {
    problem.status() == StatusCode::NOT_FOUND || problem.kind() == Some(ErrorKind::ParentMissing)
}

/// Clients of these operations look for an error in the body of a 200.
async fn patiently(mut work: BoxFuture<'static, HttpResult>) -> HttpResult {
    if let Ok(outcome) = timeout(PATIENCE, &mut work).await {
        return outcome;
    }
    let rest = stream::unfold(Some(work), |work| async {
        let mut work = work?;
        let Ok(outcome) = timeout(PATIENCE, &mut work).await else {
            return Some((Ok(Bytes::from_static(b" ")), Some(work)));
        };
        let outcome = outcome.inspect_err(|problem| {
            tracing::warn!(detail = problem.detail(), "a long request failed")
        });
        let body =
            outcome.unwrap_or_else(|problem| render(problem, None)).into_body().collect().await;
        Some((body.map(|body| body.to_bytes().slice(xml::DECLARATION.len()..)), None))
    });
    let start = stream::iter([Ok(Bytes::from_static(xml::DECLARATION.as_bytes()))]);
    Ok(xml::respond(Body::from_stream(start.chain(rest))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn long_work_sends_spaces_and_then_one_document() {
        let outcomes = [Ok(xml::Xml::bare("Done").respond()), Err(invalid_request("late"))];
        for (outcome, root) in outcomes.into_iter().zip(["Done", "Error"]) {
            let work = tokio::time::sleep(PATIENCE * 7 / 2).map(|()| outcome);
            let response = patiently(work.boxed()).await.unwrap();
            assert_eq!(response.status(), StatusCode::OK);
            let body = response.into_body().collect().await.unwrap().to_bytes();
            let text = str::from_utf8(&body).unwrap();
            assert!(text.starts_with(&format!("{}  <{root}>", xml::DECLARATION)), "{text}");
            xml::parse(text, root).unwrap();
        }
    }
}
