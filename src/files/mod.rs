//! The file system, written once for every store.

mod settings;

pub use self::settings::Settings;
