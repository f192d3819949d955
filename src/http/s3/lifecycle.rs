//! A lifecycle configuration, as the rules of the bucket's folder and of those that its prefixes name.
//!
//! The bucket keeps the configuration as it was put. The folders' rules do the work, and what is
//! read back follows them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use axum::response::Response;
use roxmltree::Node;
use serde::{Deserialize, Serialize};

use super::{
    errors::{access_denied, invalid_argument, not_found, not_implemented},
    key::Key,
    payload::{self, RawBody},
    request::{S3Request, no_content},
    write::imply_folder,
    xml::{self, Xml},
};
use crate::{
    Entry, Patch, Path, RulesPatch,
    api::{
        LIFECYCLE_ATTRIBUTE,
        limits::{MAX_METADATA_BYTES, MAX_RULE_SPAN},
    },
    auth::Rights,
    http::common::{HttpResult, Problem},
};

const MAX_RULES: usize = 100;
const DAY: Duration = Duration::from_secs(24 * 3600);
const MAX_ID_CHARS: usize = 255;

/// Its JSON is part of the store's format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Rule {
    id: String,
    prefix: String,
    /// It was given with `Filter`, and not with the older `Prefix`.
    has_filter: bool,
    is_enabled: bool,
    days: Option<u32>,
    noncurrent_days: Option<u32>,
    abort_days: Option<u32>,
    /// They always go with their last version.
    drops_markers: bool,
}

/// A folder's `expire_after` and `keep`.
type Spans = [Option<Duration>; 2];

impl Rule {
    fn spans(&self) -> Spans {
        [self.days, self.noncurrent_days]
            .map(|days| days.filter(|_| self.is_enabled).map(|days| DAY * days))
    }

    fn does_nothing(&self) -> bool {
        self.days.or(self.noncurrent_days).or(self.abort_days).is_none() && !self.drops_markers
    }
}

/// Of S3's rules the shortest wins, and of folders' the nearest.
fn spans_by_prefix(rules: &[Rule]) -> BTreeMap<&str, Spans> {
    let spans_at = |prefix: &str| {
        [0, 1].map(|kind| {
            let covering = rules.iter().filter(|it| prefix.starts_with(&it.prefix));
            let is_set_here =
                covering.clone().any(|it| it.prefix == prefix && it.spans()[kind].is_some());
            covering.filter_map(|it| it.spans()[kind]).min().filter(|_| is_set_here)
        })
    };
    let acting = rules.iter().filter(|rule| rule.spans() != [None; 2]);
    acting.map(|rule| (&*rule.prefix, spans_at(&rule.prefix))).collect()
}

fn stored(bucket: &Entry) -> Vec<Rule> {
    let rules =
        bucket.attributes.get(LIFECYCLE_ATTRIBUTE).and_then(|it| serde_json::from_str(it).ok());
    rules.filter(|rules: &Vec<_>| rules.len() <= MAX_RULES).unwrap_or_default()
}

/// Whether a rule is for `folder` or one below it. It would follow a move, which S3's rules do not.
pub(super) fn has_rule_within(bucket: &Entry, folder: &Path) -> bool {
    let is_within =
        |prefix: &&str| folder_of(bucket, prefix).is_ok_and(|it| it.starts_with(folder));
    spans_by_prefix(&stored(bucket)).keys().any(is_within)
}

fn folder_of(bucket: &Entry, prefix: &str) -> Result<Path, Problem> {
    match prefix {
        "" => Ok(bucket.path.clone()),
        _ => Ok(Key::parse(bucket.path.name(), prefix)?.path),
    }
}

