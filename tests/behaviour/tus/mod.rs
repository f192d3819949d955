//! Resumable uploads.

mod completion;
mod concatenation;
mod protocol;
mod sender;
mod survival;

pub use self::sender::{Tus, metadata};
use crate::{
    harness::{Case, Site},
    webdav::run_client,
};

pub fn cases() -> Vec<Case> {
    let clients = cases![tuspy].into_iter().map(|case| Case { needs_tools: true, ..case });
    let groups =
        [completion::cases(), concatenation::cases(), protocol::cases(), survival::cases()];
    groups.into_iter().flatten().chain(clients).collect()
}

async fn tuspy(site: Site) {
    run_client("tuspy", &site).await;
    assert_eq!(site.names("/new/").await, ["empty", "résumé.bin"]);
}
