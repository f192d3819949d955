//! Where a name lay at a time. Grants go by paths, so that decides who may see or erase its past.

use std::{collections::HashSet, sync::Arc};

use quick_cache::sync::Cache;
use uuid::Uuid;

use crate::{
    Path, Result,
    api::{Name, Scope},
    engine::commit::PartitionReader,
    env::Millis,
    format::{Backref, DentryRef, FormerPlace, ROOT, unless_damaged},
};

/// Where a folder is, and where it was.
type Stays = (Option<Backref>, Vec<FormerPlace>);

/// For one request, during which it does not read a directory again.
pub(crate) struct Places {
    reader: Arc<PartitionReader>,
    known: Cache<Uuid, Arc<Stays>>,
}

/// What the past of places outside a scope needs of a directory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shield {
    /// The states that began by then.
    pub left: Option<Millis>,
    pub expires: Millis,
}

impl Shield {
    pub fn join(self, other: Self) -> Self {
        Self { left: self.left.max(other.left), expires: self.expires.max(other.expires) }
    }

    pub fn covers(self, since: Millis) -> bool {
        self.left >= Some(since)
    }
}

impl Places {
    pub fn new(reader: &Arc<PartitionReader>) -> Self {
        Self { reader: reader.clone(), known: Cache::new(256) }
    }

    /// The root stands for a place that is not known.
    pub async fn of(&self, dentry: &DentryRef, time: Millis) -> Result<Path> {
        let (mut names, mut seen) = (vec![dentry.name.clone()], HashSet::new());
        let mut directory = dentry.directory;
        while directory != ROOT {
            let parent = self.parent(directory, time).await?.filter(|_| seen.insert(directory));
            let Some(parent) = parent else { return Ok(Path::root()) };
            names.push(parent.name);
            directory = parent.directory;
        }
        names.iter().try_rfold(Path::root(), |path, name| Ok(path.child(Name::stored(name)?)))
    }

    /// The dentry that had a directory's folder at `time`.
    pub async fn parent(&self, directory: Uuid, time: Millis) -> Result<Option<DentryRef>> {
        let (backref, former) = &*self.read(directory).await?;
        Ok(match former.iter().enumerate().find(|(_, place)| time <= place.until.time) {
            // Between this and the one before lies a stay that was dropped.
            Some((index, place)) if time < place.since.time && index > 0 => None,
            Some((_, place)) => Some(place.dentry.clone()),
            None => backref.clone().map(|it| DentryRef { directory: it.parent, name: it.name }),
        })
    }

    /// With no scope, every former place counts.
    pub async fn shield(
        &self,
        directory: Uuid,
        scope: Option<&Scope>,
        now: Millis,
    ) -> Result<Shield> {
        let mut shield = Shield::default();
        if scope.is_some_and(Scope::is_everywhere) {
            return Ok(shield);
        }
        for place in self.read(directory).await?.1.iter().filter(|place| place.expires > now) {
            // The past of a place goes with it.
            let header = unless_damaged(self.reader.header(place.dentry.directory).await)?;
            if header.is_some_and(|header| header.is_none_or(|it| it.is_purging())) {
                continue;
            }
            // A folder above may have moved during the stay.
            let first = self.of(&place.dentry, place.since.time).await?;
            let last = self.of(&place.dentry, place.until.time).await?;
            if scope.is_none_or(|scope| !scope.covers(&first) || !scope.covers(&last)) {
                shield =
                    shield.join(Shield { left: Some(place.until.time), expires: place.expires });
            }
        }
        Ok(shield)
    }

    /// Whether a backup needs a directory for a place where it was.
    pub async fn is_pinned(&self, directory: Uuid) -> Result<bool> {
        let (known, pins) = (self.read(directory).await?, self.reader.clock.pins());
        Ok(known.1.iter().any(|place| pins.keep(place.since, place.until)))
    }

    async fn read(&self, directory: Uuid) -> Result<Arc<Stays>> {
        let read = async {
            let header = unless_damaged(self.reader.header(directory).await)?.flatten();
            let own = header.unwrap_or_default().directory;
            Ok(Arc::new((own.backref, own.former_places)))
        };
        self.known.get_or_insert_async(&directory, read).await
    }
}
