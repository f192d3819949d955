//! Conditions: those that a commit decides, and those on an object that has been read.

use std::time::SystemTime;

use super::{
    errors::{no_such_key, precondition_failed},
    head::Head,
    request::S3Request,
};
use crate::{
    Conditions, Entry, ErrorKind, Path, Tags,
    api::time::{parse_http_date, unix_seconds},
    http::common::{Problem, is_unchanged_since, tags},
};

/// The four usual conditions, in headers whose names may begin with a prefix.
pub(super) struct Stated {
    if_match: Option<Tags>,
    if_none_match: Option<Tags>,
    if_modified_since: Option<SystemTime>,
    if_unmodified_since: Option<SystemTime>,
}

impl Stated {
    pub fn of(head: &Head, prefix: &str) -> Result<Self, Problem> {
        let header = |name| head.header(&format!("{prefix}{name}"));
        Ok(Self {
            if_match: header("if-match")?.map(parse_tags),
            if_none_match: header("if-none-match")?.map(parse_tags),
            if_modified_since: header("if-modified-since")?.and_then(parse_http_date),
            if_unmodified_since: header("if-unmodified-since")?.and_then(parse_http_date),
        })
    }

    /// For a write that makes or replaces a file.
    pub fn for_commit(self) -> Conditions {
        let Self { if_match, if_none_match, if_unmodified_since, .. } = self;
        Conditions { if_match, if_none_match, if_unmodified_since, by_key: true, ..<_>::default() }
    }

    /// Fails if the object has changed. `false` if the client has it already.
    pub async fn is_news(&self, req: &S3Request, entry: &Entry) -> Result<bool, Problem> {
        let matches = |tags: &Tags| tags.matches(Some(&entry.object_etag()));
        let is_unchanged = async |date| match entry.directory {
            true => Ok(unix_seconds(entry.created) <= unix_seconds(date)),
            false => is_unchanged_since(&*req.files, entry, date).await,
        };
        match (&self.if_match, self.if_unmodified_since) {
            (Some(tags), _) if !matches(tags) => return Err(precondition_failed("If-Match")),
            (None, Some(date)) if !is_unchanged(date).await? => {
                return Err(precondition_failed("If-Unmodified-Since"));
            }
            _ => {}
        }
        Ok(match (&self.if_none_match, self.if_modified_since) {
            (Some(tags), _) => !matches(tags),
            (None, Some(date)) => !is_unchanged(date).await?,
            (None, None) => true,
        })
    }

    /// For a write, to which all four are alike. `None` is a key that does not exist.
    pub async fn require(&self, req: &S3Request, entry: Option<&Entry>) -> Result<(), Problem> {
        match entry {
            Some(entry) if !self.is_news(req, entry).await? => {
                Err(precondition_failed("If-None-Match or If-Modified-Since"))
            }
            None if self.if_match.is_some() => Err(no_such_key(&req.head.key)),
            _ => Ok(()),
        }
    }
}

/// Many clients leave the quotes out.
pub(super) fn parse_tags(text: &str) -> Tags {
    let tags = text.split(',').map(str::trim);
    match text {
        "*" => Tags::Any,
        _ => Tags::OneOf(tags.map(|tag| tags::unquote(tag).unwrap_or(tag).to_owned()).collect()),
    }
}

/// S3 says that the key is missing, where `If-Match` failed for that reason.
pub(super) async fn explain(req: &S3Request, path: &Path, problem: Problem) -> Problem {
    let may_be_missing =
        problem.kind() == Some(ErrorKind::PreconditionFailed) && req.head.has_header("if-match");
    match may_be_missing && req.find(path).await.is_ok_and(|it| it.is_none_or(|it| it.directory)) {
        true => no_such_key(&req.head.key),
        false => problem,
    }
}
