//! The name of a port: `ringmesh-port/SECRET/HOST KEY/TCP PORT/ADDRESS,ADDRESS...`.

use std::net::{IpAddr, SocketAddr};

use crate::{Error, Result, Secret};

const SCHEME: &str = "ringmesh-port";
/// What fits MPICH's `MPI_MAX_PORT_NAME`, with the terminator.
const LONGEST: usize = 255;

#[derive(Debug, PartialEq)]
pub(super) struct PortName {
    pub secret: Secret,
    pub host_key: u64,
    /// All have the same TCP port.
    pub addresses: Vec<SocketAddr>,
}

impl PortName {
    /// Addresses that find no room are left out, but never that of loopback.
    pub fn format(&self) -> String {
        let (secret, port) = (u128::from_le_bytes(self.secret.0), self.addresses.first().map_or(0, SocketAddr::port));
        let mut name = format!("{SCHEME}/{secret:032x}/{:x}/{port}/", self.host_key);
        let mut addresses = Vec::from_iter(self.addresses.iter().map(SocketAddr::ip));
        addresses.sort_by_key(|address| !address.is_loopback());
        for address in addresses.iter().map(|address| format!("{address},")) {
            if name.len() + address.len() <= LONGEST {
                name += &address;
            }
        }
        name.trim_end_matches(',').to_owned()
    }

    /// The error does not quote `name`, which may hold most of a secret.
    pub fn parse(name: &str) -> Result<PortName> {
        let parse = || {
            let [SCHEME, secret, host_key, port, addresses] = Vec::from_iter(name.trim().split('/'))[..] else {
                return None;
            };
            let port = port.parse().ok()?;
            let address = |text: &str| Some(SocketAddr::new(text.parse::<IpAddr>().ok()?, port));
            Some(PortName {
                secret: Secret(u128::from_str_radix(secret, 16).ok()?.to_le_bytes()),
                host_key: u64::from_str_radix(host_key, 16).ok()?,
                addresses: addresses.split(',').map(address).collect::<Option<_>>()?,
            })
        };
        parse().ok_or_else(|| {
            Error::argument(format!("that is not the name of a port: one that ringmesh opened starts with {SCHEME}/"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_many_addresses_fits_and_keeps_loopback() {
        let outward = (1..20).map(|n| format!("[2001:db8:1111:2222:3333:4444:5555:{n}]:7").parse().unwrap());
        let loopback = "127.0.0.1:7".parse().unwrap();
        let name = PortName { secret: Secret::random(), host_key: !0, addresses: outward.chain([loopback]).collect() };
        let parsed = PortName::parse(&name.format()).unwrap();
        assert!(name.format().len() <= LONGEST);
        assert_eq!((&parsed.secret, parsed.host_key), (&name.secret, !0));
        assert_eq!(parsed.addresses[..2], [loopback, name.addresses[0]]);
    }
}
