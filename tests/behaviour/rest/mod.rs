//! The REST routes.

mod archives;
mod concurrency;
mod downloads;
mod history;
mod listings;
mod metadata;
mod search;
mod tree;
mod uploads;
mod urls;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    let modules = [
        archives::cases(),
        concurrency::cases(),
        downloads::cases(),
        history::cases(),
        listings::cases(),
        metadata::cases(),
        search::cases(),
        tree::cases(),
        uploads::cases(),
        urls::cases(),
    ];
    modules.into_iter().flatten().collect()
}
