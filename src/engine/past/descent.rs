//! Walking names depth first, in bounded memory. Its user says which directories to enter.

use std::collections::VecDeque;

use uuid::Uuid;

use super::{Named, Past, Rows};
use crate::{Path, Result, api::Name};

const PAGE: usize = 512;
/// Beyond this, the rest of an outer page is dropped, and read again later.
const MAX_HELD_BYTES: usize = 2 << 20;

/// `T` is what its user keeps for each directory that it is in.
pub(crate) struct Descent<T> {
    pub past: Past,
    /// The innermost directory's.
    pub path: Path,
    levels: Vec<Level<T>>,
}

struct Level<T> {
    directory: Uuid,
    rows: Rows,
    state: T,
    fetched: VecDeque<Named>,
    /// Where the scan goes on, unless all is fetched.
    resume: Option<Option<String>>,
    /// The last name that was taken.
    last: Option<String>,
    /// Of the pages of this level and the outer ones.
    held: usize,
}

pub(crate) enum Step<T> {
    Name(Box<Named>),
    /// It has left the directory with this path.
    Left(Path, T),
}

impl<T> Descent<T> {
    /// What a walk may hold.
    pub const ROOM: usize = 3 * MAX_HELD_BYTES;

    pub fn new(past: Past, path: Path, directory: Uuid, rows: Rows, state: T) -> Self {
        let mut descent = Self { past, path, levels: Vec::new() };
        descent.push(directory, rows, state, 0);
        descent
    }

    /// The innermost directory, and what is kept for it.
    pub fn here(&mut self) -> Option<(Uuid, &mut T)> {
        self.levels.last_mut().map(|level| (level.directory, &mut level.state))
    }

    pub fn enter(&mut self, name: Name, directory: Uuid, rows: Rows, state: T) {
        let Some(outer) = self.levels.last_mut() else { return };
        let own: usize = outer.fetched.iter().map(|named| named.weight).sum();
        let mut held = outer.held + own;
        if held > MAX_HELD_BYTES && own > 0 {
            (outer.fetched, outer.resume, held) =
                (VecDeque::new(), Some(outer.last.clone()), outer.held);
        }
        self.path = self.path.child(name);
        self.push(directory, rows, state, held);
    }

    /// Places the walk just after a name of the innermost directory, and reads that.
    pub async fn skip_to(&mut self, name: &Name) -> Result<Named> {
        let Some(level) = self.levels.last_mut() else { return Ok(Named::default()) };
        level.last = Some(name.key().to_owned());
        (level.fetched, level.resume) = (VecDeque::new(), Some(level.last.clone()));
        self.past.name(level.directory, name.key()).await
    }

    pub async fn next(&mut self) -> Result<Option<Step<T>>> {
        loop {
            if let Some(named) = self.next_fetched_if(|_| true) {
                return Ok(Some(Step::Name(Box::new(named))));
            }
            let Some(level) = self.levels.last_mut() else { return Ok(None) };
            let Some(after) = level.resume.clone() else {
                let outer = self.path.parent().unwrap_or_default();
                let left = std::mem::replace(&mut self.path, outer);
                return Ok(self.levels.pop().map(|level| Step::Left(left, level.state)));
            };
            let page = Box::pin(self.past.page(level.directory, level.rows, after, PAGE)).await?;
            (level.fetched, level.resume) = (page.names.into(), page.more_after.map(Some));
        }
    }

    pub fn next_fetched_if(&mut self, is_wanted: impl FnOnce(&Named) -> bool) -> Option<Named> {
        let level = self.levels.last_mut()?;
        let named = level.fetched.pop_front_if(|named| is_wanted(named))?;
        level.last = Some(named.key.clone());
        Some(named)
    }

    fn push(&mut self, directory: Uuid, rows: Rows, state: T, held: usize) {
        let (fetched, resume) = (VecDeque::new(), Some(None));
        self.levels.push(Level { directory, rows, state, fetched, resume, last: None, held });
    }
}
