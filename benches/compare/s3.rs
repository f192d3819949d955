//! The work as S3 requests, the same for every server.

use std::{cell::Cell, net::SocketAddr, time::Duration};

use async_trait::async_trait;
use percent_encoding::percent_decode_str;
use tokio::sync::OnceCell;

use crate::{
    bucket::Bucket,
    client::Connection,
    content::{SMALL_BYTES, file_name},
    signature::{Keys, Payload},
    site::{FILLING_CONNECTIONS, Site},
    timing::{Sample, Until, timed, timed_requests},
    work::{Contender, Result, S3_PART_MIB, S3_PARTS_AT_ONCE, Sizes, Work, check},
};

/// More than a round sends.
const SMALL_PAYLOADS: usize = 30_000;
const LISTED_FOLDER: &str = "listed";

pub struct S3 {
    site: Site,
    keys: Keys,
    sizes: Sizes,
    /// How long it may take to store the keys that are listed.
    fill_time: Duration,
    /// Where the next upload starts in the content. Garage would not store the same bytes twice.
    unused_offset: Cell<usize>,
    /// The offset of its first object.
    working_set: OnceCell<usize>,
    large_object: OnceCell<usize>,
    listed_keys: OnceCell<usize>,
}

impl S3 {
    pub fn new(address: SocketAddr, keys: Keys, sizes: Sizes, fill_time: Duration) -> Self {
        let site = Site::new(address, sizes.connections, SMALL_BYTES);
        let (unused_offset, working_set, large_object, listed_keys) = Default::default();
        Self { site, keys, sizes, fill_time, unused_offset, working_set, large_object, listed_keys }
    }

    /// Gives the offset that names the new objects' folder.
    async fn put_small(
        &self,
        bucket: &Bucket,
        payloads: usize,
        until: Until,
    ) -> Result<(usize, Sample)> {
        let first = self.unused_offset.get();
        let payloads: Vec<_> =
            (0..payloads).map(|at| Payload::of(first + at, SMALL_BYTES)).collect();
        let payload = |number: usize| &payloads[number % payloads.len()];
        let put = async |connection: &mut _, number| {
            bucket.put(connection, &small_key(first, number), payload(number)).await
        };
        let get = async |connection: &mut _, number| {
            let key = small_key(first, number);
            bucket.get(connection, &key, payload(number).offset, SMALL_BYTES).await
        };
        let sample = timed_requests(self.site.connect_all().await?, until, put).await?;
        self.unused_offset.set(first + sample.count);
        timed_requests(self.site.connect_all().await?, Until::Count(sample.count), get).await?;
        Ok((first, sample))
    }

    async fn get_small(&self, bucket: &Bucket) -> Result<Sample> {
        let Sizes { working_set, round_time, .. } = self.sizes;
        let fill = async || {
            self.put_small(bucket, working_set, Until::Count(working_set)).await.map(|made| made.0)
        };
        let first = *self.working_set.get_or_try_init(fill).await?;
        let get = async |connection: &mut _, _| {
            let number = fastrand::usize(..working_set);
            bucket.get(connection, &small_key(first, number), first + number, SMALL_BYTES).await
        };
        timed_requests(self.site.connect_all().await?, Until::Elapsed(round_time), get).await
    }

    /// Gives the offset that names the new object.
    async fn put_in_parts(&self, bucket: &Bucket) -> Result<(usize, Sample)> {
        const PART_BYTES: usize = S3_PART_MIB << 20;
        let offset = self.unused_offset.replace(self.unused_offset.get() + 1);
        let length = self.sizes.large_bytes();
        let part = |at| Payload::of(offset + at, PART_BYTES.min(length - at));
        let parts: Vec<_> = (0..length).step_by(PART_BYTES).map(part).collect();
        let mut connections =
            Site { connections: S3_PARTS_AT_ONCE, ..self.site }.connect_all().await?;
        Ok((
            offset,
            timed(bucket.put_in_parts(&mut connections, &large_key(offset), &parts)).await?,
        ))
    }

