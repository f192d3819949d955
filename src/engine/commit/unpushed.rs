//! The directories whose reports this process has changed, and not pushed yet.

use std::{collections::BTreeSet, mem};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use uuid::Uuid;

/// What does not fit waits for the sweeper.
const MAX_DIRECTORIES: usize = 1 << 18;

pub(crate) struct Unpushed {
    directories: Mutex<BTreeSet<Uuid>>,
    wake: mpsc::Sender<()>,
}

impl Unpushed {
    /// The receiver hears when there are any.
    pub fn new() -> (Self, mpsc::Receiver<()>) {
        let (wake, woken) = mpsc::channel(1);
        (Self { directories: Mutex::default(), wake }, woken)
    }

    pub fn add(&self, more: impl IntoIterator<Item = Uuid>) {
        let directories = &mut *self.directories.lock();
        let was_empty = directories.is_empty();
        directories.extend(more.into_iter().take(MAX_DIRECTORIES - directories.len()));
        if was_empty && !directories.is_empty() {
            _ = self.wake.try_send(());
        }
    }

    pub fn take(&self) -> BTreeSet<Uuid> {
        mem::take(&mut self.directories.lock())
    }

    /// For one that is about to be pushed.
    pub fn remove(&self, directory: Uuid) {
        self.directories.lock().remove(&directory);
    }
}
