//! The 128 bytes from which any process can join a job.
//!
//! ```text
//! "RM" (2) | version (3) | loopback only (1) | port (2) | secret (16) | host key (8) | addresses (92) | checksum (4)
//! ```
//!
//! An address is its length, 4 or 16, and then its bytes. Zeros fill the rest.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Secret, Settings, host, net, service, version};

const MAGIC: &[u8; 2] = b"RM";
const VERSION: usize = 2;
const LOOPBACK_ONLY: usize = 5;
const PORT: usize = 6;
const SECRET: usize = 8;
const HOST_KEY: usize = 24;
const ADDRESSES: Range<usize> = 32..124;
const CHECKSUM: usize = 124;

/// Names a job: where its rendezvous service listens, and its secret. `Debug` hides the secret; `Serialize` cannot.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct UniqueId([u8; 128]);

impl UniqueId {
    /// Starts a rendezvous service on a thread of this process. It serves one job and ends with it.
    pub fn serve(loopback_only: bool) -> Result<UniqueId> {
        UniqueId::serve_with(&Settings::from_environment()?, loopback_only)
    }

    /// As [`UniqueId::serve`], with the interface and the ports taken from `settings`.
    pub fn serve_with(settings: &Settings, loopback_only: bool) -> Result<UniqueId> {
        let (listener, addresses) = net::listen(settings, loopback_only)?;
        let id = UniqueId::new(&addresses, host::host_key(), loopback_only);
        service::spawn(listener, id.secret(), settings)?;
        Ok(id)
    }

    /// An id with no service behind it, for a launcher, whose ranks meet through their agents.
    pub fn random() -> Result<UniqueId> {
        Ok(UniqueId::new(&[], 0, false))
    }

    /// The bytes to hand to other processes.
    pub fn to_bytes(&self) -> [u8; 128] {
        self.0
    }

    /// Checks and adopts the bytes of [`UniqueId::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<UniqueId> {
        let corrupt = |why: &str| Error::argument(format!("the unique id is corrupt: {why}"));
        let id = UniqueId(bytes.try_into().map_err(|_| corrupt("it is not 128 bytes long"))?);
        if !bytes.starts_with(MAGIC) {
            return Err(corrupt("ringmesh did not make these bytes; was the id passed to this rank?"));
        }
        if id.field(CHECKSUM) != id.checksum() {
            return Err(corrupt("its checksum is wrong; were all 128 bytes passed unchanged?"));
        }
        version::check_packed(id.field(VERSION))?;
        Ok(id)
    }

    /// The job's secret.
    pub fn secret(&self) -> Secret {
        Secret(self.field(SECRET))
    }

    pub(crate) fn loopback_only(&self) -> bool {
        self.0[LOOPBACK_ONLY] != 0
    }

    /// The service's addresses that are worth trying from this process.
    pub(crate) fn candidates(&self) -> Vec<SocketAddr> {
        net::worth_dialing(&self.addresses(), u64::from_le_bytes(self.field(HOST_KEY)) == host::host_key())
    }

    fn new(addresses: &[SocketAddr], host_key: u64, loopback_only: bool) -> UniqueId {
        let port = addresses.first().map_or(0, SocketAddr::port).to_le_bytes();
        let flag = [u8::from(loopback_only)];
        let mut bytes =
            [&MAGIC[..], &version::packed(), &flag, &port, &Secret::random().0, &host_key.to_le_bytes()].concat();
        // Loopback comes last in the list, but is the one address that must find room.
        let (loopback, outward): (Vec<_>, Vec<_>) = addresses.iter().map(SocketAddr::ip).partition(IpAddr::is_loopback);
        for address in loopback.into_iter().chain(outward) {
            let octets = match address {
                IpAddr::V4(address) => address.octets().to_vec(),
                IpAddr::V6(address) => address.octets().to_vec(),
            };
            if bytes.len() + octets.len() < ADDRESSES.end {
                bytes.push(octets.len() as u8);
                bytes.extend(octets);
            }
        }
        let mut id = UniqueId([0; 128]);
        id.0[..bytes.len()].copy_from_slice(&bytes);
        let checksum = id.checksum();
        id.0[CHECKSUM..].copy_from_slice(&checksum);
        id
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        let port = u16::from_le_bytes(self.field(PORT));
        let mut rest = &self.0[ADDRESSES];
        std::iter::from_fn(|| {
            let (&length, tail) = rest.split_first()?;
            let octets;
            (octets, rest) = tail.split_at_checked(length.into())?;
            let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
            let address = v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()?;
            Some(SocketAddr::new(address, port))
        })
        .collect()
    }

    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|i| self.0[at + i])
    }

    fn checksum(&self) -> [u8; 4] {
        let hash = blake3::hash(&self.0[..CHECKSUM]);
        std::array::from_fn(|i| hash.as_bytes()[i])
    }
}

impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UniqueId").field("addresses", &self.addresses()).finish_non_exhaustive()
    }
}

/// In hexadecimal, secret and all.
impl From<UniqueId> for String {
    fn from(id: UniqueId) -> String {
        id.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl TryFrom<String> for UniqueId {
    type Error = Error;

    fn try_from(hex: String) -> Result<UniqueId> {
        let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..hex.len()).step_by(2).map(byte).collect();
        UniqueId::from_bytes(&bytes.ok_or_else(|| Error::argument("the unique id is corrupt: it is not hexadecimal"))?)
    }
}
