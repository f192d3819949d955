//! ListParts and ListMultipartUploads.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;

use super::upload::{Plan, as_upload_error, find_unfinished, upload_id};
use crate::{
    api::Upload,
    auth::name_in,
    http::{
        common::HttpResult,
        s3::{
            checksums,
            key::key_of,
            listing::{Selection, compose},
            request::S3Request,
            xml::Xml,
        },
    },
    memory,
};

const MAX_LISTED_PARTS: usize = 1000;
/// A page of uploads whose keys are as long as they may be.
const ROOM: usize = 8 << 20;

pub async fn parts(req: &S3Request) -> HttpResult {
    let (head, upload) = (&req.head, find_unfinished(req).await?);
    let after = head.numeric_option("part-number-marker")?.unwrap_or(0);
    let limit = head
        .numeric_option::<u32>("max-parts")?
        .map_or(MAX_LISTED_PARTS, |it| MAX_LISTED_PARTS.min(it as usize));
    let found = req.files.uploaded_parts(upload.id, after, limit + 1).await;
    let found = found.map_err(|error| as_upload_error(error.into()))?;
    let (parts, mut xml) = (&found[..found.len().min(limit)], Xml::new("ListPartsResult"));
    xml.text("Bucket", &head.bucket).text("Key", &head.key);
    describe(&mut xml, &upload);
    xml.value("PartNumberMarker", after).value("MaxParts", limit);
    xml.value("NextPartNumberMarker", parts.last().map_or(after, |last| last.number));
    xml.value("IsTruncated", found.len() > limit && limit > 0);
    for part in parts {
        xml.group("Part", |xml| {
            xml.value("PartNumber", part.number)
                .time("LastModified", part.modified)
                .value("Size", part.size);
            if let Some(sums) = &part.checksums {
                xml.etag(&hex::encode(sums.md5));
                sums.chosen.iter().for_each(|checksum| checksums::add_element(xml, checksum, 0));
            }
        });
    }
    Ok(xml.respond())
}

pub async fn uploads(req: &S3Request) -> HttpResult {
    let (head, bucket) = (&req.head, req.bucket().await?);
    let selection = Selection::of(head, "max-uploads")?;
    let marker = head.option("key-marker").unwrap_or_default();
    let id_marker =
        head.option("upload-id-marker").filter(|it| !it.is_empty() && !marker.is_empty());
    let (floor, composed_marker) = (selection.floor_after(marker), compose(marker));
    // By key and id. A common prefix has no upload.
    let mut first: BTreeMap<(String, String), (String, Option<Upload>)> = BTreeMap::new();
    let mut all = req.files.multipart_uploads(&bucket.path).await?;
    while let Some(upload) = all.try_next().await? {
        let (key, id) = (key_of(&upload.path), upload_id(&upload));
        let composed = compose(&key);
        let prefix = selection.common_prefix(&key, &composed).map(str::to_owned);
        let follows_id = composed == composed_marker
            && prefix.is_none()
            && id_marker.is_some_and(|it| *id > *it);
        if !selection.includes(&composed)
            || !follows_id && floor.as_ref().is_none_or(|floor| composed < *floor)
        {
            continue;
        }
        memory::grow_to(ROOM / MAX_LISTED_PARTS * first.len())?;
        match prefix {
            Some(prefix) => first.insert((compose(&prefix), String::new()), (prefix, None)),
            None => first.insert((composed, id), (key, Some(upload))),
        };
        if first.len() > selection.limit + 1 {
            first.pop_last();
        }
    }
    let is_truncated =
        first.len() > selection.limit && first.pop_last().is_some() && selection.limit > 0;
    let mut xml = Xml::new("ListMultipartUploadsResult");
    xml.text("Bucket", &head.bucket).text("KeyMarker", &selection.show(marker));
    xml.text("UploadIdMarker", id_marker.unwrap_or_default());
    if let Some(((_, id), (key, _))) = first.last_key_value() {
        xml.text("NextKeyMarker", &selection.show(key)).text("NextUploadIdMarker", id);
    }
    selection.describe(&mut xml, "MaxUploads", is_truncated);
    let (uploads, prefixes): (Vec<_>, Vec<_>) =
        first.into_values().partition(|(_, upload)| upload.is_some());
    for (key, upload) in uploads.iter().filter_map(|(key, upload)| Some((key, upload.as_ref()?))) {
        xml.group("Upload", |xml| {
            describe(
                xml.text("Key", &selection.show(key)).time("Initiated", upload.created),
                upload,
            );
        });
    }
    prefixes.iter().for_each(|(prefix, _)| selection.add_common_prefix(&mut xml, prefix));
    Ok(xml.respond())
}

fn describe(xml: &mut Xml, upload: &Upload) {
    let maker = upload.maker.as_deref().map(name_in);
    xml.text("UploadId", &upload_id(upload)).person("Initiator", maker).person("Owner", maker);
    xml.text("StorageClass", "STANDARD");
    if let Some(Plan { algorithm, is_composite }) = Plan::of(upload) {
        xml.text("ChecksumAlgorithm", checksums::name(algorithm));
        xml.text("ChecksumType", checksums::type_name(is_composite));
    }
}
