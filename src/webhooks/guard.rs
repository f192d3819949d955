//! Keeping deliveries out of the server's own network.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{Arc, LazyLock},
};

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// What IANA's registries of special addresses do not call globally reachable, and multicast. Of
/// IPv6 only 2000::/3 is public at all. 168.63.129.16 is a host's own services on Azure.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let networks = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 \
                    172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 \
                    198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
                    ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    networks.split(' ').map(|text| text.parse().expect("it is a network")).collect()
});

/// As a client's resolver it judges the very addresses that are connected to, so a name that
/// changes its address gains nothing.
#[derive(Clone, Default)]
pub(crate) struct Guard(Arc<Vec<IpNet>>);

impl Guard {
    pub fn allowing(networks: Vec<IpNet>) -> Self {
        Self(Arc::new(networks))
    }

    fn judge(&self, address: IpAddr) -> Result<(), String> {
        let reached = match address.to_canonical() {
            // NAT64.
            IpAddr::V6(it) if it.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
                Ipv4Addr::from_bits(it.to_bits() as u32).into()
            }
            other => other,
        };
        let is_in = |networks: &[IpNet]| networks.iter().any(|it| it.contains(&reached));
        if is_in(&NOT_PUBLIC) && !is_in(&self.0) {
            return Err(format!(
                "{address} is no public address; start the servers with --hook-allow {reached} to send there"
            ));
        }
        Ok(())
    }

    /// A client asks no resolver about a URL that has an address for its host.
    pub(super) fn judge_literal(&self, url: &Url) -> Result<(), String> {
        match url.host() {
            Some(Host::Ipv4(address)) => self.judge(address.into()),
            Some(Host::Ipv6(address)) => self.judge(address.into()),
            _ => Ok(()),
        }
    }

    /// Refuses at once what every delivery would be refused for. A name may resolve only later.
    pub async fn precheck(&self, url: &Url) -> Result<(), String> {
        let Some(name) = url.domain() else { return self.judge_literal(url) };
        let lookup = tokio::net::lookup_host((name, 0));
        match tokio::time::timeout(std::time::Duration::from_secs(2), lookup).await {
            Ok(Ok(addresses)) => self.allowed(addresses).map(drop),
            _ => Ok(()),
        }
    }

    fn allowed(&self, found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, String> {
        let (allowed, refused): (Vec<_>, Vec<_>) =
            found.partition(|it| self.judge(it.ip()).is_ok());
        match refused.first().filter(|_| allowed.is_empty()) {
            Some(first) => self.judge(first.ip()).map(|()| allowed),
            None => Ok(allowed),
        }
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            Ok(Box::new(guard.allowed(found)?.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing is sent: these are only judged.
    #[test]
    fn only_public_and_allowed_addresses_pass() {
        let passes = |guard: &Guard, host: &str| {
            guard.judge_literal(&format!("http://{host}/").parse().unwrap()).is_ok()
        };
        let refused = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 \
                       172.31.255.255 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 \
                       192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::127.0.0.1] \
                       [::ffff:127.0.0.1] [::ffff:169.254.169.254] [64:ff9b::10.0.0.1] \
                       [64:ff9b:1::1] [2002:7f00:1::] [2001::1] [fd00:ec2::254] [fe80::1] [fec0::1] [ff02::1]";
        let public = "1.1.1.1 172.15.255.255 172.32.0.0 100.128.0.0 223.255.255.255 \
                      [2606:4700::1111] [::ffff:1.1.1.1] [64:ff9b::1.1.1.1]";
        let default = Guard::default();
        refused.split(' ').for_each(|host| assert!(!passes(&default, host), "{host}"));
        public.split(' ').for_each(|host| assert!(passes(&default, host), "{host}"));

        let office = Guard::allowing(vec!["10.1.0.0/16".parse().unwrap()]);
        let hosts = ["10.1.2.3", "[::ffff:10.1.2.3]", "1.1.1.1", "10.2.0.1", "127.0.0.1"];
        assert_eq!(hosts.map(|host| passes(&office, host)), [true, true, true, false, false]);

        let [inner, outer] = ["10.2.0.1:0", "1.1.1.1:0"].map(|it| it.parse().unwrap());
        assert_eq!(office.allowed([inner, outer].into_iter()), Ok(vec![outer]));
        assert!(office.allowed([inner].into_iter()).unwrap_err().contains("--hook-allow 10.2.0.1"));
    }
}
