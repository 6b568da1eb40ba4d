//! Which addresses events may be sent to.
//!
//! Tenants choose the URLs, we fetch them from our place in the network, and replies and dead
//! letters hand the answer back. So this host and the cloud's metadata service are out of bounds.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use url::Host;

/// The metadata services of AWS and Google on IPv6. Neither address is link-local.
const METADATA: [Ipv6Addr; 2] =
    [Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254), Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)];

#[derive(Clone, Copy, Debug)]
pub(crate) struct EgressPolicy {
    pub allow_loopback: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Forbidden {
    #[error("{0} is a loopback address, which needs --allow-loopback-destinations")]
    Loopback(IpAddr),
    #[error("{0} is a link-local, unspecified or metadata address, which is never allowed")]
    Reserved(IpAddr),
}

impl EgressPolicy {
    fn check(self, address: IpAddr) -> Result<(), Forbidden> {
        let address = address.to_canonical();
        let reserved = match address {
            IpAddr::V4(v4) => v4.is_link_local() || v4.octets()[0] == 0,
            IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.is_unspecified() || METADATA.contains(&v6),
        };
        if reserved {
            Err(Forbidden::Reserved(address))
        } else if address.is_loopback() && !self.allow_loopback {
            Err(Forbidden::Loopback(address))
        } else {
            Ok(())
        }
    }

    /// Judges a URL's host as far as that can be done without DNS. Addresses are never looked up,
    /// so this is their only check.
    pub(crate) fn check_host(self, host: &Host<&str>) -> Result<(), Forbidden> {
        match *host {
            Host::Ipv4(address) => self.check(address.into()),
            Host::Ipv6(address) => self.check(address.into()),
            Host::Domain("localhost") => self.check(Ipv4Addr::LOCALHOST.into()),
            Host::Domain(_) => Ok(()),
        }
    }

    /// The addresses that may be dialled. If none is left, the reason for one.
    pub(crate) fn filter(self, mut addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Forbidden> {
        let refusal = addresses.iter().find_map(|address| self.check(address.ip()).err());
        addresses.retain(|address| self.check(address.ip()).is_ok());
        match refusal {
            Some(refusal) if addresses.is_empty() => Err(refusal),
            _ => Ok(addresses),
        }
    }
}

#[cfg(test)]
mod tests {
    use url::Url;

    use super::*;

    const STRICT: EgressPolicy = EgressPolicy { allow_loopback: false };
    const LOCAL: EgressPolicy = EgressPolicy { allow_loopback: true };

    fn allowed(host: &str) -> [bool; 2] {
        let url = Url::parse(&format!("http://{host}/")).unwrap();
        [STRICT, LOCAL].map(|egress| egress.check_host(&url.host().unwrap()).is_ok())
    }

    #[test]
    fn private_and_public_hosts_are_allowed() {
        for host in ["10.0.0.1", "192.168.1.1", "203.0.113.9", "[fd00::1]", "[2001:db8::1]", "sink.default.svc"] {
            assert_eq!(allowed(host), [true, true], "{host}");
        }
    }

    #[test]
    fn loopback_needs_the_flag_however_it_is_written() {
        for host in
            ["127.0.0.1", "127.9.9.9", "127.1", "2130706433", "0x7f.1", "[::1]", "[::ffff:127.0.0.1]", "LOCALHOST"]
        {
            assert_eq!(allowed(host), [false, true], "{host}");
        }
    }

    #[test]
    fn link_local_unspecified_and_metadata_addresses_are_never_allowed() {
        for host in
            ["169.254.0.1", "[::ffff:169.254.0.1]", "[fe80::1]", "[febf::1]", "[fd00:ec2::254]", "0.0.0.0", "[::]"]
        {
            assert_eq!(allowed(host), [false, false], "{host}");
        }
    }

    #[test]
    fn only_the_allowed_addresses_of_a_name_are_dialled() {
        let [private, link_local] = ["10.0.0.1:0", "169.254.0.1:0"].map(|text| text.parse::<SocketAddr>().unwrap());
        assert_eq!(STRICT.filter(vec![link_local, private]), Ok(vec![private]));
        assert_eq!(STRICT.filter(vec![link_local]), Err(Forbidden::Reserved(link_local.ip())));
    }
}
