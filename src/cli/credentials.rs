//! `cassdav hash-password`, `cassdav check-users` and `cassdav new-token`.

use std::{
    io::{self, IsTerminal, Read, Write},
    path::PathBuf,
    process::ExitCode,
};

use super::Outcome;
use crate::auth::{self, Password, password_line};

const MAX_INPUT_BYTES: u64 = 8192;

pub(super) async fn hash_password() -> Outcome {
    let hash = Password::hash(password_line(&read_password()?)).await?;
    writeln!(io::stdout(), "{}", hash.as_str())?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn read_password() -> Result<String, String> {
    typed_or_piped().map_err(|error| format!("cannot read the password: {error}"))
}

fn typed_or_piped() -> io::Result<String> {
    if !io::stdin().is_terminal() {
        return io::read_to_string(io::stdin().take(MAX_INPUT_BYTES));
    }
    let password = rpassword::prompt_password("Password: ")?;
    if rpassword::prompt_password("Again: ")? != password {
        return Err(io::Error::other("the two differ"));
    }
    Ok(password)
}

pub(super) async fn check_users(file: PathBuf) -> Outcome {
    let summary = auth::check_users(file).await?;
    writeln!(io::stdout(), "{summary}")?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn new_token() -> Outcome {
    let (token, hash) = auth::new_token();
    writeln!(io::stdout(), "{token}\n{hash}")?;
    Ok(ExitCode::SUCCESS)
}
