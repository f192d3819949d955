//! Tags. They are one attribute, so that setting them replaces them all at once.

use std::collections::BTreeMap;

use url::form_urlencoded;

use super::{
    errors::{bad_request, invalid_argument},
    head::Head,
    xml::{self, Xml},
};
use crate::{
    Entry,
    http::common::{Problem, require_utf8},
};

pub(super) const ATTRIBUTE: &str = "s3.tags";
pub(super) const HEADER: &str = "x-amz-tagging";
pub(super) const MAX_ON_OBJECT: usize = 10;
pub(super) const MAX_ON_BUCKET: usize = 50;
const MAX_KEY_CHARS: usize = 128;
const MAX_VALUE_CHARS: usize = 256;

pub(super) fn of(entry: &Entry) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(entry.attributes.get(ATTRIBUTE).map_or(&[], String::as_bytes))
}

/// The attribute's value, unless there are none.
pub(super) fn of_request(head: &Head) -> Result<Option<String>, Problem> {
    let text = head.header(HEADER)?.unwrap_or_default().as_bytes();
    require_utf8(text)
        .map_err(|_| invalid_argument(format!("{HEADER} is not UTF-8 once it is decoded")))?;
    encode(form_urlencoded::parse(text).into_owned().collect(), MAX_ON_OBJECT)
}

/// The same, from a document.
pub(super) fn of_xml(text: &str, limit: usize) -> Result<Option<String>, Problem> {
    let document = xml::parse(text, "Tagging")?;
    let set = xml::child(document.root_element(), "TagSet");
    let pair = |tag| xml::text(tag, "Key").zip(xml::text(tag, "Value"));
    let pairs = set.and_then(|set| xml::all(set, "Tag").map(pair).collect());
    encode(
        pairs.ok_or_else(|| {
            xml::malformed("give a TagSet, in which each Tag has a Key and a Value")
        })?,
        limit,
    )
}

pub(super) fn to_xml(entry: &Entry) -> Xml {
    let mut xml = Xml::new("Tagging");
    xml.group("TagSet", |xml| {
        for (key, value) in of(entry) {
            xml.group("Tag", |xml| _ = xml.text("Key", &key).text("Value", &value));
        }
    });
    xml
}

fn encode(pairs: Vec<(String, String)>, limit: usize) -> Result<Option<String>, Problem> {
    let count = pairs.len();
    let tags = BTreeMap::from_iter(pairs);
    let fits = |(key, value): (&String, &String)| {
        (1..=MAX_KEY_CHARS).contains(&key.chars().count())
            && value.chars().count() <= MAX_VALUE_CHARS
    };
    if count > limit || tags.len() < count || !tags.iter().all(fits) {
        let detail = format!(
            "there may be {limit} tags, each with a key of its own of 1 to {MAX_KEY_CHARS} \
             characters, and a value of {MAX_VALUE_CHARS} at most"
        );
        return Err(bad_request("InvalidTag", detail));
    }
    Ok((count > 0)
        .then(|| form_urlencoded::Serializer::new(String::new()).extend_pairs(tags).finish()))
}
