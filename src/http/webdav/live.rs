//! Live properties: those whose values come from the entry.

use std::{fmt::Write, time::SystemTime};

use super::{
    locks::push_active_lock,
    xml::{self, DAV},
};
use crate::{
    Entry,
    api::{
        LegacyChecksums, PropertyName,
        time::{from_unix_millis, rfc3339, unix_seconds},
    },
    http::common::{BasePath, dates, media},
};

const OWNCLOUD: &str = "http://owncloud.org/ns";
const MICROSOFT: &str = "urn:schemas-microsoft-com:";

pub(super) const WIN32_HIDDEN: u32 = 0x2;
const WIN32_DIRECTORY: u32 = 0x10;
const WIN32_ARCHIVE: u32 = 0x20;

const SUPPORTED_LOCKS: &str = "\
    <D:lockentry><D:lockscope><D:exclusive/></D:lockscope><D:locktype><D:write/></D:locktype></D:lockentry>\
    <D:lockentry><D:lockscope><D:shared/></D:lockscope><D:locktype><D:write/></D:locktype></D:lockentry>";

/// The Win32 properties exist once a client has set them. They then follow the entry, since
/// Explorer would otherwise show an old time after another client's write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LiveProperty {
    ResourceType,
    DisplayName,
    ContentLength,
    ContentType,
    ETag,
    LastModified,
    CreationDate,
    SupportedLock,
    LockDiscovery,
    Checksums,
    Win32Created,
    Win32Modified,
    Win32Attributes,
}

impl LiveProperty {
    pub(super) const ALL: [Self; 13] = [
        Self::ResourceType,
        Self::DisplayName,
        Self::ContentLength,
        Self::ContentType,
        Self::ETag,
        Self::LastModified,
        Self::CreationDate,
        Self::SupportedLock,
        Self::LockDiscovery,
        Self::Checksums,
        Self::Win32Created,
        Self::Win32Modified,
        Self::Win32Attributes,
    ];

    pub(super) fn named(name: &PropertyName) -> Option<Self> {
        Self::ALL.into_iter().find(|live| live.has_name(name))
    }

    /// The namespace and the local name.
    fn name(self) -> (&'static str, &'static str) {
        match self {
            Self::ResourceType => (DAV, "resourcetype"),
            Self::DisplayName => (DAV, "displayname"),
            Self::ContentLength => (DAV, "getcontentlength"),
            Self::ContentType => (DAV, "getcontenttype"),
            Self::ETag => (DAV, "getetag"),
            Self::LastModified => (DAV, "getlastmodified"),
            Self::CreationDate => (DAV, "creationdate"),
            Self::SupportedLock => (DAV, "supportedlock"),
            Self::LockDiscovery => (DAV, "lockdiscovery"),
            Self::Checksums => (OWNCLOUD, "checksums"),
            Self::Win32Created => (MICROSOFT, "Win32CreationTime"),
            Self::Win32Modified => (MICROSOFT, "Win32LastModifiedTime"),
            Self::Win32Attributes => (MICROSOFT, "Win32FileAttributes"),
        }
    }

    fn has_name(self, name: &PropertyName) -> bool {
        self.name() == (name.namespace.as_str(), name.local.as_str())
    }

    /// The element that a client stored under this name.
    fn stored(self, entry: &Entry) -> Option<&str> {
        let property = entry.properties.iter().find(|property| self.has_name(&property.name))?;
        Some(&property.xml)
    }

    pub(super) fn is_defined(self, entry: &Entry) -> bool {
        match self {
            Self::ContentLength | Self::ContentType => !entry.directory,
            // A folder above a grant has none.
            Self::ETag => !entry.etag.is_empty(),
            Self::Checksums => entry.legacy_checksums.is_some(),
            Self::Win32Created | Self::Win32Modified => self.stored(entry).is_some(),
            Self::Win32Attributes => entry.hidden || self.stored(entry).is_some(),
            _ => true,
        }
    }

    /// Appends the element around whatever `content` appends.
    pub(super) fn push_element(self, out: &mut String, content: impl FnOnce(&mut String)) {
        let (namespace, local) = self.name();
        let prefix = if namespace == DAV { "D:" } else { "P:" };
        out.extend(["<", prefix, local]);
        if namespace != DAV {
            out.extend([" xmlns:P=\"", namespace, "\""]);
        }
        out.push('>');
        let empty = out.len();
        content(out);
        if out.len() == empty {
            out.insert(empty - 1, '/');
        } else {
            out.extend(["</", prefix, local, ">"]);
        }
    }

    /// Appends the element with its value.
    pub(super) fn push(self, out: &mut String, entry: &Entry, base: &BasePath) {
        match (self == Self::DisplayName).then(|| self.stored(entry)).flatten() {
            Some(element) => out.push_str(element),
            None => self.push_element(out, |out| self.push_value(out, entry, base)),
        }
    }

    fn push_value(self, out: &mut String, entry: &Entry, base: &BasePath) {
        match self {
            Self::ResourceType if entry.directory => out.push_str("<D:collection/>"),
            Self::ResourceType => {}
            Self::DisplayName => xml::push_text(out, entry.path.name()),
            Self::ContentLength => push_display(out, entry.size),
            // A listing reads no content, so it takes a text for UTF-8.
            Self::ContentType => {
                xml::push_text(out, &media::with_charset(entry, media::content_type(entry), &[]))
            }
            Self::ETag => {
                out.push('"');
                xml::push_text(out, &entry.etag);
                out.push('"');
            }
            Self::LastModified | Self::Win32Modified => push_http_date(out, entry.modified),
            Self::Win32Created => push_http_date(out, entry.created),
            Self::CreationDate => {
                push_display(out, rfc3339(from_unix_millis(unix_seconds(entry.created) * 1000)));
            }
            Self::SupportedLock if entry.read_only => {}
            Self::SupportedLock => out.push_str(SUPPORTED_LOCKS),
            Self::LockDiscovery => {
                entry.locks.iter().for_each(|lock| push_active_lock(out, lock, base));
            }
            Self::Checksums => {
                if let Some(sums) = &entry.legacy_checksums {
                    out.extend(["<P:checksum>", &checksums(sums).join(" "), "</P:checksum>"]);
                }
            }
            Self::Win32Attributes => push_display(out, format_args!("{:08X}", win32_flags(entry))),
        }
    }
}

pub(super) fn is_win32(name: &PropertyName) -> bool {
    name.namespace == MICROSOFT && name.local.starts_with("Win32")
}

/// As ownCloud writes them.
pub(super) fn checksums(sums: &LegacyChecksums) -> [String; 2] {
    [format!("SHA1:{}", hex::encode(sums.sha1)), format!("MD5:{}", hex::encode(sums.md5))]
}

/// The flags that PROPPATCH stored, as plain hex within the element, with the entry's `hidden`.
fn win32_flags(entry: &Entry) -> u32 {
    let stored = LiveProperty::Win32Attributes
        .stored(entry)
        .and_then(|element| u32::from_str_radix(element.split(['<', '>']).nth(2)?, 16).ok());
    let flags = stored.unwrap_or(if entry.directory { WIN32_DIRECTORY } else { WIN32_ARCHIVE });
    if entry.hidden { flags | WIN32_HIDDEN } else { flags & !WIN32_HIDDEN }
}

fn push_http_date(out: &mut String, time: SystemTime) {
    push_display(out, dates::format(time));
}

fn push_display(out: &mut String, value: impl std::fmt::Display) {
    // Writing to a string cannot fail.
    let _ = write!(out, "{value}");
}
