//! Errors as RFC 9457 has them.

use axum::{
    http::{HeaderName, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};

use crate::{Error, ErrorKind, Path};

/// What a handler returns.
pub(crate) type HttpResult = Result<Response, Problem>;

/// A refused or failed request.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    status: StatusCode,
    detail: String,
    /// The file system's error, if that is where it came from.
    cause: Option<Box<Error>>,
    headers: Vec<(HeaderName, HeaderValue)>,
    /// A protocol's own word for it.
    code: Option<&'static str>,
}

impl Problem {
    /// `detail` names the cause and, where it can, says what to do next.
    pub(crate) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), cause: None, headers: Vec::new(), code: None }
    }

    pub(crate) fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    /// For an attempt to make something where the server's own routes are.
    pub(crate) fn reserved_name() -> Self {
        let detail = "at the top, the name - is reserved for the server; choose another";
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn detail(&self) -> &str {
        &self.detail
    }

    /// The detail, with other words for the file system's error. The hints stay.
    pub(crate) fn reworded(&self, words: &str) -> String {
        let hints = self.cause.as_ref().and_then(|it| self.detail.strip_prefix(&it.to_string()));
        format!("{words}{}", hints.unwrap_or_default())
    }

    /// That of the file system's error, if that is where it came from.
    pub(crate) fn kind(&self) -> Option<ErrorKind> {
        self.cause.as_ref().map(|cause| cause.kind())
    }

    /// Where the lock that stands in the way was taken, and whether that is a folder.
    pub(crate) fn locked_entry(&self) -> Option<&(Path, bool)> {
        self.cause.as_ref()?.locked_entry()
    }

    /// The same answer, with another body.
    pub(crate) fn with_body_of(self, body: Response) -> Response {
        let (mut head, _) = self.into_response().into_parts();
        let (shown, body) = body.into_parts();
        head.headers.extend(shown.headers);
        Response::from_parts(head, body)
    }

    /// For a verb that prescribes another status than the usual one.
    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn code(&self) -> Option<&'static str> {
        self.code
    }

    pub(crate) fn with_code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub(crate) fn with_hint(mut self, hint: &str) -> Self {
        self.detail = format!("{}; {hint}", self.detail);
        self
    }

    pub(crate) fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }
}

/// The status of each kind of error, and the word by which scripts tell it from others.
fn classify(kind: ErrorKind) -> (StatusCode, &'static str) {
    match kind {
        ErrorKind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
        ErrorKind::ParentMissing => (StatusCode::CONFLICT, "parent_missing"),
        ErrorKind::AlreadyExists => (StatusCode::METHOD_NOT_ALLOWED, "already_exists"),
        ErrorKind::IsDirectory => (StatusCode::METHOD_NOT_ALLOWED, "is_directory"),
        ErrorKind::NotDirectory => (StatusCode::CONFLICT, "not_directory"),
        ErrorKind::NotEmpty => (StatusCode::CONFLICT, "not_empty"),
        ErrorKind::PreconditionFailed => (StatusCode::PRECONDITION_FAILED, "precondition_failed"),
        ErrorKind::Locked => (StatusCode::LOCKED, "locked"),
        ErrorKind::Conflict => (StatusCode::CONFLICT, "conflict"),
        ErrorKind::Forbidden => (StatusCode::FORBIDDEN, "forbidden"),
        ErrorKind::Denied => (StatusCode::FORBIDDEN, "denied"),
        ErrorKind::InvalidInput => (StatusCode::BAD_REQUEST, "invalid_input"),
        ErrorKind::DigestMismatch => (StatusCode::BAD_REQUEST, "digest_mismatch"),
        ErrorKind::CursorExpired => (StatusCode::GONE, "cursor_expired"),
        ErrorKind::HistoryExpired => (StatusCode::GONE, "history_expired"),
        ErrorKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
        ErrorKind::TooMany => (StatusCode::TOO_MANY_REQUESTS, "too_many"),
        ErrorKind::StorageFull => (StatusCode::INSUFFICIENT_STORAGE, "storage_full"),
        ErrorKind::QuotaExceeded => (StatusCode::INSUFFICIENT_STORAGE, "quota_exceeded"),
        ErrorKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        ErrorKind::Corrupt => (StatusCode::INTERNAL_SERVER_ERROR, "corrupt"),
        ErrorKind::Configuration => (StatusCode::INTERNAL_SERVER_ERROR, "configuration"),
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let problem = Self::new(classify(error.kind()).0, error.to_string());
        Self { cause: Some(Box::new(error)), ..problem }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut body = serde_json::json!({
            "status": self.status.as_u16(),
            // The 460 of tus is the only status without one.
            "title": self.status.canonical_reason().unwrap_or("Checksum Mismatch"),
            "detail": self.detail,
        });
        if let Some(cause) = self.cause {
            body["code"] = classify(cause.kind()).1.into();
        }
        let json = [(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"))];
        let mut response = (self.status, json, format!("{body}\n")).into_response();
        response.headers_mut().extend(self.headers);
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("2"));
        }
        response
    }
}
