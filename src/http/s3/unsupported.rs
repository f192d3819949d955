//! Headers that ask for what nothing here does. None is accepted and then ignored.

use super::{
    errors::{bad_request, invalid_request, not_implemented},
    head::Head,
};
use crate::http::common::Problem;

/// Each turns a PUT into another operation, so it must not pass where nothing looks for it.
pub(super) const COPY_SOURCE: &str = "x-amz-copy-source";
pub(super) const RENAME_SOURCE: &str = "x-amz-rename-source";
pub(super) const WRITE_OFFSET: &str = "x-amz-write-offset-bytes";
pub(super) const CONDITIONS: [&str; 3] = ["if-match", "if-none-match", "if-unmodified-since"];

/// `honoured` is the one of the first three that the operation takes, if any.
pub(super) fn refuse_headers(
    head: &Head,
    honoured: Option<&str>,
    conditions: &[&str],
) -> Result<(), Problem> {
    let writes = !head.parts.method.is_safe();
    for (name, value) in &head.parts.headers {
        let name = name.as_str();
        let is = |text: &str| value.as_bytes().eq_ignore_ascii_case(text.as_bytes());
        let refusal = match name {
            "x-amz-security-token" if !value.is_empty() => {
                bad_request("InvalidToken", "these keys have no session token; leave it out")
            }
            _ if name.starts_with("x-amz-") && name.contains("server-side-encryption") => {
                not_implemented("encryption by the server")
            }
            _ if !writes => continue,
            // These grant nothing to anyone.
            "x-amz-acl" if is("private") || is("bucket-owner-full-control") || value.is_empty() => {
                continue;
            }
            "x-amz-object-ownership" if is("BucketOwnerEnforced") => continue,
            "x-amz-acl" | "x-amz-object-ownership" => no_acls(),
            _ if name.starts_with("x-amz-grant-") => no_acls(),
            "x-amz-bucket-object-lock-enabled" if is("false") => continue,
            "x-amz-object-lock-legal-hold" if is("OFF") => continue,
            _ if name.starts_with("x-amz-") && name.contains("object-lock-") => {
                not_implemented("Object Lock")
            }
            _ if CONDITIONS.contains(&name) && !conditions.contains(&name) => {
                not_implemented(format!("{name} on this request"))
            }
            "x-amz-mfa" => not_implemented("MFA"),
            "x-amz-storage-class" if !is("STANDARD") => {
                bad_request("InvalidStorageClass", "the only storage class is STANDARD")
            }
            "content-range" => not_implemented("writing a range"),
            COPY_SOURCE | RENAME_SOURCE | WRITE_OFFSET if honoured != Some(name) => {
                invalid_request(format!("{name} does not apply to this request"))
            }
            _ => continue,
        };
        return Err(refusal);
    }
    Ok(())
}

pub(super) fn no_locks() -> Problem {
    invalid_request("Bucket is missing Object Lock Configuration")
}

pub(super) fn no_acls() -> Problem {
    let detail = "access follows from the server's grants, which an ACL cannot change";
    bad_request("AccessControlListNotSupported", detail)
}
