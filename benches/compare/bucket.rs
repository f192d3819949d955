//! The S3 requests, each as boto3 sends it.

use std::cell::RefCell;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    client::Connection,
    signature::{Keys, Payload, Signer, sha256},
    timing::{Until, timed_requests},
    work::Result,
};

/// Just one, since SeaweedFS has volumes for no more by default.
pub const BUCKET: &str = "/bench";
const EMPTY_SHA256: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Bucket(Signer);

impl Bucket {
    pub fn new(keys: &Keys) -> Self {
        Self(Signer::new(keys))
    }

    pub async fn create(&self, connection: &mut Connection) -> Result {
        self.call(connection, "PUT", BUCKET, &[], "").await.map(drop)
    }

    pub async fn put(&self, connection: &mut Connection, key: &str, payload: &Payload) -> Result {
        let target = format!("{BUCKET}/{key}");
        let checksum =
            [("x-amz-checksum-crc32", &*payload.crc32), ("x-amz-sdk-checksum-algorithm", "CRC32")];
        let headers = self.0.headers("PUT", &target, &payload.sha256, &checksum);
        connection.put_when_asked(&target, &headers, payload.offset, payload.length).await
    }

    /// The connections each take the next part when they are free.
    pub async fn put_in_parts(
        &self,
        connections: &mut [Connection],
        key: &str,
        parts: &[Payload],
    ) -> Result {
        let (start, algorithm) =
            (format!("{BUCKET}/{key}?uploads="), [("x-amz-checksum-algorithm", "CRC32")]);
        let answer = self.call(&mut connections[0], "POST", &start, &algorithm, "").await?;
        let id = encoded_element(&answer, "UploadId").ok_or("an upload has no id")?;
        let listed = RefCell::new(vec![String::new(); parts.len()]);
        let put = async |connection: &mut &mut Connection, index: usize| {
            let (number, part) = (index + 1, &parts[index]);
            self.put(connection, &format!("{key}?partNumber={number}&uploadId={id}"), part).await?;
            listed.borrow_mut()[index] = format!(
                "<Part><ETag>{}</ETag><PartNumber>{number}</PartNumber><ChecksumCRC32>{}</ChecksumCRC32></Part>",
                str::from_utf8(&connection.etag)?,
                part.crc32
            );
            Ok(())
        };
        timed_requests(&mut *connections, Until::Count(parts.len()), put).await?;
        let body = format!(
            r#"<CompleteMultipartUpload xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{}</CompleteMultipartUpload>"#,
            listed.take().concat()
        );
        let end = format!("{BUCKET}/{key}?uploadId={id}");
        self.call(&mut connections[0], "POST", &end, &[], &body).await.map(drop)
    }

    /// Checks that the object is `length` bytes of the content from `offset` on.
    pub async fn get(
        &self,
        connection: &mut Connection,
        key: &str,
        offset: usize,
        length: usize,
    ) -> Result {
        let target = format!("{BUCKET}/{key}");
        let headers =
            self.0.headers("GET", &target, EMPTY_SHA256, &[("x-amz-checksum-mode", "ENABLED")]);
        connection.get_with(&target, &headers, offset, length).await
    }

    pub async fn delete(&self, connection: &mut Connection, key: &str) -> Result {
        self.call(connection, "DELETE", &format!("{BUCKET}/{key}"), &[], "").await.map(drop)
    }

    /// All the pages, unparsed.
    pub async fn list(&self, connection: &mut Connection, folder: &str) -> Result<Vec<String>> {
        let (mut pages, mut from) = (Vec::new(), String::new());
        loop {
            let target = format!("{BUCKET}?{from}encoding-type=url&list-type=2&prefix={folder}%2F");
            let page = self.call(connection, "GET", &target, &[], "").await?;
            let token = encoded_element(&page, "NextContinuationToken");
            pages.push(page);
            let Some(token) = token else { return Ok(pages) };
            from = format!("continuation-token={token}&");
        }
    }

    async fn call(
        &self,
        connection: &mut Connection,
        method: &str,
        target: &str,
        more: &[(&str, &str)],
        body: &str,
    ) -> Result<String> {
        let headers = self.0.headers(method, target, &sha256(body), more);
        Ok(String::from_utf8(connection.call(method, target, &headers, body).await?)?)
    }
}

/// An element's text, fit for a query. Parsing a whole page would time the client.
fn encoded_element(xml: &str, name: &str) -> Option<String> {
    let (text, _) = xml.split_once(&format!("<{name}>"))?.1.split_once('<')?;
    (!text.is_empty()).then(|| utf8_percent_encode(text, RESERVED).to_string())
}
