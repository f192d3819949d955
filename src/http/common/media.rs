//! Media types, and the name under which a download is saved.

use std::borrow::Cow;

use axum::http::HeaderValue;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::{header_value, percent_encode};
pub(crate) use crate::api::media::essence;
use crate::{Entry, api::media::says_nothing};

/// How much of a text's beginning decides on its charset.
pub(crate) const SNIFF_BYTES: usize = 16 << 10;

/// A file's media type: the one stated for it, or else the one that its extension suggests.
/// It is always a valid header value.
pub(crate) fn content_type(file: &Entry) -> &str {
    let stated = file.content_type.as_deref().filter(|text| HeaderValue::from_str(text).is_ok());
    stated
        .filter(|text| file.type_is_fixed || !says_nothing(text))
        .or_else(|| mime_guess::from_path(file.path.name()).first_raw())
        .unwrap_or("application/octet-stream")
}

/// Whether it is a text that a browser would read in some legacy encoding.
pub(crate) fn lacks_charset(file: &Entry, media_type: &str) -> bool {
    let is_text = media_type.starts_with("text/") || media_type == "application/javascript";
    is_text && !file.type_is_fixed && !media_type.contains([';', ','])
}

/// The type of a file that begins with `first_bytes`, with the charset if that is UTF-8.
pub(crate) fn with_charset<'a>(
    file: &Entry,
    media_type: &'a str,
    first_bytes: &[u8],
) -> Cow<'a, str> {
    let first_bytes = &first_bytes[..first_bytes.len().min(SNIFF_BYTES)];
    let is_utf8 = || match str::from_utf8(first_bytes) {
        // Markup and styles can name a charset themselves, which ours would overrule.
        Ok(text) if text.is_ascii() => !matches!(media_type, "text/html" | "text/xml" | "text/css"),
        Ok(_) => true,
        Err(error) => error.error_len().is_none() && (first_bytes.len() as u64) < file.size,
    };
    match lacks_charset(file, media_type) && is_utf8() {
        true => format!("{media_type}; charset=utf-8").into(),
        false => media_type.into(),
    }
}

/// `Content-Disposition`, with the name also in ASCII for clients such as curl (RFC 6266, appendix D).
pub(crate) fn disposition(kind: &str, name: &str) -> HeaderValue {
    let is_plain = |c| matches!(c, ' '..='~') && !matches!(c, '"' | '\\' | '/');
    let letters = name.nfd().filter(|&c| !is_combining_mark(c));
    let plain = match name.chars().all(is_plain) {
        true => Cow::Borrowed(name),
        false => letters.map(|c| if is_plain(c) { c } else { '_' }).collect(),
    };
    header_value(format!("{kind}; filename=\"{plain}\"; filename*=UTF-8''{}", percent_encode(name)))
}

/// Whether a browser shows this type without running script. A sandbox would stop its players
/// and its PDF viewer.
pub(crate) fn is_inert(media_type: &str) -> bool {
    let essence = media_type.split_once(';').map_or(media_type, |(essence, _)| essence);
    let inert = match essence.split_once('/') {
        Some(("image" | "audio" | "video", subtype)) => !subtype.contains('+'),
        _ => matches!(essence, "text/plain" | "application/pdf"),
    };
    // Of several types in one header, browsers take the last.
    inert && !media_type.contains(',')
}
