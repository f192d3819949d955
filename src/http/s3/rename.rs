//! RenameObject. Two keys that end in a slash move a folder with all that is in it, atomically.

use axum::response::Response;

use super::{
    conditions::Stated,
    copy::decode_source,
    errors::{invalid_argument, invalid_request, no_such_key},
    key::Key,
    lifecycle,
    request::S3Request,
    unsupported::RENAME_SOURCE,
    write::{MAX_ATTEMPTS, contended, find_for_writing, imply_folder, is_outdated},
};
use crate::{
    Conditions, Entry, Error, ErrorKind, TransferOptions,
    api::{FolderRole, Prune, StateList},
    http::common::{HttpResult, Problem},
};

pub(super) async fn rename(req: &S3Request) -> HttpResult {
    let (head, to) = (&req.head, req.head.key_for_writing()?);
    let text = head
        .header(RENAME_SOURCE)?
        .ok_or_else(|| invalid_argument(format!("{RENAME_SOURCE} is missing")))?;
    let text = decode_source(RENAME_SOURCE, text)?;
    // Amazon's own examples give it both with the bucket and without.
    let name = text.strip_prefix(&format!("{}/", head.bucket)).unwrap_or(&text);
    let from = Key::parse(&head.bucket, name).map_err(|_| no_such_key(name))?;
    if from.is_folder != to.is_folder {
        return Err(invalid_request("both keys must end in a slash, or neither"));
    }
    if name != text
        && let Ok(other) = Key::parse(&head.bucket, &text)
        && find_for_writing(req, &other.path).await?.is_some()
        && find_for_writing(req, &from.path).await?.is_some()
    {
        return Err(invalid_request(format!(
            "{RENAME_SOURCE} names one key with its bucket, and another without"
        )));
    }
    if from.is_folder && lifecycle::has_rule_within(&req.bucket().await?, &from.path) {
        return Err(invalid_request(
            "a lifecycle rule is for this folder or one in it; remove the rule first",
        ));
    }
    let (of_source, of_target) = (Stated::of(head, "x-amz-rename-source-")?, Stated::of(head, "")?);
    for _ in 0..MAX_ATTEMPTS {
        let source = req.find(&from.path).await?.filter(|it| it.directory == from.is_folder);
        let source = source.ok_or_else(|| no_such_key(name))?;
        of_source.require(req, Some(&source)).await?;
        let target = find_for_writing(req, &to.path).await?;
        let is_key = |it: &&Entry| it.directory == to.is_folder && it.role != FolderRole::Implied;
        of_target.require(req, target.as_ref().filter(is_key)).await?;
        if from.path == to.path {
            return Ok(Response::default());
        }
        let (mut conditions, target) = (Conditions::on(&source), make_way(req, &to, target).await?);
        conditions.by_key = true;
        conditions.lists.extend(target.iter().map(|it| StateList::of_etag(&to.path, &it.etag)));
        let options = TransferOptions { conditions, overwrite: target.is_some(), ..<_>::default() };
        match req.files.rename(&from.path, &to.path, options).await {
            Ok(_) => return Ok(Response::default()),
            Err(error) if error.kind() == ErrorKind::ParentMissing => {
                let parent = to.path.parent().unwrap_or_default();
                imply_folder(req, &parent).await?;
                find_for_writing(req, &parent)
                    .await?
                    .iter()
                    .try_for_each(Entry::require_directory)?;
            }
            Err(error) if is_outdated(&error) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(contended())
}

/// Returns the file that is to be replaced. A folder with keys in it never is.
async fn make_way(
    req: &S3Request,
    to: &Key,
    target: Option<Entry>,
) -> Result<Option<Entry>, Problem> {
    match target {
        Some(folder) if folder.directory => {
            match req.files.prune(&folder.path, Prune::Implied, Conditions::default()).await {
                Err(error) if error.kind() == ErrorKind::NotEmpty => {
                    Err(Error::new(ErrorKind::IsDirectory, format!("{} is a folder", to.path))
                        .into())
                }
                Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
                _ => Ok(None),
            }
        }
        Some(file) if to.is_folder => Ok(file.require_directory().map(|()| None)?),
        target => Ok(target),
    }
}