pub(super) async fn get(req: &S3Request) -> HttpResult {
    let bucket = req.bucket().await?;
    let mut rules = stored(&bucket);
    if !rules.iter().any(|it| it.prefix.is_empty() && it.spans()[0].is_some()) {
        let id = "the folder's rule".to_owned();
        rules.push(Rule {
            id,
            has_filter: true,
            is_enabled: true,
            days: Some(0),
            ..Rule::default()
        });
    }
    let (as_put, mut xml, mut is_empty) = (rules.clone(), Xml::new("LifecycleConfiguration"), true);
    let spans = spans_by_prefix(&as_put);
    for mut rule in rules {
        let folder = match rule.spans() {
            [None, None] => None,
            _ => req.find(&folder_of(&bucket, &rule.prefix)?).await?,
        };
        let present = folder.map_or([None; 2], |it| [it.rules.expire_after, it.rules.keep]);
        let expected = spans.get(&*rule.prefix).copied().unwrap_or_default();
        for (kind, days) in [&mut rule.days, &mut rule.noncurrent_days].into_iter().enumerate() {
            if rule.is_enabled && days.is_some() && present[kind] != expected[kind] {
                *days = present[kind].map(|span| span.as_secs().div_ceil(DAY.as_secs()) as u32);
            }
        }
        if !rule.does_nothing() {
            is_empty = false;
            xml.group("Rule", |xml| describe(xml, &rule));
        }
    }
    match is_empty {
        true => Err(not_found(
            "NoSuchLifecycleConfiguration",
            "the bucket has no lifecycle configuration",
        )),
        false => Ok(xml.respond()),
    }
}

fn describe(xml: &mut Xml, rule: &Rule) {
    xml.text("ID", &rule.id);
    match rule.has_filter {
        true => xml.group("Filter", |xml| _ = xml.text("Prefix", &rule.prefix)),
        false => xml.text("Prefix", &rule.prefix),
    };
    xml.text("Status", if rule.is_enabled { "Enabled" } else { "Disabled" });
    let spans = [
        ("Expiration", "Days", rule.days),
        ("NoncurrentVersionExpiration", "NoncurrentDays", rule.noncurrent_days),
        ("AbortIncompleteMultipartUpload", "DaysAfterInitiation", rule.abort_days),
    ];
    for (action, name, days) in spans {
        days.into_iter().for_each(|days| _ = xml.group(action, |xml| _ = xml.value(name, days)));
    }
    if rule.drops_markers && rule.days.is_none() {
        xml.group("Expiration", |xml| _ = xml.value("ExpiredObjectDeleteMarker", true));
    }
}

pub(super) async fn put(req: &S3Request, body: RawBody) -> HttpResult {
    let rules = parse(&payload::text(req, body).await?)?;
    let is_sooner = |rule: &Rule| {
        rule.is_enabled
            && rule.abort_days.is_some_and(|days| DAY * days < req.settings.upload_expiry)
    };
    if rules.iter().any(is_sooner) {
        return Err(not_implemented("aborting uploads sooner than --upload-expiry"));
    }
    replace(req, &rules).await.map(|()| Response::default())
}

pub(super) async fn delete(req: &S3Request) -> HttpResult {
    replace(req, &[]).await.map(|()| no_content())
}

/// Old rules go first and new ones last, so that none is ever in force without being listed.
async fn replace(req: &S3Request, rules: &[Rule]) -> Result<(), Problem> {
    let bucket = req.bucket().await?;
    if !req.caller.rights(&bucket.path).include(Rights::ADMIN) {
        return Err(access_denied(format!("that takes the admin grant on {}", bucket.path)));
    }
    let text = serde_json::to_string(rules).unwrap_or_default();
    if rules.len() > MAX_RULES || text.len() > MAX_METADATA_BYTES / 2 {
        return Err(invalid_argument("the configuration has too many rules"));
    }
    let (old_rules, new) = (stored(&bucket), spans_by_prefix(rules));
    for prefix in new.keys() {
        let path = folder_of(&bucket, prefix)?;
        for depth in 2..=path.depth() {
            req.find(&path.prefix(depth)).await?.iter().try_for_each(Entry::require_directory)?;
        }
    }
    let mut old = spans_by_prefix(&old_rules);
    old.entry("").or_default()[0] = bucket.rules.expire_after;
    for (prefix, before) in old {
        let after = new.get(prefix).copied().unwrap_or_default();
        let changes =
            [0, 1].map(|kind| (before[kind].is_some() && after[kind].is_none()).then_some(None));
        let Ok(path) = folder_of(&bucket, prefix) else { continue };
        if req.find(&path).await?.is_some_and(|entry| entry.directory) {
            set_rules(req, &path, changes).await?;
        }
    }
    req.set_attribute(&bucket, LIFECYCLE_ATTRIBUTE, (!rules.is_empty()).then_some(text)).await?;
    for (prefix, spans) in new {
        let path = folder_of(&bucket, prefix)?;
        if !prefix.is_empty() {
            imply_folder(req, &path).await?;
        }
        set_rules(req, &path, spans.map(|span| span.map(Some))).await?;
    }
    Ok(())
}

