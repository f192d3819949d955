//! WebHDFS: what the real clients leave untried, and the real clients.

mod clients;
mod content;
mod modes;
mod port;
mod quotas;
mod tree;

use reqwest::Body;
use serde_json::Value;

use crate::harness::{Case, Reply, Request, Site};

pub fn cases() -> Vec<Case> {
    let groups = [
        clients::cases(),
        content::cases(),
        modes::cases(),
        port::cases(),
        quotas::cases(),
        tree::cases(),
    ];
    groups.into_iter().flatten().collect()
}

/// For a site on the WebHDFS ports.
impl Site {
    /// The second step, on the next replica.
    fn follow(&self, method: &str, location: &str) -> Request {
        let target = location.find("/webhdfs/").map(|start| &location[start..]).expect(location);
        self.at("").request(method, target)
    }

    /// Both steps of a CREATE or an APPEND.
    async fn send(&self, method: &str, path: &str, body: impl Into<Body>) -> Reply {
        let first = self.request(method, path).await.expect(307);
        self.follow(method, first.header("location")).body(body).await
    }

    async fn status(&self, path: &str) -> Value {
        self.json(&format!("{path}?op=GETFILESTATUS")).await["FileStatus"].take()
    }
}

impl Reply {
    /// Checks for Hadoop's form of an error, with a message that holds `cause`.
    #[track_caller]
    fn thrown(self, status: u16, exception: &str, cause: &str) {
        let reply = self.expect(status);
        assert_eq!(reply.header("content-type"), "application/json");
        let thrown = &reply.json()["RemoteException"];
        assert_eq!(thrown["exception"], exception, "{thrown}");
        assert!(thrown["javaClassName"].as_str().unwrap().ends_with(&format!(".{exception}")));
        assert!(thrown["message"].as_str().unwrap().contains(cause), "{thrown} lacks {cause:?}");
    }

    #[track_caller]
    fn boolean(self) -> bool {
        self.expect(200).json()["boolean"].as_bool().unwrap()
    }
}
