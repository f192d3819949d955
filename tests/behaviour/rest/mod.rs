//! The REST routes.

mod archives;
mod clients;
mod concurrency;
mod depth;
mod downloads;
mod history;
mod listings;
mod metadata;
mod search;
mod tree;
mod types;
mod uploads;
mod urls;
mod validators;

use crate::harness::Case;

pub use self::archives::members;

pub fn cases() -> Vec<Case> {
    let modules = [
        archives::cases(),
        clients::cases(),
        concurrency::cases(),
        depth::cases(),
        downloads::cases(),
        history::cases(),
        listings::cases(),
        metadata::cases(),
        search::cases(),
        tree::cases(),
        types::cases(),
        uploads::cases(),
        urls::cases(),
        validators::cases(),
    ];
    modules.into_iter().flatten().collect()
}
