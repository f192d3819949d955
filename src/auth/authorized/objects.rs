//! Keys and their versions, for those who may read the places where they lie.

use async_trait::async_trait;

use super::Authorized;
use crate::{
    Conditions, CreateOptions, FileService, OpenOptions, Path, Result, Written,
    api::{FolderRole, KeyPage, KeyQuery, ObjectPart, ObjectVersion, Objects, Pinned, Prune},
    auth::Rights,
};

#[async_trait]
impl Objects for Authorized {
    async fn keys(&self, folder: &Path, mut query: KeyQuery) -> Result<KeyPage> {
        if !self.may(folder, Rights::VIEW) {
            // A folder for uploads lists as empty, as it does in every protocol.
            if !self.principal.caller.reaches(folder) {
                return Err(self.denied(folder, Rights::VIEW));
            }
            let mut granted = self.principal.caller.grants.children_toward_grants(folder);
            let is_after = |key: &str| query.after.as_deref().is_none_or(|after| key > after);
            granted.retain(|it| query.also.contains(it) || query.limit > 0 && is_after(it.key()));
            query = KeyQuery { also: granted, limit: 0, ..query };
        }
        let mut page =
            self.run_read(folder, self.files.keys(&self.real_path(folder), query)).await?;
        let sees_all = self.was_theirs(&Path::root(), Some(0));
        for key in page.names.iter_mut().filter(|_| !sees_all) {
            let path = folder.child(key.name.clone());
            if !self.may(&path, Rights::VIEW) {
                let bare = ObjectVersion::of_folder(std::time::UNIX_EPOCH, None);
                key.folder = key.folder.take().map(|_| (FolderRole::Ordinary, bare));
                key.versions.clear();
            }
            key.versions.retain(|version| {
                version.past.as_ref().is_none_or(|past| {
                    past.place.iter().chain([&path]).all(|it| self.was_theirs(it, Some(past.until)))
                })
            });
        }
        Ok(page)
    }

    async fn copy_object(
        &self,
        from: &Pinned,
        to: &Path,
        mut options: CreateOptions,
    ) -> Result<Written> {
        self.authorize_addition(to, &mut options.conditions)?;
        let (from, target) = (self.require_readable(from).await?, self.real_path(to));
        Ok(self.show_written(
            self.run_write(to, self.files.copy_object(&from, &target, options)).await?,
        ))
    }

    async fn object_parts(&self, file: &Pinned) -> Result<Vec<ObjectPart>> {
        let real = self.require_readable(file).await?;
        self.run_read(&file.path, self.files.object_parts(&real)).await
    }

    async fn delete_object(&self, path: &Path, mut conditions: Conditions) -> Result<u64> {
        self.authorize_conditions(path, Rights::WRITE, &mut conditions)?;
        self.require_no_escape(path).await?;
        self.run_write(path, self.files.delete_object(&self.real_path(path), conditions)).await
    }

    async fn delete_version(
        &self,
        path: &Path,
        id: u64,
        mut conditions: Conditions,
    ) -> Result<bool> {
        self.authorize_conditions(path, Rights::WRITE, &mut conditions)?;
        conditions.actor.scope = self.principal.caller.grants.scope(Rights::ADMIN);
        self.require_no_escape(path).await?;
        if !self.was_theirs(&Path::root(), Some(0)) {
            let also = path.segments().last().cloned().into_iter().collect();
            let query = KeyQuery { also, with_history: true, ..KeyQuery::default() };
            let page = self.keys(&path.parent().unwrap_or_default(), query).await?;
            if !page.names.iter().flat_map(|key| &key.versions).any(|it| it.id == Some(id)) {
                return Ok(false);
            }
        }
        self.run_write(path, self.files.delete_version(&self.real_path(path), id, conditions)).await
    }

    async fn prune(&self, folder: &Path, prune: Prune, mut conditions: Conditions) -> Result<()> {
        self.authorize_conditions(folder, Rights::WRITE, &mut conditions)?;
        self.require_no_escape(folder).await?;
        self.run_write(folder, self.files.prune(&self.real_path(folder), prune, conditions)).await
    }
}

impl Authorized {
    /// Returns it with its real path.
    async fn require_readable(&self, file: &Pinned) -> Result<Pinned> {
        self.require(&file.path, Rights::VIEW)?;
        self.require_rights_kept(&file.path, Rights::VIEW).await?;
        if file.version.is_some() {
            self.open(&file.path, OpenOptions { version: file.version.clone(), at: None }).await?;
        }
        Ok(Pinned { path: self.real_path(&file.path).into_owned(), ..file.clone() })
    }
}
