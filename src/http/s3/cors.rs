//! A bucket's CORS configuration, and what it lets another origin's page do.

use axum::{
    http::{HeaderMap, Method, StatusCode, header},
    response::Response,
};
use roxmltree::Node;

use super::{
    errors::{bad_request, invalid_request, not_found, refusal},
    head::Head,
    payload::{self, RawBody},
    request::{S3Request, set_header},
    xml::{self, Xml},
};
use crate::{
    ErrorKind,
    api::Service,
    http::common::{HttpResult, Problem, xml::text_of},
};

pub(super) const ATTRIBUTE: &str = "s3.cors";
const ROOT: &str = "CORSConfiguration";
const MAX_RULES: usize = 100;
const FIELDS: [&str; 6] =
    ["ID", "AllowedOrigin", "AllowedMethod", "AllowedHeader", "ExposeHeader", "MaxAgeSeconds"];

/// The values of each of `FIELDS`.
struct Rule([Vec<String>; 6]);

/// What a bucket's rules say of one request.
#[derive(Default)]
pub(crate) struct CorsGrant {
    /// Empty unless a rule allows it.
    headers: HeaderMap,
}

pub(super) async fn get(req: &S3Request) -> HttpResult {
    let stored = req.bucket().await?.attributes.remove(ATTRIBUTE);
    let rules = stored.and_then(|text| parse(&text).ok());
    let rules = rules.ok_or_else(|| {
        not_found("NoSuchCORSConfiguration", "the bucket has no CORS configuration")
    })?;
    Ok(to_xml(&rules).respond())
}

pub(super) async fn put(req: &S3Request, body: RawBody) -> HttpResult {
    let rules = parse(&payload::text(req, body).await?)?;
    req.set_attribute(&req.bucket().await?, ATTRIBUTE, Some(to_xml(&rules).finish())).await?;
    Ok(Response::default())
}

fn parse(text: &str) -> Result<Vec<Rule>, Problem> {
    let document = xml::parse(text, ROOT)?;
    let rules = xml::all(document.root_element(), "CORSRule")
        .map(parse_rule)
        .collect::<Result<Vec<_>, _>>()?;
    Some(rules)
        .filter(|it| (1..=MAX_RULES).contains(&it.len()))
        .ok_or_else(|| xml::malformed(format!("give 1 to {MAX_RULES} of CORSRule")))
}

fn parse_rule(rule: Node) -> Result<Rule, Problem> {
    if let Some(name) = xml::unknown_child(rule, &FIELDS) {
        return Err(xml::malformed(format!("a CORSRule has no {name:.80}")));
    }
    xml::number::<u32>(rule, "MaxAgeSeconds")?;
    let values = FIELDS.map(|field| Vec::from_iter(xml::all(rule, field).map(text_of)));
    let [_, origins, methods, headers, ..] = &values;
    if origins.is_empty() || methods.is_empty() {
        return Err(xml::malformed("each CORSRule needs an AllowedOrigin and an AllowedMethod"));
    } else if let Some(method) =
        methods.iter().find(|it| !["GET", "PUT", "HEAD", "POST", "DELETE"].contains(&&***it))
    {
        return Err(invalid_request(format!(
            "{method:.40?} is no method that a CORSRule can allow"
        )));
    } else if let Some(pattern) =
        origins.iter().chain(headers).find(|it| it.matches('*').count() > 1)
    {
        return Err(invalid_request(format!("{pattern:.80?} may have one * at most")));
    }
    Ok(Rule(values))
}

fn to_xml(rules: &[Rule]) -> Xml {
    let mut xml = Xml::new(ROOT);
    for Rule(values) in rules {
        xml.group("CORSRule", |xml| {
            for (field, values) in FIELDS.iter().zip(values) {
                values.iter().for_each(|value| _ = xml.text(field, value));
            }
        });
    }
    xml
}

fn fits(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.to_ascii_lowercase(), text.to_ascii_lowercase());
    match pattern.split_once('*') {
        Some((start, end)) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == text,
    }
}

impl CorsGrant {
    /// `files` is no caller's view, since a preflight comes from nobody.
    pub(crate) async fn find(files: &dyn Service, head: &Head) -> Result<Self, Problem> {
        let mut grant = Self::default();
        let Some(origin) = head.header("origin")? else { return Ok(grant) };
        let Ok(bucket) = head.bucket_path() else { return Ok(grant) };
        let stored = match files.stat(&bucket).await {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            entry => Some(entry?)
                .filter(|it| it.directory)
                .and_then(|mut it| it.attributes.remove(ATTRIBUTE)),
        };
        let rules = stored.and_then(|text| parse(&text).ok()).unwrap_or_default();
        let asked = |name| {
            head.header(name).map(|value| value.filter(|_| head.parts.method == Method::OPTIONS))
        };
        let method = asked("access-control-request-method")?.unwrap_or(head.parts.method.as_str());
        let wanted = asked("access-control-request-headers")?.unwrap_or_default();
        let allows = |Rule([_, origins, methods, headers, ..]): &&Rule| {
            let mut wanted = wanted.split(',').map(str::trim).filter(|name| !name.is_empty());
            origins.iter().any(|it| fits(it, origin))
                && methods.iter().any(|it| it == method)
                && wanted.all(|name| headers.iter().any(|it| fits(it, name)))
        };
        if let Some(Rule([_, origins, methods, _, exposed, max_age])) = rules.iter().find(allows) {
            let is_public = origins.iter().any(|it| it == "*");
            let fields = [
                ("allow-origin", if is_public { "*" } else { origin }),
                ("allow-credentials", if is_public { "" } else { "true" }),
                ("allow-methods", &methods.join(", ")),
                ("allow-headers", wanted),
                ("expose-headers", &exposed.join(", ")),
                ("max-age", max_age.first().map_or("", String::as_str)),
            ];
            for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
                set_header(&mut grant.headers, &format!("access-control-{name}"), value);
            }
            set_header(
                &mut grant.headers,
                "vary",
                "Origin, Access-Control-Request-Headers, Access-Control-Request-Method",
            );
        }
        Ok(grant)
    }

    pub(crate) fn allows(&self) -> bool {
        !self.headers.is_empty()
    }

    pub(crate) fn answer_preflight(&self, head: &Head) -> HttpResult {
        let headers = &head.parts.headers;
        if !headers.contains_key(header::ORIGIN)
            || !headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
        {
            return Err(bad_request(
                "BadRequest",
                "OPTIONS needs Origin and Access-Control-Request-Method",
            ));
        }
        let detail = "no rule of the bucket's CORS configuration allows this request";
        self.allows()
            .then(Response::default)
            .ok_or_else(|| refusal(StatusCode::FORBIDDEN, "AccessForbidden", detail))
    }

    pub(crate) fn add_to(self, response: &mut Response) {
        response.headers_mut().extend(self.headers);
    }
}
