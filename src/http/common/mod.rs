//! What the protocols on HTTP have in common: URLs, conditions, bodies and errors.

mod base;
mod body;
mod content;
pub(crate) mod cookies;
pub(crate) mod dates;
pub(crate) mod digests;
pub(crate) mod form_data;
mod headers;
mod hosts;
pub(crate) mod if_header;
pub(crate) mod media;
mod preconditions;
mod problem;
mod query;
pub(crate) mod ranges;
mod search;
pub(crate) mod tags;
mod unsupported;
pub(crate) mod xml;

use std::{sync::Arc, time::SystemTime};

use axum::http::{
    HeaderValue, StatusCode,
    header::{self, AsHeaderName, HeaderName},
    request::Parts,
};

pub(crate) use self::{
    base::{BasePath, UrlTarget},
    body::{content_body, read_body, refuse_body, streamed_body},
    content::{BodyKind, byte_stream, content},
    headers::{
        first_forwarded, header_value, is_https, is_read, own_origin, single_header, user_agent,
    },
    hosts::{require_one_host, require_own_host},
    if_header::parse_if,
    media::content_type,
    preconditions::is_unchanged_since,
    problem::{HttpResult, Problem},
    query::{Query, require_utf8},
    search::{Accents, search, search_trash},
    unsupported::{declares_encoding, refuse_unsupported_headers},
};
pub(crate) use crate::api::percent_encode;
use crate::{
    Conditions, Entry, ErrorKind, OpenOptions, Path, Tags,
    api::{Service, StateList, time::parse_rfc3339},
    auth::{Accounts, AuthRequest, Caller, Client, Principal},
};

/// One request for a path, without its body. Its caller is authenticated.
pub(crate) struct FileRequest {
    /// The file system as this caller sees it.
    pub files: Arc<dyn Service>,
    /// Who it is and what it may do, for showing that. `files` does the enforcing.
    pub caller: Arc<Caller>,
    pub principal: Principal,
    pub path: Path,
    pub base: BasePath,
    pub ui_flags: UiFlags,
    pub query: Query,
    /// WebDAV's `If`, parsed once for every verb.
    pub state_lists: Vec<StateList>,
    pub parts: Parts,
}

/// How the server is set up, as far as pages must know. A folder's rules can change the last two.
#[derive(Clone, Copy, Default)]
pub(crate) struct UiFlags {
    pub has_users: bool,
    /// Whether what is deleted can be restored.
    pub keeps_history: bool,
    /// The same of what is replaced.
    pub keeps_versions: bool,
}

/// WebDAV's `Depth`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Depth {
    Zero,
    One,
    Infinity,
}

impl FileRequest {
    /// The accounts, as this caller may use them.
    pub(crate) fn accounts(&self) -> Accounts<'_> {
        Accounts::of(&self.principal)
    }

    /// The text of a header that may be sent once.
    pub(crate) fn header(
        &self,
        name: impl AsHeaderName + std::fmt::Display + Clone,
    ) -> Result<Option<&str>, Problem> {
        single_header(&self.parts.headers, name)
    }

    /// The date in a condition. RFC 9110 has an invalid one ignored.
    pub(crate) fn date(&self, name: HeaderName) -> Result<Option<SystemTime>, Problem> {
        Ok(self.header(name)?.and_then(dates::parse))
    }

    /// The time in an option.
    pub(crate) fn time(&self, option: &str) -> Result<Option<SystemTime>, Problem> {
        let parse = |text: &str| {
            // An offset's plus that was not escaped has become a space.
            let time = parse_rfc3339(text).or_else(|| parse_rfc3339(&text.replace(' ', "+")));
            time.ok_or_else(|| {
                Problem::bad_request(format!(
                    "?{option} is {text:?}; use a time such as 2030-03-05T08:00:00Z"
                ))
            })
        };
        self.query.value(option)?.map(parse).transpose()
    }

    /// Which state of the path a read asks for.
    pub(crate) fn state(&self) -> Result<OpenOptions, Problem> {
        Ok(OpenOptions {
            version: self.query.value("version")?.map(str::to_owned),
            at: self.time("at")?,
        })
    }

    /// What the request's headers say must hold of `path`.
    pub(crate) fn conditions(&self) -> Result<Conditions, Problem> {
        let headers = &self.parts.headers;
        Ok(Conditions {
            if_match: tags::parse(headers.get_all(header::IF_MATCH)),
            if_none_match: tags::parse(headers.get_all(header::IF_NONE_MATCH)),
            if_unmodified_since: self.date(header::IF_UNMODIFIED_SINCE)?,
            lists: self.state_lists.clone(),
            ..Conditions::default()
        })
    }

    /// The conditions of a write that can replace a file, where `Overwrite: F` is one more.
    pub(crate) fn overwrite_conditions(&self) -> Result<Conditions, Problem> {
        let mut conditions = self.conditions()?;
        if !self.overwrites()? {
            conditions.if_none_match = Some(Tags::Any);
        }
        Ok(conditions)
    }

    pub(crate) fn overwrites(&self) -> Result<bool, Problem> {
        match self.header("overwrite")? {
            None | Some("T" | "t") => Ok(true),
            Some("F" | "f") => Ok(false),
            Some(text) => Err(Problem::bad_request(format!("Overwrite is {text:?}; use T or F"))),
        }
    }

    /// For a verb that has no commit to decide them in.
    pub(crate) async fn check_conditions(&self) -> Result<(), Problem> {
        if self.parts.headers.keys().any(|name| name == "if" || name.as_str().starts_with("if-")) {
            self.files.check(&self.path, self.conditions()?).await?;
        }
        Ok(())
    }

    /// Whether the caller is another than the user whom a page showed. All tabs share one session.
    pub(crate) fn is_other_than(&self, shown: &str) -> bool {
        self.caller.user() != Some(shown)
    }

    /// `None` if nothing is at `path`.
    pub(crate) async fn find(&self, path: &Path) -> crate::Result<Option<Entry>> {
        match self.files.stat(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            entry => entry.map(Some),
        }
    }

    /// `None` if the header is absent.
    pub(crate) fn depth(&self) -> Result<Option<Depth>, Problem> {
        let parse = |text: &str| match text {
            "0" => Ok(Depth::Zero),
            "1" => Ok(Depth::One),
            _ if text.eq_ignore_ascii_case("infinity") => Ok(Depth::Infinity),
            _ => Err(Problem::bad_request(format!("Depth is {text:?}; use 0, 1 or infinity"))),
        };
        self.header("depth")?.map(parse).transpose()
    }
}

pub(crate) fn auth_request(request: &Parts) -> Result<AuthRequest<'_>, Problem> {
    let client = request.extensions.get::<Client>().ok_or_else(|| {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the client's address is unknown")
    })?;
    Ok(AuthRequest {
        authorization: request.headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes),
        link_session: cookies::get(&request.headers, cookies::LINK_COOKIE),
        client,
        agent: user_agent(request),
    })
}

/// Makes a property test try the same cases in every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
