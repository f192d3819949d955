//! The page of the webhooks, which is also the answer to its forms.

use askama::Template;

use super::{
    display::{Icon, TimeTag, UserText},
    layout::Layout,
};
use crate::{
    api::{Hook, HookState, Op, time::system_time},
    env::Millis,
    http::{
        common::{FileRequest, HttpResult},
        rest::hooks::{shown_url, state_word},
    },
};

#[derive(Template)]
#[template(path = "events/hooks.html")]
struct HooksPage {
    layout: Layout,
    hooks: Vec<(Hook, HookState)>,
    notice: Option<String>,
    secret: Option<String>,
}

pub(crate) async fn page(req: &FileRequest) -> HttpResult {
    respond(req, None, None).await
}

/// `ops` are words, with commas or spaces between them.
pub(super) async fn add(req: &FileRequest, path: &str, url: &str, ops: &str) -> HttpResult {
    let ops = ops.split([',', ' ']).filter(|it| !it.is_empty()).map(str::parse);
    let ops = Some(ops.collect::<Result<Vec<_>, _>>()?).filter(|it| !it.is_empty());
    let made = req.accounts().make_hook(path.trim().parse()?, url, ops).await?;
    respond(req, None, Some(made.secret)).await
}

pub(super) async fn test(req: &FileRequest, id: &str) -> HttpResult {
    let failure =
        req.accounts().test_hook(id).await?.map(|cause| format!("The test failed: {cause}."));
    respond(req, failure.or(Some("The test was delivered.".to_owned())), None).await
}

async fn respond(req: &FileRequest, notice: Option<String>, secret: Option<String>) -> HttpResult {
    let hooks = req.accounts().hooks().await?;
    let page = HooksPage { layout: Layout::of_own_route(req, "Webhooks"), hooks, notice, secret };
    page.layout.respond(&page)
}

fn time(millis: &Millis) -> TimeTag {
    TimeTag(system_time(*millis))
}

fn ops(hook: &Hook) -> String {
    match hook.ops == Op::OF_FILES {
        true => "Every change".to_owned(),
        false => Vec::from_iter(hook.ops.iter().map(Op::to_string)).join(", "),
    }
}
