//! Dividing a delivery into batches.

use std::collections::{BTreeMap, HashMap};

use crate::{
    Path,
    api::Event,
    format::{ChangedFolders, ChangedName, FeedBatch},
};

const BATCH_BYTES: usize = 16 << 10;

/// An event shares its batch with the names that it has changed, so a reader can leave those out.
pub(super) fn pack(folders: ChangedFolders, mut events: Vec<Event>) -> Vec<FeedBatch> {
    events.sort_by_key(|event| event.id);
    events.dedup_by_key(|event| event.id);
    let (mut unpacked, mut positions) = (Vec::new(), HashMap::new());
    for (folder, changed) in folders {
        let mut names = BTreeMap::<String, Vec<_>>::new();
        changed.into_iter().for_each(|(name, kind)| names.entry(name).or_default().push(kind));
        positions.insert(folder.clone(), unpacked.len());
        unpacked.push((folder, names));
    }
    let mut packer = Packer::default();
    for event in events {
        packer.make_room();
        for (folder, name) in event.ends().filter_map(|end| Some((end.parent()?, end.name()))) {
            let kinds = positions.get(&folder).and_then(|&index| unpacked[index].1.remove(name));
            kinds.into_iter().flatten().for_each(|it| packer.add(&folder, (name.to_owned(), it)));
        }
        packer.bytes += event.weight();
        packer.last().events.push(event);
    }
    for (folder, names) in unpacked {
        for (name, kinds) in names {
            packer.make_room();
            kinds.into_iter().for_each(|kind| packer.add(&folder, (name.clone(), kind)));
        }
    }
    packer.batches
}

#[derive(Default)]
struct Packer {
    batches: Vec<FeedBatch>,
    /// Of the last.
    bytes: usize,
}

impl Packer {
    fn make_room(&mut self) {
        if self.batches.is_empty() || self.bytes >= BATCH_BYTES {
            self.batches.push(FeedBatch::default());
            self.bytes = 0;
        }
    }

    fn last(&mut self) -> &mut FeedBatch {
        self.batches.last_mut().expect("room was made")
    }

    fn add(&mut self, folder: &Path, change: ChangedName) {
        self.bytes += change.0.len() + 12;
        let folders = &mut self.last().folders;
        match folders.last_mut() {
            Some((last, names)) if last == folder => names.push(change),
            // The first path is free, or a long one would leave room for only one name beside it.
            None => folders.push((folder.clone(), vec![change])),
            Some(_) => {
                folders.push((folder.clone(), vec![change]));
                self.bytes += folder.names().map(|name| name.len() + 1).sum::<usize>();
            }
        }
    }
}
