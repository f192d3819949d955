//! The links and shares that a user may revoke, and what colleagues have shared with them.

use std::time::{Duration, SystemTime};

use askama::Template;

use super::{
    accounts::Filter,
    display::{Icon, TimeTag, UserText},
    layout::Layout,
};
use crate::{
    api::{Recipient, Share, ShareAccess, ShareFault},
    http::{
        common::{FileRequest, HttpResult},
        rest,
    },
};

#[derive(Template)]
#[template(path = "links.html")]
struct LinksPage<'a> {
    layout: Layout,
    req: &'a FileRequest,
    received: bool,
    filter: Filter<'a>,
    shares: Vec<(Share, Option<ShareFault>)>,
}

pub(crate) async fn page(req: &FileRequest) -> HttpResult {
    let (received, filter) = (req.query.flag("received")?, Filter::of(req, "shares")?);
    let layout =
        Layout::of_own_route(req, if received { "Shared with me" } else { "Shared links" });
    let page =
        LinksPage { layout, req, received, filter, shares: rest::shares::with_faults(req).await? };
    page.layout.respond(&page)
}

impl LinksPage<'_> {
    fn href(&self, share: &Share) -> String {
        let view = if share.directory { "" } else { "?preview" };
        self.req.base.href(&share.path, share.directory) + view
    }

    fn reason(&self, fault: &ShareFault) -> &'static str {
        match fault {
            ShareFault::Missing => "What it shared was deleted. Restore that, or make a new link.",
            ShareFault::Replaced => "Something else has this name now. Make a new link.",
            ShareFault::NoGrant => "Whoever made it no longer has access to what it shares.",
            ShareFault::NoCreator => "Whoever made it no longer has an account.",
            ShareFault::Damaged => "Its record is damaged. Make a new link.",
        }
    }

    fn access(&self, share: &Share) -> &'static str {
        match (share.access, &share.recipient) {
            (ShareAccess::Read, None) => "Download",
            (ShareAccess::Read, Some(_)) => "Read",
            (ShareAccess::Upload, _) => "Upload",
            (ShareAccess::Write, _) => "Write",
        }
    }

    /// A member cannot end what a whole group has.
    fn may_end(&self, share: &Share) -> bool {
        !self.received || matches!(share.recipient, Some(Recipient::User { .. }))
    }

    fn time(&self, millis: &u64) -> TimeTag {
        TimeTag(SystemTime::UNIX_EPOCH + Duration::from_millis(*millis))
    }
}
