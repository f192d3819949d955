//! The work behind the commands other than `serve`.

pub(crate) mod backup;
pub(crate) mod client;
mod common;
pub(crate) mod fsck;
pub(crate) mod import;
pub(crate) mod mirror;
pub(crate) mod rewind;
pub(crate) mod store_copy;
