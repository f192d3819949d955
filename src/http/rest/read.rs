//! GET and HEAD: which view of a path is asked for.

use super::{archive, download, json, listing, rules, with_exactness};
use crate::{
    Error, ErrorKind, OpenOptions,
    http::common::{FileRequest, HttpResult, Problem},
};

/// Switches that say nothing when they are off.
const SWITCHES: [&str; 13] = [
    "stat",
    "summary",
    "rules",
    "space",
    "timeline",
    "activity",
    "versions",
    "predecessors",
    "deleted",
    "zip",
    "recursive",
    "preview",
    "hidden",
];

/// Refuses the route's options that `view` does not take, since its answer would seem to heed them.
pub(crate) fn allow_only(req: &FileRequest, view: &str, taken: &[&str]) -> Result<(), Problem> {
    for name in req.query.given().filter(|name| !taken.contains(name)) {
        if !SWITCHES.contains(&name) || req.query.flag(name)? {
            return Err(Problem::bad_request(format!("?{name} does not apply to {view}")));
        }
    }
    Ok(())
}

pub(crate) async fn get(req: &FileRequest) -> HttpResult {
    let state = req.state()?;
    if let Some(view) = view(req)? {
        return Box::pin(show(req, view, state)).await;
    }
    let file = req.files.open(&req.path, state).await?;
    match file.entry.directory {
        false => {
            allow_only(req, "a file", &["version", "at"]).map_err(|problem| {
                let cause = format!("{} is not a folder; {}", req.path, problem.detail());
                Problem::from(Error::new(ErrorKind::NotDirectory, cause))
                    .with_status(problem.status())
            })?;
            Ok(with_exactness(download::respond(req, &file).await?, &file.entry))
        }
        true => {
            // A form's upload leads here with `added`, whoever sent it.
            allow_only(
                req,
                "a listing",
                &["recursive", "limit", "after", "added", "version", "at"],
            )?;
            Box::pin(listing::entries(req)).await
        }
    }
}

async fn show(req: &FileRequest, view: View, state: OpenOptions) -> HttpResult {
    let (name, taken): (_, &[_]) = match view {
        View::Stat => ("?stat", &["stat", "version", "at"]),
        View::Summary => ("?summary", &["summary", "recursive"]),
        View::Rules => ("?rules", &["rules"]),
        View::Versions => ("?versions", &["versions", "predecessors"]),
        View::Deleted => ("?deleted", &["deleted", "limit", "after", "recursive", "find"]),
        View::Zip => ("?zip", &["zip", "recursive", "name", "version", "at"]),
        View::Find => ("?find", &["find", "recursive", "limit", "after"]),
    };
    allow_only(req, name, taken)?;
    let is_shallow = matches!(view, View::Deleted) && req.query.value("find")?.is_none();
    if !is_shallow && taken.contains(&"recursive") && req.query.switch("recursive")? == Some(false)
    {
        return Err(Problem::bad_request(format!("{name} is always ?recursive")));
    }
    match (view, state) {
        (View::Stat, OpenOptions { version: None, at: None }) => {
            Ok(json::entry(&req.files.stat(&req.path).await?))
        }
        (View::Stat, state) => Ok(json::entry(&req.files.open(&req.path, state).await?.entry)),
        (View::Summary, _) => Ok(json::summary(req.files.summary(&req.path).await?)),
        (View::Rules, _) => {
            let rules = req.files.rules_in_force(&req.path).await?;
            req.files.stat(&req.path).await?;
            Ok(json::document(&rules::in_force(rules)))
        }
        (View::Versions, _) => listing::versions(req).await,
        (View::Deleted, _) => listing::deleted(req).await,
        (View::Zip, state) => archive::get(req, state).await,
        (View::Find, _) => listing::found(req).await,
    }
}

#[derive(Clone, Copy)]
enum View {
    Stat,
    Summary,
    Rules,
    Versions,
    Deleted,
    Zip,
    Find,
}

fn view(req: &FileRequest) -> Result<Option<View>, Problem> {
    const VIEWS: [(&str, View); 6] = [
        ("stat", View::Stat),
        ("summary", View::Summary),
        ("rules", View::Rules),
        ("versions", View::Versions),
        ("deleted", View::Deleted),
        ("zip", View::Zip),
    ];
    let finds = req.query.value("find")?.is_some() && !req.query.flag("deleted")?;
    let mut chosen = finds.then_some(("find", View::Find));
    for (name, view) in VIEWS {
        if req.query.flag(name)?
            && let Some((other, _)) = chosen.replace((name, view))
        {
            return Err(Problem::bad_request(format!("ask for ?{other} or ?{name}, not both")));
        }
    }
    Ok(chosen.map(|(_, view)| view))
}
