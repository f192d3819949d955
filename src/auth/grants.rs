//! Rights, and the subtrees in which they hold.

use serde::Deserialize;

use crate::{
    Path,
    api::{Name, Scope, ShareAccess},
};

/// A set of rights.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Rights(u8);

impl Rights {
    pub(crate) const NONE: Self = Self(0);
    /// To list and download what is there now. A link gives no more.
    pub(crate) const VIEW: Self = Self(0b1);
    /// The same of earlier versions and deleted entries too.
    pub(crate) const READ: Self = Self(0b11);
    /// To add files and folders.
    pub(crate) const UPLOAD: Self = Self(0b100);
    pub(crate) const WRITE: Self = Self(0b1111);
    /// Also to purge, to break locks and to set owners.
    pub(crate) const ADMIN: Self = Self(0b1_1111);

    /// What a link gives to its visitors.
    pub(crate) fn of_link(access: ShareAccess) -> Self {
        match access {
            ShareAccess::Read => Self::VIEW,
            ShareAccess::Upload => Self::UPLOAD,
        }
    }

    pub(crate) fn include(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }

    pub(super) fn intersect(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }

    /// The least grant that gives these rights.
    pub(crate) fn grant(self) -> &'static str {
        GRANTS.iter().find(|(_, rights)| rights.include(self)).map_or("admin", |(name, _)| name)
    }
}

const GRANTS: [(&str, Rights); 4] = [
    ("read", Rights::READ),
    ("upload", Rights::UPLOAD),
    ("write", Rights::WRITE),
    ("admin", Rights::ADMIN),
];

impl TryFrom<String> for Rights {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let known = GRANTS.iter().find(|(name, _)| *name == text);
        known.map(|(_, rights)| *rights).ok_or("a grant is read, upload, write or admin")
    }
}

/// Each covers a subtree, and they add up.
#[derive(Clone, Debug, Default)]
pub(super) struct Grants(pub Vec<(Path, Rights)>);

impl Grants {
    pub fn everything() -> Self {
        Self(vec![(Path::root(), Rights::ADMIN)])
    }

    pub fn at(&self, path: &Path) -> Rights {
        Rights(self.covering(path).fold(0, |sum, (_, rights)| sum | rights.0))
    }

    /// What holds at `path` or somewhere below.
    pub fn within(&self, path: &Path) -> Rights {
        let below = self.0.iter().filter(|(root, _)| root.starts_with(path));
        Rights(below.fold(self.at(path).0, |sum, (_, rights)| sum | rights.0))
    }

    pub fn scope(&self, wanted: Rights) -> Scope {
        let giving = self.0.iter().filter(|(_, rights)| rights.include(wanted));
        Scope::of(giving.map(|(root, _)| root.clone()).collect())
    }

    /// The depth of the highest folder from which `wanted` holds down to `path`.
    pub fn highest_depth(&self, path: &Path, wanted: Rights) -> Option<usize> {
        let giving = self.covering(path).filter(|(_, rights)| rights.include(wanted));
        giving.map(|(root, _)| root.depth()).min()
    }

    /// The children of `folder` that have a grant or lead to one, in the order of a listing.
    pub fn children_toward_grants(&self, folder: &Path) -> Vec<Name> {
        let below = self.0.iter().filter(|(root, _)| root.starts_with(folder));
        let mut names: Vec<_> =
            below.filter_map(|(root, _)| root.segments().get(folder.depth()).cloned()).collect();
        names.sort_by(|a, b| a.key().cmp(b.key()));
        names.dedup();
        names
    }

    fn covering(&self, path: &Path) -> impl Iterator<Item = &(Path, Rights)> {
        self.0.iter().filter(|(root, _)| path.starts_with(root))
    }
}
