//! The URL and the credentials of the commands that work through a running server.

use std::{env, path::PathBuf};

use url::Url;

use super::parse::http_url;
use crate::{
    auth::password_line,
    pem,
    tools::client::{Credentials, Server},
};

/// No flag, since others can read a command line.
const CREDENTIALS: &str = "CASSDAV_CREDENTIALS";

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct SignIn {
    /// A file that holds NAME:PASSWORD or a token; otherwise the variable CASSDAV_CREDENTIALS may
    #[arg(long, env = "CASSDAV_CREDENTIALS_FILE", value_name = "FILE")]
    credentials_file: Option<PathBuf>,
}

impl SignIn {
    pub fn credentials(self) -> Result<Option<Credentials>, String> {
        credentials(self.credentials_file)
    }

    pub fn server(self, url: &str) -> Result<Server, Box<dyn std::error::Error>> {
        Ok(Server::new(&folder_url(url)?, self.credentials()?, true)?)
    }
}

/// Not clap's to check, which would repeat a URL that holds a secret.
pub(super) fn folder_url(text: &str) -> Result<Url, String> {
    let url = http_url(text)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(format!("put credentials in {CREDENTIALS} or a file, not in the URL"));
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err(
            "the URL has a query or a fragment; in a name, write ? as %3F and # as %23".into()
        );
    }
    if url.path().contains("/-/s/") {
        return Err("a share link has no change feed and no history; give the folder's URL, and sign in as a user".into());
    }
    Ok(url)
}

fn credentials(file: Option<PathBuf>) -> Result<Option<Credentials>, String> {
    let text = match &file {
        Some(file) => pem::read_text(file).map_err(|error| error.to_string())?,
        None => env::var_os(CREDENTIALS).unwrap_or_default().to_string_lossy().into_owned(),
    };
    // `new-token` prints a second line.
    let text = password_line(&text).lines().next().unwrap_or_default();
    // An anonymous caller may see part of the folder, and would take the rest for deleted.
    if let Some(file) = file.filter(|_| text.is_empty()) {
        return Err(format!("{} is empty; it must hold NAME:PASSWORD or a token", file.display()));
    }
    Ok(match text.split_once(':') {
        Some((name, password)) => {
            Some(Credentials::Password { name: name.into(), password: password.into() })
        }
        None => (!text.is_empty()).then(|| Credentials::Token(text.into())),
    })
}
