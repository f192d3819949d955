//! Where the rules come from, and watching for changes there.

mod watched;

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use bytesize::ByteSize;
use futures_util::future::join5;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use self::watched::{WatchedFile, read_text};
use super::{
    ANONYMOUS, Access, Password, grant_path, homes::Homes, listed::Listed, oidc::OidcArgs,
    password_line, roster::RosterSync, users::UserList,
};
use crate::{
    Error, ErrorKind, Path,
    api::Registry,
    api::{Event, Op},
    metrics::METRICS,
    networks::parse_network,
    webhooks::{Guard, deliver_forever},
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const TIDY_INTERVAL: Duration = Duration::from_secs(2);

// Not `Debug`: it holds a password.
#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Users")]
pub(crate) struct UserArgs {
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
    /// Give each user a folder of their own in this one, such as /home
    #[arg(long, env = "CASSDAV_HOMES", value_name = "PATH", value_parser = homes_folder)]
    homes: Option<Path>,
    /// The quota that a new home gets
    #[arg(long, env = "CASSDAV_HOME_QUOTA", value_name = "SIZE", requires = "homes")]
    home_quota: Option<ByteSize>,
    /// Let hooks send to this private or loopback network; repeat it, or separate them by commas
    #[arg(long, env = "CASSDAV_HOOK_ALLOW", value_name = "CIDR", value_delimiter = ',')]
    #[arg(value_parser = parse_network, help_heading = "Webhooks")]
    hook_allow: Vec<ipnet::IpNet>,
    #[command(flatten)]
    oidc: OidcArgs,
}

fn homes_folder(text: &str) -> Result<Path, &'static str> {
    let is_usable = |path: &Path| path.names().next().is_some_and(|first| first != "-");
    grant_path(text).ok().filter(is_usable).ok_or("give a folder below the root, such as /home")
}

impl UserArgs {
    /// Reads the sources. Nobody is let in before the watcher has started.
    pub(crate) async fn load(self) -> Result<(Arc<Access>, UserWatcher), String> {
        let Self {
            users,
            admin_user,
            admin_password,
            admin_password_file,
            homes,
            home_quota,
            hook_allow,
            oidc,
        } = self;
        let has_admin = admin_password.is_some() || admin_password_file.is_some();
        let (homes, oidc) =
            (homes.map(|it| Homes::new(it, home_quota.map(|size| size.0))), oidc.load()?);
        let access = Access::new(
            users.is_some() || has_admin || oidc.has_provider(),
            homes,
            oidc,
            Guard::allowing(hook_allow),
        );
        let mut sources = Vec::new();
        if let Some(file) = users {
            let kind = SourceKind::Users {
                file: file.clone(),
                admin: has_admin.then(|| admin_user.clone()),
            };
            sources.push(Source::open(kind, file).await?);
        }
        let kind = SourceKind::Password { admin: admin_user };
        if let Some(file) = admin_password_file {
            sources.push(Source::open(kind, file).await?);
        } else if let Some(text) = admin_password {
            sources.push(Source { accounts: kind.parse(&text).await?, kind, file: None });
        }
        let roster = RosterSync::new();
        Ok((access.clone(), UserWatcher { access, sources, roster, has_reloaded: false }))
    }
}

/// What a users file holds, in words; or what is wrong with it.
pub(crate) async fn check_users(file: PathBuf) -> Result<String, String> {
    let text = read_text(&file).await?;
    let UserList { users, groups } = SourceKind::Users { file, admin: None }.parse(&text).await?;
    Ok(format!(
        "users: {}, anonymous grants: {}",
        users.len(),
        groups.get(ANONYMOUS).map_or(0, Vec::len)
    ))
}

enum SourceKind {
    Users { file: PathBuf, admin: Option<String> },
    Password { admin: String },
}

impl SourceKind {
    async fn parse(&self, text: &str) -> Result<UserList, String> {
        match self {
            Self::Users { file, admin } => UserList::parse(text, admin.as_deref())
                .map_err(|fault| format!("{}, {fault}", file.display())),
            Self::Password { admin } => {
                let hash = Password::hash_deterministic(password_line(text)).await;
                (hash.map_err(|error| error.to_string()))
                    .and_then(|hash| UserList::administrator(admin, hash))
                    .map_err(|cause| format!("cannot add the administrator: {cause}"))
            }
        }
    }
}

/// Each breaks and recovers alone, so that an administrator still gets in.
struct Source {
    kind: SourceKind,
    file: Option<WatchedFile>,
    /// The last that were good.
    accounts: UserList,
}

impl Source {
    async fn open(kind: SourceKind, file: PathBuf) -> Result<Self, String> {
        let file = Some(WatchedFile::new(file));
        let mut source = Self { kind, file, accounts: UserList::default() };
        source.poll(true).await.map(|_| source)
    }

