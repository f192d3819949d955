//! Senders of resumable uploads. Only publishing changes the tree, so only that goes to the model;
//! what is promised of offsets is checked here.

use sha2::{Digest as _, Sha256};

use super::*;
use crate::{
    Digest,
    api::{Actor, PartOptions, Upload, UploadOptions, Uploads},
    sim::framework::command::UploadAction,
};

/// More than a chunk.
const PART_BYTES: usize = 5;
const MAX_PARTS: usize = 6;

/// An upload that has begun, as its senders know it.
pub struct ClientUpload {
    pub id: Uuid,
    pub path: Path,
    /// The locks whose tokens it began with.
    pub tokens: Vec<u64>,
    data: Bytes,
    condition: Condition,
    acknowledged: Cell<u64>,
    /// Someone has asked to end it, or given it an expiry that a schedule can reach.
    may_vanish: Cell<bool>,
}

impl Clients {
    /// Gives the upload if all its bytes have arrived.
    pub async fn run_upload(
        &self,
        action: UploadAction,
        command: &Command,
        replica: &Replica,
        settings: &Settings,
    ) -> Option<Rc<ClientUpload>> {
        let upload = match action {
            UploadAction::Begin { len, only_new, .. } => {
                self.begin_upload(len, only_new, command, replica).await.ok()?
            }
            UploadAction::Resume(index) | UploadAction::End(index) => {
                pick(&self.uploads.borrow(), index)?
            }
        };
        let ends = matches!(action, UploadAction::End(_));
        upload.may_vanish.update(|so_far| so_far || ends || settings.upload_expiry < HOUR);
        if ends {
            return replica.end_upload(upload.id).await.ok().and(None);
        }
        let breaks = matches!(action, UploadAction::Begin { whole: false, .. });
        for _ in 0..MAX_PARTS {
            match upload.unless_lost(upload.send_part(replica, command.pause, breaks).await) {
                Ok(true) => return Some(upload),
                Err(error) if error.kind() != ErrorKind::Conflict => break,
                _ => {}
            }
        }
        None
    }

    async fn begin_upload(
        &self,
        len: usize,
        only_new: bool,
        command: &Command,
        fs: &FileSystem,
    ) -> Result<Rc<ClientUpload>> {
        let (data, tokens) = (self.data(len), self.tokens(command));
        let condition = if only_new { Condition::Absent } else { Condition::None };
        let conditions = self.conditions(&tokens, &condition);
        let mut file = CreateOptions { conditions, ..Default::default() };
        file.expected.size = len.is_multiple_of(2).then_some(len as u64);
        let options = UploadOptions { file, ..Default::default() };
        let Upload { id, path, .. } = fs.begin_upload(&command.path, options).await?;
        let (acknowledged, may_vanish) = Default::default();
        let upload = ClientUpload { id, path, tokens, data, condition, acknowledged, may_vanish };
        let upload = Rc::new(upload);
        self.uploads.borrow_mut().push(upload.clone());
        Ok(upload)
    }

    pub async fn publish(&self, id: Uuid, actor: Actor, fs: &FileSystem) -> Result<()> {
        let upload = self.uploads.borrow().iter().find(|it| it.id == id).cloned();
        let outcome = fs.finish_upload(id, Conditions { actor, ..Default::default() }).await;
        assert!(upload.expect("it has begun").unless_lost(outcome)?.published);
        Ok(())
    }
}

impl ClientUpload {
    pub fn publishing(&self) -> Call {
        Call::Publish {
            upload: self.id,
            data: self.data.clone(),
            condition: self.condition.clone(),
        }
    }

    /// Asks for the offset, and goes on from there. `true` if nothing was left to send.
    async fn send_part(&self, replica: &Replica, pause: Duration, breaks: bool) -> Result<bool> {
        let (len, acknowledged) = (self.data.len(), self.acknowledged.get());
        let offset = replica.upload(self.id).await?.offset;
        assert!(offset >= acknowledged, "{} went back to {offset}", self.path);
        if offset == len as u64 {
            return Ok(true);
        }
        let end = len.min(offset as usize + PART_BYTES);
        let data = self.data.slice(offset as usize..end);
        let length = (end == len).then_some(len as u64);
        let mut part = PartOptions { offset, length, ..Default::default() };
        part.expected
            .digests
            .extend((len % 4 == 0).then(|| Digest::Sha256(Sha256::digest(&data).into())));
        let upload = replica.extend_upload(self.id, paused_body(data, pause, breaks), part).await?;
        assert_eq!(upload.offset, end as u64);
        if !replica.has_crashed() {
            self.acknowledged.update(|so_far| so_far.max(upload.offset));
        }
        Ok(false)
    }

    fn unless_lost<T>(&self, outcome: Result<T>) -> Result<T> {
        let missing = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        assert!(!missing || self.may_vanish.get(), "the upload to {} is lost", self.path);
        outcome
    }
}
