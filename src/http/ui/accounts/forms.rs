//! What the pages about accounts post. Each answer leads back to a page.

use axum::{
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Redirect},
};

use super::pages::mount_steps;
use crate::{
    Conditions, Error, ErrorKind, Path,
    api::{Grant, GrantList},
    auth::{TokenRequest, UserChange, grant_path},
    http::{
        common::{FileRequest, HttpResult, Problem, Query, percent_encode, read_body},
        rest,
        ui::{forms::require_seen_user, hooks},
    },
};

const MAX_FORM_BYTES: usize = 192 * 1024;
const FIELDS: [&str; 13] = [
    "id",
    "name",
    "path",
    "access",
    "expires",
    "old",
    "password",
    "again",
    "groups",
    "grants",
    "successor",
    "url",
    "ops",
];

pub(crate) async fn submit(req: FileRequest, body: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    require_seen_user(&req)?;
    let form = Query::form(&read_body(&req.parts.headers, body, MAX_FORM_BYTES).await?, &FIELDS)?;
    let field = |name| form.value(name).map(Option::unwrap_or_default);
    let back_to =
        |page: &str| Redirect::to(&format!("{}-/{page}", req.base.root_href())).into_response();
    let (accounts, name) = (req.accounts(), field("name")?.trim());
    let page = match req.path.name() {
        "token" => return make_token(&req, &form).await,
        "password" if field("password")? != field("again")? => {
            return Err(Problem::bad_request("the two new passwords differ"));
        }
        "password" => {
            return rest::me::with_new_password(
                &req,
                field("old")?,
                field("password")?,
                back_to("me"),
            )
            .await;
        }
        "add-hook" => return hooks::add(&req, field("path")?, field("url")?, field("ops")?).await,
        "test-hook" => return hooks::test(&req, field("id")?).await,
        "delete-hook" => accounts.delete_hook(field("id")?).await.map(|()| "hooks")?,
        "revoke-token" => accounts.revoke_token(field("id")?).await.map(|()| "me")?,
        "end-session" => accounts.end_session(field("id")?).await.map(|()| "me")?,
        "unlock" => {
            let token = field("id")?
                .parse()
                .map_err(|_| Problem::bad_request("that is no lock's token"))?;
            req.files
                .unlock(&field("path")?.parse()?, token, Conditions::default())
                .await
                .map(|()| "locks")?
        }
        "add-group" if accounts.group(name).await.is_ok_and(|it| !it.grants.is_empty()) => {
            return Err(Error::new(ErrorKind::Conflict, format!("{name:?} exists already")).into());
        }
        "add-group" | "group" => accounts
            .change_group(name, Some(grants(field("grants")?)?), true)
            .await
            .map(|_| "groups")?,
        "delete-group" => accounts.delete_group(name).await.map(|()| "groups")?,
        "delete-user" => accounts.delete_user(name).await.map(|()| "users")?,
        other => {
            accounts.change_user(name, user_change(other, &form)?).await?;
            return Ok(back_to(&format!("users/{}", percent_encode(name))));
        }
    };
    Ok(back_to(page))
}

fn user_change(kind: &str, form: &Query) -> Result<UserChange, Problem> {
    let filled =
        |name| Ok::<_, Problem>(form.value(name)?.filter(|it| !it.is_empty()).map(str::to_owned));
    Ok(match kind {
        "add-user" | "user" => UserChange {
            creates: kind == "add-user",
            must_be_new: kind == "add-user",
            password: filled("password")?.map(Some),
            groups: form.value("groups")?.map(|text| lines(text).map(str::to_owned).collect()),
            grants: form.value("grants")?.map(grants).transpose()?,
            ..UserChange::default()
        },
        "disable-user" | "enable-user" => UserChange {
            disabled: Some(kind == "disable-user"),
            hand_over_to: filled("successor")?.map(|name| name.trim().to_owned()),
            ..UserChange::default()
        },
        _ => return Err(Problem::new(StatusCode::NOT_FOUND, "the pages have no such form")),
    })
}

/// The answer is the page itself, since the token must not go into a URL.
async fn make_token(req: &FileRequest, form: &Query) -> HttpResult {
    let filled =
        |name| Ok::<_, Problem>(form.value(name)?.map(str::trim).filter(|it| !it.is_empty()));
    let folder = filled("path")?.map(str::parse::<Path>).transpose()?;
    let grant = word(filled("access")?.unwrap_or("write"))?;
    let grants = match (&folder, grant) {
        (Some(folder), _) => Some(vec![(folder.clone(), grant)]),
        (None, Grant::Write) => None,
        (None, _) => Some(req.caller.grants_within(grant)),
    };
    let name = filled("name")?.unwrap_or_default().to_owned();
    let expires = filled("expires")?.map(rest::expiry).transpose()?;
    let made = req.accounts().make_token(TokenRequest { name, expires, grants }).await?;
    mount_steps(req, folder.as_ref(), Some((made.token, made.access_key)))
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty())
}

fn grants(text: &str) -> Result<GrantList, Problem> {
    let grant = |line: &str| {
        let malformed = || {
            Problem::bad_request(format!("{line:?} is no grant; write one as \"write /shared\""))
        };
        let (grant, path) = line.split_once(char::is_whitespace).ok_or_else(malformed)?;
        Ok((grant_path(path.trim_start()).map_err(|_| malformed())?, word(grant)?))
    };
    lines(text).map(grant).collect()
}

fn word(text: &str) -> Result<Grant, Problem> {
    text.to_lowercase().try_into().map_err(Problem::bad_request)
}
