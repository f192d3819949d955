//! WebDAV (RFC 4918): the verbs that REST does not have too.
//!
//! Only `verbs` goes through dav-server, because of what its release 0.11 does with the others:
//!
//! - PROPFIND turns a store's fault into a valid, shorter listing, and calls the store for each entry.
//! - PROPPATCH drops the namespace of `xml:lang` and text that is all white space, and answers 200
//!   to Win32 times without applying them.
//! - OPTIONS advertises partial updates, and leaves PROPPATCH out of `Allow`.

mod adapter;
pub(crate) mod ancestors;
mod errors;
mod live;
mod locks;
mod multistatus;
mod propfind;
mod proppatch;
mod quota;
mod selection;
mod sync;
mod sync_token;
mod verbs;
mod xml;

use axum::{
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};

pub(crate) use self::{
    errors::render_problem,
    propfind::propfind,
    proppatch::proppatch,
    sync::report,
    sync_token::check_sync_tokens,
    verbs::{lock, mkcol, unlock},
};

/// Asks nothing of the store. Zotero needs 200 rather than 204, and Office `MS-Author-Via`.
pub(crate) fn options(methods: HeaderValue) -> Response {
    ([("dav", "1, 2, 3"), ("ms-author-via", "DAV")], [(header::ALLOW, methods)], ()).into_response()
}
