//! What an operator can choose about the file system.

use std::time::Duration;

/// How the file system behaves. Replicas of one store may differ in these.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How long replaced and deleted entries can be restored. Zero keeps none.
    pub keep: Duration,
    /// How many earlier versions of one name are kept, 1,000 at most.
    pub keep_versions: usize,
    /// How long unreferenced content stays for running downloads, and a silent upload for its
    /// sender. One day at most.
    pub grace: Duration,
    /// Never show a write to one reader and then not to another, at the price of slower reads.
    pub serial_reads: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            keep: Duration::from_secs(7 * 24 * 3600),
            keep_versions: 10,
            grace: Duration::from_secs(15 * 60),
            serial_reads: false,
        }
    }
}
