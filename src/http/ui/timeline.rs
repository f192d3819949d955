//! When things changed below a folder, as a chart and as a list of bursts.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use askama::Template;

use super::{
    display::{Author, Icon, TimeTag, UserText, grouped},
    layout::{Layout, name_of},
};
use crate::{
    Reason,
    api::{TimedChange, Timeline, time::rfc3339},
    http::common::{FileRequest, HttpResult},
};

const BARS: u32 = 60;
/// Changes with less than this between them are one burst.
const PAUSE: Duration = Duration::from_secs(30);
/// The largest are listed.
const MAX_BURSTS: usize = 30;
const MAX_AUTHORS: usize = 3;

#[derive(Template)]
#[template(path = "timeline.html")]
struct TimelinePage<'a> {
    layout: Layout,
    href: String,
    timeline: &'a Timeline,
    /// Of the chart.
    start: SystemTime,
    bars: Vec<(u32, Burst<'a>)>,
    /// The latest first.
    bursts: Vec<Burst<'a>>,
}

/// Never empty.
#[derive(Clone, Copy)]
struct Burst<'a>(&'a [TimedChange]);

pub(super) async fn page(req: &FileRequest) -> HttpResult {
    let (timeline, now) = (req.files.timeline(&req.path).await?, SystemTime::now());
    let between = |earlier, later: SystemTime| later.duration_since(earlier).unwrap_or_default();
    let changes = &timeline.changes;
    let start = changes.first().map_or(now, |first| first.time).min(now - 10 * PAUSE);
    let bar = |it: &TimedChange| {
        ((between(start, it.time).div_duration_f64(between(start, now)) * f64::from(BARS)) as u32)
            .min(BARS - 1)
    };
    let bars =
        changes.chunk_by(|a, b| bar(a) == bar(b)).map(|all| (bar(&all[0]), Burst(all))).collect();
    let mut bursts: Vec<_> =
        changes.chunk_by(|a, b| between(a.time, b.time) < PAUSE).map(Burst).collect();
    bursts.sort_by_key(|burst| Reverse((burst.0.len(), burst.began())));
    bursts.truncate(MAX_BURSTS);
    bursts.sort_by_key(|burst| Reverse(burst.began()));
    let layout = Layout::below(req, req.path.depth(), "", name_of(req, &req.path));
    let page = TimelinePage {
        layout,
        href: req.base.href(&req.path, true),
        timeline: &timeline,
        start,
        bars,
        bursts,
    };
    page.layout.respond(&page)
}

impl TimelinePage<'_> {
    fn before(&self, burst: &Burst) -> String {
        format!("{}?at={}", self.href, rfc3339(burst.began() - Duration::from_millis(1)))
    }

    /// In hundredths of the chart. The root keeps a small burst visible beside a large one.
    fn height(&self, bar: &Burst) -> f64 {
        let most = self.bars.iter().map(|(_, bar)| bar.0.len()).max().unwrap_or(1);
        (100.0 * (bar.0.len() as f64 / most as f64).sqrt()).round().max(3.0)
    }
}

impl<'a> Burst<'a> {
    fn began(&self) -> SystemTime {
        self.0[0].time
    }

    /// Such as "2,000 changed, 3 deleted".
    fn summary(&self) -> String {
        let words =
            [(Reason::Replaced, "changed"), (Reason::Moved, "moved"), (Reason::Deleted, "deleted")];
        let counts = words
            .map(|(reason, word)| (self.0.iter().filter(|it| it.reason == reason).count(), word));
        let told = counts.into_iter().filter(|&(count, _)| count > 0);
        told.map(|(count, word)| format!("{} {word}", grouped(count)))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn authors(&self) -> Vec<Author<'a>> {
        let names: BTreeSet<_> = self.0.iter().filter_map(|change| change.by.as_deref()).collect();
        names.into_iter().take(MAX_AUTHORS).map(|name| Author(Some(name))).collect()
    }
}
