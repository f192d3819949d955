//! S3's errors: a code, a status and a message, as XML.

use axum::{http::StatusCode, response::Response};

use super::xml::Xml;
use crate::{ErrorKind, http::common::Problem};

pub(crate) fn refusal(
    status: StatusCode,
    code: &'static str,
    detail: impl Into<String>,
) -> Problem {
    Problem::new(status, detail).with_code(code)
}

pub(super) fn bad_request(code: &'static str, detail: impl Into<String>) -> Problem {
    refusal(StatusCode::BAD_REQUEST, code, detail)
}

pub(super) fn invalid_argument(detail: impl Into<String>) -> Problem {
    bad_request("InvalidArgument", detail)
}

pub(super) fn invalid_request(detail: impl Into<String>) -> Problem {
    bad_request("InvalidRequest", detail)
}

pub(super) fn not_found(code: &'static str, detail: impl Into<String>) -> Problem {
    refusal(StatusCode::NOT_FOUND, code, detail)
}

pub(super) fn no_such_key(key: &str) -> Problem {
    not_found("NoSuchKey", format!("the key {key:.200?} does not exist"))
}

pub(super) fn no_such_bucket(bucket: &str) -> Problem {
    not_found("NoSuchBucket", format!("the bucket {bucket:.200?} does not exist"))
}

pub(crate) fn access_denied(detail: impl Into<String>) -> Problem {
    refusal(StatusCode::FORBIDDEN, "AccessDenied", detail)
}

pub(super) fn not_implemented(what: impl std::fmt::Display) -> Problem {
    let detail = format!("{what} is not supported; nothing was changed");
    refusal(StatusCode::NOT_IMPLEMENTED, "NotImplemented", detail)
}

pub(super) fn precondition_failed(condition: &str) -> Problem {
    let detail = format!("the condition {condition} does not hold");
    refusal(StatusCode::PRECONDITION_FAILED, "PreconditionFailed", detail)
}

pub(super) fn classify(problem: &Problem) -> (StatusCode, &'static str) {
    use StatusCode as Status;
    let status = problem.status();
    match (problem.code(), problem.kind()) {
        (Some(code), _) => (status, code),
        (None, Some(kind)) => match kind {
            ErrorKind::NotFound | ErrorKind::HistoryExpired => (Status::NOT_FOUND, "NoSuchKey"),
            ErrorKind::ParentMissing | ErrorKind::NotDirectory => {
                (Status::CONFLICT, "ObjectParentIsFile")
            }
            ErrorKind::IsDirectory => (Status::CONFLICT, "ExistingObjectIsDirectory"),
            ErrorKind::NotEmpty => (Status::CONFLICT, "BucketNotEmpty"),
            ErrorKind::AlreadyExists | ErrorKind::Locked | ErrorKind::Conflict => {
                (Status::CONFLICT, "OperationAborted")
            }
            ErrorKind::PreconditionFailed => (status, "PreconditionFailed"),
            ErrorKind::Denied => (status, "AccessDenied"),
            // Clients would try a 5xx again and again.
            ErrorKind::QuotaExceeded => (Status::FORBIDDEN, "QuotaExceeded"),
            ErrorKind::Forbidden | ErrorKind::TooMany => (Status::BAD_REQUEST, "InvalidRequest"),
            ErrorKind::InvalidInput | ErrorKind::CursorExpired => {
                (Status::BAD_REQUEST, "InvalidArgument")
            }
            // All other digests are checked in this adapter.
            ErrorKind::DigestMismatch => (status, "XAmzContentSHA256Mismatch"),
            ErrorKind::TooLarge => (Status::BAD_REQUEST, "EntityTooLarge"),
            ErrorKind::StorageFull => (status, "InsufficientStorage"),
            ErrorKind::Unavailable => (status, "ServiceUnavailable"),
            ErrorKind::Corrupt | ErrorKind::Configuration => (status, "InternalError"),
        },
        (None, None) => match status {
            Status::FORBIDDEN => (status, "AccessDenied"),
            Status::REQUEST_TIMEOUT => (Status::BAD_REQUEST, "RequestTimeout"),
            Status::REQUEST_HEADER_FIELDS_TOO_LARGE => {
                (Status::BAD_REQUEST, "RequestHeaderSectionTooLarge")
            }
            _ if status.is_server_error() => (status, "InternalError"),
            _ => (status, "InvalidRequest"),
        },
    }
}

pub(crate) fn render(problem: Problem, request_id: Option<&str>) -> Response {
    let (status, code) = classify(&problem);
    let problem = match problem.kind() {
        Some(ErrorKind::ParentMissing) => problem.with_hint("a file is in its way"),
        _ => problem,
    };
    let mut xml = Xml::bare("Error");
    xml.text("Code", code).text("Message", problem.detail()).optional("RequestId", request_id);
    problem.with_status(status).with_body_of(xml.respond())
}
