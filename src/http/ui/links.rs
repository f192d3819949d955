//! The share links that a user may revoke.

use std::time::{Duration, SystemTime};

use askama::Template;

use super::{
    display::{Icon, TimeTag, UserText},
    layout::Layout,
};
use crate::{
    api::{Share, ShareAccess, ShareFault},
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
    shares: Vec<(Share, Option<ShareFault>)>,
}

pub(crate) async fn page(req: &FileRequest) -> HttpResult {
    let layout = Layout::new(req, "Shared links", &format!("{}-/shares", req.base.root_href()));
    let page = LinksPage { layout, req, shares: rest::shares::with_faults(req).await? };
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

    fn time(&self, millis: &u64) -> TimeTag {
        TimeTag(SystemTime::UNIX_EPOCH + Duration::from_millis(*millis))
    }
}
