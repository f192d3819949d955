//! Finds the settings of a cluster that weaken cassdav's guarantees.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use scylla::client::session::Session;

use super::{
    connect::Cluster,
    schema::{self, Console, Counts},
};
use crate::Result;

pub(super) async fn warnings(session: &Session, cluster: &Cluster) -> Vec<String> {
    let state = session.get_cluster_state();
    let nodes = state.get_nodes_info();
    let connected = nodes.iter().filter(|node| node.is_connected());
    let consoles: Vec<_> =
        connected.map(|node| Console { session, node, keyspace: &cluster.keyspace }).collect();

    let mut findings = join_all(consoles.iter().map(about_node)).await;
    if let Some(console) = consoles.first() {
        findings.push(about_keyspace(console, cluster, &schema::datacenters(nodes)).await);
    }
    let unchecked = |error| vec![format!("could not check Cassandra's settings: {error}")];
    findings.into_iter().flat_map(|found| found.unwrap_or_else(unchecked)).collect()
}

async fn about_node(console: &Console<'_>) -> Result<Vec<String>> {
    let cql = "SELECT name, value FROM system_views.settings WHERE name IN
        ('commitlog_sync', 'minimum_timestamp_fail_threshold', 'maximum_timestamp_fail_threshold')";
    let settings: Vec<(String, Option<String>)> = console.select(cql, ()).await?;
    let warning = |(name, value): (String, Option<String>)| {
        let value = value.filter(|value| value != "null")?;
        let harm = match (name.as_str(), value.as_str()) {
            ("commitlog_sync", "batch" | "group") => return None,
            ("commitlog_sync", _) => "a power cut can lose acknowledged writes; set batch or group",
            _ => "it refuses the timestamps with which cassdav makes and erases folders; unset it",
        };
        Some(format!("Cassandra node {} has {name}: {value}, so {harm}", console.node.address))
    };
    Ok(settings.into_iter().filter_map(warning).collect())
}

async fn about_keyspace(
    console: &Console<'_>,
    cluster: &Cluster,
    datacenters: &Counts,
) -> Result<Vec<String>> {
    let cql =
        "SELECT durable_writes, replication FROM system_schema.keyspaces WHERE keyspace_name = ?";
    let found: Vec<(bool, BTreeMap<String, String>)> =
        console.select(cql, (console.keyspace,)).await?;
    let mut problems = Vec::new();
    for (durable, replication) in found {
        let numbers = replication.into_iter().filter_map(|(key, n)| Some((key, n.parse().ok()?)));
        let copies: Counts = numbers.collect();
        let nodes: usize = datacenters.values().sum();
        if !durable {
            problems.push("has durable_writes off, so a crash loses acknowledged writes".into());
        }
        if copies.values().sum::<usize>() == 1 && nodes > 1 {
            problems.push(format!("keeps one copy on {nodes} nodes, so losing any loses files"));
        }
        if cluster.config.replication.is_some()
            && copies != schema::copies(&cluster.config, datacenters)
        {
            problems.push(format!(
                "already has replication {copies:?}, which --cassandra-replication does not change"
            ));
        }
    }
    Ok(problems.iter().map(|problem| format!("keyspace {} {problem}", console.keyspace)).collect())
}
