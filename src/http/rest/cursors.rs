//! The cursors of listings.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::{
    ListOptions, Path, Version,
    http::common::{FileRequest, Problem},
};

/// The options that go on where `?after` says.
pub(crate) fn resumed(req: &FileRequest) -> Result<ListOptions, Problem> {
    let Some(cursor) = req.query.value("after")?.filter(|text| !text.is_empty()) else {
        return Ok(ListOptions::default());
    };
    let (path, version) = match cursor.split_once('.') {
        Some((path, version)) if req.query.flag("deleted")? => (path, Some(version.to_owned())),
        _ => (cursor, None),
    };
    let after = parse_cursor(&req.path, path).ok_or_else(|| {
        Problem::bad_request("?after is no cursor; pass the \"next\" of the previous page")
    })?;
    Ok(ListOptions { after: Some(after), after_version: version, ..ListOptions::default() })
}

pub(crate) fn trash_cursor(folder: &Path, last: &Version) -> String {
    format!("{}.{}", cursor(folder, &last.entry.path), last.id)
}

/// Relative to the folder, so that no cursor can lead out of it.
pub(crate) fn cursor(folder: &Path, last: &Path) -> String {
    URL_SAFE_NO_PAD.encode(last.names().skip(folder.depth()).collect::<Vec<_>>().join("/"))
}

pub(crate) fn parse_cursor(folder: &Path, cursor: &str) -> Option<Path> {
    let relative = String::from_utf8(URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
    Some(folder.followed_by(&Path::from_names(relative.split('/')).ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::http::common::seeded())]

        #[test]
        fn a_cursor_names_the_entry_it_was_made_from(relative in "[a +%é]{1,5}(/[a +%é]{1,5}){0,3}") {
            let folder: Path = "/top".parse().unwrap();
            let last: Path = format!("/top/{relative}").parse().unwrap();
            prop_assert_eq!(parse_cursor(&folder, &cursor(&folder, &last)), Some(last));
        }

        #[test]
        fn no_cursor_leads_out_of_its_folder(relative in "[a./]{0,8}") {
            let folder: Path = "/top".parse().unwrap();
            if let Some(path) = parse_cursor(&folder, &URL_SAFE_NO_PAD.encode(relative)) {
                prop_assert!(path.starts_with(&folder) && path != folder);
                prop_assert!(path.names().all(|name| name != ".."));
            }
        }
    }
}
