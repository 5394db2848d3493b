//! Hands a segment's descriptor to other ranks of the host, as a datagram to an abstract socket that each has bound.
//!
//! Anyone on the host may send to such a socket, so a descriptor counts only if it is the file that its maker has named
//! over the mesh.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, UnixAddr, bind, recvmsg, sendmsg,
    socket,
};
use nix::sys::stat::fstat;
use ringmesh_bootstrap::Timer;
use ringmesh_transport::{Segment, raise_descriptor_limit};

/// The most descriptors that Linux passes in one message.
const MOST_DESCRIPTORS: usize = 253;
/// More datagrams than this are a flood, not worth reading to the end.
const MOST_DATAGRAMS: usize = 1024;
const PAUSE: Duration = Duration::from_millis(10);

/// The device and the inode of a file.
pub type Identity = [u64; 2];

pub fn identity(file: BorrowedFd) -> io::Result<Identity> {
    let status = fstat(file)?;
    Ok([status.st_dev, status.st_ino])
}

fn datagram_socket() -> io::Result<OwnedFd> {
    Ok(socket(AddressFamily::Unix, SockType::Datagram, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)?)
}

fn address(name: u64) -> io::Result<UnixAddr> {
    Ok(UnixAddr::new_abstract(format!("ringmesh-window-{name:016x}").as_bytes())?)
}

/// Where a rank awaits a descriptor.
pub struct DescriptorSocket {
    socket: OwnedFd,
    /// Never 0.
    pub name: u64,
}

impl DescriptorSocket {
    pub fn open() -> io::Result<Self> {
        let (socket, name) = (datagram_socket()?, RandomState::new().hash_one(std::process::id()) | 1);
        bind(socket.as_raw_fd(), &address(name)?)?;
        Ok(Self { socket, name })
    }

    /// Leaves a descriptor in the socket of that name. While this user has too many in flight, it tries again for as
    /// long as `patience` lasts.
    pub fn post(name: u64, file: BorrowedFd, patience: &mut Timer) -> io::Result<()> {
        loop {
            match Self::send(name, file) {
                Err(error) if error.raw_os_error() != Some(libc::ETOOMANYREFS) => return Err(error),
                Err(_) if raise_descriptor_limit() => {}
                Err(_) if !patience.expired(Instant::now()) => thread::sleep(PAUSE),
                outcome => return outcome,
            }
        }
    }

    fn send(name: u64, file: BorrowedFd) -> io::Result<()> {
        // A socket of its own each time: what is not yet collected counts against the sender's buffer.
        let (socket, rights) = (datagram_socket()?, [file.as_raw_fd()]);
        let (bytes, rights) = ([IoSlice::new(&[0])], [ControlMessage::ScmRights(&rights)]);
        sendmsg(socket.as_raw_fd(), &bytes, &rights, MsgFlags::empty(), Some(&address(name)?))?;
        Ok(())
    }

    /// Maps the segment that has been posted here by now.
    pub fn collect(&self, expected: Identity, len: usize) -> io::Result<Segment> {
        let mut space = nix::cmsg_space!([RawFd; MOST_DESCRIPTORS]);
        for _ in 0..MOST_DATAGRAMS {
            let mut byte = [0];
            let mut bytes = [IoSliceMut::new(&mut byte)];
            let message =
                recvmsg::<()>(self.socket.as_raw_fd(), &mut bytes, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
            let rights = message.cmsgs()?.flat_map(|message| match message {
                ControlMessageOwned::ScmRights(rights) => rights,
                _ => Vec::new(),
            });
            // SAFETY: the kernel has just made these descriptors for this process.
            let files: Vec<OwnedFd> = rights.map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }).collect();
            if let Some(file) = files.iter().find(|file| identity(file.as_fd()).is_ok_and(|found| found == expected)) {
                return Segment::open(file.as_fd(), len);
            }
        }
        Err(io::Error::other("its descriptor did not arrive"))
    }
}
