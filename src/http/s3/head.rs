//! A request's bucket, key, options and headers, before its caller is known.

use std::str::FromStr;

use axum::http::{Method, request::Parts};

use super::{
    errors::invalid_argument,
    key::{Key, bucket_path},
};
use crate::{
    Path,
    http::common::{Problem, single_header},
};

/// What a request names, and says of it.
pub(crate) struct Head {
    pub parts: Parts,
    /// Empty in a request for the list of buckets.
    pub bucket: String,
    /// Empty in a request for a bucket.
    pub key: String,
    /// It came as a browser's form, whose fields have become its key and its headers.
    pub(super) is_form: bool,
    /// Its host names the bucket.
    pub(super) is_virtual_hosted: bool,
    /// Decoded.
    pub(super) query: Vec<(String, String)>,
}

impl Head {
    pub(super) fn header(&self, name: &str) -> Result<Option<&str>, Problem> {
        single_header(&self.parts.headers, name)
    }

    pub(super) fn has_header(&self, name: &str) -> bool {
        self.parts.headers.contains_key(name)
    }

    pub(super) fn option(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| &**value)
    }

    pub(super) fn numeric_header<T: FromStr>(&self, name: &str) -> Result<Option<T>, Problem> {
        number(name, self.header(name)?)
    }

    pub(super) fn numeric_option<T: FromStr>(&self, name: &str) -> Result<Option<T>, Problem> {
        number(name, self.option(name))
    }

    pub(super) fn is_head(&self) -> bool {
        self.parts.method == Method::HEAD
    }

    pub(super) fn bucket_path(&self) -> Result<Path, Problem> {
        bucket_path(&self.bucket)
    }

    pub(super) fn key_for_writing(&self) -> Result<Key, Problem> {
        Key::for_writing(&self.bucket, &self.key)
    }
}

fn number<T: FromStr>(name: &str, text: Option<&str>) -> Result<Option<T>, Problem> {
    let unfit =
        |text| invalid_argument(format!("{name} is {text:.40?}, not a number in its range"));
    text.map(|text| text.parse().map_err(|_| unfit(text))).transpose()
}
