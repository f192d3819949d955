//! The script, the styles and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::{
    http::{StatusCode, header},
    response::IntoResponse,
};
use twox_hash::XxHash3_64;

use crate::{
    Path,
    http::common::{HttpResult, Problem},
};

macro_rules! assets {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!(concat!("assets/", $name)))),+] };
}

const ASSETS: &[(&str, &str)] = assets![
    "accounts.css",
    "actions.js",
    "batches.js",
    "clashes.js",
    "clicks.js",
    "codec.js",
    "destinations.js",
    "dialogs.js",
    "dom.js",
    "downloads.js",
    "editor.js",
    "folder.css",
    "format.js",
    "icon.svg",
    "incoming.js",
    "listing.js",
    "lookups.js",
    "main.js",
    "moving.js",
    "navigation.js",
    "overlay.js",
    "picker.js",
    "previews.css",
    "previews.js",
    "queue.js",
    "requests.js",
    "rules.js",
    "search.js",
    "sharing.js",
    "style.css",
    "transfer.js",
    "viewer.js",
    "zoom.js",
];

/// Part of each asset's URL, so that browsers can keep them for good.
pub(super) static RELEASE: LazyLock<String> = LazyLock::new(|| {
    let all: String = ASSETS.iter().map(|(_, text)| *text).collect();
    format!("{:016x}", XxHash3_64::oneshot(all.as_bytes()))
});

/// `names` are the release and the asset.
pub(crate) fn asset(names: &Path) -> HttpResult {
    let (name, text) = (ASSETS.iter().find(|(name, _)| *name == names.name()))
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "the pages have no such asset"))?;
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    // During an upgrade, one replica's page can ask another for its assets.
    let is_ours = names.names().next() == Some(&RELEASE);
    let caching = if is_ours { "public, max-age=31536000, immutable" } else { "no-store" };
    Ok(([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, caching)], *text)
        .into_response())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_assets_stay_under_176_kib() {
        let bytes: usize = super::ASSETS.iter().map(|(_, text)| text.len()).sum();
        assert!(bytes < 176 * 1024, "they have {bytes} bytes");
    }
}
