//! CompleteMultipartUpload.

use md5::{Digest, Md5};
use roxmltree::Node;

use super::upload::{Plan, as_upload_error, find, missing};
use crate::{
    Entry, ErrorKind,
    api::{
        Algorithm, Checksum, Completion, ObjectChecksums, Upload, UploadedPart, limits::MAX_PARTS,
    },
    http::{
        common::{HttpResult, Problem, own_origin, xml::children},
        s3::{
            checksums,
            conditions::{self, Stated},
            errors::{bad_request, invalid_request},
            payload::{Checksummed, Payload, RawBody},
            read::{add_checksum_elements, add_version},
            request::S3Request,
            xml::{self, Xml},
        },
    },
};

/// Of each part but the last.
const MIN_PART_BYTES: u64 = 5 << 20;

/// A part as the request lists it.
struct Listed {
    number: u32,
    /// `None` if its ETag is no MD5.
    md5: Option<[u8; 16]>,
    checksums: Vec<(Algorithm, String)>,
}

pub async fn complete(req: &S3Request, body: RawBody) -> HttpResult {
    let upload = find(req).await?;
    let listed = parse_list(&Payload::new(req, body, Checksummed::Object)?.text().await?)?;
    let mut md5 = Md5::new();
    listed.iter().for_each(|part| md5.update(part.md5.unwrap_or_default()));
    let whole =
        ObjectChecksums { md5: md5.finalize().into(), parts: listed.len() as u32, chosen: None };
    let entry = match join(req, &upload, &listed, whole.clone()).await {
        Ok(entry) => entry,
        // A client that missed the answer sends the same list again.
        Err(problem) if problem.kind() == Some(ErrorKind::NotFound) => {
            let is_published = find(req).await?.published;
            let is_same = |it: &ObjectChecksums| (it.md5, it.parts) == (whole.md5, whole.parts);
            let found = req.find(&upload.path).await?;
            found
                .filter(|it| is_published && it.object_checksums.as_deref().is_some_and(is_same))
                .ok_or_else(missing)?
        }
        Err(problem) => {
            return Err(conditions::explain(req, &upload.path, as_upload_error(problem)).await);
        }
    };
    let mut xml = Xml::new("CompleteMultipartUploadResult");
    xml.text("Location", &(own_origin(&req.head.parts) + req.head.parts.uri.path()));
    xml.text("Bucket", &req.head.bucket).text("Key", &req.head.key).etag(&entry.object_etag());
    add_checksum_elements(&mut xml, &entry);
    let mut response = xml.respond();
    add_version(response.headers_mut(), &entry);
    Ok(response)
}

fn parse_list(text: &str) -> Result<Vec<Listed>, Problem> {
    let document = xml::parse(text, "CompleteMultipartUpload")?;
    let parse = |part: Node| {
        let named = xml::number(part, "PartNumber")?.zip(xml::text(part, "ETag"));
        let (number, etag) =
            named.ok_or_else(|| xml::malformed("each Part needs a PartNumber and an ETag"))?;
        let mut checksums = Vec::new();
        for child in children(part) {
            let value = child.text().unwrap_or_default().trim();
            if let Some(name) =
                xml::name(child).strip_prefix("Checksum").filter(|_| !value.is_empty())
            {
                checksums.push((checksums::named(name)?, value.to_owned()));
            }
        }
        Ok(Listed {
            number,
            md5: hex::decode_to_array(etag.trim().trim_matches('"')).ok(),
            checksums,
        })
    };
    let listed = xml::all(document.root_element(), "Part")
        .map(parse)
        .collect::<Result<Vec<_>, Problem>>()?;
    if !(1..=MAX_PARTS as usize).contains(&listed.len()) {
        return Err(xml::malformed(format!("list 1 to {MAX_PARTS} parts")));
    } else if !listed.is_sorted_by(|one, next| one.number < next.number) {
        return Err(bad_request(
            "InvalidPartOrder",
            "list the parts in the order of their numbers, each once",
        ));
    }
    Ok(listed)
}

