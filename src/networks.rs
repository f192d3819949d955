//! Networks, as flags name them.

use std::net::IpAddr;

use ipnet::IpNet;

pub(crate) fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let single = || text.parse::<IpAddr>().map(|address| address.to_canonical().into());
    let network = text.parse().or_else(|_| single());
    network.map_err(|_| "give an address or a network, such as 10.0.0.7 or 10.0.0.0/24")
}
