//! `gc` and `fsck` on a store, and the ending that every run with faults shares.

use std::{
    fs,
    path::{Path, PathBuf},
};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustix::process::Signal;
use serde_json::Value;

use super::{Backend, Servers, Site, Store, cassdav};

impl Store {
    /// Finishes all clean-up, with no grace.
    pub async fn gc(&self) {
        let mut command = cassdav(&[], &["gc", "--grace", "0s", "--store", &self.url]);
        let output = command.output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The report of `fsck --content` with these further flags, clean or not.
    pub async fn fsck(&self, flags: &[&str]) -> Value {
        let mut command = cassdav(&[], &["fsck", "--content", "--json", "--store", &self.url]);
        let output = command.args(flags).output().await.unwrap();
        let report: Value = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
        assert_eq!(output.status.code(), Some(if report["clean"] == true { 0 } else { 1 }));
        report
    }

    /// For a store whose files were all purged: `gc` leaves it clean, and with nothing in it.
    pub async fn expect_empty(&self) {
        self.gc().await;
        let report = self.fsck(&[]).await;
        assert_eq!(report["clean"], true, "{report}");
        for count in ["files", "directories", "versions", "extents", "chunks", "uploads"] {
            assert_eq!(report[count], 0, "{report}");
        }
        if self.backend == Backend::Embedded {
            let sizes = files_below(self.url.as_ref()).into_iter().flat_map(fs::metadata);
            let bytes: u64 = sizes.map(|file| file.len()).sum();
            assert!(bytes < 64 << 20, "the folder still has {bytes} bytes");
        }
    }
}

impl Site {
    /// Purges all that the store has, deleted entries included.
    pub async fn purge_everything(&self) {
        let top = self.at("");
        for listing in ["/", "/?deleted"] {
            while let names @ [_, ..] = &top.names(listing).await[..] {
                for name in names {
                    let name = utf8_percent_encode(name, NON_ALPHANUMERIC);
                    top.delete(&format!("/{name}?purge")).await.expect(204);
                }
            }
        }
    }
}

impl Servers {
    /// Deletes everything, stops, and checks that nothing has leaked. Needs a store of their own.
    pub async fn leave_nothing(self) {
        self.purge_everything().await;
        self.stop(Signal::TERM).await;
        self.store.expect_empty().await;
    }
}

pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}
