//! CREATE and APPEND. The first step changes nothing, and refuses early what cannot work.

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::IntoResponse,
};
use http_body::Body as _;

use super::{
    Answer, Request, labels, redirect,
    tree::{explain_parent, find},
};
use crate::{
    AppendOptions, Conditions, CreateOptions, Error, ErrorKind, Expected, Path, Tags,
    access::Rights,
    http::{Call, Problem, byte_stream, refuse_codings},
};

/// All but the first two are hints about blocks. APPEND is left out, since ignoring it would lose data.
const CREATE_FLAGS: &[&str] = &[
    "CREATE",
    "OVERWRITE",
    "SYNC_BLOCK",
    "NEW_BLOCK",
    "LAZY_PERSIST",
    "SHOULD_REPLICATE",
    "NO_LOCAL_WRITE",
    "NO_LOCAL_RACK",
    "IGNORE_CLIENT_LOCALITY",
];

pub(super) async fn create(request: &Request, body: Body) -> Answer {
    let Request { call, parameters, .. } = request;
    let flags = parameters.words("createflag", CREATE_FLAGS)?;
    let overwrite = parameters.flag("overwrite")? || flags.contains(&"OVERWRITE");
    let parents = parameters.switch("createparent")?.unwrap_or(true);
    let permission = labels::stated_permission(parameters)?;
    if redirect::is_first_step(request)? {
        request.require(Rights::UPLOAD)?;
        if !overwrite && find(call, &call.path).await?.is_some() {
            return Err(already_exists(&call.path).into());
        }
        return redirect::to_second_step(request, None);
    }

    let if_none_match = (!overwrite).then_some(Tags::Any);
    let options = CreateOptions {
        conditions: Conditions { if_none_match, ..Conditions::default() },
        expected: expected(call, &body)?,
        parents,
        ..CreateOptions::default()
    };
    match call.files.create(&call.path, byte_stream(body), options).await {
        Ok(written) => labels::permit_new(call, &written.entry, permission).await?,
        Err(error) if error.kind() == ErrorKind::PreconditionFailed => {
            return Err(already_exists(&call.path).into());
        }
        Err(error) => return Err(explain_parent(call, &call.path, error).await.into()),
    }
    Ok(StatusCode::CREATED.into_response())
}

pub(super) async fn append(request: &Request, body: Body) -> Answer {
    let call = &request.call;
    if redirect::is_first_step(request)? {
        request.require(Rights::WRITE)?;
        if call.files.stat(&call.path).await?.directory {
            let message = format!("{} is a folder", call.path);
            return Err(Error::new(ErrorKind::IsDirectory, message).into());
        }
        return redirect::to_second_step(request, None);
    }
    let options = AppendOptions { expected: expected(call, &body)?, ..AppendOptions::default() };
    call.files.append(&call.path, byte_stream(body), options).await?;
    Ok(StatusCode::OK.into_response())
}

pub(super) fn already_exists(path: &Path) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("{path} already exists"))
}

fn expected(call: &Call, body: &Body) -> Result<Expected, Problem> {
    refuse_codings(call)?;
    // A part must not take the place of the whole file.
    if call.parts.headers.contains_key(header::CONTENT_RANGE) {
        return Err(Problem::bad_request("WebHDFS takes no Content-Range; to go on, use APPEND"));
    }
    Ok(Expected {
        size: body.size_hint().exact(),
        waits_for_leave: call.parts.headers.contains_key(header::EXPECT),
        ..Expected::default()
    })
}
