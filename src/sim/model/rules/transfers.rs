//! Moves and copies.

use super::*;

impl Stepper<'_> {
    pub(super) fn rename(&mut self, progress: &Progress, to: &Path, overwrite: bool) {
        let (from, retention) = (&self.op.path, self.op.retention);
        match progress {
            Progress::Resolved(source) => {
                self.may_refuse(NotFound, self.model.inode(source.location.key).is_none());
                if let Some(target) = self.resolve_target(to) {
                    self.advance(Progress::BothResolved(source.clone(), target));
                }
            }
            Progress::BothResolved(source, target) => {
                let ends =
                    self.candidates(from, source).into_iter().zip(self.candidates(to, target));
                for ((start, by_path), (end, _)) in ends {
                    let inode = self.model.inode(start.key).cloned();
                    let is_folder = self.is_folder(&start);
                    self.must_refuse =
                        (is_folder || self.is_folder(&end)) != by_path || start.key == end.key;
                    self.refuse(NotFound, inode.is_none());
                    self.require_tokens(from, &start, true);
                    self.require_tokens_below(from, source);
                    // Its new folder may have been purged, and the file's past goes with that.
                    let is_lost = self.model.location(to).is_none_or(|now| now.key != end.key);
                    self.arrive(to, target, &end, overwrite, |model| {
                        model.amend(start.key, None, retention);
                        for version in model.past_mut(start.key) {
                            version.is_left_behind |= !is_folder;
                            version.certain &= !is_lost;
                        }
                        inode.unwrap_or_default()
                    });
                }
            }
            _ => self.begin(NotFound),
        }
    }

    pub(super) fn copy(&mut self, progress: &Progress, to: &Path, overwrite: bool) {
        let (model, op) = (self.model, self.op);
        match progress {
            Progress::Copying(copy) => {
                let Inode { id, data, .. } = &copy.original;
                self.may_refuse(Conflict, data.is_none() && model.folder_at(&op.path) != Some(*id));
                if let Some(target) = self.resolve_target(to) {
                    self.advance(Progress::Placing(copy.clone(), target));
                }
                if model.reaches(*id) {
                    for revised in copy.revisions(model) {
                        self.advance(Progress::Copying(revised));
                    }
                }
            }
            Progress::Placing(copy, target) => {
                for (end, by_path) in self.candidates(to, target) {
                    self.must_refuse = self.is_folder(&end) != by_path;
                    let etag = self.new_etag();
                    self.arrive(to, target, &end, overwrite, |model| Inode {
                        etag,
                        ..copy.build(model, op.id)
                    });
                }
            }
            _ => match model.at(&op.path) {
                Some(original) => self.advance(Progress::Copying(PartialCopy::of(model, original))),
                None => self.refuse(NotFound, true),
            },
        }
    }

    fn resolve_target(&mut self, to: &Path) -> Option<Resolved> {
        let from = &self.op.path;
        self.refuse(Forbidden, to.starts_with(from) || from.starts_with(to));
        self.resolve(to, ParentMissing).filter(|_| !self.must_refuse)
    }

    fn arrive(
        &mut self,
        to: &Path,
        target: &Resolved,
        end: &Location,
        overwrite: bool,
        arrival: impl FnOnce(&mut Model) -> Inode,
    ) {
        let (old, retention) = (self.model.inode(end.key), self.op.retention);
        self.refuse(AlreadyExists, old.is_some() && !overwrite);
        self.require_tokens(to, end, true);
        self.require_tokens_below(to, target);
        self.apply(end, |model| {
            let locks = old.map(|old| old.locks.clone()).unwrap_or_default();
            let inode = Inode { locks, ..arrival(model) };
            model.supersede(end.key, Some(inode), retention);
        });
    }
}
