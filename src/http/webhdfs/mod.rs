//! WebHDFS, Hadoop's file system over HTTP.

mod attributes;
mod checksum;
mod exceptions;
mod info;
mod listing;
mod modes;
mod operations;
mod parameters;
mod read;
mod redirect;
mod rename;
mod status;
mod token;
mod tree;
mod write;

use std::sync::{Arc, LazyLock};

use axum::{
    http::{HeaderValue, StatusCode, Uri, header, uri::Authority},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

pub(crate) use self::{
    exceptions::render, operations::Operation, parameters::Parameters, token::apply_delegation,
};
use crate::{
    Error, ErrorKind, Path,
    auth::{Access, Rights},
    http::common::{BasePath, FileRequest, HttpResult, Problem, UrlTarget, first_forwarded},
};

const PREFIX: &str = "/webhdfs/v1";
/// HDFS's default. Files have no blocks here, but jobs split their input by this size.
const BLOCK_BYTES: u64 = 128 << 20;

/// The main port's base path does not apply here.
static NO_BASE: LazyLock<BasePath> = LazyLock::new(BasePath::default);

/// One request, without its body.
pub(crate) struct HdfsRequest {
    pub req: FileRequest,
    /// `req` is without it.
    pub uri: Uri,
    pub parameters: Parameters,
    /// Whether it came over TLS.
    pub secure: bool,
    pub access: Arc<Access>,
}

impl HdfsRequest {
    /// Content moves in a second step, which has `data=true` as with Hadoop's HttpFS gateway.
    fn is_first_step(&self) -> Result<bool, Problem> {
        Ok(!self.parameters.flag("data")?)
    }

    /// Whether the client reached us, or the proxy before us, over TLS.
    fn is_https(&self) -> bool {
        first_forwarded(&self.req.parts.headers, "x-forwarded-proto")
            .map_or(self.secure, |scheme| scheme.eq_ignore_ascii_case("https"))
    }

    /// The host and port by which the client reached us.
    fn authority(&self) -> Result<Authority, Problem> {
        let direct =
            self.uri.authority().map(Authority::as_str).or(self.req.header(header::HOST)?);
        let text = first_forwarded(&self.req.parts.headers, "x-forwarded-host").or(direct);
        let authority = text.filter(|text| !text.contains('@')).and_then(|text| text.parse().ok());
        let detail = "Host, or X-Forwarded-Host, must name the server's host and port";
        authority.ok_or_else(|| Problem::bad_request(detail))
    }

    /// For an answer that makes no change, and so would not meet the file system's own check.
    fn require(&self, rights: Rights) -> crate::Result<()> {
        let FileRequest { caller, path, .. } = &self.req;
        if caller.rights(path).include(rights) {
            return Ok(());
        }
        let message = format!("that takes the {} grant on {path}", rights.grant().word());
        Err(Error::new(ErrorKind::Denied, message))
    }
}

/// The file that the path of a URL names.
pub(crate) fn locate(url_path: &str) -> Result<Path, Problem> {
    let below = url_path.strip_prefix(PREFIX).filter(|it| it.is_empty() || it.starts_with('/'));
    let below = below.ok_or_else(|| {
        let detail = format!("this port speaks only WebHDFS, below {PREFIX}/");
        Problem::new(StatusCode::NOT_FOUND, detail)
    })?;
    // The other protocols could not reach what had a reserved name.
    match NO_BASE.locate(below)? {
        UrlTarget::File(path) => Ok(path),
        _ => Err(Problem::bad_request("at the top, the name - is reserved for the server")),
    }
}

fn json_body(body: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
}

fn reply(value: Value) -> HttpResult {
    Ok(json_body(value.to_string()))
}

fn boolean(value: bool) -> HttpResult {
    reply(json!({ "boolean": value }))
}
