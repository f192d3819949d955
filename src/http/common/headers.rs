//! Small things that several protocols read from a request's head, or write to a response's.

use axum::http::{
    HeaderMap, HeaderValue, Method,
    header::{self, AsHeaderName},
    request::Parts,
};

use super::Problem;
use crate::auth::Client;

/// For text that is made here, of visible ASCII.
pub(crate) fn header_value(text: String) -> HeaderValue {
    HeaderValue::try_from(text).expect("the text is visible ASCII")
}

/// The text of a header that may be sent once.
pub(crate) fn single_header(
    headers: &HeaderMap,
    name: impl AsHeaderName + std::fmt::Display + Clone,
) -> Result<Option<&str>, Problem> {
    let mut values = headers.get_all(name.clone()).into_iter();
    let Some(value) = values.next() else { return Ok(None) };
    if values.any(|other| other != value) {
        return Err(Problem::bad_request(format!("the header {name} has several values")));
    }
    let text = str::from_utf8(value.as_bytes())
        .map_err(|_| Problem::bad_request(format!("the header {name} is not UTF-8")))?;
    Ok(Some(text.trim_ascii()))
}

pub(crate) fn is_read(method: &Method) -> bool {
    method.is_safe() || method == "PROPFIND" || method == "REPORT"
}

/// Empty if the header is absent.
pub(crate) fn user_agent(request: &Parts) -> &[u8] {
    request.headers.get(header::USER_AGENT).map_or(&[], HeaderValue::as_bytes)
}

/// The first value of an `X-Forwarded-` header, which is from the proxy nearest to the client.
pub(crate) fn first_forwarded<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()?.split(',').next().map(str::trim)
}

/// Whether the client came by TLS, which a proxy may have taken off.
pub(crate) fn is_https(request: &Parts) -> bool {
    let says_https = |name| {
        let start = request.headers.get(name).and_then(|value| value.as_bytes().get(..5));
        start.is_some_and(|start| start.eq_ignore_ascii_case(b"https"))
    };
    let has_tls = request.extensions.get::<Client>().is_some_and(|client| client.secure);
    has_tls || says_https("origin") || says_https("x-forwarded-proto")
}

/// The scheme, host and port by which the client says that it came.
pub(crate) fn own_origin(request: &Parts) -> String {
    let direct = request.uri.authority().map(|authority| authority.as_str());
    let direct = direct.or_else(|| request.headers.get(header::HOST)?.to_str().ok());
    let host = first_forwarded(&request.headers, "x-forwarded-host").or(direct);
    format!("http{}://{}", if is_https(request) { "s" } else { "" }, host.unwrap_or("localhost"))
}
