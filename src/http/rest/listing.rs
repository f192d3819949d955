//! Listings, a page at a time. A page is complete before it is sent, so a fault gets its status.

use axum::{
    http::{StatusCode, header},
    response::IntoResponse,
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::{
    cursors::{cursor, resumed},
    json::{self, ListItem},
    with_exactness,
};
use crate::{
    ListOptions, Listing, OpenOptions, Path,
    http::common::{
        Accents, FileRequest, HttpResult, Problem, header_value, search, search_trash, tags,
    },
    memory::{self, LISTING_BYTES},
};

const DEFAULT_PAGE_ENTRIES: usize = 1000;
const MAX_PAGE_ENTRIES: usize = 10_000;
/// Ends a page early when its entries carry much metadata.
const MAX_PAGE_BYTES: usize = 8 << 20;
const USUAL_ENTRY_BYTES: usize = 512;

pub(super) async fn entries(req: &FileRequest) -> HttpResult {
    let (limit, options) = paging(req)?;
    let OpenOptions { version, at } = req.state()?;
    let options = ListOptions { recursive: req.query.flag("recursive")?, version, at, ..options };
    memory::ensure(LISTING_BYTES + limit * USUAL_ENTRY_BYTES).await?;
    let listing = req.files.list(&req.path, options).await?;
    let Listing { folder, entries } = listing;
    // Above a grant, the ETag would tell of changes that the caller may not see.
    if folder.etag.is_empty() || folder.is_past {
        return Ok(with_exactness(
            page(&req.path, entries, limit, MAX_PAGE_BYTES, None).await?,
            &folder,
        ));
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
    page(&req.path, entries, limit, MAX_PAGE_BYTES, found.next.map(|last| cursor(&req.path, &last)))
        .await
}

pub(super) async fn deleted(req: &FileRequest) -> HttpResult {
    let (limit, options) = paging(req)?;
    let Some(text) = req.query.value("find")? else {
        let options = ListOptions { recursive: req.query.flag("recursive")?, ..options };
        return page(
            &req.path,
            req.files.deleted(&req.path, options).await?,
            limit,
            MAX_PAGE_BYTES,
            None,
        )
        .await;
    };
    let found = search_trash(&*req.files, &req.path, (text, Accents::Kept), options, limit).await?;
    let next = found.next.map(|last| last.cursor(&req.path));
    page(&req.path, stream::iter(found.entries).map(Ok), limit, MAX_PAGE_BYTES, next).await
}

/// Always one page, as a name's versions are few.
pub(super) async fn versions(req: &FileRequest) -> HttpResult {
    let versions = match req.query.flag("predecessors")? {
        true => req.files.history(&req.path).await?.into_iter(),
        false => req.files.versions(&req.path).await?.into_iter(),
    };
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
    // One more than the page holds tells whether it is the last.
    Ok((limit, ListOptions { size_hint: Some(limit + 1), ..resumed(req)? }))
}

/// `next` is where to go on once all `items` are taken.
async fn page<T: ListItem>(
    folder: &Path,
    mut items: impl Stream<Item = crate::Result<T>> + Unpin,
    max_entries: usize,
    max_bytes: usize,
    mut next: Option<String>,
) -> HttpResult {
    let mut text = br#"{"entries":["#.to_vec();
    let (mut count, mut last) = (0, None::<T>);
    while let Some(item) = items.try_next().await? {
        if let Some(last) = &last {
            // What must be one page cannot end early.
            let has_room = match memory::grow_to(LISTING_BYTES + text.len()) {
                Err(error) if max_entries == usize::MAX => return Err(error.into()),
                room => room.is_ok(),
            };
            if count == max_entries || text.len() >= max_bytes || !has_room {
                next = Some(last.cursor(folder));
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
