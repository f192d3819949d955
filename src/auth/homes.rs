//! Making a user's home, and keeping an earlier namesake's out of it.
//!
//! The home's row is claimed first, and names the folder that is in the way. Any replica may then do
//! the rest, any number of times.

use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::time::Instant;
use uuid::Uuid;

use super::{Access, rules::User, stored::put};
use crate::{
    Entry, Error, ErrorKind, MkdirOptions, Patch, Path, Result, Tags, TransferOptions,
    api::{AccountRow, FolderRole, Home, Person, Registry},
};

/// In the folder of the homes. No home's name begins with a dot.
const FORMER: &str = ".former";
/// A home that an administrator has taken away is made again after this.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Homes {
    pub folder: Path,
    quota: Option<u64>,
    /// Those that were lately looked at: the id of the user whose each is, and when.
    seen: Cache<Path, (Uuid, Instant)>,
}

impl Homes {
    pub fn new(folder: Path, quota: Option<u64>) -> Self {
        Self { folder, quota, seen: Cache::new(16_384) }
    }
}

impl Access {
    /// Only a fault of the store keeps the user from all else.
    pub(super) async fn ensure_home(&self, user: &User) -> Result<()> {
        let Some((homes, path)) = self.homes.as_ref().zip(user.home.as_ref()) else {
            return Ok(());
        };
        let seen = homes.seen.get(path);
        let owner = Person { name: path.name().to_owned(), id: user.caller.id };
        let mark = if user.caller.home.is_some() { owner.id } else { Uuid::max() };
        if seen.is_some_and(|(whose, time)| whose == mark && time.elapsed() < LOOK_AGAIN_AFTER) {
            return Ok(());
        }
        let mark = match self.make_home(homes, path, &owner).await {
            Ok(()) => owner.id,
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            Err(error) => {
                tracing::warn!(%path, %error, "cannot make a home");
                mark
            }
        };
        homes.seen.insert(path.clone(), (mark, Instant::now()));
        Ok(())
    }

    async fn make_home(&self, homes: &Homes, path: &Path, owner: &Person) -> Result<()> {
        let store = &**self.store()?;
        let claim = self.claim_home(path, owner).await?;
        if let Some(earlier) = claim.displaces {
            move_aside(store, homes, path, earlier).await?;
        }
        let (folder, is_new) = match find(store, path).await? {
            Some(found) => (found, false),
            None => (make_folder(store, path, owner).await?, true),
        };
        folder.require_directory()?;
        // An administrator may take a home's quota off, but nobody is rid of it by making the folder anew.
        let is_unprepared = is_new || claim.since.is_none() || claim.folder != Some(folder.id);
        if is_unprepared && homes.quota.is_some() && folder.rules.quota_bytes.is_none() {
            let mut patch = Patch::default();
            patch.rules.quota_bytes = Some(homes.quota);
            store.update(path, patch).await?;
        }
        if folder.role == FolderRole::Implied {
            // Or it would be pruned once it is empty.
            store
                .update(path, Patch { role: Some(FolderRole::Ordinary), ..Patch::default() })
                .await?;
        }
        if !is_unprepared {
            return Ok(());
        }
        // A folder that was made for them beforehand is theirs with all its past.
        let since = claim.since.unwrap_or(if claim.is_reused { folder.since } else { 0 });
        let ready =
            Home { displaces: None, since: Some(since), folder: Some(folder.id), ..claim.clone() };
        let record = self.edit(|rules, updates| {
            if rules.stored.home(&owner.name) == Some(&claim) {
                updates.push(put(AccountRow::Home(ready.clone())));
            }
            Ok(())
        });
        record.await
    }

    async fn claim_home(&self, path: &Path, owner: &Person) -> Result<Home> {
        loop {
            let before = self.rules().stored.home(&owner.name).cloned();
            if let Some(own) = before.clone().filter(|home| home.owner == *owner) {
                return Ok(own);
            }
            let found = find(&**self.store()?, path).await?;
            let is_reused = before.is_some() || found.is_none();
            let displaces = found.filter(|_| is_reused).map(|it| it.id);
            let claim = Home { owner: owner.clone(), is_reused, displaces, ..Home::default() };
            let claimed = self.edit(|rules, updates| {
                // A replica that has yet to hear of this user's end must not take the home back.
                if rules.users.get(&owner.name).is_none_or(|user| user.caller.id != owner.id) {
                    return Err(Error::new(ErrorKind::Denied, "its user is gone"));
                }
                if rules.stored.home(&owner.name) == before.as_ref() {
                    updates.push(put(AccountRow::Home(claim.clone())));
                }
                Ok(())
            });
            claimed.await?;
        }
    }

    /// Moves the home of `from`, if they have one, into that of `to`.
    pub(super) async fn hand_over_home(&self, from: &Person, to: &User) -> Result<()> {
        let (store, rules) = (&**self.store()?, self.rules());
        let is_theirs = rules.stored.home(&from.name).is_none_or(|home| home.owner == *from);
        let Some(path) = rules.home_of(&from.name).filter(|_| is_theirs) else { return Ok(()) };
        let Some(folder) = find(store, &path).await? else { return Ok(()) };
        let homeless = || Error::invalid(format!("that user has no home to put {path} in"));
        let (homes, into) = self.homes.as_ref().zip(to.home.as_ref()).ok_or_else(homeless)?;
        self.make_home(homes, into, &Person { name: into.name().into(), id: to.caller.id }).await?;
        let mut target = into.join(&from.name)?;
        if find(store, &target).await?.is_some() {
            target = into.join(&unique_name(&from.name, folder.id))?;
        }
        store.rename(&path, &target, only_if(folder.id)).await.map(drop)
    }
}

async fn make_folder(store: &dyn Registry, path: &Path, owner: &Person) -> Result<Entry> {
    store.mkdirs(&path.parent().unwrap_or_default()).await?;
    let mut options = MkdirOptions::default();
    options.conditions.actor.owner = Some(owner.name.clone());
    match store.mkdir(path, options).await {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        // Only what is stored has the time at which it took its name.
        _ => store.stat(path).await,
    }
}

async fn move_aside(store: &dyn Registry, homes: &Homes, path: &Path, id: Uuid) -> Result<()> {
    let former = homes.folder.join(FORMER)?;
    store.mkdirs(&former).await?;
    let moved = store.rename(path, &former.join(&unique_name(path.name(), id))?, only_if(id)).await;
    match moved {
        // Another replica may have done it.
        Err(error) if find(store, path).await?.is_some_and(|it| it.id == id) => Err(error),
        _ => Ok(()),
    }
}

fn unique_name(name: &str, folder: Uuid) -> String {
    format!("{name}-{:08x}", folder.as_fields().0)
}

fn only_if(folder: Uuid) -> TransferOptions {
    let mut options = TransferOptions { overwrite: false, ..TransferOptions::default() };
    options.conditions.if_match = Some(Tags::OneOf(vec![folder.to_string()]));
    options
}

pub(super) async fn find(store: &dyn Registry, path: &Path) -> Result<Option<Entry>> {
    match store.stat(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}
