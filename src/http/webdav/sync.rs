//! The `sync-collection` report (RFC 6578), as a view of the change feed.

use std::collections::HashSet;

use axum::{body::Body, http::StatusCode};
use futures_util::{StreamExt, TryStreamExt, stream};
use roxmltree::Node;

use super::{
    errors::failed_condition,
    multistatus::{self, push_response},
    selection::{PropSelection, RequestedProperty},
    sync_token::{PendingListing, SyncToken},
    xml,
};
use crate::{
    Entry, Error, ErrorKind, ListOptions, Path, Result,
    api::{ChangeKind, ChangedPath, Changes, ChangesOptions, Cursor},
    http::common::{Depth, FileRequest, HttpResult, Problem},
    memory::{self, LISTING_BYTES},
};

// A report is complete before it is sent, so it is truncated at either of these.
const MAX_RESULTS: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;

const MAX_FEED_PAGES: usize = 10;
/// For a page of the feed, and the entries that are looked at together.
const BASE_MEMORY_BYTES: usize = 2 * LISTING_BYTES;
const CONCURRENT_LOOKUPS: usize = 16;
const TRUNCATED: &str = "<D:number-of-matches-within-limits/>";

struct SyncRequest {
    /// Empty at first.
    token: String,
    infinite: bool,
    limit: usize,
    selection: PropSelection,
}

pub(crate) async fn report(req: FileRequest, body: Body) -> HttpResult {
    let refusal = |condition, why: &str| failed_condition(StatusCode::FORBIDDEN, condition, why);
    let unsupported =
        || refusal("<D:supported-report/>", "the one report is sync-collection, on a folder");
    let text = xml::receive(&req, body).await?;
    let text = text.ok_or_else(|| Problem::bad_request("REPORT needs a sync-collection body"))?;
    let sync = {
        let document = xml::parse_any(&text)?;
        if !xml::is_dav(document.root_element(), "sync-collection") {
            return Ok(unsupported());
        }
        SyncRequest::read(document.root_element(), req.depth()?)?
    };
    if sync.limit == 0 {
        let why = "nresults must be at least 1";
        return Ok(failed_condition(StatusCode::INSUFFICIENT_STORAGE, TRUNCATED, why));
    }
    req.check_conditions().await?;
    match build_report(&req, sync).await {
        Ok(document) => Ok(multistatus::respond(document)),
        Err(error) if error.kind() == ErrorKind::NotDirectory => Ok(unsupported()),
        Err(error) if error.kind() == ErrorKind::CursorExpired => {
            let why = "the changes since this token cannot be told; start again with an empty one";
            Ok(refusal("<D:valid-sync-token/>", why))
        }
        Err(error) => Err(error.into()),
    }
}

impl SyncRequest {
    fn read(root: Node, depth: Option<Depth>) -> Result<Self> {
        let child = |name| xml::dav_child(root, name);
        let required = |name| {
            child(name).ok_or_else(|| Error::invalid(format!("a sync-collection needs a {name}")))
        };
        let infinite = match (child("sync-level").map(xml::text_of).as_deref(), depth) {
            (Some("1"), None | Some(Depth::Zero)) => false,
            (Some("infinite"), None | Some(Depth::Zero)) => true,
            (Some("1" | "infinite"), _) => {
                return Err(Error::invalid("beside a sync-level, Depth must be 0"));
            }
            // As the RFC's drafts had it.
            (None, Some(depth @ (Depth::One | Depth::Infinity))) => depth == Depth::Infinity,
            _ => return Err(Error::invalid("a sync-collection needs a sync-level, 1 or infinite")),
        };
        let limit = child("limit").map_or(Some(MAX_RESULTS), |limit| {
            xml::text_of(xml::dav_child(limit, "nresults")?).parse().ok()
        });
        let limit =
            limit.ok_or_else(|| Error::invalid("a limit needs a number as its nresults"))?;
        Ok(Self {
            token: xml::text_of(required("sync-token")?),
            infinite,
            limit: limit.min(MAX_RESULTS),
            selection: PropSelection::Only(RequestedProperty::list(required("prop")?)?),
        })
    }
}

