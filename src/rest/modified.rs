//! `X-OC-Mtime`, by which sync clients set a file's modification time as they write it.

use std::time::{Duration, SystemTime};

use axum::{
    http::{HeaderName, HeaderValue},
    response::Response,
};

use crate::{
    http::{Call, Problem},
    service::limits::MAX_UNIX_SECONDS,
};

pub(super) const HEADER: HeaderName = HeaderName::from_static("x-oc-mtime");

/// A time that cannot be kept, such as one before 1970, is left out rather than failing the write.
pub(super) fn stated(call: &Call) -> Result<Option<SystemTime>, Problem> {
    call.header(HEADER)?.map_or(Ok(None), parse)
}

/// Tells the client that it need not set the time in a second request.
pub(super) fn confirm(mut response: Response, stated: Option<SystemTime>) -> Response {
    if stated.is_some() {
        response.headers_mut().insert(HEADER, HeaderValue::from_static("accepted"));
    }
    response
}

fn parse(text: &str) -> Result<Option<SystemTime>, Problem> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|c| c.is_ascii_digit()) {
        return Err(Problem::bad_request(format!(
            "X-OC-Mtime is {text:?}; write seconds since 1970, such as 1600000000"
        )));
    }
    let seconds = whole.parse().ok().filter(|&s| s <= MAX_UNIX_SECONDS && unsigned == text);
    let nanos = format!("{fraction:0<9.9}").parse().unwrap_or(0);
    Ok(seconds.map(|seconds| SystemTime::UNIX_EPOCH + Duration::new(seconds, nanos)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::http::seeded())]

        #[test]
        fn a_time_is_read_exactly(seconds in 0..=MAX_UNIX_SECONDS, micros in 0..1_000_000u32) {
            let time = SystemTime::UNIX_EPOCH + Duration::new(seconds, micros * 1000);
            prop_assert_eq!(parse(&format!("{seconds}.{micros:06}")).unwrap(), Some(time));
            prop_assert_eq!(parse(&format!("-{seconds}")).unwrap(), None);
        }

        #[test]
        fn whatever_is_accepted_fits_an_http_date(text in "[-+]?[0-9]{0,22}[.e]?[0-9é]{0,12}") {
            if let Ok(Some(time)) = parse(&text) {
                prop_assert!(httpdate::fmt_http_date(time).ends_with(" GMT"));
            }
        }
    }
}
