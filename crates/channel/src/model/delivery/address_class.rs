//! What kind of place an IP address stands for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

/// The metadata services of AWS and Google on IPv6. Neither address is link-local.
const METADATA: [Ipv6Addr; 2] =
    [Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254), Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)];
/// The ranges beyond those of RFC 1918 that clusters and clouds use inside.
const INTERNAL_V4: [Ipv4Net; 6] = [
    Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 0, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15),
    // Multicast and class E.
    Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 3),
    // GKE's default range for Services, and the host of an Azure machine.
    Ipv4Net::new_assert(Ipv4Addr::new(34, 118, 224, 0), 20),
    Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32),
];
const GLOBAL_V6: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0), 3);
const NAT64: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AddressClass {
    Public,
    Private,
    Loopback,
    /// Link-local, unspecified, or a cloud's metadata service.
    Reserved,
}

impl AddressClass {
    /// The class of an address that [`canonical`] has given.
    pub(super) fn of(address: IpAddr) -> Self {
        match address {
            _ if address.is_loopback() => Self::Loopback,
            IpAddr::V4(v4) if v4.is_link_local() || v4.octets()[0] == 0 => Self::Reserved,
            IpAddr::V6(v6) if v6.is_unicast_link_local() || v6.is_unspecified() || METADATA.contains(&v6) => {
                Self::Reserved
            }
            IpAddr::V4(v4) if v4.is_private() || INTERNAL_V4.iter().any(|range| range.contains(&v4)) => Self::Private,
            IpAddr::V6(v6) if !GLOBAL_V6.contains(&v6) => Self::Private,
            _ => Self::Public,
        }
    }
}

/// The IPv4 address that a mapped or NAT64 address leads to, and any other address as it is.
pub(super) fn canonical(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if NAT64.contains(&v6) => {
            let [.., a, b, c, d] = v6.octets();
            Ipv4Addr::new(a, b, c, d).into()
        }
        _ => address.to_canonical(),
    }
}