    async fn get_large(&self, bucket: &Bucket, offset: usize) -> Result<Sample> {
        let (mut connection, key) = (self.site.connect().await?, large_key(offset));
        timed(bucket.get(&mut connection, &key, offset, self.sizes.large_bytes())).await
    }

    /// Gives how many keys there was time for.
    async fn fill_listed(&self, bucket: &Bucket) -> Result<usize> {
        let empty = Payload::of(0, 0);
        let put = async |connection: &mut _, number| {
            bucket.put(connection, &listed_key(number), &empty).await
        };
        let connections =
            Site { connections: FILLING_CONNECTIONS, ..self.site }.connect_all().await?;
        let until = Until::Either(self.sizes.keys, self.fill_time);
        Ok(timed_requests(connections, until, put).await?.count)
    }

    /// Counts keys, so that a listing of fewer can be compared.
    async fn list(&self, bucket: &Bucket) -> Result<Sample> {
        let count = *self.listed_keys.get_or_try_init(|| self.fill_listed(bucket)).await?;
        let (mut connection, mut pages) = (self.site.connect().await?, Vec::new());
        let list =
            async { bucket.list(&mut connection, LISTED_FOLDER).await.map(|all| pages = all) };
        let sample = timed(list).await?;
        verify_listing(&pages, count).and(Ok(Sample { count, ..sample }))
    }
}

/// Makes the bucket, and fails unless it can store.
pub async fn prepare(address: SocketAddr, keys: &Keys) -> Result {
    let bucket = Bucket::new(keys);
    // An earlier try may have made it.
    let _ = bucket.create(&mut Connection::open(address).await?).await;
    bucket
        .put(&mut Connection::open(address).await?, "ready", &Payload::of(0, SMALL_BYTES + 1))
        .await
}

fn small_key(first_offset: usize, number: usize) -> String {
    format!("small-{first_offset}/{}", file_name(number))
}

fn large_key(offset: usize) -> String {
    format!("large-{offset}")
}

fn listed_key(number: usize) -> String {
    format!("{LISTED_FOLDER}/{}", file_name(number))
}

fn verify_listing(pages: &[String], count: usize) -> Result {
    let mut keys = Vec::new();
    for page in pages {
        let page = roxmltree::Document::parse(page)?;
        let texts =
            page.descendants().filter(|node| node.has_tag_name("Key")).flat_map(|node| node.text());
        keys.extend(texts.map(|key| percent_decode_str(key).decode_utf8_lossy().into_owned()));
    }
    check(keys.len() == count, || format!("a listing has {} of {count} keys", keys.len()))?;
    let mut expected: Vec<_> = (0..count).map(listed_key).collect();
    expected.sort();
    check(keys == expected, || "a listing has wrong keys, or the wrong order".into())
}

#[async_trait(?Send)]
impl Contender for S3 {
    async fn run(&self, work: Work) -> Result<Sample> {
        let bucket = &Bucket::new(&self.keys);
        match work {
            Work::PutSmall(_) => {
                let until = Until::Elapsed(self.sizes.round_time);
                Ok(self.put_small(bucket, SMALL_PAYLOADS, until).await?.1)
            }
            Work::GetSmall(_) => self.get_small(bucket).await,
            Work::GetLarge => {
                let upload = async || self.put_in_parts(bucket).await.map(|made| made.0);
                self.get_large(bucket, *self.large_object.get_or_try_init(upload).await?).await
            }
            Work::Multipart => {
                let (offset, sample) = self.put_in_parts(bucket).await?;
                self.get_large(bucket, offset).await?;
                bucket.delete(&mut self.site.connect().await?, &large_key(offset)).await?;
                Ok(sample)
            }
            Work::ListKeys => self.list(bucket).await,
            _ => Err(format!("S3 has no {work:?}").into()),
        }
    }
}
