//! Listings, a page at a time. A page is complete before it is sent, so a fault gets its status.

use axum::{
    http::{StatusCode, header},
    response::IntoResponse,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::json::{self, ListItem};
use crate::{
    ListOptions, Listing, Path,
    http::common::{Accents, FileRequest, HttpResult, Problem, header_value, search, tags},
    memory::{self, LISTING_BYTES},
};

const DEFAULT_PAGE_ENTRIES: usize = 1000;
const MAX_PAGE_ENTRIES: usize = 10_000;
/// Ends a page early when its entries carry much metadata.
const MAX_PAGE_BYTES: usize = 8 << 20;
const USUAL_ENTRY_BYTES: usize = 512;

pub(super) async fn entries(req: &FileRequest) -> HttpResult {
    let (limit, options) = paging(req)?;
    let options = ListOptions { recursive: req.query.flag("recursive")?, ..options };
    memory::ensure(LISTING_BYTES + limit * USUAL_ENTRY_BYTES).await?;
    let listing = req.files.list(&req.path, options).await?;
    let Listing { folder, entries } = listing;
    // Above a grant, the ETag would tell of changes that the caller may not see.
    if folder.etag.is_empty() {
        return page(&req.path, entries, limit, MAX_PAGE_BYTES, None).await;
    }
    req.require_unchanged(&folder).await?;
    let known = tags::parse(req.parts.headers.get_all(header::IF_NONE_MATCH));
    let mut response = match known.is_some_and(|tags| tags.matches(Some(&folder.etag))) {
        true => StatusCode::NOT_MODIFIED.into_response(),
        false => page(&req.path, entries, limit, MAX_PAGE_BYTES, None).await?,
    };
    response.headers_mut().insert(header::ETAG, header_value(tags::quoted(&folder)));
    // The bytes of history, and the caller's grants, can change under one ETag.
    response
        .headers_mut()
        .insert(header::CACHE_CONTROL, header_value("private, no-store".to_owned()));
    Ok(response)
}

pub(super) async fn found(req: &FileRequest) -> HttpResult {
    let (limit, options) = paging(req)?;
    let text = req.query.value("find")?.unwrap_or_default();
    let found = search(&*req.files, &req.path, (text, Accents::Kept), options.after, limit).await?;
    let entries = stream::iter(found.entries).map(Ok);
    page(&req.path, entries, limit, MAX_PAGE_BYTES, found.next).await
}

pub(super) async fn deleted(req: &FileRequest) -> HttpResult {
    let (limit, options) = paging(req)?;
    page(&req.path, req.files.deleted(&req.path, options).await?, limit, MAX_PAGE_BYTES, None).await
}

/// Always one page, as a name's versions are few.
pub(super) async fn versions(req: &FileRequest) -> HttpResult {
    let versions = req.files.versions(&req.path).await?.into_iter();
    page(&req.path, stream::iter(versions.map(Ok)), usize::MAX, usize::MAX, None).await
}

fn paging(req: &FileRequest) -> Result<(usize, ListOptions), Problem> {
    let limit = match req.query.value("limit")? {
        None => DEFAULT_PAGE_ENTRIES,
        Some(text) => {
            text.parse().ok().filter(|n| (1..=MAX_PAGE_ENTRIES).contains(n)).ok_or_else(|| {
                Problem::bad_request(format!("?limit is {text:?}; use 1 to {MAX_PAGE_ENTRIES}"))
            })?
        }
    };
    let after = match req.query.value("after")? {
        None | Some("") => None,
        Some(cursor) => Some(parse_cursor(&req.path, cursor).ok_or_else(|| {
            Problem::bad_request("?after is no cursor; pass the \"next\" of the previous page")
        })?),
    };
    // One more than the page holds tells whether it is the last.
    Ok((limit, ListOptions { after, size_hint: Some(limit + 1), recursive: false }))
}

/// `more_after` is where to go on once all `items` are taken.
async fn page<T: ListItem>(
    folder: &Path,
    mut items: impl Stream<Item = crate::Result<T>> + Unpin,
    max_entries: usize,
    max_bytes: usize,
    more_after: Option<Path>,
) -> HttpResult {
    let mut text = br#"{"entries":["#.to_vec();
    let (mut count, mut last) = (0, None::<T>);
    let mut next = more_after.map(|path| cursor(folder, &path));
    while let Some(item) = items.try_next().await? {
        if let Some(last) = &last {
            // What must be one page cannot end early.
            let has_room = match memory::grow_to(LISTING_BYTES + text.len()) {
                Err(error) if max_entries == usize::MAX => return Err(error.into()),
                room => room.is_ok(),
            };
            if count == max_entries || text.len() >= max_bytes || !has_room {
                next = Some(cursor(folder, last.path()));
                break;
            }
            text.push(b',');
        }
        json::write(&mut text, &item.json());
        count += 1;
        last = Some(item);
    }
    text.extend(br#"],"next":"#);
    json::write(&mut text, &next);
    text.push(b'}');
    Ok(json::respond(text))
}

/// Relative to the folder, so that no cursor can lead out of it.
pub(crate) fn cursor(folder: &Path, last: &Path) -> String {
    URL_SAFE_NO_PAD.encode(last.names().skip(folder.depth()).collect::<Vec<_>>().join("/"))
}

pub(crate) fn parse_cursor(folder: &Path, cursor: &str) -> Option<Path> {
    let relative = String::from_utf8(URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
    Some(folder.followed_by(&Path::from_names(relative.split('/')).ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::http::common::seeded())]

        #[test]
        fn a_cursor_names_the_entry_it_was_made_from(relative in "[a +%é]{1,5}(/[a +%é]{1,5}){0,3}") {
            let folder: Path = "/top".parse().unwrap();
            let last: Path = format!("/top/{relative}").parse().unwrap();
            prop_assert_eq!(parse_cursor(&folder, &cursor(&folder, &last)), Some(last));
        }

        #[test]
        fn no_cursor_leads_out_of_its_folder(relative in "[a./]{0,8}") {
            let folder: Path = "/top".parse().unwrap();
            if let Some(path) = parse_cursor(&folder, &URL_SAFE_NO_PAD.encode(relative)) {
                prop_assert!(path.starts_with(&folder) && path != folder);
                prop_assert!(path.names().all(|name| name != ".."));
            }
        }
    }
}
