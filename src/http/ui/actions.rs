//! What a page offers its reader. The file system does the enforcing.

use crate::{
    Path,
    auth::{Caller, Rights},
    http::common::{FileRequest, UiFlags},
};

pub(super) fn manages_links(caller: &Caller, ui_flags: UiFlags) -> bool {
    caller.user().is_some() || !ui_flags.has_users && !caller.is_visitor()
}

/// What tells the page's folder from any other of its name. The top cannot be exchanged, and a
/// folder that the caller cannot look into shows none. Read it before the folder's entries.
pub(super) async fn folder_etag(req: &FileRequest) -> crate::Result<Option<String>> {
    if req.path.is_root() || !req.caller.rights(&req.path).include(Rights::VIEW) {
        return Ok(None);
    }
    Ok(Some(req.files.stat(&req.path).await?.identity_tag()))
}

/// The actions to offer on an entry. Shown as words, for the script.
#[derive(Clone, Copy)]
pub(super) struct Actions {
    pub download: bool,
    pub history: bool,
    pub activity: bool,
    /// Also above a grant, which is where a granted folder goes when it is deleted.
    pub trash: bool,
    pub add: bool,
    pub replace: bool,
    /// To move, delete or restore it.
    pub write: bool,
    /// Also to set rules.
    pub purge: bool,
    rename: bool,
    pub copy: bool,
    share_read: bool,
    share_upload: bool,
    share_write: bool,
}

impl Actions {
    pub fn on(req: &FileRequest, path: &Path, directory: bool) -> Self {
        Self::for_caller(&req.caller, req.ui_flags, path, directory)
    }

    pub fn for_caller(caller: &Caller, ui_flags: UiFlags, path: &Path, directory: bool) -> Self {
        let (rights, own) = (caller.rights(path), caller.own_rights(path));
        let shares = manages_links(caller, ui_flags);
        let add = directory && rights.include(Rights::UPLOAD);
        let write =
            rights.include(Rights::WRITE) && !path.is_root() && caller.fixture(path).is_none();
        let beside = || caller.rights(&path.prefix(path.depth() - 1));
        Self {
            download: rights.include(Rights::VIEW),
            history: rights.include(Rights::READ) && ui_flags.keeps_history,
            activity: rights.include(Rights::READ),
            trash: caller.rights_within(path).include(Rights::READ) && ui_flags.keeps_history,
            add,
            replace: rights.include(Rights::WRITE),
            write,
            purge: rights.include(Rights::ADMIN),
            rename: write && beside().include(Rights::UPLOAD),
            copy: rights.include(Rights::VIEW) && caller.adds_anywhere(),
            share_read: shares && own.include(Rights::READ),
            share_upload: shares && add && own.include(Rights::UPLOAD),
            share_write: caller.user().is_some() && own.include(Rights::WRITE),
        }
    }

    /// An earlier state can only be read.
    pub fn for_past(self) -> Self {
        let (replace, write, rename, copy, share_read) = <_>::default();
        Self { replace, write, rename, copy, share_read, ..self }
    }

    pub fn shares(&self) -> bool {
        self.share_read || self.share_upload
    }
}

impl std::fmt::Display for Actions {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let words = [
            (self.download, "download"),
            (self.history, "history"),
            (self.add, "add"),
            (self.replace, "replace"),
            (self.write, "write"),
            (self.rename, "rename"),
            (self.copy, "copy"),
            (self.share_read, "share-read"),
            (self.share_upload, "share-upload"),
            (self.share_write, "share-write"),
        ];
        words.iter().filter(|(offered, _)| *offered).try_for_each(|(_, it)| write!(out, "{it} "))
    }
}
