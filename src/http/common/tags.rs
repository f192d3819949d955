//! Entity tags on the wire.

use axum::http::HeaderValue;

use crate::{Entry, Tags};

/// What proxies add to a tag when they compress a response.
const CODING_SUFFIXES: [&str; 5] = ["--gzip", "-gzip", "-br", "-zstd", "-deflate"];

/// The one strong tag of an entry, as in `ETag` and `getetag`.
pub(crate) fn quoted(entry: &Entry) -> String {
    ["\"", &entry.etag, "\""].concat()
}

/// The value of ours that a quoted tag stands for; `None` if it is malformed.
///
/// We issue only strong tags with no suffix, so a weak or suffixed one was altered by a proxy,
/// and still names the same content.
pub(crate) fn unquote(tag: &str) -> Option<&str> {
    let tag = tag.strip_prefix("W/").unwrap_or(tag).strip_prefix('"')?.strip_suffix('"')?;
    Some(CODING_SUFFIXES.iter().find_map(|suffix| tag.strip_suffix(suffix)).unwrap_or(tag))
}

/// The lines of `If-Match` or `If-None-Match`. A malformed tag matches nothing.
pub(crate) fn parse<'a>(lines: impl IntoIterator<Item = &'a HeaderValue>) -> Option<Tags> {
    let mut lines = lines.into_iter().peekable();
    lines.peek()?;
    let mut tags = Vec::new();
    // A comma within quotes splits a foreign tag into pieces that match nothing, as it would whole.
    for tag in lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')) {
        match str::from_utf8(tag.trim_ascii()) {
            Ok("*") => return Some(Tags::Any),
            Ok(tag) => tags.extend(unquote(tag).map(str::to_owned)),
            Err(_) => {}
        }
    }
    Some(Tags::OneOf(tags))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matches(header: &str, etag: &str) -> bool {
        parse([&HeaderValue::from_str(header).unwrap()]).unwrap().matches(Some(etag))
    }

    #[test]
    fn altered_tags_match_and_malformed_ones_do_not() {
        for header in ["*", r#""e1""#, r#"W/"e1""#, r#""e1-gzip""#, r#""a,b" , W/"e1-br""#] {
            assert!(matches(header, "e1"), "{header}");
        }
        for header in ["", "\"", "e1", "\"e1", "W/", r#""*""#, r#""e12""#, "JoplinIgnore-123"] {
            assert!(!matches(header, "e1"), "{header}");
        }
    }

    proptest! {
        #![proptest_config(crate::http::common::seeded())]

        #[test]
        fn a_tag_is_found_whatever_stands_beside_it(
            before in "[\"W/, a-f]{0,12}",
            after in "[\"W/, a-f]{0,12}",
        ) {
            let (with, without) = (format!("{before},\"e1\",{after}"), format!("{before},{after}"));
            prop_assert!(matches(&with, "e1"));
            prop_assert!(!matches(&without, "e1"));
        }
    }
}
