//! What bounds an upload that is hashed and synced: the slower of the disk and one core's SHA-256.

use std::{
    fs::File,
    hint::black_box,
    io::{Read, Write},
    path::PathBuf,
};

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use crate::{
    content::{PIECE_BYTES, pieces},
    timing::{Sample, timed},
    work::{Contender, Result, Sizes, Work, check},
};

pub struct Disk {
    pub file: PathBuf,
    pub sizes: Sizes,
}

#[async_trait(?Send)]
impl Contender for Disk {
    async fn run(&self, work: Work) -> Result<Sample> {
        check(work == Work::PutLarge, || format!("the disk is no baseline for {work:?}"))?;
        let pieces = || pieces(0, self.sizes.large_bytes());
        let writing = timed(async {
            let mut file = File::create_new(&self.file)?;
            pieces().try_for_each(|piece| file.write_all(piece))?;
            Ok(file.sync_all()?)
        })
        .await?;
        let (mut file, mut found) = (File::open(&self.file)?, vec![0; PIECE_BYTES]);
        for piece in pieces() {
            file.read_exact(&mut found[..piece.len()])?;
            check(found.starts_with(piece), || "the disk gave wrong bytes".into())?;
        }
        std::fs::remove_file(&self.file)?;
        let hashing = timed(async {
            Ok(black_box(pieces().fold(Sha256::new(), Sha256::chain_update).finalize()))
        })
        .await?;
        Ok(if writing.time > hashing.time { writing } else { hashing })
    }
}
