//! Reads a request's XML within fixed bounds.

use axum::body::Body;
use roxmltree::{Document, Node};

use super::DAV;
use crate::{
    Error, Result,
    api::PropertyName,
    http::common::{
        FileRequest, Problem, read_body,
        xml::{self, at_most, decode},
    },
};

pub const MAX_BODY_BYTES: usize = 256 * 1024;
const MAX_ELEMENTS: usize = 10_000;
const MAX_PROPERTIES: usize = 256;

/// The body as text, or `None` if it is blank.
pub async fn receive(req: &FileRequest, body: Body) -> Result<Option<String>, Problem> {
    let text = decode(&read_body(&req.parts.headers, body, MAX_BODY_BYTES).await?)?;
    Ok((!text.is_empty()).then_some(text))
}

/// Parses a document whose root must be the element `root` of WebDAV.
pub fn parse<'a>(text: &'a str, root: &str) -> Result<Document<'a>> {
    let document = parse_any(text)?;
    if !is_dav(document.root_element(), root) {
        return Err(Error::invalid(format!("the XML body must be a {root} in the namespace DAV:")));
    }
    Ok(document)
}

pub fn parse_any(text: &str) -> Result<Document<'_>> {
    xml::parse(text, MAX_ELEMENTS)
}

/// Bounds the number of properties that one request names.
pub fn check_property_count(count: usize) -> Result<()> {
    at_most(count, MAX_PROPERTIES, "properties")
}

pub fn is_dav(node: Node, local: &str) -> bool {
    node.has_tag_name((DAV, local))
}

pub fn dav_child<'a, 'i>(node: Node<'a, 'i>, local: &str) -> Option<Node<'a, 'i>> {
    node.children().find(|child| is_dav(*child, local))
}

pub fn name_of(element: Node) -> PropertyName {
    let name = element.tag_name();
    PropertyName {
        namespace: name.namespace().unwrap_or_default().to_owned(),
        local: name.name().to_owned(),
    }
}
