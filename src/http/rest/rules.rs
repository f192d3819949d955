//! Folders' rules as JSON: what is set, what is in force, and a change.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Rules, RulesPatch,
    api::{QuotaUse, RulesInForce},
};

/// What is not set is left out.
#[derive(Serialize)]
pub(super) struct RulesJson {
    #[serde(skip_serializing_if = "Option::is_none")]
    quota_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    quota_files: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expire_after: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keep: Option<String>,
}

impl From<Rules> for RulesJson {
    fn from(Rules { quota_bytes, quota_files, expire_after, keep }: Rules) -> Self {
        Self {
            quota_bytes,
            quota_files,
            expire_after: expire_after.map(span),
            keep: keep.map(span),
        }
    }
}

/// A span as a count of the largest unit that it is a multiple of, with that unit's symbol and name.
pub(crate) fn in_units(span: Duration) -> (u128, &'static str, &'static str) {
    let units = [
        (86_400_000, "d", "day"),
        (3_600_000, "h", "hour"),
        (60_000, "m", "minute"),
        (1000, "s", "second"),
    ];
    let millis = span.as_millis();
    let fits =
        |unit: &(u128, _, _)| millis.is_multiple_of(unit.0) && (millis > 0 || unit.0 == 1000);
    let (length, symbol, name) = units.into_iter().find(fits).unwrap_or((1, "ms", "millisecond"));
    (millis / length, symbol, name)
}

fn span(span: Duration) -> String {
    let (count, symbol, _) = in_units(span);
    format!("{count}{symbol}")
}

pub(super) fn in_force(
    RulesInForce { quotas, expire_after, keep, keep_versions }: RulesInForce,
) -> Value {
    let quotas = quotas.iter().map(|quota| {
        let QuotaUse { folder, bytes, files, used } = quota;
        json!({ "path": folder, "quota_bytes": bytes, "quota_files": files, "tree": used })
    });
    json!({
        "quotas": Vec::from_iter(quotas),
        "expire_after": expire_after.map(span),
        "keep": span(keep),
        "keep_versions": keep_versions,
    })
}

/// An error is the rule that the value breaks.
pub(super) fn parse(value: Value) -> Result<RulesPatch, &'static str> {
    let members = match value {
        Value::Object(members) => members,
        Value::Null => return Ok(RulesPatch::CLEAR),
        _ => return Err("must be an object, or null"),
    };
    let bytes = |value: &Value| {
        value.as_u64().or_else(|| Some(value.as_str()?.trim().parse::<ByteSize>().ok()?.0))
    };
    let span = |value: &Value| humantime::parse_duration(value.as_str()?).ok();
    let mut patch = RulesPatch::default();
    for (name, value) in &members {
        match &**name {
            "quota_bytes" => {
                patch.quota_bytes = member(
                    value,
                    bytes,
                    "takes as quota_bytes a whole number, a size such as \"10GiB\", or null",
                )?
            }
            "quota_files" => {
                patch.quota_files =
                    member(value, Value::as_u64, "takes as quota_files a whole number, or null")?
            }
            "expire_after" => {
                patch.expire_after =
                    member(value, span, "takes as expire_after a span such as \"30d\", or null")?
            }
            "keep" => {
                patch.keep = member(value, span, "takes as keep a span such as \"30d\", or null")?
            }
            _ => return Err("takes only quota_bytes, quota_files, expire_after and keep"),
        }
    }
    Ok(patch)
}

fn member<T>(
    value: &Value,
    parse: impl Fn(&Value) -> Option<T>,
    rule: &'static str,
) -> Result<Option<Option<T>>, &'static str> {
    (!value.is_null()).then(|| parse(value).ok_or(rule)).transpose().map(Some)
}