/// Reads the feed first and entries after it, so that one lookup of a path does for all its changes.
async fn build_report(req: &FileRequest, mut sync: SyncRequest) -> Result<String> {
    let given = match &*sync.token {
        "" => None,
        uri => Some(SyncToken::parse(uri).ok_or_else(Cursor::expired)?),
    };
    let since = given.as_ref().map(|token| token.cursor);
    memory::ensure(BASE_MEMORY_BYTES).await?;
    let feed = read_feed(req, since).await?;
    let memory_bytes = BASE_MEMORY_BYTES + weight(&feed);
    sync.selection.load_sources(req).await?;
    let collection = req.files.stat(&req.path).await?;
    if !collection.directory {
        return Err(Error::new(ErrorKind::NotDirectory, "it is a file"));
    }
    let first = SyncToken {
        collection: collection.id,
        cursor: feed.next,
        pending: Some(PendingListing::default()),
    };
    let token = given.unwrap_or(first);
    // While it was elsewhere, its changes went by other paths.
    let left = |change: &ChangedPath| change.kind == ChangeKind::Left && change.path == req.path;
    if token.collection != collection.id || feed.changes.iter().any(left) {
        return Err(Cursor::expired());
    }

    let mut report = Report {
        req,
        sync,
        token,
        reported: HashSet::new(),
        memory_bytes,
        document: multistatus::start(),
    };
    let complete = report.resume_listing().await? && report.add_changes(feed.changes).await?;
    let Report { mut token, mut document, .. } = report;
    if complete {
        token.cursor = feed.next;
    }
    if !complete || feed.more {
        push_response(&mut document, &req.base.href(&req.path, true), |out| {
            out.push_str("<D:status>HTTP/1.1 507 Insufficient Storage</D:status>");
            out.extend(["<D:error>", TRUNCATED, "</D:error>"]);
        });
    }
    Ok(format!("{document}<D:sync-token>{token}</D:sync-token>{}", multistatus::END))
}

async fn read_feed(req: &FileRequest, since: Option<Cursor>) -> Result<Changes> {
    let read = |since| req.files.changes(&req.path, ChangesOptions { since, ..<_>::default() });
    let mut feed = read(since).await?;
    for _ in 1..MAX_FEED_PAGES {
        if feed.more && memory::grow_to(BASE_MEMORY_BYTES + weight(&feed)).is_ok() {
            let Changes { changes, next, more } = read(Some(feed.next)).await?;
            feed.changes.extend(changes);
            (feed.next, feed.more) = (next, more);
        }
    }
    Ok(feed)
}

fn weight(feed: &Changes) -> usize {
    feed.changes.iter().map(|change| size_of::<ChangedPath>() + path_weight(&change.path)).sum()
}

/// It shares its folders' names with others.
fn path_weight(path: &Path) -> usize {
    size_of_val(path.segments()) + path.name().len() + 64
}

/// What is now at a path, or else at the highest folder above it that is no more.
enum MemberState {
    Present(Box<Entry>),
    Removed { path: Path, directory: bool },
}

async fn lookup(req: &FileRequest, change: &ChangedPath) -> Result<MemberState> {
    let mut removed = None;
    for depth in (req.path.depth() + 1..=change.path.depth()).rev() {
        let path = change.path.prefix(depth);
        match req.files.stat(&path).await {
            Ok(entry) if entry.directory && removed.is_some() => break,
            Ok(entry) => return Ok(MemberState::Present(entry.into())),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => {
                let directory = removed.is_some() || change.kind != ChangeKind::File;
                removed = Some(MemberState::Removed { path, directory });
            }
            Err(error) => return Err(error),
        }
    }
    Ok(removed.expect("a member lies below its collection"))
}

