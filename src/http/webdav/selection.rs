//! Which properties a PROPFIND asks for, and the answer for one entry.

use axum::{body::Body, http::StatusCode};
use roxmltree::Node;

use super::{
    live::LiveProperty,
    multistatus::{push_propstat, push_response},
    quota::{Space, is_quota_property},
    sync_token::{is_sync_property, sync_property},
    xml,
};
use crate::{
    Entry, Error, ErrorKind, Result,
    api::{ChangesOptions, Cursor, PropertyName},
    http::common::{BasePath, FileRequest, Problem},
};

pub(super) enum PropSelection {
    /// `allprop`, and what its `include` names.
    All(Vec<RequestedProperty>),
    Names,
    Only(Vec<RequestedProperty>),
}

/// A property asked for by name, looked up once for the whole listing.
pub(super) struct RequestedProperty {
    name: PropertyName,
    live: Option<LiveProperty>,
    empty_element: String,
    /// For a folder's property that takes more than its entry, if the caller may know that.
    source: Option<Source>,
}

#[derive(Clone, Copy)]
enum Source {
    Feed(Cursor),
    Quotas(Space),
}

impl PropSelection {
    /// Reads a PROPFIND's body. An empty one means `allprop`.
    pub(super) async fn receive(req: &FileRequest, body: Body) -> Result<Self, Problem> {
        let Some(text) = xml::receive(req, body).await? else { return Ok(Self::All(Vec::new())) };
        let document = xml::parse(&text, "propfind")?;
        let child = |name| xml::dav_child(document.root_element(), name);
        Ok(match (child("allprop"), child("propname"), child("prop")) {
            (Some(_), None, None) => Self::All(
                child("include").map(RequestedProperty::list).transpose()?.unwrap_or_default(),
            ),
            (None, Some(_), None) => Self::Names,
            (None, None, Some(prop)) => Self::Only(RequestedProperty::list(prop)?),
            _ => Err(Error::invalid("a propfind must hold one of allprop, propname and prop"))?,
        })
    }

    /// Must come before the entries are read, so that no change falls between them and a token.
    pub(super) async fn load_sources(&mut self, req: &FileRequest) -> Result<()> {
        let (Self::All(requested) | Self::Only(requested)) = self else { return Ok(()) };
        if requested.iter().any(|it| is_sync_property(&it.name)) {
            let cursor = match req.files.changes(&req.path, ChangesOptions::default()).await {
                Err(error) if error.kind() == ErrorKind::Denied => None,
                present => Some(present?.next),
            };
            let asking = requested.iter_mut().filter(|it| is_sync_property(&it.name));
            asking.for_each(|requested| requested.source = cursor.map(Source::Feed));
        }
        if requested.iter().any(|it| is_quota_property(&it.name)) {
            let space = Space::of(req).await?;
            let asking = requested.iter_mut().filter(|it| is_quota_property(&it.name));
            asking.for_each(|requested| requested.source = space.map(Source::Quotas));
        }
        Ok(())
    }

    /// Appends an entry's `response`. rclone reads only the first status, so 200 comes first.
    pub(super) fn push(&self, out: &mut String, href: &str, entry: &Entry, base: &BasePath) {
        let requested = match self {
            Self::All(requested) | Self::Only(requested) => &requested[..],
            Self::Names => &[],
        };
        let missing = || requested.iter().filter(|requested| !requested.is_defined(entry));
        let missing_count = missing().count();
        let none_found =
            matches!(self, Self::Only(_)) && missing_count > 0 && missing_count == requested.len();
        push_response(out, href, |out| {
            if !none_found {
                push_propstat(out, StatusCode::OK, "", |out| self.push_found(out, entry, base));
            }
            if missing_count > 0 {
                push_propstat(out, StatusCode::NOT_FOUND, "", |out| {
                    out.extend(missing().map(|requested| requested.empty_element.as_str()));
                });
            }
        });
    }

    fn push_found(&self, out: &mut String, entry: &Entry, base: &BasePath) {
        let live = LiveProperty::ALL.into_iter().filter(|live| live.is_defined(entry));
        let dead = entry.properties.iter().filter(|dead| LiveProperty::named(&dead.name).is_none());
        match self {
            Self::All(included) => {
                let is_included =
                    |live| included.iter().any(|requested| requested.live == Some(live));
                live.filter(|&live| live != LiveProperty::Checksums || is_included(live))
                    .for_each(|live| live.push(out, entry, base));
                out.extend(dead.map(|dead| dead.xml.as_str()));
                out.extend(included.iter().filter_map(|requested| requested.folder_element(entry)));
            }
            Self::Names => {
                live.for_each(|live| live.push_element(out, |_| ()));
                out.extend(dead.map(|dead| xml::empty_element(&dead.name)));
            }
            Self::Only(requested) => {
                for requested in requested {
                    match requested.live {
                        Some(live) if live.is_defined(entry) => live.push(out, entry, base),
                        Some(_) => {}
                        None if requested.source.is_some() => {
                            out.extend(requested.folder_element(entry))
                        }
                        None => out.extend(requested.dead_element(entry)),
                    }
                }
            }
        }
    }
}

impl RequestedProperty {
    pub(super) fn list(parent: Node) -> Result<Vec<Self>> {
        xml::check_property_count(xml::children(parent).count())?;
        let mut list: Vec<Self> = Vec::new();
        for name in xml::children(parent).map(xml::name_of) {
            if list.iter().all(|requested| requested.name != name) {
                let (live, empty_element) = (LiveProperty::named(&name), xml::empty_element(&name));
                list.push(Self { name, live, empty_element, source: None });
            }
        }
        Ok(list)
    }

    fn folder_element(&self, entry: &Entry) -> Option<String> {
        match self.source.filter(|_| entry.directory)? {
            Source::Feed(cursor) => Some(sync_property(&self.name, entry, cursor)),
            Source::Quotas(space) => space.element(&self.name, entry),
        }
    }

    fn is_defined(&self, entry: &Entry) -> bool {
        if self.source.is_some() {
            return self.folder_element(entry).is_some();
        }
        self.live.map_or_else(|| self.dead_element(entry).is_some(), |live| live.is_defined(entry))
    }

    fn dead_element<'a>(&self, entry: &'a Entry) -> Option<&'a str> {
        Some(&entry.properties.iter().find(|property| property.name == self.name)?.xml)
    }
}
