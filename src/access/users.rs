//! The users file, and the rules that it makes.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
};

use serde::Deserialize;
use toml::Spanned;
use twox_hash::XxHash3_64;

use super::{Caller, Password, Rights, grants::Grants, secrets::Token};
use crate::Path;

const MAX_NAME_BYTES: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UsersFile {
    #[serde(default)]
    users: BTreeMap<Spanned<String>, UserTable>,
    #[serde(default)]
    groups: BTreeMap<String, GrantsTable>,
    #[serde(default)]
    anonymous: GrantsTable,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct UserTable {
    password: Option<Password>,
    tokens: Vec<Spanned<Token>>,
    groups: Vec<Spanned<String>>,
    grants: HashMap<Spanned<String>, Rights>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GrantsTable {
    grants: HashMap<Spanned<String>, Rights>,
}

/// What is wrong, and where in the text. It quotes no value, as that may be a misplaced secret.
struct Fault(Range<usize>, String);

pub(super) struct User {
    pub caller: Arc<Caller>,
    pub password: Option<Password>,
}

#[derive(Default)]
pub(super) struct Rules {
    /// No users were configured, which is not the same as a file that lists none.
    pub open: bool,
    pub anonymous: Arc<Caller>,
    pub users: HashMap<String, User>,
    pub tokens: HashMap<Token, Arc<Caller>>,
    passwords: Vec<Password>,
}

impl Rules {
    pub fn open() -> Self {
        let anonymous = Arc::new(Caller { grants: everything(), ..Caller::default() });
        Self { open: true, anonymous, ..Self::default() }
    }

    /// An error begins with the number of the line at fault.
    pub fn parse(text: &str) -> Result<Self, String> {
        let file = toml::from_str(text)
            .map_err(|error| Fault(error.span().unwrap_or(0..0), without_value(error.message())));
        file.and_then(Self::of).map_err(|Fault(span, cause)| {
            let line = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
            format!("line {line}: {cause}")
        })
    }

    fn of(file: UsersFile) -> Result<Self, Fault> {
        let public = grants(&file.anonymous.grants)?;
        let anonymous = Arc::new(Caller { grants: Grants(public.clone()), ..Caller::default() });
        let mut rules = Self { anonymous, ..Self::default() };
        let mut groups = HashMap::new();
        for (name, group) in &file.groups {
            groups.insert(name, grants(&group.grants)?);
        }
        for (name, user) in file.users {
            let mut all = [public.clone(), grants(&user.grants)?].concat();
            for group in &user.groups {
                check_name(group.get_ref()).map_err(|cause| Fault(group.span(), cause))?;
                all.extend(groups.get(group.get_ref()).into_iter().flatten().cloned());
            }
            let groups = user.groups.into_iter().map(Spanned::into_inner).collect();
            let caller = rules
                .add(name.get_ref(), user.password, groups, Grants(all))
                .map_err(|cause| Fault(name.span(), cause))?;
            for token in user.tokens {
                if rules.tokens.insert(*token.get_ref(), caller.clone()).is_some() {
                    return Err(Fault(token.span(), "this token is listed twice".into()));
                }
            }
        }
        Ok(rules)
    }

    pub fn add_administrator(&mut self, name: &str, password: Password) -> Result<(), String> {
        if self.users.contains_key(name) {
            return Err(format!("the users file has {name:?} too; give --admin-user another name"));
        }
        self.add(name, Some(password), Vec::new(), everything()).map(drop)
    }

    fn add(
        &mut self,
        name: &str,
        password: Option<Password>,
        groups: Vec<String>,
        grants: Grants,
    ) -> Result<Arc<Caller>, String> {
        check_name(name)?;
        let caller = Arc::new(Caller { name: Some(name.to_owned()), groups, grants, link: None });
        self.passwords.extend(password.clone());
        self.users.insert(name.to_owned(), User { caller: caller.clone(), password });
        Ok(caller)
    }

    /// The hash to check for `name`, and whether it is a decoy. A name without a password gets
    /// some user's, always the same, so that the time taken does not tell which names exist.
    pub fn password_or_decoy(&self, name: &str) -> Option<(&Password, bool)> {
        let index =
            (XxHash3_64::oneshot(name.as_bytes()) as usize).checked_rem(self.passwords.len())?;
        let own = self.users.get(name).and_then(|user| user.password.as_ref());
        Some((own.unwrap_or(&self.passwords[index]), own.is_none()))
    }
}

fn everything() -> Grants {
    Grants(vec![(Path::root(), Rights::ADMIN)])
}

fn grants(table: &HashMap<Spanned<String>, Rights>) -> Result<Vec<(Path, Rights)>, Fault> {
    let grant = |(path, rights): (&Spanned<String>, &Rights)| {
        let fault = |cause| Fault(path.span(), cause);
        if !path.get_ref().starts_with('/') {
            return Err(fault("a grant's path must start with /".into()));
        }
        let parsed = path.get_ref().parse::<Path>();
        Ok((parsed.map_err(|error| fault(error.to_string()))?, *rights))
    };
    table.iter().map(grant).collect()
}

/// Basic ends a name at a colon, and Windows begins it after a backslash.
fn check_name(name: &str) -> Result<(), String> {
    let unfit = |c: char| matches!(c, ':' | '\\') || c.is_control();
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(unfit) {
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
            let rules = Rules::parse(text).unwrap();
            let at = |path: &str| rules.users["ada"].caller.rights(&path.parse().unwrap());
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
            (r#"[user.bob]"#, "unknown field"),
            (&format!("tokens = [{token}, {token}]"), "twice"),
            (&format!("password = {costly:?}"), "256 MiB"),
        ] {
            let error = Rules::parse(&format!("\r\n[users.ada]\r\n{line}\r\n")).err().unwrap();
            assert!(error.starts_with("line 3: ") && error.contains(cause), "{line}: {error}");
            assert!(!error.contains("hunter2") && !error.contains("2222"), "{error}");
        }
    }
}
