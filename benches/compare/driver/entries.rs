//! Times the driver at small files and their folders.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    iter::repeat_n,
    rc::Rc,
};

use super::folders::{ENTRIES_PER_BATCH, Folder, Folders, Layout};
use crate::{
    timing::{Sample, Until, repeated, timed, timed_requests},
    work::{Case, FOLDERS_PER_CONNECTION, REQUESTS_PER_WRITE, Result, Sizes, check},
};

type Filled = Rc<[Folder]>;

pub struct Entries {
    folders: Folders,
    sizes: Sizes,
    filled: RefCell<HashMap<(Case, Layout), Filled>>,
    scans_made: Cell<usize>,
}

impl Entries {
    pub fn new(folders: Folders, sizes: Sizes) -> Self {
        Self { folders, sizes, filled: RefCell::default(), scans_made: Cell::default() }
    }

    /// In whichever layout is faster in this round.
    pub async fn time_writes(&self, case: Case, file_bytes: usize) -> Result<Sample> {
        let mut samples = Vec::new();
        for layout in Layout::all_for(file_bytes) {
            samples.push(self.time_layout(case, layout).await?);
        }
        let by_speed =
            |one: &Sample, other: &Sample| one.seconds_each().total_cmp(&other.seconds_each());
        Ok(samples.into_iter().min_by(by_speed).ok_or("no layout fits")?)
    }

    /// Into one folder, batch follows batch, as each needs the version that the last one made.
    /// Different folders cannot share a batch, so there each entry has its own, and many run at once.
    async fn time_layout(&self, case: Case, layout: Layout) -> Result<Sample> {
        let (folders_each, per_batch) =
            if case == Case::Wide { (FOLDERS_PER_CONNECTION, 1) } else { (1, ENTRIES_PER_BATCH) };
        let mut folders = Vec::new();
        for _ in 0..self.sizes.folders_written(case) {
            folders.push(self.folders.create(layout).await?);
        }
        let written = RefCell::new(Vec::new());
        let write = async |own: &mut Vec<usize>, batch: usize| {
            own.rotate_left(1);
            let numbers = Vec::from_iter(batch * per_batch..(batch + 1) * per_batch);
            written.borrow_mut().extend(numbers.iter().map(|&number| (own[0], number)));
            self.folders.write(&folders[own[0]], &numbers).await
        };
        let indexes = Vec::from_iter(0..folders.len());
        let writers = indexes.chunks(folders_each).map(Vec::from);
        let sample = timed_requests(writers, self.round(), write).await?;
        let written = written.into_inner();
        let read = async |(): &mut (), request: usize| {
            let (folder, number) = written[request];
            self.folders.read(&folders[folder], number).await
        };
        timed_requests(self.connections(), Until::Count(written.len()), read).await?;
        Ok(Sample { count: written.len(), ..sample })
    }

    /// In the `mix`, some requests replace their file.
    pub async fn time_reads(&self, case: Case, file_bytes: usize, mix: bool) -> Result<Sample> {
        let folders = self.filled(case, Layout::all_for(file_bytes)[0]).await?;
        let read_or_write = async |(): &mut (), request: usize| {
            let folder = &folders[fastrand::usize(..folders.len())];
            let number = fastrand::usize(..self.sizes.files_read(case));
            if mix && request.is_multiple_of(REQUESTS_PER_WRITE) {
                self.folders.write(folder, &[number]).await
            } else {
                self.folders.read(folder, number).await
            }
        };
        timed_requests(self.connections(), self.round(), read_or_write).await
    }

    /// Of bare entries, since a listing has no content.
    pub async fn time_scans(&self, case: Case) -> Result<Sample> {
        let folders = self.filled(Case::Wide, Layout::BARE).await?;
        let scan = async || {
            let turn = self.scans_made.replace(self.scans_made.get() + 1);
            let rows = self.folders.count(&folders[turn % self.sizes.folders_read(case)]).await?;
            check(rows == self.sizes.files, || format!("a scan gave {rows} rows"))
        };
        repeated(self.sizes.round_time, async |_| timed(scan()).await).await
    }

    pub async fn time_conditional_writes(&self) -> Result<Sample> {
        let folder = self.folders.create(Layout::BARE).await?;
        let bump = async |(): &mut (), _| self.folders.bump(&folder).await;
        timed_requests([()], self.round(), bump).await
    }

    /// The folders that the case reads.
    async fn filled(&self, case: Case, layout: Layout) -> Result<Filled> {
        if let Some(folders) = self.filled.borrow().get(&(case, layout)) {
            return Ok(folders.clone());
        }
        let (mut folders, numbers) = (Vec::new(), Vec::from_iter(0..self.sizes.files_read(case)));
        for _ in 0..self.sizes.folders_read(case) {
            let folder = self.folders.create(layout).await?;
            for batch in numbers.chunks(ENTRIES_PER_BATCH) {
                self.folders.write(&folder, batch).await?;
            }
            folders.push(folder);
        }
        Ok(self.filled.borrow_mut().entry((case, layout)).or_insert(folders.into()).clone())
    }

    fn round(&self) -> Until {
        Until::Elapsed(self.sizes.round_time)
    }

    fn connections(&self) -> impl Iterator<Item = ()> {
        repeat_n((), self.sizes.connections)
    }
}