    /// Whether it has new accounts.
    async fn poll(&mut self, at_once: bool) -> Result<bool, String> {
        let Some(file) = &mut self.file else { return Ok(false) };
        let accounts = match file.poll(at_once).await {
            Some(Ok(text)) => self.kind.parse(&text).await,
            Some(Err(error)) => Err(error),
            None => return Ok(false),
        };
        file.record_validity(accounts.is_ok());
        self.accounts = accounts?;
        Ok(true)
    }

    fn is_usable(&self) -> bool {
        !self.file.as_ref().is_some_and(WatchedFile::is_suspended)
    }
}

/// Keeps the rules in step with their sources and with the roster.
pub(crate) struct UserWatcher {
    access: Arc<Access>,
    sources: Vec<Source>,
    roster: RosterSync,
    /// Told in the log once it is in force.
    has_reloaded: bool,
}

impl UserWatcher {
    /// Returns once the rules are in force. They are watched until the result is dropped.
    pub(crate) async fn start(
        mut self,
        store: Arc<dyn Registry>,
    ) -> Result<AbortOnDropHandle<()>, Error> {
        let access = self.access.clone();
        _ = access.store.set(store.clone());
        while let Err(error) = access.latest_rules().await {
            if error.kind() != ErrorKind::Unavailable {
                let message =
                    format!("cannot read the accounts: {error}; run `cassdav fsck --repair`");
                return Err(Error::new(error.kind(), message));
            }
            sleep(POLL_INTERVAL).await;
        }
        if !self.sources.is_empty() {
            // Opening the store may have taken long.
            self.poll(&*store, true).await;
            while !self.roster.is_synced() {
                self.poll(&*store, false).await;
            }
        }
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            let watch_files = async {
                while !self.sources.is_empty() {
                    self.poll(&*store, false).await;
                }
            };
            join5(
                deliver_hooks(&access, &store),
                watch_files,
                repeat(POLL_INTERVAL, || access.latest_rules()),
                repeat(POLL_INTERVAL, || {
                    access.sign_ins.close_windows().for_each(|event| store.note_event(event));
                    access.token_use.record(&*store)
                }),
                repeat(TIDY_INTERVAL, || access.tidy()),
            )
            .await;
        })))
    }

    async fn poll(&mut self, store: &dyn Registry, is_first: bool) {
        if !is_first {
            sleep(POLL_INTERVAL).await;
        }
        let mut is_new = false;
        for source in &mut self.sources {
            let was_usable = source.is_usable();
            is_new |= source.poll(is_first).await.unwrap_or_else(|error| {
                tracing::error!("{error}; what it held before stays in force for a minute at most");
                false
            });
            self.roster.changed |= was_usable != source.is_usable();
        }
        let Self { access, sources, roster, has_reloaded } = self;
        let is_broken = sources.iter().flat_map(|source| &source.file).any(WatchedFile::is_broken);
        METRICS.users_file_broken.set(is_broken.into());

        // A suspension is no removal, so those accounts stay listed.
        let accounts: Vec<_> = sources.iter().flat_map(|source| &source.accounts.users).collect();
        if is_new || is_first {
            roster.set_accounts(&accounts);
        }
        let lists: Vec<_> = sources.iter().map(|it| (&it.accounts, it.is_usable())).collect();
        let install = |roster: &mut RosterSync| {
            if std::mem::take(&mut roster.changed) {
                access.install(Some(Listed::new(&lists, roster)), None);
            }
        };
        // What has gone must not wait for the store.
        install(roster);
        roster.poll(store, &accounts).await;
        install(roster);
        while let Some(user) = roster.departed.last()
            && access.note_departure(user).await.is_ok()
        {
            roster.departed.pop();
        }
        *has_reloaded |= is_new;
        if roster.is_synced() && std::mem::take(has_reloaded) {
            tracing::info!("reloaded the users");
            store.note_event(
                Event::new(Op::UsersReload, &<_>::default()).with("users", accounts.len()),
            );
        }
    }
}

/// Keeps a task running for each hook.
async fn deliver_hooks(access: &Access, store: &Arc<dyn Registry>) {
    let mut running = HashMap::new();
    loop {
        let (rules, mut before) = (access.rules(), std::mem::take(&mut running));
        for hook in rules.stored.hooks() {
            let start = || {
                let task = deliver_forever(store.clone(), hook.clone(), access.hook_guard.clone());
                AbortOnDropHandle::new(tokio::spawn(task))
            };
            running.insert(hook.id, before.remove(&hook.id).unwrap_or_else(start));
        }
        drop((rules, before));
        sleep(POLL_INTERVAL / 4).await;
    }
}

async fn repeat<T, F: Future<Output = Result<T, Error>>>(pause: Duration, work: impl Fn() -> F) {
    loop {
        sleep(pause).await;
        if let Err(error) = work().await {
            tracing::debug!(%error, "left some work on the accounts for the next try");
        }
    }
}

#[cfg(test)]
mod tests;
