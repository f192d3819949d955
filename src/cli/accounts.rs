//! `cassdav users` and `cassdav groups`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::{Outcome, credentials::read_password, remote::SignIn};
use crate::{
    api::{Grant, percent_encode},
    auth::{grant_path, password_line},
    pem,
    tools::client::Server,
};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Remote {
    /// The server, such as https://files.example.org/
    url: String,
    #[command(flatten)]
    sign_in: SignIn,
}

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Named {
    #[command(flatten)]
    remote: Remote,
    /// The name of the user or the group
    name: String,
}

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct GrantArgs {
    /// A grant, such as /shared=write. Those given replace all earlier ones, and "" gives none
    #[arg(long, value_name = "PATH=GRANT", value_parser = grant)]
    grant: Vec<Option<(String, Grant)>>,
}

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct UserArgs {
    #[command(flatten)]
    named: Named,
    /// Read a password from the terminal or standard input
    #[arg(long)]
    password: bool,
    /// A group. Those given replace all earlier ones, and "" gives none
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
    #[command(flatten)]
    grants: GrantArgs,
    /// Who the user is at the identity provider; "" for nobody
    #[arg(long, value_name = "SUBJECT")]
    subject: Option<String>,
}

#[derive(clap::Subcommand)]
pub(super) enum UsersCommand {
    /// Print each user as a line of JSON
    List(Remote),
    /// Print one user
    Show(Named),
    /// Make a user
    Add(UserArgs),
    /// Change what is given of a user
    Set(UserArgs),
    /// End a user's sessions, tokens, links, shares and locks
    Disable {
        #[command(flatten)]
        named: Named,
        /// Give this user their home, links and shares
        #[arg(long, value_name = "NAME")]
        hand_over_to: Option<String>,
    },
    /// Let a disabled user sign in again
    Enable(Named),
    /// Remove a user. Their files stay
    Delete(Named),
    /// Take the users and groups of a users file into the store
    Import {
        #[command(flatten)]
        remote: Remote,
        /// The users file
        file: PathBuf,
    },
}

#[derive(clap::Subcommand)]
pub(super) enum GroupsCommand {
    /// Print each group as a line of JSON
    List(Remote),
    /// Make a group, or replace its grants
    Set {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        grants: GrantArgs,
    },
    /// Remove a group, with its memberships and what is shared with it
    Delete(Named),
}

fn grant(text: &str) -> Result<Option<(String, Grant)>, String> {
    let Some((path, word)) = text.rsplit_once('=') else {
        return if text.is_empty() {
            Ok(None)
        } else {
            Err("give a path and a grant, such as /shared=write".into())
        };
    };
    grant_path(path).map_err(|error| error.to_string())?;
    Ok(Some((path.to_owned(), word.to_owned().try_into()?)))
}

pub(super) async fn users(command: UsersCommand) -> Outcome {
    let (named, method, body) = match command {
        UsersCommand::List(remote) => return list(remote, "users").await,
        UsersCommand::Import { remote, file } => {
            let (text, server) = (pem::read_text(&file)?, remote.server()?);
            let url = format!("{}/-/users", server.url);
            return print(&server.exchange(Method::POST, &url, Some(text)).await?);
        }
        UsersCommand::Show(named) => (named, Method::GET, None),
        UsersCommand::Add(args) => {
            let (body, server) = (describe(&args)?, args.named.remote.server()?);
            let url = url_of(&server, "users", &args.named.name);
            server.create(&url, body.to_string()).await?;
            return Ok(ExitCode::SUCCESS);
        }
        UsersCommand::Set(args) => {
            let body = describe(&args)?;
            (args.named, Method::PATCH, Some(body))
        }
        UsersCommand::Disable { named, hand_over_to } => {
            (named, Method::PATCH, Some(json!({ "disabled": true, "hand_over_to": hand_over_to })))
        }
        UsersCommand::Enable(named) => (named, Method::PATCH, Some(json!({ "disabled": false }))),
        UsersCommand::Delete(named) => (named, Method::DELETE, None),
    };
    call(named, "users", method, body).await
}

pub(super) async fn groups(command: GroupsCommand) -> Outcome {
    match command {
        GroupsCommand::List(remote) => list(remote, "groups").await,
        GroupsCommand::Set { named, grants } => {
            call(named, "groups", Method::PUT, Some(json!({ "grants": grants.table() }))).await
        }
        GroupsCommand::Delete(named) => call(named, "groups", Method::DELETE, None).await,
    }
}

impl Remote {
    fn server(self) -> Result<Server, Box<dyn std::error::Error>> {
        self.sign_in.server(&self.url)
    }
}

impl GrantArgs {
    fn table(&self) -> Option<Map<String, Value>> {
        let grants = self.grant.iter().flatten().map(|(path, it)| (path.clone(), it.word().into()));
        (!self.grant.is_empty()).then(|| grants.collect())
    }
}

fn describe(args: &UserArgs) -> Result<Value, String> {
    let groups = args.group.iter().filter(|name| !name.is_empty());
    let groups = (!args.group.is_empty()).then(|| groups.collect::<Vec<_>>());
    let mut body = json!({ "groups": groups, "grants": args.grants.table() });
    if args.password {
        body["password"] = password_line(&read_password()?).into();
    }
    if let Some(subject) = &args.subject {
        body["subject"] = Some(subject.as_str()).filter(|it| !it.is_empty()).into();
    }
    Ok(body)
}

async fn list(remote: Remote, kind: &str) -> Outcome {
    let (server, mut query) = (remote.server()?, Some(String::new()));
    while let Some(options) = query {
        let page: Value = server.document(&format!("{}/-/{kind}{options}", server.url)).await?;
        page[kind].as_array().into_iter().flatten().try_for_each(|it| print(it).map(drop))?;
        query = page["next"].as_str().map(|name| format!("?after={}", percent_encode(name)));
    }
    Ok(ExitCode::SUCCESS)
}

async fn call(
    Named { remote, name }: Named,
    kind: &str,
    method: Method,
    body: Option<Value>,
) -> Outcome {
    let (server, body) = (remote.server()?, body.map(|it| it.to_string()));
    print(&server.exchange(method, &url_of(&server, kind, &name), body).await?)
}

fn url_of(server: &Server, kind: &str, name: &str) -> String {
    format!("{}/-/{kind}/{}", server.url, percent_encode(name))
}

fn print(document: &Value) -> Outcome {
    if !document.is_null() {
        writeln!(io::stdout(), "{document}")?;
    }
    Ok(ExitCode::SUCCESS)
}
