//! Adding a part: an append that lands only at the offset for which it was sent.

use futures_util::StreamExt;
use sha2::Sha256;
use uuid::Uuid;

use super::{
    discard,
    staged::{self, StagedUpload, location_of, overtaken},
    stretches::Stretches,
};
use crate::{
    ByteStream, Conditions, Digest, Error, ErrorKind, Result,
    api::{PartOptions, Upload, UploadKind, time::from_unix_millis},
    engine::{
        commit::Abort,
        content::{Hashers, Incoming, resume_sha256},
        ops::{Ops, room::Room},
        tree::{Location, edit},
        txn::claims,
    },
    format::StoredUpload,
};

pub(crate) async fn extend(
    ops: &Ops,
    id: Uuid,
    body: ByteStream,
    PartOptions { offset, length, expected, conditions }: PartOptions,
) -> Result<Upload> {
    let at = location_of(id);
    let mut upload = StagedUpload::read(ops, &at).await?;
    if !matches!(upload.state.kind, UploadKind::Sequential | UploadKind::Partial) {
        let message = "this upload is made of others, and takes no bytes itself";
        return Err(Error::new(ErrorKind::Forbidden, message));
    }
    require_offset(&upload, offset)?;
    require_no_new_condition(&upload.state, &conditions)?;
    let end = offset.saturating_add(expected.size.unwrap_or(0));
    ops.contents.size_limit(0).check(end.max(length.unwrap_or(0)))?;
    require_within(upload.state.length.or(length), end)?;
    // An upload that has begun with its length has been let in, and is judged again as it ends.
    let body = match upload.state.length {
        Some(_) => body,
        None => {
            let rest = length.map(|length| length - offset).or(expected.size);
            Room::for_body(ops, &upload.state.path, offset, rest, body).await?
        }
    };
    if let Some(length) = length.filter(|_| length != upload.state.length) {
        upload = ops.retry_on_conflict(|| fix_length(ops, &at, offset, length)).await?;
    }

    // Clients send the same headers with every request, and so the whole file's digest too.
    let mut digests = expected.digests;
    digests.retain(|digest| !upload.state.digests.contains(digest));
    let stretches =
        Stretches::of(ending_within(upload.state.length, offset, body), digests.is_empty());
    let outcome: Result<()> = async {
        while let Some(stretch) = stretches.next().await? {
            upload = add_stretch(ops, &at, &upload, stretch, &digests, &stretches).await?;
        }
        Ok(())
    }
    .await;
    match outcome {
        Ok(()) if upload.offset() == offset => Hashers::for_new_file(&digests, false).verify()?,
        // A digest came after the body, of which some is stored by now.
        Err(error) if error.kind() == ErrorKind::DigestMismatch && upload.offset() != offset => {
            return discard(ops, id, error).await;
        }
        outcome => outcome?,
    }
    Ok(upload.describe())
}

async fn fix_length(
    ops: &Ops,
    at: &Location,
    offset: u64,
    length: u64,
) -> Result<StagedUpload, Abort> {
    let span = ops.upload_expiry;
    edit::dentry(&ops.committer, at, move |draft, at| {
        let old = staged::get(draft, at)?;
        require_offset(&old, offset)?;
        let mut new = old.clone();
        match new.state.length.replace(length) {
            Some(fixed) if fixed != length => {
                let message = format!("the upload's length is {fixed}, and cannot change");
                Err(Error::invalid(message).into())
            }
            _ => staged::put(draft, at, Some(old), new, span),
        }
    })
    .await
}

async fn add_stretch(
    ops: &Ops,
    at: &Location,
    base: &StagedUpload,
    stretch: ByteStream,
    digests: &[Digest],
    source: &Stretches,
) -> Result<StagedUpload> {
    let contents = &ops.contents;
    let claim = ops.retry_on_conflict(|| contents.claim_extent(&at.dir));
    let (record, claim) = tokio::try_join!(base.record(ops), claim)?;
    let before = match &record {
        Some((_, record)) => resume_sha256(&record.hash_state)?,
        None => Sha256::default(),
    };
    let incoming = Incoming::new(stretch, None, contents.size_limit(base.offset()))?;
    let extent = contents.write_extent(claim, incoming, Hashers::for_append(digests, before)).await;
    // That it broke off says more than that it fails its digest.
    if let Err(error) = source.require_unbroken().await
        && (!digests.is_empty() || error.kind() == ErrorKind::DigestMismatch)
    {
        return Err(error);
    }
    let mut extent = extent?;
    extent.hashers = Hashers::continuing(extent.hashers.whole);
    let content = contents.write_record(&mut extent, record.as_ref()).await?;

    let (claim_ref, span) = (extent.claim.claim_ref, ops.upload_expiry);
    let added = ops.retry_on_conflict(|| {
        let (content, built_on) = (content.clone(), base.inode.content.clone());
        edit::dentry_and_rows(&ops.committer, at, [claim_ref.key()], move |draft, at| {
            let old = staged::get(draft, at)?;
            if old.inode.content != built_on || old.state.published {
                return Err(overtaken().into());
            }
            require_within(old.state.length, content.size)?;
            claims::redeem(draft, Some(claim_ref))?;
            let mut new = old.clone();
            new.inode.content = Some(content.clone());
            staged::put(draft, at, Some(old), new, span)
        })
    });
    let added = added.await?;
    extent.claim.disarm();
    Ok(added)
}

fn require_no_new_condition(known: &StoredUpload, stated: &Conditions) -> Result<()> {
    let known_date = known.if_unmodified_since.map(from_unix_millis);
    if stated.if_match.is_some() && stated.if_match != known.if_match
        || stated.if_none_match.is_some() && stated.if_none_match != known.if_none_match
        || stated.if_unmodified_since.is_some() && stated.if_unmodified_since != known_date
        || !stated.lists.is_empty() && known.lists.is_empty()
    {
        return Err(Error::invalid("state a condition when the upload begins, not with a part"));
    }
    Ok(())
}

fn require_offset(upload: &StagedUpload, offset: u64) -> Result<()> {
    let stored = upload.offset();
    if stored != offset {
        let message = format!("the upload has {stored} bytes, not {offset}; go on from there");
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    Ok(())
}

fn require_within(length: Option<u64>, end: u64) -> Result<()> {
    match length {
        Some(length) if end > length => {
            let message = format!("the upload has a length of {length}, and this would pass it");
            Err(Error::new(ErrorKind::TooLarge, message))
        }
        _ => Ok(()),
    }
}

/// A body of unstated size breaks off before the bytes that would pass the length.
fn ending_within(length: Option<u64>, mut end: u64, body: ByteStream) -> ByteStream {
    let checked = body.map(move |data| {
        let data = data?;
        end += data.len() as u64;
        require_within(length, end).map(|()| data)
    });
    checked.boxed()
}
