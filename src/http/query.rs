//! The options after a URL's `?`.

use super::Problem;

/// Decoded names and values, in order.
#[derive(Debug, Default)]
pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub(crate) fn parse(query: Option<&str>) -> Self {
        let pairs = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
        Self(pairs.into_owned().collect())
    }

    /// The value of an option; empty if it has no `=`.
    pub(crate) fn value(&self, name: &str) -> Result<Option<&str>, Problem> {
        let mut values = self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| &**value);
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => Err(Problem::bad_request(format!("?{name} is given more than once"))),
        }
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

    /// Refuses every option but `known`, so that a misspelling cannot change what a write does.
    pub(crate) fn allow_only(&self, known: &[&str]) -> Result<(), Problem> {
        let Some((name, _)) = self.0.iter().find(|(name, _)| !known.contains(&&**name)) else {
            return Ok(());
        };
        let takes = match known {
            [] => "no options".to_owned(),
            _ => format!("?{}", known.join(" and ?")),
        };
        Err(Problem::bad_request(format!("unknown option {name:?}; this request takes {takes}")))
    }
}
