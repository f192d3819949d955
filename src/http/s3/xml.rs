//! S3's XML, out and in.

use std::{
    fmt::{Display, Write},
    time::{Duration, SystemTime},
};

use axum::{
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use roxmltree::{Document, Node};

use crate::{
    api::time::unix_seconds,
    http::common::{Problem, xml},
};

pub(super) const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
/// A list of 10,000 parts has up to four for each.
const MAX_ELEMENTS: usize = 41_000;
/// Who owns what nobody does.
const NO_OWNER: &str = "cassdav";

pub(super) struct Xml {
    root: &'static str,
    out: String,
}

impl Xml {
    pub fn new(root: &'static str) -> Self {
        let namespace = "http://s3.amazonaws.com/doc/2006-03-01/";
        Self { root, out: format!("{DECLARATION}<{root} xmlns=\"{namespace}\">") }
    }

    /// In no namespace, as clients expect of an error.
    pub fn bare(root: &'static str) -> Self {
        Self { root, out: format!("{DECLARATION}<{root}>") }
    }

    pub fn len(&self) -> usize {
        self.out.len()
    }

    pub fn text(&mut self, name: &str, text: &str) -> &mut Self {
        self.group(name, |it| it.content(text))
    }

    /// For what needs no escaping.
    pub fn value(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.group(name, |it| _ = write!(it.out, "{value}"))
    }

    pub fn optional(&mut self, name: &str, text: Option<&str>) -> &mut Self {
        text.into_iter().for_each(|text| _ = self.text(name, text));
        self
    }

    /// In whole seconds, so that it is the same as in a header.
    pub fn time(&mut self, name: &str, time: SystemTime) -> &mut Self {
        let seconds = Duration::from_secs(unix_seconds(time).try_into().unwrap_or(0));
        self.value(name, humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + seconds))
    }

    pub fn etag(&mut self, etag: &str) -> &mut Self {
        self.value("ETag", format_args!("&quot;{etag}&quot;"))
    }

    pub fn person(&mut self, role: &str, name: Option<&str>) -> &mut Self {
        self.group(role, |it| it.identity(name))
    }

    pub fn identity(&mut self, name: Option<&str>) {
        self.text("ID", owner_id(name)).text("DisplayName", owner_id(name));
    }

    pub fn content(&mut self, text: &str) {
        xml::push_text(&mut self.out, text);
    }

    /// `tag` may have attributes after the name.
    pub fn group(&mut self, tag: &str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.out.extend(["<", tag, ">"]);
        fill(self);
        self.out.extend(["</", tag.split(' ').next().unwrap_or(tag), ">"]);
        self
    }

    pub fn finish(mut self) -> String {
        self.out.extend(["</", self.root, ">"]);
        self.out
    }

    pub fn respond(self) -> Response {
        respond(self.finish())
    }
}

pub(super) fn respond(body: impl Into<axum::body::Body>) -> Response {
    let content_type = HeaderValue::from_static("application/xml");
    ([(header::CONTENT_TYPE, content_type)], body.into()).into_response()
}

pub(super) fn owner_id(name: Option<&str>) -> &str {
    name.unwrap_or(NO_OWNER)
}

pub(super) fn malformed(detail: impl Into<String>) -> Problem {
    Problem::bad_request(detail).with_code("MalformedXML")
}

/// Namespaces do not count, since clients disagree on them.
pub(super) fn parse<'a>(text: &'a str, root: &str) -> Result<Document<'a>, Problem> {
    let document = xml::parse(text, MAX_ELEMENTS).map_err(|error| malformed(error.to_string()))?;
    match name(document.root_element()) == root {
        true => Ok(document),
        false => Err(malformed(format!("the body must be a {root}"))),
    }
}

pub(super) fn name<'i>(element: Node<'_, 'i>) -> &'i str {
    element.tag_name().name()
}

pub(super) fn all<'a, 'i>(
    parent: Node<'a, 'i>,
    wanted: &str,
) -> impl Iterator<Item = Node<'a, 'i>> {
    xml::children(parent).filter(move |child| name(*child) == wanted)
}

pub(super) fn child<'a, 'i>(parent: Node<'a, 'i>, wanted: &str) -> Option<Node<'a, 'i>> {
    all(parent, wanted).next()
}

/// Not trimmed, since a key may begin or end with a space.
pub(super) fn text(parent: Node, wanted: &str) -> Option<String> {
    let texts = child(parent, wanted)?.children().filter(Node::is_text);
    Some(texts.filter_map(|node| node.text()).collect())
}

pub(super) fn number<T: std::str::FromStr>(
    parent: Node,
    wanted: &str,
) -> Result<Option<T>, Problem> {
    let parse = |text: String| {
        text.trim().parse().map_err(|_| malformed(format!("{wanted} is {text:.40?}, not a number")))
    };
    text(parent, wanted).map(parse).transpose()
}

/// The first child that is not among `known`. One that is misspelled must not pass for absent.
pub(super) fn unknown_child<'i>(parent: Node<'_, 'i>, known: &[&str]) -> Option<&'i str> {
    xml::children(parent).map(name).find(|name| !known.contains(name))
}
