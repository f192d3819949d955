//! GET and HEAD: which view of a path is asked for.

use axum::response::Response;

use super::{archive, download, json, listing};
use crate::{
    Conditions, OpenOptions,
    http::{Call, Problem},
};

/// Unknown options are ignored, since clients add their own to get past caches.
pub(crate) async fn get(call: Call) -> Result<Response, Problem> {
    if !call.state_lists.is_empty() {
        let lists = call.state_lists.clone();
        call.files.check(&call.path, Conditions { lists, ..Conditions::default() }).await?;
    }
    let version = call.query.value("version")?.map(str::to_owned);
    match (view(&call)?, version) {
        (None, None) => {
            let file = call.files.open(&call.path, OpenOptions::default()).await?;
            if file.entry.directory {
                listing::entries(&call).await
            } else {
                download::respond(&call, file).await
            }
        }
        (None, version) => {
            let file = call.files.open(&call.path, OpenOptions { version }).await?;
            if file.entry.directory {
                return Err(Problem::bad_request(
                    "that version is a folder; restore it to see what it holds",
                ));
            }
            download::respond(&call, file).await
        }
        (Some(View::Stat), None) => Ok(json::entry(&call.files.stat(&call.path).await?)),
        (Some(View::Stat), version) => {
            Ok(json::entry(&call.files.open(&call.path, OpenOptions { version }).await?.entry))
        }
        (Some(View::Summary), None) => Ok(json::summary(call.files.summary(&call.path).await?)),
        (Some(View::Versions), None) => listing::versions(&call).await,
        (Some(View::Deleted), None) => listing::deleted(&call).await,
        (Some(View::Zip), None) => archive::get(&call).await,
        (Some(View::Find), None) => listing::found(&call).await,
        (Some(_), Some(_)) => Err(Problem::bad_request("?version goes alone or with ?stat")),
    }
}

#[derive(Clone, Copy)]
enum View {
    Stat,
    Summary,
    Versions,
    Deleted,
    Zip,
    Find,
}

fn view(call: &Call) -> Result<Option<View>, Problem> {
    const VIEWS: [(&str, View); 5] = [
        ("stat", View::Stat),
        ("summary", View::Summary),
        ("versions", View::Versions),
        ("deleted", View::Deleted),
        ("zip", View::Zip),
    ];
    let mut chosen = call.query.value("find")?.map(|_| ("find", View::Find));
    for (name, view) in VIEWS {
        if call.query.flag(name)?
            && let Some((other, _)) = chosen.replace((name, view))
        {
            return Err(Problem::bad_request(format!("ask for ?{other} or ?{name}, not both")));
        }
    }
    Ok(chosen.map(|(_, view)| view))
}
