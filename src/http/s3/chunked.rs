//! `aws-chunked`: a body in chunks that may be signed, and then a trailer.
//!
//! A chunk is passed on before its signature is checked. That is safe, because nothing is committed
//! until the whole body has ended without an error.

use bytes::Bytes;
use futures_util::TryStreamExt;
use sha2::{Digest, Sha256};

use super::{errors::bad_request, signature::ChunkSigner};
use crate::http::common::Problem;

const MAX_LINE_BYTES: usize = 1024;
const MAX_TRAILER_LINES: usize = 16;

pub(super) type Frames = futures_util::stream::BoxStream<'static, Result<Bytes, Problem>>;

pub(super) struct Decoder {
    source: Frames,
    ahead: Bytes,
    signer: Option<ChunkSigner>,
    /// What the chunk at hand has left.
    left: u64,
    /// That chunk's signature, and its hash so far.
    signed: Option<(String, Sha256)>,
}

impl Decoder {
    pub fn new(source: Frames, signer: Option<ChunkSigner>) -> Self {
        Self { source, ahead: Bytes::new(), signer, left: 0, signed: None }
    }

    /// `None` after the last chunk, when `trailer` is due.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Problem> {
        if self.left == 0 {
            let line = self.line().await?.ok_or_else(broken)?;
            let (size, signature) = line.split_once(";chunk-signature=").unwrap_or((&line, ""));
            self.left = u64::from_str_radix(size, 16).map_err(|_| broken())?;
            self.signed = self.signer.as_ref().map(|_| (signature.to_owned(), Sha256::new()));
            if self.left == 0 {
                return self.check_chunk().map(|()| None);
            }
        }
        if !self.fill().await? {
            return Err(broken());
        }
        let data = self.ahead.split_to(self.left.min(self.ahead.len() as u64) as usize);
        self.left -= data.len() as u64;
        self.signed.iter_mut().for_each(|(_, hash)| hash.update(&data));
        if self.left == 0 {
            self.line().await?.filter(String::is_empty).ok_or_else(broken)?;
            self.check_chunk()?;
        }
        Ok(Some(data))
    }

    /// Its fields, with their names in lower case. Clients differ in its blank lines.
    pub async fn trailer(&mut self) -> Result<Vec<(String, String)>, Problem> {
        let (mut fields, mut signature) = (Vec::new(), String::new());
        for _ in 0..MAX_TRAILER_LINES {
            let Some(line) = self.line().await? else {
                if let Some(signer) = self.signer.as_mut().filter(|_| !fields.is_empty()) {
                    let lines = fields.iter().map(|(name, value)| format!("{name}:{value}\n"));
                    signer.check_trailer(&lines.collect::<String>(), &signature)?;
                }
                return Ok(fields);
            };
            match line
                .split_once(':')
                .map(|(name, value)| (name.to_ascii_lowercase(), value.trim()))
            {
                Some((name, value)) if name == "x-amz-trailer-signature" => {
                    signature = value.to_owned()
                }
                Some((name, value)) => fields.push((name, value.to_owned())),
                None if line.is_empty() => {}
                None => break,
            }
        }
        Err(bad_request("MalformedTrailerError", "the body's trailer is malformed"))
    }

    fn check_chunk(&mut self) -> Result<(), Problem> {
        match self.signer.as_mut().zip(self.signed.take()) {
            Some((signer, (stated, hash))) => signer.check_chunk(hash, &stated),
            None => Ok(()),
        }
    }

    /// `false` at the end of the body.
    async fn fill(&mut self) -> Result<bool, Problem> {
        while self.ahead.is_empty() {
            let Some(data) = self.source.try_next().await? else { return Ok(false) };
            self.ahead = data;
        }
        Ok(true)
    }

    /// Without its ending. `None` at the end of the body.
    async fn line(&mut self) -> Result<Option<String>, Problem> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") && self.fill().await? {
            let end = self.ahead.iter().take(MAX_LINE_BYTES + 1).position(|&byte| byte == b'\n');
            let length = end.map_or(self.ahead.len(), |end| end + 1);
            if line.len() + length > MAX_LINE_BYTES {
                return Err(broken());
            }
            line.extend_from_slice(&self.ahead.split_to(length));
        }
        Ok((!line.is_empty()).then(|| String::from_utf8_lossy(line.trim_ascii_end()).into_owned()))
    }
}

fn broken() -> Problem {
    bad_request("IncompleteBody", "the body's chunks are malformed, or broke off")
}
