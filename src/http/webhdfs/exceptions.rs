//! Errors as Hadoop has them: a Java exception in JSON.

use axum::{http::StatusCode, response::Response};
use serde_json::json;

use super::json_body;
use crate::{ErrorKind, http::common::Problem};

/// Hadoop's status for a problem, and the class that the Java client throws.
fn classify(problem: &Problem) -> (StatusCode, &'static str) {
    let status = problem.status();
    let class = match (status.as_u16(), problem.kind()) {
        (400 | 411, _) => return (status, "java.lang.IllegalArgumentException"),
        (401 | 429, _) => return (status, "java.lang.SecurityException"),
        (404, _) => return (status, "java.io.FileNotFoundException"),
        (501, _) => return (StatusCode::BAD_REQUEST, "java.lang.UnsupportedOperationException"),
        (503, _) => return (status, "org.apache.hadoop.ipc.RetriableException"),
        (_, Some(ErrorKind::QuotaExceeded)) => {
            return (status, "org.apache.hadoop.hdfs.protocol.QuotaExceededException");
        }
        (408 | 500.., _) => return (status, "java.io.IOException"),
        (416, _) => "java.io.EOFException",
        (403, None | Some(ErrorKind::Denied)) => {
            "org.apache.hadoop.security.AccessControlException"
        }
        (_, Some(ErrorKind::AlreadyExists | ErrorKind::IsDirectory)) => {
            "org.apache.hadoop.fs.FileAlreadyExistsException"
        }
        (_, Some(ErrorKind::NotDirectory)) => "org.apache.hadoop.fs.ParentNotDirectoryException",
        (_, Some(ErrorKind::NotEmpty)) => "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException",
        _ => "java.io.IOException",
    };
    (StatusCode::FORBIDDEN, class)
}

pub(crate) fn render(problem: Problem) -> Response {
    let (status, class) = classify(&problem);
    let body = json!({ "RemoteException": {
        "exception": class.rsplit('.').next(),
        "javaClassName": class,
        "message": problem.detail(),
    }});
    // For its headers, such as a challenge.
    problem.with_status(status).with_body_of(json_body(body.to_string()))
}
