//! The rules that bind a directory. They are cached with its path, as its locks are.

use std::sync::Arc;

use uuid::Uuid;

use crate::{
    Path,
    api::QuotaUse,
    env::Millis,
    format::{Header, Inode, Retention},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct InheritedRules {
    /// From the top down.
    pub quotas: Vec<Arc<Quota>>,
    pub expiry: Option<Expiry>,
    pub keep: Option<Millis>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Quota {
    pub folder: Uuid,
    path: Path,
    bytes: Option<u64>,
    files: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Expiry {
    /// The folder that has the rule.
    pub folder: Uuid,
    pub after: Millis,
    /// The latest arrival of a folder on the way down from there.
    arrived: Millis,
}

impl InheritedRules {
    /// Those in `folder`, which lies at `path` in the directory that these bind.
    pub fn inside(&self, folder: &Inode, path: &Path) -> Self {
        let (mut rules, own) = (self.clone(), folder.rules());
        if own.has_quota() {
            let (bytes, files) = (own.quota_bytes, own.quota_files);
            rules.quotas.push(Arc::new(Quota {
                folder: folder.id,
                path: path.clone(),
                bytes,
                files,
            }));
        }
        let outer = self.expiry.map(|it| Expiry { arrived: it.start_for(folder), ..it });
        let inner = own.expire_after.map(|after| Expiry { folder: folder.id, after, arrived: 0 });
        Self { expiry: inner.or(outer), keep: own.keep.or(self.keep), ..rules }
    }

    pub fn retention(&self, usual: &Retention) -> Retention {
        Retention { span: self.keep.unwrap_or(usual.span), ..usual.clone() }
    }
}

impl Quota {
    /// `header` is its folder's.
    pub fn use_by(&self, header: &Header) -> QuotaUse {
        let Self { bytes, files, .. } = *self;
        QuotaUse { folder: self.path.clone(), bytes, files, used: header.report().tree }
    }
}

impl Expiry {
    /// When the time of an entry in the directory began to run. Zero if that is not known.
    pub fn start_for(&self, inode: &Inode) -> Millis {
        self.arrived.max(inode.age_since(self.folder))
    }
}

/// For an inode that moves between directories that have these rules.
pub(crate) fn mark_moved(
    inode: &mut Inode,
    from: &InheritedRules,
    to: &InheritedRules,
    now: Millis,
) {
    match from.expiry.zip(to.expiry).filter(|(from, to)| from.folder == to.folder) {
        Some((from, _)) => {
            inode.changed = from.start_for(inode);
            inode.moved_within = Some((from.folder, now));
        }
        None => inode.mark_changed(now),
    }
}
