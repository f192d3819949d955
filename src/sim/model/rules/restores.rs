//! Restoring a version: in its own folder, or as a copy if that has been deleted.

use super::*;
use crate::sim::{
    history::{Retention, View},
    model::tree::fingerprint,
};

impl Stepper<'_> {
    pub(super) fn restore(&mut self, location: &Location, old: Option<Inode>, view: &View) {
        let (op, past) = (self.op, self.model.past(location.key));
        let matching: Vec<_> =
            (0..past.len()).filter(|&index| past[index].inode.shows_as(view)).collect();
        // Versions whose ETags no client was told can look alike.
        let certain = |&index: &usize| past[index].certain && past[index].inode.etag.is_some();
        self.may_refuse(NotFound, !matching.iter().any(certain));
        if self.model.location(&op.path).is_none_or(|now| now.key != location.key) {
            for &index in &matching {
                self.advance(Progress::Copying(PartialCopy::of(self.model, &past[index].inode)));
            }
        }
        self.require_tokens(&op.path, location, old.is_none());
        self.refuse(Conflict, self.is_folder(location) || old.is_some() && view.content.is_none());
        for index in matching {
            self.apply(location, |model| {
                let version = model.past_mut(location.key).remove(index);
                let locks = old.as_ref().map(|old| old.locks.clone()).unwrap_or_default();
                let long = version.certain || op.retention.long;
                let retention = Retention { enabled: true, long, versions: usize::MAX };
                model.amend(location.key, old.clone(), retention);
                model.closed.remove(&version.inode.id);
                model.supersede(location.key, Some(Inode { locks, ..version.inode }), retention);
            });
        }
    }

    /// Makes the highest folder that is missing, if any is.
    pub(super) fn make_parents(&mut self, copy: &PartialCopy) {
        let (model, op) = (self.model, self.op);
        let mut parents = (1..op.path.depth()).map(|depth| op.path.prefix(depth));
        let Some(missing) = parents.find(|it| model.folder_at(it).is_none()) else {
            let target = self.resolve(&op.path, ParentMissing);
            return target
                .into_iter()
                .for_each(|it| self.advance(Progress::Placing(copy.clone(), it)));
        };
        let location = model.location(&missing).expect("its parent is a folder");
        self.refuse(ParentMissing, model.inode(location.key).is_some());
        self.require_tokens(&missing, &location, true);
        if !self.must_refuse {
            let (mut model, id) = (model.clone(), fingerprint(&(op.id, location.key, "parent")));
            model.set(location.key, Some(Inode { id, ..Inode::default() }));
            self.steps.push(Step { model: Some(model), progress: Progress::Copying(copy.clone()) });
        }
    }

    pub(super) fn bring_back(&mut self, copy: &PartialCopy, Resolved { location, .. }: &Resolved) {
        let (op, old, etag) = (self.op, self.model.inode(location.key), self.new_etag());
        self.require_tokens(&op.path, location, old.is_none());
        self.refuse(Conflict, old.is_some_and(|old| old.is_folder() || copy.original.is_folder()));
        self.apply(location, |model| {
            let locks = old.map(|old| old.locks.clone()).unwrap_or_default();
            let inode = Inode { locks, etag, ..copy.build(model, op.id) };
            let retention = Retention { enabled: true, versions: usize::MAX, ..op.retention };
            model.supersede(location.key, Some(inode), retention);
        });
    }
}
