//! Senders of resumable uploads. Only publishing changes the tree, so only that goes to the model;
//! what is promised of offsets is checked here.

use sha2::{Digest as _, Sha256};

use super::{multipart::SentParts, *};
use crate::{
    Digest,
    api::{PartOptions, Upload, UploadKind, UploadOptions, Uploads},
    sim::framework::command::{Until, UploadAction, Way},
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
    pub data: Bytes,
    pub parts: SentParts,
    kind: UploadKind,
    condition: Condition,
    acknowledged: Cell<u64>,
    /// Someone has asked to end it, or given it an expiry that a schedule can reach.
    may_vanish: Cell<bool>,
}

impl Clients {
    /// Gives the upload if all its bytes have arrived, and it is to be published.
    pub async fn run_upload(
        &self,
        action: UploadAction,
        command: &Command,
        replica: &Replica,
        settings: &Settings,
    ) -> Option<Rc<ClientUpload>> {
        let (upload, until) = match action {
            UploadAction::Begin { len, only_new, way, until } => {
                let data = self.data(len);
                let kind = match way {
                    Way::Sequential => UploadKind::Sequential,
                    Way::Multipart => UploadKind::Multipart,
                    Way::Concatenated => UploadKind::Final(
                        self.send_partials(&data, command, replica, settings).await?,
                    ),
                };
                let upload =
                    self.begin_upload(data, kind, only_new, command, replica).await.ok()?;
                self.uploads.borrow_mut().push(upload.clone());
                (upload, until)
            }
            UploadAction::Resume(index) | UploadAction::End(index) => {
                (pick(&self.uploads.borrow(), index)?, Until::Published)
            }
        };
        if matches!(action, UploadAction::End(_)) {
            upload.may_vanish.set(true);
            return replica.end_upload(upload.id).await.ok().and(None);
        }
        let is_whole = upload.send(replica, settings, command.pause, until == Until::Broken).await;
        (is_whole && until == Until::Published).then_some(upload)
    }

    async fn send_partials(
        &self,
        data: &Bytes,
        command: &Command,
        replica: &Replica,
        settings: &Settings,
    ) -> Option<Vec<Uuid>> {
        let mut ids = Vec::new();
        for part in cut(data) {
            let partial = self.begin_upload(part, UploadKind::Partial, false, command, replica);
            let partial = partial.await.ok()?;
            partial.send(replica, settings, Duration::ZERO, false).await.then_some(())?;
            ids.push(partial.id);
        }
        Some(ids)
    }

    async fn begin_upload(
        &self,
        data: Bytes,
        kind: UploadKind,
        only_new: bool,
        command: &Command,
        fs: &FileSystem,
    ) -> Result<Rc<ClientUpload>> {
        let (len, tokens) = (data.len(), self.tokens(command));
        let condition = if only_new { Condition::Absent } else { Condition::None };
        let conditions = self.conditions(&tokens, &condition);
        let mut file = CreateOptions { conditions, ..Default::default() };
        file.expected.size = len.is_multiple_of(2).then_some(len as u64);
        let options = UploadOptions { file, kind, ..Default::default() };
        let Upload { id, path, kind, .. } = fs.begin_upload(&command.path, options).await?;
        let (parts, acknowledged, may_vanish) = Default::default();
        Ok(Rc::new(ClientUpload {
            id,
            path,
            tokens,
            data,
            parts,
            kind,
            condition,
            acknowledged,
            may_vanish,
        }))
    }

    pub async fn publish(
        &self,
        id: Uuid,
        conditions: Conditions,
        fs: &FileSystem,
    ) -> Result<Outcome> {
        let upload = self.uploads.borrow().iter().find(|it| it.id == id).cloned();
        let upload = upload.expect("it has begun");
        if upload.kind == UploadKind::Multipart {
            let written = upload.complete(conditions, fs).await?;
            return Ok(Outcome::Wrote(View::from(&written.entry), written.created));
        }
        let acting = Conditions { actor: conditions.actor, ..Default::default() };
        let outcome = fs.finish_upload(id, acting).await.map_err(|error| match upload.kind {
            // One of its partial uploads is gone.
            UploadKind::Final(_) if error.kind() == ErrorKind::InvalidInput => Upload::missing(),
            _ => error,
        });
        assert!(upload.unless_lost(outcome)?.published);
        Ok(Outcome::Done)
    }
}

/// Into three parts, which two records join. The last has several chunks, or is empty.
pub fn cut(data: &Bytes) -> [Bytes; 3] {
    let (first, second) = (data.len().min(2), data.len().min(3));
    [data.slice(..first), data.slice(first..second), data.slice(second..)]
}

impl ClientUpload {
    pub fn publishing(&self) -> Call {
        Call::Publish {
            upload: self.id,
            data: self.data.clone(),
            condition: self.condition.clone(),
        }
    }

    /// Sends whatever is missing, and says whether all has arrived.
    async fn send(
        &self,
        replica: &Replica,
        settings: &Settings,
        pause: Duration,
        breaks: bool,
    ) -> bool {
        self.may_vanish.update(|so_far| so_far || settings.upload_expiry < HOUR);
        match self.kind {
            UploadKind::Final(_) => return true,
            UploadKind::Multipart => return self.send_numbered(replica, pause, breaks).await,
            UploadKind::Sequential | UploadKind::Partial => {}
        }
        for _ in 0..MAX_PARTS {
            match self.unless_lost(self.send_part(replica, pause, breaks).await) {
                Ok(true) => return true,
                Err(error) if error.kind() != ErrorKind::Conflict => break,
                _ => {}
            }
        }
        false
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

    pub fn unless_lost<T>(&self, outcome: Result<T>) -> Result<T> {
        let missing = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        assert!(!missing || self.may_vanish.get(), "the upload to {} is lost", self.path);
        outcome
    }
}
