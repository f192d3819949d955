//! What a rewind would do, is doing, or has done.

use askama::Template;
use axum::http::{HeaderValue, header};

use super::{
    actions::Actions,
    display::{Icon, TimeTag, UserText, grouped},
    layout::{Layout, name_of},
};
use crate::{
    api::{
        Rewind, RewindState,
        time::{rfc3339, system_time},
    },
    http::{
        common::{FileRequest, HttpResult},
        rest::rewinds::find,
    },
};

#[derive(Template)]
#[template(path = "rewind.html")]
struct RewindPage {
    layout: Layout,
    href: String,
    actions: Actions,
    rewind: Rewind,
}

pub(crate) async fn page(req: &FileRequest) -> HttpResult {
    let rewind = find(req).await?;
    let layout = Layout::new(req, name_of(req, &rewind.path), req.parts.uri.path());
    let (href, actions) = (req.base.href(&rewind.path, true), Actions::on(req, &rewind.path, true));
    let page = RewindPage { layout, href, actions, rewind };
    let mut response = page.layout.respond(&page)?;
    if page.rewind.state == RewindState::Running {
        response.headers_mut().insert(header::REFRESH, HeaderValue::from_static("1"));
    }
    Ok(response)
}

impl RewindPage {
    fn to(&self) -> TimeTag {
        TimeTag(system_time(self.rewind.to))
    }

    fn rewind_href(&self, millis: &u64, option: &str) -> String {
        let time = rfc3339(system_time(*millis));
        format!("{}?rewind={time}{option}{}", self.href, self.layout.seen(None))
    }
}