async fn set_rules(
    req: &S3Request,
    path: &Path,
    [expire_after, keep]: [Option<Option<Duration>>; 2],
) -> crate::Result<()> {
    let rules = RulesPatch { expire_after, keep, ..RulesPatch::default() };
    if !rules.is_empty() {
        req.files.update(path, Patch { rules, ..Patch::default() }).await?;
    }
    Ok(())
}

fn parse(text: &str) -> Result<Vec<Rule>, Problem> {
    let document = xml::parse(text, "LifecycleConfiguration")?;
    let rules =
        xml::all(document.root_element(), "Rule").map(parse_rule).collect::<Result<Vec<_>, _>>()?;
    if rules.is_empty() {
        return Err(xml::malformed("give one Rule at least"));
    } else if BTreeSet::from_iter(rules.iter().map(|rule| &rule.id)).len() < rules.len() {
        return Err(invalid_argument("each Rule needs an ID of its own"));
    }
    Ok(rules)
}

fn parse_rule(node: Node) -> Result<Rule, Problem> {
    let only = |node: Option<Node>, known: &[&str]| match node
        .and_then(|it| xml::unknown_child(it, known))
    {
        Some(name) => Err(not_implemented(format!("{name:.80} in a lifecycle rule"))),
        None => Ok(()),
    };
    let actions = ["Expiration", "NoncurrentVersionExpiration", "AbortIncompleteMultipartUpload"];
    only(Some(node), &[&actions[..], &["ID", "Prefix", "Filter", "Status"]].concat())?;
    let [expiration, noncurrent, abort] = actions.map(|name| xml::child(node, name));
    let filter = xml::child(node, "Filter");
    let inner = filter.and_then(|filter| xml::child(filter, "And"));
    only(filter, &["Prefix", "And"])?;
    only(inner, &["Prefix"])?;
    only(expiration, &["Days", "ExpiredObjectDeleteMarker"])?;
    only(noncurrent, &["NoncurrentDays"])?;
    let prefixes: Vec<_> = [Some(node), filter, inner]
        .into_iter()
        .flatten()
        .filter_map(|it| xml::text(it, "Prefix"))
        .collect();
    let mut prefixes = prefixes.into_iter().filter(|prefix| !prefix.is_empty());
    let (prefix, None) = (prefixes.next().unwrap_or_default(), prefixes.next()) else {
        return Err(xml::malformed("a Rule has one Prefix at most"));
    };
    let days = |action: Option<Node>, name| match action
        .map(|it| xml::number::<i64>(it, name))
        .transpose()?
        .flatten()
    {
        Some(days)
            if !(1..=(MAX_RULE_SPAN.as_secs() / DAY.as_secs()).cast_signed()).contains(&days) =>
        {
            Err(invalid_argument(format!("{name} must be from one day to a thousand years")))
        }
        days => Ok(days.map(|days| days as u32)),
    };
    let rule = Rule {
        id: xml::text(node, "ID")
            .filter(|id| !id.is_empty())
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
        prefix,
        has_filter: filter.is_some(),
        is_enabled: match xml::text(node, "Status").as_deref().map(str::trim) {
            Some(status @ ("Enabled" | "Disabled")) => status == "Enabled",
            _ => return Err(xml::malformed("a Rule's Status must be Enabled or Disabled")),
        },
        days: days(expiration, "Days")?,
        noncurrent_days: days(noncurrent, "NoncurrentDays")?,
        abort_days: days(abort, "DaysAfterInitiation")?,
        drops_markers: expiration
            .and_then(|it| xml::text(it, "ExpiredObjectDeleteMarker"))
            .is_some_and(|it| it.trim() == "true"),
    };
    if rule.id.chars().count() > MAX_ID_CHARS || rule.does_nothing() {
        return Err(invalid_argument(format!(
            "a Rule needs an action, and an ID of {MAX_ID_CHARS} characters at most"
        )));
    } else if rule.spans() != [None; 2] && !rule.prefix.is_empty() && !rule.prefix.ends_with('/') {
        return Err(not_implemented(
            "a rule whose prefix does not end in a slash, and so names no folder,",
        ));
    }
    Ok(rule)
}
