//! A bare connection, for what no well-behaved client sends.

use reqwest::header::{HeaderMap, HeaderName};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::{Reply, Site};

/// Dropping it cuts the connection.
pub struct Wire {
    pub stream: BufReader<TcpStream>,
    request: String,
}

impl Site {
    /// Connects to the next replica.
    pub async fn connect(&self) -> Wire {
        self.try_connect().await.unwrap()
    }

    pub async fn try_connect(&self) -> std::io::Result<Wire> {
        let stream = TcpStream::connect(self.next_address()).await?;
        stream.set_nodelay(true)?;
        Ok(Wire { stream: BufReader::new(stream), request: String::new() })
    }

    /// Sends a request's head, with the path and the header lines exactly as given.
    pub async fn begin(&self, method: &str, path: &str, headers: &[&str]) -> Wire {
        let mut wire = self.connect().await;
        let signature = format!("Authorization: {}", self.credentials);
        let mut headers = headers.to_vec();
        headers.extend((!self.credentials.is_empty()).then_some(&*signature));
        let cookie = format!("Cookie: {}", self.cookie);
        headers.extend((!self.cookie.is_empty()).then_some(&*cookie));
        wire.head(method, &self.href(path), &headers).await;
        wire
    }

    /// Begins an upload, and waits until the server has passed its early checks and wants the body.
    pub async fn begin_upload(&self, method: &str, path: &str, headers: &[&str]) -> Wire {
        let mut wire =
            self.begin(method, path, &[headers, &["Expect: 100-continue"]].concat()).await;
        wire.reply().await.expect(100);
        wire
    }
}

impl Wire {
    pub async fn head(&mut self, method: &str, target: &str, headers: &[&str]) {
        self.request = format!("{method} {target}");
        let first = format!("{} HTTP/1.1\r\nHost: localhost", self.request);
        self.send([&[&*first], headers, &["\r\n"]].concat().join("\r\n")).await;
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.write_all(bytes.as_ref()).await.unwrap();
    }

    /// Reads one reply, `100 Continue` included, and a body of stated length.
    pub async fn reply(&mut self) -> Reply {
        let mut reply = self.reply_head().await;
        if reply.headers.contains_key("content-length") {
            let mut body = vec![0; reply.header("content-length").parse().unwrap()];
            self.stream.read_exact(&mut body).await.unwrap();
            reply.body = body.into();
        }
        reply
    }

    /// Reads a reply up to its body.
    pub async fn reply_head(&mut self) -> Reply {
        let mut lines = (&mut self.stream).lines();
        let first = lines.next_line().await.unwrap().expect("a reply");
        let status = first.split(' ').nth(1).unwrap().parse().unwrap();
        let mut headers = HeaderMap::new();
        while let Some((name, value)) = lines.next_line().await.unwrap().unwrap().split_once(": ") {
            headers.append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        }
        Reply { request: self.request.clone(), status, headers, body: Vec::new().into() }
    }

    /// All that comes until the connection ends, however it ends.
    pub async fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        _ = self.stream.read_to_end(&mut rest).await;
        rest
    }
}
