//! A file system on Apache Cassandra or in a local folder.

mod cli;
mod error;
mod files;
mod http;
mod rest;
mod server;
mod service;
mod store;
mod webdav;

#[doc(hidden)]
pub use self::cli::main;
pub use self::{
    error::{Error, ErrorKind, Result},
    files::{FileSystem, Settings},
    service::{
        AppendOptions, ByteStream, Conditions, CreateOptions, DeleteOptions, Digest, Entry,
        Expected, File, FileService, ListOptions, Listing, MkdirOptions, OpenOptions, Patch, Path,
        Summary, Tags, TransferOptions, Version, Written,
    },
    store::{CassandraConfig, Consistency, Replication, StoreConfig},
};
