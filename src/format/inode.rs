//! A file or a folder, apart from where it is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::{
    Content, DateHistory, Layout, Millis, PreviousName, Report, Resource, Seconds, Stamp,
    StoredRules, StoredUpload, Timestamp, Usage, is_default, sortable,
};
use crate::{
    Path, Tree,
    api::{FolderRole, Property},
};

/// All the metadata of a file or a folder. It lies in its dentry, and moves with it. A folder's id is that of its partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inode {
    pub id: Uuid,
    pub name: String,
    pub etag: u64,
    /// The ETag that it had before its first append.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stem: Option<u64>,
    pub created: Timestamp,
    pub modified: Timestamp,
    /// That of its name. It is set whenever it is given one.
    #[serde(rename = "traces", default, skip_serializing_if = "is_default")]
    pub date_history: Option<Box<DateHistory>>,
    /// `None` for a folder.
    #[serde(rename = "body", default, skip_serializing_if = "is_default")]
    pub content: Option<Content>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hidden: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub content_type: Option<String>,
    /// The type was set as metadata, and did not just come with an upload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub type_is_fixed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub properties: Vec<Property>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub locks: Vec<StoredLock>,
    /// The lineage of the file whose place this one took. Share links follow it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub succeeds: Option<Uuid>,
    /// Who wrote it last, if they could only add files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub added_by: Option<String>,
    /// A copied or restored folder, whose partition took writes before it got this dentry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prebuilt: bool,
    /// Only in the directories of resumable uploads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upload: Option<Box<StoredUpload>>,
    /// By the server's clock, when it was made, changed, or moved from under one expiry rule to
    /// another. A folder's counts only its arrival. Zero from format 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: Millis,
    /// A later move within the folder with this id. That folder's expiry rule alone overlooks it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved_within: Option<(Uuid, Millis)>,
    /// A folder's. `None` from format 1, until its first push.
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Option<Box<Report>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Option<Box<StoredRules>>,
    /// When this state took this name. A folder's counts only its arrival. Zero from format 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub since: Stamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous: Option<Box<PreviousName>>,
    /// Who wrote its content, or made it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub modified_by: Option<String>,
    /// How many appends in a row came within a second of the one before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quick_appends: u8,
    /// A file that may have share links, which a move must take along.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_linked: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: FolderRole,
}

impl Inode {
    pub fn lineage(&self) -> Uuid {
        self.succeeds.unwrap_or(self.id)
    }

    /// Its ETag, but for appends and for changes below it.
    pub fn stem(&self) -> u64 {
        self.stem.unwrap_or(self.etag)
    }

    /// Whether it is a folder with history in it, as far as it has been told.
    pub fn has_history(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.has_history)
    }

    /// Whether the two have the same metadata, as far as callers can set it on any entry.
    pub fn is_labelled_as(&self, other: &Self) -> bool {
        (&self.owner, &self.group, self.hidden) == (&other.owner, &other.group, other.hidden)
            && (&self.content_type, self.created) == (&other.content_type, other.created)
            && (&self.attributes, &self.properties) == (&other.attributes, &other.properties)
            && self.role == other.role
    }

    pub fn take_labels_of(&mut self, other: &Self) {
        let Self { owner, group, hidden, content_type, created, attributes, properties, .. } =
            other.clone();
        (self.owner, self.group, self.hidden) = (owner, group, hidden);
        (self.content_type, self.created) = (content_type, created);
        (self.attributes, self.properties) = (attributes, properties);
        self.role = other.role;
    }

    pub fn is_directory(&self) -> bool {
        self.content.is_none()
    }

    pub fn size(&self) -> u64 {
        self.content.as_ref().map_or(0, |content| content.size)
    }

    pub fn etag(&self) -> String {
        sortable(self.etag.wrapping_add(self.report.as_ref().map_or(0, |report| report.tag)))
    }

    /// Of a file.
    pub fn size_and_etag(&self) -> Option<(u64, String)> {
        (!self.is_directory()).then(|| (self.size(), self.etag()))
    }

    /// Whether a condition that names `tag` holds for it.
    pub fn answers_to(&self, tag: &str) -> bool {
        tag == self.etag()
            || match &self.content {
                Some(content) => tag == content.object_etag(),
                None => Uuid::try_parse(tag) == Ok(self.id),
            }
    }

    /// Takes in its directory's report, unless it has that or a newer one. Says whether it did.
    pub fn absorb(&mut self, report: Report) -> bool {
        let known = self.report.as_deref();
        if known.is_some_and(|known| known.serial >= report.serial) {
            return false;
        }
        // A time that a client has set stands until the entries change again.
        if report.touched != known.and_then(|known| known.touched) {
            self.modified = report.touched.unwrap_or(self.modified);
        }
        self.report = Some(Box::new(report));
        true
    }

    /// A folder's totals, if they are known.
    pub fn tree(&self) -> Option<Tree> {
        self.report.as_ref().filter(|report| !report.is_partial).map(|report| report.tree)
    }

    pub fn usage(&self) -> Usage {
        match (&self.content, &self.report) {
            (Some(content), _) => Usage::of_file(content.size),
            (None, Some(report)) => Usage { bytes: report.tree.bytes, files: report.tree.files },
            (None, None) => Usage::default(),
        }
    }

    /// What it adds to the history's bytes as a version, if that is known.
    pub fn bytes_as_version(&self) -> Option<u64> {
        match &self.content {
            Some(content) => Some(content.size),
            None => self.tree().map(|tree| tree.bytes.saturating_add(tree.history_bytes)),
        }
    }

    pub fn rules(&self) -> StoredRules {
        self.rules.as_deref().copied().unwrap_or_default()
    }

    /// When its time began to run under the expiry rule of the folder `ruled`.
    pub fn age_since(&self, ruled: Uuid) -> Millis {
        let moved = self.moved_within.filter(|(within, _)| *within != ruled);
        self.changed.max(moved.map_or(0, |(_, time)| time))
    }

    /// Starts its time under any expiry rule anew.
    pub fn mark_changed(&mut self, now: Millis) {
        (self.changed, self.moved_within) = (now, None);
    }

    pub fn date(&self) -> Seconds {
        self.modified.div_euclid(1000)
    }

    /// Equal for the same bytes, or the same folder.
    pub fn fingerprint(&self) -> u64 {
        XxHash3_64::oneshot(
            self.content.as_ref().map_or(&self.id.as_bytes()[..], |content| &content.sha256),
        )
    }

    /// Whether another folder has had its name.
    pub fn follows_a_folder(&self) -> bool {
        self.date_history.as_ref().is_some_and(|date_history| {
            date_history.lost.is_some() || date_history.folders.iter().any(|(id, _)| *id != self.id)
        })
    }

    pub fn resource(&self) -> Resource {
        match self.content.as_ref().map(|content| &content.layout) {
            None => Resource::Directory(self.id),
            Some(Layout::Empty) => Resource::Nothing,
            Some(Layout::Inline(inline)) => Resource::Inline(*inline),
            Some(Layout::Extent { reference, .. } | Layout::Appended { reference }) => {
                Resource::Content(*reference)
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredLock {
    pub token: Uuid,
    /// The lock is void while the inode is anywhere else.
    pub root: Path,
    pub shared: bool,
    pub deep: bool,
    pub owner_xml: Option<String>,
    pub user: Option<String>,
    pub expires: Millis,
}
