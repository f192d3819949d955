//! Calls that change one name.

use bytes::Bytes;
use uuid::Uuid;

use super::*;
use crate::sim::history::Condition;

impl Stepper<'_> {
    pub(super) fn write(&mut self, progress: &Progress) {
        let op = self.op;
        if let Call::Publish { upload, .. } = &op.call {
            // Its sender checks that the upload, or a part that it names, may be gone.
            self.may_refuse(NotFound, true);
            self.must_refuse = self.model.published.contains(upload);
            if self.must_refuse && op.outcome == Outcome::Done {
                self.advance(Progress::Finished);
            }
        }
        if let Call::CopyObject { from, etag, .. } = &op.call {
            let source = self.model.at(from);
            self.may_refuse(NotFound, source.is_none());
            self.may_refuse(Conflict, source.is_some_and(|it| it.etag.as_ref() != Some(etag)));
        }
        let Progress::Resolved(resolved) = progress else {
            self.may_refuse(InvalidInput, matches!(op.call, Call::Create { breaks: true, .. }));
            let makes = matches!(
                op.call,
                Call::Create { .. } | Call::CopyObject { .. } | Call::Publish { .. } | Call::Mkdir
            );
            return self.begin(if makes { ParentMissing } else { NotFound });
        };
        let location = &resolved.location;
        let old = self.model.inode(location.key).cloned();
        match &op.call {
            Call::Create { data, condition, breaks } => {
                self.refuse(InvalidInput, *breaks);
                self.create(location, data, condition, None);
            }
            Call::CopyObject { data, .. } => self.create(location, data, &Condition::None, None),
            Call::Publish { upload, data, condition } => {
                self.create(location, data, condition, Some(*upload));
            }
            Call::Append { data, condition } => {
                self.refuse(NotFound, old.is_none());
                self.check_content_write(location, condition);
                let old = old.unwrap_or_default();
                let whole = Bytes::from([&old.data.clone().unwrap_or_default()[..], data].concat());
                self.put(location, Inode { data: Some(whole), etag: self.new_etag(), ..old });
            }
            Call::Mkdir => {
                self.refuse(AlreadyExists, old.is_some());
                self.require_tokens(&op.path, location, true);
                self.put(location, Inode { id: op.id, etag: self.new_etag(), ..Inode::default() });
            }
            Call::Update => {
                self.refuse(NotFound, old.is_none());
                self.require_tokens(&op.path, location, false);
                self.put(location, Inode { label: Some(op.id), ..old.unwrap_or_default() });
            }
            Call::Delete { only_if_empty, purge } => self.delete(resolved, *only_if_empty, *purge),
            Call::Restore(view) => self.restore(location, old, view),
            call => unreachable!("{call:?} has rules of its own"),
        }
    }

    fn create(
        &mut self,
        location: &Location,
        data: &Bytes,
        condition: &Condition,
        upload: Option<Uuid>,
    ) {
        self.check_content_write(location, condition);
        let (op, old) = (self.op, self.model.inode(location.key).cloned());
        let (id, data, etag) = (op.id, Some(data.clone()), self.new_etag());
        let inode = Inode { id, data, etag, ..old.unwrap_or_default() };
        self.apply(location, |model| {
            model.supersede(location.key, Some(inode), op.retention);
            model.published.extend(upload);
        });
    }

    fn put(&mut self, location: &Location, inode: Inode) {
        let retention = self.op.retention;
        self.apply(location, |model| model.amend(location.key, Some(inode), retention));
    }

    fn check_content_write(&mut self, location: &Location, condition: &Condition) {
        let (path, old) = (&self.op.path, self.model.inode(location.key));
        let holds = match condition {
            Condition::None => true,
            Condition::Absent => old.is_none(),
            Condition::Matches(etag) => old.is_some_and(|old| old.etag.as_ref() == Some(etag)),
        };
        self.refuse(PreconditionFailed, !holds);
        self.refuse(IsDirectory, self.is_folder(location));
        self.require_tokens(path, location, old.is_none());
        let replaced = self.model.location(path).is_some_and(|now| now.key != location.key);
        self.may_refuse(Conflict, replaced);
    }

    fn delete(&mut self, resolved: &Resolved, only_if_empty: bool, purge: bool) {
        let (model, op) = (self.model, self.op);
        for (location, by_path) in self.candidates(&op.path, resolved) {
            let (old, past) = (model.inode(location.key), model.past(location.key));
            let folder = old.filter(|old| old.is_folder()).map(|old| old.id);
            self.must_refuse = folder.is_some() != by_path;
            self.may_refuse(NotFound, old.is_none() && !past.iter().any(|past| past.certain));
            self.refuse(
                NotFound,
                old.is_none()
                    && (!purge || past.is_empty() && !model.has_unseen_past(location.key)),
            );
            self.require_tokens(&op.path, &location, true);
            self.require_tokens_below(&op.path, resolved);
            let emptied = folder.filter(|_| only_if_empty);
            self.refuse(NotEmpty, emptied.is_some_and(|id| model.children(id).next().is_some()));
            self.apply(&location, |model| {
                model.supersede(location.key, None, op.retention);
                if purge {
                    model.past_mut(location.key).clear();
                    model.doubt_versions_left_behind();
                }
                model.closed.extend(emptied);
            });
        }
    }
}
