//! The users file.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
};

use serde::Deserialize;
use toml::Spanned;

use super::{Password, grants::grant_path, secrets::TokenHash};
use crate::{
    Path,
    api::{Grant, GrantList},
};

const MAX_NAME_BYTES: usize = 256;
/// The group that everybody is in. No other has a colon in its name.
pub(crate) const ANONYMOUS: &str = ":anonymous";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct UsersFile {
    users: BTreeMap<Spanned<String>, UserTable>,
    groups: BTreeMap<String, GrantsTable>,
    anonymous: GrantsTable,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct UserTable {
    id: String,
    password: Option<Password>,
    tokens: Vec<Spanned<TokenHash>>,
    groups: Vec<Spanned<String>>,
    grants: HashMap<Spanned<String>, Grant>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GrantsTable {
    grants: HashMap<Spanned<String>, Grant>,
}

/// What is wrong, and where in the text. It quotes no value, as that may be a misplaced secret.
struct ParseError(Range<usize>, String);

/// A user of the file, or the administrator from the flags.
#[derive(Default)]
pub(super) struct FileUser {
    pub name: String,
    /// Any text. With another, the name is another person's.
    pub id: String,
    pub password: Option<Password>,
    pub tokens: Vec<TokenHash>,
    pub groups: Vec<String>,
    pub grants: GrantList,
    pub is_from_flags: bool,
}

#[derive(Default)]
pub(super) struct UserList {
    /// Those that have grants, [`ANONYMOUS`] among them.
    pub groups: BTreeMap<String, GrantList>,
    pub users: Vec<FileUser>,
}

impl UserList {
    pub fn administrator(name: &str, password: Password) -> Result<Self, String> {
        check_name(name)?;
        let (name, password) = (name.to_owned(), Some(password));
        let grants = vec![(Path::root(), Grant::Admin)];
        let user = FileUser { name, password, grants, is_from_flags: true, ..FileUser::default() };
        Ok(Self { users: vec![user], ..Self::default() })
    }

    /// An error begins with the number of the line at fault. No user may have the name of `admin`.
    pub fn parse(text: &str, admin: Option<&str>) -> Result<Self, String> {
        let file = toml::from_str(text).map_err(|error| {
            ParseError(error.span().unwrap_or(0..0), without_value(error.message()))
        });
        file.and_then(|file| Self::of(file, admin)).map_err(|ParseError(span, cause)| {
            let line = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
            format!("line {line}: {cause}")
        })
    }

    fn of(file: UsersFile, admin: Option<&str>) -> Result<Self, ParseError> {
        let mut groups = BTreeMap::new();
        for (name, group) in file.groups.iter().filter(|(name, _)| check_name(name).is_ok()) {
            groups.insert(name.clone(), grants(&group.grants)?);
        }
        if !file.anonymous.grants.is_empty() {
            groups.insert(ANONYMOUS.to_owned(), grants(&file.anonymous.grants)?);
        }
        let (mut users, mut tokens) = (Vec::new(), HashSet::new());
        for (name, user) in file.users {
            check_name(name.get_ref()).map_err(|cause| ParseError(name.span(), cause))?;
            if admin == Some(name.get_ref().as_str()) {
                let cause = "this is the administrator's name; give --admin-user another";
                return Err(ParseError(name.span(), cause.into()));
            }
            for group in &user.groups {
                check_name(group.get_ref()).map_err(|cause| ParseError(group.span(), cause))?;
            }
            if let Some(twice) = user.tokens.iter().find(|token| !tokens.insert(*token.get_ref())) {
                return Err(ParseError(twice.span(), "this token is listed twice".into()));
            }
            users.push(FileUser {
                name: name.into_inner(),
                id: user.id,
                password: user.password,
                tokens: user.tokens.into_iter().map(Spanned::into_inner).collect(),
                groups: user.groups.into_iter().map(Spanned::into_inner).collect(),
                grants: grants(&user.grants)?,
                is_from_flags: false,
            });
        }
        Ok(Self { groups, users })
    }
}

fn grants(table: &HashMap<Spanned<String>, Grant>) -> Result<GrantList, ParseError> {
    let grant = |(path, grant): (&Spanned<String>, &Grant)| {
        let fault = |error: crate::Error| ParseError(path.span(), error.to_string());
        Ok((grant_path(path.get_ref()).map_err(fault)?, *grant))
    };
    table.iter().map(grant).collect()
}

/// Basic ends a name at a colon, and Windows begins it after a backslash.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_forbidden = |c: char| matches!(c, ':' | '\\') || c.is_control();
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(is_forbidden) {
        return Ok(());
    }
    Err(format!("a name has 1 to {MAX_NAME_BYTES} bytes, and no colon, backslash or control code"))
}

/// serde quotes a value of the wrong type.
fn without_value(message: &str) -> String {
    match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid ") => format!("expected {expected}"),
        _ => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::auth::{Rights, grants::Grants};

    const FILE: &str = r#"[users.ada]
groups = ["staff", "label"]
grants = { "/home/ada" = "write", "/inbox/" = "read" }
[groups.staff]
grants = { "/inbox" = "upload" }
[anonymous]
grants = { "/public" = "read" }
"#;

    #[test]
    fn grants_add_up_however_the_file_was_saved() {
        let saved = format!("\u{feff}{}", FILE.replace('\n', " \r\n\r\n"));
        for text in [FILE, &saved, FILE.trim_end()] {
            let UserList { users, groups } = UserList::parse(text, None).unwrap();
            let all = Grants::of(users[0].grants.iter().chain(groups.values().flatten()));
            let at = |path: &str| all.at(&path.parse().unwrap());
            assert_eq!(at("/home/ada/f"), Rights::WRITE);
            assert_eq!(at("/public"), Rights::READ);
            assert_eq!([at("/home"), at("/home/adam")], [Rights::NONE; 2]);
            let both = at("/inbox/f");
            assert!(both.include(Rights::READ) && both.include(Rights::UPLOAD));
            assert!(!both.include(Rights::WRITE));
        }
    }

    #[test]
    fn a_fault_is_named_by_its_line_and_quotes_no_value() {
        let token = format!("\"sha256:{}\"", "0".repeat(64));
        let costly = "$argon2id$v=19$m=4194304,t=2,p=1$c2FsdHNhbHQ$c2FsdHNhbHRzYWx0c2FsdA";
        for (line, cause) in [
            (r#"password = "hunter2""#, "hash-password"),
            (r#"password = hunter2"#, "quoted"),
            (r#"password = "hunter2"#, "expected `\"`"),
            (r#"password = 2222"#, "expected a string"),
            (r#"pasword = "hunter2""#, "pasword"),
            (r#"tokens = "hunter2, expected hunter2""#, "expected a sequence"),
            (r#"tokens = ["hunter2"]"#, "new-token"),
            (r#"grants = { "/a" = "hunter2" }"#, "read, upload, write or admin"),
            (r#"grants = { "a" = "read" }"#, "start with /"),
            (r#"grants = { "/a/.." = "read" }"#, "not a valid name"),
            (r#"[users."a:b"]"#, "colon"),
            ("[users.admin]", "--admin-user"),
            (r#"password = "$apr1$hunter2$hunter2""#, "bcrypt"),
            (&format!("password = \"$2y$16${}\"", ".".repeat(53)), "4 to 15"),
            (r#"[user.bob]"#, "unknown field"),
            (&format!("tokens = [{token}, {token}]"), "twice"),
            (&format!("password = {costly:?}"), "256 MiB"),
        ] {
            let text = format!("\r\n[users.ada]\r\n{line}\r\n");
            let error = UserList::parse(&text, Some("admin")).err().unwrap();
            assert!(error.starts_with("line 3: ") && error.contains(cause), "{line}: {error}");
            assert!(!error.contains("hunter2") && !error.contains("2222"), "{error}");
        }
    }
}
