//! Quotas, as Hadoop meets them.

use serde_json::json;

use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    cases![a_quota_is_told_and_binds]
}

async fn a_quota_is_told_and_binds(site: Site) {
    site.mkcol("/q").await;
    site.set_rules("/q", json!({"quota_bytes": 5})).await;
    let hdfs = site.webhdfs();
    hdfs.send("PUT", "/q/f?op=CREATE", "1234").await.expect(201);
    for (method, request) in [("PUT", "/q/g?op=CREATE"), ("POST", "/q/f?op=APPEND")] {
        hdfs.send(method, request, "12").await.thrown(
            507,
            "QuotaExceededException",
            "quota of 5 bytes",
        );
    }
    let usage = &hdfs.json("/q?op=GETQUOTAUSAGE").await["QuotaUsage"];
    assert_eq!([&usage["spaceQuota"], &usage["spaceConsumed"], &usage["quota"]], [5, 4, -1]);
}