async fn join(
    req: &S3Request,
    upload: &Upload,
    listed: &[Listed],
    whole: ObjectChecksums,
) -> Result<Entry, Problem> {
    let uploaded = req.files.uploaded_parts(upload.id, 0, usize::MAX).await?;
    let parts =
        listed.iter().map(|it| uploaded_as(&uploaded, it)).collect::<Result<Vec<_>, _>>()?;
    if let Some(part) = parts.iter().rev().skip(1).find(|part| part.size < MIN_PART_BYTES) {
        let detail = format!(
            "part {} has {} bytes, and all but the last need {MIN_PART_BYTES}",
            part.number, part.size
        );
        return Err(bad_request("EntityTooSmall", detail));
    }
    let size: u64 = parts.iter().map(|part| part.size).sum();
    if req.head.numeric_header::<u64>("x-amz-mp-object-size")?.is_some_and(|stated| stated != size)
    {
        return Err(invalid_request(format!(
            "the parts have {size} bytes, and x-amz-mp-object-size differs"
        )));
    }
    let completion = Completion {
        checksums: Some(ObjectChecksums {
            chosen: checksum_of_parts(req, upload, &parts)?,
            ..whole
        }),
        parts: parts.iter().map(|part| (part.number, part.tag)).collect(),
        conditions: Stated::of(&req.head, "")?.for_commit(),
    };
    Ok(req.files.complete_upload(upload.id, completion).await?.entry)
}

fn uploaded_as<'a>(
    uploaded: &'a [UploadedPart],
    listed: &Listed,
) -> Result<&'a UploadedPart, Problem> {
    let fits = |sums: &ObjectChecksums| {
        let is_its = |(algorithm, value): &(Algorithm, String)| {
            sums.chosen
                .as_ref()
                .is_some_and(|it| it.algorithm == *algorithm && checksums::encode(it) == *value)
        };
        Some(sums.md5) == listed.md5 && listed.checksums.iter().all(is_its)
    };
    let found = uploaded
        .binary_search_by_key(&listed.number, |part| part.number)
        .ok()
        .map(|index| &uploaded[index]);
    found.filter(|part| part.checksums.as_deref().is_some_and(fits)).ok_or_else(|| {
        bad_request(
            "InvalidPart",
            format!("no part {} has that ETag and that checksum", listed.number),
        )
    })
}

/// The one that the upload began with, or else the one that the request states.
fn checksum_of_parts(
    req: &S3Request,
    upload: &Upload,
    parts: &[&UploadedPart],
) -> Result<Option<Checksum>, Problem> {
    let stated = checksums::stated(&req.head.parts.headers)?;
    let kind = req.head.header(checksums::TYPE_HEADER)?;
    let of_stated = stated.as_ref().map(|(algorithm, value)| Plan {
        algorithm: *algorithm,
        is_composite: value.contains('-') || kind == Some(checksums::type_name(true)),
    });
    let Some(Plan { algorithm, is_composite }) = Plan::of(upload).or(of_stated) else {
        return Ok(None);
    };
    let of_part = |part: &'_ &UploadedPart| {
        let checksum =
            part.checksums.as_ref()?.chosen.clone().filter(|it| it.algorithm == algorithm)?;
        Some((part.size, checksum))
    };
    let fits = of_stated.is_none_or(|it| it.algorithm == algorithm)
        && kind.is_none_or(|it| it.eq_ignore_ascii_case(checksums::type_name(is_composite)));
    let of_parts: Option<Vec<_>> = parts.iter().map(of_part).collect();
    let whole =
        of_parts.filter(|_| fits).and_then(|it| checksums::of_parts(algorithm, is_composite, &it));
    let whole = whole
        .ok_or_else(|| invalid_request("the upload did not begin with that kind of checksum"))?;
    stated
        .iter()
        .try_for_each(|(_, value)| checksums::require_equal(&whole, parts.len() as u32, value))?;
    Ok(Some(whole))
}
