//! The cookies that hold a browser's sessions.

use std::time::Duration;

use axum::{
    http::{HeaderMap, header, request::Parts},
    response::Response,
};
use cookie::{Cookie, SameSite};

use super::{BasePath, header_value, is_https};
use crate::auth::SESSION_LIFETIME;

pub(crate) const USER_COOKIE: &str = "cassdav_session";
/// Its path is the link's URL, so each link has its own.
pub(crate) const LINK_COOKIE: &str = "cassdav_link";

pub(crate) fn get<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    get_all(headers, name).next()
}

pub(crate) fn get_all<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> {
    // Other programs on the same host may have left cookies that are not text.
    let pairs = headers.get_all(header::COOKIE).iter().flat_map(|line| {
        line.as_bytes().split(|&byte| byte == b';').filter_map(|pair| str::from_utf8(pair).ok())
    });
    let named = pairs.flat_map(Cookie::parse).filter(move |cookie| cookie.name() == name);
    named.filter_map(|cookie| cookie.value_raw())
}

/// One that no script can read, and that is sent to `path` and below.
pub(crate) fn private(name: &str, value: String, path: &str, span: Duration) -> Cookie<'static> {
    let cookie = Cookie::build((name.to_owned(), value)).path(path.to_owned()).http_only(true);
    let span = cookie::time::Duration::seconds(span.as_secs().cast_signed());
    cookie.same_site(SameSite::Lax).max_age(span).build()
}

pub(crate) fn of_user(base: &BasePath, session: String) -> Cookie<'static> {
    private(USER_COOKIE, session, base.bare_href(), SESSION_LIFETIME)
}

pub(crate) fn set(response: &mut Response, request: &Parts, mut cookie: Cookie) {
    cookie.set_secure(is_https(request));
    response.headers_mut().append(header::SET_COOKIE, header_value(cookie.to_string()));
}
