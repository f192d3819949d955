//! Starting a rewind, and asking how far it is.

use std::time::SystemTime;

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::IntoResponse,
};
use serde_json::{Value, json};

use super::json::{self, JsonTime};
use crate::{
    api::{Miss, Rewind, RewindOptions, RewindState, time::system_time},
    http::common::{FileRequest, HttpResult, Problem, header_value, refuse_body},
};

pub(super) async fn start(req: &FileRequest, to: SystemTime, body: Body) -> HttpResult {
    refuse_body(req, body).await?;
    let options =
        RewindOptions { to, dry_run: req.query.flag("dry_run")?, conditions: req.conditions()? };
    let rewind = req.files.rewind(&req.path, options).await?;
    let location =
        header_value(format!("{}-/jobs/{}", req.base.outermost().root_href(), rewind.id));
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, location)], json::document(&describe(&rewind)))
        .into_response())
}

pub(crate) async fn status(req: &FileRequest) -> HttpResult {
    Ok(json::document(&describe(&find(req).await?)))
}

pub(crate) async fn find(req: &FileRequest) -> Result<Rewind, Problem> {
    let missing = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            "there is no such job; one is kept for a day after its end",
        )
    };
    let id = req.path.name().parse().map_err(|_| missing())?;
    req.files.rewind_job(id).await?.ok_or_else(missing)
}

fn describe(rewind: &Rewind) -> Value {
    let (state, error) = match &rewind.state {
        RewindState::Running => ("running", None),
        RewindState::Done => ("done", None),
        RewindState::Failed(error) => ("failed", Some(error)),
    };
    let time = |millis: u64| JsonTime(system_time(millis));
    let miss = |Miss { path, reason }: &Miss| json!({ "path": path, "reason": reason, "detail": reason.explain() });
    json!({
        "id": rewind.id,
        "path": rewind.path,
        "to": time(rewind.to),
        "began": time(rewind.began),
        "dry_run": rewind.dry_run,
        "user": rewind.user,
        "state": state,
        "error": error,
        "restored": rewind.restored,
        "removed": rewind.removed,
        "missing": rewind.missing,
        "misses": rewind.misses.iter().map(miss).collect::<Value>(),
    })
}
