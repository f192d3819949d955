//! The conditions of a read (RFC 9110, section 13).

use std::time::SystemTime;

use axum::http::{HeaderMap, HeaderValue, Method, header};

use super::{FileRequest, Problem, dates, tags};
use crate::{
    Conditions, Entry, Error, ErrorKind,
    api::{Service, StateList, StateToken, Validator, time::unix_seconds},
};

impl FileRequest {
    /// `If-Match`, or else `If-Unmodified-Since`.
    pub(crate) async fn require_unchanged(&self, entry: &Entry) -> Result<(), Problem> {
        let holds = match self.conditions()?.validator() {
            Some(Validator::ETag(tags)) => {
                tags.matches_if(|tag| tag == entry.etag || tag == entry.identity_tag())
            }
            // What is read of a folder has no modification time.
            Some(Validator::Date(date)) if !entry.directory => {
                is_unchanged_since(&*self.files, entry, date).await?
            }
            _ => true,
        };
        let message = || format!("{} has changed since the version in the condition", entry.path);
        Ok(holds
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::PreconditionFailed, message()))?)
    }

    /// The conditions of a GET that are judged once its response is made, so that they cover what
    /// was read.
    pub(crate) async fn check_after_read(&self, response: &HeaderMap) -> Result<(), Problem> {
        if !self.state_lists.is_empty() && !is_folder_probe(self) {
            let lists = self.state_lists.clone();
            self.files.check(&self.path, Conditions { lists, ..Conditions::default() }).await?;
        }
        let has = |name| self.parts.headers.contains_key(name);
        // A response with an ETag has judged these itself.
        if !response.contains_key(header::ETAG)
            && (has(header::IF_MATCH) || has(header::IF_UNMODIFIED_SINCE))
        {
            let file = self.files.open(&self.path, self.state()?).await?;
            Box::pin(self.require_unchanged(&file.entry)).await?;
        }
        Ok(())
    }

    /// `If-None-Match`, or else `If-Modified-Since`.
    pub(crate) async fn is_cached(&self, file: &Entry) -> Result<bool, Problem> {
        if let Some(tags) = tags::parse(self.parts.headers.get_all(header::IF_NONE_MATCH)) {
            return Ok(tags.matches(Some(&file.etag)));
        }
        match self.date(header::IF_MODIFIED_SINCE)? {
            Some(date) => is_unchanged_since(&*self.files, file, date).await,
            None => Ok(false),
        }
    }

    /// Whether a part of this file goes with what the client has.
    pub(crate) async fn is_resumable(&self, file: &Entry) -> Result<bool, Problem> {
        // Only our very tag will do: an altered one stands for bytes that a proxy compressed.
        let is_ours = |tag: &str| tag == tags::quoted(file);
        let is_unaltered = |line: &HeaderValue| {
            let mut tags = line.to_str().unwrap_or_default().split(',').map(str::trim);
            tags.any(|tag| tag == "*" || is_ours(tag))
        };
        let mut required = self.parts.headers.get_all(header::IF_MATCH).iter().peekable();
        if required.peek().is_some() && !required.any(is_unaltered) {
            return Ok(false);
        }
        let Some(validator) = self.header(header::IF_RANGE)? else { return Ok(true) };
        match dates::parse(validator) {
            Some(date) if unix_seconds(date) == unix_seconds(file.modified) => {
                is_unchanged_since(&*self.files, file, date).await
            }
            _ => Ok(is_ours(validator)),
        }
    }
}

/// Whether a client that gives `date` has this very content.
pub(crate) async fn is_unchanged_since(
    files: &dyn Service,
    file: &Entry,
    date: SystemTime,
) -> Result<bool, Problem> {
    if unix_seconds(date) < unix_seconds(file.modified) {
        return Ok(false);
    }
    // A version's URL never has other content.
    if file.is_past {
        return Ok(true);
    }
    let conditions = Conditions {
        if_unmodified_since: Some(date),
        lists: vec![StateList::of_etag(&file.path, &file.etag)],
        ..Conditions::default()
    };
    match files.check(&file.path, conditions).await {
        Err(error)
            if matches!(error.kind(), ErrorKind::PreconditionFailed | ErrorKind::NotFound) =>
        {
            Ok(false)
        }
        outcome => Ok(outcome.map(|()| true)?),
    }
}

/// Whether it only asks if a folder exists. webdavclient3 does so with the token of a file's lock in `If`.
fn is_folder_probe(FileRequest { parts, state_lists, .. }: &FileRequest) -> bool {
    let mut terms = state_lists.iter().flat_map(|list| &list.terms);
    parts.method == Method::HEAD
        && parts.uri.path().ends_with('/')
        && terms.all(|term| !term.negated && matches!(term.state, StateToken::LockToken(_)))
}
