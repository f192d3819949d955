//! Hadoop's permissions. Only grants keep anybody out, so a mode may take away no bit that they give:
//! asking for that is refused, and a status never shows it.

use axum::{http::StatusCode, response::Response};

use super::HdfsRequest;
use crate::{
    Conditions, Entry, ErrorKind, Patch, Path,
    auth::{Access, Rights},
    http::common::{FileRequest, HttpResult, Problem},
};

/// The attribute that holds the mode which was asked for, in octal.
const MODE_ATTRIBUTE: &str = "hadoop.permission";
const STICKY: u16 = 0o1000;
const OTHERS_WRITE: u16 = 0o022;

fn usual(directory: bool) -> u16 {
    if directory { 0o755 } else { 0o644 }
}

fn parse(text: &str) -> Option<u16> {
    u16::from_str_radix(text, 8).ok().filter(|&bits| bits <= 0o1777)
}

fn stated(hdfs: &HdfsRequest, name: &str) -> Result<Option<u16>, Problem> {
    hdfs.parameters.parsed(name, "an octal number from 0 to 1777", parse)
}

fn stored_mode(entry: &Entry) -> u16 {
    let stored = entry.attributes.get(MODE_ATTRIBUTE).and_then(|text| parse(text));
    stored.unwrap_or(usual(entry.directory))
}

fn mode_patch(mode: Option<u16>) -> Patch {
    let attribute = (MODE_ATTRIBUTE.to_owned(), mode.map(|mode| format!("{mode:o}")));
    Patch { attributes: [attribute].into(), ..Patch::default() }
}

/// What decides whom a mode's bits are about.
struct ModeTarget<'a> {
    path: &'a Path,
    directory: bool,
    owner: Option<&'a str>,
    group: Option<&'a str>,
}

impl<'a> ModeTarget<'a> {
    fn of(Entry { path, directory, owner, group, .. }: &'a Entry) -> Self {
        Self { path, directory: *directory, owner: owner.as_deref(), group: group.as_deref() }
    }

    /// The bits that the grants give. Administrators count as superusers, and nothing binds the owner.
    fn granted(&self, access: &Access) -> u16 {
        let bits = access.audience(self.path).into_iter().map(|(caller, rights)| {
            let is_member = caller.groups().iter().any(|group| Some(&**group) == self.group);
            match caller.name() {
                None => self.bits(rights) * 0o011,
                name if name == self.owner => 0,
                _ if is_member => self.bits(rights) << 3,
                _ => self.bits(rights),
            }
        });
        bits.fold(usual(self.directory) & 0o700, |all, bits| all | bits)
    }

    fn bits(&self, rights: Rights) -> u16 {
        let (read, write) = match self.directory {
            true => ((Rights::VIEW, 0o5), (Rights::UPLOAD, 0o3)),
            false => ((Rights::VIEW, 0o4), (Rights::WRITE, 0o2)),
        };
        let given = |(needed, bits)| if rights.include(needed) { bits } else { 0 };
        given(read) | given(write)
    }

    fn require_enforceable(&self, old: u16, new: u16, granted: u16) -> Result<(), Problem> {
        let turns_sticky = self.directory && new & !old & STICKY != 0;
        let taken = old & (!new | if turns_sticky { OTHERS_WRITE } else { 0 });
        if taken & granted == 0 {
            return Ok(());
        }
        let detail = format!(
            "the mode {new:03o} would not protect {}: only grants and links decide who may use it, \
             and they allow {granted:03o}; narrow those, or use a folder that they keep private",
            self.path
        );
        Err(Problem::new(StatusCode::FORBIDDEN, detail))
    }
}

/// The stored mode, plus the bits that the grants give. They may have changed since, and the entry may have moved.
pub(super) fn effective(entry: &Entry, access: &Access) -> u16 {
    let stored_mode = stored_mode(entry);
    match usual(entry.directory) & !stored_mode {
        0 => stored_mode,
        taken => stored_mode | taken & ModeTarget::of(entry).granted(access),
    }
}

/// The mode for what CREATE or MKDIRS is about to make.
///
/// The Java client states one for all that it makes, and tells by `unmaskedpermission` what it was
/// before the umask. Hadoop's tools also ask for 700 on their own folders, such as the trash.
/// Neither is a user's wish to protect this entry, so neither is refused.
pub(super) fn for_new(hdfs: &HdfsRequest, directory: bool) -> Result<Option<u16>, Problem> {
    let HdfsRequest { req: FileRequest { caller, path, .. }, access, .. } = hdfs;
    let mode = stated(hdfs, "permission")?;
    let wish = match stated(hdfs, "unmaskedpermission")? {
        Some(_) if directory => None,
        unmasked => unmasked.or(mode),
    };
    if let Some(wish) = wish.filter(|wish| usual(directory) & !wish != 0) {
        hdfs.require(Rights::UPLOAD)?;
        let group = caller.groups().first().map(String::as_str);
        let target = ModeTarget { path, directory, owner: caller.name(), group };
        target.require_enforceable(usual(directory), wish, target.granted(access))?;
    }
    Ok(mode)
}

/// Stores the mode of what was just written. The usual mode costs no second commit.
pub(super) async fn store_mode(
    req: &FileRequest,
    entry: &Entry,
    mode: Option<u16>,
) -> crate::Result<()> {
    if mode.is_none_or(|mode| mode == stored_mode(entry)) {
        return Ok(());
    }
    let patch = Patch { conditions: Conditions::on(entry), ..mode_patch(mode) };
    req.files.update(&req.path, patch).await.map(drop).or_else(|error| match error.kind() {
        // The write itself stands. Another has followed it, or the caller may only add files.
        ErrorKind::NotFound
        | ErrorKind::PreconditionFailed
        | ErrorKind::Locked
        | ErrorKind::Denied => Ok(()),
        _ => Err(error),
    })
}

pub(super) async fn set(hdfs: &HdfsRequest) -> HttpResult {
    let HdfsRequest { req, access, .. } = hdfs;
    let mode = stated(hdfs, "permission")?;
    hdfs.require(Rights::UPLOAD)?;
    let entry = req.files.stat(&req.path).await?;
    let (old, new) = (effective(&entry, access), mode.unwrap_or(usual(entry.directory)));
    if old != new {
        let target = ModeTarget::of(&entry);
        let granted = target.granted(access) | granted_by_links(req, &target).await?;
        target.require_enforceable(old, new, granted)?;
    }
    req.files.update(&req.path, mode_patch(mode)).await?;
    Ok(Response::default())
}

/// The bits that the caller's own links give to anybody. Other users' links rest on their grants.
async fn granted_by_links(req: &FileRequest, target: &ModeTarget<'_>) -> crate::Result<u16> {
    if req.caller.user().is_none() {
        return Ok(0);
    }
    let links = req.files.shares().await?.into_iter();
    let links =
        links.filter(|it| it.path.starts_with(target.path) || target.path.starts_with(&it.path));
    let rights = links.map(|link| Rights::of_share(&link));
    Ok(rights.fold(0, |all, rights| all | (target.bits(rights) * 0o011)))
}
