//! A bare HTTP/1.1 client. It shares the cores with the servers, so a general one would blur the ratios.

use std::{io::IoSlice, net::SocketAddr};

use bytes::{Buf, BytesMut};
use httparse::Status::Complete;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::work::{PIECE_BYTES, Result, check, content, pieces};

pub struct Connection {
    socket: TcpStream,
    received: BytesMut,
    /// Sent with each GET. Each ends in CRLF.
    pub get_headers: &'static str,
    /// Whether [`Self::put`] and [`Self::get`] speak WebHDFS.
    pub webhdfs: bool,
    /// Of the last response that had one.
    location: String,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Self {
            socket,
            received: BytesMut::new(),
            get_headers: "",
            webhdfs: false,
            location: String::new(),
        })
    }

    /// Uploads `length` bytes of [`content`] from `offset` on.
    pub async fn put(&mut self, path: &str, offset: usize, length: usize) -> Result {
        let target = if self.webhdfs { &self.begin_create(path).await? } else { path };
        let mut head = head("PUT", target, "", length);
        for piece in pieces(offset, length) {
            let sent =
                self.socket.write_vectored(&[head.as_bytes(), piece].map(IoSlice::new)).await?;
            let mut rest = Buf::chain(head.as_bytes(), piece);
            rest.advance(sent);
            self.socket.write_all_buf(&mut rest).await?;
            head.clear();
        }
        check_status("PUT", path, self.response(|_| ()).await?)
    }

    /// The first step of a WebHDFS upload. Gives the target of the second.
    async fn begin_create(&mut self, path: &str) -> Result<String> {
        let target = format!("/webhdfs/v1{path}?op=CREATE&overwrite=true");
        self.socket.write_all(head("PUT", &target, "", 0).as_bytes()).await?;
        let status = self.response(|_| ()).await?;
        let second = self.location.strip_prefix("http://localhost").filter(|_| status == 307);
        Ok(second.ok_or_else(|| format!("PUT {target} was answered {status}"))?.into())
    }

    /// Downloads a file, and checks that it is what [`Self::put`] sent.
    pub async fn get(&mut self, path: &str, offset: usize, length: usize) -> Result {
        let target = if self.webhdfs { &format!("/webhdfs/v1{path}?op=OPEN") } else { path };
        self.socket.write_all(head("GET", target, self.get_headers, 0).as_bytes()).await?;
        let (mut seen, mut same) = (0, true);
        let compare = |bytes: &[u8]| {
            for piece in bytes.chunks(PIECE_BYTES) {
                same &= piece == content(offset + seen, piece.len());
                seen += piece.len();
            }
        };
        check_status("GET", path, self.response(compare).await?)?;
        check(same && seen == length, || format!("GET {path} gave wrong bytes"))
    }

    /// Any other request, which must succeed. Each header ends in CRLF.
    pub async fn call(
        &mut self,
        method: &str,
        path: &str,
        headers: &str,
        body: &str,
    ) -> Result<Vec<u8>> {
        let request = head(method, path, headers, body.len()) + body;
        self.socket.write_all(request.as_bytes()).await?;
        let mut answer = Vec::new();
        check_status(method, path, self.response(|bytes| answer.extend_from_slice(bytes)).await?)?;
        Ok(answer)
    }

    async fn response(&mut self, mut sink: impl FnMut(&[u8])) -> Result<u16> {
        let (status, length, chunked) = loop {
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut response = httparse::Response::new(&mut headers);
            if let Complete(end) = response.parse(&self.received)? {
                let header =
                    |name| response.headers.iter().find(|h| h.name.eq_ignore_ascii_case(name));
                let length = header("content-length").map_or(&b"0"[..], |header| header.value);
                let length: usize = str::from_utf8(length)?.parse()?;
                if let Some(location) = header("location") {
                    self.location = str::from_utf8(location.value)?.into();
                }
                let head = (response.code, length, header("transfer-encoding").is_some());
                self.received.advance(end);
                break head;
            }
            self.receive(0).await?;
        };
        self.body(length, &mut sink).await?;
        let mut more = chunked;
        while more {
            match httparse::parse_chunk_size(&self.received).map_err(|_| "a bad chunk size")? {
                Complete((end, length)) => {
                    self.received.advance(end);
                    self.body(length as usize, &mut sink).await?;
                    self.body("\r\n".len(), &mut |_| ()).await?;
                    more = length > 0;
                }
                httparse::Status::Partial => self.receive(0).await?,
            }
        }
        Ok(status.ok_or("a response without a status")?)
    }

    async fn body(&mut self, mut left: usize, sink: &mut impl FnMut(&[u8])) -> Result {
        while left > 0 {
            if self.received.is_empty() {
                self.receive(left).await?;
            }
            let length = left.min(self.received.len());
            sink(&self.received[..length]);
            self.received.advance(length);
            left -= length;
        }
        Ok(())
    }

    async fn receive(&mut self, expected: usize) -> Result {
        self.received.reserve(expected.clamp(16 << 10, 256 << 10));
        let count = self.socket.read_buf(&mut self.received).await?;
        check(count > 0, || "the server closed the connection".into())
    }
}

fn head(method: &str, path: &str, headers: &str, length: usize) -> String {
    format!(
        "{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{headers}\r\n"
    )
}

fn check_status(method: &str, path: &str, status: u16) -> Result {
    check((200..300).contains(&status), || format!("{method} {path} was answered {status}"))
}
