//! The REST routes.

mod concurrency;
mod downloads;
mod history;
mod listings;
mod metadata;
mod tree;
mod uploads;
mod urls;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    let modules = [
        concurrency::cases(),
        downloads::cases(),
        history::cases(),
        listings::cases(),
        metadata::cases(),
        tree::cases(),
        uploads::cases(),
        urls::cases(),
    ];
    modules.into_iter().flatten().collect()
}
