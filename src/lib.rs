//! A file system on Apache Cassandra or in a local folder, and the REST and WebDAV server on it.
//!
//! The library needs no HTTP. [`FileSystem::connect`] opens a store, and [`FileService`] has the
//! operations. Content goes in and out as streams.
//!
//! ```
//! use cassdav::{ByteStream, FileService, FileSystem, Path, Settings, StoreConfig};
//! use futures_util::{StreamExt, TryStreamExt, stream};
//!
//! fn text(parts: &'static [&'static str]) -> ByteStream {
//!     stream::iter(parts).map(|part| Ok(part.as_bytes().into())).boxed()
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> cassdav::Result<()> {
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path().to_str().unwrap();
//! // A folder, or a URL such as "cassandra://127.0.0.1/files".
//! let files = FileSystem::connect(&StoreConfig::new(folder), Settings::default()).await?;
//!
//! let notes: Path = "/drafts/notes.txt".parse()?;
//! files.mkdirs(&"/drafts".parse()?).await?;
//! files.create(&notes, text(&["one ", "two "]), Default::default()).await?;
//! files.append(&notes, text(&["three"]), Default::default()).await?;
//! assert_eq!(files.stat(&notes).await?.size, 13);
//!
//! files.copy(&notes, &"/drafts/copy.txt".parse()?, Default::default()).await?;
//! files.delete(&notes, Default::default()).await?;
//! files.rename(&"/drafts".parse()?, &"/done".parse()?, Default::default()).await?;
//!
//! let listing = files.list(&"/done".parse()?, Default::default()).await?;
//! let entries: Vec<_> = listing.entries.try_collect().await?;
//! assert_eq!(entries.len(), 1);
//! assert_eq!(entries[0].path.to_string(), "/done/copy.txt");
//!
//! let file = files.open(&entries[0].path, Default::default()).await?;
//! let chunks: Vec<_> = file.read(4..13).try_collect().await?;
//! assert_eq!(chunks.concat(), b"two three");
//!
//! files.close().await;
//! # Ok(())
//! # }
//! ```

mod api;
mod auth;
mod cache;
mod cli;
mod engine;
mod env;
mod format;
mod http;
mod memory;
mod metrics;
mod networks;
mod outbound;
mod pem;
#[cfg(test)]
mod sim;
mod store;
#[cfg(test)]
mod testing;
mod tools;
mod webhooks;

pub use self::{
    api::{
        AppendOptions, ByteStream, Conditions, CreateOptions, DeleteOptions, Digest, Entry, Error,
        ErrorKind, Expected, File, FileService, ListOptions, Listing, MkdirOptions, OpenOptions,
        Patch, Path, Reason, Result, Rules, RulesPatch, Summary, Tags, TransferOptions, Tree,
        Version, Written,
    },
    engine::{FileSystem, Settings},
    store::{CassandraConfig, Consistency, Replication, StoreConfig},
};
#[doc(hidden)]
pub use self::{cli::main, http::server::ROUTES};
