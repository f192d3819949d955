//! What the driver's errors mean to a caller.

use std::fmt::Display;

use scylla::errors::{
    ConnectionError, ConnectionPoolError, ConnectionSetupRequestErrorKind as Setup, DbError,
    ExecutionError, MetadataError, NewSessionError, PrepareError, RequestAttemptError,
};

use crate::{Error, ErrorKind, store::unusable};

/// Any failure of a write leaves its outcome unknown, except the disk guardrail's, which refuses
/// a statement before it runs.
pub(super) fn running(error: ExecutionError) -> Error {
    match answer(&error) {
        Some((DbError::Invalid, message)) if message.contains("replica_disk_usage") => {
            Error::new(ErrorKind::StorageFull, "a Cassandra node's disk is past its usage limit")
        }
        _ => unavailable(error),
    }
}

/// At start-up, tells what waiting may cure from what the operator must change.
pub(super) fn starting(error: impl Into<ExecutionError>) -> Error {
    let error = error.into();
    match answer(&error) {
        Some((code, message)) if is_refusal(code, message) => {
            unusable(format!("Cassandra refuses: {message}"))
        }
        _ => unavailable(error),
    }
}

pub(super) fn connecting(error: NewSessionError, tls: bool) -> Error {
    let NewSessionError::MetadataError(MetadataError::ConnectionPoolError(
        ConnectionPoolError::Broken { last_connection_error: cause },
    )) = &error
    else {
        return unavailable(error);
    };
    if let ConnectionError::ConnectionSetupRequestError(setup) = cause {
        match &setup.error {
            Setup::MissingAuthentication => {
                return unusable("Cassandra wants a login: give --cassandra-user and a password");
            }
            Setup::DbError(code, message) if is_refusal(code, message) => {
                return unusable(format!("Cassandra refuses the login: {message}"));
            }
            Setup::BrokenConnection(_) if !tls => {
                return unavailable(format!("{cause}; if it wants TLS, give --cassandra-tls-ca"));
            }
            _ => {}
        }
    }
    let handshake_failed = match cause {
        ConnectionError::IoError(io) => io.get_ref().is_some_and(|io| io.is::<rustls::Error>()),
        // TLS 1.3 refuses a client after the handshake, and the driver hides that error's type.
        _ => cause.to_string().contains("received fatal alert"),
    };
    if handshake_failed {
        return unusable(format!("TLS to Cassandra failed: {cause}"));
    }
    unavailable(cause)
}

pub(super) fn unavailable(cause: impl Display) -> Error {
    Error::unavailable(format!("Cassandra is unavailable: {cause}"))
}

pub(super) fn malformed(cause: impl Display) -> Error {
    Error::corrupt(format!("Cassandra holds a row that cassdav did not write: {cause}"))
}

/// Whether nodes that are up refused a read for what it met, such as too many tombstones.
pub(super) fn is_unreadable(error: &ExecutionError) -> bool {
    matches!(answer(error), Some((DbError::ReadFailure { .. }, _)))
}

/// Whether a read may have failed for covering too much.
pub(super) fn is_overreach(error: &ExecutionError) -> bool {
    matches!(error, ExecutionError::RequestTimeout(_))
        || matches!(
            answer(error),
            Some((DbError::ReadFailure { .. } | DbError::ReadTimeout { .. }, _))
        )
}

fn is_refusal(code: &DbError, message: &str) -> bool {
    match code {
        // These codes also report that the nodes which hold the roles are down.
        DbError::AuthenticationError | DbError::Unauthorized => {
            !message.contains("Unable to perform")
        }
        // A node lists a new keyspace or table a moment before it serves it.
        DbError::Invalid | DbError::ConfigError => {
            !message.contains("does not exist") && !message.contains("doesn't exist")
        }
        DbError::SyntaxError => true,
        _ => false,
    }
}

fn answer(error: &ExecutionError) -> Option<(&DbError, &str)> {
    match error {
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(code, message))
        | ExecutionError::PrepareError(PrepareError::AllAttemptsFailed {
            first_attempt: RequestAttemptError::DbError(code, message),
        }) => Some((code, message)),
        _ => None,
    }
}
