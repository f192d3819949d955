//! Media types.

use axum::http::HeaderValue;

use crate::Entry;

/// A file's media type: the one stated for it, or else the one that its extension suggests.
/// It is always a valid header value.
pub(crate) fn content_type(file: &Entry) -> &str {
    let stated = file.content_type.as_deref().filter(|text| HeaderValue::from_str(text).is_ok());
    stated
        .or_else(|| mime_guess::from_path(file.path.name()).first_raw())
        .unwrap_or("application/octet-stream")
}
