//! Whoever sent a request.

use uuid::Uuid;

use super::{
    Rights,
    grants::{Basis, Grants},
};
use crate::{
    Path,
    api::{Grant, GrantList, Person, Recipient, Share},
};

/// A user, a visitor of a link, or nobody in particular. Its paths are those that it sees, which for
/// a link's visitor begin at the link.
#[derive(Clone, Debug, Default)]
pub(crate) struct Caller {
    /// A user's name, or `link:ID`. No user's name has a colon.
    pub(super) name: Option<String>,
    /// A user's, for life.
    pub(super) id: Uuid,
    /// A user's, until their access ends.
    pub(super) incarnation: Uuid,
    /// What its locks and uploads are stored under. A later user of the same name has another.
    pub(super) identity: Option<String>,
    pub(super) groups: Vec<String>,
    pub(super) grants: Grants,
    pub(super) home: Option<Path>,
    pub(super) link: Option<LinkScope>,
}

#[derive(Clone, Debug)]
pub(super) struct LinkScope {
    pub share: Share,
    /// Where the visitor's `/` really is: the shared folder, or the one that holds the shared file.
    pub root: Path,
}

impl Caller {
    /// For logs and pages: a user's name, `link:ID`, or `None` for an anonymous caller.
    pub(crate) fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What it makes belongs to the first.
    pub(crate) fn groups(&self) -> &[String] {
        &self.groups
    }

    /// What it may do at `path`. The file system enforces that; this is for showing it.
    pub(crate) fn rights(&self, path: &Path) -> Rights {
        self.grants.at(path)
    }

    /// What it may do at `path` or somewhere below.
    pub(crate) fn rights_within(&self, path: &Path) -> Rights {
        self.grants.within(path)
    }

    /// What it may give to others at `path`.
    pub(crate) fn own_rights(&self, path: &Path) -> Rights {
        self.grants.own_at(path)
    }

    pub(crate) fn is_administrator(&self) -> bool {
        self.rights(&Path::root()).include(Rights::ADMIN)
    }

    pub(crate) fn grants(&self) -> GrantList {
        self.grants.list()
    }

    /// Its grants, each cut down to `most`.
    pub(crate) fn grants_within(&self, most: Grant) -> GrantList {
        self.grants.narrowed(&Grants::one(Path::root(), most.into())).list()
    }

    pub(crate) fn home(&self) -> Option<&Path> {
        self.home.as_ref().filter(|home| self.reaches(home))
    }

    /// What `path` is to it, if that is a folder which it may fill but not take away.
    pub(crate) fn fixture(&self, path: &Path) -> Option<&'static str> {
        let mut holdings = self.grants.0.iter().filter(|it| it.root == *path);
        let kind = holdings.find_map(|it| match &it.basis {
            Basis::Home(_) => Some("your home"),
            Basis::Shared(share) if share.directory => Some("shared with you"),
            _ => None,
        });
        let manages = |parent: Path| self.rights(&parent).include(Rights::WRITE);
        kind.filter(|_| {
            !path.parent().is_some_and(manages) && !self.rights(path).include(Rights::ADMIN)
        })
    }

    pub(crate) fn made(&self, share: &Share) -> bool {
        share.creator == self.name && share.incarnation == self.incarnation
    }

    pub(crate) fn receives(&self, share: &Share) -> bool {
        match &share.recipient {
            Some(Recipient::User { name, id }) => self.user() == Some(name) && self.id == *id,
            Some(Recipient::Group(group)) => self.groups.contains(group) && !self.made(share),
            None => false,
        }
    }

    /// A user's name and incarnation.
    pub(super) fn incarnate(&self) -> Person {
        Person { name: self.name.clone().unwrap_or_default(), id: self.incarnation }
    }

    /// Whether it has a right at `path` or somewhere below.
    pub(crate) fn reaches(&self, path: &Path) -> bool {
        self.rights(path) != Rights::NONE || self.can_traverse(path)
    }

    /// Whether there is any folder that it may add to.
    pub(crate) fn adds_anywhere(&self) -> bool {
        self.grants.0.iter().any(|it| it.rights.include(Rights::UPLOAD))
    }

    /// For the visitor of a link, the name of what is shared.
    pub(crate) fn shared_name(&self) -> Option<&str> {
        Some(self.link.as_ref()?.share.path.name())
    }

    /// Whether it came by a link.
    pub(crate) fn is_visitor(&self) -> bool {
        self.link.is_some()
    }

    /// For the visitor of a link to one file, that file.
    pub(crate) fn linked_file(&self) -> Option<Path> {
        let link = self.link.as_ref().filter(|link| !link.share.directory)?;
        Some(link.share.path.below(link.root.depth()))
    }

    /// The same, if `path` is what the file was called when the link was made.
    pub(crate) fn renamed_file(&self, path: &Path) -> Option<Path> {
        let first = self.link.as_ref()?.share.first_path.as_ref()?;
        self.linked_file().filter(|_| path.depth() == 1 && path.key() == first.key())
    }

    pub(super) fn can_traverse(&self, folder: &Path) -> bool {
        !self.grants.children_toward_grants(folder).is_empty()
    }

    /// Its name, if it is a user.
    pub(crate) fn user(&self) -> Option<&str> {
        self.name().filter(|_| self.link.is_none())
    }
}

/// What a user's locks and uploads are stored under.
pub(super) fn identity(name: &str, incarnation: Uuid) -> String {
    match incarnation.is_nil() {
        true => name.to_owned(),
        false => format!("{name}:{}", incarnation.simple()),
    }
}

/// The name in an identity: a user's, or `link:ID`.
pub(crate) fn name_in(identity: &str) -> &str {
    let user = identity.rsplit_once(':').filter(|(_, id)| !id.contains('-'));
    user.map_or(identity, |(name, _)| name)
}
