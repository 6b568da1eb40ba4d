//! Loopback ports that no other run takes.

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket},
    ops::Range,
};

use crate::{Context, Result};

/// Below the range from which the kernel gives ports to outgoing connections.
const CANDIDATES: Range<u16> = 20_000..32_000;

/// A free TCP port for a server that may stop and start again. It prints as `127.0.0.1:<port>`.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// Holding the UDP port of the same number keeps other runs away, and dies with the process.
    _claim: UdpSocket,
}

impl Port {
    /// Picks a port.
    pub fn reserve() -> Result<Self> {
        let start = usize::try_from(RandomState::new().hash_one(()) % CANDIDATES.len() as u64)?;
        let mut candidates = CANDIDATES.cycle().skip(start).take(CANDIDATES.len());
        let reserved = candidates.find_map(|number| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
            let claim = UdpSocket::bind(address).ok()?;
            // A trial listener could live on in a child that another thread is forking.
            TcpStream::connect(address).is_err().then_some(Self { address, _claim: claim })
        });
        reserved.context("no loopback port is free")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.address.port()
    }

    /// `http://127.0.0.1:<port>`.
    pub fn url(&self) -> String {
        format!("http://{self}")
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
