//! The checksum that HDFS gives a file with its default settings. The Java client takes no other kind.

use futures_util::TryStreamExt;
use md5::{Digest, Md5};
use serde_json::json;

use super::{Answer, BLOCK_BYTES, Request, read, redirect, reply};

pub(super) const BYTES_PER_CRC: u32 = 512;

pub(super) async fn of_file(request: &Request) -> Answer {
    let file = read::file(&request.call).await?;
    if request.parameters.flag("noredirect")? {
        return redirect::to_second_step(request, None);
    }
    let (mut content, mut checksum) = (file.read_all(), Checksum::default());
    while let Some(chunk) = content.try_next().await? {
        checksum.update(&chunk);
    }
    let (algorithm, bytes) = checksum.finish();
    reply(json!({ "FileChecksum": {
        "algorithm": algorithm,
        "length": bytes.len(),
        "bytes": hex::encode(bytes),
    }}))
}

/// An MD5 over the blocks' MD5s, each over the CRCs of its block.
#[derive(Default)]
struct Checksum {
    size: u64,
    crc: u32,
    block: Md5,
    file: Md5,
}

impl Checksum {
    fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = (u64::from(BYTES_PER_CRC) - self.size % u64::from(BYTES_PER_CRC)) as usize;
            let (piece, rest) = bytes.split_at(room.min(bytes.len()));
            self.crc = crc32c::crc32c_append(self.crc, piece);
            self.size += piece.len() as u64;
            if piece.len() == room {
                self.end_crc();
            }
            if self.size.is_multiple_of(BLOCK_BYTES) {
                self.file.update(self.block.finalize_reset());
            }
            bytes = rest;
        }
    }

    fn end_crc(&mut self) {
        self.block.update(std::mem::take(&mut self.crc).to_be_bytes());
    }

    /// The algorithm's name, and its parameters and digest as bytes.
    fn finish(mut self) -> (String, Vec<u8>) {
        if !self.size.is_multiple_of(BYTES_PER_CRC.into()) {
            self.end_crc();
        }
        if !self.size.is_multiple_of(BLOCK_BYTES) {
            self.file.update(self.block.finalize());
        }
        // HDFS hashes the unused end of its buffer too, which has room for two MD5s and then doubles.
        let blocks = self.size.div_ceil(BLOCK_BYTES);
        for _ in blocks..blocks.next_power_of_two().max(2) {
            self.file.update([0; 16]);
        }
        let (crc, bytes_per_crc, crcs_per_block) = match blocks {
            0 => ("CRC32", 0, 0),
            1 => ("CRC32C", BYTES_PER_CRC, 0),
            _ => ("CRC32C", BYTES_PER_CRC, BLOCK_BYTES / u64::from(BYTES_PER_CRC)),
        };
        let digest = self.file.finalize();
        let bytes = [&bytes_per_crc.to_be_bytes()[..], &crcs_per_block.to_be_bytes(), &digest[..]];
        (format!("MD5-of-{crcs_per_block}MD5-of-{bytes_per_crc}{crc}"), bytes.concat())
    }
}
