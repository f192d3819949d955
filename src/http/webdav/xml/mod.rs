//! The XML of WebDAV: the bodies of its requests, and its multistatus replies.

mod fragment;
mod read;
#[cfg(test)]
mod tests;

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};

pub(super) use self::{
    fragment::fragment,
    read::{
        MAX_BODY_BYTES, check_property_count, dav_child, is_dav, name_of, parse, parse_any, receive,
    },
};
pub(super) use crate::http::common::xml::{children, push_text, text_of};
use crate::{api::PropertyName, http::common::xml::push_attribute};

pub(super) const DAV: &str = "DAV:";

/// Begins a document. Windows and Finder need WebDAV's elements to have a prefix.
pub(super) fn start(root: &str) -> String {
    format!("<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<D:{root} xmlns:D=\"{DAV}\">")
}

pub(super) fn respond(status: StatusCode, document: impl Into<Body>) -> Response {
    let content_type = HeaderValue::from_static("application/xml; charset=utf-8");
    (status, [(header::CONTENT_TYPE, content_type)], document.into()).into_response()
}

/// The empty element that names a property, for a document that binds `D` and no default namespace.
pub(super) fn empty_element(name: &PropertyName) -> String {
    match name.namespace.as_str() {
        DAV => format!("<D:{}/>", name.local),
        "" => format!("<{}/>", name.local),
        roxmltree::NS_XML_URI => format!("<xml:{}/>", name.local),
        namespace => {
            let mut out = format!("<P:{}", name.local);
            push_attribute(&mut out, "xmlns:P", namespace);
            out + "/>"
        }
    }
}
