//! S3: a bucket is a folder at the top, and a key is a path below it.
//!
//! `arrival` reads a request as far as its signature, `operations` finds its handler, and `errors`
//! words what goes wrong.

mod acl;
mod arrival;
mod buckets;
mod checksums;
mod chunked;
mod conditions;
mod copy;
mod cors;
mod delete;
mod errors;
mod head;
mod key;
mod lifecycle;
mod listing;
mod metadata;
mod multipart;
mod operations;
mod payload;
mod post_form;
mod read;
mod rename;
mod request;
mod signature;
mod tags;
mod unsupported;
mod walk;
mod write;
mod xml;

use axum::http::HeaderName;

pub(crate) use self::{
    arrival::Arrival,
    cors::CorsGrant,
    errors::{access_denied, refusal, render},
    operations::Operation,
    request::{S3Request, S3Settings},
};

pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-amz-request-id");
