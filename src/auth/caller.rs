//! Whoever sent a request.

use uuid::Uuid;

use super::{Rights, grants::Grants, users::Account};
use crate::{Path, api::Share};

/// A user, a visitor of a link, or nobody in particular. Its paths are those that it sees, which for
/// a link's visitor begin at the link.
#[derive(Debug, Default)]
pub(crate) struct Caller {
    /// A user's name, or `link:ID`. No user's name has a colon.
    pub(super) name: Option<String>,
    /// A user's, as the roster has it.
    pub(super) incarnation: Uuid,
    /// What its locks and uploads are stored under. A later user of the same name has another.
    pub(super) identity: Option<String>,
    pub(super) groups: Vec<String>,
    pub(super) grants: Grants,
    pub(super) link: Option<LinkScope>,
}

#[derive(Debug)]
pub(super) struct LinkScope {
    pub share: Share,
    /// Where the visitor's `/` really is: the shared folder, or the one that holds the shared file.
    pub root: Path,
}

impl Caller {
    pub(super) fn of_user(account: &Account, incarnation: Uuid) -> Self {
        let (name, groups, grants) =
            (&account.name, account.groups.clone(), account.grants.clone());
        let identity = match incarnation.is_nil() {
            true => name.to_owned(),
            false => format!("{name}:{}", incarnation.simple()),
        };
        let (name, identity) = (Some(name.to_owned()), Some(identity));
        Self { name, incarnation, identity, groups, grants, link: None }
    }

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

    /// Whether it has a right at `path` or somewhere below.
    pub(crate) fn reaches(&self, path: &Path) -> bool {
        self.rights(path) != Rights::NONE || self.can_traverse(path)
    }

    /// Whether there is any folder that it may add to.
    pub(crate) fn adds_anywhere(&self) -> bool {
        self.grants.0.iter().any(|(_, rights)| rights.include(Rights::UPLOAD))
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
