//! What other sites' pages can do through a visitor's browser.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, uri::Authority},
    response::{IntoResponse, Response},
};

use crate::{
    auth::Access,
    http::common::{HttpResult, Problem, first_forwarded},
};

#[derive(Clone)]
pub(crate) struct Origins {
    /// If set, a request must be addressed to loopback or to one of these, for as long as there
    /// are no users. A page can point its own name at loopback, and then counts as the same origin.
    pub hosts: Option<(Vec<String>, Arc<Access>)>,
    /// The origins whose pages may read and write.
    pub cors: Vec<HeaderValue>,
}

impl Origins {
    /// The request's origin, if it is a listed one.
    pub(super) fn listed<B>(&self, request: &Request<B>) -> Option<&HeaderValue> {
        self.cors.iter().find(|&origin| request.headers().get(header::ORIGIN) == Some(origin))
    }

    /// The answer to a request that is to go no further: a refusal, or the reply to a preflight.
    pub(super) fn intercept<B>(
        &self,
        request: &Request<B>,
        is_judged_later: bool,
    ) -> Option<HttpResult> {
        if !is_judged_later
            && let Some(refusal) = self.refuse_host(request).or_else(|| self.refuse_origin(request))
        {
            return Some(Err(refusal));
        }
        self.listed(request).and_then(|_| preflight(request)).map(Ok)
    }

    pub(crate) fn refuse_host<B>(&self, request: &Request<B>) -> Option<Problem> {
        let hosts = self.hosts.as_ref().filter(|(_, access)| !access.has_users());
        if hosts.zip(host(request)).is_some_and(|((own, _), host)| !is_own(host, own)) {
            let detail = "a server without users answers only to localhost; \
                          start it with --allow-host and this Host's name, or with --users";
            return Some(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        None
    }

    pub(crate) fn refuse_origin<B>(&self, request: &Request<B>) -> Option<Problem> {
        let reads = request.method().is_safe() || request.method() == "PROPFIND";
        let detail =
            (!reads && self.listed(request).is_none()).then(|| cross_origin_reason(request))??;
        Some(Problem::new(StatusCode::FORBIDDEN, detail))
    }

    /// Lets a listed origin's page see a response.
    pub(super) fn add_cors_headers(&self, origin: Option<&HeaderValue>, headers: &mut HeaderMap) {
        if let Some(origin) = origin {
            let names: Vec<_> = headers.keys().map(HeaderName::as_str).collect();
            if let Ok(names) = HeaderValue::try_from(names.join(", ")) {
                headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, names);
            }
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            let yes = HeaderValue::from_static("true");
            headers.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, yes);
        }
        if !self.cors.is_empty() {
            headers.append(header::VARY, HeaderValue::from_static("Origin"));
        }
    }
}

/// WebDAV has its own use for OPTIONS, so only one that names a method is a preflight.
fn preflight<B>(request: &Request<B>) -> Option<Response> {
    let asked = |name| request.headers().get(name).cloned();
    let method = asked(header::ACCESS_CONTROL_REQUEST_METHOD)
        .filter(|_| request.method() == Method::OPTIONS)?;
    let mut response = StatusCode::NO_CONTENT.into_response();
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, method);
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, 600.into());
    if let Some(names) = asked(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names);
    }
    Some(response)
}

/// With the port, if one is given.
fn host<B>(request: &Request<B>) -> Option<&[u8]> {
    let authority = request.uri().authority().map(|authority| authority.as_str().as_bytes());
    authority.or_else(|| request.headers().get(header::HOST).map(HeaderValue::as_bytes))
}

fn is_own(host: &[u8], further: &[String]) -> bool {
    let Ok(authority) = Authority::try_from(host) else { return false };
    let name = authority.host().trim_end_matches('.');
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    // Browsers resolve every name below localhost themselves.
    address.is_ok_and(|address| address.to_canonical().is_loopback())
        || name.rsplit('.').next().is_some_and(|top| top.eq_ignore_ascii_case("localhost"))
        || further.iter().any(|own| own.eq_ignore_ascii_case(name))
}

/// Why a request counts as another origin's, if it does. Only browsers send either header, and
/// they send `Sec-Fetch-Site` only to HTTPS and loopback.
fn cross_origin_reason<B>(request: &Request<B>) -> Option<String> {
    const RULE: &str = "a page of another origin may not write here, unless --cors-origin lists it";
    let headers = request.headers();
    if let Some(site) = headers.get("sec-fetch-site") {
        return (site != "same-origin" && site != "none").then(|| RULE.to_owned());
    }
    let origin = String::from_utf8_lossy(headers.get(header::ORIGIN)?.as_bytes());
    let Some((scheme, theirs)) = origin.split_once("://") else { return Some(RULE.to_owned()) };
    let host = String::from_utf8_lossy(host(request).unwrap_or_default());
    // A page cannot set this header without a preflight.
    let forwarded = first_forwarded(headers, "x-forwarded-host");
    let usual_port = if scheme == "https" { ":443" } else { ":80" };
    let is_theirs =
        |ours: &str| ours.trim().trim_end_matches(usual_port).eq_ignore_ascii_case(theirs);
    (!is_theirs(&host) && !forwarded.is_some_and(is_theirs)).then(|| {
        format!(
            "the Origin header is {origin:?}, but the Host header is {host:?}. A proxy must pass \
             Host on with its port, or send it as X-Forwarded-Host; {RULE}"
        )
    })
}

/// Spells an origin as browsers do. Apps and extensions have schemes of their own.
pub(crate) fn parse_origin(text: &str) -> Result<HeaderValue, &'static str> {
    let spell = |url: url::Url| {
        let host = url.host_str().filter(|_| url.scheme() != "file")?.to_ascii_lowercase();
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{host}{port}", url.scheme()).try_into().ok()
    };
    url::Url::parse(text)
        .ok()
        .filter(|url| matches!(url.path(), "" | "/") && !text.contains('*'))
        .and_then(spell)
        .ok_or("give one origin, such as https://app.example or app://obsidian.md")
}

/// Spells a host's name as clients do.
pub(crate) fn parse_host(text: &str) -> Result<String, &'static str> {
    let host = url::Host::parse(text.trim().trim_end_matches('.')).ok();
    let host = host.filter(|_| !text.contains('*'));
    host.map(|host| host.to_string()).ok_or("give one name without a port, such as files.example")
}
