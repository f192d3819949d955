//! OpenID Connect: signing in at an identity provider, and its access tokens.
//!
//! `provider` talks to it, `claims` checks what it has signed, and `flow` leads a browser there and
//! back. `people` makes users of those whom it vouches for, and `recheck` asks whether it still does.

mod claims;
mod flow;
mod people;
mod provider;
mod recheck;

use std::{path::PathBuf, time::Duration};

pub(crate) use self::flow::{Callback, FLOW_LIFETIME, Outcome};
use self::provider::{Provider, secure_url};
use super::password_line;
use crate::{
    env::{Millis, millis},
    pem,
};

// Not `Debug`: it holds a secret.
#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Single sign-on")]
pub(super) struct OidcArgs {
    /// The URL of an OpenID Connect provider, as its tokens name it
    #[arg(long, env = "CASSDAV_OIDC_ISSUER", value_name = "URL", value_parser = issuer)]
    #[arg(requires = "oidc_client_id")]
    oidc_issuer: Option<String>,
    /// The name of this server's client there
    #[arg(long, env = "CASSDAV_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// That client's secret; prefer the variable or a file, since others can see a command line
    #[arg(
        long,
        env = "CASSDAV_OIDC_CLIENT_SECRET",
        value_name = "SECRET",
        requires = "oidc_issuer"
    )]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    oidc_client_secret: Option<String>,
    /// A file that holds that secret
    #[arg(long, env = "CASSDAV_OIDC_CLIENT_SECRET_FILE", value_name = "FILE")]
    #[arg(requires = "oidc_issuer", conflicts_with = "oidc_client_secret")]
    oidc_client_secret_file: Option<PathBuf>,
    /// The claim that lists a person's groups; dots lead into objects
    #[arg(long, env = "CASSDAV_OIDC_GROUPS_CLAIM", value_name = "CLAIM", default_value = "groups")]
    oidc_groups_claim: String,
    /// The claim from which a newcomer's name is taken
    #[arg(long, env = "CASSDAV_OIDC_NAME_CLAIM", value_name = "CLAIM")]
    #[arg(default_value = "preferred_username")]
    oidc_name_claim: String,
    /// The scopes to ask for besides openid
    #[arg(long, env = "CASSDAV_OIDC_SCOPE", value_name = "SCOPE", value_delimiter = ',')]
    #[arg(default_value = "profile,offline_access")]
    oidc_scope: Vec<String>,
    /// The audience that access tokens must name (default: the client's id)
    #[arg(long, env = "CASSDAV_OIDC_AUDIENCE", value_name = "AUDIENCE", requires = "oidc_issuer")]
    oidc_audience: Option<String>,
    /// How often the provider is asked whether a person still has access
    #[arg(long, env = "CASSDAV_OIDC_RECHECK", value_name = "TIME", default_value = "10m")]
    #[arg(value_parser = humantime::parse_duration)]
    oidc_recheck: Duration,
    /// How long a person keeps access while the provider cannot be asked
    #[arg(long, env = "CASSDAV_OIDC_GRACE", value_name = "TIME", default_value = "1d")]
    #[arg(value_parser = humantime::parse_duration)]
    oidc_grace: Duration,
}

fn issuer(text: &str) -> Result<String, &'static str> {
    secure_url(text).map(|_| text.to_owned())
}

/// The times hold without a provider too, for the users whom one has made.
pub(super) struct Oidc {
    provider: Option<Provider>,
    recheck: Millis,
    grace: Millis,
}

impl OidcArgs {
    pub fn load(self) -> Result<Oidc, String> {
        let secret = match &self.oidc_client_secret_file {
            Some(file) => Some(pem::read_text(file).map_err(|error| error.to_string())?),
            None => self.oidc_client_secret,
        };
        let secret = secret.map(|text| password_line(&text).trim().to_owned());
        if secret.as_deref() == Some("") {
            return Err("the secret of the identity provider's client is empty".into());
        }
        let provider = self.oidc_issuer.zip(self.oidc_client_id).map(|(issuer, client_id)| {
            Provider::new(provider::Client {
                audience: self.oidc_audience.unwrap_or_else(|| client_id.clone()),
                issuer,
                id: client_id,
                secret,
                scopes: self.oidc_scope,
                groups_claim: self.oidc_groups_claim,
                name_claim: self.oidc_name_claim,
            })
        });
        // Sums of these and a time must not overflow.
        let span = |span| millis(span).min(Millis::MAX / 4);
        let (recheck, grace) = (span(self.oidc_recheck), span(self.oidc_grace));
        Ok(Oidc { provider: provider.transpose()?, recheck, grace })
    }
}

impl Oidc {
    pub fn has_provider(&self) -> bool {
        self.provider.is_some()
    }

    pub fn issuer(&self) -> Option<&str> {
        self.provider.as_ref().map(|provider| &*provider.client.issuer)
    }

    /// Whether a bearer token has the form of the provider's.
    pub fn could_issue(&self, token: &str) -> bool {
        self.has_provider() && token.split('.').count() == 3
    }
}
