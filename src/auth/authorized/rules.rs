//! Folders' rules, as far as the caller may know of them.

use async_trait::async_trait;

use super::Authorized;
use crate::{
    Error, ErrorKind, Path, Result, Rules, RulesPatch,
    api::{FolderRules, QuotaUse, Removal, RulesInForce},
    auth::Rights,
};

#[async_trait]
impl FolderRules for Authorized {
    /// A quota's use tells of all below its folder, so it is shown only to those who may read that.
    async fn rules_in_force(&self, path: &Path) -> Result<RulesInForce> {
        self.require(path, Rights::READ)?;
        let mut rules = self.run_read(path, self.files.rules_in_force(path)).await?;
        rules.quotas.retain(|quota| self.may_see_quota(&quota.folder));
        Ok(rules)
    }

    async fn quotas(&self) -> Result<Vec<QuotaUse>> {
        self.require(&Path::root(), Rights::ADMIN)?;
        self.files.quotas().await
    }

    async fn removal(&self, folder: &Path, patch: RulesPatch) -> Result<Removal> {
        self.require(folder, Rights::ADMIN)?;
        self.run_read(folder, self.files.removal(folder, patch)).await
    }
}

impl Authorized {
    /// `folder` is a path in the file system.
    pub(super) fn may_see_quota(&self, folder: &Path) -> bool {
        self.principal.caller.link.is_none() && self.may(folder, Rights::READ)
    }

    /// Whoever may write only in a folder must not be rid of its rules by making it anew, nor
    /// take away their home or a folder that a colleague has shared.
    pub(super) async fn require_no_escape(&self, path: &Path) -> Result<()> {
        let may_write_beside = path.parent().is_none_or(|parent| self.may(&parent, Rights::WRITE));
        if may_write_beside || self.may(path, Rights::ADMIN) || !self.may(path, Rights::WRITE) {
            return Ok(());
        }
        if let Some(what) = self.principal.caller.fixture(path) {
            let message = format!("{path} is {what}, so you can change only what is in it");
            return Err(Error::new(ErrorKind::Denied, message));
        }
        match self.files.stat(path).await {
            Ok(entry) if entry.rules != Rules::default() => {
                let message = format!("{path} has rules, so taking it away takes the admin grant");
                Err(Error::new(ErrorKind::Denied, message))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}
