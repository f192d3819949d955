//! What all HTTP clients here have in common.

use std::iter;

use reqwest::{Client, ClientBuilder, Response, redirect::Policy};

use crate::{Error, Result};

/// It follows no redirect.
pub(crate) fn client(needs_tls: bool) -> ClientBuilder {
    let client = Client::builder().redirect(Policy::none());
    // It would insist on the system's certificates, which a small image lacks.
    if needs_tls { client } else { client.tls_certs_only([]) }
}

pub(crate) async fn read_whole(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let broke_off = |error| Error::unavailable(format!("an answer broke off: {}", cause(&error)));
    let mut body = Vec::new();
    while let Some(buffer) = response.chunk().await.map_err(broke_off)? {
        body.extend_from_slice(&buffer);
        if body.len() > limit {
            return Err(Error::invalid(format!("an answer has more than {limit} bytes")));
        }
    }
    Ok(body)
}

/// The innermost, since the outer ones say only that a request failed.
pub(crate) fn cause(error: &dyn std::error::Error) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
