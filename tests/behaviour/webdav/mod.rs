//! WebDAV's own verbs, and real clients.

mod bad_input;
mod clients;
pub mod dav;
mod folder_locks;
mod listings;
mod locks;
mod properties;
mod replays;

pub use self::clients::run as run_client;
use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    let groups = [
        bad_input::cases(),
        clients::cases(),
        folder_locks::cases(),
        listings::cases(),
        locks::cases(),
        properties::cases(),
        replays::cases(),
    ];
    groups.into_iter().flatten().collect()
}
