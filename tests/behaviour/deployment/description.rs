//! `openapi.yaml` against the table that the server dispatches by.

use std::collections::BTreeSet;

use cassdav::ROUTES;
use serde_json::Value;

use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    cases![Embedded: openapi_names_each_route_and_option_and_no_other]
}

async fn openapi_names_each_route_and_option_and_no_other(site: Site) {
    let text = site.at("").read("/-/openapi.yaml").await;
    let api: Value = serde_norway::from_slice(&text).unwrap();
    assert_eq!(api["info"]["version"], env!("CARGO_PKG_VERSION"));

    let (served, described) = (served(), described(&api));
    let (missing, stale) = (&served - &described, &described - &served);
    assert!(missing.is_empty(), "openapi.yaml lacks {missing:#?}");
    assert!(stale.is_empty(), "only openapi.yaml has {stale:#?}");
}

fn served() -> BTreeSet<String> {
    let mut served = BTreeSet::new();
    for route in ROUTES {
        let verbs = match route.method {
            "*" => ROUTES.iter().filter(|file| file.path == "/{path}").collect(),
            _ => vec![route],
        };
        for verb in verbs {
            served.extend(lines(verb.method, route.path, verb.options.iter().copied()));
        }
    }
    served
}

fn described(api: &Value) -> BTreeSet<String> {
    let mut described = BTreeSet::new();
    for (path, item) in members(&api["paths"]) {
        let verbs = members(item).chain(members(&item["x-oai-additionalOperations"]));
        for (method, operation) in verbs.filter(|(_, value)| value["responses"].is_object()) {
            let options = [item, operation]
                .into_iter()
                .filter_map(|level| level["parameters"].as_array())
                .flatten()
                .map(|parameter| resolve(api, parameter))
                .filter(|parameter| parameter["in"] == "query")
                .map(|parameter| parameter["name"].as_str().unwrap());
            described.extend(lines(&method.to_uppercase(), path, options));
        }
    }
    described
}

/// One for the route, and one for each of its options.
fn lines<'a>(method: &str, path: &str, options: impl Iterator<Item = &'a str>) -> Vec<String> {
    let options = options.map(|option| format!("{method} {path}?{option}"));
    options.chain([format!("{method} {path}")]).collect()
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn resolve<'a>(api: &'a Value, value: &'a Value) -> &'a Value {
    value["$ref"].as_str().map_or(value, |pointer| api.pointer(&pointer[1..]).expect(pointer))
}
