//! A form's policy: until when it may be sent, and with which fields.

use std::{collections::BTreeSet, ops::RangeInclusive, time::SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::Value;

use super::Fields;
use crate::{
    api::time::parse_rfc3339,
    http::{
        common::Problem,
        s3::errors::{access_denied, bad_request},
    },
};

/// No condition need name these.
const EXEMPT: [&str; 4] = ["policy", "x-amz-signature", "signature", "awsaccesskeyid"];
const EXEMPT_PREFIXES: [&str; 2] = ["x-ignore-", "x-amz-checksum-"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    expiration: String,
    conditions: Vec<Value>,
}

/// Returns the sizes that the file may have.
pub(super) fn check(
    encoded: &str,
    bucket: &str,
    fields: &Fields,
) -> Result<RangeInclusive<u64>, Problem> {
    let json = STANDARD.decode(encoded.trim()).map_err(|_| invalid("it is not base64"))?;
    let policy: Policy = serde_json::from_slice(&json).map_err(invalid)?;
    let expires = parse_rfc3339(&policy.expiration).filter(|_| policy.expiration.contains('T'));
    if expires.ok_or_else(|| invalid("its expiration is no time"))? <= SystemTime::now() {
        return Err(access_denied("Invalid according to Policy: Policy expired."));
    } else if policy.conditions.is_empty() {
        return Err(invalid("it has no conditions"));
    }
    let (mut sizes, mut covered) = (0..=u64::MAX, BTreeSet::new());
    let mut require = |name: &str, operator: &str, wanted: &Value| {
        let name = name.to_ascii_lowercase();
        let value =
            if name == "bucket" { bucket } else { fields.get(&name).map_or("", String::as_str) };
        let wanted = wanted.as_str().map_or_else(|| wanted.to_string(), str::to_owned);
        let holds = match &*operator.to_ascii_lowercase() {
            "eq" => value == wanted,
            // Of several types in one header, browsers take the last.
            "starts-with" if name == "content-type" => {
                value.split(',').all(|it| it.trim().starts_with(&wanted))
            }
            "starts-with" => value.starts_with(&wanted),
            _ => return Err(invalid(format!("{operator:.40?} is no kind of condition"))),
        };
        let refusal = access_denied(format!(
            "Invalid according to Policy: the condition on {name:.80} does not hold"
        ));
        covered.insert(name);
        holds.then_some(()).ok_or(refusal)
    };
    for condition in &policy.conditions {
        match (condition.as_object(), condition.as_array().map(Vec::as_slice)) {
            (Some(pairs), _) if !pairs.is_empty() => {
                pairs.iter().try_for_each(|(name, wanted)| require(name, "eq", wanted))?
            }
            (_, Some([Value::String(kind), least, most]))
                if kind.eq_ignore_ascii_case("content-length-range") =>
            {
                let size = |it: &Value| it.as_u64().or_else(|| it.as_str()?.parse().ok());
                let (least, most) =
                    size(least).zip(size(most)).ok_or_else(|| invalid("a size is no number"))?;
                sizes = least.max(*sizes.start())..=most.min(*sizes.end());
            }
            (_, Some([Value::String(operator), Value::String(name), wanted]))
                if name.starts_with('$') =>
            {
                require(&name[1..], operator, wanted)?;
            }
            _ => return Err(invalid("a condition is malformed")),
        }
    }
    let named = fields.keys().map(String::as_str).filter(|it| {
        !EXEMPT.contains(it) && !EXEMPT_PREFIXES.iter().any(|start| it.starts_with(start))
    });
    match named.chain(["bucket"]).find(|name| !covered.contains(*name)) {
        Some(name) => Err(access_denied(format!(
            "Invalid according to Policy: no condition covers {name:.80}"
        ))),
        None => Ok(sizes),
    }
}

fn invalid(cause: impl std::fmt::Display) -> Problem {
    bad_request("InvalidPolicyDocument", format!("the form's policy is not valid: {cause}"))
}
