//! The options after a URL's `?`.

use super::Problem;

#[derive(Debug, Default)]
pub(crate) struct Query {
    /// Decoded names and values, in order.
    pairs: Vec<(String, String)>,
    /// The options that the route declares. No other can be read.
    known: &'static [&'static str],
}

impl Query {
    pub(crate) fn parse(query: Option<&str>, known: &'static [&'static str]) -> Self {
        let pairs = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
        Self { pairs: pairs.into_owned().collect(), known }
    }

    /// The value of an option; empty if it has no `=`.
    pub(crate) fn value(&self, name: &str) -> Result<Option<&str>, Problem> {
        let mut values = self.values(name);
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => Err(Problem::bad_request(format!("?{name} is given more than once"))),
        }
    }

    /// For an option that may be repeated.
    pub(crate) fn values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        debug_assert!(self.known.contains(&name), "the table of routes lacks ?{name}");
        let known = self.known.contains(&name);
        self.pairs.iter().filter(move |(key, _)| known && key == name).map(|(_, value)| &**value)
    }

    /// `?name` and `?name=true` are on, `?name=false` is off, and `None` is neither.
    pub(crate) fn switch(&self, name: &str) -> Result<Option<bool>, Problem> {
        let parse = |value: &str| match &*value.to_ascii_lowercase() {
            "" | "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(Problem::bad_request(format!("?{name} is {value:?}; use true or false"))),
        };
        self.value(name)?.map(parse).transpose()
    }

    /// Whether a [switch](Self::switch) is on.
    pub(crate) fn flag(&self, name: &str) -> Result<bool, Problem> {
        Ok(self.switch(name)?.unwrap_or(false))
    }

    /// Refuses options that the route lacks, so that a misspelling cannot change what a write does.
    pub(crate) fn refuse_unknown(&self) -> Result<(), Problem> {
        let known = self.known;
        let Some((name, _)) = self.pairs.iter().find(|(name, _)| !known.contains(&&**name)) else {
            return Ok(());
        };
        let takes = match known {
            [] => "no options".to_owned(),
            _ => format!("?{}", known.join(" and ?")),
        };
        Err(Problem::bad_request(format!("unknown option {name:?}; this request takes {takes}")))
    }
}
