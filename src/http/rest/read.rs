//! GET and HEAD: which view of a path is asked for.

use super::{archive, download, json, listing, rules};
use crate::{
    Error, ErrorKind, OpenOptions,
    http::common::{FileRequest, HttpResult, Problem},
};

/// Switches that say nothing when they are off.
const SWITCHES: [&str; 10] = [
    "stat",
    "summary",
    "rules",
    "space",
    "versions",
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
    let version = req.query.value("version")?.map(str::to_owned);
    if let Some(view) = view(req)? {
        return Box::pin(show(req, view, version)).await;
    }
    let is_past = version.is_some();
    let file = req.files.open(&req.path, OpenOptions { version }).await?;
    match (file.entry.directory, is_past) {
        (false, _) => {
            allow_only(req, "a file", &["version"]).map_err(|problem| {
                let cause = format!("{} is not a folder; {}", req.path, problem.detail());
                Problem::from(Error::new(ErrorKind::NotDirectory, cause))
                    .with_status(problem.status())
            })?;
            download::respond(req, &file).await
        }
        (true, false) => {
            // A form's upload leads here with `added`, whoever sent it.
            allow_only(req, "a listing", &["recursive", "limit", "after", "added"])?;
            Box::pin(listing::entries(req)).await
        }
        (true, true) => {
            Err(Problem::bad_request("that version is a folder; restore it to see what it holds"))
        }
    }
}

async fn show(req: &FileRequest, view: View, version: Option<String>) -> HttpResult {
    let (name, taken): (_, &[_]) = match view {
        View::Stat => ("?stat", &["stat", "version"]),
        View::Summary => ("?summary", &["summary", "recursive"]),
        View::Rules => ("?rules", &["rules"]),
        View::Versions => ("?versions", &["versions"]),
        View::Deleted => ("?deleted", &["deleted", "limit", "after"]),
        View::Zip => ("?zip", &["zip", "recursive", "name"]),
        View::Find => ("?find", &["find", "recursive", "limit", "after"]),
    };
    allow_only(req, name, taken)?;
    if taken.contains(&"recursive") && req.query.switch("recursive")? == Some(false) {
        return Err(Problem::bad_request(format!("{name} is always ?recursive")));
    }
    match (view, version) {
        (View::Stat, None) => Ok(json::entry(&req.files.stat(&req.path).await?)),
        (View::Stat, version) => {
            Ok(json::entry(&req.files.open(&req.path, OpenOptions { version }).await?.entry))
        }
        (View::Summary, _) => Ok(json::summary(req.files.summary(&req.path).await?)),
        (View::Rules, _) => {
            let rules = req.files.rules_in_force(&req.path).await?;
            req.files.stat(&req.path).await?;
            Ok(json::document(&rules::in_force(rules)))
        }
        (View::Versions, _) => listing::versions(req).await,
        (View::Deleted, _) => listing::deleted(req).await,
        (View::Zip, _) => archive::get(req).await,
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
    let mut chosen = req.query.value("find")?.map(|_| ("find", View::Find));
    for (name, view) in VIEWS {
        if req.query.flag(name)?
            && let Some((other, _)) = chosen.replace((name, view))
        {
            return Err(Problem::bad_request(format!("ask for ?{other} or ?{name}, not both")));
        }
    }
    Ok(chosen.map(|(_, view)| view))
}
