//! A bare HTTP/1.1 client. It shares the cores with the servers, so a general one would blur the ratios.

use std::{io::IoSlice, net::SocketAddr};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::{Buf, BytesMut};
use httparse::Status::Complete;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    archive::ZipCheck,
    content::{PIECE_BYTES, content, pieces},
    work::{Result, TUS_PART_MIB, check},
};

pub struct Connection {
    socket: TcpStream,
    received: BytesMut,
    /// Of the last response.
    location: Vec<u8>,
    cookie: Vec<u8>,
    pub etag: Vec<u8>,
    /// Sent with each GET. Each ends in CRLF.
    pub get_headers: &'static str,
    /// Whether [`Self::put`] and [`Self::get`] speak WebHDFS.
    pub webhdfs: bool,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Self {
            socket,
            received: BytesMut::new(),
            location: Vec::new(),
            cookie: Vec::new(),
            etag: Vec::new(),
            get_headers: "",
            webhdfs: false,
        })
    }

    /// Uploads `length` bytes of [`content`] from `offset` on.
    pub async fn put(&mut self, path: &str, offset: usize, length: usize) -> Result {
        let target = if self.webhdfs { &self.begin_create(path).await? } else { path };
        self.send("PUT", target, "", offset, length).await
    }

    /// The same, but the body waits until the server asks for it.
    pub async fn put_when_asked(
        &mut self,
        path: &str,
        headers: &str,
        offset: usize,
        length: usize,
    ) -> Result {
        if length == 0 {
            return self.call("PUT", path, headers, "").await.map(drop);
        }
        let head = head("PUT", path, &format!("{headers}Expect: 100-continue\r\n"), length);
        self.socket.write_all(head.as_bytes()).await?;
        let status = self.response(|_| ()).await?;
        check(status == 100, || format!("PUT {path} was answered {status}"))?;
        for piece in pieces(offset, length) {
            self.socket.write_all(piece).await?;
        }
        check_status("PUT", path, self.response(|_| ()).await?)
    }

    /// Adds `length` bytes of [`content`] to a file that has the first `offset`.
    pub async fn append(&mut self, path: &str, offset: usize, length: usize) -> Result {
        self.send("POST", &format!("{path}?append"), "", offset, length).await
    }

    /// Uploads the first `length` bytes of [`content`] by tus.
    pub async fn put_in_parts(&mut self, path: &str, length: usize) -> Result {
        const VERSION: &str = "Tus-Resumable: 1.0.0\r\n";
        const PART_BYTES: usize = TUS_PART_MIB << 20;
        let path = STANDARD.encode(path);
        let headers =
            format!("{VERSION}Upload-Length: {length}\r\nUpload-Metadata: path {path}\r\n");
        self.call("POST", "/-/uploads", &headers, "").await?;
        let url = String::from_utf8(self.location.clone())?;
        for offset in (0..length).step_by(PART_BYTES) {
            let headers = format!(
                "{VERSION}Upload-Offset: {offset}\r\nContent-Type: application/offset+octet-stream\r\n"
            );
            self.send("PATCH", &url, &headers, offset, PART_BYTES.min(length - offset)).await?;
        }
        Ok(())
    }

    async fn send(
        &mut self,
        method: &str,
        path: &str,
        headers: &str,
        offset: usize,
        length: usize,
    ) -> Result {
        let mut head = head(method, path, headers, length);
        for piece in pieces(offset, length) {
            let sent =
                self.socket.write_vectored(&[head.as_bytes(), piece].map(IoSlice::new)).await?;
            let mut rest = Buf::chain(head.as_bytes(), piece);
            rest.advance(sent);
            self.socket.write_all_buf(&mut rest).await?;
            head.clear();
        }
        check_status(method, path, self.response(|_| ()).await?)
    }

    /// Sends cassdav's form, and gives the header that a browser would send from then on.
    pub async fn sign_in(&mut self, form: &str) -> Result<String> {
        let request = head("POST", "/-/sign-in", "", form.len()) + form;
        self.socket.write_all(request.as_bytes()).await?;
        let status = self.response(|_| ()).await?;
        let (cookie, _) = (str::from_utf8(&self.cookie)?.split_once(';'))
            .ok_or_else(|| format!("signing in was answered {status}"))?;
        Ok(format!("Cookie: {cookie}\r\n"))
    }

    /// The first step of a WebHDFS upload. Gives the target of the second.
    async fn begin_create(&mut self, path: &str) -> Result<String> {
        let target = format!("/webhdfs/v1{path}?op=CREATE&overwrite=true");
        self.socket.write_all(head("PUT", &target, "", 0).as_bytes()).await?;
        let status = self.response(|_| ()).await?;
        let second = str::from_utf8(&self.location)?
            .strip_prefix("http://localhost")
            .filter(|_| status == 307);
        Ok(second.ok_or_else(|| format!("PUT {target} was answered {status}"))?.into())
    }

    /// Downloads a file, and checks that it is what [`Self::put`] sent.
    pub async fn get(&mut self, path: &str, offset: usize, length: usize) -> Result {
        let target = if self.webhdfs { &format!("/webhdfs/v1{path}?op=OPEN") } else { path };
        self.get_with(target, self.get_headers, offset, length).await
    }

    pub async fn get_with(
        &mut self,
        path: &str,
        headers: &str,
        offset: usize,
        length: usize,
    ) -> Result {
        let (mut seen, mut same) = (0, true);
        let compare = |bytes: &[u8]| {
            for piece in bytes.chunks(PIECE_BYTES) {
                same &= piece == content(offset + seen, piece.len());
                seen += piece.len();
            }
        };
        self.stream("GET", path, headers, "", compare).await?;
        check(same && seen == length, || format!("GET {path} gave wrong bytes"))
    }

    /// Downloads a folder of `files`, each of which is the first `length` bytes of [`content`].
    pub async fn get_zip(&mut self, folder: &str, files: usize, length: usize) -> Result {
        let (path, mut zip) = (format!("{folder}?zip"), ZipCheck::new(length));
        self.stream("GET", &path, "", "", |bytes| zip.take(bytes)).await?;
        check(zip.is_whole(files), || format!("GET {path} gave wrong bytes"))
    }

    /// A COPY or a MOVE.
    pub async fn transfer(&mut self, method: &str, from: &str, to: &str) -> Result {
        let headers = format!("Destination: http://localhost{to}\r\n");
        self.call(method, from, &headers, "").await.map(drop)
    }

    /// Any other request, which must succeed. Each header ends in CRLF.
    pub async fn call(
        &mut self,
        method: &str,
        path: &str,
        headers: &str,
        body: &str,
    ) -> Result<Vec<u8>> {
        let mut answer = Vec::new();
        self.stream(method, path, headers, body, |bytes| answer.extend_from_slice(bytes)).await?;
        Ok(answer)
    }

    /// The same, with the answer handed on as it arrives.
    pub async fn stream(
        &mut self,
        method: &str,
        path: &str,
        headers: &str,
        body: &str,
        sink: impl FnMut(&[u8]),
    ) -> Result {
        let request = head(method, path, headers, body.len()) + body;
        self.socket.write_all(request.as_bytes()).await?;
        check_status(method, path, self.response(sink).await?)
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
                let head = (response.code, length, header("transfer-encoding").is_some());
                self.location = header("location").map_or(Vec::new(), |header| header.value.into());
                self.cookie = header("set-cookie").map_or(Vec::new(), |header| header.value.into());
                self.etag = header("etag").map_or(Vec::new(), |header| header.value.into());
                self.received.advance(end);
                break head;
            }
            self.receive().await?;
        };
        if length > 0 && self.received.is_empty() {
            // dufs holds a body back until its head is acknowledged, which would take 40 ms.
            self.socket.set_quickack(true)?;
        }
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
                httparse::Status::Partial => self.receive().await?,
            }
        }
        Ok(status.ok_or("a response without a status")?)
    }

    async fn body(&mut self, mut left: usize, sink: &mut impl FnMut(&[u8])) -> Result {
        while left > 0 {
            if self.received.is_empty() {
                self.receive().await?;
            }
            let length = left.min(self.received.len());
            sink(&self.received[..length]);
            self.received.advance(length);
            left -= length;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result {
        // This reuses the buffer from its start, so small answers touch little of it.
        self.received.reserve(256 << 10);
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
