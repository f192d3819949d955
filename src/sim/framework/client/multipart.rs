//! Senders of multipart uploads. Any of them lists the parts, and sends those that are missing.

use std::collections::{BTreeMap, BTreeSet};

use super::{uploads::cut, *};
use crate::api::{Completion, Upload, Uploads};

/// Of the parts that make the file.
const NUMBERS: [u32; 3] = [1, 3, 10];
const UNUSED: u32 = 2;
/// No right part has its size.
const WRONG: &[u8] = b"-------";

#[derive(Default)]
pub struct SentParts {
    attempted: RefCell<BTreeSet<u32>>,
    acknowledged: RefCell<BTreeSet<u32>>,
    /// The last that any sender has seen for each right part.
    tags: RefCell<BTreeMap<u32, u64>>,
    may_be_replaced: Cell<bool>,
    completions: Cell<u32>,
}

impl ClientUpload {
    /// Says whether all parts have arrived.
    pub async fn send_numbered(&self, replica: &Replica, pause: Duration, breaks: bool) -> bool {
        let work = async {
            let acknowledged = self.parts.acknowledged.borrow().clone();
            let found = replica.uploaded_parts(self.id, 0, usize::MAX).await?;
            let numbers = found.iter().map(|part| part.number).collect();
            assert!(acknowledged.is_subset(&numbers), "{} has only {numbers:?}", self.path);
            if found.is_empty() && self.data.len() % 2 == 1 {
                for number in [UNUSED, NUMBERS[0]] {
                    self.put_part(replica, number, testing::body(WRONG)).await?;
                }
            }
            for (number, data) in NUMBERS.into_iter().zip(cut(&self.data)).rev() {
                let size = data.len() as u64;
                let body = paused_body(data, pause, breaks && number == NUMBERS[0]);
                let tag = match found.iter().find(|it| (it.number, it.size) == (number, size)) {
                    Some(part) => part.tag,
                    None => self.put_part(replica, number, body).await?,
                };
                self.parts.tags.borrow_mut().insert(number, tag);
            }
            Ok(())
        };
        let outcome = work.await;
        self.unless_completed(outcome, 0).is_ok()
    }

    pub async fn complete(&self, conditions: Conditions, fs: &FileSystem) -> Result<Written> {
        self.parts.completions.update(|count| count + 1);
        let parts = self.parts.tags.borrow().clone().into_iter().collect();
        let outcome =
            fs.complete_upload(self.id, Completion { parts, checksums: None, conditions });
        self.unless_completed(outcome.await, 1).map_err(|error| {
            let is_excused =
                error.kind() == ErrorKind::Conflict && self.parts.may_be_replaced.get();
            if is_excused { Upload::missing() } else { error }
        })
    }

    async fn put_part(
        &self,
        replica: &Replica,
        number: u32,
        body: crate::ByteStream,
    ) -> Result<u64> {
        if !self.parts.attempted.borrow_mut().insert(number) {
            self.parts.may_be_replaced.set(true);
        }
        let part = replica.put_part(self.id, number, body, Default::default()).await?;
        if !replica.has_crashed() {
            self.parts.acknowledged.borrow_mut().insert(number);
        }
        Ok(part.tag)
    }

    /// It is missing to all others once a sender has completed it.
    fn unless_completed<T>(&self, outcome: Result<T>, own: u32) -> Result<T> {
        if self.parts.completions.get() > own { outcome } else { self.unless_lost(outcome) }
    }
}
