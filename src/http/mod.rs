//! The server, and one adapter on `FileService` for each protocol.

pub(crate) mod common;
mod rest;
mod s3;
pub(crate) mod server;
mod tus;
mod ui;
mod webdav;
mod webhdfs;
