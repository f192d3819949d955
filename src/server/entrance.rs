//! Letting a request in: who sent it, and how to ask for credentials.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    extract::ConnectInfo,
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    response::Response,
};

use super::Site;
use crate::{
    ErrorKind, Path,
    access::{Attempt, Caller, Client, Refusal},
    http::{BasePath, Call, Problem, Query, UserName},
    webdav,
};

const USER_CHALLENGE: &str = r#"Basic realm="cassdav", charset="UTF-8""#;
/// A realm of its own, or a browser would take a link's password for the user's.
const LINK_CHALLENGE: &str = r#"Basic realm="cassdav link", charset="UTF-8""#;

/// How a URL leads to its route.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entrance {
    /// To the files, for users and for anonymous callers who have a grant.
    Front,
    /// To an ancestor of the base path or to the change feed, which are open to whoever may see the root folder.
    Above,
    /// To a route of the server's own, for users only.
    Staff,
    /// To the files, for users only. Many clients send no credentials until they are challenged.
    Private,
    /// To what a link shares. The first name is its secret.
    Link,
}

/// What the answer to a request needs to know of how it came in.
pub(super) struct Visit {
    pub base: BasePath,
    caller: Option<Arc<Caller>>,
}

impl Visit {
    pub fn new(site: &Site) -> Self {
        Self { base: site.base.clone(), caller: None }
    }

    pub async fn enter(
        &mut self,
        site: &Site,
        entrance: Entrance,
        mut path: Path,
        options: &'static [&'static str],
        parts: Parts,
    ) -> Result<Call, Problem> {
        let attempt = attempt(&parts)?;
        let pass = if entrance == Entrance::Link {
            let (secret, files) = (path.names().next().unwrap_or_default(), site.files().await?);
            self.base = site.base.nested(&Path::from_names(["s", secret])?, true);
            let pass = site.access.follow_link(secret, attempt, &*files).await;
            let pass = pass.map_err(|refusal| refused(refusal, LINK_CHALLENGE))?;
            path = path.below(1);
            // To WebDAV a link to a file is a folder that holds it, so that it can be mounted.
            if path.is_root() && matches!(parts.method, Method::GET | Method::HEAD) {
                path = pass.caller.linked_file().unwrap_or(path);
            }
            pass
        } else {
            if entrance == Entrance::Private {
                self.base = site.base.nested(&"private".parse()?, false);
            }
            let pass = site.access.sign_in(attempt).await;
            pass.map_err(|refusal| refused(refusal, USER_CHALLENGE))?
        };
        self.caller = Some(pass.caller.clone());
        let mut call = Call {
            state_lists: webdav::parse_if(&parts.headers, &path, &self.base)?,
            caller: pass.caller.clone(),
            files: pass.guard(site.files().await?),
            base: self.base.clone(),
            query: Query::parse(parts.uri.query(), options),
            path,
            parts,
        };
        if call.caller.name().is_none()
            && site.access.has_users()
            && !admits_anonymous(&call, entrance)
        {
            return Err(refused(Refusal::Missing, USER_CHALLENGE));
        }
        webdav::judge_sync_tokens(&mut call).await?;
        Ok(call)
    }

    /// An anonymous caller who is denied is asked to sign in.
    pub fn explain(&self, problem: Problem) -> Problem {
        let anonymous = self.caller.as_ref().is_some_and(|caller| caller.name().is_none());
        if anonymous && problem.kind() == Some(ErrorKind::Denied) {
            return challenge(problem.with_hint("sign in"), USER_CHALLENGE);
        }
        problem
    }

    pub fn sign(&self, response: &mut Response) {
        let Some(caller) = &self.caller else { return };
        if let Some(name) = caller.name() {
            response.extensions_mut().insert(UserName(name.into()));
        }
        if caller.is_visitor() {
            // A shared page must not hand its URL, which is the secret, to the sites that it links to.
            let policy = HeaderValue::from_static("no-referrer");
            response.headers_mut().insert(header::REFERRER_POLICY, policy);
        }
    }
}

/// The file system would deny it too. But OPTIONS never gets there, and clients expect their
/// challenge at the first request.
fn admits_anonymous(call: &Call, entrance: Entrance) -> bool {
    let Call { caller, path, parts: request, .. } = call;
    let agent = request.headers.get(header::USER_AGENT).map(HeaderValue::as_bytes);
    // Windows decides by its first OPTIONS whether to sign in at all.
    let windows_probe = request.method == Method::OPTIONS
        && agent.is_some_and(|agent| agent.starts_with(b"Microsoft-WebDAV-MiniRedir"));
    match entrance {
        Entrance::Front => !windows_probe && caller.reaches(path),
        Entrance::Above => !windows_probe && caller.reaches(&Path::root()),
        Entrance::Staff | Entrance::Private | Entrance::Link => false,
    }
}

fn attempt(request: &Parts) -> Result<Attempt<'_>, Problem> {
    let ConnectInfo(peer) =
        request.extensions.get::<ConnectInfo<SocketAddr>>().ok_or_else(|| {
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the client's address is unknown")
        })?;
    // The last is the one that the nearest proxy added.
    let forwarded = request.headers.get_all("x-forwarded-for").iter().next_back();
    let behind_proxy = forwarded.and_then(|line| line.as_bytes().rsplit(|&it| it == b',').next());
    Ok(Attempt {
        authorization: request.headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes),
        client: Client { address: peer.ip(), behind_proxy: behind_proxy.unwrap_or_default() },
    })
}

fn refused(refusal: Refusal, how: &'static str) -> Problem {
    let detail = match refusal {
        Refusal::Missing if how == LINK_CHALLENGE => "give this link's password, with any name",
        Refusal::Missing => "sign in, with a name and password or with a token",
        Refusal::Wrong => "these credentials are wrong",
        Refusal::Throttled => {
            let detail = "too many attempts to sign in have failed; check the password";
            return Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
                .with_header(header::RETRY_AFTER, HeaderValue::from_static("60"))
                .with_header(header::WWW_AUTHENTICATE, HeaderValue::from_static(how));
        }
        Refusal::Failed(error) => return error.into(),
    };
    challenge(Problem::new(StatusCode::UNAUTHORIZED, detail), how)
}

/// Bearer is not offered, since Office would take it for a sign-in with Microsoft.
fn challenge(problem: Problem, how: &'static str) -> Problem {
    let how = HeaderValue::from_static(how);
    problem.with_status(StatusCode::UNAUTHORIZED).with_header(header::WWW_AUTHENTICATE, how)
}
