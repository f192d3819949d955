//! What the caller may do.

use futures_util::{StreamExt, TryStreamExt, future::ready, stream};

use super::Authorized;
use crate::{
    ByteStream, Conditions, Error, ErrorKind, Path, Result, TransferOptions, Written,
    api::{Actor, Share},
    auth::Rights,
};

impl Authorized {
    pub(super) fn may(&self, path: &Path, rights: Rights) -> bool {
        self.principal.caller.rights(path).include(rights)
    }

    pub(super) fn require(&self, path: &Path, rights: Rights) -> Result<()> {
        if self.may(path, rights) { Ok(()) } else { Err(self.denied(path, rights)) }
    }

    /// `false` for a path that the caller may only pass through.
    pub(super) fn view_or_traverse(&self, path: &Path) -> Result<bool> {
        match self.require(path, Rights::VIEW) {
            Err(_) if self.principal.caller.can_traverse(path) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    pub(super) fn denied(&self, path: &Path, rights: Rights) -> Error {
        let message = match self.principal.caller.link {
            Some(_) => format!("this link does not allow that on {path}"),
            None => format!("that takes the {} grant on {path}", rights.grant().word()),
        };
        Error::new(ErrorKind::Denied, message)
    }

    /// Whether it is a user, or whoever has a server without users to themselves.
    pub(super) fn is_identified(&self) -> bool {
        let caller = &self.principal.caller;
        caller.user().is_some() || caller.link.is_none() && !self.principal.access.has_users()
    }

    /// A link must have someone who answers for it.
    pub(super) fn require_user(&self) -> Result<()> {
        let denied = || Error::new(ErrorKind::Denied, "only users can manage links");
        self.is_identified().then_some(()).ok_or_else(denied)
    }

    pub(super) fn manages(&self, share: &Share) -> bool {
        // A token that is held to some folders has no say in the others' links.
        let limit = self.principal.token().and_then(|token| token.limit.as_ref());
        let is_within = limit.is_none_or(|it| it.at(&share.path).include(Rights::of_share(share)));
        self.principal.caller.made(share) && is_within || self.may(&share.path, Rights::ADMIN)
    }

    /// Requires `rights`, and makes the conditions the caller's own.
    pub(super) fn authorize_conditions(
        &self,
        path: &Path,
        rights: Rights,
        conditions: &mut Conditions,
    ) -> Result<()> {
        self.require(path, rights)?;
        let caller = &self.principal.caller;
        conditions.user = caller.identity.clone();
        conditions.actor = Actor {
            owner: caller.link.as_ref().map_or(&caller.name, |link| &link.share.creator).clone(),
            group: caller.groups.first().cloned(),
            makes_parents_from: match &caller.link {
                Some(link) => link.root.depth() + 1,
                None => caller.grants.highest_depth(path, Rights::UPLOAD).unwrap_or(usize::MAX),
            },
            ..self.principal.actor()
        };
        // A list about what the caller cannot see is judged as if nothing were there.
        for list in &mut conditions.lists {
            let visible = list.path.take().filter(|it| it == path || self.may(it, Rights::VIEW));
            list.path = visible.map(|it| self.real_path(&it).into_owned());
        }
        Ok(())
    }

    /// For a write that `upload` allows too, on a new name or on the caller's own placeholder.
    /// Only the commit can tell which it meets. Returns the rights that were used.
    pub(super) fn authorize_addition(
        &self,
        path: &Path,
        conditions: &mut Conditions,
    ) -> Result<Rights> {
        let adds_only = !self.may(path, Rights::WRITE) && self.may(path, Rights::UPLOAD);
        let rights = if adds_only { Rights::UPLOAD } else { Rights::WRITE };
        self.authorize_conditions(path, rights, conditions)?;
        conditions.actor.adds_only = adds_only;
        conditions.actor.guest_id = adds_only.then(|| self.principal.guest_id()).flatten();
        Ok(rights)
    }

    pub(super) async fn transfer<F: Future<Output = Result<Written>>>(
        &self,
        from: &Path,
        at_source: Rights,
        to: &Path,
        mut options: TransferOptions,
        run: impl FnOnce(TransferOptions) -> F,
    ) -> Result<Written> {
        let at_source = if options.at.is_some() { Rights::READ } else { at_source };
        self.require_time_visible(from, options.at)?;
        self.require_shares_in_place(from).await?;
        self.authorize_conditions(from, at_source, &mut options.conditions)?;
        self.require(to, Rights::UPLOAD)?;
        let asked_to_overwrite = options.overwrite;
        options.overwrite &= self.may(to, Rights::WRITE);
        if options.overwrite {
            self.require_no_escape(to).await?;
        }
        match self.run_write(to, run(options)).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && asked_to_overwrite => {
                Err(self.denied(to, Rights::WRITE))
            }
            written => Ok(self.show_written(written?)),
        }
    }

    /// A body may take hours. It ends in an error if the caller has lost `rights` meanwhile.
    pub(super) fn recheck_after_body(
        &self,
        body: ByteStream,
        path: &Path,
        rights: Rights,
    ) -> ByteStream {
        let (this, path) = (self.clone(), path.clone());
        let check = async move {
            match this.principal.current_if_bound().await? {
                Some(caller) if caller.rights(&path).include(rights) => Ok(None),
                _ => Err(Error::new(
                    ErrorKind::Denied,
                    format!("the right to write {path} ended during the upload"),
                )),
            }
        };
        body.chain(stream::once(check).try_filter_map(|nothing| ready(Ok(nothing)))).boxed()
    }
}
