//! A URL's query, read as Hadoop reads it.

use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::http::{Problem, percent_encode};

/// Case does not matter in a name, an empty value is no value, and unknown names are ignored.
pub(crate) struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub(crate) fn parse(query: Option<&str>) -> Result<Self, Problem> {
        // A lenient decoder would make another name of a destination that is not UTF-8.
        let decode = |text: &str| {
            String::from_utf8(percent_decode_str(&text.replace('+', " ")).collect())
                .map_err(|_| Problem::bad_request("the query is not UTF-8 once it is decoded"))
        };
        let pairs = query.unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let pairs = pairs
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| Ok((decode(name)?.to_ascii_lowercase(), decode(value)?)));
        pairs.collect::<Result<_, _>>().map(Self)
    }

    /// A value may be repeated, as Python's `hdfs` does when it follows a redirect.
    pub(super) fn text(&self, name: &str) -> Result<Option<&str>, Problem> {
        let mut values = self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| &**value);
        let first = values.next();
        if values.any(|other| Some(other) != first) {
            return Err(Problem::bad_request(format!("the parameter {name} has several values")));
        }
        Ok(first)
    }

    /// `wanted` tells the client what `parse` takes.
    pub(super) fn parsed<T>(
        &self,
        name: &str,
        wanted: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Problem> {
        let value = self.text(name)?;
        value.map(|text| parse(text).ok_or_else(|| self.invalid(name, wanted))).transpose()
    }

    pub(super) fn switch(&self, name: &str) -> Result<Option<bool>, Problem> {
        self.parsed(name, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, Problem> {
        Ok(self.switch(name)?.unwrap_or(false))
    }

    pub(super) fn count<T: FromStr>(&self, name: &str) -> Result<Option<T>, Problem> {
        self.parsed(name, "a whole number, 0 or more", |text| text.parse().ok())
    }

    /// Words with commas between them, each of which must be `known`.
    pub(super) fn words(
        &self,
        name: &str,
        known: &[&'static str],
    ) -> Result<Vec<&'static str>, Problem> {
        let find = |word: &str| known.iter().copied().find(|it| it.eq_ignore_ascii_case(word));
        let parse = |text: &str| text.split(',').map(find).collect();
        Ok(self.parsed(name, &known.join(" or "), parse)?.unwrap_or_default())
    }

    /// Begins as Hadoop's own message does, which its clients look for.
    pub(super) fn invalid(&self, name: &str, wanted: &str) -> Problem {
        let given = self.text(name).ok().flatten().unwrap_or_default();
        Problem::bad_request(format!(
            "Invalid value for webhdfs parameter {name:?}: {given:?}; use {wanted}"
        ))
    }

    /// The query again, without these names. Each pair ends in `&`.
    pub(super) fn encode_without(&self, names: &[&str]) -> String {
        let kept = self.0.iter().filter(|(name, _)| !names.contains(&&**name));
        kept.map(|(name, value)| format!("{}={}&", percent_encode(name), percent_encode(value)))
            .collect()
    }
}
