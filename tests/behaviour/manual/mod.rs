//! Follows the README, the tutorial and the guides as a reader would, and checks every link.
//!
//! A page's code blocks run in order in one shell, in an empty folder. The words after a block's
//! language, which readers do not see, say what to do with it:
//!
//! | Block | The test |
//! |---|---|
//! | `sh` | Runs it. Any failure fails the page, and so does an HTTP error in curl. |
//! | `sh background` | Leaves it running, as in another terminal. |
//! | `text output` | Compares it with what the block before printed. `...` matches anything. |
//! | `LANGUAGE file=NAME` | Saves it. |
//! | `LANGUAGE not-run: REASON` | Checks only its syntax, if it is `sh`. |
//!
//! A comment `<!-- test: COMMANDS -->` does what the page asks for in words, or takes as given.
//! It can use the functions of `shell.sh`.

mod links;
mod page;
mod reader;

use std::{fs, path::Path};

use crate::harness::{Backend, Case, Site};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

macro_rules! pages {
    ($($backend:ident: $($path:literal),+;)+) => {
        [$($(Case {
            name: concat!(module_path!(), "::", $path),
            backends: &[Backend::$backend],
            run: |_| Box::pin(reader::follow($path)),
            needs_tools: true,
        }),+),+]
    };
}

const PAGES: &[Case] = &pages! {
    Embedded: "README.md", "docs/tutorial.md", "docs/guides/audit.md", "docs/guides/browser.md", "docs/guides/docker.md",
        "docs/guides/hadoop.md", "docs/guides/kubernetes.md", "docs/guides/mount.md",
        "docs/guides/production.md", "docs/guides/s3.md", "docs/guides/share.md",
        "docs/guides/space.md", "docs/guides/sync.md", "docs/guides/troubleshooting.md",
        "docs/guides/undo.md", "docs/guides/upgrade.md";
    Cassandra: "docs/guides/backup.md", "docs/guides/cassandra.md", "docs/guides/move-data.md",
        "docs/guides/nginx.md", "docs/guides/sign-on.md";
};

pub fn cases() -> Vec<Case> {
    let pages = PAGES.iter().map(|page| Case { ..*page });
    pages.chain(cases![Embedded: every_block_is_run_or_marked]).chain(links::cases()).collect()
}

async fn every_block_is_run_or_marked(_: Site) {
    let paths: Vec<_> = PAGES.iter().map(|page| page.name.rsplit("::").next().unwrap()).collect();
    for guide in fs::read_dir(Path::new(REPOSITORY).join("docs/guides")).unwrap() {
        let path = format!("docs/guides/{}", guide.unwrap().file_name().display());
        assert!(!path.ends_with(".md") || paths.contains(&&*path), "add {path} to PAGES");
    }
    for path in paths {
        page::steps(path, &read(path));
    }
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(REPOSITORY).join(path)).unwrap()
}
