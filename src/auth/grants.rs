//! Rights, and the subtrees in which they hold.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    Error, Path, Result,
    api::{Grant, GrantList, Name, Scope, Share, ShareAccess},
    env::Millis,
};

/// A set of rights.
#[derive(Clone, Copy, Debug, PartialEq)]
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

    /// What a share gives to its visitors, or to its recipients.
    pub(crate) fn of_share(share: &Share) -> Self {
        match share.access {
            ShareAccess::Read if share.recipient.is_some() => Self::READ,
            ShareAccess::Read => Self::VIEW,
            ShareAccess::Upload => Self::UPLOAD,
            ShareAccess::Write => Self::WRITE,
        }
    }

    pub(crate) fn include(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }

    pub(super) fn intersect(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }

    /// The least grant that gives these rights.
    pub(crate) fn grant(self) -> Grant {
        Grant::ALL.into_iter().find(|&it| Self::from(it).include(self)).unwrap_or(Grant::Admin)
    }
}

impl From<Grant> for Rights {
    fn from(grant: Grant) -> Self {
        match grant {
            Grant::Read => Self::READ,
            Grant::Upload => Self::UPLOAD,
            Grant::Write => Self::WRITE,
            Grant::Admin => Self::ADMIN,
        }
    }
}

/// Rights in one subtree.
#[derive(Clone, Debug)]
pub(super) struct Holding {
    pub root: Path,
    pub rights: Rights,
    pub basis: Basis,
}

/// Why someone holds rights.
#[derive(Clone, Debug)]
pub(super) enum Basis {
    Granted,
    /// The place has been theirs since then.
    Home(Millis),
    Shared(Arc<Share>),
}

impl Holding {
    /// From when on it covers the place's past.
    fn since(&self) -> Millis {
        match &self.basis {
            Basis::Granted => 0,
            Basis::Home(since) => *since,
            Basis::Shared(share) => share.created.max(share.arrived.unwrap_or(0)),
        }
    }
}

/// Each covers a subtree, and they add up.
#[derive(Clone, Debug, Default)]
pub(super) struct Grants(pub Vec<Holding>);

impl Grants {
    pub fn one(root: Path, rights: Rights) -> Self {
        Self(vec![Holding { root, rights, basis: Basis::Granted }])
    }

    pub fn of<'a>(list: impl IntoIterator<Item = &'a (Path, Grant)>) -> Self {
        let holding = |(root, grant): &(Path, Grant)| Holding {
            root: root.clone(),
            rights: (*grant).into(),
            basis: Basis::Granted,
        };
        Self(list.into_iter().map(holding).collect())
    }

    pub fn at(&self, path: &Path) -> Rights {
        sum(self.covering(path))
    }

    /// Without what colleagues have shared, which is not the holder's to pass on.
    pub fn own_at(&self, path: &Path) -> Rights {
        sum(self.covering(path).filter(|it| !matches!(it.basis, Basis::Shared(_))))
    }

    /// What holds at `path` or somewhere below.
    pub fn within(&self, path: &Path) -> Rights {
        sum(self.0.iter().filter(|it| it.root.starts_with(path) || path.starts_with(&it.root)))
    }

    /// The time from which on the past of `path` may be read, if any may.
    pub fn past_since(&self, path: &Path) -> Option<Millis> {
        self.covering(path).filter(|it| it.rights.include(Rights::READ)).map(Holding::since).min()
    }

    /// What both allow.
    pub fn narrowed(&self, limit: &Self) -> Self {
        let overlap = |held: &Holding, limit: &Holding| {
            let (upper, lower) = match held.root.depth() <= limit.root.depth() {
                true => (&held.root, &limit.root),
                false => (&limit.root, &held.root),
            };
            let rights = held.rights.intersect(limit.rights);
            (lower.starts_with(upper) && rights != Rights::NONE).then(|| Holding {
                root: lower.clone(),
                rights,
                basis: held.basis.clone(),
            })
        };
        let pairs = self.0.iter().flat_map(|held| limit.0.iter().map(move |it| (held, it)));
        Self(pairs.filter_map(|(held, limit)| overlap(held, limit)).collect())
    }

    pub fn list(&self) -> GrantList {
        self.0.iter().map(|it| (it.root.clone(), it.rights.grant())).collect()
    }

    pub fn scope(&self, wanted: Rights) -> Scope {
        let giving = self.0.iter().filter(|it| it.rights.include(wanted));
        Scope::of(giving.map(|it| it.root.clone()).collect())
    }

    /// The depth of the highest folder from which `wanted` holds down to `path`.
    pub fn highest_depth(&self, path: &Path, wanted: Rights) -> Option<usize> {
        self.covering(path).filter(|it| it.rights.include(wanted)).map(|it| it.root.depth()).min()
    }

    /// The children of `folder` that have a grant or lead to one, in the order of a listing.
    pub fn children_toward_grants(&self, folder: &Path) -> Vec<Name> {
        let below = self.0.iter().filter(|it| it.root.starts_with(folder));
        let mut names: Vec<_> =
            below.filter_map(|it| it.root.segments().get(folder.depth()).cloned()).collect();
        names.sort_by(|a, b| a.key().cmp(b.key()));
        names.dedup();
        names
    }

    pub fn covering(&self, path: &Path) -> impl Iterator<Item = &Holding> {
        self.0.iter().filter(|it| path.starts_with(&it.root))
    }
}

fn sum<'a>(holdings: impl Iterator<Item = &'a Holding>) -> Rights {
    Rights(holdings.fold(0, |sum, it| sum | it.rights.0))
}

/// Grants as people write them, by path.
pub(crate) type GrantTable = BTreeMap<String, Grant>;

pub(crate) fn grant_path(text: &str) -> Result<Path> {
    if text.starts_with('/') {
        text.parse()
    } else {
        Err(Error::invalid("a grant's path must start with /"))
    }
}

pub(crate) fn grant_list(table: &GrantTable) -> Result<GrantList> {
    table.iter().map(|(path, grant)| Ok((grant_path(path)?, *grant))).collect()
}

/// Where a path has both `read` and `upload`, the second is under the path with a slash at its end.
pub(crate) fn grant_table(list: &GrantList) -> GrantTable {
    let (mut table, mut sums) = (GrantTable::new(), std::collections::HashMap::new());
    list.iter().for_each(|(path, grant)| *sums.entry(path).or_insert(0) |= Rights::from(*grant).0);
    for (path, grant) in list {
        let rights = sums[path];
        match (rights == Rights::READ.0 | Rights::UPLOAD.0, grant) {
            (true, Grant::Upload) => table.insert(format!("{path}/"), *grant),
            (true, _) => table.insert(path.to_string(), *grant),
            (false, _) => table.insert(path.to_string(), Rights(rights).grant()),
        };
    }
    table
}
