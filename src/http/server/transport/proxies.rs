//! Whom a proxy acts for.

use std::net::{IpAddr, SocketAddr};

use axum::http::HeaderMap;
use ipnet::IpNet;

/// The networks whose `X-Forwarded-For` is believed.
#[derive(Default)]
pub(crate) struct Proxies(pub Vec<IpNet>);

impl Proxies {
    /// Each proxy appends the address that it was called from. So the client is the last one that
    /// is no trusted proxy, and all before it may be made up.
    pub(super) fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let is_trusted = |address| self.0.iter().any(|network| network.contains(&address));
        let mut client = peer.to_canonical();
        if !is_trusted(client) {
            return client;
        }
        let lines = headers.get_all("x-forwarded-for").into_iter().rev();
        let hops = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
        for hop in hops.map_while(address) {
            client = hop.to_canonical();
            if !is_trusted(client) {
                break;
            }
        }
        client
    }
}

/// Some proxies add the port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(hop).ok()?.trim_ascii();
    let bare = text.trim_matches(['[', ']']).parse().ok();
    bare.or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::networks::parse_network;

    #[test]
    fn the_client_is_the_last_address_that_is_no_trusted_proxy() {
        let proxies = Proxies(["10.0.0.0/24", " ::1"].map(|it| parse_network(it).unwrap()).into());
        for (peer, lines, client) in [
            ("192.0.2.1", &["192.0.2.2"][..], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("::ffff:10.0.0.1", &["10.0.0.9, 192.0.2.2"], "192.0.2.2"),
            ("::1", &["192.0.2.3", "192.0.2.2:4711 ,10.0.0.2", "10.0.0.3"], "192.0.2.2"),
            ("10.0.0.1", &["[2001:db8::1]:4711"], "2001:db8::1"),
            ("10.0.0.1", &["192.0.2.2, unknown, 10.0.0.2"], "10.0.0.2"),
        ] {
            let line = |line: &&str| ("x-forwarded-for".parse().unwrap(), line.parse().unwrap());
            let headers: HeaderMap = lines.iter().map(line).collect();
            assert_eq!(proxies.client(peer.parse().unwrap(), &headers).to_string(), client);
        }
    }
}
