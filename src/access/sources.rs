//! Where the rules come from, and following changes there.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::io::AsyncReadExt;

use super::{Access, Password, users::Rules};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const MAX_FILE_BYTES: u64 = 16 << 20;

// Not `Debug`: it holds a password.
#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Users")]
pub(crate) struct Options {
    /// A TOML file of users, groups and grants; changes to it apply within two seconds
    #[arg(long, env = "CASSDAV_USERS", value_name = "FILE")]
    users: Option<PathBuf>,
    /// The name of an administrator of everything, who exists once given a password
    #[arg(long, env = "CASSDAV_ADMIN_USER", value_name = "NAME", default_value = "admin")]
    admin_user: String,
    /// That password; prefer the variable or a file, since others can see a command line
    #[arg(long, env = "CASSDAV_ADMIN_PASSWORD", value_name = "PASSWORD")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    admin_password: Option<String>,
    /// A file that holds that password
    #[arg(long, env = "CASSDAV_ADMIN_PASSWORD_FILE", value_name = "FILE")]
    #[arg(conflicts_with = "admin_password")]
    admin_password_file: Option<PathBuf>,
}

/// What the sources held at one time.
#[derive(Clone, PartialEq)]
struct Texts {
    users: Option<String>,
    admin_password: Option<String>,
}

impl Options {
    /// Reads the rules, and keeps them up to date for as long as the result lives.
    pub(crate) async fn load(self) -> Result<Arc<Access>, String> {
        let texts = self.read().await?;
        if texts.users.is_none() && texts.admin_password.is_none() {
            return Ok(Access::new(Rules::open()));
        }
        let access = Access::new(self.rules(&texts).await?);
        tokio::spawn(self.follow(Arc::downgrade(&access), texts));
        Ok(access)
    }

    /// Compares content, which works for any way to replace a file, Kubernetes' swap of links too.
    async fn follow(self, access: Weak<Access>, first: Texts) {
        let (mut handled, mut previous) = (Ok(first.clone()), Ok(first));
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let Some(access) = access.upgrade() else { return };
            let present = self.read().await;
            // Seen twice, so that a file which is being written is not taken half-way.
            if present == previous && present != handled {
                let rules = match &present {
                    Ok(texts) => self.rules(texts).await,
                    Err(error) => Err(error.clone()),
                };
                match rules.map(|rules| *access.rules.write() = Arc::new(rules)) {
                    Ok(()) => tracing::info!("reloaded the users"),
                    Err(error) => tracing::error!("{error}; the rules from before stay in force"),
                }
                handled = present.clone();
            }
            previous = present;
        }
    }

    async fn read(&self) -> Result<Texts, String> {
        let users = match &self.users {
            Some(file) => Some(read_text(file).await?),
            None => None,
        };
        let admin_password = match &self.admin_password_file {
            Some(file) => Some(read_text(file).await?),
            None => self.admin_password.clone(),
        };
        Ok(Texts { users, admin_password })
    }

    async fn rules(&self, texts: &Texts) -> Result<Rules, String> {
        let mut rules = match self.users.as_ref().zip(texts.users.as_ref()) {
            Some((file, text)) => {
                Rules::parse(text).map_err(|fault| format!("{}, {fault}", file.display()))?
            }
            None => Rules::default(),
        };
        let Some(plain) = texts.admin_password.as_deref().map(password_line) else {
            return Ok(rules);
        };
        let unusable = |cause| format!("cannot add the administrator: {cause}");
        let hash = Password::hash_alike(plain).await.map_err(|it| unusable(it.to_string()))?;
        rules.add_administrator(&self.admin_user, hash).map_err(unusable)?;
        Ok(rules)
    }
}

/// A password without what an editor or `echo` puts around it. Spaces are part of it.
pub(crate) fn password_line(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n'])
}

async fn read_text(file: &Path) -> Result<String, String> {
    let mut text = String::new();
    let read = async {
        tokio::fs::File::open(file).await?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text).await
    };
    match read.await {
        Ok(length) if length as u64 <= MAX_FILE_BYTES => Ok(text),
        Ok(_) => Err(format!("{} has more than {MAX_FILE_BYTES} bytes", file.display())),
        Err(error) => Err(format!("cannot read {}: {error}", file.display())),
    }
}