/// Each step returns `false` if the report is full. `token` then resumes exactly there.
struct Report<'a> {
    req: &'a FileRequest,
    sync: SyncRequest,
    token: SyncToken,
    reported: HashSet<Path>,
    /// The memory that it takes beside its document.
    memory_bytes: usize,
    document: String,
}

impl Report<'_> {
    async fn add_changes(&mut self, mut changes: Vec<ChangedPath>) -> Result<bool> {
        let (req, infinite, depth) = (self.req, self.sync.infinite, self.req.path.depth());
        changes.retain(|it| it.path.depth() == depth + 1 || infinite && it.path.depth() > depth);
        let lookups = stream::iter(changes)
            .map(|change| async move { Ok::<_, Error>((lookup(req, &change).await?, change)) });
        let mut lookups = lookups.buffered(CONCURRENT_LOOKUPS);
        while let Some((member, change)) = lookups.try_next().await? {
            let whole_folder = infinite
                && change.kind.is_tree()
                && matches!(&member, MemberState::Present(entry) if entry.directory);
            if whole_folder && change.kind == ChangeKind::Left {
                // The client holds members of the folder that was here, and nothing says which.
                return Err(Cursor::expired());
            }
            if !self.add_member(&member) {
                return Ok(false);
            }
            self.token.cursor = change.cursor;
            if whole_folder {
                self.token.pending =
                    Some(PendingListing { folder: change.path.below(depth), after: Vec::new() });
                if !self.resume_listing().await? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Goes on with the token's listing, if it has one.
    async fn resume_listing(&mut self) -> Result<bool> {
        let Some(mut pending) = self.token.pending.take() else { return Ok(true) };
        let of_member = !pending.folder.is_root();
        if of_member && !self.sync.infinite {
            return Ok(true);
        }
        match self.list(&mut pending).await {
            Ok(false) => self.token.pending = Some(pending),
            // A later change tells what became of it.
            Err(error)
                if of_member
                    && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Conflict) => {}
            outcome => _ = outcome?,
        }
        Ok(self.token.pending.is_none())
    }

    async fn list(&mut self, pending: &mut PendingListing) -> Result<bool> {
        let folder = self.req.path.followed_by(&pending.folder);
        let after = Path::from_names(&pending.after).ok().map(|after| folder.followed_by(&after));
        let options = ListOptions {
            after: Some(after.ok_or_else(Cursor::expired)?).filter(|after| *after != folder),
            recursive: self.sync.infinite,
            ..ListOptions::default()
        };
        let mut entries = self.req.files.list(&folder, options).await?.entries;
        while let Some(entry) = entries.try_next().await? {
            let names = entry.path.names().skip(folder.depth()).map(str::to_owned).collect();
            if !self.add_member(&MemberState::Present(entry.into())) {
                return Ok(false);
            }
            pending.after = names;
        }
        Ok(true)
    }

    fn add_member(&mut self, member: &MemberState) -> bool {
        let (path, directory) = match member {
            MemberState::Present(entry) => (&entry.path, entry.directory),
            MemberState::Removed { path, directory } => (path, *directory),
        };
        if self.reported.contains(path) {
            return true;
        }
        let has_room = memory::grow_to(self.memory_bytes + self.document.len() / 2 * 3).is_ok();
        let is_full = self.document.len() >= MAX_BYTES || !has_room && !self.reported.is_empty();
        if self.reported.len() >= self.sync.limit || is_full {
            return false;
        }
        self.memory_bytes += path_weight(path);
        self.reported.insert(path.clone());
        let FileRequest { base, path: collection, .. } = self.req;
        // The collection is spelled as the client spells it.
        let href = base.href(&collection.followed_by(&path.below(collection.depth())), directory);
        match member {
            MemberState::Present(entry) => {
                self.sync.selection.push(&mut self.document, &href, entry, base);
            }
            MemberState::Removed { .. } => push_response(&mut self.document, &href, |out| {
                out.push_str("<D:status>HTTP/1.1 404 Not Found</D:status>");
            }),
        }
        true
    }
}
