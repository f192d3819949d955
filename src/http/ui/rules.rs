//! What a page says of the rules that bind its folder.

use std::time::Duration;

use askama::Template;

use super::{
    display::{UserText, bytes, grouped},
    layout::name_of,
};
use crate::{
    api::{QuotaUse, RulesInForce},
    auth::Rights,
    http::{common::FileRequest, rest::in_units},
};

#[derive(Default, Template)]
#[template(path = "rules.html")]
pub(super) struct RulesNote {
    bars: Vec<QuotaBar>,
    expire_after: Option<String>,
    keeps_nothing: bool,
}

struct QuotaBar {
    /// The name of the quota's folder, unless that is the page's own.
    above: Option<String>,
    used: u64,
    limit: u64,
    text: String,
}

impl RulesNote {
    /// Also has the page offer history just where it is kept.
    pub async fn load(req: &mut FileRequest) -> crate::Result<Self> {
        if !req.caller.rights(&req.path).include(Rights::READ) {
            return Ok(Self::default());
        }
        let RulesInForce { quotas, expire_after, keep, keep_versions } =
            req.files.rules_in_force(&req.path).await?;
        let keeps_nothing = keep.is_zero() && req.ui_flags.keeps_history;
        req.ui_flags.keeps_history = !keep.is_zero();
        req.ui_flags.keeps_versions = !keep.is_zero() && keep_versions != Some(0);
        let bars = quotas.iter().rev().flat_map(|quota| QuotaBar::of(req, quota)).collect();
        Ok(Self { bars, expire_after: expire_after.map(in_words), keeps_nothing })
    }
}

impl QuotaBar {
    fn of(req: &FileRequest, quota: &QuotaUse) -> impl Iterator<Item = Self> {
        let above = (quota.folder != req.path).then(|| name_of(req, &quota.folder).to_owned());
        let bar = |used, limit, text| Self { above: above.clone(), used, limit, text };
        let (size, files) = (quota.used.bytes, quota.used.files);
        let of_bytes = quota
            .bytes
            .map(|limit| bar(size, limit, format!("{} of {}", bytes(size), bytes(limit))));
        let of_files = quota.files.map(|limit| {
            bar(files, limit, format!("{} of {} files", grouped(files), grouped(limit)))
        });
        of_bytes.into_iter().chain(of_files)
    }
}

fn in_words(span: Duration) -> String {
    let (count, _, unit) = in_units(span);
    format!("{} {unit}{}", grouped(count), if count == 1 { "" } else { "s" })
}
